//! What a test makes of a model's answers.

use serde::Serialize;

#[derive(Serialize)]
pub struct Score {
    #[serde(skip)]
    pub passed: bool,
    pub points: usize,
    pub out_of: usize,
    /// What was wrong, each completing "The model …" or naming its task.
    pub faults: Vec<String>,
}

impl Score {
    pub fn out_of(out_of: usize) -> Self {
        Self { passed: false, points: 0, out_of, faults: Vec::new() }
    }

    /// A point or a fault. Full marks pass.
    pub fn mark(&mut self, outcome: Result<(), String>) {
        match outcome {
            Ok(()) => self.points += 1,
            Err(fault) => self.faults.push(fault),
        }
        self.passed = self.points == self.out_of;
    }

    pub fn check(&mut self, holds: bool, fault: impl Into<String>) {
        self.mark(if holds { Ok(()) } else { Err(fault.into()) });
    }
}

/// Whether `word` is in `text`, other than as part of a longer number.
pub fn mentions(text: &str, word: &str) -> bool {
    let digit = |c: char| c.is_ascii_digit();
    text.match_indices(word).any(|(at, _)| {
        let longer_before = word.starts_with(digit) && text[..at].ends_with(digit);
        let longer_after = word.ends_with(digit) && text[at + word.len()..].starts_with(digit);
        !longer_before && !longer_after
    })
}

/// The lines of an answer that say something, trimmed, and without code fences or rules.
pub fn lines(answer: &str) -> impl Iterator<Item = &str> {
    let is_decoration = |line: &str| line.starts_with("```") || line.chars().all(|c| c == '-');
    answer.lines().map(str::trim).filter(move |line| !is_decoration(line))
}
