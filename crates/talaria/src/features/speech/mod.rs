//! Speech: the `text_to_speech` tool, and what transcribes the gateway's voice messages.
//!
//! Invariant: under `local_only`, the config's or a channel's, no sound or text goes to a cloud provider.

mod child;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::Result;
use async_trait::async_trait;
use talaria_gateway::{Recording, Transcriber, Voice};
use talaria_local::whisper;
use talaria_media::speech::{self, Service, Speaker, SttSettings};
use talaria_models::ModelSettings;
use talaria_net::Http;
use talaria_protocol::Progress;
use talaria_protocol::files::expand_tilde;
use tokio::sync::Mutex;

use crate::config::Loaded;
use crate::models::{self, ConfiguredModels};
use crate::wiring::Kit;
use child::Job;
pub use child::run_transcriber_if_asked;

pub fn add(kit: &mut Kit, loaded: &Loaded) -> Result<()> {
    // What is missing is for `talaria doctor` to say.
    if let Ok(speaker) = speaker(loaded) {
        kit.toolsets.tools.push(speech::tool(speaker, kit.files.clone()));
    }
    Ok(())
}

pub fn speaker(Loaded { config, env, home, .. }: &Loaded) -> Result<Speaker, String> {
    let speaker = Speaker::choose(&config.tts, &home.path, &|name| env.get(name), &models::http(env))?;
    speaker.admit(config.local_only).map(|()| speaker)
}

/// For the replies of chats that have asked for `/voice`.
pub fn voice(loaded: &Loaded) -> Result<Arc<dyn Voice>, String> {
    Ok(Arc::new(ChatVoice(speaker(loaded)?)))
}

struct ChatVoice(Speaker);

#[async_trait]
impl Voice for ChatVoice {
    async fn speak(&self, words: &str, folder: &Path, local_only: bool) -> Result<PathBuf, String> {
        self.0.admit(local_only)?;
        self.0.voice_message(words, folder).await
    }
}

/// `None` unless `stt.enabled`. It costs no I/O until it is used.
pub fn transcriber(loaded: &Loaded) -> Option<Arc<dyn Transcriber>> {
    loaded.config.stt.enabled.then(|| Arc::new(Listener::new(loaded)) as _)
}

pub struct Listener {
    settings: SttSettings,
    /// `None` for the built-in engine.
    service: Result<Option<Service>, String>,
    /// A size, a repository or a folder.
    model: String,
    options: talaria_local::Options,
    http: Http,
    /// The guests' and the owners'. Each has one child at a time, so memory is bounded and no guest delays an owner.
    turns: [Mutex<()>; 2],
}

impl Listener {
    pub fn new(loaded @ Loaded { config, env, home, .. }: &Loaded) -> Self {
        let (settings, models) = (config.stt.clone(), ConfiguredModels::new(home, loaded));
        let service =
            Service::listener(&settings, &|name| env.get(name), models.http()).and_then(|service| {
                service.iter().try_for_each(|service| service.admit(config.local_only)).map(|()| service)
            });
        Self {
            service,
            model: expand_tilde(&settings.local.model).to_string_lossy().into_owned(),
            options: models.local_options(&ModelSettings::default()),
            http: models.http().clone(),
            turns: Default::default(),
            settings,
        }
    }

    /// What would transcribe, or why nothing can.
    pub fn describe(&self) -> Result<String, String> {
        let name = whisper::repository(&self.model);
        Ok(match self.service.as_ref()? {
            Some(service) => service.name(),
            None if whisper::is_on_disk(&self.model, &self.options) => {
                format!("{name} on the built-in engine")
            }
            None => format!("{name} on the built-in engine, to be downloaded at the first one"),
        })
    }

    async fn folder(&self) -> Result<PathBuf, String> {
        let watch = |progress: Progress| {
            if let Progress::Download { name, done, total } = progress
                && done == total
            {
                tracing::info!("downloaded {name}");
            }
        };
        whisper::fetch(&self.model, &self.options, &self.http, &watch).await
    }
}

#[async_trait]
impl Transcriber for Listener {
    fn echoes(&self) -> bool {
        self.settings.echo_transcripts
    }

    fn must_download(&self) -> bool {
        matches!(self.service, Ok(None))
            && !self.options.offline
            && !whisper::is_on_disk(&self.model, &self.options)
    }

    async fn transcribe(&self, recording: Recording<'_>) -> Result<String, String> {
        let (path, turn) = (recording.path, &self.turns[usize::from(recording.is_owners)]);
        let job = Job { recording: path.to_owned(), ..Job::default() };
        let Some(service) = self.service.as_ref()? else {
            let local = &self.settings.local;
            let job = Job {
                model: Some(self.folder().await?),
                language: local.language.clone().filter(|code| !["", "auto"].contains(&code.trim())),
                prompt: local.initial_prompt.clone().unwrap_or_default(),
                ..job
            };
            return Ok(job.run(turn).await?.unwrap_or_default());
        };
        service.admit(recording.local_only)?;
        // Providers make up words for silence too. What cannot be read here, they may yet read.
        if job.run(turn).await == Ok(None) {
            return Ok(String::new());
        }
        let bytes = tokio::fs::read(path).await.map_err(|error| format!("cannot read it: {error}"))?;
        service.transcribe(&path.file_name().unwrap_or_default().to_string_lossy(), &bytes).await
    }
}
