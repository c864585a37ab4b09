//! Tells people's sessions from those that ran by themselves.

use std::path::PathBuf;

use talaria_protocol::{Journal, JournalError, SessionFilter, SessionInfo};

/// The sources of sessions that nobody takes part in. A job's is `cron:NAME`.
pub const UNATTENDED: [&str; 7] =
    ["cron", "webhook", crate::errands::SOURCE, crate::SUBAGENT, "batch", "mcp", "plugins"];

/// Begins the source of a workflow that was run from the command line, `workflow:NAME`.
pub const BY_HAND: &str = "workflow";

/// Whether it is a conversation with a person.
pub fn is_attended(session: &SessionInfo) -> bool {
    is_by_hand(session) && session.source.split(':').next() != Some(BY_HAND)
}

/// Whether it is that, or a workflow that a person has run.
pub fn is_by_hand(session: &SessionInfo) -> bool {
    !UNATTENDED.contains(&session.source.split(':').next().unwrap_or_default())
}

/// The latest first, however many others have run since.
pub fn latest_attended(
    journal: &dyn Journal,
    workspace: Option<PathBuf>,
    limit: u32,
) -> Result<Vec<SessionInfo>, JournalError> {
    latest_where(journal, workspace, limit, is_attended)
}

pub fn latest_by_hand(
    journal: &dyn Journal,
    workspace: Option<PathBuf>,
    limit: u32,
) -> Result<Vec<SessionInfo>, JournalError> {
    latest_where(journal, workspace, limit, is_by_hand)
}

/// The same for those that `counts`.
pub fn latest_where(
    journal: &dyn Journal,
    workspace: Option<PathBuf>,
    limit: u32,
    counts: fn(&SessionInfo) -> bool,
) -> Result<Vec<SessionInfo>, JournalError> {
    let mut searched = limit;
    loop {
        let filter = SessionFilter { workspace: workspace.clone(), limit: Some(searched), source: None };
        let latest = journal.list(&filter)?;
        let is_all = latest.len() < searched as usize;
        let attended: Vec<_> = latest.into_iter().filter(counts).take(limit as usize).collect();
        if is_all || attended.len() == limit as usize {
            return Ok(attended);
        }
        searched = searched.saturating_mul(8);
    }
}
