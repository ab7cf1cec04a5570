-- What `leave_work_in` and `leave_an_order_in` left in a PostgreSQL store of format 2. Never change it.
SET statement_timeout = 0;
SET lock_timeout = 0;
SET idle_in_transaction_session_timeout = 0;
SET client_encoding = 'UTF8';
SET standard_conforming_strings = on;
SELECT pg_catalog.set_config('search_path', '', false);
SET check_function_bodies = false;
SET xmloption = content;
SET client_min_messages = warning;
SET row_security = off;
CREATE SCHEMA flowact;
CREATE FUNCTION flowact.add_passages(target bigint, document bytea, digests bytea[], vectors bytea[], bodies bytea[]) RETURNS void
    LANGUAGE plpgsql
    AS $$
DECLARE
    latest bigint;
    added bigint;
BEGIN
    SELECT last_position INTO latest FROM collections WHERE id = target FOR UPDATE;
    IF FOUND THEN
        INSERT INTO passages (collection, position, source, digest, vector, body)
        SELECT target, latest + nth, document, digest, vector, body
        FROM unnest(digests, vectors, bodies) WITH ORDINALITY p(digest, vector, body, nth) ON CONFLICT DO NOTHING;
        GET DIAGNOSTICS added = ROW_COUNT;
        UPDATE collections SET passages = passages + added, last_position = latest + cardinality(digests)
        WHERE id = target;
    END IF;
END $$;
CREATE FUNCTION flowact.change_letter(verb smallint, place bytea, letter bytea, its_lane bytea, its_due bigint, was_due bigint, its_seq bigint, its_attempts bigint, its_sender text, its_receiver text, its_body bytea) RETURNS boolean
    LANGUAGE plpgsql
    AS $$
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
CREATE FUNCTION flowact.claim_leases(claimant bigint, addresses text[]) RETURNS TABLE(holder bigint, number bigint)
    LANGUAGE plpgsql
    AS $$
BEGIN
    PERFORM FROM nodes WHERE id = claimant FOR KEY SHARE;
    IF FOUND THEN
        -- Locks the rows. A fence that was drawn before that could be overtaken by a greater one.
        INSERT INTO leases (address, node) SELECT DISTINCT a COLLATE "C", claimant FROM unnest(addresses) a ORDER BY 1
        ON CONFLICT (address) DO UPDATE SET fence = 0 WHERE false;
        UPDATE leases SET node = claimant, fence = nextval('fences'), due = NULL
        WHERE address = ANY (addresses) AND coalesce(node, claimant) = claimant;
        RETURN QUERY SELECT node, fence FROM unnest(addresses) WITH ORDINALITY c(a, nth) JOIN leases ON address = a
        ORDER BY nth;
    END IF;
END $$;
CREATE FUNCTION flowact.delete_collection(target bigint) RETURNS void
    LANGUAGE plpgsql
    AS $$
BEGIN
    DELETE FROM collections WHERE id = target;
    DELETE FROM passages WHERE collection = target;
END $$;
CREATE FUNCTION flowact.erase_instance(place text, eraser bigint) RETURNS boolean
    LANGUAGE plpgsql
    AS $$
BEGIN
    IF NOT erase_journal(place, eraser) THEN
        RETURN false;
    END IF;
    DELETE FROM letters WHERE sender = place;
    DELETE FROM letters WHERE receiver = place;
    RETURN true;
END $$;
CREATE FUNCTION flowact.erase_journal(place text, eraser bigint) RETURNS boolean
    LANGUAGE plpgsql
    AS $$
DECLARE
    erased bigint;
    share record;
BEGIN
    -- Even an instance without a lease gets a row, so that a claim waits for the erasure.
    INSERT INTO leases AS l (address) VALUES (place) ON CONFLICT (address) DO UPDATE SET fence = l.fence;
    IF NOT holds_lease(place, eraser) THEN
        DELETE FROM leases WHERE address = place AND node IS NULL AND due IS NULL;
        RETURN false;
    END IF;
    DELETE FROM leases WHERE address = place AND node IS NULL;
    DELETE FROM instances WHERE address = place RETURNING id INTO erased;
    DELETE FROM entries WHERE instance = erased;
    DELETE FROM snapshots WHERE instance = erased;
    DELETE FROM asks WHERE asker = place;
    DELETE FROM asks WHERE asked = place;
    WITH gone AS (DELETE FROM runs WHERE instance = erased RETURNING id)
    DELETE FROM news WHERE run = ANY (ARRAY(SELECT id FROM gone));
    DELETE FROM cache WHERE key = ANY (ARRAY(SELECT key FROM cache WHERE instance = erased ORDER BY key FOR UPDATE));
    FOR share IN
        WITH charged AS (DELETE FROM charges WHERE instance = erased RETURNING *),
            counted AS (DELETE FROM reservations WHERE address = place RETURNING meters)
        SELECT meter, sum(reserved) AS reserved, sum(model_calls) AS calls, sum(tokens) AS tokens FROM (
            SELECT meter, 0 AS reserved, model_calls, tokens FROM charged
            UNION ALL SELECT unnest(meters), 1, 0, 0 FROM counted
        ) parts GROUP BY meter ORDER BY meter
    LOOP
        -- Calls that were copied from another store count as reserved, though they have no reservations.
        UPDATE meters SET reserved = greatest(reserved - greatest(share.reserved, share.calls), 0),
            model_calls = model_calls - share.calls, tokens = tokens - share.tokens
        WHERE id = share.meter;
        DELETE FROM meters WHERE id = share.meter AND (reserved, model_calls, tokens) = (0, 0, 0);
    END LOOP;
    RETURN true;
END $$;
CREATE FUNCTION flowact.holds_lease(address text, fence bigint) RETURNS boolean
    LANGUAGE plpgsql
    AS $$
BEGIN
    RETURN holds_lease.fence = coalesce((
        SELECT CASE WHEN l.node IS NULL THEN 0 ELSE l.fence END
        FROM flowact.leases l WHERE l.address = holds_lease.address FOR UPDATE
    ), 0);
END $$;
CREATE FUNCTION flowact.keep_commits(addresses text[], fences bigint[], first_seqs bigint[], last_seqs bigint[], times bigint[], repeated boolean[], entry_of integer[], entry_seqs bigint[], entry_bodies bytea[], run_of integer[], run_ids bytea[], run_classes smallint[], run_parents bytea[], run_roots bytea[], run_news boolean[], run_bodies bytea[], snapshot_of integer[], snapshot_firsts bigint[], snapshot_bodies bytea[], source_of integer[], source_hashes bytea[], source_bodies bytea[], cached_of integer[], cached_keys bytea[], cached_bodies bytea[], charge_of integer[], charge_meters bytea[], charge_calls bigint[], charge_tokens bigint[]) RETURNS bigint[]
    LANGUAGE plpgsql
    AS $$
DECLARE
    refusals bigint[] := array_fill(NULL::bigint, ARRAY[cardinality(addresses)]);
    -- The instance of each commit whose records are to be written, and its flow.
    owners bigint[] := refusals;
    owner_flows integer[] := refusals;
    most CONSTANT bigint := 9223372036854775807;
    n integer;
    place text;
    held boolean;
    stored instances;
