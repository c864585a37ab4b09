//! Turns text into tokens and tokens into bytes.
//!
//! Invariant: only the chat template can produce a control token. Text that has been through
//! [`Vocabulary::escape`] is encoded as ordinary text, whatever it spells.

use std::collections::BTreeSet;

use anyhow::{Context, Result, anyhow, ensure};
use llguidance::toktrie::{TokRxInfo, TokTrie, TokenizerEnv};
use serde_json::Value;
use tokenizers::Tokenizer;

/// A Unicode noncharacter. An escaped character is its code in decimal between two of these.
const ESCAPE: char = '\u{FDD0}';
/// They end a turn in every model that has them, whether or not its configuration says so.
const ENDS: [&str; 4] = ["<|im_end|>", "<|eot_id|>", "<|endoftext|>", "<|end_of_text|>"];

pub struct Vocabulary {
    tokenizer: Tokenizer,
    trie: TokTrie,
    /// Longest first.
    controls: Vec<(String, u32)>,
    /// The characters that a control token can start with.
    openers: Vec<char>,
}

impl Vocabulary {
    /// `json` is a `tokenizer.json`; `size` is how many tokens the weights have room for.
    pub fn new(mut json: Value, size: usize, end_token: &str, end_ids: &[u32]) -> Result<Self> {
        let mut controls = mark_controls(&mut json, size)?;
        controls.sort_by_key(|(text, _)| std::cmp::Reverse(text.len()));
        let openers: BTreeSet<char> = controls.iter().filter_map(|(text, _)| text.chars().next()).collect();

        let ids = json["model"]["vocab"].as_object().context("it is not a BPE tokenizer")?.values();
        ensure!(
            ids.map(Value::as_u64).all(|id| id.is_some_and(|id| id < size as u64)),
            "it has more tokens than the weights"
        );
        let mut bytes = llguidance::token_bytes_from_tokenizer_json(&json)?;
        bytes.resize(size, Vec::new());

        let named = controls.iter().filter(|(text, _)| text == end_token || ENDS.contains(&text.as_str()));
        let ends: Vec<u32> = named
            .map(|(_, id)| *id)
            .chain(end_ids.iter().copied())
            .filter(|id| (*id as usize) < size)
            .collect();
        let info = TokRxInfo::new(size as u32, *ends.first().context("it has no token that ends a reply")?);
        let trie = TokTrie::from(&info, &bytes).with_eos_tokens(&ends);

        let mut tokenizer: Tokenizer = serde_json::from_value(json)?;
        tokenizer.set_encode_special_tokens(true);
        tokenizer.with_padding(None).with_truncation(None).map_err(|error| anyhow!(error))?;
        Ok(Self { tokenizer, trie, controls, openers: openers.into_iter().collect() })
    }

    /// Hides every character that could start a control token, from the template too.
    pub fn escape(&self, text: &str) -> String {
        let mut escaped = String::with_capacity(text.len());
        for c in text.chars() {
            if c == ESCAPE || self.openers.contains(&c) {
                escaped.push_str(&format!("{ESCAPE}{}{ESCAPE}", u32::from(c)));
            } else {
                escaped.push(c);
            }
        }
        escaped
    }

    /// Encodes what the template rendered.
    pub fn encode(&self, rendered: &str) -> Result<Vec<u32>> {
        let (mut tokens, mut done) = (Vec::new(), 0);
        for (at, _) in rendered.match_indices(self.openers.as_slice()) {
            if at >= done
                && let Some((text, id)) =
                    self.controls.iter().find(|(text, _)| rendered[at..].starts_with(text))
            {
                tokens.extend(self.encode_text(&unescape(&rendered[done..at]))?);
                tokens.push(*id);
                done = at + text.len();
            }
        }
        tokens.extend(self.encode_text(&unescape(&rendered[done..]))?);
        Ok(tokens)
    }

    fn encode_text(&self, text: &str) -> Result<Vec<u32>> {
        Ok(self.tokenizer.encode_fast(text, false).map_err(|error| anyhow!(error))?.get_ids().to_vec())
    }

    pub fn is_end(&self, token: u32) -> bool {
        self.trie.eos_tokens().contains(&token)
    }

    /// Empty for a control token. A token may hold only part of a character.
    pub fn bytes(&self, token: u32) -> &[u8] {
        if self.trie.is_special_token(token) { &[] } else { self.trie.token(token) }
    }
}

/// Marks and lists the control tokens. Qwen does not call `<think>` or `<tool_response>` special,
/// yet they steer the model just as much, so any added token in angle brackets counts.
fn mark_controls(json: &mut Value, size: usize) -> Result<Vec<(String, u32)>> {
    let mut controls = Vec::new();
    for token in
        json.get_mut("added_tokens").and_then(Value::as_array_mut).context("it lists no special tokens")?
    {
        let text = token["content"]
            .as_str()
            .filter(|text| !text.is_empty())
            .context("a special token has no text")?
            .to_owned();
        let id = token["id"]
            .as_u64()
            .filter(|id| *id < size as u64)
            .context("it has more tokens than the weights")?;
        if token["special"] == true || (text.starts_with('<') && text.ends_with('>')) {
            token["special"] = true.into();
            controls.push((text, id as u32));
        }
    }
    Ok(controls)
}

fn unescape(text: &str) -> String {
    let mut plain = String::with_capacity(text.len());
    for (index, part) in text.split(ESCAPE).enumerate() {
        match part.parse().ok().filter(|_| index % 2 == 1).and_then(char::from_u32) {
            Some(c) => plain.push(c),
            None => plain.push_str(part),
        }
    }
    plain
}

impl TokenizerEnv for Vocabulary {
    fn tok_trie(&self) -> &TokTrie {
        &self.trie
    }

    fn tokenize_bytes(&self, bytes: &[u8]) -> Vec<u32> {
        self.trie.tokenize_with_greedy_fallback(bytes, |text| {
            // The grammar needs these exact bytes, and some tokenizers add a space or normalise.
            let exact =
                self.encode_text(text).ok().filter(|tokens| self.trie.decode_raw(tokens) == text.as_bytes());
            exact.unwrap_or_else(|| self.trie.greedy_tokenize(text.as_bytes()))
        })
    }
}
