//! Reads a GGUF file. Quantised weights stay quantised; those of 16 bits are widened to 32.

use std::fs::File;
use std::io::BufReader;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use candle_core::Device;
use candle_core::quantized::gguf_file::{Content, Value};
use candle_core::quantized::{GgmlDType, QMatMul, QTensor};

use super::{Checkpoint, USE_A_SERVER, check_architecture, frequencies, gguf_tokenizer};
use crate::decoder::{Shape, Tensors};
use crate::fault::unsupported;
use crate::files::{TOKENIZER, read_json};

/// candle has no vector code for these, so they are loaded as Q8_0, which is finer than any of them.
const SLOW: [GgmlDType; 3] = [GgmlDType::Q4_1, GgmlDType::Q5_0, GgmlDType::Q5_1];

pub(super) struct Gguf {
    content: Content,
    file: BufReader<File>,
}

pub(super) fn read(folder: &Path, name: &str) -> Result<Checkpoint> {
    let mut gguf = Gguf::open(&folder.join(name))?;
    let architecture = gguf.text("general.architecture").context("it names no architecture")?.to_owned();
    check_architecture(&architecture)?;
    let (parameters, resident) = gguf.weigh()?;
    let shape = gguf.shape(&architecture)?;
    let tokens = gguf.texts("tokenizer.ggml.tokens");
    let token = |key| gguf.number(key).and_then(|id| tokens.get(id)).copied().unwrap_or_default().to_owned();
    let tokenizer = match gguf_tokenizer::read(&gguf)? {
        Some(tokenizer) => tokenizer,
        None if folder.join(TOKENIZER).is_file() => read_json(folder, TOKENIZER)?,
        None => {
            return Err(unsupported(
                format!("the kind of tokenizer inside {name}"),
                &format!("put the original model's {TOKENIZER} in {}", folder.display()),
            ));
        }
    };
    Ok(Checkpoint {
        shape,
        parameters,
        resident,
        trained_context: gguf
            .number(&format!("{architecture}.context_length"))
            .context("it gives no context length")?,
        tokenizer,
        template: gguf.text("tokenizer.chat_template").map(str::to_owned),
        start_token: token("tokenizer.ggml.bos_token_id"),
        end_token: token("tokenizer.ggml.eos_token_id"),
        end_ids: gguf
            .number("tokenizer.ggml.eot_token_id")
            .and_then(|id| id.try_into().ok())
            .into_iter()
            .collect(),
        tensors: Box::new(gguf),
    })
}

impl Gguf {
    fn open(path: &Path) -> Result<Self> {
        let mut file = BufReader::new(File::open(path).context("cannot open it")?);
        let content = match Content::read(&mut file) {
            Ok(content) => content,
            // candle has no error variant for this.
            Err(error) if error.to_string().contains("unknown dtype") => {
                return Err(unsupported(
                    "this file's quantisation".to_owned(),
                    "choose another, such as Q4_K_M or Q8_0",
                ));
            }
            Err(error) => return Err(error).context("it is not a valid GGUF file"),
        };
        let gguf = Self { content, file };
        if gguf.number("split.count").is_some_and(|count| count > 1) {
            return Err(unsupported(
                "a GGUF file in several parts".to_owned(),
                "join them with `llama-gguf-split --merge`",
            ));
        }
        Ok(gguf)
    }

    /// Counts the parameters and the bytes that they will take, and checks that all are in the file.
    fn weigh(&self) -> Result<(usize, u64)> {
        let length = self.file.get_ref().metadata()?.len().saturating_sub(self.content.tensor_data_offset);
        let (mut parameters, mut resident) = (0_usize, 0_u64);
        for (name, tensor) in &self.content.tensor_infos {
            let count = tensor.shape.dims().iter().fold(1_usize, |count, size| count.saturating_mul(*size));
            let kind = tensor.ggml_dtype;
            let stored = ((count / kind.block_size()) as u64).saturating_mul(kind.type_size() as u64);
            ensure!(tensor.offset.saturating_add(stored) <= length, "the file ends before `{name}` does");
            parameters = parameters.saturating_add(count);
            resident = resident.saturating_add(match kind {
                GgmlDType::F16 | GgmlDType::BF16 => stored * 2,
                // candle keeps a second copy of these, laid out for the CPU's vector instructions.
                GgmlDType::Q4K | GgmlDType::Q6K => stored * 12 / 5,
                GgmlDType::Q8_0 => stored * 2,
                slow if SLOW.contains(&slow) => count as u64 * 17 / 8,
                _ => stored,
            });
        }
        Ok((parameters, resident))
    }

