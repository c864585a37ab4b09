//! HTTP and WebSocket on bare sockets, so that a stand-in can hang up at any point.

use std::collections::BTreeMap;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::TcpStream;

use serde_json::{Map, Value};
use tokio_tungstenite::tungstenite::handshake::derive_accept_key;
use tokio_tungstenite::tungstenite::protocol::{CloseFrame, Role};
use tokio_tungstenite::tungstenite::{Error, Message, WebSocket};
use url::form_urlencoded;

use super::{File, TICK};

pub struct Request {
    pub method: String,
    /// Without the query.
    pub path: String,
    /// Names are in lower case.
    pub headers: BTreeMap<String, String>,
    pub body: Vec<u8>,
    /// From the query and from a body of JSON, a form or several parts.
    pub params: Value,
    pub files: Vec<File>,
}

pub struct Answer {
    pub status: u16,
    pub headers: Vec<(&'static str, String)>,
    pub body: Vec<u8>,
}

impl Request {
    pub fn read(reader: &mut BufReader<&TcpStream>) -> io::Result<Self> {
        let head: Vec<String> =
            reader.lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
        let mut start = head.first().ok_or(io::ErrorKind::UnexpectedEof)?.split(' ');
        let (method, target) = (start.next().unwrap_or_default(), start.next().unwrap_or_default());
        let (path, query) = target.split_once('?').unwrap_or((target, ""));
        let fields = head.iter().skip(1).filter_map(|line| line.split_once(": "));
        let headers: BTreeMap<_, _> =
            fields.map(|(name, value)| (name.to_lowercase(), value.to_owned())).collect();
        let length = headers.get("content-length").and_then(|length| length.parse().ok());
        let mut body = vec![0; length.unwrap_or(0)];
        reader.read_exact(&mut body)?;

        let (mut params, mut files) = (form(query.as_bytes()), Vec::new());
        let kind = headers.get("content-type").map_or("", String::as_str);
        if let Some((_, boundary)) = kind.split_once("boundary=") {
            read_parts(&body, boundary.trim_matches('"'), &mut params, &mut files);
        } else if kind.contains("urlencoded") {
            params.extend(form(&body));
        } else if kind.contains("json") {
            params.extend(serde_json::from_slice::<Map<_, _>>(&body).unwrap_or_default());
        }
        Ok(Self { method: method.into(), path: path.into(), headers, body, params: params.into(), files })
    }

    pub fn header(&self, name: &str) -> &str {
        self.headers.get(name).map_or("", String::as_str)
    }

    /// A parameter as text, however it was sent.
    pub fn text(&self, name: &str) -> Option<String> {
        match &self.params[name] {
            Value::Null => None,
            Value::String(text) => Some(text.clone()),
            other => Some(other.to_string()),
        }
    }

    /// A parameter that a form carries as JSON in a string.
    pub fn json(&self, name: &str) -> Value {
        self.text(name).and_then(|text| serde_json::from_str(&text).ok()).unwrap_or_default()
    }
}

fn form(encoded: &[u8]) -> Map<String, Value> {
    form_urlencoded::parse(encoded).map(|(name, value)| (name.into_owned(), value.as_ref().into())).collect()
}

fn read_parts(body: &[u8], boundary: &str, params: &mut Map<String, Value>, files: &mut Vec<File>) {
    let marks: Vec<usize> = memchr::memmem::find_iter(body, &format!("--{boundary}")).collect();
    for part in marks.windows(2).map(|pair| &body[pair[0]..pair[1] - 2]) {
        let Some(end) = memchr::memmem::find(part, b"\r\n\r\n") else { continue };
        let (head, content) = (String::from_utf8_lossy(&part[..end]), &part[end + 4..]);
        let attribute = |name: &str| head.split_once(&format!(" {name}=\""))?.1.split('"').next();
        match (attribute("filename"), attribute("name")) {
            (Some(name), _) => files.push(File { name: name.into(), bytes: content.into() }),
            (None, Some(name)) => drop(params.insert(name.into(), String::from_utf8_lossy(content).into())),
            (None, None) => {}
        }
    }
}

impl Answer {
    pub fn json(status: u16, body: &Value) -> Self {
        let headers = vec![("content-type", "application/json".to_owned())];
        Self { status, headers, body: body.to_string().into_bytes() }
    }

    pub fn bytes(status: u16, body: impl Into<Vec<u8>>) -> Self {
        Self { status, headers: vec![("content-type", "application/octet-stream".into())], body: body.into() }
    }

    pub fn with(mut self, name: &'static str, value: impl ToString) -> Self {
        self.headers.push((name, value.to_string()));
        self
    }

    pub fn write(&self, mut socket: &TcpStream) -> io::Result<()> {
        let headers: String =
            self.headers.iter().map(|(name, value)| format!("{name}: {value}\r\n")).collect();
        let head =
            format!("HTTP/1.1 {} -\r\n{headers}content-length: {}\r\n\r\n", self.status, self.body.len());
        socket.write_all(&[head.as_bytes(), &self.body].concat())
    }
}

/// A WebSocket that carries JSON.
pub struct Link<'a>(WebSocket<&'a TcpStream>);

impl<'a> Link<'a> {
    pub fn accept(request: &Request, mut socket: &'a TcpStream) -> io::Result<Self> {
        let key = derive_accept_key(request.header("sec-websocket-key").as_bytes());
        let fields = format!("Upgrade: websocket\r\nConnection: Upgrade\r\nSec-WebSocket-Accept: {key}\r\n");
        socket.write_all(format!("HTTP/1.1 101 Switching Protocols\r\n{fields}\r\n").as_bytes())?;
        socket.set_read_timeout(Some(TICK))?;
        Ok(Self(WebSocket::from_raw_socket(socket, Role::Server, None)))
    }

    /// Null if nothing has come for a moment.
    pub fn hear(&mut self) -> io::Result<Value> {
        match self.0.read() {
            Ok(Message::Text(text)) => Ok(serde_json::from_str(&text)?),
            Ok(_) => Ok(Value::Null),
            Err(Error::Io(error)) if error.kind() == io::ErrorKind::WouldBlock => Ok(Value::Null),
            Err(error) => Err(io::Error::other(error)),
        }
    }

    /// The same for binary frames.
    pub fn hear_binary(&mut self) -> io::Result<Option<Vec<u8>>> {
        match self.0.read() {
            Ok(Message::Binary(bytes)) => Ok(Some(bytes.into())),
            Ok(_) => Ok(None),
            Err(Error::Io(error)) if error.kind() == io::ErrorKind::WouldBlock => Ok(None),
            Err(error) => Err(io::Error::other(error)),
        }
    }

    pub fn tell_binary(&mut self, frame: Vec<u8>) -> io::Result<()> {
        self.0.send(Message::binary(frame)).map_err(io::Error::other)
    }

    pub fn tell(&mut self, frame: &Value) -> io::Result<()> {
        self.0.send(Message::text(frame.to_string())).map_err(io::Error::other)
    }

    /// Reads on until the client hangs up, since closing with something unread would lose the code.
    pub fn close(&mut self, code: u16) -> io::Result<()> {
        self.0.close(Some(CloseFrame { code: code.into(), reason: "".into() })).map_err(io::Error::other)?;
        loop {
            self.hear()?;
        }
    }
}
