//! Whisper's encoder and decoder.
//!
//! `candle-transformers` has these too, but its decoder keeps no keys and values of its own tokens, so
//! each token costs as much as all before it; and it multiplies with `matmul` (see `product.rs`).

use std::path::Path;

use anyhow::{Context, Result, ensure};
use candle_core::safetensors::MmapedSafetensors;
use candle_core::{DType, Device, Tensor};
use candle_nn::ops::{layer_norm, softmax_last_dim};
use serde::Deserialize;

use crate::files::{Files, Weights};
use crate::pair::Pair;
use crate::product::{product, times};

#[derive(Deserialize)]
pub struct Config {
    pub num_mel_bins: usize,
    pub max_target_positions: usize,
    /// Brackets, notes and other marks of what is not speech.
    pub suppress_tokens: Option<Vec<usize>>,
    d_model: usize,
    encoder_layers: usize,
    encoder_attention_heads: usize,
    decoder_layers: usize,
    decoder_attention_heads: usize,
}

pub struct Network {
    /// Each maps three neighbouring frames.
    convolutions: [Pair; 2],
    encoder: Stack,
    decoder: Stack,
    tokens: Tensor,
}

struct Stack {
    positions: Tensor,
    layers: Vec<Layer>,
    norm: Pair,
}

struct Layer {
    own: Attention,
    /// The decoder's, to the sound.
    across: Option<Attention>,
    norm: Pair,
    up: Pair,
    down: Pair,
}

struct Attention {
    heads: usize,
    norm: Pair,
    query: Pair,
    key: Tensor,
    value: Pair,
    mix: Pair,
}

/// Keys and values, each (heads, positions, a head's size).
type Memory = (Tensor, Tensor);

/// What each layer of the decoder knows of one window of sound.
pub struct Heard(Vec<Option<Memory>>);

/// What each layer of the decoder knows of the tokens so far.
#[derive(Default)]
pub struct Written {
    layers: Vec<Memory>,
    pub length: usize,
}

impl Network {
    pub fn load(folder: &Path, config: &Config) -> Result<Self> {
        let weights = Mapped::open(folder)?;
        let stack = |side: &str, layers: usize, heads: usize| -> Result<Stack> {
            ensure!(config.d_model.checked_rem(heads) == Some(0), "its width is no multiple of its heads");
            let layer = |index| weights.layer(&format!("{side}.layers.{index}"), heads, side == "decoder");
            Ok(Stack {
                positions: weights.tensor(&format!("{side}.embed_positions.weight"))?,
                layers: (0..layers).map(layer).collect::<Result<_>>()?,
                norm: weights.pair(&format!("{side}.layer_norm"))?,
            })
        };
        let convolution = |name: &str| -> Result<Pair> {
            let Pair { weight, bias } = weights.pair(name)?;
            Ok(Pair { weight: weight.transpose(1, 2)?.flatten_from(1)?, bias })
        };
        Ok(Self {
            convolutions: [convolution("encoder.conv1")?, convolution("encoder.conv2")?],
            encoder: stack("encoder", config.encoder_layers, config.encoder_attention_heads)?,
            decoder: stack("decoder", config.decoder_layers, config.decoder_attention_heads)?,
            tokens: weights.tensor("decoder.embed_tokens.weight")?,
        })
    }

    /// `mel` is (frames, bands).
    pub fn hear(&self, mel: &Tensor) -> Result<Heard> {
        let [first, second] = &self.convolutions;
        let fine = first.map(&with_neighbours(mel, 1)?)?.gelu_erf()?;
        let mut states = (second.map(&with_neighbours(&fine, 2)?)?.gelu_erf()? + &self.encoder.positions)?;
        for layer in &self.encoder.layers {
            let seen = normed(&states, &layer.own.norm)?;
            states = (layer.own.attend(&seen, &layer.own.remember(&seen)?)? + states)?;
            states = layer.think(states)?;
        }
        let sound = normed(&states, &self.encoder.norm)?;
        let remember = |layer: &Layer| layer.across.as_ref().map(|it| it.remember(&sound)).transpose();
        Ok(Heard(self.decoder.layers.iter().map(remember).collect::<Result<_>>()?))
    }

    /// Takes in one more token, and returns the logits of the next.
    pub fn step(&self, heard: &Heard, written: &mut Written, token: usize) -> Result<Vec<f32>> {
        let position = self.decoder.positions.narrow(0, written.length, 1)?;
        let mut state = (self.tokens.narrow(0, token, 1)? + position)?;
        let mut earlier = std::mem::take(&mut written.layers).into_iter();
        for (layer, sound) in self.decoder.layers.iter().zip(&heard.0) {
            let seen = normed(&state, &layer.own.norm)?;
            let memory = match (earlier.next(), layer.own.remember(&seen)?) {
                (Some((keys, values)), (key, value)) => {
                    (Tensor::cat(&[keys, key], 1)?, Tensor::cat(&[values, value], 1)?)
                }
                (None, first) => first,
            };
            state = (layer.own.attend(&seen, &memory)? + state)?;
            written.layers.push(memory);
            if let Some((across, sound)) = layer.across.as_ref().zip(sound.as_ref()) {
                state = (across.attend(&normed(&state, &across.norm)?, sound)? + state)?;
            }
            state = layer.think(state)?;
        }
        written.length += 1;
        Ok(times(&normed(&state, &self.decoder.norm)?, &self.tokens.t()?)?.squeeze(0)?.to_vec1()?)
    }
}

