//! `talaria sessions export`. Whatever it writes is masked, and readable only by its owner.

use std::fs::{File, OpenOptions};
use std::io::Write;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use jiff::tz::TimeZone;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use talaria_core::{Archived, Mask};
use talaria_protocol::{Journal, SessionInfo, text};
use talaria_store::Store;

use super::sieve::Sieve;
use super::transcript::{Transcript, utc_time};
use super::{output, tidy};
use crate::backup::make_folder;
use crate::config::Loaded;

/// In the home.
const USUAL_FOLDER: &str = "session-exports";
const MANIFEST: &str = "manifest.jsonl";

#[derive(clap::Args)]
pub struct Args {
    /// The file to write, or `-` [default: stdout]; for md, a folder or a file named *.md [default:
    /// session-exports in the home]. A session's id or title stands for --session-id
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
    /// Replace the Markdown files that the folder has already
    #[arg(long)]
    force: bool,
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
    let Args { mut output, mut session_id, format, only, dry_run, force, sieve } = args;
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

    let is_one_file = |name: &str| name == "-" || (name.ends_with(".md") && !Path::new(name).is_dir());
    if format == Format::Md && only.is_none() && !output.as_deref().is_some_and(is_one_file) {
        let folder = output.map_or_else(|| loaded.home.path.join(USUAL_FOLDER), Into::into);
        make_folder(&folder).with_context(|| format!("cannot create the folder {}", folder.display()))?;
        let mut count = 0;
        for info in sessions {
            count += usize::from(exporter.write_page(&folder, info, force)?);
        }
        ensure!(count > 0 || session_id.is_none(), "nothing was written");
        output::note(&format!("Sessions written to {}: {count}", folder.display()));
        return Ok(());
    }

    let (path, count) = (output.filter(|path| path != "-"), sessions.len());
    let create = |path: &String| open(Path::new(path), OpenOptions::new().write(true).truncate(true));
    let mut file = path.as_ref().map(create).transpose()?;
    for info in sessions {
        let transcript = Transcript::read(store, info)?;
        let lines = match (format, only) {
            (Format::Jsonl, None) => vec![exporter.json(&transcript).to_string()],
            (Format::Md, None) => vec![exporter.markdown(&transcript)],
            (Format::Jsonl, Some(Part::UserPrompts)) => {
                exporter.prompts(&transcript).iter().map(Value::to_string).collect()
            }
            (Format::Md, Some(Part::UserPrompts)) => exporter.prompts_in_markdown(&transcript),
        };
        match &mut file {
            Some(file) => lines
                .iter()
                .try_for_each(|line| writeln!(file, "{line}"))
                .context("cannot write the export")?,
            None if output::reader_has_left() => break,
            None => lines.iter().try_for_each(output::print)?,
        }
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

    /// Gives a session a file of its own and a line in the manifest, and says whether it did.
    fn write_page(&self, folder: &Path, info: SessionInfo, force: bool) -> Result<bool> {
        let title = slug(&self.mask.hide(info.title.as_deref().unwrap_or_default()), 60).to_lowercase();
        // An id may have been chosen by a client of the API.
        let name =
            format!("{}-{}.md", slug(&info.id, 150), if title.is_empty() { "session" } else { &title });
        let path = folder.join(name);
        if path.exists() && !force {
            output::warning(&format!("{} exists, and stays as it is; --force replaces it", path.display()));
            return Ok(false);
        }
        let (transcript, now) =
            (Transcript::read(self.store, info)?, jiff::Timestamp::now().as_millisecond());
        let session = self.json(&transcript);
        let page = frontmatter(&transcript.info, &session, now) + &self.markdown(&transcript);
        // Half a file would pass for a whole one at the next export.
        let write = || -> Result<File> {
            let mut file = tempfile::NamedTempFile::new_in(folder)?;
            file.write_all(page.as_bytes())?;
            Ok(file.persist(&path)?)
        };
        write().with_context(|| format!("cannot write {}", path.display()))?;
        let line = json!({
            "session_id": session["id"],
            "lineage_session_ids": [session["id"]],
            "path": path.to_string_lossy(),
            "format": "md",
            "message_count": session["message_count"],
            "sha256": text::hex(&Sha256::digest(&page)),
            "exported_at": now as f64 / 1000.0,
        });
        let mut manifest = open(&folder.join(MANIFEST), OpenOptions::new().append(true))?;
        manifest.write_all(format!("{line}\n").as_bytes()).context("cannot write the manifest")?;
        Ok(true)
    }
}

/// Each value is written as JSON, which YAML reads.
fn frontmatter(info: &SessionInfo, session: &Value, now_ms: i64) -> String {
    let of = |key: &str| session[key].clone();
    let fields = [
        ("session_id", of("id")),
        ("title", of("title")),
        ("source", of("source")),
        ("created_at", utc_time(info.started_at_ms).into()),
        ("updated_at", utc_time(info.updated_at_ms).into()),
        ("ended_at", "".into()),
        ("model", of("model")),
        ("provider", of("billing_provider")),
        ("cwd", of("cwd")),
        ("archived", (session["archived"] == 1).into()),
        ("message_count", of("message_count")),
        ("tool_call_count", of("tool_call_count")),
        ("format", "md".into()),
        ("exported_at", utc_time(now_ms).into()),
        ("exporter", concat!("talaria ", env!("CARGO_PKG_VERSION")).into()),
    ];
    format!("---\n{}---\n\n", fields.map(|(key, value)| format!("{key}: {value}\n")).concat())
}

/// What of `words` is safe in a file's name.
fn slug(words: &str, max_bytes: usize) -> String {
    let parts = words.split(|c: char| !c.is_ascii_alphanumeric() && !"._-".contains(c));
    let joined = parts.filter(|part| !part.is_empty()).collect::<Vec<_>>().join("-");
    text::head(joined.trim_matches(['.', '-', '_']), max_bytes).to_owned()
}

fn open(path: &Path, options: &mut OpenOptions) -> Result<File> {
    options.create(true).mode(0o600).open(path).with_context(|| format!("cannot write {}", path.display()))
}

/// Whether `name` could start an id such as `20270108_093000_a1b2c3`. If it fits no session or
/// several, that is an error to report, not a file to write.
fn looks_like_an_id(name: &str) -> bool {
    name.starts_with("20") && name.chars().all(|c| c.is_ascii_hexdigit() || c == '_')
}
