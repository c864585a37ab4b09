//! Looks for a background command's `watch_patterns`, and rations the notices.
//!
//! Each notice costs a model call. So matches that come too soon are held and sent together, and
//! after [`MAX_NOTICES`] the watch ends and says so.

use std::time::Duration;

use talaria_protocol::{ToolError, text};
use tokio::time::Instant;

const MAX_PATTERNS: usize = 16;
const MAX_PATTERN: usize = 200;
const MAX_NOTICES: usize = 8;
const SPACING: Duration = Duration::from_secs(15);

pub fn check_patterns(patterns: Vec<String>) -> Result<Vec<String>, ToolError> {
    if patterns.len() > MAX_PATTERNS
        || patterns.iter().any(|pattern| pattern.is_empty() || pattern.len() > MAX_PATTERN)
    {
        return Err(ToolError::new(format!(
            "`watch_patterns` takes up to {MAX_PATTERNS} texts of 1 to {MAX_PATTERN} bytes"
        )));
    }
    Ok(patterns)
}

pub struct Watch {
    /// Each pattern, with the line of its first match that has not been reported.
    patterns: Vec<(String, Option<String>)>,
    /// The end of the output, for a match that lies across two reads.
    recent: Vec<u8>,
    quiet_until: Instant,
    notices: usize,
}

impl Watch {
    pub fn new(patterns: &[String]) -> Self {
        let patterns = patterns.iter().map(|pattern| (pattern.clone(), None)).collect();
        Self { patterns, recent: Vec::new(), quiet_until: Instant::now(), notices: 0 }
    }

    pub fn scan(&mut self, bytes: &[u8]) {
        if self.patterns.is_empty() {
            return;
        }
        let seen = self.recent.len();
        self.recent.extend_from_slice(bytes);
        for (pattern, held) in self.patterns.iter_mut().filter(|(_, held)| held.is_none()) {
            let from = (seen + 1).saturating_sub(pattern.len());
            *held = memchr::memmem::find(&self.recent[from..], pattern.as_bytes())
                .map(|at| line_at(&self.recent, from + at));
        }
        self.recent.drain(..self.recent.len().saturating_sub(MAX_PATTERN));
    }

    /// When the matches that are held may be sent.
    pub fn due(&self) -> Option<Instant> {
        self.patterns.iter().any(|(_, held)| held.is_some()).then_some(self.quiet_until)
    }

    /// The matches that are held, a line each.
    pub fn take(&mut self) -> Option<String> {
        self.due()?;
        let held = self
            .patterns
            .iter_mut()
            .filter_map(|(pattern, held)| Some(format!("matched {pattern:?}: {}", held.take()?)));
        let mut lines: Vec<_> = held.collect();
        self.quiet_until = Instant::now() + SPACING;
        self.notices += 1;
        if self.notices == MAX_NOTICES {
            self.patterns.clear();
            lines.push(format!(
                "That makes {MAX_NOTICES} notices, so the watch has ended; use `process` to read on."
            ));
        }
        Some(lines.join("\n"))
    }
}

fn line_at(bytes: &[u8], at: usize) -> String {
    let start =
        memchr::memrchr(b'\n', &bytes[..at]).map_or(0, |newline| newline + 1).max(at.saturating_sub(100));
    let end = memchr::memchr(b'\n', &bytes[at..]).map_or(bytes.len(), |length| at + length);
    text::preview(&String::from_utf8_lossy(&bytes[start..end]), 300)
}
