//! Tells an outage from a failure, and waits it out.

use talaria_protocol::text::preview;

use super::Runner;
use crate::Job;
use crate::records::{Run, Status};
use crate::schedule::MINUTE_MS;

/// `EX_TEMPFAIL`, by which a script asks to be tried again.
const TRY_AGAIN: i32 = 75;
/// What curl exits with when it cannot find a proxy or a host, cannot connect, or times out.
const CURL_CODES: [i32; 4] = [5, 6, 7, 28];
const SIGNS: &[&str] = &[
    "could not resolve",
    "unable to resolve host",
    "temporary failure in name resolution",
    "name or service not known",
    "nodename nor servname",
    "eai_again",
    "network is unreachable",
    "network is down",
    "no route to host",
    "connection refused",
    "econnrefused",
    "connection timed out",
    "connection reset by peer",
    "failed to connect to",
    "failed to establish a new connection",
    "bad gateway",
    "service unavailable",
    "gateway timeout",
];
const LONGEST_WAIT_MINUTES: i64 = 30;
/// The owner is told when a run is put off for this time.
const TELL_AT: u32 = 4;
/// After this, it is no longer taken for something that will pass.
const PATIENCE_MS: i64 = 24 * 60 * MINUTE_MS;

pub(super) fn speaks_of_one(message: &str) -> bool {
    let message = message.to_lowercase();
    SIGNS.iter().any(|sign| message.contains(sign))
}

pub(super) fn is_meant_by(code: i32, script: &str) -> bool {
    code == TRY_AGAIN || (CURL_CODES.contains(&code) && script.contains("curl "))
}

impl Runner {
    /// Puts the run off for 1, 2, 4 … 30 minutes. Returns its status and error.
    pub(super) fn back_off(
        &self,
        job: &Job,
        run: &mut Run,
        error: String,
    ) -> Result<(Status, Option<String>), String> {
        let now_ms = self.jobs.now_ms();
        if now_ms - *run.down_since_ms.get_or_insert(now_ms) >= PATIENCE_MS && run.outages >= TELL_AT {
            return Ok((Status::Failed, Some(format!("an outage has lasted for a day: {error}"))));
        }
        run.retry_at_ms = Some(now_ms + (1 << run.outages.min(8)).min(LONGEST_WAIT_MINUTES) * MINUTE_MS);
        run.outages += 1;
        if run.outages == TELL_AT {
            let (name, cause) = (&job.name, preview(&error, 300));
            let text =
                format!("The job `{name}` waits for an outage to end, and will go on by itself: {cause}");
            // One outage holds up many jobs, and the owner hears of the first.
            self.jobs.records.alert("outage", &(now_ms / PATIENCE_MS).to_string(), &text)?;
        }
        Ok((Status::Waiting, Some(error)))
    }
}
