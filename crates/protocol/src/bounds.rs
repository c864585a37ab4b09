//! What one call may touch. The gate works it out; the sandbox, file tools and web tools enforce it.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde::{Deserialize, Serialize};

#[derive(Clone)]
pub struct Bounds {
    pub paths: Paths,
    pub network: Network,
    /// Has the last word on every connection, for as long as a command lives.
    pub egress: Arc<dyn Egress>,
    /// The names and values that this call is given.
    pub secrets: Vec<(String, String)>,
    pub confinement: Confinement,
}

/// Absolute paths with symlinks resolved, each covering all below it. The longest that matches
/// decides, and what none covers can be read. A path need not exist.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Paths(Vec<(PathBuf, Access)>);

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum Access {
    Hidden,
    Read,
    Write,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Network {
    /// As things stand, [`Egress`] admits any public host.
    Open,
    /// It refuses some, so a backend that cannot ask it has a gap.
    Filtered,
    /// The owner has granted this call the machine's own network and sockets.
    Direct,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Confinement {
    /// A command that cannot be held to its bounds does not start.
    Strict,
    /// The owner knows of the gap. What can be enforced still is.
    BestEffort,
    /// The owner has switched the sandbox off for commands.
    Off,
}

pub trait Egress: Send + Sync {
    /// To be asked before a name is even looked up. An error is the reason and the cure, for the model.
    fn admit(&self, host: &str, port: u16) -> Result<Passage, String>;

    /// The same for what a page in the browser loads by itself, which the model did not choose.
    fn admit_for_page(&self, host: &str, port: u16) -> Result<Passage, String> {
        self.admit(host, port)
    }

    /// Says that a command fetches something that [`Egress::admit`] is not asked about.
    fn unwatched(&self, source: &str);
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Passage {
    /// Whether the host may have a private or loopback address.
    pub private: bool,
}

impl Bounds {
    /// No bounds at all.
    pub fn none() -> Self {
        Self {
            paths: Paths::everywhere(),
            network: Network::Open,
            egress: Arc::new(Anywhere),
            secrets: Vec::new(),
            confinement: Confinement::Off,
        }
    }
}

struct Anywhere;

impl Egress for Anywhere {
    fn admit(&self, _: &str, _: u16) -> Result<Passage, String> {
        Ok(Passage { private: true })
    }

    fn unwatched(&self, _: &str) {}
}

/// With no doubled slash or `.`, so that it can be compared by its bytes. A final slash stays.
fn tidy(path: &Path) -> PathBuf {
    let plain: PathBuf = path.components().collect();
    if path.as_os_str().as_encoded_bytes().ends_with(b"/") { plain.join("") } else { plain }
}

/// Without the slash that may end a folder's name.
fn bytes(path: &Path) -> &[u8] {
    let all = path.as_os_str().as_encoded_bytes();
    all.strip_suffix(b"/").unwrap_or(all)
}

/// For resolved paths this is `Path::starts_with`, which would be most of the cost of a step.
fn covers(root: &Path, path: &Path) -> bool {
    matches!(bytes(path).strip_prefix(bytes(root)), Some([] | [b'/', ..]))
}

impl Paths {
    pub fn everywhere() -> Self {
        Self(vec![("/".into(), Access::Write)])
    }

    pub fn access(&self, path: &Path) -> Access {
        let path = tidy(path);
        let covering = self.0.iter().filter(|(root, _)| covers(root, &path));
        covering.max_by_key(|(root, _)| bytes(root).len()).map_or(Access::Read, |(_, access)| *access)
    }

    /// Gives `path` at least `access`. What is listed below it stays as it is.
    pub fn raise(&mut self, path: &Path, access: Access) {
        let path = &tidy(path);
        self.set(path, access.max(self.access(path)));
    }

    /// Gives `path`, and all that is listed below it, at most `access`.
    pub fn lower(&mut self, path: &Path, access: Access) {
        let path = &tidy(path);
        self.set(path, access.min(self.access(path)));
        for (_, own) in self.0.iter_mut().filter(|(listed, _)| covers(path, listed)) {
            *own = access.min(*own);
        }
    }

    /// What both allow.
    pub fn within(&self, other: &Paths) -> Paths {
        let mut both = Paths::default();
        for (path, _) in self.0.iter().chain(&other.0) {
            both.set(path, self.access(path).min(other.access(path)));
        }
        both
    }

    /// The entries that differ from what surrounds them, each after those above it.
    pub fn boundaries(&self) -> Vec<(&Path, Access)> {
        let mut found: Vec<_> = self.0.iter().map(|(path, access)| (path.as_path(), *access)).collect();
        found.sort();
        let mut above: Vec<(&Path, Access)> = Vec::new();
        found.retain(|&(path, access)| {
            while above.pop_if(|(root, _)| !covers(root, path)).is_some() {}
            let around = above.last().map_or(Access::Read, |(_, access)| *access);
            above.push((path, access));
            access != around
        });
        found
    }

    fn set(&mut self, path: &Path, access: Access) {
        match self.0.iter_mut().find(|(listed, _)| bytes(listed) == bytes(path)) {
            Some((_, own)) => *own = access,
            None => self.0.push((path.to_owned(), access)),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_boundary_is_an_entry_whose_access_is_not_its_parents() {
        // By their bytes, `/a-b` would sort between `/a` and what is in it.
        let listed = ["/a/b/c/d", "/a-b", "/a/", "/", "/a/b", "/a/c"].map(Path::new);
        let kinds = [None, Some(Access::Hidden), Some(Access::Read), Some(Access::Write)];
        for choice in 0..kinds.len().pow(6) {
            let entry = |index: usize| Some((listed[index].to_owned(), kinds[(choice >> (2 * index)) & 3]?));
            let paths = Paths((0..listed.len()).filter_map(entry).collect());
            let around = |path: &Path| path.parent().map_or(Access::Read, |parent| paths.access(parent));
            let mut expected: Vec<_> = paths.0.iter().map(|(path, access)| (&**path, *access)).collect();
            expected.retain(|(path, access)| *access != around(path));
            expected.sort();
            assert_eq!(paths.boundaries(), expected);
        }
    }
}