    fn shape(&mut self, architecture: &str) -> Result<Shape> {
        let key = |key: &str| format!("{architecture}.{key}");
        let optional = |name: &str| self.number(&key(name));
        let number = |name: &str| optional(name).with_context(|| format!("it has no `{}`", key(name)));
        let real = |name: &str| self.content.metadata.get(&key(name)).and_then(|value| value.to_f32().ok());
        if let Some(scaling) = self.text(&key("rope.scaling.type")).filter(|scaling| *scaling != "none") {
            return Err(unsupported(format!("`{scaling}` RoPE scaling"), USE_A_SERVER));
        }
        if optional("expert_count").is_some_and(|count| count > 0) {
            return Err(unsupported("a mixture of experts".to_owned(), USE_A_SERVER));
        }
        let (width, heads) = (number("embedding_length")?, number("attention.head_count")?);
        let head_size = optional("attention.key_length").or(width.checked_div(heads)).unwrap_or(0);
        let embedding = self.content.tensor_infos.get("token_embd.weight").context("it has no embedding")?;
        let mut shape = Shape {
            vocabulary: embedding.shape.dim(0)?,
            width,
            inner: number("feed_forward_length")?,
            layers: number("block_count")?,
            heads,
            cached_heads: optional("attention.head_count_kv").unwrap_or(heads),
            head_size,
            epsilon: real("attention.layer_norm_rms_epsilon").context("it gives no epsilon for its norms")?,
            frequencies: frequencies(real("rope.freq_base").unwrap_or(10_000.0).into(), head_size)?,
            // Converters reorder a llama's query and key weights so that each pair lies side by side.
            interleaved: architecture == "llama",
        };
        if let Some(divisors) = self.vector("rope_freqs.weight", head_size / 2)? {
            for (frequency, divisor) in shape.frequencies.iter_mut().zip(divisors.to_vec1::<f32>()?) {
                *frequency /= f64::from(divisor);
            }
        }
        Ok(shape)
    }

    fn number(&self, key: &str) -> Option<usize> {
        self.content.metadata.get(key).and_then(number)
    }

    pub fn text(&self, key: &str) -> Option<&str> {
        self.content.metadata.get(key)?.to_string().ok().map(String::as_str)
    }

    pub fn texts(&self, key: &str) -> Vec<&str> {
        self.list(key).iter().map_while(|value| value.to_string().ok().map(String::as_str)).collect()
    }

    pub fn numbers(&self, key: &str) -> Vec<usize> {
        self.list(key).iter().map_while(number).collect()
    }

    fn list(&self, key: &str) -> &[Value] {
        self.content.metadata.get(key).and_then(|value| value.to_vec().ok()).map_or(&[], Vec::as_slice)
    }
}

fn number(value: &Value) -> Option<usize> {
    match value {
        Value::I32(number) => (*number).try_into().ok(),
        other => other.to_u64().ok()?.try_into().ok(),
    }
}

impl Tensors for Gguf {
    fn read(&mut self, name: &str, dimensions: &[usize]) -> Result<Option<QMatMul>> {
        let Some(tensor) = self.content.tensor_infos.get(name) else { return Ok(None) };
        ensure!(
            tensor.shape.dims() == dimensions,
            "`{name}` is {:?} where its header implies {dimensions:?}",
            tensor.shape
        );
        let mut tensor = tensor.read(&mut self.file, self.content.tensor_data_offset, &Device::Cpu)?;
        if SLOW.contains(&tensor.dtype()) {
            tensor = QTensor::quantize(&tensor.dequantize(&Device::Cpu)?, GgmlDType::Q8_0)?;
        }
        Ok(Some(QMatMul::from_qtensor(tensor)?))
    }
}
