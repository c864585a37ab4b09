//! `talaria sessions search`.

use std::time::Duration;

use anyhow::{Result, anyhow};
use talaria_knowledge::recall::{Answer, Message, Request, Seeker, Sort};
use talaria_protocol::{Audience, CancellationToken, Journal, text};

use super::output;
use crate::config::Loaded;
use crate::features::recall;
use crate::models::ConfiguredModels;

/// Past so many entries, the wait for the index is explained.
const LONG_BACKLOG: u64 = 20_000;

#[derive(clap::Args)]
pub struct Args {
    /// Any text; put `--` before one that starts with a hyphen. Without it, what happened is listed
    query: Vec<String>,
    /// From this date on, such as 2026-03-01, yesterday, "last week" or "3 days ago"
    #[arg(long, value_name = "DATE")]
    since: Option<String>,
    /// Up to this date, which is included
    #[arg(long, value_name = "DATE")]
    until: Option<String>,
    /// How many results: by default 10 matches, or 20 of each list
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..))]
    limit: Option<u16>,
    /// By time instead of relevance
    #[arg(long, ignore_case = true)]
    sort: Option<Order>,
    /// Only this session
    #[arg(long, visible_alias = "session-id", value_name = "ID_OR_TITLE")]
    session: Option<String>,
    /// Read that session around this message
    #[arg(long, value_name = "ID", requires = "session", conflicts_with = "query")]
    around: Option<u64>,
    /// How many messages are shown on each side
    #[arg(long, value_name = "N")]
    window: Option<usize>,
    /// Only what these said: user, assistant or tool, with commas between
    #[arg(long, value_name = "ROLES")]
    role: Option<String>,
    /// Only sessions with this label
    #[arg(long, value_name = "LABEL")]
    source: Option<String>,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Order {
    Newest,
    Oldest,
}

pub async fn run(loaded: &Loaded, args: Args, json: bool) -> Result<()> {
    let models = ConfiguredModels::new(&loaded.home, loaded);
    let (store, query) = (models.store()?, args.query.join(" "));
    let backlog = store.search_backlog()?;
    if backlog > LONG_BACKLOG {
        output::note(&format!("indexing {backlog} entries first; this is done once"));
    }
    let is_search = !query.trim().is_empty();
    let request = Request {
        query: Some(query),
        limit: args.limit.map(usize::from).or(is_search.then_some(10)),
        sort: args.sort.map(|order| match order {
            Order::Newest => Sort::Newest,
            Order::Oldest => Sort::Oldest,
        }),
        session_id: args.session.map(|name| store.find(&name)).transpose()?.map(|info| info.id),
        around_message_id: args.around,
        window: args.window.or(is_search.then_some(1)),
        role_filter: args.role,
        since: args.since,
        until: args.until,
        source: args.source,
        profile: None,
    };
    let seeker = Seeker {
        audience: Audience::owner(String::new()),
        sees_local_only: true,
        turn: None,
        max_bytes: usize::MAX,
        patience: Duration::from_secs(86_400),
        stop: CancellationToken::new(),
    };
    let answer =
        recall::open(loaded, &models).answer(&request, seeker).await.map_err(|cause| anyhow!(cause))?;
    answer.warnings.iter().for_each(|warning| output::warning(warning));
    if json {
        return output::json(&answer);
    }
    let remarks: Vec<_> = [answer.tally()].into_iter().chain(answer.notes.clone()).collect();
    show(answer)?;
    remarks.iter().for_each(|remark| output::note(remark));
    Ok(())
}

fn show(answer: Answer) -> Result<()> {
    let line = |mark: char, Message { id, role, when, content }: &Message| {
        output::print(format!("{mark} {when}  #{id} {role}: {}", text::preview(content, usize::MAX)))
    };
    for found in answer.results.into_iter().flatten() {
        let title = found.title.map(|title| format!("  {title}")).unwrap_or_default();
        let how = if found.by_meaning { ", by meaning" } else { "" };
        output::print(format!("{}{title}  ({}{how})", found.session_id, found.source))?;
        for message in &found.messages {
            line(if message.id == found.match_message_id { '>' } else { ' ' }, message)?;
        }
        output::print("")?;
    }
    for memory in answer.removed_memories {
        let content = text::preview(&memory.content, usize::MAX);
        output::print(format!("Removed from memory on {}: {content}", memory.removed))?;
    }
    answer.messages.iter().flatten().try_for_each(|message| line(' ', message))?;
    let sessions = answer.sessions.into_iter().flatten();
    let sessions =
        sessions.map(|row| [row.last_active, row.session_id, row.source, row.title.unwrap_or(row.preview)]);
    table(["WHEN", "SESSION", "SOURCE", "ABOUT"], sessions)?;
    let runs = answer.job_runs.into_iter().flatten();
    let runs = runs.map(|row| [row.started, row.name, row.status, row.session_id.unwrap_or_default()]);
    table(["WHEN", "JOB", "STATUS", "SESSION"], runs)?;
    let files = answer.changed_files.into_iter().flatten();
    table(["WHEN", "SESSION", "CHANGED FILE"], files.map(|row| [row.when, row.session_id, row.path]))
}

fn table<const N: usize>(head: [&str; N], rows: impl Iterator<Item = [String; N]>) -> Result<()> {
    let mut rows = rows.peekable();
    if rows.peek().is_some() {
        output::table(head, rows)?;
        output::print("")?;
    }
    Ok(())
}
