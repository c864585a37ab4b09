//! Carries a call out, waits for the page, and says how it stands.

use std::time::Duration;

use async_trait::async_trait;
use serde_json::{Value, json};
use talaria_protocol::{Action, Effect, Image, Output, ToolCx, ToolError, text};
use tokio::time::{Instant, timeout};

use super::arguments::TabAction;
use super::report::{Report, View};
use super::{Call, Step, transfer};
use crate::cdp::{Fault, Result};
use crate::context::{Context, value_of};
use crate::page::Hand;
use crate::{items, lock, origin_of};

/// For starting the browser, and for reading a page once it has settled.
const LEEWAY: Duration = Duration::from_secs(60);
const LOGINS_PATIENCE: Duration = Duration::from_secs(20);
const LIST_IMAGES: &str = "[...document.images].filter((image) => image.currentSrc.startsWith('http')).slice(0, 500)\
    .map((image) => ({ src: image.currentSrc, alt: image.alt.slice(0, 200), width: image.naturalWidth, height: image.naturalHeight }))";

#[async_trait]
impl Action for Call {
    fn effects(&self) -> Vec<Effect> {
        let page = Effect::Browse { url: self.plan.url.clone(), deed: self.plan.deed };
        [vec![page, Effect::State { name: "browser".to_owned() }], self.plan.more.clone()].concat()
    }

    fn summary(&self) -> String {
        self.plan.summary.clone()
    }

    /// Longer than its own limits, whose errors say more than the gate's.
    fn timeout(&self) -> Option<Duration> {
        Some(self.limit() + LEEWAY * 2)
    }

    async fn run(&self, cx: &ToolCx) -> std::result::Result<Output, ToolError> {
        Ok(cx.stop.run_until_cancelled(self.use_seat(cx)).await.transpose()?.unwrap_or_default())
    }
}

impl Call {
    fn patience(&self) -> Duration {
        match &self.plan.step {
            Step::Cdp { patience: Some(patience), .. } => *patience,
            _ => self.parts.browsers.settings.timeout(),
        }
    }

    /// A page that has not answered by then hangs.
    fn limit(&self) -> Duration {
        self.patience() * 2 + Duration::from_secs(5)
    }

    async fn use_seat(&self, cx: &ToolCx) -> Result<Output> {
        let (browsers, seat) = (&self.parts.browsers, &self.seat);
        let mut logins = seat.logins.lock().await;
        seat.touch();
        let mut may_restart = matches!(self.plan.step, Step::Navigate { .. });
        loop {
            let context = match self.plan.step {
                Step::Navigate { .. } => browsers.occupy(seat, &mut logins, cx).await?,
                _ => seat.context()?,
            };
            context.way.follow(cx.bounds.egress.clone());
            let mut report = Report::new(&context, &seat.refs, cx.output_limit);
            let outcome = timeout(self.limit(), self.perform(&mut report, cx)).await.unwrap_or_else(|_| {
                context.change(|state| {
                    state.tabs.iter_mut().rev().take(1).for_each(|tab| tab.has_crashed = true)
                });
                Err(Fault::Crashed)
            });
            match outcome {
                // The crash may be older than this call.
                Err(Fault::Closed | Fault::Crashed) if std::mem::take(&mut may_restart) => continue,
                Err(fault) => report.fail(fault),
                Ok(()) => {}
            }
            if let Ok(Err(Fault::Said(cause))) =
                timeout(LOGINS_PATIENCE, browsers.remember(&context, &mut logins, cx)).await
            {
                report.add("warning", cause);
            }
            seat.touch();
            return Ok(report.finish());
        }
    }

    async fn perform(&self, report: &mut Report<'_>, cx: &ToolCx) -> Result<()> {
        let (context, began) = (report.context, Instant::now());
        let view = match self.act(report, cx).await {
            Ok(Some(view)) => view,
            Ok(None) => return Ok(()),
            // What the page is like now is the cure.
            Err(fault @ Fault::Said(_)) if matches!(self.plan.step, Step::Click(_) | Step::Type { .. }) => {
                report.fail(fault);
                View::Compact(None)
            }
            Err(fault) => return Err(fault),
        };
        if !matches!(self.plan.step, Step::Navigate { .. }) && !context.settle(began, self.patience()).await?
        {
            report.add("settled", false);
        }
        match report.look(view).await {
            Err(Fault::Dialog) => Ok(()),
            looked => looked,
        }
    }

