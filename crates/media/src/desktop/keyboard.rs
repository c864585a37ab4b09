//! Presses keys and types text, whatever the layout.
//!
//! A character that no key has, such as 中, is lent an unused key. A program looks a key up only when it
//! gets to the event, which may be long after the call. So a loan lasts until its key is needed for another,
//! and is noted on the root window, where every later call and process finds it.

use std::time::Duration;

use x11rb::connection::Connection;
use x11rb::protocol::xproto::{
    AtomEnum, ConnectionExt as _, KEY_PRESS_EVENT, KEY_RELEASE_EVENT, KeyButMask, Keycode, PropMode,
};
use x11rb::wrapper::ConnectionExt as _;

use super::display::{Display, Fault};
use super::keys::{self, CAPS_LOCK, Keysym, SHIFT};
use super::windows;

const BEAT: Duration = Duration::from_millis(4);
/// The bits of the keyboard's state that say which of several layouts is in use.
const LAYOUT: u16 = 0x6000;
/// The root window's property that lists the loans, each a key and its keysym.
const LOANS: &str = "_TALARIA_LENT_KEYS";
/// What a program that cannot say when it has caught up gets, before its keys change their meaning.
const BEFORE_RELENDING: Duration = Duration::from_millis(500);

pub(super) fn type_text(display: &Display, text: &str) -> Result<(), Fault> {
    let mut keyboard = Keyboard::new(display)?;
    let caps_lock = keyboard.find(CAPS_LOCK, 0).filter(|_| keyboard.state & u16::from(KeyButMask::LOCK) != 0);
    caps_lock.map_or(Ok(()), |key| keyboard.tap(&[key]))?;
    let keysyms: Vec<Keysym> = text.chars().map(keys::of_char).collect();
    let typed = (0..keysyms.len()).try_for_each(|done| {
        let mut type_next = || {
            display.pause(BEAT)?;
            if keyboard.keys_for(keysyms[done]).is_err() {
                keyboard.lend(&keysyms[done..])?;
            }
            keyboard.tap(&keyboard.keys_for(keysyms[done])?)
        };
        type_next().map_err(|Fault(cause)| Fault(format!("{cause}; {done} characters were typed")))
    });
    typed.and(caps_lock.map_or(Ok(()), |key| keyboard.tap(&[key])))
}

/// Does something with these keys down.
pub(super) fn holding(
    display: &Display,
    keysyms: &[Keysym],
    meanwhile: impl FnOnce() -> Result<(), Fault>,
) -> Result<(), Fault> {
    if keysyms.is_empty() {
        return meanwhile();
    }
    let mut keyboard = Keyboard::new(display)?;
    keyboard.lend(keysyms)?;
    let keys: Vec<_> = keysyms.iter().map(|keysym| keyboard.keys_for(*keysym)).collect::<Result<_, _>>()?;
    keyboard.hold(&keys.concat(), meanwhile)
}

struct Keyboard<'a> {
    display: &'a Display,
    /// Each key's keysyms, without and with Shift.
    layout: Vec<(Keycode, [Keysym; 2])>,
    /// The keys that are no part of the layout, and what each is lent to, if anything.
    spare: Vec<(Keycode, Keysym)>,
    state: u16,
}

impl<'a> Keyboard<'a> {
    fn new(display: &'a Display) -> Result<Self, Fault> {
        let (first, last) = (display.x.setup().min_keycode, display.x.setup().max_keycode);
        let map =
            display.x.get_keyboard_mapping(first, last.saturating_sub(first).saturating_add(1))?.reply()?;
        let loans = display.numbers(display.root, LOANS)?.unwrap_or_default();
        let state = u16::from(display.x.query_pointer(display.root)?.reply()?.mask);
        let mut keyboard = Self { display, layout: Vec::new(), spare: Vec::new(), state };
        let rows = (first..=last).zip(map.keysyms.chunks(usize::from(map.keysyms_per_keycode).max(1)));
        // Toolkits take the lowest code to mean no key at all.
        for (key, row) in rows.skip(1) {
            let keysyms = [0, 1].map(|level| row.get(level).copied().unwrap_or_default());
            // A new layout ends the loans, and leaves their list behind.
            let is_lent = loans.chunks_exact(2).any(|loan| *loan == [key.into(), keysyms[0]]);
            if is_lent || row.iter().all(|keysym| *keysym == x11rb::NO_SYMBOL) {
                keyboard.spare.push((key, keysyms[0]));
            } else {
                keyboard.layout.push((key, keysyms));
            }
        }
        Ok(keyboard)
    }

