//! A fresh home, a workspace and a scripted model, for running the real binary.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use serde_json::Value;
use talaria_protocol::Journal;
use talaria_store::{Disk, Store};
use talaria_testkit::{Response, Server, fail};

pub const TALARIA: &str = env!("CARGO_BIN_EXE_talaria");

pub struct World {
    pub model: Server,
    pub home: PathBuf,
    pub workspace: PathBuf,
    /// Stands where the discovery probes, the model hub and the keyless search look, and has nothing.
    nothing: Server,
    _folder: tempfile::TempDir,
}

/// A finished run.
#[derive(Debug)]
pub struct Ran {
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl World {
    pub fn new(script: impl IntoIterator<Item = Response>) -> Self {
        Self::with(Server::script(script))
    }

    pub fn with(model: Server) -> Self {
        let world = Self { model, ..Self::unconfigured() };
        world.configure("");
        world
    }

    /// The home does not exist yet.
    pub fn unconfigured() -> Self {
        let folder = tempfile::tempdir().unwrap();
        let root = folder.path().canonicalize().unwrap();
        std::fs::create_dir(root.join("work")).unwrap();
        let nothing = Server::with(|_| fail(404, "nothing here"));
        Self {
            model: Server::script([]),
            home: root.join("home"),
            workspace: root.join("work"),
            nothing,
            _folder: folder,
        }
    }

    /// Writes a config for the scripted model, followed by `more`, whose indented lines add to `model`.
    pub fn configure(&self, more: &str) {
        let url = self.model.base_url();
        self.write_home(
            "config.yaml",
            format!("model:\n  provider: custom\n  default: scripted\n  base_url: {url}\n{more}"),
        );
    }

    /// The binary, with nothing of this machine's environment but `PATH`.
    pub fn command(&self, args: &[&str]) -> Command {
        let mut command = Command::new(TALARIA);
        command
            .args(args)
            .current_dir(&self.workspace)
            .stdin(Stdio::null())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped());
        command.env_clear().envs(self.variables());
        command
    }

    pub fn variables(&self) -> Vec<(&'static str, String)> {
        vec![
            ("PATH", std::env::var("PATH").unwrap()),
            ("HOME", self.home.with_file_name("user").display().to_string()),
            ("TALARIA_HOME", self.home.display().to_string()),
            ("LANG", "C.UTF-8".to_owned()),
            ("OLLAMA_HOST", self.nothing.origin.clone()),
            ("LM_BASE_URL", self.nothing.base_url()),
            ("LLAMACPP_BASE_URL", self.nothing.base_url()),
            ("HF_ENDPOINT", self.nothing.origin.clone()),
            ("TAVILY_BASE_URL", self.nothing.origin.clone()),
        ]
    }

    pub fn run(&self, args: &[&str]) -> Ran {
        Ran::of(self.spawn(args))
    }

    pub fn spawn(&self, args: &[&str]) -> Child {
        self.command(args).spawn().unwrap()
    }

    pub fn pipe(&self, input: impl AsRef<[u8]>, args: &[&str]) -> Ran {
        let mut child = self.command(args).stdin(Stdio::piped()).spawn().unwrap();
        // A refusal may close the pipe early.
        let _ = child.stdin.take().unwrap().write_all(input.as_ref());
        Ran::of(child)
    }

    /// The answer of a run that must succeed.
    #[track_caller]
    pub fn ask(&self, request: &str) -> String {
        self.run(&["-z", request]).ok().trim_end().to_owned()
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        write(&self.workspace.join(name), content.as_ref());
    }

    pub fn write_home(&self, name: &str, content: impl AsRef<[u8]>) {
        write(&self.home.join(name), content.as_ref());
    }

    /// Whether no process has the session open.
    pub fn is_free(&self, session: &str) -> bool {
        !Store::open(&self.home, Disk::of(&self.home)).unwrap().is_held(session)
    }

    /// Empty if there is no such file.
    pub fn read(&self, name: &str) -> String {
        std::fs::read_to_string(self.workspace.join(name)).unwrap_or_default()
    }

    pub fn read_home(&self, name: &str) -> String {
        std::fs::read_to_string(self.home.join(name)).unwrap_or_default()
    }

    /// The tool results that the model was last sent.
    pub fn results(&self) -> Vec<Value> {
        self.model.last_request().results()
    }
}

fn write(path: &Path, content: &[u8]) {
    std::fs::create_dir_all(path.parent().unwrap()).unwrap();
    std::fs::write(path, content).unwrap();
}

impl Ran {
    pub fn of(child: Child) -> Self {
        let output = child.wait_with_output().unwrap();
        let ran = Self {
            code: output.status.code(),
            stdout: String::from_utf8(output.stdout).unwrap(),
            stderr: String::from_utf8(output.stderr).unwrap(),
        };
        assert!(!ran.stderr.contains("panicked"), "{ran:?}");
        ran
    }

    /// Stdout, of a run that must have succeeded.
    #[track_caller]
    pub fn ok(&self) -> &str {
        assert_eq!(self.code, Some(0), "{self:?}");
        &self.stdout
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(self.ok()).unwrap()
    }

    /// Checks that the run failed, saying all of `words`.
    #[track_caller]
    pub fn fails_with(&self, words: &[&str]) {
        assert!(self.code.is_some_and(|code| code != 0), "{self:?}");
        has(&self.stderr, words);
    }
}

/// Checks that `text` holds all of `words`.
#[track_caller]
pub fn has(text: impl ToString, words: &[&str]) {
    let text = text.to_string();
    for word in words {
        assert!(text.contains(word), "no {word:?} in:\n{text}");
    }
}

/// Whether a process exists and is not a zombie.
pub fn is_running(pid: &str) -> bool {
    let state = Command::new("ps").args(["-o", "stat=", "-p", pid.trim()]).output().unwrap().stdout;
    state.first().is_some_and(|state| *state != b'Z')
}
