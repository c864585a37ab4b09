//! The toolset `browser`. `plan` works out what each call would do, and `run` does it.
//!
//! Invariant: a call acts only on the origin that its effect named. If the page has moved on since, it fails.

mod arguments;
mod plan;
mod report;
mod run;
mod transfer;

use std::sync::Arc;

use plan::{Plan, Standing, Step};
use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde_json::Value;
use talaria_protocol::files::Files;
use talaria_protocol::{Action, Tool, ToolCx, ToolError, ToolSchema, ToolSpec, parse_arguments, text};

use crate::Browsers;
use crate::cdp::Result;
use crate::pool::Seat;

pub fn tools(browsers: Arc<Browsers>, files: Arc<dyn Files>) -> Vec<Arc<dyn Tool>> {
    let parts = Parts { browsers, files };
    vec![
        parts.tool("browser_navigate", plan::navigate),
        parts.tool("browser_click", plan::click),
        parts.tool("browser_type", plan::fill),
        parts.tool("browser_snapshot", |arguments::Snapshot { full, offset }, at| {
            at.look(Step::Snapshot { full, offset })
        }),
        parts.tool("browser_press", plan::press),
        parts.tool("browser_scroll", plan::scroll),
        parts.tool("browser_back", |arguments::Back {}, at| at.look(Step::Back)),
        parts.tool("browser_tabs", plan::tabs),
        parts.tool("browser_dialog", plan::dialog),
        parts.tool("browser_upload", plan::upload),
        parts.tool("browser_download", plan::download),
        parts.tool("browser_vision", |arguments::Vision { question, annotate }, at| {
            Ok(Plan { summary: text::preview(&question, 200), ..at.look(Step::Vision { annotate })? })
        }),
        parts.tool("browser_get_images", |arguments::GetImages {}, at| at.look(Step::Images)),
        parts.tool("browser_console", plan::console),
        parts.tool("browser_cdp", plan::cdp),
    ]
}

#[derive(Clone)]
struct Parts {
    browsers: Arc<Browsers>,
    files: Arc<dyn Files>,
}

struct BrowserTool<Arguments> {
    spec: ToolSpec,
    parts: Parts,
    plan: fn(Arguments, &Standing<'_>) -> Result<Plan>,
}

struct Call {
    parts: Parts,
    seat: Arc<Seat>,
    plan: Plan,
}

impl Parts {
    fn tool<Arguments: JsonSchema + DeserializeOwned + 'static>(
        &self,
        name: &str,
        plan: fn(Arguments, &Standing<'_>) -> Result<Plan>,
    ) -> Arc<dyn Tool> {
        let spec =
            ToolSpec { schema: ToolSchema::of::<Arguments>(name), toolset: "browser".into(), core: false };
        Arc::new(BrowserTool { spec, parts: self.clone(), plan })
    }
}

impl<Arguments: DeserializeOwned> Tool for BrowserTool<Arguments> {
    fn spec(&self) -> &ToolSpec {
        &self.spec
    }

    fn prepare(&self, arguments: Value, cx: &ToolCx) -> std::result::Result<Box<dyn Action>, ToolError> {
        let Parts { browsers, files } = self.parts.clone();
        let (seat, files) = (browsers.seat(&cx.session), files.for_call(cx).unwrap_or(files));
        let plan = (self.plan)(parse_arguments(arguments)?, &Standing { seat: &seat, files: &*files, cx })?;
        Ok(Box::new(Call { parts: Parts { browsers, files }, seat, plan }))
    }
}
