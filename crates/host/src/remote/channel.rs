//! A local program whose input and output are those of a shell somewhere else.
//!
//! The far side's notes to the agent travel amid the output, each behind a random mark.

use std::fs::File;
use std::io::{self, ErrorKind, Read, Write};
use std::os::fd::OwnedFd;
use std::os::unix::fs::FileExt;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use rustix::event::{PollFd, PollFlags, Timespec};
use rustix::termios::Termios;
use talaria_protocol::text;

const MAX_NOTE: usize = 1 << 20;

/// Dropping it closes the far shell's input, and so does the agent's death.
pub struct Channel {
    pub mark: String,
    pub input: File,
    output: File,
    errors: File,
    child: Option<Child>,
    unread: Vec<u8>,
}

#[derive(Debug, PartialEq)]
pub enum Piece {
    Output(Vec<u8>),
    /// Its kind and its text.
    Note(String, Vec<u8>),
}

pub fn new_mark() -> String {
    format!("{:016x}", fastrand::u64(..))
}

impl Channel {
    /// With `on_terminal`, the program's input and output are a terminal that changes no byte.
    pub fn open(mut program: Command, mark: String, on_terminal: bool) -> io::Result<Self> {
        let errors = tempfile::tempfile()?;
        let ((input, their_input), (output, their_output)): ((OwnedFd, OwnedFd), _) = if on_terminal {
            let (ours, theirs) = crate::terminal::open(Termios::make_raw)?;
            ((ours.try_clone()?, theirs.try_clone()?), (ours, theirs))
        } else {
            let ((their_input, input), (output, their_output)) = (io::pipe()?, io::pipe()?);
            ((input.into(), their_input.into()), (output.into(), their_output.into()))
        };
        // In a group of its own, Ctrl-C does not reach it, and it lives to clean up after the agent.
        program.process_group(0).current_dir("/");
        let child = program.stdin(their_input).stdout(their_output).stderr(Stdio::from(errors.try_clone()?));
        let child = Some(child.spawn()?);
        Ok(Self { mark, input: input.into(), output: output.into(), errors, child, unread: Vec::new() })
    }

    pub fn send(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.input.write_all(bytes).map_err(|_| self.lost())
    }

    /// Fails with `TimedOut` after a silence of `patience`, and may then be called again.
    pub fn next(&mut self, patience: Option<Duration>) -> io::Result<Piece> {
        let opening = format!("\x1e{}", self.mark);
        loop {
            if let Some(piece) = take_piece(&mut self.unread, opening.as_bytes()) {
                return Ok(piece);
            }
            if self.unread.len() > MAX_NOTE {
                return Err(io::Error::other("the other side sent a note with no end"));
            }
            if !self.is_readable(patience) {
                let seconds = patience.unwrap_or_default().as_secs();
                return Err(io::Error::new(ErrorKind::TimedOut, format!("no answer came in {seconds} s")));
            }
            let mut chunk = [0; 64 << 10];
            match self.output.read(&mut chunk) {
                Ok(length @ 1..) => self.unread.extend(&chunk[..length]),
                Err(error) if error.kind() == ErrorKind::Interrupted => {}
                // A terminal reports its end as an error.
                Ok(0) | Err(_) => return Err(self.lost()),
            }
        }
    }

    /// The text of the note `wanted`. Output before it, such as a login's greeting, is passed over.
    pub fn expect(&mut self, wanted: &str, patience: Duration) -> io::Result<String> {
        loop {
            if let Piece::Note(kind, text) = self.next(Some(patience))? {
                let text = String::from_utf8_lossy(&text).into_owned();
                match kind.as_str() {
                    "failed" => return Err(io::Error::other(text::preview(&text, 600))),
                    _ if kind == wanted => return Ok(text),
                    _ => {}
                }
            }
        }
    }

    /// Whether a channel that should be silent still is. One that has closed is not.
    pub fn is_waiting(&self) -> bool {
        !self.is_readable(Some(Duration::ZERO))
    }

    /// For a program that would not notice the end of its input.
    pub fn kill(&mut self) {
        if let Some(child) = &mut self.child {
            let _ = child.kill();
        }
    }

    fn is_readable(&self, patience: Option<Duration>) -> bool {
        let patience = patience.and_then(|time| Timespec::try_from(time).ok());
        loop {
            match rustix::event::poll(&mut [PollFd::new(&self.output, PollFlags::IN)], patience.as_ref()) {
                Err(rustix::io::Errno::INTR) => {}
                ready => return ready != Ok(0),
            }
        }
    }

    /// The program's last words.
    fn lost(&self) -> io::Error {
        let mut end = [0; 2000];
        let from = self.errors.metadata().map_or(0, |file| file.len().saturating_sub(end.len() as u64));
        let length = self.errors.read_at(&mut end, from).unwrap_or(0);
        let words = String::from_utf8_lossy(&end[..length]);
        let lines: Vec<_> = words.lines().map(str::trim).filter(|line| !line.is_empty()).collect();
        let words = lines[lines.len().saturating_sub(3)..].join(" ");
        let words = if words.is_empty() { "the connection closed" } else { words.trim_end_matches('.') };
        io::Error::new(ErrorKind::ConnectionAborted, words)
    }
}

impl Drop for Channel {
    fn drop(&mut self) {
        if let Some(mut child) = self.child.take() {
            std::thread::spawn(move || child.wait());
        }
    }
}

/// Holds back what may turn out to be the start of a note.
fn take_piece(unread: &mut Vec<u8>, opening: &[u8]) -> Option<Piece> {
    let may_open = |at: &usize| unread[*at..].iter().zip(opening).all(|(byte, wanted)| byte == wanted);
    let start = memchr::memchr_iter(opening[0], unread).find(may_open).unwrap_or(unread.len());
    if start > 0 {
        return Some(Piece::Output(unread.drain(..start).collect()));
    }
    let end = memchr::memchr(0, unread)?;
    let note: Vec<u8> = unread.drain(..=end).collect();
    let mut parts = note[opening.len()..end].splitn(2, |byte| *byte == b' ');
    let kind = String::from_utf8_lossy(parts.next()?).into_owned();
    Some(Piece::Note(kind, parts.next().unwrap_or_default().to_vec()))
}

#[cfg(test)]
mod tests {
    use super::{Piece, take_piece};

    #[test]
    fn notes_are_found_however_the_stream_is_cut() {
        let mut random = fastrand::Rng::with_seed(4);
        for _ in 0..500 {
            let noise: Vec<u8> = (0..random.usize(..30)).map(|_| b"\x1ema\0 "[random.usize(..5)]).collect();
            let stream = [&noise[..], b"\x1emarkcwd /a b\0", &noise, b"."].concat();
            let (mut unread, mut output, mut notes) = (Vec::new(), Vec::new(), Vec::new());
            for part in stream.chunks(random.usize(1..9)) {
                unread.extend(part);
                while let Some(piece) = take_piece(&mut unread, b"\x1emark") {
                    match piece {
                        Piece::Output(bytes) => output.extend(bytes),
                        note => notes.push(note),
                    }
                }
            }
            assert_eq!(output, [&noise[..], &noise, b"."].concat());
            assert_eq!(notes, [Piece::Note("cwd".into(), b"/a b".into())]);
        }
    }
}
