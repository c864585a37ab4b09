//! `talaria skills run`: a skill's script, as the tool `skill_run` runs it.

use std::io::{self, IsTerminal, Write};
use std::os::unix::process::CommandExt;
use std::process::ExitCode;

use anyhow::{Context, Error, Result, bail, ensure};
use talaria_host::remote::Backend;
use talaria_knowledge::skills::{Script, Settings, Setup, Skills};
use talaria_protocol::processes::{Launch, Process, Stdin, Step};
use talaria_protocol::{Right, Sessions};
use tokio::io::AsyncReadExt;

use super::{Shelf, output};
use crate::cli::terms::Terms;
use crate::features::skills::{FOLDERS_VARIABLE, secrets_for};
use crate::home::Home;
use crate::{backend, rules, wiring};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    terms: Terms,
    name: String,
    /// A file of the skill, and then the script's own arguments
    #[arg(value_name = "SCRIPT", required = true, trailing_var_arg = true, allow_hyphen_values = true)]
    words: Vec<String>,
}

impl Args {
    fn script(&self, skills: &Skills) -> Result<Script> {
        let (catalogue, (file, arguments)) =
            (skills.catalogue(), self.words.split_first().context("name a script")?);
        let skill = skills.named(&catalogue, &self.name, "cli").map_err(Error::msg)?;
        skills.script(skill, file, arguments).map_err(Error::msg)
    }
}

pub async fn run(Shelf { skills, loaded }: &Shelf, args: Args) -> Result<ExitCode> {
    let terminal = &loaded.config.terminal;
    ensure!(terminal.backend == Backend::Local, "skills' scripts run only where `terminal.backend` is local");
    let script = args.script(skills)?;
    let is_against = |rule: &&String| {
        let lines = [script.line.clone(), script.words.join(" ")];
        rules::settings::parse(rule)
            .is_ok_and(|rule| lines.iter().any(|line| talaria_core::restricts_command(&rule, line)))
    };
    if let Some(rule) = loaded.config.approvals.deny.iter().find(is_against) {
        bail!("the script matches your deny rule `{rule}`");
    }
    let mut door = args.terms.door(backend::workspace(terminal)?)?;
    // As in a chat that has read no outside text.
    door.grants.push(Right::Host("*".to_owned()));
    door.grants.extend(secrets_for(loaded, &script).into_iter().map(Right::Secret));
    let bounds = wiring::agent(loaded, wiring::kit(loaded)?)?.bounds(&door).map_err(Error::msg)?;

    let stdin = if io::stdin().is_terminal() { Stdin::Empty } else { Stdin::Pipe };
    let launch = Launch { script: script.command().map_err(Error::msg)?, cwd: door.workspace, stdin };
    let (processes, _) = backend::pick(loaded)?;
    let process = processes.start(launch, &bounds).await.context("cannot start the script")?;
    let code = tokio::select! {
        code = relay(&*process) => code?,
        // A script need not read its input, so only a failure to read ours ends it early.
        Err(error) = feed(&*process), if stdin == Stdin::Pipe => return Err(error).context("cannot read stdin"),
    };
    process.refusals().iter().filter(|_| code != 0).for_each(|refusal| output::warning(refusal));
    Ok(ExitCode::from(u8::try_from(code).unwrap_or(1)))
}

async fn relay(process: &dyn Process) -> io::Result<i32> {
    loop {
        match process.next().await? {
            Step::Output(bytes) => match io::stdout().write_all(&bytes).and_then(|()| io::stdout().flush()) {
                Err(error) if error.kind() == io::ErrorKind::BrokenPipe => return Ok(0),
                written => written?,
            },
            Step::Exited(exit) => return Ok(exit.code),
        }
    }
}

async fn feed(process: &dyn Process) -> io::Result<()> {
    let (mut stdin, mut buffer) = (tokio::io::stdin(), vec![0; 64 << 10]);
    while let length @ 1.. = stdin.read(&mut buffer).await? {
        if process.write(buffer[..length].to_vec()).await.is_err() {
            return Ok(());
        }
    }
    process.close_input().await.or(Ok(()))
}

/// Becomes the script, which keeps the bounds and secrets of the command that it is part of.
pub fn within_a_command(home: &Home, args: Args) -> Error {
    let folders = std::env::var_os(FOLDERS_VARIABLE).unwrap_or_default();
    let folders = std::env::split_paths(&folders).map(|folder| folder.to_string_lossy().into_owned());
    let settings = Settings {
        external_dirs: folders.filter(|folder| !folder.is_empty()).collect(),
        ..Settings::default()
    };
    match args.script(&Skills::new(Setup { settings, ..Setup::new(home.path.clone()) })) {
        Ok(Script { words, variables, .. }) => {
            let error = std::process::Command::new(&words[0]).args(&words[1..]).envs(variables).exec();
            Error::new(error).context(format!("cannot run {}", words[0]))
        }
        Err(error) => error,
    }
}
