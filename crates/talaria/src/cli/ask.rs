//! Questions at a terminal. Each returns `None` for Esc, and fails for Ctrl-C.

use std::io::{self, IsTerminal};

use anyhow::{Result, bail};
use inquire::ui::RenderConfig;
use inquire::{InquireError, MultiSelect, Password, PasswordDisplayMode, Select, Text};
use talaria_tui::sanitize;

use super::output;

const PAGE: usize = 12;

pub fn is_possible() -> bool {
    io::stdin().is_terminal() && io::stderr().is_terminal()
}

/// The value of the chosen label. Typing keeps the labels that hold every word typed.
pub fn select<T>(question: &str, mut options: Vec<(String, T)>) -> Result<Option<T>> {
    let chosen = pick(question, options.iter().map(|(label, _)| label.as_str()), None)?;
    Ok(chosen.map(|at| options.swap_remove(at).1))
}

/// One of `names`, or any other text by way of the last line, `other`, which no filter hides.
pub fn select_or_type(question: &str, names: &[String], other: &str) -> Result<Option<String>> {
    let labels = names.iter().map(String::as_str).chain([other]);
    match pick(question, labels, Some(names.len()))? {
        Some(at) if at == names.len() => text(question, ""),
        chosen => Ok(chosen.and_then(|at| names.get(at).cloned())),
    }
}

/// For each label, whether it is ticked afterwards.
pub fn tick(question: &str, options: &[(String, bool)]) -> Result<Option<Vec<bool>>> {
    let labels = options.iter().map(|(label, _)| sanitize(label).replace('\n', " ")).collect();
    let ticked: Vec<usize> = (0..options.len()).filter(|at| options[*at].1).collect();
    let has_words = |typed: &str, _: &String, label: &str, at: usize| {
        label.to_lowercase().contains(&typed.trim().to_lowercase()).then_some(-(at as i64))
    };
    let prompt = MultiSelect::new(question, labels)
        .with_default(&ticked)
        .with_scorer(&has_words)
        .with_formatter(&|chosen| chosen.len().to_string())
        .with_page_size(PAGE)
        .with_help_message("↑↓ move, Space ticks, type to filter, Enter saves, Esc changes nothing")
        .with_render_config(look());
    let chosen = answer(prompt.raw_prompt())?;
    Ok(chosen.map(|chosen| (0..options.len()).map(|at| chosen.iter().any(|one| one.index == at)).collect()))
}

/// `instead` is what a script can do.
pub fn require_terminal(instead: &str) -> Result<()> {
    anyhow::ensure!(is_possible(), "this asks questions, so it needs a terminal\n\nhint: {instead}");
    Ok(())
}

fn pick<'a>(
    question: &str,
    labels: impl Iterator<Item = &'a str>,
    pinned: Option<usize>,
) -> Result<Option<usize>> {
    let score = |typed: &str, _: &String, label: &str, at: usize| {
        let (typed, label) = (typed.to_lowercase(), label.to_lowercase());
        let shown = pinned == Some(at) || typed.split_whitespace().all(|word| label.contains(word));
        // A name that is typed in full comes before the longer ones that hold it.
        shown.then(|| if label == typed { 1 } else { -(at as i64) })
    };
    let labels = labels.map(|label| sanitize(label).replace('\n', " ")).collect();
    let prompt = Select::new(question, labels)
        .with_scorer(&score)
        .with_formatter(&|chosen| chosen.value.split("  ").next().unwrap_or_default().to_owned())
        .with_page_size(PAGE)
        .with_help_message("↑↓ move, type to filter, Enter chooses, Esc goes back")
        .with_render_config(look());
    Ok(answer(prompt.raw_prompt())?.map(|chosen| chosen.index))
}

/// Trimmed, and `None` if that leaves nothing.
pub fn text(question: &str, initial: &str) -> Result<Option<String>> {
    let typed = answer(Text::new(question).with_initial_value(initial).with_render_config(look()).prompt())?;
    Ok(typed.map(|typed| typed.trim().to_owned()).filter(|typed| !typed.is_empty()))
}

/// Read with no echo; it may be empty.
pub fn secret(question: &str) -> Result<Option<String>> {
    let prompt = Password::new(question)
        .without_confirmation()
        .with_formatter(&|typed| if typed.trim().is_empty() { "none" } else { "********" }.to_owned())
        .with_display_mode(PasswordDisplayMode::Hidden)
        .with_help_message("paste it and press Enter; nothing is shown")
        .with_render_config(look());
    answer(prompt.prompt())
}

fn look() -> RenderConfig<'static> {
    if output::use_color() { RenderConfig::default_colored() } else { RenderConfig::empty() }
}

fn answer<T>(outcome: Result<T, InquireError>) -> Result<Option<T>> {
    match outcome {
        Ok(answer) => Ok(Some(answer)),
        Err(InquireError::OperationCanceled) => Ok(None),
        Err(InquireError::OperationInterrupted) => {
            output::note("");
            bail!("interrupted")
        }
        Err(error) => bail!("cannot ask at this terminal: {error}"),
    }
}
