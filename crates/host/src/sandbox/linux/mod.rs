//! The sandbox of Linux.
//!
//! - `namespaces`: once for each keeper, a view of the disk with the bounds mounted into it, and an
//!   empty network.
//! - `rights` and `filter`: for each command, Landlock and seccomp. So the keeper and all other
//!   commands are as far out of its reach as the agent is.
//! - `broker`: the agent's answers to the system calls that seccomp holds back. It alone connects and
//!   listens, on the machine's own network, which therefore works alike with and without namespaces.

mod broker;
mod call;
mod filter;
mod namespaces;
mod plan;
mod probe;
mod reserved;
mod rights;
mod signals;
mod sockets;

use std::io::{self, IoSlice, IoSliceMut};
use std::mem::MaybeUninit;
use std::net::SocketAddr;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{Arc, OnceLock};

use rustix::net::{
    RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer, SendAncillaryMessage,
    SendFlags,
};
use rustix::thread::{CapabilitySet, CapabilitySets};
use talaria_protocol::{Access, Bounds, Network};

use super::gateway::Gateway;
use broker::{Broker, Commons};
use plan::Plan;
use probe::Support;
pub use probe::probe_if_asked;
use reserved::Reserved;

/// What root keeps, so that it can still work on files that another user owns.
const FILE_CAPABILITIES: CapabilitySet =
    CapabilitySet::CHOWN.union(CapabilitySet::DAC_OVERRIDE).union(CapabilitySet::FOWNER);

/// A folder that every command can write to.
pub fn scratch() -> PathBuf {
    "/dev/shm".into()
}

pub struct Machine {
    keeper: PathBuf,
    /// Those of the user's that are usually in a temporary folder.
    sockets: Vec<PathBuf>,
    support: OnceLock<Support>,
    commons: Arc<Commons>,
}

impl Machine {
    pub fn new<'a>(keeper: &Path, variable: impl Fn(&str) -> Option<&'a str>) -> Self {
        let named =
            ["TMUX", "SSH_AUTH_SOCK"].into_iter().filter_map(|name| variable(name)?.split(',').next());
        let tmux = format!("/tmp/tmux-{}/default", rustix::process::getuid().as_raw());
        let sockets = named.chain([&*tmux, "/tmp/.X11-unix"]).map(PathBuf::from).collect();
        Self { keeper: keeper.to_owned(), sockets, support: OnceLock::new(), commons: Arc::default() }
    }

    /// A probe that could not run is tried again by the next call.
    fn support(&self) -> io::Result<Support> {
        match self.support.get() {
            Some(support) => Ok(*support),
            None => Support::find(&self.keeper).map(|found| *self.support.get_or_init(|| found)),
        }
    }

    pub fn gap(&self, bounds: &Bounds) -> Option<String> {
        // Without an answer no command starts, and that error says why.
        let support = self.support().ok()?;
        let exposed = || Plan::new(&bounds.paths, bounds.network, support).nested();
        let mut gaps = Vec::new();
        if support.landlock < rights::LEAST_VERSION {
            gaps.push(match support.namespaces {
                true => "could use this machine's devices and look into other commands, as the kernel has no usable Landlock",
                false => "could read and change all of your files, as the kernel has no usable Landlock and user namespaces are off",
            }.to_owned());
        } else if !support.namespaces {
            if support.landlock < rights::TRUNCATE_VERSION {
                gaps.push(
                    "could empty any of your files, as user namespaces are off and Landlock is too old"
                        .to_owned(),
                );
            }
            if let [first, rest @ ..] = &exposed()[..] {
                let more = if rest.is_empty() { String::new() } else { format!(" and {} more", rest.len()) };
                gaps.push(format!(
                    "could read or change {}{more}, as only user namespaces can protect a path inside a writable folder, and they are off",
                    first.display()
                ));
            }
        }
        if !support.broker && (bounds.network != Network::Direct || support.landlock < rights::SCOPE_VERSION)
        {
            gaps.push(
                "could reach any host, socket or process of yours, as this system does not let Talaria answer for its system calls"
                    .to_owned(),
            );
        }
        (!gaps.is_empty()).then(|| gaps.join(", and "))
    }

    pub fn watches(&self) -> bool {
        self.support().is_ok_and(|support| support.broker)
    }

    pub fn enclose(&self, bounds: &Bounds, gateway: &Arc<Gateway>) -> io::Result<(Vec<u8>, Watch)> {
        let (support, mut paths) = (self.support()?, bounds.paths.clone());
        // The user's next `tmux` or `ssh` would trust a server that a command had put in their place.
        let sockets = self.sockets.iter().filter_map(|socket| socket.canonicalize().ok());
        sockets.filter(|_| support.namespaces).for_each(|socket| paths.lower(&socket, Access::Read));
        let plan = Plan::new(&paths, bounds.network, support);
        let reserved = Arc::new(Reserved::new(plan.reserved(), gateway.refusals.clone()));
        let broker = plan.support.broker.then(|| Broker {
            gateway: gateway.clone(),
            commons: self.commons.clone(),
            reserved: reserved.clone(),
            runtime: tokio::runtime::Handle::current(),
            own_network: plan.has_own_network(),
            scoped: plan.support.landlock >= rights::SCOPE_VERSION,
            keeper: 0,
        });
        Ok((plan.encode(), Watch { broker, reserved }))
    }
}

