//! Files on the far side, each operation one round trip.
//!
//! A walk remembers what it saw for as long as it lasts, and fetches small files many at a time, so
//! that a search does not pay a round trip for each.

use std::collections::{BTreeMap, HashMap};
use std::ffi::OsString;
use std::io::{self, Cursor, Read};
use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, Weak};
use std::time::{Duration, SystemTime};

use talaria_protocol::files::{Files, Kind, Listing, Stat};

use super::channel::new_mark;
use super::place::{Answer, Place};
use super::{quote, walk};
use crate::lock;

/// How long a look at a file waits for the place to be made, since it may hold up the whole agent.
const START_PATIENCE: Duration = Duration::from_secs(30);
/// As `read_blocks` has it.
const BLOCK: usize = 64 << 10;
const MAX_BLOCKS: usize = 64;
const FETCHED_AHEAD: usize = 100;

type Entries = Vec<(PathBuf, Stat)>;

pub struct FarFiles {
    place: Arc<Place>,
    walked: Mutex<Weak<Walked>>,
}

struct Walked {
    seen: BTreeMap<PathBuf, Stat>,
    fetched: Mutex<HashMap<PathBuf, Answer>>,
}

impl FarFiles {
    pub fn new(place: Arc<Place>) -> Self {
        Self { place, walked: Mutex::default() }
    }

    pub fn is_folder(&self, path: &Path) -> io::Result<bool> {
        Ok(parse_stat(&self.call("describe_target", &[path])?)?.kind == Kind::Folder)
    }

    /// What is directly in `folders`, and what could not be read.
    pub fn entries(&self, folders: &[PathBuf]) -> io::Result<(Entries, Option<String>)> {
        // A name may hold any byte, so only a word that nobody can know parts one from the next.
        let (parting, folders) = (new_mark(), Vec::from_iter(folders.iter().map(PathBuf::as_path)));
        let Answer { output, complaint } =
            ask(&self.place, quote::line(&format!("ask list {parting}"), &folders))?;
        let starts: Vec<_> = memchr::memmem::find_iter(&output, &parting).chain([output.len()]).collect();
        let entry = |ends: &[usize]| {
            let record = output[ends[0] + parting.len()..ends[1]].strip_suffix(b"\n")?;
            let path = record.splitn(4, |byte| *byte == b' ').nth(3)?;
            Some((PathBuf::from(OsString::from_vec(path.to_vec())), parse_stat(record).ok()?))
        };
        Ok((starts.windows(2).filter_map(entry).collect(), complaint))
    }

    /// The first block of each file.
    pub fn beginnings(&self, paths: &[&Path]) -> io::Result<Vec<Answer>> {
        let requests: Vec<_> = paths.iter().map(|path| quote::line("ask read_blocks 0 1", &[path])).collect();
        self.place.ask_all(&requests, START_PATIENCE)
    }

    fn call(&self, function: &str, paths: &[&Path]) -> io::Result<Vec<u8>> {
        ask(&self.place, quote::line(&format!("ask {function}"), paths))?.into_result()
    }

    fn fetch_ahead(&self, path: &Path) -> io::Result<Option<Answer>> {
        let is_small = |stat: &Stat| stat.kind == Kind::File && stat.size < BLOCK as u64;
        let walked = lock(&self.walked).upgrade();
        let Some(walked) = walked.filter(|walked| walked.seen.get(path).is_some_and(is_small)) else {
            return Ok(None);
        };
        let mut fetched = lock(&walked.fetched);
        if !fetched.contains_key(path) {
            // The search may be for one kind of file, so others are not fetched on a guess.
            let ahead = walked.seen.range(path.to_owned()..).filter(|(other, stat)| {
                is_small(stat) && other.extension() == path.extension() && !fetched.contains_key(*other)
            });
            let paths: Vec<_> = ahead.take(FETCHED_AHEAD).map(|(path, _)| path.as_path()).collect();
            fetched.retain(|other, _| other.as_path() > path);
            fetched.extend(paths.iter().map(|path| path.to_path_buf()).zip(self.beginnings(&paths)?));
        }
        Ok(fetched.remove(path))
    }
}

impl Files for FarFiles {
    fn resolve(&self, cwd: &Path, path: &Path) -> io::Result<PathBuf> {
        let path = if path.starts_with("~") { path.to_owned() } else { cwd.join(path) };
        Ok(OsString::from_vec(self.call("resolve", &[&path])?).into())
    }

