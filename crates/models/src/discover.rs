//! Asks a server what it serves, and what it can say of one model. No model is run or loaded.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use talaria_net::header::CONTENT_TYPE;
use talaria_net::{Http, Method, RequestBuilder, read_body};
use talaria_protocol::ModelError;

use crate::endpoint::is_cloud_tagged;
use crate::wire::members;
use crate::{ApiMode, Endpoint, Price, failure, vision};

const PATIENCE_NEARBY: Duration = Duration::from_secs(3);
const PATIENCE: Duration = Duration::from_secs(8);
const MAX_BYTES: usize = 16_000_000;
/// The least that Ollama and LM Studio load a model with, unless they are told otherwise.
const UNLOADED_WINDOW: u32 = 4096;
/// Where a listing may give the window, the most exact first.
const WINDOW_FIELDS: &[&str] = &[
    "/max_model_len",
    "/meta/n_ctx",
    "/max_input_tokens",
    "/capabilities/limits/max_prompt_tokens",
    "/context_length",
    "/context_window",
    "/max_context_length",
];

/// What a server says of a model.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Learnt {
    /// The context window in force.
    pub window: Option<u32>,
    /// Whether `window` is only what the server usually gives a model that it has yet to load.
    pub assumed: bool,
    /// Whether the server cuts an overlong prompt without a word, as Ollama does.
    pub truncates: bool,
    pub price: Option<Price>,
    pub tools: Option<bool>,
    pub vision: Option<bool>,
}

/// The names of the chat models that the server lists.
pub async fn list_models(http: &Http, endpoint: &Endpoint) -> Result<Vec<String>, ModelError> {
    Ok(Listing::of(http, endpoint).await?.chat_models().map(str::to_owned).collect())
}

pub(crate) struct Listing(Vec<Value>);

impl Listing {
    pub async fn of(http: &Http, endpoint: &Endpoint) -> Result<Self, ModelError> {
        let mut asked = endpoint.clone();
        match endpoint.mode {
            ApiMode::BedrockConverse => {
                return Err(ModelError::permanent(
                    "Bedrock lists no models at this address; `aws bedrock list-inference-profiles` names them",
                ));
            }
            // It gives twenty a page otherwise.
            ApiMode::AnthropicMessages => drop(asked.base_url.query_pairs_mut().append_pair("limit", "1000")),
            ApiMode::ChatCompletions | ApiMode::Responses => {}
        }
        let body = get(http, &asked, &["models"]).await?;
        // Ollama with no models gives a null.
        let models = body.get("data").unwrap_or(&body);
        match models {
            Value::Array(models) => Ok(Self(models.clone())),
            Value::Null => Ok(Self(Vec::new())),
            _ => Err(failure::not_an_api(endpoint)),
        }
    }

    pub fn chat_models(&self) -> impl Iterator<Item = &str> {
        self.0.iter().filter_map(id).filter(|id| !id.contains("embed"))
    }

    fn entry(&self, name: &str) -> &Value {
        let named = |name: &str| self.0.iter().find(|model| id(model) == Some(name));
        // OpenRouter's `:nitro` and the like are not listed by themselves.
        let found = named(name).or_else(|| named(name.rsplit_once(':')?.0));
        // llama.cpp with one model answers to any name.
        let only = self.0.first().filter(|model| self.0.len() == 1 && model["owned_by"] == "llamacpp");
        found.or(only).unwrap_or(&Value::Null)
    }

    /// Adds to the listing what this kind of server tells by routes of its own.
    pub async fn about(&self, http: &Http, endpoint: &Endpoint) -> Learnt {
        let (name, provider) = (endpoint.info.name.as_str(), endpoint.info.provider.as_str());
        let listed = read_entry(self.entry(name));
        let owner = |owner: &str| self.0.iter().any(|model| model["owned_by"] == owner);
        let ollama_like = owner("library") || endpoint.base_url.port() == Some(11434);
        let own = if provider == "llamacpp" || owner("llamacpp") {
            llama_cpp(http, endpoint, self.0.len() > 1).await
        } else if provider.starts_with("ollama") || ollama_like {
            ollama(http, endpoint).await
        } else if provider == "lmstudio" || owner("organization_owner") {
            lm_studio(http, endpoint).await
        } else if endpoint.mode == ApiMode::AnthropicMessages && listed.window.is_none() {
            // An alias is not listed, but can be looked up.
            return get(http, endpoint, &["models", name]).await.map_or(listed, |entry| read_entry(&entry));
        } else {
            None
        };
        let Some(own) = own else { return listed };
        // These run the model themselves, where any other local server may be a proxy for a paid one.
        let price = listed.price.or(endpoint.is_local().then(Price::default));
        Learnt { window: own.window.or(listed.window), vision: own.vision.or(listed.vision), price, ..own }
    }
}

fn id(model: &Value) -> Option<&str> {
    // Gemini lists `models/gemini-…`, and is asked without the prefix.
    model["id"]
        .as_str()
        .map(|id| id.strip_prefix("models/").filter(|_| model["owned_by"] == "google").unwrap_or(id))
}

fn tokens(value: &Value) -> Option<u32> {
    u32::try_from(value.as_u64()?).ok().filter(|tokens| *tokens > 0)
}

