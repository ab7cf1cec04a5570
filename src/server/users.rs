//! The routes of users and their spending.

use axum::Json;

use super::{
    Refusal, Shared,
    access::Caller,
    listing::{Page, Paging},
    refusal::{Path, Query},
    runs::to_the_end,
};
use crate::{
    ErasedUser, User,
    usage::{Selection, Sum},
};

pub(super) async fn erase(api: Shared, caller: Caller, Path(user): Path<String>) -> Result<Json<ErasedUser>, Refusal> {
    let user = User::new(&user)?;
    Ok(Json(to_the_end(async move { api.runtime.erase_user(caller.tenant(), &user).await }).await?))
}

pub(super) async fn usage(
    api: Shared,
    caller: Caller,
    Query(mut selection): Query<Selection>,
    Query(paging): Query<Paging>,
) -> Result<Json<Page<Sum>>, Refusal> {
    selection.user = caller.user.as_ref().map(|user| user.id.to_string()).or(selection.user);
    let limit = paging.limit()?;
    let sums = selection.page(&api.runtime, Some(caller.tenant().into()), paging.after, limit + 1).await?;
    Ok(Json(Page::new(sums, limit, |sum| sum.cursor.clone())))
}