    fn stat(&self, path: &Path) -> io::Result<Stat> {
        let seen = lock(&self.walked).upgrade().and_then(|walked| walked.seen.get(path).copied());
        seen.map_or_else(|| parse_stat(&self.call("describe", &[path])?), Ok)
    }

    fn open(&self, path: &Path) -> io::Result<Box<dyn Read + Send>> {
        let first = match self.fetch_ahead(path)? {
            Some(answer) => answer.into_result()?,
            None => self.call("read_blocks 0 1", &[path])?,
        };
        let next = (first.len() == BLOCK).then_some(1);
        Ok(Box::new(Reader {
            place: self.place.clone(),
            path: path.to_owned(),
            held: Cursor::new(first),
            next,
        }))
    }

    fn list(&self, folder: &Path) -> io::Result<Listing> {
        let (entries, complaint) = self.entries(&[folder.to_owned()])?;
        Answer { output: Vec::new(), complaint: complaint.filter(|_| entries.is_empty()) }.into_result()?;
        Ok(Box::new(entries.into_iter().map(|(path, stat)| Ok((path, stat.kind)))))
    }

    fn walk(&self, root: &Path) -> Listing {
        let (seen, errors) = walk::walk(self, root);
        let found: Vec<_> = seen.iter().map(|(path, stat)| Ok((path.clone(), stat.kind))).collect();
        let walked = Arc::new(Walked { seen, fetched: Mutex::default() });
        *lock(&self.walked) = Arc::downgrade(&walked);
        Box::new(errors.into_iter().map(Err).chain(found).inspect(move |_| {
            let _kept_alive = &walked;
        }))
    }

    fn check_writable(&self, path: &Path) -> io::Result<()> {
        self.call("check_writable", &[path]).map(drop)
    }

    fn write(&self, path: &Path, content: &[u8]) -> io::Result<()> {
        let request = [quote::printer("content", content), quote::line("ask write", &[path])].concat();
        ask(&self.place, [&request[..], b"unset -f content\n"].concat())?.into_result().map(drop)
    }

    fn rename(&self, from: &Path, to: &Path) -> io::Result<()> {
        self.call("move", &[from, to]).map(drop)
    }

    fn remove(&self, path: &Path) -> io::Result<()> {
        self.call("remove", &[path]).map(drop)
    }
}

/// Fetches more at a time the further it is read.
struct Reader {
    place: Arc<Place>,
    path: PathBuf,
    held: Cursor<Vec<u8>>,
    /// The first block that has not been fetched, unless the end has been.
    next: Option<usize>,
}

impl Read for Reader {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if let Some(skip) = self.next.filter(|_| self.held.position() == self.held.get_ref().len() as u64) {
            let count = (skip * 3).min(MAX_BLOCKS);
            let request = quote::line(&format!("ask read_blocks {skip} {count}"), &[&self.path]);
            let bytes = ask(&self.place, request)?.into_result()?;
            self.next = (bytes.len() == count * BLOCK).then_some(skip + count);
            self.held = Cursor::new(bytes);
        }
        self.held.read(buffer)
    }
}

fn ask(place: &Place, request: Vec<u8>) -> io::Result<Answer> {
    place.ask_all(&[request], START_PATIENCE)?.pop().ok_or_else(|| io::ErrorKind::UnexpectedEof.into())
}

/// The mode in hexadecimal, the size, and the seconds since 1970.
fn parse_stat(record: &[u8]) -> io::Result<Stat> {
    let record = String::from_utf8_lossy(record);
    let mut fields = record.split_ascii_whitespace();
    let mut parse = || {
        let kind = match u32::from_str_radix(fields.next()?, 16).ok()? & 0o170000 {
            0o100000 => Kind::File,
            0o040000 => Kind::Folder,
            0o120000 => Kind::Symlink,
            _ => Kind::Special,
        };
        let size = fields.next()?.parse().ok()?;
        let since = Duration::from_secs(fields.next()?.parse().unwrap_or(0));
        Some(Stat { kind, size, modified: SystemTime::UNIX_EPOCH.checked_add(since)? })
    };
    parse().ok_or_else(|| io::Error::other("`stat` on the other side gave an answer in an unknown form"))
}
