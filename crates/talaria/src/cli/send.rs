//! `talaria send`: a message to a chat, from a script or a shell, with no model.

use std::fs::File;
use std::io::{self, IsTerminal, Read};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Error, Result, anyhow, bail, ensure};
use serde::Serialize;
use serde_json::json;
use talaria_gateway::outbox::{MAX_TEXT_BYTES, Outbox};
use talaria_gateway::render;
use talaria_protocol::files::expand_tilde;
use talaria_protocol::{Delivery, Destination, Letter, Post, split_media, text};

use super::config::load_aloud;
use super::{output, stdin};
use crate::daemon;
use crate::features::messaging::{self, PATIENCE};
use crate::home::Home;
use crate::models::ConfiguredModels;

#[derive(clap::Args)]
pub struct Args {
    /// Markdown; a line MEDIA:PATH attaches that file. Read from stdin if not given. With --list, a platform
    message: Option<String>,
    /// PLATFORM (its home channel), PLATFORM:CHAT[:THREAD], PLATFORM:#NAME or all; several with commas
    #[arg(short, long, value_name = "TARGET", required_unless_present = "list")]
    to: Option<String>,
    /// Read the message from this text file, or with - from stdin
    #[arg(short, long, value_name = "PATH", conflicts_with = "message")]
    file: Option<PathBuf>,
    /// A first line, in bold
    #[arg(short, long, value_name = "LINE")]
    subject: Option<String>,
    /// Send it even during quiet hours
    #[arg(long)]
    urgent: bool,
    /// List the known chats
    #[arg(short, long, conflicts_with_all = ["to", "file", "subject", "urgent"])]
    list: bool,
    /// Print nothing unless it fails
    #[arg(short, long)]
    quiet: bool,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

#[derive(Serialize)]
struct Outcome {
    to: String,
    #[serde(flatten)]
    delivery: Delivery,
    /// Whether it was sent, or waits only for quiet hours to end.
    ok: bool,
}

pub async fn run(home: &Home, args: Args) -> Result<ExitCode> {
    let loaded = load_aloud(home)?;
    let outbox = messaging::open(&loaded, &ConfiguredModels::new(home, &loaded)).map_err(Error::msg)?;
    let Some(target) = &args.to else { return list(&outbox, &args).map(|()| ExitCode::SUCCESS) };
    let destinations = outbox.resolve(target, None).map_err(Error::msg)?;
    ensure!(!destinations.is_empty(), "`local` is no chat; `talaria send --list` shows those that are known");
    let (text, named) = split_media(&body(&args)?);
    ensure!(
        !text.trim().is_empty() || !named.is_empty(),
        "the message is empty; give it as an argument, with --file or on stdin"
    );
    let subject =
        args.subject.as_deref().map(|line| text::preview(line, 300)).filter(|line| !line.is_empty());
    let text = subject.map_or(text.clone(), |line| format!("**{}**\n\n{text}", render::literal(&line)));
    let files: Vec<_> =
        named.iter().map(|path| attachment(&outbox, &destinations, path)).collect::<Result<_>>()?;

    let batch = format!("send:{}:{}", jiff::Timestamp::now().as_nanosecond(), std::process::id());
    let key = |to: &Destination| format!("{batch}:{}", to.address);
    for to in &destinations {
        let letter = Letter {
            key: key(to),
            to: to.address.clone(),
            text: text.clone(),
            files: files.clone(),
            from: "talaria send".to_owned(),
            urgent: args.urgent,
            expires_at_ms: None,
            tell_session: false,
            outside: None,
        };
        outbox.post(letter).await.map_err(Error::msg)?;
    }
    let (mut outcomes, deadline) = (Vec::new(), std::time::Instant::now() + PATIENCE);
    for to in &destinations {
        // Each chat is tried once, however many there are.
        let delivery = match outbox.delivery(&key(to)).map_err(Error::msg)? {
            Some(Delivery::Waiting { reason }) if !reason.is_empty() && !outcomes.is_empty() => {
                Delivery::Waiting { reason }
            }
            _ => {
                let patience = deadline.saturating_duration_since(std::time::Instant::now());
                outbox.deliver(&key(to), patience).await.map_err(Error::msg)?
            }
        };
        let ok = match delivery {
            Delivery::Sent { .. } => true,
            Delivery::Waiting { .. } => !args.urgent && outbox.is_quiet(),
            Delivery::Dropped { .. } => false,
        };
        outcomes.push(Outcome { to: to.address.to_string(), delivery, ok });
    }
    report(&outcomes, &args, daemon::running(home).is_some())
}

fn report(outcomes: &[Outcome], args: &Args, has_daemon: bool) -> Result<ExitCode> {
    let success = outcomes.iter().all(|outcome| outcome.ok);
    if args.json {
        output::json(&json!({ "success": success, "results": outcomes }))?;
    }
    let later = if has_daemon {
        "the gateway will send it"
    } else {
        "it goes with the next delivery; start the gateway"
    };
    for Outcome { to, delivery, ok } in outcomes {
        let line = match delivery {
            Delivery::Sent { .. } => format!("Sent to {to}."),
            Delivery::Waiting { reason } => {
                let reason = if reason.is_empty() { "its turn has not come" } else { reason };
                format!("{to}: queued ({reason}); {later}")
            }
            Delivery::Dropped { reason } => format!("{to}: not delivered: {reason}"),
        };
        if !ok {
            output::error(&line);
        } else if !args.quiet && !args.json {
            output::print(line)?;
        }
    }
    Ok(if success { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

fn body(args: &Args) -> Result<String> {
    match (&args.message, &args.file) {
        (Some(message), _) => Ok(message.clone()),
        (None, Some(path)) if path != Path::new("-") => read(path),
        (None, None) if io::stdin().is_terminal() => Ok(String::new()),
        (None, _) => stdin::read(args.file.is_none()),
    }
}

fn read(path: &Path) -> Result<String> {
    let (name, mut bytes) = (path.display(), Vec::new());
    let read = File::open(expand_tilde(path))
        .and_then(|file| file.take(MAX_TEXT_BYTES as u64 + 1).read_to_end(&mut bytes));
    read.with_context(|| format!("cannot read {name}"))?;
    let cure = format!("to attach it, send the message MEDIA:{name}");
    if bytes.len() > MAX_TEXT_BYTES {
        bail!("{name} is longer than {}; {cure}", text::size(MAX_TEXT_BYTES as u64));
    }
    let text = String::from_utf8(bytes).ok().filter(|text| !text.contains('\0'));
    let text = text.ok_or_else(|| anyhow!("{name} is not UTF-8 text; save it as UTF-8, or {cure}"))?;
    Ok(text.trim_start_matches('\u{feff}').to_owned())
}

fn attachment(outbox: &Outbox, destinations: &[Destination], written: &str) -> Result<PathBuf> {
    let path = expand_tilde(written);
    let check = || {
        let about = path.metadata()?;
        ensure!(about.is_file(), "it is not a file");
        File::open(&path)?;
        destinations
            .iter()
            .try_for_each(|to| outbox.check_size(&to.address.platform, about.len()))
            .map_err(Error::msg)
    };
    check().with_context(|| format!("cannot attach {written}"))?;
    Ok(path)
}

fn list(outbox: &Outbox, args: &Args) -> Result<()> {
    let mut targets = outbox.targets().map_err(Error::msg)?;
    if let Some(platform) = args.message.as_deref().map(str::to_lowercase) {
        outbox.routes().route(&platform).map_err(Error::msg)?;
        targets.retain(|target| target.target.starts_with(&format!("{platform}:")));
    }
    if args.json {
        return output::json(&targets);
    }
    if targets.is_empty() {
        return Ok(output::print(
            "No chat is known yet. Set a home channel, or write to the bot while the gateway runs.",
        )?);
    }
    let rows = targets.into_iter().map(|target| {
        [target.target, target.name.unwrap_or_default(), if target.home { "yes" } else { "" }.to_owned()]
    });
    Ok(output::table(["TARGET", "NAME", "HOME"], rows)?)
}
