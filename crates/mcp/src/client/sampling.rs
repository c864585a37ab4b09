//! Puts a server's request to a model. The model sees only what the server wrote, and has no tools.

use std::time::Duration;

use serde_json::{Value, json};
use talaria_protocol::{ModelChoice, Prompt, Relayed, Saying, Task, ToolCx, ToolStatus, Work};
use tokio::time::Instant;

use super::settings::span;
use super::shared::Shared;
use super::{lock, output};

pub(super) async fn answer(server: &Shared, params: &Value, key: &str, cx: &ToolCx) -> Result<Value, String> {
    let settings = &server.settings.sampling;
    if !settings.enabled {
        return Err("the owner has switched sampling off".to_owned());
    }
    if params["tools"].as_array().is_some_and(|tools| !tools.is_empty()) {
        return Err("sampling with tools is not offered".to_owned());
    }
    let messages = params["messages"].as_array().into_iter().flatten().map(saying);
    let messages = messages.collect::<Result<Vec<_>, _>>()?;
    if messages.is_empty() {
        return Err("the request has no message".to_owned());
    }
    {
        let mut recent = lock(&server.samplings);
        recent.retain(|asked| asked.elapsed() < Duration::from_secs(60));
        if recent.len() >= settings.max_rpm {
            return Err(format!("the owner allows {} sampling requests a minute", settings.max_rpm));
        }
        recent.push(Instant::now());
    }
    let hints = params["modelPreferences"]["hints"].as_array().into_iter().flatten();
    let mut hinted =
        hints.filter_map(|hint| settings.allowed_models.iter().find(|model| hint["name"] == **model));
    let prompt = Prompt {
        task: Task::Mcp,
        system: params["systemPrompt"].as_str().unwrap_or_default().to_owned(),
        messages,
        schema: None,
        model: ModelChoice {
            model: settings.model.as_ref().or(hinted.next()).cloned(),
            max_tokens: settings.max_tokens_cap,
            ..ModelChoice::default()
        },
    };
    let relayed = Relayed::new(format!("sampling-{key}"), Work::Model(prompt));
    let done = cx.relay.call(Relayed { timeout: Some(span(settings.timeout)), ..relayed }).await;
    if done.status != ToolStatus::Ok {
        // The cause may name the owner's provider and account, so only the owner is shown it.
        return Err("the model gave no answer".to_owned());
    }
    Ok(json!({
        "role": "assistant",
        "content": { "type": "text", "text": done.content["text"] },
        "model": done.content["model"].as_str().unwrap_or_default(),
        "stopReason": if done.content["cut_off"] == true { "maxTokens" } else { "endTurn" },
    }))
}

fn saying(message: &Value) -> Result<Saying, String> {
    let (content, mut texts, mut images) = (&message["content"], Vec::new(), Vec::new());
    for block in content.as_array().map_or(std::slice::from_ref(content), Vec::as_slice) {
        match (block["text"].as_str(), block["data"].as_str().and_then(output::image)) {
            (Some(text), _) => texts.push(text),
            (None, Some(image)) => images.push(image),
            (None, None) => return Err("only text and images can be put to the model".to_owned()),
        }
    }
    Ok(Saying { by_model: message["role"] == "assistant", text: texts.join("\n"), images })
}
