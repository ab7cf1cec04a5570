-- Letters, and the expiry of old runs. Letters are locked after all that format 1 locks, by slot.

-- What is to happen at a later time. `sender` and `receiver` are addresses, and need not exist yet.
CREATE TABLE letters (
    due bigint NOT NULL,
    seq bigint NOT NULL,
    attempts bigint NOT NULL,
    slot bytea PRIMARY KEY,
    id bytea NOT NULL,
    lane bytea NOT NULL,
    sender text COLLATE "C",
    receiver text COLLATE "C",
    body bytea NOT NULL
) WITH (autovacuum_vacuum_scale_factor = 0.02);
ALTER TABLE letters ALTER body SET STORAGE EXTERNAL;
-- The first condition always holds. It keeps a listing of one instance's letters from walking through those of all.
CREATE INDEX letters_by_time ON letters (lane, due, seq, slot) WHERE attempts >= 0;
CREATE INDEX letters_by_sender ON letters (sender, lane, due, seq, slot) WHERE sender IS NOT NULL;
CREATE INDEX letters_by_receiver ON letters (receiver, lane, due, seq, slot) WHERE receiver IS NOT NULL;

-- The verbs are those of ../letters.rs: put, add, remove and move. Gives whether the change's condition held.
CREATE FUNCTION change_letter(
    verb smallint, place bytea, letter bytea, its_lane bytea, its_due bigint, was_due bigint, its_seq bigint,
    its_attempts bigint, its_sender text, its_receiver text, its_body bytea
) RETURNS boolean LANGUAGE plpgsql AS $$
BEGIN
    IF verb <= 2 THEN
        INSERT INTO letters (slot, id, lane, due, seq, attempts, sender, receiver, body)
        VALUES (place, letter, its_lane, its_due, its_seq, its_attempts, its_sender, its_receiver, its_body)
        ON CONFLICT (slot) DO UPDATE SET id = letter, lane = its_lane, due = its_due, seq = its_seq,
            attempts = its_attempts, sender = its_sender, receiver = its_receiver, body = its_body
        WHERE verb = 1;
    ELSIF verb = 3 THEN
        DELETE FROM letters WHERE slot = place AND id = coalesce(letter, id);
    ELSE
        UPDATE letters SET due = its_due, attempts = its_attempts WHERE slot = place AND id = letter AND due = was_due;
    END IF;
    RETURN FOUND;
END $$;

-- Keeps the rest of the commits that `keep_commits` has just given `refusals` for, and gives those again.
CREATE FUNCTION keep_letters_and_expiries(
    refusals bigint[], addresses text[], last_seqs bigint[], repeated boolean[],
    letter_of integer[], verbs smallint[], slots bytea[], ids bytea[], lanes bytea[], dues bigint[], were_due bigint[],
    seqs bigint[], tries bigint[], senders text[], receivers text[], bodies bytea[],
    expiry_of integer[], expiry_seqs bigint[], expired_of integer[], expired_runs bytea[]
) RETURNS bigint[] LANGUAGE plpgsql AS $$
DECLARE
    n integer;
    seq bigint;
BEGIN
    FOR n, seq IN SELECT * FROM unnest(expiry_of, expiry_seqs) e(c, s) WHERE refusals[c] IS NULL LOOP
        DELETE FROM entries WHERE instance = (SELECT id FROM instances WHERE address = addresses[n]) AND last_seq < seq;
    END LOOP;
    DELETE FROM runs
    WHERE id = ANY (ARRAY(SELECT run FROM unnest(expired_of, expired_runs) r(c, run) WHERE refusals[c] IS NULL));
    -- If an earlier try was kept, its letters may have been delivered since.
    PERFORM change_letter(l.verb, l.slot, l.id, l.lane, l.due, l.was_due, l.nr, l.tried, l.sender, l.receiver, l.body)
    FROM (
        SELECT * FROM unnest(letter_of, verbs, slots, ids, lanes, dues, were_due, seqs, tries, senders, receivers, bodies)
            WITH ORDINALITY u(c, verb, slot, id, lane, due, was_due, nr, tried, sender, receiver, body, nth)
        WHERE refusals[c] IS NULL AND (NOT repeated[c] OR last_seqs[c] = 0 OR EXISTS (
            SELECT FROM entries e
            WHERE e.instance = (SELECT i.id FROM instances i WHERE i.address = addresses[c])
                AND e.last_seq = last_seqs[c] AND e.xmin = pg_current_xact_id()::xid
        ))
        ORDER BY slot, nth
    ) l;
    RETURN refusals;
END $$;

ALTER FUNCTION erase_instance RENAME TO erase_journal;
CREATE FUNCTION erase_instance(place text, eraser bigint) RETURNS boolean LANGUAGE plpgsql AS $$
DECLARE
    erased bigint := (SELECT id FROM instances WHERE address = place);
BEGIN
    IF NOT erase_journal(place, eraser) THEN
        RETURN false;
    END IF;
    DELETE FROM letters WHERE sender = place;
    DELETE FROM letters WHERE receiver = place;
    DELETE FROM cards WHERE instance = erased;
    DELETE FROM tags WHERE instance = erased;
    RETURN true;
END $$;
