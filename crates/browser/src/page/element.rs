//! Clicks, types and uploads with real input events.
//!
//! Each try finds the control afresh, and the page confirms that the input reached it. Input that would land
//! elsewhere is swallowed and tried again, so an action happens once, on the right control, or is reported.

use std::path::PathBuf;
use std::sync::Mutex;
use std::time::Duration;

use futures_util::future::{join, join_all};
use serde_json::{Value, json};
use talaria_protocol::text;
use tokio::time::{Instant, sleep, timeout};

use super::keys::Keystroke;
use super::outline::Outline;
use super::refs::{Control, Refs};
use crate::cdp::{Fault, Result};
use crate::context::{Context, VIEWPORT, value_of};
use crate::events::A_DOWNLOAD;
use crate::state::Tab;
use crate::{lock, text_of};

const SCRIPT: &str = include_str!("../scripts/element.js");
const GROUP: &str = "talaria";
/// For a control to appear, stand still, and be enabled and uncovered. A slow machine still gets its tries.
const PATIENCE: (Duration, usize) = (Duration::from_secs(4), 8);
const MAX_LABELS: usize = 300;

pub(crate) struct Hand<'a> {
    pub context: &'a Context,
    pub refs: &'a Mutex<Refs>,
}

#[derive(Clone, Copy)]
enum Gesture<'a> {
    Click,
    Type(&'a str),
    Upload(&'a [PathBuf]),
    Scroll((f64, f64)),
}

/// Why a try came to nothing, completing "The control …". `None` if it worked.
type Hitch = Option<String>;

/// A node in the world of our scripts.
struct Held<'a> {
    context: &'a Context,
    session: String,
    object: Value,
}

