//! The web tools, with the search service and the browser that they use.

use std::sync::Arc;

use anyhow::Result;
use async_trait::async_trait;
use talaria_browser::Browsers;
use talaria_protocol::{Tool, ToolCx, ToolError};
use talaria_tools::web::search::{self, Service};
use talaria_tools::web::{self, Rendered, Renderer};

use crate::config::{Config, Loaded};
use crate::dotenv::Env;
use crate::{models, wiring};

pub fn tools(loaded: &Loaded) -> Result<Vec<Arc<dyn Tool>>> {
    let (http, settings) = (models::http(&loaded.env), &loaded.config.web);
    let renderer = browser(loaded).ok().map(|pool| Arc::new(InBrowser(pool)) as Arc<dyn Renderer>);
    let mut tools = web::tools(http.clone(), wiring::own_program()?, settings.clone(), renderer);
    // Loading the config has warned of a service that cannot be used.
    let service = search_service(&loaded.config, &loaded.env).ok().flatten();
    tools.extend(service.map(|service| search::tool(http, settings.clone(), service)));
    Ok(tools)
}

/// Whoever keeps to local models does not expect a cloud service that they never chose.
pub fn search_service(config: &Config, env: &Env) -> Result<Option<Service>, String> {
    Service::choose(&config.web, &|name| env.get(name), !config.local_only)
}

/// The browser that `web_extract` falls back on, or why it has none.
pub fn browser(loaded: &Loaded) -> Result<Arc<Browsers>, &'static str> {
    if !loaded.config.web.browser_fallback {
        Err("`web.browser_fallback` is off")
    } else if super::browser::is_switched_off(&loaded.config) {
        Err("`agent.disabled_toolsets` has `browser`")
    } else {
        super::browser::pool(loaded).ok_or("there is no browser; install Chromium, or set `browser.cdp_url`")
    }
}

struct InBrowser(Arc<Browsers>);

#[async_trait]
impl Renderer for InBrowser {
    async fn render(&self, url: &str, cx: &ToolCx) -> Result<Rendered, ToolError> {
        let page = self.0.render(url, cx).await?;
        Ok(Rendered { url: page.url, html: page.html })
    }
}
