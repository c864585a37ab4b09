//! `talaria logs`.

use std::collections::VecDeque;
use std::fs::File;
use std::io::{BufRead, BufReader};
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use clap::ValueEnum;
use serde_json::{Value, json};

use super::output;
use crate::config::LogLevel;
use crate::home::Home;
use crate::logging;

#[derive(clap::Args)]
pub struct Args {
    #[arg(default_value = "agent", ignore_case = true)]
    name: Name,
    /// How many of the newest lines to show
    #[arg(short = 'n', long, default_value = "50", value_name = "N")]
    lines: usize,
    /// Keep showing lines as they are written
    #[arg(short, long)]
    follow: bool,
    /// Only lines at least this severe
    #[arg(long, ignore_case = true)]
    level: Option<LogLevel>,
    /// Only lines about this session
    #[arg(long, value_name = "ID")]
    session: Option<String>,
    /// Only lines newer than this, such as 30m or 2d
    #[arg(long, value_name = "AGE")]
    since: Option<jiff::Span>,
    /// Print a JSON array, or with --follow one object a line
    #[arg(long)]
    json: bool,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Name {
    #[value(alias = logging::AGENT)]
    Agent,
    #[value(alias = logging::ERRORS)]
    Errors,
    #[value(alias = logging::EVENTS)]
    Events,
    #[value(alias = logging::GATEWAY)]
    Gateway,
    #[value(alias = logging::ACCESS)]
    Access,
}

pub fn run(home: &Home, args: Args) -> Result<()> {
    ensure!(
        !matches!(args.name, Name::Events | Name::Access) || args.level.is_none(),
        "that log has no levels; leave out --level"
    );
    let path = home.logs().join(match args.name {
        Name::Access => logging::ACCESS,
        Name::Agent => logging::AGENT,
        Name::Errors => logging::ERRORS,
        Name::Events => logging::EVENTS,
        Name::Gateway => logging::GATEWAY,
    });
    let since = args
        .since
        .map(|age| jiff::ZonedDateTime::now().checked_sub(age.abs()))
        .transpose()?
        .map(|time| time.timestamp());
    let wanted = |line: &String| {
        let fields = || fields(line);
        let level = || LogLevel::from_str(fields()["level"].as_str()?, true).ok();
        let time = || fields()["ts"].as_str()?.parse::<jiff::Timestamp>().ok();
        args.session.as_ref().is_none_or(|session| line.contains(session))
            && args.level.is_none_or(|least| level() >= Some(least))
            && since.is_none_or(|since| time() >= Some(since))
    };

    let mut newest = VecDeque::new();
    let mut tail = Tail::default();
    for path in [path.with_added_extension("1"), path.clone()] {
        tail.read(&path, |line| {
            newest.extend(Some(line).filter(wanted));
            newest.drain(..newest.len().saturating_sub(args.lines));
        })?;
    }
    if args.json && !args.follow {
        return output::json(&newest.iter().map(|line| fields(line)).collect::<Vec<_>>());
    }
    loop {
        newest
            .drain(..)
            .try_for_each(|line| output::print(if args.json { fields(&line).to_string() } else { line }))?;
        if !args.follow || output::reader_has_left() {
            return Ok(());
        }
        std::thread::sleep(Duration::from_millis(200));
        tail.read(&path, |line| newest.extend(Some(line).filter(wanted)))?;
    }
}

/// An event as it is, or a text line's time, level and message.
fn fields(line: &str) -> Value {
    serde_json::from_str(line).ok().filter(Value::is_object).unwrap_or_else(|| {
        let (ts, rest) = line.split_once(' ').unwrap_or((line, ""));
        let (level, message) = rest.trim_start().split_once(' ').unwrap_or_default();
        // The access log has none.
        let (level, message) =
            if LogLevel::from_str(level, true).is_ok() { (level, message) } else { ("", rest) };
        json!({ "ts": ts, "level": level, "message": message })
    })
}

/// Reads a log's new lines, across rotations.
#[derive(Default)]
struct Tail(Option<(u64, BufReader<File>)>);

impl Tail {
    fn read(&mut self, path: &Path, mut take: impl FnMut(String)) -> Result<()> {
        loop {
            for line in self.0.iter_mut().flat_map(|(_, reader)| reader.split(b'\n')) {
                take(String::from_utf8_lossy(&line?).into_owned());
            }
            match path.metadata() {
                Ok(about) if self.0.as_ref().is_none_or(|(inode, _)| *inode != about.ino()) => {
                    let file = File::open(path).with_context(|| format!("cannot read {}", path.display()))?;
                    self.0 = Some((about.ino(), BufReader::new(file)));
                }
                _ => return Ok(()),
            }
        }
    }
}
