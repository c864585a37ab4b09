//! Gives a keeper its own view of the disk, and a network with nothing on it.
//!
//! All is read-only but for copies of the writable folders' mounts, and within those each protected
//! path has a mount of its own. A mount cannot be renamed, removed or linked across.

use std::ffi::CStr;
use std::io;
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::path::{Path, PathBuf};

use rustix::fs::{Mode, OFlags};
use rustix::mount::{
    FsMountFlags, FsOpenFlags, MountAttrFlags, MountPropagationFlags, MoveMountFlags, OpenTreeFlags,
};
use rustix::thread::UnshareFlags;
use talaria_protocol::Access;

use super::plan::{Plan, Shape, Spot};
use crate::files::{holder, name, open_folder};

pub fn enter(plan: &Plan) -> io::Result<()> {
    let mut flags = UnshareFlags::NEWNS | UnshareFlags::NEWIPC;
    flags.set(UnshareFlags::NEWNET, plan.has_own_network());
    // Root needs no user namespace, and in one would lose its rights to other users' files.
    if unshare(flags).is_err() {
        let (user, group) = (rustix::process::geteuid().as_raw(), rustix::process::getegid().as_raw());
        unshare(flags | UnshareFlags::NEWUSER)?;
        std::fs::write("/proc/self/setgroups", "deny")?;
        std::fs::write("/proc/self/uid_map", format!("{user} {user} 1"))?;
        std::fs::write("/proc/self/gid_map", format!("{group} {group} 1"))?;
    }
    if plan.has_own_network() {
        raise_loopback()?;
    }
    rustix::mount::mount_change("/", MountPropagationFlags::DOWNSTREAM | MountPropagationFlags::REC)?;
    mount_all(plan)
}

fn mount_all(plan: &Plan) -> io::Result<()> {
    let root = Path::new("/");
    let mut mounts = Vec::new();
    if !plan.spots.iter().any(|spot| spot.path.starts_with(super::scratch())) {
        mounts.push((super::scratch(), fresh(c"tmpfs", &[(c"mode", c"1777")])?));
    } else {
        mounts.push((super::scratch(), copy(&super::scratch())?));
    }
    // The user's terminals are not among these.
    mounts.push(("/dev/pts".into(), fresh(c"devpts", &[(c"ptmxmode", c"666")])?));
    // In a user namespace root's files seem to be a stranger's, and for these ssh would refuse to start.
    if !rustix::process::geteuid().is_root() {
        let empty = fresh(c"tmpfs", &[])?;
        restrict(&empty, libc::MOUNT_ATTR_RDONLY)?;
        mounts.push(("/etc/ssh/ssh_config.d".into(), empty));
    }
    mounts.retain(|(path, _)| path.symlink_metadata().is_ok_and(|found| found.is_dir()));
    for spot in plan.present().filter(|spot| spot.path != root) {
        let mount = mount_for(spot, plan).map_err(|error| at(&spot.path, error))?;
        mounts.push((spot.path.clone(), mount));
    }
    mounts.sort_by(|(one, _), (other, _)| one.cmp(other));

    // A folder cannot be renamed while it is a mount point anywhere, even under a later mount. Out of
    // sight there, these do not get in the way of moving files in and out of it.
    let mut pinned: Vec<&Path> = plan
        .present()
        .flat_map(|spot| spot.path.ancestors().skip(1))
        .filter(|folder| folder.parent().is_some_and(|parent| plan.access(parent) == Access::Write))
        .collect();
    pinned.sort();
    pinned.dedup();
    for folder in pinned {
        copy(folder).and_then(|mount| attach(&mount, folder)).map_err(|error| at(folder, error))?;
    }
    if plan.access(root) != Access::Write {
        restrict(open_folder(root, false)?, libc::MOUNT_ATTR_RDONLY)?;
    }
    mounts.iter().try_for_each(|(path, mount)| attach(mount, path).map_err(|error| at(path, error)))
}

fn mount_for(spot: &Spot, plan: &Plan) -> io::Result<OwnedFd> {
    let (mount, limits) = match (spot.access, spot.shape) {
        (Access::Write, _) => return copy(&spot.path),
        (Access::Hidden, Shape::Folder) => (blank(spot, plan)?, libc::MOUNT_ATTR_RDONLY),
        // A device that cannot be opened, which even root is refused.
        (Access::Hidden, Shape::File) => {
            (copy("/dev/null".as_ref())?, libc::MOUNT_ATTR_RDONLY | libc::MOUNT_ATTR_NODEV)
        }
        (Access::Read, _) | (Access::Hidden, Shape::Link | Shape::Absent) => {
            (copy(&spot.path)?, libc::MOUNT_ATTR_RDONLY)
        }
    };
    restrict(&mount, limits).map(|()| mount)
}

