//! `web_search`: a query goes to the service that the owner chose, and comes back as titles, links and excerpts.

mod hits;
mod services;

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};
pub use services::Service;
use talaria_net::Http;
use talaria_protocol::{
    Action, Bounds, Effect, Output, Permissions, Tool, ToolCx, ToolError, ToolSchema, ToolSpec,
    parse_arguments, text,
};

use super::Settings;
use super::fetch::Client;
use crate::fit;
use hits::Found;

const USUAL_RESULTS: usize = 5;
/// The most that Brave and Tavily give.
const MAX_RESULTS: usize = 20;
const MAX_QUERY: usize = 2000;
/// Kept for a result's hint.
const ENVELOPE: usize = 120;

/// Search the web. Gives titles, URLs and excerpts; read a page with web_extract.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Arguments {
    query: String,
    /// Most results, up to 20; default 5
    limit: Option<usize>,
}

pub fn tool(http: Http, settings: Settings, service: Service) -> Arc<dyn Tool> {
    let spec =
        ToolSpec { schema: ToolSchema::of::<Arguments>("web_search"), toolset: "web".into(), core: false };
    Arc::new(Search { spec, client: Client { http, settings }, service })
}

struct Search {
    spec: ToolSpec,
    client: Client,
    service: Service,
}

struct Call {
    client: Client,
    service: Service,
    query: String,
    limit: usize,
}

impl Tool for Search {
    fn spec(&self) -> &ToolSpec {
        &self.spec
    }

    fn prepare(&self, arguments: Value, cx: &ToolCx) -> Result<Box<dyn Action>, ToolError> {
        let Arguments { query, limit } = parse_arguments(arguments)?;
        if !(1..=MAX_QUERY).contains(&query.trim().chars().count()) {
            return Err(ToolError::new(format!("`query` must have 1 to {MAX_QUERY} characters")));
        }
        if cx.asker.audience.local_only && !self.service.is_chosen {
            return Err(ToolError::new(
                "this session is local only, and no search service has been chosen; the user can set \
                 `web.search_backend`",
            ));
        }
        Ok(Box::new(Call {
            client: self.client.clone(),
            service: self.service.clone(),
            query: text::preview(&query, MAX_QUERY),
            limit: limit.unwrap_or(USUAL_RESULTS).clamp(1, MAX_RESULTS),
        }))
    }
}

#[async_trait]
impl Action for Call {
    fn effects(&self) -> Vec<Effect> {
        vec![Effect::Use {
            service: format!("the search service {}", self.service.name()),
            changes: false,
            // Words stay with the owner's service, but a URL is something that it may go and fetch.
            reaches_out: self.query.contains("://"),
            level: Permissions::Write,
        }]
    }

    fn summary(&self) -> String {
        self.query.clone()
    }

    /// Longer than the request can take, or the gate would add its retries to ours.
    fn timeout(&self) -> Option<Duration> {
        Some(self.client.settings.timeout() * 2)
    }

    async fn run(&self, cx: &ToolCx) -> Result<Output, ToolError> {
        // The owner gave the address, which is often a private one, and the request never leaves its origin.
        let to_the_service = ToolCx { bounds: Bounds::none(), ..cx.clone() };
        let request = self.service.request(&self.query, self.limit);
        let fetched = self.client.fetch(&request, &to_the_service).await;
        let output = match fetched.and_then(|fetched| hits::read(&self.service, &fetched, self.limit)) {
            Ok(found) => self.present(found, cx.output_limit),
            Err(cause) => {
                let detail = format!("the search with {} failed: {cause}", self.service.name());
                let error = fit::head(&detail, cx.output_limit.saturating_sub(ENVELOPE));
                let content = json!({ "success": false, "error": error });
                Output { content, failed: true, detail, ..Output::default() }
            }
        };
        Ok(Output { outside: Some(format!("a web search with {}", self.service.name())), ..output })
    }
}

impl Call {
    fn present(&self, Found { hits, silent_engines }: Found, limit: usize) -> Output {
        let mut content = json!({ "success": true, "data": { "web": [] } });
        if let Some(engines) = silent_engines {
            content["engines_without_answer"] = fit::head(&engines, limit / 8).into();
        }
        let mut room = limit.saturating_sub(content.to_string().len() + ENVELOPE);
        let (mut shown, mut links) = (Vec::new(), Vec::new());
        for hit in &hits {
            let position = shown.len() + 1;
            let mut entry = json!({ "title": hit.title, "url": hit.url.as_str(), "description": "", "position": position });
            let Some(left) = room.checked_sub(entry.to_string().len() + 1) else { break };
            // Half of a share, where room is short, so that the later titles and URLs still fit.
            let share = if position == hits.len() { left } else { left / (hits.len() - shown.len()) / 2 };
            entry["description"] = fit::head(&hit.description, share).into();
            room -= entry.to_string().len() + 1;
            links.extend((!hit.echoes(&self.query)).then(|| hit.url.to_string()));
            shown.push(entry);
        }
        match hits.len() - shown.len() {
            0 if hits.is_empty() => content["hint"] = "Nothing was found; try other or fewer words.".into(),
            0 => {}
            left_out => content["hint"] = format!("{left_out} more results did not fit.").into(),
        }
        let plural = if shown.len() == 1 { "" } else { "s" };
        let detail = format!("{} result{plural} from {}", shown.len(), self.service.name());
        content["data"]["web"] = shown.into();
        Output { content, detail, links, ..Output::default() }
    }
}
