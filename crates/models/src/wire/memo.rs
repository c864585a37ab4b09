//! Keeps a conversation encoded between its requests, so that step 1,000 costs little more than step 1.
//!
//! It also keeps the concessions that the conversation's server has turned out to need.

use sha2::{Digest, Sha256};
use talaria_protocol::{Message, ModelError, ModelErrorKind, Progress, Reply, Request, Watch};

use super::{Author, Encoder};
use crate::{ApiMode, CacheTtl, Endpoint};

/// A signature can be bound to the history before it, which compaction changes, or to another account.
const REFUSES_ECHOES: &[&str] =
    &["signature", "encrypted", "`thinking`", "thinking block", "reasoning_content", "reasoning_details"];
/// From the chat templates of Gemma, Mistral and their like.
const WANTS_STRICT_TURNS: &[&str] =
    &["must alternate", "successive user", "role 'user' after role 'tool'", "length of 9", "length 9"];

pub(crate) struct Conversation<E> {
    /// Whom it was encoded for.
    identity: String,
    concessions: Concessions,
    encoder: Option<E>,
    messages: usize,
    has_echoed: bool,
}

#[derive(Clone, Copy, Default)]
struct Concessions {
    /// The echoes in this many first messages stay behind.
    unechoed: usize,
    strict_turns: bool,
}

impl<E: Encoder> Conversation<E> {
    /// Takes it out of the request's memo, to which [`Self::keep`] returns it.
    pub fn resume(endpoint: &Endpoint, request: Request<'_>) -> Self {
        let identity = endpoint.identity();
        let kept = request.memo.take::<Option<Self>>().filter(|kept| kept.identity == identity);
        kept.unwrap_or_else(|| Self::new(identity, Concessions::default()))
    }

    pub fn keep(self, request: Request<'_>) {
        request.memo.keep(Some(self));
    }

    fn new(identity: String, concessions: Concessions) -> Self {
        Self { identity, concessions, encoder: None, messages: 0, has_echoed: false }
    }

    pub fn body(&mut self, endpoint: &Endpoint, request: Request<'_>, watch: Watch<'_>) -> String {
        let Concessions { unechoed, strict_turns } = self.concessions;
        let encoder =
            self.encoder.get_or_insert_with(|| E::open(&Setup { endpoint, request, strict_turns, watch }));
        let info = &endpoint.info;
        for (at, message) in request.messages.iter().enumerate().skip(self.messages) {
            let author = match message {
                Message::Assistant(reply)
                    if at >= unechoed && reply.provider == info.provider && reply.model == info.name =>
                {
                    self.has_echoed |= has_echo(reply);
                    Author::Own
                }
                _ => Author::Foreign,
            };
            encoder.push(message, author);
        }
        self.messages = request.messages.len();
        encoder.body(endpoint, request)
    }

    /// The conversation written so as to avoid this refusal, and what the user should know of that.
    pub fn conceding(&self, endpoint: &Endpoint, error: &ModelError) -> Option<(Self, &'static str)> {
        let (said, mut concessions) = (error.message.to_lowercase(), self.concessions);
        let mentions = |words: &[&str]| words.iter().any(|word| said.contains(word));
        let chat = endpoint.mode == ApiMode::ChatCompletions;
        // A template's complaint can come as a server error.
        let news = if chat && !concessions.strict_turns && mentions(WANTS_STRICT_TURNS) {
            concessions.strict_turns = true;
            "takes only turns that alternate; filling the gaps"
        } else if self.has_echoed && error.kind == ModelErrorKind::Permanent && mentions(REFUSES_ECHOES) {
            concessions.unechoed = self.messages;
            "refused its earlier reasoning; going on without it"
        } else {
            return None;
        };
        Some((Self::new(self.identity.clone(), concessions), news))
    }
}

fn has_echo(reply: &Reply) -> bool {
    reply.echo.is_some() || reply.calls.iter().any(|call| call.echo.is_some())
}

/// What an encoder starts from.
pub(crate) struct Setup<'a> {
    pub endpoint: &'a Endpoint,
    pub request: Request<'a>,
    /// Roles must alternate, and call ids be nine letters or digits.
    pub strict_turns: bool,
    watch: Watch<'a>,
}

impl Setup<'_> {
    /// Tells the user of a setting that cannot take effect.
    pub fn unused(&self, setting: &str, why: &str) {
        let (setting, model) = (self.endpoint.setting(setting), &self.endpoint.info.name);
        (self.watch)(Progress::Warning(format!("`{setting}` has no effect on {model}: {why}")));
    }

    /// For a server that needs no cache marks: the key that keeps a conversation on one of its caches.
    /// It is made from how the conversation begins, so a restart finds it again.
    pub fn cache_key(&self) -> Option<String> {
        match self.endpoint.settings.cache_ttl {
            Some(CacheTtl::Off) => return None,
            Some(_) => self.unused("cache_ttl", "its server decides how long a prompt is cached"),
            None => {}
        }
        self.endpoint.dialect.cache_key.then(|| {
            let mut start = Sha256::new_with_prefix(self.request.system);
            if let Some(Message::User { text, stamp, .. }) = self.request.messages.first() {
                start.update(text);
                start.update(stamp);
            }
            format!("{:.32x}", start.finalize())
        })
    }
}
