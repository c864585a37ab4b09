//! Starts one shell from within a keeper, in a process group of its own.
//!
//! The script reaches the shell through a nameless file, not its arguments. So its length is not
//! limited by `exec`, and `pgrep -f` does not find the command that called it. The shell appends its
//! last working directory to the same file.

use std::ffi::OsStr;
use std::fs::File;
use std::io::{self, Seek, Write};
use std::os::fd::{AsFd, AsRawFd, OwnedFd, RawFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::FileExt;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Command, Stdio};

use rustix::termios::OutputModes;
use talaria_protocol::processes::Stdin;
use tokio::io::Interest;
use tokio::io::unix::AsyncFd;

use super::wire::Start;
use crate::sandbox::Cell;
use crate::terminal::Typing;

/// Each is one line, so that errors carry the script's own line numbers. The trap covers `exit` and
/// `set -e`, and the copy after `eval` covers a script that sets its own trap.
const BASH: (i32, &str) = (
    199,
    concat!(
        r#"IFS= read -r -d '' __script <&199; "#,
        r#"trap '{ command printf "\0"; command pwd; } 2>/dev/null >&199 || :' EXIT; "#,
        r#"eval -- "$__script"; "#,
        r#"{ __status=$?; set +ex; command printf "\0"; command pwd; } 2>/dev/null >&199; exit $__status"#,
    ),
);
/// Plain `sh` has only ten descriptors, so ours is hidden while the script runs, and there is no trap.
const SH: (i32, &str) = (
    9,
    concat!(
        r#"__script=$(command -p cat <&9); { eval " $__script"; } 9>&-; "#,
        r#"{ __status=$?; set +ex; command printf "\0"; command pwd; } 2>/dev/null >&9; exit $__status"#,
    ),
);
const CHUNK: usize = 64 << 10;

pub struct Shell {
    pub pid: u32,
    pub input: Input,
    pub output: Output,
    pub notes: Notes,
}

pub fn start(
    Start { shell: program, launch, variables, .. }: &Start,
    cell: Option<&Cell>,
) -> io::Result<Shell> {
    let notes = Notes::with(&launch.script)?;
    let terminal = launch.stdin == Stdin::Terminal;
    let (output, their_output) = if terminal { open_terminal()? } else { pipe()? };
    let name = program.file_name().unwrap_or_default();
    let mut command = match cell {
        Some(cell) => cell.command(program, terminal.then(|| their_output.as_fd()))?,
        None => Command::new(program),
    };
    let (notes_fd, wrapper) = if name == "bash" {
        // Under sshd, bash would read `.bashrc` even for `-c`.
        command.arg("--norc");
        BASH
    } else {
        SH
    };
    command.arg0(name).args(["-c", wrapper]).current_dir(&launch.cwd).env("PWD", &launch.cwd);
    command.envs(variables.iter().map(|(name, value)| (name, value)));

    let (input, their_input) = match launch.stdin {
        Stdin::Empty => (None, Stdio::null()),
        Stdin::Pipe => pipe().map(|(theirs, ours)| (Some(ours), theirs.into()))?,
        Stdin::Terminal => (Some(output.try_clone()?), their_output.try_clone()?.into()),
    };
    command.stdin(their_input).stderr(their_output.try_clone()?).stdout(their_output);
    let input = input.map(watch).transpose()?;
    let output = watch(output)?;

    // An unconfined command needs no `pre_exec`, and so no `fork`: it inherits the descriptor, and shares
    // the keeper's session, which has no terminal.
    let inherited = rustix::io::fcntl_dupfd_cloexec(&notes.file, notes_fd).ok();
    match &inherited {
        Some(fd) if fd.as_raw_fd() == notes_fd && !terminal => {
            rustix::io::fcntl_setfd(fd, rustix::io::FdFlags::empty())?;
            command.process_group(0);
        }
        _ => in_new_session(&mut command, terminal, notes.file.as_raw_fd(), notes_fd),
    }
    // The family reaps it.
    let pid = command.spawn()?.id();
    Ok(Shell {
        pid,
        input: Input { fd: input, terminal, pending: None, closing: false, typing: Typing::default() },
        output: Output { fd: output, ended: false, buffer: vec![0; CHUNK] },
        notes,
    })
}

fn in_new_session(command: &mut Command, terminal: bool, notes_source: RawFd, notes_fd: RawFd) {
    // SAFETY: the keeper has one thread, and the closure makes only system calls. The caller keeps
    // the source descriptor open until after `spawn`.
    #[allow(unsafe_code)]
    unsafe {
        command.pre_exec(move || {
            rustix::process::setsid()?;
            if terminal {
                rustix::process::ioctl_tiocsctty(rustix::stdio::stdin())?;
            }
            // `dup2` leaves close-on-exec set when the two numbers happen to be the same.
            if libc::dup2(notes_source, notes_fd) < 0 || libc::fcntl(notes_fd, libc::F_SETFD, 0) < 0 {
                return Err(io::Error::last_os_error());
            }
            Ok(())
        });
    }
}

