//! Offers some of a session's tools to another agent, on standard input and output.
//!
//! The server is itself one call, which lasts as long as the connection. So each request is a relayed
//! call: it passes the gate and is journalled, and requests run side by side.

mod offers;

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use rmcp::model::{
    CallToolRequestParams, CallToolResponse, CallToolResult, ContentBlock, Implementation, ListToolsResult,
    PaginatedRequestParams, ServerCapabilities, ServerConfig,
};
use rmcp::service::RequestContext;
use rmcp::{ErrorData, RoleServer, ServerHandler, ServiceExt};
use serde_json::{Value, json};
use talaria_protocol::{
    Action, Effect, Output, Relay, Relayed, Tool, ToolCx, ToolError, ToolSchema, ToolSpec, ToolStatus, Work,
    text,
};

use offers::Offer;

/// The name of the call. The slash keeps it from models.
pub const SERVE: &str = "/mcp-serve";
const INSTRUCTIONS: &str = "Talaria is its owner's personal agent. These tools reach what it knows and can do. \
    A change to its memory or skills waits for the owner to accept it.";

/// `offered` are the tools that the other agent gets.
pub fn tool(offered: Vec<ToolSpec>) -> Arc<dyn Tool> {
    let schema =
        ToolSchema { name: SERVE.to_owned(), description: String::new(), parameters: json!({}).into() };
    let offers = offered.into_iter().flat_map(|spec| offers::of(spec.schema)).collect();
    Arc::new(Serve { spec: ToolSpec { schema, toolset: SERVE.to_owned(), core: false }, offers })
}

#[derive(Clone)]
struct Serve {
    spec: ToolSpec,
    offers: Arc<[Offer]>,
}

impl Tool for Serve {
    fn spec(&self) -> &ToolSpec {
        &self.spec
    }

    fn prepare(&self, _: Value, _: &ToolCx) -> Result<Box<dyn Action>, ToolError> {
        Ok(Box::new(self.clone()))
    }
}

#[async_trait]
impl Action for Serve {
    fn effects(&self) -> Vec<Effect> {
        vec![Effect::Conduct]
    }

    fn summary(&self) -> String {
        format!("{} tools for another agent", self.offers.len())
    }

    fn timeout(&self) -> Option<Duration> {
        Some(Duration::MAX)
    }

    async fn run(&self, cx: &ToolCx) -> Result<Output, ToolError> {
        let server = Server { offers: Arc::clone(&self.offers), relay: Arc::clone(&cx.relay) };
        let serving = server.serve_with_ct(rmcp::transport::stdio(), cx.stop.child_token()).await;
        let serving = serving.map_err(|error| {
            ToolError::new(format!("no MCP client spoke ({error}); an agent runs this command as its server"))
        })?;
        serving.waiting().await.map_err(|error| ToolError::new(error.to_string()))?;
        Ok(Output { content: json!({ "output": "The other agent has left." }), ..Output::default() })
    }
}

struct Server {
    offers: Arc<[Offer]>,
    relay: Arc<dyn Relay>,
}

impl ServerHandler for Server {
    fn get_info(&self) -> ServerConfig {
        ServerConfig::new(ServerCapabilities::builder().enable_tools().build())
            .with_server_info(Implementation::new("talaria", env!("CARGO_PKG_VERSION")))
            .with_instructions(INSTRUCTIONS)
    }

    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        _: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        let listed = |Offer { schema, .. }: &Offer| {
            let parameters = schema.parameters.as_object().cloned().unwrap_or_default();
            rmcp::model::Tool::new(schema.name.clone(), schema.description.clone(), parameters)
        };
        Ok(ListToolsResult::with_all_items(self.offers.iter().map(listed).collect()))
    }

    async fn call_tool(
        &self,
        request: CallToolRequestParams,
        context: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        let Some(offer) = self.offers.iter().find(|offer| offer.schema.name == request.name) else {
            let unknown = format!("there is no tool `{}` here", text::preview(&request.name, 64));
            return Err(ErrorData::invalid_params(unknown, None));
        };
        let call = match offer.call(request.arguments.unwrap_or_default()) {
            Ok(call) => call,
            Err(cause) => return Ok(CallToolResult::error(vec![ContentBlock::text(cause)]).into()),
        };
        let relayed = Relayed::new(format!("{:016x}", fastrand::u64(..)), Work::Tool(call));
        let done = context.ct.run_until_cancelled(self.relay.call(relayed)).await;
        let done = done.ok_or_else(|| ErrorData::internal_error("the call was cancelled", None))?;
        let content = vec![ContentBlock::text(done.content.to_string())];
        Ok(match done.status {
            ToolStatus::Ok | ToolStatus::Drafted => CallToolResult::success(content).into(),
            _ => CallToolResult::error(content).into(),
        })
    }
}
