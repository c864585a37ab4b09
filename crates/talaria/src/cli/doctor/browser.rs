//! Starts the browser, or says how to get one.

use super::{Report, Verdict};
use crate::config::Loaded;
use crate::features::browser::{NO_BROWSER, is_switched_off, pool, source};

pub async fn check(loaded: &Loaded, report: &mut Report) {
    let config = &loaded.config;
    let is_asked_for = config.browser != talaria_browser::Settings::default();
    let (verdict, text) = match (source(loaded), pool(loaded)) {
        _ if is_switched_off(config) => (Verdict::Skipped, "`agent.disabled_toolsets` has it".to_owned()),
        (Err(flaw), _) => (Verdict::Failed, flaw.to_string()),
        (Ok(_), None) => {
            (if is_asked_for { Verdict::Warning } else { Verdict::Skipped }, NO_BROWSER.to_owned())
        }
        (Ok(_), Some(browsers)) => match browsers.check().await {
            Ok(version) => (Verdict::Ok, format!("{version} opens a page")),
            Err(error) => (if is_asked_for { Verdict::Failed } else { Verdict::Warning }, error.message),
        },
    };
    report.add(verdict, "browser", text);
}
