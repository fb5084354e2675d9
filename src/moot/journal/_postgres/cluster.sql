-- What a cluster needs beside schema.sql. It is added to any journal that lacks it.
DROP TABLE IF EXISTS moot.letters, moot.takers, moot.errands;

ALTER TABLE moot.runs
    -- For a part of a spread run: that run.
    ADD whole bigint REFERENCES moot.runs ON DELETE CASCADE,
    -- When a worker last made sure that Temporal knows that the run needs a worker.
    ADD checked timestamptz NOT NULL DEFAULT '-infinity';
CREATE INDEX ON moot.runs (whole) WHERE whole IS NOT NULL;

-- What a placed call takes and gives. Temporal is told only the row's id.
CREATE TABLE moot.payloads (
    id bigint PRIMARY KEY, run bigint NOT NULL REFERENCES moot.runs ON DELETE CASCADE, lease bigint NOT NULL,
    request bytea NOT NULL, progress bytea, outcome bytea, version int NOT NULL DEFAULT 0,
    -- The worker that has begun the call. Only the first attempt to set `take` may make it.
    taker bigint, address text, take bigint, since timestamptz);
CREATE INDEX ON moot.payloads (run);
