//! Takes a context's events into its state, and answers those that hold a page up.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};
use talaria_net::Url;
use talaria_protocol::text;
use tokio::time::Instant;

use crate::cdp::Listener;
use crate::context::{Context, VIEWPORT};
use crate::state::{Awaited, Dialog, Download, Logged, Progress, State, Tab, Target};
use crate::{items, origin_of, text_of};

pub(crate) const MAX_TABS: usize = 20;
/// Of one file, and of all that wait to be saved.
pub(crate) const MAX_FILE_BYTES: u64 = 500_000_000;
/// Among what is awaited.
pub(crate) const A_DOWNLOAD: &str = "a download";
const A_NAVIGATION: &str = "a navigation";
const MAX_DOWNLOADS: usize = 1000;
const MAX_LOGGED: usize = 200;
const MAX_TRACKED: usize = 5000;

impl Listener for Context {
    fn hear(&self, session: &str, method: &str, params: &Value) -> bool {
        self.change(|state| match (session, method) {
            ("", "Target.attachedToTarget") => self.adopt_tab(state, params),
            (_, "Target.detachedFromTarget") => forget(state, text_of(&params["sessionId"])),
            ("", "Browser.downloadWillBegin") => self.begin_download(state, params),
            ("", "Browser.downloadProgress") => self.advance_download(state, params),
            _ => {
                let Some(tab) = state.targets.get(session).map(|target| target.tab) else { return false };
                match method.split_once('.').unwrap_or_default() {
                    ("Target", "attachedToTarget") if params["targetInfo"]["type"] == "iframe" => {
                        self.adopt(state, tab, params);
                    }
                    ("Target", _) => return false,
                    ("Fetch", "requestPaused") => self.judge(state, session, params),
                    ("Fetch", "authRequired") => {
                        let refusal = json!({ "response": "CancelAuth" });
                        let answer =
                            json!({ "requestId": params["requestId"], "authChallengeResponse": refusal });
                        self.cdp().post(session, "Fetch.continueWithAuth", answer);
                    }
                    ("Page" | "Inspector", event) => of_page(state, session, tab, event, params),
                    ("Network", event) => of_network(state, tab, event, params),
                    ("Runtime" | "Log", event) => of_scripts(state, session, event, params),
                    _ => {}
                }
                true
            }
        })
    }
}

impl Context {
    fn adopt_tab(&self, state: &mut State, params: &Value) -> bool {
        let (about, session) = (&params["targetInfo"], text_of(&params["sessionId"]));
        if about["browserContextId"] != self.id.as_str() || about["subtype"] == "prerender" {
            return false;
        }
        if state.tabs.len() >= MAX_TABS {
            self.cdp().post("", "Target.closeTarget", json!({ "targetId": about["targetId"] }));
            return false;
        }
        state.tabs_opened += 1;
        let (number, id) = (state.tabs_opened, text_of(&about["targetId"]).to_owned());
        let url = "about:blank".to_owned();
        state.tabs.push(Tab { number, id, session: session.to_owned(), url, ..Tab::default() });
        if about["openerId"].is_string() {
            state.expect(A_NAVIGATION, number, false);
        }
        let screen =
            json!({ "width": VIEWPORT.0, "height": VIEWPORT.1, "deviceScaleFactor": 1, "mobile": false });
        self.cdp().post(session, "Emulation.setDeviceMetricsOverride", screen);
        self.cdp().post(session, "Emulation.setFocusEmulationEnabled", json!({ "enabled": true }));
        self.adopt(state, number, params);
        true
    }

    /// The target waits until the last of these calls, so it runs no script unwatched.
    fn adopt(&self, state: &mut State, tab: u32, params: &Value) {
        let (id, session) = (text_of(&params["targetInfo"]["targetId"]), text_of(&params["sessionId"]));
        state.frames.insert(id.to_owned());
        state.targets.insert(session.to_owned(), Target { id: id.to_owned(), tab, worlds: Vec::new() });
        let held = if self.chromium.is_remote { json!({}) } else { json!({ "resourceType": "Document" }) };
        let watcher = json!({ "source": include_str!("scripts/activity.js"), "runImmediately": true });
        for (method, params) in [
            ("Fetch.enable", json!({ "patterns": [held], "handleAuthRequests": true })),
            ("Page.enable", json!({})),
            ("Runtime.enable", json!({})),
            ("Log.enable", json!({})),
            (
                "Network.enable",
                json!({ "maxTotalBufferSize": 0, "maxResourceBufferSize": 0, "maxPostDataSize": 1 }),
            ),
            ("Page.addScriptToEvaluateOnNewDocument", watcher),
            ("Page.setInterceptFileChooserDialog", json!({ "enabled": true })),
            (
                "Target.setAutoAttach",
                json!({ "autoAttach": true, "waitForDebuggerOnStart": true, "flatten": true }),
            ),
            ("Runtime.runIfWaitingForDebugger", json!({})),
        ] {
            self.cdp().post(session, method, params);
        }
    }

