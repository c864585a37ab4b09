//! Pages through a background command's output.

use std::io::{self, BufRead, Read};

use serde_json::{Map, Value};
use talaria_protocol::{ToolCx, ToolError};

use super::background::Job;
use super::capture::room;
use crate::fit;

/// Adds `limit` lines after the first `offset`, or else the last ones, to `result`.
pub async fn with_page(
    job: &Job,
    mut result: Map<String, Value>,
    offset: Option<u64>,
    limit: usize,
    cx: &ToolCx,
) -> Result<Map<String, Value>, ToolError> {
    let total = job.capture().lines();
    job.capture().name_file(&mut result);
    result.extend([("total_lines".to_owned(), total.into()), ("output".to_owned(), "".into())]);
    let room =
        room(&result, cx.output_limit).saturating_sub(r#","showing":"lines 1000000000-1000000000""#.len());
    let (skipped, output) = match offset {
        None => {
            let output = job.capture().last_lines(limit, room);
            (total.saturating_sub(output.split('\n').count() as u64), output)
        }
        Some(offset) if offset >= total => (total, String::new()),
        Some(offset) => {
            let reader = job.capture().reader();
            let page = tokio::task::spawn_blocking(move || page(reader?, offset, limit, room)).await;
            let page = page.map_err(io::Error::other).flatten();
            (
                offset,
                page.map_err(|error| {
                    ToolError::new(format!("cannot read the log: {error}; omit `offset` for its end"))
                })?,
            )
        }
    };
    let last = skipped + output.split('\n').count() as u64;
    let showing =
        if skipped < total { format!("lines {}-{last}", skipped + 1) } else { "no lines".to_owned() };
    result.extend([("output".to_owned(), output.into()), ("showing".to_owned(), showing.into())]);
    Ok(result)
}

/// Up to `limit` whole lines after the first `offset`. A line is cut only if it alone is too long.
fn page(mut log: Box<dyn BufRead + Send>, offset: u64, limit: usize, room: usize) -> io::Result<String> {
    for _ in 0..offset {
        if log.skip_until(b'\n')? == 0 {
            break;
        }
    }
    let mut bytes = Vec::new();
    if log.take((room as u64).saturating_add(4)).read_to_end(&mut bytes)? == 0 {
        return Err(io::Error::other("that line is past the part that was saved"));
    }
    let text = String::from_utf8_lossy(&bytes);
    let wanted =
        text.strip_suffix('\n').unwrap_or(&text).split('\n').take(limit).collect::<Vec<_>>().join("\n");
    let shown = fit::head(&wanted, room);
    Ok(shown
        .rsplit_once('\n')
        .filter(|_| shown.len() < wanted.len())
        .map_or(shown, |(lines, _)| lines)
        .to_owned())
}
