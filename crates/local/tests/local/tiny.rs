//! Two-layer models with seeded random weights, written in either format.
//!
//! Their vocabulary is the bytes and a few merges. Left to themselves they write only letters.

use std::collections::HashMap;
use std::fs;
use std::path::Path;

use candle_core::quantized::gguf_file::{self, Value as Meta};
use candle_core::quantized::{GgmlDType, QTensor};
use candle_core::{DType, Device, Tensor};
use serde_json::{Value, json};

const WIDTH: usize = 256;
const INNER: usize = 512;
const HEADS: usize = 4;
const CACHED_HEADS: usize = 2;
const THETA: f32 = 5000.0;
pub const CONTEXT: u32 = 1024;

/// Each is applied or not, depending on how words are split.
const MERGES: [(&str, &str); 5] = [("Ġ", "t"), ("1", "2"), ("Ċ", "Ċ"), ("(", "x"), ("'", "S")];
const ADDED: [&str; 4] = ["<|im_start|>", "<|im_end|>", "<|endoftext|>", "<think>"];
const WORDS: &str = r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|DIGITS| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+";

/// Leans on what real templates do: trimmed blocks, Python's methods, and the switch for thinking.
const TEMPLATE: &str = "\
{% for message in messages %}
  {% if message.role.startswith('sys') %}{{ raise_exception('no system prompt, please') }}{% endif %}
<|im_start|>{{ message.role }}
{{ message.content.split('<think>')[-1] }}<|im_end|>
{% endfor %}
<|im_start|>assistant
{% if enable_thinking is not false %}<think>{% endif %}";

/// What `TEMPLATE` should make of one message.
pub fn rendered(text: &str) -> String {
    format!("<|im_start|>user\n{text}<|im_end|>\n<|im_start|>assistant\n")
}

pub struct Tiny {
    architecture: &'static str,
    head_size: usize,
    /// The name in GGUF, the name in safetensors, and the values.
    tensors: Vec<(String, String, Tensor)>,
}

fn tokens() -> Vec<String> {
    let mut stand_ins = '\u{100}'..;
    let visible = |c: &char| matches!(c, '!'..='~' | '¡'..='¬' | '®'..='ÿ');
    let bytes =
        (0..=255).map(|byte| Some(char::from(byte)).filter(visible).or_else(|| stand_ins.next()).unwrap());
    bytes
        .map(String::from)
        .chain(MERGES.map(|(a, b)| format!("{a}{b}")))
        .chain(ADDED.map(String::from))
        .collect()
}

fn id(token: &str) -> u32 {
    tokens().iter().position(|other| other == token).unwrap() as u32
}

impl Tiny {
    pub fn new(architecture: &'static str) -> Self {
        let head_size = if architecture == "qwen3" { 128 } else { WIDTH / HEADS };
        let mut random = fastrand::Rng::with_seed(7);
        let mut tensors = Vec::new();
        let mut add = |gguf: &str, safetensors: &str, shape: &[usize], middle: f32, spread: f32| {
            // Multiples of 1/128 of a power of two are exact in bf16 and f16.
            let mut values: Vec<f32> = (0..shape.iter().product())
                .map(|_| middle + f32::from(random.i8(-127..)) / 128.0 * spread)
                .collect();
            if gguf == "output.weight" {
                let is_letter = |id: usize| u8::try_from(id).is_ok_and(|byte| byte.is_ascii_alphabetic());
                values
                    .chunks_mut(WIDTH)
                    .enumerate()
                    .filter(|(id, _)| !is_letter(*id))
                    .for_each(|(_, row)| row.fill(0.0));
            }
            let tensor = Tensor::from_vec(values, shape, &Device::Cpu).unwrap();
            let tensor = tensor.to_dtype(DType::BF16).unwrap().to_dtype(DType::F32).unwrap();
            tensors.push((gguf.to_owned(), safetensors.to_owned(), tensor));
        };
        add("token_embd.weight", "model.embed_tokens.weight", &[tokens().len(), WIDTH], 0.0, 1.0);
        add("output.weight", "lm_head.weight", &[tokens().len(), WIDTH], 0.0, 0.25);
        add("output_norm.weight", "model.norm.weight", &[WIDTH], 1.0, 0.5);
        let (queries, keys) = (HEADS * head_size, CACHED_HEADS * head_size);
        for layer in 0..2 {
            let mut add = |gguf: &str, safetensors: &str, shape: &[usize], middle, spread| {
                add(
                    &format!("blk.{layer}.{gguf}"),
                    &format!("model.layers.{layer}.{safetensors}"),
                    shape,
                    middle,
                    spread,
                );
            };
            add("attn_norm.weight", "input_layernorm.weight", &[WIDTH], 1.0, 0.5);
            add("ffn_norm.weight", "post_attention_layernorm.weight", &[WIDTH], 1.0, 0.5);
            for (part, outputs) in [("q", queries), ("k", keys), ("v", keys)] {
                add(
                    &format!("attn_{part}.weight"),
                    &format!("self_attn.{part}_proj.weight"),
                    &[outputs, WIDTH],
                    0.0,
                    0.125,
                );
                if architecture == "qwen2" {
                    add(
                        &format!("attn_{part}.bias"),
                        &format!("self_attn.{part}_proj.bias"),
                        &[outputs],
                        0.0,
                        0.5,
                    );
                }
                if architecture == "qwen3" && part != "v" {
                    add(
                        &format!("attn_{part}_norm.weight"),
                        &format!("self_attn.{part}_norm.weight"),
                        &[head_size],
                        1.5,
                        1.0,
                    );
                }
            }
            add("attn_output.weight", "self_attn.o_proj.weight", &[WIDTH, queries], 0.0, 0.125);
            add("ffn_gate.weight", "mlp.gate_proj.weight", &[INNER, WIDTH], 0.0, 0.125);
            add("ffn_up.weight", "mlp.up_proj.weight", &[INNER, WIDTH], 0.0, 0.125);
            add("ffn_down.weight", "mlp.down_proj.weight", &[WIDTH, INNER], 0.0, 0.0625);
        }
        Self { architecture, head_size, tensors }
    }

