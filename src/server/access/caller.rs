//! What a caller may reach and see. Routes get at instances and runs only through this.

use std::sync::Arc;

use axum::{extract::FromRequestParts, http::request::Parts};
use flowact_actors::{RequestSecrets, SECRET_GONE};
use serde::Deserialize;

use crate::{
    Address, Code, Error, Id, Instance, Question, Result, Run, RunInfo, Runtime, Timestamp, User,
    data::excerpt,
    server::{Api, Refusal, refusal::Path},
    view::{OWNER, Viewer},
};

#[derive(Clone, Default)]
pub(in crate::server) struct Caller {
    pub(super) tenant: Arc<str>,
    /// A token's user, or the one for whom a key acts. Only their instances are within reach.
    pub user: Option<Arc<User>>,
    /// `None` for a key.
    pub token_expires_at: Option<Timestamp>,
    pub secrets: Option<RequestSecrets>,
    /// Whether a key has asked for more than the user is shown.
    pub(super) sees_all: bool,
}

impl<S: Sync> FromRequestParts<S> for Caller {
    type Rejection = Refusal;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self, Refusal> {
        parts.extensions.get().cloned().ok_or_else(|| Error::failed("the request has not been admitted").into())
    }
}

impl Caller {
    #[cfg(test)]
    pub fn of_tenant(tenant: &str) -> Self {
        Self { tenant: tenant.into(), ..Self::default() }
    }

    /// Empty for the default tenant.
    pub fn tenant(&self) -> &str {
        &self.tenant
    }

    /// The user, if they call with a token of their own.
    pub fn end_user(&self) -> Option<&Arc<User>> {
        self.user.as_ref().filter(|_| self.token_expires_at.is_some())
    }

    pub fn viewer(&self) -> Viewer {
        match self.end_user() {
            Some(user) => Viewer::Owner(user.clone()),
            None if self.sees_all => Viewer::Developer,
            None => Viewer::Operator,
        }
    }

    /// From now on the caller is shown whole runs, which takes a key.
    pub fn see_all(&mut self) -> Result<(), Refusal> {
        self.sees_all = true;
        self.end_user().map_or(Ok(()), |_| Err(super::needs_key("`view=all`")))
    }

    pub fn address(&self, flow: &str, id: &str) -> Result<Address> {
        Address::within(&self.tenant, flow, id)
    }

    /// Refuses an end user a flow that is not listed for them.
    pub fn check_listed(&self, api: &Api, flow: &str) -> Result<()> {
        let is_listed = || api.config.users.iter().flat_map(|users| &users.flows).any(|listed| listed == flow);
        if self.end_user().is_none() || is_listed() { Ok(()) } else { Err(not_offered(flow)) }
    }

    /// Also refuses a flow that only other flows may send to, so that no client gets around a check in front of it.
    pub fn check_offered(&self, api: &Api, flow: &str) -> Result<()> {
        let is_offered = match &api.config.flows {
            _ if self.end_user().is_some() => return self.check_listed(api, flow),
            Some(offered) => offered.iter().any(|name| name == flow),
            None => !api.runtime.is_internal(flow),
        };
        if is_offered { Ok(()) } else { Err(not_offered(flow)) }
    }

    /// A handle that sends in the caller's name. Another user's instance gives the same error as one that does not exist.
    pub async fn instance(&self, api: &Api, flow: &str, id: &str) -> Result<Instance> {
        self.check_listed(api, flow)?;
        let instance = api.runtime.at(self.address(flow, id)?).with_secrets(self.secrets.clone());
        let Some(user) = &self.user else { return Ok(instance) };
        let instance = instance.as_user(user.clone());
        instance.card().await.map(|_| instance)
    }

    /// Any run of the tenant. Another tenant's gives the same error as one that does not exist.
    pub async fn tenants_run(&self, runtime: &Runtime, id: Id) -> Result<Run> {
        let run = runtime.run(id).await?;
        if run.address().tenant() == self.tenant() { Ok(run) } else { Err(no_run(id)) }
    }

    /// Whether the run's instance is within reach.
    pub async fn reaches(&self, api: &Api, run: &Run) -> Result<bool> {
        match self.instance(api, run.address().flow(), run.address().id()).await {
            Err(error) if error.code() == Code::NotFound => Ok(false),
            instance => instance.map(|_| true),
        }
    }

