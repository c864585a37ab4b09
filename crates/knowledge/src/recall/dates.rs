//! Reads a date as people write it, in English or Chinese, as the stretch of time that it names.

use std::ops::Range;

use jiff::civil::{Date, DateTime};
use jiff::{Span, Timestamp, ZonedDateTime};
use talaria_protocol::{terms, text};

const MONTHS: [&str; 12] = [
    "january",
    "february",
    "march",
    "april",
    "may",
    "june",
    "july",
    "august",
    "september",
    "october",
    "november",
    "december",
];
const WEEKDAYS: [&str; 7] = ["monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday"];
const CHINESE_WEEKDAYS: [&str; 7] = ["一", "二", "三", "四", "五", "六", "日天"];
/// Each is put into English, in this order.
const CHINESE: &[(&str, &str)] = &[
    ("个", ""),
    ("星期", "周"),
    ("礼拜", "周"),
    ("现在", "now"),
    ("今天", "today"),
    ("今日", "today"),
    ("昨天", "yesterday"),
    ("昨日", "yesterday"),
    ("大前天", "3 days ago"),
    ("前天", "2 days ago"),
    ("今年", "this year"),
    ("去年", "last year"),
    ("前年", "2 years ago"),
    ("本", "this"),
    ("这", "this"),
    ("上", "last"),
    ("最近", "past"),
    ("过去", "past"),
];

#[derive(Clone, Copy)]
enum Unit {
    Minute,
    Hour,
    Day,
    Week,
    Month,
    Year,
}

/// Unix milliseconds. A day, week, month or year is the whole of it, and a time is a moment.
pub fn period(written: &str, now: &ZonedDateTime) -> Result<Range<i64>, String> {
    let folded = terms::fold(text::head(written.trim(), 100));
    if let Ok(exact) = folded.parse::<Timestamp>() {
        return Ok(exact.as_millisecond()..exact.as_millisecond());
    }
    let english = CHINESE
        .iter()
        .fold(folded, |text, (chinese, english)| text.replace(chinese, &format!(" {english} ")));
    let (day, time) = split_time(&english);
    let words = words(&day);
    let words: Vec<_> = words.iter().map(String::as_str).collect();
    let named = if words.is_empty() && time.is_some() {
        whole(now.date(), Unit::Day, now)
    } else {
        named(&words, now)
    };
    let at_time = |named: Range<i64>| {
        let Some(time) = time else { return Some(named) };
        let day = ZonedDateTime::new(Timestamp::from_millisecond(named.start).ok()?, now.time_zone().clone());
        let moment = millis(day.date().to_datetime(time?), now)?;
        Some(moment..moment)
    };
    named.and_then(at_time).ok_or_else(|| {
        format!(
            "cannot read `{}` as one date; write it like 2026-03-01, 2026-03-01 14:30, yesterday, last week or 3 days ago",
            text::preview(written, 60)
        )
    })
}

/// Takes `14:30` or `2:30pm` off the end. The inner `None` is a time that does not exist.
fn split_time(text: &str) -> (String, Option<Option<jiff::civil::Time>>) {
    let Some((before, after)) = text.split_once(':') else { return (text.to_owned(), None) };
    let day = before.trim_end_matches(|c: char| c.is_ascii_digit());
    let time = || {
        let (hour, after) = (before[day.len()..].parse::<i8>().ok()?, after.trim());
        let (hour, rest) = match (after.strip_suffix("am"), after.strip_suffix("pm")) {
            (Some(rest), _) => (hour % 12, rest),
            (_, Some(rest)) => (hour % 12 + 12, rest),
            _ => (hour, after),
        };
        format!("{hour:02}:{}", rest.trim()).parse().ok()
    };
    (day.to_owned(), Some(time()))
}

