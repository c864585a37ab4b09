//! Flushes the write-ahead log once for all who are waiting.
//!
//! A flush that is under way may have missed a commit, so whoever asks joins the next one. No lock is held
//! by a future, and one that is dropped or left unpolled holds up nobody.

use std::fs::File;
use std::sync::{Arc, Mutex, PoisonError, Weak};

use tokio::sync::watch;

type Flush = watch::Sender<Option<Result<(), String>>>;

pub(crate) struct Wal {
    file: Mutex<File>,
    /// The flush that has not begun.
    next: Mutex<Weak<Flush>>,
}

impl Wal {
    pub fn new(file: File) -> Arc<Self> {
        Arc::new(Self { file: Mutex::new(file), next: Mutex::default() })
    }

    pub async fn flush(self: &Arc<Self>) -> Result<(), String> {
        // The other sessions that are ready to commit do so first, and then share this flush.
        tokio::task::yield_now().await;
        let mut outcome = self.join();
        let outcome = outcome.wait_for(Option::is_some).await.ok().and_then(|outcome| outcome.clone());
        outcome.unwrap_or_else(|| Err("the flush was cancelled".to_owned()))
    }

    fn join(self: &Arc<Self>) -> watch::Receiver<Option<Result<(), String>>> {
        let mut next = self.next.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(flush) = next.upgrade() {
            return flush.subscribe();
        }
        let (flush, outcome) = watch::channel(None);
        let (wal, flush) = (self.clone(), Arc::new(flush));
        *next = Arc::downgrade(&flush);
        tokio::task::spawn_blocking(move || {
            let file = wal.file.lock().unwrap_or_else(PoisonError::into_inner);
            *wal.next.lock().unwrap_or_else(PoisonError::into_inner) = Weak::new();
            flush.send_replace(Some(file.sync_data().map_err(|error| error.to_string())));
        });
        outcome
    }
}
