//! The service that makes pictures: which it is, and how it is spoken to.
//!
//! Invariant: the key goes only to the service's own origin, and is in no message.

use std::time::Duration;

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Map, Value};
use talaria_net::header::{AUTHORIZATION, CONTENT_TYPE, LOCATION};
use talaria_net::{Http, Method, NetError, RequestBuilder, Url, is_local, read_body};
use talaria_protocol::{MAX_IMAGE_BYTES, ToolCx, text};

use super::scale::Picture;
use super::settings::Settings;
use super::source::from_data_url;
use super::{fal, openai};
use crate::given;

const MAX_REDIRECTS: usize = 5;
const CURE: &str = "store a key with `talaria config set FAL_KEY KEY`, or set `image_gen.provider` to openai, \
    or `image_gen.base_url` to a compatible server";

#[derive(Clone, Copy, PartialEq)]
enum Api {
    Fal,
    OpenAi,
}

pub struct Service {
    api: Api,
    pub provider: &'static str,
    pub model: String,
    base_url: Url,
    /// Its value, and the variable or setting that holds it.
    key: Option<(String, &'static str)>,
    pub(super) settings: Settings,
    http: Http,
}

#[derive(Clone, Copy, Default, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub(super) enum Shape {
    #[default]
    Landscape,
    Square,
    Portrait,
}

/// One picture that is to be made.
pub(super) struct Order<'a> {
    pub prompt: &'a str,
    /// An edit without one keeps its picture's.
    pub shape: Option<Shape>,
    /// The one to edit first.
    pub pictures: Vec<Picture>,
}

impl Service {
    /// The service that the settings and variables choose, or why there is none. Nothing is sent.
    pub fn of(
        settings: &Settings,
        variable: &dyn Fn(&str) -> Option<String>,
        http: &Http,
    ) -> Result<Self, String> {
        let address = given(&settings.base_url).map(str::to_owned);
        let named = given(&settings.provider).map(str::to_lowercase).filter(|name| name != "auto");
        let (provider, api, key_variable, address) = match (named.as_deref(), address) {
            (Some("fal"), address) | (None, address @ None) => {
                ("fal", Api::Fal, Some("FAL_KEY"), address.unwrap_or_else(|| fal::ADDRESS.to_owned()))
            }
            (Some("openai"), address) => {
                let address = address.or_else(|| variable("OPENAI_BASE_URL"));
                (
                    "openai",
                    Api::OpenAi,
                    Some("OPENAI_API_KEY"),
                    address.unwrap_or_else(|| openai::ADDRESS.to_owned()),
                )
            }
            (Some("custom") | None, Some(address)) => ("custom", Api::OpenAi, None, address),
            (Some("custom"), None) => {
                return Err("set `image_gen.base_url` to the server's address".to_owned());
            }
            (Some(other), _) => return Err(format!("there is no image provider `{other}`; {CURE}")),
        };
        let base_url = Url::parse(&address).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
        let base_url =
            base_url.ok_or("`image_gen.base_url` is no web address such as http://127.0.0.1:8080/v1")?;
        let key = given(&settings.api_key).map(|key| (key.to_owned(), "image_gen.api_key"));
        let key = key.or_else(|| Some((variable(key_variable?)?.trim().to_owned(), key_variable?)));
        if let Some(name) = key_variable.filter(|_| key.is_none() && !is_local(&base_url)) {
            return Err(match named {
                Some(_) => format!("{provider} needs a key; run `talaria config set {name} KEY`"),
                None => CURE.to_owned(),
            });
        }
        let usual = match provider {
            "fal" => fal::MODEL,
            "openai" => openai::MODEL,
            _ => "",
        };
        let model = given(&settings.model).unwrap_or(usual).to_owned();
        Ok(Self { api, provider, model, base_url, key, settings: settings.clone(), http: http.clone() })
    }

    /// Whether what it is sent stays on the user's own machines.
    pub fn is_local(&self) -> bool {
        self.settings.is_local.unwrap_or_else(|| is_local(&self.base_url))
    }

    /// The address, less anything secret.
    pub fn place(&self) -> String {
        self.base_url.origin().ascii_serialization()
    }

    pub(super) fn timeout(&self) -> Duration {
        Duration::from_secs(self.settings.timeout.get().into())
    }

    /// The service's answer, once it has made the picture and so is owed for it.
    pub(super) async fn make(&self, order: Order<'_>, cx: &ToolCx) -> Result<Value, String> {
        match self.api {
            Api::Fal => fal::make(self, order, cx).await,
            Api::OpenAi => {
                let made = cx.stop.run_until_cancelled(openai::make(self, order)).await;
                made.unwrap_or_else(|| Err(STOPPED.to_owned()))
            }
        }
    }

    /// The picture that an answer holds or points at.
    pub(super) async fn collect(&self, answer: &Value) -> Result<Vec<u8>, String> {
        let found = match self.api {
            Api::Fal => fal::picture(answer),
            Api::OpenAi => openai::picture(answer),
        };
        match found? {
            Found::Bytes(bytes) => Ok(bytes),
            Found::At(url) if url.starts_with("data:") => from_data_url(url),
            Found::At(url) => self.download(url).await,
        }
    }

