//! Internal to Talaria: the Agent Client Protocol, for editors. Not a public API.
