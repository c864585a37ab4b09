//! Tells the model when a failure looks like the sandbox's doing, and what to ask for.
//!
//! The kernel refuses a path without telling the agent, so this goes by the command's last words.

use std::path::PathBuf;

use talaria_protocol::{Access, Bounds, Confinement, Network, text};

/// Characters of a result that the sandbox may take.
pub const MAX_NOTE: usize = 700;

const READ_ONLY: [&str; 2] = ["Read-only file system", "EROFS"];
const DENIED: [&str; 4] = ["Permission denied", "EACCES", "Device or resource busy", "EBUSY"];
/// A hidden folder looks empty.
const MISSING: [&str; 2] = ["No such file", "ENOENT"];
const NO_NETWORK: [&str; 5] = [
    "Could not resolve host",
    "failure in name resolution",
    "Name or service not known",
    "EAI_AGAIN",
    "Network is unreachable",
];
/// Each may cost a trip to another machine.
const MAX_PATHS: usize = 8;

/// Some programs, git among them, say so and succeed all the same.
pub fn could_not_write(output: &str) -> bool {
    [READ_ONLY[0], "Device or resource busy"].iter().any(|phrase| output.contains(phrase))
}

/// `resolve` says where a path in `output` leads.
pub fn hint(output: &str, bounds: &Bounds, resolve: impl Fn(&str) -> Option<PathBuf>) -> Option<String> {
    if bounds.confinement == Confinement::Off {
        return None;
    }
    let says = |text: &str, phrases: &[&str]| phrases.iter().any(|phrase| text.contains(phrase));
    let complaints = output.lines().filter(|line| says(line, &[&READ_ONLY[..], &DENIED, &MISSING].concat()));
    let mut named = complaints.flat_map(|line| paths_in(line).map(move |path| (line, path))).take(MAX_PATHS);
    let of_path = named.find_map(|(line, given)| {
        let path = resolve(given)?;
        let shown = text::preview(&path.to_string_lossy(), 200);
        match bounds.paths.access(&path) {
            Access::Hidden => Some(format!("{shown} is hidden; {}", ask(&format!("read:{shown}")))),
            Access::Read if !says(line, &MISSING) => Some(format!(
                "{shown} is not writable; {}, or the same for its folder; a new folder's name ends in /",
                ask(&format!("write:{shown}"))
            )),
            Access::Read | Access::Write => None,
        }
    });
    of_path.or_else(|| {
        if says(output, &READ_ONLY) {
            Some(format!("that place is not writable; {}", ask("write:PATH")))
        } else if says(output, &NO_NETWORK) && bounds.network != Network::Direct {
            Some(format!("only programs that use $https_proxy can look up a host; {}", ask("network")))
        } else {
            output
                .contains("no new privileges")
                .then(|| "sudo cannot work here; ask the user to run it".to_owned())
        }
    })
}

fn ask(right: &str) -> String {
    format!("to ask the user, add `{right}` to `access`")
}

/// The words of a message that may be paths, the last first. One at the start is the program's own.
fn paths_in(line: &str) -> impl Iterator<Item = &str> {
    let (_, rest) = line.split_once(' ').unwrap_or_default();
    let words = rest.rsplit([' ', ':', ',', '\'', '"', '`', '‘', '’', '(', ')']);
    words.filter(|word| !word.starts_with("//") && (word.contains('/') || word.starts_with('.')))
}
