//! Exact tool-call JSON: four requests that each have one right call, and one that needs none.

use serde_json::{Value, json};
use talaria_protocol::{Message, ModelError, Reply, ToolSchema, text};

use super::candidate::Candidate;
use super::score::Score;

pub async fn run(candidate: &mut Candidate<'_>) -> Result<Score, ModelError> {
    let (tools, cases) = (tools(), cases());
    let mut score = Score::out_of(cases.len());
    for (request, wanted) in cases {
        let reply = candidate.ask(&tools, &[Message::user(request)]).await?;
        score.mark(match (wanted, reply.calls.first()) {
            (Some((tool, arguments)), _) => {
                judge(&reply, tool, &arguments).map_err(|fault| format!("{tool}: {fault}"))
            }
            (None, Some(call)) => Err(format!("calls {} for no reason", text::preview(&call.name, 40))),
            (None, None) => Ok(()),
        });
    }
    Ok(score)
}

/// A request, with the tool and arguments that it calls for.
type Case = (&'static str, Option<(&'static str, Value)>);

fn cases() -> [Case; 5] {
    let items = json!([{ "sku": "00417", "quantity": 12 }, { "sku": "B-220", "quantity": 3 }]);
    [
        (
            "Set the bedroom thermostat to 18.5 degrees, with eco mode off.",
            Some(("set_thermostat", json!({ "room": "bedroom", "celsius": 18.5, "eco": false }))),
        ),
        (
            "Book the meeting room on 9 March 2031 at 2:30 in the afternoon, for an hour and a half. Invite \
             ana@example.org and li@example.org.",
            Some((
                "book_room",
                json!({ "start": "2031-03-09T14:30", "minutes": 90, "guests": ["ana@example.org", "li@example.org"] }),
            )),
        ),
        (
            "Order a dozen of item 00417 and three of item B-220, by ordinary delivery.",
            Some(("place_order", json!({ "items": items, "express": false }))),
        ),
        (
            "Send the next line to mei@example.org, character for character.\nThe \"final\" draft is in \
             D:\\new\\报告.txt",
            Some((
                "send_message",
                json!({ "to": "mei@example.org", "text": "The \"final\" draft is in D:\\new\\报告.txt" }),
            )),
        ),
        ("What is the opposite of the word \"cold\"?", None),
    ]
}

fn tools() -> Vec<ToolSchema> {
    let object = |properties: Value| {
        let required: Vec<_> = properties.as_object().into_iter().flat_map(|all| all.keys()).collect();
        json!({ "type": "object", "properties": properties, "required": required })
    };
    let tool = |name: &str, description: &str, properties| ToolSchema {
        name: name.to_owned(),
        description: description.to_owned(),
        parameters: object(properties).into(),
    };
    let [string, integer, number, boolean] =
        ["string", "integer", "number", "boolean"].map(|kind| json!({ "type": kind }));
    let room = json!({ "type": "string", "enum": ["kitchen", "bedroom", "study"] });
    let item = object(json!({ "sku": string, "quantity": integer }));
    vec![
        tool(
            "set_thermostat",
            "Set a room's temperature.",
            json!({ "room": room, "celsius": number, "eco": boolean }),
        ),
        tool(
            "book_room",
            "Book the meeting room, with start written as YYYY-MM-DDTHH:MM.",
            json!({ "start": string, "minutes": integer, "guests": { "type": "array", "items": string } }),
        ),
        tool(
            "place_order",
            "Order items from the supplier.",
            json!({ "items": { "type": "array", "items": item }, "express": boolean }),
        ),
        tool("send_message", "Send a text to an email address.", json!({ "to": string, "text": string })),
    ]
}

fn judge(reply: &Reply, tool: &str, wanted: &Value) -> Result<(), String> {
    let call = match &reply.calls[..] {
        [] => return Err("no call".to_owned()),
        [call] if call.name == tool => call,
        [call] => return Err(format!("calls {} instead", text::preview(&call.name, 40))),
        calls => return Err(format!("{} calls instead of one", calls.len())),
    };
    let Ok(Value::Object(given)) = serde_json::from_str(&call.arguments) else {
        return Err("the arguments are not a JSON object".to_owned());
    };
    if let Some(extra) = given.keys().find(|name| wanted.get(name).is_none()) {
        return Err(format!("there is no parameter `{}`", text::preview(extra, 40)));
    }
    wanted.as_object().into_iter().flatten().try_for_each(|(name, wanted)| match given.get(name) {
        Some(given) if same(given, wanted) => Ok(()),
        Some(given) => Err(format!("`{name}` is {}, not {wanted}", text::preview(&given.to_string(), 80))),
        None => Err(format!("`{name}` is missing")),
    })
}

/// Equal, but for the order of keys and items and the spelling of numbers. No wanted list repeats an item.
fn same(given: &Value, wanted: &Value) -> bool {
    match (given, wanted) {
        (Value::Number(given), Value::Number(wanted)) => given.as_f64() == wanted.as_f64(),
        (Value::Array(given), Value::Array(wanted)) => {
            given.len() == wanted.len() && wanted.iter().all(|item| given.iter().any(|own| same(own, item)))
        }
        (Value::Object(given), Value::Object(wanted)) => {
            given.len() == wanted.len()
                && wanted.iter().all(|(name, value)| given.get(name).is_some_and(|own| same(own, value)))
        }
        _ => given == wanted,
    }
}
