//! Asks a server what it serves.

use std::time::Duration;

use serde_json::Value;
use talaria_net::{Http, Method, read_body};
use talaria_protocol::ModelError;

use crate::{Endpoint, ToolCalling, failure};

const PATIENCE: Duration = Duration::from_secs(3);
const MAX_BYTES: usize = 8_000_000;

/// Fills in the model's name, and from llama.cpp its window and whether it can call tools.
pub(crate) async fn ask_server(http: &Http, endpoint: &mut Endpoint) -> Result<(), ModelError> {
    let list = get(http, endpoint, &["models"]).await?;
    let mut models = list["data"].as_array().into_iter().flatten();
    let chat_model = models
        .find(|model| model["id"].as_str().is_some_and(|id| !id.contains("embed")))
        .ok_or_else(|| {
            ModelError::permanent(format!(
                "{} lists no chat model; load one there, or name it with --model",
                endpoint.place()
            ))
        })?;
    if endpoint.info.name.is_empty() {
        chat_model["id"].as_str().unwrap_or_default().clone_into(&mut endpoint.info.name);
    }
    if chat_model["owned_by"] == "llamacpp"
        && let Ok(props) = get(http, endpoint, &["..", "props"]).await
    {
        let window = props["default_generation_settings"]["n_ctx"]
            .as_u64()
            .and_then(|tokens| u32::try_from(tokens).ok());
        endpoint.info.context_length = endpoint.info.context_length.or(window.filter(|tokens| *tokens > 0));
        if props["chat_template_caps"]["supports_tools"] == false {
            endpoint.settings.tool_calling.get_or_insert(ToolCalling::Constrained);
        }
    }
    Ok(())
}

async fn get(http: &Http, endpoint: &Endpoint, path: &[&str]) -> Result<Value, ModelError> {
    let unreachable = |error| failure::network(endpoint, &error);
    let request = endpoint.request(http, Method::GET, path)?.timeout(PATIENCE);
    let response = request.send().await.map_err(|error| unreachable(error.into()))?;
    if !response.status().is_success() {
        return Err(failure::refusal(endpoint, response).await);
    }
    serde_json::from_slice(&read_body(response, MAX_BYTES).await.map_err(unreachable)?)
        .map_err(|_| failure::not_an_api(endpoint))
}
