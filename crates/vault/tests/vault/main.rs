//! Tests of the Obsidian vault.
