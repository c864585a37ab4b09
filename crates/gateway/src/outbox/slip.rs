//! What the outbox keeps of a letter: a small slip that follows its progress, and its content, which is
//! deleted when the slip is closed.

use std::path::PathBuf;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::json;
use talaria_protocol::{Address, Delivery, JournalError, Row, RowFilter, RowWrite};

use super::transmit::{Attempt, Parcel};
use super::{NOTES, Outbox};
use crate::adapter::Button;
use crate::render::Piece;

pub const SLIPS: &str = "outbox";
pub const CONTENTS: &str = "outbox_contents";
pub const PREVIEWS: &str = "outbox_previews";
/// The group of the slips of letters that were given up.
pub const DROPPED: &str = "dropped";
pub const DAY_MS: i64 = 86_400_000;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    Letter,
    Reply,
    /// It goes to whichever home channel works.
    Alert,
    /// Takes the buttons off the reply with this key.
    Settlement(String),
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Slip {
    pub key: String,
    pub kind: Kind,
    pub to: Address,
    pub from: String,
    pub posted_at_ms: i64,
    /// Names the folder of its files, and its copy in the archive.
    pub stamp: String,
    pub urgent: bool,
    pub expires_at_ms: Option<i64>,
    /// The folder that has yet to get its copy.
    pub archive: Option<PathBuf>,
    /// How many parts have gone.
    pub sent: usize,
    /// Of the next part.
    pub attempt: Attempt,
    pub failure: Option<Failure>,
    /// The home channels that will not take this alert.
    pub refused_by: Vec<Address>,
    /// The message that shows its buttons, with its text.
    pub question: Option<(String, Piece)>,
    pub outcome: Option<Delivery>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Failure {
    pub reason: String,
    pub since_ms: i64,
    /// How many tries may each have shown the chat a copy.
    pub doubts: u32,
    /// When the platform will listen again, if it said.
    pub limited_until_ms: Option<i64>,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Content {
    pub text: String,
    pub files: Vec<PathBuf>,
    pub reply_to: Option<String>,
    pub buttons: Vec<Button>,
    pub tell_session: bool,
    pub outside: Option<String>,
    /// Stored before the first is sent, so that no upgrade or reload moves a cut.
    pub parts: Vec<Parcel>,
}

impl Slip {
    pub fn new(key: String, kind: Kind, to: Address, from: String, posted_at_ms: i64) -> Self {
        Self {
            key,
            urgent: kind != Kind::Letter,
            kind,
            to,
            from,
            posted_at_ms,
            stamp: token(),
            expires_at_ms: None,
            archive: None,
            sent: 0,
            attempt: Attempt::default(),
            failure: None,
            refused_by: Vec::new(),
            question: None,
            outcome: None,
        }
    }

    pub fn is_for_a_person(&self) -> bool {
        matches!(self.kind, Kind::Reply | Kind::Settlement(_))
    }

    /// One that has begun is finished, whatever the hour.
    pub fn is_routine(&self) -> bool {
        !self.urgent && self.sent == 0
    }

    pub fn row(&self) -> Row {
        let group = match self.outcome {
            Some(Delivery::Dropped { .. }) => DROPPED.to_owned(),
            Some(Delivery::Sent { .. } | Delivery::Waiting { .. }) | None => lane_of(&self.to),
        };
        Row {
            key: self.key.clone(),
            group,
            open: self.outcome.is_none(),
            at_ms: self.posted_at_ms,
            value: json!(self),
        }
    }

    pub fn content_row(&self, content: &Content) -> Row {
        Row {
            key: self.key.clone(),
            group: String::new(),
            open: true,
            at_ms: self.posted_at_ms,
            value: json!(content),
        }
    }
}

/// A chat's threads share its queue, as they share its rate limit.
pub fn lane_of(to: &Address) -> String {
    format!("{}:{}", to.platform, to.chat)
}

pub fn token() -> String {
    std::iter::repeat_with(|| fastrand::digit(36)).take(24).collect()
}

impl Outbox {
    /// A row that cannot be read counts as none.
    pub(super) fn read<T: DeserializeOwned>(&self, book: &str, key: &str) -> Result<Option<T>, JournalError> {
        Ok(self.ground.rows.row(book, key)?.and_then(|row| serde_json::from_value(row.value).ok()))
    }

    pub(super) fn slips(&self, filter: RowFilter<'_>) -> Result<Vec<Slip>, JournalError> {
        let rows = self.ground.rows.rows(SLIPS, filter)?;
        Ok(rows.into_iter().filter_map(|row| serde_json::from_value(row.value).ok()).collect())
    }

    pub(super) fn open_slips(&self, lane: Option<&str>) -> Result<Vec<Slip>, JournalError> {
        self.slips(RowFilter { group: lane, only_open: true, ..RowFilter::default() })
    }

    pub(super) fn save(&self, slip: &Slip) -> Result<(), JournalError> {
        self.ground.rows.write(&[RowWrite::Put(SLIPS, &slip.row())]).map(drop)
    }

    pub(super) fn save_with(&self, slip: &Slip, content: &Content) -> Result<(), JournalError> {
        let rows = (slip.row(), slip.content_row(content));
        self.ground.rows.write(&[RowWrite::Put(SLIPS, &rows.0), RowWrite::Put(CONTENTS, &rows.1)]).map(drop)
    }

    /// `note` is stored in the same write, for the chat's session.
    pub(super) fn close(
        &self,
        slip: Slip,
        outcome: Delivery,
        note: Option<&Content>,
    ) -> Result<(), JournalError> {
        let slip = Slip { outcome: Some(outcome), ..slip };
        let note = note.map(|Content { text, outside, .. }| Row {
            key: slip.key.clone(),
            group: slip.to.to_string(),
            open: true,
            at_ms: self.now_ms(),
            value: json!({ "text": text, "outside": outside }),
        });
        let row = slip.row();
        let mut writes = vec![
            RowWrite::Put(SLIPS, &row),
            RowWrite::Delete(CONTENTS, &slip.key),
            RowWrite::Delete(PREVIEWS, &slip.key),
        ];
        writes.extend(note.as_ref().map(|note| RowWrite::Put(NOTES, note)));
        self.ground.rows.write(&writes)?;
        // What stays behind is found by `tidy`.
        let _ = std::fs::remove_dir_all(self.files_folder().join(&slip.stamp));
        Ok(())
    }

    pub(super) fn files_folder(&self) -> PathBuf {
        self.ground.folder.join("files")
    }

    /// Forgets keys after 30 days and notes after 7, and removes the files of letters that were never posted.
    pub(super) fn tidy(&self) -> Result<(), JournalError> {
        let (rows, now) = (&self.ground.rows, self.now_ms());
        for (book, days) in [(SLIPS, 30), (PREVIEWS, 7), (NOTES, 7)] {
            rows.prune(book, now - days * DAY_MS, 0)?;
        }
        let unread = rows.rows(NOTES, RowFilter { only_open: true, ..RowFilter::default() })?;
        let stale = unread.iter().filter(|note| note.at_ms < now - 7 * DAY_MS);
        stale.into_iter().try_for_each(|note| rows.write(&[RowWrite::Delete(NOTES, &note.key)]).map(drop))?;
        let waiting = self.open_slips(None)?;
        for folder in std::fs::read_dir(self.files_folder()).into_iter().flatten().flatten() {
            let age =
                folder.metadata().and_then(|about| about.modified()).ok().and_then(|at| at.elapsed().ok());
            // A young one may belong to a letter that another process is posting.
            if age.is_some_and(|age| age.as_secs() > 3600)
                && waiting.iter().all(|slip| folder.file_name() != *slip.stamp)
            {
                let _ = std::fs::remove_dir_all(folder.path());
            }
        }
        Ok(())
    }
}
