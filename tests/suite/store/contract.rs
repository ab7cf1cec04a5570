//! What any journal must do. To hold another store to it, add a module to `contract!`.

use flowact_actors::{
    Code, Status, Timestamp,
    journal::{Commit, InstanceFilter, Journal, RunFilter, RunRow, Source, Spent},
};
use futures_util::future::join_all;
use serde_json::json;

use super::{accounts::*, letters::*, records::*};

macro_rules! contract {
    ($($test:ident,)+) => {
        mod memory {
            $(#[tokio::test]
            async fn $test() {
                super::$test(&flowact_actors::journal::MemoryJournal::default()).await;
            })+
        }

        #[cfg(feature = "sqlite")]
        mod sqlite {
            $(#[tokio::test]
            async fn $test() {
                let folder = tempfile::tempdir().unwrap();
                super::$test(&flowact::store::Sqlite::open(folder.path().join("store.db")).unwrap()).await;
            })+
        }

        #[cfg(all(feature = "postgres", unix))]
        mod postgres {
            $(#[tokio::test]
            #[ignore = "needs PostgreSQL"]
            async fn $test() {
                let (_server, _url, store) = crate::store::postgres::opened().await;
                super::$test(&store).await;
            })+
        }
    };
}

contract! {
    the_unknown_reads_as_empty,
    entries_page_across_commits,
    a_commit_that_does_not_follow_on_keeps_nothing,
    loading_starts_at_the_latest_snapshot,
    a_replaced_row_keeps_its_place,
    every_run_filter_pages_both_ways,
    every_instance_filter_pages_in_byte_order,
    pending_counts_unfinished_runs_that_nobody_awaits,
    only_a_cancelled_run_counts_as_cancelled,
    meters_add_up_and_the_cache_keeps_the_latest,
    erasing_takes_one_instance_and_leaves_sources,
    any_text_and_value_survives,
    random_values_are_read_back_the_same,
    a_queued_row_shows_the_long_question_ahead_of_it,
    a_refused_commit_fails_none_beside_it,
    an_abandoned_commit_is_whole_or_absent,
    instances_are_found_by_owner_label_and_recency,
    sums_outlast_their_instances_and_forget_a_user,
    a_period_allows_its_calls_and_no_more_and_is_renewed,
    letters_page_by_time_and_go_with_either_party,
    a_letter_changes_only_if_its_condition_holds,
    expiry_takes_old_entries_and_rows_and_the_journal_goes_on,
}

async fn the_unknown_reads_as_empty(journal: &dyn Journal) {
    let at = address("/chat/nobody");
    let stored = journal.load(&at).await.unwrap();
    assert!(stored.snapshot.is_none() && stored.entries.is_empty() && stored.unfinished.is_empty());
    assert_eq!(journal.entries(&at, 0, 10).await.unwrap(), []);
    assert_eq!(journal.run(id(1)).await.unwrap(), None);
    assert_eq!(journal.runs(&RunFilter::default()).await.unwrap(), []);
    assert_eq!(journal.instances(&InstanceFilter::default()).await.unwrap(), []);
    assert_eq!(journal.pending(id(1)).await.unwrap(), 0);
    assert_eq!(journal.source(id(1)).await.unwrap(), None);
    assert_eq!(journal.spent(id(1)).await.unwrap(), Spent::default());
    assert_eq!(journal.cached(id(1)).await.unwrap(), None);
    journal.erase(&at, 0).await.unwrap();
}

async fn entries_page_across_commits(journal: &dyn Journal) {
    let at = address("/chat/a");
    for seqs in [1..=1, 2..=50, 51..=53] {
        keep(journal, entries(&at, seqs.clone(), "mine")).await.unwrap();
        keep(journal, entries(&address("other/chat/a"), seqs, "theirs")).await.unwrap();
    }
    for after in (0..=55).chain([u64::MAX]) {
        for limit in [0, 1, 17, usize::MAX] {
            let expected: Vec<_> = (1..=53).filter(|seq| *seq > after).take(limit).map(|n| said(n, "mine")).collect();
            assert_eq!(journal.entries(&at, after, limit).await.unwrap(), expected, "after {after}, limit {limit}");
        }
    }
}

