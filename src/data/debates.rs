//! The filters that debates and societies need: answers, neighbours and ratings.

use minijinja::{Environment, Error, ErrorKind, State, Value as Jinja, value::Kwargs};

use super::{
    answer::{final_answer, plain_answer},
    as_text,
    jinja::{from_jinja, to_jinja},
    moment::draw,
    ratings::{Game, ratings},
    topology::Topology,
};
use crate::Value;

pub(super) fn install(environment: &mut Environment<'_>) {
    environment
        .add_filter("final_answer", |reply: &Jinja| Ok::<_, Error>(text(reply)?.and_then(|it| final_answer(&it))));
    environment
        .add_filter("plain_answer", |answer: &Jinja| Ok::<_, Error>(text(answer)?.and_then(|it| plain_answer(&it))));
    environment.add_filter("neighbours", neighbours);
    environment.add_filter("ratings", |games: &Jinja| {
        let games: Vec<Game> = from_jinja(games)?.to().map_err(|misfit| unfit("ratings", misfit.message()))?;
        let rated = ratings(&games).map_err(|why| unfit("ratings", &why))?;
        Ok::<_, Error>(to_jinja(&Value::of(&rated).unwrap_or_default()))
    });
}

fn text(value: &Jinja) -> Result<Option<String>, Error> {
    from_jinja(value).map(|value| (value != Value::Null).then(|| as_text(&value)))
}

fn neighbours(state: &mut State, members: &Jinja, topology: &Jinja, more: Kwargs) -> Result<Jinja, Error> {
    let (members, seed) = (from_jinja(members)?, draw(state, &more)?);
    let members = members.as_array().ok_or_else(|| unfit("neighbours", "it takes a list of names"))?;
    let names = Vec::from_iter(members.iter().map(as_text));
    let links = Topology::read(&from_jinja(topology)?)
        .and_then(|topology| topology.links(&Vec::from_iter(names.iter().map(String::as_str)), seed))
        .map_err(|why| unfit("neighbours", &why))?;
    state.consume_fuel(links.iter().map(|heard| heard.len() as u64 + 1).sum())?;
    Ok(to_jinja(&Value::of(&links).unwrap_or_default()))
}

fn unfit(filter: &str, why: &str) -> Error {
    Error::new(ErrorKind::InvalidOperation, format!("`{filter}`: {why}"))
}
