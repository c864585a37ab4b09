//! The options that choose sessions, for `sessions export` and `sessions prune`.

use std::path::PathBuf;

use anyhow::{Context, Result};
use jiff::{Span, Timestamp, ZonedDateTime};
use talaria_protocol::files::expand_tilde;
use talaria_protocol::{Journal, SessionFilter, SessionInfo, terms};

use super::transcript::Transcript;

#[derive(clap::Args, Default, PartialEq)]
pub struct Sieve {
    /// Last used before this: a number of days, an age such as 5h or 2w, or a date
    #[arg(long, visible_alias = "before", value_name = "WHEN")]
    pub older_than: Option<String>,
    /// Last used at or after this
    #[arg(long, visible_alias = "after", value_name = "WHEN")]
    newer_than: Option<String>,
    /// With this label, such as cli, cron or telegram
    #[arg(long, value_name = "LABEL")]
    source: Option<String>,
    /// Whose title holds this
    #[arg(long, value_name = "TEXT")]
    title: Option<String>,
    /// That work in this folder or below it
    #[arg(long, value_name = "FOLDER")]
    cwd: Option<PathBuf>,
    /// Whose last model's name holds this
    #[arg(long, value_name = "TEXT")]
    model: Option<String>,
    /// Whose last reply came from this provider
    #[arg(long, value_name = "ID")]
    provider: Option<String>,
    #[command(flatten)]
    chat: Chat,
    #[command(flatten)]
    sizes: Sizes,
}

#[derive(clap::Args, Default, PartialEq)]
struct Chat {
    /// That this person began on a chat platform
    #[arg(long, value_name = "ID")]
    user: Option<String>,
    /// That were begun in this chat
    #[arg(long, value_name = "ID", allow_hyphen_values = true)]
    chat_id: Option<String>,
    /// That were begun in a chat of this kind, such as dm or group
    #[arg(long, value_name = "KIND")]
    chat_type: Option<String>,
}

#[derive(clap::Args, Default, PartialEq)]
struct Sizes {
    /// With at least this many messages
    #[arg(long, value_name = "N")]
    min_messages: Option<u64>,
    /// With at most this many
    #[arg(long, value_name = "N")]
    max_messages: Option<u64>,
    /// With at least this many tool calls
    #[arg(long, value_name = "N")]
    min_tool_calls: Option<u64>,
    /// With at most this many
    #[arg(long, value_name = "N")]
    max_tool_calls: Option<u64>,
    /// That used at least this many tokens
    #[arg(long, value_name = "N")]
    min_tokens: Option<u64>,
    /// That used at most this many
    #[arg(long, value_name = "N")]
    max_tokens: Option<u64>,
    /// That are known to have cost at least this
    #[arg(long, value_name = "USD")]
    min_cost: Option<f64>,
    /// That are known to have cost at most this
    #[arg(long, value_name = "USD")]
    max_cost: Option<f64>,
}

impl Sieve {
    /// The sessions that fit every option, the latest first.
    pub fn sift(&self, journal: &dyn Journal, now: &ZonedDateTime) -> Result<Vec<SessionInfo>> {
        let moment = |typed: &Option<String>| typed.as_deref().map(|typed| moment(typed, now)).transpose();
        let (before, after) = (moment(&self.older_than)?, moment(&self.newer_than)?);
        let folder =
            self.cwd.as_deref().map(expand_tilde).map(|folder| folder.canonicalize().unwrap_or(folder));
        let mut chosen = Vec::new();
        for info in
            journal.list(&SessionFilter { source: self.source.clone(), ..SessionFilter::default() })?
        {
            let fits = before.is_none_or(|before| info.updated_at_ms < before)
                && after.is_none_or(|after| info.updated_at_ms >= after)
                && holds(info.title.as_deref(), &self.title)
                && folder.as_ref().is_none_or(|folder| info.workspace.starts_with(folder));
            if fits && self.fits_content(journal, &info)? {
                chosen.push(info);
            }
        }
        Ok(chosen)
    }

    fn fits_content(&self, journal: &dyn Journal, info: &SessionInfo) -> Result<bool> {
        let (sizes, chat) = (&self.sizes, &self.chat);
        if self.model.is_none()
            && self.provider.is_none()
            && *sizes == Sizes::default()
            && *chat == Chat::default()
        {
            return Ok(true);
        }
        let session = Transcript::read(journal, info.clone())?.json();
        let is = |column: &str, wanted: &Option<String>| {
            let own = session[column].as_str();
            wanted
                .as_ref()
                .is_none_or(|wanted| own.is_some_and(|own| own.eq_ignore_ascii_case(wanted.trim())))
        };
        let tokens = ["input_tokens", "output_tokens"].into_iter().map(|name| session[name].as_u64()).sum();
        Ok(holds(session["model"].as_str(), &self.model)
            && is("billing_provider", &self.provider)
            && is("user_id", &chat.user)
            && is("chat_id", &chat.chat_id)
            && is("chat_type", &chat.chat_type)
            && is_within(session["message_count"].as_u64(), sizes.min_messages, sizes.max_messages)
            && is_within(session["tool_call_count"].as_u64(), sizes.min_tool_calls, sizes.max_tool_calls)
            && is_within(tokens, sizes.min_tokens, sizes.max_tokens)
            && is_within(session["cost_usd"].as_f64(), sizes.min_cost, sizes.max_cost))
    }
}

fn holds(text: Option<&str>, wanted: &Option<String>) -> bool {
    wanted
        .as_ref()
        .is_none_or(|wanted| text.is_some_and(|text| terms::fold(text).contains(&*terms::fold(wanted))))
}

/// What is unknown is within no bound.
fn is_within<T: PartialOrd>(value: Option<T>, least: Option<T>, most: Option<T>) -> bool {
    match value {
        Some(value) => least.is_none_or(|least| value >= least) && most.is_none_or(|most| value <= most),
        None => least.is_none() && most.is_none(),
    }
}

/// In Unix milliseconds.
fn moment(typed: &str, now: &ZonedDateTime) -> Result<i64> {
    let text = typed.trim();
    let age = if text.parse::<u32>().is_ok() { format!("{text}d") } else { text.to_lowercase() };
    let ago = || {
        Some(now.checked_sub(age.parse::<Span>().ok().filter(|age| !age.is_negative())?).ok()?.timestamp())
    };
    let local = || now.time_zone().to_timestamp(text.parse::<jiff::civil::DateTime>().ok()?).ok();
    let at = ago().or_else(|| text.parse::<Timestamp>().ok()).or_else(local);
    at.map(|at| at.as_millisecond())
        .with_context(|| format!("`{typed}` is no time; use a number of days, an age such as 5h or 2w, or a date such as 2026-03-01"))
}
