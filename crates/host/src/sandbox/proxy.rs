//! The proxy that commands are given: plain HTTP, CONNECT and SOCKS5 on one address.
//!
//! Invariant: a connection reaches one host, the one that its [`Gateway`] was asked about.

use std::io;
use std::net::{Ipv4Addr, Ipv6Addr};
use std::sync::Arc;

use talaria_net::Url;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWriteExt, BufReader, copy, copy_bidirectional};
use tokio::net::TcpStream;

use super::gateway::{Failure, Gateway, Route, Target};

const MAX_HEAD: usize = 64 << 10;
const MAX_HEADERS: usize = 200;
const SOCKS: u8 = 5;

type Client = BufReader<TcpStream>;

/// Serves one connection until it, or the command, ends.
pub async fn serve(client: TcpStream, gateway: Arc<Gateway>) {
    let serving = async {
        client.set_nodelay(true)?;
        let mut first = [0];
        client.peek(&mut first).await?;
        let client = BufReader::new(client);
        if first == [SOCKS] { socks(client, &gateway).await } else { http(client, &gateway).await }
    };
    if let Some(Err(error)) = gateway.ended.run_until_cancelled(serving).await {
        tracing::debug!("a command's connection to the proxy ended: {error}");
    }
}

async fn tunnel(gateway: &Gateway, target: &Target) -> Result<TcpStream, Failure> {
    match gateway.route(target, "https").await? {
        Route::Direct(server) => Ok(server),
        Route::Via(hop) => hop.tunnel(target).await.map_err(|error| target.unreachable(error)),
    }
}

async fn http(mut client: Client, gateway: &Gateway) -> io::Result<()> {
    let head = read_head(&mut client).await?;
    let mut headers = [httparse::EMPTY_HEADER; MAX_HEADERS];
    let mut request = httparse::Request::new(&mut headers);
    let parsed = request.parse(&head).is_ok_and(|status| status.is_complete());
    let path = request.path.filter(|_| parsed).unwrap_or_default();
    let url = Url::parse(path).ok().filter(|url| url.scheme() == "http");
    let outcome = match (request.method, Target::parse(path), url) {
        (Some("CONNECT"), Some(target), _) => match tunnel(gateway, &target).await {
            Ok(mut server) => {
                client.write_all(b"HTTP/1.1 200 Connection established\r\n\r\n").await?;
                return copy_bidirectional(&mut client, &mut server).await.map(drop);
            }
            Err(failure) => Err(failure),
        },
        (_, _, Some(url)) => forward(&mut client, &request, &url, gateway).await,
        _ => return answer(client, 400, "this proxy takes CONNECT, or a request for an http:// URL").await,
    };
    match outcome {
        Ok(()) => part(client).await,
        Err(Failure::Refused(reason)) => answer(client, 403, &reason).await,
        Err(Failure::Unreachable(reason)) => answer(client, 502, &reason).await,
    }
}

/// Passes one plain request on. An error means that the client has been sent nothing.
async fn forward(
    client: &mut Client,
    request: &httparse::Request<'_, '_>,
    url: &Url,
    gateway: &Gateway,
) -> Result<(), Failure> {
    let target = Target::of(url).ok_or_else(|| Failure::Unreachable("the URL has no host".to_owned()))?;
    let header = |name: &str| request.headers.iter().find(|header| header.name.eq_ignore_ascii_case(name));
    let authority = if url.port().is_some() { target.to_string() } else { target.host.clone() };
    let (server, proxy) = match gateway.route(&target, "http").await? {
        Route::Direct(server) => (Ok(server), None),
        Route::Via(hop) if hop.speaks_http() => (hop.connect().await, Some(hop)),
        Route::Via(hop) => (hop.tunnel(&target).await, None),
    };
    let mut server = server.map_err(|error| target.unreachable(error))?;
    let length =
        header("content-length").and_then(|header| str::from_utf8(header.value).ok()?.parse::<u64>().ok());
    let chunked = header("transfer-encoding").is_some();
    // Another proxy would take whatever follows the body as a request for any host.
    if chunked && proxy.is_some() {
        return Err(target.unreachable("behind the user's proxy, a plain HTTP body needs a Content-Length"));
    }

    let origin = if proxy.is_some() { format!("http://{authority}") } else { String::new() };
    let query = url.query().map(|query| format!("?{query}")).unwrap_or_default();
    let (method, version) = (request.method.unwrap_or_default(), request.version.unwrap_or(1));
    let mut head =
        format!("{method} {origin}{}{query} HTTP/1.{version}\r\nHost: {authority}\r\n", url.path());
    head += &proxy.map(|hop| hop.authorization()).unwrap_or_default();
    head += &length
        .filter(|_| !chunked)
        .map(|length| format!("Content-Length: {length}\r\n"))
        .unwrap_or_default();
    let mut head = head.into_bytes();
    for header in request.headers.iter() {
        let name = header.name.to_lowercase();
        if !name.starts_with("proxy-")
            && !["host", "connection", "keep-alive", "content-length"].contains(&&*name)
        {
            head.extend([header.name.as_bytes(), b": ", header.value, b"\r\n"].concat());
        }
    }
    head.extend(b"Connection: close\r\n\r\n");

    let ((from_client, mut to_client), (mut from_server, mut to_server)) =
        (tokio::io::split(client), server.split());
    let mut body = from_client.take(if chunked { u64::MAX } else { length.unwrap_or(0) });
    let send = async {
        let _ = copy(&mut head.as_slice().chain(&mut body), &mut to_server).await;
        std::future::pending().await
    };
    // A failure from here on shows as a response that is cut short.
    tokio::select! { _ = copy(&mut from_server, &mut to_client) => Ok(()), () = send => Ok(()) }
}

