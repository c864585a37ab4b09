//! Files that go with a message. Each is saved where its session can read it; images are also shown to the model.

use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use axum::response::Response;
use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};
use talaria_gateway::file_name;
use talaria_protocol::{Entry, Image, Journal, Seq, image_type, text};
use talaria_server::{digest, reply};

use crate::dashboard::{Profile, Request, refuse};

const MAX_FILES: usize = 10;
const MAX_FILE_BYTES: usize = 25_000_000;
/// For all of a message's images. The rest are only saved.
const MAX_IMAGE_BYTES: usize = 20_000_000;
/// Begins the line that tells the model of a file, as in a chat on a platform.
const MARK: &str = "[Attached: ";

/// The same file gets the same place, so it may be sent again.
pub async fn save(request: Request) -> Result<Value> {
    let (name, bytes) = (file_name(&request.query("name").unwrap_or_default()), &request.body);
    let limit = text::size(MAX_FILE_BYTES as u64);
    ensure!(
        bytes.len() <= MAX_FILE_BYTES,
        "{name} is larger than {limit}; put it in the workspace and name it"
    );
    let part = text::head(&digest([bytes]), 8).to_owned();
    let folder = received(&request.profile, super::session_id(&request)?).join(&part);
    let saved = std::fs::create_dir_all(&folder).and_then(|()| std::fs::write(folder.join(&name), bytes));
    saved.with_context(|| format!("cannot save {name} in {}", folder.display()))?;
    Ok(json!({ "file": format!("{part}/{name}") }))
}

/// The message with a line for each of the `files` that [`save`] named, and the images among them.
pub fn join(
    profile: &Profile,
    session: &str,
    mut message: String,
    files: &[String],
) -> Result<(String, Vec<Image>)> {
    ensure!(
        files.len() <= MAX_FILES,
        "a message may have {MAX_FILES} files; send the rest with the next one"
    );
    let (mut images, mut room) = (Vec::new(), MAX_IMAGE_BYTES);
    for file in files {
        let (part, name) = file.split_once('/').unwrap_or_default();
        let path = received(profile, session).join(file_name(part)).join(file_name(name));
        let gone = || format!("{} is no longer here; attach it again", file_name(name));
        let (bytes, path) =
            std::fs::read(&path).and_then(|bytes| Ok((bytes, path.canonicalize()?))).with_context(gone)?;
        message.push_str(&format!("\n{MARK}{} ({})]", path.display(), text::size(bytes.len() as u64)));
        if let Some(media_type) = image_type(&bytes).filter(|_| bytes.len() <= room) {
            room -= bytes.len();
            images.push(Image {
                media_type: media_type.to_owned(),
                base64: BASE64_STANDARD.encode(bytes).into(),
            });
        }
    }
    Ok((message.trim_start_matches('\n').to_owned(), images))
}

/// A stored message's own words, and the path and size of each file that its last lines name.
pub fn split(message: &str) -> (&str, Vec<(&str, &str)>) {
    let (mut words, mut files) = (message, Vec::new());
    loop {
        let (earlier, line) = words.rsplit_once('\n').unwrap_or(("", words));
        let named = line.strip_prefix(MARK).and_then(|rest| rest.strip_suffix(")]")?.rsplit_once(" ("));
        let Some(file) = named.filter(|_| files.len() < MAX_FILES) else { return (words.trim_end(), files) };
        files.insert(0, file);
        words = earlier;
    }
}

pub async fn image(request: Request) -> Result<Response> {
    let missing = || refuse(404, "that message has no such image");
    let seq: Seq = request.param("seq").parse().map_err(|_| missing())?;
    let place: usize = request.param("place").parse().map_err(|_| missing())?;
    let mut found = None;
    request.profile.store()?.replay(super::session_id(&request)?, &mut |record| {
        if let Entry::Input { images, .. } | Entry::Shown { images, .. } = record.entry
            && record.seq == seq
        {
            found = images.into_iter().nth(place);
        }
    })?;
    let bytes = BASE64_STANDARD.decode(&*found.ok_or_else(missing)?.base64).map_err(|_| missing())?;
    // By its bytes, so that nothing is served as a kind that could hold a script.
    Ok(reply::typed(200, image_type(&bytes).ok_or_else(missing)?, bytes))
}

fn received(profile: &Profile, session: &str) -> PathBuf {
    profile.home.outputs().join(session).join("received")
}
