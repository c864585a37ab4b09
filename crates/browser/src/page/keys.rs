//! Keys as the model writes them, such as `Enter` or `Control+a`.

use serde_json::{Value, json};
use talaria_protocol::Deed;

const ALT: u8 = 1;
const CONTROL: u8 = 2;
const META: u8 = 4;
const SHIFT: u8 = 8;
/// With their codes, and their other names.
const NAMED: &[(&str, u32, &str)] = &[
    ("Backspace", 8, ""),
    ("Tab", 9, ""),
    ("Enter", 13, "return"),
    ("Escape", 27, "esc"),
    ("Space", 32, " "),
    ("PageUp", 33, ""),
    ("PageDown", 34, ""),
    ("End", 35, ""),
    ("Home", 36, ""),
    ("ArrowLeft", 37, "left"),
    ("ArrowUp", 38, "up"),
    ("ArrowRight", 39, "right"),
    ("ArrowDown", 40, "down"),
    ("Insert", 45, ""),
    ("Delete", 46, "del"),
];

#[derive(Default)]
pub(crate) struct Keystroke {
    key: String,
    code: String,
    number: u32,
    text: String,
    modifiers: u8,
}

impl Keystroke {
    pub fn parse(written: &str) -> Option<Self> {
        let (mut rest, mut modifiers) = (written, 0);
        while let Some((modifier, after)) = rest.split_once('+').filter(|(before, _)| !before.is_empty()) {
            modifiers |= match modifier.trim().to_lowercase().as_str() {
                "alt" | "option" => ALT,
                "control" | "ctrl" => CONTROL,
                "meta" | "cmd" | "command" => META,
                "shift" => SHIFT,
                _ => return None,
            };
            rest = after;
        }
        let mut stroke = Self::named(rest).or_else(|| Self::character(rest, modifiers & SHIFT != 0))?;
        if modifiers & !SHIFT != 0 {
            stroke.text.clear();
        }
        Some(Self { modifiers, ..stroke })
    }

    fn named(written: &str) -> Option<Self> {
        let is_it = |name: &str| !name.is_empty() && name.eq_ignore_ascii_case(written);
        let listed = NAMED.iter().find(|(name, _, other)| is_it(name) || is_it(other));
        let function = || (1..=12).map(|n| (format!("F{n}"), 111 + n)).find(|(name, _)| is_it(name));
        let (code, number) =
            listed.map(|(name, number, _)| ((*name).to_owned(), *number)).or_else(function)?;
        let (key, text) = match code.as_str() {
            "Space" => (" ", " "),
            "Enter" => ("Enter", "\r"),
            other => (other, ""),
        };
        Some(Self { key: key.to_owned(), text: text.to_owned(), code, number, modifiers: 0 })
    }

    fn character(written: &str, shifted: bool) -> Option<Self> {
        let only = written.parse::<char>().ok().filter(|only| !only.is_control())?;
        let upper = only.to_ascii_uppercase();
        let (code, number) = match upper {
            'A'..='Z' => (format!("Key{upper}"), upper.into()),
            '0'..='9' => (format!("Digit{upper}"), upper.into()),
            _ => (String::new(), 0),
        };
        let key = if shifted { upper } else { only }.to_string();
        Some(Self { text: key.clone(), key, code, number, modifiers: 0 })
    }

    /// Letters can spell anything, and the clipboard may hold anything.
    pub fn deed(&self) -> Deed {
        match self.code.as_str() {
            "KeyV" | "Insert" if self.modifiers != 0 && self.text.is_empty() => Deed::Upload,
            "KeyA" if self.modifiers == CONTROL => Deed::Press,
            _ if Self::named(&self.key).is_some() => Deed::Press,
            _ => Deed::Tell,
        }
    }

    /// Down and up.
    pub fn events(&self) -> [Value; 2] {
        let event = |kind: &str, text: &str| {
            json!({
                "type": kind, "key": self.key, "code": self.code, "text": text,
                "windowsVirtualKeyCode": self.number, "modifiers": self.modifiers,
            })
        };
        [event(if self.text.is_empty() { "rawKeyDown" } else { "keyDown" }, &self.text), event("keyUp", "")]
    }
}
