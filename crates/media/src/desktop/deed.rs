//! The arguments of `computer_use`, checked into one thing to do.

use std::fmt;
use std::time::Duration;

use schemars::JsonSchema;
use serde::Deserialize;
use serde::de::IgnoredAny;

use super::keys::Chord;
use super::pointer::{Button, Direction, Gesture, Place};

const MAX_TEXT: usize = 5000;
const MAX_TICKS: u8 = 50;
const MAX_SECONDS: f64 = 30.0;
const MAX_APP: usize = 300;

/// See and operate the user's desktop: screenshot, mouse and keyboard. Start with `capture`. Each action
/// returns the screen afterwards; check it before the next. Coordinates are pixels of that screenshot.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Arguments {
    action: Verb,
    /// [x, y] to click, move or scroll at
    coordinate: Option<Vec<f64>>,
    /// [x, y] where a drag starts
    from_coordinate: Option<Vec<f64>>,
    /// [x, y] where it ends
    to_coordinate: Option<Vec<f64>>,
    button: Option<Button>,
    /// Keys held during a click, drag or scroll, such as ctrl
    modifiers: Option<Vec<String>>,
    direction: Option<Direction>,
    /// Wheel ticks; default 3
    amount: Option<u8>,
    /// To type, in any language, where the focus is
    text: Option<String>,
    /// One key or combination, such as enter or ctrl+s
    keys: Option<String>,
    /// To wait; default 1
    seconds: Option<f64>,
    /// For focus_app: part of a name or title from list_apps
    app: Option<String>,
    /// false leaves out the screenshot
    pub capture_after: Option<bool>,
    // Hermes' skills pass these. There is one kind of screenshot here, and focusing always raises.
    #[schemars(skip)]
    #[serde(rename = "mode")]
    _mode: Option<IgnoredAny>,
    #[schemars(skip)]
    #[serde(rename = "raise_window")]
    _raise_window: Option<IgnoredAny>,
}

#[derive(Clone, Copy, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum Verb {
    #[serde(alias = "screenshot")]
    Capture,
    #[serde(alias = "left_click")]
    Click,
    DoubleClick,
    TripleClick,
    RightClick,
    MiddleClick,
    #[serde(alias = "mouse_move")]
    Move,
    Drag,
    Scroll,
    Type,
    Key,
    Wait,
    ListApps,
    FocusApp,
}

#[derive(Clone, PartialEq)]
pub(super) enum Deed {
    Capture,
    Point { gesture: Gesture, held: Chord },
    Type(String),
    Keys(Chord),
    Wait(Duration),
    ListApps,
    Focus(String),
}

