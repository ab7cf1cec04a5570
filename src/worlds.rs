//! A tenant as a closed world, which can be branched.

#[cfg(any(feature = "cli", feature = "server"))]
use crate::{Outline, Run};
use crate::{Result, Runtime, atomic::memory::Archive};

impl Runtime {
    /// Copies the tenant `from` to the new tenant `to`, all or nothing, and returns the number of its instances. The
    /// default tenant's name is empty.
    ///
    /// The copy has each instance's state, signals and unfinished runs, the delayed messages and the collections.
    /// Finished runs stay with the original. Fails as `not_found` if `from` has no instances, and as `conflict` if one of
    /// its runs is at work or `to` holds anything.
    ///
    /// ```
    /// # use flowact::{Address, Message, Runtime, json, model::Scripted};
    /// # #[tokio::main] async fn main() -> flowact::Result<()> {
    /// let runtime = Runtime::builder().custom_model(Scripted::new(["Hello, Ada."])).start().await?;
    /// runtime.at(Address::within("base", "assistant", "ada")?).send(json!({"text": "Hello"})).await?;
    /// assert_eq!(runtime.branch("base", "what-if").await?, 1);
    /// # Ok(()) }
    /// ```
    pub async fn branch(&self, from: &str, to: &str) -> Result<usize> {
        let instances = self.branch_journals(from, to).await?;
        self.service::<Archive>()?.branched(from, to);
        Ok(instances)
    }

    /// What a fork of the run would share with its original, in words for whoever asks for one.
    #[cfg(any(feature = "cli", feature = "server"))]
    pub(crate) async fn fork_warning(&self, run: &Run) -> Result<Option<String>> {
        fn has(flow: &Outline, kind: &str) -> bool {
            flow.kind == kind || flow.children.iter().any(|child| has(child, kind))
        }
        let outline = self.outline(run.address().definition()).unwrap_or_else(|_| Outline::new(""));
        let sends = has(&outline, "send") || !run.reach(1, |_| Default::default()).await?.is_empty();
        let shared = match (sends, has(&outline, "memory")) {
            (true, true) => "instances and collections",
            (true, false) => "instances",
            (false, true) => "collections",
            (false, false) => return Ok(None),
        };
        Ok(Some(format!(
            "A fork copies one instance. The other {shared} that it reaches are the original's own, and one that is named \
             for the instance starts empty. `flowact branch` copies them all."
        )))
    }
}
