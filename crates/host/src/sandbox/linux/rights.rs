//! A command's Landlock rules.
//!
//! Landlock only grants, and a grant covers all below it. So a hidden path is left out by granting
//! each of its neighbours, and those of every folder above it. Inside a writable folder that would
//! forbid new files, and there it is left to the mounts.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::ffi::OsString;
use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use landlock::{
    ABI, Access as _, AccessFs, BitFlags, PathBeneath, Ruleset, RulesetAttr, RulesetCreated,
    RulesetCreatedAttr, RulesetError, Scope, make_bitflags,
};
use rustix::fs::{Dir, Mode, OFlags};
use talaria_protocol::Access;

use super::plan::{Plan, Shape};
use crate::files::{holder, name};

/// Before this, no file could be moved to another folder.
pub const LEAST_VERSION: u8 = 2;
pub const TRUNCATE_VERSION: u8 = 3;
/// From this on, Landlock keeps signals in.
pub const SCOPE_VERSION: u8 = 6;

const READ: BitFlags<AccessFs> = make_bitflags!(AccessFs::{ReadFile | Execute});
const USE: BitFlags<AccessFs> = make_bitflags!(AccessFs::{ReadFile | WriteFile | Truncate});
/// By the start of their names. Disks, which would show root every file, are not among them.
const DEVICES: [&str; 11] =
    ["null", "zero", "full", "random", "urandom", "ptmx", "dri", "nvidia", "kfd", "dxg", "accel"];
/// A file's time may lag behind the clock by this much.
const LAG: Duration = Duration::from_millis(20);

/// Holds the rules of the last command, which serve until a folder that they list has changed.
#[derive(Default)]
pub struct Rights(RefCell<Option<Rules>>);

struct Rules {
    set: RulesetCreated,
    listed: Vec<PathBuf>,
    made: SystemTime,
}

impl Rights {
    pub fn ruleset(
        &self,
        plan: &Plan,
        terminal: Option<BorrowedFd<'_>>,
    ) -> io::Result<Option<RulesetCreated>> {
        if plan.support.landlock < LEAST_VERSION {
            return Ok(None);
        }
        let build = || build(plan, terminal).map_err(io::Error::other);
        if terminal.is_some() {
            return Ok(Some(build()?.set));
        }
        let rules = self.0.take().filter(Rules::are_current).map_or_else(build, Ok)?;
        self.0.borrow_mut().insert(rules).set.try_clone().map(Some)
    }
}

fn build(plan: &Plan, terminal: Option<BorrowedFd<'_>>) -> Result<Rules, RulesetError> {
    let all = AccessFs::from_all(ABI::V3);
    let mut scopes = BitFlags::from(Scope::Signal);
    scopes.set(Scope::AbstractUnixSocket, !plan.direct);
    let set = Ruleset::default().handle_access(all)?.scope(scopes)?.create()?;
    let mut rules = Rules { set, listed: Vec::new(), made: SystemTime::now() };

    let (root, dev) = (Path::new("/"), Path::new("/dev"));
    rules.grant(open(root), AccessFs::ReadDir.into())?;
    if plan.access(root) == Access::Read {
        rules.carve(plan, root, open(root), READ)?;
    }
    for spot in plan.present() {
        match spot.access {
            Access::Write => rules.carve(plan, &spot.path, open(&spot.path), all)?,
            Access::Read if !spot.path.starts_with(dev) || spot.shape == Shape::File => {
                rules.carve(plan, &spot.path, open(&spot.path), READ)?;
            }
            Access::Read | Access::Hidden => {}
        }
    }
    let folder = open(dev);
    for device in folder.iter().flat_map(names) {
        let starts = |start: &&str| device.as_bytes().starts_with(start.as_bytes());
        if DEVICES.iter().any(starts) || device == "tty" || (device == "pts" && plan.support.namespaces) {
            rules.grant(folder.as_ref().and_then(|folder| open_in(folder, &device)), USE)?;
        }
    }
    rules.grant(super::scratch().canonicalize().ok().and_then(|path| open(&path)), all)?;
    rules.grant(terminal, USE)?;
    Ok(rules)
}

impl Rules {
    fn are_current(&self) -> bool {
        let changed = |folder: &PathBuf| folder.metadata().and_then(|found| found.modified());
        self.listed.iter().all(|folder| changed(folder).is_ok_and(|time| time < self.made - LAG))
    }

    /// Rights that only a folder can have are dropped for a file. A symlink's lead nowhere.
    fn grant(&mut self, file: Option<impl AsFd>, rights: BitFlags<AccessFs>) -> Result<(), RulesetError> {
        file.map_or(Ok(()), |file| (&mut self.set).add_rule(PathBeneath::new(file, rights)).map(drop))
    }

    /// Grants `path`, except for the devices and, if it is only to be read, for what is hidden below it.
    fn carve(
        &mut self,
        plan: &Plan,
        path: &Path,
        file: Option<OwnedFd>,
        rights: BitFlags<AccessFs>,
    ) -> Result<(), RulesetError> {
        let hidden = plan
            .spots
            .iter()
            .filter(|spot| spot.access == Access::Hidden && rights == READ)
            .map(|spot| &*spot.path);
        let ways: BTreeSet<OsString> = hidden
            .chain([Path::new("/dev")])
            .filter_map(|hidden| Some(hidden.strip_prefix(path).ok()?.iter().next()?.to_owned()))
            .collect();
        let Some(folder) = file.as_ref().filter(|_| !ways.is_empty()) else {
            return self.grant(file, rights);
        };
        self.listed.push(path.to_owned());
        // The ways are named as well, since a folder may be entered that cannot be listed.
        for entry in names(folder).chain(ways.iter().cloned()).collect::<BTreeSet<_>>() {
            let below = path.join(&entry);
            if below.as_os_str() == "/dev" || plan.spots.iter().any(|spot| spot.path.as_os_str() == below) {
                continue;
            }
            match ways.contains(&entry) {
                true => self.carve(plan, &below, open_in(folder, &entry), rights)?,
                false => self.grant(open_in(folder, &entry), rights)?,
            }
        }
        Ok(())
    }
}

fn open(path: &Path) -> Option<OwnedFd> {
    open_in(&holder(path).ok()?, name(path))
}

fn open_in(folder: &OwnedFd, entry: &std::ffi::OsStr) -> Option<OwnedFd> {
    rustix::fs::openat(folder, entry, OFlags::PATH | OFlags::NOFOLLOW | OFlags::CLOEXEC, Mode::empty()).ok()
}

fn names(folder: &OwnedFd) -> impl Iterator<Item = OsString> + use<> {
    let listing = rustix::fs::openat(folder, ".", OFlags::DIRECTORY | OFlags::CLOEXEC, Mode::empty())
        .and_then(Dir::new);
    let entries = listing.into_iter().flatten().map_while(Result::ok);
    let names = entries.map(|entry| std::ffi::OsStr::from_bytes(entry.file_name().to_bytes()).to_owned());
    names.filter(|name| name != "." && name != "..")
}