    fn is_llama(&self) -> bool {
        self.architecture == "llama"
    }

    /// Writes a `transformers` folder, with its weights in two shards.
    pub fn write_folder(&self, folder: &Path, dtype: DType) {
        let write = |name: &str, json: Value| fs::write(folder.join(name), json.to_string()).unwrap();
        let scaling = json!({
            "rope_type": "llama3", "factor": 8, "low_freq_factor": 1, "high_freq_factor": 4, "original_max_position_embeddings": 64,
        });
        write(
            "config.json",
            json!({
                "model_type": self.architecture, "vocab_size": tokens().len(), "hidden_size": WIDTH, "intermediate_size": INNER,
                "num_hidden_layers": 2, "num_attention_heads": HEADS, "num_key_value_heads": CACHED_HEADS, "head_dim": self.head_size,
                "max_position_embeddings": CONTEXT, "rms_norm_eps": 1e-6, "rope_theta": THETA,
                "rope_scaling": self.is_llama().then_some(scaling),
            }),
        );
        write(
            "tokenizer_config.json",
            json!({ "eos_token": { "content": "<|im_end|>" }, "chat_template": TEMPLATE }),
        );
        write("tokenizer.json", self.tokenizer());
        for (index, shard) in self.tensors.chunks(self.tensors.len().div_ceil(2)).enumerate() {
            let shard: HashMap<_, _> = shard
                .iter()
                .map(|(_, name, tensor)| (name.as_str(), tensor.to_dtype(dtype).unwrap()))
                .collect();
            candle_core::safetensors::save(
                &shard,
                folder.join(format!("model-0000{}-of-00002.safetensors", index + 1)),
            )
            .unwrap();
        }
    }

    pub fn tokenizer(&self) -> Value {
        let bytes = json!({ "type": "ByteLevel", "add_prefix_space": false, "trim_offsets": false, "use_regex": false });
        let words = WORDS.replace("DIGITS", if self.is_llama() { r"\p{N}{1,3}" } else { r"\p{N}" });
        let split = json!({ "type": "Split", "pattern": { "Regex": words }, "behavior": "Isolated", "invert": false });
        let vocabulary: HashMap<_, _> =
            tokens().into_iter().zip(0..).filter(|(token, _)| !ADDED.contains(&token.as_str())).collect();
        let added = ADDED.map(|token| {
            json!({
                "id": id(token), "content": token, "special": token != "<think>",
                "single_word": false, "lstrip": false, "rstrip": false, "normalized": false,
            })
        });
        json!({
            "added_tokens": added, "decoder": bytes,
            "pre_tokenizer": { "type": "Sequence", "pretokenizers": [split, bytes] },
            "model": { "type": "BPE", "vocab": vocabulary, "merges": MERGES },
        })
    }

