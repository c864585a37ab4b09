//! Tries a choice against its server, or loads the built-in model. No setting or key is written.

use std::num::NonZeroU32;

use anyhow::{Context, Result, bail};
use talaria_models::{ApiMode, Cause, Endpoint, Target, list_models, refuses_the_key};
use talaria_protocol::ModelChoice;

use super::{Choice, dooms_a_call};
use crate::cli::doctor::{self, Trial};
use crate::cli::{output, progress};
use crate::config::Loaded;
use crate::home::Home;
use crate::logins::{self, slots::CUSTOM};
use crate::models::ConfiguredModels;

impl Choice {
    /// Makes a real call, and fills in what the choice left to the server.
    pub async fn prove(&mut self, home: &Home) -> Result<()> {
        self.mend_address(home).await;
        let loaded = self.draft(home)?;
        let Some((_, endpoint)) = open(home, &loaded).await? else {
            return prove_built_in(home, loaded).await;
        };
        self.model = Some(endpoint.info.name.clone());
        if self.provider.is_none() {
            // Another's server at OPENAI_BASE_URL, which would be sent Responses under OpenAI's id.
            let imitates =
                endpoint.info.provider == "openai-api" && endpoint.mode == ApiMode::ChatCompletions;
            self.found = Some(if imitates { CUSTOM } else { &endpoint.info.provider }.to_owned());
        }
        output::note(&format!("Calling {} at {} …", endpoint.info.name, endpoint.place()));
        match self.call(home).await {
            Err(error) if Cause::of(&error.to_string()) == Some(Cause::Tools) && !self.constrained => {
                output::note("The server takes no tools for this model; trying constrained tool calls …");
                self.constrained = true;
                self.call(home).await
            }
            outcome => outcome,
        }
    }

    async fn call(&self, home: &Home) -> Result<()> {
        let opened = open(home, &self.draft(home)?).await?;
        let (models, mut endpoint) = opened.context("the config changed meanwhile; try again")?;
        let proof = doctor::prove(&models, &mut endpoint, Trial { tools: true, is_saved: false }).await?;
        output::note(&proof.summary);
        proof.warnings.iter().for_each(|warning| output::warning(warning));
        Ok(())
    }

    /// The models that the provider lists.
    pub async fn models(&self, home: &Home) -> Result<Vec<String>> {
        let (models, endpoint) = self.server(home).await?;
        Ok(list_models(models.http(), &endpoint).await?)
    }

    /// Adds the `/v1` that a new address lacks, or takes off a second one, if only then the server lists its models.
    pub(super) async fn mend_address(&mut self, home: &Home) {
        if self.base_url.is_some()
            && let Ok((models, endpoint)) = self.server(home).await
            && let Err(error) = list_models(models.http(), &endpoint).await
            && !dooms_a_call(&error.into())
            && let other = endpoint.with_other_v1()
            && other.place().ends_with("/v1")
            && list_models(models.http(), &other)
                .await
                .map_or_else(|error| refuses_the_key(&error.message), |_| true)
        {
            output::note(&format!("The API is at {}, so that address is used.", other.place()));
            self.base_url = Some(other.address().to_owned());
        }
    }

    async fn server(&self, home: &Home) -> Result<(ConfiguredModels, Endpoint)> {
        let mut loaded = self.draft(home)?;
        // With a name and a window given, resolving asks the server nothing.
        loaded.config.model.default = Some("MODEL".to_owned());
        loaded.config.model.context_length = Some(NonZeroU32::MAX);
        open(home, &loaded).await?.context("the built-in model has no server")
    }
}

/// `None` for the built-in model.
async fn open(home: &Home, loaded: &Loaded) -> Result<Option<(ConfiguredModels, Endpoint)>> {
    let models = ConfiguredModels::new(home, loaded);
    let mut endpoint = match models.resolve(&ModelChoice::default()).await? {
        Target::Remote(endpoint) => *endpoint,
        Target::BuiltIn(_) => return Ok(None),
        Target::Cloud(name) => bail!("this profile is local-only, and {name} is not local; choose another"),
        Target::Nothing => {
            bail!("no provider is configured or found; name one with --provider or --base-url")
        }
    };
    logins::freshen(home, &loaded.env, &mut endpoint, models.http()).await?;
    Ok(Some((models, endpoint)))
}

async fn prove_built_in(home: &Home, loaded: Loaded) -> Result<()> {
    output::note("Loading the built-in model …");
    output::note(&doctor::prove_built_in(home, loaded, &progress::watcher()).await?);
    Ok(())
}
