-- Runs on SQLite and PostgreSQL alike. Times are milliseconds since the Unix epoch, money is
-- billionths of a dollar, and NULL is unknown. `/* clustered */` reads WITHOUT ROWID on SQLite.

CREATE TABLE calls (
    at BIGINT NOT NULL,
    id BIGINT NOT NULL,
    key TEXT NOT NULL,
    session TEXT NOT NULL,
    conversation BIGINT NOT NULL,
    decision BIGINT,
    task BIGINT,
    step TEXT NOT NULL,
    purpose TEXT NOT NULL,
    api TEXT,
    tier TEXT,
    route TEXT NOT NULL,
    effort TEXT,
    outcome TEXT NOT NULL,
    error TEXT,
    status BIGINT,
    input BIGINT,
    cache_read BIGINT,
    cache_write BIGINT,
    cache_write_1h BIGINT,
    output BIGINT,
    reasoning BIGINT,
    cost BIGINT,
    baseline BIGINT,
    estimate BIGINT,
    first_output_ms BIGINT,
    duration_ms BIGINT NOT NULL,
    PRIMARY KEY (at, id)
) /* clustered */;

-- `record` is the whole decision as JSON; the other columns repeat what queries filter on.
CREATE TABLE decisions (
    id BIGINT NOT NULL PRIMARY KEY,
    at BIGINT NOT NULL,
    key TEXT NOT NULL,
    session TEXT NOT NULL,
    conversation BIGINT NOT NULL,
    step TEXT NOT NULL,
    hold TEXT,
    judge_ms BIGINT,
    record TEXT NOT NULL
);
CREATE INDEX decisions_by_time ON decisions (at, id);
CREATE INDEX decisions_by_session ON decisions (session, at, id);

CREATE TABLE audits (
    task BIGINT NOT NULL PRIMARY KEY,
    at BIGINT NOT NULL,
    key TEXT NOT NULL,
    session TEXT NOT NULL,
    record TEXT NOT NULL
);
CREATE INDEX audits_by_time ON audits (at);
CREATE INDEX audits_by_session ON audits (session, at);

-- Sums of calls, never pruned. Each series counts every call once:
--   1: by quarter hour, key and route    2: by UTC day, key and route
--   3: by quarter hour alone             4: by quarter hour, key and session
-- `name` is the route or the session. What a series does not split by is ''.
CREATE TABLE totals (
    series BIGINT NOT NULL,
    start BIGINT NOT NULL,
    key TEXT NOT NULL,
    name TEXT NOT NULL,
    purpose TEXT NOT NULL,
    tier TEXT NOT NULL,
    last_at BIGINT NOT NULL,
    cost BIGINT NOT NULL,
    calls BIGINT NOT NULL,
    failed BIGINT NOT NULL,
    input BIGINT NOT NULL,
    cache_read BIGINT NOT NULL,
    cache_write BIGINT NOT NULL,
    output BIGINT NOT NULL,
    baseline BIGINT NOT NULL,
    saved BIGINT NOT NULL,
    estimate BIGINT NOT NULL,
    with_cost BIGINT NOT NULL,
    with_baseline BIGINT NOT NULL,
    with_both BIGINT NOT NULL,
    no_usage BIGINT NOT NULL,
    no_price BIGINT NOT NULL,
    no_baseline BIGINT NOT NULL,
    PRIMARY KEY (series, start, key, name, purpose, tier)
) /* clustered */;
CREATE INDEX totals_by_name ON totals (name, series, start);

-- Never pruned. `at` and `record` are the decision's; a NULL rating was withdrawn.
CREATE TABLE ratings (
    decision BIGINT NOT NULL PRIMARY KEY,
    at BIGINT NOT NULL,
    key TEXT NOT NULL,
    rating TEXT,
    rated_at BIGINT NOT NULL,
    record TEXT NOT NULL
);

-- The last batch committed by each run of the server, so that none is counted twice.
CREATE TABLE writers (
    id TEXT NOT NULL PRIMARY KEY,
    batch BIGINT NOT NULL
);

CREATE TABLE losses (
    at BIGINT NOT NULL,
    lost BIGINT NOT NULL
);

CREATE TABLE api_keys (
    name TEXT NOT NULL PRIMARY KEY,
    hash TEXT NOT NULL UNIQUE,
    hint TEXT NOT NULL,
    admin BIGINT NOT NULL,
    limits TEXT NOT NULL,
    created_at BIGINT NOT NULL,
    revoked_at BIGINT
);
CREATE UNIQUE INDEX api_keys_by_name ON api_keys (lower(name));
