//! The checks of the web tools. A search service that the owner set up is asked for one result.

use std::path::PathBuf;

use serde_json::json;
use talaria_protocol::{Output, ToolCx, ToolError};
use talaria_tools::web::search::{self, Service};

use super::{Report, Verdict};
use crate::config::Loaded;
use crate::features::web::{browser, search_service};
use crate::models;

const CHOICES: &str =
    "set SEARXNG_URL, BRAVE_SEARCH_API_KEY, TAVILY_API_KEY, EXA_API_KEY or FIRECRAWL_API_KEY";

pub async fn check(loaded: &Loaded, report: &mut Report) {
    let (verdict, text) = match search_service(&loaded.config, &loaded.env) {
        Err(cause) => (Verdict::Skipped, format!("it is not offered: {cause}")),
        Ok(None) if loaded.config.local_only => {
            (Verdict::Skipped, format!("it is off, and `local_only` picks no service by itself; {CHOICES}"))
        }
        Ok(None) => (Verdict::Skipped, "`web.backend` or `web.search_backend` switches it off".to_owned()),
        Ok(Some(service)) if service.is_keyless() => (
            Verdict::Skipped,
            format!(
                "it uses Tavily without a key, which is rate-limited and not tried here; for more, {CHOICES}"
            ),
        ),
        Ok(Some(service)) => match try_out(loaded, service.clone()).await {
            Ok(Output { failed: false, .. }) => (Verdict::Ok, format!("{} answers", service.name())),
            Ok(Output { detail: cause, .. }) | Err(ToolError { message: cause, .. }) => {
                (Verdict::Failed, cause)
            }
        },
    };
    report.add(verdict, "web_search", text);
    match browser(loaded) {
        Ok(_) => report.add(Verdict::Ok, "web_extract", "pages that need scripts are read in the browser"),
        Err(cause) => report.add(
            Verdict::Skipped,
            "web_extract",
            format!("pages that need scripts cannot be read: {cause}"),
        ),
    }
}

async fn try_out(loaded: &Loaded, service: Service) -> Result<Output, ToolError> {
    let tool = search::tool(models::http(&loaded.env), loaded.config.web.clone(), service);
    let cx = ToolCx::new("doctor".to_owned(), PathBuf::new(), PathBuf::new(), 10_000);
    tool.prepare(json!({ "query": "weather", "limit": 1 }), &cx)?.run(&cx).await
}
