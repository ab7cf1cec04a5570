//! What marks a file as a store, and the steps that bring it to the present format.

use rusqlite::Connection;

use super::fault::{Fault, Outcome};

/// "flow" in ASCII.
const APPLICATION_ID: i32 = 0x666c_6f77;

/// Step N turns format N - 1 into format N, and an empty file has format 0. A released step never changes: add one,
/// and freeze a store of the new format beside `tests/suite/store/format-1.sql`.
const MIGRATIONS: &[&str] = &[include_str!("format-1.sql"), include_str!("format-2.sql")];

pub const CURRENT: usize = MIGRATIONS.len();

/// The file's format, unless it is too new or not a store.
pub fn of(db: &Connection) -> Outcome<usize> {
    let marks = "SELECT application_id, user_version, EXISTS (SELECT 1 FROM sqlite_schema)
                 FROM pragma_application_id, pragma_user_version";
    match db.query_row(marks, [], |row| <(i32, u32, bool)>::try_from(row))? {
        (0, 0, false) => Ok(0),
        (APPLICATION_ID, format, _) if format as usize > CURRENT => Err(Fault::Newer(format)),
        (APPLICATION_ID, format @ 1.., _) => Ok(format as usize),
        _ => Err(Fault::Foreign),
    }
}

/// Reads from the tables of format 2. A reader does not upgrade a file, and finds nothing in those that it lacks.
pub fn or_none<T: Default>(db: &Connection, read: impl FnOnce() -> Outcome<T>) -> Outcome<T> {
    read().or_else(
        |fault| if of(db)? < crate::store::letters::FIRST_FORMAT.into() { Ok(T::default()) } else { Err(fault) },
    )
}

/// Takes all the missing steps or none.
pub fn upgrade(db: &mut Connection) -> Outcome<()> {
    let missing = &MIGRATIONS[of(db)?..];
    if !missing.is_empty() {
        let transaction = db.transaction()?;
        missing.iter().try_for_each(|step| transaction.execute_batch(step))?;
        transaction
            .execute_batch(&format!("PRAGMA application_id = {APPLICATION_ID}; PRAGMA user_version = {CURRENT}"))?;
        transaction.commit()?;
    }
    Ok(())
}
