//! Gets the picture on the clipboard from the desktop's own program for that.

use std::process::Stdio;
use std::time::Duration;

use anyhow::{Result, bail};
use tempfile::NamedTempFile;

/// Each prints it as PNG.
const PROGRAMS: [(&str, &[&str]); 3] = [
    ("wl-paste", &["--type", "image/png"]),
    ("xclip", &["-selection", "clipboard", "-target", "image/png", "-out"]),
    ("pngpaste", &["-"]),
];
const PATIENCE: Duration = Duration::from_secs(5);

pub async fn picture() -> Result<NamedTempFile> {
    let mut has_program = false;
    for (program, arguments) in PROGRAMS {
        let (file, mut command) = (NamedTempFile::new()?, tokio::process::Command::new(program));
        command.args(arguments).stdin(Stdio::null()).stdout(file.reopen()?).stderr(Stdio::null());
        let Ok(mut child) = command.kill_on_drop(true).spawn() else { continue };
        has_program = true;
        let has_worked =
            matches!(tokio::time::timeout(PATIENCE, child.wait()).await, Ok(Ok(it)) if it.success());
        if has_worked && file.as_file().metadata()?.len() > 0 {
            return Ok(file);
        }
    }
    if has_program {
        bail!("the clipboard holds no picture, or is another machine's; save it, and use /image PATH");
    }
    bail!("nothing here reads the clipboard; install wl-clipboard, xclip or pngpaste, or use /image PATH")
}
