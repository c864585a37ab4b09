//! Remembers what a server said of a model, so that later runs send nothing but the chat request.
//!
//! Nothing here can fail a run: what cannot be learnt, read or stored is just unknown.

use serde::{Deserialize, Serialize};
use serde_json::json;
use talaria_protocol::{Facts, ModelError, ModelErrorKind};

use crate::discover::{Learnt, Listing};
use crate::{Endpoint, Resolver, ToolCalling, vision};

/// At this many tokens or fewer, a window counts as small.
const SMALL_WINDOW: u32 = 8192;
/// Seconds until a server that gave no window is asked again.
const AFTER_SILENCE: i64 = 24 * 60 * 60;
/// The same for one that was down or busy, and may well have an answer once it is up.
const AFTER_OUTAGE: i64 = 5 * 60;

#[derive(Serialize, Deserialize)]
struct Record {
    learnt: Learnt,
    /// In Unix seconds; never when `None`.
    ask_again_at: Option<i64>,
}

impl Resolver<'_> {
    /// Asks the server afresh, forgets the window that an overflow proved, and returns what was said.
    /// A configured window stays in force.
    pub async fn relearn(&self, endpoint: &mut Endpoint) -> Learnt {
        store(self.facts, &endpoint.window_fact(), None);
        store(self.facts, &endpoint.blindness_fact(), None);
        let learnt = self.ask(endpoint, None).await;
        endpoint.apply(&learnt, None);
        learnt
    }

    /// `listing` is the server's, if it has just been fetched.
    pub(crate) async fn learn(&self, endpoint: &mut Endpoint, listing: Option<Listing>) {
        let fact = self.facts.get(&endpoint.learnt_fact()).ok().flatten();
        let record = fact.and_then(|fact| serde_json::from_value::<Record>(fact).ok());
        let due = record.as_ref().is_none_or(|record| record.ask_again_at.is_some_and(|at| at <= now()));
        let learnt = if due && endpoint.settings.context_length.is_none() {
            self.ask(endpoint, listing).await
        } else {
            record.map(|record| record.learnt).unwrap_or_default()
        };
        endpoint.apply(&learnt, endpoint.proven_window(self.facts));
    }

    async fn ask(&self, endpoint: &Endpoint, listing: Option<Listing>) -> Learnt {
        let listing = match listing {
            Some(listing) => Ok(listing),
            None => Listing::of(self.http, endpoint).await,
        };
        let (learnt, pause) = match listing {
            Ok(listing) => (listing.about(self.http, endpoint).await, AFTER_SILENCE),
            Err(ModelError { kind: ModelErrorKind::Transient { .. }, .. }) => {
                (Learnt::default(), AFTER_OUTAGE)
            }
            Err(_) => (Learnt::default(), AFTER_SILENCE),
        };
        let ask_again_at = match learnt.window {
            Some(_) => learnt.assumed.then_some(0),
            None => Some(now() + pause),
        };
        let record = Record { learnt, ask_again_at };
        store(self.facts, &endpoint.learnt_fact(), Some(json!(record)));
        record.learnt
    }
}

impl Endpoint {
    /// Keeps a window that an overflow error proved. It caps the configured one until it is relearnt.
    pub fn remember_window(&self, facts: &dyn Facts, tokens: u32) {
        store(facts, &self.window_fact(), Some(tokens.into()));
    }

    /// Keeps that the model has refused images as such, until it is relearnt.
    pub(crate) fn remember_blindness(&self, facts: &dyn Facts) {
        store(facts, &self.blindness_fact(), Some(true.into()));
    }

    /// Whether the model takes images, as far as is known without asking its server.
    pub fn sees(&self, facts: &dyn Facts) -> Option<bool> {
        let fact = |key: String| facts.get(&key).ok().flatten();
        let refused = || fact(self.blindness_fact()).map(|_| false);
        let said = || serde_json::from_value::<Record>(fact(self.learnt_fact())?).ok()?.learnt.vision;
        self.settings
            .supports_vision
            .or_else(refused)
            .or_else(said)
            .or_else(|| vision::by_name(&self.info.name))
    }

    fn blindness_fact(&self) -> String {
        format!("blind:{} {}", self.place(), self.info.name)
    }

    pub fn proven_window(&self, facts: &dyn Facts) -> Option<u32> {
        let tokens = facts.get(&self.window_fact()).ok()??.as_u64()?;
        u32::try_from(tokens).ok().filter(|tokens| *tokens > 0)
    }

    fn window_fact(&self) -> String {
        format!("window:{} {}", self.place(), self.info.name)
    }

    /// It depends on the key, so that what a server withheld from a bad one is asked for again.
    fn learnt_fact(&self) -> String {
        format!("learnt:{}", self.identity())
    }

    fn apply(&mut self, learnt: &Learnt, proven: Option<u32>) {
        let believed = self.settings.context_length.map(u32::from).or(learnt.window);
        self.info.context_length = believed.into_iter().chain(proven).min();
        self.price = self.price.or(learnt.price);
        if learnt.tools == Some(false) {
            self.settings.tool_calling.get_or_insert(ToolCalling::Constrained);
        }
        let constrained = self.settings.tool_calling == Some(ToolCalling::Constrained);
        self.info.small = self.info.context_length.map_or(constrained, |tokens| tokens <= SMALL_WINDOW);
    }
}

/// Losing a race leaves what another process has just learnt, which is as good.
fn store(facts: &dyn Facts, key: &str, value: Option<serde_json::Value>) {
    if let Ok(old) = facts.get(key)
        && old != value
    {
        let _ = facts.swap(key, old.as_ref(), value.as_ref(), None);
    }
}

fn now() -> i64 {
    jiff::Timestamp::now().as_second()
}
