//! Reads the words and files of a message of any type.

use serde_json::Value;

use crate::adapter::Attachment;
use crate::platforms::api::{members, text};

#[derive(Default)]
pub struct Content {
    pub words: String,
    pub files: Vec<Attachment>,
    message: String,
}

impl Content {
    /// `written` is JSON in a string. Each of `mentions` becomes a name, and the bot's is left out.
    pub fn read(message: &str, kind: &str, written: &Value, mentions: &Value, bot: &str) -> Self {
        let body: Value = serde_json::from_str(text(written)).unwrap_or_default();
        let mut content = Self { message: message.into(), ..Self::default() };
        match kind {
            "text" => content.words = text(&body["text"]).into(),
            "post" => {
                // One that is fetched may be wrapped in its language.
                let versions = body.as_object().into_iter().flat_map(|body| body.values());
                let post = [&body].into_iter().chain(versions).find(|post| post["content"].is_array());
                post.into_iter().for_each(|post| content.post(post));
            }
            "interactive" => content.card(&body),
            "image" => content.attach("image", &body["image_key"], "image.jpg", false),
            "audio" => content.attach("file", &body["file_key"], "voice.ogg", true),
            "file" | "media" => {
                content.attach(
                    "file",
                    &body["file_key"],
                    body["file_name"].as_str().unwrap_or("file"),
                    false,
                );
            }
            "location" => {
                let [name, north, east] = ["name", "latitude", "longitude"].map(|key| text(&body[key]));
                content.words = format!("(location: {name} {north}, {east})");
            }
            "system" => {}
            other => content.words = format!("(a message of the type `{other}`, which cannot be read)"),
        }
        // From the last, so that `@_user_1` is not found in `@_user_10`.
        for mention in members(mentions).iter().rev().filter(|mention| !text(&mention["key"]).is_empty()) {
            let name =
                if names(mention, bot) { String::new() } else { format!("@{}", text(&mention["name"])) };
            content.words = content.words.replace(text(&mention["key"]), &name);
        }
        content.words = content.words.replace("@_all", "@all").trim().into();
        content
    }

    fn post(&mut self, post: &Value) {
        self.words += text(&post["title"]);
        for line in members(&post["content"]) {
            self.words.push('\n');
            members(line).iter().for_each(|piece| self.piece(piece));
        }
    }

    fn piece(&mut self, piece: &Value) {
        let words = text(&piece["text"]);
        match text(&piece["tag"]) {
            "a" if piece["href"] != words => self.words += &format!("{words} ({})", text(&piece["href"])),
            "at" => self.words += text(&piece["user_id"]),
            "code_block" => self.words += &format!("```\n{}\n```", words.trim_end()),
            "img" => self.attach("image", &piece["image_key"], "image.jpg", false),
            "media" => self.attach("file", &piece["file_key"], "video.mp4", false),
            _ => self.words += words,
        }
    }

    /// The depth is bounded by that of the JSON parser.
    fn card(&mut self, part: &Value) {
        members(part).iter().for_each(|inner| self.card(inner));
        for (key, inner) in part.as_object().into_iter().flatten() {
            match (key.as_str(), inner) {
                ("content" | "text" | "title", Value::String(words)) => self.words += &format!("{words}\n"),
                ("config" | "behaviors" | "value", _) => {}
                _ => self.card(inner),
            }
        }
    }

    fn attach(&mut self, kind: &str, key: &Value, name: &str, voice: bool) {
        let source = key.as_str().map(|key| format!("{kind} {} {key}", self.message));
        self.files.extend(source.map(|source| Attachment {
            name: name.into(),
            media_type: None,
            source,
            voice,
        }));
    }
}

/// Events give a mention's ids as an object, and fetched messages give one.
pub fn names(mention: &Value, open_id: &str) -> bool {
    mention["id"]["open_id"] == open_id || mention["id"] == open_id
}
