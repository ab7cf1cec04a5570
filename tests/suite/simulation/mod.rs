//! Random trees of flows on three simulated nodes end as they do undisturbed, whatever crashes, pauses or gets lost.
//!
//! A seed decides everything, so a failure can be run again: `FLOWACT_SEEDS=4711..4712`.

mod clockwork;
mod cluster;
mod conversation;
mod network;
mod process;
mod store;

use std::{panic::catch_unwind, time::Duration};

use flowact::{Id, Limits, Runtime, Status, Timestamp};
use flowact_actors::journal::{Entry, RunRow};
use tokio::time::sleep;

use crate::{
    crashes::{
        checks::{Outcome, breach, outcome},
        tree,
    },
    guarantees::world::{pass, paused, text},
    support::seeds,
};
use cluster::Cluster;
use network::Network;
use process::{Fault, Schedule};

/// A stop after the last step, a cancel that an asked run foresaw, a resume that a cancel overtook, and a copy of a
/// resume that came after the next cancel.
const ONCE_FAILED: [u64; 7] = [1911, 1018, 5904, 4715, 1439, 2040, 3367];

#[test]
fn faults_on_three_nodes_change_no_outcome() {
    let compare = |seed| {
        let calm = Trial::calm(seed).run();
        let stormy = Trial::stormy(seed, calm.writes).run();
        if stormy.outcome.is_some() {
            assert_eq!(stormy.outcome, calm.outcome, "{}", journal_of(&stormy.entries));
        }
    };
    let failed: Vec<_> =
        seeds(0..8).chain(ONCE_FAILED).filter(|seed| catch_unwind(|| compare(*seed)).is_err()).collect();
    assert!(failed.is_empty(), "these seeds fail: {failed:?}");
}

#[test]
fn a_seed_gives_the_same_trial_every_time() {
    for seed in seeds(0..2) {
        let [first, second] = [(); 2].map(|()| Trial::stormy(seed, 100).run());
        assert!(first.entries == second.entries, "seed {seed}");
        assert!(first.entries != Trial::calm(seed).run().entries, "the faults of seed {seed} left no mark");
    }
}

struct Trial {
    seed: u64,
    schedule: Schedule,
    network: Network,
    limits: Limits,
    /// How long the run that is cancelled and resumed may work first.
    cancel_after: Option<Duration>,
}

struct Report {
    /// `None` if the faults had a run set aside, after which an operator must act.
    outcome: Option<Outcome>,
    entries: Vec<Entry>,
    writes: usize,
}

impl Trial {
    fn calm(seed: u64) -> Self {
        let (schedule, limits) = Default::default();
        Self { seed, schedule, network: Network::new(0.0, usize::MAX), limits, cancel_after: None }
    }

    /// Several faults, spread over about so many writes.
    fn stormy(seed: u64, writes: usize) -> Self {
        let (mut random, mut trial) = (fastrand::Rng::with_seed(!seed), Self::calm(seed));
        for _ in 0..random.usize(3..9) {
            let (kept, seconds) = (random.bool(), random.u64(1..30));
            let fault = random.choice([Fault::Crash { kept }, Fault::Error { kept }, Fault::Pause(seconds)]).unwrap();
            trial.schedule.faults.insert(random.usize(1..=writes), fault);
        }
        trial.network =
            Network::new(random.choice([0.0, 0.05, 0.2]).unwrap(), random.choice([400, usize::MAX]).unwrap());
        trial.limits.idle = Duration::from_secs(random.choice([0, 2, 60]).unwrap());
        trial.cancel_after = Some(Duration::from_millis(1 << random.u32(..18)));
        trial
    }

