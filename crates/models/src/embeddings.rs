//! The `embedding` section of the config, and a provider's `/v1/embeddings`.

use std::num::NonZeroU32;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use talaria_net::header::CONTENT_TYPE;
use talaria_net::{Method, read_body};
use talaria_protocol::{Charge, ModelError, ModelInfo, Task, Usage, text};

use crate::remote::MAX_REPLY_BYTES;
use crate::{ApiMode, Endpoint, ModelSettings, Price, Provider, Remote, Resolver, failure, wire};

/// Bytes of a text that are sent. No tokenizer makes more of them than the usual window of 8,192 holds.
const MAX_TEXT: usize = 6000;

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct EmbeddingSettings {
    /// Whether history and precedents are also searched by meaning.
    pub enabled: bool,
    /// The provider's name for it; or, with no provider, a BERT model's hub repository or folder.
    /// `sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2` when unset.
    pub model: Option<String>,
    /// Who serves `/v1/embeddings`. With neither this nor `base_url`, the model runs inside Talaria.
    pub provider: Option<String>,
    /// The API's address, usually ending in `/v1`.
    pub base_url: Option<String>,
    /// The key, best written as `${NAME}` with its value in `.env`.
    pub api_key: Option<String>,
    /// The variable that holds the key.
    pub key_env: Option<String>,
    /// Whether the server is a machine of your own. Judged by its address when unset.
    pub is_local: Option<bool>,
    /// US dollars for a million tokens.
    pub price: Option<f64>,
    /// How long the built-in model stays in memory after its last use.
    pub idle_seconds: NonZeroU32,
}

impl Default for EmbeddingSettings {
    fn default() -> Self {
        Self {
            enabled: false,
            model: None,
            provider: None,
            base_url: None,
            api_key: None,
            key_env: None,
            is_local: None,
            price: None,
            idle_seconds: const { NonZeroU32::new(120).unwrap() },
        }
    }
}

impl EmbeddingSettings {
    /// The server's settings. `None` means the built-in model.
    pub fn entry(&self) -> Option<ModelSettings> {
        let is_named = |name: &String| !["", "auto", "local"].contains(&&*name.trim().to_lowercase());
        let provider = self.provider.clone().filter(is_named);
        (provider.is_some() || self.base_url.is_some()).then(|| ModelSettings {
            default: self.model.clone(),
            provider,
            base_url: self.base_url.clone(),
            api_key: self.api_key.clone(),
            key_env: self.key_env.clone(),
            is_local: self.is_local,
            price: self.price.map(|input| Price { input, ..Price::default() }),
            api_mode: Some(ApiMode::ChatCompletions),
            request_timeout_seconds: std::num::NonZeroU64::new(120),
            ..ModelSettings::default()
        })
    }
}

impl Resolver<'_> {
    /// Where an [`EmbeddingSettings::entry`] leads. Nothing is sent.
    pub fn embedding_endpoint(&self, entry: &ModelSettings) -> Result<Endpoint, ModelError> {
        if entry.default.is_none() {
            return Err(ModelError::unusable(
                "the embedding model has no name; run `talaria config set embedding.model NAME`",
            ));
        }
        let mut chosen = self.choose_entry(entry);
        chosen.section.get_or_insert_with(|| "embedding".to_owned());
        let provider = match (chosen.settings.provider.as_deref(), &chosen.settings.base_url) {
            (None | Some("custom"), url) => {
                url.as_deref().and_then(crate::address::parse).and_then(|url| Provider::at(&url))
            }
            (Some(name), _) => Some(Provider::named(name).ok_or_else(|| self.unknown_provider(name))?),
        };
        let (mut endpoint, missing) = self.endpoint(provider, chosen)?;
        // At the root, llama.cpp has a route of the same name in another format.
        if provider.is_none() && endpoint.base_url.path() == "/" {
            endpoint = endpoint.with_other_v1();
        }
        if self.local_only && !endpoint.is_local() {
            return Err(ModelError::unusable(format!(
                "the embedding model at {} is not local, and `local_only` is set; unset `embedding.provider` \
                 and `embedding.base_url` to use the built-in one",
                endpoint.place()
            )));
        }
        missing.map_or(Ok(endpoint), |missing| Err(ModelError::unusable(missing)))
    }
}

/// The answer to one request. It has been paid for even if its vectors are of no use.
pub struct Embedded {
    pub vectors: Result<Vec<Vec<f32>>, ModelError>,
    pub charge: Charge,
}

impl Remote {
    /// One request, for a vector of length 1 for each text.
    pub async fn embed(&self, texts: &[String]) -> Result<Embedded, ModelError> {
        let (endpoint, ModelInfo { provider, name, .. }) = (&self.endpoint, &self.endpoint.info);
        // Providers refuse an empty text.
        let input: Vec<&str> = texts
            .iter()
            .map(|text| if text.trim().is_empty() { "." } else { text::head(text, MAX_TEXT) })
            .collect();
        let post = endpoint
            .request(&self.http, Method::POST, &["embeddings"])?
            .header(CONTENT_TYPE, "application/json")
            .body(json!({ "model": name, "input": input, "encoding_format": "float" }).to_string());
        let response = self.patiently(async { Ok(post.send().await?) }).await?;
        if !response.status().is_success() {
            return Err(failure::refusal(endpoint, response).await);
        }
        let body = self.patiently(read_body(response, MAX_REPLY_BYTES)).await?;
        let answer: Value = serde_json::from_slice(&body).map_err(|_| failure::not_an_api(endpoint))?;
        if !answer["error"].is_null() {
            return Err(failure::in_stream(endpoint, &body));
        }

        let reported = wire::openai_usage(&answer["usage"]);
        let counted = reported.input_tokens.saturating_add(reported.output_tokens);
        // A server that reports no usage must not slip past the caps.
        let guess = || input.iter().map(|text| talaria_protocol::tokens::of_text(text)).sum();
        let usage = Usage { input_tokens: if counted == 0 { guess() } else { counted }, ..Usage::default() };
        let charge = Charge {
            task: Task::Embedding,
            provider: provider.clone(),
            model: name.clone(),
            usage,
            estimated: counted == 0,
            cost_usd: wire::reported_cost(&answer["usage"]).or_else(|| wire::cost(endpoint.price?, usage)),
        };
        let vectors = vectors(&answer["data"], texts.len()).ok_or_else(|| {
            ModelError::permanent(format!(
                "{} did not answer with one vector for each text; check that `embedding.model` is an embedding model",
                endpoint.place()
            ))
        });
        Ok(Embedded { vectors, charge })
    }
}

/// In the order of the texts, which `index` gives where it differs.
fn vectors(data: &Value, count: usize) -> Option<Vec<Vec<f32>>> {
    let mut vectors = vec![Vec::new(); count];
    for (place, item) in data.as_array().filter(|items| items.len() == count)?.iter().enumerate() {
        let values: Vec<f64> =
            item["embedding"].as_array()?.iter().map(Value::as_f64).collect::<Option<_>>()?;
        let length =
            Some(values.iter().map(|value| value * value).sum::<f64>().sqrt()).filter(|l| l.is_normal())?;
        let index = item["index"].as_u64().map_or(place, |index| index as usize);
        *vectors.get_mut(index)? = values.iter().map(|value| (value / length) as f32).collect();
    }
    vectors.iter().all(|vector| !vector.is_empty() && vector.len() == vectors[0].len()).then_some(vectors)
}
