//! Lets a person's requests to a model go ahead of background work.

use std::time::Duration;

use tokio::sync::watch;

/// Background work waits no longer than this for each request, so that it is never starved.
const PATIENCE: Duration = Duration::from_secs(60);

/// Counts the requests that people are waiting for.
#[derive(Default)]
pub struct Traffic(watch::Sender<usize>);

pub(crate) struct Place<'a>(&'a Traffic);

impl Traffic {
    /// To be held during a request.
    pub(crate) async fn enter(&self, background: bool) -> Option<Place<'_>> {
        if background {
            let _ = tokio::time::timeout(PATIENCE, self.0.subscribe().wait_for(|people| *people == 0)).await;
            return None;
        }
        self.0.send_modify(|people| *people += 1);
        Some(Place(self))
    }
}

impl Drop for Place<'_> {
    fn drop(&mut self) {
        self.0.0.send_modify(|people| *people -= 1);
    }
}
