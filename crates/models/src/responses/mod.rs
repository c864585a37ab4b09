//! The Responses wire format, used without state: the server stores nothing, and every item is sent again.

mod decode;
mod encode;

pub(crate) use decode::Events;
pub(crate) use encode::Items;

/// The field of a reply's echo that is this format's.
const ECHO: &str = "responses";