fn read_entry(entry: &Value) -> Learnt {
    // Prices in text are dollars a token; those who give numbers do not agree on the unit.
    let rate = |names: &[&str]| {
        let dollars = names.iter().find_map(|name| entry["pricing"][name].as_str())?.parse::<f64>().ok()?;
        (0.0..1.0).contains(&dollars).then(|| (dollars * 1e12).round() / 1e6)
    };
    let price =
        rate(&["prompt", "input"]).zip(rate(&["completion", "output"])).map(|(input, output)| Price {
            input,
            output,
            cache_read: rate(&["input_cache_read"]),
            cache_write: rate(&["input_cache_write"]),
        });
    let parameters = entry["supported_parameters"].as_array().filter(|names| !names.is_empty());
    Learnt {
        window: WINDOW_FIELDS.iter().find_map(|field| tokens(entry.pointer(field)?)),
        price,
        tools: parameters.map(|names| names.iter().any(|name| name == "tools")),
        vision: vision::by_listing(entry),
        ..Learnt::default()
    }
}

async fn llama_cpp(http: &Http, endpoint: &Endpoint, routes_many: bool) -> Option<Learnt> {
    let mut root = root(endpoint);
    if routes_many {
        root.base_url
            .query_pairs_mut()
            .append_pair("model", &endpoint.info.name)
            .append_pair("autoload", "false");
    }
    let props = get(http, &root, &["props"]).await.ok()?;
    Some(Learnt {
        window: tokens(&props["default_generation_settings"]["n_ctx"]),
        tools: props["chat_template_caps"]["supports_tools"].as_bool(),
        vision: props["modalities"]["vision"].as_bool(),
        ..Learnt::default()
    })
}

/// The model's maximum says little: Ollama loads it with far less unless it is told otherwise.
async fn ollama(http: &Http, endpoint: &Endpoint) -> Option<Learnt> {
    let (root, name) = (root(endpoint), endpoint.info.name.as_str());
    let show = root.request(http, Method::POST, &["api", "show"]).ok()?;
    let show = show.header(CONTENT_TYPE, "application/json").body(json!({ "model": name }).to_string());
    let shown = fetch(&root, show).await.ok()?;
    let can = |what: &str| shown["capabilities"].as_array().map(|all| all.iter().any(|one| one == what));
    let (tools, vision) = (can("tools"), can("vision"));
    let mut about = shown["model_info"].as_object().into_iter().flatten();
    let most = about.find(|(key, _)| key.ends_with(".context_length")).and_then(|(_, value)| tokens(value));
    if is_cloud_tagged(name) || endpoint.base_url.host_str() == Some("ollama.com") {
        return Some(Learnt { window: most, tools, vision, ..Learnt::default() });
    }
    let running = get(http, &root, &["api", "ps"]).await.unwrap_or_default();
    let untagged = |name: &str| name.trim_end_matches(":latest").to_lowercase();
    let loaded = members(&running["models"])
        .iter()
        .find(|model| model["name"].as_str().is_some_and(|loaded| untagged(loaded) == untagged(name)))
        .and_then(|model| tokens(&model["context_length"]));
    let mut parameters = shown["parameters"].as_str().unwrap_or_default().lines();
    let set =
        parameters.find_map(|line| line.strip_prefix("num_ctx")?.trim().parse().ok().filter(|set| *set > 0));
    // Another program may have loaded it with its own window, but these requests get the Modelfile's.
    let known = set.or(loaded);
    Some(Learnt {
        window: Some(known.unwrap_or(UNLOADED_WINDOW).min(most.unwrap_or(u32::MAX))),
        assumed: known.is_none(),
        truncates: true,
        tools,
        vision,
        price: None,
    })
}

async fn lm_studio(http: &Http, endpoint: &Endpoint) -> Option<Learnt> {
    let (root, name) = (root(endpoint), endpoint.info.name.as_str());
    let newer = get(http, &root, &["api", "v1", "models"]).await.unwrap_or_default();
    let loaded = if newer["models"].is_array() {
        members(&newer["models"]).iter().find_map(|model| {
            let mut instances = members(&model["loaded_instances"]).iter();
            tokens(
                &instances.find(|one| one["id"] == name || model["key"] == name)?["config"]["context_length"],
            )
        })
    } else {
        let older = get(http, &root, &["api", "v0", "models"]).await.ok()?;
        members(&older["data"])
            .iter()
            .find(|model| model["id"] == name)
            .and_then(|model| tokens(&model["loaded_context_length"]))
    };
    Some(Learnt { window: loaded.or(Some(UNLOADED_WINDOW)), assumed: loaded.is_none(), ..Learnt::default() })
}

/// The server's own routes stand beside `/v1`.
fn root(endpoint: &Endpoint) -> Endpoint {
    let mut root = endpoint.clone();
    root.base_url.set_path(endpoint.base_url.path().trim_end_matches('/').trim_end_matches("/v1"));
    root
}

async fn get(http: &Http, endpoint: &Endpoint, path: &[&str]) -> Result<Value, ModelError> {
    fetch(endpoint, endpoint.request(http, Method::GET, path)?).await
}

async fn fetch(endpoint: &Endpoint, request: RequestBuilder) -> Result<Value, ModelError> {
    let unreachable = |error| failure::network(endpoint, &error);
    let patience = if endpoint.is_local() { PATIENCE_NEARBY } else { PATIENCE };
    let response = request.timeout(patience).send().await.map_err(|error| unreachable(error.into()))?;
    if !response.status().is_success() {
        return Err(failure::refusal(endpoint, response).await);
    }
    serde_json::from_slice(&read_body(response, MAX_BYTES).await.map_err(unreachable)?)
        .map_err(|_| failure::not_an_api(endpoint))
}
