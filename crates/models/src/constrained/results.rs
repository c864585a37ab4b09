//! Shows a tool's JSON result as plain text, which a small model reads far better.
//!
//! Errors, a failing exit code and any sign of cut output are always kept.

use serde_json::{Map, Value};

pub fn plain(tool: &str, result: &str) -> String {
    let Ok(fields) = serde_json::from_str::<Map<String, Value>>(result) else { return result.to_owned() };
    let is_whole = fields.get("truncated").is_none_or(|truncated| truncated == false);
    let lines: Vec<_> = fields
        .iter()
        .filter_map(|(key, value)| match (key.as_str(), value) {
            (_, Value::Null)
            | ("truncated" | "is_binary" | "is_image" | "dirs_created", Value::Bool(false)) => None,
            ("exit_code", code) if code == 0 => None,
            ("total_lines" | "file_size", _) if is_whole => None,
            ("content", Value::String(text)) if tool == "read_file" => Some(without_line_numbers(text)),
            ("content" | "output", Value::String(text)) => Some(text.trim_end().to_owned()),
            (_, Value::String(text)) => Some(format!("{key}: {text}")),
            (_, value) => Some(format!("{key}: {value}")),
        })
        .filter(|line| !line.is_empty())
        .collect();
    if lines.is_empty() { "(empty)".to_owned() } else { lines.join("\n") }
}

fn without_line_numbers(text: &str) -> String {
    let lines = text.lines().map(|line| match line.split_once('|') {
        Some((number, rest)) if number.trim_start().parse::<u64>().is_ok() => rest,
        Some(_) | None => line,
    });
    lines.collect::<Vec<_>>().join("\n")
}
