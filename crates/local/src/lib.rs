//! Internal to Talaria: the built-in model.
