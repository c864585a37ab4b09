CREATE TABLE rows (
    place INTEGER PRIMARY KEY,
    book TEXT NOT NULL,
    key TEXT NOT NULL,
    grp TEXT NOT NULL,
    open INTEGER NOT NULL,
    at INTEGER NOT NULL,
    value TEXT NOT NULL,
    UNIQUE (book, key)
);
CREATE INDEX rows_by_group ON rows (book, grp);
CREATE INDEX open_rows ON rows (book) WHERE open;
