//! Separates the `<think>` blocks that open a streamed reply from its text.
//!
//! Tags count only before the first visible character, so a reply can talk about them.

const TAGS: &[(&str, &str)] =
    &[("<think>", "</think>"), ("<thinking>", "</thinking>"), ("<thought>", "</thought>")];

#[derive(Default)]
pub(crate) struct ThinkSplitter {
    state: State,
    /// What may yet turn out to be part of a tag.
    held: String,
}

#[derive(Default, Clone, Copy)]
enum State {
    #[default]
    Opening,
    Thinking {
        close: &'static str,
    },
    Text,
}

#[derive(Default)]
pub(crate) struct Split {
    pub thinking: String,
    pub text: String,
}

impl ThinkSplitter {
    pub fn push(&mut self, delta: &str) -> Split {
        self.held.push_str(delta);
        let mut split = Split::default();
        loop {
            match self.state {
                State::Text => {
                    split.text = std::mem::take(&mut self.held);
                    return split;
                }
                State::Opening => {
                    let start = self.held.trim_start();
                    if let Some((rest, close)) =
                        TAGS.iter().find_map(|(open, close)| Some((start.strip_prefix(open)?, close)))
                    {
                        (self.held, self.state) = (rest.to_owned(), State::Thinking { close });
                    } else if TAGS.iter().any(|(open, _)| open.starts_with(start)) {
                        return split;
                    } else {
                        (self.held, self.state) =
                            (self.held.trim_start_matches(['\r', '\n']).to_owned(), State::Text);
                    }
                }
                State::Thinking { close } => match self.held.split_once(close) {
                    Some((thought, rest)) => {
                        split.thinking.push_str(thought);
                        (self.held, self.state) = (rest.to_owned(), State::Opening);
                    }
                    None => {
                        let undecided =
                            self.held.rfind('<').filter(|at| close.starts_with(&self.held[*at..]));
                        split.thinking.extend(self.held.drain(..undecided.unwrap_or(self.held.len())));
                        return split;
                    }
                },
            }
        }
    }

    /// What was still held when the reply ended.
    pub fn finish(&mut self) -> Split {
        let held = std::mem::take(&mut self.held);
        match self.state {
            State::Thinking { .. } => Split { thinking: held, text: String::new() },
            State::Opening | State::Text => {
                Split { thinking: String::new(), text: held.trim_start().to_owned() }
            }
        }
    }
}