BEGIN
    INSERT INTO flows (tenant, name)
    SELECT DISTINCT split_part(a, '/', 1), split_part(a, '/', 2) FROM unnest(addresses, first_seqs) c(a, first_seq)
    WHERE first_seq <= 1
        AND NOT EXISTS (SELECT FROM flows WHERE tenant = split_part(a, '/', 1) AND name = split_part(a, '/', 2))
    ORDER BY 1, 2 ON CONFLICT DO NOTHING;
    FOR place, n IN SELECT * FROM unnest(addresses) WITH ORDINALITY c(a, n) ORDER BY a COLLATE "C", c.n LOOP
        held := holds_lease(place, fences[n]);
        SELECT * INTO stored FROM instances WHERE address = place FOR UPDATE;
        IF NOT FOUND AND held AND first_seqs[n] <= 1 THEN
            INSERT INTO instances (address, flow)
            SELECT place, id FROM flows WHERE tenant = split_part(place, '/', 1) AND name = split_part(place, '/', 2)
            ON CONFLICT (address) DO UPDATE SET flow = excluded.flow RETURNING * INTO STRICT stored;
        END IF;
        IF repeated[n] THEN
            -- An earlier try was kept, though its sender did not hear so.
            CONTINUE WHEN EXISTS (
                SELECT FROM unnest(entry_of, entry_seqs, entry_bodies) sent(c, seq, body)
                JOIN entries e ON e.instance = stored.id AND e.last_seq = sent.seq
                WHERE sent.c = n AND e.fence = fences[n] AND e.body = sent.body
            );
        END IF;
        IF NOT held THEN
            refusals[n] := -1;
        ELSIF first_seqs[n] NOT IN (0, coalesce(stored.last_seq, 0) + 1) THEN
            refusals[n] := coalesce(stored.last_seq, 0);
        ELSE
            owners[n] := stored.id;
            owner_flows[n] := stored.flow;
            IF first_seqs[n] > 0 THEN
                UPDATE instances SET last_seq = last_seqs[n], updated_at = times[n] WHERE id = stored.id;
            END IF;
        END IF;
    END LOOP;
    INSERT INTO entries (instance, last_seq, fence, body)
    SELECT owners[c], seq, fences[c], body FROM unnest(entry_of, entry_seqs, entry_bodies) e(c, seq, body)
    WHERE owners[c] IS NOT NULL;
    IF cardinality(run_of) > 0 THEN
        INSERT INTO runs (id, instance, flow, class, parent, root, body)
        SELECT id, owners[c], owner_flows[c], class, parent, root, body
        FROM unnest(run_of, run_ids, run_classes, run_parents, run_roots, run_bodies)
            r(c, id, class, parent, root, body)
        WHERE owners[c] IS NOT NULL
        ON CONFLICT (id) DO UPDATE
        SET class = excluded.class, parent = excluded.parent, root = excluded.root, body = excluded.body;
    END IF;
    IF true = ANY (run_news) THEN
        INSERT INTO news (run)
        SELECT id FROM unnest(run_of, run_ids, run_news) r(c, id, is_news) WHERE is_news AND owners[c] IS NOT NULL;
    END IF;
    IF cardinality(snapshot_of) > 0 THEN
        INSERT INTO snapshots (instance, first_needed, body)
        SELECT owners[c], seq, body FROM unnest(snapshot_of, snapshot_firsts, snapshot_bodies) s(c, seq, body)
        WHERE owners[c] IS NOT NULL
        ON CONFLICT (instance) DO UPDATE SET first_needed = excluded.first_needed, body = excluded.body;
    END IF;
    IF cardinality(source_of) > 0 THEN
        INSERT INTO sources (hash, body)
        SELECT hash, body FROM unnest(source_of, source_hashes, source_bodies) s(c, hash, body)
        WHERE owners[c] IS NOT NULL ORDER BY hash ON CONFLICT DO NOTHING;
    END IF;
    IF cardinality(cached_of) > 0 THEN
        INSERT INTO cache (key, instance, body)
        SELECT DISTINCT ON (key) key, owners[c], body
        FROM unnest(cached_of, cached_keys, cached_bodies) WITH ORDINALITY k(c, key, body, nth)
        WHERE owners[c] IS NOT NULL ORDER BY key, nth DESC
        ON CONFLICT (key) DO UPDATE SET instance = excluded.instance, body = excluded.body;
    END IF;
    IF cardinality(charge_of) > 0 THEN
        WITH more AS (
            SELECT owners[c] AS instance, meter, sum(calls) AS calls, least(sum(tokens), most) AS tokens
            FROM unnest(charge_of, charge_meters, charge_calls, charge_tokens) m(c, meter, calls, tokens)
            WHERE owners[c] IS NOT NULL GROUP BY 1, 2
        ), charged AS (
            INSERT INTO charges AS old (instance, meter, model_calls, tokens) SELECT * FROM more
            ON CONFLICT (instance, meter) DO UPDATE
            SET model_calls = old.model_calls + excluded.model_calls,
                tokens = least(old.tokens::numeric + excluded.tokens, most)
        )
        INSERT INTO meters AS old (id, model_calls, tokens)
        SELECT meter, sum(calls), sum(tokens) FROM more GROUP BY meter ORDER BY meter
        ON CONFLICT (id) DO UPDATE
        SET model_calls = old.model_calls + excluded.model_calls, tokens = old.tokens + excluded.tokens;
    END IF;
    RETURN refusals;
END $$;
CREATE FUNCTION flowact.keep_letters_and_expiries(refusals bigint[], addresses text[], last_seqs bigint[], repeated boolean[], letter_of integer[], verbs smallint[], slots bytea[], ids bytea[], lanes bytea[], dues bigint[], were_due bigint[], seqs bigint[], tries bigint[], senders text[], receivers text[], bodies bytea[], expiry_of integer[], expiry_seqs bigint[], expired_of integer[], expired_runs bytea[]) RETURNS bigint[]
    LANGUAGE plpgsql
    AS $$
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
CREATE FUNCTION flowact.refuse_ask(refused bytea, waiting text, origin text) RETURNS TABLE(waiter text, awaited text)
    LANGUAGE plpgsql
    AS $$
BEGIN
    PERFORM pg_advisory_xact_lock(x'666c6f77'::integer, 2);
    RETURN QUERY WITH waits AS (SELECT * FROM waits_from(origin))
    SELECT * FROM waits WHERE EXISTS (SELECT FROM waits w WHERE w.awaited = waiting);
    IF FOUND THEN
        DELETE FROM asks WHERE run = refused;
    END IF;
END $$;
CREATE FUNCTION flowact.release_leases(addresses text[], fences bigint[], dues bigint[]) RETURNS void
    LANGUAGE plpgsql
    AS $$
DECLARE
    given record;
BEGIN
    FOR given IN SELECT * FROM unnest(addresses, fences, dues) r(address, fence, due) ORDER BY address COLLATE "C" LOOP
        IF given.due IS NULL THEN
            DELETE FROM leases WHERE address = given.address AND fence = given.fence AND num_nonnulls(node) = 1;
        ELSE
            UPDATE leases SET node = NULL, due = given.due
            WHERE address = given.address AND fence = given.fence AND num_nonnulls(node) = 1;
        END IF;
    END LOOP;
END $$;
CREATE FUNCTION flowact.remove_nodes(removed bigint[]) RETURNS void
    LANGUAGE plpgsql
    AS $$
BEGIN
    DELETE FROM nodes WHERE id = ANY (removed);
    -- Waits for their commits in flight, which the next statement must see. The `||` keeps the planner from finding
    -- that order by walking through all leases.
    PERFORM FROM (SELECT FROM leases WHERE node = ANY (removed) ORDER BY address || '' FOR UPDATE) locked;
    DELETE FROM leases l WHERE node = ANY (removed) AND NOT EXISTS (
        SELECT FROM instances i JOIN runs r ON r.instance = i.id WHERE i.address = l.address AND r.class < 64 OFFSET 0
    );
    UPDATE leases SET node = NULL, due = 0 WHERE node = ANY (removed);
