//! Runs a cleared action once, under a timeout, and makes a result of whatever happens.

use std::panic::AssertUnwindSafe;
use std::time::Duration;

use futures_util::FutureExt;
use serde_json::{Value, json};
use talaria_protocol::{Action, Output, ToolCx, ToolError, ToolResult, ToolStatus};

use crate::Mask;

/// How long a stopped call has to clean up and hand over what it has.
const GRACE: Duration = Duration::from_secs(2);

pub(crate) struct Outcome {
    pub status: ToolStatus,
    pub output: Output,
    /// Whether another try could go better.
    pub transient: bool,
}

pub(crate) async fn attempt(action: &dyn Action, cx: &ToolCx, timeout: Duration) -> Outcome {
    let mut run = AssertUnwindSafe(action.run(cx)).catch_unwind().map(|outcome| {
        outcome.unwrap_or_else(|_| Err(ToolError::new("the tool crashed; this is a bug in Talaria")))
    });
    let (status, reason) = tokio::select! {
        // The stop comes first, or a call that returns because of it would pass for finished.
        biased;
        () = cx.stop.cancelled() => {
            (ToolStatus::Interrupted, "interrupted: the turn was stopped while this call was running".to_owned())
        }
        outcome = tokio::time::timeout(timeout, &mut run) => match outcome {
            Ok(Ok(output)) => {
                let status = match output {
                    Output { unknown: true, .. } => ToolStatus::Unknown,
                    Output { failed: true, .. } => ToolStatus::Failed,
                    _ => ToolStatus::Ok,
                };
                return Outcome { status, output, transient: false };
            }
            Ok(Err(error)) => {
                return Outcome { transient: error.transient, ..Outcome::failure(ToolStatus::Failed, &error.message) };
            }
            Err(_) => (ToolStatus::TimedOut, format!("timed out after {} s and was stopped", timeout.as_secs())),
        },
    };
    cx.stop.cancel();
    let output = tokio::time::timeout(GRACE, run).await.ok().and_then(Result::ok).unwrap_or_default();
    Outcome { status, output, transient: status == ToolStatus::TimedOut }.with("error", &reason)
}

impl Outcome {
    pub fn failure(status: ToolStatus, reason: &str) -> Self {
        Self { status, output: Output::default(), transient: false }.with("error", reason)
    }

    /// Gives `reason` beside whatever the call had to show.
    pub fn with(mut self, field: &str, reason: &str) -> Self {
        match &mut self.output.content {
            Value::Object(fields) => drop(fields.insert(field.to_owned(), reason.into())),
            other => *other = json!({ field: reason }),
        }
        self.output.detail = format!("{reason}\n{}", self.output.detail).trim_end().to_owned();
        self
    }

    /// Invariant: no result is stored or shown but through here, with its secrets masked.
    pub fn into_result(self, mask: &Mask, duration_ms: u64) -> ToolResult {
        let Output { mut content, mut detail, mut diff, changes, .. } = self.output;
        mask.hide_in_json(&mut content);
        diff.iter_mut().chain([&mut detail]).for_each(|text| mask.hide_in(text));
        ToolResult { status: self.status, content: content.to_string(), detail, diff, changes, duration_ms }
    }
}
