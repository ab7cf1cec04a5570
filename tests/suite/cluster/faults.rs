//! Three nodes under load, while nodes, NATS and PostgreSQL fail. `FLOWACT_SEEDS=0..5` tries more orders.

use std::fs;

use rustix::process::Signal;
use serde_json::Value;
use tempfile::TempDir;
use tokio::task::block_in_place;

use super::{
    checker::{History, Violation},
    load::{Clients, FLOWS, PEERS},
    nats_server::NatsServer,
    processes::{Node, StandIn, client, eventually},
};
use crate::postgres_server::{PostgresServer, Stop};

/// Notes each append whose fence is not that of the instance's lease, without relying on the store's own check.
const AUDIT: &str = "
    CREATE TABLE public.stale (what text);
    CREATE FUNCTION public.audit() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
        INSERT INTO public.stale SELECT format('%s: fence %s, lease %s', i.address, NEW.fence, l.fence)
        FROM flowact.instances i LEFT JOIN flowact.leases l USING (address)
        WHERE i.id = NEW.instance AND (l.node IS NULL OR l.fence <> NEW.fence);
        RETURN NULL;
    END $$;
    CREATE TRIGGER audit AFTER INSERT ON flowact.entries FOR EACH ROW EXECUTE FUNCTION public.audit()";

/// The product has no switch for this, so the test's own database is changed.
const FENCING_OFF: &str = "
    DROP FUNCTION flowact.holds_lease;
    CREATE FUNCTION flowact.holds_lease(text, bigint) RETURNS boolean LANGUAGE sql AS 'SELECT true'";

/// Replies between two faults, and during one that leaves the cluster working.
const PROGRESS: usize = 20;

#[derive(Clone, Copy, Debug)]
enum Fault {
    Kill,
    Terminate,
    Pause,
    RestartNats,
    RestartPostgres(Stop),
}

struct Trial {
    nodes: Vec<Node>,
    clients: Clients,
    model: StandIn,
    store: String,
    nats: NatsServer,
    postgres: PostgresServer,
    _folder: TempDir,
}

impl Trial {
    async fn start() -> Self {
        let (folder, model) = (tempfile::tempdir().unwrap(), StandIn::start().await);
        fs::create_dir(folder.path().join("flows")).unwrap();
        for (name, text) in FLOWS {
            fs::write(folder.path().join(format!("flows/{name}.yaml")), text).unwrap();
        }
        let (postgres, nats) = (PostgresServer::start(), NatsServer::start(&[]));
        let store = postgres.database();
        let settings = ["--store", &format!("{store}?lease_time=2s"), "--nats", &nats.url()];
        let nodes =
            futures_util::future::join_all([(); 3].map(|()| Node::start(folder.path(), &settings, &model))).await;
        let clients = Clients::new(nodes.iter().map(|node| node.url.clone()).collect());
        postgres.sql(&store, AUDIT);
        Self { nodes, clients, model, store, nats, postgres, _folder: folder }
    }

    fn sql(&self, statements: &str) -> String {
        block_in_place(|| self.postgres.sql(&self.store, statements))
    }

    async fn progress(&self) {
        let enough = self.clients.replies() + PROGRESS;
        eventually("clients get replies", async || self.clients.replies() >= enough).await;
    }

    async fn inflict(&mut self, fault: Fault, victim: usize) {
        match fault {
            Fault::Kill | Fault::Terminate => {
                let is_kind = matches!(fault, Fault::Terminate);
                self.nodes[victim].signal(if is_kind { Signal::TERM } else { Signal::KILL });
                assert_eq!(self.nodes[victim].ended().await, is_kind, "{}", self.nodes[victim].log());
                self.progress().await;
                self.nodes[victim].start_again().await;
            }
            Fault::Pause => self.pause_past_lease(victim).await,
            Fault::RestartNats => {
                let (node, before) = (&self.nodes[victim], self.nodes[victim].log().len());
                self.nats.kill();
                eventually("NATS is missed", async || node.log()[before..].contains("NATS is out of reach")).await;
                self.nats.start_again();
            }
            Fault::RestartPostgres(how) => block_in_place(|| self.postgres.restart(how)),
        }
    }

