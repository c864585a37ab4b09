//! Hides the secrets that stand within other settings: in an address, or among a program's arguments.

use anyhow::{Result, ensure};
use talaria_core::Mask;

use crate::config::Loaded;
use crate::config::secrets::{HIDDEN, is_reference, names_a_secret, without_credentials};
use crate::rules::keys;

/// A part of an address that is so long, and has a digit, is taken for a key.
const KEY_LENGTH: usize = 20;

pub struct Veil(Mask);

impl Veil {
    pub fn of(loaded: &Loaded) -> Self {
        Self(keys::mask(&loaded.home, loaded))
    }

    /// A value, or a message that may quote one.
    pub fn text(&self, text: &str) -> String {
        let word = |word: &str| match word.trim_end() {
            address if address.contains("://") => without_keys(address) + &word[address.len()..],
            _ => word.to_owned(),
        };
        self.known(&text.split_inclusive(char::is_whitespace).map(word).collect::<String>())
    }

    /// Only what is certain to be a secret, for prose.
    pub fn known(&self, text: &str) -> String {
        self.0.hide(text).into_owned()
    }

    /// Also hides what follows `--token`, `API_KEY=` or `Authorization:`.
    pub fn arguments(&self, arguments: &[String]) -> Vec<String> {
        let shown = |(at, argument): (usize, &String)| {
            let flag = at.checked_sub(1).map(|before| &arguments[before]);
            let follows_a_flag =
                flag.is_some_and(|flag| flag.starts_with('-') && !flag.contains('=') && names_a_secret(flag));
            let mut marks = argument.match_indices(['=', ':']).map(|(at, _)| argument.split_at(at + 1));
            let named =
                marks.find(|(name, _)| !name.contains("://") && names_a_secret(&name[..name.len() - 1]));
            match named {
                _ if is_reference(argument) => argument.clone(),
                _ if follows_a_flag && !argument.starts_with("--") => HIDDEN.to_owned(),
                Some((name, value)) if !is_reference(value.trim()) => format!("{name}{HIDDEN}"),
                _ => self.text(argument),
            }
        };
        arguments.iter().enumerate().map(shown).collect()
    }
}

/// `typed`, with each item that still reads as it was `shown` put back to what it is in `old`.
pub fn restored(typed: &[String], old: &[String], shown: &[String]) -> Result<Vec<String>> {
    let before = |items: &[String], at: usize| at.checked_sub(1).map(|at| items[at].clone());
    let mut hidden: Vec<usize> = (0..old.len()).filter(|at| old[*at] != shown[*at]).collect();
    let restore = |(at, item): (usize, &String)| {
        // What only its flag hides must stay behind that flag, or it would be shown.
        let is_it = |was: &usize| {
            shown[*was] == *item && (item != HIDDEN || before(shown, *was) == before(typed, at))
        };
        match hidden.iter().position(is_it) {
            Some(place) => Ok(old[hidden.remove(place)].clone()),
            None => whole(item).map(str::to_owned),
        }
    };
    typed.iter().enumerate().map(restore).collect()
}

/// Refuses a value in which a hidden part would be written as its stars.
pub fn whole(typed: &str) -> Result<&str> {
    ensure!(
        !typed.contains(HIDDEN) && !Mask::is_in(typed),
        "a part of that value is hidden; to change it, type all of it anew"
    );
    Ok(typed)
}

fn without_keys(address: &str) -> String {
    let address = without_credentials(address);
    let start = address.find("://").map_or(0, |at| at + 3);
    let (host, rest) =
        address.split_at(address[start..].find(['/', '?']).map_or(address.len(), |at| start + at));
    let marks = ['/', '?', '&', '=', '#'];
    let part = |part: &str| match part.trim_end_matches(marks) {
        key if key.len() >= KEY_LENGTH
            && key.contains(|c: char| c.is_ascii_digit())
            && !is_reference(key) =>
        {
            format!("{HIDDEN}{}", &part[key.len()..])
        }
        _ => part.to_owned(),
    };
    format!("{host}{}", rest.split_inclusive(marks).map(part).collect::<String>())
}
