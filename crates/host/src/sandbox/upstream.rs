//! The user's own proxy, as the usual variables name it.

use std::io;
use std::net::IpAddr;

use hyper_util::client::proxy::matcher::{Intercept, Matcher};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use super::gateway::{Target, connect};
use super::proxy::{read_head, read_socks_target};

pub struct Upstream(Matcher);

pub struct Hop(Intercept);

impl Upstream {
    pub fn new<'a>(variable: impl Fn(&str) -> Option<&'a str>) -> Self {
        let either_case =
            |name: &str| variable(name).or_else(|| variable(&name.to_uppercase())).unwrap_or_default();
        let matcher = Matcher::builder()
            .http(either_case("http_proxy"))
            .https(either_case("https_proxy"))
            .all(either_case("all_proxy"))
            .no(either_case("no_proxy"));
        Self(matcher.build())
    }

    pub fn choose(&self, scheme: &str, target: &Target) -> Option<Hop> {
        self.0.intercept(&format!("{scheme}://{target}").parse().ok()?).map(Hop)
    }
}

impl Hop {
    /// Whether it takes a plain HTTP request as it is, with no tunnel.
    pub fn speaks_http(&self) -> bool {
        self.0.uri().scheme_str() == Some("http")
    }

    pub async fn connect(&self) -> io::Result<TcpStream> {
        let uri = self.0.uri();
        let port = uri.port_u16().unwrap_or(if self.speaks_http() { 80 } else { 1080 });
        let stream = connect((uri.host().unwrap_or_default().trim_matches(['[', ']']), port)).await;
        stream.map_err(|error| io::Error::other(format!("the user's proxy does not answer: {error}")))
    }

    /// A header line, or nothing.
    pub fn authorization(&self) -> String {
        let value = self.0.basic_auth().and_then(|value| value.to_str().ok());
        value.map(|value| format!("Proxy-Authorization: {value}\r\n")).unwrap_or_default()
    }

    pub async fn tunnel(&self, target: &Target) -> io::Result<TcpStream> {
        match self.0.uri().scheme_str() {
            Some("http") => self.http_tunnel(target).await,
            Some("socks5" | "socks5h") => self.socks_tunnel(target).await,
            _ => Err(io::Error::other("the sandbox can use only an http:// or socks5:// proxy")),
        }
    }

    async fn http_tunnel(&self, target: &Target) -> io::Result<TcpStream> {
        let mut stream = self.connect().await?;
        let request = format!("CONNECT {target} HTTP/1.1\r\nHost: {target}\r\n{}\r\n", self.authorization());
        stream.write_all(request.as_bytes()).await?;
        let head = read_head(&mut stream).await?;
        match String::from_utf8_lossy(&head)
            .split_whitespace()
            .nth(1)
            .and_then(|code| code.parse::<u16>().ok())
        {
            Some(200..300) => Ok(stream),
            status => {
                Err(io::Error::other(format!("the user's proxy answered {}", status.unwrap_or_default())))
            }
        }
    }

    async fn socks_tunnel(&self, target: &Target) -> io::Result<TcpStream> {
        let mut stream = self.connect().await?;
        let counted = |text: &str| {
            let length =
                u8::try_from(text.len()).map_err(|_| io::Error::other("a name is too long for SOCKS"))?;
            io::Result::Ok([&[length], text.as_bytes()].concat())
        };
        let offer: &[u8] = if self.0.raw_auth().is_some() { &[5, 2, 0, 2] } else { &[5, 1, 0] };
        let mut status = exchange(&mut stream, offer).await?;
        if let (2, Some((user, password))) = (status, self.0.raw_auth()) {
            status = exchange(&mut stream, &[vec![1], counted(user)?, counted(password)?].concat()).await?;
        }
        if status == 0 {
            let (kind, host) = match target.address() {
                Some(IpAddr::V4(ip)) => (1, ip.octets().to_vec()),
                Some(IpAddr::V6(ip)) => (4, ip.octets().to_vec()),
                None => (3, counted(&target.host)?),
            };
            let request = [&[5, 1, 0, kind], &host[..], &target.port.to_be_bytes()].concat();
            status = exchange(&mut stream, &request).await?;
        }
        if status != 0 {
            return Err(io::Error::other(format!("the user's proxy refused, with SOCKS code {status}")));
        }
        read_socks_target(&mut stream).await?;
        Ok(stream)
    }
}

/// Sends a SOCKS message, and gives the byte after the answer's version.
async fn exchange(stream: &mut TcpStream, message: &[u8]) -> io::Result<u8> {
    stream.write_all(message).await?;
    Ok(stream.read_u16().await?.to_be_bytes()[1])
}
