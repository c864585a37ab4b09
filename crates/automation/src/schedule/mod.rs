//! When a job is due: once, at an interval of real time, or by a cron expression in the owner's zone.

mod chinese;
mod phrase;

use croner::Cron;
use croner::parser::{CronParser, FixedTimeRule};
use jiff::civil::DateTime;
use jiff::tz::TimeZone;
use jiff::{Timestamp, ZonedDateTime};
use serde::{Deserialize, Serialize};
use talaria_protocol::text::preview;

pub(crate) const MINUTE_MS: i64 = 60_000;
/// A time that has only just passed still counts as now.
pub(crate) const GRACE_MS: i64 = 2 * MINUTE_MS;
const MAX_CHARS: usize = 200;
const EXAMPLES: &str = "write such as `30m`, `every 2h`, `every weekday at 9am`, `tomorrow at 18:30`, \
                        `0 9 * * mon-fri` or `2030-01-01T09:00`";

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Schedule {
    #[serde(flatten)]
    pub rule: Rule,
    /// As it was typed.
    #[serde(default)]
    pub display: String,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "lowercase")]
pub enum Rule {
    Once { run_at: String },
    Interval { minutes: u32 },
    Cron { expr: String },
}

/// A rule that is ready to be stepped through.
pub struct Times {
    kind: Kind,
    zone: TimeZone,
}

enum Kind {
    At(i64),
    Every(i64),
    Cron(Box<Cron>),
}

impl Schedule {
    pub fn parse(text: &str, now: &ZonedDateTime) -> Result<Self, String> {
        let refuse = |why: String| format!("the schedule `{}` {why}", preview(text, 60));
        let plain = plain(text);
        let is_field = |field: &&str| field.chars().all(|c| c.is_ascii_digit() || "*,-/".contains(c));
        let rule = if plain.chars().count() > MAX_CHARS {
            return Err(refuse(format!("is longer than {MAX_CHARS} characters")));
        } else if plain.starts_with('@') || plain.split(' ').take(2).filter(is_field).count() == 2 {
            Rule::Cron { expr: plain }
        } else if let Some(at) = instant(&plain, now.time_zone()) {
            if !plain.contains(':') {
                return Err(refuse("needs a time of day, as in `2030-01-01T09:00`".to_owned()));
            }
            Rule::Once { run_at: stamp(at, now.time_zone()) }
        } else {
            phrase::parse(&chinese::translate(&plain), now)
                .map_err(|why| refuse(format!("{why}; {EXAMPLES}")))?
        };
        let schedule = Self { rule, display: preview(text, MAX_CHARS) };
        let (times, now_ms) = (schedule.times(now.time_zone())?, now.timestamp().as_millisecond());
        match times.first(now_ms) {
            Some(first) if first >= now_ms - GRACE_MS => Ok(schedule),
            Some(first) => Err(refuse(format!("is in the past: {}", local(first, now.time_zone())))),
            None => Err(refuse("never comes round; check the day and the month".to_owned())),
        }
    }

    pub fn times(&self, zone: &TimeZone) -> Result<Times, String> {
        let kind = match &self.rule {
            Rule::Once { run_at } => Kind::At(instant(run_at, zone).ok_or_else(|| {
                format!("`{}` is not a time; write such as 2030-01-01T09:00", preview(run_at, 60))
            })?),
            Rule::Interval { minutes: 0 } => return Err("an interval must be a minute or more".to_owned()),
            Rule::Interval { minutes } => Kind::Every(i64::from(*minutes) * MINUTE_MS),
            Rule::Cron { expr } => Kind::Cron(Box::new(cron(expr).map_err(|why| {
                format!("the cron expression `{}` cannot be used: {why}", preview(expr, 60))
            })?)),
        };
        Ok(Times { kind, zone: zone.clone() })
    }

    /// The rule itself, which a hand edit may have parted from `display`.
    pub fn exact(&self) -> String {
        match &self.rule {
            Rule::Once { run_at } => format!("once at {run_at}"),
            Rule::Interval { minutes } => format!("every {}", span(i64::from(*minutes) * MINUTE_MS)),
            Rule::Cron { expr } => expr.clone(),
        }
    }
}

impl Times {
    /// The first time of a schedule that is set at `set_ms`. A single time counts even if it has passed.
    pub fn first(&self, set_ms: i64) -> Option<i64> {
        match self.kind {
            Kind::At(at) => Some(at),
            Kind::Every(_) | Kind::Cron(_) => self.after(set_ms),
        }
    }

