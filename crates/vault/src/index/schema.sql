-- Every file, so that a link to any can be resolved. Only notes that may be read have more than a name.
CREATE TABLE files (
    id INTEGER PRIMARY KEY,
    path TEXT NOT NULL UNIQUE,
    stem TEXT NOT NULL,
    version INTEGER,
    modified_ms INTEGER NOT NULL,
    -- Whether its text has the mark of outside text.
    marked INTEGER NOT NULL DEFAULT 0,
    -- Why a note could not be read.
    flaw TEXT,
    lacks_vectors INTEGER NOT NULL DEFAULT 0
);
CREATE INDEX files_by_stem ON files (stem);
CREATE INDEX files_lacking_vectors ON files (modified_ms) WHERE lacks_vectors;

CREATE TABLE texts (file INTEGER PRIMARY KEY, text TEXT NOT NULL);

CREATE TABLE links (
    file INTEGER NOT NULL,
    target TEXT NOT NULL,
    stem TEXT NOT NULL,
    PRIMARY KEY (file, target)
) WITHOUT ROWID;
CREATE INDEX links_by_stem ON links (stem);

-- Tags under '#', aliases under '@', open tasks under '[', and each field under '.' and its name.
CREATE TABLE labels (
    file INTEGER NOT NULL,
    name TEXT NOT NULL,
    value TEXT NOT NULL,
    PRIMARY KEY (file, name, value)
) WITHOUT ROWID;
CREATE INDEX labels_by_value ON labels (name, value);

-- A row for each note, so that a query's words may be in different passages.
CREATE VIRTUAL TABLE words USING fts5 (
    names, outline, body, content = '', contentless_delete = 1, tokenize = 'porter ascii'
);
-- Room for a whole batch of notes, which is then written once and not in pieces that must be merged.
INSERT INTO words (words, rank) VALUES ('hashsize', 16000000);

-- A passage is known by the digest of its text, so an edit elsewhere in the note costs it nothing.
CREATE TABLE vectors (
    file INTEGER NOT NULL,
    passage INTEGER NOT NULL,
    scale REAL NOT NULL,
    vector BLOB NOT NULL,
    UNIQUE (file, passage)
);

-- The ladder and the embedder that the rest was made with.
CREATE TABLE made_with (ladder TEXT NOT NULL, embedder TEXT NOT NULL);
INSERT INTO made_with VALUES ('', '');
