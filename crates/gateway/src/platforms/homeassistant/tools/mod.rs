//! The `ha_*` tools. Devices and their makers name and describe things, so what they read is outside text.

mod calling;
mod reach;
mod reading;

use std::sync::Arc;

use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use talaria_protocol::{
    Action, Effect, Output, Permissions, Tool, ToolCx, ToolError, ToolSchema, ToolSpec, parse_arguments,
};

use super::PLATFORM;
use super::client::{Client, names};
use crate::adapter::{Fault, FaultKind, Setup};

const NAME: &str = "Home Assistant";

struct Home {
    client: Client,
    /// The owner's word on what else opens a door.
    guarded: Vec<String>,
}

type Prepared = Result<Box<dyn Action>, ToolError>;

/// None unless there is a token. It touches no network.
pub fn tools(setup: &Setup<'_>) -> Result<Vec<Arc<dyn Tool>>, String> {
    let Some(client) = Client::read(setup)? else { return Ok(Vec::new()) };
    let home = Arc::new(Home { client, guarded: names(setup, "guarded_entities", "switch.gate")? });
    Ok(vec![
        tool("ha_list_entities", &home, reading::entities),
        tool("ha_get_state", &home, reading::state),
        tool("ha_list_services", &home, reading::services),
        tool("ha_call_service", &home, calling::prepare),
    ])
}

struct HomeTool<Arguments> {
    spec: ToolSpec,
    home: Arc<Home>,
    prepare: fn(Arc<Home>, Arguments) -> Prepared,
}

fn tool<Arguments: DeserializeOwned + JsonSchema + 'static>(
    name: &str,
    home: &Arc<Home>,
    prepare: fn(Arc<Home>, Arguments) -> Prepared,
) -> Arc<dyn Tool> {
    let spec =
        ToolSpec { schema: ToolSchema::of::<Arguments>(name), toolset: PLATFORM.id.to_owned(), core: false };
    Arc::new(HomeTool { spec, home: home.clone(), prepare })
}

impl<Arguments: DeserializeOwned> Tool for HomeTool<Arguments> {
    fn spec(&self) -> &ToolSpec {
        &self.spec
    }

    fn prepare(&self, arguments: Value, _cx: &ToolCx) -> Prepared {
        (self.prepare)(self.home.clone(), parse_arguments(arguments)?)
    }
}

fn using(changes: bool, reaches_out: bool) -> Effect {
    Effect::Use { service: NAME.to_owned(), changes, reaches_out, level: Permissions::Write }
}

fn failure(fault: Fault) -> ToolError {
    ToolError { transient: fault.kind == FaultKind::Passing, message: fault.message }
}

/// Models leave a parameter out by giving it empty.
fn given(text: Option<String>) -> Option<String> {
    text.map(|text| text.trim().to_lowercase()).filter(|text| !text.is_empty())
}

fn from_outside(content: Value, detail: String) -> Output {
    Output { content, detail, outside: Some(NAME.to_owned()), ..Output::default() }
}

/// As many of `items` as the model can take, under `key`. `cure` says how to see the rest.
fn listing(key: &str, mut items: Vec<Value>, cure: &str, cx: &ToolCx) -> Output {
    let (count, mut room) = (items.len(), cx.output_limit.saturating_sub(300));
    items.retain(|item| room.checked_sub(item.to_string().len() + 1).map(|rest| room = rest).is_some());
    let mut content = json!({ "count": count, key: items });
    if items.len() < count {
        content["note"] = format!("{} are left out; {cure}", count - items.len()).into();
    }
    from_outside(content, format!("{count} {key}"))
}
