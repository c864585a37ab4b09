//! Runs a cleared call within its bounds, and notes what it brought from outside.

use std::time::Duration;

use serde_json::Value;
use talaria_protocol::{Effect, Entry, JournalError, Network, Ticket, ToolCx, ToolStatus};

use super::attempt::{Outcome, attempt};
use super::{Cleared, Gate, Line, NOT_RUN};
use crate::rules::Host;
use crate::{confine, outside, undo};

impl Gate<'_> {
    pub(super) async fn execute(
        &self,
        Cleared { action, case, rules, answer }: Cleared<'_>,
    ) -> Result<Outcome, JournalError> {
        let session = self.turn.session;
        let (settings, effects) = (&session.agent.settings, case.effects);
        let repeatable = effects.iter().all(Effect::is_repeatable);
        let (bounds, doorman) = session
            .with_policy(&rules, &self.stance, |policy| confine::bounds(policy, Some(case), Some(session)));
        let recording = undo::before_call(self.turn, &rules, effects, [&self.cx.bounds, &bounds]).await;
        if self.stop.is_cancelled() {
            undo::after_call(session, recording).await;
            return Ok(Outcome::failure(ToolStatus::Interrupted, NOT_RUN));
        }
        let (call, tool, summary) = (self.call.call.id.clone(), self.tool.clone(), self.summary.clone());
        session
            .record(Some("agent"), Entry::ToolStarted { call, tool, summary, effects: effects.to_vec() })?;
        if bounds.network == Network::Direct {
            bounds.egress.unwatched("a command on this machine's own network");
        }
        if !repeatable {
            session.agent.journal.sync().await?;
        }

        let timeout =
            self.timeout.or(action.timeout()).unwrap_or(Duration::from_secs(settings.tool_timeout.get()));
        let mut retries = 0;
        // A second try would relay all over again what the first has done.
        let tries_again =
            repeatable && !effects.iter().any(|own| matches!(own, Effect::Conduct | Effect::Delegate));
        let mut outcome = loop {
            let (stop, answer, bounds) = (self.stop.child_token(), answer.clone(), bounds.clone());
            let (relay, requests) = Line::open(self.turn.tools);
            let ticket = self.cx.ticket.clone().map(|ticket| Ticket { retries, timeout, ..ticket });
            let cx = ToolCx { stop, answer, bounds, relay, ticket, ..self.cx.clone() };
            let outcome = self.relaying(attempt(action, &cx, timeout), requests).await?;
            if !(outcome.transient && tries_again && retries < settings.tool_retries)
                || self.stop.is_cancelled()
            {
                break outcome;
            }
            retries += 1;
            tracing::warn!(session = %session.info.id, "trying {} again: {}", self.tool, outcome.output.detail);
            self.stop.run_until_cancelled(tokio::time::sleep(Duration::from_millis(100) * retries)).await;
        };
        undo::after_call(session, recording).await;
        self.mark(effects, &outcome.output.content)?;
        // Whoever relayed the read could not know that this file holds outside text.
        if let (1.., [Effect::Read { .. }], Some(source), Value::Object(fields)) =
            (self.depth, effects, &outcome.output.outside, &mut outcome.output.content)
        {
            fields.insert("outside".to_owned(), source.as_str().into());
        }
        let links = std::mem::take(&mut outcome.output.links);
        let is_news = |source: &String| !links.is_empty() || !session.fold().outside.knows(source);
        if let Some(source) = outcome.output.outside.clone().filter(is_news) {
            session.record(Some("tool"), Entry::Marked { source, links })?;
        }
        if !outcome.output.images.is_empty() {
            // Boxed, so that a call with no image carries none of it.
            outcome = Box::pin(self.show(outcome)).await?;
        }
        Ok(match doorman.refusals() {
            refusals if refusals.is_empty() => outcome,
            refusals => outcome.with("blocked", &refusals.join("\n")),
        })
    }

    fn mark_page(&self, url: &str, content: &Value) -> Result<(), JournalError> {
        let session = self.turn.session;
        let mut links = outside::urls_in(&strings_of(content));
        let is_known = {
            let outside = &session.fold().outside;
            links.retain(|link| !outside.sites.may_echo() && !outside.is_given(link));
            links.is_empty() && outside.knows(url)
        };
        if !is_known {
            session.record(Some("tool"), Entry::Marked { source: url.to_owned(), links })?;
        }
        Ok(())
    }

    /// Marks the session before it is shown what a call brought from outside.
    fn mark(&self, effects: &[Effect], content: &Value) -> Result<(), JournalError> {
        let session = self.turn.session;
        for effect in effects {
            let (source, url) = match effect {
                Effect::Fetch { url } => (url.clone(), url),
                Effect::Send { url } => (format!("a response of {}", Host::of_url(url)), url),
                Effect::Browse { url, .. } => {
                    self.mark_page(url, content)?;
                    continue;
                }
                _ => continue,
            };
            let mut links = outside::urls_in(&strings_of(content));
            // A server may echo what the model composed, which must not then pass for a page's own link.
            let composed = |effect: &Effect| {
                let outside = &session.fold().outside;
                (outside.influence().is_some() || (self.stance.heeds && outside.source().is_some()))
                    && !matches!(effect, Effect::Fetch { url } if outside.is_given(url))
            };
            if effects.iter().any(composed) {
                links.retain(|link| Host::of_url(link) == Host::of_url(url) && composed(effect));
            }
            links.retain(|link| !session.fold().outside.is_given(link));
            session.record(Some("tool"), Entry::Marked { source, links })?;
        }
        Ok(())
    }
}

fn strings_of(value: &Value) -> String {
    match value {
        Value::String(text) => format!("{text}\n"),
        Value::Array(items) => items.iter().map(strings_of).collect(),
        Value::Object(fields) => fields.values().map(strings_of).collect(),
        Value::Null | Value::Bool(_) | Value::Number(_) => String::new(),
    }
}
