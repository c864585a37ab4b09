//! The keeper's life: run commands for the agent, and leave nothing running when the agent has gone.
//!
//! Invariant: orders are read apart from all other work, so no stalled command or full socket can
//! hide the end of the agent.

use std::cell::Cell;
use std::io;
use std::os::fd::AsFd;
use std::pin::pin;
use std::time::Duration;

use talaria_protocol::processes::Exit;
use tokio::io::{AsyncWriteExt, BufReader};
use tokio::net::UnixStream;
use tokio::net::unix::OwnedWriteHalf;
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::{Mutex, mpsc};

use super::family::Family;
use super::shell::{self, Input, Output, Shell};
use super::wire::{Order, Report, Start};
use crate::sandbox;

/// The keeper's `argv[0]` and process name. It leaves out "talaria", so that whoever kills the agent
/// by name does not also kill what cleans up after it.
pub const NAME: &str = "command-keeper";

/// The most that a pipe can hold, and so the most output that can predate the shell's exit.
const MAX_BUFFERED: usize = 1 << 20;
const LAST_WORDS: Duration = Duration::from_secs(2);

/// Call this first in `main`. It never returns if this process was started as a keeper.
pub fn run_keeper_if_asked() {
    sandbox::probe_if_asked();
    if std::env::args_os().next().is_none_or(|name| name != NAME) {
        return;
    }
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
    let outcome = runtime.and_then(|runtime| runtime.block_on(keep()));
    std::process::exit(i32::from(outcome.is_err()));
}

struct Keeper {
    family: Family,
    reports: Mutex<OwnedWriteHalf>,
    closing: Cell<bool>,
}

async fn keep() -> io::Result<()> {
    rustix::process::setsid()?;
    rustix::process::chdir("/")?;
    #[cfg(target_os = "linux")]
    rustix::thread::set_name(&std::ffi::CString::new(NAME)?)?;
    let socket = std::os::unix::net::UnixStream::from(io::stdin().as_fd().try_clone_to_owned()?);
    socket.set_nonblocking(true)?;
    let (socket, reports) = UnixStream::from_std(socket)?.into_split();
    let keeper = Keeper { family: Family::found()?, reports: Mutex::new(reports), closing: Cell::new(false) };

    let (queue, orders) = mpsc::unbounded_channel();
    let listen = async {
        let mut socket = BufReader::new(socket);
        while let Ok(order) = Order::read(&mut socket).await {
            let _ = queue.send(order);
        }
    };
    let mut terminate = signal(SignalKind::terminate())?;
    let mut hangup = signal(SignalKind::hangup())?;
    let mut interrupt = signal(SignalKind::interrupt())?;
    let mut work = pin!(keeper.work(orders));
    tokio::select! {
        outcome = &mut work => {
            keeper.family.end().await;
            return outcome;
        }
        () = listen => {}
        _ = terminate.recv() => {}
        _ = hangup.recv() => {}
        _ = interrupt.recv() => {}
    }
    keeper.closing.set(true);
    drop(queue);
    // The agent may still be there, and want the output so far.
    let _ = tokio::join!(keeper.family.end(), tokio::time::timeout(LAST_WORDS, work));
    Ok(())
}

impl Keeper {
    async fn work(&self, mut orders: mpsc::UnboundedReceiver<Order>) -> io::Result<()> {
        let mut cell = None;
        while let Some(Order::Start(start)) = orders.recv().await {
            if cell.is_none() && !start.enclosure.is_empty() {
                match sandbox::Cell::enter(&start.enclosure) {
                    Ok(entered) => cell = Some(entered),
                    Err(error) => {
                        return self
                            .report(Report::Failed(format!("cannot set the sandbox up: {error}")))
                            .await;
                    }
                }
            }
            if self.closing.get() || !self.run(&start, cell.as_ref(), &mut orders).await? {
                break;
            }
        }
        Ok(())
    }

    /// Runs one command, and says whether this keeper can take another.
    async fn run(
        &self,
        start: &Start,
        cell: Option<&sandbox::Cell>,
        orders: &mut mpsc::UnboundedReceiver<Order>,
    ) -> io::Result<bool> {
        let Shell { pid, mut input, mut output, notes } = match shell::start(start, cell) {
            Ok(shell) => shell,
            Err(error) => {
                let (program, cwd) = (start.shell.display(), start.launch.cwd.display());
                self.report(Report::Failed(format!("cannot start {program} in {cwd}: {error}"))).await?;
                return Ok(false);
            }
        };
        self.family.adopt(pid);
        self.report(Report::Started { pid }).await?;

        let code = self.follow(&mut input, &mut output, orders).await?;
        let alone = self.family.is_empty() && !self.closing.get();
        // A child left behind may hold the pipe open, or never stop writing, so take only what is there.
        let mut drained = 0;
        while drained < MAX_BUFFERED
            && let Some(bytes) = output.read_now()
        {
            drained += bytes.len();
            self.report(Report::Output(bytes)).await?;
        }
        self.report(Report::Exited { exit: Exit { code, cwd: notes.last_cwd() }, alone }).await?;

        // Reading on spares such a child both SIGPIPE and a full pipe.
        while !self.family.is_empty() {
            tokio::select! { _ = output.read() => {}, () = self.family.changed() => {} }
        }
        Ok(alone)
    }

    /// Relays input and output until the shell exits. Reports are sent only between waits, where
    /// nothing can cut one short.
    async fn follow(
        &self,
        input: &mut Input,
        output: &mut Output,
        orders: &mut mpsc::UnboundedReceiver<Order>,
    ) -> io::Result<i32> {
        loop {
            if let Some(code) = self.family.shell_status() {
                return Ok(code);
            }
            let busy = input.is_busy();
            tokio::select! {
                bytes = output.read() => self.report(Report::Output(bytes)).await?,
                outcome = input.flush(), if busy => {
                    self.report(outcome.map_or_else(|error| Report::Failed(error.to_string()), |()| Report::Written)).await?;
                }
                Some(order) = orders.recv(), if !busy => match order {
                    Order::Write(bytes) => input.queue(bytes),
                    Order::CloseInput => input.queue_end(),
                    Order::Start(_) => return Err(io::Error::other("a keeper runs one command at a time")),
                },
                () = self.family.changed() => {}
            }
        }
    }

    async fn report(&self, report: Report) -> io::Result<()> {
        self.reports.lock().await.write_all(&report.encode()).await
    }
}
