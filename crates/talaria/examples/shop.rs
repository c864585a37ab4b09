//! A shop assistant with two tools of its own. Each argument is a message in one conversation.
//!
//! `cargo run --example shop -- "How many lamps are left?" "Order three more."`

use std::collections::HashMap;
use std::process::ExitCode;
use std::sync::{Arc, Mutex, OnceLock};
use std::time::Duration;

use serde::Deserialize;
use serde_json::json;
use talaria::{Agent, Decision, Error, ErrorKind, Event, Interrupter, Tool};

const LONGEST_REPLY: usize = 2000;
const PATIENCE: Duration = Duration::from_secs(300);

static INTERRUPTER: OnceLock<Interrupter> = OnceLock::new();

#[derive(Deserialize)]
struct Item {
    name: String,
}

#[derive(Deserialize)]
struct Order {
    name: String,
    count: u32,
}

fn main() -> ExitCode {
    talaria::init();
    match converse() {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error ({:?}): {error}", error.kind());
            ExitCode::FAILURE
        }
    }
}

fn converse() -> Result<(), Error> {
    let mut builder = Agent::builder().instructions("You look after a small shop.").toolsets(&["terminal"]);
    if let Ok(session) = std::env::var("SHOP_SESSION") {
        builder = builder.resume(session);
    }
    let [count, order] = tools();
    let mut agent = builder
        .tool(count)
        .tool(order)
        .on_approval(|asked| {
            eprintln!("{} {} {}. Allow it? [y/N/stop]", asked.tool, asked.action, asked.reason);
            match std::io::stdin().lines().next() {
                Some(Ok(line)) if line.trim() == "y" => Decision::Once,
                Some(Ok(line)) if line.trim() == "stop" => {
                    INTERRUPTER.get().into_iter().for_each(Interrupter::interrupt);
                    Decision::Deny
                }
                _ => Decision::Deny,
            }
        })
        .build()?;
    INTERRUPTER.get_or_init(|| agent.interrupter());
    eprintln!("session {}", agent.session_id());

    for message in std::env::args().skip(1) {
        match show(&mut agent, &message) {
            // The session outlasts a turn that fails.
            Err(error) if error.kind() == ErrorKind::Failed => eprintln!("no answer: {error}"),
            Err(error) if error.kind() == ErrorKind::Interrupted => eprintln!("stopped as you asked"),
            outcome => outcome?,
        }
    }
    println!("In short: {}", sum_up(agent));
    Ok(())
}

/// The async calls work on any runtime. To drop the future, as a timeout does, interrupts the turn.
#[tokio::main]
async fn sum_up(mut agent: Agent) -> String {
    let asked = async move { agent.ask_async("Sum that up in one line.").await };
    match tokio::time::timeout(PATIENCE, asked).await {
        Ok(Ok(answer)) => answer.text,
        Ok(Err(error)) => format!("no answer: {error}"),
        Err(_) => "no answer in time".to_owned(),
    }
}

fn show(agent: &mut Agent, message: &str) -> Result<(), Error> {
    let mut shown = 0;
    for event in agent.stream(message) {
        match event? {
            // To leave the stream interrupts the turn.
            Event::Text(text) if shown + text.len() > LONGEST_REPLY => {
                println!("…");
                break;
            }
            Event::Text(text) => {
                shown += text.len();
                print!("{text}");
            }
            Event::ToolFinished { name, ok, .. } => {
                eprintln!("{name}: {}", if ok { "done" } else { "failed" })
            }
            Event::Warning(text) => eprintln!("warning: {text}"),
            Event::Done(_) => println!(),
            _ => {}
        }
    }
    Ok(())
}

fn tools() -> [Tool; 2] {
    let stock = Arc::new(Mutex::new(HashMap::from([("lamp".to_owned(), 4_u32)])));
    let seen = Arc::clone(&stock);
    let count = Tool::new(
        "count_stock",
        "Say how many of an item are in stock.",
        json!({ "type": "object", "properties": { "name": { "type": "string" } }, "required": ["name"] }),
        move |Item { name }| {
            let stock = seen.lock().map_err(|_| "the stock list is damaged")?;
            Ok(*stock.get(&name).ok_or("the shop has no such item")?)
        },
    );
    let order = Tool::new(
        "order_stock",
        "Order more of an item.",
        json!({
            "type": "object",
            "properties": { "name": { "type": "string" }, "count": { "type": "integer" } },
            "required": ["name", "count"],
        }),
        move |Order { name, count }| {
            let mut stock = stock.lock().map_err(|_| "the stock list is damaged")?;
            let held = stock.entry(name).or_default();
            *held = held.saturating_add(count);
            Ok(json!({ "in_stock": *held }))
        },
    );
    [count.read_only(), order.confirm()]
}
