//! Turns files into an [`Engine`], once it is known that the model fits in memory.
//!
//! Each format is read into one [`Checkpoint`], so nothing past this module knows of formats.

mod gguf;
mod gguf_tokenizer;
mod safetensors;

use anyhow::{Context, Result};
use serde_json::Value;

use crate::Options;
use crate::decoder::{Decoder, Shape, Tensors};
use crate::engine::Engine;
use crate::fault::{Fault, unsupported};
use crate::files::{Files, Weights};
use crate::template::Template;
use crate::vocabulary::Vocabulary;

/// Past this a CPU is too slow to be useful, so a longer context has to be asked for.
const DEFAULT_CONTEXT: usize = 16_384;
/// A model is refused if memory allows less.
const LEAST_CONTEXT: usize = 4096;
const USE_A_SERVER: &str = "run this model in llama.cpp or Ollama, or choose another";

struct Checkpoint {
    shape: Shape,
    tensors: Box<dyn Tensors>,
    parameters: usize,
    /// Bytes that the weights take once they are in use.
    resident: u64,
    trained_context: usize,
    /// In the form of `tokenizer.json`.
    tokenizer: Value,
    template: Option<String>,
    start_token: String,
    end_token: String,
    /// Further tokens that end a reply.
    end_ids: Vec<u32>,
}

pub fn load(name: &str, files: &Files, options: &Options, memory: u64) -> Result<Engine> {
    let mut checkpoint = match &files.weights {
        Weights::Gguf(file) => gguf::read(&files.folder, file)?,
        Weights::Safetensors(shards) => safetensors::read(&files.folder, shards)?,
    };
    checkpoint.shape.check()?;
    let context = context_length(name, &checkpoint, options, memory)?;
    let source = checkpoint.template.ok_or_else(|| {
        unsupported(
            format!("{name}, which has no chat template"),
            "choose the model's instruct or chat version",
        )
    })?;
    let template = Template::new(source, checkpoint.start_token, checkpoint.end_token.clone())
        .map_err(|error| unsupported(format!("the chat template of {name} ({error})"), USE_A_SERVER))?;
    let decoder = Decoder::load(checkpoint.shape, checkpoint.tensors.as_mut())?;
    drop(checkpoint.tensors);
    let vocabulary = Vocabulary::new(
        checkpoint.tokenizer,
        decoder.shape().vocabulary,
        &checkpoint.end_token,
        &checkpoint.end_ids,
    )
    .context("its tokenizer is not usable")?;
    Engine::new(name, decoder, vocabulary, template, checkpoint.parameters, context, options)
}

/// The length that was asked for, or else as much of the default as memory allows.
fn context_length(
    name: &str,
    checkpoint: &Checkpoint,
    options: &Options,
    memory: u64,
) -> Result<usize, Fault> {
    let asked = options.context_length.map(|length| length as usize);
    let most = asked.unwrap_or(DEFAULT_CONTEXT).min(checkpoint.trained_context);
    let least = asked.unwrap_or(LEAST_CONTEXT).min(most);
    let per_token = checkpoint.shape.bytes_per_token();
    let needed = checkpoint.resident.saturating_add(per_token.saturating_mul(least as u64));
    if needed > memory {
        return Err(Fault::Memory { name: name.to_owned(), needed, available: memory });
    }
    Ok(((memory - checkpoint.resident) / per_token).min(most as u64) as usize)
}

fn check_architecture(architecture: &str) -> Result<()> {
    match architecture {
        "llama" | "qwen2" | "qwen3" => Ok(()),
        _ => Err(unsupported(
            format!("the `{architecture}` architecture, only llama, qwen2 and qwen3"),
            USE_A_SERVER,
        )),
    }
}

/// The angle by which each pair of a head's values turns from one position to the next.
fn frequencies(theta: f64, head_size: usize) -> Result<Vec<f64>> {
    anyhow::ensure!(theta > 0.0 && head_size <= 4096, "its position encoding is out of range");
    Ok((0..head_size / 2).map(|pair| theta.powf(-2.0 * pair as f64 / head_size as f64)).collect())
}
