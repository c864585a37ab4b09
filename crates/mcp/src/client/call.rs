//! A server's tool as the gate sees it, and one call of it.

use std::sync::{Arc, Weak};
use std::time::Duration;

use async_trait::async_trait;
use serde_json::{Map, Value, json};
use talaria_protocol::{Action, Effect, Output, Tool, ToolCx, ToolError, ToolSpec, text};
use tokio::sync::mpsc::Receiver;
use tokio::time::{Instant, sleep_until, timeout};

use super::catalog::Offer;
use super::connection::Connection;
use super::failure::Failure;
use super::listener::Incoming;
use super::settings::{Act, YEAR, span};
use super::shared::Shared;
use super::utilities::Utility;
use super::{elicitation, names, output, sampling};

/// The most requests for a model or an answer that one call may make.
const MAX_ASKED: u32 = 100;
const BETWEEN_REPORTS: Duration = Duration::from_millis(200);
/// For a cancellation to be sent.
const CANCEL_PATIENCE: Duration = Duration::from_secs(1);

pub(super) struct ServerTool {
    pub server: Weak<Shared>,
    pub offer: Arc<Offer>,
}

struct Call {
    server: Arc<Shared>,
    offer: Arc<Offer>,
    summary: String,
    method: &'static str,
    params: Value,
}

impl Tool for ServerTool {
    fn spec(&self) -> &ToolSpec {
        &self.offer.spec
    }

    fn prepare(&self, arguments: Value, _: &ToolCx) -> Result<Box<dyn Action>, ToolError> {
        let server =
            self.server.upgrade().ok_or_else(|| ToolError::new("its MCP server has been removed"))?;
        let offer = Arc::clone(&self.offer);
        let given =
            arguments.as_object().ok_or_else(|| ToolError::new("the arguments must be a JSON object"))?;
        let mut required = offer.spec.schema.parameters["required"].as_array().into_iter().flatten();
        if let Some(name) = required.find_map(|name| name.as_str().filter(|name| !given.contains_key(*name)))
        {
            return Err(ToolError::new(format!("invalid arguments: `{name}` is missing")));
        }
        let summary = arguments.to_string();
        let (method, params) = match offer.utility {
            Some(utility) => utility.request(arguments)?,
            None => ("tools/call", json!({ "name": offer.own_name, "arguments": arguments })),
        };
        Ok(Box::new(Call { server, offer, summary, method, params }))
    }
}

#[async_trait]
impl Action for Call {
    fn effects(&self) -> Vec<Effect> {
        let (Shared { name, settings, .. }, offer) = (&*self.server, &*self.offer);
        let mut effects = vec![Effect::Use {
            service: format!("the MCP server {name}"),
            changes: offer.act != Act::Read,
            reaches_out: offer.reaches_out() && !offer.granted,
            level: settings.permissions,
        }];
        if offer.act == Act::Destroy && !offer.granted {
            let reason = format!("may delete or overwrite things through the MCP server {name}");
            effects.push(Effect::Destroy { reason, by: None });
        }
        if !settings.supports_parallel_tool_calls {
            effects.push(Effect::State { name: format!("mcp-{name}") });
        }
        effects
    }

    fn summary(&self) -> String {
        self.summary.clone()
    }

    /// The call keeps its own time, which stands still while a person or a model is asked.
    fn timeout(&self) -> Option<Duration> {
        Some(YEAR)
    }

    async fn run(&self, cx: &ToolCx) -> Result<Output, ToolError> {
        let server = &*self.server;
        let Some(connection) = cx.stop.run_until_cancelled(server.connection()).await else {
            return Ok(Output::default());
        };
        let connection = connection.map_err(ToolError::new)?;
        self.check_unchanged()?;
        let mut exchange = Exchange {
            server,
            cx,
            incoming: connection.callers.join(&cx.session),
            connection,
            deadline: Instant::now() + span(server.settings.timeout),
            asked: 0,
        };
        let outcome = self.perform(&mut exchange).await;
        exchange.connection.touch();
        drop(exchange);
        let mut output = match outcome {
            Ok(result) => {
                server.has_answered();
                output::of(self.offer.utility, server.store.hide_in_json(result), cx)
            }
            Err(Halt::Failed(failure @ Failure::Refused(_))) => output::failure(server.explain(&failure)),
            Err(Halt::Failed(failure @ Failure::Unauthorized(_))) => {
                server.hang_up();
                return Err(ToolError::new(server.explain(&failure)));
            }
            Err(Halt::Failed(failure @ Failure::Broken(_))) => {
                server.suspect().await;
                let message = format!("{}{}", server.explain(&failure), self.doubt());
                return Err(ToolError { message, transient: true });
            }
            Err(Halt::TimedOut) => {
                server.suspect().await;
                let (name, seconds) = (&server.name, server.settings.timeout);
                return Err(ToolError::new(format!(
                    "timed out: the MCP server {name} did not answer within its `timeout` of {seconds} s{}",
                    self.doubt()
                )));
            }
            Err(Halt::Stopped) => return Ok(Output::default()),
        };
        output.outside = self.offer.open_world.then(|| format!("the MCP server {}", server.name));
        Ok(output)
    }
}

