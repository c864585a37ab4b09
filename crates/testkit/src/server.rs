//! Serves a script and keeps what it was sent.
//!
//! It is written on bare sockets because the tests are about what no HTTP library will do:
//! split a character, stall, or hang up early.

use std::collections::{BTreeMap, VecDeque};
use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex, PoisonError};

use serde_json::Value;

use crate::{Response, fail};

/// Runs until the test process ends.
pub struct Server {
    /// Such as `http://127.0.0.1:40123`.
    pub origin: String,
    received: Arc<Mutex<Vec<Received>>>,
}

#[derive(Debug, Clone)]
pub struct Received {
    pub method: String,
    pub path: String,
    /// Names are in lower case.
    pub headers: BTreeMap<String, String>,
    pub body: String,
    pub json: Value,
}

type Respond = dyn Fn(&Received) -> Response + Send + Sync;

impl Server {
    /// Gives these responses to POST requests in order, and a 400 after them.
    pub fn script(responses: impl IntoIterator<Item = Response>) -> Self {
        let responses = Mutex::new(responses.into_iter().collect::<VecDeque<_>>());
        Self::with(move |request| match request.method.as_str() {
            "POST" => responses
                .lock()
                .unwrap_or_else(PoisonError::into_inner)
                .pop_front()
                .unwrap_or_else(|| fail(400, "the script is over")),
            _ => fail(404, "no such route"),
        })
    }

    /// Like a real provider, it refuses a chat history in which calls and results do not pair up.
    pub fn with(respond: impl Fn(&Received) -> Response + Send + Sync + 'static) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").expect("a free port");
        let origin = format!("http://{}", listener.local_addr().expect("a bound address"));
        let (received, respond): (Arc<Mutex<_>>, Arc<Respond>) = (Arc::default(), Arc::new(respond));
        let log = Arc::clone(&received);
        std::thread::spawn(move || {
            for socket in listener.incoming().flatten() {
                let (log, respond) = (Arc::clone(&log), Arc::clone(&respond));
                std::thread::spawn(move || serve(&socket, &log, &*respond));
            }
        });
        Self { origin, received }
    }

    pub fn base_url(&self) -> String {
        format!("{}/v1", self.origin)
    }

    /// The POST requests so far.
    pub fn requests(&self) -> Vec<Received> {
        let received = self.received.lock().unwrap_or_else(PoisonError::into_inner);
        received.iter().filter(|request| request.method == "POST").cloned().collect()
    }

    pub fn last_request(&self) -> Received {
        self.requests().pop().expect("the model was sent a request")
    }
}

fn serve(mut socket: &TcpStream, log: &Mutex<Vec<Received>>, respond: &Respond) -> io::Result<()> {
    socket.set_nodelay(true)?;
    let mut reader = BufReader::new(socket);
    loop {
        let request = read_request(&mut reader)?;
        log.lock().unwrap_or_else(PoisonError::into_inner).push(request.clone());
        let response = request.flaw().map_or_else(|| respond(&request), |flaw| fail(400, &flaw));
        let headers: String =
            response.headers.iter().map(|(name, value)| format!("{name}: {value}\r\n")).collect();
        socket.write_all(
            format!("HTTP/1.1 {} -\r\n{headers}transfer-encoding: chunked\r\n\r\n", response.status)
                .as_bytes(),
        )?;
        for piece in response.pieces.iter().filter(|piece| !piece.is_empty()) {
            socket.write_all(&[format!("{:x}\r\n", piece.len()).as_bytes(), piece, b"\r\n"].concat())?;
        }
        if response.stalls {
            return io::copy(&mut reader, &mut io::sink()).map(drop);
        }
        socket.write_all(b"0\r\n\r\n")?;
    }
}

fn read_request(reader: &mut BufReader<&TcpStream>) -> io::Result<Received> {
    let head: Vec<String> =
        reader.lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
    let mut start = head.first().ok_or(io::ErrorKind::UnexpectedEof)?.split(' ').map(str::to_owned);
    let fields = head.iter().skip(1).filter_map(|line| line.split_once(": "));
    let headers: BTreeMap<_, _> =
        fields.map(|(name, value)| (name.to_lowercase(), value.to_owned())).collect();
    let mut body = vec![0; headers.get("content-length").and_then(|length| length.parse().ok()).unwrap_or(0)];
    reader.read_exact(&mut body)?;
    let body = String::from_utf8(body).map_err(io::Error::other)?;
    let json = serde_json::from_str(&body).unwrap_or_default();
    Ok(Received {
        method: start.next().unwrap_or_default(),
        path: start.next().unwrap_or_default(),
        headers,
        body,
        json,
    })
}

impl Received {
    pub fn messages(&self) -> &[Value] {
        self.json["messages"].as_array().map_or(&[], Vec::as_slice)
    }

    /// The content of each message with this role.
    pub fn texts(&self, role: &str) -> Vec<&str> {
        self.messages()
            .iter()
            .filter(|message| message["role"] == role)
            .filter_map(|message| message["content"].as_str())
            .collect()
    }

    /// Every tool result in the history, parsed.
    pub fn results(&self) -> Vec<Value> {
        self.texts("tool")
            .into_iter()
            .map(|text| serde_json::from_str(text).unwrap_or_else(|_| text.into()))
            .collect()
    }

    /// The names of the tools that were sent whole.
    pub fn tools(&self) -> Vec<&str> {
        self.json["tools"]
            .as_array()
            .into_iter()
            .flatten()
            .filter_map(|tool| tool["function"]["name"].as_str())
            .collect()
    }

    fn flaw(&self) -> Option<String> {
        let mut open: Vec<&Value> = Vec::new();
        for message in self.messages() {
            if message["role"] == "tool" {
                let Some(at) = open.iter().position(|id| **id == message["tool_call_id"]) else {
                    return Some(format!("invalid history: result {} has no call", message["tool_call_id"]));
                };
                open.remove(at);
            } else if !open.is_empty() {
                break;
            }
            for call in message["tool_calls"].as_array().into_iter().flatten() {
                if serde_json::from_str::<Value>(call["function"]["arguments"].as_str().unwrap_or_default())
                    .is_err()
                {
                    return Some(format!("invalid history: the arguments of {} are not JSON", call["id"]));
                }
                open.push(&call["id"]);
            }
        }
        open.first().map(|id| format!("invalid history: call {id} has no result"))
    }
}
