//! An open question, and which answer Enter would give.
//!
//! Invariant: no single key answers, nothing is chosen in advance, and a message that was being
//! typed when the question appeared is never read as its answer.

use talaria_protocol::text::preview;
use talaria_protocol::{Answer, Question, Right};

use crate::blocks::marked;
use crate::line::{Line, Style, reveal};
use crate::wrap::Break;

/// The answers to an approval: what each is called, and what can be typed for it beside its number.
const APPROVALS: [(Answer, &str, &[&str]); 4] = [
    (Answer::Once, "Yes, once", &["y", "yes", "o", "once"]),
    (Answer::Session, "Yes, for the rest of the session", &["s", "session"]),
    (Answer::Always, "Yes, always", &["a", "always"]),
    (Answer::Deny, "No, deny it", &["n", "no", "d", "deny"]),
];

const LONG_ACTION_ROWS: usize = 10;

pub struct Open {
    pub call: String,
    question: Question,
    /// The editor holds a message from before the question.
    pub drafting: bool,
    /// Chosen with Tab or the arrows.
    pub selected: Option<usize>,
}

impl Open {
    pub fn new(call: String, question: Question, drafting: bool) -> Open {
        Open { call, question, drafting, selected: None }
    }

    /// The question in full. It goes to the scrollback, where no length is too much.
    pub fn statement(&self, width: usize) -> Vec<Line> {
        let mark = Line::new("? ", Style::BOLD | Style::YELLOW);
        match &self.question {
            Question::Approval { tool, action, reason, grants } => {
                let mut rows =
                    marked(&mark, &format!("Allow {}?", reveal(tool)), Style::BOLD, width, Break::Words);
                let title = rows.len();
                for line in reveal(action).split('\n') {
                    // Only a real line gets the bar, so a wrapped one cannot pass for two.
                    rows.extend(Line::new(line, Style::CYAN).hang(
                        &Line::new("  │ ", Style::YELLOW),
                        width,
                        Break::Anywhere,
                    ));
                }
                let mut reason = format!("This call {}.", reveal(reason).trim_end_matches('.'));
                let scope = |grant: &Right| match grant {
                    Right::Call(call) if call.starts_with(&format!("{tool} {action} @ ")) => {
                        "exactly this, here".to_owned()
                    }
                    other => reveal(&other.to_string()),
                };
                let scopes: Vec<String> = grants.iter().map(scope).collect();
                reason += &format!("\nA yes for longer allows {}.", scopes.join(" and "));
                if let count @ LONG_ACTION_ROWS.. = rows.len() - title {
                    reason += &format!(
                        "\nThe action takes {count} rows: its start may have scrolled out of sight."
                    );
                }
                rows.extend(marked(
                    &Line::new("  ", Style::PLAIN),
                    &reason,
                    Style::YELLOW,
                    width,
                    Break::Words,
                ));
                rows
            }
            Question::Clarify { text, .. } => marked(&mark, text, Style::BOLD, width, Break::Words),
        }
    }

    /// The choices, in at most `max_rows` rows that include the chosen one.
    pub fn choices(&self, typed: &str, width: usize, max_rows: usize) -> Vec<Line> {
        let chosen = self.chosen(typed);
        let (mut rows, mut focus_end) = (Vec::new(), 0);
        for (index, label) in self.labels().into_iter().enumerate() {
            let (mark, style) =
                if chosen == Some(index) { ("❯", Style::BOLD | Style::CYAN) } else { (" ", Style::PLAIN) };
            let mut label = Line::new(&preview(label, 400), style);
            if let Question::Approval { .. } = self.question {
                label.push(&format!(" ({})", APPROVALS[index].2[0]), Style::DIM);
            }
            rows.extend(label.hang(
                &Line::new(&format!("{mark} {}. ", index + 1), style),
                width,
                Break::Words,
            ));
            if chosen == Some(index) {
                focus_end = rows.len();
            }
        }
        rows.drain(..focus_end.saturating_sub(max_rows));
        rows.truncate(max_rows);
        rows
    }

    pub fn hint(&self, typed: &str) -> &'static str {
        match &self.question {
            _ if self.chosen(typed).is_some() => "Enter confirms · Esc stops the turn",
            _ if self.drafting && self.labels().is_empty() => {
                "Send or clear your message, then type the answer"
            }
            _ if self.drafting => "Tab chooses an answer · Enter sends your message",
            Question::Approval { .. } if !typed.is_empty() => {
                "Enter sends this as a message · Tab chooses an answer"
            }
            Question::Approval { .. } => "y, s, a, n or ↑↓, then Enter · Esc stops the turn",
            Question::Clarify { choices, .. } if choices.is_empty() => {
                "Type your answer · Esc stops the turn"
            }
            Question::Clarify { .. } => "A number, ↑↓ or your own words, then Enter · Esc stops the turn",
        }
    }

    /// Moves the selection down (1) or up (-1), round the ends.
    pub fn select(&mut self, by: isize, typed: &str) {
        let count = self.labels().len();
        let from = self.chosen(typed).unwrap_or(if by > 0 { count.saturating_sub(1) } else { 0 });
        self.selected = (from + count).saturating_add_signed(by).checked_rem(count);
    }

    /// What Enter would answer, if anything.
    pub fn answer(&self, typed: &str) -> Option<Answer> {
        match (&self.question, self.chosen(typed)) {
            (Question::Approval { .. }, chosen) => chosen.map(|index| APPROVALS[index].0.clone()),
            (Question::Clarify { choices, .. }, Some(index)) => {
                Some(Answer::Text { text: choices[index].clone() })
            }
            (Question::Clarify { .. }, None) if self.drafting || typed.trim().is_empty() => None,
            (Question::Clarify { .. }, None) => Some(Answer::Text { text: typed.trim().to_owned() }),
        }
    }

    /// Whether `typed` only names a choice, and so is used up by answering.
    pub fn answer_is_typed(&self, typed: &str) -> bool {
        self.named(typed).is_some()
    }

    fn chosen(&self, typed: &str) -> Option<usize> {
        self.selected.or_else(|| self.named(typed))
    }

    fn named(&self, typed: &str) -> Option<usize> {
        if self.drafting {
            return None;
        }
        let typed = typed.trim();
        let named = match &self.question {
            Question::Approval { .. } => APPROVALS
                .iter()
                .position(|(.., words)| words.iter().any(|word| word.eq_ignore_ascii_case(typed))),
            // Where the choices are themselves numbers, a number means itself.
            Question::Clarify { choices, .. } => {
                choices.iter().position(|choice| !typed.is_empty() && choice == typed)
            }
        };
        named.or_else(|| {
            typed.parse::<usize>().ok()?.checked_sub(1).filter(|index| *index < self.labels().len())
        })
    }

    fn labels(&self) -> Vec<&str> {
        match &self.question {
            Question::Approval { .. } => APPROVALS.iter().map(|(_, label, _)| *label).collect(),
            Question::Clarify { choices, .. } => choices.iter().map(String::as_str).collect(),
        }
    }
}

/// The record of what was answered.
pub fn answered(answer: &Answer, width: usize) -> Vec<Line> {
    let (text, style) = match answer {
        Answer::Once => ("Allowed once", Style::GREEN),
        Answer::Session => ("Allowed for this session", Style::GREEN),
        Answer::Always => ("Allowed from now on, in config.yaml", Style::GREEN),
        Answer::Deny => ("Denied", Style::YELLOW),
        Answer::Text { text } => (text.as_str(), Style::CYAN),
    };
    marked(&Line::new("  → ", style), &preview(text, 2000), style, width, Break::Words)
}
