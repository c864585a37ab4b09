//! Both ends of the pipe to the child that holds the model: a line of JSON each way.
//!
//! The parent ends an idle child, so no request can meet one that is leaving. A child whose parent has
//! died sees the end of its input.

use std::io::{self, BufRead, BufReader, Write};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, ChildStdout, Command, Stdio};
use std::sync::mpsc;
use std::time::Duration;

use tokio::sync::oneshot;

use super::encoder::Encoder;

/// The child's `argv[0]`.
const NAME: &str = "talaria-embedder";

type Answer = Result<Vec<Vec<f32>>, String>;
type Job = (Vec<String>, oneshot::Sender<Answer>);

/// A thread that starts the child when there is work. A caller that stops waiting disturbs neither.
pub struct Worker(mpsc::Sender<Job>);

impl Worker {
    pub fn start(program: PathBuf, folder: PathBuf, idle: Duration) -> Result<Self, String> {
        let (jobs, queue) = mpsc::channel::<Job>();
        let work = move || {
            while let Ok(first) = queue.recv() {
                let mut running = None;
                let later = std::iter::from_fn(|| queue.recv_timeout(idle).ok());
                for (texts, reply) in std::iter::once(first).chain(later) {
                    let answer = exchange(&mut running, &program, &folder, &texts);
                    drop(reply.send(answer));
                }
            }
        };
        let started = std::thread::Builder::new().name("embedder".to_owned()).spawn(work);
        started.map(|_| Self(jobs)).map_err(|error| format!("cannot start a thread: {error}"))
    }

    pub async fn embed(&self, texts: Vec<String>) -> Answer {
        let (reply, answer) = oneshot::channel();
        drop(self.0.send((texts, reply)));
        answer.await.map_err(|_| "its thread has stopped; start Talaria again".to_owned())?
    }
}

/// Leaves the child running only if it has answered well.
fn exchange(running: &mut Option<Running>, program: &Path, folder: &Path, texts: &[String]) -> Answer {
    let started = running.take().map_or_else(|| Running::start(program, folder), Ok);
    let mut child = started.map_err(|error| format!("cannot start its process: {error}"))?;
    let vectors = child.ask(texts).map_err(|_| {
        "its process ended without an answer, most likely for lack of memory; free some, or choose a \
         smaller `embedding.model`"
            .to_owned()
    })??;
    *running = Some(child);
    Ok(vectors)
}

struct Running {
    child: Child,
    answers: BufReader<ChildStdout>,
}

impl Running {
    fn start(program: &Path, folder: &Path) -> io::Result<Self> {
        let mut command = Command::new(program);
        command.arg0(NAME).arg(folder).env_clear().current_dir("/");
        // In a group of its own, the Ctrl-C that interrupts a turn does not reach it.
        command.process_group(0).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null());
        let mut child = command.spawn()?;
        let answers = BufReader::new(child.stdout.take().ok_or(io::ErrorKind::BrokenPipe)?);
        Ok(Self { child, answers })
    }

    fn ask(&mut self, texts: &[String]) -> io::Result<Answer> {
        let input = self.child.stdin.as_mut().ok_or(io::ErrorKind::BrokenPipe)?;
        input.write_all((serde_json::to_string(texts)? + "\n").as_bytes())?;
        let mut line = String::new();
        self.answers.read_line(&mut line)?;
        Ok(serde_json::from_str(&line)?)
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

/// Call this first in `main`. It never returns if this process was started as an embedder.
pub fn run_embedder_if_asked() {
    let mut arguments = std::env::args_os();
    if arguments.next().is_some_and(|name| name == NAME) {
        let folder = PathBuf::from(arguments.next().unwrap_or_default());
        std::process::exit(i32::from(serve(&folder).is_err()));
    }
}

fn serve(folder: &Path) -> io::Result<()> {
    let encoder = Encoder::load(folder).map_err(|error| {
        format!("{error:#}; set `embedding.model` to a BERT model, or fetch {} again", folder.display())
    });
    for line in io::stdin().lock().lines() {
        let texts: Vec<String> = serde_json::from_str(&line?)?;
        let answer: Answer = match &encoder {
            Ok(encoder) => encoder.embed(&texts).map_err(|error| format!("{error:#}")),
            Err(cause) => Err(cause.clone()),
        };
        io::stdout().write_all((serde_json::to_string(&answer)? + "\n").as_bytes())?;
    }
    Ok(())
}
