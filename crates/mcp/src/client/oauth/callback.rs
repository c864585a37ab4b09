//! Takes the browser's one request at the end of a login.

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use talaria_net::Url;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};

const MAX_HEAD_BYTES: u64 = 64 << 10;

/// The address that was asked for with this `state`. Browsers also open idle connections and ask for icons.
pub(super) async fn receive(listener: &TcpListener, state: &str) -> String {
    let mut visitors = FuturesUnordered::new();
    loop {
        tokio::select! {
            Ok((socket, _)) = listener.accept() => visitors.push(greet(socket, state)),
            Some(greeted) = visitors.next() => if let Some(address) = greeted {
                return address;
            },
            else => {}
        }
    }
}

async fn greet(mut socket: TcpStream, state: &str) -> Option<String> {
    let mut lines = BufReader::new((&mut socket).take(MAX_HEAD_BYTES)).lines();
    let first = lines.next_line().await.ok()??;
    while !lines.next_line().await.ok()??.is_empty() {}
    let url = Url::parse(&format!("http://localhost{}", first.split(' ').nth(1)?)).ok()?;
    let is_ours = url.query_pairs().any(|(name, value)| name == "state" && value == state);
    let (status, text) = match is_ours {
        true => ("200 OK", "Talaria has the answer. You can close this tab."),
        false => ("404 Not Found", "This is not the login that Talaria waits for."),
    };
    let head = format!("HTTP/1.1 {status}\r\nContent-Type: text/plain\r\nContent-Length: {}", text.len());
    drop(socket.write_all(format!("{head}\r\nConnection: close\r\n\r\n{text}").as_bytes()).await);
    is_ours.then(|| url.into())
}
