//! The table of routes with data, and of who may call each. The router and the OpenAPI document are built from it.

mod route;

use std::sync::Arc;

use axum::{Router, http::Method};

use super::{
    Api, branch,
    chat::{ag_ui, ai_sdk, transcript, updates},
    flows, instances, metrics,
    openai::{self, shapes},
    questions, runs, signals, users,
};
use crate::{Delayed, ErasedUser, Message, Outline, RunInfo, Signal, Trace, usage};
pub(super) use route::{Reply, Route, shape};

pub(super) fn table() -> Vec<Route> {
    [flows_and_instances(), conversations(), signals(), runs(), people(), others()].into_iter().flatten().collect()
}

pub(super) fn router() -> Router<Arc<Api>> {
    table().into_iter().fold(Router::new(), |router, route| router.route(route.path, route.into_handler()))
}

pub(super) const MESSAGES: &str = "/v1/flows/{flow}/instances/{id}/messages";
const INSTANCE: &str = "/v1/flows/{flow}/instances/{id}";

fn flows_and_instances() -> Vec<Route> {
    vec![
        Route::new(Method::GET, "/v1/flows", flows::list)
            .about("listFlows", "The flows, by name")
            .page::<flows::Flow>()
            .lenient(),
        Route::new(Method::GET, "/v1/flows/{flow}", flows::show)
            .about("getFlow", "What a flow is made of")
            .json::<Outline>()
            .lenient(),
        Route::new(Method::GET, "/v1/flows/{flow}/instances", instances::list)
            .about("listInstances", "A flow's instances")
            .query::<instances::Belonging>()
            .query::<instances::Ordering>()
            .page::<instances::InstanceSummary>()
            .for_users()
            .lenient(),
        Route::new(Method::GET, INSTANCE, instances::show)
            .about("getInstance", "An instance's tree, and its state after its last finished run")
            .json::<instances::Instance>()
            .lenient(),
        Route::new(Method::PUT, INSTANCE, instances::create)
            .about("createInstance", "Create an instance with a history from elsewhere")
            .body::<instances::Import>()
            .json::<instances::Instance>(),
        Route::new(Method::PATCH, INSTANCE, instances::label)
            .about("labelInstance", "Set an instance's title or labels")
            .body::<instances::Labelling>()
            .json::<instances::Instance>()
            .for_users(),
        Route::new(Method::DELETE, INSTANCE, instances::erase)
            .about("eraseInstance", "Cancel an instance's runs, and delete all that is stored of it")
            .json::<instances::Erased>()
            .for_users()
            .lenient(),
        Route::new(Method::POST, "/v1/flows/{flow}/instances/{id}/rewind", instances::rewind)
            .about("rewindInstance", "Put an instance's state back to before one of its runs")
            .body::<instances::Rewind>()
            .json::<instances::Instance>()
            .for_users(),
        Route::new(Method::POST, MESSAGES, flows::message)
            .about("sendMessage", "Send a message to an instance; the first creates it")
            .headers(&["Idempotency-Key", "Flowact-Hops", "traceparent"])
            .query::<flows::Urgency>()
            .body::<Message>()
            .run()
            .for_users()
            .lenient(),
        Route::new(Method::POST, "/v1/flows/{flow}/instances/{id}/cancel", flows::cancel)
            .about("cancelMessage", "Cancel the message with this Idempotency-Key, even if it has yet to arrive")
            .headers(&["Idempotency-Key"])
            .json::<RunInfo>()
            .lenient(),
    ]
}

