//! The loop of the one process that delivers: it starts a step in every chat that is ready, and sleeps.

use std::collections::BTreeMap;
use std::fs::{DirBuilder, File, TryLockError};
use std::os::unix::fs::DirBuilderExt;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::BoxFuture;
use futures_util::stream::{FuturesUnordered, StreamExt};
use talaria_protocol::Held;
use talaria_protocol::{Delivery, JournalError};
use tokio::time::{Instant, sleep, sleep_until, timeout};

use super::lanes::Lanes;
use super::slip::{Kind, Slip, lane_of};
use super::step::Stepped;
use super::{CHANGED, Outbox, Routes, lock};
use crate::adapter::FaultKind;

/// How often it looks for other processes' letters, for alerts and at the wall clock.
const TICK: Duration = Duration::from_secs(1);
const GRACE: Duration = Duration::from_secs(5);
const TIDY_EVERY: Duration = Duration::from_secs(6 * 3600);

pub async fn serve(outbox: &Outbox, stop: impl Future<Output = ()>) {
    let mut stop = pin!(stop);
    let _turn = loop {
        let pause = match take_turn(outbox) {
            Ok(Some(turn)) => break turn,
            Ok(None) => TICK / 4,
            Err(cause) => {
                tracing::error!("{cause}");
                TICK * 60
            }
        };
        if timeout(pause, &mut stop).await.is_ok() {
            return;
        }
    };
    let (mut drain, mut changed) = (Drain::new(outbox, true), CHANGED.subscribe());
    loop {
        changed.mark_unchanged();
        let plan = drain.dispatch().unwrap_or_else(|error| {
            tracing::error!("the outbox cannot be read: {error}");
            Plan { next: Some(Instant::now() + GRACE), ..Plan::default() }
        });
        tokio::select! {
            () = &mut stop => break,
            Some(landing) = drain.flights.next() => drain.land(landing),
            _ = changed.changed() => {}
            () = idle(outbox, plan) => {}
        }
    }
    drain.retries = false;
    let _ = timeout(GRACE, drain.run_out(Instant::now() + GRACE / 2)).await;
}

pub async fn once(
    outbox: &Outbox,
    patience: Duration,
    is_done: &(dyn Fn() -> Result<bool, String> + Sync),
) -> Result<(), String> {
    let deadline = Instant::now() + patience;
    loop {
        if let Some(_turn) = take_turn(outbox)? {
            return Drain::new(outbox, false).run_out(deadline).await.map_err(|error| error.0);
        }
        if is_done()? || Instant::now() >= deadline {
            return Ok(());
        }
        sleep(TICK / 20).await;
    }
}

/// The kernel lets go of the lock when its process dies.
fn take_turn(outbox: &Outbox) -> Result<Option<Held>, String> {
    let folder = &outbox.ground.folder;
    let opened = DirBuilder::new().recursive(true).mode(0o700).create(folder);
    let opened =
        opened.and_then(|()| File::options().append(true).create(true).open(folder.join("drain.lock")));
    match opened.map_err(TryLockError::Error).and_then(Held::take) {
        Ok(file) => Ok(Some(file)),
        Err(TryLockError::WouldBlock) => Ok(None),
        Err(TryLockError::Error(error)) => {
            Err(format!("cannot lock {}: {error}; make it writable", folder.display()))
        }
    }
}

/// What the last dispatch saw, and when another is due.
#[derive(Default)]
struct Plan {
    next: Option<Instant>,
    /// By the wall clock, which may jump.
    next_ms: Option<i64>,
    revision: i64,
    quiet: bool,
}

async fn idle(outbox: &Outbox, plan: Plan) {
    loop {
        let tick = Instant::now() + TICK;
        sleep_until(plan.next.map_or(tick, |next| next.min(tick))).await;
        let now = outbox.now_ms();
        if plan.next.is_some_and(|next| next <= Instant::now())
            || plan.next_ms.is_some_and(|next| next <= now)
            || outbox.ground.rows.revision().ok() != Some(plan.revision)
            || outbox.routes().quiet_at(now).is_some() != plan.quiet
            || outbox.post_alerts().unwrap_or(true)
        {
            return;
        }
    }
}

type Landing = (String, Duration, Result<Stepped, JournalError>);

struct Drain<'a> {
    outbox: &'a Outbox,
    routes: Arc<Routes>,
    lanes: Lanes,
    flights: FuturesUnordered<BoxFuture<'a, Landing>>,
    /// Whether a chat that has failed is tried again.
    retries: bool,
    tidy_at: Instant,
}

/// What waits for one chat.
#[derive(Default)]
struct Queue {
    platform: String,
    replies: Vec<Slip>,
    stream: Option<String>,
    letter: Option<Slip>,
    limited_until_ms: Option<i64>,
}

impl<'a> Drain<'a> {
    fn new(outbox: &'a Outbox, retries: bool) -> Self {
        let (lanes, flights) = Default::default();
        Self { outbox, routes: outbox.routes(), lanes, flights, retries, tidy_at: Instant::now() }
    }

    /// Until nothing more can start before `deadline`, and nothing is on its way.
    async fn run_out(&mut self, deadline: Instant) -> Result<(), JournalError> {
        loop {
            let next = if Instant::now() <= deadline { self.dispatch()?.next } else { None };
            // Other processes rely on this one while it waits for a slow platform.
            let tick = (!self.flights.is_empty()).then(|| Instant::now() + TICK);
            let next = next.into_iter().chain(tick).min().filter(|next| *next < deadline);
            tokio::select! {
                Some(landing) = self.flights.next() => self.land(landing),
                () = sleep_until(next.unwrap_or(deadline)), if next.is_some() => {}
                else => return Ok(()),
            }
        }
    }

