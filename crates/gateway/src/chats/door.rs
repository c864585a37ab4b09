//! The terms on which a chat's session is opened.

use std::path::{Path, PathBuf};

use talaria_protocol::{Correspondent, Door, JournalError, Learning, Right};

use super::{Chat, Done};
use crate::Served;
use crate::pairing::fingerprint;
use crate::settings::{Channel, ChannelKind};

impl Chat<'_> {
    pub(super) fn channel(&self, served: &Served) -> Channel {
        served.view.channel(&self.state.chat, self.state.parent.as_deref()).cloned().unwrap_or_default()
    }

    fn correspondent(&self) -> Correspondent {
        let (state, chat) = (&self.state, &self.state.chat);
        let chat_type = if state.direct { "dm" } else { "group" };
        let is_theirs_alone = !state.direct && self.key.ends_with(&format!(" {}", state.sender.id));
        let parts = ["agent", "main", &chat.platform, chat_type, &chat.chat].into_iter();
        let parts = parts.chain(chat.thread.as_deref()).chain(is_theirs_alone.then_some(&*state.sender.id));
        Correspondent {
            user_id: Some(state.sender.id.clone()),
            user_name: Some(state.sender.name.clone()),
            chat_id: Some(chat.chat.clone()),
            chat_name: state.chat_name.clone(),
            chat_type: Some(chat_type.to_owned()),
            session_key: Some(parts.collect::<Vec<_>>().join(":")),
        }
    }

    pub(super) fn door(&self, served: &Served) -> Done<Door> {
        let (state, channel) = (&self.state, self.channel(served));
        let platform = &state.chat.platform;
        let mut door = Door {
            can_ask: true,
            carry_on: true,
            chat: Some(state.chat.clone()),
            correspondent: Some(self.correspondent()),
            background: channel.kind == ChannelKind::Engine,
            permissions: channel.permissions,
            model: channel.model,
            role: channel.role,
            ..Door::new(platform, served.workspace.clone())
        };
        door.origin.trust = state.trust;
        if !self.is_owner() {
            // A name of its own, since an id need not be fit for a folder.
            let guest = format!("{platform}-{}", fingerprint(&state.sender.id));
            door.workspace = make_folder(&self.gateway.ground.home.join("workspace/guests").join(&guest))?;
            door.role.memory = Some(format!("guest-{guest}"));
            door.toolsets =
                channel.guest_toolsets.or_else(|| Some(served.view.settings.gateway.guest_toolsets.clone()));
            return Ok(door);
        }
        if !served.is_far {
            door.workspace = make_folder(&served.workspace)?;
        }
        let (by_platform, usual) = &served.toolsets;
        door.toolsets = channel.toolsets.or_else(|| Some(by_platform.get(platform).unwrap_or(usual).clone()));
        (door.grants, door.learning) = (channel.grants, Learning::Now);
        if let Some(archive) = channel.archive {
            let place = format!("This channel keeps its files in {}.", archive.display());
            door.role.prompt =
                Some(door.role.prompt.map_or(place.clone(), |prompt| format!("{prompt}\n\n{place}")));
            // The final slash says that it is a folder, where it does not exist yet.
            door.grants.push(Right::Write(archive.join("")));
        }
        Ok(door)
    }
}

/// Returns its resolved path.
pub(crate) fn make_folder(path: &Path) -> Done<PathBuf> {
    let made = std::fs::create_dir_all(path).and_then(|()| path.canonicalize());
    made.map_err(|error| JournalError(format!("cannot make the folder {}: {error}", path.display())))
}