    fn judge(&self, state: &mut State, session: &str, params: &Value) {
        let (id, address) = (&params["requestId"], text_of(&params["request"]["url"]));
        let is_page = params["resourceType"] == "Document"
            && state.tab_of(session).is_some_and(|tab| params["frameId"] == tab.id.as_str());
        let Some(origin) = origin_of(address).filter(|_| address.starts_with("http")) else {
            return self.cdp().post(session, "Fetch.continueRequest", json!({ "requestId": id }));
        };
        if !Url::parse(address).is_ok_and(|url| self.way.admits(&url, is_page && state.is_navigating)) {
            let refusal = json!({ "requestId": id, "errorReason": "BlockedByClient" });
            return self.cdp().post(session, "Fetch.failRequest", refusal);
        }
        let can_repeat = is_page && params["request"]["method"] == "GET";
        match can_repeat.then(|| state.unrestored.remove(&origin)).flatten() {
            // Only a page of that origin can write its storage, and it must be there before the real one runs.
            Some(stored) => {
                let page = format!(
                    "<script>try {{ for (const [name, value] of {}) localStorage.setItem(name, value) }} \
                     finally {{ location.reload() }}</script>",
                    stored.to_string().replace('<', "\\u003c")
                );
                let headers = json!([{ "name": "Content-Type", "value": "text/html; charset=utf-8" }]);
                let body = BASE64_STANDARD.encode(page);
                let answer =
                    json!({ "requestId": id, "responseCode": 200, "responseHeaders": headers, "body": body });
                self.cdp().post(session, "Fetch.fulfillRequest", answer);
            }
            None => self.cdp().post(session, "Fetch.continueRequest", json!({ "requestId": id })),
        }
    }

    fn begin_download(&self, state: &mut State, params: &Value) -> bool {
        if !state.frames.contains(text_of(&params["frameId"])) {
            return false;
        }
        state.awaited.remove(A_DOWNLOAD);
        let guid = text_of(&params["guid"]).to_owned();
        if state.downloads.len() >= MAX_DOWNLOADS {
            self.cancel_download(&guid);
            return true;
        }
        let name = text::preview(text_of(&params["suggestedFilename"]), 200);
        let progress = if self.chromium.is_remote { Progress::Failed } else { Progress::Arriving };
        state.downloads.push(Download {
            id: state.downloads.len() + 1,
            name,
            bytes: 0,
            state: progress,
            guid,
        });
        true
    }

    fn advance_download(&self, state: &mut State, params: &Value) -> bool {
        let is_it = |download: &Download| params["guid"] == download.guid.as_str();
        let others = state
            .downloads
            .iter()
            .filter(|other| !is_it(other) && matches!(other.state, Progress::Arriving | Progress::Ready));
        let room = MAX_FILE_BYTES.saturating_sub(others.map(|other| other.bytes).sum());
        let Some(download) = state.downloads.iter_mut().find(|download| is_it(download)) else {
            return false;
        };
        let bytes = |name: &str| params[name].as_f64().unwrap_or_default() as u64;
        download.bytes = bytes("receivedBytes");
        download.state = match text_of(&params["state"]) {
            _ if download.state != Progress::Arriving => download.state,
            _ if download.bytes.max(bytes("totalBytes")) > room => {
                self.cancel_download(&download.guid);
                Progress::TooLarge
            }
            "completed" => Progress::Ready,
            "canceled" => Progress::Failed,
            _ => Progress::Arriving,
        };
        true
    }

    fn cancel_download(&self, guid: &str) {
        self.cdp().post("", "Browser.cancelDownload", json!({ "guid": guid, "browserContextId": self.id }));
    }
}

fn forget(state: &mut State, session: &str) -> bool {
    let Some(target) = state.targets.remove(session) else { return false };
    state.dialogs.retain(|dialog| dialog.session != session);
    state.tabs.retain(|tab| tab.session != session);
    if state.tab(target.tab).is_none() {
        state.targets.retain(|_, other| other.tab != target.tab);
        state.awaited.retain(|_, awaited| awaited.tab != target.tab);
    }
    true
}

