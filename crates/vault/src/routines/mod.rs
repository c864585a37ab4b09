//! The routines that come with a vault: the work log, and workflows for jobs.

mod facts;
mod work_log;

pub use work_log::{Opener, work_log};

/// Each workflow's name and text.
pub const WORKFLOWS: &[(&str, &str)] = &[
    ("distil-logs", include_str!("distil-logs.yaml")),
    ("nightly-log", include_str!("nightly-log.yaml")),
    ("vault-sync", include_str!("vault-sync.yaml")),
    ("weekly-review", include_str!("weekly-review.yaml")),
];
