//! Has the user's own editor write a message.

use std::io;
use std::path::Path;

use crate::Options;

/// What the file holds when the editor has ended well. The terminal must be in its usual modes.
pub async fn write(options: &Options, start: &str) -> Result<String, String> {
    let failed = |error: io::Error| format!("cannot use a file for the editor: {error}");
    // Beside the history, where the agent's commands cannot write words into it.
    let folder = options.history_file.as_deref().and_then(Path::parent).filter(|folder| folder.is_dir());
    let folder = folder.map_or_else(std::env::temp_dir, Path::to_owned);
    let file =
        tempfile::Builder::new().prefix("prompt-").suffix(".md").tempfile_in(folder).map_err(failed)?;
    std::fs::write(&file, start).map_err(failed)?;

    // The editor's name may carry options; the path goes as an argument, never as shell text.
    let editor = &options.editor;
    let mut command = tokio::process::Command::new("sh");
    command.arg("-c").arg(format!("{editor} \"$1\"")).arg("sh").arg(file.path());
    let status = command.status().await.map_err(|error| format!("cannot start `sh`: {error}"))?;
    if !status.success() {
        return Err(format!("the editor `{editor}` failed ({status}); name another in $EDITOR"));
    }
    // By its name, since an editor may save by replacing the file.
    Ok(String::from_utf8_lossy(&std::fs::read(&file).map_err(failed)?).into_owned())
}
