//! One container, sandbox or host, and the shells that are open there.
//!
//! Nothing starts until a shell is wanted. A shell that has done its work is kept for the next.

use std::io::{self, ErrorKind};
use std::path::PathBuf;
use std::process::Command;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use super::channel::{Channel, Piece, new_mark};
use super::quote;
use crate::lock;

pub const FUNCTIONS: &str = include_str!("far.sh");
/// The longest silence of a shell that owes an answer.
pub const PATIENCE: Duration = Duration::from_secs(60);
const MAX_IDLE: usize = 4;
const MAX_ANSWER: usize = 64 << 20;
/// One call may look at many paths, and should not try to connect for each.
const FAILURE_STANDS: Duration = Duration::from_secs(3);

/// All that differs between backends: which local programs reach the place.
pub trait Transport: Send + Sync {
    /// Such as `the container`.
    fn name(&self) -> String;

    /// A program that makes the place, sends the note `ready` with a handle to it, and keeps it until
    /// its own input ends. `None` if the place is always there.
    fn holder(&self, mark: &str) -> io::Result<Option<Command>>;

    /// A program that runs `sh -c script` there. The script is fixed text with no single quote.
    fn shell(&self, handle: &str, script: &str, terminal: bool) -> io::Result<Command>;

    /// Whether that program gives a terminal only if it has one itself.
    fn needs_terminal(&self) -> bool {
        false
    }

    /// What to do about a failure to connect, unless it says so itself.
    fn cure(&self, failure: &io::Error) -> Option<String>;
}

pub struct Place {
    transport: Box<dyn Transport>,
    workspace: PathBuf,
    held: Mutex<Option<Held>>,
    idle: Mutex<Vec<Channel>>,
    failure: Mutex<Option<(Instant, String)>>,
}

struct Held {
    holder: Channel,
    /// `None` while the place is being made.
    handle: Option<String>,
}

/// What one function of `far.sh` printed, and what it complained of if it failed.
pub struct Answer {
    pub output: Vec<u8>,
    pub complaint: Option<String>,
}

impl Place {
    /// `workspace` is made if it is missing.
    pub fn new(transport: impl Transport + 'static, workspace: PathBuf) -> Arc<Self> {
        let (held, idle, failure) = Default::default();
        Arc::new(Self { transport: Box::new(transport), workspace, held, idle, failure })
    }

    /// A shell that knows the functions. `patience` is how long the place may take to be made.
    /// Every error is `NotConnected`.
    pub fn shell(&self, patience: Duration) -> io::Result<Channel> {
        while let Some(channel) = lock(&self.idle).pop() {
            if channel.is_waiting() {
                return Ok(channel);
            }
        }
        self.connecting(|| {
            let program = self.transport.shell(&self.handle(patience)?, "exec sh", false)?;
            let mut channel = Channel::open(program, new_mark(), false)?;
            let functions = format!("mark={}\n{FUNCTIONS}", channel.mark);
            // If this fails, reading tells why.
            let _ =
                channel.send(&[functions.into_bytes(), quote::line("greet", &[&self.workspace])].concat());
            let greeted = channel.expect("ready", PATIENCE);
            greeted.inspect_err(|_| channel.kill()).map(|_| channel)
        })
    }

