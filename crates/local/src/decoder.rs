//! The transformer that llama, qwen2 and qwen3 share. qwen2 adds biases, and qwen3 norms each
//! query and key head; both are used when the weights have them.
//!
//! Invariant: a [`Cache`] is valid for exactly its `tokens`, even after an interrupted step.

use anyhow::{Context, Result, ensure};
use candle_core::quantized::QMatMul;
use candle_core::{DType, Device, Module, Tensor};
use candle_nn::ops::{rms_norm, softmax_last_dim};
use candle_nn::rotary_emb::{rope, rope_i};

use crate::product::{product, times};

/// Tokens in one pass: enough to share the cost of reading the weights, few enough to stop soon.
const BATCH: usize = 128;
/// No size in a real model comes near it, and products of three such sizes cannot overflow.
const MAX_SIZE: usize = 1 << 20;

pub struct Shape {
    pub vocabulary: usize,
    pub width: usize,
    pub inner: usize,
    pub layers: usize,
    pub heads: usize,
    /// Key and value heads, each shared by a group of query heads.
    pub cached_heads: usize,
    pub head_size: usize,
    pub epsilon: f32,
    pub frequencies: Vec<f64>,
    /// Whether the values that rotate together are neighbours, or half a head apart.
    pub interleaved: bool,
}

impl Shape {
    pub fn check(&self) -> Result<()> {
        let sizes = [
            self.vocabulary,
            self.width,
            self.inner,
            self.layers,
            self.heads,
            self.cached_heads,
            self.head_size,
        ];
        let in_range = sizes.iter().all(|size| (1..=MAX_SIZE).contains(size));
        ensure!(
            in_range && self.heads.is_multiple_of(self.cached_heads) && self.head_size.is_multiple_of(2),
            "its sizes are impossible"
        );
        Ok(())
    }

    /// A token's key and value in every layer, and its attention scores before and after masking.
    pub fn bytes_per_token(&self) -> u64 {
        let cached = self.layers as u64 * self.cached_heads as u64 * self.head_size as u64;
        2 * 4 * (cached + self.heads as u64 * BATCH as u64)
    }
}

/// A source of weights, by their GGUF names.
pub trait Tensors {
    /// `None` if it is absent; an error if its dimensions differ.
    fn read(&mut self, name: &str, dimensions: &[usize]) -> Result<Option<QMatMul>>;

    fn vector(&mut self, name: &str, length: usize) -> Result<Option<Tensor>> {
        Ok(match self.read(name, &[length])? {
            None => None,
            Some(QMatMul::QTensor(tensor)) => Some(tensor.dequantize(&Device::Cpu)?),
            Some(QMatMul::Tensor(tensor) | QMatMul::TensorF16(tensor)) => Some(tensor.to_dtype(DType::F32)?),
        })
    }
}

type Wanted<'a> = &'a (dyn Fn() -> bool + Sync);

pub struct Decoder {
    shape: Shape,
    embedding: QMatMul,
    layers: Vec<Layer>,
    norm: Tensor,
    output: QMatMul,
}

/// The keys and values of the tokens that have been read.
pub struct Cache {
    tokens: Vec<u32>,
    /// For each layer, two tensors of (head, position, value).
    layers: Vec<[Tensor; 2]>,
}

impl Cache {
    /// Forgets everything after the part that `prompt` starts with, and returns that part's length.
    /// The prompt's last token is never kept, because reading it is what predicts the next.
    pub fn rewind(&mut self, prompt: &[u32]) -> usize {
        let common = self.tokens.iter().zip(prompt).take_while(|(old, new)| old == new).count();
        self.tokens.truncate(common.min(prompt.len().saturating_sub(1)));
        self.tokens.len()
    }
}

impl Decoder {
    pub fn load(shape: Shape, tensors: &mut dyn Tensors) -> Result<Self> {
        let table = [shape.vocabulary, shape.width];
        let embedding = tensors.read("token_embd.weight", &table)?.context("it has no embedding")?;
        let output = tensors.read("output.weight", &table)?.unwrap_or_else(|| embedding.clone());
        let layers =
            (0..shape.layers).map(|index| Layer::load(&shape, index, tensors)).collect::<Result<_>>()?;
        let norm = norm(tensors, "output_norm", shape.width)?;
        Ok(Self { shape, embedding, layers, norm, output })
    }

