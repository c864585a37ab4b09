//! Internal to Talaria: the agent loop.
