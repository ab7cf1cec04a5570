//! A conversation that is steered, interrupted and stopped at random, with calls in the background, and forgets nothing.

use std::time::Duration;

use flowact::{
    Id, WhenBusy,
    model::{Role, Turn},
};
use flowact_actors::journal::Record;
use tokio::time::sleep;

use super::{cluster::Cluster, journal_of};
use crate::guarantees::world::text;

pub const NAME: &str = "talk";

pub const FLOW: &str = "{kind: agent, max_steps: 20, tools: [
  {name: now, kind: errand, output: {text: done}},
  {name: later, background: true, input: {marker: string}, kind: tool, output: {text: \"result {{ marker | upper }}\"}}]}";

/// Sends the messages, and gives each one's marker and run.
pub async fn hold(cluster: &Cluster) -> Vec<(String, Id)> {
    let mut sent = Vec::new();
    for marker in (0..6).map(|number| format!("<m{number}>")) {
        let words = format!("{marker}{}", fastrand::choice(["", " !now", " !later"]).unwrap());
        let when_busy =
            fastrand::choice([WhenBusy::Queue, WhenBusy::Steer, WhenBusy::Steer, WhenBusy::Interrupt]).unwrap();
        let tell = async |node: &flowact::Runtime| {
            Ok(node.instance(NAME, "x").with_key(&*marker).when_busy(when_busy).tell(text(&words)).await?.id())
        };
        let run = cluster.insist(tell).await;
        sleep(Duration::from_millis(1 << fastrand::u32(..12))).await;
        if fastrand::u32(..5) == 0 {
            cluster.insist(async |node| node.run(run).await?.stop().await).await;
        }
        sent.push((marker, run));
    }
    sent
}

/// Once all is quiet, checks what one more message finds in the history.
pub async fn check(cluster: &Cluster, mut sent: Vec<(String, Id)>) {
    let last = async |node: &flowact::Runtime| {
        let instance = node.instance(NAME, "x");
        instance.with_key("last").send(text("last")).await?.reply::<flowact::Message>()?;
        instance.state().await?.unwrap().fields["history"].to::<Vec<Turn>>()
    };
    let history = cluster.insist(last).await;
    // A message that is stopped while it is still queued was never part of the conversation.
    let entries = cluster.store.lock().entries.clone();
    sent.retain(|(_, run)| !entries.iter().any(|entry| entry.run == *run && entry.record == Record::Withdrawn));
    let markers = Vec::from_iter(sent.into_iter().map(|(marker, _)| marker));
    assert_eq!(flaw(&history, &markers), None, "{}{}", flowact::json!(history), journal_of(&entries));
}

fn flaw(history: &[Turn], markers: &[String]) -> Option<String> {
    let count =
        |words: &str| history.iter().filter(|turn| turn.role == Role::User && turn.text.contains(words)).count();
    let results = history.iter().filter(|turn| turn.role == Role::Tool).count();
    if history.iter().map(|turn| turn.tool_calls.len()).sum::<usize>() != results {
        return Some("calls and results are not paired".into());
    }
    let is_miscounted = |marker: &&String| count(marker) != 1 || count(&marker.to_uppercase()) > 1;
    markers.iter().find(is_miscounted).map(|marker| format!("{marker} or its result is lost or repeated"))
}

#[test]
fn the_check_of_a_conversation_can_fail() {
    let said = |words: &[&str]| Vec::from_iter(words.iter().map(|words| Turn::new(Role::User, *words)));
    let flawed = |history: &[Turn]| flaw(history, &["<m0>".into()]).is_some();
    assert!(!flawed(&said(&["<m0>", "<M0>"])));
    assert!([&[][..], &["<m0>", "<m0>"], &["<m0>", "<M0>", "<M0>"]].into_iter().all(|words| flawed(&said(words))));
    assert!(flawed(&[Turn::new(Role::User, "<m0>"), Turn::new(Role::Tool, "done")]));
}
