//! Internal to Talaria: the agent loop. Not a public API.
//!
//! Start at `turn`, which is the loop. Nothing here touches the network, the disk or the
//! environment; all of that is handed in as parts of an [`Agent`].

mod agent;
mod approvals;
mod arguments;
mod asides;
mod asking;
mod budget;
mod caller;
mod commands;
mod compact;
mod confine;
mod conversation;
mod explain;
mod fold;
mod gate;
mod history;
mod inbox;
mod mask;
mod outside;
mod pending;
mod policy;
mod prompt;
mod rules;
mod schedule;
mod session;
mod steps;
mod summary;
mod toolbox;
mod toolsets;
mod turn;
mod undo;

pub use agent::{Agent, AgentSettings, Door};
pub use approvals::describe;
pub use budget::{BudgetSettings, days_up_to};
pub use compact::CompressionSettings;
pub use explain::{Explanation, explain};
pub use fold::Fold;
pub use mask::Mask;
pub use pending::{Matter, Pending};
pub use prompt::{Sources, build_prefix};
pub use rules::{RuleBook, Rules, Secret, flaw_in};
pub use toolbox::{Toolbox, closest};
pub use toolsets::{Toolsets, UnknownToolset};
pub use undo::{Timeline, Travel, Undo};
