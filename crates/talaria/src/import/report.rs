//! What an import did, or would do, and what it could not.

use super::ledger::Verdict;

#[derive(Default)]
pub struct Report {
    /// For each part: how many are new, updated, here already, and kept as the owner has them.
    pub counts: Vec<(&'static str, [u64; 4])>,
    /// Each thing that was not carried, and why.
    pub left: Vec<String>,
    /// The places that name Hermes' home or program.
    pub old_paths: Vec<String>,
    /// What was carried, but needs the owner.
    pub to_do: Vec<String>,
    /// What went wrong, and may go right another time.
    pub failed: Vec<String>,
    /// Whether there are jobs or bots that two daemons would both run.
    pub has_daemon_work: bool,
}

impl Report {
    pub(super) fn count(&mut self, part: &'static str, verdict: Verdict) {
        let row = self.counts.iter().position(|(name, _)| *name == part).unwrap_or_else(|| {
            self.counts.push((part, [0; 4]));
            self.counts.len() - 1
        });
        let column = match verdict {
            Verdict::Add => 0,
            Verdict::Update => 1,
            Verdict::Same => 2,
            Verdict::Stays | Verdict::Clash => 3,
        };
        self.counts[row].1[column] += 1;
    }

    pub(super) fn clash(&mut self, name: &str, is_here: bool) {
        let why = if is_here { "yours here differs, and is kept" } else { "you have removed it here" };
        self.left.push(format!("{name}: {why}"));
    }
}
