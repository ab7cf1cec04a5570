//! The route that copies the caller's tenant.

use axum::{Json, http::HeaderMap};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    Refusal, Shared,
    access::{Caller, check_key_of},
    body::JsonBody,
    runs::to_the_end,
};

/// Shows that the caller may write to the new tenant.
pub(super) const TARGET_KEY: &str = "Flowact-Target-Key";

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct BranchRequest {
    /// The new tenant, which must hold nothing.
    to: String,
}

#[derive(Serialize, JsonSchema)]
pub(super) struct Branched {
    /// How many instances were copied.
    instances: usize,
}

pub(super) async fn branch(
    api: Shared,
    caller: Caller,
    headers: HeaderMap,
    JsonBody(BranchRequest { to }): JsonBody<BranchRequest>,
) -> Result<Json<Branched>, Refusal> {
    check_key_of(&api, &caller, &to, headers.get(TARGET_KEY).and_then(|key| key.to_str().ok()))?;
    let instances = to_the_end(async move { api.runtime.branch(caller.tenant(), &to).await }).await?;
    Ok(Json(Branched { instances }))
}
