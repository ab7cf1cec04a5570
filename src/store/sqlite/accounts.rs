//! Cards, sums of usage and quotas' periods.

use std::sync::{
    Arc,
    atomic::{AtomicBool, Ordering::Relaxed},
};

use flowact_actors::{
    Address, Id, Result, Timestamp, Usage,
    journal::{Account, Accounts, Card, Drawn, InstanceFilter, InstanceInfo, Period, Spending, UsageFilter},
};
use futures_util::future::BoxFuture;
use rusqlite::{Connection, OptionalExtension, Row, ToSql, params_from_iter};

use super::{
    Sqlite,
    codec::{Packed, integer},
    fault::Outcome,
    format::or_none,
    read::{self, count},
    sql,
    write::{Change, execute},
};
use crate::store::accounts::{self, Parameter, Query};

pub fn rows<T>(db: &Connection, query: &Query, read: impl Fn(&Row) -> Outcome<T>) -> Outcome<Vec<T>> {
    let values = query.parameters.iter().map(|parameter| -> &dyn ToSql {
        match parameter {
            Parameter::Text(text) => text,
            Parameter::Integer(number) => number,
            Parameter::Real(number) => number,
            Parameter::Bytes(bytes) => bytes,
        }
    });
    db.prepare(&query.text)?.query_and_then(params_from_iter(values), read)?.collect()
}

/// Writes the commit's card and amounts.
pub fn keep(db: &Connection, instance: i64, Packed { commit, card, .. }: &Packed) -> Outcome<()> {
    if let Some((card, body)) = commit.card.as_ref().zip(card.as_ref()) {
        execute(db, sql::PUT_CARD, (instance, body))?;
        execute(db, sql::ERASE_TAGS, [instance])?;
        card.tags().try_for_each(|tag| execute(db, sql::ADD_TAG, (tag.as_bytes(), instance)))?;
    }
    let (tenant, flow) = (commit.address.tenant(), commit.address.definition());
    for Spending { user, model, day, usage } in &commit.spending {
        let (calls, [input, output, cached, cost]) = (integer(usage.model_calls), accounts::amounts(*usage));
        execute(db, sql::ADD_TO_SUM, (tenant, user, day, flow, model, calls, input, output, cached, cost))?;
    }
    for (account, Drawn { model_calls, tokens, cost }) in &commit.drawn {
        execute(db, sql::ADD_TO_PERIOD, (account.as_bytes(), integer(*model_calls), *tokens as f64, cost))?;
    }
    Ok(())
}

fn card(db: &Connection, address: &Address) -> Outcome<Option<Card>> {
    let instance = read::instance(db, address)?.filter(|instance| instance.last_seq > 0);
    instance
        .map(|instance| Ok(or_none(db, || read::record(db, sql::CARD, [instance.id]))?.unwrap_or_default()))
        .transpose()
}

impl Accounts for Sqlite {
    fn cards<'a>(&'a self, addresses: &'a [Address]) -> BoxFuture<'a, Result<Vec<Option<Card>>>> {
        let addresses = addresses.to_vec();
        self.read(move |db| addresses.iter().map(|address| card(db, address)).collect())
    }

    fn search<'a>(&'a self, filter: &'a InstanceFilter) -> BoxFuture<'a, Result<Vec<InstanceInfo>>> {
        let query = accounts::search(filter);
        self.read(move |db| or_none(db, || rows(db, &query, read::instance_in)))
    }

    fn usage<'a>(&'a self, filter: &'a UsageFilter) -> BoxFuture<'a, Result<Vec<(String, Usage)>>> {
        let query = accounts::usage(filter);
        let sum = |row: &Row| {
            Ok((row.get(0)?, accounts::sum([row.get(1)?, row.get(2)?, row.get(3)?, row.get(4)?, row.get(5)?])))
        };
        self.read(move |db| or_none(db, || rows(db, &query, sum)))
    }

    fn forget_user<'a>(&'a self, tenant: &'a str, user: &'a str) -> BoxFuture<'a, Result<()>> {
        self.write(Ok(Change::ForgetUser([tenant, user].map(str::to_owned))))
    }

    fn period(&self, account: Id) -> BoxFuture<'_, Result<Option<Period>>> {
        let period = |row: &Row| {
            let drawn = Drawn { model_calls: count(row, 1)?, tokens: row.get::<_, f64>(2)? as u64, cost: row.get(3)? };
            Ok(Period { since: Timestamp::from_millis(count(row, 0)?), drawn })
        };
        self.read(move |db| Ok(db.prepare_cached(sql::PERIOD)?.query_row([account.as_bytes()], period).optional()?))
    }

    fn draw(&self, account: Account, now: Timestamp) -> BoxFuture<'_, Result<bool>> {
        let counted = Arc::<AtomicBool>::default();
        let written = self.write(Ok(Change::Draw(accounts::draw(account, now), counted.clone())));
        Box::pin(async move { written.await.map(|()| counted.load(Relaxed)) })
    }
}
