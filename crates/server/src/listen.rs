//! Listens where the config says, and bounds what a connection can take: their number, and their time.

use std::convert::Infallible;
use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use serde::{Deserialize, Serialize};
use talaria_protocol::CancellationToken;
use tokio::net::{TcpListener, TcpSocket, TcpStream};
use tokio::sync::Semaphore;
use tokio::time::{sleep, timeout};

use crate::{Api, ApiError, Settings, guard, run};

const BACKLOG: u32 = 4096;
/// What a connection may buffer each way, and so also the most that headers may take.
const BUFFER_BYTES: usize = 64 * 1024;
/// For the bodies of all requests together.
const BODIES_BYTES: usize = 200_000_000;
const RETRY: Duration = Duration::from_secs(2);
/// How long runs have to end at a stop. Those that are kept go on at the next start.
const LAST_RUNS: Duration = Duration::from_secs(5);
const BETWEEN_PRUNINGS: Duration = Duration::from_secs(6 * 3600);

pub struct Server {
    /// The first is served with no `/p/…`, and its settings say where to listen.
    pub(crate) profiles: Vec<Arc<Api>>,
    /// Is given each request's line.
    pub(crate) access_log: Box<dyn Fn(&str) + Send + Sync>,
    pub(crate) room_for_bodies: Arc<Semaphore>,
}

/// What came of the settings.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Listening {
    Off,
    At(SocketAddr),
    /// The cause and the cure. It is tried again.
    Failed(String),
}

impl Server {
    pub fn new(
        own: Arc<Api>,
        others: Vec<Arc<Api>>,
        access_log: Box<dyn Fn(&str) + Send + Sync>,
    ) -> Arc<Self> {
        let profiles = [own].into_iter().chain(others).collect();
        Arc::new(Self { profiles, access_log, room_for_bodies: Arc::new(Semaphore::new(BODIES_BYTES)) })
    }

    /// Follows the settings until `stop`. `open_files` is called before listening, and gives the process's limit.
    pub async fn run(
        self: Arc<Self>,
        stop: CancellationToken,
        open_files: impl Fn() -> usize,
        report: impl Fn(&Listening),
    ) {
        let (mut served, mut reported) = (self.profiles[0].served.subscribe(), None);
        let mut tell = |state: Listening| {
            if reported.as_ref() != Some(&state) {
                report(reported.insert(state));
            }
        };
        let place = |settings: &Settings| settings.is_on().then(|| (settings.host.clone(), settings.port));
        while !stop.is_cancelled() {
            let wanted = place(&served.borrow().settings);
            let closing = stop.child_token();
            let _close = closing.drop_guard_ref();
            let serve = async {
                let Some((host, port)) = &wanted else {
                    tell(Listening::Off);
                    return std::future::pending().await;
                };
                match bind(host, *port).await {
                    Ok((listener, address)) => {
                        // Before any request is read, so that each finds its run.
                        self.profiles.iter().for_each(|api| drop(run::recover(api)));
                        // A turn also holds its session's lock, and a connection to the model.
                        let most = open_files().saturating_sub(100).max(30) / 3;
                        tell(Listening::At(address));
                        tokio::join!(self.accept(listener, most, &closing), self.keep_up());
                    }
                    Err(error) => {
                        let cure = "free it, or set API_SERVER_HOST and API_SERVER_PORT";
                        tell(Listening::Failed(format!("cannot listen on {host}:{port}: {error}; {cure}")));
                        sleep(RETRY).await;
                    }
                }
            };
            tokio::select! {
                () = serve => {}
                _ = async { served.wait_for(|new| place(&new.settings) != wanted).await.is_ok() } => {}
                () = stop.cancelled() => {}
            }
        }
        let rest = async {
            while !self.profiles.iter().all(|api| api.runs.are_at_rest()) {
                // This also lets the last answers go out.
                sleep(Duration::from_millis(100)).await;
            }
        };
        let _ = timeout(LAST_RUNS, rest).await;
    }