fn of_page(state: &mut State, session: &str, number: u32, event: &str, params: &Value) {
    let Some(tab) = state.tabs.iter_mut().find(|tab| tab.number == number) else { return };
    let frame = &params["frame"];
    let is_main = [&params["frameId"], &frame["id"]].iter().any(|id| **id == tab.id.as_str());
    match event {
        "targetCrashed" if tab.session == session => tab.has_crashed = true,
        "frameAttached" => {
            if state.frames.len() >= MAX_TRACKED {
                state.frames = state.targets.values().map(|target| target.id.clone()).collect();
            }
            state.frames.insert(text_of(&params["frameId"]).to_owned());
        }
        "frameRequestedNavigation" if is_main => state.expect(A_NAVIGATION, number, false),
        "frameStartedLoading" if is_main => {
            tab.is_loading = true;
            state.awaited.remove(A_NAVIGATION);
        }
        "frameStoppedLoading" if is_main => tab.is_loading = false,
        "domContentEventFired" if tab.session == session => tab.is_loading = false,
        "navigatedWithinDocument" if is_main => {
            tab.url = text_of(&params["url"]).to_owned();
            state.awaited.remove(A_NAVIGATION);
        }
        "frameNavigated" if is_main => {
            let url = format!("{}{}", text_of(&frame["url"]), text_of(&frame["urlFragment"]));
            tab.url = frame["unreachableUrl"].as_str().map_or(url, str::to_owned);
            state
                .awaited
                .retain(|_, awaited| awaited.tab != number || frame["loaderId"] == awaited.loader.as_str());
        }
        "javascriptDialogOpening" => {
            state.dialogs_opened += 1;
            let url = params["url"].as_str().filter(|url| origin_of(url).is_some()).unwrap_or(&tab.url);
            state.dialogs.push(Dialog {
                id: format!("d-{}", state.dialogs_opened),
                kind: text_of(&params["type"]).to_owned(),
                message: text::preview(text_of(&params["message"]), 500),
                default_prompt: text::preview(text_of(&params["defaultPrompt"]), 200),
                url: url.to_owned(),
                session: session.to_owned(),
            });
        }
        "javascriptDialogClosed" => state.dialogs.retain(|dialog| dialog.session != session),
        "fileChooserOpened" => {
            state.chooser = params["backendNodeId"].as_i64().map(|node| (session.to_owned(), node));
        }
        _ => {}
    }
}

fn of_network(state: &mut State, tab: u32, event: &str, params: &Value) {
    let (id, kind) = (text_of(&params["requestId"]), text_of(&params["type"]));
    match event {
        "requestWillBeSent" if !["EventSource", "Media", "Ping", "Prefetch", "Other"].contains(&kind) => {
            if state.awaited.len() >= MAX_TRACKED {
                state.awaited.clear();
            }
            let loader = text_of(&params["loaderId"]).to_owned();
            // A worker's script has no document, and its end is not told here.
            let matters =
                ["Document", "XHR", "Fetch", "Script", "Stylesheet"].contains(&kind) && !loader.is_empty();
            state.awaited.insert(id.to_owned(), Awaited { tab, since: Instant::now(), matters, loader });
        }
        "responseReceived" => {
            let shown = state.tabs.iter_mut().find(|tab| params["frameId"] == tab.id.as_str());
            if let Some(shown) = shown.filter(|_| kind == "Document") {
                shown.status = params["response"]["status"].as_u64();
            }
            // A body that streams, or that the page never reads, has no end to wait for.
            if let Some(awaited) = state.awaited.get_mut(id).filter(|_| kind == "Fetch") {
                (awaited.matters, awaited.since) = (false, Instant::now());
            }
        }
        "loadingFinished" | "loadingFailed" => {
            state.awaited.remove(id);
            // That is how a page turns out to be a file, a moment before its download begins.
            if kind == "Document" && params["canceled"] == true && state.downloads.is_empty() {
                state.expect(A_DOWNLOAD, tab, false);
            }
        }
        _ => {}
    }
}

fn of_scripts(state: &mut State, session: &str, event: &str, params: &Value) {
    let Some(target) = state.targets.get_mut(session) else { return };
    let (kind, words) = match event {
        "executionContextCreated" if params["context"]["auxData"]["isDefault"] == true => {
            return target.worlds.extend(params["context"]["id"].as_i64());
        }
        "executionContextDestroyed" => return target.worlds.retain(|id| params["executionContextId"] != *id),
        "executionContextsCleared" => return target.worlds.clear(),
        "consoleAPICalled" => {
            let words: Vec<_> = items(&params["args"]).iter().map(describe).collect();
            (text_of(&params["type"]), words.join(" "))
        }
        "exceptionThrown" => ("exception", thrown(&params["exceptionDetails"])),
        "entryAdded" if params["entry"]["level"] == "error" => {
            ("error", format!("{} {}", text_of(&params["entry"]["text"]), text_of(&params["entry"]["url"])))
        }
        _ => return,
    };
    if state.console.len() == MAX_LOGGED {
        state.console.pop_front();
    }
    state.console.push_back(Logged { kind: kind.to_owned(), text: text::preview(&words, 500) });
}

pub(crate) fn thrown(details: &Value) -> String {
    details.get("exception").map_or_else(|| text_of(&details["text"]).to_owned(), describe)
}

/// A script's value, much as the console would print it.
fn describe(object: &Value) -> String {
    let members = items(&object["preview"]["properties"]);
    match (&object["value"], object["description"].as_str()) {
        (Value::String(words), _) => words.clone(),
        _ if !members.is_empty() && object["subtype"] != "error" => {
            let member =
                |member: &Value| format!("{}: {}", text_of(&member["name"]), text_of(&member["value"]));
            format!("{{{}}}", members.iter().map(member).collect::<Vec<_>>().join(", "))
        }
        (_, Some(description)) => description.to_owned(),
        _ if object["type"] == "undefined" => "undefined".to_owned(),
        (value, None) => value.to_string(),
    }
}
