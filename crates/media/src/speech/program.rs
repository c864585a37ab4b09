//! Speaks with a program on this machine: Piper or espeak-ng.

use std::ffi::OsString;
use std::io;
use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};
use std::process::Stdio;

use talaria_protocol::text;
use tokio::process::Command;

use super::Variable;
use super::settings::TtsSettings;
use crate::given;

/// espeak-ng's own pace.
const WORDS_A_MINUTE: f64 = 175.0;
/// All that a program gets of the environment, which holds keys.
const PASSED: [&str; 5] = ["PATH", "HOME", "LANG", "LD_LIBRARY_PATH", "ESPEAK_DATA_PATH"];

pub(super) struct Program {
    pub path: PathBuf,
    kind: Kind,
    variables: Vec<(&'static str, String)>,
}

enum Kind {
    Piper { voice: PathBuf },
    Espeak { voice: Option<String> },
}

impl Program {
    pub fn piper(tts: &TtsSettings, home: &Path, variable: Variable<'_>) -> Result<Self, String> {
        let placed = |path: &Path| match (path.strip_prefix("~"), variable("HOME")) {
            (Ok(rest), Some(user)) => Path::new(&user).join(rest),
            _ => home.join(path),
        };
        let name = given(&tts.piper.voice).ok_or("Piper has no voice; set `tts.piper.voice`")?;
        let folder = placed(tts.piper.voices_dir.as_deref().unwrap_or(Path::new("cache/piper-voices")));
        let (voice, cure) = match name.ends_with(".onnx") {
            true => (placed(Path::new(name)), "correct `tts.piper.voice`".to_owned()),
            false => (
                folder.join(format!("{name}.onnx")),
                format!("run `python3 -m piper.download_voices {name} --download-dir {}`", folder.display()),
            ),
        };
        let is_there =
            voice.is_file().then_some(()).ok_or(format!("there is no voice {}; {cure}", voice.display()));
        let program = Self::find("piper", "run `pip install piper-tts`", Kind::Piper { voice }, variable)?;
        is_there.map(|()| program)
    }

    pub fn espeak(tts: &TtsSettings, variable: Variable<'_>) -> Result<Self, String> {
        let kind = Kind::Espeak { voice: given(&tts.espeak.voice).map(str::to_owned) };
        Self::find("espeak-ng", "install it (`apt install espeak-ng`), or set `tts.provider`", kind, variable)
    }

    fn find(name: &str, cure: &str, kind: Kind, variable: Variable<'_>) -> Result<Self, String> {
        let folders = variable("PATH").unwrap_or_default();
        let mut paths = std::env::split_paths(&folders).map(|folder| folder.join(name));
        // A relative one would be the workspace's, where the model can write.
        let path = paths.find(|path| path.is_absolute() && path.is_file());
        let variables = PASSED.into_iter().filter_map(|name| Some((name, variable(name)?))).collect();
        Ok(Self { path: path.ok_or_else(|| format!("{name} is not on PATH; {cure}"))?, kind, variables })
    }

    /// The text as WAV. Dropping the future ends the program.
    pub async fn speak(&self, text: &str, speed: f64) -> Result<Vec<u8>, String> {
        let failed = |error: io::Error| {
            format!("cannot run {}: {error}; check how it is installed", self.path.display())
        };
        let folder = tempfile::tempdir().map_err(failed)?;
        let (input, output) = (folder.path().join("text"), folder.path().join("speech.wav"));
        std::fs::write(&input, format!("{text}\n")).map_err(failed)?;
        let mut command = Command::new(&self.path);
        command.args(self.arguments(text, speed)).arg(&output).current_dir(folder.path());
        command.env_clear().envs(self.variables.clone()).env("PYTHONUTF8", "1");
        command.stdin(std::fs::File::open(&input).map_err(failed)?).stdout(Stdio::null());
        let ran = command.kill_on_drop(true).output().await.map_err(failed)?;
        std::fs::read(&output).ok().filter(|_| ran.status.success()).ok_or_else(|| {
            let said = String::from_utf8_lossy(&ran.stderr);
            let (path, said) = (self.path.display(), text::tail(said.trim(), 300));
            format!("{path} made no sound ({}): {said}; check its voice under `tts`", ran.status)
        })
    }

    /// The last one takes the file to write.
    fn arguments(&self, text: &str, speed: f64) -> Vec<OsString> {
        match &self.kind {
            Kind::Piper { voice } => {
                let mut arguments = vec!["--model".into(), voice.into()];
                if speed != 1.0 {
                    arguments.extend(["--length_scale".into(), (1.0 / speed).to_string().into()]);
                }
                arguments.push("--output_file".into());
                arguments
            }
            Kind::Espeak { voice } => {
                let (voice, pace) = (voice.as_deref().unwrap_or(voice_for(text)), WORDS_A_MINUTE * speed);
                ["--stdin", "-b", "1", "-v", voice, "-s", &format!("{pace:.0}"), "-w"]
                    .map(OsString::from)
                    .into()
            }
        }
    }
}

/// The voice of the script that has the most sounds, since a voice only names each character of another.
fn voice_for(text: &str) -> &'static str {
    let count = |script: RangeInclusive<char>| {
        text.chars().filter(|c| c.is_alphabetic() && script.contains(c)).count()
    };
    let (kana, han) = (count('\u{3041}'..='\u{30ff}'), count('\u{4e00}'..='\u{9fff}'));
    // A syllable is about three letters.
    let sounds = [
        (3 * (kana + han), if kana > 0 { "ja" } else { "cmn-latn-pinyin" }),
        (3 * count('\u{ac00}'..='\u{d7a3}'), "ko"),
        (count('\u{0400}'..='\u{04ff}'), "ru"),
        (count('A'..='z'), "en-us"),
    ];
    sounds.into_iter().max_by_key(|(sounds, _)| *sounds).map_or("en-us", |(_, voice)| voice)
}
