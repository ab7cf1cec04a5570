//! What a template knows of its run: `flow`, and the filters that draw at random.

use std::sync::Arc;

use minijinja::{
    Environment, Error, ErrorKind, State, Value as Jinja,
    value::{Enumerator, Kwargs, Object},
};

use super::{Scope, jinja::from_jinja, time};
use crate::Id;

/// A name for `flow` that no template can write, and so none can give another meaning.
pub(super) const UNSHADOWED: &str = ".flow";

#[derive(Debug)]
pub(super) struct FlowFacts(pub Arc<Scope>);

impl Object for FlowFacts {
    fn get_value(self: &Arc<Self>, name: &Jinja) -> Option<Jinja> {
        let Scope { address, sender, user, moment, .. } = &*self.0;
        Some(match name.as_str()? {
            "address" => address.as_str().into(),
            "id" => address.id().into(),
            "sender" => sender.as_deref().into(),
            "user" => user.as_ref().map_or(().into(), |user| {
                let roles = Jinja::from_iter(user.roles.iter().cloned());
                Jinja::from_pairs([("id", user.id.clone().into()), ("roles", roles)])
            }),
            "run" => moment.run().to_string().into(),
            "now" => time::exactly(moment.now()).into(),
            _ => return None,
        })
    }

    fn enumerate(self: &Arc<Self>) -> Enumerator {
        Enumerator::Str(&["address", "id", "sender", "user", "run", "now"])
    }
}

pub(super) fn install(environment: &mut Environment<'_>) {
    environment.add_filter("shuffle", |state: &mut State, items: &Jinja, more: Kwargs| {
        let (draw, mut items) = (draw(state, &more)?, Vec::from_iter((0_u64..).zip(listed(state, items)?)));
        // By digests, since a generator's numbers may change with its crate's version, and a replay's must not.
        items.sort_by_cached_key(|(place, _)| Id::derive(&[&draw.to_le_bytes(), &place.to_le_bytes()]));
        Ok::<_, Error>(Jinja::from_iter(items.into_iter().map(|(_, item)| item)))
    });
    environment.add_filter("random", |state: &mut State, items: &Jinja, more: Kwargs| {
        let (draw, mut items) = (draw(state, &more)?, listed(state, items)?);
        let place = draw.checked_rem(items.len() as u64);
        let empty = || Error::new(ErrorKind::InvalidOperation, "`random` has nothing to choose from");
        Ok::<_, Error>(items.swap_remove(place.ok_or_else(empty)? as usize))
    });
}

fn listed(state: &mut State, items: &Jinja) -> Result<Vec<Jinja>, Error> {
    let items = Vec::from_iter(state.apply_filter("list", std::slice::from_ref(items))?.try_iter()?);
    state.consume_fuel(items.len() as u64).map(|()| items)
}

/// With a `seed`, the same number in every run.
pub(super) fn draw(state: &mut State, more: &Kwargs) -> Result<u64, Error> {
    let seed = more.has("seed").then(|| from_jinja(&more.get::<Jinja>("seed")?)).transpose()?;
    more.assert_all_used()?;
    match seed {
        Some(seed) => Ok(u128::from_be_bytes(*Id::derive(&[seed.to_string().as_bytes()]).as_bytes()) as u64),
        None => state
            .lookup(UNSHADOWED)
            .and_then(|flow| Some(flow.downcast_object_ref::<FlowFacts>()?.0.moment.draw()))
            .ok_or_else(|| Error::new(ErrorKind::InvalidOperation, "there is no run to draw for: give a `seed`")),
    }
}
