//! `text_to_speech`. It only makes a file: a `MEDIA:` line sends that, like any other.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};
use talaria_net::Http;
use talaria_protocol::files::Files;
use talaria_protocol::{
    Action, Effect, Output, Permissions, Tool, ToolCx, ToolError, ToolSchema, ToolSpec, parse_arguments, text,
};

use super::program::Program;
use super::{Service, TtsSettings, Variable, decode};
use crate::given;
use crate::keep::keep;

/// What OpenAI takes, and about five minutes of English.
const MAX_CHARACTERS: usize = 4096;
/// A chat waits meanwhile.
const REPLY_PATIENCE: Duration = Duration::from_secs(60);
const RATE: u32 = 24_000;

/// Speak text into an audio file. To send it as a voice message, put the returned `MEDIA:` line in your reply.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Arguments {
    /// Plain words with no markup, up to 4096 characters.
    text: String,
    /// Where to keep it, ending in .ogg or .wav. Leave it out for a voice message.
    output_path: Option<String>,
}

/// Whatever the config has chosen to speak.
pub struct Speaker {
    engine: Engine,
    speed: Option<f64>,
}

enum Engine {
    Program(Program),
    Service(Service),
}

impl Speaker {
    /// Or says what is missing and how to get it. It starts nothing, and chooses no paid service by itself.
    pub fn choose(
        tts: &TtsSettings,
        home: &Path,
        variable: Variable<'_>,
        http: &Http,
    ) -> Result<Self, String> {
        if tts.speed.is_some_and(|speed| !(0.25..=4.0).contains(&speed)) {
            return Err("`tts.speed` is not from 0.25 to 4; correct or unset it".to_owned());
        }
        let usual = if given(&tts.piper.voice).is_some() { "piper" } else { "espeak" };
        let engine = match given(&tts.provider).unwrap_or(usual).to_lowercase().as_str() {
            "piper" => Engine::Program(Program::piper(tts, home, variable)?),
            "espeak" | "espeak-ng" => Engine::Program(Program::espeak(tts, variable)?),
            other => Engine::Service(Service::speaker(other, tts, variable, http).ok_or_else(|| {
                format!("`tts.provider` is `{other}`, which Talaria lacks; set it to piper, espeak, openai or elevenlabs")
            })??),
        };
        Ok(Self { engine, speed: tts.speed })
    }

    pub fn name(&self) -> String {
        match &self.engine {
            Engine::Program(program) => program.path.display().to_string(),
            Engine::Service(service) => service.name(),
        }
    }

    /// Refuses a cloud server where nothing may go to one.
    pub fn admit(&self, local_only: bool) -> Result<(), String> {
        match &self.engine {
            Engine::Program(_) => Ok(()),
            Engine::Service(service) => service.admit(local_only),
        }
    }

    /// Speaks outside any call, into a new file in `folder`.
    pub async fn voice_message(&self, words: &str, folder: &Path) -> Result<PathBuf, String> {
        let spoken = tokio::time::timeout(REPLY_PATIENCE, self.speak(&speakable(words))).await;
        let spoken = spoken
            .map_err(|_| format!("{} took too long", self.name()))?
            .map_err(|error| error.to_string())?;
        let folder = folder.to_owned();
        let save = move || {
            let (bytes, _) = convert(spoken, Format::Opus)?;
            keep(&bytes, &folder, "speech", "ogg").map_err(|error| unwritable(&folder, &error).to_string())
        };
        tokio::task::spawn_blocking(save).await.map_err(|error| error.to_string())?
    }

    async fn speak(&self, text: &str) -> Result<Vec<u8>, ToolError> {
        match &self.engine {
            Engine::Program(program) => {
                program.speak(text, self.speed.unwrap_or(1.0)).await.map_err(ToolError::new)
            }
            Engine::Service(service) => service.speak(text, self.speed).await,
        }
    }
}

pub fn tool(speaker: Speaker, files: Arc<dyn Files>) -> Arc<dyn Tool> {
    let schema = ToolSchema::of::<Arguments>("text_to_speech");
    let spec = ToolSpec { schema, toolset: "tts".to_owned(), core: false };
    Arc::new(TextToSpeech { spec, speaker: Arc::new(speaker), files })
}

struct TextToSpeech {
    spec: ToolSpec,
    speaker: Arc<Speaker>,
    files: Arc<dyn Files>,
}

#[derive(Clone, Copy)]
enum Format {
    Opus,
    Wav,
    Mp3,
}

struct Speech {
    speaker: Arc<Speaker>,
    text: String,
    format: Format,
    /// Without one it is kept with the session.
    target: Option<(PathBuf, Arc<dyn Files>)>,
}

impl Tool for TextToSpeech {
    fn spec(&self) -> &ToolSpec {
        &self.spec
    }

