//! Reads phrases such as `every weekday at 9am` or `in 20 minutes`. A word that is not understood is an
//! error, never passed over. Errors complete "The schedule …".

use jiff::ZonedDateTime;
use jiff::civil::Date;

use super::{MINUTE_MS, Rule, Schedule, stamp};

const DAY: u32 = 1440;
const WEEKEND: &str = "6,0";
const MAX_MINUTES: f64 = 100.0 * 366.0 * DAY as f64;
const WEEKDAYS: [&str; 7] = ["sunday", "monday", "tuesday", "wednesday", "thursday", "friday", "saturday"];
#[rustfmt::skip]
const MONTHS: [&str; 12] = [
    "january", "february", "march", "april", "may", "june", "july", "august", "september", "october", "november",
    "december",
];
#[rustfmt::skip]
const SYNONYMS: &[(&[&str], &[&str])] = &[
    (&["each"], &["every"]),
    (&["min", "mins", "minute", "minutes"], &["m"]),
    (&["hr", "hrs", "hour", "hours"], &["h"]),
    (&["day", "days"], &["d"]),
    (&["week", "weeks"], &["w"]),
    (&["hourly"], &["every", "h"]),
    (&["daily", "everyday"], &["every", "d"]),
    (&["nightly"], &["every", "night"]),
    (&["weekly"], &["every", "w"]),
    (&["monthly"], &["every", "month"]),
    (&["yearly", "annually"], &["every", "year"]),
    (&["weekdays", "workdays"], &["every", "weekday"]),
    (&["weekends"], &["every", "weekend"]),
    (&["workday"], &["weekday"]),
    (&["tonight"], &["today", "night"]),
    (&["evening"], &["night"]),
    (&["noon"], &["12", "pm"]),
    (&["midnight"], &["12", "am"]),
    (&["st", "nd", "rd"], &["th"]),
    (&["first"], &["1", "th"]), (&["second"], &["2", "th"]), (&["third"], &["3", "th"]), (&["fourth"], &["4", "th"]),
    (&["through", "thru", "-"], &["to"]),
    (&["a", "an", "one"], &["1"]), (&["two", "other"], &["2"]), (&["three"], &["3"]), (&["four"], &["4"]),
    (&["five"], &["5"]), (&["six"], &["6"]), (&["seven"], &["7"]), (&["eight"], &["8"]), (&["nine"], &["9"]),
    (&["ten"], &["10"]), (&["eleven"], &["11"]), (&["twelve"], &["12"]), (&["fifteen"], &["15"]),
    (&["twenty"], &["20"]), (&["thirty"], &["30"]),
    (&["on", "in", "the", "of", "from", "now", "later", "this", "."], &[]),
];

#[derive(Default)]
struct Phrase<'a> {
    repeats: bool,
    minutes: f64,
    /// Whether it names a day from today on, which `minutes` then counts.
    from_today: bool,
    next_week: bool,
    next: bool,
    /// `month` or `year`.
    period: Option<&'a str>,
    /// These three as cron spells them.
    weekdays: Vec<String>,
    days: Vec<String>,
    months: Vec<String>,
    /// The hour as written, the minute, and the part of the day.
    times: Vec<(u8, u8, Option<&'a str>)>,
    part_of_day: Option<&'a str>,
}

pub(super) fn parse(text: &str, now: &ZonedDateTime) -> Result<Rule, String> {
    let spellings =
        [("a.m", "am"), ("p.m", "pm"), ("o'clock", "oclock"), ("half an hour", "30m"), ("half hour", "30m")];
    let text = spellings.iter().fold(text.to_owned(), |text, (other, ours)| text.replace(other, ours));
    let (mut phrase, words) = (Phrase::default(), words(&text));
    let mut rest = &words[..];
    while !rest.is_empty() {
        rest = &rest[phrase.take(rest)?..];
    }
    phrase.rule(now)
}

fn words(text: &str) -> Vec<&str> {
    let (mut words, mut rest) = (Vec::new(), text.trim());
    while let Some(first) = rest.chars().next() {
        let after = match first {
            '0'..='9' => rest.trim_start_matches(|c: char| c.is_ascii_digit() || ":.".contains(c)),
            _ if first.is_alphabetic() => rest.trim_start_matches(char::is_alphabetic),
            _ => &rest[first.len_utf8()..],
        };
        let word = &rest[..rest.len() - after.len()];
        match SYNONYMS.iter().find(|(others, _)| others.contains(&word)) {
            Some((_, ours)) => words.extend(*ours),
            None => words.push(word.trim_end_matches('.')),
        }
        rest = after.trim_start();
    }
    words
}

/// The place of a name that may be cut down to three letters.
fn named(names: &[&str], word: &str) -> Option<usize> {
    names
        .iter()
        .position(|name| word.len() >= 3 && (name.starts_with(word) || word.strip_suffix('s') == Some(name)))
}

fn unit(word: &str) -> Option<f64> {
    let units = [("m", 1), ("h", 60), ("d", DAY), ("w", 7 * DAY)];
    units.iter().find(|(name, _)| *name == word).map(|(_, minutes)| f64::from(*minutes))
}

