//! The checks of speech: what would transcribe and what would speak. Nothing is sent or downloaded.

use super::{Report, Verdict};
use crate::config::Loaded;
use crate::features::speech::{Listener, speaker};

pub fn check(loaded: &Loaded, report: &mut Report) {
    let (stt, tts) = (&loaded.config.stt, &loaded.config.tts);
    match stt.enabled.then(|| Listener::new(loaded).describe()) {
        None => report.add(Verdict::Skipped, "stt", "`stt.enabled` is off, so voice messages are only saved"),
        Some(Ok(name)) => report.add(Verdict::Ok, "stt", format!("voice messages go to {name}")),
        Some(Err(cause)) => {
            report.add(Verdict::Warning, "stt", format!("voice messages are only saved: {cause}"))
        }
    }
    let is_chosen = tts.provider.is_some() || tts.piper.voice.is_some();
    match speaker(loaded) {
        Ok(speaker) => report.add(Verdict::Ok, "tts", format!("text_to_speech uses {}", speaker.name())),
        Err(cause) => {
            let verdict = if is_chosen { Verdict::Warning } else { Verdict::Skipped };
            report.add(verdict, "tts", format!("text_to_speech is not offered: {cause}"));
        }
    }
}