END $$;
CREATE FUNCTION flowact.reserve_call(place text, called bytea, ids bytea[], most_calls bigint[], most_tokens bigint[]) RETURNS TABLE(nth bigint, calls bigint, tokens_spent bigint)
    LANGUAGE plpgsql
    AS $$
BEGIN
    INSERT INTO meters (id) SELECT DISTINCT unnest(ids) ORDER BY 1
    ON CONFLICT (id) DO UPDATE SET reserved = 0 WHERE false;
    IF NOT EXISTS (SELECT FROM reservations WHERE address = place AND step = called) THEN
        RETURN QUERY SELECT b.n, m.reserved, least(m.tokens, 9223372036854775807)::bigint
        FROM unnest(ids, most_calls, most_tokens) WITH ORDINALITY b(id, calls, tokens, n) JOIN meters m USING (id)
        WHERE m.reserved >= b.calls OR m.tokens >= b.tokens ORDER BY b.n LIMIT 1;
        IF NOT FOUND THEN
            INSERT INTO reservations (address, step, meters) VALUES (place, called, ids);
            UPDATE meters SET reserved = reserved + 1 WHERE id = ANY (ids);
        END IF;
    END IF;
END $$;
CREATE FUNCTION flowact.retain_passages(target bigint, document bytea, digests bytea[]) RETURNS void
    LANGUAGE plpgsql
    AS $$
DECLARE
    removed bigint;
BEGIN
    PERFORM FROM collections WHERE id = target FOR UPDATE;
    DELETE FROM passages
    WHERE source_key(collection, source) = source_key(target, document) AND digest NOT IN (SELECT unnest(digests));
    GET DIAGNOSTICS removed = ROW_COUNT;
    UPDATE collections SET passages = passages - removed, removals = removals + removed
    WHERE id = target AND removed > 0;
END $$;
CREATE FUNCTION flowact.revoke_nodes(revoker bigint) RETURNS SETOF bigint
    LANGUAGE plpgsql
    AS $$
DECLARE
    lapsed timestamptz := clock_timestamp();
    revoked bigint[];
BEGIN
    revoked := ARRAY(
        SELECT id FROM nodes WHERE id <> revoker
            AND greatest(renewed_at, pg_postmaster_start_time()) + lease_time < lapsed
    );
    IF cardinality(revoked) > 0 THEN
        -- A node that froze halfway through sending or hearing a statement would keep its locks for good.
        PERFORM pg_terminate_backend(pid) FROM pg_stat_activity
        WHERE datname = current_database() AND usename = current_user AND backend_xid IS NOT NULL
            AND xact_start < lapsed - interval '1 second'
            AND application_name IN (SELECT process FROM nodes WHERE id = ANY (revoked));
        revoked := ARRAY(
            SELECT id FROM nodes WHERE id = ANY (revoked) AND renewed_at + lease_time < lapsed FOR UPDATE SKIP LOCKED
        );
        PERFORM remove_nodes(revoked);
        RETURN QUERY SELECT unnest(revoked);
    END IF;
END $$;
CREATE FUNCTION flowact.source_key(collection bigint, source bytea) RETURNS bytea
    LANGUAGE sql IMMUTABLE
    AS $$SELECT sha256(int8send(collection) || source)$$;
CREATE FUNCTION flowact.waits_from(origin text) RETURNS TABLE(waiter text, awaited text)
    LANGUAGE plpgsql STABLE
    AS $$
BEGIN
    RETURN QUERY WITH RECURSIVE reached (asker, asked) AS (
        SELECT NULL::text COLLATE "C", origin COLLATE "C"
        UNION
        SELECT a.asker, a.asked FROM reached JOIN asks a ON a.asker = reached.asked
        WHERE coalesce((SELECT class FROM runs WHERE id = a.run), 0) < 64
            AND coalesce((SELECT class FROM runs WHERE id = a.by_run), 0) < 64
    ) SELECT * FROM reached WHERE asker IS NOT NULL;
END $$;
SET default_tablespace = '';
SET default_table_access_method = heap;
CREATE TABLE flowact.asks (
    run bytea NOT NULL,
    by_run bytea NOT NULL,
    asker text NOT NULL COLLATE pg_catalog."C",
    asked text NOT NULL COLLATE pg_catalog."C"
);
CREATE TABLE flowact.cache (
    instance bigint NOT NULL,
    key bytea NOT NULL,
    body bytea NOT NULL
);
ALTER TABLE ONLY flowact.cache ALTER COLUMN body SET STORAGE EXTERNAL;
CREATE TABLE flowact.charges (
    instance bigint NOT NULL,
    model_calls bigint NOT NULL,
    tokens bigint NOT NULL,
    meter bytea NOT NULL
);
CREATE TABLE flowact.cluster (
    id bytea NOT NULL
);
CREATE TABLE flowact.collections (
    id bigint NOT NULL,
    dimension bigint NOT NULL,
    passages bigint DEFAULT 0 NOT NULL,
    removals bigint DEFAULT 0 NOT NULL,
    last_position bigint DEFAULT 0 NOT NULL,
    tenant bytea NOT NULL,
    name bytea NOT NULL,
    model bytea NOT NULL
);
ALTER TABLE flowact.collections ALTER COLUMN id ADD GENERATED BY DEFAULT AS IDENTITY (
    SEQUENCE NAME flowact.collections_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);
CREATE TABLE flowact.entries (
    instance bigint NOT NULL,
    last_seq bigint NOT NULL,
    fence bigint DEFAULT 0 NOT NULL,
    body bytea NOT NULL
);
ALTER TABLE ONLY flowact.entries ALTER COLUMN body SET STORAGE EXTERNAL;
CREATE SEQUENCE flowact.fences
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;
CREATE TABLE flowact.flows (
    id integer NOT NULL,
    tenant text NOT NULL COLLATE pg_catalog."C",
    name text NOT NULL COLLATE pg_catalog."C"
);
ALTER TABLE flowact.flows ALTER COLUMN id ADD GENERATED BY DEFAULT AS IDENTITY (
    SEQUENCE NAME flowact.flows_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);
CREATE TABLE flowact.formats (
    format integer NOT NULL
);
CREATE TABLE flowact.instances (
    id bigint NOT NULL,
    last_seq bigint DEFAULT 0 NOT NULL,
    updated_at bigint DEFAULT 0 NOT NULL,
    flow integer NOT NULL,
    address text NOT NULL COLLATE pg_catalog."C"
)
WITH (fillfactor='85');
ALTER TABLE flowact.instances ALTER COLUMN id ADD GENERATED BY DEFAULT AS IDENTITY (
    SEQUENCE NAME flowact.instances_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);
