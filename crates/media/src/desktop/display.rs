//! One call's connection to the X server.

use std::time::{Duration, Instant};

use talaria_protocol::CancellationToken;
use x11rb::connection::{Connection, RequestConnection};
use x11rb::errors::{ConnectionError, ReplyError};
use x11rb::protocol::xproto::{Atom, AtomEnum, ConnectionExt as _, GetPropertyReply, Screen, Window};
use x11rb::protocol::xtest::{self, ConnectionExt as _};
use x11rb::rust_connection::RustConnection;

const GLANCE: Duration = Duration::from_millis(50);
/// In units of four bytes.
const MAX_PROPERTY: u32 = 4096;

pub(super) struct Display {
    pub x: RustConnection,
    pub screen: Screen,
    pub root: Window,
    stop: CancellationToken,
}

/// The cause and the cure.
pub(super) struct Fault(pub String);

impl Display {
    pub fn open(name: &str) -> Result<Self, Fault> {
        let (x, number) = RustConnection::connect(Some(name)).map_err(|error| {
            let cause = talaria_protocol::text::preview(&error.to_string(), 200);
            Fault(format!(
                "cannot open the display {name}: {cause}; the user can check `computer_use.display`, DISPLAY and XAUTHORITY"
            ))
        })?;
        if x.extension_information(xtest::X11_EXTENSION_NAME)?.is_none() {
            return Err(Fault(format!(
                "the display {name} takes no input from programs; its X server needs XTEST"
            )));
        }
        let screen = x
            .setup()
            .roots
            .get(number)
            .cloned()
            .ok_or_else(|| Fault(format!("there is no screen {name}")))?;
        Ok(Self { root: screen.root, x, screen, stop: CancellationToken::new() })
    }

    pub fn stopped_by(self, stop: CancellationToken) -> Self {
        Self { stop, ..self }
    }

    pub fn check_stop(&self) -> Result<(), Fault> {
        if self.stop.is_cancelled() { Err(Fault::new("stopped before it was finished")) } else { Ok(()) }
    }

    pub fn pause(&self, time: Duration) -> Result<(), Fault> {
        let end = Instant::now() + time;
        while let Some(left) = end.checked_duration_since(Instant::now()) {
            self.check_stop()?;
            std::thread::sleep(left.min(GLANCE));
        }
        Ok(())
    }

    /// Returns once the server has taken the event, as if from the real mouse or keyboard.
    pub fn input(&self, kind: u8, detail: u8, (x, y): (i16, i16)) -> Result<(), Fault> {
        Ok(self.x.xtest_fake_input(kind, detail, x11rb::CURRENT_TIME, self.root, x, y, 0)?.check()?)
    }

    pub fn atom(&self, name: &str) -> Result<Atom, Fault> {
        Ok(self.x.intern_atom(false, name.as_bytes())?.reply()?.atom)
    }

    /// `None` if the window has closed.
    pub fn property(&self, window: Window, name: &str) -> Result<Option<GetPropertyReply>, Fault> {
        Ok(self.x.get_property(false, window, self.atom(name)?, AtomEnum::ANY, 0, MAX_PROPERTY)?.reply().ok())
    }

    /// A property that lists windows, atoms or numbers, if the window has it.
    pub fn numbers(&self, window: Window, name: &str) -> Result<Option<Vec<u32>>, Fault> {
        Ok(self.property(window, name)?.and_then(|list| Some(list.value32()?.collect())))
    }
}

impl Fault {
    pub fn new(message: &str) -> Self {
        Self(message.to_owned())
    }
}

impl From<ConnectionError> for Fault {
    fn from(error: ConnectionError) -> Self {
        Self(format!("the connection to the display broke: {error}"))
    }
}

impl From<ReplyError> for Fault {
    fn from(error: ReplyError) -> Self {
        match error {
            ReplyError::ConnectionError(error) => error.into(),
            ReplyError::X11Error(error) => Self(format!(
                "the display refused {}: {:?}",
                error.request_name.unwrap_or("a request"),
                error.error_kind
            )),
        }
    }
}
