//! Threads on which the sessions of the API's runs work while the main one serves HTTP, chats and jobs.
//!
//! A session and all that it spawns stay on one thread, as they do behind every other front door.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, PoisonError};
use std::thread::JoinHandle;

use talaria_protocol::{Bounds, CancellationToken, Door, JournalError, Link, Sessions};
use tokio::runtime::{Builder, Handle};

/// As much as a main thread has.
const STACK_BYTES: usize = 8 << 20;

/// More would mostly wait for the journal, which takes one writer at a time.
pub const COUNT: usize = 2;

#[derive(Default)]
pub struct Lanes {
    lanes: [Lane; COUNT],
    next: AtomicUsize,
}

#[derive(Default)]
struct Lane {
    running: Mutex<Option<(Handle, JoinHandle<()>)>>,
    stop: CancellationToken,
}

struct OnLane {
    lanes: Arc<Lanes>,
    sessions: Arc<dyn Sessions>,
}

impl Lanes {
    pub fn carry(self: &Arc<Self>, sessions: Arc<dyn Sessions>) -> Arc<dyn Sessions> {
        Arc::new(OnLane { lanes: self.clone(), sessions })
    }

    pub fn open(&self) -> std::io::Result<()> {
        self.lanes.iter().try_for_each(|lane| lane.open().map(drop))
    }

    /// Drops the sessions that are still open, and with them the processes that they started.
    pub fn close(&self) {
        self.lanes.iter().for_each(Lane::close);
    }
}

impl Lane {
    /// Starts the thread, unless it runs.
    fn open(&self) -> std::io::Result<Handle> {
        let mut running = self.running.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some((handle, _)) = &*running {
            return Ok(handle.clone());
        }
        let ((made, is_made), stop) = (std::sync::mpsc::channel(), self.stop.clone());
        let serve = move || match Builder::new_current_thread().enable_all().build() {
            Ok(runtime) => {
                drop(made.send(Ok(runtime.handle().clone())));
                runtime.block_on(stop.cancelled());
                runtime.shutdown_background();
            }
            Err(error) => drop(made.send(Err(error))),
        };
        let thread =
            std::thread::Builder::new().name("sessions".into()).stack_size(STACK_BYTES).spawn(serve)?;
        let handle = is_made.recv().map_err(std::io::Error::other)??;
        *running = Some((handle.clone(), thread));
        Ok(handle)
    }

    fn close(&self) {
        self.stop.cancel();
        let running = self.running.lock().unwrap_or_else(PoisonError::into_inner).take();
        drop(running.map(|(_, thread)| thread.join()));
    }
}

impl Sessions for OnLane {
    fn connect(self: Arc<Self>, door: Door) -> Result<Link, JournalError> {
        let lane = &self.lanes.lanes[self.lanes.next.fetch_add(1, Ordering::Relaxed) % COUNT];
        let handle = lane.open().map_err(|error| {
            JournalError(format!("cannot start a thread: {error}; raise the limit on processes"))
        })?;
        let _spawns_there = handle.enter();
        self.sessions.clone().connect(door)
    }

    fn bounds(&self, door: &Door) -> Result<Bounds, String> {
        self.sessions.bounds(door)
    }
}
