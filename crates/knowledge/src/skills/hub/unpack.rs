//! Copies a stranger's files into a fresh folder: only plain files, only below it, and only so many.

use std::fs::File;
use std::io::{self, Cursor, Read};
use std::os::unix::fs::{OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};

use talaria_protocol::text;

use crate::files::{self, failure};
use crate::skills::contents;

const MAX_ENTRIES: usize = 20_000;
pub const MAX_BYTES: u64 = 100_000_000;

pub struct Unpacker {
    into: PathBuf,
    entries: usize,
    bytes: u64,
    /// The links and devices that were left out. A skill that has one is refused.
    pub unfit: Vec<PathBuf>,
}

#[derive(Clone, Copy)]
enum Kind {
    File { mode: u32 },
    Folder,
    Other,
}

impl Unpacker {
    pub fn new(into: &Path) -> Self {
        Self { into: into.to_owned(), entries: 0, bytes: 0, unfit: Vec::new() }
    }

    /// A zip, a tar, a gzipped tar, or a `SKILL.md` by itself.
    pub fn bytes(&mut self, bytes: &[u8]) -> Result<(), String> {
        match bytes {
            [b'P', b'K', ..] => self.zip(bytes),
            [0x1f, 0x8b, ..] => self.tar(flate2::read::MultiGzDecoder::new(bytes)),
            _ if bytes.get(257..262) == Some(b"ustar") => self.tar(bytes),
            _ if encoding_rs::UTF_8.decode(text_start(bytes)).0.trim_start().starts_with("---") => {
                self.entry(contents::MAIN, Kind::File { mode: 0 }, &mut { bytes })
            }
            _ => Err("it is not a .zip, a .tar, a .tar.gz or a SKILL.md".to_owned()),
        }
    }

    pub fn folder(&mut self, folder: &Path) -> Result<(), String> {
        for name in contents::list(folder)? {
            let path = folder.join(&name);
            if path.is_symlink() {
                self.entry(&name.to_string_lossy(), Kind::Other, &mut io::empty())?;
                continue;
            }
            let opened = File::open(&path).and_then(|file| Ok((file.metadata()?.permissions().mode(), file)));
            let (mode, mut file) = opened.map_err(|error| failure("read", &path, error))?;
            self.entry(&name.to_string_lossy(), Kind::File { mode }, &mut file)?;
        }
        Ok(())
    }

    pub fn tar(&mut self, reader: impl Read) -> Result<(), String> {
        // Long names and skipped entries are read too, so the stream as a whole has a bound.
        let mut archive = tar::Archive::new(reader.take(2 * MAX_BYTES));
        for entry in archive.entries().map_err(damaged)? {
            let mut entry = entry.map_err(damaged)?;
            let kind = match entry.header().entry_type() {
                tar::EntryType::Regular => Kind::File { mode: entry.header().mode().unwrap_or_default() },
                tar::EntryType::Directory | tar::EntryType::XGlobalHeader => Kind::Folder,
                _ => Kind::Other,
            };
            let name = String::from_utf8_lossy(&entry.path_bytes()).into_owned();
            self.entry(&name, kind, &mut entry)?;
        }
        match archive.into_inner().limit() {
            0 => Err(too_large()),
            _ => Ok(()),
        }
    }

    fn zip(&mut self, bytes: &[u8]) -> Result<(), String> {
        let mut archive = zip::ZipArchive::new(Cursor::new(bytes)).map_err(damaged)?;
        for at in 0..archive.len() {
            let mut entry = archive.by_index(at).map_err(damaged)?;
            let name = String::from_utf8_lossy(entry.name_raw()).into_owned();
            let kind = match entry.unix_mode().unwrap_or_default() {
                _ if entry.is_symlink() => Kind::Other,
                _ if name.ends_with(['/', '\\']) => Kind::Folder,
                mode => Kind::File { mode },
            };
            self.entry(&name, kind, &mut entry)?;
        }
        Ok(())
    }

    fn entry(&mut self, name: &str, kind: Kind, content: &mut dyn Read) -> Result<(), String> {
        self.entries += 1;
        if self.entries > MAX_ENTRIES {
            return Err(format!("it has more than {MAX_ENTRIES} files; name the skill's own folder"));
        }
        let place = || {
            files::relative(name)
                .map_err(|_| format!("it holds `{}`, which leads out of it", text::preview(name, 100)))
        };
        let (name, mode) = match kind {
            Kind::Folder => return Ok(()),
            Kind::Other => return place().map(|name| self.unfit.push(name)),
            Kind::File { mode } => (place()?, if mode & 0o100 == 0 { 0o644 } else { 0o755 }),
        };
        // The pin and the review pass over these, so they must not arrive. `._*` is macOS' own.
        if name.iter().any(|part| contents::is_litter(part) || part.as_encoded_bytes().starts_with(b"._")) {
            return Ok(());
        }
        let path = self.into.join(&name);
        let written = std::fs::create_dir_all(path.parent().unwrap_or(&self.into))
            .and_then(|()| File::options().write(true).create_new(true).mode(mode).open(&path))
            .and_then(|mut file| io::copy(&mut content.take(MAX_BYTES + 1 - self.bytes), &mut file));
        self.bytes += written.map_err(|error| failure("unpack", &name, error))?;
        if self.bytes > MAX_BYTES { Err(too_large()) } else { Ok(()) }
    }
}

pub fn copy_folder(from: &Path, to: &Path) -> Result<(), String> {
    Unpacker::new(to).folder(from)
}

fn text_start(bytes: &[u8]) -> &[u8] {
    &bytes[..bytes.len().min(100)]
}

fn damaged(error: impl std::fmt::Display) -> String {
    format!("the archive cannot be read: {error}")
}

pub fn too_large() -> String {
    format!("it holds more than {}; name the skill's own folder", text::size(MAX_BYTES))
}
