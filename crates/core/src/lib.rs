//! Internal to Talaria: the agent loop. Not a public API.
//!
//! Start at `turn`, which is the loop. Nothing here touches the network, the disk or the
//! environment; all of that is handed in as parts of an [`Agent`].

mod agent;
mod arguments;
mod asides;
mod budget;
mod caller;
mod commands;
mod compact;
mod conversation;
mod fold;
mod gate;
mod history;
mod inbox;
mod policy;
mod prompt;
mod schedule;
mod session;
mod steps;
mod summary;
mod toolbox;
mod toolsets;
mod turn;

pub use agent::{Agent, AgentSettings, Door};
pub use budget::{BudgetSettings, days_up_to};
pub use compact::CompressionSettings;
pub use fold::Fold;
pub use prompt::{Sources, build_prefix};
pub use toolbox::{Toolbox, closest};
pub use toolsets::{Toolsets, UnknownToolset};