    /// With no key. Only a service of the user's own may point into the user's network.
    async fn download(&self, written: &str) -> Result<Vec<u8>, String> {
        let failed = |error: NetError| format!("it cannot be downloaded: {error}");
        let (mut url, mut next) = (self.base_url.clone(), written.to_owned());
        for _ in 0..=MAX_REDIRECTS {
            url = url.join(&next).map_err(|_| "its address is no URL")?;
            let private = self.is_local() || url.origin() == self.base_url.origin();
            let request =
                self.http.guarded_request(Method::GET, url.clone(), private).await.map_err(failed)?;
            let response = request.send().await.map_err(|error| failed(error.into()))?;
            let (status, to) = (response.status(), response.headers().get(LOCATION));
            match to.and_then(|to| to.to_str().ok()).filter(|_| status.is_redirection()) {
                Some(to) => next = to.to_owned(),
                None if status.is_success() => {
                    return read_body(response, MAX_IMAGE_BYTES).await.map_err(failed);
                }
                None => return Err(format!("its download was answered with HTTP {}", status.as_u16())),
            }
        }
        Err(format!("its download is redirected more than {MAX_REDIRECTS} times"))
    }

    /// `path` below the base URL, whose query is kept.
    pub(super) fn url(&self, path: &str) -> Url {
        let mut url = self.base_url.clone();
        url.set_path(&format!("{}/{}", self.base_url.path().trim_end_matches('/'), path.trim_matches('/')));
        url
    }

    /// The same path at the service's own origin, whichever `url` names: a relay passes on FAL's addresses.
    pub(super) fn own(&self, url: Url) -> Url {
        if url.origin() == self.base_url.origin() { url } else { self.url(url.path()) }
    }

    pub(super) fn request(&self, method: Method, url: Url) -> Result<RequestBuilder, String> {
        let request = self.http.private_request(method, url, self.is_local() || is_local(&self.base_url));
        let request = request.map_err(|error| self.unreached(&error))?;
        Ok(match (&self.key, self.api) {
            (Some((key, _)), Api::Fal) => request.header(AUTHORIZATION, format!("Key {key}")),
            (Some((key, _)), Api::OpenAi) => request.bearer_auth(key),
            (None, _) => request,
        })
    }

    /// The fields with the owner's on top, and without nulls.
    pub(super) fn body(&self, fields: Value) -> Map<String, Value> {
        let mut body = if let Value::Object(fields) = fields { fields } else { Map::new() };
        body.extend(self.settings.extra_body.clone());
        body.retain(|_, value| !value.is_null());
        body
    }

    pub(super) async fn post(&self, path: &str, fields: Value) -> Result<Value, Failure> {
        let request = self.request(Method::POST, self.url(path))?.header(CONTENT_TYPE, "application/json");
        self.send(request.body(Value::from(self.body(fields)).to_string())).await
    }

    pub(super) async fn send(&self, request: RequestBuilder) -> Result<Value, Failure> {
        let unreached =
            |error: NetError| Failure { message: self.unreached(&error), transient: error.transient };
        let response = request.send().await.map_err(|error| unreached(error.into()))?;
        let status = response.status();
        let body = read_body(response, MAX_IMAGE_BYTES * 3 / 2).await.map_err(unreached)?;
        let answer: Value = serde_json::from_slice(&body).unwrap_or_default();
        if status.is_success() && answer.is_object() {
            return Ok(answer);
        }
        let cure = match (status.as_u16(), &self.key) {
            (401 | 403, Some((_, source))) => format!("check the key in {source}, and the account's credit"),
            (401 | 403, None) => "no key was sent; set `image_gen.api_key`".to_owned(),
            (402, _) => "add credit there".to_owned(),
            (200..=399 | 404 | 405, _) => "check `image_gen.model` and `image_gen.base_url`".to_owned(),
            (408 | 429 | 500.., _) => "try again later".to_owned(),
            _ => "word the prompt differently, or check the `image_gen` settings".to_owned(),
        };
        let message =
            format!("{} answered HTTP {}{}; {cure}", self.place(), status.as_u16(), self.said(&answer));
        Err(Failure { message, transient: matches!(status.as_u16(), 408 | 429 | 500..) })
    }

    /// The words of an error after a colon, if it has any.
    pub(super) fn said(&self, answer: &Value) -> String {
        let places = ["/error/message", "/error", "/detail/0/msg", "/detail", "/message"];
        let Some(said) = places.iter().find_map(|place| answer.pointer(place)?.as_str()) else {
            return String::new();
        };
        let key = self.key.as_ref().map(|(key, _)| key).filter(|key| key.len() >= 8);
        let said = key.map_or_else(|| said.to_owned(), |key| said.replace(key, "***"));
        format!(": {}", text::preview(&said, 400).trim_end_matches('.'))
    }

    fn unreached(&self, error: &NetError) -> String {
        format!("cannot reach {}: {error}; check that it is running, and `image_gen.base_url`", self.place())
    }
}

pub(super) const STOPPED: &str = "stopped before the picture came; it may still be charged for";

pub(super) enum Found<'a> {
    Bytes(Vec<u8>),
    At(&'a str),
}

pub(super) struct Failure {
    pub message: String,
    pub transient: bool,
}

impl From<String> for Failure {
    fn from(message: String) -> Self {
        Self { message, transient: false }
    }
}

impl From<Failure> for String {
    fn from(failure: Failure) -> Self {
        failure.message
    }
}
