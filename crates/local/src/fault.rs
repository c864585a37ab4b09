//! Why a model could not be opened, sorted by whether a smaller one is worth trying.

use std::path::Path;

use talaria_protocol::ModelError;
use talaria_protocol::text::size;

#[derive(Debug, thiserror::Error)]
pub enum Fault {
    /// The hub answered, and will not hand over this model.
    #[error("{0}")]
    Refused(String),
    #[error("{name} needs at least {} of memory and {} is available", size(*needed), size(*available))]
    Memory { name: String, needed: u64, available: u64 },
    /// Another model would fare no better, or would hide something that needs mending.
    #[error(transparent)]
    Other(#[from] ModelError),
}

impl Fault {
    pub fn permanent(message: String) -> Self {
        Self::Other(ModelError::permanent(message))
    }

    /// Any failure to load that is not a `Fault` already means that the files are at fault.
    pub fn of_loading(name: &str, error: anyhow::Error, download: Option<&Path>) -> Self {
        error.downcast().unwrap_or_else(|error| {
            let cure = match download {
                Some(folder) => format!("delete {} to download it again", folder.display()),
                None => "fetch it again or choose another model".to_owned(),
            };
            Self::permanent(format!("cannot load {name}: {error:#}; it is damaged or incomplete, so {cure}"))
        })
    }
}

/// A sound model that needs something this engine lacks.
pub fn unsupported(what: String, cure: &str) -> anyhow::Error {
    Fault::permanent(format!("the built-in engine does not support {what}; {cure}")).into()
}

impl From<Fault> for ModelError {
    fn from(fault: Fault) -> Self {
        match fault {
            Fault::Refused(_) => Self::permanent(format!(
                "{fault}; check the name, and for a gated or private model set HF_TOKEN to a token with access"
            )),
            Fault::Memory { .. } => Self::permanent(format!(
                "{fault}; close other programs, or choose a smaller model or context_length"
            )),
            Fault::Other(error) => error,
        }
    }
}
