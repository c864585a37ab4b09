//! Tries a choice against its server, or loads the built-in model. No setting or key is written.

use std::num::NonZeroU32;
use std::sync::OnceLock;

use anyhow::{Result, bail};
use indicatif::{ProgressBar, ProgressStyle};
use talaria_models::{Endpoint, Target, list_models};
use talaria_protocol::{ModelChoice, Progress, text};

use super::Choice;
use crate::cli::{doctor, output};
use crate::config::Loaded;
use crate::home::Home;
use crate::models::ConfiguredModels;
use crate::logins;

impl Choice {
    /// Makes a real call, and fills in what the choice left to the server.
    pub async fn prove(&mut self, home: &Home) -> Result<()> {
        let loaded = self.with_key(self.draft(home)?);
        let models = ConfiguredModels::new(home, &loaded);
        let Some(mut endpoint) = self.endpoint(home, &loaded, &models).await? else {
            return prove_built_in(home, loaded).await;
        };
        self.model = Some(endpoint.info.name.clone());
        self.found = self.provider.is_none().then(|| endpoint.info.provider.clone());
        output::note(&format!("Calling {} at {} …", endpoint.info.name, endpoint.place()));
        let proof = doctor::prove(&models, &mut endpoint, doctor::Work::WithTools).await?;
        output::note(&proof.summary);
        proof.warnings.iter().for_each(|warning| output::warning(warning));
        Ok(())
    }

    /// The models that the provider lists.
    pub async fn models(&self, home: &Home) -> Result<Vec<String>> {
        let mut loaded = self.with_key(self.draft(home)?);
        // With a name and a window given, resolving asks the server nothing.
        loaded.config.model.default = Some("any".to_owned());
        loaded.config.model.context_length = Some(NonZeroU32::MAX);
        let models = ConfiguredModels::new(home, &loaded);
        match self.endpoint(home, &loaded, &models).await? {
            Some(endpoint) => Ok(list_models(models.http(), &endpoint).await?),
            None => Ok(Vec::new()),
        }
    }

    /// A new key is not in `.env` yet, so it is handed over as a setting.
    fn with_key(&self, mut loaded: Loaded) -> Loaded {
        if let Some(key) = &self.key {
            let own = self.provider.as_ref().and_then(|name| loaded.config.providers.get_mut(name));
            own.unwrap_or(&mut loaded.config.model).api_key = Some(key.value.clone());
        }
        loaded
    }

    /// `None` for the built-in model.
    async fn endpoint(&self, home: &Home, loaded: &Loaded, models: &ConfiguredModels) -> Result<Option<Endpoint>> {
        let mut endpoint = match models.resolve(&ModelChoice::default()).await? {
            Target::Remote(endpoint) => *endpoint,
            Target::BuiltIn(_) => return Ok(None),
            Target::Cloud(name) => bail!("this profile is local-only, and {name} is not local; choose another"),
            Target::Nothing => bail!("no provider is configured or found; name one with --provider or --base-url"),
        };
        match &self.key {
            Some(key) => endpoint.set_key(key.value.clone(), key.variable.clone()),
            None => logins::freshen(home, &loaded.env, &mut endpoint, models.http()).await?,
        }
        Ok(Some(endpoint))
    }
}

async fn prove_built_in(home: &Home, loaded: Loaded) -> Result<()> {
    output::note("Loading the built-in model …");
    let bar = OnceLock::new();
    let watch = |progress| match progress {
        Progress::Warning(text) => output::warning(&text),
        Progress::Download { name, done, total } => show_download(&bar, &name, done, total),
        _ => {}
    };
    output::note(&doctor::prove_built_in(home, loaded, &watch).await?);
    Ok(())
}

fn show_download(bar: &OnceLock<ProgressBar>, name: &str, done: u64, total: u64) {
    let bar = bar.get_or_init(|| {
        let style = ProgressStyle::with_template("{wide_bar} {decimal_bytes} of {decimal_total_bytes}, {eta} left");
        ProgressBar::no_length().with_style(style.unwrap_or_else(|_| ProgressStyle::default_bar()))
    });
    if bar.length() != Some(total) {
        bar.suspend(|| output::note(&format!("downloading {name} ({})", text::size(total))));
        bar.reset();
        bar.set_length(total);
    }
    bar.set_position(done);
    if done >= total {
        bar.finish_and_clear();
    }
}