    /// The time that follows the time `ms`.
    pub fn after(&self, ms: i64) -> Option<i64> {
        match &self.kind {
            Kind::At(at) => Some(*at).filter(|at| *at > ms),
            Kind::Every(length) => {
                ms.checked_add(*length).filter(|at| Timestamp::from_millisecond(*at).is_ok())
            }
            Kind::Cron(cron) => {
                let from = zoned(ms - ms.rem_euclid(1000), &self.zone);
                Some(cron.find_next_occurrence(&from, false).ok()?.timestamp().as_millisecond())
            }
        }
    }
}

fn cron(expr: &str) -> Result<Cron, String> {
    const DAYS: [&str; 7] = ["sunday", "monday", "tuesday", "wednesday", "thursday", "friday", "saturday"];
    let expr = DAYS.iter().fold(plain(expr), |expr, day| expr.replace(day, &day[..3]));
    let mut fields: Vec<&str> = expr.split(' ').collect();
    match fields[..] {
        [nickname] if nickname.starts_with('@') => {}
        [_, _, _, _, _] => {}
        // Hermes' sixth field is the second.
        [_, _, _, _, _, second] if second.parse::<u8>().is_ok() => fields.rotate_right(1),
        _ => return Err("it needs five fields: minute, hour, day, month and weekday".to_owned()),
    }
    let parser = CronParser::builder().fixed_time_rule(FixedTimeRule::NoWildcard).sloppy_ranges(true).build();
    parser.parse(&fields.join(" ")).map_err(|error| error.to_string())
}

/// In lower case, with single spaces, and with full-width forms as ASCII.
fn plain(text: &str) -> String {
    let narrow = |c: char| match c {
        '\u{ff01}'..='\u{ff5e}' => char::from_u32(c as u32 - 0xfee0).unwrap_or(c),
        '、' => ',',
        '–' | '—' => '-',
        '。' | '\u{feff}' => ' ',
        _ => c,
    };
    let text: String = text.chars().map(narrow).collect();
    text.to_lowercase().split_whitespace().collect::<Vec<_>>().join(" ")
}

/// An ISO 8601 time, which without an offset is in `zone`.
pub(crate) fn instant(text: &str, zone: &TimeZone) -> Option<i64> {
    let in_zone = || zone.to_timestamp(text.parse::<DateTime>().ok()?).ok();
    text.parse::<Timestamp>().ok().or_else(in_zone).map(Timestamp::as_millisecond)
}

pub(crate) fn zoned(ms: i64, zone: &TimeZone) -> ZonedDateTime {
    ZonedDateTime::new(Timestamp::from_millisecond(ms).unwrap_or_default(), zone.clone())
}

/// As the job file has times.
pub fn stamp(ms: i64, zone: &TimeZone) -> String {
    zoned(ms, zone).strftime("%Y-%m-%dT%H:%M:%S%:z").to_string()
}

/// As people are shown times.
pub fn local(ms: i64, zone: &TimeZone) -> String {
    zoned(ms, zone).strftime("%a %Y-%m-%d %H:%M %Z").to_string()
}

/// Such as `2h 5m`.
pub(crate) fn span(ms: i64) -> String {
    let minutes = ms.max(0) / MINUTE_MS;
    let parts = [(minutes / 1440, 'd'), (minutes / 60 % 24, 'h'), (minutes % 60, 'm')];
    let parts: Vec<_> = parts.iter().filter(|(n, _)| *n > 0).map(|(n, unit)| format!("{n}{unit}")).collect();
    if parts.is_empty() { "under a minute".to_owned() } else { parts.join(" ") }
}

/// When a result that was due at `due_ms` stops being useful. `text` is such as `2h` or `9:30am`.
pub(crate) fn expiry(text: &str, due_ms: i64, zone: &TimeZone) -> Result<i64, String> {
    let read = Schedule::parse(text, &zoned(due_ms, zone)).ok();
    let single = read.filter(|schedule| matches!(schedule.rule, Rule::Once { .. }));
    single.and_then(|schedule| schedule.times(zone).ok()?.first(due_ms)).ok_or_else(|| {
        format!(
            "`expires` cannot be `{}`; give a length such as `2h`, or a time such as `9:30`",
            preview(text, 60)
        )
    })
}
