//! The history's pictures, and what takes their place. Finding them takes no walk through the history.

use std::sync::Arc;

use talaria_protocol::{Image, Message, Seq, tokens};

use super::{History, Mark, Role};

impl History {
    /// The first message with images that joined at `seq` or later.
    pub fn first_pictured(&self, seq: Seq) -> Option<(&Message, Role)> {
        self.pictured_since(seq).map(|index| (&self.messages[index], self.marks[index].role))
    }

    /// Puts `words` in place of that message's images. `request` is the entry at which the latest turn began.
    pub fn describe(&mut self, seq: Seq, words: String, request: Seq) {
        let Some(index) = self.pictured_since(seq) else { return };
        let Mark { joined, role, .. } = self.marks[index];
        let Message::User { text, stamp, images } = self.messages[index].clone() else { return };
        if role == Role::Picture {
            return self.replace(index, Message::user(format!("{text}\n\n{words}")));
        }
        // A message of its own, or text in a picture would pass for the person's, in a rule or a retry.
        let text = if text.trim().is_empty() { "[image]".to_owned() } else { text };
        self.replace(index, Message::User { text, stamp, images: Vec::new() });
        let message = Message::user(words);
        let tokens = tokens::of_message(&message);
        self.tokens += tokens;
        self.marks.insert(index + 1, Mark { joined, tokens, role: Role::Picture });
        Arc::make_mut(&mut self.messages).insert(index + 1, message);
        self.pictured.iter_mut().filter(|later| **later > index).for_each(|later| *later += 1);
        self.taken.extend(images.into_iter().map(|image| (joined, image)));
        self.taken.retain(|(joined, _)| *joined >= request);
    }

    /// The images that words have replaced in a person's messages since `seq`.
    pub fn taken_since(&self, seq: Seq) -> impl Iterator<Item = &Image> {
        self.taken.iter().filter(move |(joined, _)| *joined >= seq).map(|(_, image)| image)
    }

    /// What joined at this entry or later has yet to be answered.
    pub fn after_last_reply(&self) -> Seq {
        let reply = self.messages.iter().rposition(|message| matches!(message, Message::Assistant(_)));
        reply.map_or(0, |index| self.marks[index].joined + 1)
    }

    /// If new images of tools make more than `most`: the entry before which they should go, so that about
    /// `kept` stay, and all of the new ones.
    pub fn old_screenshots(&self, most: usize, kept: usize) -> Option<Seq> {
        let newest_first = self.screenshots().rev().flat_map(|index| match &self.messages[index] {
            Message::User { images, .. } => std::iter::repeat_n(self.marks[index].joined, images.len()),
            Message::Assistant(_) | Message::Tool { .. } => std::iter::repeat_n(0, 0),
        });
        let (joined, unseen): (Vec<Seq>, _) = (newest_first.collect(), self.after_last_reply());
        let before = unseen.min(*joined.get(kept.saturating_sub(1))?);
        (joined.len() > most && *joined.first()? >= unseen && *joined.last()? < before).then_some(before)
    }

    pub fn drop_screenshots(&mut self, before: Seq) {
        let old: Vec<_> = self.screenshots().filter(|index| self.marks[*index].joined < before).collect();
        for index in old {
            let note = "[They were dropped to save room. Call the tool again to look again.]";
            if let Some(plain) = without_images(&self.messages[index], note) {
                self.replace(index, plain);
            }
        }
    }

    fn screenshots(&self) -> impl DoubleEndedIterator<Item = usize> {
        self.pictured.iter().copied().filter(|index| self.marks[*index].role == Role::Picture)
    }

    fn pictured_since(&self, seq: Seq) -> Option<usize> {
        self.pictured.iter().copied().find(|index| self.marks[*index].joined >= seq)
    }
}

pub(super) fn has_images(message: &Message) -> bool {
    matches!(message, Message::User { images, .. } if !images.is_empty())
}

pub(super) fn without_images(message: &Message, note: &str) -> Option<Message> {
    let Message::User { text, stamp, .. } = message else { return None };
    let plain =
        || Message::User { text: format!("{text}\n\n{note}"), stamp: stamp.clone(), images: Vec::new() };
    has_images(message).then(plain)
}
