//! Tells from the files around the program which package manager, if any, installed it.

use std::path::{Path, PathBuf};

use talaria_protocol::text;

use crate::home::read_text;

/// A packager's file below the prefix: who installed it, how to update and how to remove it, a line each.
const MARKER: &str = "share/talaria/managed-by";
const SYSTEM_FOLDERS: &[&str] =
    &["/usr/bin", "/usr/sbin", "/usr/lib", "/usr/libexec", "/bin", "/nix/store", "/gnu/store", "/snap"];

pub struct Manager {
    pub name: String,
    /// Each completes a sentence that begins "To update it,".
    pub to_update: String,
    pub to_remove: String,
}

impl Manager {
    /// `program` has no link in its path.
    pub fn of(program: &Path) -> Option<Self> {
        let folder = program.parent()?;
        let prefix = folder.parent().unwrap_or(folder);
        if let Some(marker) = read(&prefix.join(MARKER)) {
            let mut lines =
                marker.lines().map(|line| text::preview(line, 300)).filter(|line| !line.is_empty());
            let mut line = |usual: &str| lines.next().unwrap_or_else(|| usual.to_owned());
            return Some(Self {
                name: line("a package manager"),
                to_update: line("use that"),
                to_remove: line("use that"),
            });
        }
        if program.iter().any(|part| part == "Cellar") {
            return Some(Self::run("Homebrew", "brew upgrade talaria", "brew uninstall talaria"));
        }
        if folder.join(".fingerprint").is_dir() {
            let to_update = "pull the checkout and build again".to_owned();
            return Some(Self {
                name: "a build from source".into(),
                to_update,
                to_remove: "run `cargo clean`".into(),
            });
        }
        let of_system = || {
            let cure = "use your system's package manager".to_owned();
            let is_in = SYSTEM_FOLDERS.iter().any(|folder| program.starts_with(folder));
            is_in.then(|| Self { name: "your distribution".into(), to_update: cure.clone(), to_remove: cure })
        };
        Self::cargo(prefix).or_else(|| Self::python(prefix)).or_else(of_system)
    }

    /// Its list has lines such as `"talaria 0.1.0 (git+URL#COMMIT)" = ["talaria"]`.
    fn cargo(prefix: &Path) -> Option<Self> {
        let list = read(&prefix.join(".crates.toml"))?;
        let line = list.lines().find(|line| line.starts_with("\"talaria "))?;
        let source =
            line.split_once('(').and_then(|(_, rest)| rest.rsplit_once(')')).map_or("", |(source, _)| source);
        let from = match source.split_once('+') {
            Some(("git", url)) => format!("--git {} talaria", url.split(['#', '?']).next().unwrap_or(url)),
            Some(("path", url)) => format!("--path {}", url.trim_start_matches("file://")),
            _ => "talaria".to_owned(),
        };
        Some(Self::run("cargo", &format!("cargo install --locked {from}"), "cargo uninstall talaria"))
    }

    /// The advice names a wheel and no index, where the name may be someone else's.
    fn python(prefix: &Path) -> Option<Self> {
        let pythons = ["lib", "lib64"].into_iter().flat_map(|lib| named(&prefix.join(lib), "python"));
        let mut sites =
            pythons.flat_map(|python| ["site-packages", "dist-packages"].map(|site| python.join(site)));
        let record = sites.find_map(|site| named(&site, "talaria_agent-").pop())?;
        let (tool, again) = match read(&record.join("INSTALLER")).as_deref().map(str::trim) {
            _ if prefix.join("pipx_metadata.json").exists() => ("pipx", "--force"),
            _ if prefix.join("uv-receipt.toml").exists() => ("uv tool", "--force"),
            Some("uv") => ("uv pip", "--upgrade"),
            Some("pip") | None => ("pip", "--upgrade"),
            Some(other) => {
                let (name, cure) = (text::preview(other, 40), "use that".to_owned());
                return Some(Self { name, to_update: cure.clone(), to_remove: cure });
            }
        };
        Some(Self::run(
            tool,
            &format!("{tool} install {again} NEW_WHEEL"),
            &format!("{tool} uninstall talaria-agent"),
        ))
    }

    fn run(name: &str, update: &str, remove: &str) -> Self {
        Self {
            name: name.to_owned(),
            to_update: format!("run `{update}`"),
            to_remove: format!("run `{remove}`"),
        }
    }
}

fn read(path: &Path) -> Option<String> {
    read_text(path).ok()?
}

/// What is in `folder` with a name that begins so.
fn named(folder: &Path, start: &str) -> Vec<PathBuf> {
    let entries = folder.read_dir().into_iter().flatten().flatten();
    entries
        .filter(|entry| entry.file_name().to_string_lossy().starts_with(start))
        .map(|entry| entry.path())
        .collect()
}
