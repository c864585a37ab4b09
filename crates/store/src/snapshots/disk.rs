//! Reaches files one folder at a time, never through a symlink, so that none can lead a copy or a restore astray.

use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io::{self, Read};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Component, Path};

use rustix::fs::{AtFlags, Dir, FileType, Mode, OFlags, Stat, openat, statat};
use rustix::io::Errno;
use sha2::{Digest, Sha256};

use super::node::{Hash, Node, Stamp, Why};

const NO_LINK: OFlags = OFlags::NOFOLLOW.union(OFlags::CLOEXEC);
/// To pass through a folder does not take the right to list it.
#[cfg(target_os = "linux")]
const PASSING: OFlags = OFlags::PATH;
#[cfg(not(target_os = "linux"))]
const PASSING: OFlags = OFlags::RDONLY;

/// A name in an open folder.
#[derive(Clone, Copy)]
pub struct At<'a>(pub BorrowedFd<'a>, pub &'a OsStr);

/// The same, reached from an absolute path.
pub struct Place(OwnedFd, OsString);

impl Place {
    /// `None` if something on the way is missing, or is not a real folder.
    pub fn of(path: &Path) -> io::Result<Option<Self>> {
        let flags = PASSING | OFlags::DIRECTORY | NO_LINK;
        let mut folder = rustix::fs::open("/", flags, Mode::empty())?;
        for part in path.parent().into_iter().flat_map(Path::components) {
            let Component::Normal(name) = part else { continue };
            folder = match openat(&folder, name, flags, Mode::empty()) {
                Err(Errno::NOENT | Errno::NOTDIR | Errno::LOOP) => return Ok(None),
                opened => opened?,
            };
        }
        Ok(Some(Self(folder, path.file_name().unwrap_or(".".as_ref()).to_owned())))
    }

    pub fn at(&self) -> At<'_> {
        At(self.0.as_fd(), &self.1)
    }
}

impl At<'_> {
    pub fn stat(self) -> io::Result<Option<Stat>> {
        match statat(self.0, self.1, AtFlags::SYMLINK_NOFOLLOW) {
            Err(Errno::NOENT) => Ok(None),
            stat => Ok(Some(stat?)),
        }
    }

    pub fn open_folder(self) -> io::Result<OwnedFd> {
        Ok(openat(self.0, self.1, OFlags::RDONLY | OFlags::DIRECTORY | NO_LINK, Mode::empty())?)
    }

    /// A regular file of at most `limit` bytes, with what `stat` said before it was read.
    pub fn read(self, limit: u64) -> io::Result<(Stat, Vec<u8>)> {
        let flags = OFlags::RDONLY | OFlags::NONBLOCK | OFlags::NOCTTY | NO_LINK;
        let file = File::from(openat(self.0, self.1, flags, Mode::empty())?);
        let stat = rustix::fs::fstat(&file)?;
        if kind(&stat) != FileType::RegularFile {
            return Err(io::ErrorKind::InvalidInput.into());
        }
        let mut content = Vec::with_capacity(size(&stat).min(limit) as usize + 1);
        file.take(limit.saturating_add(1)).read_to_end(&mut content)?;
        if content.len() as u64 > limit {
            Err(io::ErrorKind::FileTooLarge.into())
        } else {
            Ok((stat, content))
        }
    }

    pub fn symlink(self) -> io::Result<Node> {
        let target = rustix::fs::readlinkat(self.0, self.1, Vec::new())?;
        Ok(Node::Symlink { target: OsString::from_vec(target.into_bytes()) })
    }

    pub fn uncopied(self, why: Why, stat: &Stat) -> Node {
        let stamp = Stamp::of(stat);
        let mark = match why {
            Why::Hidden => 0,
            Why::Special => stamp.inode.cast_unsigned(),
            // Even `git status` touches the folder, but only a commit or a checkout adds to this log.
            Why::VersionControl => {
                let log = statat(self.0, Path::new(self.1).join("logs/HEAD"), AtFlags::SYMLINK_NOFOLLOW);
                log.map_or(stamp.inode.cast_unsigned(), |log| Stamp::of(&log).identity())
            }
            _ => stamp.identity(),
        };
        Node::Uncopied { why, folder: kind(stat) == FileType::Directory, mark }
    }
}

/// Sorted.
pub fn names(folder: &OwnedFd) -> io::Result<Vec<OsString>> {
    let mut names = Vec::new();
    for entry in Dir::read_from(folder)? {
        match entry?.file_name().to_bytes() {
            b"." | b".." => {}
            name => names.push(OsStr::from_bytes(name).to_owned()),
        }
    }
    names.sort_unstable();
    Ok(names)
}

pub fn kind(stat: &Stat) -> FileType {
    FileType::from_raw_mode(stat.st_mode)
}

pub fn size(stat: &Stat) -> u64 {
    Stamp::of(stat).size.cast_unsigned()
}

/// Without set-id bits, which a restored file must not gain under another owner.
pub fn file_node(stat: &Stat, hash: Hash) -> Node {
    Node::File { mode: mode(stat) & 0o777, hash }
}

pub fn folder_node(stat: &Stat) -> Node {
    Node::Folder { mode: mode(stat) }
}

#[allow(clippy::unnecessary_cast)]
pub fn mode(stat: &Stat) -> u16 {
    stat.st_mode as u16 & 0o7777
}

pub fn hash(content: &[u8]) -> Hash {
    Sha256::digest(content).into()
}
