//! `talaria sessions export`. Whatever it writes is masked, and readable only by its owner.

mod html;
mod pages;
mod trace;

use std::fs::{File, OpenOptions};
use std::io::Write;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use jiff::tz::TimeZone;
use serde_json::Value;
use talaria_core::{Archived, Mask};
use talaria_protocol::Journal;
use talaria_store::Store;

use super::sieve::Sieve;
use super::transcript::Transcript;
use super::{output, tidy};
use crate::config::Loaded;
use pages::Pages;

/// In the home.
const USUAL_FOLDER: &str = "session-exports";

#[derive(clap::Args)]
pub struct Args {
    /// The file to write, or `-` [default: stdout]; for md, qmd and several traces, a folder [default:
    /// session-exports in the home] or a file named *.md or *.jsonl. A session's id or title stands for --session-id
    output: Option<String>,
    /// Only this session
    #[arg(long, value_name = "ID_OR_TITLE")]
    session_id: Option<String>,
    #[arg(long, default_value = "jsonl", ignore_case = true)]
    format: Format,
    /// Only this part of each session, in one file or on stdout
    #[arg(long, value_name = "PART")]
    only: Option<Part>,
    /// Only list the sessions
    #[arg(long)]
    dry_run: bool,
    /// Replace the files that the folder has already
    #[arg(long)]
    force: bool,
    /// Delete the one session once its Markdown file is on the disk, and has been read back. Its subagents, received
    /// files and overlong output are deleted too, and are not in that file
    #[arg(long)]
    delete_after_verified: bool,
    /// Do not ask before that
    #[arg(short, long)]
    yes: bool,
    #[command(flatten)]
    sieve: Sieve,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Format {
    /// One JSON object a session
    Jsonl,
    /// Markdown
    #[value(alias = "markdown")]
    Md,
    /// The same, in files that end in .qmd
    Qmd,
    /// One page, with no script and nothing to fetch
    Html,
    /// Claude Code's JSON lines, which viewers of agents' traces read; a file for each session
    Trace,
}

impl Format {
    fn ending(self) -> &'static str {
        match self {
            Self::Jsonl => "jsonl",
            Self::Md => "md",
            Self::Qmd => "qmd",
            Self::Html => "html",
            Self::Trace => "trace.jsonl",
        }
    }
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Part {
    /// What people wrote
    UserPrompts,
}

/// Gives sessions the forms in which they are shown and exported.
pub struct Exporter<'a> {
    store: &'a Store,
    zone: TimeZone,
    mask: Mask,
    /// `None` if the marks are damaged, which must not keep the sessions from being saved.
    archived: Option<Archived>,
}

pub fn run(loaded: &Loaded, store: &Store, args: Args, json: bool) -> Result<()> {
    let Args { mut output, mut session_id, format, only, dry_run, force, delete_after_verified, yes, sieve } =
        args;
    ensure!(format != Format::Trace || only.is_none(), "a trace has whole sessions; leave out --only");
    // People type `export ID` too, and do not mean a file of that name.
    if session_id.is_none() {
        session_id = output.take_if(|name| {
            !Path::new(name).is_dir() && (looks_like_an_id(name) || store.find(name).is_ok())
        });
    }
    let mut sessions = match &session_id {
        Some(_) if sieve != Sieve::default() => bail!("name one session or give filters, not both"),
        Some(name) => vec![store.find(name)?],
        None => sieve.sift(store, &loaded.config.now()?)?,
    };
    let exporter = Exporter::new(loaded, store)?;
    if dry_run {
        return tidy::list(&sessions, &exporter.zone, json);
    }
    sessions.reverse();

    let is_one_file = |name: &str| {
        name == "-"
            || ([".md", ".qmd", ".jsonl"].iter().any(|end| name.ends_with(end)) && !Path::new(name).is_dir())
    };
    let is_markdown = matches!(format, Format::Md | Format::Qmd);
    let has_pages = !output.as_deref().is_some_and(is_one_file)
        && ((is_markdown && only.is_none()) || (format == Format::Trace && session_id.is_none()));
    ensure!(
        !delete_after_verified || (has_pages && is_markdown && session_id.is_some()),
        "--delete-after-verified is for one session, written to a folder; give --session-id and --format md"
    );
    if has_pages {
        let folder = output.map_or_else(|| loaded.home.path.join(USUAL_FOLDER), Into::into);
        let pages = Pages::open(&exporter, folder, format, force)?;
        return match (sessions.as_slice(), session_id) {
            ([only], Some(_)) if delete_after_verified => pages.write_and_delete(&loaded.home, only, yes),
            (_, named) => pages.write_all(sessions, named.is_some()),
        };
    }

    let (path, count) = (output.filter(|path| path != "-"), sessions.len());
    let create = |path: &String| open(Path::new(path), OpenOptions::new().write(true).truncate(true));
    let mut file = path.as_ref().map(create).transpose()?;
    let mut write = |line: &str| match &mut file {
        Some(file) => writeln!(file, "{line}").context("cannot write the export"),
        None => Ok(output::print(line)?),
    };
    if format == Format::Html {
        write(html::START)?;
    }
    for info in sessions.into_iter().take_while(|_| !output::reader_has_left()) {
        exporter
            .lines(&Transcript::read(store, info)?, format, only)
            .iter()
            .try_for_each(|line| write(line))?;
    }
    path.inspect(|path| output::note(&format!("Sessions written to {path}: {count}")));
    Ok(())
}

