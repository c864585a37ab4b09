//! How a tool call looks in an editor, and the request for a yes to one.

use std::path::{Path, PathBuf};

use agent_client_protocol::v1::schema::{
    Diff, PermissionOption, PermissionOptionKind, ToolCallContent, ToolCallLocation, ToolKind,
};
use talaria_protocol::text::fenced;
use talaria_protocol::{Answer, text};

use crate::{Mode, hunks};

const ANSWERS: [(&str, &str, PermissionOptionKind, Answer); 4] = [
    ("allow_once", "Allow once", PermissionOptionKind::AllowOnce, Answer::Once),
    ("allow_session", "Allow for this session", PermissionOptionKind::AllowAlways, Answer::Session),
    ("allow_always", "Allow always", PermissionOptionKind::AllowAlways, Answer::Always),
    ("deny", "Deny", PermissionOptionKind::RejectOnce, Answer::Deny),
];

pub(crate) fn options() -> Vec<PermissionOption> {
    ANSWERS.map(|(id, name, kind, _)| PermissionOption::new(id, name, kind)).into()
}

/// An option that was not offered is a no.
pub(crate) fn answer(option: &str) -> Answer {
    ANSWERS.into_iter().find(|(id, ..)| *id == option).map_or(Answer::Deny, |(.., answer)| answer)
}

pub(crate) fn kind(tool: &str) -> ToolKind {
    match tool {
        "read_file" | "skill_view" | "vault_read" => ToolKind::Read,
        "write_file" | "patch" | "skill_manage" => ToolKind::Edit,
        "terminal" | "process" | "execute_code" => ToolKind::Execute,
        "search_files" | "session_search" | "tool_search" | "vault_search" => ToolKind::Search,
        "web_search" | "web_extract" => ToolKind::Fetch,
        "todo" | "delegate_task" => ToolKind::Think,
        _ => ToolKind::Other,
    }
}

pub(crate) fn title(tool: &str, summary: &str) -> String {
    format!("{tool} {}", text::preview(summary, 200)).trim_end().to_owned()
}

/// The text of an approval is the call's summary and then, if it has one, its diff.
pub(crate) fn split_action<'a>(tool: &str, action: &'a str) -> (&'a str, Option<&'a str>) {
    match action.find("\n--- ").filter(|_| Mode::EDITING_TOOLS.contains(&tool)) {
        Some(end) => (&action[..end], Some(&action[end + 1..])),
        None => (action, None),
    }
}

/// The editor's own view of each changed place where that is possible, and otherwise the diff as text.
pub(crate) fn changes(
    tool: &str,
    summary: &str,
    diff: &str,
    cwd: &Path,
) -> (Vec<ToolCallContent>, Vec<ToolCallLocation>) {
    let Some(hunks) = hunks(diff).filter(|_| Mode::EDITING_TOOLS.contains(&tool)) else {
        return (vec![fenced("diff", diff).into()], Vec::new());
    };
    // A diff drops the first slash of a path outside the working folder, and the summary keeps it.
    let listed = format!(", {summary}, ");
    let locate = |file: &str| match listed.contains(&format!(", /{file}, ")) {
        true => PathBuf::from(format!("/{file}")),
        false => cwd.join(file),
    };
    let shown = hunks.into_iter().map(|hunk| {
        let path = locate(&hunk.file);
        let content = ToolCallContent::from(Diff::new(path.clone(), hunk.new).old_text(hunk.old));
        (content, ToolCallLocation::new(path).line(hunk.line))
    });
    shown.unzip()
}
