//! Gives each session a context, and starts the browser when the first needs it.
//!
//! The contexts own the browser, so it ends with the last of them.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, Weak};
use std::time::Duration;

use serde_json::json;
use talaria_net::Url;
use talaria_protocol::{Bounds, ToolCx, ToolError, Trust, text};
use tokio::time::{Instant, timeout};

use crate::cdp::{Fault, Result};
use crate::chromium::Chromium;
use crate::context::Context;
use crate::logins::Logins;
use crate::page::refs::Refs;
use crate::{Settings, Source, Surroundings, lock, text_of};

/// Sessions whose tabs are closed, and whose logins are still remembered.
const MAX_DORMANT: usize = 64;
const MAX_URL: usize = 8000;
const SHOWN: &str = include_str!("scripts/shown.js");
const MAX_RENDERED_CHARS: usize = 10_000_000;
/// How long the browser waits for another page to render.
const LINGER: Duration = Duration::from_secs(30);

pub struct Browsers {
    pub(crate) settings: Settings,
    surroundings: Surroundings,
    chromium: tokio::sync::Mutex<Weak<Chromium>>,
    seats: Mutex<HashMap<String, Arc<Seat>>>,
    renderings: tokio::sync::Semaphore,
}

/// A page after its scripts have run.
pub struct Rendered {
    /// After redirects.
    pub url: String,
    pub html: String,
}

/// What the pool has of one session.
pub(crate) struct Seat {
    /// Held while a call uses it.
    pub logins: tokio::sync::Mutex<Logins>,
    pub refs: Mutex<Refs>,
    context: Mutex<std::result::Result<Arc<Context>, Absence>>,
    last_used: Mutex<Instant>,
}

/// Why a session has no context, for the model.
type Absence = String;

impl Browsers {
    /// Starts nothing.
    pub fn new(settings: Settings, surroundings: Surroundings) -> Self {
        let renderings = tokio::sync::Semaphore::new(2);
        Self { settings, surroundings, chromium: Default::default(), seats: Mutex::default(), renderings }
    }

    /// Whether it is the pool that these would make.
    pub fn is_for(&self, settings: &Settings, source: &Source, folder: &std::path::Path) -> bool {
        (&self.settings, &self.surroundings.source, &*self.surroundings.folder) == (settings, source, folder)
    }

    /// Opens an empty page, and gives the browser's name and version.
    pub async fn check(&self) -> std::result::Result<String, ToolError> {
        let proxy = self.surroundings.proxy.clone();
        let context = Context::open(self.chromium().await?, proxy, Bounds::none().egress).await?;
        timeout(self.settings.timeout() * 2, context.new_tab()).await.map_err(|_| Fault::Crashed)??;
        Ok(context.chromium.version.clone())
    }

    /// Loads a page with no cookies, and keeps nothing of it. The error may hold the page's words.
    pub async fn render(&self, url: &str, cx: &ToolCx) -> std::result::Result<Rendered, ToolError> {
        let (url, patience) = (web_address(url)?, self.settings.timeout());
        let rendering = async {
            let _turn = self.renderings.acquire().await;
            let context = self.new_context(cx).await?;
            let chromium = context.chromium.clone();
            tokio::spawn(
                async move { chromium.cdp.closed.run_until_cancelled(tokio::time::sleep(LINGER)).await },
            );
            let reading = async {
                context.navigate(&url, false, patience).await?;
                while let Some(dialog) = context.read(|state| state.dialogs.first().cloned()) {
                    context.answer(&dialog, false, "").await?;
                    context.settle(Instant::now(), patience).await?;
                }
                // The first, since the page may have opened others.
                let tab = context.read(|state| state.tabs.iter().min_by_key(|tab| tab.number).cloned());
                let tab = tab.ok_or("the page closed itself")?;
                let whole = format!("({SHOWN})().slice(0, {MAX_RENDERED_CHARS})");
                let html = context.evaluate(&tab.session, &whole).await?;
                Ok::<_, Fault>(Rendered { url: tab.url, html: text_of(&html).to_owned() })
            };
            timeout(patience * 2, reading).await.map_err(|_| Fault::from("the page hung in the browser"))?
        };
        Ok(cx
            .stop
            .run_until_cancelled(rendering)
            .await
            .ok_or(Fault::from("stopped before the page had loaded"))??)
    }

    pub(crate) fn seat(&self, session: &str) -> Arc<Seat> {
        let mut seats = lock(&self.seats);
        if seats.len() > MAX_DORMANT + self.settings.max_sessions.get().min(MAX_DORMANT) {
            let dormant = seats.iter().filter(|(name, seat)| *name != session && seat.context().is_err());
            let oldest = dormant.min_by_key(|(_, seat)| *lock(&seat.last_used)).map(|(name, _)| name.clone());
            seats.retain(|name, _| Some(name) != oldest.as_ref());
        }
        let empty = || Seat {
            logins: Default::default(),
            refs: Mutex::default(),
            context: Mutex::new(Err("no page is open; use browser_navigate".to_owned())),
            last_used: Mutex::new(Instant::now()),
        };
        seats.entry(session.to_owned()).or_insert_with(|| Arc::new(empty())).clone()
    }

