//! The file tools give a model a page at a time. A workflow wants the whole, so the pages are followed here.
//!
//! A step that asks for a part gets just that part.

use serde_json::{Value, json};
use talaria_protocol::{Relayed, Work, text};

use super::{Engine, Failure};

const MAX_FILE_BYTES: u64 = 16_000_000;
const MAX_FOUND: u64 = 200_000;
/// The tools lower it to their own limits.
const PAGE: usize = 100_000;

fn asks_for_part(relayed: &Relayed) -> bool {
    let Work::Tool(call) = &relayed.work else { return true };
    ["offset", "limit", "column"].iter().any(|key| call.arguments.get(key).is_some())
}

impl Engine<'_> {
    /// The same call with more arguments, under a key that says which.
    async fn page(&self, first: &Relayed, place: String, more: Value) -> Result<Value, Failure> {
        let mut next = Relayed { key: format!("{}+{place}", first.key), ..first.clone() };
        if let (Work::Tool(call), Value::Object(more)) = (&mut next.work, more)
            && let Value::Object(arguments) = &mut call.arguments
        {
            arguments.extend(more);
        }
        self.relay(next).await
    }

    /// Adds `text`: the lines, without their numbers.
    pub(super) async fn read_whole(&self, first: Relayed) -> Result<Value, Failure> {
        let (mut result, is_whole) = (self.relay(first.clone()).await?, !asks_for_part(&first));
        if !result.is_object() {
            return Ok(result);
        }
        if is_whole && result["is_binary"] == true {
            return Err("the file is not text; convert it with a command first".to_owned().into());
        }
        if is_whole && result["file_size"].as_u64() > Some(MAX_FILE_BYTES) {
            let limit = text::size(MAX_FILE_BYTES);
            return Err(format!("the file is larger than {limit}; give `offset` and `limit`").into());
        }
        let (mut lines, mut page) = (Vec::new(), result.clone());
        loop {
            let (before, is_cut) = (lines.len(), is_whole && page["truncated"] == true);
            for (number, line) in rows(&page) {
                let line =
                    if is_cut { self.whole_line(&first, number, line).await? } else { line.to_owned() };
                lines.push(line);
            }
            if !is_cut || lines.len() == before || Some(lines.len() as u64) >= page["total_lines"].as_u64() {
                break;
            }
            let offset = lines.len() + 1;
            page = self.page(&first, offset.to_string(), json!({ "offset": offset, "limit": PAGE })).await?;
        }
        result["text"] = lines.join("\n").into();
        Ok(if is_whole { completed(result) } else { result })
    }

    async fn whole_line(&self, first: &Relayed, number: &str, start: &str) -> Result<String, Failure> {
        let (mut line, mut rest, mut reached) = (String::new(), start.to_owned(), 0);
        while let Some((shown, column)) = cut_of(&rest, number).filter(|(_, column)| *column > reached) {
            line.push_str(shown);
            let more = json!({ "offset": number.parse::<u64>().ok(), "column": column, "limit": 1 });
            let page = self.page(first, format!("{number}:{column}"), more).await?;
            (rest, reached) = (rows(&page).first().map_or("", |(_, rest)| rest).to_owned(), column);
        }
        Ok(line + &rest)
    }

    pub(super) async fn search_all(&self, first: Relayed) -> Result<Value, Failure> {
        let mut result = self.relay(first.clone()).await?;
        let key = ["files", "matches", "counts"].into_iter().find(|key| result.get(key).is_some());
        let Some(key) = key.filter(|_| result["truncated"] == true && !asks_for_part(&first)) else {
            return Ok(result);
        };
        if key != "counts" && result["total_count"].as_u64() > Some(MAX_FOUND) {
            return Err(format!("the search found more than {MAX_FOUND}; narrow it, or give `limit`").into());
        }
        let count = |found: &Value| found.as_array().map(Vec::len).or(found.as_object().map(|it| it.len()));
        while let Some(offset) = count(&result[key]) {
            let mut page =
                self.page(&first, offset.to_string(), json!({ "offset": offset, "limit": PAGE })).await?;
            match (&mut result[key], page.get_mut(key).map(Value::take)) {
                (Value::Array(all), Some(Value::Array(more))) => all.extend(more),
                (Value::Object(all), Some(Value::Object(more))) => all.extend(more),
                _ => {}
            }
            if page["truncated"] != true || count(&result[key]) == Some(offset) {
                break;
            }
        }
        Ok(completed(result))
    }
}

/// Each line's number and text.
fn rows(page: &Value) -> Vec<(&str, &str)> {
    page["content"].as_str().unwrap_or_default().split('\n').filter_map(|row| row.split_once('|')).collect()
}

/// What is shown of a line that was cut, and the column at which it goes on.
fn cut_of<'a>(line: &'a str, number: &str) -> Option<(&'a str, u64)> {
    let (shown, mark) = line.strip_suffix(']')?.rsplit_once("…[")?;
    let (_, column) = mark.split_once(&format!(" more bytes: offset={number} column="))?;
    Some((shown, column.parse().ok()?))
}

fn completed(mut result: Value) -> Value {
    if let Value::Object(fields) = &mut result
        && fields.insert("truncated".to_owned(), false.into()) == Some(true.into())
    {
        fields.shift_remove("hint");
    }
    result
}