fn number(word: &str) -> Option<u8> {
    word.parse().ok()
}

impl<'a> Phrase<'a> {
    /// Takes in what `words` begin with, and says how many that was.
    fn take(&mut self, words: &[&'a str]) -> Result<usize, String> {
        let is_numeric = |word: &str| word.starts_with(|c: char| c.is_ascii_digit());
        if let Some(taken) = self.take_date(words) {
            return Ok(taken);
        }
        match *words {
            [amount, word, ..]
                if let (true, Ok(amount), Some(unit)) =
                    (is_numeric(amount), amount.parse::<f64>(), unit(word)) =>
            {
                self.minutes += amount * unit;
                return Ok(2);
            }
            [time, ..] if is_numeric(time) => return self.take_time(words),
            [word, ..] if let Some(unit) = unit(word) => self.minutes += unit,
            ["every", ..] => self.repeats = true,
            ["today", ..] => self.from_today = true,
            ["tomorrow", ..] => (self.from_today, self.minutes) = (true, self.minutes + f64::from(DAY)),
            ["next", ..] => self.next = true,
            ["nextweek", ..] => self.next_week = true,
            [period @ ("month" | "year"), ..] => self.period = Some(period),
            [part @ ("morning" | "midday" | "afternoon" | "night"), ..] => self.part_of_day = Some(part),
            ["at" | "and" | "," | "&", ..] => {}
            _ => return Err(format!("is not understood at `{}`", words[0])),
        }
        Ok(1)
    }

    fn take_date(&mut self, words: &[&'a str]) -> Option<usize> {
        let (weekday, month) = (|word| named(&WEEKDAYS, word), |word| named(&MONTHS, word));
        self.repeats |= words[0].ends_with("days") && weekday(words[0]).is_some();
        let (field, value, taken) = match *words {
            ["weekday", ..] => (&mut self.weekdays, "1-5".to_owned(), 1),
            ["weekend", ..] => (&mut self.weekdays, WEEKEND.to_owned(), 1),
            [from, "to", to, ..] if let (Some(from), Some(to)) = (weekday(from), weekday(to)) => {
                let days: Vec<_> =
                    (from..=from + (to + 7 - from) % 7).map(|day| (day % 7).to_string()).collect();
                (&mut self.weekdays, days.join(","), 3)
            }
            [day, ..] if let Some(day) = weekday(day) => (&mut self.weekdays, day.to_string(), 1),
            ["last", "d", ..] => (&mut self.days, "L".to_owned(), 2),
            ["last", day, ..] => (&mut self.weekdays, format!("{}#L", weekday(day)?), 2),
            [nth, "th", day, ..] if let Some(day) = weekday(day) => {
                (&mut self.weekdays, format!("{day}#{}", number(nth)?), 3)
            }
            [day, "th", "d", ..] => (&mut self.days, number(day)?.to_string(), 3),
            [day, "th", ..] => (&mut self.days, number(day)?.to_string(), 2),
            [day, name, ..] if let (Some(day), Some(_)) = (number(day), month(name)) => {
                (&mut self.days, day.to_string(), 1)
            }
            [name, "month", _, "th", ..] if let Some(month) = number(name) => {
                (&mut self.months, month.to_string(), 2)
            }
            [name, ref after @ ..] => {
                self.months.push((month(name)? + 1).to_string());
                let is_other = matches!(after.get(1), Some(&("th" | "am" | "pm"))) || !self.days.is_empty();
                let day = after.first().and_then(|day| number(day)).filter(|_| !is_other);
                self.days.extend(day.map(|day| day.to_string()));
                return Some(1 + usize::from(day.is_some()));
            }
            [] => return None,
        };
        field.push(value);
        Some(taken)
    }

    fn take_time(&mut self, words: &[&'a str]) -> Result<usize, String> {
        let (hour, minute) = words[0].split_once([':', '.']).unwrap_or((words[0], "00"));
        let (minute, part, taken) = match words[1..] {
            [part @ ("am" | "pm"), ..] => (Some(minute).filter(|minute| minute.len() == 2), Some(part), 2),
            ["oclock", minute, "m", ..] => (Some(minute), self.part_of_day, 4),
            ["oclock", minute, ..] if number(minute).is_some() => (Some(minute), self.part_of_day, 3),
            ["oclock", ..] => (Some(minute), self.part_of_day, 2),
            _ => (Some(minute).filter(|minute| minute.len() == 2), self.part_of_day, 1),
        };
        let latest = if matches!(part, Some("am" | "morning")) { 12 } else { 23 };
        match (number(hour), minute.and_then(number)) {
            (Some(hour), Some(minute @ 0..60)) if hour <= latest => self.times.push((hour, minute, part)),
            _ => return Err(format!("has `{}`, which is no time of day and has no unit", words[0])),
        }
        Ok(taken)
    }

    /// On the 24-hour clock. The small hours of a night count on from 24.
    fn clock_times(&self) -> Vec<(u8, u8)> {
        // In `at 3 and 5pm`, both are in the afternoon.
        let shared = self.times.last().and_then(|(_, _, part)| *part).or(self.part_of_day);
        let read = |&(hour, minute, part): &(u8, u8, Option<&str>)| match (part.or(shared), hour) {
            (Some("am" | "morning"), 12) => (0, minute),
            (Some("night"), 12 | 0..=4) => (24 + hour % 12, minute),
            (Some("pm" | "afternoon" | "night"), 1..12) | (Some("midday"), 1..=3) => (hour + 12, minute),
            _ => (hour, minute),
        };
        self.times.iter().map(read).collect()
    }

    fn rule(mut self, now: &ZonedDateTime) -> Result<Rule, String> {
        if self.minutes.fract() != 0.0 || self.minutes > MAX_MINUTES {
            return Err("must be whole minutes, and under a hundred years".to_owned());
        }
        let (minutes, zone, now_ms) =
            (self.minutes as u32, now.time_zone(), now.timestamp().as_millisecond());
        let has_dates = !(self.weekdays.is_empty() && self.days.is_empty() && self.months.is_empty());
        let is_bare = !has_dates && self.period.is_none() && !self.next_week;
        let needs_cron = || "cannot be put that way; a cron expression may do it".to_owned();
        let times = self.clock_times();
        let Some(&(hour, minute)) = times.first() else {
            return match minutes {
                0 => Err("names no time of day or length of time".to_owned()),
                _ if !is_bare || self.from_today || self.part_of_day.is_some() => {
                    Err("needs a time of day".to_owned())
                }
                _ if self.repeats => Ok(Rule::Interval { minutes }),
                _ => Ok(Rule::Once { run_at: stamp(now_ms + i64::from(minutes) * MINUTE_MS, zone) }),
            };
        };
        self.repeats |= self.period.is_some() && !self.next;
        if !self.repeats && times.len() > 1 {
            return Err("names several times; add `every day`, or make a job for each".to_owned());
        }
        let is_span = |days: &String| days.contains(',') && days != WEEKEND;
        if !self.repeats
            && (self.weekdays.len().max(self.days.len()) > 1 || self.weekdays.iter().any(is_span))
        {
            return Err("names several days; add `every`, or make a job for each".to_owned());
        }
        if !self.repeats && is_bare && (self.from_today || minutes > 0) && minutes.is_multiple_of(DAY) {
            let day = days_on(now.date(), minutes / DAY + u32::from(hour / 24))?;
            let at =
                zone.to_timestamp(day.at((hour % 24) as i8, minute as i8, 0, 0)).map_err(|_| needs_cron())?;
            return Ok(Rule::Once { run_at: stamp(at.as_millisecond(), zone) });
        }
        let is_nth = self.weekdays.iter().any(|day| day.contains('#'));
        let fits = match (minutes, self.period) {
            (0, None) => self.months.is_empty() || !self.days.is_empty(),
            (0, Some("month")) => !self.next && (is_nth || !self.days.is_empty()),
            (0, Some(_)) => !self.next && !self.months.is_empty() && (is_nth || !self.days.is_empty()),
            (DAY, None) => self.repeats,
            (_, period) => {
                minutes == 7 * DAY && period.is_none() && self.repeats && !self.weekdays.is_empty()
            }
        };
        let (hours, minutes) = (distinct(&times, |time| time.0 % 24), distinct(&times, |time| time.1));
        let is_grid = hours.len() * minutes.len() == times.len();
        // Cron would take a day and a weekday as either one, and the small hours as of the day before.
        let is_ambiguous = !(self.days.is_empty() || self.weekdays.is_empty()) || (hour >= 24 && has_dates);
        if !fits || !is_grid || is_ambiguous || self.from_today {
            return Err(needs_cron());
        }
        let fields = [minutes, hours, self.days, self.months, self.weekdays];
        let expr =
            fields.map(|field| if field.is_empty() { "*".to_owned() } else { field.join(",") }).join(" ");
        let schedule = Schedule { rule: Rule::Cron { expr }, display: String::new() };
        if self.repeats {
            return Ok(schedule.rule);
        }
        let from_ms = match (self.next_week, self.next) {
            (false, false) => now_ms,
            (next_week, _) => {
                let wait = if next_week { 7 - now.weekday().to_monday_zero_offset() as u32 } else { 1 };
                let start = zone.to_timestamp(days_on(now.date(), wait)?.at(0, 0, 0, 0));
                start.map_err(|_| needs_cron())?.as_millisecond() - 1
            }
        };
        let at = schedule.times(zone).ok().and_then(|times| times.after(from_ms));
        Ok(Rule::Once { run_at: stamp(at.ok_or("names a day that does not exist")?, zone) })
    }
}

fn days_on(date: Date, days: u32) -> Result<Date, String> {
    date.checked_add(jiff::SignedDuration::from_hours(24 * i64::from(days)))
        .map_err(|_| "is too far off".to_owned())
}

fn distinct(times: &[(u8, u8)], part: impl Fn(&(u8, u8)) -> u8) -> Vec<String> {
    times.iter().map(part).collect::<std::collections::BTreeSet<_>>().iter().map(u8::to_string).collect()
}
