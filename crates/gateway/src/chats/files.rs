//! Files on their way into a session, and out of it.

use std::path::{Path, PathBuf};
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use talaria_protocol::{Access, Image, MAX_IMAGE_BYTES, image_type, text};

use super::voice::Heard;
use super::{Chat, Done, make_folder};
use crate::adapter::{Attachment, FaultKind};
use crate::inbox::Arrival;
use crate::pairing::fingerprint;
use crate::platforms::voice_note::TRANSCRIBED;
use crate::render::literal;

const MAX_FILES: usize = 10;
const MAX_FILE_BYTES: usize = 25_000_000;
/// Or anyone could fill the disk.
const GUEST_BYTES_A_DAY: u64 = 30_000_000;
const TRIES: u64 = 3;
const NOT_SHOWN: &str = "[That image is only saved, as the message has too many. Open its file to see it.]";

impl Chat<'_> {
    /// Saves a message's files where the session can read them. Returns a line on each, and the images.
    pub(super) async fn receive(
        &mut self,
        arrival: &Arrival,
        attachments: &[Attachment],
    ) -> Done<(String, Vec<Image>)> {
        let folder = self.gateway.ground.outputs.join(&self.open()?.session).join("received");
        let (mut lines, mut images, mut room) = (Vec::new(), Vec::new(), MAX_IMAGE_BYTES);
        for (index, attachment) in attachments.iter().enumerate().take(MAX_FILES + 1) {
            let (name, key) = (self.name_of(attachment).await, format!("{}:file:{index}", arrival.key));
            let saved = match index {
                MAX_FILES => Err(format!("I take {MAX_FILES} files with one message; send the others again")),
                _ => self.download(attachment).await.and_then(|bytes| {
                    let excess =
                        || self.gateway.guest_bytes.excess(arrival, bytes.len() as u64, GUEST_BYTES_A_DAY);
                    if !self.is_owner() && excess() > 0 {
                        return Err(format!(
                            "I take {} of files a day from you",
                            text::size(GUEST_BYTES_A_DAY)
                        ));
                    }
                    let path = make_folder(&folder.join(&fingerprint(&key)[..8]))
                        .map_err(|error| error.0)?
                        .join(&name);
                    std::fs::write(&path, &bytes).map_err(|error| format!("cannot save it: {error}"))?;
                    Ok((path, bytes))
                }),
            };
            match saved {
                Ok((path, bytes)) => {
                    match self.hear(attachment, &path, &key).await? {
                        Heard::Words(words) => lines.push(format!("{words}\n{TRANSCRIBED}")),
                        Heard::Remark(remark) => lines.push(remark),
                        Heard::Nothing => {}
                    }
                    lines.push(format!(
                        "[Attached: {} ({})]",
                        path.display(),
                        text::size(bytes.len() as u64)
                    ));
                    match image_type(&bytes) {
                        Some(media_type) if bytes.len() <= room => {
                            room -= bytes.len();
                            images.push(Image {
                                media_type: media_type.to_owned(),
                                base64: BASE64_STANDARD.encode(bytes).into(),
                            });
                        }
                        Some(_) => lines.push(NOT_SHOWN.to_owned()),
                        None => {}
                    }
                }
                Err(cause) => {
                    let line = format!("{name} did not arrive: {cause}");
                    self.say(key, &literal(&line)).await?;
                    lines.push(format!("[{line}]"));
                }
            }
        }
        Ok((lines.join("\n"), images))
    }

    async fn name_of(&self, attachment: &Attachment) -> String {
        let served = self.gateway.served();
        match served.view.platform(&self.state.chat.platform).filter(|_| attachment.name.is_empty()) {
            Some(open) => file_name(&open.adapter.name_of(attachment).await.unwrap_or_default()),
            None => file_name(&attachment.name),
        }
    }

    async fn download(&self, attachment: &Attachment) -> Result<Vec<u8>, String> {
        let served = self.gateway.served();
        let open = served.view.platform(&self.state.chat.platform).ok_or("the platform is switched off")?;
        let mut tries = 1;
        loop {
            match open.adapter.download(attachment, MAX_FILE_BYTES).await {
                Err(fault)
                    if tries < TRIES && !matches!(fault.kind, FaultKind::Refused | FaultKind::Unusable) =>
                {
                    tokio::time::sleep(Duration::from_secs(tries)).await;
                    tries += 1;
                }
                outcome => return outcome.map_err(|fault| fault.message),
            }
        }
    }

    /// The file that a `MEDIA:` line names, if the session may read it. A guest's may read only its own.
    pub(super) fn sendable(&self, named: &Path) -> Result<PathBuf, String> {
        let (ground, link) = (&self.gateway.ground, self.link.as_ref().ok_or("the session is closed")?);
        let path = match (named.strip_prefix("~"), &ground.user_home) {
            (Ok(rest), Some(home)) => home.join(rest),
            _ => link.door.workspace.join(named),
        };
        let refusal = "there is no such file that this session may read";
        let real = path.canonicalize().ok().filter(|real| real.is_file()).ok_or(refusal)?;
        if real.starts_with(ground.outputs.join(&link.session)) {
            return Ok(real);
        }
        if link.served.is_far {
            return Err("the tools work on another machine, from which no file can be attached".to_owned());
        }
        let is_readable = link.served.sessions.bounds(&link.door)?.paths.access(&real) != Access::Hidden;
        match is_readable && (self.is_owner() || real.starts_with(&link.door.workspace)) {
            true => Ok(real),
            false => Err(refusal.to_owned()),
        }
    }
}

/// A sender's name for a file, made into one plain part of a path.
pub fn file_name(given: &str) -> String {
    let last = given.rsplit(['/', '\\']).next().unwrap_or_default();
    let plain: String =
        last.chars().map(|c| if c.is_alphanumeric() || ".-_".contains(c) { c } else { '_' }).collect();
    match text::tail(&plain, 100).trim_start_matches(['.', '-']) {
        "" => "file".to_owned(),
        name => name.to_owned(),
    }
}
