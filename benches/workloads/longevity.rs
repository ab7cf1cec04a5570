//! What it costs to live long: waking a long run, ticking on, and messages that are due much later.

use std::time::Duration;

use flowact::{
    AnyFlow, Builder, Delay, Limits, Message, RunInfo, Runtime, Status, json,
    model::{Completion, Listener, Model, ModelError, Request, Scripted, ScriptedReply},
};
use futures_util::future::BoxFuture;
use tokio::sync::mpsc;

use crate::{
    Outcome,
    measure::{cost, cost_of_each, expect, memory},
    model::noise,
};

const AGENT: &str = "
kind: agent
max_steps: 100000
tools:
  - {name: look, input: {step: integer, free: integer}, approve: arguments.step >= arguments.free, kind: fixed_reply,
     output: {text: '{{ \"x\" * 400 }}'}}
";

const INTERVIEW: &str = "
kind: circular
max_rounds: 100000
steps:
  - {name: model, kind: chat}
  - name: person
    kind: branching
    cases: [{if: round < free, kind: fixed_reply, output: {}}, {kind: human, question: '{{ text }}'}]
";

const GRACE: Duration = Duration::from_secs(10);

/// Calls its tool if it has one, and keeps no request.
struct Busy(usize);

impl Model for Busy {
    fn complete<'a>(
        &'a self,
        request: &'a Request,
        listener: &'a dyn Listener,
    ) -> BoxFuture<'a, Result<Completion, ModelError>> {
        let call = || ScriptedReply::call("look", json!({"step": request.messages.len() / 2, "free": self.0}));
        let reply = if request.tools.is_empty() { noise().into() } else { call() };
        Box::pin(async { Scripted::new([reply]).complete(request, listener).await })
    }
}

/// An answer to a run that has taken so many steps, or rounds, and has left memory.
pub async fn waking(steps: usize, store: &str, flow: &str) -> Outcome<Message> {
    const ANSWERS: usize = 5;
    let mut limits = Limits::default();
    limits.idle = Duration::ZERO;
    let builder = Runtime::builder().store(store).limits(limits).custom_model(Busy(steps));
    let runtime = builder.flow_text("agent", AGENT).flow_text("interview", INTERVIEW).start().await?;
    let mut run: RunInfo = runtime.instance(flow, "x").send(json!({"text": noise(), "free": steps})).await?;
    let answer = if flow == "agent" { json!({"approved": true}) } else { json!({"text": noise()}) };
    let answers = async {
        for _ in 0..ANSWERS {
            while runtime.live_instances() > 0 {
                tokio::time::sleep(Duration::from_millis(1)).await;
            }
            run = runtime.answer(&run.questions.first().ok_or("no question")?.id, &answer).await?.wait().await?;
            expect(run.status, Status::Waiting)?;
        }
        Ok(())
    };
    cost(ANSWERS, answers).await
}

/// An answer to one of a run's many open questions, with a `brief` run object in return, and with a `whole` one.
pub async fn answers(open: usize, store: &str) -> Outcome<Message> {
    const ANSWERS: usize = 100;
    let many =
        format!("{{kind: map, over: range({open}), concurrency: {open}, flow: {{kind: human, question: Pay?}}}}");
    let runtime = Runtime::builder().store(store).flow_text("many", &many).start().await?;
    let questions = runtime.instance("many", "x").send(()).await?.questions;
    let answer = async |place: usize| runtime.answer(&questions[place].id, json!({"text": "yes"})).await;
    let brief = async |n| expect(answer(open - 1 - n).await?.brief().wait().await?.more_questions, true);
    let whole = async |n| expect(answer(n).await?.wait().await?.questions.len(), open - ANSWERS - 1 - n);
    let (brief, whole) = (cost_of_each(ANSWERS, brief).await?, cost_of_each(ANSWERS, whole).await?);
    Ok(Message::new().with("brief", brief["cpu"].clone()).with("whole", whole["cpu"].clone()))
}

/// The CPU for each of the 500 ticks up to tick 1,000, `early`, and up to the `last`, `late`.
pub async fn ticks(last: usize, store: &str) -> Outcome<Message> {
    const MEASURED: usize = 500;
    let (tell, mut heard) = mpsc::unbounded_channel();
    let tick = AnyFlow::from_fn(async move |cx, (): ()| {
        cx.state().add("ticks", 1)?;
        let _ = tell.send(cx.state().get("ticks").to::<usize>()?);
        cx.tell_later("tick/x", &(), Delay::after(Duration::ZERO)).await.map(drop)
    });
    let runtime = Runtime::builder().store(store).flow("tick", tick).start().await?;
    runtime.instance("tick", "x").tell(()).await?;
    let mut until = async |tick| {
        while heard.recv().await.ok_or("the ticks have stopped")? < tick {}
        Ok(())
    };
    let mut figures = Message::new();
    for (name, tick) in [("early", 1000), ("late", last)] {
        until(tick - MEASURED).await?;
        figures.insert(name, cost(MEASURED, until(tick)).await?["cpu"].clone());
    }
    Ok(figures)
}

fn with_planner(store: &str) -> Builder {
    let plan = AnyFlow::from_fn(async |cx, (): ()| {
        for day in 1..=1000 {
            cx.tell_later("plan/x", &(), Delay::after(Duration::from_secs(day * 86_400))).await?;
        }
        Ok(())
    });
    Runtime::builder().store(store).flow("plan", plan).flow_text("echo", "{kind: fixed_reply, output: {}}")
}

/// Leaves so many thousand delayed messages.
pub async fn create_delayed(thousands: usize, store: &str) -> Outcome<Message> {
    let runtime = with_planner(store).start().await?;
    for id in 0..thousands {
        runtime.instance("plan", &id.to_string()).ask::<()>(()).await?;
    }
    runtime.shutdown(GRACE).await?;
    Ok(Message::new())
}

/// Starts so many times on the store that [`create_delayed`] left, and handles one message.
pub async fn start_with_delayed(starts: usize, store: &str) -> Outcome<Message> {
    let start = async {
        for _ in 0..starts {
            let runtime = with_planner(store).start().await?;
            runtime.instance("echo", "x").ask::<()>(()).await?;
            runtime.shutdown(GRACE).await?;
        }
        Ok(())
    };
    Ok(cost(starts, start).await?.with("bytes", memory("VmHWM")?))
}
