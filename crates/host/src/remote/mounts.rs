//! Turns a path map into the mounts of a container.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::io;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use talaria_protocol::{Access, Paths};

/// By their paths in the container, so each comes after those above it.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Mounts(BTreeMap<PathBuf, Mount>);

#[derive(Debug, Clone, PartialEq)]
struct Mount {
    source: PathBuf,
    access: Access,
    is_folder: bool,
    /// A mount stays with a file that is replaced, so the new file needs a new container.
    inode: u64,
}

impl Mounts {
    /// Shows `source` at `target` with `access`, but for what `paths` says of the things inside it.
    /// A path that does not exist cannot be mounted over.
    pub fn show(&mut self, source: &Path, target: &Path, access: Access, most: Access, paths: &Paths) {
        self.add(source, target, access);
        for (path, access) in paths.boundaries() {
            let Ok(inside) = path.strip_prefix(source) else { continue };
            if inside.as_os_str().is_empty() || !self.add(path, &target.join(inside), access.min(most)) {
                continue;
            }
            // A mount cannot be moved, but a plain folder above it could be, and another put in its place.
            for above in inside.ancestors().skip(1).filter(|above| !above.as_os_str().is_empty()) {
                let (from, to) = (source.join(above), target.join(above));
                if self.around(&to) == Some(Access::Write) && !self.0.contains_key(&to) {
                    self.add(&from, &to, Access::Write);
                }
            }
        }
    }

    fn around(&self, target: &Path) -> Option<Access> {
        target.ancestors().find_map(|above| self.0.get(above)).map(|mount| mount.access)
    }

    fn add(&mut self, source: &Path, target: &Path, access: Access) -> bool {
        // An engine would follow a symlink to anything on this machine.
        let is_plain = source.canonicalize().is_ok_and(|resolved| resolved == source);
        let Some(found) = source.metadata().ok().filter(|_| is_plain) else { return false };
        let mount =
            Mount { source: source.to_owned(), access, is_folder: found.is_dir(), inode: found.ino() };
        self.0.insert(target.to_owned(), mount);
        true
    }

    /// The arguments for `run`. An empty stand-in for each hidden path is made in `masks`.
    pub fn arguments(&self, masks: &Path) -> io::Result<Vec<OsString>> {
        let mut arguments = Vec::new();
        for (target, mount) in &self.0 {
            let mut source = mount.source.clone();
            if mount.access == Access::Hidden {
                // Being read-only, the stand-in must already have the places for what is mounted in it.
                let inner: Vec<_> = self
                    .0
                    .iter()
                    .filter_map(|(path, mount)| Some((path.strip_prefix(target).ok()?, mount.is_folder)))
                    .collect();
                source = masks.join(super::digest(format!("{inner:?}").as_bytes()));
                inner.iter().try_for_each(|(path, is_folder)| make_empty(&source, path, *is_folder))?;
            }
            let mut fields = vec![b"type=bind".to_vec(), field("source", &source), field("target", target)];
            fields.extend((mount.access < Access::Write).then(|| b"readonly".to_vec()));
            arguments.extend(["--mount".into(), OsString::from_vec(fields.join(&b','))]);
        }
        Ok(arguments)
    }
}

/// A protected path in `workspace` that no mount can cover, as it does not exist.
pub fn unguarded<'a>(workspace: &Path, paths: &'a Paths) -> Option<&'a Path> {
    let could_be_made = |path: &Path| {
        let nearest = path.ancestors().find(|above| above.exists());
        nearest.is_some_and(|nearest| nearest != path && paths.access(nearest) == Access::Write)
    };
    let protected = paths.boundaries().into_iter().filter(|(_, access)| *access < Access::Write);
    protected.map(|(path, _)| path).find(|path| path.starts_with(workspace) && could_be_made(path))
}

fn make_empty(mask: &Path, inside: &Path, is_folder: bool) -> io::Result<()> {
    let path: PathBuf = mask.join(inside).components().collect();
    if is_folder {
        return std::fs::create_dir_all(path);
    }
    std::fs::create_dir_all(path.parent().unwrap_or(mask))?;
    std::fs::File::create(path).map(drop)
}

/// The engines read a mount as a line of CSV.
fn field(name: &str, path: &Path) -> Vec<u8> {
    let field = [name.as_bytes(), b"=", path.as_os_str().as_bytes()].concat();
    if !field.iter().any(|byte| b",\"\n".contains(byte)) {
        return field;
    }
    let parts: Vec<_> = field.split(|byte| *byte == b'"').collect();
    [b"\"", &parts.join(&b"\"\""[..])[..], b"\""].concat()
}