fn conversations() -> Vec<Route> {
    let ui_stream = || Reply::Events("The AI SDK's UI message stream");
    vec![
        Route::new(Method::GET, "/v1/flows/{flow}/instances/{id}/transcript", transcript::show)
            .about("getTranscript", "The conversation as its user sees it, oldest first; `limit` counts runs")
            .query::<instances::Ordering>()
            .query::<transcript::Sight>()
            .page::<transcript::Item>()
            .for_users(),
        Route::new(Method::GET, "/v1/flows/{flow}/instances/{id}/events", updates::of_instance)
            .about("followInstance", "The transcript's changes, across runs")
            .query::<transcript::Sight>()
            .replying(Reply::Events("The events `reset`, `item`, `part`, `delta` and `run`"))
            .for_users(),
        Route::new(Method::POST, "/v1/flows/{flow}/ai-sdk", ai_sdk::send)
            .about("aiSdkSend", "The endpoint of the AI SDK's `useChat`")
            .query::<flows::Urgency>()
            .body::<ai_sdk::AiSdkRequest>()
            .replying(ui_stream())
            .for_users(),
        Route::new(Method::GET, "/v1/flows/{flow}/ai-sdk/{id}", ai_sdk::history)
            .about("aiSdkHistory", "The transcript as the AI SDK's messages")
            .json::<Vec<ai_sdk::UiMessage>>()
            .for_users(),
        Route::new(Method::GET, "/v1/flows/{flow}/ai-sdk/{id}/stream", ai_sdk::rejoin)
            .about("aiSdkRejoin", "The reply in progress from its start; 204 if there is none")
            .replying(ui_stream())
            .for_users(),
        Route::new(Method::POST, "/v1/flows/{flow}/ag-ui", ag_ui::run)
            .about("agUiRun", "The endpoint of an AG-UI client")
            .query::<flows::Urgency>()
            .body::<ag_ui::AgUiRequest>()
            .replying(Reply::Events("AG-UI's events"))
            .for_users(),
    ]
}

fn signals() -> Vec<Route> {
    vec![
        Route::new(Method::POST, "/v1/flows/{flow}/instances/{id}/signals/{name}", signals::send)
            .about("sendSignal", "Send a signal, which the instance keeps until a run takes it")
            .headers(&["Idempotency-Key"])
            .body::<Message>()
            .replying(Reply::Accepted(shape::<signals::Signalled>)),
        Route::new(Method::GET, "/v1/flows/{flow}/instances/{id}/signals", signals::list)
            .about("listSignals", "The signals that no run has taken, oldest first")
            .page::<Signal>(),
        Route::new(Method::DELETE, "/v1/flows/{flow}/instances/{id}/signals/{name}", signals::discard)
            .about("discardSignals", "Throw away the signals of this name that no run has taken")
            .json::<signals::Discarded>(),
        Route::new(Method::GET, "/v1/flows/{flow}/instances/{id}/delayed", signals::delayed)
            .about("listDelayed", "The delayed messages that an instance has sent and that are pending, soonest first")
            .page::<Delayed>(),
        Route::new(Method::DELETE, "/v1/flows/{flow}/instances/{id}/delayed/{key}", signals::withdraw)
            .about("withdrawDelayed", "Withdraw a delayed message by its key or, if it has none, its id")
            .json::<signals::Withdrawn>(),
    ]
}

