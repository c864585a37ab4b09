//! Runs a job's script: with the owner's rights, or within the job's bounds.

use std::path::PathBuf;
use std::time::Duration;

use talaria_protocol::processes::{Launch, Process, Stdin, Step};
use talaria_protocol::{Bounds, Confinement, Door, Right, ToolCx, text};

use super::{Runner, Setback, outage};
use crate::Job;
use crate::records::{Cause, Run, Status};
use crate::script::{Script, quote};
use crate::streams::{ERROR_BYTES, Ended, Streams};

const MAX_OUTPUT_BYTES: usize = 1_000_000;

impl Runner {
    /// What the script printed.
    pub(super) async fn run_script(
        &self,
        job: &Job,
        run: &mut Run,
        script: &Script,
        door: &Door,
    ) -> Result<String, Setback> {
        let (jobs, ground) = (&self.jobs, &self.jobs.ground);
        let command = &script.command;
        let grants = [&door.grants[..], &script.rights].concat();
        let is_online =
            grants.iter().any(|right| matches!(right, Right::Host(_) | Right::Network | Right::Unconfined));
        let bounds = match script.confined {
            true => self.sessions.bounds(&Door { grants, ..door.clone() }).map_err(Setback::Failed)?,
            false => Bounds::none(),
        };
        let machine = jobs.site.processes(script.confined).map_err(Setback::Failed)?;
        let contexts = self.contexts(job).map_err(Setback::Stuck)?;
        let can_fetch = !script.confined || is_online || ground.allows_hosts || !machine.watches(&bounds);
        let fetched = can_fetch.then(|| format!("the script {}", script.name));
        run.outside =
            run.outside.take().or(fetched).or(contexts.iter().find_map(|note| note.outside.clone()));

        let contexts: Vec<&str> = contexts.iter().map(|note| note.text.as_str()).collect();
        let home = ground.home.to_string_lossy();
        let file = if let Cause::File { path } = &run.cause { path.as_str() } else { "" };
        let variables = [
            ("HERMES_HOME", &*home),
            ("TALARIA_HOME", &*home),
            ("TALARIA_JOB", &job.id),
            ("TALARIA_RUN", &run.key),
            ("TALARIA_FILE", file),
            ("TALARIA_CONTEXT", &contexts.join("\n\n")),
        ];
        let exports = variables.map(|(name, value)| format!("{name}={}", quote(value))).join(" ");
        let (streams, input) = (Streams::new(), run.payload.as_deref().unwrap_or_default());
        let wrapper = format!("export {exports}\n{}", streams.around(command, input));
        let beside = script.folder.as_deref().filter(|_| job.workdir.is_none() && !script.confined);
        let launch = Launch {
            script: wrapper,
            cwd: beside.unwrap_or(&door.workspace).to_owned(),
            stdin: Stdin::Empty,
        };

        if let Some(gap) = machine.gap(&bounds).filter(|_| bounds.confinement == Confinement::Strict) {
            return Err(Setback::Failed(format!(
                "the script {gap}; to run it all the same, grant the job `unconfined`"
            )));
        }
        let cx = ToolCx { bounds, ..ToolCx::new(run.key.clone(), door.workspace.clone(), PathBuf::new(), 0) };
        let processes = machine.for_call(&cx).unwrap_or_else(|| machine.clone());
        if self.halt.is_cancelled() {
            return Err(Setback::Halted);
        }
        run.status = Status::Running;
        jobs.records.save(run).await.map_err(Setback::Stuck)?;
        let process = processes.start(launch, &cx.bounds).await.map_err(|error| match error.kind() {
            std::io::ErrorKind::NotConnected => Setback::Outage(error.to_string()),
            _ => Setback::Failed(format!("cannot start {}: {error}", script.name)),
        })?;
        let seconds = job.timeout_seconds.unwrap_or(ground.settings.script_timeout_seconds).get();
        let ended = tokio::select! {
            ended = tokio::time::timeout(Duration::from_secs(seconds), collect(&*process)) => ended.unwrap_or_else(|_| {
                Err(Setback::Failed(format!("{} was stopped after {seconds} s; raise the job's timeout if it needs more", script.name)))
            }),
            () = self.halt.cancelled() => Err(Setback::CutShort),
        };
        tokio::join!(process.kill(), async {
            while ended.is_err() && matches!(process.next().await, Ok(Step::Output(_))) {}
        });

        let Ended { printed, errors, code } = streams.read(&ended?).ok_or(Setback::CutShort)?;
        let (printed, errors) = (jobs.site.mask(&printed), jobs.site.mask(&errors));
        if code == 0 {
            return Ok(printed);
        }
        let said = if errors.is_empty() { text::tail(&printed, ERROR_BYTES) } else { &errors };
        let lines = [format!("{} ended with status {code}", script.name), said.to_owned()];
        let mut lines: Vec<String> =
            lines.into_iter().chain(process.refusals()).filter(|line| !line.is_empty()).collect();
        let has_lost_route =
            jobs.records.standing(&job.id).map_err(Setback::Stuck)?.had_route && !jobs.site.has_route();
        if has_lost_route || outage::speaks_of_one(said) || outage::is_meant_by(code, &script.text) {
            return Err(Setback::Outage(lines.join("\n")));
        }
        lines.extend(
            script
                .confined
                .then(|| "It ran in the sandbox, where hosts, secrets and folders need grants.".to_owned()),
        );
        Err(Setback::Failed(lines.join("\n")))
    }
}

async fn collect(process: &dyn Process) -> Result<Vec<u8>, Setback> {
    let mut output = Vec::new();
    loop {
        match process.next().await.map_err(|_| Setback::CutShort)? {
            Step::Exited(_) => return Ok(output),
            Step::Output(bytes) => output.extend(bytes),
        }
        // The script goes on with its work. The start is kept, and the end, which says how it went.
        if output.len() > MAX_OUTPUT_BYTES {
            let middle = MAX_OUTPUT_BYTES / 4..output.len() - MAX_OUTPUT_BYTES / 4;
            output.splice(middle, *b"\n[the middle is left out]\n");
        }
    }
}