    fn land(&mut self, (lane, pace, stepped): Landing) {
        let stepped = stepped.unwrap_or_else(|error| {
            tracing::error!("the outbox cannot be written: {error}");
            Stepped::Failed(FaultKind::Passing)
        });
        self.lanes.end(&lane, &stepped, pace);
    }

    fn dispatch(&mut self) -> Result<Plan, JournalError> {
        let (outbox, routes, now) = (self.outbox, self.outbox.routes(), self.outbox.now_ms());
        if !Arc::ptr_eq(&routes, &self.routes) {
            self.routes = routes;
            self.lanes.forgive();
        }
        if self.tidy_at <= Instant::now() {
            self.tidy_at = Instant::now() + TIDY_EVERY;
            outbox.tidy()?;
        }
        let (revision, quiet) = (outbox.ground.rows.revision()?, self.routes.quiet_at(now).is_some());
        let mut plan = Plan { next: Some(self.tidy_at), next_ms: None, revision, quiet };
        outbox.post_alerts()?;
        let queues = self.queues(&mut plan, now)?;
        self.lanes.keep(|lane| queues.contains_key(lane));
        // People first, where a platform has room for only some.
        let mut queues: Vec<_> = queues.into_iter().collect();
        queues.sort_by_key(|(_, queue)| queue.replies.is_empty());
        for (lane, queue) in queues {
            if self.lanes.is_busy(&lane) || (!self.retries && self.lanes.has_failed(&lane)) {
                continue;
            }
            queue.replies.last().into_iter().for_each(|reply| self.lanes.notice_reply(&lane, &reply.key));
            let limit = queue.limited_until_ms.filter(|until| *until > now);
            let limit = limit.map(|until| Instant::now() + Duration::from_millis(until.abs_diff(now)));
            match self.lanes.ready_at(&lane).max(limit) {
                Some(at) => plan.next = plan.next.min(Some(at)),
                None if self.lanes.has_room(&queue.platform) => self.start(lane, queue),
                None => {}
            }
        }
        Ok(plan)
    }

    fn queues(&self, plan: &mut Plan, now: i64) -> Result<BTreeMap<String, Queue>, JournalError> {
        let mut queues = BTreeMap::<String, Queue>::new();
        for slip in self.outbox.open_slips(None)? {
            let slip =
                if self.lanes.is_busy(&lane_of(&slip.to)) { Some(slip) } else { self.review(slip, now)? };
            let Some(slip) = slip else { continue };
            plan.next_ms = plan.next_ms.into_iter().chain(slip.expires_at_ms.filter(|at| *at > now)).min();
            if plan.quiet && slip.is_routine() {
                continue;
            }
            let queue = queues.entry(lane_of(&slip.to)).or_default();
            queue.platform.clone_from(&slip.to.platform);
            let limit = slip.failure.as_ref().and_then(|failure| failure.limited_until_ms);
            queue.limited_until_ms = queue.limited_until_ms.max(limit);
            match slip.is_for_a_person() {
                true => queue.replies.push(slip),
                false => drop(queue.letter.get_or_insert(slip)),
            }
        }
        for (key, stream) in lock(&self.outbox.streams).iter().filter(|(_, stream)| stream.unshown) {
            let queue = queues.entry(lane_of(&stream.reply.to)).or_default();
            (queue.platform, queue.stream) = (stream.reply.to.platform.clone(), Some(key.clone()));
        }
        Ok(queues)
    }

    /// Does for a letter what needs no platform. `None` if that was the end of it.
    fn review(&self, mut slip: Slip, now: i64) -> Result<Option<Slip>, JournalError> {
        self.outbox.archive(&mut slip, &self.routes)?;
        if slip.sent == 0 && slip.expires_at_ms.is_some_and(|at| at <= now) {
            // It may be noticed only in the morning, so the hour of its end is what counts.
            let held =
                slip.expires_at_ms.and_then(|at| self.routes.quiet_at(at)).filter(|_| slip.is_routine());
            let reason = match (held, &slip.failure) {
                (Some(hours), _) => format!("it expired during quiet hours ({hours})"),
                (None, Some(failure)) => format!("it expired while it could not be sent: {}", failure.reason),
                (None, None) => "it expired before its turn came".to_owned(),
            };
            return self.outbox.close(slip, Delivery::Dropped { reason }, None).map(|()| None);
        }
        let is_down = |lane: &str| self.lanes.is_down(lane) || (!self.retries && self.lanes.has_failed(lane));
        if slip.kind == Kind::Alert
            && (is_down(&lane_of(&slip.to)) || self.routes.homes().all(|home| *home != slip.to))
        {
            let mut homes = self.routes.homes();
            if let Some(home) = homes.find(|home| !is_down(&lane_of(home)) && !slip.refused_by.contains(home))
            {
                self.outbox.redirect(&mut slip, home)?;
            }
        }
        Ok(Some(slip))
    }

    fn start(&mut self, lane: String, Queue { platform, replies, stream, letter, .. }: Queue) {
        self.lanes.begin(&lane, &platform, replies.last().map(|reply| reply.key.as_str()));
        let (outbox, routes) = (self.outbox, self.routes.clone());
        let pace =
            routes.platforms.get(&platform).map_or(Duration::ZERO, |route| route.adapter.traits().pace);
        self.flights.push(Box::pin(async move {
            let stepped = match (replies.into_iter().next(), stream, letter) {
                (Some(slip), _, _) | (None, None, Some(slip)) => outbox.step(&routes, slip).await,
                (None, Some(key), _) => outbox.preview(&routes, &key).await,
                (None, None, None) => Ok(Stepped::Untouched),
            };
            (lane, pace, stepped)
        }));
    }
}
