//! Connects and listens on a command's behalf.
//!
//! A command reaches the proxy, the servers of confined commands, and addresses that its gateway
//! admits. Its own servers answer on the loopback interface only.

use std::collections::VecDeque;
use std::ffi::OsStr;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{IpAddr, Ipv4Addr, SocketAddr, TcpListener};
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use rustix::fs::{Mode, OFlags, fstat};
use rustix::io::Errno;
use socket2::{Domain, SockAddr, SockAddrStorage, Socket, Type};

use super::broker::Broker;
use super::call::{Answer, Call};
use crate::lock;
use crate::sandbox::proxy;

/// Nothing listens here. Each connection to it is led to a socket of its own, so the proxy knows whose
/// it is, and no other program can use it.
pub const PROXY: SocketAddr = SocketAddr::new(IpAddr::V4(Ipv4Addr::new(127, 31, 28, 1)), 3128);
const MAX_TCP_SERVERS: usize = 20_000;
const MAX_UNIX_SERVERS: usize = 128;
/// The C library tries these for many a lookup, and does without them.
const TRIED_IN_PASSING: [&str; 4] = ["/nscd/", "/run/systemd/", "/sss/", "/dev/log"];

/// The sockets at which confined commands listen, oldest first.
#[derive(Default)]
pub struct Servers {
    /// By inode.
    tcp: VecDeque<u64>,
    /// Their files, held open so that no other can take their identity.
    unix: VecDeque<OwnedFd>,
}

/// Makes a TCP socket on the machine's network, for a command that has an empty one.
pub fn create(call: &Call) -> io::Result<Answer> {
    let socket = Socket::new(call.int(0).into(), Type::STREAM, None)?;
    socket.set_nonblocking(call.int(1) & libc::SOCK_NONBLOCK != 0)?;
    call.give(&socket, call.int(1) & libc::SOCK_CLOEXEC != 0).map(Answer::Return)
}

pub fn listen(broker: &Broker, call: &Call) -> io::Result<Answer> {
    let socket = Socket::from(call.file(0)?);
    let (address, is_new) = (socket.local_addr()?, !socket.is_listener()?);
    let mut servers = lock(&broker.commons.servers);
    if !address.is_unix() && socket.device()?.as_deref() != Some(b"lo") {
        socket.bind_device(Some(b"lo"))?;
    }
    // Its name would be among those of the user's own programs.
    if address.as_abstract_namespace().is_some() && !broker.own_network {
        return Err(Errno::ACCESS.into());
    }
    socket.listen(call.int(1))?;
    if !address.is_unix() {
        remember(&mut servers.tcp, fstat(&socket)?.st_ino, MAX_TCP_SERVERS);
    } else if is_new
        && let Some(file) = path_in(&address).and_then(|path| open_as(call, path).ok())
        && leads_to(&file, &socket).unwrap_or(false)
    {
        servers.unix.retain(|file| fstat(file).is_ok_and(|found| found.st_nlink > 0));
        remember(&mut servers.unix, file, MAX_UNIX_SERVERS);
    }
    Ok(Answer::Return(0))
}

pub fn connect(broker: &Broker, call: &Call) -> io::Result<Answer> {
    let socket = Socket::from(call.file(0)?);
    let address = read_address(call)?;
    let is_tcp = socket.r#type()? == Type::STREAM && socket.domain()? != Domain::UNIX;
    match (address.as_socket(), path_in(&address)) {
        (Some(target), _) if is_tcp => connect_tcp(broker, &socket, target),
        (_, Some(path)) => connect_unix(broker, call, &socket, path),
        _ if address.is_unix() && !broker.own_network => Err(Errno::ACCESS.into()),
        // What is left stays within the command's own network, or undoes a connection.
        _ => socket.connect(&address),
    }?;
    Ok(Answer::Return(0))
}

fn connect_tcp(broker: &Broker, socket: &Socket, given: SocketAddr) -> io::Result<()> {
    let in_family = |address: SocketAddr| match address.ip() {
        IpAddr::V4(ip) if given.is_ipv6() => SocketAddr::new(ip.to_ipv6_mapped().into(), address.port()),
        _ => address,
    };
    let mut target = given;
    target.set_ip(match given.ip().to_canonical() {
        IpAddr::V4(Ipv4Addr::UNSPECIFIED) => Ipv4Addr::LOCALHOST.into(),
        ip if ip.is_unspecified() => std::net::Ipv6Addr::LOCALHOST.into(),
        ip => ip,
    });
    if target == PROXY {
        let door = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
        let outcome = socket.connect(&in_family(door.local_addr()?).into());
        if outcome.as_ref().err().is_none_or(|error| error.raw_os_error() == Some(libc::EINPROGRESS)) {
            serve(broker, door, socket.local_addr()?.as_socket().map_or(0, |own| own.port()))?;
        }
        return outcome;
    }
    let is_own = target.ip().is_loopback() && {
        let listening = listeners(target.port())?;
        // To wait for a server that has not started yet is no business of the gateway's.
        if listening.is_empty() {
            return Err(Errno::CONNREFUSED.into());
        }
        let servers = lock(&broker.commons.servers);
        listening.iter().all(|inode| servers.tcp.contains(inode))
    };
    let _runtime = broker.runtime.enter();
    if is_own || broker.gateway.admits(target) {
        socket.connect(&in_family(target).into())
    } else {
        Err(Errno::ACCESS.into())
    }
}

