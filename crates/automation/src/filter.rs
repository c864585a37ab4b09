//! Runs the script of a webhook's route. Like a job's, it has the owner's rights, and so must be in `scripts`.

use std::time::Duration;

use talaria_protocol::Bounds;
use talaria_protocol::processes::{Launch, Process, Stdin, Step};

use crate::Jobs;
use crate::script::quote;
use crate::streams::{Ended, Streams};

const PATIENCE: Duration = Duration::from_secs(30);
const MAX_OUTPUT_BYTES: usize = 1_000_000;

impl Jobs {
    pub(crate) async fn filter(&self, name: &str, payload: &str) -> Result<Option<String>, String> {
        let (script, home) = (self.script_in_home(name, false)?, quote(&self.ground.home.to_string_lossy()));
        let script = script.ok_or_else(|| format!("there is no script `{name}` in the home's scripts"))?;
        let streams = Streams::new();
        let launch = Launch {
            script: format!(
                "export HERMES_HOME={home} TALARIA_HOME={home}\n{}",
                streams.around(&script.command, payload)
            ),
            cwd: script.folder.unwrap_or_default(),
            stdin: Stdin::Empty,
        };
        let machine = self.site.processes(false)?;
        let process = machine.start(launch, &Bounds::none()).await;
        let process = process.map_err(|error| format!("cannot start {name}: {error}"))?;
        let late = |_| Err(format!("it was stopped after {} s", PATIENCE.as_secs()));
        let output = tokio::time::timeout(PATIENCE, output_of(&*process)).await.unwrap_or_else(late);
        let ended = output.and_then(|output| streams.read(&output).ok_or("it was cut short".to_owned()));
        match ended.map_err(|cause| format!("the script {name} failed: {cause}"))? {
            Ended { code: 0, printed, .. } => Ok(Some(self.site.mask(&printed))),
            // Declined without a word, where a crash has one. Higher codes are the shell's.
            Ended { code: ..126, errors, .. } if errors.is_empty() => Ok(None),
            Ended { code, errors, .. } => {
                Err(format!("the script {name} ended with status {code}\n{}", self.site.mask(&errors)))
            }
        }
    }
}

async fn output_of(process: &dyn Process) -> Result<Vec<u8>, String> {
    let mut output = Vec::new();
    while output.len() <= MAX_OUTPUT_BYTES {
        match process.next().await.map_err(|error| error.to_string())? {
            Step::Output(bytes) => output.extend(bytes),
            Step::Exited(_) => return Ok(output),
        }
    }
    Err("it printed more than 1 MB".to_owned())
}
