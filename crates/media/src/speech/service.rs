//! The providers' APIs for speech: OpenAI's, which most others copy, and ElevenLabs'.
//!
//! Invariant: a provider's variable goes only to that provider, and no error holds a key.

use std::time::Duration;

use serde_json::{Value, json};
use talaria_net::header::CONTENT_TYPE;
use talaria_net::multipart::{Form, Part};
use talaria_net::{Http, Method, NetError, RequestBuilder, Url, is_local, is_loopback, read_body};
use talaria_protocol::{ToolError, text};

use super::Variable;
use super::settings::{Server, SttSettings, TtsSettings};
use crate::given;

const TIMEOUT: Duration = Duration::from_secs(300);
const MAX_ANSWER_BYTES: usize = 64 << 20;
const TRIES: u32 = 3;
const LONGEST_WAIT: Duration = Duration::from_secs(20);

struct Provider {
    id: &'static str,
    base_url: &'static str,
    /// The first that is set holds the key.
    variables: &'static [&'static str],
    transcriber: &'static str,
}

const OPENAI: Provider = Provider {
    id: "openai",
    base_url: "https://api.openai.com/v1",
    variables: &["VOICE_TOOLS_OPENAI_KEY", "OPENAI_API_KEY"],
    transcriber: "whisper-1",
};
const GROQ: Provider = Provider {
    id: "groq",
    base_url: "https://api.groq.com/openai/v1",
    variables: &["GROQ_API_KEY"],
    transcriber: "whisper-large-v3-turbo",
};
const MISTRAL: Provider = Provider {
    id: "mistral",
    base_url: "https://api.mistral.ai/v1",
    variables: &["MISTRAL_API_KEY"],
    transcriber: "voxtral-mini-latest",
};
const ELEVENLABS: Provider = Provider {
    id: "elevenlabs",
    base_url: "https://api.elevenlabs.io/v1",
    variables: &["ELEVENLABS_API_KEY"],
    transcriber: "scribe_v2",
};

/// A model of a provider's.
pub struct Service {
    provider: &'static Provider,
    /// Its place in the config, such as `stt.groq`.
    section: String,
    http: Http,
    base: Url,
    key: Option<String>,
    model: String,
    language: Option<String>,
    voice: String,
}

impl Service {
    /// `None` for the built-in engine. It touches no network.
    pub fn listener(stt: &SttSettings, variable: Variable<'_>, http: &Http) -> Result<Option<Self>, String> {
        let SttSettings { openai, groq, mistral, elevenlabs: scribe, .. } = stt;
        let (provider, server, model, language) = match stt.provider.trim().to_lowercase().as_str() {
            "local" | "" => return Ok(None),
            "openai" => (&OPENAI, &openai.server, &openai.model, &openai.language),
            "groq" => (&GROQ, &groq.server, &groq.model, &groq.language),
            "mistral" => (&MISTRAL, &mistral.server, &mistral.model, &mistral.language),
            "elevenlabs" => (&ELEVENLABS, &scribe.server, &scribe.model_id, &scribe.language_code),
            other => {
                return Err(format!(
                    "`stt.provider` is `{other}`, which Talaria lacks; set it to local, openai, groq, mistral or elevenlabs"
                ));
            }
        };
        let model = given(model).unwrap_or(provider.transcriber);
        let service = Self::new(provider, "stt", server, model, variable, http)?;
        Ok(Some(Self { language: given(language).map(str::to_owned), ..service }))
    }

    /// `None` if `name` is no provider's.
    pub(super) fn speaker(
        name: &str,
        TtsSettings { openai, elevenlabs, .. }: &TtsSettings,
        variable: Variable<'_>,
        http: &Http,
    ) -> Option<Result<Self, String>> {
        let (provider, server, model, voice) = match name {
            "openai" => (
                &OPENAI,
                &openai.server,
                given(&openai.model).unwrap_or("gpt-4o-mini-tts"),
                given(&openai.voice).unwrap_or("alloy"),
            ),
            "elevenlabs" => (
                &ELEVENLABS,
                &elevenlabs.server,
                given(&elevenlabs.model_id).unwrap_or("eleven_multilingual_v2"),
                given(&elevenlabs.voice_id).unwrap_or("pNInz6obpgDQGcFmaJgB"),
            ),
            _ => return None,
        };
        let service = Self::new(provider, "tts", server, model, variable, http);
        Some(service.map(|service| Self { voice: voice.to_owned(), ..service }))
    }

    fn new(
        provider: &'static Provider,
        side: &str,
        server: &Server,
        model: &str,
        variable: Variable<'_>,
        http: &Http,
    ) -> Result<Self, String> {
        let (section, usual) = (format!("{side}.{}", provider.id), provider.base_url);
        let written = given(&server.base_url).unwrap_or(usual).trim_end_matches('/');
        let base = Url::parse(written).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
        let base =
            base.ok_or_else(|| format!("`{section}.base_url` is no web address; write it like {usual}"))?;
        let mut key = given(&server.api_key).map(str::to_owned);
        if key.is_none() && written == usual {
            let (names, set) = (provider.variables, |name: &&str| variable(name));
            let missing = || format!("{} has no key; run `talaria config set {} KEY`", provider.id, names[0]);
            key = Some(names.iter().find_map(set).ok_or_else(missing)?.trim().to_owned());
        }
        let (http, model) = (http.clone(), model.to_owned());
        Ok(Self { provider, section, http, base, key, model, language: None, voice: String::new() })
    }

