//! Bounds on the values that a template hands from one round of a loop, or one call of a macro, to the next.
//!
//! Only such values can grow without the template's text growing. Minijinja prints, compares and frees them by
//! recursion, so one that is nested too deeply or holds itself would overflow the stack. It has no hook for an
//! assignment, so checks are added to the text that it compiles.

use std::{borrow::Cow, sync::LazyLock};

use minijinja::{
    Environment, Error, ErrorKind, State, Value as Jinja, filters,
    value::{Rest, Tuple, ValueKind, ValueOrKwargs},
};
use regex::{Captures, Regex};

use super::{
    jinja::{ENVIRONMENT, Walk, is_from_message},
    source::{Pattern, STRING},
};

const MAX_VARIABLE_BYTES: usize = 64 << 20;
const MAX_GATHERED_BYTES: usize = 256 << 20;
/// Longer than any message, so a variable that holds such a text has not merely been handed it.
const LONG_TEXT_BYTES: usize = 8 << 20;

pub(super) fn install(environment: &mut Environment<'_>) {
    environment.add_test("_compound", |state: &mut State, value: &Jinja| {
        Gathered::add(state, value.as_str().map(str::len).filter(|bytes| *bytes > LONG_TEXT_BYTES).unwrap_or(0))?;
        is_compound(value)
    });
    environment.add_filter("_settled", |state: &mut State, value: &Jinja| {
        let (settled, bytes) = settled(state, value)?;
        Gathered::default().grow(bytes).map(|()| settled)
    });
    environment.add_filter("_gathered", |state: &mut State, value: &Jinja| {
        let (settled, bytes) = settled(state, value)?;
        Gathered::add(state, bytes).map(|()| settled)
    });
    environment.add_filter("map", map);
}

/// The bytes of text that a template has put where more can pile up beside them. Fuel alone allows over a gigabyte.
#[derive(Default)]
struct Gathered(usize);

impl Gathered {
    fn add(state: &mut State, bytes: usize) -> Result<(), Error> {
        if bytes == 0 { Ok(()) } else { state.get_or_insert_extension_with(Self::default).grow(bytes) }
    }

    fn grow(&mut self, bytes: usize) -> Result<(), Error> {
        self.0 += bytes;
        if self.0 > MAX_GATHERED_BYTES {
            let excess = format!("the template gathers more than {MAX_GATHERED_BYTES} bytes of text");
            return Err(Error::new(ErrorKind::InvalidOperation, excess));
        }
        Ok(())
    }
}

/// Jinja's `map`, which counts what a filter makes of each item before it goes on to the next.
fn map(state: &mut State, items: Jinja, arguments: Rest<ValueOrKwargs>) -> Result<Vec<Jinja>, Error> {
    let arguments = arguments.into_values();
    let apply = |state: &mut State, items| {
        filters::map(state, items, Rest(arguments.iter().cloned().map(Into::into).collect()))
    };
    if items.is_undefined() || arguments.first().and_then(Jinja::as_str).is_none() {
        return apply(state, items);
    }
    let mut mapped = Vec::new();
    for item in items.try_iter()?.checked() {
        mapped.extend(apply(state, vec![item?].into())?);
        Gathered::add(state, mapped.last().and_then(Jinja::as_str).map_or(0, str::len))?;
    }
    Ok(mapped)
}

/// Whether the value holds others. Fails for a text that is too long.
fn is_compound(value: &Jinja) -> Result<bool, Error> {
    if value.as_str().is_some_and(|text| text.len() > MAX_VARIABLE_BYTES) {
        return Err(Error::new(
            ErrorKind::InvalidOperation,
            format!("a variable has more than {MAX_VARIABLE_BYTES} bytes"),
        ));
    }
    Ok(matches!(value.kind(), ValueKind::Seq | ValueKind::Iterable | ValueKind::Map) && !is_from_message(value))
}

/// Also gives the bytes of the texts in the value.
fn settled(state: &State, value: &Jinja) -> Result<(Jinja, usize), Error> {
    let mut walk = Walk::default();
    let settled = settle(value, 0, &mut walk)?;
    state.consume_fuel(walk.values as u64 / 2).map(|()| (settled, walk.text_bytes))
}

