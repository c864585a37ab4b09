//! Approvals, the model's own questions and proposals: with buttons, and with words that do the same.
//!
//! Invariant: a button answers only the question that it stands under, and only an owner approves.

use talaria_protocol::text::fenced;
use talaria_protocol::{Answer, EventKind, JournalError, Op, Question, text};

use super::{Chat, Done, Line};
use crate::adapter::Button;
use crate::inbox::Arrival;
use crate::outbox::Reply;
use crate::pairing::fingerprint;
use crate::render::literal;

/// Each with its button's label and the line that it leaves.
const APPROVALS: [(Answer, &str, &str); 4] = [
    (Answer::Once, "Approve", "Approved"),
    (Answer::Session, "For this session", "Approved for this session"),
    (Answer::Always, "Always", "Approved for always"),
    (Answer::Deny, "Deny", "Denied"),
];
const MAX_CHOICE_BUTTONS: usize = 5;

/// The question that is open.
pub(super) struct Asked {
    call: String,
    question: Question,
    /// The key of its message.
    key: String,
    /// What arrived before this was not written in answer to it.
    pub at_ms: i64,
}

impl Chat<'_> {
    pub(super) async fn ask(&mut self, call: String, question: Question) -> Done {
        let key = format!(
            "{}:{}",
            self.answer_key()?,
            fingerprint(&format!("{call} {}", serde_json::json!(question)))
        );
        let link = self.open()?;
        link.typing.abort_all();
        if link.question.as_ref().is_some_and(|open| open.key == key) {
            return Ok(());
        }
        let (text, labels): (String, Vec<&str>) = match &question {
            Question::Approval { tool, action, reason, grants } => {
                let grants: Vec<_> =
                    grants.iter().map(|grant| literal(&text::preview(&grant.to_string(), 300))).collect();
                let text = format!(
                    "May **{}** do this? The call {}.\n\n{}\n\nAnswer /approve or /deny. With `/approve session` or \
                     `/approve always`, you allow {}.",
                    literal(tool),
                    literal(reason),
                    fenced("", action),
                    grants.join(" and ")
                );
                (text, APPROVALS.iter().map(|(_, label, _)| *label).collect())
            }
            Question::Clarify { text, choices } => {
                let listed: String = (1..)
                    .zip(choices)
                    .map(|(number, choice)| format!("\n{number}. {}", literal(choice)))
                    .collect();
                (
                    format!("{text}\n{listed}"),
                    choices.iter().take(MAX_CHOICE_BUTTONS).map(String::as_str).collect(),
                )
            }
        };
        let button = |(index, label): (usize, &&str)| Button {
            label: text::preview(label, 60),
            data: format!("q:{}:{index}", fingerprint(&key)),
        };
        let buttons = labels.iter().enumerate().map(button).collect();
        // Kept, so that a restart neither voids an answer nor makes an earlier "yes" into one.
        let first_put = self.state.asked.take().filter(|(asked, _)| *asked == key);
        let at_ms = first_put.map_or_else(|| self.gateway.now_ms(), |(_, at_ms)| at_ms);
        self.state.asked = Some((key.clone(), at_ms));
        self.save(&[])?;
        self.post(Reply { buttons, ..self.reply(key.clone(), &text) }).await?;
        self.open()?.question = Some(Asked { call, question, key, at_ms });
        Ok(())
    }

    /// Takes the buttons off the open question, if it is that of `call`.
    pub(super) async fn close_question(&mut self, call: Option<&str>, answer: Option<&Answer>) -> Done {
        let Some(asked) = self.open()?.question.take_if(|asked| call.is_none_or(|call| call == asked.call))
        else {
            return Ok(());
        };
        // A link that was let go leaves its question open for the next one.
        if call.is_none() && self.open()?.link.ops.is_closed() {
            return Ok(());
        }
        let outcome = match (answer, APPROVALS.iter().find(|(own, ..)| Some(own) == answer)) {
            (Some(Answer::Text { text }), _) => format!("Answered: {}", text::preview(text, 60)),
            (_, Some((.., outcome))) => (*outcome).to_owned(),
            (_, None) => "No longer open".to_owned(),
        };
        self.gateway.ground.outbox.settle(&asked.key, &outcome).await.map_err(JournalError)?;
        if answer.is_some() { self.type_on() } else { Ok(()) }
    }

    pub(super) fn question(&self) -> Option<&Asked> {
        self.link.as_ref()?.question.as_ref()
    }

    /// What a message means as an answer to the open question, if it is one.
    pub(super) fn typed_answer(&self, arrival: &Arrival, text: &str) -> Option<Answer> {
        let (asked, line) = (self.question().filter(|asked| asked.at_ms <= arrival.at_ms)?, Line::of(text));
        let words = match (&asked.question, line) {
            (Question::Clarify { choices, .. }, None) => {
                let chosen =
                    text.trim().parse::<usize>().ok().and_then(|number| choices.get(number.checked_sub(1)?));
                return Some(Answer::Text { text: chosen.map_or(text.trim(), String::as_str).to_owned() });
            }
            (Question::Clarify { .. }, _) => return None,
            (Question::Approval { .. }, Some(line)) => format!("{} {}", line.name, line.argument),
            (Question::Approval { .. }, None) => text.to_owned(),
        };
        let answer = match words.trim().trim_end_matches(['.', '!', '。', '！']).to_lowercase().as_str() {
            "approve" | "approve once" | "yes" | "y" | "是" | "好" => Answer::Once,
            "approve session" => Answer::Session,
            "approve always" => Answer::Always,
            "deny" | "no" | "n" | "否" | "不" => Answer::Deny,
            _ => return None,
        };
        self.is_owner().then_some(answer)
    }

    /// Whether an `/approve` or `/deny` that names nothing was written before the open question was put.
    pub(super) fn is_early(&self, arrival: &Arrival, argument: &str) -> bool {
        !argument.contains('-') && self.question().is_some_and(|asked| asked.at_ms > arrival.at_ms)
    }

    pub(super) async fn answer(&mut self, arrival: &Arrival, answer: Answer) -> Done {
        if let Some(call) = self.question().map(|asked| asked.call.clone()) {
            self.begin(arrival)?;
            self.send(Op::Answer { call: call.clone(), answer })?;
            self.show_until(|event| match event {
                EventKind::Answered { call: own, .. } | EventKind::ToolFinished { call: own, .. } => {
                    *own == call
                }
                event => *event == EventKind::Idle,
            })
            .await?;
        }
        self.finish(arrival)
    }

    pub(super) async fn press(&mut self, arrival: &Arrival, data: &str) -> Done {
        let answer = match data.splitn(3, ':').collect::<Vec<_>>()[..] {
            ["d", name @ ("approve" | "deny"), id] => {
                return self.command(arrival, &Line { name: name.to_owned(), argument: id.to_owned() }).await;
            }
            ["q", tag, index] => {
                self.question().filter(|asked| fingerprint(&asked.key) == tag).and_then(|asked| {
                    let index: usize = index.parse().ok()?;
                    match &asked.question {
                        Question::Approval { .. } => {
                            Some(APPROVALS.get(index).filter(|_| self.is_owner())?.0.clone())
                        }
                        Question::Clarify { choices, .. } => {
                            Some(Answer::Text { text: choices.get(index)?.clone() })
                        }
                    }
                })
            }
            _ => None,
        };
        match answer {
            Some(answer) => self.answer(arrival, answer).await,
            None if self.is_owner() => {
                self.conclude(arrival, "That question is not open to you, or no longer.").await
            }
            None => {
                self.conclude(arrival, "Only the owner can approve, and no question of yours is open.").await
            }
        }
    }

    /// A guest's drafts wait for the owner in `/approvals`.
    pub(super) async fn offer_draft(&mut self, id: &str, markdown: &str) -> Done {
        if !self.is_owner() {
            return Ok(());
        }
        let button = |label: &str, name| Button { label: label.to_owned(), data: format!("d:{name}:{id}") };
        let text = format!("{markdown}\n\nAnswer `/approve {id}` or `/deny {id}`.");
        let buttons = vec![button("Approve", "approve"), button("Deny", "deny")];
        self.post(Reply { buttons, ..self.reply(format!("draft:{id}"), &text) }).await
    }

    pub(super) async fn settle_draft(&self, id: &str, is_approved: bool) -> Done {
        let outcome = if is_approved { "Approved" } else { "Denied" };
        self.gateway.ground.outbox.settle(&format!("draft:{id}"), outcome).await.map_err(JournalError)
    }
}
