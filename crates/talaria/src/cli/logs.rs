//! `talaria logs`.

use std::collections::VecDeque;
use std::fs::File;
use std::io::{BufRead, BufReader, Seek, SeekFrom};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use clap::ValueEnum;
use serde_json::{Value, json};
use talaria_protocol::text;

use super::output;
use crate::config::LogLevel;
use crate::home::Home;
use crate::logging;

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    action: Option<Action>,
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
    /// Only lines of this part
    #[arg(long, ignore_case = true)]
    component: Option<Component>,
    /// Only lines newer than this, such as 30m or 2d
    #[arg(long, value_name = "AGE")]
    since: Option<jiff::Span>,
    /// Print a JSON array, or with --follow one object a line
    #[arg(long, global = true)]
    json: bool,
}

#[derive(clap::Subcommand)]
enum Action {
    /// List the logs that there are, with their sizes
    List,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Name {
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

impl Name {
    pub fn path(self, home: &Home) -> PathBuf {
        home.logs().join(match self {
            Name::Access => logging::ACCESS,
            Name::Agent => logging::AGENT,
            Name::Errors => logging::ERRORS,
            Name::Events => logging::EVENTS,
            Name::Gateway => logging::GATEWAY,
        })
    }

    pub fn has_levels(self) -> bool {
        !matches!(self, Name::Events | Name::Access)
    }
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Component {
    Gateway,
    Agent,
    Tools,
    Cli,
    Cron,
    Gui,
}

impl Component {
    /// By the module that wrote it. What no other part claims is the agent's.
    fn of(line: &str) -> Self {
        let message = fields(line)["message"].take();
        let (module, words) = message.as_str().and_then(|text| text.split_once(": ")).unwrap_or_default();
        let module = module.trim().replace("talaria::", "").replace("talaria_", "");
        match module.split("::").next().unwrap_or_default() {
            "gateway" | "daemon" | "server" => Self::Gateway,
            "tools" | "host" | "browser" | "media" | "mcp" | "plugins" | "vault" => Self::Tools,
            "talaria" if words.contains(" tool=") => Self::Tools,
            "cli" | "tui" => Self::Cli,
            "automation" => Self::Cron,
            "dashboard" => Self::Gui,
            _ => Self::Agent,
        }
    }
}

pub struct Filter {
    pub level: Option<LogLevel>,
    pub component: Option<Component>,
    /// Each must be in the line, in any letter case.
    pub words: Vec<String>,
    pub since: Option<jiff::Timestamp>,
}

impl Filter {
    pub fn ago(age: jiff::Span) -> Result<jiff::Timestamp> {
        Ok(jiff::ZonedDateTime::now().checked_sub(age.abs())?.timestamp())
    }

    pub fn wants(&self, line: &str) -> bool {
        let level = || LogLevel::from_str(fields(line)["level"].as_str()?, true).ok();
        let time = || fields(line)["ts"].as_str()?.parse::<jiff::Timestamp>().ok();
        self.words.iter().all(|word| line.to_lowercase().contains(&word.to_lowercase()))
            && self.level.is_none_or(|least| level() >= Some(least))
            && self.component.is_none_or(|wanted| Component::of(line) == wanted)
            && self.since.is_none_or(|since| time() >= Some(since))
    }
}

pub fn run(home: &Home, args: Args) -> Result<()> {
    if let Some(Action::List) = args.action {
        return list(home, args.json);
    }
    ensure!(args.name.has_levels() || args.level.is_none(), "that log has no levels; leave out --level");
    ensure!(
        args.name.has_levels() || args.component.is_none(),
        "that log has no parts; leave out --component"
    );
    let (path, since) = (args.name.path(home), args.since.map(Filter::ago).transpose()?);
    let filter =
        Filter { level: args.level, component: args.component, words: Vec::from_iter(args.session), since };
    let (mut tail, mut newest) = Tail::newest(&path, &filter, args.lines)?;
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
        tail.read(&path, |line| newest.extend(Some(line).filter(|line| filter.wants(line))))?;
    }
}

fn list(home: &Home, json: bool) -> Result<()> {
    let logs = Name::value_variants().iter().filter_map(|name| {
        let path = name.path(home);
        let about = path.metadata().ok()?;
        let written = jiff::Timestamp::try_from(about.modified().ok()?).ok()?;
        Some((name.to_possible_value()?.get_name().to_owned(), path, about.len(), written))
    });
    if json {
        let logs = logs.map(|(name, path, bytes, written)| {
            let (path, written) = (path.to_string_lossy(), written.as_millisecond());
            json!({ "name": name, "path": path, "bytes": bytes, "written_at_ms": written })
        });
        return output::json(&logs.collect::<Vec<_>>());
    }
    let rows = logs.map(|(name, path, bytes, written)| {
        [name, text::size(bytes), format!("{written:.0}"), path.display().to_string()]
    });
    Ok(output::table(["LOG", "SIZE", "WRITTEN", "FILE"], rows)?)
}

/// An event as it is, or a text line's time, level and message.
pub fn fields(line: &str) -> Value {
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
pub struct Tail(Option<(u64, BufReader<File>)>);

impl Tail {
    /// The newest `count` lines that `filter` wants, and the tail that follows them.
    pub fn newest(path: &Path, filter: &Filter, count: usize) -> Result<(Self, VecDeque<String>)> {
        let (mut tail, mut newest) = (Self::default(), VecDeque::new());
        for path in [&path.with_added_extension("1"), path] {
            tail.read(path, |line| {
                newest.extend(Some(line).filter(|line| filter.wants(line)));
                newest.drain(..newest.len().saturating_sub(count));
            })?;
        }
        Ok((tail, newest))
    }

    /// Where it stands, for [`Tail::resume`]. It is empty while there is no log.
    pub fn cursor(&mut self) -> Result<String> {
        let Some((inode, reader)) = &mut self.0 else { return Ok(String::new()) };
        Ok(format!("{inode}-{}", reader.stream_position()?))
    }

    /// `None` if the file that it stood in has been emptied, removed or rotated twice.
    pub fn resume(path: &Path, cursor: &str) -> Option<Self> {
        let (inode, offset) = cursor.split_once('-')?;
        let (inode, offset) = (inode.parse().ok()?, offset.parse().ok()?);
        let is_it = |file: &File| file.metadata().is_ok_and(|it| it.ino() == inode && it.len() >= offset);
        let mut file =
            [path, &path.with_added_extension("1")].into_iter().flat_map(File::open).find(is_it)?;
        file.seek(SeekFrom::Start(offset)).ok()?;
        Some(Self(Some((inode, BufReader::new(file)))))
    }

    pub fn read(&mut self, path: &Path, mut take: impl FnMut(String)) -> Result<()> {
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
