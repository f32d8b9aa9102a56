-- Times are in microseconds since 1970. Each BYTEA is a keyed hash, unless it is named `sealed`.

-- One row. Every later version keeps `version`, so that this one can refuse its store.
CREATE TABLE meta (
    version BIGINT NOT NULL,
    key_check BYTEA NOT NULL,
    last_serial BIGINT NOT NULL,
    task_bytes BIGINT NOT NULL,
    owners BIGINT NOT NULL,
    last_cancel BIGINT NOT NULL,
    key_bytes BIGINT NOT NULL
);

-- The columns are explained at `TaskRow`.
CREATE TABLE tasks (
    serial $key,
    id BYTEA NOT NULL,
    agent TEXT NOT NULL,
    scope BYTEA NOT NULL,
    context BYTEA NOT NULL,
    holder BYTEA NOT NULL,
    replica BIGINT NOT NULL,
    run BIGINT NOT NULL,
    phase BIGINT NOT NULL,
    state BIGINT NOT NULL,
    status_time BIGINT NOT NULL,
    visibility BIGINT NOT NULL,
    kept_from BIGINT NOT NULL,
    chunks BIGINT NOT NULL,
    bytes BIGINT NOT NULL,
    sealed BYTEA NOT NULL
) $wide;
CREATE UNIQUE INDEX tasks_by_id ON tasks (id);
CREATE INDEX listed_by_scope ON tasks (scope, replica, run, state, status_time, serial) WHERE visibility = 3;
CREATE INDEX tasks_by_context ON tasks (context, visibility, replica, run, state, status_time, serial);
CREATE INDEX tasks_by_state ON tasks (agent, state, kept_from, serial);
CREATE INDEX unfinished_by_replica ON tasks (replica, serial) WHERE phase < 2;
CREATE INDEX ended_by_holder ON tasks (holder, kept_from, serial) WHERE phase > 1;
CREATE INDEX expiring ON tasks (kept_from) WHERE phase > 0;

-- The pieces that one transaction added to one task.
CREATE TABLE chunks (id $key, sealed BYTEA NOT NULL) $wide;

-- The requests to which a task belongs, by `Lineage::request`.
CREATE TABLE requests (serial BIGINT NOT NULL, request BIGINT NOT NULL, PRIMARY KEY (serial, request)) $narrow;
CREATE INDEX requests_by_id ON requests (request);

-- The latest cancellations: of a send's task, or else an operator's order for the task that has this serial.
CREATE TABLE cancels (number $key, made BIGINT NOT NULL, send BIGINT NOT NULL, task BIGINT NOT NULL);

-- The columns are those of `Usage`, whose names are sealed. `reports` counts the tasks that have tokens.
CREATE TABLE usage (
    id BYTEA PRIMARY KEY,
    sealed BYTEA NOT NULL,
    used BIGINT NOT NULL,
    tasks BIGINT NOT NULL,
    working_micros BIGINT NOT NULL,
    reports BIGINT NOT NULL,
    input_tokens BIGINT NOT NULL,
    output_tokens BIGINT NOT NULL
) $narrow;

-- How many listed tasks have these four values, and a time that no status of theirs is after.
CREATE TABLE lists (
    scope BYTEA NOT NULL,
    replica BIGINT NOT NULL,
    run BIGINT NOT NULL,
    state BIGINT NOT NULL,
    tasks BIGINT NOT NULL,
    latest BIGINT NOT NULL,
    PRIMARY KEY (scope, replica, run, state)
) $narrow;

-- What each caller holds: bytes of ended tasks (pool 0), rows of `owners` (pool 1), and bytes of `first_sends` with a result (pool 2).
CREATE TABLE shares (
    pool BIGINT NOT NULL,
    holder BYTEA NOT NULL,
    amount BIGINT NOT NULL,
    PRIMARY KEY (holder, pool)
) $narrow;
CREATE INDEX shares_by_amount ON shares (pool, amount);

-- Whose a private task or context is. `serial` rises with each use.
CREATE TABLE owners (id BYTEA PRIMARY KEY, holder BYTEA NOT NULL, serial BIGINT NOT NULL) $narrow;
CREATE INDEX owners_by_holder ON owners (holder, serial);

-- The send that has each idempotency key.
CREATE TABLE first_sends (
    id BYTEA PRIMARY KEY,
    holder BYTEA NOT NULL,
    made BIGINT NOT NULL,
    has_result BIGINT NOT NULL,
    sealed BYTEA NOT NULL
) $wide;
CREATE INDEX first_sends_by_holder ON first_sends (holder, made) WHERE has_result = 1;
CREATE INDEX first_sends_by_time ON first_sends (made);

-- The replicas that have not gone. One goes at `deadline`, unless it is heard before.
CREATE TABLE replicas (
    id $key,
    agent TEXT NOT NULL,
    run BIGINT NOT NULL,
    heard BIGINT NOT NULL,
    silence BIGINT NOT NULL,
    deadline BIGINT NOT NULL,
    broker BIGINT NOT NULL
);

CREATE TABLE telling_headers (
    agent TEXT NOT NULL,
    header BYTEA NOT NULL,
    expires BIGINT NOT NULL,
    PRIMARY KEY (agent, header)
) $narrow;

-- Endings that a webhook has yet to take.
CREATE TABLE deliveries (
    id BYTEA PRIMARY KEY,
    task BYTEA NOT NULL,
    agent TEXT NOT NULL,
    attempts BIGINT NOT NULL,
    due BIGINT NOT NULL
) $narrow;
CREATE INDEX deliveries_by_time ON deliveries (due);

CREATE TABLE agents (
    agent TEXT PRIMARY KEY,
    tasks BIGINT NOT NULL,
    unfinished BIGINT NOT NULL,
    hidden BIGINT NOT NULL,
    replica_lost BIGINT NOT NULL,
    hold_expired BIGINT NOT NULL,
    evicted BIGINT NOT NULL,
    dropped BIGINT NOT NULL,
    undelivered BIGINT NOT NULL
) $narrow;