    /// A shell on a terminal that has been sent `script`.
    pub fn terminal(&self, mark: &str, script: &[u8]) -> io::Result<Channel> {
        let ready = format!(r#"printf "\036{mark}ready\000""#);
        let length = script.len();
        let opening = format!(r#"modes=$(stty -g); stty raw -echo; {ready}; eval "$(head -c {length})""#);
        self.connecting(|| {
            let program = self.transport.shell(&self.handle(PATIENCE)?, &opening, true)?;
            let mut channel = Channel::open(program, mark.to_owned(), self.transport.needs_terminal())?;
            let sent = channel.expect("ready", PATIENCE).and_then(|_| channel.send(script));
            sent.inspect_err(|_| channel.kill()).map(|()| channel)
        })
    }

    pub fn put_back(&self, channel: Channel) {
        let mut idle = lock(&self.idle);
        if idle.len() < MAX_IDLE {
            idle.push(channel);
        }
    }

    /// Runs `requests`, each of which ends with one `ask`, in one round trip.
    pub fn ask_all(&self, requests: &[Vec<u8>], patience: Duration) -> io::Result<Vec<Answer>> {
        let mut channel = self.shell(patience)?;
        // In braces, nothing runs until all has arrived.
        let sent = channel.send(&[b"{ :\n", &requests.concat()[..], b"}\n"].concat());
        let answers = sent.and_then(|()| requests.iter().map(|_| read_answer(&mut channel)).collect());
        let answers = answers.map_err(|error| self.lost(&error))?;
        self.put_back(channel);
        Ok(answers)
    }

    pub fn lost(&self, error: &io::Error) -> io::Error {
        let name = self.transport.name();
        io::Error::new(ErrorKind::NotConnected, format!("lost {name}: {error}; the next call connects again"))
    }

    fn handle(&self, patience: Duration) -> io::Result<String> {
        let deadline = Instant::now() + patience;
        // The lock is let go between looks, so that each caller waits only as long as it chose.
        while Instant::now() < deadline {
            let mut held = lock(&self.held);
            let mut current =
                match held.take().filter(|held| held.handle.is_none() || held.holder.is_waiting()) {
                    Some(current) => current,
                    None => {
                        let mark = new_mark();
                        let Some(program) = self.transport.holder(&mark)? else { return Ok(String::new()) };
                        Held { holder: Channel::open(program, mark, false)?, handle: None }
                    }
                };
            if current.handle.is_none() {
                match current.holder.expect("ready", Duration::ZERO) {
                    Err(error) if error.kind() == ErrorKind::TimedOut => {}
                    handle => current.handle = Some(handle?),
                }
            }
            if let Some(handle) = held.insert(current).handle.clone() {
                return Ok(handle);
            }
            drop(held);
            std::thread::sleep(Duration::from_millis(10));
        }
        Err(io::Error::new(ErrorKind::WouldBlock, "it is still starting; make the call again"))
    }

    fn connecting(&self, connect: impl FnOnce() -> io::Result<Channel>) -> io::Result<Channel> {
        let standing = lock(&self.failure).clone().filter(|(when, _)| when.elapsed() < FAILURE_STANDS);
        if let Some((_, failure)) = standing {
            return Err(io::Error::new(ErrorKind::NotConnected, failure));
        }
        connect().map_err(|error| {
            let starting = error.kind() == ErrorKind::WouldBlock;
            let cure = self.transport.cure(&error).filter(|_| !starting).map(|cure| format!("; {cure}"));
            let failure =
                format!("cannot use {}: {error}{}", self.transport.name(), cure.unwrap_or_default());
            *lock(&self.failure) = (!starting).then(|| (Instant::now(), failure.clone()));
            io::Error::new(ErrorKind::NotConnected, failure)
        })
    }
}

fn read_answer(channel: &mut Channel) -> io::Result<Answer> {
    let mut output = Vec::new();
    loop {
        match channel.next(Some(PATIENCE))? {
            Piece::Output(_) if output.len() > MAX_ANSWER => {
                return Err(io::Error::other(format!("an answer is longer than {MAX_ANSWER} bytes")));
            }
            Piece::Output(bytes) => output.extend(bytes),
            Piece::Note(_, text) => {
                let text = String::from_utf8_lossy(&text);
                let (status, complaint) = text.split_once(' ').unwrap_or_default();
                return Ok(Answer { output, complaint: (status != "0").then(|| complaint.to_owned()) });
            }
        }
    }
}

impl Answer {
    pub fn into_result(self) -> io::Result<Vec<u8>> {
        let Some(complaint) = self.complaint else { return Ok(self.output) };
        // Tools end with the system's own words, after the path that the caller will name anyway.
        let cause = complaint.rsplit(": ").next().unwrap_or_default();
        let kind = match cause {
            "No such file or directory" => ErrorKind::NotFound,
            "Permission denied" => ErrorKind::PermissionDenied,
            "Not a directory" => ErrorKind::NotADirectory,
            _ => ErrorKind::Other,
        };
        Err(io::Error::new(kind, talaria_protocol::text::preview(cause, 400)))
    }
}