impl Hand<'_> {
    pub async fn click(&self, control: &Control) -> Result<()> {
        self.work(control, Gesture::Click).await
    }

    pub async fn fill(&self, control: &Control, words: &str) -> Result<()> {
        self.work(control, Gesture::Type(words)).await
    }

    pub async fn upload(&self, control: &Control, files: &[PathBuf]) -> Result<()> {
        self.work(control, Gesture::Upload(files)).await
    }

    /// Turns the wheel over a control, or in the middle of the tab.
    pub async fn scroll(&self, control: Option<&Control>, by: (f64, f64)) -> Result<()> {
        match control {
            Some(control) => self.work(control, Gesture::Scroll(by)).await,
            None => {
                self.wheel(
                    &self.context.tab()?,
                    (f64::from(VIEWPORT.0) / 2.0, f64::from(VIEWPORT.1) / 2.0),
                    by,
                )
                .await
            }
        }
    }

    pub async fn press(&self, tab: &Tab, stroke: &Keystroke) -> Result<()> {
        let [down, up] = stroke.events();
        self.context.call(&tab.session, "Input.dispatchKeyEvent", down).await?;
        // The key may have closed the tab.
        drop(self.context.call(&tab.session, "Input.dispatchKeyEvent", up).await);
        Ok(())
    }

    /// A picture of the tab in Base64, with the references of the controls in `labelled` drawn on it.
    pub async fn photograph(&self, tab: &Tab, labelled: Option<(&Outline, usize)>) -> Result<String> {
        let lines = labelled.map_or(&[][..], |(outline, first)| &outline.lines[first..]);
        let mut controls = Vec::new();
        for handle in lines.iter().filter_map(|line| line.handle.as_ref()).take(MAX_LABELS) {
            controls.extend(lock(self.refs).present(handle.number).cloned());
        }
        let label = |control: Control| async move {
            let held = Held::of(self.context, &control).await.ok()?;
            held.step("label", &format!("e{}", control.number)).await.ok()?;
            Some(held)
        };
        let labels: Vec<_> = join_all(controls.into_iter().map(label)).await.into_iter().flatten().collect();
        let picture =
            self.context.call(&tab.session, "Page.captureScreenshot", json!({ "format": "png" })).await;
        for held in &labels {
            drop(held.step("unlabel", "").await);
        }
        Ok(text_of(&picture?["data"]).to_owned())
    }

    async fn work(&self, wanted: &Control, gesture: Gesture<'_>) -> Result<()> {
        let (context, began, mut tries) = (self.context, Instant::now(), 0);
        let gone = |why: &str| Fault::from(format!("the {wanted} {why}; use a ref from a newer snapshot"));
        context.change(|state| state.switch_to(wanted.key.tab));
        loop {
            let tab = context.read(|state| state.tab(wanted.key.tab).cloned());
            let tab = tab.ok_or_else(|| gone("was in a tab that has closed"))?;
            let scan = context.scan(&tab).await?;
            let found = {
                let mut refs = lock(self.refs);
                refs.outline(&scan);
                refs.get(wanted.number).ok_or_else(|| gone("was on a page that has been left"))?;
                refs.present(wanted.number).cloned()
            };
            let hitch = match &found {
                Some(control) => self.attempt(&tab, control, gesture).await,
                None => Ok(Some("is no longer on the page, or has changed".to_owned())),
            };
            tries += 1;
            let hitch = match hitch {
                Ok(None) => return Ok(()),
                Ok(Some(hitch)) => hitch,
                Err(Fault::Refused(words)) => format!("cannot be reached ({words})"),
                Err(Fault::Said(words)) => return Err(format!("the {wanted} {words}").into()),
                Err(fault) => return Err(fault),
            };
            if began.elapsed() > PATIENCE.0 && tries >= PATIENCE.1 {
                return Err(format!("the {wanted} {hitch}").into());
            }
            sleep(Duration::from_millis(30 * tries.min(10) as u64)).await;
        }
    }

    /// Once input has been sent, no failure of a later call counts as a hitch, or the input would be repeated.
    async fn attempt(&self, tab: &Tab, control: &Control, gesture: Gesture<'_>) -> Result<Hitch> {
        let held = Held::of(self.context, control).await?;
        let (step, words) = match gesture {
            Gesture::Upload(_) if control.key.role == "file" => ("files", ""),
            Gesture::Click | Gesture::Upload(_) => ("click", ""),
            Gesture::Type(words) => ("type", words),
            Gesture::Scroll(_) => ("point", ""),
        };
        let ready = match held.step(step, words).await {
            // Choosing an option may itself have put up a dialog, or left the page.
            Err(Fault::Dialog | Fault::Refused(_)) if control.key.role == "select" => return Ok(None),
            ready => ready?,
        };
        if let Some(error) = ready["error"].as_str() {
            return Err(error.into());
        }
        if let Some(hitch) = ready["wait"].as_str() {
            return Ok(Some(text::preview(hitch, 1500)));
        }
        match gesture {
            Gesture::Click => self.click_at(tab, control, &held, &ready).await,
            Gesture::Type(_) if ready["done"] == true => Ok(None),
            Gesture::Type(_) if control.key.role == "select" => Err("is no longer a list".into()),
            Gesture::Type(words) => {
                self.context.cdp().post(&tab.session, "Input.insertText", json!({ "text": words }));
                // As an input method ends, for pages that listen only to keys.
                let lifted = json!({ "type": "keyUp", "key": "Process", "windowsVirtualKeyCode": 229 });
                drop(self.context.call(&tab.session, "Input.dispatchKeyEvent", lifted).await);
                Ok(held.verdict("did not take the text").await)
            }
            Gesture::Scroll(by) => {
                self.wheel(tab, self.point(control, &ready).await?, by).await.map(|()| None)
            }
            Gesture::Upload(files) if ready["done"] == true => self.give(control, files).await,
            Gesture::Upload(files) => {
                self.context.change(|state| state.chooser = None);
                if let Some(hitch) = self.click_at(tab, control, &held, &ready).await? {
                    return Ok(Some(hitch));
                }
                let asked =
                    timeout(PATIENCE.0 * 2, self.context.until(|state| state.chooser.is_some())).await;
                match self.context.change(|state| state.chooser.take()) {
                    Some((session, node)) if asked.is_ok() && session == control.frame.session => {
                        let mut input = control.clone();
                        input.node = node;
                        self.give(&input, files)
                            .await
                            .map_err(|fault| talaria_protocol::ToolError::from(fault).message.into())
                    }
                    _ => Err("was clicked, but asked for no file".into()),
                }
            }
        }
    }

    async fn click_at(&self, tab: &Tab, control: &Control, held: &Held<'_>, ready: &Value) -> Result<Hitch> {
        let (x, y) = self.point(control, ready).await?;
        let mouse = |kind: &str, button: &str, count: u8| {
            let event = json!({ "type": kind, "x": x, "y": y, "button": button, "clickCount": count });
            self.context.call(&tab.session, "Input.dispatchMouseEvent", event)
        };
        mouse("mouseMoved", "none", 0).await?;
        // Only this shows whether something outside the control's frame lies over it.
        if held.step("hovered", "").await?["done"] != true {
            held.step("verdict", "").await?;
            return Ok(Some("is covered by something else".to_owned()));
        }
        if ready["downloads"] == true {
            self.context.change(|state| state.expect(A_DOWNLOAD, tab.number, true));
        }
        drop(join(mouse("mousePressed", "left", 1), mouse("mouseReleased", "left", 1)).await);
        Ok(held.verdict("moves away when it is clicked").await)
    }

    async fn give(&self, input: &Control, files: &[PathBuf]) -> Result<Hitch> {
        let held = Held::of(self.context, input).await?;
        if files.len() > 1 && held.step("many", "").await?["done"] != true {
            return Err("takes one file at a time".into());
        }
        let files: Vec<_> = files.iter().map(|file| file.to_string_lossy()).collect();
        let params = json!({ "files": files, "objectId": held.object });
        match self.context.call(&held.session, "DOM.setFileInputFiles", params).await {
            Ok(_) | Err(Fault::Dialog) => Ok(None),
            Err(fault) => Err(fault),
        }
    }

    /// Where a point of the control's frame is in the tab.
    async fn point(&self, control: &Control, within: &Value) -> Result<(f64, f64)> {
        let number = |value: &Value| value.as_f64().unwrap_or_default();
        let (mut x, mut y) = (number(&within["x"]), number(&within["y"]));
        for (session, owner) in &control.frame.owners {
            let shape =
                self.context.call(session, "DOM.getBoxModel", json!({ "backendNodeId": owner })).await?;
            x += number(&shape["model"]["content"][0]);
            y += number(&shape["model"]["content"][1]);
        }
        Ok((x, y))
    }

    async fn wheel(&self, tab: &Tab, (x, y): (f64, f64), (right, down): (f64, f64)) -> Result<()> {
        let turn = json!({ "type": "mouseWheel", "x": x, "y": y, "deltaX": right, "deltaY": down });
        self.context.call(&tab.session, "Input.dispatchMouseEvent", turn).await.map(drop)
    }
}

