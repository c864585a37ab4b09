//! Answers the calls of a webhook route, one at a time, each in a session that trusts none of its text.
//!
//! A call's row stays open until its answer is posted, and its session's id follows from the call, so
//! a restart carries on where it was.

use serde_json::{Map, Value, json};
use talaria_protocol::{
    Door, EndReason, EventKind, JournalError, Letter, Level, Op, Post, Role, Row, RowWrite, Trust,
};

use crate::adapter::{Body, Filter};
use crate::inbox::{Arrival, INBOX};
use crate::pairing::fingerprint;
use crate::platforms::webhook::template::Event;
use crate::{Gateway, chats, platforms};

const PREFIX: &str = "hook ";

/// Routes such as `homeassistant:sensor.door` share one, or a busy home would start hundreds of turns at once.
pub(crate) fn group(route: &str) -> String {
    format!("{PREFIX}{}", route.split(':').next().unwrap_or(route))
}

pub(crate) fn is_group(group: &str) -> bool {
    group.starts_with(PREFIX)
}

pub(crate) async fn serve(gateway: &Gateway, group: &str) -> Result<(), JournalError> {
    let ground = &gateway.ground;
    while let Some(call) =
        Arrival::waiting(&*ground.rows, group, 1)?.pop().filter(|_| !gateway.stopping.is_cancelled())
    {
        if let Body::Hook { route, payload, deliver, filter: Some(filter), .. } = &call.inbound.body {
            let kept = filtered(gateway, route, payload, deliver, filter).await;
            if !matches!(kept, Ok(Some(_))) {
                report(gateway, &group[PREFIX.len()..], kept.clone().err())?;
            }
            ground.rows.write(&[RowWrite::Put(INBOX, &after_script(call, group, kept.ok().flatten()))])?;
            continue;
        }
        if let Body::Hook { route, prompt: Some(prompt), skills, deliver, deliver_only, .. } =
            &call.inbound.body
        {
            let answer =
                if *deliver_only { Ok(prompt.clone()) } else { ask(gateway, &call, prompt, skills).await? };
            let posted = match answer {
                Ok(text) => post(gateway, &call, route, deliver, text).await,
                Err(cause) => Err(cause),
            };
            report(gateway, &group[PREFIX.len()..], posted.err())?;
        }
        ground.rows.write(&[RowWrite::Put(INBOX, &call.closed())])?;
    }
    Ok(())
}

/// The prompt and the target, from what the route's script makes of the payload. `None` if it drops the call.
async fn filtered(
    gateway: &Gateway,
    route: &str,
    payload: &str,
    platform: &str,
    filter: &Filter,
) -> Result<Option<(String, String)>, String> {
    let printed = gateway.ground.triggers.filter(&filter.script, payload).await?;
    let Some(printed) = printed.filter(|printed| !chats::is_silence(printed)) else { return Ok(None) };
    let payload = match serde_json::from_str(&printed) {
        Ok(Value::Object(fields)) => Value::Object(fields),
        Ok(_) => return Ok(None),
        Err(_) => {
            let mut fields: Map<_, _> = serde_json::from_str(payload).unwrap_or_default();
            fields.insert("script_output".to_owned(), printed.into());
            fields.into()
        }
    };
    if payload["[SILENT]"] == true || payload["__hermes_ignore__"] == true {
        return Ok(None);
    }
    let event = Event { kind: &filter.event, payload: &payload };
    Ok(Some((event.prompt(route, &filter.template), event.target(platform, &filter.place)?)))
}

/// The call's row once its script has run, so that a restart does not run it again.
fn after_script(mut call: Arrival, group: &str, kept: Option<(String, String)>) -> Row {
    if let Body::Hook { prompt, deliver, filter, .. } = &mut call.inbound.body {
        let (asked, target) = kept.unzip();
        (*prompt, *deliver, *filter) = (asked, target.unwrap_or_default(), None);
    }
    Row { group: group.to_owned(), open: true, value: json!(call), ..call.closed() }
}

/// The answer, or why there is none.
async fn ask(
    gateway: &Gateway,
    call: &Arrival,
    prompt: &str,
    skills: &[String],
) -> Result<Result<String, String>, JournalError> {
    let (served, platform) = (gateway.served(), &call.inbound.chat.platform);
    let usual = platforms::customs(platform).hook_toolset;
    let mut door = Door {
        id: Some(format!("webhook_{}_{}", call.at_ms, fingerprint(&call.key))),
        toolsets: Some(served.toolsets.0.get(platform).cloned().unwrap_or_else(|| vec![usual.to_owned()])),
        role: Role { skills: skills.to_vec(), ..Role::default() },
        replay_after: 0,
        carry_on: true,
        background: true,
        ..Door::new("webhook", chats::make_folder(&gateway.ground.home.join("workspace/guests/webhook"))?)
    };
    door.origin.trust = Trust::Outside;
    let mut link = served.sessions.clone().connect(door)?;
    drop(link.ops.send(Op::Input { key: call.key.clone(), text: prompt.to_owned(), images: Vec::new() }));
    let (mut idle_before, mut cause) = (false, "the session gave no answer".to_owned());
    while let Some(event) = link.events.recv().await {
        match event.kind {
            EventKind::Ended { ending, answer, .. } => {
                let is_answer = matches!(ending.reason, EndReason::Answered | EndReason::CutOff);
                return Ok(if is_answer { Ok(answer) } else { Err(ending.message) });
            }
            EventKind::Notice { level: Level::Error, text } => cause = text,
            EventKind::Idle if idle_before => break,
            EventKind::Idle => idle_before = true,
            _ => {}
        }
    }
    Ok(Err(cause))
}

async fn post(
    gateway: &Gateway,
    call: &Arrival,
    route: &str,
    target: &str,
    text: String,
) -> Result<(), String> {
    let (outbox, from) = (&gateway.ground.outbox, format!("webhook {route}"));
    if chats::is_silence(&text) {
        return Ok(());
    }
    for destination in outbox.resolve(target, None)? {
        let letter = Letter {
            key: format!("{}:{}", call.key, destination.address),
            to: destination.address,
            text: text.clone(),
            files: Vec::new(),
            from: from.clone(),
            urgent: false,
            expires_at_ms: None,
            tell_session: true,
            outside: Some(format!("the {from}")),
        };
        outbox.post(letter).await?;
    }
    Ok(())
}

/// Alerts the owner when a route begins to fail.
fn report(gateway: &Gateway, route: &str, failure: Option<String>) -> Result<(), JournalError> {
    let (facts, key) = (&gateway.ground.facts, format!("failing-hook:{route}"));
    let alert = failure.map(|cause| format!("a call of the webhook {route} was not answered: {cause}"));
    alert.iter().for_each(|alert| tracing::error!("{alert}"));
    let (old, new) = (facts.get(&key)?, alert.as_ref().map(|_| true.into()));
    if old != new {
        facts.swap(&key, old.as_ref(), new.as_ref(), alert.as_deref())?;
    }
    Ok(())
}
