//! Stands between the product and a real server, so that a test can cut the line or impose a rate limit.

use std::io::{self, Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

const LIMITED: &[u8] =
    b"HTTP/1.1 429 Too Many Requests\r\nretry-after: 1\r\nconnection: close\r\ncontent-length: 2\r\n\r\n{}";

/// A port for another process to listen on. It is below those that the system hands out by itself.
pub fn free_port() -> u16 {
    static GIVEN: AtomicU32 = AtomicU32::new(0);
    let next = || std::process::id().wrapping_mul(211).wrapping_add(GIVEN.fetch_add(1, Ordering::Relaxed));
    let mut ports = std::iter::repeat_with(|| 12_000 + (next() % 20_000) as u16);
    ports.find(|port| TcpListener::bind(("127.0.0.1", *port)).is_ok()).expect("the ports never end")
}

/// Runs until the test process ends.
#[derive(Clone)]
pub struct Relay {
    pub port: u16,
    state: Arc<Mutex<State>>,
}

#[derive(Default)]
struct State {
    sockets: Vec<TcpStream>,
    limited: Option<String>,
    /// How the line starts, and its answer.
    refused: Option<(String, String)>,
}

impl Relay {
    /// To a port of this machine.
    pub fn to(server: u16) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").expect("a free port");
        let relay = Self { port: listener.local_addr().expect("an address").port(), state: Arc::default() };
        let own = relay.clone();
        std::thread::spawn(move || {
            for client in listener.incoming().flatten() {
                let own = own.clone();
                std::thread::spawn(move || own.carry(client, server));
            }
        });
        relay
    }

    pub fn origin(&self) -> String {
        format!("http://127.0.0.1:{}", self.port)
    }

    pub fn cut(&self) {
        self.lock().sockets.drain(..).for_each(|socket| drop(socket.shutdown(Shutdown::Both)));
    }

    /// Answers the next HTTP request whose first line holds `marker` with a 429.
    pub fn limit_next(&self, marker: &str) {
        self.lock().limited = Some(marker.to_owned());
    }

    /// In a protocol of lines, keeps the next that begins with `start` from the server, and gives `answer`.
    pub fn refuse_line(&self, start: &str, answer: &str) {
        self.lock().refused = Some((start.to_owned(), answer.to_owned()));
    }

    /// Whether that request or line has come.
    pub fn has_limited(&self) -> bool {
        let state = self.lock();
        state.limited.is_none() && state.refused.is_none()
    }

    fn carry(&self, mut client: TcpStream, server: u16) -> io::Result<()> {
        let mut server = TcpStream::connect(("127.0.0.1", server))?;
        self.lock().sockets.extend([client.try_clone()?, server.try_clone()?]);
        let (mut from, mut to) = (server.try_clone()?, client.try_clone()?);
        std::thread::spawn(move || (io::copy(&mut from, &mut to), to.shutdown(Shutdown::Write)));
        let mut buffer = [0; 16 << 10];
        while let Ok(length @ 1..) = client.read(&mut buffer) {
            let chunk = String::from_utf8_lossy(&buffer[..length]);
            let first_line =
                chunk.lines().next().filter(|line| line.ends_with("HTTP/1.1")).unwrap_or_default();
            if self.lock().limited.take_if(|marker| first_line.contains(&**marker)).is_some() {
                client.write_all(LIMITED)?;
                return io::copy(&mut client, &mut io::sink()).map(drop);
            }
            if let Some((_, answer)) = self.lock().refused.take_if(|(start, _)| chunk.starts_with(&**start)) {
                client.write_all(format!("{answer}\r\n").as_bytes())?;
                server.write_all(chunk.split_once('\n').unwrap_or_default().1.as_bytes())?;
                continue;
            }
            server.write_all(&buffer[..length])?;
        }
        server.shutdown(Shutdown::Both)
    }

    fn lock(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
