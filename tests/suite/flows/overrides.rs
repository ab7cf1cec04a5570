//! Keys beside `use` that reach into a list of children.

use flowact::{Message, Result, json};

use crate::support::builder;

const BASE: &str = "{kind: sequential, steps: [{name: a, kind: fixed_reply, output: {a: 1, rows: [{name: x}]}},
  {name: b, kind: fixed_reply, output: {b: 1}, set: {b: '{{ reply.b }}'}}, {kind: fixed_reply, output: {c: 1}}]}";

async fn reply(flow: &str) -> Result<Message> {
    let middle = "{use: base, steps: {a: {output: {a: 2, rows: null}}}}";
    let runtime = builder(&[("base", BASE), ("middle", middle), ("flow", flow)]).start().await?;
    runtime.instance("flow", "x").ask(json!({})).await
}

#[tokio::test]
async fn a_child_is_changed_replaced_or_removed_by_its_name_or_position() {
    for (flow, wanted) in [
        ("{use: middle, steps: {2: {output: {c: 3}}}}", json!({"a": 2, "rows": null, "b": 1, "c": 3})),
        ("{use: base, steps: {a: null, b: {use: middle, steps: {b: {output: {b: 4}}}}}}", json!({"b": 4, "c": 1})),
        // A list of data is no list of children.
        ("{use: base, steps: {a: {output: {rows: {x: 1}}}, b: null}}", json!({"a": 1, "rows": {"x": 1}, "c": 1})),
    ] {
        assert_eq!(reply(flow).await.unwrap(), wanted, "{flow}");
    }
}

#[tokio::test]
async fn a_name_that_no_child_has_is_a_mistake_at_its_place() {
    let report = reply("{use: base, steps: {bb: {}}}").await.unwrap_err();
    assert!(
        report.message().contains(":1:21: the flow that is used has no child named `bb`; did you mean"),
        "{report}"
    );
}