    /// The worst case for fencing: the node wakes with models' answers in hand, for runs that another node has taken
    /// over but not yet written to.
    async fn pause_past_lease(&mut self, victim: usize) {
        self.nodes[victim].ready().await;
        self.model.hold_later_calls();
        let (first, logged) = (self.clients.sent().len(), self.nodes[victim].log().len());
        let ledgers: Vec<_> = (first..first + 8).map(|number| format!("paused-{number}")).collect();
        for ledger in &ledgers {
            self.clients.send(ledger.clone(), false, std::iter::repeat_n(victim, 50)).await;
        }
        eventually("the model is asked", async || self.model.is_holding(ledgers.len())).await;
        let holders = format!(
            "SELECT DISTINCT coalesce(node, 0) FROM flowact.leases WHERE address IN ('/ledger/{}')",
            ledgers.join("', '/ledger/")
        );
        let before = self.sql(&holders);

        self.nodes[victim].signal(Signal::STOP);
        self.model.hold_later_calls();
        let has_moved = |now: &str| now.lines().all(|node| node != "0" && before.lines().all(|old| old != node));
        eventually("the others take over", async || has_moved(&self.sql(&holders))).await;
        let node = &mut self.nodes[victim];
        node.signal(Signal::CONT);
        eventually("the node lets go", async || node.log()[logged..].contains("the instance stops")).await;
        node.ready().await;
        self.model.answer_all();
    }

    async fn get(&self, path: &str) -> Value {
        let reply = client().get(format!("{}{path}", self.nodes[0].url)).send().await.unwrap();
        serde_json::from_slice(&reply.bytes().await.unwrap()).unwrap()
    }

    async fn seen_by(&self, flow: &str, id: &str) -> Vec<String> {
        let instance = self.get(&format!("/v1/flows/{flow}/instances/{id}")).await;
        serde_json::from_value(instance["state"]["fields"]["seen"].clone()).unwrap_or_default()
    }

    /// Only reads, so whatever is unfinished must be finished without a client asking.
    async fn history(&self) -> History {
        let unfinished = "SELECT count(*) FROM flowact.runs WHERE class < 64";
        eventually("all runs end", async || self.sql(unfinished) == "0").await;
        let stale_commits = self.sql("SELECT * FROM public.stale").lines().map(String::from).collect();
        let mut history = History { sent: self.clients.sent(), stale_commits, ..History::default() };
        for ledger in self.get("/v1/flows/ledger/instances?limit=1000").await["items"].as_array().unwrap() {
            let id = ledger["id"].as_str().unwrap();
            history.ledgers.insert(id.to_owned(), self.seen_by("ledger", id).await);
        }
        for peer in 0..PEERS {
            history.asked.extend(self.seen_by("tally", &format!("asked-{peer}")).await);
            history.told.extend(self.seen_by("tally", &format!("told-{peer}")).await);
        }
        history
    }
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs PostgreSQL and NATS"]
async fn no_fault_loses_repeats_or_reorders_a_message() {
    for seed in crate::support::seeds(0..1) {
        let (mut trial, mut dice) = (Trial::start().await, fastrand::Rng::with_seed(seed));
        let restarts =
            [Fault::RestartNats, Fault::RestartPostgres(Stop::Fast), Fault::RestartPostgres(Stop::Immediate)];
        let mut faults = [&[Fault::Kill, Fault::Kill, Fault::Terminate, Fault::Pause], &restarts[..]].concat();
        dice.shuffle(&mut faults);
        let working = trial.clients.start(seed);
        for fault in faults {
            trial.progress().await;
            let victim = dice.usize(..trial.nodes.len());
            println!("seed {seed}: {fault:?}, node {victim}");
            trial.inflict(fault, victim).await;
        }
        trial.progress().await;
        trial.clients.stop();
        working.join_all().await;

        let history = trial.history().await;
        let unknown = history.sent.iter().filter(|sent| sent.accepted_at.is_none()).count();
        let (sent, handled, calls) = (history.sent.len(), history.asked.len(), trial.model.calls());
        println!("seed {seed}: {sent} sent, {unknown} given up, {handled} handled, {calls} model calls");
        assert_eq!(trial.get("/v1/runs?status=failed").await["items"], serde_json::json!([]), "seed {seed}");
        assert_eq!(history.violations(), [], "seed {seed}");
        assert!(handled >= 8 * PROGRESS);
    }
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs PostgreSQL and NATS"]
async fn without_fencing_the_checker_finds_commits_from_the_paused_node() {
    let mut trial = Trial::start().await;
    trial.sql(FENCING_OFF);
    // Now and then the node sees that its lease is gone before it commits anything, which leaves nothing to find.
    for _ in 0..4 {
        trial.inflict(Fault::Pause, 1).await;
        if trial.history().await.violations().iter().any(|violation| matches!(violation, Violation::StaleCommit(_))) {
            return;
        }
    }
    panic!("the checker found no stale commit");
}