async fn a_commit_that_does_not_follow_on_keeps_nothing(journal: &dyn Journal) {
    let at = address("/chat/a");
    assert_eq!(keep(journal, entries(&at, 2..=2, "early")).await.unwrap_err().code(), Code::Store);
    assert_eq!(journal.instances(&InstanceFilter::default()).await.unwrap(), []);
    keep(journal, entries(&at, 1..=2, "kept")).await.unwrap();
    for seq in [1, 2, 4] {
        let commit = Commit { entries: vec![said(seq, "refused")], ..everything(&at, 1, "refused") };
        assert_eq!(keep(journal, commit).await.unwrap_err().code(), Code::Store);
    }
    let stored = journal.load(&at).await.unwrap();
    assert_eq!((stored.entries, stored.snapshot), (entries(&at, 1..=2, "kept").entries, None));
    assert_eq!(journal.run(id(1)).await.unwrap(), None);
    assert_eq!(journal.cached(id(1)).await.unwrap(), None);
    assert_eq!(journal.spent(id(0)).await.unwrap(), Spent::default());
}

async fn loading_starts_at_the_latest_snapshot(journal: &dyn Journal) {
    let at = address("acme/chat/a");
    let runs = [(1, "waiting"), (2, "done"), (3, "queued"), (4, "running"), (5, "cancelled")]
        .map(|(run, status)| row(&at, run, status, json!({})));
    keep(journal, Commit { runs: runs.to_vec(), ..entries(&at, 1..=9, "text") }).await.unwrap();
    for (through, from) in [(6, 4), (9, 10)] {
        keep(journal, Commit { snapshot: snapshot("state", through, from), ..Commit::new(at.clone()) }).await.unwrap();
        let stored = journal.load(&at).await.unwrap();
        assert_eq!(stored.snapshot, snapshot("state", through, from));
        assert_eq!(stored.entries, entries(&at, from..=9, "text").entries);
        assert_eq!(unplaced(stored.unfinished), [0, 2, 3].map(|index| runs[index].clone()));
    }
    assert_eq!(journal.entries(&at, 0, 100).await.unwrap().len(), 9);
}

async fn a_replaced_row_keeps_its_place(journal: &dyn Journal) {
    let at = address("acme/chat/a");
    keep(journal, rows(&at, [9, 3].map(|run| row(&at, run, "running", json!({}))))).await.unwrap();
    let place = journal.run(id(9)).await.unwrap().unwrap().info.position;
    for status in ["failed", "running", "done"] {
        let mut replaced = row(&at, 9, status, json!({"last": 7, "sent": true, "wake": {"at": 5}}));
        keep(journal, rows(&at, [replaced.clone()])).await.unwrap();
        replaced.info.position = place;
        assert_eq!(journal.run(id(9)).await.unwrap().as_ref(), Some(&replaced));
        let listed = journal.runs(&RunFilter::default()).await.unwrap();
        assert_eq!((listed.len(), &listed[0]), (2, &replaced));
        assert_eq!(journal.load(&at).await.unwrap().unfinished.len(), if status == "running" { 2 } else { 1 });
    }
}

