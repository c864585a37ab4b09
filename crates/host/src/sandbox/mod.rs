//! Holds a command to its [`Bounds`].
//!
//! The agent describes an enclosure, which a keeper enters once and keeps while the description stays
//! the same. Each command is then confined within it, and has an [`Escort`] in the agent for as long
//! as any of its processes lives. `docs/sandbox.md` says what holds.

mod gateway;
mod lent;

#[cfg(target_os = "linux")]
mod linux;
mod placeholder;
mod proxy;
#[cfg_attr(target_os = "linux", allow(dead_code, reason = "built everywhere, so that it is checked"))]
mod seatbelt;
mod upstream;

use std::ffi::OsString;
use std::io;
use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use talaria_protocol::{Access, Bounds, Confinement, Network};
use tokio_util::sync::DropGuard;

use crate::lock;
use gateway::Gateway;
pub use lent::Proxy;
#[cfg(target_os = "linux")]
use linux as platform;
use placeholder::Placeholder;
pub use platform::{Cell, probe_if_asked};
#[cfg(not(target_os = "linux"))]
use seatbelt as platform;
use upstream::Upstream;

pub type Variables = Vec<(OsString, OsString)>;

pub struct Sandbox {
    machine: platform::Machine,
    upstream: Arc<Upstream>,
    temporary: PathBuf,
}

/// What a keeper needs to start one command.
pub struct Setup {
    /// For [`Cell::enter`]. It is empty if the command is not confined.
    pub enclosure: Vec<u8>,
    pub variables: Variables,
    pub escort: Option<Escort>,
}

/// Dropping it closes the command's connections through the proxy, and clears up after the command.
pub struct Escort {
    gateway: Arc<Gateway>,
    watch: platform::Watch,
    _placeholders: Vec<Placeholder>,
    _connections: DropGuard,
}

/// What the sandbox has refused a command, beside what its `Egress` did.
#[derive(Clone, Default)]
pub struct Refusals(Arc<Mutex<Vec<String>>>);

impl Sandbox {
    pub fn new(keeper: &Path, env: &Variables) -> Self {
        let variable = |name: &str| {
            let (_, value) = env.iter().rev().find(|(key, value)| key == name && !value.is_empty())?;
            value.to_str()
        };
        let temporary = Path::new(variable("TMPDIR").unwrap_or("/tmp"));
        Self {
            machine: platform::Machine::new(keeper, variable),
            upstream: Arc::new(Upstream::new(variable)),
            temporary: temporary.canonicalize().unwrap_or_default(),
        }
    }

    pub fn gap(&self, bounds: &Bounds) -> Option<String> {
        (bounds.confinement != Confinement::Off).then(|| self.machine.gap(bounds)).flatten()
    }

    pub fn watches(&self, bounds: &Bounds) -> bool {
        bounds.confinement != Confinement::Off && bounds.network != Network::Direct && self.machine.watches()
    }

    pub fn prepare(&self, bounds: &Bounds) -> io::Result<Setup> {
        let mut variables = Variables::new();
        for (name, value) in &bounds.secrets {
            if name.is_empty() || name.contains(['=', '\0']) || value.contains('\0') {
                return Err(io::Error::other(format!("the secret `{name}` cannot be put in a variable")));
            }
            variables.push((name.into(), value.into()));
        }
        match (bounds.confinement, self.gap(bounds)) {
            (Confinement::Off, _) => return Ok(Setup { enclosure: Vec::new(), variables, escort: None }),
            (Confinement::Strict, Some(gap)) => {
                return Err(io::Error::other(format!("it {gap}; call it again to ask the user")));
            }
            (Confinement::Strict | Confinement::BestEffort, _) => {}
        }
        let placeholders = placeholder::make_room(&bounds.paths);
        let gateway = Arc::new(Gateway::new(bounds.egress.clone(), self.upstream.clone()));
        let (enclosure, watch) = self.machine.enclose(bounds, &gateway)?;
        if bounds.paths.access(&self.temporary) != Access::Write {
            variables.push(("TMPDIR".into(), platform::scratch().into()));
        }
        if self.watches(bounds) {
            variables.extend(proxy_variables(watch.proxy()));
        }
        let connections = gateway.ended.clone().drop_guard();
        let escort = Escort { gateway, watch, _placeholders: placeholders, _connections: connections };
        Ok(Setup { enclosure, variables, escort: Some(escort) })
    }
}

impl Escort {
    /// To be called once the keeper with this process id has started the command. `hatch` is the
    /// other end of that keeper's standard output.
    pub fn join(&mut self, keeper: u32, hatch: &std::os::unix::net::UnixStream) -> io::Result<()> {
        self.watch.begin(keeper, hatch)
    }

    /// To be called when the shell has exited, so that the refusals are complete.
    pub fn settle(&self) {
        self.watch.settle();
    }

    pub fn refusals(&self) -> Refusals {
        self.gateway.refusals.clone()
    }
}

impl Refusals {
    const MAX: usize = 5;

    fn add(&self, reason: String) {
        let mut reasons = lock(&self.0);
        if reasons.len() < Self::MAX && !reasons.contains(&reason) {
            reasons.push(reason);
        }
    }

    pub fn list(&self) -> Vec<String> {
        lock(&self.0).clone()
    }
}

fn proxy_variables(proxy: SocketAddr) -> Variables {
    let url = format!("http://{proxy}");
    let spelt_twice = [
        ("http_proxy", &*url),
        ("https_proxy", &url),
        ("all_proxy", &url),
        ("no_proxy", "localhost,127.0.0.1,::1,0.0.0.0"),
    ];
    let both = spelt_twice
        .into_iter()
        .flat_map(|(name, value)| [(name.to_owned(), value), (name.to_uppercase(), value)]);
    // These go before a proxy in the user's own npm, Yarn or Cargo settings.
    let tools = [
        "npm_config_proxy",
        "npm_config_https_proxy",
        "YARN_HTTP_PROXY",
        "YARN_HTTPS_PROXY",
        "CARGO_HTTP_PROXY",
    ];
    both.chain(tools.map(|name| (name.to_owned(), &*url)))
        .chain([("NODE_USE_ENV_PROXY".to_owned(), "1")])
        .map(|(name, value)| (name.into(), value.into()))
        .collect()
}
