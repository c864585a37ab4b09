//! Says what became of letters, and why those that wait do.

use std::collections::HashMap;

use serde::Serialize;
use talaria_protocol::{Delivery, JournalError, RowFilter};

use super::Outbox;
use super::slip::{DAY_MS, DROPPED, SLIPS, Slip, lane_of};

#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Undelivered {
    pub key: String,
    pub to: String,
    pub from: String,
    pub posted_at_ms: i64,
    /// Empty if it only waits for its turn.
    pub reason: String,
}

impl Undelivered {
    fn of(slip: &Slip, reason: String) -> Self {
        let Slip { key, from, posted_at_ms, .. } = slip.clone();
        Self { key, to: slip.to.to_string(), from, posted_at_ms, reason }
    }
}

impl Outbox {
    /// Oldest first.
    pub fn waiting(&self) -> Result<Vec<Undelivered>, String> {
        self.waiting_in(None).map_err(|error| error.0)
    }

    /// Of the last week's letters, the last 20 that were given up or expired, newest first.
    pub fn dropped(&self) -> Result<Vec<Undelivered>, String> {
        let filter =
            RowFilter { group: Some(DROPPED), only_open: false, newest_first: true, limit: Some(20) };
        let slips = self.slips(filter).map_err(|error| error.0)?;
        let recent = slips.iter().filter(|slip| self.now_ms() - slip.posted_at_ms < 8 * DAY_MS);
        let dropped = recent.filter_map(|slip| match slip.outcome.clone()? {
            Delivery::Dropped { reason } => Some(Undelivered::of(slip, reason)),
            Delivery::Waiting { .. } | Delivery::Sent { .. } => None,
        });
        Ok(dropped.collect())
    }

    pub(super) fn state_of(&self, key: &str) -> Result<Option<Delivery>, JournalError> {
        let Some(slip) = self.read::<Slip>(SLIPS, key)? else { return Ok(None) };
        if slip.outcome.is_some() {
            return Ok(slip.outcome);
        }
        let listed = self.waiting_in(Some(&lane_of(&slip.to)))?.into_iter().find(|letter| letter.key == key);
        Ok(Some(Delivery::Waiting { reason: listed.map(|letter| letter.reason).unwrap_or_default() }))
    }

    fn waiting_in(&self, lane: Option<&str>) -> Result<Vec<Undelivered>, JournalError> {
        let (slips, quiet) = (self.open_slips(lane)?, self.routes().quiet_at(self.now_ms()));
        let held = |slip: &Slip| quiet.filter(|_| slip.is_routine()).map(|hours| hours.reason());
        // What stops one letter stops those behind it.
        let failures: HashMap<_, _> = slips
            .iter()
            .filter(|slip| held(slip).is_none())
            .filter_map(|slip| Some((lane_of(&slip.to), &slip.failure.as_ref()?.reason)))
            .collect();
        let reason = |slip: &Slip| held(slip).or_else(|| failures.get(&lane_of(&slip.to)).copied().cloned());
        Ok(slips.iter().map(|slip| Undelivered::of(slip, reason(slip).unwrap_or_default())).collect())
    }
}
