//! A place in the config that names a model, as a link in the chain of a session that chose `choice`.

use std::num::NonZeroU32;
use std::sync::Arc;

use async_trait::async_trait;
use talaria_models::{Candidate, Constrained, ModelSettings, Opened, Target, ToolCalling, Unopened};
use talaria_protocol::files::expand_tilde;
use talaria_protocol::{ModelChoice, ModelError, Progress, Watch};

use super::{ConfiguredModels, Parts};
use crate::logins;

pub struct Place {
    pub models: ConfiguredModels,
    pub role: String,
    /// `None` for the session's own model.
    pub entry: Option<ModelSettings>,
    pub choice: ModelChoice,
}

#[async_trait]
impl Candidate for Place {
    fn role(&self) -> &str {
        &self.role
    }

    fn name(&self) -> &str {
        let chosen = self.choice.model.as_ref().or(self.choice.provider.as_ref());
        chosen.filter(|_| self.entry.is_none()).unwrap_or(&self.role)
    }

    async fn open(&self, watch: Watch<'_>) -> Result<Opened, Unopened> {
        let (Parts { env, http, store, .. }, resolver) =
            (&*self.models.0, self.models.resolver_for(&self.choice));
        let target = match &self.entry {
            Some(entry) => resolver.resolve_entry(entry).await,
            None => resolver.resolve(&self.choice).await,
        };
        match target.map_err(Unopened::Failed)? {
            Target::Remote(mut endpoint) => {
                endpoint.settings.max_tokens = self.capped(endpoint.settings.max_tokens);
                let mut model = logins::remote(&store.home, env, (*endpoint).clone(), http);
                if endpoint.settings.tool_calling == Some(ToolCalling::Constrained) {
                    model = Arc::new(Constrained::new(model));
                }
                Ok(Opened { model, endpoint: Some(*endpoint) })
            }
            Target::BuiltIn(spec) => self.built_in(spec, watch).await.map_err(Unopened::Failed),
            Target::Cloud(model) => Err(Unopened::RuledOut(format!(
                "{model} is not local, and this session is local-only; choose a local model with `talaria model`, \
                 or mark a server of your own with `is_local: true`"
            ))),
            Target::Nothing => Err(Unopened::RuledOut(format!(
                "{} Use it with `--model local`, or choose a provider with `talaria setup`",
                self.models.offer()
            ))),
        }
    }
}

impl Place {
    fn capped(&self, max_tokens: Option<NonZeroU32>) -> Option<NonZeroU32> {
        max_tokens.into_iter().chain(self.choice.max_tokens).min()
    }

    async fn built_in(&self, spec: Option<String>, watch: Watch<'_>) -> Result<Opened, ModelError> {
        let mut settings = self.entry.as_ref().unwrap_or(&self.models.0.config.model).clone();
        // What was configured for a server's model says nothing about this one.
        if self.entry.is_none() && settings.base_url.is_some() && self.choice.model.is_some() {
            settings.context_length = None;
        } else if !settings.extra_body.is_empty() {
            watch(Progress::Warning(format!(
                "`{}.extra_body` has no effect on the built-in model",
                self.role
            )));
        }
        let spec = spec.map(|spec| expand_tilde(&spec).to_string_lossy().into_owned());
        settings.max_tokens = self.capped(settings.max_tokens);
        let options = self.models.local_options(&settings);
        let model = talaria_local::open(spec.as_deref(), &options, self.models.http(), watch).await?;
        Ok(Opened { model: Arc::new(Constrained::new(model)), endpoint: None })
    }
}
