//! The one environment of all expressions: strict, bounded, and with a few filters beside Jinja's.

use std::collections::HashMap;
use std::sync::{Arc, LazyLock, Mutex, PoisonError};

use jiff::civil::{Date, DateTime};
use jiff::tz::TimeZone;
use jiff::{Span, Timestamp, ZonedDateTime};
use minijinja::syntax::SyntaxConfig;
use minijinja::value::{Kwargs, Object};
use minijinja::{AutoEscape, Environment, Error, ErrorKind, State, UndefinedBehavior};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use regex::{Captures, Regex};
use talaria_protocol::text;

use super::data::{self, Data};

/// For one expression. A unit is about one operation, or 64 bytes.
const FUEL: u64 = 5_000_000;
const CACHED_PATTERNS: usize = 64;
const RESERVED_IN_URLS: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.').remove(b'~');
/// Under this name, which no expression can spell, a scope holds its [`Zone`].
pub(super) const ZONE: &str = ".zone";

#[derive(Debug)]
pub(super) struct Zone(pub TimeZone);

impl Object for Zone {}

pub(super) static ENVIRONMENT: LazyLock<Environment<'static>> = LazyLock::new(|| {
    let mut env = Environment::new();
    let mut syntax = SyntaxConfig::builder();
    // YAML has comments already, and `{#` is common in shell and Markdown.
    syntax.comment_delimiters("{\0", "\0}").trim_blocks(true).lstrip_blocks(true).keep_trailing_newline(true);
    env.set_syntax(syntax.build().unwrap_or_default());
    env.set_undefined_behavior(UndefinedBehavior::Strict);
    env.set_auto_escape_callback(|_| AutoEscape::None);
    env.set_debug(false);
    env.set_fuel(Some(FUEL));
    env.set_recursion_limit(50);
    env.remove_global("debug");
    // With it, a loop could nest a value until the stack runs out.
    env.remove_global("namespace");
    env.set_unknown_method_callback(python_method);
    env.set_formatter(|out, _, value| match value.as_str() {
        Some(text) => Ok(out.write_str(text)?),
        // Only an `if` with no `else` gets this far.
        None if value.is_undefined() => Ok(()),
        None => Ok(out.write_str(&data::to_text(value).map_err(invalid)?)?),
    });
    env.add_filter("tojson", to_json);
    env.add_filter("fromjson", from_json);
    env.add_filter("regex_search", regex_search);
    env.add_filter("regex_findall", regex_findall);
    env.add_filter("regex_replace", regex_replace);
    env.add_test("matching", |text: &str, pattern: &str| Ok::<_, Error>(compiled(pattern)?.is_match(text)));
    env.add_filter("flatten", flatten);
    env.add_filter("each_as", each_as);
    env.add_filter("basename", |path: &str| path.rsplit('/').next().unwrap_or_default().to_owned());
    env.add_filter("dirname", dirname);
    env.add_filter("urlencode", |text: String| utf8_percent_encode(&text, RESERVED_IN_URLS).to_string());
    env.add_filter("urldecode", |text: &str| {
        percent_encoding::percent_decode_str(text).decode_utf8_lossy().into_owned()
    });
    env.add_filter("date", date);
    env.add_filter("shift", shift);
    env
});

pub(super) fn exists(filter: &str) -> bool {
    let found = ENVIRONMENT.empty_state().perform_test("filter", &[filter.into()]);
    found.unwrap_or(false)
}

pub(crate) fn is_function(name: &str) -> bool {
    ENVIRONMENT.globals().any(|(own, _)| own == name)
}

fn invalid(cause: impl ToString) -> Error {
    Error::new(ErrorKind::InvalidOperation, cause.to_string())
}

/// The library's `str.format` pads to any width, so the widths are paid for first.
fn python_method(state: &mut State, value: &Data, name: &str, arguments: &[Data]) -> Result<Data, Error> {
    if let ("format", Some(text)) = (name, value.as_str()) {
        let text = text.replace("{{", "");
        let fields = text.split('{').skip(1).filter_map(|rest| Some(rest.split_once('}')?.0));
        let widths = fields.flat_map(|field| field.split(|c: char| !c.is_ascii_digit()));
        for width in widths.filter_map(|digits| digits.parse::<u64>().ok()) {
            state.consume_fuel(width / 64)?;
        }
    }
    minijinja_contrib::pycompat::unknown_method_callback(state, value, name, arguments)
}

/// Jinja's own escapes for HTML.
fn to_json(value: &Data, options: Kwargs) -> Result<String, Error> {
    let (json, indent) = (data::to_json(value).map_err(invalid)?, options.get::<Option<usize>>("indent")?);
    options.assert_all_used()?;
    Ok(if indent.is_some() { format!("{json:#}") } else { json.to_string() })
}

fn from_json(source: &str) -> Result<Data, Error> {
    let read = serde_json::from_str(source.trim_start_matches('\u{feff}'));
    let not_json = |error| invalid(format!("`{}` is not JSON: {error}", text::preview(source, 60)));
    read.map(data::from_json).map_err(not_json)
}

fn compiled(pattern: &str) -> Result<Arc<Regex>, Error> {
    static KNOWN: LazyLock<Mutex<HashMap<String, Arc<Regex>>>> = LazyLock::new(Mutex::default);
    let mut known = KNOWN.lock().unwrap_or_else(PoisonError::into_inner);
    if let Some(regex) = known.get(pattern) {
        return Ok(Arc::clone(regex));
    }
    let regex = Arc::new(Regex::new(pattern).map_err(|error| invalid(bad_pattern(pattern, &error)))?);
    if known.len() >= CACHED_PATTERNS {
        known.clear();
    }
    known.insert(pattern.to_owned(), Arc::clone(&regex));
    Ok(regex)
}

