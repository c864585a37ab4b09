//! The calls that a platform makes to the bot: in order, and each again until it is taken or refused.

use std::io::{self, Read, Write};
use std::net::TcpStream;
use std::time::Duration;

use super::{Record, Service, StandIn, TICK};

#[derive(Debug, Clone)]
pub struct Callback {
    pub method: &'static str,
    /// The path and the query.
    pub target: String,
    pub headers: Vec<(&'static str, String)>,
    pub body: Vec<u8>,
}

/// The bot's answer to a call.
#[derive(Debug, Clone, PartialEq)]
pub struct Taken {
    pub status: u16,
    pub body: String,
}

#[derive(Default)]
pub(super) struct Calling {
    port: u16,
    calls: Vec<Callback>,
    answers: Vec<Taken>,
}

impl Callback {
    pub fn post(target: &str, content_type: &str, body: impl Into<Vec<u8>>) -> Self {
        let headers = vec![("content-type", content_type.to_owned())];
        Self { method: "POST", target: target.into(), headers, body: body.into() }
    }

    pub fn get(target: &str) -> Self {
        Self { method: "GET", target: target.into(), headers: Vec::new(), body: Vec::new() }
    }

    pub fn with(mut self, name: &'static str, value: impl ToString) -> Self {
        self.headers.push((name, value.to_string()));
        self
    }

    /// Makes the call once, to a port of this machine.
    pub fn make(&self, port: u16) -> io::Result<Taken> {
        let Self { method, target, headers, body } = self;
        let headers: String = headers.iter().map(|(name, value)| format!("{name}: {value}\r\n")).collect();
        let own = format!("host: 127.0.0.1:{port}\r\nconnection: close\r\ncontent-length: {}", body.len());
        let head = format!("{method} {target} HTTP/1.1\r\n{headers}{own}\r\n\r\n");
        let (mut socket, mut answer) = (TcpStream::connect(("127.0.0.1", port))?, String::new());
        socket.set_read_timeout(Some(Duration::from_secs(30)))?;
        socket.write_all(&[head.as_bytes(), body].concat())?;
        socket.read_to_string(&mut answer)?;
        let status = answer.split(' ').nth(1).and_then(|status| status.parse().ok());
        let parts = status.zip(answer.split_once("\r\n\r\n")).ok_or(io::ErrorKind::UnexpectedEof)?;
        Ok(Taken { status: parts.0, body: parts.1.1.to_owned() })
    }
}

impl Record {
    pub(super) fn call(&mut self, callback: Callback) {
        self.calling.calls.push(callback);
    }

    pub(super) fn call_again(&mut self) {
        let newest = self.calling.calls.last().expect("a call has been made").clone();
        self.call(newest);
    }
}

impl<S: Service> StandIn<S> {
    pub fn bot_port(&self) -> u16 {
        self.lock().record.calling.port
    }

    /// Makes a call of the test's own, and waits for the answer.
    #[track_caller]
    pub fn call_bot(&self, callback: Callback) -> Taken {
        self.lock().record.call(callback);
        self.last_answer()
    }

    /// The calls that have been made or are waiting.
    pub fn callbacks(&self) -> Vec<Callback> {
        self.lock().record.calling.calls.clone()
    }

    /// Waits until every call is answered.
    #[track_caller]
    pub fn last_answer(&self) -> Taken {
        crate::eventually("the bot has answered", || self.next_call().is_none());
        self.lock().record.calling.answers.last().expect("a call has been made").clone()
    }

    pub(super) fn start_calling(&self) {
        let (caller, port) = (self.clone(), crate::free_port());
        self.lock().record.calling.port = port;
        std::thread::spawn(move || {
            // It ends when only it and the listener hold the stand-in.
            while std::sync::Arc::strong_count(&caller.state) > 2 {
                match caller.next_call().map(|call| call.make(port)) {
                    Some(Ok(taken)) if taken.status < 500 => caller.lock().record.calling.answers.push(taken),
                    _ => std::thread::sleep(TICK * 4),
                }
            }
        });
    }

    fn next_call(&self) -> Option<Callback> {
        let calling = &self.lock().record.calling;
        calling.calls.get(calling.answers.len()).cloned()
    }
}
