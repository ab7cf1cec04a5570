//! The routes of questions to people.

use axum::{
    Json,
    http::StatusCode,
    response::{IntoResponse, Response},
};
use schemars::JsonSchema;
use serde::Serialize;

use super::{
    Api, Refusal, Shared,
    access::Caller,
    body::JsonBody,
    listing::{Page, Paging, position},
    refusal::{Path, Query},
    reply::Manner,
    runs::Selection,
};
use crate::{Address, Code, Error, Id, Message, Question, Result, RunFilter, RunInfo};

#[derive(Serialize, JsonSchema)]
#[schemars(rename = "OpenQuestion")]
pub(super) struct Open {
    #[serde(flatten)]
    question: Question,
    run: Id,
    address: Address,
    /// The user for whom the run works.
    #[serde(skip_serializing_if = "Option::is_none")]
    user: Option<std::sync::Arc<str>>,
    #[serde(skip)]
    position: u64,
}

/// Oldest run first, and by id within a run, so that a cursor holds while the questions around it are answered.
pub(super) async fn list(
    api: Shared,
    caller: Caller,
    Query(selection): Query<Selection>,
    Query(paging): Query<Paging>,
) -> Result<Json<Page<Open>>, Refusal> {
    let (limit, mut filter, mut items) = (paging.limit()?, RunFilter::default(), Vec::new());
    let cursor = paging.after.as_deref().map(|cursor| cursor.split_once('.').unwrap_or_default());
    let after = cursor.map(|(run, question)| position(run).map(|run| (run, question))).transpose()?;
    (filter.tenant, filter.with_questions) = (Some(caller.tenant().to_owned()), true);
    let instance = selection.instance(&caller)?;
    // The jobs of a flow are listed under another name, so the store cannot select by flow.
    let is_selected = |at: &Address| match &instance {
        Some(instance) => at.works_for(instance),
        None => selection.flow.as_ref().is_none_or(|flow| flow == at.definition()),
    };
    filter.after = after.and_then(|(run, _)| run.checked_sub(1));
    while items.len() <= limit {
        filter.limit = limit + 1;
        let runs = api.runtime.runs(&filter).await?;
        let Some(last) = runs.last() else { break };
        filter.after = Some(last.position);
        for mut run in runs.into_iter().filter(|run| is_selected(&run.address)) {
            // A run also shows the questions of those that it waits for or is queued behind.
            run.questions.retain(|it| Question::run_of(&it.id) == Ok(run.id) && Some((run.position, &*it.id)) > after);
            run.questions.sort_by(|one, other| one.id.cmp(&other.id));
            for question in std::mem::take(&mut run.questions) {
                if items.len() <= limit && caller.may_answer(&api.runtime, &run, &question).await? {
                    let (address, user) = (run.address.clone(), run.user.clone());
                    items.push(Open { question, run: run.id, address, user, position: run.position });
                }
            }
        }
    }
    Ok(Json(Page::new(items, limit, |open| format!("{}.{}", open.position, open.question.id))))
}

pub(super) async fn answer(
    api: Shared,
    Path(question): Path<String>,
    manner: Manner,
    JsonBody(answer): JsonBody<Message>,
) -> Result<Response, Refusal> {
    let caller = &manner.caller;
    let heard = manner.listen(&caller.tenants_run(&api.runtime, Question::run_of(&question)?).await?).await?;
    let run = give_answer(&api, caller, &question, answer).await?;
    if caller.end_user().is_none() || caller.reaches(&api, &run).await? {
        return manner.reply(run, heard).await;
    }
    // A manager's answer moves on a conversation that is not theirs to read.
    Ok((StatusCode::ACCEPTED, Json(run.brief().info().await?.bare())).into_response())
}

/// Answers in the caller's name, if the question is theirs to answer. Gives the run that it held up.
pub(super) async fn give_answer(api: &Api, caller: &Caller, id: &str, answer: Message) -> Result<crate::Run> {
    let mut secrets = caller.secrets.clone();
    if let Some(user) = caller.end_user() {
        let asker = caller.tenants_run(&api.runtime, Question::run_of(id)?).await?.brief().info().await?;
        check_allowed(api, caller, &asker, id).await?;
        // A manager's own credentials are not for the tools of another user's run.
        secrets.take_if(|_| asker.user.as_ref() != Some(&user.id));
    }
    if let Some(secrets) = secrets {
        api.runtime.confide_for(id, secrets).await?;
    }
    match &caller.user {
        Some(user) => api.runtime.answer_as(&user.id, id, answer).await,
        None => api.runtime.answer(id, answer).await,
    }
}

async fn check_allowed(api: &Api, caller: &Caller, asker: &RunInfo, id: &str) -> Result<()> {
    match api.runtime.question_of(asker, id).await? {
        Some(open) if caller.may_answer(&api.runtime, asker, &open).await? => Ok(()),
        Some(_) => Err(Error::new(Code::NotFound, format_args!("there is no question {id} for this user"))),
        None => Err(Error::new(Code::Conflict, format_args!("question {id} is not open"))),
    }
}
