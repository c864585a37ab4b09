//! Internal to Talaria: the agent loop. Not a public API.
//!
//! Start at `turn`, which is the loop. Nothing here touches the network, the disk or the
//! environment; all of that is handed in as parts of an [`Agent`].

mod agent;
mod commands;
mod conversation;
mod fold;
mod gate;
mod policy;
mod prompt;
mod schedule;
mod session;
mod steps;
mod toolbox;
mod toolsets;
mod turn;

pub use agent::{Agent, AgentSettings, Door};
pub use fold::Fold;
pub use prompt::{Sources, build_prefix};
pub use toolbox::{Toolbox, closest};
pub use toolsets::{Toolsets, UnknownToolset};