CREATE TABLE flowact.leases (
    node bigint,
    fence bigint DEFAULT 0 NOT NULL,
    due bigint,
    address text NOT NULL COLLATE pg_catalog."C"
)
WITH (autovacuum_vacuum_scale_factor='0.02');
CREATE TABLE flowact.letters (
    due bigint NOT NULL,
    seq bigint NOT NULL,
    attempts bigint NOT NULL,
    slot bytea NOT NULL,
    id bytea NOT NULL,
    lane bytea NOT NULL,
    sender text COLLATE pg_catalog."C",
    receiver text COLLATE pg_catalog."C",
    body bytea NOT NULL
)
WITH (autovacuum_vacuum_scale_factor='0.02');
ALTER TABLE ONLY flowact.letters ALTER COLUMN body SET STORAGE EXTERNAL;
CREATE TABLE flowact.meters (
    reserved bigint DEFAULT 0 NOT NULL,
    model_calls bigint DEFAULT 0 NOT NULL,
    tokens numeric DEFAULT 0 NOT NULL,
    id bytea NOT NULL
);
CREATE TABLE flowact.news (
    mark bigint NOT NULL,
    given_at timestamp with time zone DEFAULT clock_timestamp() NOT NULL,
    run bytea NOT NULL
);
ALTER TABLE flowact.news ALTER COLUMN mark ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME flowact.news_mark_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);
CREATE TABLE flowact.nodes (
    id bigint NOT NULL,
    renewed_at timestamp with time zone DEFAULT clock_timestamp() NOT NULL,
    lease_time interval NOT NULL,
    process text NOT NULL
);
ALTER TABLE flowact.nodes ALTER COLUMN id ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME flowact.nodes_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);
CREATE TABLE flowact.parcels (
    posted_at timestamp with time zone DEFAULT clock_timestamp() NOT NULL,
    id bytea NOT NULL,
    body bytea NOT NULL
);
CREATE TABLE flowact.passages (
    collection bigint NOT NULL,
    "position" bigint NOT NULL,
    source bytea NOT NULL,
    digest bytea NOT NULL,
    vector bytea NOT NULL,
    body bytea NOT NULL
)
WITH (toast_tuple_target='8160');
ALTER TABLE ONLY flowact.passages ALTER COLUMN vector SET STORAGE EXTERNAL;
ALTER TABLE ONLY flowact.passages ALTER COLUMN body SET STORAGE EXTERNAL;
CREATE TABLE flowact.reservations (
    address text NOT NULL COLLATE pg_catalog."C",
    step bytea NOT NULL,
    meters bytea[] NOT NULL
);
CREATE TABLE flowact.runs (
    "position" bigint NOT NULL,
    instance bigint NOT NULL,
    flow integer NOT NULL,
    class smallint NOT NULL,
    id bytea NOT NULL,
    parent bytea,
    root bytea,
    body bytea NOT NULL
)
WITH (autovacuum_vacuum_scale_factor='0.02');
ALTER TABLE ONLY flowact.runs ALTER COLUMN body SET STORAGE EXTERNAL;
ALTER TABLE flowact.runs ALTER COLUMN "position" ADD GENERATED BY DEFAULT AS IDENTITY (
    SEQUENCE NAME flowact.runs_position_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);
