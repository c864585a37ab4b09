//! One session's part of the browser: its tabs, cookies and downloads, which no other sees.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use serde_json::{Value, json};
use talaria_net::Url;
use talaria_protocol::Egress;
use tokio::sync::watch;

use crate::cdp::{Cdp, Fault, Result};
use crate::chromium::Chromium;
use crate::events::{MAX_TABS, thrown};
use crate::state::{State, Tab};
use crate::way_out::WayOut;
use crate::{Proxy, text_of};

pub(crate) const VIEWPORT: (u32, u32) = (1280, 800);

/// Dropping it closes its tabs and its connections.
pub(crate) struct Context {
    pub id: String,
    pub chromium: Arc<Chromium>,
    pub way: Arc<WayOut>,
    /// For files on their way up or down.
    pub folder: PathBuf,
    state: watch::Sender<State>,
}

/// Clears the flag however a navigation ends.
struct Navigating<'a>(&'a Context);

impl Context {
    pub async fn open(chromium: Arc<Chromium>, proxy: Proxy, egress: Arc<dyn Egress>) -> Result<Arc<Self>> {
        let (way, mut options) = (WayOut::new(egress), json!({ "disposeOnDetach": true }));
        let unless_opened = way.closed.clone().drop_guard();
        if !chromium.is_remote {
            let opened = way.clone().open(proxy).await;
            let port = opened.map_err(|error| format!("cannot start the browser's proxy: {error}"))?;
            options["proxyServer"] = format!("socks5://127.0.0.1:{port}").into();
            options["proxyBypassList"] = "<-loopback>".into();
        }
        let made = chromium.cdp.call("", "Target.createBrowserContext", options).await?;
        let id = text_of(&made["browserContextId"]).to_owned();
        let folder = chromium.folder.path().join(format!("files-{}", id.replace('/', "")));
        let context = Arc::new(Self { id, chromium, way, folder, state: watch::Sender::default() });
        unless_opened.disarm();
        context.cdp().listen(Arc::<Self>::downgrade(&context));
        std::fs::create_dir_all(&context.folder).map_err(|error| format!("cannot make a folder: {error}"))?;
        let downloads = json!({
            "behavior": if context.chromium.is_remote { "deny" } else { "allowAndName" },
            "browserContextId": context.id,
            "downloadPath": context.folder.to_string_lossy(),
            "eventsEnabled": true,
        });
        context.cdp().call("", "Browser.setDownloadBehavior", downloads).await?;
        Ok(context)
    }

    pub fn cdp(&self) -> &Cdp {
        &self.chromium.cdp
    }

    pub fn is_closed(&self) -> bool {
        self.cdp().closed.is_cancelled()
    }

    pub fn read<T>(&self, look: impl FnOnce(&State) -> T) -> T {
        look(&self.state.borrow())
    }

    pub fn change<T: Default>(&self, change: impl FnOnce(&mut State) -> T) -> T {
        let mut outcome = T::default();
        self.state.send_modify(|state| outcome = change(state));
        outcome
    }

    pub async fn until(&self, holds: impl Fn(&State) -> bool) -> Result<()> {
        let mut changes = self.state.subscribe();
        let waiting = async { changes.wait_for(|state| holds(state)).await.is_ok() };
        self.cdp().closed.run_until_cancelled(waiting).await.map(drop).ok_or(Fault::Closed)
    }

    /// A call to a page, which gives up if the page cannot answer.
    pub async fn call(&self, session: &str, method: &str, params: Value) -> Result<Value> {
        // Tabs of one site share a process, so a dialog in any may be what holds this one up.
        let obstacle = |state: &State| match state.tab_of(session) {
            Some(tab) if tab.has_crashed => Some(Fault::Crashed),
            _ => (!state.dialogs.is_empty()).then_some(Fault::Dialog),
        };
        if let Some(fault) = self.read(obstacle) {
            return Err(fault);
        }
        tokio::select! {
            biased;
            answer = self.cdp().call(session, method, params) => answer,
            waited = self.until(|state| obstacle(state).is_some()) => {
                waited.and(Err(self.read(obstacle).unwrap_or(Fault::Dialog)))
            }
        }
    }

    /// The value of an expression in a tab's main frame.
    pub async fn evaluate(&self, session: &str, expression: &str) -> Result<Value> {
        let params = json!({ "expression": expression, "returnByValue": true, "awaitPromise": true });
        value_of(self.call(session, "Runtime.evaluate", params).await?)
    }

    /// The one in use.
    pub fn tab(&self) -> Result<Tab> {
        self.read(|state| state.tabs.last().cloned())
            .ok_or_else(|| "no tab is open; use browser_navigate".into())
    }

