//! Keeps the thousands of calls that a workflow or a script may relay from flooding the screen.

use std::collections::HashMap;

use talaria_protocol::ToolStatus;

use crate::blocks::counted;

/// Of one call's steps, so many that succeed are shown, and so many that do not.
const SHOWN: usize = 12;

#[derive(Default)]
pub struct Relayed(HashMap<String, Tally>);

#[derive(Default)]
struct Tally {
    succeeded: usize,
    failed: usize,
}

impl Relayed {
    /// Counts a call that has finished, and says whether it is to be shown.
    pub fn shows(&mut self, call: &str, status: ToolStatus) -> bool {
        let Some((outer, _)) = call.split_once('/') else { return true };
        let tally = self.0.entry(outer.to_owned()).or_default();
        let count = if status == ToolStatus::Ok { &mut tally.succeeded } else { &mut tally.failed };
        *count += 1;
        *count <= SHOWN
    }

    /// Whether a call that starts is still among the first.
    pub fn is_early(&self, call: &str) -> bool {
        let tally = call.split_once('/').and_then(|(outer, _)| self.0.get(outer));
        tally.is_none_or(|tally| tally.succeeded + tally.failed < SHOWN)
    }

    /// A line on those steps of a finished call that were not shown, if there are any.
    pub fn rest_of(&mut self, call: &str) -> Option<String> {
        let Tally { succeeded, failed } = self.0.remove(call)?;
        let more = counted(succeeded + failed, "step");
        match failed {
            _ if succeeded.max(failed) <= SHOWN => None,
            0 => Some(format!("… {more} in all")),
            _ => Some(format!("… {more} in all, of which {failed} did not succeed")),
        }
    }
}
