//! The hours in which the owner is not to be disturbed.

use std::str::FromStr;

use jiff::ZonedDateTime;
use jiff::civil::Time;

/// They may run across midnight.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct QuietHours {
    pub from: Time,
    pub until: Time,
}

impl QuietHours {
    pub fn cover(self, now: &ZonedDateTime) -> bool {
        let time = now.time();
        match self.from < self.until {
            true => self.from <= time && time < self.until,
            false => self.from <= time || time < self.until,
        }
    }
}

impl FromStr for QuietHours {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let time = |text: &str| {
            let (hour, minute) = text.split_once([':', '：', '.']).unwrap_or((text, "0"));
            match (hour.trim().parse().ok()?, minute.trim().parse().ok()?) {
                (24, 0) => Some(Time::midnight()),
                (hour, minute) => Time::new(hour, minute, 0, 0).ok(),
            }
        };
        let ends = text.split_once(['-', '–', '—', '~', '～', '－']).or_else(|| text.split_once(" to "));
        ends.and_then(|(from, until)| Some(Self { from: time(from)?, until: time(until)? }))
            .filter(|hours| hours.from != hours.until)
            .ok_or_else(|| "must be two different times of day, such as 22:00-07:00".to_owned())
    }
}
