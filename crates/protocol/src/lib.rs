//! Internal to Talaria: the types and traits that its crates share. Not a public API.
//!
//! Three ideas live here: a session is a journal of [`Entry`] values, a front door only sends
//! [`Op`]s and renders [`Event`]s, and a tool call declares its [`Effect`]s.

mod bounds;
mod copy;
mod door;
mod effect;
mod entry;
mod event;
mod extension;
mod facts;
pub mod files;
pub mod fit;
mod held;
mod journal;
mod knowledge;
mod ledger;
mod manners;
mod model;
mod op;
mod post;
pub mod processes;
pub mod query;
mod relay;
mod right;
mod rows;
mod search;
pub mod slips;
mod snapshots;
pub mod terms;
pub mod text;
pub mod tokens;
mod tool;

pub use bounds::*;
pub use copy::*;
pub use door::*;
pub use effect::*;
pub use entry::*;
pub use event::*;
pub use extension::*;
pub use facts::*;
pub use held::*;
pub use journal::*;
pub use knowledge::*;
pub use ledger::*;
pub use manners::*;
pub use model::*;
pub use op::*;
pub use post::*;
pub use relay::*;
pub use right::*;
pub use rows::*;
pub use search::*;
pub use snapshots::*;
pub use tool::*;
