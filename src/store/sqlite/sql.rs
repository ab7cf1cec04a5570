//! Every statement that reads or writes records, in one place so that a test can check the plan of each.

macro_rules! statements {
    ($($name:ident = $text:literal;)+) => {
        $(pub const $name: &str = $text;)+
        /// Enough for a connection to keep them all prepared.
        pub const COUNT: usize = ALL.len();
        const ALL: &[&str] = &[$($name),+];
    };
}

statements! {
    INSTANCE = "SELECT id, flow, last_seq FROM instances WHERE address = ?1";
    FLOW = "SELECT id FROM flows WHERE tenant = ?1 AND name = ?2";
    FLOWS_OF_TENANT = "SELECT id FROM flows WHERE tenant = ?1";
    FLOWS_NAMED = "SELECT id, tenant FROM flows WHERE name = ?1";
    INSTANCES = "SELECT address, updated_at FROM instances
                 WHERE address > ?1 AND address < ?2 AND updated_at < ?3 AND last_seq > 0 ORDER BY address";
    ENTRIES = "SELECT body FROM entries WHERE instance = ?1 AND last_seq > ?2 ORDER BY last_seq";
    SNAPSHOT = "SELECT body FROM snapshots WHERE instance = ?1";
    SOURCE = "SELECT body FROM sources WHERE hash = ?1";
    CACHED = "SELECT body FROM cache WHERE key = ?1";
    CHARGES = "SELECT model_calls, tokens FROM charges WHERE meter = ?1";
    PENDING = "SELECT (SELECT count(*) FROM runs WHERE parent = ?1) + (SELECT count(*) FROM runs WHERE root = ?1)";
    RUN = "SELECT position, address, body FROM runs JOIN instances ON instances.id = instance WHERE runs.id = ?1";
    RUN_AT = "SELECT position, address, body, runs.id FROM runs JOIN instances ON instances.id = instance
              WHERE position = ?1";
    RUN_FROM_CLASS = "SELECT 1 FROM runs WHERE id = ?1 AND class >= ?2";
    UNFINISHED = "SELECT position FROM runs WHERE instance = ?1 AND class < ?2";
    LAST_POSITION = "SELECT coalesce(max(position), 0) FROM runs";

    EXTENT = "SELECT count(*), coalesce(sum(last_seq), 0) FROM instances
              WHERE address > ?1 AND address < ?2 AND last_seq > 0";
    COLLECTIONS_OF = "SELECT id FROM collections WHERE tenant = ?1";
    COPY_COLLECTION = "INSERT INTO collections (tenant, name, model, dimension, added, removed)
                       SELECT ?2, name, model, dimension, added, removed FROM collections WHERE id = ?1";
    COPY_PASSAGES = "INSERT INTO passages (collection, source, digest, vector, body)
                     SELECT ?2, source, digest, vector, body FROM passages WHERE collection = ?1 ORDER BY id";

    LETTER = "SELECT slot, id, lane, due, seq, attempts, sender, receiver, body FROM letters WHERE slot = ?1";
    LETTERS = "SELECT slot, id, lane, due, seq, attempts, sender, receiver FROM letters INDEXED BY letters_by_time
               WHERE ?1 IS NULL AND lane = ?2 AND (due, seq, slot) > (?3, ?4, ?5) ORDER BY due, seq, slot";
    LETTERS_FROM = "SELECT slot, id, lane, due, seq, attempts, sender, receiver FROM letters INDEXED BY letters_by_sender
                    WHERE sender = ?1 AND lane = ?2 AND (due, seq, slot) > (?3, ?4, ?5) ORDER BY due, seq, slot";
    LETTERS_TO = "SELECT slot, id, lane, due, seq, attempts, sender, receiver FROM letters INDEXED BY letters_by_receiver
                  WHERE receiver = ?1 AND lane = ?2 AND (due, seq, slot) > (?3, ?4, ?5) ORDER BY due, seq, slot";
    PUT_LETTER = "INSERT OR REPLACE INTO letters VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9)";
    ADD_LETTER = "INSERT OR IGNORE INTO letters VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9)";
    MOVE_LETTER = "UPDATE letters SET due = ?4, attempts = ?5 WHERE slot = ?1 AND id = ?2 AND due = ?3";
    REMOVE_LETTER = "DELETE FROM letters WHERE slot = ?1 AND id = coalesce(?2, id)";
    ERASE_LETTERS_FROM = "DELETE FROM letters WHERE sender = ?1";
    ERASE_LETTERS_TO = "DELETE FROM letters WHERE receiver = ?1";

    COLLECTION = "SELECT id, model, dimension, added - removed, removed,
                         (SELECT coalesce(max(id), 0) FROM passages WHERE collection = collections.id)
                  FROM collections WHERE tenant = ?1 AND name = ?2";
    VECTORS = "SELECT id, digest, vector FROM passages WHERE collection = ?1 AND id > ?2 ORDER BY id";
    PASSAGE_AT = "SELECT body, source FROM passages WHERE id = ?1 AND collection = ?2";
    PASSAGE_WITH = "SELECT id FROM passages WHERE collection = ?1 AND source = ?2 AND digest = ?3";
    PASSAGES_OF_SOURCE = "SELECT id, digest FROM passages WHERE collection = ?1 AND source = ?2";
    ADD_COLLECTION = "INSERT OR IGNORE INTO collections (tenant, name, model, dimension) VALUES (?1, ?2, ?3, ?4)";
    ADD_PASSAGE = "INSERT OR IGNORE INTO passages (collection, source, digest, vector, body)
                   SELECT id, ?2, ?3, ?4, ?5 FROM collections WHERE id = ?1";
    COUNT_PASSAGES = "UPDATE collections SET added = added + ?2, removed = removed + ?3 WHERE id = ?1";
    ERASE_PASSAGE = "DELETE FROM passages WHERE id = ?1";
    ERASE_PASSAGES = "DELETE FROM passages WHERE collection = ?1";
    ERASE_COLLECTION = "DELETE FROM collections WHERE id = ?1";

    CARD = "SELECT body FROM cards WHERE instance = ?1";
    PUT_CARD = "INSERT OR REPLACE INTO cards (instance, body) VALUES (?1, ?2)";
    ADD_TAG = "INSERT OR IGNORE INTO tags (tag, instance) VALUES (?1, ?2)";
    ERASE_CARD = "DELETE FROM cards WHERE instance = ?1";
    ERASE_TAGS = "DELETE FROM tags WHERE instance = ?1";
    ADD_TO_SUM = "INSERT INTO sums VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9, ?10)
                  ON CONFLICT DO UPDATE SET model_calls = model_calls + ?6, input_tokens = input_tokens + ?7,
                      output_tokens = output_tokens + ?8, cached_tokens = cached_tokens + ?9, cost = cost + ?10";
    DISOWN_SUMS = "INSERT INTO sums SELECT tenant, '', day, flow, model, model_calls, input_tokens, output_tokens,
                       cached_tokens, cost FROM sums WHERE tenant = ?1 AND person = ?2
                   ON CONFLICT DO UPDATE SET model_calls = model_calls + excluded.model_calls,
                       input_tokens = input_tokens + excluded.input_tokens,
                       output_tokens = output_tokens + excluded.output_tokens,
                       cached_tokens = cached_tokens + excluded.cached_tokens, cost = cost + excluded.cost";
    ERASE_SUMS = "DELETE FROM sums WHERE tenant = ?1 AND person = ?2";
    PERIOD = "SELECT since, model_calls, tokens, cost FROM periods WHERE account = ?1";
    ADD_TO_PERIOD = "UPDATE periods SET model_calls = model_calls + ?2, tokens = tokens + ?3, cost = cost + ?4
                     WHERE account = ?1";

    ALL_AFTER = "SELECT position FROM runs WHERE class = ?2 AND position > ?3 ORDER BY position";
    ALL_BEFORE = "SELECT position FROM runs WHERE class = ?2 AND position < ?3 ORDER BY position DESC";
    FLOW_AFTER = "SELECT position FROM runs INDEXED BY runs_by_flow
                  WHERE flow = ?1 AND class = ?2 AND position > ?3 ORDER BY position";
    FLOW_BEFORE = "SELECT position FROM runs INDEXED BY runs_by_flow
                   WHERE flow = ?1 AND class = ?2 AND position < ?3 ORDER BY position DESC";
    INSTANCE_AFTER = "SELECT position FROM runs INDEXED BY runs_by_instance
                      WHERE instance = ?1 AND class = ?2 AND position > ?3 ORDER BY position";
    INSTANCE_BEFORE = "SELECT position FROM runs INDEXED BY runs_by_instance
                       WHERE instance = ?1 AND class = ?2 AND position < ?3 ORDER BY position DESC";

    BEGIN_READ = "BEGIN";
    BEGIN_WRITE = "BEGIN IMMEDIATE";
    COMMIT = "COMMIT";
    ROLLBACK = "ROLLBACK";

    ADD_FLOW = "INSERT INTO flows (tenant, name) VALUES (?1, ?2)";
    ADD_INSTANCE = "INSERT INTO instances (address, flow, last_seq, updated_at) VALUES (?1, ?2, 0, 0)";
    ADVANCE_INSTANCE = "UPDATE instances SET last_seq = ?2, updated_at = ?3 WHERE id = ?1";
    ADD_ENTRIES = "INSERT INTO entries (instance, last_seq, body) VALUES (?1, ?2, ?3)";
    PUT_RUN = "INSERT INTO runs (position, id, instance, flow, class, parent, root, body)
               VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8)
               ON CONFLICT (id) DO UPDATE SET class = ?5, parent = ?6, root = ?7, body = ?8";
    PUT_SNAPSHOT = "INSERT OR REPLACE INTO snapshots (instance, body) VALUES (?1, ?2)";
    ADD_SOURCE = "INSERT OR IGNORE INTO sources (hash, body) VALUES (?1, ?2)";
    PUT_CACHED = "INSERT OR REPLACE INTO cache (key, instance, body) VALUES (?1, ?2, ?3)";
    CHARGE = "INSERT INTO charges (meter, instance, model_calls, tokens) VALUES (?1, ?2, ?3, ?4)
              ON CONFLICT DO UPDATE SET model_calls = model_calls + ?3, tokens = min(tokens + ?4, 0x7fffffffffffffff)";

    EXPIRE_ENTRIES = "DELETE FROM entries WHERE instance = ?1 AND last_seq < ?2";
    EXPIRE_RUN = "DELETE FROM runs WHERE id = ?1";

    ERASE_ENTRIES = "DELETE FROM entries WHERE instance = ?1";
    ERASE_RUNS = "DELETE FROM runs WHERE instance = ?1";
    ERASE_SNAPSHOT = "DELETE FROM snapshots WHERE instance = ?1";
    ERASE_CHARGES = "DELETE FROM charges WHERE instance = ?1";
    ERASE_CACHED = "DELETE FROM cache WHERE instance = ?1";
    ERASE_INSTANCE = "DELETE FROM instances WHERE id = ?1";
    ERASE_UNUSED_FLOW = "DELETE FROM flows
                         WHERE id = ?1 AND NOT EXISTS (SELECT 1 FROM instances WHERE address > ?2 AND address < ?3)";
}

