//! Lets a scan skip what the kernel says is untouched. Without it a scan is slower, and no less right.
//!
//! The kernel queues an event before the change returns, so none can be on its way when a command has ended.

use std::collections::{HashMap, HashSet};
use std::ffi::{OsStr, OsString};

use super::disk::At;
use super::node::{Item, Why};

/// The user's other programs draw on the same allowance.
const MAX_WATCHES: usize = 8192;

/// Folders are known by their inodes.
#[derive(Default)]
pub struct Watcher {
    queue: Option<kernel::Queue>,
    folders: HashMap<i32, i64>,
    /// Those that were watched when the last scan looked at them, and those that this scan has added.
    watched: HashSet<i64>,
    added: HashSet<i64>,
    touched: HashMap<i64, HashSet<OsString>>,
}

enum Event {
    Touched(i32, OsString),
    Gone(i32),
    Overflow,
}

impl Watcher {
    pub fn start(&mut self) {
        self.queue = self.queue.take().or_else(kernel::Queue::open);
    }

    /// Takes in what has happened since the last scan.
    pub fn catch_up(&mut self) {
        self.watched.extend(self.added.drain());
        self.touched.clear();
        for event in self.queue.as_ref().map(kernel::Queue::drain).unwrap_or_default() {
            match event {
                Event::Touched(watch, name) => {
                    if let Some(folder) = self.folders.get(&watch) {
                        self.touched.entry(*folder).or_default().insert(name);
                    }
                }
                Event::Gone(watch) => {
                    self.folders.remove(&watch).map(|folder| self.watched.remove(&folder));
                }
                Event::Overflow => self.distrust(),
            }
        }
    }

    pub fn is_trusted(&self) -> bool {
        !self.watched.is_empty()
    }

    /// Makes the next scan look at everything.
    pub fn distrust(&mut self) {
        self.watched.clear();
        self.added.clear();
    }

    /// Returns whether the watch is new, in which case what was learnt of the folder before is out of date.
    pub fn watch(&mut self, at: At<'_>, folder: i64) -> bool {
        let is_wanted = !self.watched.contains(&folder) && self.folders.len() < MAX_WATCHES;
        let Some(watch) = self.queue.as_ref().filter(|_| is_wanted).and_then(|queue| queue.add(at)) else {
            return false;
        };
        self.folders.insert(watch, folder);
        self.added.insert(folder);
        true
    }

    /// Whether `item`, which the last scan found as `name` in `folder`, is still as it was.
    pub fn vouches_for(&self, folder: i64, name: &OsStr, item: &Item) -> bool {
        self.watched.contains(&folder)
            && !self.touched.get(&folder).is_some_and(|names| names.contains(name))
            && self.is_quiet(item)
    }

    fn is_quiet(&self, item: &Item) -> bool {
        match item.node.why_uncopied() {
            _ if !item.node.is_folder() => true,
            Some(Why::Hidden) => true,
            // Its mark lies deeper than its watch reaches.
            Some(Why::VersionControl) => false,
            _ => {
                self.watched.contains(&item.stamp.inode)
                    && !self.touched.contains_key(&item.stamp.inode)
                    && item.children.iter().all(|(_, child)| self.is_quiet(child))
            }
        }
    }
}

#[cfg(target_os = "linux")]
mod kernel {
    use std::ffi::OsStr;
    use std::mem::MaybeUninit;
    use std::os::fd::{AsRawFd, OwnedFd};
    use std::os::unix::ffi::OsStrExt;
    use std::path::Path;

    use rustix::fs::inotify::{self, CreateFlags, ReadFlags, WatchFlags};
    use rustix::io::Errno;

    use super::{At, Event};
    use crate::Disk;

    pub struct Queue(OwnedFd);

    impl Queue {
        pub fn open() -> Option<Self> {
            inotify::init(CreateFlags::CLOEXEC | CreateFlags::NONBLOCK).ok().map(Self)
        }

        pub fn add(&self, At(folder, name): At<'_>) -> Option<i32> {
            // Only `CLOSE_WRITE` tells of a write through mapped memory.
            let content = WatchFlags::MODIFY | WatchFlags::CLOSE_WRITE | WatchFlags::ATTRIB;
            let names =
                WatchFlags::CREATE | WatchFlags::DELETE | WatchFlags::MOVED_FROM | WatchFlags::MOVED_TO;
            let path = Path::new("/proc/self/fd").join(folder.as_raw_fd().to_string()).join(name);
            // This kernel hears nothing of what another machine changes.
            if Disk::of(&path) == Disk::Shared {
                return None;
            }
            inotify::add_watch(&self.0, path, content | names | WatchFlags::ONLYDIR | WatchFlags::DONT_FOLLOW)
                .ok()
        }

        pub(super) fn drain(&self) -> Vec<Event> {
            /// A program that never stops writing must not keep a scan from starting.
            const MAX_EVENTS: usize = 100_000;
            let mut buffer = [MaybeUninit::uninit(); 16_384];
            let mut reader = inotify::Reader::new(&self.0, &mut buffer);
            let mut events = Vec::new();
            while events.len() < MAX_EVENTS {
                events.push(match reader.next() {
                    Err(Errno::AGAIN) => return events,
                    Err(_) => break,
                    Ok(event) if event.events().contains(ReadFlags::QUEUE_OVERFLOW) => Event::Overflow,
                    Ok(event) if event.events().contains(ReadFlags::IGNORED) => Event::Gone(event.wd()),
                    Ok(event) => {
                        let name = event.file_name().map(|name| name.to_bytes()).unwrap_or_default();
                        Event::Touched(event.wd(), OsStr::from_bytes(name).to_owned())
                    }
                });
            }
            events.push(Event::Overflow);
            events
        }
    }
}

#[cfg(not(target_os = "linux"))]
mod kernel {
    use super::{At, Event};

    /// Other systems report changes late, or need a descriptor for each file.
    pub enum Queue {}

    impl Queue {
        pub fn open() -> Option<Self> {
            None
        }

        pub fn add(&self, _: At<'_>) -> Option<i32> {
            match *self {}
        }

        pub(super) fn drain(&self) -> Vec<Event> {
            match *self {}
        }
    }
}