/// Numbers, words and single Chinese characters, less those that say nothing.
fn words(text: &str) -> Vec<String> {
    const EMPTY: [&str; 14] =
        ["the", "of", "on", "at", "in", "t", "st", "nd", "rd", "th", "号", "以", "之", "内"];
    let chars: Vec<char> = text.chars().collect();
    let is_numeral = |c: &char| "一二两三四五六七八九十".contains(*c);
    let words = chars.chunk_by(|a, b| {
        (a.is_ascii_digit() && b.is_ascii_digit())
            || (a.is_ascii_alphabetic() && b.is_ascii_alphabetic())
            || (is_numeral(a) && is_numeral(b))
            || matches!((a, b), ('小', '时') | ('分', '钟'))
    });
    let words = words.filter(|word| word[0].is_alphanumeric()).map(String::from_iter);
    words.filter(|word| !EMPTY.contains(&word.as_str())).collect()
}

fn named(words: &[&str], now: &ZonedDateTime) -> Option<Range<i64>> {
    let today = now.date();
    let back = |count, unit| whole(today.checked_sub(span(count, unit)?).ok()?, unit, now);
    let lately = |count, unit| {
        let start = now.checked_sub(span(count, unit)?).ok()?.timestamp().as_millisecond();
        Some(start..now.timestamp().as_millisecond())
    };
    // Weeks begin on Monday.
    let in_week = |weeks_back: i64, day: i64| {
        let days = i64::from(today.weekday().to_monday_zero_offset()) - day + 7 * weeks_back;
        back(days, Unit::Day)
    };
    let latest = |day: i64, at_least: i64| {
        let days = i64::from(today.weekday().to_monday_zero_offset()) - day;
        back((days - at_least).rem_euclid(7) + at_least, Unit::Day)
    };
    match *words {
        ["now"] => lately(0, Unit::Minute),
        ["today"] => back(0, Unit::Day),
        ["yesterday"] => back(1, Unit::Day),
        ["day", "before", "yesterday"] => back(2, Unit::Day),
        [name] | ["周", name] if let Some(day) = weekday(name) => latest(day, 0),
        ["last", name] if let Some(day) = weekday(name) => latest(day, 1),
        ["this", name] | ["this", "周", name] if let Some(day) = weekday(name) => in_week(0, day),
        ["last", "周", name] => in_week(1, weekday(name)?),
        ["this", name] => back(0, unit(name)?),
        ["last", name] if let Some(unit @ (Unit::Week | Unit::Month | Unit::Year)) = unit(name) => {
            back(1, unit)
        }
        ["last" | "past", name] => lately(1, unit(name)?),
        ["last" | "past", count, name] => lately(number(count)?, unit(name)?),
        [count, name, "ago" | "前"] => match unit(name)? {
            unit @ (Unit::Minute | Unit::Hour) => {
                lately(number(count)?, unit).map(|span| span.start..span.start)
            }
            unit => whole(today.checked_sub(span(number(count)?, unit)?).ok()?, Unit::Day, now),
        },
        [count, name]
            if !["年", "月", "日"].contains(&name)
                && let Some(unit) = unit(name) =>
        {
            lately(number(count)?, unit).map(|span| span.start..span.start)
        }
        _ => calendar(words, today).and_then(|(date, unit)| whole(date, unit, now)),
    }
}

/// A date with no year is the latest that has come. `03/04/2026` is refused, as it has two readings.
fn calendar(words: &[&str], today: Date) -> Option<(Date, Unit)> {
    let (mut year, mut month, mut day, mut bare) = (None, None, None, Vec::new());
    let mut words = words.iter().peekable();
    while let Some(word) = words.next() {
        if let Some(place) = place_in(&MONTHS, word) {
            month = Some(place + 1);
            continue;
        }
        let value = number(word)?;
        match (words.next_if(|next| ["年", "月", "日"].contains(next)).copied(), word.len()) {
            (Some("月"), _) => month = Some(value),
            (Some("日"), _) => day = Some(value),
            (None, 8) => {
                (year, month, day) = (Some(value / 10_000), Some(value / 100 % 100), Some(value % 100))
            }
            (_, 4) if year.is_none() => {
                year = Some(value);
                // After a year comes the month.
                if month.is_none()
                    && bare.is_empty()
                    && words.peek().is_some_and(|next| number(next).is_some())
                {
                    month = number(words.next()?);
                    words.next_if(|next| **next == "月");
                }
            }
            (None, _) => bare.push(value),
            _ => return None,
        }
    }
    match (month, day, &bare[..]) {
        (_, _, []) => {}
        (Some(_), None, [only]) => day = Some(*only),
        (None, None, [only]) if year.is_some() => month = Some(*only),
        (None, None, [first, second]) if *first > 12 || *second > 12 || first == second => {
            (month, day) = (Some(*first.min(second)), Some(*first.max(second)));
        }
        _ => return None,
    }
    let unit = match (month, day) {
        (Some(_), Some(_)) => Unit::Day,
        (Some(_), None) => Unit::Month,
        (None, None) if year.is_some() => Unit::Year,
        (None, _) => return None,
    };
    let (month, day) = (month.unwrap_or(1).try_into().ok()?, day.unwrap_or(1).try_into().ok()?);
    let has_come = (month, day) <= (today.month(), today.day());
    let year = year.map_or(Ok(today.year() - i16::from(!has_come)), i16::try_from).ok()?;
    Some((Date::new(year, month, day).ok()?, unit))
}

