//! Takes letters in: checks them, copies their files and puts them on the disk.

use std::fs::{self, DirBuilder, File};
use std::io;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use talaria_protocol::{Letter, RowFilter, RowWrite, text};

use super::slip::{CONTENTS, Content, Kind, SLIPS, Slip, lane_of};
use super::{CHANGED, Outbox, Reply};
use crate::render;

pub const MAX_TEXT_BYTES: usize = 256_000;
pub const MAX_FILES: usize = 20;
/// Of one chat. A reply is always taken.
const MAX_WAITING: u32 = 2000;

/// Says in the chat why a file is missing.
pub fn left_out(file: &Path, cause: &str) -> String {
    let name = file.file_name().unwrap_or_default().to_string_lossy();
    format!("({} was not sent: {})", text::preview(&name, 80), text::preview(cause, 200))
}

impl Outbox {
    /// Why a platform would not take a file of this size, if it would not.
    pub fn check_size(&self, platform: &str, bytes: u64) -> Result<(), String> {
        match self.traits(platform).map(|traits| traits.max_file_bytes) {
            Some(0) => Err(format!("{platform} takes no files")),
            Some(most) if bytes > most => {
                Err(format!("it is larger than the {} that {platform} takes", text::size(most)))
            }
            Some(_) | None => Ok(()),
        }
    }

    pub(super) async fn post_letter(&self, letter: Letter) -> Result<(), String> {
        let Letter { key, to, text, files, from, urgent, expires_at_ms, tell_session, outside } = letter;
        let archive = self.routes().archive_of(&to);
        let slip =
            Slip { urgent, expires_at_ms, archive, ..Slip::new(key, Kind::Letter, to, from, self.now_ms()) };
        self.take_in(slip, Content { text, files, tell_session, outside, ..Content::default() }).await
    }

    pub(super) async fn post_reply(&self, reply: Reply) -> Result<(), String> {
        let Reply { key, to, text, reply_to, buttons, files, archive, outside } = reply;
        let archive = self.routes().archive_of(&to).filter(|_| archive);
        let slip = Slip { archive, ..Slip::new(key, Kind::Reply, to, "reply".to_owned(), self.now_ms()) };
        self.take_in(slip, Content { text, files, reply_to, buttons, outside, ..Content::default() }).await
    }

    pub(super) async fn post_settlement(&self, key: &str, outcome: &str) -> Result<(), String> {
        let Some(asked) = self.read::<Slip>(SLIPS, key).map_err(|error| error.0)? else { return Ok(()) };
        let kind = Kind::Settlement(asked.key);
        let slip = Slip::new(format!("settled:{key}"), kind, asked.to, asked.from, self.now_ms());
        self.take_in(slip, Content { text: text::preview(outcome, 120), ..Content::default() }).await
    }

    async fn take_in(&self, slip: Slip, mut content: Content) -> Result<(), String> {
        let rows = &self.ground.rows;
        if rows.row(SLIPS, &slip.key).map_err(|error| error.0)?.is_none() {
            self.admit(&slip, &content)?;
            let folder = self.files_folder().join(&slip.stamp);
            self.copy_files(&slip, &mut content, &folder).await;
            let (row, content) = (slip.row(), slip.content_row(&content));
            let written = rows.write(&[RowWrite::Insert(SLIPS, &row), RowWrite::Put(CONTENTS, &content)]);
            if !matches!(written, Ok(true)) {
                let _ = fs::remove_dir_all(folder);
            }
            written.map_err(|error| error.0)?;
            CHANGED.send_replace(());
        }
        rows.flush().await.map_err(|error| error.0)
    }

    fn admit(&self, slip: &Slip, content: &Content) -> Result<(), String> {
        if content.text.len() > MAX_TEXT_BYTES {
            let most = text::size(MAX_TEXT_BYTES as u64);
            return Err(format!("the message is longer than {most}; send it as a file"));
        }
        if content.files.len() > MAX_FILES {
            return Err(format!("a message takes at most {MAX_FILES} files; pack them into one"));
        }
        if slip.is_for_a_person() {
            return Ok(());
        }
        if content.text.trim().is_empty() && content.files.is_empty() {
            return Err("the message is empty".to_owned());
        }
        let lane = lane_of(&slip.to);
        let filter =
            RowFilter { group: Some(&lane), only_open: true, newest_first: false, limit: Some(MAX_WAITING) };
        match self.ground.rows.rows(SLIPS, filter).map_err(|error| error.0)?.len() < MAX_WAITING as usize {
            true => Ok(()),
            false => {
                Err(format!("{MAX_WAITING} messages wait for {lane} already; `talaria status` shows why"))
            }
        }
    }

    /// A file that cannot go does not hold back the text, which then says so.
    async fn copy_files(&self, slip: &Slip, content: &mut Content, folder: &Path) {
        for (place, source) in std::mem::take(&mut content.files).into_iter().enumerate() {
            let copied = async {
                let about = fs::metadata(&source).map_err(|error| error.to_string())?;
                about.is_file().then_some(()).ok_or("it is not a file")?;
                // A process's memory and environment are files too.
                if source.canonicalize().is_ok_and(|path| path.starts_with("/proc")) {
                    return Err("files in /proc may hold secrets".to_owned());
                }
                self.check_size(&slip.to.platform, about.len())?;
                let (source, folder) = (source.clone(), folder.join(place.to_string()));
                let copied = tokio::task::spawn_blocking(move || copy(&source, &folder)).await;
                copied.unwrap_or_else(|error| Err(error.into())).map_err(|error| error.to_string())
            };
            match copied.await {
                Ok(copy) => content.files.push(copy),
                Err(cause) => {
                    content.text.push_str(&format!("\n\n{}", render::literal(&left_out(&source, &cause))))
                }
            }
        }
    }
}

fn copy(source: &Path, folder: &Path) -> io::Result<PathBuf> {
    DirBuilder::new().recursive(true).mode(0o700).create(folder)?;
    let path = folder.join(&*source.file_name().unwrap_or_default().to_string_lossy());
    let mut file = File::create(&path)?;
    io::copy(&mut File::open(source)?, &mut file)?;
    file.sync_all()?;
    folder.ancestors().take(3).try_for_each(|folder| File::open(folder)?.sync_all())?;
    Ok(path)
}