/// The reason is in the status line too, as that is all that most clients show of a failed CONNECT.
async fn answer(mut client: Client, status: u16, reason: &str) -> io::Result<()> {
    let line: String = reason.chars().map(|c| if c.is_ascii_graphic() { c } else { ' ' }).take(500).collect();
    let body = format!("Talaria's sandbox: {reason}\n");
    let head =
        format!("HTTP/1.1 {status} {line}\r\nContent-Type: text/plain; charset=utf-8\r\nConnection: close");
    client.write_all(format!("{head}\r\nContent-Length: {}\r\n\r\n{body}", body.len()).as_bytes()).await?;
    part(client).await
}

/// To close with a request unread would reset the connection, and the answer with it.
async fn part(mut client: Client) -> io::Result<()> {
    client.shutdown().await?;
    copy(&mut client, &mut tokio::io::sink()).await.map(drop)
}

async fn socks(mut client: Client, gateway: &Gateway) -> io::Result<()> {
    let [_, methods] = client.read_u16().await?.to_be_bytes();
    client.read_exact(&mut vec![0; methods.into()]).await?;
    client.write_all(&[SOCKS, 0]).await?;
    let [_, command] = client.read_u16().await?.to_be_bytes();
    let (status, server) = match Target::parse(&read_socks_target(&mut client).await?) {
        Some(target) if command == 1 => match tunnel(gateway, &target).await {
            Ok(server) => (0, Some(server)),
            Err(Failure::Refused(_)) => (2, None),
            Err(Failure::Unreachable(_)) => (4, None),
        },
        _ => (7, None),
    };
    client.write_all(&[SOCKS, status, 0, 1, 0, 0, 0, 0, 0, 0]).await?;
    match server {
        Some(mut server) => copy_bidirectional(&mut client, &mut server).await.map(drop),
        None => Ok(()),
    }
}

/// Reads a SOCKS request or reply from its reserved byte on, and gives `host:port`.
pub async fn read_socks_target(from: &mut (impl AsyncRead + Unpin)) -> io::Result<String> {
    let host = match from.read_u16().await? {
        1 => Ipv4Addr::from_bits(from.read_u32().await?).to_string(),
        4 => format!("[{}]", Ipv6Addr::from_bits(from.read_u128().await?)),
        3 => {
            let mut name = vec![0; from.read_u8().await?.into()];
            from.read_exact(&mut name).await?;
            String::from_utf8_lossy(&name).into_owned()
        }
        _ => return Err(io::Error::other("that is not SOCKS5")),
    };
    Ok(format!("{host}:{}", from.read_u16().await?))
}

/// Reads up to the empty line that ends an HTTP head, and not a byte more.
pub async fn read_head(from: &mut (impl AsyncRead + Unpin)) -> io::Result<Vec<u8>> {
    let mut head = Vec::new();
    while !head.ends_with(b"\n\r\n") && !head.ends_with(b"\n\n") {
        if head.len() == MAX_HEAD {
            return Err(io::Error::other("an HTTP head is longer than 64 KB"));
        }
        head.push(from.read_u8().await?);
    }
    Ok(head)
}
