//! One command on the far side.
//!
//! Threads own the channels, so a caller that gives up halfway leaves nothing half said. The far
//! side's `watch` ends all that the command started when it is told to, or when its input ends.

use std::ffi::OsString;
use std::fs::File;
use std::io::{self, ErrorKind, Write};
use std::os::unix::ffi::OsStringExt;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, Weak, mpsc as sync};
use std::time::{Duration, Instant};

use async_trait::async_trait;
use talaria_protocol::CancellationToken;
use talaria_protocol::processes::{Exit, Launch, Process, Stdin, Step};
use tokio::sync::{mpsc, oneshot};

use super::channel::{Channel, Piece};
use super::place::{FUNCTIONS, PATIENCE, Place};
use super::quote;
use crate::lock;
use crate::terminal::Typing;

/// An image may have to be fetched or built first.
const START_PATIENCE: Duration = Duration::from_secs(30 * 60);
const COUNT_EVERY: Duration = Duration::from_secs(10);
const MAX_FEED: usize = 16 << 10;

struct Running {
    pid: u32,
    steps: tokio::sync::Mutex<mpsc::Receiver<io::Result<Step>>>,
    input: sync::Sender<(Input, oneshot::Sender<io::Result<()>>)>,
    hold: Arc<Hold>,
}

enum Input {
    Bytes(Vec<u8>),
    End,
}

/// The way to the far side's `watch`.
pub struct Hold {
    /// `None` once it has been told to end, as the shell may then go to another command.
    orders: Mutex<Option<File>>,
    exited: CancellationToken,
    gone: CancellationToken,
}

/// Blocks until the command has started.
pub fn start(
    place: Arc<Place>,
    launch: &Launch,
    variables: &[(String, String)],
    is_wanted: &dyn Fn() -> bool,
) -> io::Result<(Box<dyn Process>, Weak<Hold>)> {
    let mut control = place.shell(START_PATIENCE)?;
    if !is_wanted() {
        place.put_back(control);
        return Err(ErrorKind::Interrupted.into());
    }
    let setup = [quote::printer("script", launch.script.as_bytes()), exporter(variables)?].concat();
    let mut terminal = None;
    let pid = if launch.stdin == Stdin::Terminal {
        control.send(b"guard\n")?;
        control.expect("watching", PATIENCE)?;
        let functions = format!("mark={}\n{FUNCTIONS}", control.mark).into_bytes();
        let script = [functions, setup, quote::line("run_on_terminal", &[&launch.cwd])].concat();
        let terminal = terminal.insert(place.terminal(&control.mark, &script)?);
        // The shell that leads the terminal's session must live to tell the exit code.
        let session = process_id(terminal, "session")?;
        control.send(format!("leader={session} spared={session}\n").as_bytes())?;
        process_id(terminal, "started")?
    } else {
        let run = format!("run {}", if launch.stdin == Stdin::Pipe { "Pipe" } else { "Empty" });
        // The secrets are forgotten in the same breath, as the shell is used again.
        let run = [b"{ ", &quote::line(&run, &[&launch.cwd])[..], b"unset -f script variables; }\n"].concat();
        control.send(&[setup, run].concat())?;
        let pid = process_id(&mut control, "started")?;
        // The empty line lets the shell go on, now that `watch` can find it.
        control.send(format!("leader={pid}; echo\n").as_bytes())?;
        pid
    };

    let orders = Mutex::new(Some(control.input.try_clone()?));
    let hold = Arc::new(Hold { orders, exited: Default::default(), gone: Default::default() });
    let ((send_step, steps), (input, take_input)) = (mpsc::channel(4), sync::channel());
    let (fed, take_fed) = sync::channel();
    let keys = terminal.as_ref().map(|terminal| terminal.input.try_clone()).transpose()?;
    let mut feeder =
        Feeder { hold: hold.clone(), fed: take_fed, keys, typing: Typing::default(), open: true };
    let running = Running { pid, steps: steps.into(), input, hold: hold.clone() };
    let weak = Arc::downgrade(&hold);
    if launch.stdin != Stdin::Empty {
        std::thread::spawn(move || {
            take_input.iter().for_each(|(input, done)| _ = done.send(feeder.take(input)))
        });
    }
    std::thread::spawn(move || {
        let _gone = hold.gone.clone().drop_guard();
        let exit = relay(terminal.as_mut().unwrap_or(&mut control), &send_step, &fed);
        drop(fed);
        if let Some(mut terminal) = terminal {
            terminal.kill();
        }
        hold.exited.cancel();
        if exit.is_err() {
            hold.end();
        }
        let _ = send_step.blocking_send(exit.map(Step::Exited).map_err(|error| place.lost(&error)));
        drop(send_step);
        if outlast(&mut control, &hold).is_ok() {
            place.put_back(control);
        }
        lock(&hold.orders).take();
    });
    Ok((Box::new(running), weak))
}

fn process_id(channel: &mut Channel, note: &str) -> io::Result<u32> {
    let pid = channel.expect(note, PATIENCE)?.parse().ok().filter(|pid| *pid > 1);
    pid.ok_or_else(|| io::Error::other("the other side named no process"))
}

