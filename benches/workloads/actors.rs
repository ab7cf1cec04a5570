//! Many instances in one runtime, with the memory store.

use std::time::{Duration, Instant};

use flowact::{AnyFlow, Limits, Message, Runtime, Status, json};
use futures_util::{StreamExt, TryStreamExt, stream};

use crate::{
    Outcome,
    flows::{CYCLE, Count},
    measure::{cost, expect, memory},
};

fn successor() -> AnyFlow {
    AnyFlow::from_fn(async |_cx, Count { n }| Ok(Count { n: n + 1 }))
}

/// Does `work` for each number below `count`, 256 at a time.
pub async fn for_each(count: usize, work: impl AsyncFn(usize) -> Outcome) -> Outcome {
    stream::iter(0..count).map(|number| work(number)).buffer_unordered(256).try_collect().await
}

/// An instance that an ask creates shares the asker's thread. Two that are created from outside start `apart`.
pub async fn asks(asks: usize, pairs: usize, apart: bool) -> Outcome<Message> {
    let asker = AnyFlow::from_fn(async move |cx, Count { n: goal }| {
        let (successor, mut count) = (format!("successor/{}", cx.address().id()), Count { n: 0 });
        while count.n < goal {
            count = cx.ask(&successor, &count).await?;
        }
        Ok(count)
    });
    let runtime = Runtime::builder().flow("asker", asker).flow("successor", successor()).start().await?;
    let ask = async |flow, pair: usize, n| runtime.instance(flow, &pair.to_string()).ask::<Count>(Count { n }).await;
    for pair in (0..pairs).filter(|_| apart) {
        ask("successor", pair, 0).await?;
        ask("asker", pair, 0).await?;
    }
    let each = asks / pairs;
    cost(each * pairs, for_each(pairs, async |pair| expect(ask("asker", pair, each).await?.n, each))).await
}

/// The memory of an instance that has handled one message and is still loaded, with what the store keeps of it.
pub async fn idle(count: usize) -> Outcome<Message> {
    let mut limits = Limits::default();
    (limits.live_instances, limits.idle) = (count, Duration::from_secs(3600));
    let runtime = Runtime::builder().limits(limits).flow("successor", successor()).start().await?;
    let before = memory("VmRSS")?;
    let ask = async |n: usize| runtime.instance("successor", &n.to_string()).ask::<Count>(Count { n }).await;
    for_each(count, async |n| expect(ask(n).await?.n, n + 1)).await?;
    runtime.quiet().await;
    expect(runtime.live_instances(), count)?;
    Ok(Message::new().with("bytes", (memory("VmRSS")? - before) / count))
}

/// Runs of 100 steps, spread over 256 instances.
pub async fn independent(runs: usize) -> Outcome<Message> {
    let runtime = Runtime::builder().flow_text("cycle", CYCLE).start().await?;
    let ask = async |id: usize| runtime.instance("cycle", &id.to_string()).ask::<Count>(json!({"steps": 100})).await;
    cost(runs, for_each(runs, async |number| expect(ask(number % 256).await?.n, 100))).await
}

/// How long an instance takes to reply while another on the same thread loops without ever waiting.
pub async fn neighbour(asks: usize) -> Outcome<Message> {
    let runtime =
        Runtime::builder().threads(1).flow_text("cycle", CYCLE).flow("successor", successor()).start().await?;
    let busy = runtime.instance("cycle", "x").tell(json!({"steps": 9_000_000})).await?;
    let mut times = Vec::new();
    for n in 0..asks {
        let began = Instant::now();
        expect(runtime.instance("successor", "x").ask::<Count>(Count { n }).await?.n, n + 1)?;
        times.push(began.elapsed().as_secs_f64());
    }
    expect(busy.cancel().await?.status, Status::Cancelled)?;
    times.sort_by(f64::total_cmp);
    Ok(Message::new().with("median", times[asks / 2]).with("p99", times[asks * 99 / 100]))
}
