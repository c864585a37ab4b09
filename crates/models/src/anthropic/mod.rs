//! The Anthropic Messages wire format.

mod decode;
mod encode;
mod options;
mod schema;

pub(crate) use decode::Events;
pub(crate) use encode::Turns;

/// The field of a reply's echo that is this format's.
const ECHO: &str = "anthropic_messages";
