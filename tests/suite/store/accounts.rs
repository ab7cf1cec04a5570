//! The part of the journals' contract that is about owners and money.

use std::{sync::Arc, time::Duration};

use flowact_actors::{
    Budget, InstanceFilter, Timestamp, Usage,
    journal::{Account, Card, Commit, Drawn, Journal, Spending, UsageBy, UsageFilter},
};
use serde_json::json;

use super::records::*;

pub async fn instances_are_found_by_owner_label_and_recency(journal: &dyn Journal) {
    let cards =
        [("acme/chat/a", 30, "ada", "red"), ("acme/chat/b", 10, "ada", "nul \0"), ("acme/chat/c", 30, "bo", "red")];
    for (at, time, owner, label) in
        cards.into_iter().chain([("acme/note/a", 40, "ada", "red"), ("/chat/a", 50, "ada", "red")])
    {
        let mut commit = entries(&address(at), 1..=1, "");
        commit.entries[0].at = Timestamp::from_millis(time);
        commit.card = Some(Arc::new(parse(json!({"owner": owner, "labels": [label]}))));
        keep(journal, commit).await.unwrap();
    }
    let found = async |change: fn(&mut InstanceFilter)| {
        let (mut filter, mut found) = (InstanceFilter::default(), Vec::new());
        (filter.tenant, filter.flow, filter.limit) = (Some("acme".into()), Some("chat".into()), 1);
        change(&mut filter);
        while let Some(next) = journal.accounts().search(&filter).await.unwrap().pop() {
            found.push(next.address.to_string());
            (filter.after, filter.after_time) = (Some(next.address), next.updated_at);
        }
        found
    };
    assert_eq!(found(|it| it.recent_first = true).await, ["chat/a", "chat/c", "chat/b"]);
    assert_eq!(found(|it| it.user = Some("ada".into())).await, ["chat/a", "chat/b"]);
    assert_eq!(found(|it| (it.user, it.label) = (Some("ada".into()), Some("red".into()))).await, ["chat/a"]);
    assert_eq!(
        found(|it| (it.label, it.flow, it.recent_first) = (Some("red".into()), None, true)).await,
        ["note/a", "chat/a", "chat/c"]
    );

    let (a, b, blank) = (address("acme/chat/a"), address("acme/chat/b"), address("acme/chat/blank"));
    let relabelled = Arc::<Card>::new(parse(json!({"owner": "ada", "title": "Tea"})));
    keep(journal, Commit { card: Some(relabelled.clone()), ..Commit::new(a.clone()) }).await.unwrap();
    assert_eq!(found(|it| it.label = Some("red".into())).await, ["chat/c"]);
    assert_eq!(journal.load(&a).await.unwrap().card, Some(relabelled.clone()));
    journal.erase(&b, 0).await.unwrap();
    keep(journal, entries(&blank, 1..=1, "")).await.unwrap();
    let cards = journal.accounts().cards(&[b, a, blank]).await.unwrap();
    assert_eq!(cards, [None, Some((*relabelled).clone()), Some(Card::default())]);
}

pub async fn sums_outlast_their_instances_and_forget_a_user(journal: &dyn Journal) {
    let spent = [
        ("acme/chat/a", "ada", 20_000),
        ("acme/chat/b", "ada", 20_001),
        ("acme/note/a", "", 20_001),
        ("/chat/a", "ada", 20_000),
    ];
    for (at, user, day) in spent {
        let mut usage = Usage::tokens(Some(10), Some(5));
        (usage.model_calls, usage.cost) = (1, Some(0.25));
        let spending = vec![Spending { user: user.into(), model: "m".into(), day, usage }; 2];
        assert!(
            keep(journal, Commit { spending: spending.clone(), ..entries(&address(at), 2..=2, "") }).await.is_err()
        );
        keep(journal, Commit { spending, ..entries(&address(at), 1..=1, "") }).await.unwrap();
        journal.erase(&address(at), 0).await.unwrap();
    }
    let sums = async |by, days| {
        let filter =
            UsageFilter { by, tenant: Some("acme".into()), user: None, flow: None, days, after: None, limit: 9 };
        let sums = journal.accounts().usage(&filter).await.unwrap().into_iter();
        json!(Vec::from_iter(sums.map(|(key, sum)| (key, sum.model_calls, sum.input_tokens, sum.cost))))
    };
    assert_eq!(sums(UsageBy::User, 0..u32::MAX).await, json!([["", 2, 20, 0.5], ["ada", 4, 40, 1.0]]));
    assert_eq!(sums(UsageBy::Day, 0..u32::MAX).await, json!([["20000", 2, 20, 0.5], ["20001", 4, 40, 1.0]]));
    assert_eq!(sums(UsageBy::Flow, 0..20_001).await, json!([["chat", 2, 20, 0.5]]));
    journal.accounts().forget_user("acme", "ada").await.unwrap();
    assert_eq!(sums(UsageBy::User, 0..u32::MAX).await, json!([["", 6, 60, 1.5]]));
}

pub async fn a_period_allows_its_calls_and_no_more_and_is_renewed(journal: &dyn Journal) {
    let account = Account { id: id(1), budget: Budget::new().model_calls(5).cost(1.0), per: Duration::from_secs(60) };
    let draw = |second: u64| journal.accounts().draw(account, Timestamp::from_millis(1000 * second));
    let at_once = futures_util::future::try_join_all((0..20).map(|_| draw(100))).await.unwrap();
    assert_eq!(at_once.into_iter().filter(|counted| *counted).count(), 5);
    assert_eq!((draw(159).await, draw(160).await), (Ok(false), Ok(true)));

    let drawn = vec![(id(1), Drawn { model_calls: 0, tokens: 7, cost: 0.5 }); 2];
    keep(journal, Commit { drawn, ..entries(&address("/chat/a"), 1..=1, "") }).await.unwrap();
    let period = journal.accounts().period(id(1)).await.unwrap().unwrap();
    assert_eq!((period.since.millis(), period.drawn), (160_000, Drawn { model_calls: 1, tokens: 14, cost: 1.0 }));
    assert_eq!(draw(161).await, Ok(false));
}
