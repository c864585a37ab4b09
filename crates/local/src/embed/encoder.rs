//! Text to a vector: the tokenizer, the network, and the pooling that the model was trained with.

use std::path::Path;

use anyhow::{Result, anyhow, ensure};
use serde_json::Value;
use tokenizers::{Tokenizer, TruncationParams};

use super::bert::Bert;
use crate::files::{MODULES, POOLING, SENTENCE_CONFIG, TOKENIZER, read_json};

pub struct Encoder {
    tokenizer: Tokenizer,
    bert: Bert,
    /// Whether a text's vector is that of its first token, and not the mean of all.
    first_token: bool,
}

impl Encoder {
    pub fn load(folder: &Path) -> Result<Self> {
        let modules = optional_json(folder, MODULES)?;
        for kind in modules.as_array().into_iter().flatten().filter_map(|module| module["type"].as_str()) {
            let known = ["Transformer", "Pooling", "Normalize"].iter().any(|known| kind.ends_with(known));
            ensure!(known, "its module `{kind}` is not supported");
        }
        let pooling = optional_json(folder, POOLING)?;
        let pools_by = |way: &str| pooling[format!("pooling_mode_{way}")] == true;
        let first_token = pools_by("cls_token") || pooling["pooling_mode"] == "cls";
        let mean = pools_by("mean_tokens") || pooling["pooling_mode"] == "mean" || pooling.is_null();
        ensure!(first_token != mean, "it pools neither by the mean nor by the first token");

        let bert = Bert::load(folder)?;
        let trained = optional_json(folder, SENTENCE_CONFIG)?["max_seq_length"].as_u64();
        let max_length = trained.map_or(usize::MAX, |tokens| tokens as usize).min(bert.positions());
        ensure!(max_length >= 8, "its window of {max_length} tokens is too short");
        let unusable = |error| anyhow!("{TOKENIZER} is not usable: {error}");
        let mut tokenizer = Tokenizer::from_file(folder.join(TOKENIZER)).map_err(unusable)?;
        let truncation = TruncationParams { max_length, ..TruncationParams::default() };
        tokenizer.with_padding(None).with_truncation(Some(truncation)).map_err(unusable)?;
        Ok(Self { tokenizer, bert, first_token })
    }

    /// A vector of length 1 for each text.
    pub fn embed(&self, texts: &[String]) -> Result<Vec<Vec<f32>>> {
        let tokens = |text: &String| {
            let encoding = self.tokenizer.encode(text.as_str(), true).map_err(|error| anyhow!(error))?;
            Ok(encoding.get_ids().to_vec())
        };
        let texts = texts.iter().map(tokens).collect::<Result<Vec<_>>>()?;
        let mut vectors = Vec::new();
        for states in self.bert.forward(&texts)? {
            let pooled = if self.first_token { states.get(0)? } else { states.mean(0)? }.to_vec1::<f32>()?;
            let length = pooled.iter().map(|value| value * value).sum::<f32>().sqrt();
            ensure!(length.is_normal(), "its weights are damaged; fetch it again");
            vectors.push(pooled.iter().map(|value| value / length).collect());
        }
        Ok(vectors)
    }
}

/// `Null` if there is no such file.
fn optional_json(folder: &Path, name: &str) -> Result<Value> {
    if matches!(folder.join(name).try_exists(), Ok(false)) {
        Ok(Value::Null)
    } else {
        read_json(folder, name)
    }
}
