//! Internal to Talaria: the Obsidian vault. Not a public API.
