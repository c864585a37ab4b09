//! Restates a GGUF file's byte-level BPE tokenizer in the form of `tokenizer.json`.
//!
//! GGUF only names the rule for splitting words. An unknown name gives `None`, because a guess
//! would quietly make the model worse.

use anyhow::{Result, ensure};
use serde_json::{Map, Value, json};

use super::gguf::Gguf;

/// Values of `tokenizer.ggml.token_type`.
const CONTROL: usize = 3;
const USER_DEFINED: usize = 4;
const UNUSED: usize = 5;

pub(super) fn read(gguf: &Gguf) -> Result<Option<Value>> {
    let bytes = |split| json!({ "type": "ByteLevel", "add_prefix_space": false, "trim_offsets": false, "use_regex": split });
    let rule = gguf.text("tokenizer.ggml.pre");
    let steps = match (gguf.text("tokenizer.ggml.model"), rule) {
        (Some("gpt2"), Some("qwen2" | "deepseek-r1-qwen")) => vec![words(1), bytes(false)],
        (Some("gpt2"), Some("llama-bpe")) => vec![words(3), bytes(false)],
        (Some("gpt2"), Some("smollm")) => {
            vec![json!({ "type": "Digits", "individual_digits": true }), bytes(true)]
        }
        (Some("gpt2"), Some("gpt-2")) => vec![bytes(true)],
        _ => return Ok(None),
    };
    let tokens = gguf.texts("tokenizer.ggml.tokens");
    let kinds = gguf.numbers("tokenizer.ggml.token_type");
    ensure!(
        kinds.len() == tokens.len(),
        "its tokenizer has {} tokens and {} token types",
        tokens.len(),
        kinds.len()
    );

    let (mut vocabulary, mut added) = (Map::new(), Vec::new());
    for (id, (token, kind)) in
        tokens.into_iter().zip(kinds).enumerate().filter(|(_, (_, kind))| *kind != UNUSED)
    {
        vocabulary.insert(token.to_owned(), id.into());
        if matches!(kind, CONTROL | USER_DEFINED) {
            added.push(json!({
                "id": id, "content": token, "special": kind == CONTROL,
                "single_word": false, "lstrip": false, "rstrip": false, "normalized": false,
            }));
        }
    }
    let mut tokenizer = json!({
        "added_tokens": added,
        "pre_tokenizer": { "type": "Sequence", "pretokenizers": steps },
        "decoder": bytes(true),
        "model": { "type": "BPE", "ignore_merges": rule == Some("llama-bpe") },
    });
    tokenizer["model"]["vocab"] = vocabulary.into();
    tokenizer["model"]["merges"] = gguf.texts("tokenizer.ggml.merges").into();
    Ok(Some(tokenizer))
}

/// The rule of Qwen and Llama 3, which differ in how many digits stay together.
fn words(digits: usize) -> Value {
    let kinds = [
        r"(?i:'s|'t|'re|'ve|'m|'ll|'d)",
        r"[^\r\n\p{L}\p{N}]?\p{L}+",
        &format!(r"\p{{N}}{{1,{digits}}}"),
        r" ?[^\s\p{L}\p{N}]+[\r\n]*",
        r"\s*[\r\n]+",
        r"\s+(?!\S)",
        r"\s+",
    ];
    json!({ "type": "Split", "pattern": { "Regex": kinds.join("|") }, "behavior": "Isolated", "invert": false })
}
