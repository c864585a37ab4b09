//! Keeps a command from making a protected path that does not exist yet.
//!
//! A mount needs something to stand on, and an empty `~/.bash_profile` left for it would do harm. So
//! while there are such paths, the broker looks at each call that makes a name. A command can change
//! a path between that look and the call; a protected path that appears just then is set aside.

use std::ffi::OsStr;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::{Component, Path, PathBuf};
use std::sync::Mutex;
use std::time::{Duration, Instant};

use rustix::io::Errno;

use super::call::{Answer, Call};
use crate::files::MAX_SYMLINKS;
use crate::lock;
use crate::sandbox::Refusals;

/// How long after a call a path that appears is put down to it.
const SUSPICION: Duration = Duration::from_millis(50);

/// A system call that makes a name, and which of its arguments say where.
pub struct Creation {
    pub number: libc::c_long,
    /// The folder's descriptor, if it takes one, and the path.
    places: &'static [(Option<usize>, usize)],
    pub open_flags: Option<u8>,
    kind: Kind,
}

#[derive(PartialEq)]
enum Kind {
    /// Follows a symlink at the end.
    Open,
    Empty,
    /// Can bring a whole tree to its place.
    Graft,
}

const fn creation(number: libc::c_long, places: &'static [(Option<usize>, usize)], kind: Kind) -> Creation {
    Creation { number, places, open_flags: None, kind }
}

pub const CREATIONS: &[Creation] = &[
    Creation { open_flags: Some(2), ..creation(libc::SYS_openat, &[(Some(0), 1)], Kind::Open) },
    creation(libc::SYS_openat2, &[(Some(0), 1)], Kind::Open),
    creation(libc::SYS_mkdirat, &[(Some(0), 1)], Kind::Empty),
    creation(libc::SYS_mknodat, &[(Some(0), 1)], Kind::Empty),
    creation(libc::SYS_symlinkat, &[(Some(1), 2)], Kind::Graft),
    creation(libc::SYS_linkat, &[(Some(2), 3)], Kind::Graft),
    // It can swap the two.
    creation(libc::SYS_renameat2, &[(Some(0), 1), (Some(2), 3)], Kind::Graft),
    #[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
    creation(if cfg!(target_arch = "x86_64") { 264 } else { 38 }, &[(Some(2), 3)], Kind::Graft), // renameat
    #[cfg(target_arch = "x86_64")]
    Creation { open_flags: Some(1), ..creation(libc::SYS_open, &[(None, 0)], Kind::Open) },
    #[cfg(target_arch = "x86_64")]
    creation(libc::SYS_creat, &[(None, 0)], Kind::Open),
    #[cfg(target_arch = "x86_64")]
    creation(libc::SYS_mkdir, &[(None, 0)], Kind::Empty),
    #[cfg(target_arch = "x86_64")]
    creation(libc::SYS_mknod, &[(None, 0)], Kind::Empty),
    #[cfg(target_arch = "x86_64")]
    creation(libc::SYS_symlink, &[(None, 1)], Kind::Graft),
    #[cfg(target_arch = "x86_64")]
    creation(libc::SYS_link, &[(None, 1)], Kind::Graft),
    #[cfg(target_arch = "x86_64")]
    creation(libc::SYS_rename, &[(None, 1)], Kind::Graft),
];

pub struct Reserved {
    paths: Vec<PathBuf>,
    refusals: Refusals,
    suspicion: Mutex<Option<Suspicion>>,
}

/// Lasts while the command is making names.
struct Suspicion {
    /// The paths that were absent when it began.
    absent: Vec<PathBuf>,
    swept: Instant,
    last_call: Instant,
}

impl Reserved {
    pub fn new(paths: Vec<PathBuf>, refusals: Refusals) -> Self {
        Self { paths, refusals, suspicion: Mutex::default() }
    }

