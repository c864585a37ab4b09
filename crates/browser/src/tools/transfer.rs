//! Files on their way up or down. The browser sees only copies in its own folder, never the user's paths.

use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use talaria_protocol::files::Files;
use talaria_protocol::{Access, ToolCx, text};
use tokio::time::timeout;

use crate::cdp::Result;
use crate::context::Context;
use crate::events::MAX_FILE_BYTES;
use crate::state::{Download, Progress, State};

/// For a download that a click has asked for, and that has yet to begin.
const START_PATIENCE: Duration = Duration::from_secs(10);
const MAX_NAME_BYTES: usize = 200;

/// The copies last as long as the context, since a form reads them only when it is sent.
pub(super) async fn stage(
    context: &Context,
    files: &Arc<dyn Files>,
    paths: &[PathBuf],
    cx: &ToolCx,
) -> Result<Vec<PathBuf>> {
    let mut copies = Vec::new();
    for path in paths {
        let (files, folder, from) = (files.clone(), context.folder.clone(), path.clone());
        // The agent reads the file, and to it `/proc` shows every command's secrets.
        let is_hidden = cx.bounds.paths.access(path) == Access::Hidden || path.starts_with("/proc");
        let copying = blocking(move || {
            if is_hidden {
                return Err(io::Error::other("it is kept private"));
            }
            let mut content = files.open(&from)?.take(MAX_FILE_BYTES + 1);
            let own = tempfile::tempdir_in(folder)?;
            let copy = own.path().join(from.file_name().unwrap_or_default());
            if io::copy(&mut content, &mut std::fs::File::create(&copy)?)? > MAX_FILE_BYTES {
                return Err(io::Error::other(format!("it is larger than {}", text::size(MAX_FILE_BYTES))));
            }
            drop(own.keep());
            Ok(copy)
        });
        copies.push(copying.await.map_err(|error| format!("cannot upload {}: {error}", path.display()))?);
    }
    Ok(copies)
}

/// The download with this `id`, or else the newest that is not saved, once it is whole.
pub(super) async fn finished(context: &Context, id: Option<usize>, patience: Duration) -> Result<Download> {
    let find = |state: &State| {
        let is_meant = |own: &&Download| id.map_or(own.state != Progress::Saved, |id| own.id == id);
        state.downloads.iter().rfind(is_meant).cloned()
    };
    if id.is_none() {
        drop(timeout(START_PATIENCE.min(patience), context.until(|state| find(state).is_some())).await);
    }
    let has_ended = |state: &State| find(state).is_none_or(|own| own.state != Progress::Arriving);
    timeout(patience, context.until(has_ended)).await.unwrap_or(Ok(()))?;
    let download =
        context.read(find).ok_or("there is no such download; click a link that gives a file first")?;
    Err(match download.state {
        Progress::Ready => return Ok(download),
        Progress::Arriving => {
            format!("it is still coming, with {} so far; call this again", text::size(download.bytes))
        }
        Progress::Failed => "the download failed; click its link again".to_owned(),
        Progress::TooLarge => {
            format!("downloads that are not saved yet may take {} in all", text::size(MAX_FILE_BYTES))
        }
        Progress::Saved => "that download has been saved already".to_owned(),
    }
    .into())
}

/// In a folder it gets the name that the site gave it, and replaces nothing.
pub(super) async fn save(
    context: &Context,
    files: &Arc<dyn Files>,
    download: &Download,
    (path, is_folder): (&Path, bool),
    cx: &ToolCx,
) -> Result<PathBuf> {
    let (files, wanted, name) = (files.clone(), path.to_owned(), plain_name(&download.name));
    let (arrived, paths) = (context.folder.join(plain_name(&download.guid)), cx.bounds.paths.clone());
    let saving = blocking(move || {
        let (stem, ending) = name.split_at(name.rfind('.').unwrap_or(name.len()));
        let numbered = (2..10_000).map(|number| format!("{stem} ({number}){ending}"));
        let mut names = [name.clone()].into_iter().chain(numbered).map(|name| wanted.join(name));
        let path =
            if is_folder { names.find(|path| files.stat(path).is_err()) } else { Some(wanted.clone()) };
        let path = path.filter(|path| paths.access(path) == Access::Write);
        let path = path
            .ok_or_else(|| io::Error::other("its name cannot be written there; give it another in `path`"))?;
        files.write(&path, &std::fs::read(&arrived)?)?;
        drop(std::fs::remove_file(arrived));
        Ok(path)
    });
    let saved = saving.await.map_err(|error| format!("cannot save to {}: {error}", path.display()))?;
    context.change(|state| {
        state
            .downloads
            .iter_mut()
            .filter(|own| own.id == download.id)
            .for_each(|own| own.state = Progress::Saved);
    });
    Ok(saved)
}

/// Neither hidden, nor a path, nor an option to a command.
fn plain_name(given: &str) -> String {
    let name = given.replace(|c: char| c.is_control() || "/\\".contains(c), "_");
    let name = text::tail(&name, MAX_NAME_BYTES).trim_start_matches(['.', '-', ' ']);
    if name.is_empty() { "download" } else { name }.to_owned()
}

async fn blocking<T: Send + 'static>(work: impl FnOnce() -> io::Result<T> + Send + 'static) -> io::Result<T> {
    tokio::task::spawn_blocking(work).await.map_err(io::Error::other)?
}
