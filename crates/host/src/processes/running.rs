//! The agent's hold on one command.
//!
//! A task owns the keeper's socket, so a caller that gives up halfway never leaves half a frame in it.

use std::io;

use async_trait::async_trait;
use rustix::process::{Pid, Signal};
use talaria_protocol::CancellationToken;
use talaria_protocol::processes::{Process, Step};
use tokio::io::AsyncWriteExt;
use tokio::sync::{Mutex, mpsc, oneshot};

use super::wire::{Order, Report};
use super::{Idle, Link};
use crate::sandbox::{Escort, Refusals};

type Answer = oneshot::Sender<io::Result<()>>;

struct Running {
    pid: u32,
    steps: Mutex<mpsc::Receiver<Step>>,
    orders: mpsc::UnboundedSender<(Order, Answer)>,
    kill: CancellationToken,
    gone: CancellationToken,
    refusals: Refusals,
}

/// Follows the command that the keeper at `link` has just started, until `kill` fires at the latest.
pub fn follow(
    pid: u32,
    link: Link,
    escort: Option<Escort>,
    idle: Idle,
    kill: CancellationToken,
) -> Box<dyn Process> {
    let (send_step, steps) = mpsc::channel(4);
    let (orders, take_orders) = mpsc::unbounded_channel();
    let gone = CancellationToken::new();
    let (when_done, killed) = (gone.clone().drop_guard(), kill.clone());
    let refusals = escort.as_ref().map(Escort::refusals).unwrap_or_default();
    tokio::spawn(async move {
        let _when_done = when_done;
        relay(pid, link, escort, idle, send_step, take_orders, killed).await;
    });
    Box::new(Running { pid, steps: Mutex::new(steps), orders, kill, gone, refusals })
}

async fn relay(
    pid: u32,
    mut link: Link,
    mut escort: Option<Escort>,
    idle: Idle,
    steps: mpsc::Sender<Step>,
    mut orders: mpsc::UnboundedReceiver<(Order, Answer)>,
    kill: CancellationToken,
) {
    let (expect_answer, mut answers) = mpsc::unbounded_channel::<Answer>();
    let mut untouched = true;
    let sending = async {
        let forward = async {
            while let Some((order, answer)) = orders.recv().await {
                untouched = false;
                if expect_answer.send(answer).is_err()
                    || link.orders.write_all(&order.encode()).await.is_err()
                {
                    break;
                }
            }
        };
        kill.run_until_cancelled(forward).await;
        untouched = false;
        let _ = link.orders.shutdown().await;
        std::future::pending().await
    };
    let receiving = async {
        loop {
            let answer = match Report::read(&mut link.reports).await.ok()? {
                Report::Output(bytes) => {
                    // With nobody listening, the command is already being killed.
                    let _ = steps.send(Step::Output(bytes)).await;
                    continue;
                }
                Report::Exited { exit, alone } => return Some((exit, alone)),
                Report::Started { .. } => return None,
                Report::Written => Ok(()),
                Report::Failed(cause) => Err(io::Error::other(cause)),
            };
            let _ = answers.try_recv().ok()?.send(answer);
        }
    };
    let ending = tokio::select! { ending = receiving => ending, ending = sending => ending };
    drop((orders, answers));

    let Some((exit, alone)) = ending else {
        // The keeper itself was killed. Its process group is as much as can still be found.
        if let Some(group) = i32::try_from(pid).ok().and_then(Pid::from_raw) {
            let _ = rustix::process::kill_process_group(group, Signal::KILL);
        }
        return;
    };
    escort.iter().for_each(Escort::settle);
    drop(escort.take_if(|_| alone));
    if alone && untouched {
        idle.put(link);
        let _ = steps.send(Step::Exited(exit)).await;
        return;
    }
    let _ = steps.send(Step::Exited(exit)).await;
    drop(steps);
    // The keeper stays for as long as the children that were left behind.
    if !alone && kill.run_until_cancelled(Report::read(&mut link.reports)).await.is_none() {
        let _ = link.orders.shutdown().await;
        let _ = Report::read(&mut link.reports).await;
    }
}

impl Running {
    async fn order(&self, order: Order) -> io::Result<()> {
        let (answer, answered) = oneshot::channel();
        let _ = self.orders.send((order, answer));
        answered
            .await
            .unwrap_or_else(|_| Err(io::Error::new(io::ErrorKind::BrokenPipe, "the command has exited")))
    }
}

#[async_trait]
impl Process for Running {
    fn pid(&self) -> u32 {
        self.pid
    }

    async fn next(&self) -> io::Result<Step> {
        let step = self.steps.lock().await.recv().await;
        step.ok_or_else(|| io::Error::other("the process that watched over the command was killed"))
    }

    async fn write(&self, bytes: Vec<u8>) -> io::Result<()> {
        self.order(Order::Write(bytes)).await
    }

    async fn close_input(&self) -> io::Result<()> {
        self.order(Order::CloseInput).await
    }

    async fn kill(&self) {
        self.kill.cancel();
        self.gone.cancelled().await;
    }

    fn refusals(&self) -> Vec<String> {
        self.refusals.list()
    }
}
