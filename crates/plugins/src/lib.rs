//! Internal to Talaria: Python plugins and hooks. Not a public API.
