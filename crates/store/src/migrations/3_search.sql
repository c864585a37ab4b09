-- All of this is derived from `entries`, later and in batches. `entry` is the last one taken in.
CREATE TABLE search_progress (
    format INTEGER NOT NULL,
    entry INTEGER NOT NULL,
    purges INTEGER NOT NULL,
    embedder TEXT NOT NULL
);
INSERT INTO search_progress VALUES (0, 0, 0, '');
CREATE TABLE search_sessions (
    session INTEGER PRIMARY KEY REFERENCES sessions ON DELETE CASCADE,
    memory TEXT,
    local_only INTEGER NOT NULL,
    marked INTEGER NOT NULL
);
-- The entries that an undo or a rewind has taken back.
CREATE TABLE search_gaps (
    session INTEGER NOT NULL REFERENCES sessions ON DELETE CASCADE,
    first INTEGER NOT NULL,
    last INTEGER NOT NULL,
    is_undo INTEGER NOT NULL,
    PRIMARY KEY (session, last)
) WITHOUT ROWID;
-- `embedded` is NULL where there is no prose to embed.
CREATE TABLE utterances (
    entry INTEGER PRIMARY KEY REFERENCES entries ON DELETE CASCADE,
    speaker INTEGER NOT NULL,
    outside INTEGER NOT NULL,
    memory TEXT,
    embedded INTEGER
);
CREATE INDEX unembedded ON utterances (embedded) WHERE embedded = 0;
CREATE TABLE vectors (
    entry INTEGER PRIMARY KEY REFERENCES utterances ON DELETE CASCADE,
    scale REAL NOT NULL,
    vector BLOB NOT NULL
);
-- `entry` is the call's result, or NULL until that has come.
CREATE TABLE written (
    session INTEGER NOT NULL REFERENCES sessions ON DELETE CASCADE,
    entry INTEGER,
    call TEXT NOT NULL,
    path TEXT NOT NULL
);
CREATE INDEX written_by_session ON written (session, entry);
CREATE VIRTUAL TABLE words USING fts5 (prose, work, content = '', tokenize = 'porter ascii');
INSERT INTO words (words, rank) VALUES ('rank', 'bm25(1.0, 0.5)');
INSERT INTO words (words, rank) VALUES ('secure-delete', 1);
