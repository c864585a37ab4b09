//! Internal to Talaria: the built-in tools.
