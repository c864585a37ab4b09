//! Internal to Talaria: schedules, triggers and jobs. Not a public API.
//!
//! [`Jobs`] manages the definitions in `cron/jobs.json`, and the [`Scheduler`] runs them. What has happened
//! is in the database. Start at `plan`, which claims a due run, and `run`, which takes it to its end.

mod edit;
mod entries;
mod file;
mod filter;
mod job;
mod jobs;
mod overview;
mod plan;
mod records;
mod run;
pub mod schedule;
mod scheduler;
mod script;
mod site;
mod streams;
mod tool;
mod watch;
mod workflow;

pub use edit::Edit;
pub use entries::Entries;
pub use file::{Broken, Listing};
pub use job::{Chat, Job, Repeat, State};
pub use jobs::Jobs;
pub use overview::{Overview, Summary};
pub use records::{Cause, Run, Status};
pub use scheduler::Scheduler;
pub use site::{CronMode, Database, Ground, Name, Settings, Site, SkillScript};
pub use tool::tool;
