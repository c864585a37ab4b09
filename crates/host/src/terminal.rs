//! Pseudo-terminals, for commands here and for the programs that lead elsewhere.

use std::io;
use std::os::fd::OwnedFd;

use rustix::fs::{Mode, OFlags};
use rustix::pty::OpenptFlags;
use rustix::termios::{OptionalActions, Termios, Winsize};

pub const ROWS: u16 = 40;
pub const COLUMNS: u16 = 120;
const END_OF_FILE: u8 = 4;

/// Our side of a new terminal, and the program's. `adjust` changes the usual modes.
pub fn open(adjust: impl FnOnce(&mut Termios)) -> io::Result<(OwnedFd, OwnedFd)> {
    let ours = rustix::pty::openpt(OpenptFlags::RDWR | OpenptFlags::NOCTTY)?;
    rustix::io::fcntl_setfd(&ours, rustix::io::FdFlags::CLOEXEC)?;
    rustix::pty::grantpt(&ours)?;
    rustix::pty::unlockpt(&ours)?;
    let name = rustix::pty::ptsname(&ours, Vec::new())?;
    let flags = OFlags::RDWR | OFlags::NOCTTY | OFlags::CLOEXEC;
    let theirs = rustix::fs::open(name.as_c_str(), flags, Mode::empty())?;
    let size = Winsize { ws_row: ROWS, ws_col: COLUMNS, ws_xpixel: 0, ws_ypixel: 0 };
    rustix::termios::tcsetwinsize(&theirs, size)?;
    let mut modes = rustix::termios::tcgetattr(&theirs)?;
    adjust(&mut modes);
    rustix::termios::tcsetattr(&theirs, OptionalActions::Now, &modes)?;
    Ok((ours, theirs))
}

/// Follows what is typed, since Ctrl-D means the end of input only at the start of a line.
#[derive(Default)]
pub struct Typing {
    mid_line: bool,
}

impl Typing {
    pub fn note(&mut self, bytes: &[u8]) {
        self.mid_line = bytes.last().map_or(self.mid_line, |last| !b"\r\n".contains(last));
    }

    /// The keys that end the input.
    pub fn end(&mut self) -> Vec<u8> {
        vec![END_OF_FILE; 1 + usize::from(std::mem::take(&mut self.mid_line))]
    }
}
