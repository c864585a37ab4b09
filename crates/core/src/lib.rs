//! Internal to Talaria: the agent loop. Not a public API.
//!
//! Start at `turn`, which is the loop. Nothing here touches the network, the disk or the
//! environment; all of that is handed in as parts of an [`Agent`].

mod agent;
mod approvals;
mod archived;
mod arguments;
mod asides;
mod asking;
mod attended;
mod budget;
mod caller;
mod commands;
mod compact;
mod confine;
mod conversation;
mod delegation;
mod dialect;
mod directed;
mod errands;
mod explain;
mod fold;
mod gate;
mod history;
mod hooks;
mod inbox;
mod lessons;
mod mask;
mod outside;
mod pending;
mod policy;
mod prompt;
mod rules;
mod schedule;
mod session;
mod setup;
mod sight;
mod sites;
mod steps;
mod summary;
mod toolbox;
mod toolsets;
mod traffic;
mod turn;
mod undo;

pub use agent::{Agent, AgentSettings};
pub use approvals::describe;
pub use archived::Archived;
pub use attended::{
    BY_HAND, UNATTENDED, is_attended, is_by_hand, latest_attended, latest_by_hand, latest_where,
};
pub use budget::{BudgetSettings, days_up_to};
pub use compact::CompressionSettings;
pub use confine::{standing_bounds, workers_bounds};
pub use delegation::{DelegationSettings, SUBAGENT, delegate_tool, subagent_session};
pub use dialect::{Dialect, Meaning, NewDefault};
pub use errands::{ReviewSettings, announce, errands_are_due};
pub use explain::{Explanation, explain};
pub use fold::Fold;
pub use inbox::Listeners;
pub use mask::Mask;
pub use pending::{Draft, Matter, Pending};
pub use policy::VaultRules;
pub use prompt::{Listener, Sources, build_prefix};
pub use rules::{RuleBook, Rules, Secret, allows_command, covers_tool, flaw_in, restricts_command};
pub use sight::ImageInputMode;
pub use talaria_protocol::Door;
pub use toolbox::{Toolbox, closest};
pub use toolsets::{Toolsets, UnknownToolset, toolset_of};
pub use traffic::Traffic;
pub use undo::{Timeline, Travel, Undo};
