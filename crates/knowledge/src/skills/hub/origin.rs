//! Tells from what a person typed where a skill is to come from, and fetches it.

use std::path::{Path, PathBuf};
use std::time::Duration;

use talaria_net::{Http, Method, Url};
use talaria_protocol::text;

use super::git;
use super::unpack::{MAX_BYTES, Unpacker, too_large};
use crate::files::{self, failure};
use crate::skills::{Catalogue, Skill, contents};

const DOWNLOADS: [&str; 6] = [".zip", ".skill", ".tar", ".tar.gz", ".tgz", ".md"];
const PATIENCE: Duration = Duration::from_secs(300);

#[derive(Debug, Clone, PartialEq)]
pub enum Origin {
    /// A folder or a file.
    Local(PathBuf),
    Download(Url),
    Git {
        url: String,
        revision: Option<String>,
        path: String,
    },
}

/// A source's files, in a folder that goes with this.
pub struct Fetched {
    pub catalogue: Catalogue,
    pub commit: Option<String>,
    pub(super) root: PathBuf,
    unfit: Vec<PathBuf>,
    _scratch: tempfile::TempDir,
}

impl Origin {
    /// `None` for a bare name.
    pub fn parse(typed: &str, github: &str) -> Option<Self> {
        let typed = typed.trim();
        if let Ok(path) = Path::new(typed).canonicalize() {
            return Some(Origin::Local(path));
        }
        if typed.starts_with(['/', '.', '~']) || (is_download(typed) && !typed.contains('/')) {
            return Some(Origin::Local(typed.into()));
        }
        let url = Url::parse(typed).ok().filter(|url| ["http", "https"].contains(&url.scheme()));
        let github = github.trim_end_matches('/');
        let page = [github, "https://github.com", "github.com"]
            .iter()
            .find_map(|base| typed.strip_prefix(base)?.strip_prefix('/'));
        let is_page = page.is_some_and(|page| !is_download(page) || page.contains("/blob/"));
        if let Some(url) = url.filter(|url| is_download(url.path()) && !is_page) {
            return Some(Origin::Download(url));
        }
        if page.is_none() && typed.contains(':') {
            let (url, revision) = split(typed, &['#']);
            return Some(Origin::Git { url: url.to_owned(), revision, path: String::new() });
        }
        let (place, revision) = split(page.unwrap_or(typed), &['@', '#']);
        let parts: Vec<&str> =
            place.trim_end_matches(contents::MAIN).split('/').filter(|part| !part.is_empty()).collect();
        let [owner, repository, rest @ ..] = parts.as_slice() else { return None };
        let (revision, path) = match rest {
            ["tree" | "blob", revision, path @ ..] if page.is_some() => (Some((*revision).to_owned()), path),
            path => (revision, path),
        };
        Some(Origin::Git { url: format!("{github}/{owner}/{repository}"), revision, path: path.join("/") })
    }

