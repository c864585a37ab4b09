//! Prints for people and for programs. Text from a model or a file never reaches a terminal as control codes.

use std::io::{self, BufRead, IsTerminal, Write};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering};

use anyhow::{Result, ensure};
use talaria_core::Mask;
use talaria_tui::sanitize;
use unicode_width::UnicodeWidthStr;

static READER_HAS_LEFT: AtomicBool = AtomicBool::new(false);
static IS_QUIET: AtomicBool = AtomicBool::new(false);
static MASK: OnceLock<Mask> = OnceLock::new();

/// From now on, none of the home's secrets is printed.
pub fn keep_secret(mask: Mask) {
    MASK.get_or_init(|| mask);
}

fn masked(text: &str) -> std::borrow::Cow<'_, str> {
    MASK.get().map_or(text.into(), |mask| mask.hide_known(text))
}

/// One line to stdout, exactly as it is unless that is a terminal. A reader that has left, such as
/// `head`, has all that it wants: the command goes on, and its own outcome decides the exit code.
pub fn print(text: impl AsRef<str>) -> io::Result<()> {
    let (mut out, text) = (io::stdout().lock(), &*masked(text.as_ref()));
    let written =
        if out.is_terminal() { writeln!(out, "{}", sanitize(text)) } else { writeln!(out, "{text}") };
    match written {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => {
            READER_HAS_LEFT.store(true, Ordering::Relaxed);
            Ok(())
        }
        Err(error) => Err(io::Error::new(error.kind(), format!("cannot write to stdout: {error}"))),
        Ok(()) => Ok(()),
    }
}

/// Whether a command that only prints may as well stop.
pub fn reader_has_left() -> bool {
    READER_HAS_LEFT.load(Ordering::Relaxed)
}

pub fn json(value: &impl serde::Serialize) -> Result<()> {
    Ok(print(serde_json::to_string_pretty(value)?)?)
}

/// Markdown, rendered for a terminal and otherwise as it is.
pub fn markdown(text: &str) -> io::Result<()> {
    match terminal_width() {
        Some(width) => {
            writeln!(io::stdout(), "{}", talaria_tui::render_markdown(text, width, use_color()).trim_end())
        }
        None => print(text),
    }
}

pub fn terminal_width() -> Option<usize> {
    rustix::termios::tcgetwinsize(io::stdout())
        .ok()
        .map(|size| usize::from(size.ws_col))
        .filter(|width| *width > 0)
}

pub fn use_color() -> bool {
    std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty())
}

/// Columns, aligned by their width on screen.
pub fn table<const N: usize>(head: [&str; N], rows: impl IntoIterator<Item = [String; N]>) -> io::Result<()> {
    let rows: Vec<[String; N]> = std::iter::once(head.map(str::to_owned)).chain(rows).collect();
    let widths: [usize; N] =
        std::array::from_fn(|column| rows.iter().map(|row| row[column].width()).max().unwrap_or(0));
    rows.iter().try_for_each(|row| {
        let cells = row
            .iter()
            .zip(widths)
            .map(|(cell, width)| format!("{cell}{}", " ".repeat(width - cell.width() + 2)));
        print(cells.collect::<String>().trim_end())
    })
}

/// While it is, nothing goes to stderr.
pub fn set_quiet(is_quiet: bool) {
    IS_QUIET.store(is_quiet, Ordering::Relaxed);
}

/// One line to stderr; with nobody to read it, nothing is lost.
pub fn note(text: &str) {
    if !IS_QUIET.load(Ordering::Relaxed) {
        let _ = writeln!(io::stderr(), "{}", sanitize(&masked(text)));
    }
}

pub fn warning(text: &str) {
    note(&format!("warning: {text}"));
}

pub fn error(text: &str) {
    note(&format!("error: {text}"));
}

/// Whether the person at the terminal agrees.
pub fn agrees(question: &str, by_default: bool) -> Result<bool> {
    write!(io::stderr(), "{} {} ", sanitize(question), if by_default { "[Y/n]" } else { "[y/N]" })?;
    let line = io::stdin().lock().lines().next().transpose()?;
    Ok(line.is_some_and(|line| match line.trim().to_lowercase().as_str() {
        "" => by_default,
        word => ["y", "yes", "是", "好"].contains(&word),
    }))
}

/// Fails unless `--yes` was given or the person agrees.
pub fn confirm(question: &str, yes: bool) -> Result<()> {
    ensure!(yes || io::stdin().is_terminal(), "nobody can be asked \"{question}\"; add --yes");
    ensure!(yes || agrees(question, false)?, "nothing was deleted");
    Ok(())
}
