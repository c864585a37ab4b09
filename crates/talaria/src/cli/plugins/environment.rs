//! Virtual environments, and the programs that fill them.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use talaria_plugins::Setup;
use talaria_plugins::discovery::{self, Found};
use talaria_protocol::text;
use tokio::process::Command;

const SEARCH_PATH: &str = "import json, sys; print(json.dumps(sys.path[1:]))";
/// Before 3.11, only pip has a reader of TOML.
const READ_PROJECT: &str = "import json, sys
try: import tomllib
except ImportError: from pip._vendor import tomli as tomllib
all = tomllib.loads(open(sys.argv[1], encoding='utf-8-sig').read())
own = all.get('project', {})
print(json.dumps([own.get('name') or all.get('tool', {}).get('poetry', {}).get('name'), own.get('dependencies', [])]))";
const PATIENCE: Duration = Duration::from_secs(20);

/// The plugins that the owner's Python has. With no Python there are none.
pub async fn entry_points(setup: &Setup) -> Vec<Found> {
    let mut command = Command::new(setup.settings.python());
    // Not the current folder, whose `json.py` would be run.
    let asking = tokio::time::timeout(PATIENCE, run(command.args(["-c", SEARCH_PATH]).current_dir("/")));
    let printed = asking.await.ok().and_then(Result::ok).unwrap_or_default();
    let sites: Vec<PathBuf> = serde_json::from_slice(&printed).unwrap_or_default();
    sites.iter().flat_map(|site| discovery::in_site(site)).collect()
}

/// The name and the dependencies in a folder's `pyproject.toml`, if it has one.
pub async fn project(setup: &Setup, folder: &Path) -> Result<(Option<String>, Vec<String>)> {
    let (file, mut command) = (folder.join("pyproject.toml"), Command::new(setup.settings.python()));
    if !file.is_file() {
        return Ok(Default::default());
    }
    let printed = run(command.args(["-c", READ_PROJECT]).arg(&file).current_dir("/")).await;
    printed
        .and_then(|printed| Ok(serde_json::from_slice(&printed)?))
        .context("cannot read its pyproject.toml")
}

/// Makes `place` an environment with what pip installs for `wanted`, and has `check` look at it. If any of
/// that fails, what was there before is put back.
pub async fn fill<T>(
    setup: &Setup,
    place: &Path,
    wanted: &[&OsStr],
    check: impl FnOnce() -> Result<T>,
) -> Result<T> {
    let all = place.parent().unwrap_or(place);
    std::fs::create_dir_all(all).with_context(|| format!("cannot create {}", all.display()))?;
    // An environment cannot be moved once it is made, so it is the old one that stands aside.
    let aside = tempfile::tempdir_in(all)?;
    let old = aside.path().join("old");
    if place.exists() {
        std::fs::rename(place, &old)?;
    }
    let made = async {
        let python = setup.settings.python();
        run(Command::new(python).args(["-m", "venv"]).arg(place).current_dir(all)).await.with_context(|| {
            format!("{python} cannot make a virtual environment; install Python 3.10 or later with its `venv` module")
        })?;
        let pip = ["-m", "pip", "install", "--quiet", "--no-input", "--disable-pip-version-check"];
        run(Command::new(place.join("bin/python")).args(pip).args(wanted).current_dir(all))
            .await
            .context("pip failed")?;
        check()
    };
    made.await.inspect_err(|_| {
        let _ = std::fs::remove_dir_all(place);
        let _ = std::fs::rename(&old, place);
    })
}

/// What it printed.
pub async fn run(command: &mut Command) -> Result<Vec<u8>> {
    let program = command.as_std().get_program().to_string_lossy().into_owned();
    let ran = command.stdin(Stdio::null()).kill_on_drop(true).output().await;
    let ran = ran.with_context(|| format!("cannot run {program}"))?;
    let said = String::from_utf8_lossy(if ran.stderr.is_empty() { &ran.stdout } else { &ran.stderr });
    ensure!(ran.status.success(), "{}", text::tail(said.trim(), 1500));
    Ok(ran.stdout)
}