async fn every_run_filter_pages_both_ways(journal: &dyn Journal) {
    const STATUSES: [&str; 6] = ["queued", "running", "waiting", "done", "failed", "cancelled"];
    let mut random = fastrand::Rng::with_seed(1);
    let places = ["/chat/a", "/chat/b", "/debate/a", "acme/chat/a", "acme/debate/a"].map(address);
    let mut all = Vec::<RunRow>::new();
    for run in 0..150 {
        let at = random.choice(&places).unwrap();
        let asked = if random.bool() { questions() } else { json!([]) };
        let fields = json!({"questions": asked, "asker": random.bool().then_some("boss/a")});
        all.push(row(at, run, random.choice(STATUSES).unwrap(), fields));
        keep(journal, rows(at, [row(at, run, "queued", json!({}))])).await.unwrap();
    }
    for row in all.iter().rev() {
        keep(journal, rows(&row.info.address, [row.clone()])).await.unwrap();
    }
    for _ in 0..300 {
        let mut filter = filter(|filter| {
            filter.tenant = ["", "acme", "nobody"].get(random.usize(..8)).map(|name| name.to_string());
            filter.flow = ["chat", "debate", "chat/a"].get(random.usize(..8)).map(|name| name.to_string());
            filter.instance = places.get(random.usize(..20)).cloned();
            filter.status = STATUSES.get(random.usize(..18)).map(|status| parse::<Status>(json!(status)));
            [filter.unfinished, filter.with_questions, filter.awaited] = [(); 3].map(|()| random.u8(..4) == 0);
            (filter.newest_first, filter.limit) = (random.bool(), random.usize(1..30));
        });
        let mut expected: Vec<_> = all.iter().filter(|row| matches(&filter, row)).cloned().collect();
        if filter.newest_first {
            expected.reverse();
        }
        for expected in expected.chunks(filter.limit).chain([&[][..]]) {
            let page = journal.runs(&filter).await.unwrap();
            assert_eq!(unplaced(page.clone()), expected, "{filter:?}");
            filter.after = page.last().map(|row| row.info.position);
        }
    }
    assert_eq!(journal.runs(&filter(|filter| filter.limit = 0)).await.unwrap(), []);
    assert_eq!(journal.runs(&filter(|filter| filter.limit = usize::MAX)).await.unwrap().len(), all.len());
}

fn matches(filter: &RunFilter, row: &RunRow) -> bool {
    let (at, unfinished) = (&row.info.address, !row.info.status.has_ended());
    filter.tenant.iter().all(|tenant| tenant == at.tenant())
        && filter.flow.iter().all(|flow| flow == at.flow())
        && filter.instance.iter().all(|instance| instance == at)
        && filter.status.iter().all(|status| *status == row.info.status)
        && (unfinished || !filter.unfinished)
        && (!row.info.questions.is_empty() || !filter.with_questions)
        && ((unfinished && row.asker.is_some()) || !filter.awaited)
}

async fn every_instance_filter_pages_in_byte_order(journal: &dyn Journal) {
    let tenants = ["a", "", "a-b", "a0", "A", "%", "é", "\u{10ffff}"];
    let mut all = Vec::new();
    for tenant in tenants {
        for (name, last) in [("chat/b", 1), ("chat/a", 3), ("chat.2/a", 2), ("chat0/🌊", 3)] {
            let at = address(&format!("{tenant}/{name}"));
            keep(journal, entries(&at, 1..=last, "text")).await.unwrap();
            all.push((at, Timestamp::from_millis(1000 + last)));
        }
    }
    all.sort();
    for tenant in tenants.into_iter().chain(["a/chat", "nobody"]).map(Some).chain([None]) {
        for flow in [None, Some("chat"), Some("chat/a"), Some("")] {
            for before in [None, Some(Timestamp::from_millis(1003))] {
                let wanted = all.iter().filter(|(at, updated)| {
                    tenant.is_none_or(|name| name == at.tenant())
                        && flow.is_none_or(|name| name == at.flow())
                        && before.is_none_or(|before| *updated < before)
                });
                let mut filter = InstanceFilter::default();
                (filter.tenant, filter.flow) = (tenant.map(Into::into), flow.map(Into::into));
                (filter.updated_before, filter.limit) = (before, 3);
                for expected in Vec::from_iter(wanted.cloned()).chunks(3).chain([&[][..]]) {
                    let page = journal.instances(&filter).await.unwrap();
                    let page: Vec<_> = page.into_iter().map(|info| (info.address, info.updated_at)).collect();
                    assert_eq!(page, expected, "{filter:?}");
                    filter.after = page.last().map(|(at, _)| at.clone());
                }
            }
        }
    }
}

async fn pending_counts_unfinished_runs_that_nobody_awaits(journal: &dyn Journal) {
    let at = address("/worker/a");
    let grandchild = |status| row(&at, 3, status, json!({"parent": id(2), "root": id(1)}));
    let child = row(&at, 2, "waiting", json!({"parent": id(1), "root": id(1)}));
    let asked = row(&at, 4, "running", json!({"parent": id(1), "root": id(1), "asker": "boss/a"}));
    keep(journal, rows(&at, [child, asked])).await.unwrap();
    for (status, counts) in [("queued", (2, 1)), ("failed", (1, 0)), ("running", (2, 1)), ("done", (1, 0))] {
        keep(journal, rows(&at, [grandchild(status)])).await.unwrap();
        assert_eq!((journal.pending(id(1)).await.unwrap(), journal.pending(id(2)).await.unwrap()), counts);
    }
}

