//! Writes an archive. It appears whole or not at all, and only its owner can read it.

use std::collections::HashSet;
use std::fs::{File, Metadata};
use std::io::{self, BufWriter, Read, Write};
use std::mem::ManuallyDrop;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{FileExt, MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use anyhow::{Result, anyhow};
use talaria_protocol::JournalError;
use talaria_store::{DATABASE, copy_database};
use zip::ZipWriter;
use zip::write::SimpleFileOptions;

use super::contents::{self, Extent, SIDE_FILES};
use super::{FORMAT, MANIFEST, Manifest, place_in_archive};
use crate::home::Home;

const SQLITE: &[u8; 16] = b"SQLite format 3\0";
const DRAFT: &str = ".talaria-backup-";

#[derive(Default)]
pub struct Written {
    pub files: usize,
    pub bytes: u64,
    /// What is not in it as it is in the home, by design.
    pub notes: Vec<String>,
    /// What should be in it, and could not be read.
    pub missing: Vec<String>,
}

pub fn write(homes: &[Home], extent: Extent, path: &Path) -> Result<Written> {
    let folder = path.parent().filter(|folder| *folder != Path::new("")).unwrap_or(Path::new("."));
    let pack = || {
        let draft = tempfile::Builder::new().prefix(DRAFT).tempfile_in(folder)?;
        let mut packer = Packer {
            zip: ManuallyDrop::new(ZipWriter::new(BufWriter::new(draft.as_file()))),
            folder,
            extent,
            replaced: path.metadata().ok().map(|about| (about.dev(), about.ino())),
            side_files: HashSet::new(),
            written: Written::default(),
        };
        let manifest = Manifest {
            format: FORMAT,
            version: env!("CARGO_PKG_VERSION").to_owned(),
            made_at: jiff::Timestamp::now(),
            extent,
            profiles: homes.iter().map(|home| home.profile.clone()).collect(),
        };
        packer.zip.start_file(MANIFEST, SimpleFileOptions::default())?;
        packer.zip.write_all(&serde_json::to_vec_pretty(&manifest)?)?;
        homes.iter().try_for_each(|home| packer.add_home(home))?;
        let Packer { zip, written, .. } = packer;
        ManuallyDrop::into_inner(zip).finish()?.flush()?;
        draft.as_file().sync_all()?;
        let bytes = draft.persist(path).map_err(|error| error.error)?.metadata()?.len();
        File::open(folder)?.sync_all()?;
        anyhow::Ok(Written { bytes, ..written })
    };
    pack().map_err(|error| match error.is::<JournalError>() {
        true => error.context("no backup was made"),
        false => anyhow!(
            "cannot write {}: {}; free some disk space, or name another place with `talaria backup -o`",
            path.display(),
            error.root_cause()
        ),
    })
}

struct Packer<'a> {
    /// Dropped after a failure, it would try to finish and print that it cannot.
    zip: ManuallyDrop<ZipWriter<BufWriter<&'a File>>>,
    /// Where the copies of databases wait.
    folder: &'a Path,
    extent: Extent,
    /// The archive that this one replaces, which may be in a home.
    replaced: Option<(u64, u64)>,
    /// Those of the databases that have been copied.
    side_files: HashSet<PathBuf>,
    written: Written,
}

