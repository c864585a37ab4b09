//! The built-in embedding model: a BERT encoder as `sentence-transformers` saves it.
//!
//! Invariants: the model is loaded only in a child process, which ends when it has been idle, so an
//! idle agent holds none of its memory; and a model that is on disk costs no network request.

mod bert;
mod encoder;
mod process;

use std::path::PathBuf;
use std::time::Duration;

use async_trait::async_trait;
use talaria_net::Http;
use talaria_protocol::{Embedder, Progress, text};
use tokio::sync::OnceCell;

use crate::Options;
use crate::files::Weights;
use crate::obtain::Wanted;
use process::Worker;
pub use process::run_embedder_if_asked;

pub const DEFAULT_MODEL: &str = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2";
/// Texts in one exchange with the child. A query waits for at most one of an indexer's.
const BATCH: usize = 8;
/// Far more than any such model's window holds, so that cutting first saves the tokenizer's time.
const MAX_TEXT: usize = 8000;

pub struct LocalEmbedder {
    /// A hub repository or a folder.
    pub model: String,
    pub options: Options,
    pub http: Http,
    /// A program that calls [`run_embedder_if_asked`].
    pub program: PathBuf,
    /// How long the child outlives its last request.
    pub idle: Duration,
    /// Is told how a download is going.
    pub watch: Box<dyn Fn(Progress) + Send + Sync>,
    pub worker: Started,
}

/// Empty until the first request.
#[derive(Default)]
pub struct Started(OnceCell<Worker>);

#[async_trait]
impl Embedder for LocalEmbedder {
    fn name(&self) -> &str {
        &self.model
    }

    fn is_local(&self) -> bool {
        true
    }

    fn is_ready(&self) -> bool {
        self.worker.0.initialized() || self.wanted().is_on_disk()
    }

    async fn embed(&self, texts: &[String]) -> Result<Vec<Vec<f32>>, String> {
        let mut vectors = Vec::with_capacity(texts.len());
        for batch in texts.chunks(BATCH) {
            let worker = self.worker.0.get_or_try_init(|| self.start()).await?;
            let batch = batch.iter().map(|text| text::head(text, MAX_TEXT).to_owned()).collect();
            let embedded = worker.embed(batch).await;
            vectors.extend(embedded.map_err(|cause| format!("cannot embed with {}: {cause}", self.model))?);
        }
        Ok(vectors)
    }
}

impl LocalEmbedder {
    async fn start(&self) -> Result<Worker, String> {
        let files = self.wanted().obtain(&self.http, &*self.watch).await.map_err(|error| error.message)?;
        if matches!(files.weights, Weights::Gguf(_)) {
            return Err(format!(
                "{} is a GGUF model; set `embedding.model` to one with safetensors weights, or serve it with \
                 llama.cpp or Ollama and set `embedding.base_url`",
                self.model
            ));
        }
        let folder = std::path::absolute(&files.folder).unwrap_or(files.folder);
        Worker::start(self.program.clone(), folder, self.idle)
    }

    fn wanted(&self) -> Wanted<'_> {
        let Self { model, options, .. } = self;
        Wanted { model, options, setting: "embedding.model", provider_setting: "embedding.provider" }
    }
}
