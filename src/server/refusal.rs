//! A refused request, as its status and `{"error": {code, message}}`.

use std::{fmt::Display, time::Duration};

use axum::{
    Json,
    extract::{
        FromRequestParts,
        rejection::{PathRejection, QueryRejection},
    },
    http::{
        HeaderValue, StatusCode,
        header::{RETRY_AFTER, WWW_AUTHENTICATE},
        request::Parts,
    },
    response::{IntoResponse, Response},
};
use schemars::JsonSchema;
use serde::{Serialize, de::DeserializeOwned};
use serde_json::{Value, json};

use crate::{Code, Error};

#[derive(Clone)]
pub(super) struct Refusal {
    status: StatusCode,
    code: String,
    message: String,
    retry_after: Duration,
    /// The field of the request that is at fault.
    param: Option<&'static str>,
}

/// The body of every refusal.
#[derive(Serialize, JsonSchema)]
#[schemars(rename = "Refusal")]
pub(super) struct Refused {
    pub error: Reason,
}

#[derive(Serialize, JsonSchema)]
#[schemars(inline)]
pub(super) struct Reason {
    pub code: String,
    pub message: String,
    #[serde(flatten)]
    for_openai: Option<OpenAiReason>,
}

/// The further fields that OpenAI's clients read, on their routes.
#[derive(Serialize, JsonSchema)]
struct OpenAiReason {
    r#type: &'static str,
    param: Option<&'static str>,
}

impl Refusal {
    pub fn new(status: StatusCode, code: impl Display, message: impl Display) -> Self {
        Self {
            status,
            code: code.to_string(),
            message: message.to_string(),
            retry_after: Duration::from_secs(1),
            param: None,
        }
    }

    /// A request that cannot be read at all, unlike a message that does not fit its flow.
    pub fn malformed(message: impl Display) -> Self {
        Self::new(StatusCode::BAD_REQUEST, Code::InvalidInput, crate::data::excerpt(&message.to_string(), 1000))
    }

    pub fn retry_after(self, retry_after: Duration) -> Self {
        Self { retry_after, ..self }
    }

    pub fn about(self, param: &'static str) -> Self {
        Self { param: Some(param), ..self }
    }

    pub fn is_beyond_quota(&self) -> bool {
        self.status == StatusCode::TOO_MANY_REQUESTS && self.code == Code::BudgetExceeded.to_string()
    }

    pub fn message(&self) -> &str {
        &self.message
    }

    pub fn body(&self) -> Refused {
        Refused { error: Reason { code: self.code.clone(), message: self.message.clone(), for_openai: None } }
    }

    pub fn openai_body(&self) -> Value {
        let kind = match self.status.as_u16() {
            401 => "authentication_error",
            403 => "permission_error",
            429 => "rate_limit_error",
            500.. => "server_error",
            _ => "invalid_request_error",
        };
        json!(Refused {
            error: Reason { for_openai: Some(OpenAiReason { r#type: kind, param: self.param }), ..self.body().error }
        })
    }
}

impl From<Error> for Refusal {
    fn from(error: Error) -> Self {
        let status = match error.code() {
            Code::NotFound => StatusCode::NOT_FOUND,
            Code::Busy | Code::Conflict => StatusCode::CONFLICT,
            Code::LimitExceeded => StatusCode::PAYLOAD_TOO_LARGE,
            Code::InvalidInput | Code::InvalidFlow | Code::InvalidState => StatusCode::UNPROCESSABLE_ENTITY,
            Code::Overloaded | Code::BudgetExceeded => StatusCode::TOO_MANY_REQUESTS,
            Code::Store => StatusCode::SERVICE_UNAVAILABLE,
            _ => StatusCode::INTERNAL_SERVER_ERROR,
        };
        if status.is_server_error() {
            tracing::error!(%error, "a request failed");
        }
        Self::new(status, error.code(), error.message())
    }
}

impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        let mut response = (self.status, Json(self.body())).into_response();
        let seconds = self.retry_after.as_secs() + u64::from(self.retry_after.subsec_nanos() > 0);
        response.headers_mut().extend(match self.status {
            StatusCode::UNAUTHORIZED => Some((WWW_AUTHENTICATE, HeaderValue::from_static("Bearer"))),
            StatusCode::TOO_MANY_REQUESTS | StatusCode::SERVICE_UNAVAILABLE => Some((RETRY_AFTER, seconds.into())),
            _ => None,
        });
        response.extensions_mut().insert(self);
        response
    }
}

/// axum's extractor of that name, refusing in the API's own form.
pub(super) struct Path<T>(pub T);

impl<T: DeserializeOwned + Send, S: Send + Sync> FromRequestParts<S> for Path<T> {
    type Rejection = Refusal;

    async fn from_request_parts(parts: &mut Parts, state: &S) -> Result<Self, Refusal> {
        let path = axum::extract::Path::from_request_parts(parts, state).await;
        path.map(|path| Self(path.0)).map_err(|misfit: PathRejection| Refusal::malformed(misfit))
    }
}

/// Likewise. A parameter without a value counts as left out, which is how forms send one.
pub(super) struct Query<T>(pub T);

impl<T: DeserializeOwned, S: Send + Sync> FromRequestParts<S> for Query<T> {
    type Rejection = Refusal;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self, Refusal> {
        let has_value = |pair: &&str| pair.split_once('=').is_some_and(|(_, value)| !value.is_empty());
        let given: Vec<_> = parts.uri.query().unwrap_or_default().split('&').filter(has_value).collect();
        let uri = format!("/?{}", given.join("&")).parse().map_err(Refusal::malformed)?;
        let query = axum::extract::Query::try_from_uri(&uri);
        query.map(|query| Self(query.0)).map_err(|misfit: QueryRejection| Refusal::malformed(misfit))
    }
}
