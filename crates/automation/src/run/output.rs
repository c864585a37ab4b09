//! Reads a result: whether it is silence, and what of it is the message.

use serde_json::Value;

/// Whether a script says that there is nothing to do.
pub(super) fn lets_sleep(printed: &str) -> bool {
    wake_agent(printed) == Some(false) || is_silence(printed)
}

fn wake_agent(printed: &str) -> Option<bool> {
    serde_json::from_str::<Value>(printed.trim().lines().last()?).ok()?.get("wakeAgent")?.as_bool()
}

pub(super) fn is_silence(result: &str) -> bool {
    let result = result.trim().to_uppercase().replace(['【', '［'], "[").replace(['】', '］'], "]");
    let is_marker = |line: &str| {
        let bare = line.trim_matches(|c: char| c.is_whitespace() || "*`_.。".contains(c));
        ["[SILENT]", "SILENT", "NO_REPLY", "NO REPLY"].contains(&bare)
    };
    let mut edges = result.lines().next().into_iter().chain(result.lines().last());
    result.is_empty() || result.starts_with("[SILENT]") || edges.any(is_marker)
}

/// The message without a last line that only says to wake the agent.
pub(super) fn message(result: &str) -> &str {
    let (rest, last) = result.trim().rsplit_once('\n').unwrap_or(("", result));
    let is_signal = serde_json::from_str::<Value>(last)
        .is_ok_and(|line| line == serde_json::json!({ "wakeAgent": true }));
    if is_signal { rest.trim_end() } else { result.trim() }
}
