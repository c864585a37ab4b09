//! The names of keys, and the X11 keysyms of keys and characters.

use talaria_protocol::text;

pub(super) type Keysym = u32;

pub(super) const SHIFT: Keysym = 0xffe1;
pub(super) const CAPS_LOCK: Keysym = 0xffe5;
const TAB: Keysym = 0xff09;
const RETURN: Keysym = 0xff0d;
const F1: Keysym = 0xffbe;
const UNICODE: Keysym = 0x0100_0000;
const MAX_KEYS: usize = 6;

const MODIFIERS: &[(&[&str], Keysym)] = &[
    (&["shift"], SHIFT),
    (&["ctrl", "control"], 0xffe3),
    (&["alt", "option"], 0xffe9),
    (&["super", "win", "meta", "cmd", "command"], 0xffeb),
];

const NAMED: &[(&[&str], Keysym)] = &[
    (&["enter", "return"], RETURN),
    (&["tab"], TAB),
    (&["escape", "esc"], 0xff1b),
    (&["space"], 0x20),
    (&["backspace"], 0xff08),
    (&["delete", "del"], 0xffff),
    (&["insert"], 0xff63),
    (&["home"], 0xff50),
    (&["end"], 0xff57),
    (&["pageup", "pgup", "prior"], 0xff55),
    (&["pagedown", "pgdn", "next"], 0xff56),
    (&["left", "arrowleft"], 0xff51),
    (&["up", "arrowup"], 0xff52),
    (&["right", "arrowright"], 0xff53),
    (&["down", "arrowdown"], 0xff54),
    (&["menu"], 0xff67),
    (&["print", "printscreen"], 0xff61),
    (&["plus"], 0x2b),
    (&["minus"], 0x2d),
];

/// Keys that go down in order, and come up in reverse.
#[derive(Clone, PartialEq)]
pub(super) struct Chord {
    pub written: String,
    pub keysyms: Vec<Keysym>,
}

impl Chord {
    /// Such as `ctrl+shift+t`, `Page_Down` or `ctrl++`.
    pub fn parse(written: &str) -> Result<Self, String> {
        let written = written.trim();
        let spelt_out = match written.strip_suffix('+') {
            Some(before) if before.is_empty() || before.ends_with('+') => format!("{before}plus"),
            _ => written.to_owned(),
        };
        Self::of(&spelt_out.split('+').collect::<Vec<_>>(), key, "a character, F1 to F24, ")
    }

    pub fn of_modifiers(names: &[String]) -> Result<Self, String> {
        Self::of(&names.iter().map(String::as_str).collect::<Vec<_>>(), |name| listed(MODIFIERS, name), "")
    }

    fn of(names: &[&str], find: fn(&str) -> Option<Keysym>, others: &str) -> Result<Self, String> {
        if names.len() > MAX_KEYS {
            return Err(format!("at most {MAX_KEYS} keys can be held at once"));
        }
        let names: Vec<String> = names.iter().map(|name| name.trim().to_lowercase()).collect();
        let keysym = |name: &String| {
            find(name).ok_or_else(|| {
                let known = MODIFIERS.iter().chain(NAMED).map(|(names, _)| names[0]);
                let known: Vec<_> = known.filter(|name| find(name).is_some()).collect();
                format!(
                    "there is no key `{}` here; use {others}{}",
                    text::preview(name, 40),
                    known.join(", ")
                )
            })
        };
        Ok(Self { keysyms: names.iter().map(keysym).collect::<Result<_, _>>()?, written: names.join("+") })
    }

    pub fn then(self, last: Self) -> Self {
        let written =
            if self.keysyms.is_empty() { last.written } else { format!("{}+{}", self.written, last.written) };
        Self { written, keysyms: [self.keysyms, last.keysyms].concat() }
    }
}

fn key(name: &str) -> Option<Keysym> {
    let mut chars = name.chars();
    if let (Some(only), None) = (chars.next(), chars.next()) {
        return (!only.is_control()).then(|| of_char(only));
    }
    let number = name.strip_prefix('f').and_then(|number| number.parse::<u32>().ok());
    let function = number.filter(|number| (1..=24).contains(number)).map(|number| F1 + number - 1);
    function.or_else(|| listed(MODIFIERS, name)).or_else(|| listed(NAMED, name))
}

fn listed(table: &[(&[&str], Keysym)], name: &str) -> Option<Keysym> {
    let name = name.replace(['_', '-', ' '], "");
    table.iter().find(|(names, _)| names.contains(&name.as_str())).map(|(_, keysym)| *keysym)
}

pub(super) fn of_char(c: char) -> Keysym {
    match c {
        '\n' => RETURN,
        '\t' => TAB,
        ..='\u{ff}' => c.into(),
        _ => UNICODE + u32::from(c),
    }
}

pub(super) fn is_character(keysym: Keysym) -> bool {
    keysym <= 0xff || keysym >= UNICODE
}
