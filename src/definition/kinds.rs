//! The kinds that a flow file can name.

use std::{collections::BTreeMap, sync::LazyLock};

use crate::{AnyFlow, Flow, Spec, atomic, composite};

type Read = Box<dyn Fn(&mut Spec) -> Option<AnyFlow> + Send + Sync>;

pub(crate) struct Kinds(BTreeMap<String, Read>);

impl Default for Kinds {
    fn default() -> Self {
        let mut kinds = Self(BTreeMap::new());
        kinds.add("agent", composite::Agent::read);
        kinds.add("branching", composite::Branching::read);
        kinds.add("chat", atomic::Chat::read);
        kinds.add("circular", composite::Circular::read);
        #[cfg(feature = "sandbox")]
        kinds.add("code", atomic::RunCode::read);
        #[cfg(feature = "sandbox")]
        kinds.add("code_test", atomic::TestCode::read);
        kinds.add("fixed_reply", atomic::FixedReply::read);
        kinds.add("generator_critic", composite::Circular::read_generator_critic);
        kinds.add("graph", composite::Graph::read);
        kinds.add("group", composite::Group::read);
        kinds.add("http", atomic::Http::read);
        kinds.add("human", atomic::Human::read);
        kinds.add("map", composite::Map::read);
        #[cfg(feature = "mcp")]
        kinds.add("mcp", atomic::Mcp::read);
        kinds.add("memory", atomic::Memory::read);
        kinds.add("parallel", composite::Parallel::read);
        kinds.add("remote", atomic::Remote::read);
        kinds.add("send", atomic::SendTo::read);
        kinds.add("sequential", composite::Sequential::read);
        kinds.add("signal", atomic::AwaitSignal::read);
        kinds.add("sleep", atomic::Sleep::read);
        kinds.add("tree_search", composite::TreeSearch::read);
        kinds
    }
}

pub(crate) fn is_built_in(kind: &str) -> bool {
    static BUILT_IN: LazyLock<Kinds> = LazyLock::new(Kinds::default);
    BUILT_IN.get(kind).is_some()
}

impl Kinds {
    /// A user's kind takes the place of a built-in one, so that a later release's new kind breaks nothing.
    pub fn add<F: Flow>(&mut self, name: &str, read: impl Fn(&mut Spec) -> Option<F> + Send + Sync + 'static) {
        self.0.insert(name.to_owned(), Box::new(move |spec| read(spec).map(AnyFlow::new)));
    }

    pub fn get(&self, name: &str) -> Option<&Read> {
        self.0.get(name)
    }

    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.0.keys().map(String::as_str)
    }
}
