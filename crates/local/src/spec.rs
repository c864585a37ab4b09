//! Parses what follows `local:`. A [`Repo`] is safe to put in a URL and in a folder's name.

use std::fmt;
use std::path::{Path, PathBuf};

use talaria_protocol::ModelError;

pub enum Spec {
    Path(PathBuf),
    Hub(Repo),
}

pub struct Repo {
    /// `owner/name`.
    pub id: String,
    /// A GGUF file's name, or its quantisation.
    pub pick: Option<String>,
}

impl Spec {
    /// A path that exists wins over a repository of the same name.
    pub fn parse(spec: &str) -> Result<Self, ModelError> {
        if Path::new(spec).exists() {
            return Ok(Self::Path(spec.into()));
        }
        let (id, pick) = spec.split_once(':').map_or((spec, None), |(id, pick)| (id, Some(pick)));
        let is_repo = id.split_once('/').is_some_and(|(owner, name)| is_name(owner) && is_name(name));
        if is_repo && !id.ends_with(".gguf") && pick != Some("") {
            return Ok(Self::Hub(Repo { id: id.to_owned(), pick: pick.map(str::to_owned) }));
        }
        Err(ModelError::permanent(format!(
            "`{spec}` is neither a file or folder that exists nor a hub repository; \
             write local:OWNER/REPO, local:OWNER/REPO:Q4_K_M, local:FOLDER or local:FILE.gguf"
        )))
    }
}

fn is_name(name: &str) -> bool {
    name.starts_with(|c: char| c.is_ascii_alphanumeric() || c == '_')
        && name.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c))
}

impl fmt::Display for Repo {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.pick {
            Some(pick) => write!(out, "{}:{pick}", self.id),
            None => out.write_str(&self.id),
        }
    }
}