    /// Such as `whisper-1 at api.openai.com`.
    pub fn name(&self) -> String {
        format!("{} at {}", self.model, self.base.host_str().unwrap_or_default())
    }

    /// Refuses a cloud server where nothing may go to one.
    pub fn admit(&self, local_only: bool) -> Result<(), String> {
        match local_only && !is_local(&self.base) {
            true => Err(format!(
                "{} is not local, and `local_only` is on; choose a local provider in place of `{}`",
                self.name(),
                self.section
            )),
            false => Ok(()),
        }
    }

    /// `name` ends in the extension by which providers tell the format.
    pub async fn transcribe(&self, name: &str, bytes: &[u8]) -> Result<String, String> {
        let (path, model, language): (&[&str], _, _) = match self.is_elevenlabs() {
            true => (&["speech-to-text"], "model_id", "language_code"),
            false => (&["audio", "transcriptions"], "model", "language"),
        };
        let extension = match name.rsplit_once('.').map(|(_, end)| end.to_lowercase()) {
            // They refuse `.opus` and `.oga`.
            _ if bytes.starts_with(b"OggS") => "ogg".to_owned(),
            end => end.filter(|end| end.chars().all(|c| c.is_ascii_alphanumeric())).unwrap_or("mp3".into()),
        };
        let fill = |request: RequestBuilder| {
            let mut form = Form::new().text(model, self.model.clone());
            if let Some(code) = &self.language {
                form = form.text(language, code.clone());
            }
            request.multipart(
                form.part("file", Part::bytes(bytes.to_vec()).file_name(format!("voice.{extension}"))),
            )
        };
        let mut tries = 1;
        let answer = loop {
            match self.post(path, &fill).await {
                Err((error, wait)) if error.transient && tries < TRIES => {
                    tokio::time::sleep(wait.unwrap_or(Duration::from_secs(tries.into())).min(LONGEST_WAIT))
                        .await;
                    tries += 1;
                }
                outcome => break outcome.map_err(|(error, _)| error.message)?,
            }
        };
        let json: Value = serde_json::from_slice(&answer).unwrap_or_default();
        let text = json["text"].as_str().map(|text| text.trim().to_owned());
        text.ok_or_else(|| {
            format!("{} answered with no transcript; check `{}.base_url`", self.name(), self.section)
        })
    }

    /// The text as MP3, which every such server can make.
    pub(super) async fn speak(&self, text: &str, speed: Option<f64>) -> Result<Vec<u8>, ToolError> {
        let (path, mut body, pace) = match self.is_elevenlabs() {
            true => (
                ["text-to-speech", &self.voice],
                json!({ "text": text, "model_id": self.model }),
                speed.map(|speed| ("voice_settings", json!({ "speed": speed }))),
            ),
            false => (
                ["audio", "speech"],
                json!({ "model": self.model, "input": text, "voice": self.voice, "response_format": "mp3" }),
                speed.map(|speed| ("speed", json!(speed))),
            ),
        };
        pace.into_iter().for_each(|(name, value)| body[name] = value);
        let fill =
            |request: RequestBuilder| request.header(CONTENT_TYPE, "application/json").body(body.to_string());
        self.post(&path, &fill).await.map_err(|(error, _)| error)
    }

    fn is_elevenlabs(&self) -> bool {
        self.provider.id == ELEVENLABS.id
    }

    /// An error comes with the wait that the server asks for.
    async fn post(
        &self,
        path: &[&str],
        fill: &(dyn Fn(RequestBuilder) -> RequestBuilder + Sync),
    ) -> Result<Vec<u8>, (ToolError, Option<Duration>)> {
        let lost = |error: NetError| {
            let message =
                format!("cannot reach {}: {error}; check the network and `{}`", self.name(), self.section);
            (ToolError { message, transient: error.transient }, None)
        };
        let mut url = self.base.clone();
        if let Ok(mut segments) = url.path_segments_mut() {
            segments.pop_if_empty().extend(path);
        }
        let request = self.http.private_request(Method::POST, url, is_loopback(&self.base)).map_err(lost)?;
        let request = match &self.key {
            Some(key) if self.is_elevenlabs() => request.header("xi-api-key", key),
            Some(key) => request.bearer_auth(key),
            None => request,
        };
        let response = fill(request).timeout(TIMEOUT).send().await.map_err(|error| lost(error.into()))?;
        let wait = response.headers().get("retry-after").and_then(|it| it.to_str().ok()?.parse().ok());
        let status = response.status().as_u16();
        let body = read_body(response, MAX_ANSWER_BYTES).await.map_err(lost)?;
        match status {
            200..300 => Ok(body),
            _ => Err((self.refusal(status, &body), wait.map(Duration::from_secs))),
        }
    }

    fn refusal(&self, status: u16, body: &[u8]) -> ToolError {
        let json: Value = serde_json::from_slice(body).unwrap_or_default();
        let places =
            [&json["error"]["message"], &json["detail"]["message"], &json["detail"], &json["message"]];
        let said = places.into_iter().find_map(Value::as_str).unwrap_or("no reason");
        let said = self.key.as_ref().map_or(said.to_owned(), |key| said.replace(key, "[secret]"));
        let (section, transient) = (&self.section, matches!(status, 408 | 429 | 500..));
        let cure = match status {
            401 | 403 => format!("check `{section}.api_key` or {}", self.provider.variables[0]),
            _ if transient => "try again later".to_owned(),
            _ => format!("check `{section}`"),
        };
        let message =
            format!("{} answered HTTP {status}: {}; {cure}", self.name(), text::preview(&said, 300));
        ToolError { message, transient }
    }
}
