//! Reads from an error's words whether the prompt overflowed the window, and how large that is.

/// What a refusal for length is about.
#[derive(Debug, PartialEq)]
pub(crate) enum TooLong {
    /// A shorter conversation cures it.
    Prompt { window: Option<u32> },
    /// The room that was asked for the reply is the trouble.
    OutputCap,
}

const OVERFLOW: &[&str] = &[
    "context_length_exceeded",
    "context length exceeded",
    "context_window_exceeded",
    "maximum context length",
    "exceeds the context window",
    "exceeds the context length",
    "context size has been exceeded",
    "reduce the length of the messages",
    "exceed context limit",
    "context window exceeds limit",
    "prompt is too long",
    "input is too long",
    "exceed_context_size",
    "exceeds the available context size",
    "greater than the context length",
    "context length of only",
    "maximum prompt length",
    "maximum model length",
    "max_model_len",
    "max_prompt_tokens_exceeded",
    "input token count",
    "exceeded model token limit",
    "range of input length",
    "prompt exceeds max length",
    "max tokens allowed",
    "超过最大长度",
    "上下文长度",
];
const OUTPUT_CAP: &[&str] =
    &["available_tokens", "range of max_tokens", "number of output tokens", "max_tokens is too large"];
/// The window is the number that follows one of these.
const BEFORE_WINDOW: &[&str] = &[
    "\"n_ctx\":",
    "n_ctx:",
    "maximum context length is",
    "maximum context length",
    "maximum context length of",
    "available context size (",
    "context length of only",
    "maximum prompt length is",
    "maximum model length of",
    "maximum model length is",
    "too large for model with",
    "max_model_len",
    "tokens allowed",
    "exceeds the limit of",
    "model token limit:",
    "input length should be [1,",
    " > ",
];
/// The reply's share is the number that comes before one of these.
const AFTER_OUTPUT: &[&str] =
    &[" in the output", " in the completion", " for the completion", " output tokens"];
/// Or after one of these.
const BEFORE_OUTPUT: &[&str] = &["is too large:", " + "];
/// A smaller number is something else, or a window that nothing could use.
const LEAST_WINDOW: u32 = 256;

/// `text` is in lower case.
pub(crate) fn read(text: &str) -> Option<TooLong> {
    let mentions = |fragments: &[&str]| fragments.iter().any(|fragment| text.contains(fragment));
    if mentions(OUTPUT_CAP) {
        return Some(TooLong::OutputCap);
    }
    if !mentions(OVERFLOW) {
        return None;
    }
    let window =
        BEFORE_WINDOW.iter().find_map(|lead| after(text, lead).filter(|tokens| *tokens >= LEAST_WINDOW));
    let output = AFTER_OUTPUT.iter().find_map(|tail| before(text, tail));
    let output = output.or_else(|| BEFORE_OUTPUT.iter().find_map(|lead| after(text, lead)));
    // Many servers count the reply's cap too. While that is modest, the prompt is what has grown.
    Some(match window.zip(output) {
        Some((window, output)) if output > window / 2 => TooLong::OutputCap,
        _ => TooLong::Prompt { window },
    })
}

fn in_number(c: char) -> bool {
    c.is_ascii_digit() || c == ','
}

fn after(text: &str, lead: &str) -> Option<u32> {
    text.split(lead).skip(1).find_map(|rest| {
        let rest = rest.trim_start_matches([' ', '(', '=']);
        rest.split(|c| !in_number(c)).next()?.replace(',', "").parse().ok()
    })
}

fn before(text: &str, tail: &str) -> Option<u32> {
    text.split_once(tail)?.0.rsplit(|c| !in_number(c)).next()?.replace(',', "").parse().ok()
}
