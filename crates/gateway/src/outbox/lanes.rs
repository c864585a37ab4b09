//! When each chat may next be sent to. This is all that the outbox keeps in memory.

use std::collections::HashMap;
use std::time::Duration;

use tokio::time::Instant;

use super::step::Stepped;
use crate::adapter::FaultKind;

const LONGEST_PAUSE: Duration = Duration::from_secs(300);
const LONGEST_LIMIT: Duration = Duration::from_secs(86_400);
/// How many messages may be on their way to one platform.
const AT_ONCE: usize = 8;

#[derive(Default)]
pub struct Lanes(HashMap<String, Lane>);

#[derive(Default)]
struct Lane {
    /// The platform, while a step runs.
    busy: Option<String>,
    /// The platform's pace or limit, which nothing shortens.
    paced_until: Option<Instant>,
    paused_until: Option<Instant>,
    failures: u32,
    /// The newest reply that has waited here.
    last_reply: Option<String>,
}

impl Lanes {
    pub fn is_busy(&self, lane: &str) -> bool {
        self.0.get(lane).is_some_and(|lane| lane.busy.is_some())
    }

    pub fn has_room(&self, platform: &str) -> bool {
        self.0.values().filter(|lane| lane.busy.as_deref() == Some(platform)).count() < AT_ONCE
    }

    pub fn has_failed(&self, lane: &str) -> bool {
        self.0.get(lane).is_some_and(|lane| lane.failures > 0)
    }

    /// Whether it is waiting to try again, or is trying again now.
    pub fn is_down(&self, lane: &str) -> bool {
        let is_paused = |lane: &Lane| lane.paused_until.is_some_and(|until| until > Instant::now());
        self.0.get(lane).is_some_and(|lane| is_paused(lane) || (lane.failures > 0 && lane.busy.is_some()))
    }

    /// `None` if it is ready.
    pub fn ready_at(&self, lane: &str) -> Option<Instant> {
        self.0
            .get(lane)
            .and_then(|lane| lane.paced_until.max(lane.paused_until))
            .filter(|at| *at > Instant::now())
    }

    /// A new reply shows that someone has just got through, so the pause ends.
    pub fn notice_reply(&mut self, lane: &str, key: &str) {
        if let Some(lane) = self.0.get_mut(lane).filter(|lane| lane.last_reply.as_deref() != Some(key)) {
            (lane.last_reply, lane.paused_until) = (Some(key.to_owned()), None);
        }
    }

    pub fn begin(&mut self, lane: &str, platform: &str, newest_reply: Option<&str>) {
        let lane = self.0.entry(lane.to_owned()).or_default();
        (lane.busy, lane.last_reply) = (Some(platform.to_owned()), newest_reply.map(str::to_owned));
    }

    pub fn end(&mut self, lane: &str, stepped: &Stepped, pace: Duration) {
        let (lane, now) = (self.0.entry(lane.to_owned()).or_default(), Instant::now());
        lane.busy = None;
        match *stepped {
            Stepped::Untouched => {}
            Stepped::Answered => {
                (lane.paced_until, lane.paused_until, lane.failures) = (Some(now + pace), None, 0)
            }
            Stepped::Failed(FaultKind::Limited(wait)) => {
                lane.paced_until =
                    Some(now + wait.max(pace).clamp(Duration::from_millis(100), LONGEST_LIMIT));
            }
            Stepped::Failed(kind) => {
                let doubling = Duration::from_secs(1 << lane.failures.min(12));
                let pause = match kind {
                    FaultKind::Unusable => LONGEST_PAUSE,
                    // Each try may be a copy in the chat.
                    FaultKind::InDoubt => doubling,
                    _ => doubling.min(LONGEST_PAUSE),
                };
                (lane.paced_until, lane.paused_until) = (Some(now + pace), Some(now + pause));
                lane.failures += 1;
            }
        }
    }

    pub fn forgive(&mut self) {
        self.0.values_mut().for_each(|lane| (lane.paused_until, lane.failures) = (None, 0));
    }

    /// Forgets the chats that have nothing to send and nothing to wait for.
    pub fn keep(&mut self, has_work: impl Fn(&str) -> bool) {
        let now = Some(Instant::now());
        self.0.retain(|id, lane| {
            lane.busy.is_some() || has_work(id) || lane.paced_until.max(lane.paused_until) > now
        });
    }
}
