//! What waits for the owner, where every process of the home can see it: open questions and drafts.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use serde_json::json;
use talaria_protocol::{
    Address, Answer, Author, Facts, JournalError, Question, Right, Role, Seq, ToolCall, text,
};

const PREFIX: &str = "pending:";

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Pending {
    pub id: String,
    pub session: String,
    pub at_ms: i64,
    #[serde(flatten)]
    pub matter: Matter,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Matter {
    /// `answer` waits here until the session's process takes it into the journal.
    Question {
        question: Question,
        expires_at_ms: Option<i64>,
        answer: Option<Answer>,
    },
    Draft(Box<Draft>),
}

/// A call that was not run.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Draft {
    pub call: ToolCall,
    #[serde(serialize_with = "text::lossy_path")]
    pub cwd: PathBuf,
    pub tool: String,
    pub action: String,
    /// What would have needed a yes. It completes "This call …", or is empty.
    pub reason: String,
    pub diff: Option<String>,
    /// The paths, hosts and other rights that it was found to need, which applying it must not exceed.
    pub rights: Vec<Right>,
    /// As `Rules::place`, or empty if the call means the same anywhere.
    pub place: String,
    /// The outside text that it was written after, which goes with it into any session.
    pub outside: Option<String>,
    /// The role, chat and author that it is applied for, in whichever session.
    #[serde(default)]
    pub role: Role,
    #[serde(default)]
    pub chat: Option<Address>,
    #[serde(default)]
    pub author: Author,
}

impl Pending {
    /// The same for a call however often it is taken up, and short enough to type.
    pub(crate) fn id_of(session: &str, reply: Seq, index: usize) -> String {
        format!("{}-{reply}-{index}", text::tail(session, 6))
    }

    /// Those that still wait, oldest first.
    pub fn all(facts: &dyn Facts, now_ms: i64) -> Result<Vec<Pending>, JournalError> {
        let stored =
            facts.all(PREFIX)?.into_iter().filter_map(|fact| serde_json::from_value::<Pending>(fact).ok());
        let mut waiting: Vec<_> = stored.filter(|pending| pending.waits(now_ms)).collect();
        waiting.sort_by_key(|pending| pending.at_ms);
        Ok(waiting)
    }

    /// The one whose id is or starts with `name`.
    pub fn find(facts: &dyn Facts, name: &str, now_ms: i64) -> Result<Pending, JournalError> {
        let (name, mut found) = (name.trim().to_lowercase(), Self::all(facts, now_ms)?);
        let exact = found.iter().any(|pending| pending.id == name);
        found.retain(|pending| if exact { pending.id == name } else { pending.id.starts_with(&name) });
        let problem = match found.pop() {
            Some(only) if found.is_empty() => return Ok(only),
            Some(_) => "several things wait; give the id of one".to_owned(),
            None if name.is_empty() => return Err(JournalError("nothing waits for an answer".to_owned())),
            None => format!(
                "nothing waits as `{}`; it may have been answered, or have expired",
                text::preview(&name, 40)
            ),
        };
        Err(JournalError(format!("{problem}. `talaria approvals list` and /approvals show what does")))
    }

    pub fn waits(&self, now_ms: i64) -> bool {
        match &self.matter {
            Matter::Question { expires_at_ms, answer, .. } => {
                answer.is_none() && expires_at_ms.is_none_or(|at| now_ms < at)
            }
            Matter::Draft(_) => true,
        }
    }

    /// The tool, and exactly what it would do.
    pub fn subject(&self) -> (&str, &str) {
        match &self.matter {
            Matter::Question { question: Question::Approval { tool, action, .. }, .. } => (tool, action),
            Matter::Draft(draft) => (&draft.tool, &draft.action),
            Matter::Question { question: Question::Clarify { text, .. }, .. } => ("clarify", text),
        }
    }

    /// Answers a question, unless someone else has meanwhile.
    pub fn answer(&self, facts: &dyn Facts, given: Answer) -> Result<(), JournalError> {
        let mut answered = self.clone();
        match &mut answered.matter {
            Matter::Question { question: Question::Clarify { .. }, .. }
                if !matches!(given, Answer::Text { .. } | Answer::Deny) =>
            {
                let cure = format!("`talaria approvals answer {} TEXT`", self.id);
                return Err(JournalError(format!("that is a question, not an approval; use {cure}")));
            }
            Matter::Question { answer, .. } => *answer = Some(given),
            Matter::Draft(_) => return Err(JournalError("that is a draft; approve or deny it".to_owned())),
        }
        match facts.swap(&key(&self.id), Some(&json!(self)), Some(&json!(answered)), None)? {
            true => Ok(()),
            false => Err(JournalError(format!("{} has just been answered elsewhere", self.id))),
        }
    }

    pub(crate) fn get(facts: &dyn Facts, id: &str) -> Result<Option<Pending>, JournalError> {
        Ok(facts.get(&key(id))?.and_then(|fact| serde_json::from_value(fact).ok()))
    }

    pub fn put(&self, facts: &dyn Facts, alert: Option<&str>) -> Result<(), JournalError> {
        let key = key(&self.id);
        facts.swap(&key, facts.get(&key)?.as_ref(), Some(&json!(self)), alert).map(drop)
    }

    /// Says whether it was this process that took it away.
    pub fn remove(facts: &dyn Facts, id: &str) -> Result<bool, JournalError> {
        let Some(stored) = facts.get(&key(id))? else { return Ok(false) };
        facts.swap(&key(id), Some(&stored), None, None)
    }
}

fn key(id: &str) -> String {
    format!("{PREFIX}{id}")
}