/// The bounds between which lie all addresses that begin with `parts`, each followed by a `/`.
pub fn addresses_under(parts: &[&str]) -> (String, String) {
    let prefix = parts.join("/");
    // `0` is the character after `/`.
    (format!("{prefix}/"), format!("{prefix}0"))
}

#[cfg(test)]
mod tests {
    use rusqlite::Connection;

    use super::{super::format, *};

    #[test]
    fn no_statement_scans_a_table_or_sorts() {
        let mut db = Connection::open_in_memory().unwrap();
        format::upgrade(&mut db).unwrap();
        for statement in ALL {
            let mut explain = db.prepare(&format!("EXPLAIN QUERY PLAN {statement}")).unwrap();
            for step in explain.raw_query().mapped(|row| row.get::<_, String>("detail")).map(Result::unwrap) {
                let scans = step.starts_with("SCAN") && step != "SCAN CONSTANT ROW";
                assert!(!scans && !step.contains("TEMP") && !step.contains("AUTOMATIC"), "{statement}: {step}");
                // A range must start at the cursor, or each page would pass over all earlier ones.
                let paged = statement.contains("ORDER BY") && !statement.starts_with("INSERT");
                assert!(!paged || [">?", "<?", ">(?"].iter().any(|bound| step.contains(bound)), "{statement}: {step}");
            }
        }
    }
}
