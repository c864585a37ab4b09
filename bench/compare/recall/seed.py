"""Fills Talaria's journal with copies of a turn that it really ran, so that no row is smaller than in use."""

import sqlite3
from contextlib import closing
from pathlib import Path

from .corpus import Corpus, Turn, fill

TURN_MS = 60_000


def seed(database: Path, sample: Turn, corpus: Corpus, messages: int) -> None:
    with closing(sqlite3.connect(database)) as db, db:
        source, workspace, now = db.execute("SELECT source, workspace, started_at FROM sessions").fetchone()
        setup, *entries = db.execute("SELECT version, origin, entry FROM entries ORDER BY key").fetchall()
        charges = db.execute("SELECT * FROM charges").fetchall()
        add_charge = f"INSERT INTO charges VALUES ({', '.join('?' * len(charges[0]))})"
        # It ends before today, whose spending every turn adds up.
        at = now - messages * TURN_MS
        for number, turns in enumerate(corpus.sessions(messages)):
            name = f"20260101_000000_{number:06x}"
            key = db.execute(
                "INSERT INTO sessions (id, preview, source, workspace, started_at, updated_at)"
                " VALUES (?, ?, ?, ?, ?, ?)",
                (name, turns[0].request[:60], source, workspace, at, at + len(turns) * TURN_MS),
            ).lastrowid
            rows, costs = [(key, 1, at, *setup)], []
            for turn in turns:
                at += TURN_MS
                costs += [(at, name, len(rows) + charge[2], *charge[3:]) for charge in charges]
                for version, origin, entry in entries:
                    rows.append((key, len(rows) + 1, at, version, origin, fill(entry, sample, turn)))
            db.executemany(
                "INSERT INTO entries (session, seq, at, version, origin, entry) VALUES (?, ?, ?, ?, ?, ?)",
                rows,
            )
            db.executemany(add_charge, costs)