fn pipe() -> io::Result<(OwnedFd, OwnedFd)> {
    io::pipe().map(|(reader, writer)| (reader.into(), writer.into()))
}

fn watch(fd: OwnedFd) -> io::Result<AsyncFd<OwnedFd>> {
    rustix::io::ioctl_fionbio(&fd, true)?;
    // SAFETY: an `OwnedFd` stays open and the same until it is dropped, and nothing here swaps it.
    #[allow(unsafe_code)]
    Ok(unsafe { AsyncFd::register(fd) }?)
}

fn open_terminal() -> io::Result<(OwnedFd, OwnedFd)> {
    // No screen is there to need a carriage return before each line feed.
    crate::terminal::open(|modes| modes.output_modes.remove(OutputModes::ONLCR))
}

/// The file that holds the script, then a NUL and a line for each report of the working directory.
pub struct Notes {
    file: File,
}

impl Notes {
    fn with(script: &str) -> io::Result<Self> {
        if script.contains('\0') {
            return Err(io::Error::other("a shell cannot read a command that holds a NUL character"));
        }
        #[cfg(target_os = "linux")]
        let mut file = File::from(rustix::fs::memfd_create("script", rustix::fs::MemfdFlags::CLOEXEC)?);
        #[cfg(not(target_os = "linux"))]
        let mut file = tempfile::tempfile()?;
        file.write_all(script.as_bytes())?;
        file.rewind()?;
        Ok(Self { file })
    }

    pub fn last_cwd(&self) -> Option<PathBuf> {
        let mut end = [0; 8192];
        let from = self.file.metadata().ok()?.len().saturating_sub(end.len() as u64);
        let length = self.file.read_at(&mut end, from).ok()?;
        let line = &end[end[..length].iter().rposition(|byte| *byte == 0)? + 1..length];
        Some(PathBuf::from(OsStr::from_bytes(line.strip_suffix(b"\n")?))).filter(|path| path.is_absolute())
    }
}

pub struct Output {
    fd: AsyncFd<OwnedFd>,
    ended: bool,
    buffer: Vec<u8>,
}

impl Output {
    /// The next bytes. It waits for ever once there can be none, and loses nothing if cancelled.
    pub async fn read(&mut self) -> Vec<u8> {
        if !self.ended {
            // A busy writer must not keep the keeper from its signals and its socket.
            tokio::task::consume_budget().await;
            let read =
                self.fd.async_io(Interest::READABLE, |fd| Ok(rustix::io::read(fd, &mut self.buffer[..])?));
            match read.await {
                Ok(length @ 1..) => return self.buffer[..length].to_vec(),
                // A terminal reports its end as an error.
                Ok(0) | Err(_) => self.ended = true,
            }
        }
        std::future::pending().await
    }

    /// Bytes that are waiting, whether or not the runtime has heard of them yet.
    pub fn read_now(&mut self) -> Option<Vec<u8>> {
        let length = rustix::io::read(&self.fd, &mut self.buffer[..]).ok()?;
        (length > 0).then(|| self.buffer[..length].to_vec())
    }
}

/// The command's input, with at most one write under way.
pub struct Input {
    fd: Option<AsyncFd<OwnedFd>>,
    terminal: bool,
    pending: Option<Vec<u8>>,
    closing: bool,
    typing: Typing,
}

impl Input {
    pub fn is_busy(&self) -> bool {
        self.pending.is_some()
    }

    pub fn queue(&mut self, bytes: Vec<u8>) {
        self.typing.note(&bytes);
        self.pending = Some(bytes);
    }

    /// Closes a pipe. On a terminal it types Ctrl-D.
    pub fn queue_end(&mut self) {
        self.pending = Some(if self.terminal { self.typing.end() } else { Vec::new() });
        self.closing = !self.terminal;
    }

    /// Finishes what was queued. If cancelled, it goes on from where it was.
    pub async fn flush(&mut self) -> io::Result<()> {
        let outcome = async {
            let fd = self.fd.as_ref().ok_or_else(|| io::Error::other("its input is closed"))?;
            while let Some(bytes) = self.pending.as_mut().filter(|bytes| !bytes.is_empty()) {
                let written = fd.async_io(Interest::WRITABLE, |fd| Ok(rustix::io::write(fd, bytes)?)).await?;
                bytes.drain(..written);
            }
            Ok(())
        }
        .await;
        self.pending = None;
        if self.closing {
            self.fd = None;
        }
        outcome
    }
}