    async fn accept(self: &Arc<Self>, listener: TcpListener, most: usize, closing: &CancellationToken) {
        let seats = Arc::new(Semaphore::new(most.min(Semaphore::MAX_PERMITS)));
        loop {
            match (listener.accept().await, seats.clone().try_acquire_owned()) {
                (Ok((stream, peer)), Ok(seat)) => {
                    let (server, closing) = (self.clone(), closing.clone());
                    tokio::spawn(async move {
                        server.converse(stream, peer, closing).await;
                        drop(seat);
                    });
                }
                (Ok((stream, peer)), Err(_)) => {
                    (self.access_log)(&format!(
                        "{:.3} {} - - - 429 0ms\n",
                        jiff::Timestamp::now(),
                        peer.ip()
                    ));
                    let _ = turn_away(stream, most);
                }
                (Err(error), _) => {
                    tracing::warn!("the API cannot take a connection: {error}");
                    sleep(Duration::from_millis(200)).await;
                }
            }
        }
    }

    async fn converse(self: Arc<Self>, stream: TcpStream, peer: SocketAddr, closing: CancellationToken) {
        let _ = stream.set_nodelay(true);
        // A client that has vanished, or takes no more of an answer, is dropped.
        #[cfg(target_os = "linux")]
        let _ = socket2::SockRef::from(&stream).set_tcp_user_timeout(Some(Duration::from_secs(60)));
        let patience = self.profiles[0].served().settings.read_timeout();
        // Boxed, so that an idle connection does not hold room for a request.
        let service = service_fn(|request| {
            let server = self.clone();
            Box::pin(async move { Ok::<_, Infallible>(guard::answer(&server, request, peer).await) })
        });
        let connection = http1::Builder::new()
            .timer(TokioTimer::new())
            .header_read_timeout(patience)
            .max_buf_size(BUFFER_BYTES)
            .serve_connection(TokioIo::new(stream), service)
            .with_upgrades();
        let mut connection = std::pin::pin!(connection);
        // An error is the client's, and only ends its own connection.
        if closing.run_until_cancelled(&mut connection).await.is_none() {
            connection.as_mut().graceful_shutdown();
            let _ = connection.await;
        }
    }

    /// A key that is taken back loses its runs even if no request comes.
    async fn keep_up(&self) {
        loop {
            self.profiles.iter().for_each(|api| api.prune());
            for _ in 0..BETWEEN_PRUNINGS.as_secs() {
                sleep(Duration::from_secs(1)).await;
                self.profiles.iter().for_each(|api| api.keyring.refresh());
            }
        }
    }
}

async fn bind(host: &str, port: u16) -> io::Result<(TcpListener, SocketAddr)> {
    let found = tokio::net::lookup_host((host, port)).await?.min_by_key(SocketAddr::is_ipv6);
    let address = found.ok_or_else(|| io::Error::other("the name has no address"))?;
    let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
    socket.set_reuseaddr(true)?;
    socket.bind(address)?;
    let listener = socket.listen(BACKLOG)?;
    listener.local_addr().map(|address| (listener, address))
}

/// It waits for nothing, so it holds no file.
fn turn_away(stream: TcpStream, most: usize) -> io::Result<()> {
    use io::{Read, Write};
    let refusal =
        ApiError::too_many(format!("{most} connections are open; try again, or raise `ulimit -Hn`"), 1);
    let (mut stream, body) = (stream.into_std()?, serde_json::to_string(&refusal.body())?);
    // To close with the request unread would reset the connection.
    let _ = stream.read(&mut [0; 16_384]);
    let head = "HTTP/1.1 429 Too Many Requests\r\nretry-after: 1\r\nconnection: close\r\ncontent-type: application/json";
    stream.write_all(format!("{head}\r\ncontent-length: {}\r\n\r\n{body}", body.len()).as_bytes())
}
