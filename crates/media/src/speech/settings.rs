//! The `stt` and `tts` sections of the config, with Hermes' names.

use std::path::PathBuf;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::given;

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct SttSettings {
    /// Whether voice messages and audio files in chats are transcribed.
    pub enabled: bool,
    /// Whether the chat is shown what was heard in a voice message.
    pub echo_transcripts: bool,
    /// `local` (Whisper on the built-in engine), `openai`, `groq`, `mistral` or `elevenlabs`.
    pub provider: String,
    pub local: LocalWhisper,
    pub openai: Transcription,
    pub groq: Transcription,
    pub mistral: Transcription,
    pub elevenlabs: Scribe,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct LocalWhisper {
    /// `tiny`, `base`, `small`, `medium`, `large-v3` or `turbo`; or a hub repository, or a folder.
    pub model: String,
    /// A code such as `zh`. It is detected when unset.
    pub language: Option<String>,
    /// A sentence whose script and spellings transcripts should follow.
    pub initial_prompt: Option<String>,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Transcription {
    /// The provider's usual one when unset.
    pub model: Option<String>,
    /// A code such as `zh`. It is detected when unset.
    pub language: Option<String>,
    #[serde(flatten)]
    pub server: Server,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Scribe {
    /// `scribe_v2` when unset.
    pub model_id: Option<String>,
    /// A code such as `zho`. It is detected when unset.
    pub language_code: Option<String>,
    #[serde(flatten)]
    pub server: Server,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Server {
    /// Another server with the same API. It gets only `api_key`, never the provider's variable.
    pub base_url: Option<String>,
    /// The provider's variable when unset.
    pub api_key: Option<String>,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct TtsSettings {
    /// `piper`, `espeak`, `openai` or `elevenlabs`. When unset, Piper if it has a voice, and else espeak-ng.
    pub provider: Option<String>,
    /// From 0.25 to 4, where 1 is the voice's own pace.
    pub speed: Option<f64>,
    pub piper: Piper,
    pub espeak: Espeak,
    pub openai: OpenAiVoice,
    pub elevenlabs: ElevenLabsVoice,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Piper {
    /// The path of a voice's `.onnx` file, or its name in `voices_dir`.
    pub voice: Option<String>,
    /// `cache/piper-voices` in the home when unset.
    pub voices_dir: Option<PathBuf>,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Espeak {
    /// One of `espeak-ng --voices`. It is chosen by the text's script when unset.
    pub voice: Option<String>,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct OpenAiVoice {
    /// `gpt-4o-mini-tts` when unset.
    pub model: Option<String>,
    /// `alloy` when unset.
    pub voice: Option<String>,
    #[serde(flatten)]
    pub server: Server,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct ElevenLabsVoice {
    /// `eleven_multilingual_v2` when unset.
    pub model_id: Option<String>,
    /// That of the voice Adam when unset.
    pub voice_id: Option<String>,
    #[serde(flatten)]
    pub server: Server,
}

impl Default for SttSettings {
    fn default() -> Self {
        Self {
            enabled: true,
            echo_transcripts: true,
            provider: "local".to_owned(),
            local: LocalWhisper::default(),
            openai: Transcription::default(),
            groq: Transcription::default(),
            mistral: Transcription::default(),
            elevenlabs: Scribe::default(),
        }
    }
}

impl Default for LocalWhisper {
    fn default() -> Self {
        Self { model: "base".to_owned(), language: None, initial_prompt: None }
    }
}

impl SttSettings {
    pub fn keys(&self) -> impl Iterator<Item = &str> {
        let servers = [&self.openai.server, &self.groq.server, &self.mistral.server, &self.elevenlabs.server];
        servers.into_iter().filter_map(|server| given(&server.api_key))
    }
}

impl TtsSettings {
    pub fn keys(&self) -> impl Iterator<Item = &str> {
        [&self.openai.server, &self.elevenlabs.server].into_iter().filter_map(|server| given(&server.api_key))
    }
}