/// The day, week, month or year that `date` is in.
fn whole(date: Date, unit: Unit, now: &ZonedDateTime) -> Option<Range<i64>> {
    let first = match unit {
        Unit::Minute | Unit::Hour => return None,
        Unit::Day => date,
        Unit::Week => {
            date.checked_sub(span(date.weekday().to_monday_zero_offset().into(), Unit::Day)?).ok()?
        }
        Unit::Month => date.first_of_month(),
        Unit::Year => date.first_of_year(),
    };
    Some(millis(first.into(), now)?..millis(first.checked_add(span(1, unit)?).ok()?.into(), now)?)
}

fn millis(local: DateTime, now: &ZonedDateTime) -> Option<i64> {
    Some(local.to_zoned_datetime(now.time_zone().clone()).ok()?.timestamp().as_millisecond())
}

fn span(count: i64, unit: Unit) -> Option<Span> {
    let span = match unit {
        Unit::Minute => Span::new().try_minutes(count),
        Unit::Hour => Span::new().try_hours(count),
        Unit::Day => Span::new().try_days(count),
        Unit::Week => Span::new().try_weeks(count),
        Unit::Month => Span::new().try_months(count),
        Unit::Year => Span::new().try_years(count),
    };
    span.ok()
}

fn unit(word: &str) -> Option<Unit> {
    Some(match word.strip_suffix('s').unwrap_or(word) {
        "m" | "min" | "minute" | "分钟" => Unit::Minute,
        "h" | "hr" | "hour" | "小时" => Unit::Hour,
        "d" | "day" | "天" | "日" => Unit::Day,
        "w" | "week" | "周" => Unit::Week,
        "mo" | "month" | "月" => Unit::Month,
        "y" | "year" | "年" => Unit::Year,
        _ => return None,
    })
}

fn weekday(word: &str) -> Option<i64> {
    let chinese = || (0..).zip(CHINESE_WEEKDAYS).find(|(_, names)| names.contains(word)).map(|(day, _)| day);
    place_in(&WEEKDAYS, word).or_else(chinese)
}

/// Of the name that `word` is, or is short for.
fn place_in(names: &[&str], word: &str) -> Option<i64> {
    (0..).zip(names).find(|(_, name)| word.len() >= 3 && name.starts_with(word)).map(|(place, _)| place)
}

fn number(word: &str) -> Option<i64> {
    const ENGLISH: [&str; 10] =
        ["one", "two", "three", "four", "five", "six", "seven", "eight", "nine", "ten"];
    let digit = |word: &str| {
        (1..).zip("一二三四五六七八九".chars()).find(|(_, c)| word == c.to_string()).map(|(n, _)| n)
    };
    match (word, word.split_once('十')) {
        ("a" | "an", _) => Some(1),
        ("两", _) => Some(2),
        (_, Some((tens, ones))) => {
            let or = |word: &str, absent| if word.is_empty() { Some(absent) } else { digit(word) };
            Some(10 * or(tens, 1)? + or(ones, 0)?)
        }
        _ => {
            let spelt = || (1..).zip(ENGLISH).find(|(_, name)| *name == word).map(|(n, _)| n);
            word.parse().ok().or_else(|| digit(word)).or_else(spelt)
        }
    }
}
