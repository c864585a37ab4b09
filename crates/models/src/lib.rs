//! Internal to Talaria: model wire formats.
