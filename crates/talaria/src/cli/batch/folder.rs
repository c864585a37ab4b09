//! A run's folder. Its batch files say which prompts are done; all else in it is made from them.
//!
//! Invariant: a prompt is done once its whole line is in a batch file. Until then its session has it.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, BufWriter, Write};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::trajectory::{Statistics, timestamp};
use crate::cli::output;

pub const DATA: &str = "data";
const CHECKPOINT: &str = "checkpoint.json";

/// Names a prompt within its run, whatever line it is on.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Key(u64);

impl Key {
    pub fn session(self) -> String {
        format!("batch_{:016x}", self.0)
    }

    fn of_session(id: &str) -> Option<Self> {
        u64::from_str_radix(id.strip_prefix("batch_")?, 16).ok().map(Self)
    }
}

/// Gives prompts their keys in turn, so that equal ones get different keys.
pub struct Keys {
    run: String,
    seen: HashMap<u64, u32>,
}

impl Keys {
    pub fn of(&mut self, prompt: &str) -> Key {
        let text = digest(prompt.trim());
        let earlier = self.seen.entry(text).or_default();
        *earlier += 1;
        Key(digest(&format!("{} {text} {earlier}", self.run)))
    }
}

fn digest(text: &str) -> u64 {
    Sha256::digest(text).iter().take(8).fold(0, |number, byte| number << 8 | u64::from(*byte))
}

pub struct Folder {
    pub path: PathBuf,
    name: String,
    /// Keeps the sessions of this run apart from those of another with its name.
    run: String,
    _lock: File,
}

impl Folder {
    pub fn open(name: &str, resume: bool) -> Result<Self> {
        let path = Path::new(DATA).join(name);
        let lock = fs::create_dir_all(&path).and_then(|()| File::open(&path));
        let lock = lock.with_context(|| format!("cannot make the folder {}", path.display()))?;
        ensure!(lock.try_lock().is_ok(), "another process is working on {}; wait for it", path.display());
        let checkpoint: Option<Value> = fs::read(path.join(CHECKPOINT))
            .ok()
            .map(|bytes| serde_json::from_slice(&bytes).unwrap_or_default());
        let stored = checkpoint.as_ref().and_then(|checkpoint| checkpoint["run_id"].as_str());
        let run = stored.map_or_else(|| format!("{}-{}", timestamp(), std::process::id()), str::to_owned);
        let folder = Self { path, name: name.to_owned(), run, _lock: lock };
        ensure!(
            resume || (checkpoint.is_none() && folder.batches()?.is_empty()),
            "{} holds a run already; add --resume to go on with it, or choose another --run-name",
            folder.path.display()
        );
        if stored.is_none() {
            folder.checkpoint(&[], &BTreeMap::new())?;
        }
        Ok(folder)
    }

    pub fn keys(&self) -> Keys {
        Keys { run: self.run.clone(), seen: HashMap::new() }
    }

    /// The prompts that are done. A line that a kill left half written is cut off.
    pub fn recover(&self) -> Result<HashSet<Key>> {
        let (mut done, mut keys) = (HashSet::new(), self.keys());
        for (_, path) in self.batches()? {
            let whole = read_records(&path, true, |record, _| {
                // Hermes' own records name no session.
                let prompt = || Some(keys.of(record["conversations"][1]["value"].as_str()?));
                done.extend(
                    record["metadata"]["session_id"].as_str().and_then(Key::of_session).or_else(prompt),
                );
            });
            let cut = whole.and_then(|whole| File::options().write(true).open(&path)?.set_len(whole));
            cut.with_context(|| format!("cannot use {}", path.display()))?;
        }
        Ok(done)
    }

    pub fn append(&self, batch: usize, record: &Value) -> Result<()> {
        let path = self.path.join(format!("batch_{batch}.jsonl"));
        let file = File::options().append(true).create(true).open(&path);
        let written = file.and_then(|mut file| file.write_all(format!("{record}\n").as_bytes()));
        written.with_context(|| format!("cannot write {}; free some space, and add --resume", path.display()))
    }