    /// The seat's context, or a new one with the logins that it had.
    pub(crate) async fn occupy(
        &self,
        seat: &Arc<Seat>,
        logins: &mut Logins,
        cx: &ToolCx,
    ) -> Result<Arc<Context>> {
        if let Ok(context) = seat.context() {
            return Ok(context);
        }
        let context = self.new_context(cx).await?;
        if self.keeps_logins(cx) {
            *logins =
                Logins::load(&self.surroundings.folder).map_err(|error| format!("cannot read {error}"))?;
            if matches!(self.surroundings.source, Source::Running(_)) {
                logins.add_cookies(&context, json!({})).await?;
            }
        }
        logins.restore(&context).await;
        self.admit(seat, &context)?;
        let idle = Duration::from_secs(self.settings.inactivity_timeout.get().min(86_400 * 365));
        let closed = context.way.closed.clone();
        tokio::spawn(closed.run_until_cancelled_owned(close_when_idle(Arc::downgrade(seat), idle)));
        Ok(context)
    }

    /// Notes the logins as a call has left them.
    pub(crate) async fn remember(&self, context: &Context, logins: &mut Logins, cx: &ToolCx) -> Result<()> {
        let now = logins.updated(context).await?;
        if now != *logins && self.keeps_logins(cx) {
            let (now, before, folder) = (now.clone(), logins.clone(), self.surroundings.folder.clone());
            let saved = tokio::task::spawn_blocking(move || now.save(&before, &folder)).await;
            let saved = saved.unwrap_or_else(|error| Err(std::io::Error::other(error)));
            saved.map_err(|error| format!("the logins could not be kept: {error}"))?;
        }
        *logins = now;
        Ok(())
    }

    fn keeps_logins(&self, cx: &ToolCx) -> bool {
        self.settings.keep_logins && cx.asker.audience.trust == Trust::Owner
    }

    fn admit(&self, seat: &Seat, context: &Arc<Context>) -> Result<()> {
        let (seats, most) = (lock(&self.seats), self.settings.max_sessions.get());
        let open: Vec<_> = seats.values().filter(|seat| seat.context().is_ok()).collect();
        if open.len() >= most {
            let unused = open.into_iter().filter(|seat| seat.logins.try_lock().is_ok());
            let oldest = unused.min_by_key(|seat| *lock(&seat.last_used)).ok_or_else(|| {
                format!("{most} sessions are using the browser; try again, or raise `browser.max_sessions`")
            })?;
            oldest.close("the tabs were closed to make room for another session");
        }
        *lock(&seat.context) = Ok(context.clone());
        Ok(())
    }

    async fn new_context(&self, cx: &ToolCx) -> Result<Arc<Context>> {
        let open =
            |chromium| Context::open(chromium, self.surroundings.proxy.clone(), cx.bounds.egress.clone());
        match open(self.chromium().await?).await {
            // It had crashed, and nobody had noticed yet.
            Err(Fault::Closed) => open(self.chromium().await?).await,
            opened => opened,
        }
    }

    async fn chromium(&self) -> Result<Arc<Chromium>> {
        let mut running = self.chromium.lock().await;
        if let Some(chromium) = running.upgrade().filter(|chromium| !chromium.cdp.closed.is_cancelled()) {
            return Ok(chromium);
        }
        let chromium = Arc::new(Chromium::start(&self.settings, &self.surroundings).await?);
        tracing::info!("the browser is {}", chromium.version);
        *running = Arc::downgrade(&chromium);
        Ok(chromium)
    }
}

impl Seat {
    pub fn context(&self) -> Result<Arc<Context>> {
        let mut held = lock(&self.context);
        if let Ok(context) = &*held
            && context.is_closed()
        {
            *held = Err(absence("the browser crashed or was closed", context));
        }
        held.clone().map_err(Fault::Said)
    }

    pub fn touch(&self) {
        *lock(&self.last_used) = Instant::now();
    }

    fn close(&self, why: &str) {
        let mut held = lock(&self.context);
        if let Ok(context) = &*held {
            *held = Err(absence(why, context));
        }
    }
}

fn absence(why: &str, context: &Context) -> Absence {
    let page = context.tab().map(|tab| format!(" at {}", text::preview(&tab.url, 300))).unwrap_or_default();
    format!("{why}{page}; browser_navigate starts again with the same cookies")
}

async fn close_when_idle(seat: Weak<Seat>, idle: Duration) {
    let mut due = Instant::now() + idle;
    loop {
        tokio::time::sleep_until(due).await;
        let Some(seat) = seat.upgrade() else { return };
        let _unused = seat.logins.lock().await;
        due = *lock(&seat.last_used) + idle;
        if due <= Instant::now() {
            return seat.close(&format!("the tabs were closed after {} s without use", idle.as_secs()));
        }
    }
}

pub(crate) fn web_address(written: &str) -> Result<Url> {
    let url = talaria_net::written_url(written)?;
    if !matches!(url.scheme(), "http" | "https") {
        Err("the URL is not http or https, and the browser opens only those".into())
    } else if !url.username().is_empty() || url.password().is_some() {
        Err("the URL holds a user name or password; type those into the site's form".into())
    } else if url.as_str().len() > MAX_URL {
        Err(format!("the URL is longer than {MAX_URL} bytes").into())
    } else {
        Ok(url)
    }
}