    /// Whether the caller may see and answer a question of that run. A key may all.
    pub async fn may_answer(&self, runtime: &Runtime, asker: &RunInfo, question: &Question) -> Result<bool> {
        let Some(user) = self.end_user() else { return Ok(true) };
        match question.role.as_deref() {
            // A message from outside reaches only its user's own instances.
            Some(OWNER) if asker.sent_by.is_none() && asker.user.as_ref().is_some_and(|it| *it != user.id) => Ok(false),
            // A job or a helper belongs to nobody, and asks the user for whom it works.
            Some(OWNER) => {
                let owner = runtime.at(asker.address.clone()).card().await?.and_then(|card| card.owner);
                Ok(owner.as_ref().or(asker.user.as_ref()) == Some(&user.id))
            }
            role => Ok(user.roles.iter().any(|own| Some(&**own) == role)),
        }
    }

    /// The run object of an instance within reach. An end user's has nothing that the transcript would hide.
    pub async fn shown(&self, runtime: &Runtime, mut run: RunInfo) -> Result<RunInfo> {
        if self.end_user().is_none() {
            return Ok(run);
        }
        for question in std::mem::take(&mut run.questions) {
            let asker = Question::run_of(&question.id)?;
            let elsewhere = if asker == run.id { None } else { Some(runtime.run(asker).await?.brief().info().await?) };
            if self.may_answer(runtime, elsewhere.as_ref().unwrap_or(&run), &question).await? {
                run.questions.push(question);
            }
        }
        if run.said.is_some() {
            run.said = super::super::chat::words_in(&runtime.run(run.id).await?.words().await?);
        }
        let is_said = |name: &str| ["text", "images", "files"].contains(&name) && !run.is_silent;
        let said = |output: &crate::Message| {
            output.iter().filter(|(name, _)| is_said(name)).map(|(name, value)| (name.clone(), value.clone())).collect()
        };
        run.output = run.output.as_ref().map(said);
        run.error = run.error.as_ref().map(without_details);
        run.message.take_if(|_| run.is_from_flow);
        (run.signals, run.definition) = Default::default();
        Ok(run)
    }
}

/// An error may quote a reply that a guard has refused, or the flow's own text.
fn without_details(error: &Error) -> Error {
    let is_plain = error.code() == Code::BudgetExceeded || error.reason() == Some(SECRET_GONE);
    let words = match error.code() {
        _ if is_plain => error.message(),
        Code::Cancelled => "the reply was stopped",
        _ => "the reply could not be made",
    };
    error.reason().into_iter().fold(Error::new(error.code(), words), Error::with_reason)
}

fn not_offered(flow: &str) -> Error {
    Error::new(Code::NotFound, format_args!("`{}` is not among the flows that this server offers", excerpt(flow, 80)))
}

fn no_run(id: Id) -> Error {
    Error::new(Code::NotFound, format_args!("there is no run {id}"))
}

/// The instance that the path names, which is within the caller's reach or does not exist.
pub(in crate::server) struct OwnInstance {
    pub instance: Instance,
    pub address: Address,
    pub caller: Caller,
}

impl OwnInstance {
    pub fn check_offered(&self, api: &Api) -> Result<()> {
        self.caller.check_offered(api, self.address.flow())
    }

    pub fn absent(&self) -> Refusal {
        Error::new(Code::NotFound, format_args!("there is no instance {}", self.address)).into()
    }
}

impl FromRequestParts<Arc<Api>> for OwnInstance {
    type Rejection = Refusal;

    async fn from_request_parts(parts: &mut Parts, api: &Arc<Api>) -> Result<Self, Refusal> {
        #[derive(Deserialize)]
        struct Names {
            flow: String,
            id: String,
        }
        let Path(Names { flow, id }) = Path::from_request_parts(parts, api).await?;
        let caller = Caller::from_request_parts(parts, api).await?;
        Ok(Self { instance: caller.instance(api, &flow, &id).await?, address: caller.address(&flow, &id)?, caller })
    }
}

/// The run that the path names, which is within the caller's reach.
pub(in crate::server) struct OwnRun(pub Run);

impl FromRequestParts<Arc<Api>> for OwnRun {
    type Rejection = Refusal;

    async fn from_request_parts(parts: &mut Parts, api: &Arc<Api>) -> Result<Self, Refusal> {
        let Path(id) = Path::<String>::from_request_parts(parts, api).await?;
        let caller = Caller::from_request_parts(parts, api).await?;
        let run = caller.tenants_run(&api.runtime, id.parse()?).await?;
        if caller.reaches(api, &run).await? { Ok(Self(run)) } else { Err(no_run(run.id()).into()) }
    }
}
