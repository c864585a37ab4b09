CREATE TABLE sessions (
    key INTEGER PRIMARY KEY,
    id TEXT NOT NULL UNIQUE,
    title TEXT COLLATE NOCASE UNIQUE,
    preview TEXT NOT NULL,
    source TEXT NOT NULL,
    workspace BLOB NOT NULL,
    started_at INTEGER NOT NULL,
    updated_at INTEGER NOT NULL
);
CREATE INDEX sessions_by_use ON sessions (updated_at);
CREATE TABLE entries (
    key INTEGER PRIMARY KEY,
    session INTEGER NOT NULL REFERENCES sessions ON DELETE CASCADE,
    seq INTEGER NOT NULL,
    at INTEGER NOT NULL,
    version INTEGER NOT NULL,
    origin TEXT NOT NULL,
    entry TEXT NOT NULL,
    UNIQUE (session, seq)
);
CREATE TABLE facts (key TEXT PRIMARY KEY, value TEXT NOT NULL) WITHOUT ROWID;
CREATE TABLE alerts (key INTEGER PRIMARY KEY, at INTEGER NOT NULL, text TEXT NOT NULL);
CREATE TABLE charges (
    at INTEGER NOT NULL,
    session TEXT NOT NULL,
    seq INTEGER NOT NULL,
    source TEXT NOT NULL,
    task TEXT NOT NULL,
    provider TEXT NOT NULL,
    model TEXT NOT NULL,
    input INTEGER NOT NULL,
    cached INTEGER NOT NULL,
    cache_write INTEGER NOT NULL,
    output INTEGER NOT NULL,
    estimated INTEGER NOT NULL,
    usd REAL
);
CREATE INDEX charges_by_time ON charges (at);
CREATE INDEX charges_by_session ON charges (session, seq);
