//! `computer_use`: sees an X11 desktop, and works its mouse and keyboard.
//!
//! Invariant: every coordinate that the model gives or gets is a pixel of the screenshot, and only
//! [`screen::Scale`] knows the screen's own. No key or button stays down once a call has ended.

mod deed;
mod display;
mod keyboard;
mod keys;
mod pointer;
mod screen;
mod windows;

use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use async_trait::async_trait;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use talaria_protocol::{
    Action, CancellationToken, Effect, Output, Permissions, Right, Tool, ToolCx, ToolError, ToolSchema,
    ToolSpec, parse_arguments,
};

use deed::{Arguments, Deed};
use display::{Display, Fault};
use screen::Scale;

const NAME: &str = "computer_use";
/// Room for the longest text, typed into a slow program.
const TIMEOUT: Duration = Duration::from_secs(300);
/// What a program gets to take its input, if it cannot say when it has.
const BLIND_WAIT: Duration = Duration::from_millis(200);

/// There is one mouse and one keyboard, whichever session or profile wants them.
static HANDS: Mutex<()> = Mutex::new(());

/// The `computer_use` section of the config.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Settings {
    /// Whether the agent may ask to see your screen and to use its mouse and keyboard.
    pub enabled: bool,
    /// The X11 display, such as `:1`. That of `DISPLAY` when unset.
    pub display: Option<String>,
    /// The longest side of a screenshot, in pixels, from 320 to 1568.
    pub max_side: u16,
}

impl Default for Settings {
    fn default() -> Self {
        Self { enabled: false, display: None, max_side: 1280 }
    }
}

impl Settings {
    /// The display to work on, or why there is none and what to do.
    pub fn display(&self, variable: &dyn Fn(&str) -> Option<String>) -> Result<String, String> {
        if let Some(named) = self.display.as_deref().map(str::trim).filter(|named| !named.is_empty()) {
            return Ok(named.to_owned());
        }
        let apart =
            "start an X server for the agent, such as Xvfb or Xvnc, and name it in `computer_use.display`";
        if cfg!(target_os = "macos") {
            Err(format!("macOS's own desktop cannot be controlled, only X11; {apart}"))
        } else if variable("WAYLAND_DISPLAY").is_some()
            || variable("XDG_SESSION_TYPE").as_deref() == Some("wayland")
        {
            Err(format!(
                "this is a Wayland session, and only X11 can be controlled; log in to an X11 session, or {apart}"
            ))
        } else {
            variable("DISPLAY")
                .ok_or_else(|| format!("DISPLAY is not set; run Talaria on the desktop, or {apart}"))
        }
    }
}

/// Says what a call would work on, without touching or looking at it. Blocks.
pub fn probe(display: &str, max_side: u16) -> Result<String, String> {
    let opened = Display::open(display).map_err(|fault| fault.0)?;
    let Scale { screen, shot } = Scale::of(&opened, max_side).map_err(|fault| fault.0)?;
    Ok(format!("display {display} of {}×{}, shown to the model as {}×{}", screen.0, screen.1, shot.0, shot.1))
}

pub fn tool(display: String, max_side: u16) -> Arc<dyn Tool> {
    let spec = ToolSpec { schema: ToolSchema::of::<Arguments>(NAME), toolset: NAME.into(), core: false };
    Arc::new(ComputerUse {
        spec,
        desktop: Arc::new(Desktop { display, max_side, last_shown: Mutex::default() }),
    })
}

struct ComputerUse {
    spec: ToolSpec,
    desktop: Arc<Desktop>,
}

struct Desktop {
    display: String,
    max_side: u16,
    last_shown: Mutex<Option<Scale>>,
}

#[derive(Clone)]
struct Call {
    desktop: Arc<Desktop>,
    deed: Deed,
    shows_screen: bool,
}

impl Tool for ComputerUse {
    fn spec(&self) -> &ToolSpec {
        &self.spec
    }

    fn prepare(&self, arguments: Value, _: &ToolCx) -> Result<Box<dyn Action>, ToolError> {
        let arguments: Arguments = parse_arguments(arguments)?;
        let wanted = arguments.capture_after;
        let deed = Deed::new(arguments).map_err(ToolError::new)?;
        let shows_screen = deed == Deed::Capture || wanted.unwrap_or(deed != Deed::ListApps);
        Ok(Box::new(Call { desktop: self.desktop.clone(), deed, shows_screen }))
    }
}

