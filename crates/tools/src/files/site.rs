//! Where a call works: its files, folder and limits. Failures of the disk become errors that say
//! what to do next.

use std::io::{self, BufRead, BufReader, ErrorKind, Read};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use talaria_protocol::files::{Files, Kind, Stat};
use talaria_protocol::{CancellationToken, ToolCx, ToolError, text};

use super::fence::Fenced;
use super::{Result, Settings};

const MAX_PATH: usize = 1024;
/// How many of a folder's names are compared with a missing one.
const MAX_NEIGHBOURS: usize = 5000;

#[derive(Clone)]
pub(super) struct Site {
    pub files: Fenced,
    pub settings: Settings,
    pub cwd: PathBuf,
    /// Bytes that a result may take.
    pub limit: usize,
    pub stop: CancellationToken,
}

impl Site {
    pub fn new(files: Arc<dyn Files>, settings: Settings, cx: &ToolCx) -> Result<Self> {
        let files = files.for_call(cx).unwrap_or(files);
        let cwd = files.resolve(&cx.state.cwd, Path::new(".")).map_err(|error| {
            ToolError::new(format!("cannot use the working folder {}: {error}", cx.state.cwd.display()))
        })?;
        let files =
            Fenced { files, paths: Arc::new(cx.bounds.paths.clone()), rehearsal: false, witness: None };
        Ok(Self { files, settings, cwd, limit: cx.output_limit, stop: cx.stop.clone() })
    }

    pub fn resolve(&self, path: &str) -> Result<PathBuf> {
        if path.is_empty() || path.len() > MAX_PATH || path.contains(['\0', '\n']) {
            let path = text::preview(path, 80);
            return Err(ToolError::new(format!(
                "`{path}` is not a path; give one line of 1 to {MAX_PATH} bytes"
            )));
        }
        self.files
            .resolve(&self.cwd, Path::new(path))
            .map_err(|error| self.failed("resolve", path.as_ref(), error))
    }

    /// Resolves the path of a file that may be created.
    pub fn resolve_file(&self, path: &str) -> Result<PathBuf> {
        if path.ends_with('/') {
            return Err(ToolError::new(format!("{path} names a folder; add the file's name")));
        }
        self.resolve(path)
    }

    /// Resolves all but the last name, so that a symlink stands for itself.
    pub fn resolve_name(&self, path: &str) -> Result<PathBuf> {
        match path.rsplit_once('/').unwrap_or((".", path)) {
            (_, "" | "." | "..") => self.resolve_file(path),
            (folder, name) => Ok(self.resolve(&format!("{folder}/"))?.join(name)),
        }
    }

    /// The shortest spelling of `path` that leads back to it.
    pub fn show(&self, path: &Path) -> String {
        match path.strip_prefix(&self.cwd) {
            Ok(rest) if rest.as_os_str().is_empty() => ".".to_owned(),
            Ok(rest) if rest.starts_with("~") => format!("./{}", rest.display()),
            Ok(rest) => rest.display().to_string(),
            Err(_) => path.display().to_string(),
        }
    }

    pub fn failed(&self, verb: &str, path: &Path, error: io::Error) -> ToolError {
        ToolError::new(format!("cannot {verb} {}: {error}", self.show(path)))
    }

    pub fn check_stop(&self) -> Result<()> {
        if self.stop.is_cancelled() {
            Err(ToolError::new("stopped before anything was changed"))
        } else {
            Ok(())
        }
    }

    /// `None` if nothing is there.
    pub fn stat(&self, path: &Path) -> Result<Option<Stat>> {
        match self.files.stat(path) {
            Ok(stat) => Ok(Some(stat)),
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
            Err(error) => Err(self.failed("reach", path, error)),
        }
    }

    /// The size of `path`, which must be a regular file.
    pub fn file_size(&self, path: &Path) -> Result<u64> {
        let stat = self.stat(path)?.ok_or_else(|| self.missing(path))?;
        let what = match stat.kind {
            Kind::File => return Ok(stat.size),
            Kind::Folder => r#"a folder; list it with search_files(target="files", pattern="*")"#,
            Kind::Symlink => "a symlink; name the file that it leads to, or use a command",
            Kind::Special => "a pipe, socket or device, not a regular file; use a command with a timeout",
        };
        Err(ToolError::new(format!("{} is {what}", self.show(path))))
    }

    pub fn check_writable(&self, path: &Path) -> Result<()> {
        self.files.check_writable(path).map_err(|error| self.failed("change", path, error))
    }

    /// Says that `path` is not there, and what is there with a name like its first missing part.
    pub fn missing(&self, path: &Path) -> ToolError {
        let absent =
            path.ancestors().take_while(|part| self.files.stat(part).is_err()).last().unwrap_or(path);
        let name = |path: &Path| path.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
        let wanted = name(absent);
        let stem = |name: &str| Path::new(name).file_stem().map(ToOwned::to_owned);
        let neighbours =
            absent.parent().and_then(|folder| self.files.list(folder).ok()).into_iter().flatten();
        let mut near: Vec<(f64, String)> = neighbours
            .take(MAX_NEIGHBOURS)
            .flatten()
            .filter_map(|(other, _)| {
                let other_name = name(&other);
                let score = strsim::normalized_damerau_levenshtein(&wanted, &other_name);
                (score >= 0.65 || stem(&wanted) == stem(&other_name)).then(|| (score, self.show(&other)))
            })
            .collect();
        near.sort_by(|a, b| b.0.total_cmp(&a.0).then_with(|| a.1.cmp(&b.1)));
        let near: Vec<_> = near.into_iter().take(3).map(|(_, name)| name).collect();
        let cure = match near.as_slice() {
            [] => r#"look for it with search_files(target="files")"#.to_owned(),
            names => format!("similar names: {}", names.join(", ")),
        };
        ToolError::new(format!("{} does not exist; {cure}", path.display()))
    }

    /// A file's bytes without its BOM, and as UTF-8 if the BOM says UTF-16. Reads fail once the call is stopped.
    pub fn open_text(&self, path: &Path) -> io::Result<impl BufRead + use<>> {
        let file = Stoppable { file: self.files.open(path)?, stop: self.stop.clone() };
        let text =
            encoding_rs_io::DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(file);
        Ok(BufReader::with_capacity(64 * 1024, text))
    }
}

struct Stoppable {
    file: Box<dyn Read + Send>,
    stop: CancellationToken,
}

impl Read for Stoppable {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.stop.is_cancelled() { Err(io::Error::other("stopped")) } else { self.file.read(buffer) }
    }
}
