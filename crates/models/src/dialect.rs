//! The ways in which providers that share a wire format still differ.

#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) struct Dialect {
    /// Where the key goes.
    pub auth: Auth,
    /// Chat completions: the output cap is `max_completion_tokens`, not `max_tokens`.
    pub completion_cap: bool,
    /// Chat completions: every assistant message needs a `reasoning_content` that is not empty.
    pub reasoning_content: bool,
    /// Chat completions: every reply's first call needs a thought signature.
    pub thought_signatures: bool,
    /// Chat completions: models that cache only at `cache_control` marks are served here.
    pub cache_marks: bool,
    /// It takes `prompt_cache_key`.
    pub cache_key: bool,
    /// It takes OpenRouter's `provider` and `reasoning` objects.
    pub routing: bool,
    /// It switches thinking with `thinking: {type}`.
    pub thinking_switch: bool,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum Auth {
    /// `x-api-key` for Anthropic Messages, and a bearer token for the rest.
    OfTheFormat,
    Bearer,
    /// Azure's `api-key` header.
    ApiKey,
}

impl Dialect {
    pub const PLAIN: Self = Self {
        auth: Auth::OfTheFormat,
        completion_cap: false,
        reasoning_content: false,
        thought_signatures: false,
        cache_marks: false,
        cache_key: false,
        routing: false,
        thinking_switch: false,
    };
}
