//! What a stand-in keeps, whatever its platform.

use std::collections::HashMap;
use std::net::TcpStream;
use std::time::Instant;

use super::calling::Calling;
use super::{Answer, File, Sent, Trouble};

#[derive(Default)]
pub struct Record {
    pub(super) origin: String,
    pub(super) sent: Vec<Sent>,
    /// What users have sent, by index.
    pub(super) files: Vec<File>,
    pub(super) calls: HashMap<String, usize>,
    pub(super) refusals: Vec<String>,
    pub(super) troubles: Vec<(String, Trouble)>,
    /// The sockets that have come to carry events.
    pub(super) connections: usize,
    /// The open ones, by the client's port.
    pub(super) sockets: HashMap<u16, TcpStream>,
    pub(super) calling: Calling,
    pub(super) down: bool,
    pub(super) fast: bool,
    /// What is left of each allowance, and when that was.
    allowances: HashMap<String, (f64, Instant)>,
}

impl Record {
    pub(super) fn note(&mut self, call: String) -> Option<Trouble> {
        let planned = self.troubles.iter().position(|(name, _)| *name == call);
        *self.calls.entry(call).or_default() += 1;
        if self.down { Some(Trouble::Status(503)) } else { planned.map(|at| self.troubles.remove(at).1) }
    }

    /// Takes one from an allowance of `burst` that refills by one each `seconds`. Returns what is left,
    /// or else the seconds to wait.
    pub(super) fn spend(&mut self, name: &str, burst: f64, seconds: f64) -> Result<f64, f64> {
        if self.fast {
            return Ok(burst);
        }
        let (left, at) = self.allowances.entry(name.into()).or_insert((burst, Instant::now()));
        (*left, *at) = (burst.min(*left + at.elapsed().as_secs_f64() / seconds), Instant::now());
        if *left < 1.0 {
            self.refusals.push(format!("too fast: {name}"));
            return Err((1.0 - *left) * seconds);
        }
        *left -= 1.0;
        Ok(*left)
    }

    pub(super) fn keep(&mut self, file: &File) -> usize {
        self.files.push(file.clone());
        self.files.len() - 1
    }

    pub(super) fn download(&self, index: &str) -> Option<Answer> {
        Some(Answer::bytes(200, self.files.get(index.parse::<usize>().ok()?)?.bytes.clone()))
    }

    pub(super) fn socket_url(&self, path: &str) -> String {
        self.origin.replace("http", "ws") + path
    }

    pub(super) fn message(&mut self, chat: &str, id: &str) -> Option<&mut Sent> {
        self.sent.iter_mut().rfind(|sent| sent.chat == chat && sent.id == id)
    }
}
