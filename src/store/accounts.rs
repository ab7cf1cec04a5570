//! The queries about users and money, in the SQL that both stores understand.
//!
//! Token counts are kept as floating-point numbers, so that no provider's absurd count can overflow a sum.

use flowact_actors::{
    Usage,
    journal::{Account, InstanceFilter, UsageBy, UsageFilter},
};

use super::codec::integer;
use crate::Timestamp;

pub enum Parameter {
    Text(String),
    Integer(i64),
    Real(f64),
    Bytes(Vec<u8>),
}

/// A statement with its parameters, which it names `$1`, `$2` and so on, each first in that order.
#[derive(Default)]
pub struct Query {
    pub text: String,
    pub parameters: Vec<Parameter>,
}

impl Query {
    /// Adds text in which `?` stands for one more parameter.
    fn add(&mut self, text: &str, parameter: Parameter) {
        self.parameters.push(parameter);
        self.text += &text.replace('?', &format!("${}", self.parameters.len()));
    }

    /// No stored name holds a control character, and PostgreSQL refuses one of them.
    fn add_name(&mut self, text: &str, name: Option<&str>) {
        name.into_iter().for_each(|name| self.add(text, Parameter::Text(name.replace('\0', "\u{1}"))));
    }
}

/// Gives the address and the time of the last entry. It sorts all that match, of which a user or a label has few.
pub fn search(filter: &InstanceFilter) -> Query {
    let (mut query, tags) = (Query::default(), filter.tags());
    query.text += match tags.is_empty() {
        true => "SELECT address, updated_at FROM instances WHERE last_seq > 0",
        false => "SELECT address, updated_at FROM tags t CROSS JOIN instances WHERE id = t.instance AND last_seq > 0",
    };
    let tests = [" AND t.tag = ?", " AND EXISTS (SELECT 1 FROM tags o WHERE o.tag = ? AND o.instance = id)"];
    tests.into_iter().zip(tags).for_each(|(test, tag)| query.add(test, Parameter::Bytes(tag.as_bytes().into())));
    if let Some(tenant) = &filter.tenant {
        let prefix = filter.flow.as_ref().map_or_else(|| tenant.clone(), |flow| format!("{tenant}/{flow}"));
        // `0` is the character after `/`.
        query.add_name(" AND address > ?", Some(&format!("{prefix}/")));
        query.add_name(" AND address < ?", Some(&format!("{prefix}0")));
        query.add_name(" AND flow IN (SELECT f.id FROM flows f WHERE f.tenant = ?)", Some(tenant));
    }
    query.add_name(" AND flow IN (SELECT f.id FROM flows f WHERE f.name = ?)", filter.flow.as_deref());
    if let Some(before) = filter.updated_before {
        query.add(" AND updated_at < ?", time(before));
    }
    let after = filter.after.as_ref().map(|after| after.qualified());
    if filter.recent_first && after.is_some() {
        query.add(" AND updated_at <= ? AND (updated_at < ?", time(filter.after_time));
        query.add_name(" OR address > ?)", after);
    } else {
        query.add_name(" AND address > ?", after);
    }
    query.text += if filter.recent_first { " ORDER BY updated_at DESC, address" } else { " ORDER BY address" };
    query.add(" LIMIT ?", Parameter::Integer(integer(filter.limit)));
    query
}

/// Gives a key, and the five numbers of a [`sum`].
pub fn usage(filter: &UsageFilter) -> Query {
    let key = match filter.by {
        UsageBy::User => "person",
        UsageBy::Day => "CAST(day AS text)",
        other => other.name(),
    };
    let sums = "CAST(sum(model_calls) AS double precision), sum(input_tokens), sum(output_tokens), sum(cached_tokens), sum(cost)";
    let mut query = Query { text: format!("SELECT {key}, {sums} FROM sums"), ..Query::default() };
    query.add(" WHERE day >= ?", Parameter::Integer(filter.days.start.into()));
    query.add(" AND day < ?", Parameter::Integer(filter.days.end.into()));
    query.add_name(" AND tenant = ?", filter.tenant.as_deref());
    query.add_name(" AND person = ?", filter.user.as_deref());
    query.add_name(" AND flow = ?", filter.flow.as_deref());
    query.add_name(&format!(" AND {key} > ?"), filter.after.as_deref());
    query.add(" GROUP BY 1 ORDER BY 1 LIMIT ?", Parameter::Integer(integer(filter.limit)));
    query
}

pub fn sum([model_calls, input, output, cached, cost]: [f64; 5]) -> Usage {
    let mut usage = Usage::tokens(Some(input as u64), Some(output as u64));
    (usage.model_calls, usage.cached_tokens, usage.cost) =
        (model_calls as u64, cached as u64, (cost > 0.0).then_some(cost));
    usage
}

/// What a spending adds to the columns `input_tokens`, `output_tokens`, `cached_tokens` and `cost`.
pub fn amounts(usage: Usage) -> [f64; 4] {
    let [input, output] = [usage.input_tokens, usage.output_tokens].map(|count| count.unwrap_or(0) as f64);
    [input, output, usage.cached_tokens as f64, usage.cost.unwrap_or(0.0)]
}

/// Gives a row if it has counted the call.
pub fn draw(account: Account, now: Timestamp) -> Query {
    let (most, mut query) = (account.budget.ceiling(), Query::default());
    query.add("INSERT INTO periods AS p VALUES (?,", Parameter::Bytes(account.id.as_bytes().into()));
    query.add(" ?, 1, 0, 0) ON CONFLICT (account) DO UPDATE", time(now));
    let unless_over = " SET since = CASE WHEN p.since > ? THEN p.since ELSE excluded.since END,
        model_calls = CASE WHEN p.since > ? THEN p.model_calls + 1 ELSE 1 END,
        tokens = CASE WHEN p.since > ? THEN p.tokens ELSE 0 END, cost = CASE WHEN p.since > ? THEN p.cost ELSE 0 END
        WHERE p.since <= ?";
    query.add(unless_over, time(account.cutoff(now)));
    query.add(" OR (p.model_calls < ?", Parameter::Integer(integer(most.model_calls)));
    query.add(" AND p.tokens < ?", Parameter::Real(most.tokens as f64));
    query.add(" AND p.cost < ?) RETURNING 1", Parameter::Real(most.cost));
    query
}

fn time(time: Timestamp) -> Parameter {
    Parameter::Integer(integer(time.millis()))
}
