//! The calling program's functions, as tools that pass the gate like any other.

use std::fmt;
use std::sync::Arc;

use anyhow::ensure;
use async_trait::async_trait;
use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use talaria_protocol::{
    Action, Effect, Output, Permissions, ToolCx, ToolError, ToolSchema, ToolSpec, parse_arguments,
};

pub(super) const TOOLSET: &str = "functions";
const SERVICE: &str = "the calling program";

/// A function of yours that the model may call. It runs in your process, outside the sandbox.
#[derive(Clone)]
pub struct Tool {
    spec: ToolSpec,
    traits: Traits,
    run: Arc<Run>,
}

/// Gives the result's text, or why there is none.
type Run = dyn Fn(Value) -> BoxFuture<'static, Result<String, String>> + Send + Sync;

/// What the gate is told of a function.
#[derive(Debug, Clone, Copy, Default, Deserialize)]
#[serde(default)]
pub(crate) struct Traits {
    read_only: bool,
    confirm: bool,
    outside_text: bool,
}

impl Tool {
    /// `parameters` is the JSON schema of an object, with no `$ref`, that `Arguments` can be read from.
    ///
    /// The function runs on a thread of its own, and may block. Its error or panic goes to the model,
    /// and so does an object with an `error` field, as a failure.
    pub fn new<Arguments: DeserializeOwned, Returned: Serialize>(
        name: &str,
        description: &str,
        parameters: Value,
        function: impl Fn(Arguments) -> Result<Returned, Box<dyn std::error::Error>> + Send + Sync + 'static,
    ) -> Self {
        let call = Arc::new(move |arguments| {
            let arguments = parse_arguments(arguments).map_err(|error| error.message)?;
            let returned = function(arguments).map_err(|error| error.to_string())?;
            match serde_json::to_value(returned) {
                Ok(Value::String(text)) => Ok(text),
                Ok(other) => Ok(other.to_string()),
                Err(error) => Err(format!("the function ran, but its result is not JSON: {error}")),
            }
        });
        let schema = ToolSchema {
            name: name.to_owned(),
            description: description.to_owned(),
            parameters: parameters.into(),
        };
        Self::running(schema, Traits::default(), move |arguments| {
            let call = Arc::clone(&call);
            tokio::task::spawn_blocking(move || call(arguments))
                .map(|joined| joined.unwrap_or_else(|_| Err("the function panicked".to_owned())))
                .boxed()
        })
    }

    /// Says that it changes nothing and passes nothing on. It then runs at every permission level,
    /// beside other calls, and again after a timeout.
    pub fn read_only(mut self) -> Self {
        self.traits.read_only = true;
        self
    }

    /// Makes every call wait for an approval.
    pub fn confirm(mut self) -> Self {
        self.traits.confirm = true;
        self
    }

    /// Says that its result holds what strangers wrote, such as mail, so that it is treated as a web page is.
    pub fn outside_text(mut self) -> Self {
        self.traits.outside_text = true;
        self
    }

    pub(crate) fn running(
        schema: ToolSchema,
        traits: Traits,
        run: impl Fn(Value) -> BoxFuture<'static, Result<String, String>> + Send + Sync + 'static,
    ) -> Self {
        Self {
            spec: ToolSpec { schema, toolset: TOOLSET.to_owned(), core: true },
            traits,
            run: Arc::new(run),
        }
    }

    /// Adds it to the agent's tools, unless a provider would refuse it or its name is taken.
    pub(super) fn join(self, tools: &mut Vec<Arc<dyn talaria_protocol::Tool>>) -> anyhow::Result<()> {
        let ToolSchema { name, parameters, .. } = &self.spec.schema;
        ensure!(
            (1..=64).contains(&name.len())
                && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_' || c == '-'),
            "`{name}` cannot name a tool; use up to 64 of A-Z, a-z, 0-9, `_` and `-`"
        );
        ensure!(
            parameters["type"] == "object",
            "the parameters of the tool `{name}` must be a JSON schema with \"type\": \"object\""
        );
        let taken: Vec<_> =
            tools.iter().map(|tool| &*tool.spec().schema.name).chain(["tool_search", "tool_call"]).collect();
        ensure!(
            !taken.iter().any(|other| other.eq_ignore_ascii_case(name)),
            "there is already a tool called `{name}`; give yours another name"
        );
        tools.push(Arc::new(Offered(self)));
        Ok(())
    }
}

impl fmt::Debug for Tool {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Tool").field("name", &self.spec.schema.name).finish_non_exhaustive()
    }
}

/// Keeps the internal trait off the public type.
struct Offered(Tool);

impl talaria_protocol::Tool for Offered {
    fn spec(&self) -> &ToolSpec {
        &self.0.spec
    }

    fn prepare(&self, arguments: Value, _: &ToolCx) -> Result<Box<dyn Action>, ToolError> {
        let Tool { spec, traits, run } = &self.0;
        let name = spec.schema.name.clone();
        Ok(Box::new(Call { name, traits: *traits, run: Arc::clone(run), arguments }))
    }
}

struct Call {
    name: String,
    traits: Traits,
    run: Arc<Run>,
    arguments: Value,
}

#[async_trait]
impl Action for Call {
    fn effects(&self) -> Vec<Effect> {
        let (service, changes) = (SERVICE.to_owned(), !self.traits.read_only);
        let used = Effect::Use { service, changes, reaches_out: changes, level: Permissions::Write };
        let reason = format!("is one that {SERVICE} wants confirmed");
        [used].into_iter().chain(self.traits.confirm.then_some(Effect::Confirm { reason })).collect()
    }

    fn summary(&self) -> String {
        self.arguments.to_string()
    }

    async fn run(&self, cx: &ToolCx) -> Result<Output, ToolError> {
        let text = match cx.stop.run_until_cancelled((self.run)(self.arguments.clone())).await {
            Some(Ok(text)) => text,
            Some(Err(cause)) => json!({ "error": format!("{} failed: {cause}", self.name) }).to_string(),
            None => {
                let content = json!({ "note": "the function may still run to its end" });
                return Ok(Output { content, ..Output::default() });
            }
        };
        let outside = self.traits.outside_text.then(|| format!("the function {}", self.name));
        Ok(Output { outside, ..talaria_plugins::output_of_text(text, cx) })
    }
}