fn runs() -> Vec<Route> {
    vec![
        Route::new(Method::GET, "/v1/runs", runs::list)
            .about("listRuns", "The runs, newest first, with their messages cut short")
            .query::<runs::Selection>()
            .query::<runs::Standing>()
            .query::<instances::Belonging>()
            .page::<RunInfo>()
            .for_users()
            .lenient(),
        Route::new(Method::GET, "/v1/runs/{run}", runs::show)
            .about("getRun", "A run as it is now")
            .json::<RunInfo>()
            .for_users()
            .lenient(),
        Route::new(Method::GET, "/v1/runs/{run}/events", runs::events)
            .about("streamEvents", "A run's events, until it ends or waits")
            .headers(&["Last-Event-ID"])
            .replying(Reply::Events("Events whose data is an `Event`, and for the last, `run`, a `Run`"))
            .lenient(),
        Route::new(Method::GET, "/v1/runs/{run}/trace", runs::trace)
            .about("getTrace", "A run's calls and effects")
            .query::<runs::TracePart>()
            .json::<Trace>()
            .lenient(),
        Route::new(Method::GET, "/v1/runs/{run}/transcript", updates::of_whole_run)
            .about("followRun", "All that is said and done in a run, also what its user is not shown")
            .replying(Reply::Events("The events `part`, `delta`, `item` and `run`")),
        Route::new(Method::GET, "/v1/runs/{run}/reach", runs::reach)
            .about("getReach", "The runs that a run has caused")
            .json::<runs::Reach>(),
        Route::new(Method::GET, "/v1/runs/{run}/resumable", runs::resumable)
            .about("getResumable", "Whether a failed or cancelled run can be resumed")
            .json::<runs::Resumable>(),
        Route::new(Method::POST, "/v1/runs/resume", runs::resume_failed)
            .about("resumeFailedRuns", "Resume many failed runs, oldest first")
            .body::<runs::Failures>()
            .json::<runs::Resumed>(),
        Route::new(Method::POST, "/v1/runs/{run}/cancel", runs::cancel)
            .about("cancelRun", "Stop a run and all that it caused")
            .json::<RunInfo>()
            .lenient(),
        Route::new(Method::POST, "/v1/runs/{run}/stop", runs::stop)
            .about("stopRun", "Cancel a run, and keep the user's message and the words so far in its conversation")
            .json::<RunInfo>()
            .for_users(),
        Route::new(Method::POST, "/v1/runs/{run}/resume", runs::resume)
            .about("resumeRun", "Go on from the step that failed")
            .query::<runs::Definition>()
            .run()
            .lenient(),
        Route::new(Method::POST, "/v1/runs/{run}/fork", runs::fork)
            .about("forkRun", "Branch a run into a new instance")
            .query::<runs::Definition>()
            .body::<runs::Branch>()
            .run()
            .lenient(),
    ]
}

fn people() -> Vec<Route> {
    vec![
        Route::new(Method::GET, "/v1/questions", questions::list)
            .about("listQuestions", "The open questions")
            .query::<runs::Selection>()
            .page::<questions::Open>()
            .for_users()
            .lenient(),
        Route::new(Method::POST, "/v1/questions/{question}/answer", questions::answer)
            .about("answerQuestion", "Answer a question, and go on with its run")
            .body::<Message>()
            .run()
            .for_users()
            .lenient(),
        Route::new(Method::DELETE, "/v1/users/{user}", users::erase)
            .about("eraseUser", "Erase a user's instances and collections")
            .json::<ErasedUser>(),
        Route::new(Method::POST, "/v1/branch", branch::branch)
            .about("branchTenant", "Copy the caller's tenant, at rest, to a new one")
            .headers(&[branch::TARGET_KEY])
            .body::<branch::BranchRequest>()
            .json::<branch::Branched>(),
        Route::new(Method::GET, "/v1/usage", users::usage)
            .about("listUsage", "What has been spent")
            .query::<usage::Selection>()
            .page::<usage::Sum>(),
    ]
}

fn others() -> Vec<Route> {
    vec![
        Route::new(Method::POST, "/v1/chat/completions", openai::complete)
            .about("createChatCompletion", "Talk to a flow as to an OpenAI model")
            .headers(&["Flowact-Instance", "Idempotency-Key", "traceparent"])
            .body::<openai::ChatRequest>()
            .replying(Reply::Completion)
            .lenient(),
        Route::new(Method::GET, "/v1/models", openai::models)
            .about("listModels", "The flows that take and give `text`")
            .json::<shapes::Models>()
            .lenient(),
        Route::new(Method::GET, "/v1/models/{flow}", openai::show_model)
            .about("getModel", "A flow that takes `text`")
            .json::<shapes::Model>()
            .lenient(),
        Route::new(Method::GET, "/metrics", metrics::show)
            .about("getMetrics", "Prometheus metrics")
            .replying(Reply::Metrics)
            .lenient(),
    ]
}