async fn only_a_cancelled_run_counts_as_cancelled(journal: &dyn Journal) {
    let at = address("/worker/a");
    for status in ["queued", "running", "waiting", "cancelled", "failed", "done"] {
        keep(journal, rows(&at, [row(&at, 2, status, json!({}))])).await.unwrap();
        assert_eq!(journal.any_cancelled(&[id(1), id(2)]).await, Ok(status == "cancelled"), "{status}");
    }
}

async fn meters_add_up_and_the_cache_keeps_the_latest(journal: &dyn Journal) {
    let charge = |meter, tokens| (id(meter), Spent { model_calls: 1, tokens });
    for (name, seq) in [("/chat/a", 1), ("/chat/b", 1), ("/chat/a", 2)] {
        let commit = Commit {
            charges: vec![charge(1, 5), charge(1, 2), charge(2, u64::MAX)],
            cached: vec![(id(1), format!("{name} {seq}").into()), (id(2), json!(null).into())],
            ..entries(&address(name), seq..=seq, "text")
        };
        keep(journal, commit).await.unwrap();
    }
    assert_eq!(journal.spent(id(1)).await.unwrap(), Spent { model_calls: 6, tokens: 21 });
    assert!(journal.spent(id(2)).await.unwrap().tokens >= u64::MAX / 2);
    assert_eq!(journal.cached(id(1)).await.unwrap(), Some("/chat/a 2".into()));
    assert_eq!(journal.cached(id(2)).await.unwrap(), Some(json!(null).into()));
}

async fn erasing_takes_one_instance_and_leaves_sources(journal: &dyn Journal) {
    let (kept, gone) = (address("/chat/kept"), address("/chat/gone"));
    keep(journal, everything(&kept, 1, "kept")).await.unwrap();
    keep(journal, everything(&gone, 2, "gone")).await.unwrap();
    let erased_place = journal.run(id(2)).await.unwrap().unwrap().info.position;
    journal.erase(&gone, 0).await.unwrap();

    let stored = journal.load(&gone).await.unwrap();
    assert!(stored.snapshot.is_none() && stored.entries.is_empty() && stored.unfinished.is_empty());
    assert_eq!(journal.run(id(2)).await.unwrap(), None);
    assert_eq!(journal.cached(id(2)).await.unwrap(), None);
    assert_eq!(journal.cached(id(1)).await.unwrap(), Some("kept".into()));
    assert_eq!(journal.pending(id(0)).await.unwrap(), 1);
    assert_eq!(journal.spent(id(0)).await.unwrap(), Spent { model_calls: 1, tokens: 10 });
    assert_eq!(journal.instances(&InstanceFilter::default()).await.unwrap().len(), 1);
    let of_flow = journal.runs(&filter(|filter| filter.flow = Some("chat".into()))).await.unwrap();
    assert_eq!(unplaced(of_flow), everything(&kept, 1, "kept").runs);

    journal.erase(&kept, 0).await.unwrap();
    assert!(journal.source(id(0)).await.unwrap().is_some());
    keep(journal, everything(&gone, 2, "again")).await.unwrap();
    assert_eq!(journal.load(&gone).await.unwrap().entries, [said(1, "again")]);
    assert!(journal.run(id(2)).await.unwrap().unwrap().info.position > erased_place);
}

