//! A step's place in a run, and the key that names it in the journal.
//!
//! A key such as `critic:2/.try/@model` lists the steps from the root down: a child by its name, a scope with `.`, an
//! effect with `@`, and `:N` for the Nth of that name. It depends on the flow's code alone, never on timing.

use std::{
    fmt::Write,
    ops::Bound,
    sync::{
        Arc, OnceLock,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
};

use foldhash::HashMap;

use crate::{Address, Code, Error, Result, Timestamp};

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Kind {
    Call,
    Scope,
    Effect,
}

/// One step of a run. Its key is spelled out only when needed, so a pure call costs the same at any depth.
pub(crate) struct Frame {
    parent: Option<Arc<Frame>>,
    kind: Kind,
    name: Box<str>,
    nth: u32,
    /// The number of calls above and including this one.
    pub depth: usize,
    /// Whether the step runs beside its siblings, and not after them.
    concurrent: bool,
    key: OnceLock<Arc<str>>,
    /// In a [strand](Self::strand), when its latest recorded step ended; 0 before the first.
    latest: AtomicU64,
    /// The number of steps that have ended within this one, and in the lower half that of the random draws since.
    draws: AtomicU64,
}

impl Frame {
    pub fn root(began: Timestamp) -> Arc<Self> {
        let key = OnceLock::from(Arc::default());
        Arc::new(Self {
            parent: None,
            kind: Kind::Call,
            name: Box::default(),
            nth: 1,
            depth: 0,
            concurrent: false,
            key,
            latest: began.millis().into(),
            draws: 0.into(),
        })
    }

    pub fn is_effect(&self) -> bool {
        self.kind == Kind::Effect
    }

    /// The time as the flow here knows it, which owes nothing to the branches beside it.
    pub fn now(&self) -> Timestamp {
        let strand = self.strand();
        match (strand.latest.load(Relaxed), &strand.parent) {
            (0, Some(outer)) => outer.now(),
            (latest, _) => Timestamp::from_millis(latest),
        }
    }

    pub fn ended_at(&self, time: Timestamp) {
        self.strand().latest.store(time.millis(), Relaxed);
    }

    pub fn count_draw(&self) -> u64 {
        self.draws.fetch_add(1, Relaxed)
    }

    /// The count of draws starts again after each step, since a replay skips the code within some.
    pub fn end_step(&self) {
        self.draws.store((self.draws.load(Relaxed) | u64::from(u32::MAX)).wrapping_add(1), Relaxed);
    }

    pub fn is_root(&self) -> bool {
        self.parent.is_none()
    }

    pub fn key(&self) -> &Arc<str> {
        self.key.get_or_init(|| {
            let outer = self.parent.as_ref().map_or("", |parent| parent.key());
            let mut key = String::with_capacity(outer.len() + self.name.len() + "/@:4294967295".len());
            if !outer.is_empty() {
                key.extend([outer, "/"]);
            }
            key.push_str(match self.kind {
                Kind::Call => "",
                Kind::Scope => ".",
                Kind::Effect => "@",
            });
            key.push_str(&self.name);
            if self.nth > 1 {
                let _ = write!(key, ":{}", self.nth);
            }
            key.into()
        })
    }

    /// The call within which this step is taken, or the step itself if it is a call.
    pub fn call(&self) -> &Self {
        match &self.parent {
            Some(parent) if self.kind != Kind::Call => parent.call(),
            _ => self,
        }
    }

    /// The nearest enclosing step within which everything happens in order.
    pub fn strand(&self) -> &Self {
        let mut frame = self;
        while let (false, Some(parent)) = (frame.concurrent, &frame.parent) {
            frame = parent;
        }
        frame
    }
}

/// A frame while it is running, which numbers the steps taken within it.
pub(crate) struct Position {
    pub frame: Arc<Frame>,
    /// How many of each kind have been taken under each name.
    taken: HashMap<Box<str>, [u32; 3]>,
}

impl Position {
    pub fn new(frame: Arc<Frame>) -> Self {
        Self { frame, taken: HashMap::default() }
    }

    /// How many steps of that kind have been taken.
    pub fn count(&self, kind: Kind) -> u32 {
        self.taken.values().map(|taken| taken[kind as usize]).sum()
    }

    pub fn next(&mut self, kind: Kind, name: &str, concurrent: bool) -> Result<Arc<Frame>> {
        let taken = match self.taken.get_mut(name) {
            Some(taken) => taken,
            None => check_name(name).map(|()| self.taken.entry(name.into()).or_default())?,
        };
        // The name is copied, because all threads would count their references to the definition's in one place.
        let (name, nth) = (name.into(), &mut taken[kind as usize]);
        *nth += 1;
        let depth = self.frame.depth + usize::from(kind == Kind::Call);
        let parent = Some(self.frame.clone());
        let (key, latest, draws) = Default::default();
        Ok(Arc::new(Frame { parent, kind, name, nth: *nth, depth, concurrent, key, latest, draws }))
    }
}

pub(crate) fn check_name(name: &str) -> Result<()> {
    if name.is_empty() || name.starts_with(['.', '@']) || name.contains(['/', ':']) {
        let rule = "a name is not empty, holds no `/` or `:`, and starts with neither `.` nor `@`";
        return Err(Error::new(Code::InvalidFlow, format_args!("`{name}` cannot name a child or a step: {rule}")));
    }
    Ok(())
}

/// The names of the children that lead to the flow which took the step.
pub(crate) fn children(key: &str) -> impl Iterator<Item = &str> {
    let calls = key.split('/').filter(|step| !step.is_empty() && !step.starts_with(['.', '@']));
    calls.filter_map(|call| call.split(':').next())
}

/// The path below the instance of the flow which took the step.
pub(crate) fn child_path(key: &str) -> Arc<str> {
    children(key).collect::<Vec<_>>().join("/").into()
}

/// `FLOW/ID/CHILD` of the flow which took the step.
pub(crate) fn path(address: &Address, key: &str) -> Arc<str> {
    children(key).fold(address.to_string(), |path, child| path + "/" + child).into()
}

/// Whether the step `key` is the step `outer` or was taken within it.
pub(crate) fn within(key: &str, outer: &str) -> bool {
    outer.is_empty() || key.strip_prefix(outer).is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
}

/// The key of the step within which two steps part into calls of different children. If that step is a fan-out, they
/// ran side by side. Calls to one child take turns even there.
pub(crate) fn parting<'a>(one: &'a str, other: &str) -> Option<&'a str> {
    let steps = || one.split('/').zip(other.split('/'));
    let (step, other_step) = steps().find(|(step, other)| step != other)?;
    let shared: usize = steps().take_while(|(step, other)| step == other).map(|(step, _)| step.len() + 1).sum();
    (children(step).next()? != children(other_step).next()?).then(|| &one[..shared.saturating_sub(1)])
}