/// The agent's part in one command's confinement.
pub struct Watch {
    broker: Option<Broker>,
    reserved: Arc<Reserved>,
}

impl Watch {
    pub fn proxy(&self) -> SocketAddr {
        sockets::PROXY
    }

    pub fn begin(&mut self, keeper: u32, hatch: &UnixStream) -> io::Result<()> {
        let Some(mut broker) = self.broker.take() else { return Ok(()) };
        broker.keeper = keeper.cast_signed();
        broker.serve(receive(hatch)?)
    }

    pub fn settle(&self) {
        self.reserved.sweep();
    }
}

/// A keeper's enclosure, from within.
pub struct Cell {
    plan: Plan,
    rights: rights::Rights,
    brokering: Option<Arc<(seccompiler::BpfProgram, OwnedFd)>>,
}

impl Cell {
    /// The process must have one thread. There is no way back.
    pub fn enter(enclosure: &[u8]) -> io::Result<Self> {
        let plan = Plan::decode(enclosure).ok_or_else(|| io::Error::other("its plan is garbled"))?;
        let is_root = rustix::process::geteuid().is_root();
        if plan.support.namespaces {
            namespaces::enter(&plan)?;
        }
        let held = rustix::thread::capabilities(None)?.permitted;
        let kept = if is_root { held & FILE_CAPABILITIES } else { CapabilitySet::empty() };
        let sets = CapabilitySets { effective: kept, permitted: kept, inheritable: CapabilitySet::empty() };
        rustix::thread::set_capabilities(None, sets)?;
        rustix::thread::set_no_new_privs(true)?;
        // What the agent inherited from whoever started it is not for commands.
        // SAFETY: it only sets close-on-exec. A kernel that lacks the call has no Landlock either.
        #[allow(unsafe_code)]
        unsafe {
            libc::syscall(libc::SYS_close_range, 3, u32::MAX, libc::CLOSE_RANGE_CLOEXEC);
        }
        if plan.support.seccomp {
            filter::forbid(&plan)?;
        }
        let brokering = match plan.support.broker {
            true => Some(Arc::new((filter::held_back(&plan)?, io::stdout().as_fd().try_clone_to_owned()?))),
            false => None,
        };
        Ok(Self { plan, rights: rights::Rights::default(), brokering })
    }

    /// A command that confines itself just before it runs `program`.
    pub fn command(&self, program: &Path, terminal: Option<BorrowedFd<'_>>) -> io::Result<Command> {
        let mut ruleset = self.rights.ruleset(&self.plan, terminal)?;
        let brokering = self.brokering.clone();
        let mut command = Command::new(program);
        // SAFETY: the keeper has one thread, so no lock is held across the fork.
        #[allow(unsafe_code)]
        unsafe {
            command.pre_exec(move || {
                if let Some(ruleset) = ruleset.take() {
                    ruleset.restrict_self().map_err(io::Error::other)?;
                }
                match brokering.as_deref() {
                    Some((program, hatch)) => send(hatch, filter::listen(program)?.as_fd()),
                    None => Ok(()),
                }
            });
        }
        Ok(command)
    }
}

fn send(hatch: &OwnedFd, listener: BorrowedFd<'_>) -> io::Result<()> {
    let (mut space, passed) = ([MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))], [listener]);
    let mut control = SendAncillaryBuffer::new(&mut space);
    control.push(SendAncillaryMessage::ScmRights(&passed));
    rustix::net::sendmsg(hatch, &[IoSlice::new(&[0])], &mut control, SendFlags::NOSIGNAL)?;
    Ok(())
}

fn receive(hatch: &UnixStream) -> io::Result<OwnedFd> {
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
    let mut control = RecvAncillaryBuffer::new(&mut space);
    let flags = RecvFlags::DONTWAIT | RecvFlags::CMSG_CLOEXEC;
    rustix::net::recvmsg(hatch, &mut [IoSliceMut::new(&mut [0])], &mut control, flags)?;
    let listener = control.drain().find_map(|message| match message {
        RecvAncillaryMessage::ScmRights(mut passed) => passed.next(),
        _ => None,
    });
    listener.ok_or_else(|| io::Error::other("the agent has too many open files"))
}
