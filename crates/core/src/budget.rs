//! Caps on what a turn and a day may spend. They are checked before every request to a model.

use std::num::NonZeroU64;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;
use talaria_protocol::{JournalError, Level, Reply, Scope, Spent, text};

use crate::Agent;
use crate::errands::Errand;
use crate::session::Session;

/// The `budget` section of the config.
#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct BudgetSettings {
    /// Tokens, in and out, that one turn may use. No cap when unset.
    pub tokens_per_turn: Option<NonZeroU64>,
    /// US dollars that one turn may cost. No cap when unset.
    pub usd_per_turn: Option<f64>,
    /// Tokens that all sessions together may use in a day. No cap when unset.
    pub tokens_per_day: Option<NonZeroU64>,
    /// US dollars that all sessions together may cost in a day. No cap when unset.
    pub usd_per_day: Option<f64>,
}

impl BudgetSettings {
    /// Says which daily cap `spent` has reached, if any.
    pub fn day_reached(&self, spent: &Spent) -> Option<String> {
        over(spent, self.tokens_per_day, self.usd_per_day, "day")
    }

    /// The same, as the reason for stopping, with its cure.
    pub fn day_stop(&self, spent: &Spent) -> Option<String> {
        let cap = self.day_reached(spent)?;
        Some(format!("stopped because today has used {cap}; raise it, or wait for midnight"))
    }
}

/// From the midnight `days` before today's to the next midnight, in the zone of `now`.
pub fn days_up_to(now: &jiff::ZonedDateTime, days: u16) -> Scope<'static> {
    let midnight = |offset: i64| {
        let day = now.checked_add(jiff::Span::new().days(offset)).and_then(|day| day.start_of_day());
        day.map(|day| day.timestamp().as_millisecond())
    };
    Scope::Between(midnight(-i64::from(days)).unwrap_or(0), midnight(1).unwrap_or(i64::MAX))
}

/// Why no further request may be made, if a cap is reached. The owner gets one alert for each.
pub(crate) fn reached(session: &Session) -> Result<Option<String>, JournalError> {
    let (agent, id) = (&session.agent, &session.info.id);
    let caps = &agent.budget;
    if caps.tokens_per_day.is_some() || caps.usd_per_day.is_some() {
        let now = (agent.clock)();
        if let Some(message) = caps.day_stop(&agent.ledger.total(days_up_to(&now, 0))?) {
            alert_once(agent, "budget:day", &json!([now.date().to_string(), caps]), &message)?;
            return Ok(Some(message));
        }
    }
    if let Some(message) = session.parent.as_ref().map(|parent| parent.capped()).transpose()?.flatten() {
        return Ok(Some(message));
    }
    let Some((turn, spent)) = session.fold().turn.as_ref().map(|turn| (turn.seq, turn.spent)) else {
        return Ok(None);
    };
    if session.errand.as_ref().is_some_and(Errand::is_review) {
        let cap = agent.review.max_tokens.get();
        return Ok((spent.tokens() >= cap).then(|| format!("stopped because `review.max_tokens` is {cap}")));
    }
    let Some(cap) = over(&spent, caps.tokens_per_turn, caps.usd_per_turn, "turn") else { return Ok(None) };
    let message = format!("stopped because this turn has used {cap}; say \"continue\", or raise it");
    alert_once(agent, "budget:turn", &json!([id, turn]), &format!("session {id} {message}"))?;
    Ok(Some(message))
}

/// Says, for a turn's first reply of unknown cost, that a cap in money cannot count it.
pub(crate) fn warn_if_unpriced(session: &Session, reply: &Reply) {
    let caps = &session.agent.budget;
    let is_first = session.fold().turn.as_ref().is_some_and(|turn| turn.spent.unpriced_requests == 0);
    if is_first && reply.cost_usd.is_none() && caps.usd_per_turn.or(caps.usd_per_day).is_some() {
        let warning = format!(
            "the cost of {} is unknown, so `budget` cannot count it in dollars; give it a `price`, or set a cap in tokens",
            reply.model
        );
        session.notice(Level::Warning, warning);
    }
}

fn over(spent: &Spent, tokens: Option<NonZeroU64>, usd: Option<f64>, period: &str) -> Option<String> {
    if let Some(cap) = tokens.filter(|cap| spent.tokens() >= cap.get()) {
        return Some(format!("{} tokens, and `budget.tokens_per_{period}` is {cap}", spent.tokens()));
    }
    let cap = usd.filter(|cap| spent.known_cost_usd >= *cap)?;
    Some(format!("{}, and `budget.usd_per_{period}` is {cap}", text::dollars(spent.known_cost_usd)))
}

fn alert_once(
    agent: &Agent,
    key: &str,
    occasion: &serde_json::Value,
    alert: &str,
) -> Result<(), JournalError> {
    let last = agent.facts.get(key)?;
    if last.as_ref() != Some(occasion) {
        agent.facts.swap(key, last.as_ref(), Some(occasion), Some(alert))?;
    }
    Ok(())
}
