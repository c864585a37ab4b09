//! What is at a path, and the tree of such things that a scan gives.

use std::ffi::OsString;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::sync::Arc;
use std::time::{SystemTime, UNIX_EPOCH};

use rustix::fs::Stat;

pub type Hash = [u8; 32];

const SECOND: i64 = 1_000_000_000;

/// Two that are equal are the same to undo.
#[derive(Debug, Clone, PartialEq)]
pub enum Node {
    File {
        mode: u16,
        hash: Hash,
    },
    Folder {
        mode: u16,
    },
    Symlink {
        target: OsString,
    },
    /// There is no copy. `mark` tells whether it is still the same thing.
    Uncopied {
        why: Why,
        folder: bool,
        mark: u64,
    },
}

/// The order is part of the stored format.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Why {
    Hidden,
    VersionControl,
    Generated,
    Bulky,
    Excluded,
    TooLarge,
    TooMuch,
    Unreadable,
    Special,
}

impl Why {
    const ALL: [Why; 9] = {
        use Why::*;
        [Hidden, VersionControl, Generated, Bulky, Excluded, TooLarge, TooMuch, Unreadable, Special]
    };

    pub fn explain(self) -> &'static str {
        match self {
            Why::Hidden => "private, so never copied",
            Why::VersionControl => "version control's own state, such as commits, is left alone",
            Why::Generated => "installed packages, build output and caches are not covered",
            Why::Bulky => "a large folder that git ignores is not covered",
            Why::Excluded => "not covered, by `checkpoints.exclude`",
            Why::TooLarge => "larger than `checkpoints.max_file_size_mb`",
            Why::TooMuch => "past the limits of a snapshot",
            Why::Unreadable => "it could not be read",
            Why::Special => "sockets, devices and other disks are not covered",
        }
    }
}

impl Node {
    pub fn is_folder(&self) -> bool {
        matches!(self, Node::Folder { .. } | Node::Uncopied { folder: true, .. })
    }

    pub fn why_uncopied(&self) -> Option<Why> {
        if let Node::Uncopied { why, .. } = self { Some(*why) } else { None }
    }

    /// A letter, two bytes and the rest. The tables rely on a file's rest being its hash.
    pub fn encode(&self) -> Vec<u8> {
        let join = |tag: u8, two: [u8; 2], rest: &[u8]| [&[tag], &two[..], rest].concat();
        match self {
            Node::File { mode, hash } => join(b'f', mode.to_le_bytes(), hash),
            Node::Folder { mode } => join(b'd', mode.to_le_bytes(), &[]),
            Node::Symlink { target } => join(b'l', [0; 2], target.as_bytes()),
            Node::Uncopied { why, folder, mark } => {
                join(b'u', [*why as u8, u8::from(*folder)], &mark.to_le_bytes())
            }
        }
    }

    pub fn decode(bytes: &[u8]) -> Option<Self> {
        let (&[tag, low, high], rest) = bytes.split_first_chunk()?;
        let mode = u16::from_le_bytes([low, high]);
        Some(match tag {
            b'f' => Node::File { mode, hash: rest.try_into().ok()? },
            b'd' => Node::Folder { mode },
            b'l' => Node::Symlink { target: OsString::from_vec(rest.to_vec()) },
            b'u' => Node::Uncopied {
                why: *Why::ALL.get(usize::from(low))?,
                folder: high != 0,
                mark: u64::from_le_bytes(rest.try_into().ok()?),
            },
            _ => return None,
        })
    }
}

/// What `stat` says. No program can change a file and keep its `changed`, except within one tick of the clock.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Stamp {
    pub inode: i64,
    pub size: i64,
    pub modified: i64,
    pub changed: i64,
}

impl Stamp {
    // The fields' types differ between systems.
    #[allow(clippy::unnecessary_cast)]
    pub fn of(stat: &Stat) -> Self {
        let time = |seconds: i64, nanos: i64| seconds.saturating_mul(SECOND).saturating_add(nanos);
        Self {
            inode: stat.st_ino as i64,
            size: stat.st_size as i64,
            modified: time(stat.st_mtime as i64, stat.st_mtime_nsec as i64),
            changed: time(stat.st_ctime as i64, stat.st_ctime_nsec as i64),
        }
    }

    /// Whether its tick was over at `now`, so that any later change gives another stamp.
    pub fn is_settled(&self, now: i64) -> bool {
        // Round times betray a disk with a coarse clock: FAT's ticks every two seconds.
        let tick = if self.changed % (SECOND / 100) == 0 { 3 * SECOND } else { SECOND / 20 };
        self.changed < now - tick
    }

    /// The part that a rename keeps.
    pub fn identity(&self) -> u64 {
        let mix = |mark: u64, part: i64| (mark ^ part.cast_unsigned()).wrapping_mul(0x9e37_79b9_7f4a_7c15);
        [self.inode, self.size, self.modified].into_iter().fold(0, mix)
    }
}

pub fn nanos(time: SystemTime) -> i64 {
    time.duration_since(UNIX_EPOCH).map_or(0, |since| since.as_nanos() as i64)
}

pub fn now() -> i64 {
    nanos(SystemTime::now())
}

#[derive(Clone)]
pub struct Item {
    pub node: Node,
    pub stamp: Stamp,
    /// Whether an equal stamp proves that nothing has changed.
    pub settled: bool,
    /// Whether this file, or one below this folder, has yet to be read.
    pub pending: bool,
    /// Sorted by name, and shared with the last scan's tree if nothing in it was touched.
    pub children: Arc<Vec<(OsString, Item)>>,
}

impl Item {
    pub fn new(node: Node, stamp: Stamp, settled: bool) -> Self {
        Self { node, stamp, settled, pending: false, children: Arc::default() }
    }

    /// Whether it is a folder of whose content nothing is known.
    pub fn is_closed(&self) -> bool {
        matches!(self.node, Node::Uncopied { folder: true, .. })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_stamp_is_trusted_only_after_its_tick() {
        let at = |changed| Stamp { inode: 1, size: 1, modified: 0, changed };
        let (fine, coarse) = (at(100 * SECOND + 1234), at(100 * SECOND));
        assert!(!fine.is_settled(fine.changed + SECOND / 100));
        assert!(fine.is_settled(101 * SECOND));
        assert!(!coarse.is_settled(102 * SECOND));
        assert!(coarse.is_settled(104 * SECOND));
    }

    #[test]
    fn whatever_decodes_is_a_node_that_survives_storing() {
        let mut random = fastrand::Rng::with_seed(4);
        let mut decoded = 0;
        for _ in 0..5000 {
            let length = [0, 2, 10, 34, random.usize(..40)][random.usize(..5)];
            let mut bytes = vec![b"fdlux"[random.usize(..5)]];
            bytes.extend((0..length).map(|_| random.u8(..12)));
            if let Some(node) = Node::decode(&bytes) {
                assert_eq!(Node::decode(&node.encode()), Some(node));
                decoded += 1;
            }
        }
        assert!(decoded > 1000);
    }
}
