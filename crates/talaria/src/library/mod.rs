//! The front door for programs: the public Rust library, and what it shares with `talaria stdio`.
//!
//! Invariant: no type of an internal crate appears in a public signature.

mod agent;
mod builder;
mod error;
pub(crate) mod open;
pub(crate) mod tool;
mod turn;

pub use agent::{Agent, Interrupter};
pub use builder::{Approval, Builder, Decision, Permissions};
pub use error::{Error, ErrorKind};
pub use tool::Tool;
pub use turn::{Answer, Event, Turn};