async fn any_text_and_value_survives(journal: &dyn Journal) {
    let at = address("ü'; --/🌊 \"flow\"/%_\\");
    let text =
        format!("nul \0 🌊 \r\n '); DROP TABLE runs; -- \u{feff}{}", noise(&mut fastrand::Rng::with_seed(1), 200_000));
    let deep = (0..95).fold(json!(0), |inner, _| json!([inner]));
    let message = json!({"z": u64::MAX, "\0": i64::MIN, "a": 0.1 + 0.2, "deep": deep});
    let mut commit = everything(&at, 1, &text);
    commit.entries.push(entry(2, json!({"finished": {"changes": [{"field": "log", "append": [message]}]}})));
    commit.sources = vec![Source { hash: id(7), text: text.as_str().into() }];
    keep(journal, commit.clone()).await.unwrap();

    let stored = journal.load(&at).await.unwrap();
    assert_eq!(serde_json::to_string(&stored.entries).unwrap(), serde_json::to_string(&commit.entries).unwrap());
    assert_eq!((stored.snapshot, unplaced(stored.unfinished)), (commit.snapshot, commit.runs));
    assert_eq!(journal.source(id(7)).await.unwrap().as_ref(), commit.sources.first());
    assert_eq!(journal.cached(id(1)).await.unwrap(), Some(text.into()));
}

fn random_value(random: &mut fastrand::Rng, depth: usize) -> serde_json::Value {
    const TEXTS: [&str; 7] =
        ["$serde_json::private::RawValue", "$serde_json::private::Number", "", "1", "[", "\0", "🌊"];
    let text = |random: &mut fastrand::Rng| TEXTS[random.usize(..TEXTS.len())];
    match random.u8(..if depth == 0 { 5 } else { 8 }) {
        0 => json!(random.bool().then(|| random.bool())),
        1 => json!(random.u64(..)),
        2 => json!(random.i64(..)),
        3 => json!(f64::from_bits(random.u64(..))),
        4 => json!(text(random)),
        5 => (0..random.u8(..4)).map(|_| random_value(random, depth - 1)).collect(),
        _ => (0..random.u8(..4)).map(|_| (text(random), random_value(random, depth - 1))).collect(),
    }
}

async fn random_values_are_read_back_the_same(journal: &dyn Journal) {
    let (at, mut random) = (address("/chat/a"), fastrand::Rng::with_seed(7));
    let mut commit = entries(&at, 1..=500, "");
    for entry in &mut commit.entries {
        let (result, usage) = (random_value(&mut random, 4).into(), Default::default());
        entry.record = flowact_actors::journal::Record::Completed { call: "@step".into(), result, usage };
    }
    keep(journal, commit.clone()).await.unwrap();
    let text = |entries: &[_]| serde_json::to_string::<[flowact_actors::journal::Entry]>(entries).unwrap();
    assert_eq!(text(&journal.load(&at).await.unwrap().entries), text(&commit.entries));
}

async fn a_queued_row_shows_the_long_question_ahead_of_it(journal: &dyn Journal) {
    let (at, long) =
        (address("/chat/a"), json!({"questions": [{"id": "q", "question": "?".repeat(5000), "schema": {}}]}));
    let runs = vec![row(&at, 1, "waiting", long.clone()), row(&at, 2, "queued", long)];
    keep(journal, Commit { runs: runs.clone(), ..entries(&at, 1..=2, "") }).await.unwrap();
    assert_eq!(unplaced(journal.load(&at).await.unwrap().unfinished), runs);
    assert_eq!(unplaced(journal.runs(&RunFilter::default()).await.unwrap()), runs);
    assert_eq!(unplaced(journal.rows(&[id(2)]).await.unwrap()), runs[1..]);
}

async fn a_refused_commit_fails_none_beside_it(journal: &dyn Journal) {
    let at = |number| address(&format!("/chat/{number}"));
    let seq = |number| if number % 7 == 0 { 2 } else { 1 };
    let results = join_all((0..200).map(|n| keep(journal, entries(&at(n), seq(n)..=seq(n), "text")))).await;
    for (number, result) in (0..).zip(results) {
        assert_eq!(result.is_ok(), seq(number) == 1);
        assert_eq!(journal.load(&at(number)).await.unwrap().entries.len(), usize::from(result.is_ok()));
    }
}

async fn an_abandoned_commit_is_whole_or_absent(journal: &dyn Journal) {
    let at = address("/chat/a");
    drop(journal.commit(everything(&at, 1, "text").into()));
    drop(journal.load(&at));
    keep(journal, entries(&address("/chat/b"), 1..=1, "text")).await.unwrap();
    let stored = journal.load(&at).await.unwrap();
    assert_eq!([stored.unfinished.len(), stored.snapshot.iter().len()], [stored.entries.len(); 2]);
}