/// A plain copy, since a lazy sequence hides the chain of others that it reads from.
fn settle(value: &Jinja, depth: usize, walk: &mut Walk) -> Result<Jinja, Error> {
    walk.visit(depth)?;
    if !is_compound(value)? {
        walk.text_bytes += value.as_str().map_or(0, str::len);
        return Ok(value.clone());
    }
    let items = value.try_iter()?.checked();
    let mut settle = |item: &Jinja| settle(item, depth + 1, walk);
    if value.kind() == ValueKind::Map {
        let fields = items.map(|name| name.and_then(|name| Ok((settle(&name)?, settle(&value.get_item(&name)?)?))));
        return fields.collect::<Result<Vec<_>, _>>().map(Jinja::from_pairs);
    }
    let items = items.map(|item| settle(&item?)).collect::<Result<Vec<_>, _>>()?;
    Ok(if value.downcast_object_ref::<Tuple>().is_some() { Tuple::new(items).into() } else { items.into() })
}

/// The template, which must be valid, with a check after each `set` and at the start of each macro.
pub(super) fn guarded(template: &str) -> Cow<'_, str> {
    static PIECES: Pattern = LazyLock::new(|| {
        let (raw, code) = (r"\{%[-+]?\s*raw\s*[-+]?%\}.*?endraw\s*[-+]?%\}", format!(r#"(?:{STRING}|[^"'])*?"#));
        Regex::new(&format!(r"(?s){raw}|\{{#.*?#\}}|\{{\{{{code}\}}\}}|(\{{%[-+]?\s*)(\w+)({code})([-+]?%\}})")).ok()
    });
    let Some(pieces) = PIECES.as_ref().filter(|_| template.contains("{%")) else { return template.into() };
    let mut open_blocks = Vec::new();
    pieces.replace_all(template, |piece: &Captures<'_>| {
        let [opener, keyword, rest, closer] = [1, 2, 3, 4].map(|group| piece.get(group).map_or("", |it| it.as_str()));
        let checks = match keyword {
            "set" => match rest.split_once('=').filter(|(targets, _)| !targets.contains('|')) {
                Some((target, value)) if let Some(items) = appended(target.trim(), value.trim()) => {
                    return format!("{opener}set{target}={target}+ ({items} | _gathered) {closer}");
                }
                Some((targets, _)) => checks_of(targets),
                None => {
                    open_blocks.push(checks_of(rest.split('|').next().unwrap_or_default()));
                    Vec::new()
                }
            },
            "endset" => open_blocks.pop().unwrap_or_default(),
            "macro" if rest.matches(['(', '[', '{', '"', '\'']).count() == 1 => {
                checks_of(rest.split('(').nth(1).unwrap_or_default())
            }
            _ => Vec::new(),
        };
        match &checks[..] {
            [] => piece[0].to_owned(),
            checks => format!("{opener}{keyword}{rest}%}}{{% {} {closer}", checks.join(" %}{% ")),
        }
    })
}

/// The statements that check the variables which are listed, perhaps each with a default.
fn checks_of(variables: &str) -> Vec<String> {
    let names = variables.split(',').filter_map(|variable| variable.split('=').next());
    let names = names.map(|name| name.trim_matches(|c: char| c.is_whitespace() || "()".contains(c)));
    let check = |name: &str| {
        let settle = name.contains('.').then(|| format!("set {name} = {name} | _settled"));
        [Some(format!("if {name} is _compound")), settle, Some("endif".to_owned())]
    };
    names.filter(|name| !name.is_empty()).flat_map(check).flatten().collect()
}

/// The list in `ns.items = ns.items + [item]`. It is settled alone, or filling a list would take quadratic time.
fn appended<'a>(target: &str, value: &'a str) -> Option<&'a str> {
    let list = value.strip_prefix(target)?.trim_start().strip_prefix('+')?.trim_start();
    let items = list.strip_prefix('[')?.strip_suffix(']')?;
    (target.contains('.') && ENVIRONMENT.compile_expression_owned(format!("({items})")).is_ok()).then_some(list)
}