    /// Writes `trajectories.jsonl`, in the order of the prompts, and the checkpoint.
    pub fn merge(&self) -> Result<Statistics> {
        let (mut statistics, mut indices, mut counts) = (Statistics::default(), Vec::new(), BTreeMap::new());
        let batches = self.batches()?;
        self.replace("trajectories.jsonl", |merged| {
            for (batch, path) in &batches {
                let mut places = Vec::new();
                read_records(path, false, |record, place| {
                    statistics.add(record);
                    places.push((record["prompt_index"].as_u64().unwrap_or_default(), place));
                })?;
                places.sort_unstable();
                counts.insert(
                    *batch,
                    json!({ "processed": places.len(), "skipped": 0, "discarded_no_reasoning": 0 }),
                );
                let file = File::open(path)?;
                for (index, (start, length)) in places {
                    let mut line = vec![0; length];
                    file.read_exact_at(&mut line, start)?;
                    merged.write_all(&line)?;
                    indices.push(index);
                }
            }
            Ok(())
        })?;
        self.checkpoint(&indices, &counts).map(|()| statistics)
    }

    fn checkpoint(&self, done: &[u64], batches: &BTreeMap<usize, Value>) -> Result<()> {
        #[derive(serde::Serialize)]
        struct Checkpoint<'a> {
            run_name: &'a str,
            run_id: &'a str,
            completed_prompts: &'a [u64],
            batch_stats: &'a BTreeMap<usize, Value>,
            last_updated: String,
        }
        let (run_name, run_id, last_updated) = (&*self.name, &*self.run, timestamp());
        let checkpoint =
            Checkpoint { run_name, run_id, completed_prompts: done, batch_stats: batches, last_updated };
        self.write_json(CHECKPOINT, &checkpoint)
    }

    pub fn write_json(&self, name: &str, value: &impl serde::Serialize) -> Result<()> {
        self.replace(name, |file| {
            serde_json::to_writer_pretty(&mut *file, value)
                .map_err(io::Error::from)
                .and_then(|()| writeln!(file))
        })
    }

    /// Whole or not at all.
    fn replace(&self, name: &str, fill: impl FnOnce(&mut BufWriter<File>) -> io::Result<()>) -> Result<()> {
        let (path, part) = (self.path.join(name), self.path.join(format!(".{name}.part")));
        let written = File::create(&part).map(BufWriter::new).and_then(|mut file| {
            fill(&mut file)?;
            file.into_inner()?.sync_all()?;
            fs::rename(&part, &path)
        });
        written.with_context(|| format!("cannot write {}; free some space, and add --resume", path.display()))
    }

    /// With their numbers, in order.
    fn batches(&self) -> Result<Vec<(usize, PathBuf)>> {
        let entries =
            fs::read_dir(&self.path).with_context(|| format!("cannot read {}", self.path.display()))?;
        let numbered = |path: PathBuf| {
            let number =
                path.file_name()?.to_str()?.strip_prefix("batch_")?.strip_suffix(".jsonl")?.parse().ok()?;
            Some((number, path))
        };
        let mut batches: Vec<_> = entries.flatten().filter_map(|entry| numbered(entry.path())).collect();
        batches.sort();
        Ok(batches)
    }
}

/// Visits each record with its start and length, and returns where the last whole line ends.
fn read_records(path: &Path, warns: bool, mut visit: impl FnMut(&Value, (u64, usize))) -> io::Result<u64> {
    let (mut reader, mut start) = (BufReader::new(File::open(path)?), 0);
    for number in 1.. {
        let mut line = Vec::new();
        reader.read_until(b'\n', &mut line)?;
        if !line.ends_with(b"\n") {
            break;
        }
        match serde_json::from_slice::<Value>(&line).ok().filter(|record| record["conversations"].is_array())
        {
            Some(record) => visit(&record, (start, line.len())),
            None if warns => output::warning(&format!(
                "line {number} of {} is damaged, and is passed over",
                path.display()
            )),
            None => {}
        }
        start += line.len() as u64;
    }
    Ok(start)
}
