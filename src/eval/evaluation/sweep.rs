//! From an evaluation's flows and the fields that it varies to its entrants, one for each combination.

use super::{Entrant, Evaluation, misuse};
use crate::{Result, Runtime, data::as_text, model::Models};

const MAX_ENTRANTS: usize = 256;

/// Refuses a field that reaches no flow, since that is a misspelling.
pub(super) fn entrants(runtime: &Runtime, options: &Evaluation, scorer: Option<&Entrant>) -> Result<Vec<Entrant>> {
    let favoured = options.plans_for.iter().map(|flow| runtime.load(flow)).collect::<Result<Vec<_>>>()?;
    let mut entrants = Vec::new();
    for flow in &options.flows {
        let mut entrant = Entrant::new(runtime, flow, options)?;
        let is_favoured = favoured.is_empty() || favoured.contains(&entrant.flow);
        entrant.gets_plans = options.plans.is_some() && entrant.takes("plan") && is_favoured;
        entrants.push(entrant);
    }
    if let Some(name) = favoured.iter().find(|name| !entrants.iter().any(|it| it.gets_plans && it.flow == **name)) {
        return Err(misuse(format_args!("--plans-for names `{name}`, which is no --flow that takes a `plan`")));
    }
    let unknown =
        |flag, field: &str| misuse(format_args!("{flag} names `{field}`, which none of the flows has in its input"));
    if let Some((field, _)) =
        options.set.iter().find(|(field, _)| !entrants.iter().chain(scorer).any(|it| it.declares(field)))
    {
        return Err(unknown("--set", field));
    }
    for (place, (field, values)) in options.vary.iter().enumerate() {
        if values.is_empty() || options.vary[..place].iter().any(|(earlier, _)| earlier == field) {
            return Err(misuse(format_args!("--vary must give `{field}` its values once, as in {field}=A,B")));
        }
        let count = |entrant: &Entrant| if entrant.can_vary(field) { values.len() } else { 1 };
        if !entrants.iter().any(|entrant| entrant.can_vary(field)) {
            return Err(unknown("--vary", field));
        } else if entrants.iter().map(count).sum::<usize>() > MAX_ENTRANTS {
            return Err(misuse(format_args!("there are more than {MAX_ENTRANTS} combinations of flows and values")));
        }
        let models = runtime.service::<Models>()?;
        values.iter().filter(|_| field == "model").try_for_each(|name| models.check(&as_text(name))).map_err(misuse)?;
        let varied = |entrant: Entrant| match entrant.can_vary(field) {
            true => values.iter().map(|value| entrant.varied(field, value)).collect(),
            false => vec![entrant],
        };
        entrants = entrants.into_iter().flat_map(varied).collect();
    }
    match entrants.iter().enumerate().find(|(place, it)| entrants[..*place].iter().any(|other| other.name == it.name)) {
        Some((_, twice)) => Err(misuse(format_args!("two flows are named `{}`", twice.name))),
        None => Ok(entrants),
    }
}
