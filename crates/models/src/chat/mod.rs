//! The chat-completions wire format.

mod decode;
mod echo;
mod encode;
mod options;

pub(crate) use decode::Chunks;
pub(crate) use encode::{Messages, response_format};

/// The fields of an echo that are this format's.
const ECHOED: [&str; 5] =
    ["reasoning_content", "reasoning_text", "reasoning_opaque", "reasoning_details", "extra_content"];
