//! Internal to Talaria: workflows, and learning them from runs. Not a public API.