    pub fn kind(&self) -> &'static str {
        match self {
            Origin::Local(_) => "local",
            Origin::Download(_) => "url",
            Origin::Git { .. } => "git",
        }
    }

    pub async fn fetch(&self, http: &Http) -> Result<Fetched, String> {
        let scratch = super::scratch()?;
        // A skill at the top of its source takes its name from here, if it gives none.
        let root = scratch.path().join(self.stem());
        std::fs::create_dir(&root).map_err(|error| failure("create", &root, error))?;
        let (mut unpacker, mut commit, mut inner) = (Unpacker::new(&root), None, root.clone());
        match self {
            Origin::Local(path) if path.is_dir() => unpacker.folder(path)?,
            Origin::Local(path) if path.ends_with(contents::MAIN) => {
                unpacker.folder(path.parent().unwrap_or(path))?
            }
            Origin::Local(path) => match path.metadata().map_err(|error| failure("read", path, error))? {
                about if !about.is_file() => return Err("it is neither a file nor a folder".to_owned()),
                about if about.len() > MAX_BYTES => return Err(too_large()),
                _ => unpacker.bytes(&std::fs::read(path).map_err(|error| failure("read", path, error))?)?,
            },
            Origin::Download(url) => unpacker.bytes(&download(http, url).await?)?,
            Origin::Git { url, revision, path } => {
                if !path.is_empty() {
                    inner = root.join(files::relative(path)?);
                }
                let (found, tar) = git::export(url, revision.as_deref().unwrap_or("HEAD"), path).await?;
                unpacker.tar(tar.as_slice())?;
                commit = Some(found);
            }
        }
        let catalogue = match self {
            // Directories of skills write `OWNER/REPO/NAME`, wherever in the repository it is.
            Origin::Git { path, .. } if !inner.is_dir() => {
                let named = Catalogue::of_folder(&root).find(path).and_then(|skill| skill.folder.clone());
                Catalogue::of_folder(&named.ok_or_else(|| format!("it has no folder or skill `{path}`"))?)
            }
            _ => Catalogue::of_folder(&inner),
        };
        Ok(Fetched { catalogue, commit, root, unfit: unpacker.unfit, _scratch: scratch })
    }

    fn stem(&self) -> String {
        let whole = match self {
            Origin::Local(path) => path.to_string_lossy().into_owned(),
            Origin::Download(url) => url.path().to_owned(),
            Origin::Git { url, .. } => url.clone(),
        };
        let last = whole.trim_end_matches(contents::MAIN).rsplit(['/', ':']).find(|part| !part.is_empty());
        let stem = last.and_then(|last| last.split('.').next()).filter(|stem| !stem.is_empty());
        text::head(stem.unwrap_or("skill"), 64).to_owned()
    }
}

impl Fetched {
    /// The skill of that name, or the only one.
    pub fn pick(&self, name: Option<&str>) -> Result<&Skill, String> {
        let all: Vec<&Skill> = self.catalogue.skills().collect();
        let names = || {
            text::preview(&all.iter().map(|skill| skill.name.as_str()).collect::<Vec<_>>().join(", "), 2_000)
        };
        let skill = match (name, all.as_slice(), self.catalogue.problems.first()) {
            (_, [], Some(problem)) => {
                let path = problem.path.strip_prefix(&self.root).unwrap_or(&problem.path);
                return Err(failure("read", path, &problem.cause));
            }
            (_, [], None) => return Err("it holds no SKILL.md".to_owned()),
            (None, [only], _) => only,
            (None, ..) => return Err(format!("it holds several skills; choose with --name: {}", names())),
            (Some(name), ..) => self
                .catalogue
                .find(name)
                .ok_or_else(|| format!("it has no skill `{name}`, only {}", names()))?,
        };
        let is_its = |name: &&PathBuf| {
            skill.folder.as_ref().is_some_and(|folder| self.root.join(name).starts_with(folder))
        };
        match self.unfit.iter().find(is_its) {
            Some(link) => {
                Err(format!("{} is a link or a device; only plain files are installed", link.display()))
            }
            None => Ok(skill),
        }
    }
}

fn is_download(path: &str) -> bool {
    DOWNLOADS.iter().any(|ending| path.to_lowercase().ends_with(ending))
}

fn split<'a>(typed: &'a str, marks: &[char]) -> (&'a str, Option<String>) {
    let (place, revision) = typed.rsplit_once(marks).unwrap_or((typed, ""));
    (place, Some(revision.to_owned()).filter(|revision| !revision.is_empty()))
}

async fn download(http: &Http, url: &Url) -> Result<Vec<u8>, String> {
    let get = async {
        let response = http.request(Method::GET, url.clone())?.timeout(PATIENCE).send().await?;
        match response.status() {
            status if status.is_success() => {
                talaria_net::read_body(response, MAX_BYTES as usize).await.map(Ok)
            }
            status => Ok(Err(format!("the server answered {status}; check the address"))),
        }
    };
    get.await.map_err(|error: talaria_net::NetError| error.to_string())?
}
