//! The check of desktop control. It connects to the display, and neither looks at it nor touches it.

use std::time::Duration;

use anyhow::anyhow;

use super::{Report, Verdict};
use crate::config::Loaded;
use crate::features::desktop;

const SUBJECT: &str = "computer_use";
const PATIENCE: Duration = Duration::from_secs(15);

pub async fn check(loaded: &Loaded, report: &mut Report) {
    let display = match desktop::display(loaded) {
        Some(Ok(display)) => display,
        Some(Err(cause)) => {
            return report.add(Verdict::Failed, SUBJECT, format!("it is not offered: {cause}"));
        }
        None => {
            let cure = "it is off; for an X11 desktop, run `talaria config set computer_use.enabled true`";
            return report.add(Verdict::Skipped, SUBJECT, cure);
        }
    };
    let (max_side, (answer, answered)) =
        (loaded.config.computer_use.max_side, tokio::sync::oneshot::channel());
    // Not one of the runtime's threads, for which the exit would wait.
    std::thread::spawn(move || answer.send(talaria_media::desktop::probe(&display, max_side)));
    let outcome = match tokio::time::timeout(PATIENCE, answered).await {
        Ok(Ok(outcome)) => outcome.map_err(anyhow::Error::msg),
        Ok(Err(_)) | Err(_) => {
            Err(anyhow!("the display does not answer; check `computer_use.display` and DISPLAY"))
        }
    };
    report.outcome(SUBJECT, outcome);
}
