//! One life of a server, on a task of its own: start it, list its tools, watch it, and end it.
//!
//! Invariant: the next life begins only when this one's processes are gone.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use serde_json::json;
use talaria_protocol::CancellationToken;
use tokio::sync::{Notify, watch};
use tokio::time::{Instant, sleep_until, timeout};

use super::catalog::Listing;
use super::connection::Connection;
use super::failure::Failure;
use super::lock;
use super::settings::span;
use super::shared::Shared;

/// How long a server has to answer a ping, unless its calls have less.
const PING_PATIENCE: Duration = Duration::from_secs(10);
/// How soon a server that is due to stop, but in use, is looked at again.
const RECHECK: Duration = Duration::from_secs(1);
const FAREWELL: Duration = Duration::from_secs(2);

#[derive(Clone)]
pub(super) struct Life {
    pub phase: watch::Receiver<Phase>,
    pub orders: Arc<Orders>,
}

#[derive(Clone)]
pub(super) enum Phase {
    /// It is starting, being checked, or stopping.
    Busy,
    /// Whoever holds the connection keeps the server from being stopped as idle.
    Ready(Arc<Connection>),
    /// With what went wrong, if anything did.
    Over(Option<String>),
}

#[derive(Default)]
pub(super) struct Orders {
    pub end: CancellationToken,
    /// List the tools again.
    pub relist: Notify,
    /// See whether it still answers, and end it if not.
    pub check: Notify,
}

/// What the back-off needs to know.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Mishap {
    Died,
    DidNotStart,
    HungAtStart,
    NeedsLogin,
}

impl Life {
    pub fn begin(server: Arc<Shared>) -> Self {
        let (report, phase) = watch::channel(Phase::Busy);
        let orders = Arc::new(Orders { end: server.closed.child_token(), ..Orders::default() });
        tokio::spawn(live(server, Arc::clone(&orders), report));
        Self { phase, orders }
    }

    pub fn is_over(&self) -> bool {
        matches!(*self.phase.borrow(), Phase::Over(_)) || self.phase.has_changed().is_err()
    }
}

async fn live(server: Arc<Shared>, orders: Arc<Orders>, report: watch::Sender<Phase>) {
    let mut child = None;
    let ended = orders.end.run_until_cancelled(async {
        let start = async {
            let (connection, session) = Connection::open(&server, &mut child).await?;
            server.is_stale.store(false, Ordering::Relaxed);
            server.learn(&Listing::fetch(&connection, &server.settings).await?);
            Ok((Arc::new(connection), session))
        };
        match timeout(span(server.settings.connect_timeout), start).await {
            Ok(Ok(started)) => Ok(started),
            Ok(Err(failure @ Failure::Unauthorized(_))) => Err((Mishap::NeedsLogin, failure)),
            Ok(Err(failure)) => Err((Mishap::DidNotStart, failure)),
            Err(_) => {
                let cause = format!("it did not answer within {} s", server.settings.connect_timeout);
                Err((Mishap::HungAtStart, Failure::Broken(cause)))
            }
        }
    });
    let mishap = match ended.await {
        Some(Ok((connection, session))) => {
            let (goodbye, mut closed) = (session.cancellation_token(), std::pin::pin!(session.waiting()));
            let (failure, is_closed) = tokio::select! {
                failure = watch_over(&server, &connection, &orders, &report) => (failure, false),
                () = connection.follow_changes(&server) => (None, false),
                () = orders.end.cancelled() => (None, false),
                _ = &mut closed => (Some(Failure::broken("it closed the connection")), true),
            };
            report.send_replace(Phase::Busy);
            goodbye.cancel();
            if !is_closed {
                drop(timeout(FAREWELL, closed).await);
            }
            failure.map(|failure| (Mishap::Died, failure))
        }
        Some(Err(mishap)) => Some(mishap),
        None => None,
    };
    let last_words = match child {
        Some(child) => child.stop().await,
        None => String::new(),
    };
    let cause = mishap.map(|(mishap, failure)| server.record(mishap, &failure, &last_words));
    report.send_replace(Phase::Over(cause));
}

/// Returns when the server is to be stopped, with what is wrong with it.
async fn watch_over(
    server: &Shared,
    connection: &Arc<Connection>,
    orders: &Orders,
    report: &watch::Sender<Phase>,
) -> Option<Failure> {
    let settings = &server.settings;
    let (old_at, mut checked) = (Instant::now() + span(settings.max_lifetime_seconds), Instant::now());
    let mut not_before = Instant::now();
    // Takes the connection out of use, unless a call holds it beside this task and the phase.
    let withdraw = || {
        report.send_if_modified(|phase| {
            let is_free = Arc::strong_count(connection) <= 2;
            if is_free {
                *phase = Phase::Busy;
            }
            is_free
        })
    };
    loop {
        report.send_replace(Phase::Ready(Arc::clone(connection)));
        let stop_at = || old_at.min(*lock(&connection.last_used) + span(settings.idle_timeout_seconds));
        let check_at = checked.max(*lock(&connection.last_used)) + span(settings.keepalive_interval);
        tokio::select! {
            () = orders.relist.notified() => {
                // A server that says so without end is listed once a second.
                sleep_until(not_before).await;
                if let Err(cause) = server.relist(connection).await {
                    tracing::warn!("{cause}");
                }
                not_before = Instant::now() + RECHECK;
                continue;
            }
            () = sleep_until(stop_at().max(not_before)) => {
                if stop_at() <= Instant::now() && withdraw() {
                    return None;
                }
                not_before = Instant::now() + RECHECK;
                continue;
            }
            () = orders.check.notified() => {}
            () = sleep_until(check_at) => {}
        }
        checked = Instant::now();
        // A server that is at work on a call may well not answer.
        if withdraw() {
            match timeout(PING_PATIENCE.min(span(settings.timeout)), connection.request("ping", json!({})))
                .await
            {
                Ok(Ok(_) | Err(Failure::Refused(_) | Failure::Unauthorized(_))) => {}
                Ok(Err(failure)) => return Some(failure),
                Err(_) => return Some(Failure::broken("it stopped answering")),
            }
        }
    }
}