    pub fn judge(&self, call: &Call) -> io::Result<Answer> {
        let creation =
            CREATIONS.iter().find(|creation| creation.number == call.number()).ok_or(Errno::NOSYS)?;
        // What cannot be read or followed is left to the kernel, and to the sweep.
        for path in
            creation.places.iter().filter_map(|place| locate(call, *place, creation.kind == Kind::Open))
        {
            let makes = |reserved: &&PathBuf| {
                path.starts_with(reserved) || (creation.kind == Kind::Graft && reserved.starts_with(&path))
            };
            if let Some(reserved) = self.paths.iter().find(makes) {
                let reserved = reserved.display();
                self.refusals.add(format!(
                    "{reserved} is protected; to ask the user, add `write:{reserved}` to `access`"
                ));
                return Err(Errno::ACCESS.into());
            }
        }
        let now = Instant::now();
        let absent = || self.paths.iter().filter(|path| path.symlink_metadata().is_err()).cloned().collect();
        lock(&self.suspicion)
            .get_or_insert_with(|| Suspicion { absent: absent(), swept: now, last_call: now })
            .last_call = now;
        Ok(Answer::Proceed)
    }

    /// Says how soon to call it again.
    pub fn sweep_if_due(&self) -> Option<Duration> {
        if lock(&self.suspicion).as_ref()?.swept.elapsed() >= SUSPICION {
            self.sweep();
        }
        Some(SUSPICION)
    }

    pub fn sweep(&self) {
        let mut suspicion = lock(&self.suspicion);
        let Some(Suspicion { absent, swept, last_call }) = suspicion.as_mut() else { return };
        for path in absent.iter().filter(|path| path.symlink_metadata().is_ok()) {
            self.set_aside(path);
        }
        *swept = Instant::now();
        if last_call.elapsed() >= SUSPICION {
            *suspicion = None;
        }
    }

    /// Nothing is deleted, as it may have been the user's own doing after all.
    fn set_aside(&self, path: &Path) {
        // A symlink above it is what was planted, and what it leads to is not to be touched.
        let planted = path.ancestors().filter(|part| part.is_symlink()).last().unwrap_or(path);
        let aside = planted.with_added_extension(format!("blocked-{:08x}", fastrand::u32(..)));
        let (from, to) = (crate::files::name(planted), crate::files::name(&aside));
        let moved = crate::files::holder(planted)
            .and_then(|folder| Ok(rustix::fs::renameat(&folder, from, &folder, to)?));
        let outcome = moved.map_or_else(
            |error| format!("could not be moved ({error})"),
            |()| format!("is now {}", aside.display()),
        );
        let reason = format!(
            "{} is protected, but appeared while a command was making files; it {outcome}",
            path.display()
        );
        tracing::warn!("{reason}");
        self.refusals.add(reason);
    }
}

/// Where a call's path leads.
fn locate(call: &Call, (folder, path): (Option<usize>, usize), follow_last: bool) -> Option<PathBuf> {
    let bytes = call.bytes(path, libc::PATH_MAX as usize).ok()?;
    let path = Path::new(OsStr::from_bytes(bytes.split(|byte| *byte == 0).next()?));
    let mut found = match folder.map(|index| call.int(index)) {
        _ if path.is_absolute() => PathBuf::new(),
        None | Some(libc::AT_FDCWD) => call.proc("cwd").read_link().ok()?,
        Some(fd) => call.proc(&format!("fd/{fd}")).read_link().ok()?,
    };
    follow(call, &mut found, path, follow_last, &mut 0).map(|()| found)
}

fn follow(call: &Call, found: &mut PathBuf, path: &Path, follow_last: bool, links: &mut usize) -> Option<()> {
    let mut parts = path.components().peekable();
    while let Some(part) = parts.next() {
        match part {
            Component::CurDir => continue,
            Component::ParentDir => _ = found.pop(),
            _ => found.push(part),
        }
        if ["/proc/self", "/proc/thread-self"].iter().any(|own| found.as_os_str() == *own) {
            *found = call.proc("").components().collect();
        } else if (follow_last || parts.peek().is_some())
            && let Ok(target) = found.read_link()
        {
            *links = Some(*links + 1).filter(|links| *links <= MAX_SYMLINKS)?;
            found.pop();
            follow(call, found, &target, true, links)?;
        }
    }
    Some(())
}