CREATE TABLE flowact.snapshots (
    instance bigint NOT NULL,
    first_needed bigint NOT NULL,
    body bytea NOT NULL
);
ALTER TABLE ONLY flowact.snapshots ALTER COLUMN body SET STORAGE EXTERNAL;
CREATE TABLE flowact.sources (
    hash bytea NOT NULL,
    body bytea NOT NULL
);
INSERT INTO flowact.asks VALUES ('\x71c6d39683831a5a2ace8495d771d196', '\xb006dfdc0929eb4d6ecd4ecc4436d1b4', '/review/x', '/editor/ed');
INSERT INTO flowact.cache VALUES (1, '\x1c0e5d666407eb3198df4036a35b6c2e', '\x2c000000054a02f102327c62656573206d616b6520686f6e65797201d06e697368223a2273746f70227dd6d6510e');
INSERT INTO flowact.charges VALUES (4, 2, 8, '\x756896c44bbc4335c1bcf99b034eb365');
INSERT INTO flowact.charges VALUES (6, 1, 6, '\xeb06348e076df7cae110bcc161408ae1');
INSERT INTO flowact.cluster VALUES ('\x49846ea2c235446fbaf1afca57f7e12b');
INSERT INTO flowact.collections VALUES (1, 64, 1, 0, 1, '\x', '\x6e6f746573', '\x776f726473');
INSERT INTO flowact.entries VALUES (1, 1, 1, '\xb800000003dc01058402a5393837323538353437328f02f1113062646435373739376536643539383338373062323235343936373431343861f7010418020faf020bfd0062656573206d616b6520686f6e6579be02f01b3164366530636635306532346461363261303763646664643966363065663639222c2276223a317d7d7d6ce285df');
INSERT INTO flowact.entries VALUES (1, 2, 1, '\xb900000003dc0130322c222600d4313739383732353835343733338f02f1113062646435373739376536643539383338373062323235343936373431343861f7010418020e6f021140ca000f75020bf6113137393034313431616535303437393432653838653662313063353261616634360290747275657d7d7d7d7d8f5df053');
INSERT INTO flowact.entries VALUES (1, 4, 1, '\xc201000003dc0130332c222600d4313739383732353835343734328f02f1113062646435373739376536643539383338373062323235343936373431343861f7010f1802091140cc000127000b1e02f102327c62656573206d616b6520686f6e6579e701082f021f7d13010558302c22696e010114357a010513011033be0203e1001e34e1001f33e10022029f000ea9020f9e02180317020cfb000faa0204032e000e2b01707d5d7d5d7d7d7d6ba84d36');
INSERT INTO flowact.entries VALUES (2, 2, 2, '\x6401000003dc01058402b439383732353835343735328f02f1113435643534623262393661336537366638346464653034353066663961353438f7010418020faf020bfd0062656573206d616b6520686f6e6579be02f6183736393633613737323861646164343162626130343734616563633766346661222c2276223a31940230322c22de000fb8002f0e27036f4077726974652d030bf0173730383866316431626666613362616238303033646238396466653938653964227d7d7d7d7de5858579');
INSERT INTO flowact.entries VALUES (2, 4, 2, '\xee00000003dc0130332c222600d4313739383732353835343737358f02f1113435643534623262393661336537366638346464653034353066663961353438f7010f180209614077726974652700041e02217061ca0211738c0030616464f90110316d020390001e3490001f3690002204580260223a7b7d7d7d8b0edb44');
INSERT INTO flowact.entries VALUES (3, 2, 3, '\x7101000003dc01058402b439383732353835343738388f02f1113938313564343933333132326436323438646431313431643233656363353434f7010418020faf020bfd0062656573206d616b6520686f6e6579be02f6183432663961666666313437623939316264656436393562303566643061393964222c2276223a31940230322c22de0008b8001f39b800220e2703114082010f2d030bf6113434663339623038393834633566353466383238663465356166663165623035ee0290747275657d7d7d7d7dc6f47a65');
INSERT INTO flowact.entries VALUES (3, 5, 3, '\x7703000003dc0130332c222600d4313739383732353835343739348f02f1113938313564343933333132326436323438646431313431643233656363353434f7010f1802091140cc000127000e1e0235746f6fe700405b7b2269e201000f00a05f325f30222c226e616dbb01307061799801807267756d656e7473610240616d6f75c10140377d7d5d1d020365020750001f7d4f01051c304f011433b601074f0106f9021e341d011f351d01220e8c03b42e656163682f7061792f401502079f03051300064c02f304416c6c6f772060706179602077697468207b5c0a01105c0b01103f3e00506368656d612301307479703d01306f626ae603b22c2270726f7065727469654101527070726f767303032a0070626f6f6c65616e560440726561735204051c0071737472696e672270043461756cd902099401034700057100052b0002f8029064657363726970746959002422413a00f10220696e20706c616365206f66207468652030025127732e227d89004071756972a700165bb300615d2c22616464f50437616c50d700c066616c73657d2c22746f6f6cbd000940020158020c620209c100024b01004a0101fa04137d1f031e3502021f36020220a02277616974696e67227df7373a35');
INSERT INTO flowact.entries VALUES (4, 2, 4, '\x5a01000003dc01058402b439383732353835343830338f02f1116230303664666463303932396562346436656364346563633434333664316234f7010418020faf020bfd0062656573206d616b6520686f6e6579be02f6183936366636623535363065643933626366623035356666313665393831376333222c2276223a31940230322c22de0008b8001f34b800220e2703f0002e6275646765742f2e74696d656f75350204370371646561646c696e8903c3756e74696c223a34393532333a0160347d7d7d7d7d2a7ba6f2');
INSERT INTO flowact.entries VALUES (4, 3, 4, '\xd800000003dc0130332c222600b631373938373235383534388f02f1116230303664666463303932396562346436656364346563633434333664316234f7010418020e6f02f1112e6275646765742f2e74696d656f75742f6472616674732f2e616c6c2f302f40e9000f94020bf6113336643438303162313765376338623663366332356161383564613231623164550290747275657d7d7d7d7d5d9a9186');
INSERT INTO flowact.entries VALUES (4, 5, 4, '\xd001000003dc0130342c222600d4313739383732353835343832328f02f1116230303664666463303932396562346436656364346563633434333664316234f7010418020e6f02f1112e6275646765742f2e74696d656f75742f6472616674732f2e616c6c2f312f40e9000f94020bf611306635316134363332353436336363656139386136636634393933666533353855020cb4021e35d8001f33d800220ff002010fda000a1630da000d150321317c0401212031d602081e031f7d0202051c30020214326902040202603a327d7d7d7daba925a9');
INSERT INTO flowact.entries VALUES (4, 7, 4, '\xec01000003dc0130362c222600c53137393837323538353438328f02f1116230303664666463303932396562346436656364346563633434333664316234f7010f180209f1112e6275646765742f2e74696d656f75742f6472616674732f2e616c6c2f312f40eb000146000b3d0221317c2a00212032fe010846021f7d2a01051c302a0114329101052a011032d50203f8001e37f8001f39f800220e67030df6008761736b2f4061736b80031173bf02f6057b22746f223a5b22656469746f722f6564225d2c9103f010653337623234303638656230626635373338343861383636626332346366327f014277616974b00300cf004a74656d70cc017030337d7d7d7d7d8425d254');
INSERT INTO flowact.entries VALUES (5, 1, 5, '\xab01000003dc01058402b439383732353835343834328f02f1113731633664333936383338333161356132616365383439356437373164313936f7010418020faf020b9d317c64726166742032b802ff136239663539316630316335356363336330306337386235303739346130613166222c730301807265766965772f788300013b03f0116230303664666463303932396562346436656364346563633434333664316234290002a4030f2a00100fc40301f00a2e6275646765742f2e74696d656f75742f61736b2f4061736b3702736c6c6f77616e63bb02316d65741804f2143735363839366334346262633433333563316263663939623033346562333635222c22550000370309f701e0347d7d5d7d2c2276223a317d7d7dae927e75');
INSERT INTO flowact.entries VALUES (5, 3, 5, '\x6d01000003dc0130322c222600d4313739383732353835343834368f02f1113731633664333936383338333161356132616365383439356437373164313936f7010418020e6f021440ee00077802051300062501f003497320317c6472616674203220676f6f643f3000516368656d614f02207970c301306f626ab102c12c2270726f706572746965731e00010e0305260090737472696e67227d7d620240717569725802125b2600615d2c226164642f0337616c5046004266616c73f002137d15011f33150133a02277616974696e67227d0aa6b214');
INSERT INTO flowact.entries VALUES (4, 8, 4, '\x5800000003dc0130382c222600d4313739383732353835343835318f02f1116230303664666463303932396562346436656364346563633434333664316234f701021802a02277616974696e67227d2bbbd750');
INSERT INTO flowact.entries VALUES (6, 1, 6, '\xb800000003dc01058402b439383732353835343836318f02f1116464653534366235663938326365666633613130313535666630383865393963f7010418020faf020bfd0062656573206d616b6520686f6e6579be02f01b3337303633353331313763393963343031366631353832616133303163356335222c2276223a317d7d7d3016c709');
INSERT INTO flowact.entries VALUES (6, 2, 6, '\xc300000003dc0130322c222600d4313739383732353835343837318f02f1116464653534366235663938326365666633613130313535666630383865393963f7010418020e6f02b12e6275646765742f302f40d4000f7f020bf6116531313431323638663164306532363339313961346166646634353638356366400290747275657d7d7d7d7d79d11b11');
INSERT INTO flowact.entries VALUES (6, 3, 6, '\xeb00000003dc0130332c222600d4313739383732353835343837368f02f1116464653534366235663938326365666633613130313535666630383865393963f7010f180209b12e6275646765742f302f40d6000131000b2802f102317c62656573206d616b6520686f6e6579f1010839021f7d1d01051c301d0114338401041d01603a337d7d7d7d46dee125');
INSERT INTO flowact.entries VALUES (6, 6, 6, '\xd202000003dc0130342c222600d4313739383732353835343838358f02f1116464653534366235663938326365666633613130313535666630383865393963f701041802436661696cc601021502b12e6275646765742f312f40d30015220c01507b22636f649801022200905f6578636565646564230204e902522274686520200061206f662031204400112017017120697320737065cf017170617468223a220f00402f782f3104020f80000400d30203f6001e35f6001f36f6003c0fef00791f36ef004d0fed006c606c227d7d7d7de8ac2135');
INSERT INTO flowact.entries VALUES (6, 7, 6, '\xde00000003dc0130372c222600d4313739383732353835343839358f02f1116464653534366235663938326365666633613130313535666630383865393963f70104180208c80103f400507b22636f648001f0006275646765745f65786365656465640b0204d102522274686520200061206f66203120ff001120ff007120697320737065b7017170617468223a220f00402f782f31ec01027d02122e3e00e02f312f406d6f64656c227d7d7d7d95008345');
INSERT INTO flowact.entries VALUES (7, 1, 7, '\x7900000003dc01058402b439383732353835353031328f02f1113537323539333434393636346563346665633935653630306661643662396533f701041802727369676e616c6cc901306e616d7801546561726c79c1018073223a7b7d7d7d7df6309824');
INSERT INTO flowact.entries VALUES (7, 2, 7, '\x7900000003dc0130322c222600d4313739383732353835353032348f02f1116166303663313336353534316464333639393930353639373031623733396435f701041802727369676e616c6cc901306e616d7801546561726c79c1018073223a7b7d7d7d7dee9e8fc1');
INSERT INTO flowact.entries VALUES (7, 6, 7, '\xb802000003dc0130332c222600d4313739383732353835353033308f02f1113131643037366232343939356130346564353235323466336666396633393263f7010418020faf021cf6183836613037306166313639636435306466363262393161316663373461393439222c2276223a3185021f34a900350e1803df302f4074656c6c206c6174657225030bf0133235313665336463623134316138373738313164396464653034343138343138227d3903035c011f35b300350f7403010cb500048103fe1e223834636566323935336131653738363639306131613231303832333961656436227d7d7d7b22736571223a36fd011f31fd01220e540131312f40c9020f4f010bf6113835663030313439646161613730346137333534373136646632373934613138350490747275657d7d7d7d7d605b283e');
INSERT INTO flowact.entries VALUES (7, 12, 7, '\x9d03000003dc0130372c222600d4313739383732353835353033388f02f1113131643037366232343939356130346564353235323466336666396633393263f7010f18020931312f40ce000129000b2002fd27317c5b332c20302c20352c20382c20342c20312c20362c20372c20325d20323032362d31322d33315431343a30343a31352e3033305a56021f7d3a01051c303a01243130a201053b01203130e702030a011e380a011f390a01220e790397322f407369676e616c8203031100603a7b226e616da502606561726c792291000492001f3992003540746f6f6b9b030055020c8f00029800f0133a2235373235393334343936363465633466656339356536303066616436623965339a000398002f31309900350f4d0401082d01053602001701047e0005370506b3020fa901351f33a9011140706169640e010692001f32100133a02277616974696e67227df98b4bca');
INSERT INTO flowact.flows VALUES (1, '', 'chat');
INSERT INTO flowact.flows VALUES (2, '', 'note');
INSERT INTO flowact.flows VALUES (3, '', 'payer');
INSERT INTO flowact.flows VALUES (4, '', 'review');
INSERT INTO flowact.flows VALUES (5, '', 'editor');
INSERT INTO flowact.flows VALUES (6, '', 'spent');
INSERT INTO flowact.flows VALUES (7, '', 'order');
INSERT INTO flowact.formats VALUES (1);
INSERT INTO flowact.formats VALUES (2);
INSERT INTO flowact.instances VALUES (1, 4, 1798725854743, 1, '/chat/x');
INSERT INTO flowact.instances VALUES (2, 4, 1798725854776, 2, '/note/x');
INSERT INTO flowact.instances VALUES (3, 5, 1798725854796, 3, '/payer/x');
INSERT INTO flowact.instances VALUES (5, 3, 1798725854846, 5, '/editor/ed');
INSERT INTO flowact.instances VALUES (4, 8, 1798725854851, 4, '/review/x');
INSERT INTO flowact.instances VALUES (6, 7, 1798725854895, 6, '/spent/x');
INSERT INTO flowact.instances VALUES (7, 12, 1798725855039, 7, '/order/x');
INSERT INTO flowact.leases VALUES (NULL, 4, 4952325854804, '/review/x');
INSERT INTO flowact.letters VALUES (1801317855012, 0, 0, '\x572593449664ec4fec95e600fad6b9e3', '\x572593449664ec4fec95e600fad6b9e3', '\x7369676e616c73272072656365697074', NULL, '/order/x', '\x04000000406e756c6cb83e99e7');
INSERT INTO flowact.letters VALUES (1801317855024, 0, 0, '\xaf06c1365541dd369990569701b739d5', '\xaf06c1365541dd369990569701b739d5', '\x7369676e616c73272072656365697074', NULL, '/order/x', '\x04000000406e756c6cb83e99e7');
INSERT INTO flowact.letters VALUES (32472144000000, 4, 0, '\xd082acac6488a185726a103762e4c362', '\x84cef2953a1e786690a1a2108239aed6', '\x64656c61796564206d65737361676573', '/order/x', '/chat/later', '\x2d0000000f5502015068656c6c6f5a02f0016b6579223a2272656d696e646572227d817b991f');
INSERT INTO flowact.meters VALUES (2, 2, 8, '\x756896c44bbc4335c1bcf99b034eb365');
INSERT INTO flowact.meters VALUES (1, 1, 6, '\xeb06348e076df7cae110bcc161408ae1');
INSERT INTO flowact.news OVERRIDING SYSTEM VALUE VALUES (1, '2026-12-31 14:04:14.849654+00', '\x71c6d39683831a5a2ace8495d771d196');
INSERT INTO flowact.passages VALUES (1, 1, '\x', '\x4f5684635af4b3e5972259e9a5a34686', '\x3acd133f0000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000003acd133f000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000003acd133f00000000000000000000000095f38345', '\x11000000f0022262656573206d616b6520686f6e6579223eda4440');
INSERT INTO flowact.reservations VALUES ('/review/x', '\xede9135feeb0a53942a6b07f62a9357e', '{"\\x756896c44bbc4335c1bcf99b034eb365"}');
INSERT INTO flowact.reservations VALUES ('/review/x', '\x50a726da3dcff22fd0eeacab0747ee85', '{"\\x756896c44bbc4335c1bcf99b034eb365"}');
INSERT INTO flowact.reservations VALUES ('/spent/x', '\xd768e6c077825f67fda3005c8e6e8c4f', '{"\\xeb06348e076df7cae110bcc161408ae1"}');
INSERT INTO flowact.runs VALUES (1, 1, 1, 64, '\x0bdd57797e6d5983870b22549674148a', NULL, NULL, '\x2d010000107bd700f914223a22306264643537373937653664353938333837306232323534393637343134386116017f636861742f7822fb0010f002327c62656573206d616b6520686f6e6579b1020f0c0109507369676e61f3000f190124143580010519011e331901a93938373235383534373224010719002034337002062d01607374223a347d72c2906c');
INSERT INTO flowact.runs VALUES (4, 2, 2, 64, '\x45d54b2b96a3e76f84dde0450ff9a548', NULL, NULL, '\x29010000107bd700f914223a22343564353462326239366133653736663834646465303435306666396135343816017f6e6f74652f7822fb0009217061ab0211736d0030616464da011f3108010c507369676e61ef000f1501131f30150122b8393837323538353437353220010719002037366c02062901607374223a347d7deff942');
INSERT INTO flowact.runs VALUES (6, 3, 3, 9, '\x9815d4933122d6248dd1141d23ecc544', NULL, NULL, '\xd0020000107bd700f914223a22393831356434393333313232643632343864643131343164323365636335343416018770617965722f7822fc007777616974696e67ff0002eb000ff80006307b2269cd010f78000de62d333735363430386635653932223b01f11d223a22416c6c6f772060706179602077697468207b5c22616d6f756e745c223a377d3f222c22736368656d618f022079700302306f626af102c02c2270726f706572746965731e0062617070726f767e02032a0070626f6f6c65616e610340726561737200051c0032737472ec006464656661756ce40181617267756d656e745300034700057100052b000218019064657363726970746959002422413a00f10220696e20706c616365206f66207468652007025127732e227d89004071756972a700165bb300115d9a0101000437616c50d700c066616c73657d2c22746f6f6cbd00306e616d030130706179220341616c6c5f8201006302405f325f30f802048700002f00024b01004a01a07d7d5d2c227369676e618c020fb2022414331a020fb20209bf3938373235383534373838bd020f60352c2277616bd300b06f6e5f616e73776572227d6315c474');
INSERT INTO flowact.runs VALUES (12, 5, 5, 11, '\x71c6d39683831a5a2ace8495d771d196', NULL, NULL, '\x58020000107bd700f914223a2237316336643339363833383331613561326163653834393564373731643139361601a7656469746f722f656422fe007777616974696e67010102ed000ffa0006307b2269cf010f7a000de62d363165333639383738353937223d01f006223a22497320317c6472616674203220676f6f643f9100516368656d618302207970f701306f626ae502c12c2270726f706572746965731e0001420305260030737472be00207d7d960240717569728c02125b2600115dfd0001630337616c504600f00066616c73657d7d5d2c227369676e61ab010fd101131f30d10122bf3938373235383534383432dc010f26332c7104f0116230303664666463303932396562346436656364346563633434333664316234ba0302bb040f2a001003be04f001227265766965772f78222c2277616b651505a06e5f616e73776572227d759f2175');
INSERT INTO flowact.runs VALUES (8, 4, 4, 9, '\xb006dfdc0929eb4d6ecd4ecc4436d1b4', NULL, NULL, '\xe7010000107bd700f914223a2262303036646664633039323965623464366563643465636334343336643162341601977265766965772f7822fd007777616974696e67000102ec000ff90006307b2269ce01f61f37316336643339363833383331613561326163653834393564373731643139362d363165333639383738353937223c01f006223a22497320317c6472616674203220676f6f643f9100516368656d618202207970f601306f626ae402c12c2270726f706572746965731e0001410305260030737472be00207d7d950240717569728b02125b2600115dfc0001620337616c504600f00066616c73657d7d5d2c227369676e61aa010fd001131c32d0011434370105d0011e34d001bf3938373235383534383033db010fe0382c2273656e74223a747275657dae3d3229');
INSERT INTO flowact.runs VALUES (15, 6, 6, 68, '\xdde546b5f982ceff3a10155ff088e99c', NULL, NULL, '\x8c010000107bd700f914223a2264646535343662356639383263656666336131303135356666303838653939631601877370656e742f7822fc00676661696c6564fe0002ea0003f700507b22636f648301d16275646765745f657863656564300005d402522274686520200061206f662031200201112002014120697320750076222c22706174688400202f31ef01028002122e3e00412f312f403c00001d030b6b01507369676e6152010f7801241433e1000578011e337801b839383732353835343836318301071900203935cf02068c01607374223a377d44485577');
INSERT INTO flowact.runs VALUES (19, 7, 7, 8, '\x11d076b24995a04ed52524f3ff9f392c', NULL, NULL, '\x2c010000107bd700f914223a2231316430373662323439393561303465643532353234663366663966333932631601876f726465722f7822fc007777616974696e67ff0002eb000ff80009507369676e61df007f5b2270616964220b01232431307400050c011f310d0100bf3938373235383535303330180106143318017031322c2277616b3502b06f6e5f616e73776572227da2518b02');
INSERT INTO flowact.sources VALUES ('\x1d6e0cf50e24da62a07cdfdd9f60ef69', '\x4000000031227b5cab01f029735c223a5b5c227b6b696e643a20636861742c2073797374656d3a2042652062726965662e2c2063616368653a20747275657d5c225d7d22dc76712a');
INSERT INTO flowact.sources VALUES ('\x76963a7728adad41bba0474aecc7f4fa', '\x5800000031227b5cab01f033735c223a5b5c227b6b696e643a206d656d6f72792c20636f6c6c656374696f6e3a206e6f7465732c206d6f64656c3a20776f7264732c2077726974653a20277b7b20ed00a0207d7d277d5c225d7d2210fc672f');
INSERT INTO flowact.sources VALUES ('\x42f9afff147b991bded695b05fd0a99d', '\xa100000031227b5cab01f231735c223a5b5c225c5c6e6b696e643a206167656e745c5c6e746f6f6c733a5c5c6e20202d207b6e616d653a207061792c20617070726f76653a20747275652c2036006166697865645ff302f20d2c20696e7075743a207b616d6f756e743a20696e74656765727d2c20bb00303a207b2101b23a202770616964207b7b202a00e0207d7d277d7d5c5c6e5c225d7d2271d676d7');
INSERT INTO flowact.sources VALUES ('\x966f6b5560ed93bcfb055ff16e9817c3', '\x5401000031227b5cab01f729735c223a5b5c225c5c6e6b696e643a2073657175656e7469616c5c5c6e74696d656f75743a203336353030645c5c6e6275646765743a207ba700f2143a20347d5c5c6e73746570733a5c5c6e20202d207b6e616d653a206472616674732c205c00f20d6d61702c206f7665723a20275b312c20325d272c20666c6f773a207b7e00f100636861742c2070726f6d70743a20273f00d0207b7b206974656d207d7d277d69000760003461736b5d00f30673656e642c20746f3a20656469746f722f65642c203903303a207b9301623a20277b7b20ab0250735b315d2e15000f570001446c61737458000b9300005d003065643a9500053e00805c5c6e5c225d7d2238c7fdbc');
INSERT INTO flowact.sources VALUES ('\xb9f591f01c55cc3c00c78b50794a0a1f', '\x4200000031227b5cab01f406735c223a5b5c227b6b696e643a2068756d616e2c20a800903a20274973207b7b20d100f001207d7d20676f6f643f277d5c225d7d2281531b6f');
INSERT INTO flowact.sources VALUES ('\x3706353117c99c4016f1582aa301c5c5', '\x6500000031227b5cab01f714735c223a5b5c227b6b696e643a2073657175656e7469616c2c206275646765743a207b9200e33a20317d2c2073746570733a205b350078636861747d2c200e00705d7d5c225d7d22de9a5135');
INSERT INTO flowact.sources VALUES ('\x86a070af169cd50df62b91a1fc74a949', '\xb001000031227b5cab01f20e735c223a5b5c225c5c6e6b696e643a2073657175656e7469616c5c5c6e6b00e13a207b6f726465723a20277b7b200b00c2207d7d272c20616d6f756e741700020c00001800f4037d5c5c6e73746570733a5c5c6e20202d207b5a00f0066e642c20746f3a20636861742f6c617465722c20614000e1323939392d30312d30315430303a0300d05a272c206b65793a2072656d696903232c200603303a207b6001803a2068656c6c6f7d6f00076600005c00702c2070726f6d705a00f0157b7b2072616e6765283929207c2073687566666c65207d7d207b7b20666c6f772e6e6f77b5004b2c207365e9000f3800021c277000737369676e616c2c08007b3a206561726c799400021c000624004c706169642300011d01867769746864726177f600907d5c5c6e5c225d7d222f2268d2');
SELECT pg_catalog.setval('flowact.collections_id_seq', 1, true);
SELECT pg_catalog.setval('flowact.fences', 7, true);
SELECT pg_catalog.setval('flowact.flows_id_seq', 7, true);
SELECT pg_catalog.setval('flowact.instances_id_seq', 7, true);
SELECT pg_catalog.setval('flowact.news_mark_seq', 1, true);
SELECT pg_catalog.setval('flowact.nodes_id_seq', 2, true);
SELECT pg_catalog.setval('flowact.runs_position_seq', 20, true);
ALTER TABLE ONLY flowact.asks
    ADD CONSTRAINT asks_pkey PRIMARY KEY (run);
