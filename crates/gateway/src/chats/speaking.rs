//! `/voice`: replies that come as a voice message too.

use std::path::{Path, PathBuf};

use async_trait::async_trait;
use serde::{Deserialize, Serialize};

use super::{Chat, Done};
use crate::adapter::{Limit, Markup};
use crate::render::{self, literal};

/// About five minutes.
const MAX_SPOKEN: Limit = Limit::Characters(4000);

#[async_trait]
pub trait Voice: Send + Sync {
    /// Makes a voice message in `folder`. With `local_only`, no cloud service may get the words.
    async fn speak(&self, words: &str, folder: &Path, local_only: bool) -> Result<PathBuf, String>;
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Speaking {
    #[default]
    Never,
    ToVoice,
    Always,
}

impl Chat<'_> {
    /// What to answer.
    pub(super) fn choose_speaking(&mut self, argument: &str) -> String {
        let wanted = match argument.to_lowercase().as_str() {
            "" | "status" => self.state.speaking,
            "on" => Speaking::ToVoice,
            "tts" => Speaking::Always,
            "off" => Speaking::Never,
            _ => return "Use /voice on, /voice tts or /voice off.".to_owned(),
        };
        if let (Speaking::ToVoice | Speaking::Always, Err(cause)) = (wanted, &self.gateway.served().voice) {
            return literal(&format!("I cannot speak: {cause}"));
        }
        self.state.speaking = wanted;
        match wanted {
            Speaking::Never => {
                "Replies are written. `/voice on` answers your voice in kind, and `/voice tts` speaks all."
            }
            Speaking::ToVoice => "A voice message gets a spoken reply, with its text.",
            Speaking::Always => "Every reply is spoken, with its text.",
        }
        .to_owned()
    }

    /// The reply as a voice message, if one is wanted. Where it cannot be made, the text says why.
    pub(super) async fn spoken(&mut self, text: &mut String) -> Done<Option<PathBuf>> {
        let (speaking, link) = (self.state.speaking, self.open()?);
        if speaking == Speaking::Never || (speaking == Speaking::ToVoice && !link.was_spoken_to) {
            return Ok(None);
        }
        let (served, session) = (link.served.clone(), link.session.clone());
        let start = render::split(text, Markup::Plain, MAX_SPOKEN, "").into_iter().next();
        let Some(start) = start.filter(|start| start.plain.contains(char::is_alphanumeric)) else {
            return Ok(None);
        };
        let (folder, local_only) = (self.gateway.ground.outputs.join(session), self.is_local_only()?);
        let made = match &served.voice {
            Ok(voice) => voice.speak(&start.plain, &folder, local_only).await,
            Err(cause) => Err(cause.clone()),
        };
        Ok(made.map_err(|cause| *text += &format!("\n\n{}", literal(&format!("(Not spoken: {cause})")))).ok())
    }
}
