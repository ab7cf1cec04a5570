//! No template ends the process, takes memory without bound, or holds up its thread's other instances.

use std::{sync::Arc, time::Duration};

use flowact::{Code, RunInfo, json};
use parking_lot::Mutex;

use crate::{
    guarantees::world::*,
    support::{echo, run_on},
};

async fn rendered(template: &str) -> RunInfo {
    run_on(&echo(), &json!({"kind": "fixed_reply", "output": {"text": template}}).to_string(), json!({})).await
}

#[tokio::test]
async fn a_value_that_grows_without_end_fails_its_run() {
    let in_loop = |step: &str| {
        format!("{{% set ns = namespace(x=[1], s='ab') %}}{{% for i in range(99999) %}}{step}{{% endfor %}}")
    };
    let cases = [
        ("{% set ns = namespace() %}{% set ns.me = ns %}{{ ns | string }}".to_owned(), "holds itself"),
        (
            "{% set a, b = namespace(), namespace() %}{%- set a.b, b.a = [b], {'k': {'j': a}} -%}{{ a ~ b }}"
                .to_owned(),
            "holds itself",
        ),
        (in_loop("{% set ns.x = [ns.x] %}"), "128 deep"),
        (in_loop("{% set ns.x = ns.x + [ns.x] %}"), "4,000,000"),
        (in_loop("{% set ns.s = ns.s ~ ns.s %}"), "a variable has more than"),
        (in_loop("{% set ns.s %}{{ ns.s }}{{ ns.s }}{% endset %}"), "a variable has more than"),
        (
            "{% macro twice(s, n=1) %}{{ twice(s ~ s) }}{% endmacro %}{{ twice('x' * 999999) }}".to_owned(),
            "a variable has more than",
        ),
        (in_loop("{% set ns.x = ns.x + ['x' * 999999 ~ i] %}"), "gathers more than"),
        (in_loop("{% set ns.x = ['x' * 9999999 ~ i] + ns.x %}"), "gathers more than"),
        ("{{ range(999) | map('string') | map('indent', 9999999, true) | length }}".to_owned(), "gathers more than"),
        ("{% macro m(s) %}{{ m(s ~ 1) }}{% endmacro %}{{ m('x' * 60000000) }}".to_owned(), "gathers more than"),
        ("{{ [[[0] * 2000] * 2000] * 2000 }}".to_owned(), "4,000,000"),
    ];
    for (template, cause) in cases {
        assert_failed(&rendered(&template).await, Code::Template, cause);
    }
}

#[tokio::test]
async fn the_checks_change_no_template_that_ends() {
    let cases = [
        (
            "{% set ns = namespace(x=[]) %}{% for i in range(20000) %}{% set ns.x = ns.x + [i] %}{% endfor %}{{ ns.x | length }}",
            "20000",
        ),
        (
            "{% set ns = namespace(x=[7]) %}{% for i in range(30000) %}{% set ns.x = ns.x[:] %}{% endfor %}{{ ns.x[0] }}",
            "7",
        ),
        ("{% set ns = namespace(x=[1]) %}{% set ns.x = ns.x + [2] if false else [3] %}{{ ns.x }}", "[3]"),
        ("{% set ns = namespace() %}{% set ns.x = {1: (2, 3)} %}{{ ns.x }}", "{1: (2, 3)}"),
        ("a {%- set x = '%}' -%} b {% set y | upper -%} c {%- endset %} {{ x }}{{ y }}", "ab  %}C"),
        ("{{ ['a b', 'c'] | map('replace', ' ', '-') | map('indent', 1, true) | join }}", " a-b c"),
        ("{% raw %}{% set a.b = 1 %}{% endraw %}{# {% set c = 1 %} #}", "{% set a.b = 1 %}"),
        ("{% macro m(a, b=2) -%} {{ a }}{{ b }}{% endmacro %}{% macro n() %}!{% endmacro %}{{ m(1) }}{{ n() }}", "12!"),
    ];
    for (template, expected) in cases {
        assert_eq!(output(&rendered(template).await), text(expected), "{template}");
    }
}

#[test]
fn after_a_heavy_computation_its_flow_waits_and_the_others_catch_up() {
    let order = Arc::new(Mutex::new(Vec::new()));
    let flow = |name: &'static str, took| {
        let order = order.clone();
        Outside::default().flow(async move |cx, _| {
            flowact_actors::heavy::note(cx.address(), Duration::from_millis(took));
            order.lock().push(name);
            Ok(())
        })
    };
    World::new().rust("heavy", flow("heavy", 400)).rust("light", flow("light", 1)).test(async |runtime| {
        for (flow, id) in [("heavy", "a"), ("heavy", "b"), ("heavy", "c"), ("light", "a"), ("light", "b")] {
            runtime.instance(flow, id).tell(json!({})).await.unwrap();
        }
        runtime.quiet().await;
        assert_eq!(*order.lock(), ["heavy", "light", "light", "heavy", "heavy"]);
    });
}
