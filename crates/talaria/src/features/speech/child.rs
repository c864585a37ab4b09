//! Both ends of the process that reads one recording and runs Whisper on it: a line of JSON each way.
//!
//! A hostile file can exhaust only that process, and the model's memory goes back when it ends. It ends
//! early if its input does, as when the parent has died.

use std::io::{self, Read};
use std::path::PathBuf;
use std::process::Stdio;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use talaria_local::whisper::{RATE, Whisper, has_voice};
use talaria_media::speech::decode;
use tokio::io::AsyncWriteExt;
use tokio::process::Command;
use tokio::sync::Mutex;

use crate::wiring;

/// The child's `argv[0]`.
const NAME: &str = "talaria-transcriber";
const MAX_MINUTES: u64 = 60;

#[derive(Default, Serialize, Deserialize)]
pub struct Job {
    pub recording: PathBuf,
    /// Whisper's folder. Without it, the child only says whether there is a voice.
    pub model: Option<PathBuf>,
    pub language: Option<String>,
    pub prompt: String,
}

/// The words, or `None` if there is no voice.
type Answer = Result<Option<String>, String>;

impl Job {
    /// Dropping the future ends the child.
    pub async fn run(&self, turn: &Mutex<()>) -> Answer {
        let _turn = turn.lock().await;
        let output = tokio::time::timeout(Duration::from_secs(MAX_MINUTES * 60), self.ask()).await;
        let output = output
            .map_err(|_| {
                format!("it took more than {MAX_MINUTES} minutes; choose a smaller `stt.local.model`")
            })?
            .map_err(|error| format!("cannot run its process: {error}"))?;
        serde_json::from_slice::<Answer>(&output).map_err(|_| {
            "its process ended without an answer, for a damaged file or a lack of memory; send it again, or \
             choose a smaller `stt.local.model`"
        })?
    }

    async fn ask(&self) -> io::Result<Vec<u8>> {
        let mut command = Command::new(wiring::own_program().map_err(io::Error::other)?);
        command.arg0(NAME).env_clear().current_dir("/").process_group(0).kill_on_drop(true);
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null()).spawn()?;
        let mut input = child.stdin.take().ok_or(io::ErrorKind::BrokenPipe)?;
        input.write_all((serde_json::to_string(self)? + "\n").as_bytes()).await?;
        Ok(child.wait_with_output().await?.stdout)
    }

    fn work(&self) -> Answer {
        let bytes = std::fs::read(&self.recording).map_err(|error| format!("cannot read it: {error}"))?;
        let sound = decode(bytes, RATE as u32)?;
        if !has_voice(&sound.samples) {
            return Ok(None);
        }
        let Some(folder) = &self.model else { return Ok(Some(String::new())) };
        let whisper = Whisper::load(folder).map_err(|error| {
            format!(
                "cannot load {}: {error:#}; fetch it again, or set `stt.local.model` to another",
                folder.display()
            )
        })?;
        let words = whisper.transcribe(&sound.samples, self.language.as_deref(), &self.prompt);
        words.map(Some).map_err(|error| format!("Whisper failed: {error:#}"))
    }
}

/// It never returns if this process was started as a transcriber.
pub fn run_transcriber_if_asked() {
    if std::env::args_os().next().is_some_and(|name| name == NAME) {
        std::process::exit(i32::from(serve().is_err()));
    }
}

fn serve() -> io::Result<()> {
    let mut line = String::new();
    io::stdin().read_line(&mut line)?;
    let job: Job = serde_json::from_str(&line)?;
    std::thread::spawn(|| {
        let _ = io::stdin().read(&mut [0]);
        std::process::exit(1);
    });
    io::Write::write_all(&mut io::stdout(), (serde_json::to_string(&job.work())? + "\n").as_bytes())
}
