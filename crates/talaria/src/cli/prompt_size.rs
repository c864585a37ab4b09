//! `talaria prompt-size`.

use std::sync::Arc;

use anyhow::Result;
use async_trait::async_trait;
use serde::Serialize;
use serde_json::json;
use talaria_core::{Door, Listener, build_prefix};
use talaria_models::{Constrained, Target, ToolCalling};
use talaria_protocol::{Memo, Message, Model, ModelError, ModelInfo, Reply, Request, Watch};

use super::chat::Choices;
use super::config::load_aloud;
use super::output;
use crate::home::Home;
use crate::wiring::Kit;
use crate::{sources, wiring};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    choices: Choices,
    /// The front door whose tools and skills are meant
    #[arg(long, default_value = "cli")]
    platform: String,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

#[derive(Serialize)]
struct Part {
    kind: &'static str,
    name: String,
    bytes: usize,
    tokens: u64,
}

impl Part {
    fn new(kind: &'static str, name: &str, text: &str) -> Self {
        Self {
            kind,
            name: name.to_owned(),
            bytes: text.len(),
            tokens: talaria_protocol::tokens::of_text(text),
        }
    }
}

pub async fn run(home: &Home, Args { choices, platform, json }: Args) -> Result<()> {
    let loaded = load_aloud(home)?;
    anyhow::ensure!(
        crate::config::is_front_door(&platform),
        "there is no platform `{platform}`; use cli, cron or one such as telegram"
    );
    let Kit { mut toolsets, knowledge, models, .. } = wiring::kit(&loaded)?;
    toolsets.default = loaded.config.toolsets_of(&platform);
    let tools = toolsets.select(choices.toolsets(&toolsets)?.as_deref());
    let (model, constrained) = match models.resolve(&choices.model()).await? {
        Target::Remote(endpoint) => {
            (endpoint.info, endpoint.settings.tool_calling == Some(ToolCalling::Constrained))
        }
        Target::BuiltIn(_) => (ModelInfo { small: true, ..ModelInfo::default() }, true),
        Target::Cloud(_) | Target::Nothing => (ModelInfo::default(), false),
    };
    let workspace = crate::backend::workspace(&loaded.config.terminal)?;
    let audience = tools
        .audience(&Door { role: choices.role(), ..Door::new(&platform, workspace.clone()) }, String::new());
    let listener = Listener { audience: &audience, knowledge: &knowledge };
    let (prefix, warnings) = build_prefix(
        sources::read(home, &sources::Shaping::of(&loaded.config), &workspace),
        &workspace,
        &model,
        &tools,
        listener,
    );
    warnings.iter().for_each(|warning| output::warning(warning));

    let mut parts: Vec<Part> =
        prefix.sections.iter().map(|section| Part::new("prompt", &section.name, &section.text)).collect();
    if constrained {
        let request =
            Request { system: "", tools: &prefix.tools, messages: &[], schema: None, memo: &Memo::default() };
        let sent = Constrained::new(Arc::new(Mirror(model))).reply(request, &drop).await?.reasoning;
        parts.push(Part::new("tool", "tool list and examples", &sent));
    } else {
        parts.extend(prefix.tools.iter().map(|tool| Part::new("tool", &tool.name, &json!(tool).to_string())));
    }
    let (bytes, tokens): (usize, u64) =
        (parts.iter().map(|part| part.bytes).sum(), parts.iter().map(|part| part.tokens).sum());
    let on_demand: Vec<&str> =
        tools.enabled().filter(|spec| !spec.core).map(|spec| spec.schema.name.as_str()).collect();
    if json {
        return output::json(
            &json!({ "parts": parts, "bytes": bytes, "tokens": tokens, "on_demand": on_demand }),
        );
    }
    parts.push(Part { kind: "", name: "total".to_owned(), bytes, tokens });
    let rows = parts.into_iter().map(|part| {
        [part.kind.to_owned(), part.name, format!("{:>6}", part.bytes), format!("{:>6}", part.tokens)]
    });
    output::table(["KIND", "SOURCE", " BYTES", "TOKENS"], rows)?;
    output::print("\nTokens are estimated.")?;
    if !on_demand.is_empty() {
        output::print(format!("Not sent until asked for: {}.", on_demand.join(", ")))?;
    }
    Ok(())
}

/// Hands back the text that it is sent, to measure what a wrapper adds.
struct Mirror(ModelInfo);

#[async_trait]
impl Model for Mirror {
    fn info(&self) -> &ModelInfo {
        &self.0
    }

    async fn reply(&self, request: Request<'_>, _: Watch<'_>) -> Result<Reply, ModelError> {
        let texts = request.messages.iter().map(|message| match message {
            Message::User { text, .. }
            | Message::Assistant(Reply { text, .. })
            | Message::Tool { content: text, .. } => text.as_str(),
        });
        Ok(Reply { reasoning: [request.system].into_iter().chain(texts).collect(), ..Reply::default() })
    }
}
