-- Owners, sums of usage and quotas. After letters, these are locked in the order sums, periods, each by key.

-- An instance's owner, title and labels, and the digests by which it is found.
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

-- These two outlast the instances that have spent. `person` is empty for no user. Each connection adds to a `share` of
-- its own, or all commits of one flow would wait for each other's sync.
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

-- Keeps the cards and amounts of the commits that `keep_commits` has just given `refusals` for, and gives those again.
CREATE FUNCTION keep_accounts(
    refusals bigint[], addresses text[], last_seqs bigint[], repeated boolean[],
    card_of integer[], card_bodies bytea[], tag_of integer[], card_tags bytea[],
    spent_of integer[], people text[], days bigint[], flow_names text[], models text[], calls bigint[],
    inputs double precision[], outputs double precision[], cached double precision[], costs double precision[],
    drawn_of integer[], accounts bytea[], drawn_calls bigint[], drawn_tokens double precision[],
    drawn_costs double precision[]
) RETURNS bigint[] LANGUAGE plpgsql AS $$
DECLARE
    -- For each commit, whether this transaction has kept it. An earlier try may have.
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
