//! The hours in which routine letters wait.

use std::borrow::Cow;
use std::fmt;

use jiff::tz::TimeZone;
use jiff::{Timestamp, ZonedDateTime};
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Serialize};
use talaria_protocol::text;

/// A span of the wall clock, written as `22:00-07:00`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct QuietHours {
    /// Minutes after midnight.
    start: i32,
    end: i32,
}

impl QuietHours {
    /// Asked anew at every moment, so a clock change needs no care.
    pub fn cover(&self, now_ms: i64, zone: &TimeZone) -> bool {
        let Ok(now) = Timestamp::from_millisecond(now_ms) else { return false };
        let now = ZonedDateTime::new(now, zone.clone());
        let minute = i32::from(now.hour()) * 60 + i32::from(now.minute());
        (minute - self.start).rem_euclid(DAY) < (self.end - self.start).rem_euclid(DAY)
    }

    pub(super) fn reason(&self) -> String {
        format!("quiet hours until {}", clock(self.end))
    }
}

const DAY: i32 = 24 * 60;

fn clock(minute: i32) -> String {
    format!("{:02}:{:02}", minute / 60, minute % 60)
}

/// Reads `22:00`, `22`, `10pm` and `7:30 am`.
fn minute_of(written: &str) -> Option<i32> {
    let half =
        [("am", 0), ("pm", 12)].into_iter().find_map(|(mark, add)| Some((written.strip_suffix(mark)?, add)));
    let digits = half.map_or(written, |(digits, _)| digits).trim();
    let (hour, minute) = digits.split_once([':', '.']).unwrap_or((digits, "00"));
    let (hour, minutes) = (i32::from(hour.parse::<u8>().ok()?), i32::from(minute.parse::<u8>().ok()?));
    let hour = match half {
        Some((_, add)) => (1..=12).contains(&hour).then_some(hour % 12 + add)?,
        None => hour,
    };
    let total = hour * 60 + minutes;
    (minute.len() == 2 && minutes < 60 && total <= DAY).then_some(total % DAY)
}

impl TryFrom<String> for QuietHours {
    type Error = String;

    fn try_from(written: String) -> Result<Self, String> {
        let span = written.to_lowercase().replace('：', ":").replace(" to ", "-");
        let ends = span.split_once(['-', '–', '—', '－', '~', '～', '至', '到']);
        match ends.and_then(|(start, end)| minute_of(start.trim()).zip(minute_of(end.trim()))) {
            Some((start, end)) if start != end => Ok(Self { start, end }),
            _ => Err(format!(
                "`{}` is no span of the day; write two different times, as in 22:00-07:00",
                text::preview(&written, 40)
            )),
        }
    }
}

impl fmt::Display for QuietHours {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{}-{}", clock(self.start), clock(self.end))
    }
}

impl From<QuietHours> for String {
    fn from(hours: QuietHours) -> Self {
        hours.to_string()
    }
}

impl JsonSchema for QuietHours {
    fn schema_name() -> Cow<'static, str> {
        "QuietHours".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({ "type": "string" })
    }
}
