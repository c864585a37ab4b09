//! Names the hooks that would not run, and starts the memory provider and the context engine.

use talaria_plugins::hooks::GUARD;

use super::{Report, Verdict};
use crate::config::Loaded;
use crate::features::{hooks, plugins};

pub async fn check_all(loaded: &Loaded, report: &mut Report) {
    let plugins = plugins::open(loaded);
    let all = crate::cli::hooks::list(loaded, &plugins);
    for hook in &all {
        let verdict = if hook.event == GUARD { Verdict::Failed } else { Verdict::Warning };
        hook.complaint().into_iter().for_each(|complaint| report.add(verdict, "hooks", complaint));
    }
    let ready = all.iter().filter(|hook| hook.problem.is_none()).count();
    if ready > 0 {
        report.add(Verdict::Ok, "hooks", format!("{ready} ready; `talaria hooks list` shows them"));
    }
    for provider in hooks::providers(loaded, &plugins) {
        let (verdict, text) = match provider.check().await {
            Ok(notes) if notes.is_empty() => (Verdict::Ok, format!("`{}` loads", provider.name)),
            Ok(notes) => (Verdict::Warning, format!("`{}` loads\n{}", provider.name, notes.join("\n"))),
            Err(cause) => (Verdict::Failed, cause),
        };
        report.add(verdict, provider.kind.setting(), text);
    }
}
