//! Internal to Talaria: the built-in model. Not a public API.
//!
//! [`open`] finds a model on disk or downloads it, and runs it in this process on the CPU. The
//! result does plain chat, and can be held to a JSON schema; tools are a wrapper's job.
//!
//! Invariants: a model that is on disk costs no network request, and a model that was named is
//! never exchanged for another.

mod decoder;
mod defaults;
mod draft;
pub mod embed;
mod engine;
mod fault;
mod files;
mod grammar;
mod hub;
mod load;
mod memory;
mod obtain;
mod pair;
mod product;
mod sample;
mod spec;
mod template;
mod vocabulary;
pub mod whisper;

use std::path::PathBuf;
use std::sync::Arc;

use talaria_net::Http;
use talaria_protocol::{Model, ModelError, Progress, Watch};

pub use defaults::offer;
use engine::Engine;
use fault::Fault;
use files::Files;
use spec::{Repo, Spec};

#[derive(Clone)]
pub struct Options {
    /// The Hugging Face hub cache folder.
    pub cache_dir: PathBuf,
    /// The URL of the hub or of a mirror.
    pub endpoint: String,
    pub token: Option<String>,
    /// Use only what is on disk.
    pub offline: bool,
    pub temperature: Option<f64>,
    pub max_tokens: Option<u32>,
    pub context_length: Option<u32>,
    /// Bytes available; `None` measures them, cgroup limits included.
    pub memory: Option<u64>,
}

/// Opens the model that `spec` names (`repo`, `repo:file.gguf`, `repo:Q4_K_M`, a folder or a
/// `.gguf` file), or with `None` the best default that can be had.
pub async fn open(
    spec: Option<&str>,
    options: &Options,
    http: &Http,
    watch: Watch<'_>,
) -> Result<Arc<dyn Model>, ModelError> {
    check(options)?;
    let opener = Opener { options, http, watch, memory: memory::available(options) };
    let engine = match spec.map(Spec::parse).transpose()? {
        None => defaults::open(&opener).await?,
        Some(Spec::Hub(repo)) => opener.repo(&repo).await?,
        Some(Spec::Path(path)) => opener.load(path.display().to_string(), Files::at(&path)?, None).await?,
    };
    Ok(Arc::new(engine))
}

fn check(options: &Options) -> Result<(), ModelError> {
    if options.temperature.is_some_and(|temperature| !temperature.is_finite() || temperature < 0.0) {
        return Err(ModelError::permanent("the temperature must be 0 or more; change it or leave it unset"));
    }
    if options.max_tokens == Some(0) || options.context_length == Some(0) {
        return Err(ModelError::permanent(
            "`max_tokens` and `context_length` cannot be 0; raise or unset them",
        ));
    }
    Ok(())
}

struct Opener<'a> {
    options: &'a Options,
    http: &'a Http,
    watch: Watch<'a>,
    memory: u64,
}

impl Opener<'_> {
    async fn repo(&self, repo: &Repo) -> Result<Engine, Fault> {
        let cache = hub::Cache::new(&self.options.cache_dir, repo);
        let files = match cache.find() {
            Some(files) => files,
            None => hub::fetch(self, repo, &cache).await?,
        };
        self.load(repo.to_string(), files, Some(cache.folder())).await
    }

    /// `download` is the folder to delete if the files came from the hub and prove damaged.
    async fn load(&self, name: String, files: Files, download: Option<PathBuf>) -> Result<Engine, Fault> {
        let (options, memory) = (self.options.clone(), self.memory);
        let label = name.clone();
        let loaded = engine::in_background(move || load::load(&label, &files, &options, memory)).await;
        let engine = loaded.map_err(|error| Fault::of_loading(&name, error, download.as_deref()))?;
        let context = engine.context_length();
        if let Some(wanted) = self.options.context_length.filter(|wanted| *wanted as usize > context) {
            self.warn(format!(
                "{name} can hold {context} tokens, so a `context_length` of {wanted} is cut to that"
            ));
        }
        if engine.is_tiny() {
            self.warn(defaults::weakness(&name, engine.parameters()));
        }
        Ok(engine)
    }

    fn warn(&self, warning: String) {
        (self.watch)(Progress::Warning(warning));
    }
}
