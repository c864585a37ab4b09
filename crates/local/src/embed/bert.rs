//! BERT's forward pass. The texts of a batch lie end to end, so nothing is padded or masked.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use candle_core::safetensors::MmapedSafetensors;
use candle_core::{DType, Device, Tensor};
use candle_nn::ops::{layer_norm, softmax_last_dim};
use serde::Deserialize;

use crate::files::{CONFIG, read_json};
use crate::pair::Pair;
use crate::product::product;

const WORDS: &str = "embeddings.word_embeddings.weight";

#[derive(Deserialize)]
struct Config {
    hidden_size: usize,
    num_hidden_layers: usize,
    num_attention_heads: usize,
    layer_norm_eps: f32,
}

pub struct Bert {
    config: Config,
    /// The table of words is most of a multilingual model, so it stays on disk and rows are read as needed.
    weights: Mapped,
    /// With the embedding of the first segment added.
    positions: Tensor,
    norm: Pair,
    layers: Vec<Layer>,
}

struct Layer {
    query: Pair,
    key: Pair,
    value: Pair,
    mix: Pair,
    mix_norm: Pair,
    up: Pair,
    down: Pair,
    down_norm: Pair,
}

impl Bert {
    pub fn load(folder: &Path) -> Result<Self> {
        let json = read_json(folder, CONFIG)?;
        for (key, supported) in
            [("model_type", "bert"), ("hidden_act", "gelu"), ("position_embedding_type", "absolute")]
        {
            let given = json[key].as_str().unwrap_or(supported);
            ensure!(given == supported, "its `{key}` is `{given}`, and only `{supported}` is supported");
        }
        let config = Config::deserialize(&json).with_context(|| format!("{CONFIG} is not valid"))?;
        ensure!(
            config.hidden_size.checked_rem(config.num_attention_heads) == Some(0),
            "its width is no multiple of its heads"
        );
        let weights = Mapped::open(&folder.join("model.safetensors"))?;
        let layer = |index| {
            let pair = |name: &str| weights.pair(&format!("encoder.layer.{index}.{name}"));
            Ok(Layer {
                query: pair("attention.self.query")?,
                key: pair("attention.self.key")?,
                value: pair("attention.self.value")?,
                mix: pair("attention.output.dense")?,
                mix_norm: pair("attention.output.LayerNorm")?,
                up: pair("intermediate.dense")?,
                down: pair("output.dense")?,
                down_norm: pair("output.LayerNorm")?,
            })
        };
        let layers = (0..config.num_hidden_layers).map(layer).collect::<Result<_>>()?;
        let segment = weights.tensor("embeddings.token_type_embeddings.weight")?.get(0)?;
        let positions = weights.tensor("embeddings.position_embeddings.weight")?.broadcast_add(&segment)?;
        Ok(Self { norm: weights.pair("embeddings.LayerNorm")?, config, weights, positions, layers })
    }

    /// The most tokens in one text.
    pub fn positions(&self) -> usize {
        self.positions.dims().first().copied().unwrap_or_default()
    }

    /// For each text, the last state of each of its tokens.
    pub fn forward(&self, texts: &[Vec<u32>]) -> Result<Vec<Tensor>> {
        let (mut inputs, mut spans, mut start) = (Vec::new(), Vec::new(), 0);
        for tokens in texts {
            inputs.push((self.weights.words(tokens)? + self.positions.narrow(0, 0, tokens.len())?)?);
            spans.push((start, tokens.len()));
            start += tokens.len();
        }
        let norm =
            |states: Tensor, by: &Pair| layer_norm(&states, &by.weight, &by.bias, self.config.layer_norm_eps);
        let mut states = norm(Tensor::cat(&inputs, 0)?, &self.norm)?;
        for layer in &self.layers {
            let attended = layer.mix.map(&self.attend(layer, &states, &spans)?)?;
            states = norm((attended + states)?, &layer.mix_norm)?;
            let thought = layer.down.map(&layer.up.map(&states)?.gelu_erf()?)?;
            states = norm((thought + states)?, &layer.down_norm)?;
        }
        spans.iter().map(|(start, length)| Ok(states.narrow(0, *start, *length)?)).collect()
    }

    fn attend(&self, layer: &Layer, states: &Tensor, spans: &[(usize, usize)]) -> Result<Tensor> {
        let Config { hidden_size: width, num_attention_heads: heads, .. } = self.config;
        let head_size = width / heads;
        let query = (layer.query.map(states)? / (head_size as f64).sqrt())?;
        let (key, value) = (layer.key.map(states)?, layer.value.map(states)?);
        let mut mixed = Vec::new();
        for &(start, length) in spans {
            let by_head = |all: &Tensor| {
                all.narrow(0, start, length)?.reshape((length, heads, head_size))?.transpose(0, 1)
            };
            let shares = softmax_last_dim(&product(&by_head(&query)?, &by_head(&key)?.t()?)?)?;
            mixed.push(product(&shares, &by_head(&value)?)?.transpose(0, 1)?.reshape((length, width))?);
        }
        Ok(Tensor::cat(&mixed, 0)?)
    }
}

struct Mapped {
    file: MmapedSafetensors,
    /// What every name starts with.
    prefix: &'static str,
}

impl Mapped {
    fn open(path: &Path) -> Result<Self> {
        // SAFETY: the file must not change while it is mapped. The hub cache never rewrites one, and if
        // the owner rewrites a folder's, only this child process is harmed.
        #[allow(unsafe_code)]
        let file = unsafe { MmapedSafetensors::new(path) }.context("model.safetensors is not valid")?;
        Ok(Self { prefix: if file.get(WORDS).is_ok() { "" } else { "bert." }, file })
    }

    fn tensor(&self, name: &str) -> Result<Tensor> {
        Ok(self.file.load(&format!("{}{name}", self.prefix), &Device::Cpu)?.to_dtype(DType::F32)?)
    }

    fn pair(&self, name: &str) -> Result<Pair> {
        Ok(Pair {
            weight: self.tensor(&format!("{name}.weight"))?,
            bias: self.tensor(&format!("{name}.bias"))?,
        })
    }

    fn words(&self, tokens: &[u32]) -> Result<Tensor> {
        let table = self.file.get(&format!("{}{WORDS}", self.prefix))?;
        let kind = DType::try_from(table.dtype())?;
        let width = table.shape().get(1).copied().unwrap_or_default();
        let (size, mut rows) = (width * kind.size_in_bytes(), Vec::new());
        for &token in tokens {
            let row = table.data().get(token as usize * size..(token as usize + 1) * size);
            rows.extend_from_slice(row.context("its tokenizer has more tokens than its weights")?);
        }
        Ok(Tensor::from_raw_buffer(&rows, kind, &[tokens.len(), width], &Device::Cpu)?
            .to_dtype(DType::F32)?)
    }
}