    fn run(self) -> Report {
        let Self { seed, schedule, network, limits, cancel_after } = self;
        let (flows, faults) = (tree::grow(seed), schedule.faults.len());
        let builder = move || {
            let builder = Runtime::builder().limits(limits.clone()).flow_text(conversation::NAME, conversation::FLOW);
            let builder = clockwork::FLOWS.iter().fold(builder, |builder, (name, flow)| builder.flow_text(name, flow));
            flows.iter().fold(builder, |builder, (name, flow)| builder.flow_text(name, &flow.to_string()))
        };
        fastrand::seed(seed);
        let report = paused(async {
            Timestamp::simulate(Some(Timestamp::from_millis(1_800_000_000_000)));
            let cluster = Cluster::start(builder, schedule, network);
            let outcome = tokio::select! {
                biased;
                () = set_aside(&cluster, faults) => None,
                outcome = converse(&cluster, cancel_after) => Some(outcome),
            };
            let (entries, writes) = (cluster.store.lock().entries.clone(), cluster.schedule.lock().writes);
            // A run that is set aside keeps its work elsewhere, since it may be resumed.
            let breach = breach(&entries, &cluster.outside.deeds.lock());
            assert_eq!(
                breach.filter(|it| outcome.is_some() || !it.ends_with("left going")),
                None,
                "seed {seed}: {}",
                journal_of(&entries)
            );
            Report { outcome, entries, writes }
        });
        Timestamp::simulate(None);
        report
    }
}

/// Ends once a run is set aside. Only four faults in a row may bring that about.
async fn set_aside(cluster: &Cluster, faults: usize) {
    let is_set_aside = |row: &RunRow| row.info.error.as_ref().is_some_and(|error| error.reason() == Some("set_aside"));
    while !cluster.store.lock().rows().iter().any(is_set_aside) {
        pass(10).await;
    }
    assert!(faults >= 4, "a run is set aside after {faults} faults");
}

fn journal_of(entries: &[Entry]) -> String {
    entries.iter().map(|entry| format!("\n{}", flowact::json!(entry))).collect()
}

async fn converse(cluster: &Cluster, cancel_after: Option<Duration>) -> Outcome {
    let tell = async |flow, id, key: &str| {
        cluster.insist(async |node| Ok(node.instance(flow, id).with_key(key).tell(text(key)).await?.id())).await
    };
    tell(tree::LISTENER, "x", "hello").await;
    tell("root", "x", "one").await;
    tell("root", "x", "two").await;
    let disturbed = tell("root", "y", "three").await;
    let cancel = async {
        if let Some(after) = cancel_after {
            sleep(after).await;
            cancel_and_resume(cluster, disturbed).await;
        }
    };
    let ((), sent, (), ()) = tokio::join!(
        cancel,
        conversation::hold(cluster),
        clockwork::wind(cluster),
        answer_until_all_have_ended(cluster)
    );
    answer_until_all_have_ended(cluster).await;
    conversation::check(cluster, sent).await;
    clockwork::check(cluster).await;

    cluster.schedule.lock().faults.clear();
    // A cancel also stops the runs that were only told, and no resume brings those back.
    let rows = cluster.store.lock().rows();
    let runs = || {
        rows.iter()
            .filter(|row| {
                row.root != Some(disturbed)
                    && ![conversation::NAME, clockwork::NAME]
                        .iter()
                        .any(|name| row.info.address.flow().starts_with(name))
            })
            .map(|row| row.info.clone())
    };
    let outcome = cluster.insist(async |node| Ok(outcome(node, runs()).await)).await;
    outcome.unwrap_or_else(|fault| panic!("{fault}: {}", journal_of(&cluster.store.lock().entries)))
}

async fn cancel_and_resume(cluster: &Cluster, run: Id) {
    if cluster.insist(async |node| node.run(run).await?.cancel().await).await.status != Status::Cancelled {
        return;
    }
    let goes_on = |row: &RunRow| row.root == Some(run) && !row.info.status.has_ended();
    for waited in 0.. {
        pass(5).await;
        let Some(left) = cluster.store.lock().rows().into_iter().find(goes_on) else { break };
        assert!(waited < 30, "the cancel did not reach {left:?}");
    }
    cluster
        .insist(async |node| {
            let run = node.run(run).await?;
            if run.info().await?.status == Status::Cancelled { run.resume().await } else { Ok(()) }
        })
        .await;
}

async fn answer_until_all_have_ended(cluster: &Cluster) {
    for waited in 0.. {
        pass(15).await;
        let rows = cluster.store.lock().rows();
        let Some(unfinished) = rows.iter().find(|row| !row.info.status.has_ended()) else { break };
        assert!(waited < 2000, "a run is stranded: {unfinished:?}{}", journal_of(&cluster.store.lock().entries));
        for asked in rows.iter().flat_map(|row| &row.info.questions).filter(|it| *it.question != *tree::IGNORED) {
            let answer = text(&format!("{}h", asked.question));
            cluster.attempt(async |node| node.answer(&asked.id, &answer).await.map(drop)).await;
        }
    }
}