impl<'a> Held<'a> {
    async fn of(context: &'a Context, control: &Control) -> Result<Self> {
        let session = control.frame.session.clone();
        let world = json!({ "frameId": control.frame.id, "worldName": GROUP });
        let world = context.call(&session, "Page.createIsolatedWorld", world).await?;
        let node =
            json!({ "backendNodeId": control.node, "executionContextId": world["executionContextId"] });
        let mut found = context.call(&session, "DOM.resolveNode", node).await?;
        Ok(Self { context, session, object: found["object"]["objectId"].take() })
    }

    async fn step(&self, step: &str, words: &str) -> Result<Value> {
        let params = json!({
            "functionDeclaration": SCRIPT, "objectId": self.object, "returnByValue": true, "awaitPromise": true,
            "arguments": [{ "value": step }, { "value": words }],
        });
        value_of(self.context.call(&self.session, "Runtime.callFunctionOn", params).await?)
    }

    /// A page that no longer answers has been left, or has put up a dialog, so the input did reach it.
    async fn verdict(&self, hitch: &str) -> Hitch {
        let verdict = timeout(PATIENCE.0, self.step("verdict", "")).await.ok()?.ok()?;
        (verdict["done"] != true).then(|| hitch.to_owned())
    }
}

impl Drop for Held<'_> {
    fn drop(&mut self) {
        self.context.cdp().post(&self.session, "Runtime.releaseObject", json!({ "objectId": self.object }));
    }
}
