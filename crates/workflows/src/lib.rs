//! Internal to Talaria: workflows, and learning them from runs. Not a public API.
//!
//! `language` checks a workflow's text into a graph of steps, whose expressions `template` compiles.
//! `engine` runs that against a relay, so the journal and the gate are the session's own. `library` finds
//! the saved ones, and `session` offers them as tools, slash commands and matches.

mod engine;
mod language;
pub mod learn;
mod library;
mod session;
mod template;

pub use engine::{Finished, Planned, Run, run};
pub use language::{Input, Known, Outlined, Problem, Workflow, check_name};
pub use library::{Bundled, FOLDER, Library, Saved, Shelf, Shelves, read};
pub use session::{GUIDE, TOOL, TOOLSET, Workflows, call};
