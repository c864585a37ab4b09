//! Starts each enabled plugin, and names what of it will not work.

use super::{Report, Verdict};
use crate::config::Loaded;
use crate::features::plugins::flaws;
use crate::wiring;

pub async fn check_all(loaded: &Loaded, report: &mut Report) {
    // Whatever stands in the way of the kit has been reported with the config.
    let Ok(kit) = wiring::kit(loaded) else { return };
    for plugin in kit.plugins.enabled() {
        if let Err(cause) = plugin.examine().await {
            report.add(Verdict::Failed, "plugin", cause);
            continue;
        }
        let flaws = flaws(loaded, &kit.plugins, plugin);
        let verdict = if flaws.is_empty() { Verdict::Ok } else { Verdict::Warning };
        report.add(verdict, "plugin", [vec![plugin.summary()], flaws].concat().join("\n"));
    }
}
