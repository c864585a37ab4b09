//! Finds what this system allows by trying it, in a process of its own.
//!
//! No setting can be trusted for that: Ubuntu lets a user namespace be made, and then denies its use.

use std::io::{self, Read, Write};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, Stdio};

use talaria_protocol::{Network, Paths};

use super::plan::Plan;
use super::{call, filter, namespaces};

const NAME: &str = "sandbox-probe";

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Support {
    /// The version of Landlock's interface, or 0.
    pub landlock: u8,
    pub namespaces: bool,
    pub seccomp: bool,
    /// Whether the agent can answer for a command's system calls.
    pub broker: bool,
}

impl Support {
    pub fn find(keeper: &Path) -> io::Result<Self> {
        let ask = || {
            let mut command = Command::new(keeper);
            command.arg0(NAME).env_clear().stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null());
            let mut probe = command.spawn()?;
            let mut answer = [0; 4];
            let read = probe.stdout.take().map_or(Ok(()), |mut output| output.read_exact(&mut answer));
            let reachable = call::can_reach(probe.id().cast_signed());
            drop(probe.stdin.take());
            // The kernel takes its time over the end of a namespace.
            std::thread::Builder::new().spawn(move || probe.wait())?;
            let found = read.map(|()| Self::decode(answer))?;
            io::Result::Ok(Self { broker: found.broker && reachable, ..found })
        };
        ask().map_err(|error| {
            io::Error::other(format!(
                "cannot run {}: {error}; if it has moved, restart Talaria",
                keeper.display()
            ))
        })
    }

    pub fn encode(self) -> [u8; 4] {
        [self.landlock, self.namespaces.into(), self.seccomp.into(), self.broker.into()]
    }

    pub fn decode([landlock, namespaces, seccomp, broker]: [u8; 4]) -> Self {
        Self { landlock, namespaces: namespaces == 1, seccomp: seccomp == 1, broker: broker == 1 }
    }
}

/// Never returns if this process was started as a probe.
pub fn probe_if_asked() {
    if std::env::args_os().next().is_none_or(|name| name != NAME) {
        return;
    }
    // SAFETY: with no attributes and this flag, the call only gives the version.
    #[allow(unsafe_code)]
    let version = unsafe { libc::syscall(libc::SYS_landlock_create_ruleset, 0_usize, 0_usize, 1_usize) };
    let all =
        Support { landlock: version.try_into().unwrap_or(0), namespaces: true, seccomp: true, broker: true };
    let plan = Plan::new(&Paths::default(), Network::Open, all);
    let namespaces = namespaces::enter(&plan).is_ok();
    let seccomp = filter::forbid(&plan).is_ok();
    let broker = seccomp && filter::held_back(&plan).and_then(|program| filter::listen(&program)).is_ok();
    let mut output = io::stdout();
    let _ = output
        .write_all(&Support { namespaces, seccomp, broker, ..all }.encode())
        .and_then(|()| output.flush());
    let _ = io::stdin().read(&mut [0]);
    std::process::exit(0);
}
