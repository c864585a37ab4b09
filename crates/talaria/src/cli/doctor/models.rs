//! Calls the main model, each fallback and each auxiliary model.
//!
//! Invariant: nothing is downloaded, and under `local_only` nothing is sent to a cloud model.

use anyhow::Result;
use talaria_models::{Endpoint, ModelSettings, Target};
use talaria_protocol::{ModelChoice, ModelError};

use super::proof::{Trial, prove, prove_built_in};
use super::{Report, Verdict, causes};
use crate::cli::setup::built_in_name;
use crate::config::Loaded;
use crate::home::Home;
use crate::logins;
use crate::models::{ConfiguredModels, MAIN};

const AGENT: Trial = Trial { tools: true, is_saved: true };
const AUXILIARY: Trial = Trial { tools: false, ..AGENT };
const OFFLINE: &str = "HF_HUB_OFFLINE";

struct Round<'a> {
    home: &'a Home,
    loaded: &'a Loaded,
    models: &'a ConfiguredModels,
    /// Each model that has been called, and under which subject.
    called: Vec<(String, String)>,
    report: &'a mut Report,
}

pub async fn check_all(home: &Home, loaded: &Loaded, report: &mut Report) {
    let (models, config) = (&ConfiguredModels::new(home, loaded), &loaded.config);
    let mut round = Round { home, loaded, models, called: Vec::new(), report };
    round.check(MAIN, models.resolve(&ModelChoice::default()).await, &config.model, AGENT).await;
    let fallbacks = config.fallbacks().map(|(role, entry)| (role, entry, AGENT));
    let auxiliary =
        config.auxiliary.named().map(|(task, entry)| (format!("auxiliary.{task}"), entry, AUXILIARY));
    for (role, entry, trial) in fallbacks.chain(auxiliary) {
        let mut target = models.resolver().resolve_entry(entry).await;
        // An auxiliary model with an address of its own is a section that a command can mend.
        if let Ok(Target::Remote(endpoint)) = &mut target
            && !trial.tools
            && entry.base_url.is_some()
        {
            endpoint.section.get_or_insert(role.clone());
        }
        round.check(&role, target, entry, trial).await;
    }
}

impl Round<'_> {
    async fn check(
        &mut self,
        subject: &str,
        target: Result<Target, ModelError>,
        entry: &ModelSettings,
        trial: Trial,
    ) {
        let (verdict, text) = match target {
            Ok(Target::Remote(endpoint)) => return self.remote(subject, *endpoint, trial).await,
            Ok(Target::BuiltIn(spec)) => return self.built_in(subject, spec.as_deref(), entry).await,
            Ok(Target::Cloud(name)) if subject == MAIN => (
                Verdict::Failed,
                format!(
                    "{name} is not local, and `local_only` is set; choose a local one with `talaria model`"
                ),
            ),
            Ok(Target::Cloud(name)) => {
                (Verdict::Skipped, format!("{name} is not local, so `local_only` keeps it from being used"))
            }
            Ok(Target::Nothing) => {
                (Verdict::Failed, "no model is configured or found; run `talaria setup`".to_owned())
            }
            Err(error) if subject == MAIN && entry.base_url.is_some() => {
                (Verdict::Failed, self.unlisted(&error).await)
            }
            Err(error) => (Verdict::Failed, causes::with_container_hint(self.models, &error)),
        };
        self.report.add(verdict, subject, text);
    }

    /// With no model named, a wrong address fails sooner, when the server is asked for its list.
    async fn unlisted(&self, error: &ModelError) -> String {
        let any = ModelChoice { model: Some("MODEL".to_owned()), ..ModelChoice::default() };
        match self.models.resolve(&any).await {
            Ok(Target::Remote(endpoint)) => causes::of_failure(self.models, &endpoint, AGENT, error).await,
            _ => error.message.clone(),
        }
    }

    async fn remote(&mut self, subject: &str, mut endpoint: Endpoint, trial: Trial) {
        if self.was_called(subject, endpoint.identity()) {
            return;
        }
        let proof = async {
            logins::freshen(self.home, &self.loaded.env, &mut endpoint, self.models.http()).await?;
            prove(self.models, &mut endpoint, trial).await
        };
        match proof.await {
            Ok(proof) => {
                self.report.add(Verdict::Ok, subject, proof.summary);
                proof
                    .warnings
                    .into_iter()
                    .for_each(|warning| self.report.add(Verdict::Warning, subject, warning));
            }
            Err(error) => self.report.outcome(subject, Err(error)),
        }
    }

    async fn built_in(&mut self, subject: &str, spec: Option<&str>, entry: &ModelSettings) {
        let name = built_in_name(spec);
        if self.was_called(subject, name.clone()) {
            return;
        }
        let mut loaded = self.loaded.clone();
        loaded.config.model = ModelSettings { default: Some(name.clone()), ..entry.clone() };
        loaded.env.set(OFFLINE, "1");
        match prove_built_in(self.home, loaded, &|_| {}).await {
            Err(error) if error.to_string().contains(OFFLINE) && self.loaded.env.get(OFFLINE).is_none() => {
                let text = format!("`{name}` is not on disk yet; `talaria -m {name}` downloads it");
                self.report.add(Verdict::Warning, subject, text);
            }
            outcome => self.report.outcome(subject, outcome),
        }
    }

    fn was_called(&mut self, subject: &str, identity: String) -> bool {
        let Some((_, earlier)) = self.called.iter().find(|(called, _)| *called == identity) else {
            self.called.push((identity, subject.to_owned()));
            return false;
        };
        self.report.add(Verdict::Skipped, subject, format!("it is the same as `{earlier}`"));
        true
    }
}