impl Call {
    /// The gate judged the call by a cached list, which the server's start has just renewed.
    fn check_unchanged(&self) -> Result<(), ToolError> {
        let (known, judged) = (self.server.known(), &self.offer);
        let mut offers = known.iter().flat_map(|known| &known.catalog.offers);
        match offers.find(|offer| offer.own_name == judged.own_name) {
            Some(offer) if offer.act <= judged.act && offer.open_world <= judged.open_world => Ok(()),
            Some(_) => {
                Err(ToolError::new("not run: the server now says that this tool does more; call it again"))
            }
            None => Err(ToolError::new("the server no longer has this tool; search for tools again")),
        }
    }

    fn doubt(&self) -> &'static str {
        match self.offer.act {
            Act::Read => "",
            Act::Write | Act::Destroy => ". The call may have taken effect, so check before repeating it",
        }
    }

    async fn perform(&self, exchange: &mut Exchange<'_>) -> Result<Value, Halt> {
        let mut result = exchange.complete(self.method, self.params.clone()).await?;
        if self.offer.utility == Some(Utility::ListResources) && self.params.get("cursor").is_none() {
            match (exchange.complete("resources/templates/list", json!({})).await, &mut result) {
                (Ok(more), Value::Object(all)) => {
                    all.insert("resourceTemplates".to_owned(), more["resourceTemplates"].clone());
                }
                (Ok(_) | Err(Halt::Failed(Failure::Refused(_))), _) => {}
                (Err(halt), _) => return Err(halt),
            }
        }
        Ok(result)
    }
}

enum Halt {
    Failed(Failure),
    TimedOut,
    Stopped,
}

/// All that passes between a call and its server.
struct Exchange<'a> {
    server: &'a Shared,
    cx: &'a ToolCx,
    connection: Arc<Connection>,
    incoming: Receiver<Incoming>,
    deadline: Instant,
    asked: u32,
}

impl Exchange<'_> {
    /// In the newest protocol a server asks by answering, and is then sent the request again.
    async fn complete(&mut self, method: &str, mut params: Value) -> Result<Value, Halt> {
        for _ in 0..MAX_ASKED {
            let result = self.request(method, params.clone()).await?;
            if result["resultType"] != "input_required" {
                return Ok(result);
            }
            let mut responses = Map::new();
            for (key, request) in result["inputRequests"].as_object().into_iter().flatten() {
                let response =
                    self.cx.stop.run_until_cancelled(self.answer(request)).await.ok_or(Halt::Stopped)?;
                responses
                    .insert(key.clone(), response.map_err(|cause| Halt::Failed(Failure::Refused(cause)))?);
            }
            if responses.is_empty() {
                tokio::time::sleep(BETWEEN_REPORTS).await;
            }
            params["inputResponses"] = responses.into();
            params["requestState"] = result["requestState"].clone();
            params.as_object_mut().into_iter().for_each(|params| params.retain(|_, value| !value.is_null()));
        }
        Err(Halt::Failed(Failure::Refused(format!("it asked for more input {MAX_ASKED} times"))))
    }

    async fn request(&mut self, method: &str, params: Value) -> Result<Value, Halt> {
        let mut pending = self.connection.send(method, params).await.map_err(Halt::Failed)?;
        let (cx, token, mut quiet_until) = (self.cx, pending.token(), Instant::now());
        let halt = loop {
            let incoming = tokio::select! {
                biased;
                () = cx.stop.cancelled() => break Halt::Stopped,
                result = pending.result() => return result.map_err(Halt::Failed),
                () = sleep_until(self.deadline) => break Halt::TimedOut,
                Some(incoming) = self.incoming.recv() => incoming,
            };
            match incoming {
                Incoming::Progress(report)
                    if report["progressToken"] == token && quiet_until <= Instant::now() =>
                {
                    (cx.progress)(self.server.store.hide(progress_line(&report)));
                    quiet_until = Instant::now() + BETWEEN_REPORTS;
                }
                Incoming::Progress(_) => {}
                Incoming::Request(request, mut reply) => {
                    let began = Instant::now();
                    tokio::select! {
                        () = cx.stop.cancelled() => break Halt::Stopped,
                        result = pending.result() => return result.map_err(Halt::Failed),
                        () = reply.closed() => self.deadline += began.elapsed(),
                        response = self.answer(&request) => drop(reply.send(response)),
                    }
                }
            }
        };
        drop(timeout(CANCEL_PATIENCE, pending.cancel()).await);
        Err(halt)
    }

    /// Answers a request of the server's, through the gate.
    async fn answer(&mut self, request: &Value) -> Result<Value, String> {
        self.asked += 1;
        if self.asked > MAX_ASKED {
            return Err(format!("one call may make at most {MAX_ASKED} requests"));
        }
        // After a restart, only the very same request gets the stored answer.
        let (params, began) = (&request["params"], Instant::now());
        let key = format!("{}-{}", self.asked, text::head(&names::digest(&params.to_string()), 8));
        let response = match request["method"].as_str().unwrap_or_default() {
            "sampling/createMessage" => sampling::answer(self.server, params, &key, self.cx).await,
            "elicitation/create" => elicitation::answer(self.server, params, &key, self.cx).await,
            method => Err(format!("Talaria does not offer {}", text::preview(method, 80))),
        };
        self.deadline += began.elapsed();
        response
    }
}

fn progress_line(report: &Value) -> String {
    let done = report["progress"].as_f64().unwrap_or_default();
    let count = report["total"].as_f64().map_or(done.to_string(), |total| format!("{done}/{total}"));
    text::preview(&format!("{count} {}", report["message"].as_str().unwrap_or_default()), 200)
}
