//! What users say to the bot, and what it sends.

/// A message of the bot's, as it now stands.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Sent {
    pub id: String,
    pub chat: String,
    pub thread: Option<String>,
    /// As it was sent, markup and all.
    pub raw: String,
    /// What people read. On Discord it is `raw`, and on Slack `raw` without its escapes.
    pub text: String,
    /// What `text` was before each edit.
    pub earlier: Vec<String>,
    pub reply_to: Option<String>,
    /// Labels and data.
    pub buttons: Vec<(String, String)>,
    pub file: Option<File>,
    /// Whether the file came as a voice note.
    pub is_voice: bool,
    /// Whether it notified anyone by a mention.
    pub pings: bool,
}

#[derive(Debug, Clone, Default, PartialEq)]
pub struct File {
    pub name: String,
    pub bytes: Vec<u8>,
}

/// What a user says. Without a chat, it is a direct message.
#[derive(Debug, Clone, Default)]
pub struct Said {
    pub user: String,
    pub text: String,
    pub chat: Option<String>,
    pub thread: Option<String>,
    /// Whether the text is put after a mention of the bot.
    pub mention: bool,
    pub reply_to: Option<Sent>,
    pub file: Option<File>,
    /// Whether the file is a voice message.
    pub is_voice: bool,
    pub from_bot: bool,
    /// Whether the call that brings it is signed with another key.
    pub is_forged: bool,
}

impl Sent {
    pub(super) fn replace(&mut self, new: Sent) {
        self.earlier.push(std::mem::replace(&mut self.text, new.text));
        (self.raw, self.buttons, self.pings) = (new.raw, new.buttons, self.pings || new.pings);
    }
}

impl File {
    pub(super) fn is_image(&self) -> bool {
        self.bytes.starts_with(b"\x89PNG") || self.bytes.starts_with(b"\xff\xd8\xff")
    }

    pub(super) fn media_type(&self) -> String {
        mime_guess::from_path(&self.name).first_or_octet_stream().to_string()
    }
}

impl Said {
    pub fn new(user: &str, text: &str) -> Self {
        Self { user: user.into(), text: text.into(), ..Self::default() }
    }

    /// A group or channel. Telegram's have negative ids.
    pub fn in_chat(self, chat: &str) -> Self {
        Self { chat: Some(chat.into()), ..self }
    }

    pub fn in_thread(self, thread: &str) -> Self {
        Self { thread: Some(thread.into()), ..self }
    }

    pub fn mentioning(self) -> Self {
        Self { mention: true, ..self }
    }

    pub fn replying_to(self, message: &Sent) -> Self {
        Self { reply_to: Some(message.clone()), ..self }
    }

    pub fn with_voice(self, bytes: impl Into<Vec<u8>>) -> Self {
        Self { is_voice: true, ..self.with_file("voice.ogg", bytes) }
    }

    pub fn with_file(self, name: &str, bytes: impl Into<Vec<u8>>) -> Self {
        Self { file: Some(File { name: name.into(), bytes: bytes.into() }), ..self }
    }
}
