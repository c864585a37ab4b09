//! Voice messages and `text_to_speech`, with real espeak-ng, opus-tools and `openai/whisper-tiny`.

mod formats;
mod hearing;
mod providers;
mod speaking;

use std::process::Command;

use talaria_testkit::chat::Said;
use talaria_testkit::counterpart;

use crate::gateway::{Bot, OWNER};

/// Runs a counterpart in a folder that holds `input` as `in`, and returns the file `out`.
#[track_caller]
fn through(program: &str, arguments: &[&str], input: &[u8]) -> Vec<u8> {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("in"), input).unwrap();
    let ran = Command::new(program).args(arguments).current_dir(&folder).output();
    let ran = ran.unwrap_or_else(|_| panic!("{program} is missing; run scripts/counterparts"));
    assert!(ran.status.success(), "{ran:?}");
    std::fs::read(folder.path().join("out")).unwrap()
}

fn spoken(voice: &str, text: &str) -> Vec<u8> {
    through("espeak-ng", &["-v", voice, "-s", "140", "-f", "in", "-w", "out"], text.as_bytes())
}

fn opus(wav: &[u8]) -> Vec<u8> {
    through("opusenc", &["--bitrate", "32", "in", "out"], wav)
}

/// Ogg/Opus of these samples at 16 kHz.
fn opus_of(samples: impl Iterator<Item = i16>) -> Vec<u8> {
    let raw: Vec<u8> = samples.flat_map(i16::to_le_bytes).collect();
    through("opusenc", &["--raw", "--raw-rate", "16000", "--raw-chan", "1", "in", "out"], &raw)
}

fn voice_message(text: &str) -> Said {
    Said::new(OWNER, "").with_voice(opus(&spoken("en-us", text)))
}

/// A bot whose Whisper is in the hub cache already. The arguments add to `stt.local` and to `stt`.
fn listening_bot(local: &str, stt: &str) -> Bot {
    let bot = Bot::new(&format!("stt: {{local: {{model: tiny, {local}}}, {stt}}}"));
    let cache = counterpart("hub");
    bot.world
        .write_home(".env", format!("{}HF_HUB_CACHE={}\n", bot.world.read_home(".env"), cache.display()));
    bot
}

/// All that the model was last told by the user.
fn told(bot: &Bot) -> String {
    bot.world.model.last_request().texts("user").join("\n")
}
