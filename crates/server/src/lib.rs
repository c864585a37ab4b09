//! Internal to Talaria: the HTTP API. Not a public API.