pub(crate) fn bad_pattern(pattern: &str, error: &regex::Error) -> String {
    let cause = error.to_string();
    let cause = cause.lines().last().unwrap_or_default().trim_start_matches("error: ");
    format!("`{}` is not a regular expression: {cause}", text::preview(pattern, 80))
}

/// An object if groups are named; otherwise the match, its one group, or a list of its groups.
fn found(regex: &Regex, captures: &Captures<'_>) -> Data {
    let text = |group: Option<regex::Match<'_>>| Data::from(group.map(|group| group.as_str()));
    let mut names = regex.capture_names().flatten().peekable();
    match captures.len() {
        _ if names.peek().is_some() => data::record(names.map(|it| (it.to_owned(), text(captures.name(it))))),
        count @ (1 | 2) => text(captures.get(count - 1)),
        _ => captures.iter().skip(1).map(text).collect(),
    }
}

fn regex_search(text: &str, pattern: &str) -> Result<Data, Error> {
    let regex = compiled(pattern)?;
    Ok(regex.captures(text).map(|captures| found(&regex, &captures)).into())
}

fn regex_findall(state: &State, text: &str, pattern: &str) -> Result<Data, Error> {
    let regex = compiled(pattern)?;
    let each = |captures: Captures<'_>| {
        state.consume_fuel((captures.len() * (1 + captures[0].len() / 64)) as u64)?;
        Ok(found(&regex, &captures))
    };
    regex.captures_iter(text).map(each).collect()
}

fn regex_replace(state: &State, text: &str, pattern: &str, replacement: &str) -> Result<String, Error> {
    let (mut replaced, mut end, groups) = (String::new(), 0, replacement.matches('$').count());
    for captures in compiled(pattern)?.captures_iter(text) {
        let Some(whole) = captures.get(0) else { continue };
        state.consume_fuel((1 + (replacement.len() + groups * whole.len()) / 64) as u64)?;
        replaced.push_str(&text[end..whole.start()]);
        captures.expand(replacement, &mut replaced);
        end = whole.end();
    }
    Ok(replaced + &text[end..])
}

fn flatten(state: &State, lists: &Data) -> Result<Data, Error> {
    let mut all = Vec::new();
    for member in lists.try_iter()? {
        let members = if data::is_list(&member) { member } else { data::list(vec![member]) };
        for item in members.try_iter()? {
            state.consume_fuel(1)?;
            all.push(item);
        }
    }
    Ok(data::list(all))
}

/// Makes an object of each item, so that it remembers where it came from once lists are joined.
fn each_as(state: &State, items: &Data, name: &str, shared: Kwargs) -> Result<Data, Error> {
    let field = |key: &str| Ok((key.to_owned(), data::settle(&shared.get::<Data>(key)?).map_err(invalid)?.0));
    let shared = shared.args().map(field).collect::<Result<Vec<_>, Error>>()?;
    let one = |item: Data| {
        state.consume_fuel(2 + shared.len() as u64)?;
        let own = (name.to_owned(), data::settle(&item).map_err(invalid)?.0);
        Ok(data::record([own].into_iter().chain(shared.iter().cloned())))
    };
    items.try_iter()?.map(one).collect()
}

fn dirname(path: &str) -> String {
    match path.rsplit_once('/') {
        Some(("", _)) => "/",
        Some((folder, _)) => folder,
        None => ".",
    }
    .to_owned()
}

pub(super) fn moment_text(moment: &ZonedDateTime) -> String {
    moment.strftime("%Y-%m-%dT%H:%M:%S%:z").to_string()
}

/// A date, a time with or without an offset, or seconds since 1970, in the run's time zone.
fn moment(state: &State, value: &Data) -> Result<ZonedDateTime, Error> {
    let zone = state.lookup(ZONE).and_then(|zone| zone.downcast_object::<Zone>());
    let (zone, written) = (zone.map_or(TimeZone::UTC, |zone| zone.0.clone()), value.to_string());
    let exact = match value.is_number() {
        true => written.parse::<f64>().ok().and_then(|seconds| Timestamp::from_second(seconds as i64).ok()),
        false => written.trim().parse::<Timestamp>().ok(),
    };
    let local = || written.trim().parse::<DateTime>().ok()?.to_zoned_datetime(zone.clone()).ok();
    exact.map(|exact| exact.to_zoned_datetime(zone.clone())).or_else(local).ok_or_else(|| {
        invalid(format!("`{}` is no date; write 2026-03-01 or 2026-03-01T09:30", text::preview(&written, 60)))
    })
}

fn date(state: &State, value: &Data, format: Option<&str>) -> Result<String, Error> {
    jiff::fmt::strtime::format(format.unwrap_or("%Y-%m-%d"), &moment(state, value)?).map_err(invalid)
}

/// A date stays a date.
fn shift(state: &State, value: &Data, by: &str) -> Result<String, Error> {
    let span =
        by.parse::<Span>().map_err(|_| invalid(format!("`{by}` is no span; write '-1 day' or '2h'")))?;
    let shifted = moment(state, value)?.checked_add(span).map_err(invalid)?;
    let is_date =
        value.as_str().is_some_and(|text| !text.contains(':') && text.trim().parse::<Date>().is_ok());
    Ok(if is_date { shifted.date().to_string() } else { moment_text(&shifted) })
}