fn exporter(variables: &[(String, String)]) -> io::Result<Vec<u8>> {
    let mut function = b"variables() {\n".to_vec();
    for (name, value) in variables {
        if !quote::is_variable(name) {
            return Err(io::Error::other(format!("`{name}` cannot be the name of a variable; rename it")));
        }
        function.extend([b"export ", name.as_bytes(), b"=", &quote::word(value.as_bytes()), b"\n"].concat());
    }
    function.extend(b":\n}\n");
    Ok(function)
}

/// Passes on the output until the shell has exited.
fn relay(
    channel: &mut Channel,
    steps: &mpsc::Sender<io::Result<Step>>,
    fed: &sync::Sender<Vec<u8>>,
) -> io::Result<Exit> {
    let mut cwd = None;
    loop {
        match channel.next(None)? {
            // With nobody listening, the command is already being killed.
            Piece::Output(bytes) => _ = steps.blocking_send(Ok(Step::Output(bytes))),
            Piece::Note(kind, text) => match kind.as_str() {
                "cwd" => {
                    cwd = Some(PathBuf::from(OsString::from_vec(text))).filter(|path| path.is_absolute())
                }
                "fed" => _ = fed.send(text),
                "exited" => {
                    return Ok(Exit { code: String::from_utf8_lossy(&text).parse().unwrap_or(-1), cwd });
                }
                _ => {}
            },
        }
    }
}

/// Keeps the watch on the children that were left behind, until there are none.
fn outlast(control: &mut Channel, hold: &Hold) -> io::Result<()> {
    let mut due = Instant::now();
    loop {
        if Instant::now() >= due {
            let _ = hold.order("count_leftovers");
            due = Instant::now() + COUNT_EVERY;
        }
        match control.next(Some(COUNT_EVERY)) {
            Ok(Piece::Note(kind, text)) if kind == "leftovers" && text.is_empty() => hold.end_with("exit"),
            Ok(Piece::Note(kind, _)) if kind == "idle" => {
                // A watch that ended unasked was killed, and may have left orders unread.
                return if lock(&hold.orders).is_none() { Ok(()) } else { Err(ErrorKind::BrokenPipe.into()) };
            }
            Err(error) if error.kind() != ErrorKind::TimedOut => return Err(error),
            Ok(_) | Err(_) => {}
        }
    }
}

impl Hold {
    /// Has the shell and all that it started ended. It does not wait for that.
    pub fn end(self: &Arc<Self>) {
        // An order may be under way on a slow connection.
        let hold = self.clone();
        std::thread::spawn(move || hold.end_with("break"));
    }

    fn end_with(&self, order: &str) {
        if let Some(mut orders) = lock(&self.orders).take() {
            let _ = orders.write_all(format!("{order}\n").as_bytes());
        }
    }

    fn order(&self, order: &str) -> io::Result<()> {
        lock(&self.orders).as_mut().ok_or_else(exited)?.write_all(format!("{order}\n").as_bytes())
    }
}

struct Feeder {
    hold: Arc<Hold>,
    fed: sync::Receiver<Vec<u8>>,
    /// The input of a command on a terminal.
    keys: Option<File>,
    typing: Typing,
    open: bool,
}

impl Feeder {
    fn take(&mut self, input: Input) -> io::Result<()> {
        if self.hold.exited.is_cancelled() {
            return Err(exited());
        }
        match (input, &mut self.keys) {
            (Input::Bytes(bytes), Some(keys)) => {
                self.typing.note(&bytes);
                keys.write_all(&bytes)
            }
            (Input::End, Some(keys)) => keys.write_all(&self.typing.end()),
            (_, None) if !self.open => Err(io::Error::other("its input is closed")),
            (Input::Bytes(bytes), None) => bytes.chunks(MAX_FEED).try_for_each(|part| {
                self.hold.order(&format!("feed {}", quote::format(part)))?;
                match self.fed.recv().map_err(|_| exited())? {
                    complaint if complaint.is_empty() => Ok(()),
                    complaint => Err(io::Error::other(String::from_utf8_lossy(&complaint))),
                }
            }),
            (Input::End, None) => {
                self.open = false;
                self.hold.order("exec >/dev/null")
            }
        }
    }
}

fn exited() -> io::Error {
    io::Error::new(ErrorKind::BrokenPipe, "the command has exited")
}

impl Running {
    async fn give(&self, input: Input) -> io::Result<()> {
        let (done, when_done) = oneshot::channel();
        self.input.send((input, done)).map_err(|_| io::Error::other("its input is closed"))?;
        when_done.await.unwrap_or_else(|_| Err(exited()))
    }
}

#[async_trait]
impl Process for Running {
    fn pid(&self) -> u32 {
        self.pid
    }

    async fn next(&self) -> io::Result<Step> {
        self.steps.lock().await.recv().await.unwrap_or_else(|| Err(exited()))
    }

    async fn write(&self, bytes: Vec<u8>) -> io::Result<()> {
        self.give(Input::Bytes(bytes)).await
    }

    async fn close_input(&self) -> io::Result<()> {
        self.give(Input::End).await
    }

    async fn kill(&self) {
        self.hold.end();
        self.hold.gone.cancelled().await;
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        if !self.hold.exited.is_cancelled() {
            self.hold.end();
        }
    }
}