    pub fn shape(&self) -> &Shape {
        &self.shape
    }

    /// Room for `capacity` tokens. The system provides zeroed memory only as it is written to.
    pub fn cache(&self, capacity: usize) -> Result<Cache> {
        let zeros = || {
            Tensor::zeros((self.shape.cached_heads, capacity, self.shape.head_size), DType::F32, &Device::Cpu)
        };
        let layers = self.layers.iter().map(|_| Ok([zeros()?, zeros()?])).collect::<Result<_>>()?;
        Ok(Cache { tokens: Vec::new(), layers })
    }

    /// Reads `tokens` into the cache and scores each possible next one. `wanted` is asked before
    /// every layer, and a no ends the work with an error.
    pub fn predict(&self, tokens: &[u32], cache: &mut Cache, wanted: Wanted<'_>) -> Result<Vec<f32>> {
        // From inside the pool, a parallel step need not put this thread to sleep and wake another.
        rayon::scope(|_| self.forward(tokens, cache, wanted))
    }

    fn forward(&self, tokens: &[u32], cache: &mut Cache, wanted: Wanted<'_>) -> Result<Vec<f32>> {
        let mut last = None;
        for batch in tokens.chunks(BATCH) {
            let positions = Positions::new(&self.shape, cache.tokens.len(), batch.len())?;
            let mut state = self.embedding.embedding(&Tensor::new(batch, &Device::Cpu)?)?;
            for (layer, stored) in self.layers.iter().zip(&cache.layers) {
                ensure!(wanted(), "the reply is no longer wanted");
                state = (layer.attend(&self.shape, &state, &positions, stored)? + state)?;
                state = (layer.feed_forward(&self.shape, &state)? + state)?;
            }
            cache.tokens.extend(batch);
            last = Some(state.narrow(0, batch.len() - 1, 1)?);
        }
        let state = rms_norm(&last.context("the prompt is empty")?, &self.norm, self.shape.epsilon)?;
        Ok(project(&self.output, &state)?.flatten_all()?.to_vec1()?)
    }
}

struct Layer {
    attention_norm: Tensor,
    query: Linear,
    key: Linear,
    value: Linear,
    query_norm: Option<Tensor>,
    key_norm: Option<Tensor>,
    output: Linear,
    feed_norm: Tensor,
    gate: Linear,
    up: Linear,
    down: Linear,
}

impl Layer {
    fn load(shape: &Shape, index: usize, tensors: &mut dyn Tensors) -> Result<Self> {
        let name = |part: &str| format!("blk.{index}.{part}");
        let Shape { width, inner, head_size, .. } = *shape;
        let (queries, keys) = (shape.heads * head_size, shape.cached_heads * head_size);
        Ok(Self {
            attention_norm: norm(tensors, &name("attn_norm"), width)?,
            query: Linear::load(tensors, &name("attn_q"), width, queries)?,
            key: Linear::load(tensors, &name("attn_k"), width, keys)?,
            value: Linear::load(tensors, &name("attn_v"), width, keys)?,
            query_norm: tensors.vector(&name("attn_q_norm.weight"), head_size)?,
            key_norm: tensors.vector(&name("attn_k_norm.weight"), head_size)?,
            output: Linear::load(tensors, &name("attn_output"), queries, width)?,
            feed_norm: norm(tensors, &name("ffn_norm"), width)?,
            gate: Linear::load(tensors, &name("ffn_gate"), width, inner)?,
            up: Linear::load(tensors, &name("ffn_up"), width, inner)?,
            down: Linear::load(tensors, &name("ffn_down"), inner, width)?,
        })
    }

