//! For formats whose reply is a list of blocks. Signed reasoning must go back at its place among the
//! others, so a reply's echo records their order, without a second copy of the text.

use std::ops::Range;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use talaria_protocol::{ModelError, Progress, Reply, ToolCall, Watch};

use super::{Author, never_blank};

const MAX_BLOCKS: usize = 2000;

/// A block as it was received.
pub(crate) enum Block {
    /// `echo` is the block as it must go back, if it must.
    Reasoning {
        text: String,
        echo: Option<Value>,
    },
    Text {
        text: String,
        phase: Option<String>,
    },
    Call(ToolCall),
}

/// A block as it is sent back.
pub(crate) enum Part<'a> {
    Reasoning(Value),
    Text { text: &'a str, phase: Option<String> },
    Call(&'a ToolCall),
}

/// A block as it is stored.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Place {
    Reasoning(Value),
    Text { bytes: Range<usize>, phase: Option<String> },
    Call,
}

/// Shows a reply as it comes. Blocks can come out of order or whole, so it is put right at the end.
pub(crate) struct Screen<'a> {
    watch: Watch<'a>,
    shown: String,
}

impl<'a> Screen<'a> {
    pub fn new(watch: Watch<'a>) -> Self {
        Self { watch, shown: String::new() }
    }

    pub fn has_text(&self) -> bool {
        !self.shown.is_empty()
    }

    pub fn text(&mut self, text: &str) {
        if !text.is_empty() {
            self.shown.push_str(text);
            (self.watch)(Progress::Text(text.to_owned()));
        }
    }

    pub fn thinking(&self, text: &str) {
        if !text.is_empty() {
            (self.watch)(Progress::Thinking(text.to_owned()));
        }
    }

    pub fn settle(self, whole: &str) {
        catch_up(&self.shown, whole, self.watch);
    }
}

/// Makes what the watcher has been `shown` equal to the `whole` text.
pub(crate) fn catch_up(shown: &str, whole: &str, watch: Watch<'_>) {
    let rest = whole.strip_prefix(shown).unwrap_or_else(|| {
        watch(Progress::Restart);
        whole
    });
    if !rest.is_empty() {
        watch(Progress::Text(rest.to_owned()));
    }
}

/// Refuses a block that follows `count` others, if that is too many.
pub(crate) fn too_many_blocks(model: &str, count: usize) -> Result<(), ModelError> {
    if count < MAX_BLOCKS {
        return Ok(());
    }
    Err(ModelError::permanent(format!(
        "{model} sent more than {MAX_BLOCKS} blocks in one reply; try again with /retry"
    )))
}

/// `format` names the field of the echo, and `gap` goes between two texts.
pub(crate) fn assemble(format: &str, blocks: impl IntoIterator<Item = Block>, gap: &str) -> Reply {
    let (mut reply, mut layout) = (Reply::default(), Vec::new());
    let append = |whole: &mut String, text: &str| {
        whole.push_str(if whole.is_empty() || text.is_empty() { "" } else { gap });
        whole.push_str(text);
        whole.len() - text.len()..whole.len()
    };
    for block in blocks {
        match block {
            Block::Reasoning { text, echo } => {
                append(&mut reply.reasoning, &text);
                layout.extend(echo.map(Place::Reasoning));
            }
            Block::Text { text, phase } => {
                layout.push(Place::Text { bytes: append(&mut reply.text, &text), phase });
            }
            Block::Call(call) => {
                reply.calls.push(call);
                layout.push(Place::Call);
            }
        }
    }
    let matters = |place: &Place| matches!(place, Place::Reasoning(_) | Place::Text { phase: Some(_), .. });
    reply.echo = layout.iter().any(matters).then(|| json!({ format: layout }));
    reply
}

/// No text is blank, and the last part is a text or a call.
pub(crate) fn parts<'a>(format: &str, reply: &'a Reply, author: Author) -> Vec<Part<'a>> {
    let echo = reply.echo.as_ref().filter(|_| author == Author::Own).and_then(|echo| echo.get(format));
    let layout = echo.and_then(|echo| Vec::<Place>::deserialize(echo).ok()).unwrap_or_default();
    let (mut parts, mut calls, mut placed) = (Vec::new(), reply.calls.iter(), 0);
    for place in layout {
        match place {
            Place::Reasoning(block) => parts.push(Part::Reasoning(block)),
            // The text may have been changed since, and what no longer fits is left for the end.
            Place::Text { bytes, phase } => {
                let gap = reply.text.get(placed..bytes.start).filter(|gap| gap.trim().is_empty());
                if let Some(text) = gap.and(reply.text.get(bytes.clone())) {
                    parts.push(Part::Text { text, phase });
                    placed = bytes.end;
                }
            }
            Place::Call => parts.extend(calls.next().map(Part::Call)),
        }
    }
    parts.push(Part::Text { text: &reply.text[placed..], phase: None });
    parts.extend(calls.map(Part::Call));
    parts.retain(|part| !matches!(part, Part::Text { text, .. } if text.trim().is_empty()));
    while matches!(parts.last(), Some(Part::Reasoning(_))) {
        parts.pop();
    }
    if parts.is_empty() {
        parts.push(Part::Text { text: never_blank(""), phase: None });
    }
    parts
}
