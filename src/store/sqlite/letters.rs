//! Reading and changing letters.

use flowact_actors::{
    Address, Id,
    journal::{Envelope, Letter, LetterFilter},
};
use rusqlite::{Connection, Row};

use super::{
    codec,
    fault::Outcome,
    format::or_none,
    read::{body, count},
    sql,
    write::execute,
};
use crate::store::letters::{self, ChangeRow, Verb};

pub fn letter(db: &Connection, slot: Id) -> Outcome<Option<Letter>> {
    let read = |row: &Row| Ok(Letter { envelope: envelope(row)?, body: codec::unpack(body(row, 8)?)? });
    or_none(db, || db.prepare_cached(sql::LETTER)?.query([slot.as_bytes()])?.next()?.map(read).transpose())
}

pub fn envelopes(db: &Connection, filter: &LetterFilter) -> Outcome<Vec<Envelope>> {
    let (query, party) = letters::query_for(filter, [sql::LETTERS, sql::LETTERS_FROM, sql::LETTERS_TO]);
    let (due, seq, slot) = letters::start_of(filter);
    or_none(db, || {
        let mut query = db.prepare_cached(query)?;
        let rows = query.query_map((party, filter.lane.as_bytes(), due, seq, slot.as_bytes()), envelope)?;
        Ok(rows.take(filter.limit).collect::<Result<_, _>>()?)
    })
}

fn envelope(row: &Row) -> rusqlite::Result<Envelope> {
    let id = |column| row.get::<_, [u8; 16]>(column).map(Id::from);
    let parties = [6, 7].map(|column| row.get_ref(column).ok()?.as_str().ok());
    Ok(letters::envelope([id(0)?, id(1)?, id(2)?], [count(row, 3)?, count(row, 4)?, count(row, 5)?], parties))
}

/// Returns whether its condition held.
pub fn change(db: &Connection, row: &ChangeRow) -> Outcome<bool> {
    let (slot, [id, lane]) = (row.slot.as_bytes(), [&row.id, &row.lane].map(|id| id.as_ref().map(Id::as_bytes)));
    let [sender, receiver] = row.parties();
    let whole = (slot, id, lane, row.due, row.seq, row.attempts, sender, receiver, &row.body);
    let changed = match row.verb {
        Verb::Put => db.prepare_cached(sql::PUT_LETTER)?.execute(whole),
        Verb::Add => db.prepare_cached(sql::ADD_LETTER)?.execute(whole),
        Verb::Remove => db.prepare_cached(sql::REMOVE_LETTER)?.execute((slot, id)),
        Verb::Move => db.prepare_cached(sql::MOVE_LETTER)?.execute((slot, id, row.was_due, row.due, row.attempts)),
    };
    Ok(changed? > 0)
}

pub fn erase(db: &Connection, party: &Address) -> Outcome<()> {
    [sql::ERASE_LETTERS_FROM, sql::ERASE_LETTERS_TO]
        .iter()
        .try_for_each(|erase| execute(db, erase, [party.qualified()]))
}
