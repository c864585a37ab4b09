//! Background commands, each visible only to the session that started it.
//!
//! A task reads each one's output until it exits, so it never blocks for want of a reader. The list
//! lives in memory, as the commands themselves die with the agent.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use talaria_protocol::processes::{Launch, Process, Step};
use talaria_protocol::{Report, ToolCx, ToolError, text};
use tokio::sync::watch;
use tokio::time::{Instant, sleep_until};

use super::capture::Capture;
use super::shell::Reads;
use super::watch::Watch;

const MAX_RUNNING_PER_SESSION: usize = 32;
const MAX_FINISHED: usize = 128;

/// What the call that started a job asked for.
pub struct Plan {
    pub launch: Launch,
    pub reads: Reads,
    pub timeout: Option<Duration>,
    pub notify_on_complete: bool,
    pub patterns: Vec<String>,
}

pub struct Job {
    pub id: String,
    pub plan: Plan,
    pub process: Box<dyn Process>,
    pub started_at: jiff::Timestamp,
    session: String,
    started: Instant,
    capture: Mutex<Capture>,
    /// Input since the last whole line, which is judged again with what follows it.
    typed: Mutex<String>,
    killed: AtomicBool,
    end: watch::Sender<Option<End>>,
}

#[derive(Clone)]
pub struct End {
    pub code: i32,
    /// Why, if it did not end by itself.
    pub cause: Option<String>,
    after: Duration,
}

#[derive(Default)]
pub struct Jobs(Mutex<Vec<Arc<Job>>>);

impl Jobs {
    pub fn of(&self, session: &str) -> Vec<Arc<Job>> {
        lock(&self.0).iter().filter(|job| job.session == session).cloned().collect()
    }

    pub fn check_room(&self, session: &str) -> Result<(), ToolError> {
        if self.of(session).iter().filter(|job| job.end().is_none()).count() >= MAX_RUNNING_PER_SESSION {
            return Err(ToolError::new(format!(
                "{MAX_RUNNING_PER_SESSION} background commands are running, which is the limit; kill one with `process`"
            )));
        }
        Ok(())
    }

    /// Takes charge of a started command, and returns its id.
    pub fn add(&self, process: Box<dyn Process>, plan: Plan, cx: &ToolCx) -> String {
        let job = Arc::new(Job {
            // Random, so that an id from before a restart never names another command.
            id: format!("proc_{:08x}", fastrand::u32(..)),
            plan,
            process,
            started_at: jiff::Timestamp::now(),
            session: cx.session.clone(),
            started: Instant::now(),
            capture: Mutex::new(Capture::new(cx)),
            typed: Mutex::default(),
            killed: AtomicBool::new(false),
            end: watch::Sender::new(None),
        });
        let mut jobs = lock(&self.0);
        let mut excess = jobs.iter().filter(|job| job.end().is_some()).count().saturating_sub(MAX_FINISHED);
        jobs.retain(|job| {
            let forget = excess > 0 && job.end().is_some();
            excess -= usize::from(forget);
            !forget
        });
        jobs.push(job.clone());
        let id = job.id.clone();
        tokio::spawn(job.follow(cx.notify.clone()));
        id
    }
}

impl Job {
    pub fn capture(&self) -> MutexGuard<'_, Capture> {
        lock(&self.capture)
    }

    pub fn typed(&self) -> MutexGuard<'_, String> {
        lock(&self.typed)
    }

    pub fn end(&self) -> Option<End> {
        self.end.borrow().clone()
    }

    pub fn uptime(&self) -> Duration {
        self.end().map_or_else(|| self.started.elapsed(), |end| end.after)
    }

    pub fn command(&self) -> String {
        text::preview(&self.plan.launch.script, 120)
    }

    pub async fn wait(&self) {
        let _ = self.end.subscribe().wait_for(Option::is_some).await;
    }

    pub async fn kill(&self) {
        self.killed.store(true, Ordering::Relaxed);
        self.process.kill().await;
        self.wait().await;
    }

    async fn follow(self: Arc<Self>, notify: Report) {
        let tell =
            |news: String| notify(format!("Background process {} ({}) {news}", self.id, self.command()));
        let mut watch = Watch::new(&self.plan.patterns);
        let mut cause = None;
        let time_limit = async {
            if let Some(limit) = self.plan.timeout {
                tokio::time::sleep(limit).await;
                cause = Some(format!("killed at its timeout of {} s", limit.as_secs_f64()));
                self.process.kill().await;
            }
            std::future::pending().await
        };
        let reading = async {
            loop {
                let due = watch.due();
                tokio::select! {
                    step = self.process.next() => match step {
                        Ok(Step::Output(bytes)) => watch.scan(&self.capture().push(bytes)),
                        Ok(Step::Exited(exit)) => return Ok(exit.code),
                        Err(error) => return Err(error.to_string()),
                    },
                    () = sleep_until(due.unwrap_or_else(Instant::now)), if due.is_some() => {
                        watch.take().into_iter().for_each(tell);
                    }
                }
            }
        };
        let ending = tokio::select! { ending = reading => ending, ending = time_limit => ending };
        let code = *ending.as_ref().unwrap_or(&-1);
        let cause = cause.or(ending.err());

        // Whoever killed it, or is waiting for it, hears of the end that way.
        let killed = self.killed.load(Ordering::Relaxed);
        let mut news = Vec::from_iter(watch.take().filter(|_| !killed));
        if self.plan.notify_on_complete && !killed && self.end.receiver_count() == 0 {
            let how = cause
                .as_ref()
                .map_or_else(|| format!("exited with code {code}"), |cause| format!("ended: {cause}"));
            news.push(format!("{how}. Its last output:\n{}", self.capture().last_lines(20, 1500)));
        }
        self.end.send_replace(Some(End { code, cause, after: self.started.elapsed() }));
        if !news.is_empty() {
            tell(news.join("\n"));
        }
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
