//! The sandbox of macOS: a Seatbelt profile for `sandbox-exec`, and a proxy on a loopback port.

use std::ffi::OsString;
use std::io;
use std::net::{Ipv4Addr, SocketAddr, TcpListener};
use std::os::fd::BorrowedFd;
use std::os::unix::ffi::OsStringExt;
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Arc;

use talaria_protocol::{Access, Bounds, Network, Paths};

use super::gateway::Gateway;
use super::proxy;

const SANDBOX_EXEC: &str = "/usr/bin/sandbox-exec";

/// What programs need in order to start. Neither the keychain, the name service nor launching of
/// other applications is among the services.
const BASE: &str = r#"(version 1)
(deny default)
(allow process-fork process-exec sysctl-read pseudo-tty ipc-posix-sem ipc-posix-shm user-preference-read file-read*)
(allow signal process-info* (target same-sandbox))
(deny sysctl-read (sysctl-name-prefix "kern.procargs"))
(allow mach-lookup (global-name "com.apple.system.opendirectoryd.libinfo" "com.apple.bsd.dirhelper" "com.apple.trustd.agent"))
(allow file-write-data file-ioctl (regex #"^/dev/(null|zero|tty|ptmx|fd/[0-9]+|ttys[0-9]+)$"))
"#;
const LOOPBACK: &str = r#"(allow network-bind network-inbound (local tcp "localhost:*"))
(allow network-outbound (remote tcp "localhost:*"))
"#;
const DIRECT: &str = r#"(allow network* system-socket)
(allow mach-lookup (global-name "com.apple.SystemConfiguration.configd" "com.apple.SystemConfiguration.DNSConfiguration" "com.apple.networkd"))
"#;

/// A later rule overrides an earlier one, and the boundaries come outermost first.
fn profile(paths: &Paths, network: Network, scratch: &Path) -> String {
    let quoted = |path: &Path| {
        let plain: PathBuf = path.components().collect();
        format!("\"{}\"", plain.to_string_lossy().replace('\\', "\\\\").replace('"', "\\\""))
    };
    let mut text = BASE.to_owned() + if network == Network::Direct { DIRECT } else { LOOPBACK };
    let own = quoted(scratch);
    text += &format!("(allow file-write* network-bind network-inbound network-outbound (subpath {own}))\n");
    for (path, access) in paths.boundaries() {
        let below = format!("(subpath {})", quoted(path));
        text += &match access {
            Access::Write => format!("(allow file-read* file-write* {below})\n"),
            Access::Read => format!("(allow file-read* {below})\n(deny file-write* file-link {below})\n"),
            Access::Hidden => format!("(deny file-read-data file-write* file-link {below})\n"),
        };
        // Rules go by path, so no folder above a protected one may be renamed.
        let movable = |folder: &&Path| access < Access::Write && paths.access(folder) == Access::Write;
        for folder in path.ancestors().skip(1).filter(movable) {
            text += &format!("(deny file-write-unlink (literal {}))\n", quoted(folder));
        }
    }
    text
}

pub fn scratch() -> PathBuf {
    let temporary = std::env::temp_dir();
    temporary.canonicalize().unwrap_or(temporary).join("talaria-commands")
}

pub fn probe_if_asked() {}

pub struct Machine;

impl Machine {
    pub fn new<'a>(_keeper: &Path, _variable: impl Fn(&str) -> Option<&'a str>) -> Self {
        Self
    }

    pub fn gap(&self, bounds: &Bounds) -> Option<String> {
        let gap = match bounds.network {
            _ if !self.watches() => "would run with no sandbox, as this system has no sandbox-exec",
            Network::Filtered => {
                "could reach any service on this machine, as Seatbelt cannot tell them apart"
            }
            Network::Open | Network::Direct => return None,
        };
        Some(gap.to_owned())
    }

    pub fn watches(&self) -> bool {
        Path::new(SANDBOX_EXEC).exists()
    }

    pub fn enclose(&self, bounds: &Bounds, gateway: &Arc<Gateway>) -> io::Result<(Vec<u8>, Watch)> {
        std::fs::create_dir_all(scratch())?;
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
        listener.set_nonblocking(true)?;
        let watch = Watch(listener.local_addr()?);
        let (listener, gateway) = (tokio::net::TcpListener::from_std(listener)?, gateway.clone());
        tokio::spawn(async move {
            while let Some(Ok((client, _))) = gateway.ended.run_until_cancelled(listener.accept()).await {
                tokio::spawn(proxy::serve(client, gateway.clone()));
            }
        });
        let profile = self.watches().then(|| profile(&bounds.paths, bounds.network, &scratch()));
        Ok((profile.unwrap_or_default().into_bytes(), watch))
    }
}

pub struct Watch(SocketAddr);

impl Watch {
    pub fn proxy(&self) -> SocketAddr {
        self.0
    }

    pub fn begin(&mut self, _keeper: u32, _hatch: &UnixStream) -> io::Result<()> {
        Ok(())
    }

    pub fn settle(&self) {}
}

/// The profile.
pub struct Cell(OsString);

impl Cell {
    pub fn enter(enclosure: &[u8]) -> io::Result<Self> {
        Ok(Self(OsString::from_vec(enclosure.to_vec())))
    }

    pub fn command(&self, program: &Path, _terminal: Option<BorrowedFd<'_>>) -> io::Result<Command> {
        let mut command = Command::new(SANDBOX_EXEC);
        command.arg("-p").arg(&self.0).arg(program);
        Ok(command)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_profile_narrows_from_the_outside_in() {
        let mut paths = Paths::default();
        paths.raise(Path::new("/Users/a \"b\"/"), Access::Write);
        paths.lower(Path::new("/Users/a \"b\"/c/keys"), Access::Hidden);
        paths.raise(Path::new("/Users/a \"b\"/c/keys/hosts"), Access::Read);
        let text = profile(&paths, Network::Open, Path::new("/scratch"));
        let expected = r#"(allow file-write* network-bind network-inbound network-outbound (subpath "/scratch"))
(allow file-read* file-write* (subpath "/Users/a \"b\""))
(deny file-read-data file-write* file-link (subpath "/Users/a \"b\"/c/keys"))
(deny file-write-unlink (literal "/Users/a \"b\"/c"))
(deny file-write-unlink (literal "/Users/a \"b\""))
(allow file-read* (subpath "/Users/a \"b\"/c/keys/hosts"))
(deny file-write* file-link (subpath "/Users/a \"b\"/c/keys/hosts"))
"#;
        assert!(text.starts_with(&format!("{BASE}{LOOPBACK}{expected}")), "{text}");
        assert!(profile(&paths, Network::Direct, Path::new("/scratch")).contains("(allow network* "));
    }
}
