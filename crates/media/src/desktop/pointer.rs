//! Moves, clicks, drags and scrolls.

use std::fmt;
use std::time::Duration;

use schemars::JsonSchema;
use serde::Deserialize;
use x11rb::protocol::xproto::{
    BUTTON_PRESS_EVENT, BUTTON_RELEASE_EVENT, ConnectionExt as _, MOTION_NOTIFY_EVENT,
};

use super::display::{Display, Fault};

/// Programs know a drag by the motion between its ends.
const DRAG_STEPS: i32 = 12;
const BEAT: Duration = Duration::from_millis(15);

#[derive(Clone, Copy, PartialEq)]
pub(super) struct Place(pub i16, pub i16);

/// The values are X11's numbers of buttons, as are those of [`Direction`].
#[derive(Debug, Clone, Copy, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[schemars(description = "For click and drag; default left")]
pub(super) enum Button {
    Left = 1,
    Middle = 2,
    Right = 3,
}

#[derive(Debug, Clone, Copy, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub(super) enum Direction {
    Up = 4,
    Down = 5,
    Left = 6,
    Right = 7,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Gesture {
    Move { to: Place },
    Click { at: Place, button: Button, times: u8 },
    Drag { from: Place, to: Place, button: Button },
    Scroll { at: Option<Place>, direction: Direction, ticks: u8 },
}

impl Gesture {
    pub fn placed(self, place: impl Fn(Place) -> Result<Place, Fault>) -> Result<Self, Fault> {
        Ok(match self {
            Gesture::Move { to } => Gesture::Move { to: place(to)? },
            Gesture::Click { at, button, times } => Gesture::Click { at: place(at)?, button, times },
            Gesture::Drag { from, to, button } => {
                Gesture::Drag { from: place(from)?, to: place(to)?, button }
            }
            Gesture::Scroll { at, direction, ticks } => {
                Gesture::Scroll { at: at.map(place).transpose()?, direction, ticks }
            }
        })
    }
}

pub(super) fn perform(display: &Display, gesture: &Gesture) -> Result<(), Fault> {
    let go = |Place(x, y)| display.input(MOTION_NOTIFY_EVENT, 0, (x, y)).and_then(|()| display.pause(BEAT));
    // A left-handed user's mouse has its buttons swapped, and so has ours.
    let order = display.x.get_pointer_mapping()?.reply()?.map;
    let physical =
        |meant: u8| (1..=u8::MAX).zip(&order).find(|(_, own)| **own == meant).map_or(meant, |(at, _)| at);
    let send = |kind, button| display.input(kind, physical(button), (0, 0));
    let click = |button, times| {
        (0..times).try_for_each(|_| {
            send(BUTTON_PRESS_EVENT, button)?;
            send(BUTTON_RELEASE_EVENT, button)?;
            display.pause(BEAT)
        })
    };
    match *gesture {
        Gesture::Move { to } => go(to),
        Gesture::Click { at, button, times } => go(at).and_then(|()| click(button as u8, times)),
        Gesture::Scroll { at, direction, ticks } => {
            at.map_or(Ok(()), go).and_then(|()| click(direction as u8, ticks))
        }
        Gesture::Drag { from, to, button } => {
            go(from)?;
            send(BUTTON_PRESS_EVENT, button as u8)?;
            let between = |from: i16, to: i16, step| from + (i32::from(to - from) * step / DRAG_STEPS) as i16;
            let moved = (0..=DRAG_STEPS)
                .try_for_each(|step| go(Place(between(from.0, to.0, step), between(from.1, to.1, step))));
            send(BUTTON_RELEASE_EVENT, button as u8).and(moved)
        }
    }
}

impl fmt::Display for Place {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "[{}, {}]", self.0, self.1)
    }
}

impl fmt::Display for Gesture {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let words = match self {
            Gesture::Move { to } => format!("move to {to}"),
            Gesture::Click { at, button, times: 1 } => format!("{button:?} click at {at}"),
            Gesture::Click { at, button, times } => format!("{button:?} click {times} times at {at}"),
            Gesture::Drag { from, to, button } => format!("{button:?} drag from {from} to {to}"),
            Gesture::Scroll { at: Some(at), direction, ticks } => {
                format!("scroll {direction:?} by {ticks} at {at}")
            }
            Gesture::Scroll { at: None, direction, ticks } => format!("scroll {direction:?} by {ticks}"),
        };
        out.write_str(&words.to_lowercase())
    }
}
