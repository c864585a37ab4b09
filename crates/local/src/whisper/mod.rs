//! Speech to text with Whisper, as `transformers` saves it.
//!
//! [`Whisper`] holds the whole model in memory, so it belongs in a process that ends with the recording.
//!
//! Invariant: a stretch with no voice in it never reaches the network, which would make up words for it.

mod decoding;
mod mel;
mod network;
mod pauses;

use std::path::PathBuf;

use talaria_net::Http;
use talaria_protocol::Watch;

use crate::Options;
use crate::files::Weights;
use crate::obtain::Wanted;
pub use decoding::Whisper;
pub use pauses::has_voice;

/// Samples a second.
pub const RATE: usize = 16_000;

/// The folder of `model`, which is downloaded if need be.
pub async fn fetch(model: &str, options: &Options, http: &Http, watch: Watch<'_>) -> Result<PathBuf, String> {
    let model = repository(model);
    let files = wanted(&model, options).obtain(http, watch).await.map_err(|error| error.message)?;
    match files.weights {
        Weights::Safetensors(_) => Ok(std::path::absolute(&files.folder).unwrap_or(files.folder)),
        Weights::Gguf(_) => {
            Err(format!("{model} has no safetensors weights; set `stt.local.model` to a size such as `base`"))
        }
    }
}

/// Whether [`fetch`] has nothing to download.
pub fn is_on_disk(model: &str, options: &Options) -> bool {
    wanted(&repository(model), options).is_on_disk()
}

/// A bare size, such as `base` or `small.en`, means OpenAI's model of that size.
pub fn repository(model: &str) -> String {
    match model.trim() {
        "turbo" => "openai/whisper-large-v3-turbo".to_owned(),
        "large" => "openai/whisper-large-v3".to_owned(),
        size if !size.contains('/') => format!("openai/whisper-{size}"),
        other => other.to_owned(),
    }
}

fn wanted<'a>(model: &'a str, options: &'a Options) -> Wanted<'a> {
    Wanted { model, options, setting: "stt.local.model", provider_setting: "stt.provider" }
}
