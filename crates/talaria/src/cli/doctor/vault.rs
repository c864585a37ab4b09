//! The checks of the vault: its notes, its index, and Obsidian's plugin.

use super::{Report, Verdict};
use crate::config::Loaded;
use crate::features;
use crate::models::ConfiguredModels;

pub async fn check(loaded: &Loaded, report: &mut Report) {
    let Some(vault) = features::vault::open(loaded, &ConfiguredModels::new(&loaded.home, loaded)) else {
        return;
    };
    match vault.off_thread(|vault| vault.survey()).await {
        Ok(survey) => {
            report.add(Verdict::Ok, "vault", format!("notes indexed: {}", survey.notes));
            survey.warnings.iter().for_each(|warning| report.add(Verdict::Warning, "vault", warning));
        }
        Err(cause) => report.add(Verdict::Failed, "vault", cause),
    }
}
