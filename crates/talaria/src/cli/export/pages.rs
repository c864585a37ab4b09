//! Gives each session a file of its own in a folder, and a line in that folder's manifest.

use std::fs::{File, OpenOptions};
use std::io::Write;
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use talaria_protocol::{Journal, SessionInfo, text};

use super::{Exporter, Format, open, trace};
use crate::backup::make_folder;
use crate::cli::output;
use crate::cli::transcript::{Transcript, utc_time};
use crate::home::Home;
use crate::shelf;

const MANIFEST: &str = "manifest.jsonl";

pub(super) struct Pages<'a> {
    exporter: &'a Exporter<'a>,
    folder: PathBuf,
    format: Format,
    force: bool,
}

impl<'a> Pages<'a> {
    pub fn open(exporter: &'a Exporter<'a>, folder: PathBuf, format: Format, force: bool) -> Result<Self> {
        make_folder(&folder).with_context(|| format!("cannot create the folder {}", folder.display()))?;
        Ok(Self { exporter, folder, format, force })
    }

    pub fn write_all(&self, sessions: Vec<SessionInfo>, needs_one: bool) -> Result<()> {
        let mut count = 0;
        for info in sessions {
            count += usize::from(self.write(info)?.is_some());
        }
        ensure!(count > 0 || !needs_one, "nothing was written");
        output::note(&format!("Sessions written to {}: {count}", self.folder.display()));
        Ok(())
    }

    pub fn write_and_delete(&self, home: &Home, info: &SessionInfo, yes: bool) -> Result<()> {
        let (id, store) = (&info.id, self.exporter.store);
        output::confirm(
            &format!(
                "Export session {id}, and then delete it for good, with its subagents, received files and overlong output?"
            ),
            yes,
        )?;
        // So that nothing is said in it that the file would lack.
        let claim = store.claim(id)?;
        let (path, page) = self.write(info.clone())?.context("nothing was written, or deleted")?;
        let read_back = || {
            [&path, &self.folder].into_iter().try_for_each(|path| File::open(path)?.sync_all())?;
            std::fs::read(&path)
        };
        let is_whole = read_back().is_ok_and(|bytes| bytes == page.as_bytes());
        ensure!(is_whole, "{} cannot be read back, so the session stays; check the disk", path.display());
        drop(claim);
        shelf::erase(home, store, id)?;
        output::note(&format!("Wrote {}, and deleted the session.", path.display()));
        Ok(())
    }

    /// The file and its text, unless one of that name stays.
    fn write(&self, info: SessionInfo) -> Result<Option<(PathBuf, String)>> {
        let Self { exporter, folder, format, force } = self;
        let title = slug(&exporter.mask.hide(info.title.as_deref().unwrap_or_default()), 60).to_lowercase();
        let title = if title.is_empty() { "session" } else { &title };
        // An id may have been chosen by a client of the API.
        let path = folder.join(format!("{}-{title}.{}", slug(&info.id, 150), format.ending()));
        if path.exists() && !force {
            output::warning(&format!("{} exists, and stays as it is; --force replaces it", path.display()));
            return Ok(None);
        }
        let (transcript, now) =
            (Transcript::read(exporter.store, info)?, jiff::Timestamp::now().as_millisecond());
        let session = exporter.json(&transcript);
        let page = match format {
            Format::Trace => trace::lines(&session).join("\n") + "\n",
            _ => frontmatter(&transcript.info, &session, *format, now) + &exporter.markdown(&transcript),
        };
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
            "format": format.ending(),
            "message_count": session["message_count"],
            "sha256": text::hex(&Sha256::digest(&page)),
            "exported_at": now as f64 / 1000.0,
        });
        let mut manifest = open(&folder.join(MANIFEST), OpenOptions::new().append(true))?;
        manifest.write_all(format!("{line}\n").as_bytes()).context("cannot write the manifest")?;
        Ok(Some((path, page)))
    }
}

/// Each value is written as JSON, which YAML reads.
fn frontmatter(info: &SessionInfo, session: &Value, format: Format, now_ms: i64) -> String {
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
        ("format", format.ending().into()),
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