    /// A GGUF file with its matrices in `dtype`, and with `changes` made to its metadata.
    pub fn gguf(&self, dtype: GgmlDType, changes: &[(&str, Meta)]) -> Vec<u8> {
        let mut metadata = self.metadata();
        metadata.retain(|(key, _)| changes.iter().all(|(changed, _)| changed != key));
        let metadata = metadata.iter().map(|(key, value)| (key.as_str(), value));
        let metadata: Vec<_> = metadata.chain(changes.iter().map(|(key, value)| (*key, value))).collect();

        let mut tensors = Vec::new();
        for (name, _, tensor) in &self.tensors {
            let mut tensor = tensor.clone();
            if self.is_llama() && (name.ends_with("attn_q.weight") || name.ends_with("attn_k.weight")) {
                let halves = tensor.reshape(((), 2, self.head_size / 2, WIDTH)).unwrap();
                tensor = halves.transpose(1, 2).unwrap().reshape(tensor.shape()).unwrap();
            }
            let dtype = if tensor.rank() == 1 { GgmlDType::F32 } else { dtype };
            tensors.push((name.as_str(), QTensor::quantize(&tensor, dtype).unwrap()));
        }
        if self.is_llama() {
            tensors.push((
                "rope_freqs.weight",
                QTensor::quantize(&self.llama3_divisors(), GgmlDType::F32).unwrap(),
            ));
        }
        let tensors: Vec<_> = tensors.iter().map(|(name, tensor)| (*name, tensor)).collect();
        let mut file = std::io::Cursor::new(Vec::new());
        gguf_file::write(&mut file, &metadata, &tensors).unwrap();
        file.into_inner()
    }

    /// The `rope_scaling` of `write_folder`, as GGUF stores it.
    fn llama3_divisors(&self) -> Tensor {
        let wavelength = |pair| std::f32::consts::TAU * THETA.powf(2.0 * pair as f32 / self.head_size as f32);
        let divisors = (0..self.head_size / 2).map(|pair| match wavelength(pair) {
            ..16.0 => 1.0,
            64.0.. => 8.0,
            between => {
                let smooth = (64.0 / between - 1.0) / 3.0;
                1.0 / ((1.0 - smooth) / 8.0 + smooth)
            }
        });
        Tensor::from_iter(divisors, &Device::Cpu).unwrap()
    }

    fn metadata(&self) -> Vec<(String, Meta)> {
        let text = |text: &str| Meta::String(text.to_owned());
        let number = |number: usize| Meta::U32(number as u32);
        let kind = |token: &String| {
            Meta::I32(if token == "<think>" {
                4
            } else if ADDED.contains(&token.as_str()) {
                3
            } else {
                1
            })
        };
        let model = [
            ("context_length", Meta::U32(CONTEXT)),
            ("embedding_length", number(WIDTH)),
            ("feed_forward_length", number(INNER)),
            ("block_count", number(2)),
            ("attention.head_count", number(HEADS)),
            ("attention.head_count_kv", number(CACHED_HEADS)),
            ("attention.key_length", number(self.head_size)),
            ("attention.value_length", number(self.head_size)),
            ("attention.layer_norm_rms_epsilon", Meta::F32(1e-6)),
            ("rope.freq_base", Meta::F32(THETA)),
        ];
        let rest = [
            ("general.architecture", text(self.architecture)),
            ("tokenizer.ggml.model", text("gpt2")),
            ("tokenizer.ggml.pre", text(if self.is_llama() { "llama-bpe" } else { "qwen2" })),
            ("tokenizer.ggml.tokens", Meta::Array(tokens().iter().map(|token| text(token)).collect())),
            ("tokenizer.ggml.token_type", Meta::Array(tokens().iter().map(kind).collect())),
            ("tokenizer.ggml.merges", Meta::Array(MERGES.map(|(a, b)| text(&format!("{a} {b}"))).to_vec())),
            ("tokenizer.ggml.bos_token_id", Meta::U32(id("<|endoftext|>"))),
            ("tokenizer.ggml.eos_token_id", Meta::U32(id("<|im_end|>"))),
            ("tokenizer.ggml.add_bos_token", Meta::Bool(false)),
            ("tokenizer.chat_template", text(TEMPLATE)),
        ];
        let model = model.map(|(key, value)| (format!("{}.{key}", self.architecture), value));
        model.into_iter().chain(rest.map(|(key, value)| (key.to_owned(), value))).collect()
    }
}

/// A small, sound GGUF file.
pub fn gguf() -> Vec<u8> {
    static FILE: std::sync::LazyLock<Vec<u8>> =
        std::sync::LazyLock::new(|| Tiny::new("qwen3").gguf(GgmlDType::F16, &[]));
    FILE.clone()
}

pub async fn open_gguf(bytes: &[u8], options: &talaria_local::Options) -> crate::Opened {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("tiny.gguf"), bytes).unwrap();
    crate::open_path(&folder.path().join("tiny.gguf"), options).await
}