    pub async fn new_tab(&self) -> Result<Tab> {
        if self.read(|state| state.tabs.len()) >= MAX_TABS {
            return Err(
                format!("{MAX_TABS} tabs are open, which is the most; close one with browser_tabs").into()
            );
        }
        let blank = json!({ "url": "about:blank", "browserContextId": self.id });
        let made = self.cdp().call("", "Target.createTarget", blank).await?;
        self.until(|state| state.tabs.iter().any(|tab| made["targetId"] == tab.id.as_str())).await?;
        let tab = self.tab()?;
        // Its process can crash if it navigates while it is still being set up. Calls are answered in order.
        match self.evaluate(&tab.session, "0").await {
            Ok(_) | Err(Fault::Dialog) => Ok(tab),
            Err(fault) => Err(fault),
        }
    }

    pub async fn close_tab(&self, tab: &Tab) -> Result<()> {
        self.cdp().call("", "Target.closeTarget", json!({ "targetId": tab.id })).await?;
        self.until(|state| state.tab(tab.number).is_none()).await
    }

    /// Loads `url` and waits for it to settle, which it says.
    pub async fn navigate(&self, url: &Url, in_new_tab: bool, patience: Duration) -> Result<bool> {
        let mut tab = self.tab().ok().filter(|_| !in_new_tab);
        let own = tab.as_ref().map(|tab| tab.number);
        let is_elsewhere = |state: &State, session: &str| state.tab_of(session).map(|tab| tab.number) != own;
        if self.read(|state| state.dialogs.iter().any(|dialog| is_elsewhere(state, dialog.session.as_str())))
        {
            return Err(Fault::Dialog);
        }
        // Whatever stands in a dialog could put up another as soon as that is answered.
        let is_stuck = |tab: &mut Tab| tab.has_crashed || self.read(|state| !state.dialogs.is_empty());
        if let Some(stuck) = tab.take_if(is_stuck) {
            self.close_tab(&stuck).await?;
        }
        let tab = match tab {
            Some(tab) => tab,
            None => self.new_tab().await?,
        };
        self.change(|state| state.is_navigating = true);
        let _navigating = Navigating(self);
        let (host, began) = (url.host_str().unwrap_or_default(), tokio::time::Instant::now());
        let going = self.call(&tab.session, "Page.navigate", json!({ "url": url.as_str() }));
        let Ok(went) = tokio::time::timeout(patience, going).await else {
            self.cdp().post(&tab.session, "Page.stopLoading", json!({}));
            let seconds = patience.as_secs();
            return Err(format!(
                "no answer from {host} in {seconds} s; the user can raise `browser.command_timeout`"
            )
            .into());
        };
        match went.as_ref().map(|went| text_of(&went["errorText"])) {
            // A download, or a page with no content.
            Ok("" | "net::ERR_ABORTED" | "net::ERR_HTTP_RESPONSE_CODE_FAILURE") | Err(Fault::Dialog) => {}
            Ok(error) => {
                // The proxy tells its reason only after it has answered.
                self.settle(began, Duration::from_secs(2)).await?;
                let cause = match (self.way.take_refusals().join("; "), error) {
                    (refusals, _) if !refusals.is_empty() => refusals,
                    (
                        _,
                        "net::ERR_SOCKS_CONNECTION_FAILED" | "net::ERR_SOCKS_CONNECTION_HOST_UNREACHABLE",
                    ) => "no connection; its name was not found, or nothing answers there".to_owned(),
                    _ => error.to_owned(),
                };
                return Err(format!("cannot open {host}: {cause}").into());
            }
            Err(fault) => return Err(fault.clone()),
        }
        self.settle(began, patience).await
    }
}

/// What a script returned, or threw.
pub(crate) fn value_of(mut answer: Value) -> Result<Value> {
    if let Some(details) = answer.get("exceptionDetails") {
        return Err(
            format!("the script threw {}", talaria_protocol::text::preview(&thrown(details), 500)).into()
        );
    }
    let result = &mut answer["result"];
    Ok(result.get("unserializableValue").cloned().unwrap_or_else(|| result["value"].take()))
}

impl Drop for Navigating<'_> {
    fn drop(&mut self) {
        self.0.change(|state| state.is_navigating = false);
    }
}

impl Drop for Context {
    fn drop(&mut self) {
        self.way.closed.cancel();
        self.cdp().post("", "Target.disposeBrowserContext", json!({ "browserContextId": self.id }));
        drop(std::fs::remove_dir_all(&self.folder));
    }
}
