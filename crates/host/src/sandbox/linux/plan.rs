//! A command's bounds, as they meet the disk at this moment.
//!
//! A mount stays with the file that it was put on, not with its path. So the plan names each file's
//! identity, and a keeper is not used again once one of them has been replaced.

use std::ffi::OsStr;
use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use rustix::fs::{AtFlags, FileType, StatxFlags};
use talaria_protocol::{Access, Network, Paths};

use super::probe::Support;
use crate::files::{holder, name};

pub struct Plan {
    pub support: Support,
    pub direct: bool,
    /// Each after those above it.
    pub spots: Vec<Spot>,
}

/// A boundary of the path map.
pub struct Spot {
    pub path: PathBuf,
    pub access: Access,
    pub shape: Shape,
    identity: [u8; 20],
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Shape {
    Absent,
    Folder,
    File,
    Link,
}

impl Plan {
    pub fn new(given: &Paths, network: Network, support: Support) -> Self {
        let mut paths = given.clone();
        // A command can take away its own right to enter a folder, and give it back later. So what
        // cannot be looked into is protected whole.
        let (mut spots, mut last) = (Vec::new(), None);
        for (path, access) in given.boundaries() {
            match Spot::find(path, access, &mut last) {
                Some(spot) => spots.push(spot),
                None if access == Access::Write => {}
                None => {
                    let reached = path.ancestors().find_map(|folder| Spot::find(folder, access, &mut last));
                    paths.lower(reached.as_ref().map_or(path, |spot| &spot.path), access);
                }
            }
        }
        if paths != *given {
            spots = paths
                .boundaries()
                .into_iter()
                .filter_map(|(path, access)| Spot::find(path, access, &mut last))
                .collect();
        }
        spots.retain(|spot| spot.access < Access::Write || matches!(spot.shape, Shape::Folder | Shape::File));
        // The kernel keeps other processes from a command. Rules could not, as processes come and go.
        spots.retain(|spot| !spot.path.starts_with("/proc") || spot.path.as_os_str() == "/proc");
        Self { support, direct: network == Network::Direct, spots }
    }

    pub fn present(&self) -> impl Iterator<Item = &Spot> {
        self.spots.iter().filter(|spot| spot.shape != Shape::Absent)
    }

    pub fn access(&self, path: &Path) -> Access {
        self.spots.iter().rfind(|spot| spot.covers(path)).map_or(Access::Read, |spot| spot.access)
    }

    pub fn has_own_network(&self) -> bool {
        self.support.namespaces && self.filters_network()
    }

    pub fn filters_network(&self) -> bool {
        self.support.broker && !self.direct
    }

    /// The protected paths that exist inside a writable folder.
    pub fn nested(&self) -> Vec<PathBuf> {
        let writable =
            |path: &Path| self.spots.iter().any(|spot| spot.access == Access::Write && spot.covers(path));
        let nested = self.present().filter(|spot| spot.access < Access::Write && writable(&spot.path));
        nested.map(|spot| spot.path.clone()).collect()
    }

    /// The protected paths that do not exist, where a command could make them.
    pub fn reserved(&self) -> Vec<PathBuf> {
        let is_open = |path: &Path| path.parent().is_some_and(|parent| self.access(parent) == Access::Write);
        let absent = self.spots.iter().filter(|spot| spot.shape == Shape::Absent && is_open(&spot.path));
        absent.map(|spot| spot.path.clone()).collect()
    }

    pub fn encode(&self) -> Vec<u8> {
        let mut bytes = [&self.support.encode()[..], &[self.direct.into()]].concat();
        for Spot { path, access, shape, identity } in &self.spots {
            bytes.extend(
                [&[*access as u8, *shape as u8], &identity[..], path.as_os_str().as_bytes(), &[0]].concat(),
            );
        }
        bytes
    }

    pub fn decode(bytes: &[u8]) -> Option<Self> {
        let (support, rest) = bytes.split_first_chunk()?;
        let (direct, mut rest) = rest.split_first()?;
        let mut spots = Vec::new();
        while let [access, shape, tail @ ..] = rest {
            let (identity, tail) = tail.split_first_chunk()?;
            let end = tail.iter().position(|byte| *byte == 0)?;
            spots.push(Spot {
                path: OsStr::from_bytes(&tail[..end]).into(),
                access: *[Access::Hidden, Access::Read, Access::Write].get(usize::from(*access))?,
                shape: *[Shape::Absent, Shape::Folder, Shape::File, Shape::Link].get(usize::from(*shape))?,
                identity: *identity,
            });
            rest = &tail[end + 1..];
        }
        Some(Self { support: Support::decode(*support), direct: *direct == 1, spots })
    }
}

impl Spot {
    fn covers(&self, path: &Path) -> bool {
        let (own, other) = (self.path.as_os_str().as_bytes(), path.as_os_str().as_bytes());
        own == b"/" || matches!(other.strip_prefix(own), Some([] | [b'/', ..]))
    }

    /// `None` if it cannot be told whether anything is there. Most paths are in the `last` one's folder.
    fn find(path: &Path, access: Access, last: &mut Option<(PathBuf, OwnedFd)>) -> Option<Self> {
        let path: PathBuf = path.components().collect();
        let wanted = StatxFlags::TYPE | StatxFlags::INO | StatxFlags::BTIME;
        let mut look = || -> io::Result<_> {
            let (_, folder) = match last {
                Some(last) if Some(&*last.0) == path.parent() => last,
                _ => last.insert((path.parent().unwrap_or(&path).to_owned(), holder(&path)?)),
            };
            Ok(rustix::fs::statx(&*folder, name(&path), AtFlags::SYMLINK_NOFOLLOW, wanted)?)
        };
        let mut identity = [0; 20];
        let shape = match look() {
            Ok(found) => {
                // A file system may give a new file the number of one that has just gone.
                identity[..8].copy_from_slice(&found.stx_ino.to_ne_bytes());
                identity[8..16].copy_from_slice(&found.stx_btime.tv_sec.to_ne_bytes());
                identity[16..].copy_from_slice(&found.stx_btime.tv_nsec.to_ne_bytes());
                match FileType::from_raw_mode(found.stx_mode.into()) {
                    FileType::Directory => Shape::Folder,
                    FileType::Symlink => Shape::Link,
                    _ => Shape::File,
                }
            }
            Err(error) if matches!(error.raw_os_error(), Some(libc::ENOENT | libc::ENOTDIR)) => Shape::Absent,
            Err(_) => return None,
        };
        Some(Self { path, access, shape, identity })
    }
}
