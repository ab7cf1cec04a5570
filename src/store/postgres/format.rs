//! What marks a schema as a store, and the steps that bring it to the present format.

use super::{
    fault::{Fault, Outcome},
    pool::Pool,
};

/// Step N turns format N - 1 into format N, and an empty database has format 0. A released step never changes.
const MIGRATIONS: &[&str] = &[
    concat!(include_str!("format-1.sql"), include_str!("format-1-journal.sql"), include_str!("format-1-directory.sql")),
    concat!(include_str!("format-2-accounts.sql"), include_str!("format-2.sql")),
];

pub const CURRENT: i32 = MIGRATIONS.len() as i32;

/// The store's format, unless it is too new or not a store.
pub async fn of(pool: &Pool) -> Outcome<i32> {
    let marks =
        "SELECT current_setting('server_encoding'), count(*) > 0, count(*) FILTER (WHERE relname = 'formats') > 0
                 FROM pg_class WHERE relnamespace = (SELECT oid FROM pg_namespace WHERE nspname = 'flowact')";
    let Some(marks) = pool.once(marks, &[]).await?.pop() else { return Err(Fault::Foreign) };
    match (marks.try_get(0)?, marks.try_get(1)?, marks.try_get(2)?) {
        ("UTF8" | "SQL_ASCII", false, _) => Ok(0),
        ("UTF8" | "SQL_ASCII", true, false) => Err(Fault::Foreign),
        ("UTF8" | "SQL_ASCII", true, true) => {
            let latest = pool.once("SELECT max(format) FROM flowact.formats", &[]).await?.pop();
            match latest.and_then(|row| row.try_get(0).ok()) {
                Some(format @ 1..=CURRENT) => Ok(format),
                Some(format) if format > CURRENT => Err(Fault::Newer(format)),
                _ => Err(Fault::Foreign),
            }
        }
        (encoding, ..) => Err(Fault::Encoding(encoding.into())),
    }
}

/// Takes all the missing steps or none. Of nodes that start together, one takes them and the others find them taken.
pub async fn upgrade(pool: &Pool) -> Outcome<()> {
    let found = of(pool).await?;
    if found == CURRENT {
        return Ok(());
    }
    let steps = MIGRATIONS[found as usize..].concat();
    // One message, so that the lock is never held while the server waits for this process. The schema may have been
    // made beforehand, for a user who could not.
    let script = format!(
        "SET LOCAL statement_timeout = 0; SET LOCAL lock_timeout = 0;
         SELECT pg_advisory_xact_lock(x'666c6f77'::integer, 1);
         DO $upgrade$ BEGIN
             IF NOT EXISTS (SELECT FROM pg_namespace WHERE nspname = 'flowact') THEN
                 CREATE SCHEMA flowact;
             ELSIF EXISTS (SELECT FROM pg_tables WHERE schemaname = 'flowact' AND tablename = 'formats') THEN
                 IF (SELECT max(format) FROM flowact.formats) > {found} THEN RETURN; END IF;
             END IF;
             EXECUTE $steps$ {steps} $steps$;
             INSERT INTO flowact.formats SELECT generate_series({found} + 1, {CURRENT});
         END $upgrade$"
    );
    pool.connection().await?.batch_execute(&script).await?;
    match of(pool).await? {
        CURRENT => Ok(()),
        older => Err(Fault::Older(older)),
    }
}