/// Every `stride`th row, between the one before it and the one after.
fn with_neighbours(rows: &Tensor, stride: usize) -> Result<Tensor> {
    let ((count, width), padded) = (rows.dims2()?, rows.pad_with_zeros(0, 1, 1)?);
    let shifted =
        |by| padded.narrow(0, by, count)?.reshape((count / stride, stride * width))?.narrow(1, 0, width);
    Ok(Tensor::cat(&[shifted(0)?, shifted(1)?, shifted(2)?], 1)?)
}

fn normed(states: &Tensor, by: &Pair) -> Result<Tensor> {
    Ok(layer_norm(&states.contiguous()?, &by.weight, &by.bias, 1e-5)?)
}

impl Layer {
    fn think(&self, states: Tensor) -> Result<Tensor> {
        Ok((self.down.map(&self.up.map(&normed(&states, &self.norm)?)?.gelu_erf()?)? + states)?)
    }
}

impl Attention {
    fn by_head(&self, rows: &Tensor) -> Result<Tensor> {
        let (count, width) = rows.dims2()?;
        Ok(rows.reshape((count, self.heads, width / self.heads))?.transpose(0, 1)?.contiguous()?)
    }

    fn remember(&self, rows: &Tensor) -> Result<Memory> {
        Ok((self.by_head(&times(rows, &self.key.t()?)?)?, self.by_head(&self.value.map(rows)?)?))
    }

    fn attend(&self, rows: &Tensor, (keys, values): &Memory) -> Result<Tensor> {
        let (count, width) = rows.dims2()?;
        let queries = self.by_head(&(self.query.map(rows)? / ((width / self.heads) as f64).sqrt())?)?;
        // A head's scores over a whole window take 9 MB, so the encoder's are made one head at a time.
        let together = if count == 1 { self.heads } else { 1 };
        let mut mixed = Vec::new();
        for first in (0..self.heads).step_by(together) {
            let part = |all: &Tensor| all.narrow(0, first, together);
            let shares = softmax_last_dim(&product(&part(&queries)?, &part(keys)?.t()?)?)?;
            mixed.push(product(&shares, &part(values)?)?);
        }
        self.mix.map(&Tensor::cat(&mixed, 0)?.transpose(0, 1)?.reshape((count, width))?)
    }
}

struct Mapped(MmapedSafetensors);

impl Mapped {
    fn open(folder: &Path) -> Result<Self> {
        let Weights::Safetensors(shards) =
            Files::within(folder, 0, None).map_err(anyhow::Error::msg)?.weights
        else {
            anyhow::bail!("it has no safetensors weights");
        };
        let paths: Vec<_> = shards.iter().map(|shard| folder.join(shard)).collect();
        // SAFETY: the files must not change while they are mapped, which is only until the weights have
        // been copied. The hub cache never rewrites one.
        #[allow(unsafe_code)]
        let mapped = unsafe { MmapedSafetensors::multi(&paths) };
        mapped.map(Self).context("its weights are not valid safetensors")
    }

    fn tensor(&self, name: &str) -> Result<Tensor> {
        Ok(self.0.load(&format!("model.{name}"), &Device::Cpu)?.to_dtype(DType::F32)?)
    }

    fn pair(&self, name: &str) -> Result<Pair> {
        let part = |part: &str| self.tensor(&format!("{name}.{part}"));
        Ok(Pair { weight: part("weight")?, bias: part("bias")? })
    }

    fn layer(&self, name: &str, heads: usize, looks_across: bool) -> Result<Layer> {
        let pair = |part: &str| self.pair(&format!("{name}.{part}"));
        let attention = |kind: &str| -> Result<Attention> {
            Ok(Attention {
                heads,
                norm: pair(&format!("{kind}_layer_norm"))?,
                query: pair(&format!("{kind}.q_proj"))?,
                key: self.tensor(&format!("{name}.{kind}.k_proj.weight"))?,
                value: pair(&format!("{kind}.v_proj"))?,
                mix: pair(&format!("{kind}.out_proj"))?,
            })
        };
        Ok(Layer {
            own: attention("self_attn")?,
            across: looks_across.then(|| attention("encoder_attn")).transpose()?,
            norm: pair("final_layer_norm")?,
            up: pair("fc1")?,
            down: pair("fc2")?,
        })
    }
}