#[async_trait]
impl Action for Call {
    /// Even a look needs a yes, since the screen may show what the bounds hide.
    fn effects(&self) -> Vec<Effect> {
        let (reason, changes) = ("uses your desktop as you would, outside the sandbox", self.deed.is_input());
        vec![
            Effect::Need { right: Right::Tool(NAME.to_owned()), reason: reason.to_owned() },
            Effect::Use {
                service: "the desktop".to_owned(),
                changes,
                reaches_out: changes,
                level: Permissions::Write,
            },
            Effect::State { name: "desktop".to_owned() },
        ]
    }

    fn summary(&self) -> String {
        self.deed.to_string()
    }

    fn timeout(&self) -> Option<Duration> {
        Some(TIMEOUT)
    }

    async fn run(&self, cx: &ToolCx) -> Result<Output, ToolError> {
        let (call, stop, room) = (self.clone(), cx.stop.clone(), cx.output_limit);
        let done = tokio::task::spawn_blocking(move || call.perform(&stop, room)).await;
        done.map_err(|error| ToolError::new(format!("the call ended abnormally: {error}")))?
            .map_err(|fault| ToolError::new(fault.0))
    }
}

impl Call {
    fn perform(&self, stop: &CancellationToken, room: usize) -> Result<Output, Fault> {
        let _hands = HANDS.lock().unwrap_or_else(PoisonError::into_inner);
        let display = Display::open(&self.desktop.display)?.stopped_by(stop.clone());
        let scale = Scale::of(&display, self.desktop.max_side)?;
        let mut last_shown = self.desktop.last_shown.lock().unwrap_or_else(PoisonError::into_inner);
        let mut output = Output {
            content: json!({ "ok": true }),
            outside: Some("the screen".to_owned()),
            ..Output::default()
        };
        let acted = if self.deed.has_places() && last_shown.is_some_and(|shown| shown != scale) {
            Err(Fault::new(
                "the screen's size has changed, so nothing was done; take coordinates from this screenshot",
            ))
        } else {
            display.check_stop().and_then(|()| self.act(&display, scale, room, &mut output.content))
        };
        // A deed that failed may be half done, and the screen says how far it got.
        if self.shows_screen || acted.is_err() {
            match screen::take(&display, scale, self.deed.is_input()) {
                Ok(image) => {
                    *last_shown = Some(scale);
                    output.images.push(image);
                    (output.content["width"], output.content["height"]) =
                        (scale.shot.0.into(), scale.shot.1.into());
                    output.detail = format!("screenshot of {}×{}", scale.shot.0, scale.shot.1);
                }
                Err(fault) if self.deed == Deed::Capture => return Err(fault),
                Err(fault) => output.content["no_screenshot"] = fault.0.into(),
            }
        }
        if let Err(Fault(cause)) = acted {
            (output.content["ok"], output.content["error"]) = (false.into(), cause.as_str().into());
            (output.failed, output.detail) = (true, cause);
        }
        Ok(output)
    }

    fn act(&self, display: &Display, scale: Scale, room: usize, content: &mut Value) -> Result<(), Fault> {
        match &self.deed {
            Deed::Capture => return Ok(()),
            Deed::Wait(time) => return display.pause(*time),
            Deed::ListApps => return windows::describe(display, scale, room, content),
            Deed::Focus(app) => windows::focus(display, app)?,
            Deed::Type(text) => keyboard::type_text(display, text)?,
            Deed::Keys(chord) => keyboard::holding(display, &chord.keysyms, || Ok(()))?,
            Deed::Point { gesture, held } => {
                let gesture = gesture.placed(|place| scale.on_screen(place))?;
                keyboard::holding(display, &held.keysyms, || pointer::perform(display, &gesture))?;
            }
        }
        if !windows::catch_up(display, BLIND_WAIT)? {
            content["note"] = "The program is busy, and has yet to take this input.".into();
        }
        Ok(())
    }
}
