//! What the agent and a keeper say to each other.
//!
//! A frame is a tag, a count of fields, and each field's length and bytes. Paths and output travel
//! as raw bytes, since neither need be UTF-8.

use std::ffi::OsString;
use std::io;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::PathBuf;

use talaria_protocol::processes::{Exit, Launch, Stdin};
use tokio::io::{AsyncRead, AsyncReadExt};

use crate::sandbox::Variables;

const MAX_FIELD: u64 = 64 << 20;

/// From the agent. There is no order to kill: closing the socket says that.
pub enum Order {
    Start(Start),
    Write(Vec<u8>),
    CloseInput,
}

pub struct Start {
    pub shell: PathBuf,
    pub launch: Launch,
    /// The same in every order to one keeper.
    pub enclosure: Vec<u8>,
    /// For this command only. None holds a NUL.
    pub variables: Variables,
}

/// From the keeper. `Start` is answered by `Started` or `Failed`, other orders by `Written` or `Failed`.
pub enum Report {
    Started {
        pid: u32,
    },
    Written,
    Failed(String),
    Output(Vec<u8>),
    /// If `alone`, nothing was left behind and the keeper can take another command.
    Exited {
        exit: Exit,
        alone: bool,
    },
}

impl Order {
    pub fn encode(&self) -> Vec<u8> {
        match self {
            Order::Start(Start { shell, launch: Launch { script, cwd, stdin }, enclosure, variables }) => {
                let tag = match stdin {
                    Stdin::Empty => b'e',
                    Stdin::Pipe => b'p',
                    Stdin::Terminal => b't',
                };
                let words: Vec<_> =
                    variables.iter().flat_map(|(name, value)| [name.as_bytes(), value.as_bytes()]).collect();
                let (shell, cwd) = (shell.as_os_str().as_bytes(), cwd.as_os_str().as_bytes());
                frame(tag, &[shell, cwd, script.as_bytes(), enclosure, &words.join(&0)])
            }
            Order::Write(bytes) => frame(b'w', &[bytes]),
            Order::CloseInput => frame(b'c', &[]),
        }
    }

    pub async fn read(from: &mut (impl AsyncRead + Unpin)) -> io::Result<Self> {
        let (tag, [first, second, third, enclosure, words]) = read_frame(from).await?;
        let stdin = match tag {
            b'w' => return Ok(Order::Write(first)),
            b'c' => return Ok(Order::CloseInput),
            b'e' => Stdin::Empty,
            b'p' => Stdin::Pipe,
            b't' => Stdin::Terminal,
            _ => return Err(garbled()),
        };
        let script = String::from_utf8(third).map_err(|_| garbled())?;
        let mut words = words.split(|byte| *byte == 0).map(|word| OsString::from_vec(word.to_vec()));
        let variables = std::iter::from_fn(|| words.next().zip(words.next())).collect();
        let launch = Launch { script, cwd: path(second), stdin };
        Ok(Order::Start(Start { shell: path(first), launch, enclosure, variables }))
    }
}

impl Report {
    pub fn encode(&self) -> Vec<u8> {
        match self {
            Report::Started { pid } => frame(b's', &[&pid.to_be_bytes()]),
            Report::Written => frame(b'w', &[]),
            Report::Failed(cause) => frame(b'f', &[cause.as_bytes()]),
            Report::Output(bytes) => frame(b'o', &[bytes]),
            Report::Exited { exit: Exit { code, cwd }, alone } => {
                let cwd = cwd.as_ref().map_or(&[][..], |cwd| cwd.as_os_str().as_bytes());
                frame(b'x', &[&code.to_be_bytes(), cwd, &[u8::from(*alone)]])
            }
        }
    }

    pub async fn read(from: &mut (impl AsyncRead + Unpin)) -> io::Result<Self> {
        let (tag, [first, second, third, ..]) = read_frame(from).await?;
        let number = || <[u8; 4]>::try_from(first.as_slice()).map_err(|_| garbled());
        Ok(match tag {
            b's' => Report::Started { pid: u32::from_be_bytes(number()?) },
            b'w' => Report::Written,
            b'f' => Report::Failed(String::from_utf8_lossy(&first).into_owned()),
            b'o' => Report::Output(first),
            b'x' => {
                let cwd = (!second.is_empty()).then(|| path(second));
                Report::Exited {
                    exit: Exit { code: i32::from_be_bytes(number()?), cwd },
                    alone: third == [1],
                }
            }
            _ => return Err(garbled()),
        })
    }
}

fn frame(tag: u8, fields: &[&[u8]]) -> Vec<u8> {
    let mut frame = vec![tag, fields.len() as u8];
    for field in fields {
        frame.extend_from_slice(&(field.len() as u64).to_be_bytes());
        frame.extend_from_slice(field);
    }
    frame
}

async fn read_frame(from: &mut (impl AsyncRead + Unpin)) -> io::Result<(u8, [Vec<u8>; 5])> {
    let (tag, count) = (from.read_u8().await?, from.read_u8().await?);
    let mut fields: [Vec<u8>; 5] = Default::default();
    for field in fields.get_mut(..usize::from(count)).ok_or_else(garbled)? {
        let length = from.read_u64().await?;
        if length > MAX_FIELD {
            return Err(garbled());
        }
        *field = vec![0; length as usize];
        from.read_exact(field).await?;
    }
    Ok((tag, fields))
}

fn path(bytes: Vec<u8>) -> PathBuf {
    OsString::from_vec(bytes).into()
}

fn garbled() -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, "the agent and its keeper do not agree; restart Talaria")
}