    /// Gives the snapshot that is to follow, if any.
    async fn act(&self, report: &mut Report<'_>, cx: &ToolCx) -> Result<Option<View>> {
        let (context, patience) = (report.context, self.patience());
        let hand = Hand { context, refs: &self.seat.refs };
        match &self.plan.step {
            Step::Navigate { url, new_tab } => {
                if !context.navigate(url, *new_tab, patience).await? {
                    report.add("settled", false);
                }
            }
            Step::Snapshot { full: true, offset } => return Ok(Some(View::Full(offset.unwrap_or(0)))),
            Step::Snapshot { full: false, offset } => return Ok(Some(View::Compact(*offset))),
            Step::Click(control) => hand.click(control).await?,
            Step::Type { control, words, secret } => {
                let words = match secret {
                    Some(name) => {
                        (cx.bounds.secrets.iter().find(|(own, _)| own == name).map(|(_, value)| value))
                            .ok_or_else(|| {
                                format!(
                                    "the secret {name} has no value; the user can list it under `secrets`"
                                )
                            })?
                    }
                    None => words,
                };
                hand.fill(control, words).await?;
                return Ok(Some(View::Changes));
            }
            Step::Press(stroke) => {
                let tab = context.tab()?;
                let scan = context.scan(&tab).await?;
                let focus = lock(&self.seat.refs).outline(&scan).focus;
                self.is_still_at(&focus)?;
                hand.press(&tab, stroke).await.or_else(unless_dialog)?;
            }
            Step::Scroll { control, by } => hand.scroll(control.as_ref(), *by).await?,
            Step::Back => back(context).await.or_else(unless_dialog)?,
            Step::Tabs { action: TabAction::List, .. } => return report.list_tabs().await.map(|()| None),
            Step::Tabs { action: TabAction::Switch, tab } => {
                context.change(|state| state.switch_to(tab.number));
                context.cdp().call("", "Target.activateTarget", json!({ "targetId": tab.id })).await?;
            }
            Step::Tabs { action: TabAction::Close, tab } => context.close_tab(tab).await?,
            Step::Dialog { dialog, accept, words } => context.answer(dialog, *accept, words).await?,
            Step::Upload { control, paths } => {
                hand.upload(control, &transfer::stage(context, &self.parts.files, paths, cx).await?).await?;
            }
            Step::Download { id, path, is_folder } => {
                let download = transfer::finished(context, *id, patience).await?;
                let saved =
                    transfer::save(context, &self.parts.files, &download, (path, *is_folder), cx).await?;
                report.add("path", saved.to_string_lossy());
                report.add("bytes", download.bytes);
                report.detail = format!("{}: {}", saved.display(), text::size(download.bytes));
                return Ok(None);
            }
            Step::Vision { annotate } => {
                let tab = context.tab()?;
                let outline = if *annotate { Some(report.outline(&tab).await?) } else { None };
                let labelled = outline.as_ref().map(|(outline, scrolled)| {
                    (outline, if *scrolled > 0.0 { outline.in_view(*scrolled) } else { 0 })
                });
                let base64 = hand.photograph(&tab, labelled).await?.into();
                report.images.push(Image { media_type: "image/png".to_owned(), base64 });
                return Ok(annotate.then_some(View::Compact(None)));
            }
            Step::Images => {
                let images = context.evaluate(&context.tab()?.session, LIST_IMAGES).await?;
                report.add("count", items(&images).len());
                let fitting = report.fitting(items(&images).iter().cloned());
                report.add("images", fitting);
                return Ok(None);
            }
            Step::Console { clear } => {
                let logged = context.change(|state| {
                    if *clear { std::mem::take(&mut state.console) } else { state.console.clone() }
                });
                let mut newest = report.fitting(logged.iter().rev().map(|line| json!(line)));
                newest.reverse();
                let (errors, messages): (Vec<_>, Vec<_>) =
                    newest.into_iter().partition(|line| line["type"] == "exception");
                report.add("console_messages", messages);
                report.add("js_errors", errors);
                return Ok(None);
            }
            Step::Evaluate(expression) => {
                let params = json!({
                    "expression": expression, "returnByValue": true, "awaitPromise": true, "userGesture": true,
                    "timeout": patience.as_secs() * 1000,
                });
                let answer = self.send(context, &context.tab()?.session, "Runtime.evaluate", params).await?;
                report.add_result(value_of(answer)?);
                return Ok(None);
            }
            Step::Cdp { session, method, params, .. } => {
                report.add_result(self.send(context, session, method, params.clone()).await?);
                return Ok(None);
            }
        }
        Ok(Some(View::Compact(None)))
    }

    /// A command of the model's own.
    async fn send(&self, context: &Context, session: &str, method: &str, params: Value) -> Result<Value> {
        self.is_still_at(
            &context.read(|state| state.tab_of(session).map(|tab| tab.url.clone())).unwrap_or_default(),
        )?;
        let (began, patience) = (Instant::now(), self.patience());
        let answer = timeout(patience, context.call(session, method, params)).await;
        let answer = answer.map_err(|_| format!("it gave no answer in {} s", patience.as_secs()))??;
        context.settle(began, patience).await?;
        Ok(answer)
    }

    fn is_still_at(&self, url: &str) -> Result<()> {
        match origin_of(url) == origin_of(&self.plan.url) {
            true => Ok(()),
            false => {
                Err("nothing was done, since the page or its focus has moved to another site; look again"
                    .into())
            }
        }
    }
}

/// A dialog that an action brings up is its result.
fn unless_dialog(fault: Fault) -> Result<()> {
    if fault == Fault::Dialog { Ok(()) } else { Err(fault) }
}

async fn back(context: &Context) -> Result<()> {
    let tab = context.tab()?;
    let history = context
        .call(&tab.session, "Page.getNavigationHistory", json!({}))
        .await
        .map_err(|fault| ToolError::from(fault).message)?;
    let place = history["currentIndex"].as_u64().and_then(|place| place.checked_sub(1));
    let entry =
        place.map(|place| &history["entries"][place as usize]).filter(|entry| entry["url"] != "about:blank");
    let entry = entry.ok_or("this tab has no earlier page")?;
    context
        .call(&tab.session, "Page.navigateToHistoryEntry", json!({ "entryId": entry["id"] }))
        .await
        .map(drop)
}