ALTER TABLE ONLY flowact.cache
    ADD CONSTRAINT cache_pkey PRIMARY KEY (key);
ALTER TABLE ONLY flowact.charges
    ADD CONSTRAINT charges_pkey PRIMARY KEY (instance, meter);
ALTER TABLE ONLY flowact.collections
    ADD CONSTRAINT collections_pkey PRIMARY KEY (id);
ALTER TABLE ONLY flowact.entries
    ADD CONSTRAINT entries_pkey PRIMARY KEY (instance, last_seq);
ALTER TABLE ONLY flowact.flows
    ADD CONSTRAINT flows_pkey PRIMARY KEY (id);
ALTER TABLE ONLY flowact.flows
    ADD CONSTRAINT flows_tenant_name_key UNIQUE (tenant, name);
ALTER TABLE ONLY flowact.formats
    ADD CONSTRAINT formats_pkey PRIMARY KEY (format);
ALTER TABLE ONLY flowact.instances
    ADD CONSTRAINT instances_address_key UNIQUE (address);
ALTER TABLE ONLY flowact.instances
    ADD CONSTRAINT instances_pkey PRIMARY KEY (id);
ALTER TABLE ONLY flowact.leases
    ADD CONSTRAINT leases_pkey PRIMARY KEY (address);
