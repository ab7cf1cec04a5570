//! Cards, sums of usage and quotas' periods.

use flowact_actors::{
    Address, Id, Result, Timestamp, Usage,
    journal::{Account, Accounts, Card, Drawn, InstanceFilter, InstanceInfo, Period, UsageFilter},
};
use futures_util::future::BoxFuture;
use tokio_postgres::Row;

use super::{
    Postgres,
    column::{bytes, count},
    fault::Outcome,
    pool::{Values, values},
    read,
};
use crate::store::{
    accounts::{self, Parameter, Query},
    codec,
};

const CARDS: &str = "
    SELECT EXISTS (SELECT FROM instances WHERE address = a AND last_seq > 0),
        (SELECT body FROM cards WHERE instance = (SELECT id FROM instances WHERE address = a))
    FROM unnest($1::text[]) WITH ORDINALITY u(a, n) ORDER BY n";
const PERIOD: &str = "SELECT since, model_calls, tokens, cost FROM periods WHERE account = $1";

impl Postgres {
    async fn rows_of<T: Send>(
        &self,
        Query { text, parameters }: Query,
        read: fn(&Row) -> Outcome<T>,
    ) -> Result<Vec<T>> {
        let values: Values = Vec::from_iter(parameters.into_iter().flat_map(|parameter| match parameter {
            Parameter::Text(text) => values![text],
            Parameter::Integer(number) => values![number],
            Parameter::Real(number) => values![number],
            Parameter::Bytes(bytes) => values![bytes],
        }));
        self.read(text, values, move |rows| rows.iter().map(read).collect()).await
    }
}

impl Accounts for Postgres {
    fn cards<'a>(&'a self, addresses: &'a [Address]) -> BoxFuture<'a, Result<Vec<Option<Card>>>> {
        let addresses = Vec::from_iter(addresses.iter().map(|address| address.qualified().to_owned()));
        self.list(Some((CARDS, values![addresses])), |row| {
            let card = row.try_get::<_, Option<&[u8]>>(1)?.map(codec::unpack).transpose()?;
            Ok(row.try_get::<_, bool>(0)?.then(|| card.unwrap_or_default()))
        })
    }

    fn search<'a>(&'a self, filter: &'a InstanceFilter) -> BoxFuture<'a, Result<Vec<InstanceInfo>>> {
        Box::pin(self.rows_of(accounts::search(filter), read::instance))
    }

    fn usage<'a>(&'a self, filter: &'a UsageFilter) -> BoxFuture<'a, Result<Vec<(String, Usage)>>> {
        Box::pin(self.rows_of(accounts::usage(filter), |row| {
            let numbers = [row.try_get(1)?, row.try_get(2)?, row.try_get(3)?, row.try_get(4)?, row.try_get(5)?];
            Ok((row.try_get(0)?, accounts::sum(numbers)))
        }))
    }

    fn forget_user<'a>(&'a self, tenant: &'a str, user: &'a str) -> BoxFuture<'a, Result<()>> {
        Box::pin(self.pool.change("SELECT forget_user($1, $2)", values![tenant.to_owned(), user.to_owned()]))
    }

    fn period(&self, account: Id) -> BoxFuture<'_, Result<Option<Period>>> {
        self.first(PERIOD, values![bytes(&account)], |row| {
            let (tokens, cost) = (row.try_get::<_, f64>(2)? as u64, row.try_get(3)?);
            let drawn = Drawn { model_calls: count(row, 1)?, tokens, cost };
            Ok(Period { since: Timestamp::from_millis(count(row, 0)?), drawn })
        })
    }

    fn draw(&self, account: Account, now: Timestamp) -> BoxFuture<'_, Result<bool>> {
        Box::pin(async move { Ok(!self.rows_of(accounts::draw(account, now), |_| Ok(())).await?.is_empty()) })
    }
}
