//! The `terminal` tool: works out what one command would do, and `run` does it.
//!
//! Only the working directory is carried from call to call, and only by a command that was declared
//! opaque, since the others run side by side.

use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;
use talaria_protocol::processes::{Launch, Stdin};
use talaria_protocol::{
    Action, Confinement, Effect, Right, Tool, ToolCx, ToolError, ToolSchema, ToolSpec, parse_arguments, text,
};

use super::run::Run;
use super::shell::{self, Touch};
use super::{Shared, check_length, check_timeout, watch};

/// Run a shell command. The working directory is kept between calls; variables are not.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Arguments {
    command: String,
    /// Return at once; manage it with the `process` tool. Use for servers and long jobs.
    background: Option<bool>,
    /// Seconds until it is killed.
    timeout: Option<f64>,
    /// Folder for this call only.
    workdir: Option<String>,
    /// Give it a terminal, for interactive programs.
    pty: Option<bool>,
    /// Background: tell me when it exits.
    notify_on_complete: Option<bool>,
    /// Background: tell me when output contains one of these texts.
    watch_patterns: Option<Vec<String>>,
    /// Only after the sandbox blocked it, ask the user for: read:PATH, write:PATH, host:NAME, secret:NAME, network.
    access: Option<Vec<String>>,
}

pub struct Terminal {
    spec: ToolSpec,
    shared: Arc<Shared>,
}

impl Terminal {
    pub(super) fn new(shared: Arc<Shared>) -> Self {
        Self { spec: super::spec(ToolSchema::of::<Arguments>("terminal"), true), shared }
    }

    fn is_folder(&self, path: &Path, cx: &ToolCx) -> Result<bool, ToolError> {
        match self.shared.processes(cx).is_folder(path) {
            Err(error) if error.kind() == ErrorKind::NotConnected => Err(ToolError::new(error.to_string())),
            found => Ok(found.unwrap_or(false)),
        }
    }

    /// The working directory, or the nearest folder above it if it has been deleted.
    fn surviving(&self, cx: &ToolCx) -> Result<PathBuf, ToolError> {
        for folder in cx.state.cwd.ancestors() {
            if self.is_folder(folder, cx)? {
                return Ok(folder.to_owned());
            }
        }
        Ok("/".into())
    }

    fn workdir(&self, given: &str, cx: &ToolCx) -> Result<PathBuf, ToolError> {
        let path = if Path::new(given).starts_with("~") { given.into() } else { cx.state.cwd.join(given) };
        let cause = match self.shared.processes(cx).resolve(&path) {
            Ok(folder) if self.is_folder(&folder, cx)? => return Ok(folder),
            Ok(_) => "there is no such folder".to_owned(),
            Err(error) => error.to_string(),
        };
        let path = text::preview(&path.to_string_lossy(), 300);
        Err(ToolError::new(format!("cannot use {path} as `workdir`: {cause}; create it, or name another")))
    }

    fn need(&self, asked: &str, cwd: &Path, cx: &ToolCx) -> Result<Right, ToolError> {
        let resolve = |path: PathBuf| {
            let path = if path.starts_with("~") { path } else { cwd.join(path) };
            self.shared
                .processes(cx)
                .resolve(&path)
                .map_err(|error| ToolError::new(format!("cannot use `{asked}` in `access`: {error}")))
        };
        match asked.parse().map_err(ToolError::new)? {
            Right::Read(path) => resolve(path).map(Right::Read),
            // The slash tells the sandbox to make a folder, should nothing be there yet.
            Right::Write(path) if asked.trim_end().ends_with('/') => {
                Ok(Right::Write(resolve(path)?.join("")))
            }
            Right::Write(path) => resolve(path).map(Right::Write),
            right @ (Right::Host(_) | Right::Secret(_) | Right::Network) => Ok(right),
            _ => Err(ToolError::new(
                "each item of `access` is read:PATH, write:PATH, host:NAME, secret:NAME or network",
            )),
        }
    }

    fn effect(&self, touch: Touch, cwd: &Path, cx: &ToolCx) -> Option<Effect> {
        let resolve = |path| self.shared.processes(cx).resolve(&cwd.join(path)).ok();
        match touch {
            Touch::Read(path) => Some(Effect::Read { path: resolve(path).unwrap_or_else(|| "/".into()) }),
            Touch::Write(path) => Some(Effect::Write { path: resolve(path)? }),
        }
    }
}

