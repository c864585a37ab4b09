//! Internal to Talaria: the SQLite journal.
