//! Internal to Talaria: the types and traits that its crates share. Not a public API.
//!
//! Three ideas live here: a session is a journal of [`Entry`] values, a front door only sends
//! [`Op`]s and renders [`Event`]s, and a tool call declares its [`Effect`]s.

mod bounds;
mod effect;
mod entry;
mod event;
mod facts;
pub mod files;
mod journal;
mod ledger;
mod model;
mod op;
pub mod processes;
mod right;
mod snapshots;
pub mod text;
pub mod tokens;
mod tool;

pub use bounds::*;
pub use effect::*;
pub use entry::*;
pub use event::*;
pub use facts::*;
pub use journal::*;
pub use ledger::*;
pub use model::*;
pub use op::*;
pub use right::*;
pub use snapshots::*;
pub use tool::*;
