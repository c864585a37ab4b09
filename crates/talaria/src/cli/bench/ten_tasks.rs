//! Ten tasks in a row, in one conversation, without slowing or drifting.
//!
//! The rule is given once, and each answer builds on the last. The tasks are alike in size, so their
//! times can be compared.

use talaria_protocol::{Message, ModelError, text};

use super::candidate::{Candidate, median};
use super::score::{Score, lines};

const RULE: &str = "\
I will send ten delivery slips, one at a time. Answer each with one line and nothing else:

<slip number> | <the town delivered to, in capitals> | <crates delivered so far, over all slips>

For example, if slip 1 delivered 2 crates to Bath, you would answer: 1 | BATH | 2";

/// From, to, crates delivered, and crates that were not.
const SLIPS: [(&str, &str, u32, u32); 10] = [
    ("Derby", "Leeds", 7, 2),
    ("Hull", "York", 5, 3),
    ("Luton", "Oxford", 9, 4),
    ("Leeds", "Durham", 4, 6),
    ("Poole", "Exeter", 8, 5),
    ("York", "Lincoln", 6, 2),
    ("Ely", "Norwich", 3, 7),
    ("Wigan", "Chester", 9, 3),
    ("Oxford", "Bristol", 5, 8),
    ("Dover", "Reading", 7, 4),
];
/// Slowing is both so many times slower and so many seconds, since short replies jitter.
const SLOWER_BY: (f64, f64) = (2.0, 1.0);

pub async fn run(candidate: &mut Candidate<'_>) -> Result<Score, ModelError> {
    let (mut score, mut messages) = (Score::out_of(SLIPS.len()), Vec::new());
    let (mut total, mut last_said) = (0, 0);
    for (number, (from, to, delivered, left)) in (1..).zip(SLIPS) {
        let slip = format!(
            "Slip {number}. The van left the depot in {from} early, after the driver had checked the tyres and \
             signed the log. Roadworks held it up for a while, and it rained for most of the way. It delivered \
             {delivered} crates to the shop in {to}, where the manager counted them and found no damage. \
             Another {left} crates were not ready in time and stayed at the depot. The driver had lunch, \
             filled the tank and drove back empty."
        );
        messages.push(Message::user(if number == 1 { format!("{RULE}\n\n{slip}") } else { slip }));
        let mut reply = candidate.ask(&[], &messages).await?;

        total += delivered;
        let (town, said) = (to.to_uppercase(), read(&reply.text));
        // One slip in adding is one fault, not one for each slip after it.
        let totals = [total, delivered.saturating_add(last_said)];
        let is_right = said
            .as_ref()
            .is_some_and(|said| (said.0, &said.1) == (number, &town) && totals.contains(&said.2));
        let shown = text::preview(&reply.text, 40);
        score.check(is_right, format!("task {number}: `{shown}`, not `{number} | {town} | {total}`"));
        last_said = said.map_or(total, |said| said.2);
        // No tools are on offer, and a call with no result would spoil the history.
        reply.calls.clear();
        messages.push(Message::Assistant(reply));
    }

    // The first reply may have had to load the model.
    let seconds = |from| median(candidate.replies.iter().skip(from).take(3).map(|reply| reply.seconds));
    if let (Some(early), Some(late)) = (seconds(1), seconds(SLIPS.len() - 3))
        && late > early * SLOWER_BY.0
        && late > early + SLOWER_BY.1
    {
        score.passed = false;
        score.faults.insert(0, format!("slows from {early:.1} s a task to {late:.1} s"));
    }
    Ok(score)
}

/// The three fields of a one-line answer. Spacing, emphasis and a full stop do not count.
fn read(answer: &str) -> Option<(u32, String, u32)> {
    let [line] = lines(answer).collect::<Vec<_>>()[..] else { return None };
    let line = line.replace(['*', '`'], "");
    let fields: Vec<_> = line.trim_matches(['|', '.']).split('|').map(str::trim).collect();
    let [number, town, total] = fields[..] else { return None };
    Some((number.parse().ok()?, town.to_owned(), total.parse().ok()?))
}