/// An empty folder, but for the mount points of what is visible again below `hidden`.
fn blank(hidden: &Spot, plan: &Plan) -> io::Result<OwnedFd> {
    let mount = fresh(c"tmpfs", &[(c"mode", c"700")])?;
    for spot in plan.present().filter(|spot| spot.access > Access::Hidden) {
        let Ok(inner) = spot.path.strip_prefix(&hidden.path) else { continue };
        let point = PathBuf::from(format!("/proc/self/fd/{}", mount.as_raw_fd())).join(inner);
        std::fs::create_dir_all(if spot.shape == Shape::Folder {
            &point
        } else {
            point.parent().unwrap_or(&point)
        })?;
        if spot.shape != Shape::Folder {
            rustix::fs::openat(&mount, inner, OFlags::CREATE | OFlags::CLOEXEC, Mode::RUSR)?;
        }
    }
    Ok(mount)
}

fn copy(path: &Path) -> io::Result<OwnedFd> {
    let flags = OpenTreeFlags::OPEN_TREE_CLONE
        | OpenTreeFlags::OPEN_TREE_CLOEXEC
        | OpenTreeFlags::AT_RECURSIVE
        | OpenTreeFlags::AT_SYMLINK_NOFOLLOW;
    Ok(rustix::mount::open_tree(holder(path)?, name(path), flags)?)
}

fn fresh(kind: &CStr, options: &[(&CStr, &CStr)]) -> io::Result<OwnedFd> {
    let system = rustix::mount::fsopen(kind, FsOpenFlags::FSOPEN_CLOEXEC)?;
    options.iter().try_for_each(|(key, value)| rustix::mount::fsconfig_set_string(&system, *key, *value))?;
    rustix::mount::fsconfig_create(&system)?;
    Ok(rustix::mount::fsmount(&system, FsMountFlags::FSMOUNT_CLOEXEC, MountAttrFlags::MOUNT_ATTR_NOSUID)?)
}

fn attach(mount: &OwnedFd, path: &Path) -> io::Result<()> {
    Ok(rustix::mount::move_mount(
        mount,
        "",
        holder(path)?,
        name(path),
        MoveMountFlags::MOVE_MOUNT_F_EMPTY_PATH,
    )?)
}

/// Sets attributes on a mount and all below it.
fn restrict(mount: impl AsFd, attr_set: u64) -> io::Result<()> {
    let attributes = libc::mount_attr { attr_set, attr_clr: 0, propagation: 0, userns_fd: 0 };
    let (fd, flags) = (mount.as_fd().as_raw_fd(), libc::AT_EMPTY_PATH | libc::AT_RECURSIVE);
    // SAFETY: the kernel only reads the path and the attributes, which outlive the call.
    #[allow(unsafe_code)]
    let result = unsafe {
        libc::syscall(
            libc::SYS_mount_setattr,
            fd,
            c"".as_ptr(),
            flags,
            &raw const attributes,
            size_of_val(&attributes),
        )
    };
    if result < 0 { Err(io::Error::last_os_error()) } else { Ok(()) }
}

fn unshare(flags: UnshareFlags) -> io::Result<()> {
    // SAFETY: the table of descriptors is not among what is unshared.
    #[allow(unsafe_code)]
    Ok(unsafe { rustix::thread::unshare_unsafe(flags) }?)
}

fn raise_loopback() -> io::Result<()> {
    let socket = socket2::Socket::new(socket2::Domain::IPV4, socket2::Type::DGRAM, None)?;
    // SAFETY: zeroes are a valid request, and the kernel only reads it.
    #[allow(unsafe_code)]
    let result = unsafe {
        let mut request: libc::ifreq = std::mem::zeroed();
        request.ifr_name[..2].copy_from_slice(&[b'l' as _, b'o' as _]);
        request.ifr_ifru.ifru_flags = libc::IFF_UP as _;
        libc::ioctl(socket.as_raw_fd(), libc::SIOCSIFFLAGS as _, &raw const request)
    };
    if result < 0 { Err(io::Error::last_os_error()) } else { Ok(()) }
}

fn at(path: &Path, error: io::Error) -> io::Error {
    io::Error::other(format!("cannot mount {}: {error}", path.display()))
}
