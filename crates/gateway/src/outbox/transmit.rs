//! One try at one message.
//!
//! Invariant: nothing is sent until the disk says that it may have been.

use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::Value;
use talaria_protocol::{Address, JournalError};

use super::slip::token;
use super::{Outbox, REPEAT_LABEL};
use crate::adapter::{Adapter, Button, Fault, FaultKind, Part};
use crate::inbox::{TICKETS, ticket_key};
use crate::render::Piece;

const TEXT_TIMEOUT: Duration = Duration::from_secs(180);
const FILE_TIMEOUT: Duration = Duration::from_secs(1800);

/// What one message holds.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Parcel {
    pub piece: Piece,
    pub files: Vec<PathBuf>,
}

/// What is known of the tries at one message.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Attempt {
    /// The idempotency key, from the first try on.
    pub key: Option<String>,
    /// Once the platform has shown an earlier text, that message is edited.
    pub message: Option<String>,
    /// When the first try began that may have had its effect.
    pub doubt_since_ms: Option<i64>,
    /// Whether the try in doubt had another text, which the platform would keep.
    pub stale: bool,
    pub labelled: bool,
    /// Whether the markup was refused.
    pub plain: bool,
}

pub struct Errand<'a> {
    pub adapter: &'a dyn Adapter,
    pub to: &'a Address,
    pub parcel: &'a Parcel,
    pub reply_to: Option<&'a str>,
    pub buttons: &'a [Button],
    pub unfinished: bool,
}

pub enum Progress {
    /// The platform shows it, as this message.
    Shown(String),
    /// The attempt has changed, and goes on at the next step.
    Again,
    Failed(Fault),
}

impl Attempt {
    /// Whether another send could give the chat a second copy.
    pub fn may_repeat(&self, window: Option<Duration>, now_ms: i64) -> bool {
        // A tenth of the window is left for the request's own journey.
        let safe =
            0..window.map_or(0, |window| i64::try_from(window.as_millis()).unwrap_or(i64::MAX) / 10 * 9);
        self.doubt_since_ms.is_some_and(|since| !safe.contains(&(now_ms - since)))
    }
}

impl Outbox {
    /// `mark` stores the attempt before a send. The caller stores it afterwards.
    pub(super) async fn transmit(
        &self,
        errand: Errand<'_>,
        attempt: &mut Attempt,
        mark: &(dyn Fn(&Attempt) -> Result<(), JournalError> + Sync),
    ) -> Result<Progress, JournalError> {
        let ticket: Value = self.read(TICKETS, &ticket_key(errand.to))?.unwrap_or_default();
        if let Some(message) = attempt.message.clone() {
            // An edit can be made twice, and its text is new, so its key is too.
            return Ok(match errand.carry(attempt, &token(), &ticket).await {
                Ok(_) => Progress::Shown(message),
                Err(fault) => attempt.after(fault),
            });
        }
        let (now, earlier_doubt) = (self.now_ms(), attempt.doubt_since_ms);
        attempt.labelled |= attempt.may_repeat(errand.adapter.traits().idempotent_for, now);
        attempt.doubt_since_ms.get_or_insert(now);
        let key = attempt.key.get_or_insert_with(token).clone();
        mark(attempt)?;
        self.ground.rows.flush().await?;
        Ok(match errand.carry(attempt, &key, &ticket).await {
            Ok(message) if attempt.stale && errand.adapter.traits().idempotent_for.is_some() => {
                attempt.message = Some(message);
                Progress::Again
            }
            Ok(message) => Progress::Shown(message),
            Err(fault) => {
                if fault.kind != FaultKind::InDoubt {
                    attempt.doubt_since_ms = earlier_doubt;
                }
                attempt.after(fault)
            }
        })
    }
}

impl Attempt {
    fn after(&mut self, fault: Fault) -> Progress {
        match fault.kind {
            FaultKind::Markup if !self.plain => {
                self.plain = true;
                Progress::Again
            }
            FaultKind::Markup => Progress::Failed(Fault { kind: FaultKind::Refused, ..fault }),
            FaultKind::Passing
            | FaultKind::InDoubt
            | FaultKind::Limited(_)
            | FaultKind::Refused
            | FaultKind::Unusable => Progress::Failed(fault),
        }
    }
}

impl Errand<'_> {
    async fn carry(&self, attempt: &Attempt, key: &str, ticket: &Value) -> Result<String, Fault> {
        let Self { adapter, to, parcel, reply_to, buttons, unfinished } = *self;
        let traits = adapter.traits();
        let labelled = attempt.labelled.then(|| parcel.piece.with_line(REPEAT_LABEL, traits.markup));
        let piece = labelled.as_ref().unwrap_or(&parcel.piece);
        let files: Vec<&Path> = parcel.files.iter().map(PathBuf::as_path).collect();
        let text = (!attempt.plain).then_some(piece.text.as_str());
        let buttons = if traits.buttons { buttons } else { &[] };
        let plain = &piece.plain;
        let part = Part { key, to, text, plain, reply_to, ticket, unfinished, buttons, files: &files };
        let call = async {
            match &attempt.message {
                Some(message) => adapter.edit(message, &part).await.map(|()| message.clone()),
                None => adapter.send(&part).await,
            }
        };
        let patience = if files.is_empty() { TEXT_TIMEOUT } else { FILE_TIMEOUT };
        tokio::time::timeout(patience, call).await.unwrap_or_else(|_| {
            Err(Fault::new(
                FaultKind::InDoubt,
                format!("{} did not answer in {} s", to.platform, patience.as_secs()),
            ))
        })
    }
}
