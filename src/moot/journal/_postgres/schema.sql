-- Every change is one statement. So a process that freezes holds no lock on a row, and others can take its work.
CREATE SCHEMA IF NOT EXISTS moot;

-- The name tells this journal's task queues from another's, where both use one Temporal namespace.
CREATE TABLE moot.journal (format int NOT NULL, name text NOT NULL DEFAULT left(md5(random()::text), 8));

-- A process holds the advisory lock `owner` on a connection that the server closes once it falls silent.
-- A restart of the server drops every lock, so those who were at work before it have a moment to come back.
CREATE FUNCTION moot.alive(owner bigint, since timestamptz) RETURNS boolean LANGUAGE sql AS $$
    SELECT owner IS NOT NULL AND (
        NOT pg_try_advisory_xact_lock_shared(owner)
        OR since < pg_postmaster_start_time() AND now() < pg_postmaster_start_time() + interval '4 seconds')
$$;

CREATE TABLE moot.runs (
    number bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY, id text NOT NULL UNIQUE,
    name text NOT NULL, task text NOT NULL, started float8 NOT NULL, updated float8 NOT NULL,
    status text NOT NULL, reason text NOT NULL, usage bytea NOT NULL, length int NOT NULL,
    owner bigint, since timestamptz NOT NULL DEFAULT now(),
    -- New at each claim. A write must show it, so a former owner's is refused.
    lease bigint NOT NULL,
    -- The task queue whose workers go on with the run whenever it has no owner.
    queue text,
    -- The reason code of a request to cancel.
    cancel text,
    reason_code text, session text, turn int, archive bigint
) WITH (fillfactor = 70);
CREATE INDEX ON moot.runs (status, number);
CREATE INDEX ON moot.runs (owner, since) WHERE queue IS NOT NULL;

-- The turns of sessions, and what the turns of a conversation share.
CREATE UNIQUE INDEX ON moot.runs (session, turn) WHERE session IS NOT NULL;
CREATE INDEX ON moot.runs (archive) WHERE archive IS NOT NULL;
CREATE TABLE moot.archives (archive bigint, key bigint, before bigint, data bytea, PRIMARY KEY (archive, key));

-- A row holds the entries of one commit, as in SQLite.
CREATE TABLE moot.entries (
    run bigint REFERENCES moot.runs ON DELETE CASCADE, first int, crc bigint NOT NULL, data bytea NOT NULL,
    PRIMARY KEY (run, first));

-- Letters to a run's owner, such as the answer to a question. Each is deleted as it is read.
CREATE TABLE moot.inbox (
    id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY, run bigint NOT NULL REFERENCES moot.runs ON DELETE CASCADE,
    lease bigint NOT NULL, letter bytea NOT NULL);
CREATE INDEX ON moot.inbox (run);

-- The text so far of a run's replies, kept only while somebody watches.
CREATE UNLOGGED TABLE moot.drafts (
    run bigint PRIMARY KEY REFERENCES moot.runs ON DELETE CASCADE, watched timestamptz NOT NULL,
    version int NOT NULL DEFAULT 0, texts bytea);

CREATE TABLE moot.replies (key text PRIMARY KEY, reply bytea NOT NULL, made float8, expires float8);
CREATE INDEX ON moot.replies (expires);

CREATE TABLE moot.memories (
    space text, key text, sender bytea NOT NULL, text bytea NOT NULL, time float8 NOT NULL, terms text[] NOT NULL,
    PRIMARY KEY (space, key));
CREATE INDEX ON moot.memories (space, time);
CREATE INDEX ON moot.memories USING gin (terms);

-- The stems of some words. Each begins with its space, so that a search reads no other user's.
CREATE FUNCTION moot.terms(space text, words text) RETURNS text[] LANGUAGE sql STABLE AS $$
    SELECT coalesce(array_agg(DISTINCT space || ' ' || coalesce((ts_lexize('english_stem', word))[1], word)), '{}')
    FROM string_to_table(words, ' ') word
$$;

-- The last minute's calls to each endpoint that has stated limits, and those still in flight.
CREATE UNLOGGED TABLE moot.calls (
    id bigint PRIMARY KEY, endpoint bigint NOT NULL, began timestamptz NOT NULL, tokens bigint NOT NULL, owner bigint);
CREATE INDEX ON moot.calls (endpoint, began);

-- Counts a call and gives 0, or gives the seconds after which to ask again.
CREATE FUNCTION moot.admit(
    call bigint, service bigint, caller bigint, wanted bigint,
    minute float8, most_calls float8, most_tokens float8, most_at_once float8
) RETURNS float8 LANGUAGE plpgsql AS $$
DECLARE
    opening timestamptz;
    last record;
BEGIN
    PERFORM pg_advisory_xact_lock(service);
    opening := clock_timestamp() - minute * interval '1 second';
    DELETE FROM moot.calls
    WHERE id = call OR endpoint = service AND began < opening AND NOT moot.alive(owner, began);
    SELECT count(*) AS calls, coalesce(sum(tokens), 0) AS tokens, min(began) AS oldest INTO last
    FROM moot.calls WHERE endpoint = service AND began >= opening;
    -- A call that is larger than the whole limit goes alone, and the service decides.
    IF last.calls + 1 > greatest(most_calls, 1) OR last.tokens > 0 AND last.tokens + wanted > most_tokens THEN
        RETURN least(greatest(extract(epoch FROM last.oldest - opening), 0.01), 1);
    END IF;
    IF most_at_once < 'infinity' AND most_at_once <= (
        SELECT count(*) FROM moot.calls WHERE endpoint = service AND moot.alive(owner, began)
    ) THEN
        RETURN 0.02;
    END IF;
    INSERT INTO moot.calls VALUES (call, service, clock_timestamp(), wanted, caller);
    RETURN 0;
END $$;
