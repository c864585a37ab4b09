//! Daily notes, named and begun as the settings of Obsidian's own Daily notes plugin say.

use jiff::civil::{Date, DateTime};
use serde::Deserialize;
use talaria_protocol::Paths;

use crate::Vault;
use crate::names::{is_note, joined, title};

const SETTINGS: &str = ".obsidian/daily-notes.json";
const DATE: &str = "YYYY-MM-DD";

#[derive(Default, Deserialize)]
#[serde(default)]
struct Plugin {
    folder: Option<String>,
    format: Option<String>,
    template: Option<String>,
}

pub struct Daily {
    pub path: String,
    template: Option<String>,
    at: DateTime,
}

impl Vault {
    /// The note of the day of `at`. It need not exist. Blocks.
    pub fn daily(&self, at: DateTime) -> Result<Daily, String> {
        let unreadable =
            |cause: String| format!("cannot read {SETTINGS}: {cause}; save its settings in Obsidian");
        let stored = self.storage().read(SETTINGS).map_err(|error| unreadable(error.to_string()))?;
        let plugin: Plugin = match stored.as_deref().map(String::from_utf8_lossy) {
            Some(json) => serde_json::from_str(json.trim_start_matches('\u{feff}'))
                .map_err(|error| unreadable(error.to_string()))?,
            None => Plugin::default(),
        };
        let [folder, format, template] = [plugin.folder, plugin.format, plugin.template]
            .map(|text| text.map(|text| text.trim().to_owned()).filter(|text| !text.is_empty()));
        let name = moment(format.as_deref().unwrap_or(DATE), at)?;
        let path = joined(&folder.unwrap_or_default(), &with_md(name));
        Ok(Daily {
            path: path.ok_or_else(|| unreadable("its folder is outside the vault".into()))?,
            template,
            at,
        })
    }
}

impl Daily {
    /// What the note starts as: the template, with `{{date}}`, `{{time}}` and `{{title}}` filled in.
    pub fn opening(&self, vault: &Vault, bounds: &Paths) -> Result<String, String> {
        let Some(path) = self.template.as_deref().and_then(|path| joined("", path)).map(with_md) else {
            return Ok(String::new());
        };
        if !vault.shows(&path, bounds) {
            return Err(format!("the template of daily notes, {path}, is closed to the agent"));
        }
        let template = vault.text(&path).map_err(|cause| format!("the template of daily notes: {cause}"))?;
        let mut parts = template.split("{{");
        let start = parts.next().unwrap_or_default().to_owned();
        parts.try_fold(start, |text, part| {
            let (variable, rest) = part.split_once("}}").unwrap_or_default();
            let (name, format) =
                variable.split_once(':').map_or((variable, None), |(a, b)| (a, Some(b.trim())));
            Ok(match name.trim().to_lowercase().as_str() {
                "title" => text + title(&self.path) + rest,
                "date" => text + &moment(format.unwrap_or(DATE), self.at)? + rest,
                "time" => text + &moment(format.unwrap_or("HH:mm"), self.at)? + rest,
                _ => text + "{{" + part,
            })
        })
    }
}

fn with_md(name: String) -> String {
    if is_note(&name) { name } else { name + ".md" }
}

/// `at` in a format of Moment.js, in English.
fn moment(format: &str, at: DateTime) -> Result<String, String> {
    let (mut text, mut rest) = (String::new(), format);
    while let Some(first) = rest.chars().next() {
        let run = rest.len() - rest.trim_start_matches(first).len();
        let (piece, used) = match (first, rest.find(']')) {
            ('[', Some(end)) => (rest[1..end].to_owned(), end + 1),
            _ if rest.starts_with("Do") => (ordinal(at.day()), 2),
            _ if "YQMDdEeWwGgHhkmsSAaXxZzLlN".contains(first) => {
                let unknown = || format!("`{}` in the date format `{format}` is not supported", &rest[..run]);
                (token(&rest[..run], at).filter(|_| !rest[run..].starts_with('o')).ok_or_else(unknown)?, run)
            }
            _ => (first.to_string(), first.len_utf8()),
        };
        text += &piece;
        rest = &rest[used..];
    }
    Ok(text)
}

fn token(token: &str, at: DateTime) -> Option<String> {
    // In English a week starts on Sunday, and the first is the one with 1 January.
    let saturday = || -> Option<Date> {
        at.date().checked_add(jiff::Span::new().days(6 - at.weekday().to_sunday_zero_offset())).ok()
    };
    let pattern = match token {
        "Q" => return Some(((at.month() + 2) / 3).to_string()),
        "dd" => return Some(at.strftime("%a").to_string().chars().take(2).collect()),
        "gggg" => return Some(saturday()?.year().to_string()),
        "w" | "ww" => return Some(format!("{:01$}", (saturday()?.day_of_year() + 6) / 7, token.len())),
        "YYYY" | "Y" => "%Y",
        "YY" => "%y",
        "MMMM" => "%B",
        "MMM" => "%b",
        "MM" => "%m",
        "M" => "%-m",
        "DDDD" => "%j",
        "DDD" => "%-j",
        "DD" => "%d",
        "D" => "%-d",
        "dddd" => "%A",
        "ddd" => "%a",
        "d" | "e" => "%w",
        "E" => "%u",
        "GGGG" => "%G",
        "WW" => "%V",
        "W" => "%-V",
        "HH" => "%H",
        "H" => "%-H",
        "hh" => "%I",
        "h" => "%-I",
        "mm" => "%M",
        "m" => "%-M",
        "ss" => "%S",
        "s" => "%-S",
        "A" => "%p",
        "a" => "%P",
        _ => return None,
    };
    Some(at.strftime(pattern).to_string())
}

fn ordinal(day: i8) -> String {
    let suffix = match day {
        1 | 21 | 31 => "st",
        2 | 22 => "nd",
        3 | 23 => "rd",
        _ => "th",
    };
    format!("{day}{suffix}")
}
