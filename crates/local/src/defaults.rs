//! Chooses the model for `--model local`, and says so whenever it settles for less.
//!
//! The best default on disk is used without asking the hub, so only the first run steps down.

use talaria_protocol::ModelError;
use talaria_protocol::text::size;

use crate::engine::Engine;
use crate::fault::Fault;
use crate::hub::Cache;
use crate::spec::Repo;
use crate::{Opener, Options, memory};

struct Candidate {
    title: &'static str,
    id: &'static str,
    pick: Option<&'static str>,
    download: u64,
    /// The loaded weights and the cache of a 4,096-token conversation.
    memory: u64,
}

const MB: u64 = 1_000_000;

/// Best first. All are under Apache-2.0; the Qwen3 models write Chinese as well as English.
static CANDIDATES: [Candidate; 4] = [
    Candidate {
        title: "Qwen3 4B Instruct",
        id: "unsloth/Qwen3-4B-Instruct-2507-GGUF",
        pick: Some("Q4_K_M"),
        download: 2498 * MB,
        memory: 7400 * MB,
    },
    Candidate {
        title: "Qwen3 1.7B",
        id: "unsloth/Qwen3-1.7B-GGUF",
        pick: Some("Q4_K_M"),
        download: 1108 * MB,
        memory: 3700 * MB,
    },
    Candidate {
        title: "Qwen3 0.6B",
        id: "Qwen/Qwen3-0.6B-GGUF",
        pick: Some("Q8_0"),
        download: 640 * MB,
        memory: 2500 * MB,
    },
    Candidate {
        title: "SmolLM2 135M",
        id: "HuggingFaceTB/SmolLM2-135M-Instruct",
        pick: None,
        download: 272 * MB,
        memory: 770 * MB,
    },
];

impl Candidate {
    fn repo(&self) -> Repo {
        Repo { id: self.id.to_owned(), pick: self.pick.map(str::to_owned) }
    }

    fn is_on_disk(&self, options: &Options) -> bool {
        Cache::new(&options.cache_dir, &self.repo()).find().is_some()
    }

    async fn open(&self, opener: &Opener<'_>) -> Result<Engine, Fault> {
        if self.memory > opener.memory {
            return Err(Fault::Memory {
                name: self.title.to_owned(),
                needed: self.memory,
                available: opener.memory,
            });
        }
        opener.repo(&self.repo()).await
    }
}

/// The candidates to try, in order: only those on disk, if one of them fits.
fn shortlist(options: &Options, memory: u64) -> Vec<&'static Candidate> {
    let on_disk: Vec<_> = CANDIDATES.iter().filter(|candidate| candidate.is_on_disk(options)).collect();
    if on_disk.iter().any(|candidate| candidate.memory <= memory) {
        on_disk
    } else {
        CANDIDATES.iter().collect()
    }
}

pub async fn open(opener: &Opener<'_>) -> Result<Engine, ModelError> {
    let mut candidates = shortlist(opener.options, opener.memory).into_iter().peekable();
    while let Some(candidate) = candidates.next() {
        match (candidate.open(opener).await, candidates.peek()) {
            (Ok(engine), _) => return Ok(engine),
            (Err(fault @ (Fault::Refused(_) | Fault::Memory { .. })), Some(next)) => {
                opener.warn(format!("{fault}; stepping down to {}", next.title));
            }
            (Err(fault), _) => return Err(fault.into()),
        }
    }
    Err(ModelError::permanent("no default model is available; name one with --model local:REPO"))
}

/// One sentence on which default would be used and what it costs to get. Makes no request.
pub fn offer(options: &Options) -> String {
    let memory = memory::available(options);
    match shortlist(options, memory).into_iter().find(|candidate| candidate.memory <= memory) {
        None => {
            format!("The built-in model does not fit in the {} of memory that is available.", size(memory))
        }
        Some(best) if best.is_on_disk(options) => {
            format!("The built-in model, {}, is already on disk.", best.title)
        }
        Some(best) if options.offline => {
            format!(
                "The built-in model, {}, is not on disk, and HF_HUB_OFFLINE forbids its {} download.",
                best.title,
                size(best.download)
            )
        }
        Some(best) => format!(
            "The built-in model, {}, is a {} download from Hugging Face.",
            best.title,
            size(best.download)
        ),
    }
}

pub fn weakness(name: &str, parameters: usize) -> String {
    let best = &CANDIDATES[0];
    format!(
        "{name} is a very weak model ({} million parameters): enough to see Talaria work, but it often \
         misunderstands and makes things up. For real work use a provider, or --model local:{} (a {} download).",
        parameters.div_ceil(1_000_000),
        best.id,
        size(best.download),
    )
}