/// Gives the connection that comes to `door` from `port` to the proxy.
fn serve(broker: &Broker, door: TcpListener, port: u16) -> io::Result<()> {
    door.set_nonblocking(true)?;
    let gateway = broker.gateway.clone();
    broker.runtime.spawn(async move {
        let door = tokio::net::TcpListener::from_std(door).ok()?;
        let (client, from) = gateway.ended.run_until_cancelled(door.accept()).await?.ok()?;
        drop(door);
        (from == (Ipv4Addr::LOCALHOST, port).into()).then_some(proxy::serve(client, gateway))?.await;
        Some(())
    });
    Ok(())
}

/// The inodes of all TCP sockets that listen at `port`.
fn listeners(port: u16) -> io::Result<Vec<u64>> {
    let (mut found, suffix) = (Vec::new(), format!(":{port:04X}"));
    for table in ["/proc/net/tcp", "/proc/net/tcp6"] {
        let lines = match File::open(table) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => continue,
            table => BufReader::new(table?).lines(),
        };
        for line in lines.skip(1) {
            match line?.split_whitespace().collect::<Vec<_>>()[..] {
                [_, local, _, "0A", _, _, _, _, _, inode, ..] if local.ends_with(&suffix) => {
                    found.push(inode.parse().unwrap_or(0));
                }
                [_, _, _, "0A", ..] => {}
                // Those that listen come first.
                _ => break,
            }
        }
    }
    Ok(found)
}

fn connect_unix(broker: &Broker, call: &Call, socket: &Socket, path: &Path) -> io::Result<()> {
    let file = open_as(call, path)?;
    let identity = |file: &OwnedFd| fstat(file).map(|found| (found.st_dev, found.st_ino));
    let wanted = identity(&file)?;
    if lock(&broker.commons.servers).unix.iter().any(|server| identity(server) == Ok(wanted)) {
        return socket.connect(&address_of(&file)?);
    }
    let name = path.to_string_lossy();
    if !TRIED_IN_PASSING.iter().any(|part| name.contains(part)) {
        let reason =
            format!("the socket {name} is outside the sandbox; to ask the user, add `network` to `access`");
        broker.gateway.refusals.add(reason);
    }
    Err(Errno::ACCESS.into())
}

/// Whether `file` is that of `listener`. Its path does not prove it: a command can bind a path, and
/// then move another program's socket there.
fn leads_to(file: &OwnedFd, listener: &Socket) -> io::Result<bool> {
    let probe = Socket::new(Domain::UNIX, listener.r#type()?.nonblocking(), None)?;
    probe.connect(&address_of(file)?)?;
    let was_nonblocking = listener.nonblocking()?;
    listener.set_nonblocking(true)?;
    let accepted = listener.accept();
    listener.set_nonblocking(was_nonblocking)?;
    let (sent, mut received) = (fastrand::u128(..).to_ne_bytes(), [0; 16]);
    accepted?.0.write_all(&sent)?;
    (&probe).read_exact(&mut received)?;
    Ok(received == sent)
}

/// Opens a path as the command sees it.
fn open_as(call: &Call, path: &Path) -> io::Result<OwnedFd> {
    let path = match path.strip_prefix("/") {
        Ok(rest) => call.proc("root").join(rest),
        Err(_) => call.proc("cwd").join(path),
    };
    Ok(rustix::fs::open(path, OFlags::PATH | OFlags::CLOEXEC, Mode::empty())?)
}

fn address_of(file: &OwnedFd) -> io::Result<SockAddr> {
    SockAddr::unix(format!("/proc/self/fd/{}", file.as_raw_fd()))
}

/// The path of a Unix address. As for the kernel, it ends at the first NUL, whatever length was given.
fn path_in(address: &SockAddr) -> Option<&Path> {
    // SAFETY: an address owns at least as many initialised bytes as its length says.
    #[allow(unsafe_code)]
    let bytes = unsafe { std::slice::from_raw_parts(address.as_ptr().cast::<u8>(), address.len() as usize) };
    let path = bytes.get(size_of::<libc::sa_family_t>()..)?.split(|byte| *byte == 0).next()?;
    (address.is_unix() && !path.is_empty()).then(|| Path::new(OsStr::from_bytes(path)))
}

fn read_address(call: &Call) -> io::Result<SockAddr> {
    const ROOM: usize = size_of::<libc::sockaddr_storage>();
    let length = usize::try_from(call.int(2)).ok().filter(|length| *length <= ROOM).ok_or(Errno::INVAL)?;
    let (bytes, mut storage) = (call.bytes(1, length)?, SockAddrStorage::zeroed());
    // SAFETY: the storage has that size and is all initialised, so it is a valid address of any family.
    #[allow(unsafe_code)]
    unsafe {
        storage.view_as::<[u8; ROOM]>()[..bytes.len()].copy_from_slice(&bytes);
        Ok(SockAddr::new(storage, bytes.len() as libc::socklen_t))
    }
}

fn remember<T>(list: &mut VecDeque<T>, item: T, most: usize) {
    if list.len() == most {
        list.pop_front();
    }
    list.push_back(item);
}
