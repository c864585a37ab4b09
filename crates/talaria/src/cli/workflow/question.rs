//! A step's question at the terminal. It reads whole lines, so that other steps go on meanwhile, and an answer
//! from elsewhere leaves the terminal as it was.

use std::io::{self, BufRead};

use rustix::termios::{QueueSelector, tcflush};
use talaria_protocol::text::preview;
use talaria_protocol::{Answer, Question};
use talaria_tui::reveal;
use tokio::sync::mpsc;

use crate::cli::output;

const CHOICES: &str =
    "Answer y (once), s (for the rest of this run), a (always), or n. Ctrl-D leaves it for later.";

#[derive(Default)]
pub struct Keyboard(Option<mpsc::UnboundedReceiver<String>>);

impl Keyboard {
    pub fn put(&mut self, question: &Question) {
        // What was typed before the question is no answer to it.
        let _ = tcflush(io::stdin(), QueueSelector::IFlush);
        let lines = self.0.get_or_insert_with(|| {
            let (sender, lines) = mpsc::unbounded_channel();
            std::thread::spawn(move || {
                io::stdin().lock().lines().map_while(Result::ok).try_for_each(|line| sender.send(line))
            });
            lines
        });
        while lines.try_recv().is_ok() {}
        output::note(&match question {
            Question::Approval { tool, action, reason, grants } => {
                let action = reveal(action).replace('\n', "\n  │ ");
                let grants: Vec<_> =
                    grants.iter().map(|grant| preview(&reveal(&grant.to_string()), 200)).collect();
                let (tool, reason, grants) = (reveal(tool), reveal(reason), grants.join(" and "));
                format!(
                    "? Allow {tool}?\n  │ {action}\n  This call {reason}.\n  A yes for longer allows {grants}.\n{CHOICES}"
                )
            }
            Question::Clarify { text, choices } => {
                let listed: String =
                    (1..).zip(choices).map(|(at, choice)| format!("\n  {at}. {choice}")).collect();
                format!("? {text}{listed}")
            }
        });
    }

    /// `None` at the end of input.
    pub async fn answer(&mut self, question: &Question) -> Option<Answer> {
        loop {
            let line = self.0.as_mut()?.recv().await?;
            return Some(match (question, line.trim().to_lowercase().as_str()) {
                (_, "") => continue,
                (Question::Clarify { choices, .. }, word) => {
                    let chosen = word.parse::<usize>().ok().and_then(|at| choices.get(at.checked_sub(1)?));
                    Answer::Text { text: chosen.map_or(line.trim(), String::as_str).to_owned() }
                }
                (_, "y" | "yes" | "是" | "好") => Answer::Once,
                (_, "s" | "session") => Answer::Session,
                (_, "a" | "always") => Answer::Always,
                (_, "n" | "no" | "不" | "否") => Answer::Deny,
                _ => {
                    output::note(CHOICES);
                    continue;
                }
            });
        }
    }
}
