//! One command's way to other hosts.
//!
//! Invariant: `Egress` is asked before a name is looked up, and the address that was checked is the
//! one that is connected to.

use std::io;
use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use talaria_net::is_private_address;
use talaria_protocol::{CancellationToken, Egress, Passage};
use tokio::net::TcpStream;

use super::Refusals;
use super::upstream::{Hop, Upstream};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(15);

pub struct Gateway {
    egress: Arc<dyn Egress>,
    upstream: Arc<Upstream>,
    pub refusals: Refusals,
    pub ended: CancellationToken,
}

/// The host is spelt as in a URL, so an IPv6 address has brackets.
pub struct Target {
    pub host: String,
    pub port: u16,
}

pub enum Route {
    Direct(TcpStream),
    /// Through the user's own proxy, which has not been contacted yet.
    Via(Hop),
}

pub enum Failure {
    Refused(String),
    Unreachable(String),
}

impl Gateway {
    pub fn new(egress: Arc<dyn Egress>, upstream: Arc<Upstream>) -> Self {
        Self { egress, upstream, refusals: Refusals::default(), ended: CancellationToken::new() }
    }

    /// Whether a command may connect straight to `address`. Blocks.
    #[cfg(target_os = "linux")]
    pub fn admits(&self, address: SocketAddr) -> bool {
        let host = match address.ip() {
            IpAddr::V4(ip) => ip.to_string(),
            IpAddr::V6(ip) => format!("[{ip}]"),
        };
        let target = Target { host, port: address.port() };
        let passage = self.egress.admit(target.name(), target.port);
        passage.is_ok_and(|passage| self.check(&target, passage, &[address]).is_ok())
    }

    /// `scheme` chooses among the user's proxies.
    pub async fn route(&self, target: &Target, scheme: &str) -> Result<Route, Failure> {
        let (egress, name, port) = (self.egress.clone(), target.name().to_owned(), target.port);
        let asked = tokio::task::spawn_blocking(move || egress.admit(&name, port)).await;
        let passage = asked.map_err(|error| target.unreachable(error))?.map_err(Failure::Refused)?;
        let found = tokio::net::lookup_host((target.name(), port)).await.map(Vec::from_iter);
        let addresses = found.as_deref().unwrap_or_default();
        self.check(target, passage, addresses)?;
        // Behind a proxy there is often no name service, so a name that is not found is left to it.
        if !addresses.iter().any(|address| address.ip().to_canonical().is_loopback())
            && let Some(hop) = self.upstream.choose(scheme, target)
        {
            return Ok(Route::Via(hop));
        }
        let mut failure = io::Error::other("it has no address");
        for address in found.map_err(|error| target.unreachable(error))? {
            match connect(address).await {
                Ok(stream) => return Ok(Route::Direct(stream)),
                Err(error) => failure = error,
            }
        }
        Err(target.unreachable(failure))
    }

    fn check(&self, target: &Target, passage: Passage, addresses: &[SocketAddr]) -> Result<(), Failure> {
        if passage.private || !addresses.iter().map(SocketAddr::ip).any(is_private_address) {
            return Ok(());
        }
        let reason =
            format!("{target} is a private address; to ask the user, add `host:{target}` to `access`");
        self.refusals.add(reason.clone());
        Err(Failure::Refused(reason))
    }
}

pub async fn connect(address: impl tokio::net::ToSocketAddrs) -> io::Result<TcpStream> {
    let stream = tokio::time::timeout(CONNECT_TIMEOUT, TcpStream::connect(address)).await??;
    stream.set_nodelay(true)?;
    Ok(stream)
}

impl Target {
    /// Reads `host:port` as a URL would, so that one host has one spelling.
    pub fn parse(authority: &str) -> Option<Self> {
        Self::of(&format!("http://{authority}").parse().ok()?)
    }

    pub fn of(url: &talaria_net::Url) -> Option<Self> {
        Some(Self { host: url.host_str()?.to_owned(), port: url.port_or_known_default()? })
    }

    pub fn name(&self) -> &str {
        self.host.trim_matches(['[', ']'])
    }

    pub fn address(&self) -> Option<IpAddr> {
        self.name().parse().ok()
    }

    pub fn unreachable(&self, cause: impl std::fmt::Display) -> Failure {
        Failure::Unreachable(format!("cannot reach {self}: {cause}"))
    }
}

impl std::fmt::Display for Target {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(out, "{}:{}", self.host, self.port)
    }
}
