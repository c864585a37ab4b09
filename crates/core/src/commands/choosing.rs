//! `/model`, `/reasoning`, `/fast`, `/personality` and `/yolo`, which change what a session runs with.

use std::sync::atomic::Ordering;

use serde_json::json;
use talaria_protocol::text::markdown_literal as plain;
use talaria_protocol::{Effort, EventKind, JournalError, ModelChoice, ServiceTier};

use super::list::{Command, is_terminal};
use super::{seat, show};
use crate::NewDefault;
use crate::conversation::Conversation;
use crate::session::Session;

/// It stands in place of the config's, and no personality has this name.
const NO_PERSONALITY: &str = "none";

pub(super) async fn model(conversation: &mut Conversation, argument: &str) -> Result<(), JournalError> {
    let ((words, is_global), current) = (scoped(argument), &conversation.choice);
    let (provider, model) = match words[..] {
        ["--provider", provider] => (Some(provider), None),
        [model, "--provider", provider] | ["--provider", provider, model] => (Some(provider), Some(model)),
        [model] if !model.starts_with('-') => (current.provider.as_deref(), Some(model)),
        _ => {
            return Err(JournalError(
                "use /model NAME [--provider ID], and add --global to make it the default".to_owned(),
            ));
        }
    };
    let (provider, model) = (provider.map(str::to_owned), model.map(str::to_owned));
    let choice = ModelChoice { provider, model, ..current.clone() };
    let default = is_global.then(|| NewDefault::Model(choice.clone()));
    take(conversation, choice, Command::Model, default).await
}

pub(super) async fn effort(conversation: &mut Conversation, argument: &str) -> Result<(), JournalError> {
    let argument = argument.to_lowercase();
    let (words, is_global) = scoped(&argument);
    let usage = || {
        let levels = "none, minimal, low, medium, high, xhigh or max";
        JournalError(format!("use /reasoning with {levels}; `reset` goes back to the config's"))
    };
    let effort = match words[..] {
        ["reset"] if !is_global => None,
        ["ultra"] => Some(Effort::Max),
        [level] => Some(serde_json::from_value(json!(level)).map_err(|_| usage())?),
        _ => return Err(usage()),
    };
    let choice = ModelChoice { effort, ..conversation.choice.clone() };
    let default = effort.filter(|_| is_global).map(NewDefault::Effort);
    take(conversation, choice, Command::Reasoning, default).await
}

pub(super) fn describe_effort(choice: &ModelChoice) -> String {
    match json!(choice.effort).as_str() {
        Some(level) => format!("Reasoning: {level}"),
        None => "Reasoning: as `model.reasoning_effort` has it".to_owned(),
    }
}

pub(super) async fn tier(conversation: &mut Conversation, argument: &str) -> Result<(), JournalError> {
    let argument = argument.to_lowercase();
    let (words, is_global) = scoped(&argument);
    let tier = match words[..] {
        ["on" | "fast"] => ServiceTier::Fast,
        ["off" | "normal"] => ServiceTier::Normal,
        _ => return Err(JournalError("use /fast on or /fast off".to_owned())),
    };
    let choice = ModelChoice { tier: Some(tier), ..conversation.choice.clone() };
    take(conversation, choice, Command::Fast, is_global.then_some(NewDefault::Tier(tier))).await
}

pub(super) fn describe_tier(choice: &ModelChoice) -> &'static str {
    match choice.tier {
        Some(ServiceTier::Fast) => "Fast tier: on, where the model has one. It costs more.",
        Some(ServiceTier::Normal) => "Fast tier: off",
        None => "Fast tier: as `model.service_tier` has it",
    }
}

pub(super) fn personality(conversation: &Conversation, argument: &str) -> Result<(), JournalError> {
    let (session, (words, is_global)) = (&conversation.session, scoped(argument));
    let (typed, known) = (words.join(" ").to_lowercase(), personalities(session));
    let name = match known.into_iter().find(|(name, _)| name.to_lowercase() == typed) {
        Some((name, _)) => name,
        None if ["none", "default", "neutral"].contains(&typed.as_str()) => NO_PERSONALITY.to_owned(),
        None => return Err(JournalError("there is no such personality; /personality lists them".to_owned())),
    };
    *session.personality() = Some(name.clone());
    conversation.keep_setup()?;
    session.emit(EventKind::Report { markdown: format!("Personality: {}", plain(&name)) });
    if is_global { make_default(conversation, NewDefault::Personality(name)) } else { Ok(()) }
}

pub(super) fn list_personalities(session: &Session) -> String {
    let line = |(name, about): (String, String)| format!("\n- {}: {}", plain(&name), plain(&about));
    let own = session.personality().as_deref().map_or("as `display.personality` has it".to_owned(), plain);
    match personalities(session).into_iter().map(line).collect::<String>() {
        none if none.is_empty() => "There is none; write one under `personalities` in the config.".to_owned(),
        lines => format!("Personality: {own}\n{lines}"),
    }
}

fn personalities(session: &Session) -> Vec<(String, String)> {
    session.agent.dialect.iter().flat_map(|dialect| dialect.personalities()).collect()
}

/// It is not stored, so a session that is resumed asks again.
pub(super) fn yolo(session: &Session, argument: &str) -> Result<String, JournalError> {
    if !is_terminal(&session.door) {
        return Err(JournalError(
            "/yolo works only in the terminal's chat, so that no message can raise a session's rights; \
             answer a question with yes for the session"
                .to_owned(),
        ));
    }
    let is_on = match argument.to_lowercase().as_str() {
        "" => !session.is_yolo(),
        "on" => true,
        "off" => false,
        _ => return Err(JournalError("use /yolo, /yolo on or /yolo off".to_owned())),
    };
    session.yolo.store(is_on, Ordering::Relaxed);
    Ok(match is_on {
        true => {
            "Yolo is on for this session: destructive commands run, and what needs wider bounds is refused."
        }
        false => "Yolo is off: questions are asked as `approvals` in the config has it.",
    }
    .to_owned())
}

/// The other words, and whether `--global` is among them.
fn scoped(argument: &str) -> (Vec<&str>, bool) {
    let words = argument.split_whitespace();
    let is_global = words.clone().any(|word| word == "--global");
    (words.filter(|word| !["--global", "--session"].contains(word)).collect(), is_global)
}

/// Only a choice that opens becomes the default.
async fn take(
    conversation: &mut Conversation,
    choice: ModelChoice,
    report: Command,
    default: Option<NewDefault>,
) -> Result<(), JournalError> {
    if !conversation.open_model(choice).await {
        return Ok(());
    }
    conversation.keep_setup()?;
    show(seat(conversation), report, "")?;
    default.map_or(Ok(()), |default| make_default(conversation, default))
}

fn make_default(conversation: &Conversation, default: NewDefault) -> Result<(), JournalError> {
    let session = &conversation.session;
    let dialect = session.agent.dialect.as_ref().ok_or_else(|| "there is no config to write".to_owned());
    let saved = dialect.and_then(|dialect| dialect.save(&session.audience(&conversation.tools), default));
    let saved = saved.map_err(|cause| JournalError(format!("it holds for this session alone: {cause}")))?;
    session.emit(EventKind::Report { markdown: saved.lines().map(plain).collect::<Vec<_>>().join("\n\n") });
    Ok(())
}
