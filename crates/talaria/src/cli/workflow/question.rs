//! A step's question at the terminal. It reads whole lines, so that other steps go on meanwhile, and an answer
//! from elsewhere leaves the terminal as it was.

use std::io;

use rustix::termios::{QueueSelector, tcflush};
use talaria_protocol::text::preview;
use talaria_protocol::{Answer, Question};
use talaria_tui::reveal;
use tokio::sync::oneshot;

use crate::cli::output;

const CHOICES: &str =
    "Answer y (once), s (for the rest of this run), a (always), or n. Ctrl-D leaves it for later.";

/// The line that is being read. One is read only for a question, so what is typed ahead for the shell is left to it.
#[derive(Default)]
pub struct Keyboard(Option<oneshot::Receiver<Option<String>>>);

impl Keyboard {
    pub fn put(&mut self, question: &Question) {
        // What was typed before the question is no answer to it.
        let _ = tcflush(io::stdin(), QueueSelector::IFlush);
        self.0.take_if(|line| line.try_recv() != Err(oneshot::error::TryRecvError::Empty));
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

    async fn line(&mut self) -> Option<String> {
        let reading = self.0.get_or_insert_with(|| {
            let (sender, line) = oneshot::channel();
            std::thread::spawn(move || sender.send(io::stdin().lines().next().and_then(Result::ok)));
            line
        });
        let line = reading.await;
        self.0 = None;
        line.ok()?
    }

    /// `None` at the end of input.
    pub async fn answer(&mut self, question: &Question) -> Option<Answer> {
        loop {
            let line = self.line().await?;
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
