//! The chat-completions wire format.

mod decode;
mod encode;

pub(crate) use decode::Decoder;
pub(crate) use encode::encode;
