//! Finds the conversation in a session's rows.
//!
//! When Hermes compacts a session it stores the first messages again, then a summary, then the last messages
//! again. The plan has each message once, and says from where on the model still sees them.

use anyhow::Result;

use super::past::{Past, Standing};

/// The most messages that are sought as copies, before a summary and after it.
const MAX_HEAD: usize = 32;
const MAX_TAIL: usize = 2000;

pub enum Step {
    Message(i64),
    /// The summary in this row stands for all but the last `kept` messages so far. Hermes may have stored none.
    Compacted {
        summary: Option<i64>,
        kept: usize,
    },
    /// The summary in this row is of messages that are in an earlier session.
    Recap(i64),
}

struct Line {
    id: i64,
    standing: Standing,
    has_summary: bool,
    /// `None` if it says nothing else.
    digest: Option<u64>,
}

pub fn plan(past: &Past, rows: &[(i64, Standing)]) -> Result<Vec<Step>> {
    let mut lines = Vec::new();
    for &(id, standing) in rows.iter().filter(|(_, standing)| *standing != Standing::Undone) {
        let message = past.message(id)?;
        let digest = (!message.is_blank()).then(|| message.digest());
        lines.push(Line { id, standing, has_summary: message.summary.is_some(), digest });
    }
    let last_summarised = lines.iter().rposition(|line| line.standing == Standing::Summarised);
    let lacks_summary =
        last_summarised.is_some_and(|last| !lines[last + 1..].iter().any(|line| line.has_summary));
    let (mut steps, mut said, mut copies) = (Vec::new(), Vec::new(), 0);
    for (at, line) in lines.iter().enumerate() {
        // What a summary stands for is here only if rows before it were put aside.
        if line.has_summary && at > 0 && lines[0].standing == Standing::Summarised {
            let head =
                (1..=MAX_HEAD.min(said.len() / 2)).rev().find(|&n| said.ends_with(&said[..n])).unwrap_or(0);
            for _ in 0..head {
                if let Some(Step::Message(_)) = steps.last() {
                    steps.pop();
                    said.pop();
                }
            }
            let next: Vec<u64> = lines[at..].iter().filter_map(|line| line.digest).take(MAX_TAIL).collect();
            copies = (1..=next.len()).rev().find(|&n| said.ends_with(&next[..n])).unwrap_or(0);
            steps.push(Step::Compacted { summary: Some(line.id), kept: copies });
        } else if line.has_summary {
            steps.push(Step::Recap(line.id));
        }
        match line.digest {
            Some(_) if copies > 0 => copies -= 1,
            Some(digest) => {
                steps.push(Step::Message(line.id));
                said.push(digest);
            }
            None => {}
        }
        if lacks_summary && Some(at) == last_summarised {
            steps.push(Step::Compacted { summary: None, kept: 0 });
        }
    }
    Ok(steps)
}
