//! Runs the script of a webhook's route. Like a job's, it has the owner's rights, and so must be in `scripts`.

use std::time::Duration;

use talaria_protocol::Bounds;
use talaria_protocol::processes::{Launch, Process, Stdin, Step};

use crate::Jobs;
use crate::script::quote;

const PATIENCE: Duration = Duration::from_secs(30);
const MAX_OUTPUT_BYTES: usize = 1_000_000;

impl Jobs {
    pub(crate) async fn filter(&self, name: &str, payload: &str) -> Result<Option<String>, String> {
        let (script, home) = (self.script_in_home(name, false)?, quote(&self.ground.home.to_string_lossy()));
        let script = script.ok_or_else(|| format!("there is no script `{name}` in the home's scripts"))?;
        let launch = Launch {
            script: format!(
                "export HERMES_HOME={home} TALARIA_HOME={home}\nprintf %s {} 2>/dev/null | {} 2>/dev/null",
                quote(payload),
                script.command
            ),
            cwd: script.folder.unwrap_or_default(),
            stdin: Stdin::Empty,
        };
        let machine = self.site.processes(false)?;
        let process = machine.start(launch, &Bounds::none()).await;
        let process = process.map_err(|error| format!("cannot start {name}: {error}"))?;
        let late = |_| Err(format!("it was stopped after {} s", PATIENCE.as_secs()));
        let printed = tokio::time::timeout(PATIENCE, output_of(&*process)).await.unwrap_or_else(late);
        let printed = printed.map_err(|cause| format!("the script {name} failed: {cause}"))?;
        Ok(printed.map(|bytes| {
            self.site.mask(String::from_utf8_lossy(&bytes).trim_start_matches('\u{feff}').trim())
        }))
    }
}

async fn output_of(process: &dyn Process) -> Result<Option<Vec<u8>>, String> {
    let mut output = Vec::new();
    while output.len() <= MAX_OUTPUT_BYTES {
        match process.next().await.map_err(|error| error.to_string())? {
            Step::Output(bytes) => output.extend(bytes),
            Step::Exited(exit) if [126, 127].contains(&exit.code) => {
                return Err("a program that it needs is missing".to_owned());
            }
            Step::Exited(exit) => return Ok((exit.code == 0).then_some(output)),
        }
    }
    Err("it printed more than 1 MB".to_owned())
}