ALTER TABLE ONLY flowact.letters
    ADD CONSTRAINT letters_pkey PRIMARY KEY (slot);
ALTER TABLE ONLY flowact.meters
    ADD CONSTRAINT meters_pkey PRIMARY KEY (id);
ALTER TABLE ONLY flowact.news
    ADD CONSTRAINT news_pkey PRIMARY KEY (run, mark);
ALTER TABLE ONLY flowact.nodes
    ADD CONSTRAINT nodes_pkey PRIMARY KEY (id);
ALTER TABLE ONLY flowact.parcels
    ADD CONSTRAINT parcels_pkey PRIMARY KEY (id);
ALTER TABLE ONLY flowact.passages
    ADD CONSTRAINT passages_pkey PRIMARY KEY (collection, "position");
ALTER TABLE ONLY flowact.reservations
    ADD CONSTRAINT reservations_pkey PRIMARY KEY (address, step);
ALTER TABLE ONLY flowact.runs
    ADD CONSTRAINT runs_pkey PRIMARY KEY (id);
ALTER TABLE ONLY flowact.snapshots
    ADD CONSTRAINT snapshots_pkey PRIMARY KEY (instance);
ALTER TABLE ONLY flowact.sources
    ADD CONSTRAINT sources_pkey PRIMARY KEY (hash);