    fn attend(
        &self,
        shape: &Shape,
        state: &Tensor,
        positions: &Positions,
        [keys, values]: &[Tensor; 2],
    ) -> Result<Tensor> {
        let Positions { start, count, .. } = *positions;
        let (size, seen) = (shape.head_size, start + count);
        let state = rms_norm(state, &self.attention_norm, shape.epsilon)?;
        let heads = |linear: &Linear, norm: Option<&Tensor>| -> Result<Tensor> {
            let mut heads = linear.apply(&state)?.reshape((count, (), size))?;
            if let Some(norm) = norm {
                heads = rms_norm(&heads, norm, shape.epsilon)?;
            }
            Ok(heads.transpose(0, 1)?.contiguous()?)
        };
        keys.slice_set(&positions.rotate(shape, &heads(&self.key, self.key_norm.as_ref())?)?, 1, start)?;
        values.slice_set(&heads(&self.value, None)?, 1, start)?;

        // Stacking each group's queries lets them share a key head without copying it.
        let queries = positions.rotate(shape, &heads(&self.query, self.query_norm.as_ref())?)?;
        let queries = (queries / (size as f64).sqrt())?.reshape((shape.cached_heads, (), size))?;
        let mut scores = product(&queries, &keys.narrow(1, 0, seen)?.t()?)?;
        if let Some(mask) = &positions.mask {
            scores = scores.broadcast_add(mask)?;
        }
        let mixed = product(&softmax_last_dim(&scores)?, &values.narrow(1, 0, seen)?)?;
        self.output.apply(&mixed.reshape((shape.heads, count, size))?.transpose(0, 1)?.reshape((count, ()))?)
    }

    fn feed_forward(&self, shape: &Shape, state: &Tensor) -> Result<Tensor> {
        let state = rms_norm(state, &self.feed_norm, shape.epsilon)?;
        self.down.apply(&(self.gate.apply(&state)?.silu()? * self.up.apply(&state)?)?)
    }
}

/// What every layer needs to know of where a batch stands in the conversation.
struct Positions {
    start: usize,
    count: usize,
    cos: Tensor,
    sin: Tensor,
    /// Hides later tokens from earlier ones, for one group of heads. A lone token needs none.
    mask: Option<Tensor>,
}

impl Positions {
    fn new(shape: &Shape, start: usize, count: usize) -> Result<Self> {
        let seen = start + count;
        let table = |wave: fn(f64) -> f64| {
            let row =
                |position| shape.frequencies.iter().map(move |step| wave(position as f64 * step) as f32);
            Tensor::from_vec(
                (start..seen).flat_map(row).collect(),
                (count, shape.frequencies.len()),
                &Device::Cpu,
            )
        };
        let mask = (count > 1).then(|| {
            let mut mask = vec![0.0; count * seen];
            for (index, row) in mask.chunks_mut(seen).enumerate() {
                row[start + index + 1..].fill(f32::NEG_INFINITY);
            }
            Tensor::from_vec(mask, (count, seen), &Device::Cpu)?.repeat((shape.heads / shape.cached_heads, 1))
        });
        Ok(Self { start, count, cos: table(f64::cos)?, sin: table(f64::sin)?, mask: mask.transpose()? })
    }

    fn rotate(&self, shape: &Shape, heads: &Tensor) -> Result<Tensor> {
        let rotate = if shape.interleaved { rope_i } else { rope };
        Ok(rotate(&heads.unsqueeze(0)?, &self.cos, &self.sin)?.squeeze(0)?)
    }
}

struct Linear {
    weight: QMatMul,
    bias: Option<Tensor>,
}

impl Linear {
    fn load(tensors: &mut dyn Tensors, name: &str, inputs: usize, outputs: usize) -> Result<Self> {
        let weight = tensors.read(&format!("{name}.weight"), &[outputs, inputs])?;
        let weight = weight.with_context(|| format!("it has no weights for `{name}`"))?;
        Ok(Self { weight, bias: tensors.vector(&format!("{name}.bias"), outputs)? })
    }

    fn apply(&self, input: &Tensor) -> Result<Tensor> {
        let output = project(&self.weight, input)?;
        Ok(match &self.bias {
            Some(bias) => output.broadcast_add(bias)?,
            None => output,
        })
    }
}

fn project(weight: &QMatMul, input: &Tensor) -> Result<Tensor> {
    Ok(match weight {
        QMatMul::Tensor(weight) => times(input, &weight.t()?)?,
        QMatMul::QTensor(_) | QMatMul::TensorF16(_) => weight.forward(input)?,
    })
}

fn norm(tensors: &mut dyn Tensors, name: &str, width: usize) -> Result<Tensor> {
    tensors
        .vector(&format!("{name}.weight"), width)?
        .with_context(|| format!("it has no weights for `{name}`"))
}