    fn prepare(&self, arguments: Value, cx: &ToolCx) -> Result<Box<dyn Action>, ToolError> {
        let Arguments { text, output_path } = parse_arguments(arguments)?;
        let text = speakable(&text);
        if !text.chars().any(char::is_alphanumeric) {
            return Err(ToolError::new("`text` has no words; give those to speak"));
        }
        if text.chars().count() > MAX_CHARACTERS {
            return Err(ToolError::new(format!(
                "`text` is longer than {MAX_CHARACTERS} characters; speak it in parts"
            )));
        }
        self.speaker.admit(cx.asker.audience.local_only).map_err(ToolError::new)?;
        let mut speech = Speech { speaker: self.speaker.clone(), text, format: Format::Opus, target: None };
        if let Some(named) = given(&output_path).map(Path::new) {
            let extension = named.extension().unwrap_or_default().to_string_lossy().to_lowercase();
            speech.format = match (extension.as_str(), &self.speaker.engine) {
                ("ogg" | "opus", _) => Format::Opus,
                ("wav", _) => Format::Wav,
                ("mp3", Engine::Service(_)) => Format::Mp3,
                _ => {
                    return Err(ToolError::new(
                        "this voice cannot write that format; end `output_path` in .ogg or .wav",
                    ));
                }
            };
            let files = self.files.for_call(cx).unwrap_or_else(|| self.files.clone());
            let path = files.resolve(&cx.state.cwd, named).map_err(|error| unwritable(named, &error))?;
            speech.target = Some((path, files));
        }
        Ok(Box::new(speech))
    }
}

#[async_trait]
impl Action for Speech {
    fn effects(&self) -> Vec<Effect> {
        // Like a model, the voice is the owner's choice, and the text reaches nobody else.
        let service = format!("the voice of {}", self.speaker.name());
        let voice = Effect::Use { service, changes: false, reaches_out: false, level: Permissions::Write };
        let write = self.target.as_ref().map(|(path, _)| Effect::Write { path: path.clone() });
        [voice].into_iter().chain(write).collect()
    }

    fn summary(&self) -> String {
        let to = self.target.as_ref().map(|(path, _)| format!(" to {}", path.display()));
        format!("{:?}{}", text::preview(&self.text, 80), to.unwrap_or_default())
    }

    fn timeout(&self) -> Option<Duration> {
        Some(Duration::from_secs(600))
    }

    async fn run(&self, cx: &ToolCx) -> Result<Output, ToolError> {
        let spoken = cx.stop.run_until_cancelled(self.speaker.speak(&self.text)).await;
        let (spoken, format) = (spoken.ok_or_else(|| ToolError::new("nothing was spoken"))??, self.format);
        let converted = tokio::task::spawn_blocking(move || convert(spoken, format)).await;
        let (bytes, seconds) =
            converted.unwrap_or_else(|_| Err("it is damaged".to_owned())).map_err(|cause| {
                ToolError::new(format!("cannot use the answer of {}: {cause}", self.speaker.name()))
            })?;
        let path = self.save(bytes, cx).await?.display().to_string();
        Ok(Output {
            content: json!({
                "file_path": path,
                "seconds": (seconds * 10.0).round() / 10.0,
                "media_tag": format!("MEDIA:{path}"),
                "note": "In a chat it is sent only if your reply has media_tag on a line of its own.",
            }),
            detail: format!("{seconds:.1} s in {path}"),
            ..Output::default()
        })
    }
}

impl Speech {
    async fn save(&self, bytes: Vec<u8>, cx: &ToolCx) -> Result<PathBuf, ToolError> {
        let (target, folder) = (self.target.clone(), cx.spill_dir.clone());
        let write = move || match target {
            Some((path, files)) => {
                files.write(&path, &bytes).map_err(|error| unwritable(&path, &error)).map(|()| path)
            }
            None => keep(&bytes, &folder, "speech", "ogg").map_err(|error| unwritable(&folder, &error)),
        };
        tokio::task::spawn_blocking(write).await.map_err(|error| ToolError::new(error.to_string()))?
    }
}

fn speakable(text: &str) -> String {
    text.trim().chars().map(|c| if c.is_control() && c != '\n' { ' ' } else { c }).collect()
}

/// The file, and how many seconds it lasts.
fn convert(spoken: Vec<u8>, format: Format) -> Result<(Vec<u8>, f64), String> {
    let sound = decode(spoken.clone(), RATE)?;
    let bytes = match format {
        Format::Opus => sound.to_opus(),
        Format::Wav => sound.to_wav(),
        Format::Mp3 => Ok(spoken),
    };
    Ok((bytes.map_err(|error| error.to_string())?, sound.seconds()))
}

fn unwritable(path: &Path, error: &std::io::Error) -> ToolError {
    ToolError::new(format!("cannot write {}: {error}; choose another `output_path`", path.display()))
}
