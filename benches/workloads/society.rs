//! The catalogue's `society` on SQLite, and a branch of it.

use flowact::{Address, Message, json};

use crate::{
    Outcome,
    http::runtime_on,
    measure::{cost, expect},
};

const TICKS: usize = 10;

/// The CPU time of a tick (`cpu`), and of copying the world after the last (`branch`).
pub async fn society(agents: usize, url: &str) -> Outcome<Message> {
    let runtime = runtime_on(url).await?;
    let society = runtime.at(Address::within("base", "society", "x")?);
    let live = async {
        let run = society.send(json!({"topic": "Tea or coffee?", "agents": agents, "ticks": TICKS})).await?;
        run.reply::<Message>()?;
        expect(run.usage.model_calls, (agents * TICKS) as u64)
    };
    let tick = cost(TICKS, live).await?;
    let branch = cost(1, async { expect(runtime.branch("base", "copy").await?, agents + 1) }).await?;
    Ok(tick.with("branch", branch["cpu"].clone()))
}
