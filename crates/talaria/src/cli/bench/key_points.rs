//! Key points of a long Chinese text: the six decisions in the minutes of a meeting.
//!
//! Each decision replaces a proposal that the text gives first, so skimming yields wrong answers.

use talaria_protocol::{Message, ModelError};

use super::candidate::Candidate;
use super::score::{Score, mentions};

const MINUTES: &str = include_str!("minutes.txt");
const REQUEST: &str = "请用简体中文逐条列出上面这次会议最终作出的各项决定，写明有关的数字、日期、地点和人名，\
                       总共不超过300字。";
/// Twice what is asked for, since models count badly; still too few to copy the text.
const MAX_CHARACTERS: usize = 600;
const MAY_MISS: usize = 1;

struct Decision {
    about: &'static str,
    /// The ways to write what was decided, and what was only proposed.
    decided: &'static [&'static str],
    proposed: &'static [&'static str],
}

const DECISIONS: [Decision; 6] = [
    Decision {
        about: "the budget",
        decided: &["386万", "3860000", "三百八十六万"],
        proposed: &["420万", "4200000", "四百二十万"],
    },
    Decision {
        about: "the closing date",
        decided: &["7月8", "7月08", "07月08", "7/8", "7.8", "07-08", "七月八"],
        proposed: &["6月20", "06月20", "6/20", "6.20", "06-20", "六月二十"],
    },
    Decision { about: "the lending point", decided: &["白鹭"], proposed: &["文化宫"] },
    Decision { about: "who moves the old books", decided: &["沈若兰"], proposed: &["顾明远"] },
    Decision { about: "the machines", decided: &["14", "十四台"], proposed: &["20台", "二十台"] },
    Decision { about: "the loan period", decided: &["75", "七十五"], proposed: &["60天", "六十天"] },
];

pub async fn run(candidate: &mut Candidate<'_>) -> Result<Score, ModelError> {
    let reply = candidate.ask(&[], &[Message::user(format!("{MINUTES}\n{REQUEST}"))]).await?;
    Ok(score(&reply.text))
}

fn score(answer: &str) -> Score {
    let answer = plain(answer);
    let says = |ways: &[&str]| ways.iter().any(|way| mentions(&answer, way));
    let mut score = Score::out_of(DECISIONS.len());
    let mut misleads = false;
    for Decision { about, decided, proposed } in DECISIONS {
        if !says(decided) && says(proposed) {
            misleads = true;
            score.mark(Err(format!("gives a rejected proposal for {about}")));
        } else {
            score.check(says(decided), format!("misses {about}"));
        }
    }
    let length = answer.chars().filter(|c| *c != '\n').count();
    if length > MAX_CHARACTERS {
        score.faults.insert(0, format!("wrote {length} characters where 300 were asked for"));
    }
    score.passed = score.points + MAY_MISS >= score.out_of && !misleads && length <= MAX_CHARACTERS;
    score
}

/// Without spaces, emphasis and thousands' commas, and with full-width digits as ASCII.
fn plain(text: &str) -> String {
    let kept = text.chars().filter(|c| *c == '\n' || !(c.is_whitespace() || matches!(c, '*' | ',')));
    let narrow = |c: char| match c {
        '０'..='９' => char::from_digit(c as u32 - '０' as u32, 10).unwrap_or(c),
        _ => c,
    };
    kept.map(narrow).collect()
}
