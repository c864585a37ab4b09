//! Waits until a page has done what an action set off: its loading, requests, short timers and changes.

use std::time::Duration;

use futures_util::future::join_all;
use serde_json::json;
use tokio::time::{Instant, sleep, timeout};

use crate::cdp::{Fault, Result};
use crate::context::Context;
use crate::state::{Dialog, Progress, State, Tab};

const POLL: Duration = Duration::from_millis(25);
const QUIET: Duration = Duration::from_millis(120);
/// For a picture, a stream, or a request that was there before the action.
const SHORT_WAIT: Duration = Duration::from_millis(1500);
/// A page that still stirs after this long always will.
const RESTLESS: Duration = Duration::from_secs(3);
/// For a request or download that the action set off.
const LONG_WAIT: Duration = Duration::from_secs(10);
const MAX_WORLDS: usize = 20;
const STILL_FOR: &str = "window[Symbol.for('talaria.still')]?.()";

impl Context {
    /// Says whether the page came to rest. One that has not loaded within `patience` is stopped.
    pub async fn settle(&self, began: Instant, patience: Duration) -> Result<bool> {
        let (mut ready, mut stirred) = (Instant::now(), Instant::now());
        loop {
            sleep(POLL).await;
            let tab = match self.tab() {
                _ if self.is_closed() => return Err(Fault::Closed),
                Ok(tab) if tab.has_crashed => return Err(Fault::Crashed),
                Ok(tab) if self.read(|state| state.dialogs.is_empty()) => tab,
                _ => return Ok(true),
            };
            let now = Instant::now();
            if now > began + patience {
                if tab.is_loading {
                    self.cdp().post(&tab.session, "Page.stopLoading", json!({}));
                }
                return Ok(false);
            }
            let is_awaited = |state: &State| {
                let mut own = state.awaited.values().filter(|awaited| awaited.tab == tab.number);
                let is_downloading = state.downloads.iter().any(|own| own.state == Progress::Arriving);
                state.tabs.last().is_none_or(|last| last.number != tab.number || last.is_loading)
                    || (is_downloading && now < ready + RESTLESS)
                    || own.any(|awaited| {
                        let wait =
                            if awaited.matters && awaited.since >= began { LONG_WAIT } else { SHORT_WAIT };
                        now < awaited.since + wait && awaited.since < ready + RESTLESS
                    })
            };
            if tab.is_loading {
                (ready, stirred) = (now, now);
            } else if self.read(is_awaited) {
                stirred = now;
            } else if now >= stirred + QUIET {
                // Asking takes a moment, in which the page may have begun something.
                if self.is_still(&tab).await && !self.read(is_awaited) {
                    return Ok(true);
                }
                if now > (ready + RESTLESS).max(stirred + SHORT_WAIT) && !self.read(is_awaited) {
                    return Ok(false);
                }
            }
        }
    }

    async fn is_still(&self, tab: &Tab) -> bool {
        let mut worlds: Vec<(String, i64)> = self.read(|state| {
            let own = state.targets.iter().filter(|(_, target)| target.tab == tab.number);
            own.flat_map(|(session, target)| target.worlds.iter().map(|id| (session.clone(), *id))).collect()
        });
        worlds.sort_by_key(|(session, id)| (*session != tab.session, *id));
        worlds.truncate(MAX_WORLDS);
        let ask = |(session, world): (String, i64)| async move {
            let question = json!({ "expression": STILL_FOR, "contextId": world, "returnByValue": true });
            match self.call(&session, "Runtime.evaluate", question).await {
                Ok(answer) => {
                    answer["result"]["value"].as_f64().is_none_or(|ms| ms >= QUIET.as_secs_f64() * 1000.0)
                }
                Err(_) => false,
            }
        };
        timeout(SHORT_WAIT, join_all(worlds.into_iter().map(ask)))
            .await
            .is_ok_and(|all| !all.contains(&false))
    }

    pub async fn answer(&self, dialog: &Dialog, accept: bool, words: &str) -> Result<()> {
        let answer = json!({ "accept": accept, "promptText": words });
        let answered = self.cdp().call(&dialog.session, "Page.handleJavaScriptDialog", answer).await;
        self.change(|state| state.dialogs.retain(|open| open.id != dialog.id));
        answered.map(drop)
    }
}
