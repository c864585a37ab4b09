//! Serves a script and keeps what it was sent.
//!
//! It is written on bare sockets because the tests are about what no HTTP library will do:
//! split a character, stall, or hang up early.

use std::collections::{BTreeMap, VecDeque};
use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex, PoisonError};

use serde_json::Value;

use crate::formats::members;
use crate::{Format, Response, fail};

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

    /// Like a real provider, it refuses a history that breaks the rules of the format it came in.
    pub fn with(respond: impl Fn(&Received) -> Response + Send + Sync + 'static) -> Self {
        Self::start(true, Arc::new(respond))
    }

    /// It takes any history, for a client that is not under test.
    pub fn lenient(respond: impl Fn(&Received) -> Response + Send + Sync + 'static) -> Self {
        Self::start(false, Arc::new(respond))
    }

    fn start(is_strict: bool, respond: Arc<Respond>) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").expect("a free port");
        let origin = format!("http://{}", listener.local_addr().expect("a bound address"));
        let received: Arc<Mutex<_>> = Arc::default();
        let log = Arc::clone(&received);
        std::thread::spawn(move || {
            let sent = Arc::<Mutex<String>>::default();
            for socket in listener.incoming().flatten() {
                let (log, sent, respond) = (Arc::clone(&log), Arc::clone(&sent), Arc::clone(&respond));
                std::thread::spawn(move || serve(&socket, &log, &sent, is_strict, &*respond));
            }
        });
        Self { origin, received }
    }

    pub fn base_url(&self) -> String {
        format!("{}/v1", self.origin)
    }

    /// The POST requests so far.
    pub fn requests(&self) -> Vec<Received> {
        self.with_received(|all| all.iter().filter(|request| request.method == "POST").cloned().collect())
    }

    /// Looks at the requests of every method, without a copy.
    pub fn with_received<T>(&self, look: impl FnOnce(&[Received]) -> T) -> T {
        look(&self.received.lock().unwrap_or_else(PoisonError::into_inner))
    }

    pub fn last_request(&self) -> Received {
        self.with_received(|all| all.iter().rfind(|request| request.method == "POST").cloned())
            .expect("the model was sent a request")
    }
}

fn serve(
    mut socket: &TcpStream,
    log: &Mutex<Vec<Received>>,
    sent: &Mutex<String>,
    is_strict: bool,
    respond: &Respond,
) -> io::Result<()> {
    socket.set_nodelay(true)?;
    let mut reader = BufReader::new(socket);
    loop {
        let request = read_request(&mut reader)?;
        log.lock().unwrap_or_else(PoisonError::into_inner).push(request.clone());
        let (format, sent) =
            (Format::of(&request.path), || sent.lock().unwrap_or_else(PoisonError::into_inner));
        let refusal = format
            .filter(|_| is_strict && request.method == "POST")
            .and_then(|format| format.refusal(&request, &sent()));
        let response = refusal.unwrap_or_else(|| respond(&request));
        let pieces = response.pieces_in(format);
        if format.is_some() {
            sent().push_str(&String::from_utf8_lossy(&pieces.concat()));
        }
        let headers: String =
            response.headers.iter().map(|(name, value)| format!("{name}: {value}\r\n")).collect();
        socket.write_all(
            format!("HTTP/1.1 {} -\r\n{headers}transfer-encoding: chunked\r\n\r\n", response.status)
                .as_bytes(),
        )?;
        for piece in pieces.iter().filter(|piece| !piece.is_empty()) {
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
    let body = match headers.get("content-type").is_some_and(|kind| kind.starts_with("multipart/")) {
        true => String::from_utf8_lossy(&body).into_owned(),
        false => String::from_utf8(body).map_err(io::Error::other)?,
    };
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
    /// The messages, turns or items.
    pub fn messages(&self) -> &[Value] {
        members(self.json.get("messages").unwrap_or(&self.json["input"]))
    }

    /// The content of each message with this role.
    pub fn texts(&self, role: &str) -> Vec<&str> {
        self.messages()
            .iter()
            .filter(|message| message["role"] == role)
            .filter_map(|message| message["content"].as_str())
            .collect()
    }

    /// Every tool result in the history, parsed, in any format.
    pub fn results(&self) -> Vec<Value> {
        let of_items = self.messages().iter().map(|item| &item["output"]);
        let blocks = self.messages().iter().flat_map(|turn| members(&turn["content"]));
        let of_blocks =
            blocks.flat_map(|block| [&block["content"], &block["toolResult"]["content"][0]["text"]]);
        let texts = self.texts("tool").into_iter().chain(of_items.chain(of_blocks).filter_map(Value::as_str));
        texts.map(|text| serde_json::from_str(text).unwrap_or_else(|_| text.into())).collect()
    }

    /// The names of the tools that were sent whole.
    pub fn tools(&self) -> Vec<&str> {
        let tools = members(&self.json["tools"]).iter();
        tools.filter_map(|tool| tool.get("function").unwrap_or(tool)["name"].as_str()).collect()
    }
}