/// A flow may give a scope of its own such a name too. Only running the flow tells the two apart.
pub(crate) fn is_named_as_fan_out(key: &str) -> bool {
    matches!(key.rsplit('/').next().and_then(|step| step.split(':').next()), Some(".all" | ".each"))
}

/// Names the step that says which calls of a fan-out had finished when it was stopped.
pub(crate) const STOPPED: &str = "stopped";

/// The fan-out whose other calls were cut short, if `key` is the step that says so.
pub(crate) fn fan_out_stopped_by(key: &str) -> Option<&str> {
    key.rsplit_once("/.").filter(|(outer, name)| *name == STOPPED && is_named_as_fan_out(outer)).map(|(outer, _)| outer)
}

/// The entries of a sorted map for the steps taken within `outer`.
pub(crate) fn below<'a, T>(
    steps: &'a std::collections::BTreeMap<Arc<str>, T>,
    outer: &str,
) -> impl Iterator<Item = (&'a Arc<str>, &'a T)> {
    let prefix = if outer.is_empty() { String::new() } else { format!("{outer}/") };
    let from = steps.range::<str, _>((Bound::Included(prefix.as_str()), Bound::Unbounded));
    from.take_while(move |(key, _)| key.starts_with(&prefix))
}

/// The name of the effect that a key ends with, if it ends with one.
pub(crate) fn effect_name(key: &str) -> Option<&str> {
    key.rsplit('/').next()?.strip_prefix('@')?.split(':').next()
}

/// The keys of the steps that a step is within, outermost first, and then its own.
pub(crate) fn with_enclosing_steps(key: &str) -> impl Iterator<Item = &str> {
    key.match_indices('/').map(|(end, _)| &key[..end]).chain([key])
}
