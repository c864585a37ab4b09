//! Decides which files make up a model. One rule serves a folder, the cache and the hub's listing.

use std::io;
use std::path::{Path, PathBuf};

use anyhow::Context;
use serde_json::Value;
use talaria_protocol::ModelError;

pub const CONFIG: &str = "config.json";
pub const TOKENIZER: &str = "tokenizer.json";
pub const TOKENIZER_CONFIG: &str = "tokenizer_config.json";
pub const TEMPLATE: &str = "chat_template.jinja";
/// Only an embedding model has these three.
pub const MODULES: &str = "modules.json";
pub const POOLING: &str = "1_Pooling/config.json";
pub const SENTENCE_CONFIG: &str = "sentence_bert_config.json";

/// In order of preference, when a repository has several and none was named.
const QUANTISATIONS: [&str; 3] = ["Q4_K_M", "Q8_0", "Q4_0"];

/// A model on disk.
pub struct Files {
    /// Where its configuration and tokenizer are.
    pub folder: PathBuf,
    pub weights: Weights,
}

/// Names within a folder or a repository.
pub enum Weights {
    Gguf(String),
    Safetensors(Vec<String>),
}

impl Files {
    /// The model in a folder or a GGUF file.
    pub fn at(path: &Path) -> Result<Self, ModelError> {
        let fail = |cause| ModelError::permanent(format!("cannot use {}: {cause}", path.display()));
        if path.is_dir() {
            return Self::within(path, 0, None).map_err(fail);
        }
        match (path.parent(), path.file_name().and_then(|name| name.to_str())) {
            (Some(folder), Some(name)) if !name.ends_with(".safetensors") => {
                Ok(Self { folder: folder.to_owned(), weights: Weights::Gguf(name.to_owned()) })
            }
            _ => Err(fail("it is not a GGUF file; name the folder that holds it".to_owned())),
        }
    }

    /// The model among the files that are at most `depth` folders below `folder`.
    pub fn within(folder: &Path, depth: usize, pick: Option<&str>) -> Result<Self, String> {
        let names = list(folder, depth).map_err(|error| format!("{error}; check its permissions"))?;
        Ok(Self { folder: folder.to_owned(), weights: Weights::choose(&names, pick)? })
    }
}

fn list(folder: &Path, depth: usize) -> io::Result<Vec<String>> {
    let mut names = Vec::new();
    for entry in folder.read_dir()? {
        let entry = entry?;
        let (path, name) = (entry.path(), entry.file_name().to_string_lossy().into_owned());
        if path.is_file() {
            names.push(name);
        } else if depth > 0 && path.is_dir() {
            names.extend(list(&path, depth - 1)?.iter().map(|inner| format!("{name}/{inner}")));
        }
    }
    Ok(names)
}

pub fn read_json(folder: &Path, name: &str) -> anyhow::Result<Value> {
    let bytes = std::fs::read(folder.join(name)).with_context(|| format!("cannot read {name}"))?;
    serde_json::from_slice(&bytes).with_context(|| format!("{name} is not valid"))
}

/// Whether joining `name` to a folder stays inside it, on any system.
pub fn is_relative(name: &str) -> bool {
    !name.contains(['\\', ':']) && name.split('/').all(|part| !matches!(part, "" | "." | ".."))
}

impl Weights {
    /// Chooses among `names`, or gives the cause and the cure.
    pub fn choose(names: &[String], pick: Option<&str>) -> Result<Self, String> {
        let sorted = |keep: fn(&str) -> bool| {
            let mut kept: Vec<String> = names.iter().filter(|name| keep(name)).cloned().collect();
            kept.sort();
            kept
        };
        let ggufs = sorted(|name| name.ends_with(".gguf"));
        let shards = sorted(|name| name.starts_with("model-") && shard_count(name).is_some());
        let has = |file: &str| names.iter().any(|name| name == file);
        let whole = has("model.safetensors");
        if pick.is_some() || (!whole && shards.is_empty()) {
            return choose_gguf(&ggufs, pick).map(|name| Self::Gguf(name.clone()));
        }
        if let Some(file) = [CONFIG, TOKENIZER, TOKENIZER_CONFIG].into_iter().find(|file| !has(file)) {
            return Err(format!("{file} is missing; use a complete copy of the model"));
        }
        if whole {
            return Ok(Self::Safetensors(vec!["model.safetensors".to_owned()]));
        }
        match shards.iter().filter_map(|name| shard_count(name)).find(|count| *count != shards.len()) {
            Some(count) => {
                Err(format!("it has {} of {count} shards; use a complete copy of the model", shards.len()))
            }
            None => Ok(Self::Safetensors(shards)),
        }
    }

    /// Every file worth having, if it exists. The weights come last, so that having them means having all.
    pub fn with_companions(&self) -> Vec<&str> {
        match self {
            Self::Gguf(name) => vec![TOKENIZER, name],
            Self::Safetensors(shards) => [CONFIG, TOKENIZER, TOKENIZER_CONFIG, TEMPLATE]
                .into_iter()
                .chain([MODULES, POOLING, SENTENCE_CONFIG])
                .chain(shards.iter().map(String::as_str))
                .collect(),
        }
    }
}

/// 3 for `model-00001-of-00003.safetensors`.
fn shard_count(name: &str) -> Option<usize> {
    name.strip_suffix(".safetensors")?.rsplit_once("-of-")?.1.parse().ok()
}

fn choose_gguf<'a>(ggufs: &'a [String], pick: Option<&str>) -> Result<&'a String, String> {
    let find = |pick: &str| {
        let ending = format!("{}.gguf", pick.to_lowercase());
        let is_quantised = |name: &&String| {
            name.to_lowercase().strip_suffix(&ending).is_some_and(|stem| stem.ends_with(['-', '.', '_']))
        };
        ggufs
            .iter()
            .find(|name| *name == pick)
            .or_else(|| ggufs.iter().filter(is_quantised).min_by_key(|name| name.len()))
    };
    let choices = ggufs.join(", ");
    match (pick, ggufs) {
        (None, []) => {
            Err("it has no model.safetensors and no .gguf file; choose a model in one of those formats"
                .to_owned())
        }
        (Some(pick), []) => {
            Err(format!("it has no .gguf file; leave out `:{pick}`, or name a GGUF repository"))
        }
        (Some(pick), _) => {
            find(pick).ok_or_else(|| format!("it has no GGUF file for `{pick}`; name one of {choices}"))
        }
        (None, [only]) => Ok(only),
        (None, _) => QUANTISATIONS
            .into_iter()
            .find_map(find)
            .ok_or_else(|| format!("it has several GGUF files; name one of {choices}")),
    }
}