impl Packer<'_> {
    fn add_home(&mut self, home: &Home) -> Result<()> {
        // First, so that the files that it names are there when their turn comes.
        let database = home.path.join(DATABASE);
        if let Ok(about) = database.metadata() {
            self.add_database(&place_in_archive(&home.profile).join(DATABASE), &database, &about)?;
        }
        self.add_folder(home, Path::new(""))
    }

    fn add_folder(&mut self, home: &Home, folder: &Path) -> Result<()> {
        for entry in contents::walk(self.extent, &home.path, folder) {
            match entry {
                Ok((name, _)) if name == Path::new(DATABASE) => {}
                Ok((name, entry)) => self.add(home, &name, entry.path())?,
                Err(error) => {
                    let path = error.path().unwrap_or(&home.path).to_owned();
                    self.miss(&path, &error.into_io_error().unwrap_or(io::ErrorKind::Other.into()));
                }
            }
        }
        Ok(())
    }

    fn add(&mut self, home: &Home, name: &Path, path: &Path) -> Result<()> {
        let is_draft = name.file_name().is_some_and(|name| name.as_bytes().starts_with(DRAFT.as_bytes()));
        if is_draft || self.side_files.contains(path) {
            return Ok(());
        }
        let stored = place_in_archive(&home.profile).join(name);
        let outward = path.read_link().ok().filter(|target| !contents::stays_inside(name, target));
        // Only the owner makes a link up here, as into a folder of dotfiles. Further down, the agent may have.
        let is_followed = outward.is_some() && name.iter().count() == 1 && path.exists();
        let about = match if is_followed { path.metadata() } else { path.symlink_metadata() } {
            Ok(about) => about,
            Err(error) => {
                self.miss(path, &error);
                return Ok(());
            }
        };
        if about.is_dir() {
            self.start(&stored.join(""), &about)?;
            if is_followed {
                self.add_folder(home, name)?;
            }
        } else if about.is_file() && self.replaced != Some((about.dev(), about.ino())) {
            let flags = libc::O_NONBLOCK | if is_followed { 0 } else { libc::O_NOFOLLOW };
            match File::options().read(true).custom_flags(flags).open(path) {
                Ok(file) => self.add_file(&stored, path, file, &about)?,
                Err(error) => self.miss(path, &error),
            }
        } else if let Some(target) = outward.filter(|_| about.is_symlink()) {
            let (path, target) = (path.display(), target.display());
            self.written.notes.push(format!("{path} is left out: it is a link out of the home, to {target}"));
        } else if let Ok(target) = path.read_link() {
            self.start(&stored, &about)?;
            self.zip.write_all(target.as_os_str().as_bytes())?;
        }
        Ok(())
    }

    fn add_file(&mut self, stored: &Path, path: &Path, file: File, about: &Metadata) -> Result<()> {
        let mut start = [0; SQLITE.len()];
        if file.read_exact_at(&mut start, 0).is_ok() && start == *SQLITE {
            match self.add_database(stored, path, about) {
                // Another program's, which may need that program's extensions.
                Err(error) if error.is::<JournalError>() => {
                    let note = format!(
                        "{} was copied as a plain file, since SQLite could not copy it",
                        path.display()
                    );
                    self.written.notes.push(note);
                }
                outcome => return outcome,
            }
        }
        self.start(stored, about)?;
        // A file that keeps growing must not keep the backup going.
        io::copy(&mut file.take(about.len()), &mut *self.zip)?;
        self.written.files += 1;
        Ok(())
    }

    fn add_database(&mut self, stored: &Path, path: &Path, about: &Metadata) -> Result<()> {
        let mut copy = tempfile::Builder::new().prefix(DRAFT).tempfile_in(self.folder)?;
        copy_database(path, copy.path())?;
        self.zip.start_file_with_options(options(stored, about, copy.as_file().metadata()?.len()))?;
        io::copy(&mut copy, &mut *self.zip)?;
        self.side_files.extend(SIDE_FILES.map(|ending| {
            let mut name = path.as_os_str().to_owned();
            name.push(ending);
            PathBuf::from(name)
        }));
        self.written.files += 1;
        Ok(())
    }

    fn start(&mut self, stored: &Path, about: &Metadata) -> Result<()> {
        Ok(self.zip.start_file_with_options(options(stored, about, about.len()))?)
    }

    /// A file that has gone since its folder was listed is no loss.
    fn miss(&mut self, path: &Path, error: &io::Error) {
        if error.kind() != io::ErrorKind::NotFound {
            self.written.missing.push(format!("{}: {error}", path.display()));
        }
    }
}

/// The mode says whether it is a file, a folder or a link. The time is in UTC.
fn options<'a>(stored: &'a Path, about: &Metadata, bytes: u64) -> zip::write::FileOptions<'static, 'a, ()> {
    let time = jiff::Timestamp::from_second(about.mtime()).ok().and_then(|time| {
        let time = jiff::tz::Offset::UTC.to_datetime(time);
        let [month, day, hour, minute, second] =
            [time.month(), time.day(), time.hour(), time.minute(), time.second()].map(i8::cast_unsigned);
        zip::DateTime::from_date_and_time(time.year().cast_unsigned(), month, day, hour, minute, second).ok()
    });
    let method =
        if about.is_file() { zip::CompressionMethod::Deflated } else { zip::CompressionMethod::Stored };
    SimpleFileOptions::default()
        .compression_method(method)
        .external_attributes(about.mode() << 16)
        .last_modified_time(time.unwrap_or_default())
        .large_file(bytes > 1 << 31)
        .name(stored.as_os_str().as_bytes())
}