impl Deed {
    pub fn new(given: Arguments) -> Result<Self, String> {
        let needs = |name: &str| format!("this action needs `{name}`");
        let app = given.app.map(|app| app.trim().to_owned()).filter(|app| !app.is_empty());
        // Input meant for one program must not go to whichever is in front.
        if app.is_some()
            && !matches!(given.action, Verb::FocusApp | Verb::Capture | Verb::ListApps | Verb::Wait)
        {
            return Err(
                "input goes to the window in front; call focus_app first, and leave out `app`".to_owned()
            );
        }
        let at = place("coordinate", given.coordinate)?;
        let button = given.button.unwrap_or(Button::Left);
        let click = |button, times| {
            Ok::<_, String>(Gesture::Click { at: at.ok_or_else(|| needs("coordinate"))?, button, times })
        };
        let gesture = match given.action {
            Verb::Capture => return Ok(Deed::Capture),
            Verb::ListApps => return Ok(Deed::ListApps),
            Verb::FocusApp => {
                return app
                    .filter(|app| app.chars().count() <= MAX_APP)
                    .map(Deed::Focus)
                    .ok_or_else(|| format!("this action needs `app`, of at most {MAX_APP} characters"));
            }
            Verb::Type if at.is_some() => {
                return Err(
                    "text goes where the focus is; click first, and leave out `coordinate`".to_owned()
                );
            }
            Verb::Type => return typing(&given.text.ok_or_else(|| needs("text"))?),
            Verb::Key => {
                return Chord::parse(&given.keys.or(given.text).ok_or_else(|| needs("keys"))?)
                    .and_then(|chord| {
                        Ok(Chord::of_modifiers(&given.modifiers.unwrap_or_default())?.then(chord))
                    })
                    .map(Deed::Keys);
            }
            Verb::Wait => {
                return match given.seconds.unwrap_or(1.0) {
                    seconds @ 0.0..=MAX_SECONDS => Ok(Deed::Wait(Duration::from_secs_f64(seconds))),
                    _ => Err(format!("`seconds` must be from 0 to {MAX_SECONDS}")),
                };
            }
            Verb::Click => click(button, 1)?,
            Verb::DoubleClick => click(button, 2)?,
            Verb::TripleClick => click(button, 3)?,
            Verb::RightClick => click(Button::Right, 1)?,
            Verb::MiddleClick => click(Button::Middle, 1)?,
            Verb::Move => Gesture::Move { to: at.ok_or_else(|| needs("coordinate"))? },
            Verb::Drag => Gesture::Drag {
                from: place("from_coordinate", given.from_coordinate)?
                    .ok_or_else(|| needs("from_coordinate"))?,
                to: place("to_coordinate", given.to_coordinate)?.ok_or_else(|| needs("to_coordinate"))?,
                button,
            },
            Verb::Scroll => Gesture::Scroll {
                at,
                direction: given.direction.ok_or_else(|| needs("direction"))?,
                ticks: Some(given.amount.unwrap_or(3))
                    .filter(|ticks| (1..=MAX_TICKS).contains(ticks))
                    .ok_or_else(|| format!("`amount` must be from 1 to {MAX_TICKS}"))?,
            },
        };
        Ok(Deed::Point { gesture, held: Chord::of_modifiers(&given.modifiers.unwrap_or_default())? })
    }

    pub fn is_input(&self) -> bool {
        !matches!(self, Deed::Capture | Deed::Wait(_) | Deed::ListApps)
    }

    pub fn has_places(&self) -> bool {
        matches!(self, Deed::Point { .. })
    }
}

fn place(name: &str, given: Option<Vec<f64>>) -> Result<Option<Place>, String> {
    match given.as_deref() {
        None | Some([]) => Ok(None),
        Some(&[x, y]) if [x, y].iter().all(|part| (0.0..=f64::from(i16::MAX)).contains(part)) => {
            Ok(Some(Place(x as i16, y as i16)))
        }
        Some(_) => Err(format!("`{name}` must be [x, y], in pixels of the screenshot")),
    }
}

fn typing(text: &str) -> Result<Deed, String> {
    let text = text.replace("\r\n", "\n");
    if !(1..=MAX_TEXT).contains(&text.chars().count()) {
        return Err(format!("`text` must have 1 to {MAX_TEXT} characters; type any more in another call"));
    }
    match text.chars().find(|c| c.is_control() && !matches!(c, '\n' | '\t')) {
        Some(control) => Err(format!("{control:?} cannot be typed; press keys with the action `key`")),
        None => Ok(Deed::Type(text)),
    }
}

/// All that the owner is asked to approve.
impl fmt::Display for Deed {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Deed::Capture => write!(out, "take a screenshot"),
            Deed::Point { gesture, held } if held.keysyms.is_empty() => write!(out, "{gesture}"),
            Deed::Point { gesture, held } => write!(out, "{gesture}, holding {}", held.written),
            Deed::Type(text) => write!(out, "type {text:?}"),
            Deed::Keys(chord) => write!(out, "press {}", chord.written),
            Deed::Wait(time) => write!(out, "wait {} s", time.as_secs_f64()),
            Deed::ListApps => write!(out, "list the windows"),
            Deed::Focus(app) => write!(out, "bring {app:?} to the front"),
        }
    }
}
