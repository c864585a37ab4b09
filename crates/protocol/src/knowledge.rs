//! What the loop needs of memory, skills, precedents and the contract. Each answers only what concerns it.

use std::ops::Range;
use std::sync::Arc;

use async_trait::async_trait;
use serde::{Deserialize, Serialize};

use crate::{Address, Call, CommandHelp, Role, Section, Seq, Trust};

/// Errors are the cause and the cure, for a person.
#[async_trait]
pub trait Knowledge: Send + Sync {
    /// Its part of a new prefix. `small` asks for the short form.
    fn brief(&self, _audience: &Audience, _small: bool) -> Briefing {
        Briefing::default()
    }

    /// The standing rules. They are read at every message, and the prefix is renewed when they change.
    fn contract(&self) -> Result<Option<String>, String> {
        Ok(None)
    }

    /// What the owner wants done when a conversation ends.
    fn closing_routine(&self) -> Option<String> {
        None
    }

    /// What bears on a message that has just arrived, for the model. The turn waits for it.
    async fn recall(&self, _audience: &Audience, _message: &str) -> Result<Option<String>, String> {
        Ok(None)
    }

    fn commands(&self, _audience: &Audience) -> Vec<CommandHelp> {
        Vec::new()
    }

    /// `None` if it has no such command. `name` is in lower case, without the slash.
    fn command(&self, _audience: &Audience, _name: &str, _argument: &str) -> Option<Result<Invoked, String>> {
        None
    }

    /// The call that answers this message of the owner's in the model's place, if there is one.
    fn intercept(&self, _audience: &Audience, _message: &str) -> Option<Call> {
        None
    }

    /// The skills that must be read before `tool` is used, less those in `loaded`. Asked before every call.
    fn required_by(
        &self,
        _audience: &Audience,
        _tool: &str,
        _loaded: &[String],
    ) -> Result<Vec<Lesson>, String> {
        Ok(Vec::new())
    }

    /// Takes back the changes that are filed under these steps of a session, files that under the step
    /// `by`, and says what it did, a line each. With no `by` it only says what it would do.
    fn revert(&self, _session: &str, _steps: Range<Seq>, _by: Option<Seq>) -> Result<Vec<String>, String> {
        Ok(Vec::new())
    }
}

#[derive(Debug, Default)]
pub struct Briefing {
    pub sections: Vec<Section>,
    pub warnings: Vec<String>,
}

/// A skill as the model reads it.
#[derive(Debug, Clone)]
pub struct Lesson {
    pub skill: String,
    pub text: String,
}

pub enum Invoked {
    /// Markdown for the person.
    Report(String),
    /// The command is sent as a message, with these.
    Lessons(Vec<Lesson>),
    /// The command is a turn of this one call.
    Call(Call),
}

/// Whom a session speaks with.
#[derive(Debug, Clone)]
pub struct Audience {
    pub session: String,
    /// Anyone but the owner sees no memory other than the role's, no precedent and no other session.
    pub trust: Trust,
    /// The front door, such as `cli`, `cron` or `telegram`.
    pub door: String,
    pub chat: Option<Address>,
    pub correspondent: Option<crate::Correspondent>,
    pub role: Role,
    /// The names of the session's tools and of their toolsets.
    pub offered: Arc<[String]>,
    /// Whether no cloud model may see the session. That includes an [`Embedder`] that is not local.
    pub local_only: bool,
}

impl Audience {
    /// The owner at the command line.
    pub fn owner(session: String) -> Self {
        let (door, role) = ("cli".to_owned(), Role::default());
        Self {
            session,
            trust: Trust::Owner,
            door,
            chat: None,
            correspondent: None,
            role,
            offered: Arc::default(),
            local_only: false,
        }
    }

    pub fn offers(&self, tool_or_toolset: &str) -> bool {
        self.offered.iter().any(|name| name == tool_or_toolset)
    }
}

/// On whose account a call is made.
#[derive(Debug, Clone)]
pub struct Asker {
    pub audience: Audience,
    /// The session and turn under which its changes are filed: for a review, the turn under review.
    pub filed: (String, Seq),
    pub author: Author,
    /// Whether outside text may be behind the call.
    pub after_outside_text: bool,
    /// The owner's latest messages in this session, oldest first.
    pub said: Arc<Vec<String>>,
    /// The session's system prompt, which says what it was told of its memory.
    pub prompt: Arc<str>,
    /// Whether it is a draft or proposal that the owner has accepted.
    pub accepted: bool,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Author {
    #[default]
    Conversation,
    /// It may make a new skill only if the procedure has recurred, or the owner has asked.
    Review { may_create_skill: bool },
}

/// Turns texts into vectors of length 1, whose dot product says how alike they are in meaning.
#[async_trait]
pub trait Embedder: Send + Sync {
    /// Vectors of different names cannot be compared.
    fn name(&self) -> &str;

    /// Whether texts stay on the owner's machines. If not, it must get none from a local-only session.
    fn is_local(&self) -> bool {
        false
    }

    /// Whether it can answer without a download first.
    fn is_ready(&self) -> bool {
        true
    }

    /// One vector for each text. An error is the cause and the cure.
    async fn embed(&self, texts: &[String]) -> Result<Vec<Vec<f32>>, String>;
}
