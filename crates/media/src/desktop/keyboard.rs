//! Presses keys and types text, whatever the layout.
//!
//! A character that no key has, such as 中, is lent an unused key. A program looks a key up only when it
//! gets to the event, so a loan ends only once the program in front has caught up.

use std::time::Duration;

use x11rb::connection::Connection;
use x11rb::protocol::xproto::{ConnectionExt as _, KEY_PRESS_EVENT, KEY_RELEASE_EVENT, KeyButMask, Keycode};

use super::display::{Display, Fault};
use super::keys::{self, CAPS_LOCK, Keysym, SHIFT};
use super::windows;

const BEAT: Duration = Duration::from_millis(4);
/// The bits of the keyboard's state that say which of several layouts is in use.
const LAYOUT: u16 = 0x6000;

pub(super) fn type_text(display: &Display, text: &str) -> Result<(), Fault> {
    let mut keyboard = Keyboard::new(display)?;
    let state = u16::from(display.x.query_pointer(display.root)?.reply()?.mask);
    let caps_lock = keyboard.find(CAPS_LOCK, 0).filter(|_| state & u16::from(KeyButMask::LOCK) != 0);
    caps_lock.map_or(Ok(()), |key| keyboard.tap(&[key]))?;
    let keysyms: Vec<Keysym> = text.chars().map(keys::of_char).collect();
    let typed = (0..keysyms.len()).try_for_each(|done| {
        let keys = display.pause(BEAT).and_then(|()| keyboard.keys_for(&keysyms[done..]));
        keys.and_then(|keys| keyboard.tap(&keys))
            .map_err(|Fault(cause)| Fault(format!("{cause}; {done} characters were typed")))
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
    let (mut keyboard, mut keys) = (Keyboard::new(display)?, Vec::new());
    for done in 0..keysyms.len() {
        keys.extend(keyboard.keys_for(&keysyms[done..])?);
    }
    keyboard.hold(&keys, meanwhile)
}

struct Keyboard<'a> {
    display: &'a Display,
    /// Each key's keysyms, without and with Shift.
    layout: Vec<(Keycode, [Keysym; 2])>,
    /// Whether that is the layout in use. If not, every character is lent a key.
    is_in_use: bool,
    unused: Vec<Keycode>,
    lent: Vec<(Keycode, Keysym)>,
}

impl<'a> Keyboard<'a> {
    fn new(display: &'a Display) -> Result<Self, Fault> {
        let (first, last) = (display.x.setup().min_keycode, display.x.setup().max_keycode);
        let map =
            display.x.get_keyboard_mapping(first, last.saturating_sub(first).saturating_add(1))?.reply()?;
        let rows = || (first..=last).zip(map.keysyms.chunks(usize::from(map.keysyms_per_keycode).max(1)));
        // Toolkits take the lowest code to mean no key at all.
        let unused = rows().skip(1).filter(|(_, row)| row.iter().all(|keysym| *keysym == x11rb::NO_SYMBOL));
        let state = u16::from(display.x.query_pointer(display.root)?.reply()?.mask);
        Ok(Self {
            display,
            layout: rows()
                .map(|(key, row)| (key, [0, 1].map(|at| row.get(at).copied().unwrap_or_default())))
                .collect(),
            is_in_use: state & LAYOUT == 0,
            unused: unused.map(|(key, _)| key).collect(),
            lent: Vec::new(),
        })
    }

    fn find(&self, keysym: Keysym, level: usize) -> Option<Keycode> {
        self.layout.iter().find(|(_, keysyms)| keysyms[level] == keysym).map(|(key, _)| *key)
    }

    fn on_layout(&self, keysym: Keysym) -> Option<Vec<Keycode>> {
        let shifted = || Some(vec![self.find(SHIFT, 0)?, self.find(keysym, 1)?]);
        let keys = self.find(keysym, 0).map(|key| vec![key]).or_else(shifted);
        keys.filter(|_| self.is_in_use || !keys::is_character(keysym))
    }

    /// The keys that give the first of `coming`. If it needs a loan, the others get theirs with it.
    fn keys_for(&mut self, coming: &[Keysym]) -> Result<Vec<Keycode>, Fault> {
        let Some(&wanted) = coming.first() else { return Ok(Vec::new()) };
        let known = |keyboard: &Self, wanted| {
            let lent = keyboard.lent.iter().find(|(_, keysym)| *keysym == wanted);
            keyboard.on_layout(wanted).or_else(|| lent.map(|(key, _)| vec![*key]))
        };
        if let Some(keys) = known(self, wanted) {
            return Ok(keys);
        }
        if !self.lent.is_empty() && !windows::catch_up(self.display)? {
            return Err(Fault::new("the program has stopped taking input"));
        }
        // All the keys of the last loan are lent again or remembered, so that each is given back.
        let earlier = std::mem::take(&mut self.lent);
        for &keysym in coming {
            let Some(&key) = self.unused.get(self.lent.len()) else { break };
            if known(self, keysym).is_none() {
                self.lent.push((key, keysym));
            }
        }
        let fresh = self.lent.len();
        self.lent.extend(earlier.into_iter().skip(fresh));
        self.lent[..fresh].iter().try_for_each(|(key, keysym)| self.bind(*key, *keysym))?;
        known(self, wanted)
            .ok_or_else(|| Fault::new("the keyboard has no such key, and no unused one to stand for it"))
    }

    fn bind(&self, key: Keycode, keysym: Keysym) -> Result<(), Fault> {
        // With one keysym alone, the server would make a capital into a small letter.
        Ok(self.display.x.change_keyboard_mapping(1, key, 2, &[keysym; 2])?.check()?)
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

impl Drop for Keyboard<'_> {
    fn drop(&mut self) {
        if !self.lent.is_empty() {
            // These fail only if the call was stopped or the display has gone.
            let _ = windows::catch_up(self.display);
            let _ = self.lent.iter().try_for_each(|(key, _)| self.bind(*key, x11rb::NO_SYMBOL));
        }
    }
}