impl<'a> Exporter<'a> {
    pub fn new(loaded: &Loaded, store: &'a Store) -> Result<Self> {
        let (zone, mask) = (loaded.config.time_zone()?, crate::rules::keys::mask(&loaded.home, loaded));
        Ok(Self { store, zone, mask, archived: Archived::read(store).ok() })
    }

    pub fn json(&self, transcript: &Transcript) -> Value {
        let mut json = transcript.json();
        json["archived"] = self.archived.as_ref().map(|marks| u8::from(marks.holds(&transcript.info))).into();
        self.mask.hide_in_json(&mut json);
        json
    }

    pub fn markdown(&self, transcript: &Transcript) -> String {
        self.mask.hide(&transcript.markdown(&self.zone)).into_owned()
    }

    fn lines(&self, transcript: &Transcript, format: Format, only: Option<Part>) -> Vec<String> {
        let markdown = || match only {
            None => self.markdown(transcript),
            Some(Part::UserPrompts) => self.prompts_in_markdown(transcript).join("\n"),
        };
        match (format, only) {
            (Format::Jsonl, None) => vec![self.json(transcript).to_string()],
            (Format::Jsonl, Some(_)) => self.prompts(transcript).iter().map(Value::to_string).collect(),
            (Format::Md | Format::Qmd, _) => vec![markdown()],
            (Format::Html, _) => vec![html::article(&markdown())],
            (Format::Trace, _) => trace::lines(&self.json(transcript)),
        }
    }

    fn prompts(&self, transcript: &Transcript) -> Vec<Value> {
        let mut prompts = transcript.prompts();
        prompts.iter_mut().for_each(|prompt| self.mask.hide_in_json(prompt));
        prompts
    }

    fn prompts_in_markdown(&self, transcript: &Transcript) -> Vec<String> {
        let section = |prompt: &Value| {
            let [time, text] = ["created_at", "text"].map(|key| prompt[key].as_str().unwrap_or_default());
            format!("## {}. {time}\n\n{text}\n", prompt["index"])
        };
        let heading = format!("# Prompts of session `{}`\n", transcript.info.id);
        std::iter::once(heading).chain(self.prompts(transcript).iter().map(section)).collect()
    }
}

fn open(path: &Path, options: &mut OpenOptions) -> Result<File> {
    options.create(true).mode(0o600).open(path).with_context(|| format!("cannot write {}", path.display()))
}

/// Whether `name` could start an id such as `20270108_093000_a1b2c3`. If it fits no session or
/// several, that is an error to report, not a file to write.
fn looks_like_an_id(name: &str) -> bool {
    name.starts_with("20") && name.chars().all(|c| c.is_ascii_hexdigit() || c == '_')
}
