//! Brings the home's alerts to a home channel, each once. In quiet hours only the urgent ones go.

use serde::{Deserialize, Serialize};
use serde_json::json;
use talaria_protocol::{Address, Alert, JournalError, Row, RowWrite, text};

use super::Outbox;
use super::slip::{CONTENTS, Content, DAY_MS, Kind, SLIPS, Slip, token};
use super::transmit::Attempt;
use crate::render;

const BOOK: &str = "outbox_alerts";
const CURSOR: &str = "cursor";
/// For this long the same text is counted instead of sent.
const FOLD_MS: i64 = 3_600_000;
/// How far the first start looks back.
const FIRST_START_MS: i64 = 600_000;
const MOST_LINES: usize = 10;

#[derive(Default, Serialize, Deserialize)]
struct Cursor {
    /// The number of the last alert that was dealt with.
    after: i64,
    /// What was sent lately, the last to be raised last.
    recent: Vec<Told>,
}

#[derive(Serialize, Deserialize)]
struct Told {
    text: String,
    raised_at_ms: i64,
    folded_until_ms: i64,
    /// How often it was raised since it was last sent.
    untold: u32,
    #[serde(default)]
    urgent: bool,
}

impl Cursor {
    fn count(&mut self, urgent: bool, Alert { at_ms, text }: Alert) {
        let text = text::preview(&text, 1000);
        let earlier =
            self.recent.iter().position(|told| told.text == text).map(|place| self.recent.remove(place));
        let (folded_until_ms, untold) = earlier.map_or((0, 0), |told| (told.folded_until_ms, told.untold));
        self.recent.push(Told { text, raised_at_ms: at_ms, folded_until_ms, untold: untold + 1, urgent });
    }
}

impl Outbox {
    /// Makes one letter of the alerts that are due, in the same write that moves the cursor. Says whether
    /// there was one.
    pub(super) fn post_alerts(&self) -> Result<bool, JournalError> {
        let (routes, now) = (self.routes(), self.now_ms());
        let Some(home) = routes.homes().next() else { return Ok(false) };
        let stored: Option<Cursor> = self.read(BOOK, CURSOR)?;
        let (is_first, mut cursor) = (stored.is_none(), stored.unwrap_or_default());
        let raised = (self.ground.alerts)(cursor.after)?;
        let is_quiet = routes.quiet_at(now).is_some();
        let is_held = |told: &Told| is_quiet && !told.urgent;
        let must_wait = |told: &Told| told.folded_until_ms > now || is_held(told);
        if !is_first && raised.is_empty() && cursor.recent.iter().all(must_wait) {
            return Ok(false);
        }
        for (number, alert) in raised {
            cursor.after = number;
            if now - alert.at_ms <= if is_first { FIRST_START_MS } else { DAY_MS } {
                cursor.count((self.ground.is_urgent)(&alert), alert);
            }
        }
        cursor.recent.retain(|told| told.untold > 0 || told.folded_until_ms > now);
        // A flapping fault's repeats go together, in their order, so the last line is the present state.
        let repeats_are_due = cursor.recent.iter().any(|told| (1..=now).contains(&told.folded_until_ms));
        let (mut lines, mut urgent) = (Vec::new(), false);
        for told in &mut cursor.recent {
            if told.untold > 0 && !is_held(told) && (told.folded_until_ms <= now || repeats_are_due) {
                urgent |= told.urgent;
                let time = routes.local(told.raised_at_ms).strftime("%H:%M").to_string();
                let times = match (told.folded_until_ms, told.untold) {
                    (0, 1) => String::new(),
                    (_, 1) => ", again".to_owned(),
                    (_, count) => format!(", {count} times"),
                };
                lines.push(format!("**Alert** ({time}{times}): {}", render::literal(&told.text)));
                (told.untold, told.folded_until_ms) = (0, now + FOLD_MS);
            }
        }
        if lines.len() > MOST_LINES {
            let more = lines.len() - MOST_LINES;
            lines.splice(..more, [format!("{more} earlier alerts are left out; see `talaria status`.")]);
        }
        let slip =
            Slip::new(format!("alert:{}", token()), Kind::Alert, home.clone(), "alert".to_owned(), now);
        let slip = Slip { urgent, ..slip };
        let letter =
            (slip.row(), slip.content_row(&Content { text: lines.join("\n\n"), ..Content::default() }));
        let cursor = Row {
            key: CURSOR.to_owned(),
            group: String::new(),
            open: false,
            at_ms: now,
            value: json!(cursor),
        };
        let writes = [
            RowWrite::Put(BOOK, &cursor),
            RowWrite::Put(SLIPS, &letter.0),
            RowWrite::Put(CONTENTS, &letter.1),
        ];
        self.ground.rows.write(if lines.is_empty() { &writes[..1] } else { &writes })?;
        Ok(!lines.is_empty())
    }

    /// Starts an alert afresh in another home channel.
    pub(super) fn redirect(&self, slip: &mut Slip, home: &Address) -> Result<(), JournalError> {
        let content = Content { parts: Vec::new(), ..self.read(CONTENTS, &slip.key)?.unwrap_or_default() };
        let labelled = slip.sent > 0 || slip.attempt.labelled || slip.attempt.doubt_since_ms.is_some();
        (slip.to, slip.sent, slip.attempt) = (home.clone(), 0, Attempt { labelled, ..Attempt::default() });
        slip.failure.iter_mut().for_each(|failure| failure.limited_until_ms = None);
        self.save_with(slip, &content)
    }

    pub(super) fn raise(&self, alert: &str) -> Result<(), JournalError> {
        self.ground.facts.swap("outbox:alert", None, None, Some(alert)).map(drop)
    }

    /// At most once a day for each `subject`.
    pub(crate) fn raise_daily(&self, subject: &str, alert: &str) -> Result<(), JournalError> {
        let (facts, key, now) = (&self.ground.facts, format!("outbox:told:{subject}"), self.now_ms());
        let last = facts.get(&key)?;
        if last.as_ref().and_then(|at| at.as_i64()).is_none_or(|at| now - at >= DAY_MS) {
            facts.swap(&key, last.as_ref(), Some(&json!(now)), Some(alert))?;
        }
        Ok(())
    }
}