    fn find(&self, keysym: Keysym, level: usize) -> Option<Keycode> {
        self.layout.iter().find(|(_, keysyms)| keysyms[level] == keysym).map(|(key, _)| *key)
    }

    fn on_layout(&self, keysym: Keysym) -> Option<Vec<Keycode>> {
        let shifted = || Some(vec![self.find(SHIFT, 0)?, self.find(keysym, 1)?]);
        let keys = self.find(keysym, 0).map(|key| vec![key]).or_else(shifted);
        // Only the first of several layouts is known here. Under another, every character is lent a key.
        keys.filter(|_| self.state & LAYOUT == 0 || !keys::is_character(keysym))
    }

    fn keys_for(&self, keysym: Keysym) -> Result<Vec<Keycode>, Fault> {
        let lent = || self.spare.iter().find(|(_, own)| *own == keysym).map(|(key, _)| vec![*key]);
        (self.on_layout(keysym).or_else(lent))
            .ok_or_else(|| Fault::new("the keyboard has no such key, and no unused one to stand for it"))
    }

    /// Lends keys to as many as it can of those that need one, from the first on.
    fn lend(&mut self, coming: &[Keysym]) -> Result<(), Fault> {
        let mut needy = Vec::new();
        for keysym in coming {
            if needy.len() == self.spare.len() {
                break;
            } else if !needy.contains(keysym) && self.on_layout(*keysym).is_none() {
                needy.push(*keysym);
            }
        }
        let mut free: Vec<_> =
            (0..self.spare.len()).filter(|at| !needy.contains(&self.spare[*at].1)).collect();
        free.sort_by_key(|at| self.spare[*at].1 != x11rb::NO_SYMBOL);
        needy.retain(|keysym| self.keys_for(*keysym).is_err());
        if needy.is_empty() {
            return Ok(());
        }
        let ends_loans = free.iter().take(needy.len()).any(|at| self.spare[*at].1 != x11rb::NO_SYMBOL);
        if ends_loans && !windows::catch_up(self.display, BEFORE_RELENDING)? {
            return Err(Fault::new("the program has stopped taking input"));
        }
        let Display { x, root, .. } = self.display;
        for (at, keysym) in free.into_iter().zip(needy) {
            // With one keysym alone, the server would make a capital into a small letter.
            x.change_keyboard_mapping(1, self.spare[at].0, 2, &[keysym; 2])?.check()?;
            self.spare[at].1 = keysym;
        }
        let lent = self.spare.iter().filter(|(_, keysym)| *keysym != x11rb::NO_SYMBOL);
        let loans: Vec<u32> = lent.flat_map(|(key, keysym)| [u32::from(*key), *keysym]).collect();
        let name = self.display.atom(LOANS)?;
        Ok(x.change_property32(PropMode::REPLACE, *root, name, AtomEnum::CARDINAL, &loans)?.check()?)
    }

    fn tap(&self, keys: &[Keycode]) -> Result<(), Fault> {
        self.hold(keys, || Ok(()))
    }

    fn hold(&self, keys: &[Keycode], meanwhile: impl FnOnce() -> Result<(), Fault>) -> Result<(), Fault> {
        let send = |kind, key: &Keycode| self.display.input(kind, *key, (0, 0));
        let done = keys.iter().try_for_each(|key| send(KEY_PRESS_EVENT, key)).and_then(|()| meanwhile());
        let released = keys.iter().rev().try_for_each(|key| send(KEY_RELEASE_EVENT, key));
        done.and(released)
    }
}
