//! What the loop needs of a language model, in no vendor's format.

use std::any::Any;
use std::sync::{Arc, Mutex, PoisonError};

use async_trait::async_trait;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::Task;

/// A model. Dropping the future of [`Model::reply`] stops the work.
#[async_trait]
pub trait Model: Send + Sync {
    fn info(&self) -> &ModelInfo;

    /// The context window in tokens, as known by now: a fallback or an overflow can change it.
    fn window(&self) -> Option<u32> {
        self.info().context_length
    }

    /// Whether it takes images, as far as is known by now.
    fn sees(&self) -> Option<bool> {
        None
    }

    /// Streams one reply to `watch`, and returns the whole of it.
    async fn reply(&self, request: Request<'_>, watch: Watch<'_>) -> Result<Reply, ModelError>;
}

/// Turns a user's choice into a model, downloading or loading it where that is needed.
#[async_trait]
pub trait Models: Send + Sync {
    async fn open(&self, choice: &ModelChoice, watch: Watch<'_>) -> Result<Arc<dyn Model>, ModelError>;

    /// The same for the session of this id and source, which may be one that a worker serves.
    async fn open_for(
        &self,
        _session: &str,
        _source: &str,
        choice: &ModelChoice,
        watch: Watch<'_>,
    ) -> Result<Arc<dyn Model>, ModelError> {
        self.open(choice, watch).await
    }

    /// The model that is set aside for a task of a session that chose `choice`, if there is one.
    async fn auxiliary(
        &self,
        _task: Task,
        _choice: &ModelChoice,
        _watch: Watch<'_>,
    ) -> Result<Option<Arc<dyn Model>>, ModelError> {
        Ok(None)
    }

    /// The image upright and at a size that models take, or why it cannot be shown to one.
    async fn fit(&self, image: Image) -> Result<(Image, Option<Scaled>), String> {
        Ok((image, None))
    }
}

/// A departure from the configured model.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct ModelChoice {
    pub provider: Option<String>,
    pub model: Option<String>,
    /// Whether no cloud model may see the session. Once set, it holds for good.
    #[serde(default)]
    pub local_only: bool,
    /// Overrides `reasoning_effort` of the chosen model, and not of its fallbacks.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub effort: Option<Effort>,
    /// Overrides its `service_tier` in the same way.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub tier: Option<ServiceTier>,
    /// Lowers the `max_tokens` of whichever model answers.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub max_tokens: Option<std::num::NonZeroU32>,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum ServiceTier {
    Normal,
    Fast,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Effort {
    None,
    Minimal,
    Low,
    Medium,
    High,
    XHigh,
    Max,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct ModelInfo {
    pub provider: String,
    pub name: String,
    /// The context window in tokens, where it is known.
    pub context_length: Option<u32>,
    /// Whether it needs the short prompt and short tool output.
    pub small: bool,
}

/// Everything that a model is shown for one reply.
#[derive(Clone, Copy)]
pub struct Request<'a> {
    pub system: &'a str,
    pub tools: &'a [ToolSchema],
    /// Every call in it is followed by exactly one result.
    pub messages: &'a [Message],
    /// A JSON schema that the reply's text must match.
    pub schema: Option<&'a Value>,
    pub memo: &'a Memo,
}

/// What a model keeps between the requests of one conversation, such as the messages that it has
/// already encoded. Whoever passes the same memo again promises the same model, system prompt and
/// tools, and messages that have only been added to.
#[derive(Default)]
pub struct Memo(Mutex<Option<Box<dyn Any + Send>>>);

impl Memo {
    /// Takes what was kept, or a fresh value.
    pub fn take<T: Any + Default>(&self) -> T {
        let kept = self.0.lock().unwrap_or_else(PoisonError::into_inner).take();
        kept.and_then(|kept| kept.downcast().ok()).map(|kept| *kept).unwrap_or_default()
    }

