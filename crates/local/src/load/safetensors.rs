//! Reads a model as `transformers` saves it. Weights of 16 bits are widened to 32.

use std::f64::consts::TAU;
use std::fs;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use candle_core::quantized::QMatMul;
use candle_core::safetensors::MmapedSafetensors;
use candle_core::{DType, Device};
use serde::Deserialize;
use serde_json::Value;

use super::{Checkpoint, USE_A_SERVER, check_architecture, frequencies};
use crate::decoder::{Shape, Tensors};
use crate::fault::unsupported;
use crate::files::{CONFIG, TEMPLATE, TOKENIZER, TOKENIZER_CONFIG, read_json};

/// The decoder asks for tensors by their GGUF names.
const NAMES: [(&str, &str); 15] = [
    ("token_embd", "model.embed_tokens"),
    ("output_norm", "model.norm"),
    ("output", "lm_head"),
    ("blk", "model.layers"),
    ("attn_norm", "input_layernorm"),
    ("attn_q", "self_attn.q_proj"),
    ("attn_k", "self_attn.k_proj"),
    ("attn_v", "self_attn.v_proj"),
    ("attn_q_norm", "self_attn.q_norm"),
    ("attn_k_norm", "self_attn.k_norm"),
    ("attn_output", "self_attn.o_proj"),
    ("ffn_norm", "post_attention_layernorm"),
    ("ffn_gate", "mlp.gate_proj"),
    ("ffn_up", "mlp.up_proj"),
    ("ffn_down", "mlp.down_proj"),
];

#[derive(Deserialize)]
struct Config {
    vocab_size: usize,
    hidden_size: usize,
    intermediate_size: usize,
    num_hidden_layers: usize,
    num_attention_heads: usize,
    num_key_value_heads: Option<usize>,
    head_dim: Option<usize>,
    max_position_embeddings: usize,
    rms_norm_eps: f32,
}

pub(super) fn read(folder: &Path, shards: &[String]) -> Result<Checkpoint> {
    let json = read_json(folder, CONFIG)?;
    check_supported(&json)?;
    let config = Config::deserialize(&json).with_context(|| format!("{CONFIG} is not valid"))?;
    let heads = config.num_attention_heads;
    let head_size = config.head_dim.or(config.hidden_size.checked_div(heads)).unwrap_or(0);
    let shape = Shape {
        vocabulary: config.vocab_size,
        width: config.hidden_size,
        inner: config.intermediate_size,
        layers: config.num_hidden_layers,
        heads,
        cached_heads: config.num_key_value_heads.unwrap_or(heads),
        head_size,
        epsilon: config.rms_norm_eps,
        frequencies: scaled_frequencies(&json, head_size)?,
        interleaved: false,
    };

    let paths: Vec<_> = shards.iter().map(|shard| folder.join(shard)).collect();
    // SAFETY: the files must not change while they are mapped, which is only until the weights have
    // been copied. The hub cache replaces files by renaming, and never rewrites one.
    #[allow(unsafe_code)]
    let tensors =
        unsafe { MmapedSafetensors::multi(&paths) }.context("its weights are not valid safetensors")?;
    let parameters: usize =
        tensors.tensors().iter().map(|(_, view)| view.shape().iter().product::<usize>()).sum();

    let chat = read_json(folder, TOKENIZER_CONFIG)?;
    let token =
        |key: &str| chat[key].as_str().or(chat[key]["content"].as_str()).unwrap_or_default().to_owned();
    let ends = &json["eos_token_id"];
    let ends = ends.as_array().map_or(std::slice::from_ref(ends), Vec::as_slice);
    Ok(Checkpoint {
        shape,
        tensors: Box::new(tensors),
        parameters,
        resident: parameters as u64 * 4,
        trained_context: config.max_position_embeddings,
        tokenizer: read_json(folder, TOKENIZER)?,
        template: template(folder, &chat["chat_template"])?,
        start_token: token("bos_token"),
        end_token: token("eos_token"),
        end_ids: ends.iter().filter_map(|id| id.as_u64()?.try_into().ok()).collect(),
    })
}

fn check_supported(config: &Value) -> Result<()> {
    check_architecture(
        config["model_type"].as_str().with_context(|| format!("{CONFIG} has no `model_type`"))?,
    )?;
    if !config["quantization_config"].is_null() {
        return Err(unsupported("quantised safetensors".to_owned(), "choose a GGUF file of this model"));
    }
    if config["use_sliding_window"] == true {
        return Err(unsupported("sliding-window attention".to_owned(), USE_A_SERVER));
    }
    match config["hidden_act"].as_str() {
        None | Some("silu") => Ok(()),
        Some(other) => Err(unsupported(format!("the `{other}` activation"), USE_A_SERVER)),
    }
}

fn scaled_frequencies(config: &Value, head_size: usize) -> Result<Vec<f64>> {
    let rope = config.get("rope_parameters").unwrap_or(&config["rope_scaling"]);
    let theta = rope["rope_theta"].as_f64().or(config["rope_theta"].as_f64()).unwrap_or(10_000.0);
    let plain = frequencies(theta, head_size)?;
    let number = |key: &str| {
        rope[key].as_f64().with_context(|| format!("{CONFIG} has no `{key}` for its RoPE scaling"))
    };
    match rope["rope_type"].as_str().or(rope["type"].as_str()) {
        None | Some("default") => Ok(plain),
        Some("llama3") => {
            let (factor, context) = (number("factor")?, number("original_max_position_embeddings")?);
            let (low, high) = (number("low_freq_factor")?, number("high_freq_factor")?);
            // Slow rotations are slowed by `factor`, fast ones are kept, and those between are blended.
            let scale = |frequency: f64| {
                let kept = ((context * frequency / TAU - low) / (high - low)).clamp(0.0, 1.0);
                frequency * (kept + (1.0 - kept) / factor)
            };
            Ok(plain.into_iter().map(scale).collect())
        }
        Some(other) => Err(unsupported(format!("`{other}` RoPE scaling"), USE_A_SERVER)),
    }
}

fn template(folder: &Path, configured: &Value) -> Result<Option<String>> {
    let path = folder.join(TEMPLATE);
    if path.is_file() {
        return fs::read_to_string(path).map(Some).with_context(|| format!("cannot read {TEMPLATE}"));
    }
    let named =
        configured.as_array().and_then(|all| all.iter().find(|template| template["name"] == "default"));
    Ok(named.map_or(configured, |named| &named["template"]).as_str().map(str::to_owned))
}

impl Tensors for MmapedSafetensors {
    fn read(&mut self, name: &str, dimensions: &[usize]) -> Result<Option<QMatMul>> {
        let rename = |part| NAMES.iter().find(|(gguf, _)| *gguf == part).map_or(part, |(_, name)| *name);
        let name = name.split('.').map(rename).collect::<Vec<_>>().join(".");
        let Ok(view) = self.get(&name) else { return Ok(None) };
        ensure!(
            view.shape() == dimensions,
            "`{name}` is {:?} where {CONFIG} implies {dimensions:?}",
            view.shape()
        );
        let tensor = self.load(&name, &Device::Cpu)?;
        ensure!(
            matches!(tensor.dtype(), DType::BF16 | DType::F16 | DType::F32),
            "`{name}` is not bf16, f16 or f32"
        );
        Ok(Some(QMatMul::Tensor(tensor.to_dtype(DType::F32)?)))
    }
}