CREATE INDEX asks_by_asked ON flowact.asks USING btree (asked);
CREATE INDEX asks_by_asker ON flowact.asks USING btree (asker);
CREATE INDEX cache_by_instance ON flowact.cache USING btree (instance);
CREATE UNIQUE INDEX collections_by_name ON flowact.collections USING btree (sha256(tenant), sha256(name));
CREATE INDEX flows_by_name ON flowact.flows USING btree (name, tenant);
CREATE INDEX leases_by_due ON flowact.leases USING btree (due) WHERE (due IS NOT NULL);
CREATE INDEX leases_by_node ON flowact.leases USING btree (node) WHERE (node IS NOT NULL);
CREATE INDEX letters_by_receiver ON flowact.letters USING btree (receiver, lane, due, seq, slot) WHERE (receiver IS NOT NULL);
CREATE INDEX letters_by_sender ON flowact.letters USING btree (sender, lane, due, seq, slot) WHERE (sender IS NOT NULL);
CREATE INDEX letters_by_time ON flowact.letters USING btree (lane, due, seq, slot) WHERE (attempts >= 0);
CREATE INDEX news_by_time ON flowact.news USING btree (given_at);
CREATE INDEX parcels_by_time ON flowact.parcels USING btree (posted_at);
CREATE UNIQUE INDEX passages_by_source ON flowact.passages USING btree (flowact.source_key(collection, source), digest);
CREATE INDEX runs_by_class ON flowact.runs USING btree (class, "position") WHERE (instance > 0);
CREATE INDEX runs_by_flow ON flowact.runs USING btree (flow, class, "position") WHERE (flow > 0);
CREATE INDEX runs_by_instance ON flowact.runs USING btree (instance, class, "position");
CREATE INDEX runs_by_parent ON flowact.runs USING btree (parent) WHERE (parent IS NOT NULL);
CREATE INDEX runs_by_root ON flowact.runs USING btree (root) WHERE (root IS NOT NULL);
SET search_path = flowact;
CREATE TABLE cards (
    instance bigint PRIMARY KEY,
    body bytea NOT NULL
);
CREATE TABLE tags (
    instance bigint NOT NULL,
    tag bytea NOT NULL,
    PRIMARY KEY (tag, instance)
);
CREATE INDEX tags_by_instance ON tags (instance);
CREATE TABLE sums (
    day bigint NOT NULL,
    model_calls bigint NOT NULL,
    input_tokens double precision NOT NULL,
    output_tokens double precision NOT NULL,
    cached_tokens double precision NOT NULL,
    cost double precision NOT NULL,
    share integer NOT NULL DEFAULT pg_backend_pid() % 61,
    tenant text COLLATE "C" NOT NULL,
    person text COLLATE "C" NOT NULL,
    flow text COLLATE "C" NOT NULL,
    model text COLLATE "C" NOT NULL,
    PRIMARY KEY (tenant, person, day, flow, model, share)
) WITH (fillfactor = 70);
CREATE TABLE periods (
    account bytea PRIMARY KEY,
    since bigint NOT NULL,
    model_calls bigint NOT NULL,
    tokens double precision NOT NULL,
    cost double precision NOT NULL
) WITH (fillfactor = 70);
CREATE FUNCTION add_to_sums(more sums[]) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO sums AS old (tenant, person, day, flow, model, model_calls, input_tokens, output_tokens, cached_tokens, cost)
    SELECT tenant, person, day, flow, model, sum(model_calls), sum(input_tokens), sum(output_tokens), sum(cached_tokens),
        sum(cost)
    FROM unnest(more) GROUP BY 1, 2, 3, 4, 5 ORDER BY 1, 2, 3, 4, 5
    ON CONFLICT (tenant, person, day, flow, model, share) DO UPDATE
    SET model_calls = old.model_calls + excluded.model_calls, input_tokens = old.input_tokens + excluded.input_tokens,
        output_tokens = old.output_tokens + excluded.output_tokens,
        cached_tokens = old.cached_tokens + excluded.cached_tokens, cost = old.cost + excluded.cost;
END $$;
CREATE FUNCTION forget_user(its_tenant text, its_id text) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    theirs sums[];
BEGIN
    WITH gone AS (DELETE FROM sums WHERE tenant = its_tenant AND person = its_id RETURNING *)
    SELECT array_agg(ROW(day, model_calls, input_tokens, output_tokens, cached_tokens, cost, 0, tenant, '', flow, model)::sums)
    INTO theirs FROM gone;
    PERFORM add_to_sums(theirs);
END $$;
CREATE FUNCTION keep_accounts(
    refusals bigint[], addresses text[], last_seqs bigint[], repeated boolean[],
    card_of integer[], card_bodies bytea[], tag_of integer[], card_tags bytea[],
    spent_of integer[], people text[], days bigint[], flow_names text[], models text[], calls bigint[],
    inputs double precision[], outputs double precision[], cached double precision[], costs double precision[],
    drawn_of integer[], accounts bytea[], drawn_calls bigint[], drawn_tokens double precision[],
    drawn_costs double precision[]
) RETURNS bigint[] LANGUAGE plpgsql AS $$
DECLARE
    is_new boolean[] := ARRAY(
        SELECT refusals[c] IS NULL AND (NOT repeated[c] OR last_seqs[c] = 0 OR EXISTS (
            SELECT FROM entries e
            WHERE e.instance = (SELECT i.id FROM instances i WHERE i.address = addresses[c])
                AND e.last_seq = last_seqs[c] AND e.xmin = pg_current_xact_id()::xid
        ))
        FROM generate_subscripts(addresses, 1) c ORDER BY c
    );
    n integer;
    card bytea;
    holder bigint;
    more record;
BEGIN
    FOR n, card IN SELECT * FROM unnest(card_of, card_bodies) k(c, b) WHERE is_new[c] LOOP
        SELECT id INTO STRICT holder FROM instances WHERE address = addresses[n];
        INSERT INTO cards (instance, body) VALUES (holder, card) ON CONFLICT (instance) DO UPDATE SET body = card;
        DELETE FROM tags WHERE instance = holder;
        INSERT INTO tags (instance, tag) SELECT holder, t FROM unnest(tag_of, card_tags) u(c, t) WHERE c = n;
    END LOOP;
    PERFORM add_to_sums(ARRAY(
        SELECT ROW(d, k, i, o, h, m, 0, split_part(addresses[c], '/', 1), p, f, l)::sums
        FROM unnest(spent_of, people, days, flow_names, models, calls, inputs, outputs, cached, costs)
            s(c, p, d, f, l, k, i, o, h, m)
        WHERE is_new[c]
    ));
    FOR more IN
        SELECT a, sum(k) AS k, sum(t) AS t, sum(m) AS m
        FROM unnest(drawn_of, accounts, drawn_calls, drawn_tokens, drawn_costs) d(c, a, k, t, m)
        WHERE is_new[c] GROUP BY a ORDER BY a
    LOOP
        UPDATE periods SET model_calls = model_calls + more.k, tokens = tokens + more.t, cost = cost + more.m
        WHERE account = more.a;
    END LOOP;
    RETURN refusals;
END $$;
CREATE OR REPLACE FUNCTION erase_instance(place text, eraser bigint) RETURNS boolean LANGUAGE plpgsql AS $$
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