    pub fn keep<T: Any + Send>(&self, value: T) {
        *self.0.lock().unwrap_or_else(PoisonError::into_inner) = Some(Box::new(value));
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub enum Message {
    /// `stamp` is the local time of sending, or empty.
    User {
        text: String,
        stamp: String,
        images: Vec<Image>,
    },
    Assistant(Reply),
    Tool {
        call: String,
        tool: String,
        content: String,
    },
}

impl Message {
    /// Text alone, with no time.
    pub fn user(text: impl Into<String>) -> Self {
        Message::User { text: text.into(), stamp: String::new(), images: Vec::new() }
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Image {
    /// `image/png`, `image/jpeg`, `image/gif` or `image/webp`.
    pub media_type: String,
    pub base64: Arc<str>,
}

/// Width and height, before and after.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Scaled {
    pub from: (u32, u32),
    pub to: (u32, u32),
}

/// The media type of an image that models take. Its bytes tell; its name does not count.
pub fn image_type(bytes: &[u8]) -> Option<&'static str> {
    Some(match bytes {
        [0x89, b'P', b'N', b'G', ..] => "image/png",
        [0xff, 0xd8, 0xff, ..] => "image/jpeg",
        [b'G', b'I', b'F', b'8', b'7' | b'9', b'a', ..] => "image/gif",
        [b'R', b'I', b'F', b'F', _, _, _, _, b'W', b'E', b'B', b'P', ..] => "image/webp",
        _ => return None,
    })
}

/// The most bytes of an image file that is read to be shown to a model.
pub const MAX_IMAGE_BYTES: usize = 50_000_000;

/// A tool as the model sees it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct ToolSchema {
    pub name: String,
    pub description: String,
    /// A JSON schema of an object, with no `$ref` and one `type` on each property. Every session copies it.
    pub parameters: Arc<Value>,
}

/// One whole reply.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Reply {
    pub text: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub reasoning: String,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub calls: Vec<ToolCall>,
    /// Whether the output cap ended it.
    pub cut_off: bool,
    pub usage: Usage,
    /// Whether the server reported no usage, so that it was worked out from the text.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub estimated: bool,
    /// What it cost in US dollars, where that is known.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cost_usd: Option<f64>,
    pub provider: String,
    pub model: String,
    /// The worker that asked the model, if one did.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub worker: Option<String>,
    /// Fields that this provider wants back with the message, unchanged.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub echo: Option<Value>,
}

impl Reply {
    /// Whether the agent wrote it in the model's place, as when it applies a draft.
    pub fn is_the_agents(&self) -> bool {
        self.provider.is_empty() && self.model.is_empty()
    }
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct ToolCall {
    /// The loop replaces an empty or repeated one.
    pub id: String,
    pub name: String,
    /// As the model wrote them, so not always valid JSON.
    pub arguments: String,
    /// Fields that this provider wants back with the call, unchanged.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub echo: Option<Value>,
}

/// Token counts, as the provider reported them.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Usage {
    /// The whole prompt, with the parts that were read from and written to the cache.
    pub input_tokens: u64,
    pub cached_tokens: u64,
    pub cache_write_tokens: u64,
    pub output_tokens: u64,
}

impl std::ops::AddAssign for Usage {
    fn add_assign(&mut self, other: Usage) {
        self.input_tokens = self.input_tokens.saturating_add(other.input_tokens);
        self.cached_tokens = self.cached_tokens.saturating_add(other.cached_tokens);
        self.cache_write_tokens = self.cache_write_tokens.saturating_add(other.cache_write_tokens);
        self.output_tokens = self.output_tokens.saturating_add(other.output_tokens);
    }
}

/// Receives what a model has to show before it is done.
pub type Watch<'a> = &'a (dyn Fn(Progress) + Send + Sync);

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub enum Progress {
    Text(String),
    Thinking(String),
    /// The attempt failed and another begins: what was streamed so far is void.
    Restart,
    /// A reply was of no use, but has been paid for.
    Discarded(Box<Reply>),
    /// Something that the user should know, such as a retry or a step down to another model.
    Warning(String),
    /// `done` of `total` bytes of `name` have arrived; the last report has them equal.
    Download {
        name: String,
        done: u64,
        total: u64,
    },
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, thiserror::Error)]
#[error("{message}")]
pub struct ModelError {
    pub kind: ModelErrorKind,
    /// The cause and the cure, for a person.
    pub message: String,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum ModelErrorKind {
    /// The same request may succeed later; `wait` is how long the provider asked for.
    Transient { wait: Option<std::time::Duration> },
    /// The request does not fit the context window, which has `window` tokens if the server said so.
    Overflow { window: Option<u32> },
    /// The request's images were refused. A `blind` model takes none at all.
    Images { blind: bool },
    /// No request can succeed until someone acts: the model is retired, the credit gone or the key bad.
    Unusable,
    /// This request cannot succeed, though another may.
    Permanent,
}

impl ModelError {
    pub fn permanent(message: impl Into<String>) -> Self {
        Self { kind: ModelErrorKind::Permanent, message: message.into() }
    }

    pub fn unusable(message: impl Into<String>) -> Self {
        Self { kind: ModelErrorKind::Unusable, message: message.into() }
    }

    pub fn transient(message: impl Into<String>) -> Self {
        Self { kind: ModelErrorKind::Transient { wait: None }, message: message.into() }
    }

    pub fn overflow(message: impl Into<String>) -> Self {
        Self { kind: ModelErrorKind::Overflow { window: None }, message: message.into() }
    }
}