impl Tool for Terminal {
    fn spec(&self) -> &ToolSpec {
        &self.spec
    }

    fn prepare(&self, arguments: Value, cx: &ToolCx) -> Result<Box<dyn Action>, ToolError> {
        let arguments: Arguments = parse_arguments(arguments)?;
        let command = arguments.command;
        check_length("command", &command)?;
        if command.trim().is_empty() || command.contains('\0') {
            return Err(ToolError::new("`command` must hold a shell command, with no NUL character"));
        }
        let background = arguments.background == Some(true);
        let patterns = watch::check_patterns(arguments.watch_patterns.unwrap_or_default())?;
        if !background && !patterns.is_empty() {
            return Err(ToolError::new(
                "`watch_patterns` is for background commands; set `background` to true",
            ));
        }
        let workdir = arguments
            .workdir
            .filter(|given| !given.is_empty())
            .map(|given| self.workdir(&given, cx))
            .transpose()?;
        let kept = workdir.is_none();
        let cwd = workdir.map_or_else(|| self.surviving(cx), Ok)?;
        let lost = kept && cwd != cx.state.cwd;

        let verdict = shell::judge(&command, &self.shared.exists_in(&cwd, cx));
        if lost && !verdict.harms.is_empty() {
            let gone = cx.state.cwd.display();
            return Err(ToolError::new(format!(
                "the working directory {gone} no longer exists, so this destructive command was not run; give `workdir`"
            )));
        }
        let touched: Option<Vec<_>> = verdict
            .touches
            .filter(|_| !lost)
            .and_then(|all| all.into_iter().map(|touch| self.effect(touch, &cwd, cx)).collect());
        let opaque = touched.is_none();
        let access = arguments.access.unwrap_or_default();
        let needs = access.iter().map(|asked| self.need(asked, &cwd, cx)).collect::<Result<Vec<_>, _>>()?;
        // An approval is for a command in a folder. The folder leads, so that no cut or comment hides
        // it, and after a word that the shell reserves, so that no command can pass for such a summary.
        let summary = match !kept || ((!verdict.harms.is_empty() || !needs.is_empty()) && cwd != cx.workspace)
        {
            true => format!("in {}: {command}", cwd.display()),
            false => command.clone(),
        };
        let summary = match needs.iter().map(Right::to_string).collect::<Vec<_>>().join(", ") {
            rights if rights.is_empty() => summary,
            rights => format!("for {rights}; {summary}"),
        };
        let mut effects = vec![Effect::Run { command: command.clone(), opaque, parts: verdict.parts }];
        effects.extend(touched.into_iter().flatten());
        effects.extend(verdict.harms);
        effects.extend(needs.into_iter().map(|right| Effect::Need { reason: reason_for(&right), right }));
        if cx.bounds.confinement == Confinement::Strict {
            let gap = self.shared.processes(cx).gap(&cx.bounds);
            effects.extend(gap.map(|reason| Effect::Need { right: Right::Unconfined, reason }));
        }
        effects.dedup();

        let stdin = match (arguments.pty == Some(true), background) {
            (true, _) => Stdin::Terminal,
            (false, true) => Stdin::Pipe,
            (false, false) => Stdin::Empty,
        };
        Ok(Box::new(Run {
            shared: self.shared.clone(),
            launch: Launch { script: command, cwd, stdin },
            summary,
            effects,
            timeout: check_timeout(arguments.timeout)?,
            background,
            notify_on_complete: arguments.notify_on_complete == Some(true),
            patterns,
            reads: verdict.reads,
            downloads: verdict.downloads,
            may_move: kept && opaque,
            lost,
        }))
    }
}

fn reason_for(right: &Right) -> String {
    match right {
        Right::Read(path) => format!("asks to read {}", path.display()),
        Right::Write(path) => format!("asks to write to {}", path.display()),
        Right::Host(host) => format!("asks to reach {host}"),
        Right::Secret(name) => format!("asks for the secret {name}"),
        _ => "asks for this machine's own network and sockets, unwatched".to_owned(),
    }
}
