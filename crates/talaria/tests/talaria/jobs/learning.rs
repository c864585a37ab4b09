//! `talaria workflow learn`, on runs that the scripted agent has really made.

use serde_json::json;
use talaria_testkit::{Received, Response, call, say};

use super::Desk;
use crate::world::{World, has};

/// The file, customer, item and amount of each order, the customer's name, and the sum.
type Order = (&'static str, &'static str, &'static str, u32, &'static str, u32);
const ORDERS: [Order; 4] = [
    ("north", "ada", "tea", 3, "Ada Lovelace", 12),
    ("south", "bo", "rice", 2, "Bo Yang", 14),
    ("west", "cy", "salt", 9, "Cy Twombly", 18),
    ("east", "di", "rice", 5, "Di Lampedusa", 35),
];

const INVOICE: &str = r#"name: invoice
description: Writes the invoice for an order.
inputs: {script: {type: string}}
steps:
  - {id: order, tool: read_file, args: {path: "orders/{{ inputs.script }}"}}
  - {id: words, value: "{{ order.text.split() }}"}
  - {id: price, tool: terminal, args: {command: "grep {{ words[1] }} prices"}}
  - {id: customer, tool: read_file, args: {path: "customers/{{ words[0] }}"}}
  - {id: total, value: "{{ (words[2] | int) * (price.output.split()[1] | int) }}"}
  - id: bill
    tool: write_file
    args: {path: "invoices/{{ inputs.script }}", content: "{{ customer.text | trim }}: {{ total }}"}
  - {id: book, needs: [bill], tool: terminal, args: {command: "echo {{ total }} >> ledger"}}
  - {id: count, needs: [book], tool: terminal, args: {command: "wc -l ledger"}}
output: "{{ customer.text | trim }} owes {{ total }}."
"#;

fn agent((order, customer, item, _, name, sum): Order) -> [Response; 7] {
    let sh = |command: String| call("terminal", json!({ "command": command }));
    [
        call("read_file", json!({ "path": format!("orders/{order}") })),
        sh(format!("grep '{item}' prices")),
        call("read_file", json!({ "path": format!("./customers/{customer}") })),
        call(
            "write_file",
            json!({ "path": format!("invoices/{order}"), "content": format!("{name}: {sum}") }),
        ),
        sh(format!("echo {sum} >> ledger")),
        sh("wc -l ledger".to_owned()),
        say(&format!("{name} owes {sum}.")),
    ]
}

fn propose(file: &str) -> Response {
    say(&format!("Here it is.\n```yaml\n{file}```"))
}

/// A job whose agent has done the first `runs` orders. The model then gives `proposals`.
fn shop(runs: usize, proposals: impl IntoIterator<Item = Response>) -> Desk {
    let desk = Desk::new(ORDERS.into_iter().take(runs).flat_map(agent).chain(proposals), "");
    desk.write_home("workspace/prices", "tea 4\nrice 7\nsalt 2\n");
    for (order, customer, item, amount, name, _) in ORDERS {
        desk.write_home(&format!("workspace/orders/{order}"), format!("{customer} {item} {amount}\n"));
        desk.write_home(&format!("workspace/customers/{customer}"), format!("{name}\n"));
    }
    desk.write_home("scripts/next.sh", "cat next");
    desk.create(&["Write the invoice for the order", "--script", "next.sh"]);
    (0..runs).for_each(|at| drop(order(&desk, at)));
    desk
}

fn order(desk: &Desk, at: usize) -> String {
    desk.write_home("scripts/next", ORDERS[at].0);
    desk.cron(&["run", "job"]).ok().to_owned()
}

fn posts(world: &World) -> Vec<Received> {
    world.model.requests().into_iter().filter(|request| request.method == "POST").collect()
}

#[test]
fn a_job_of_six_calls_becomes_a_workflow_that_needs_no_model() {
    let wrong = INVOICE.replace(">> ledger", "> ledger");
    let desk = shop(3, [propose(&wrong), propose(INVOICE)]);
    let status = desk.run(&["status"]);
    has(status.ok(), &["save up to 770 tokens a run", "talaria workflow learn"]);

    let learnt = desk.run(&["workflow", "learn", "job", "--yes", "--switch"]);
    assert_eq!((learnt.ok(), desk.read_home("workflows/invoice.yaml").as_str()), (INVOICE, INVOICE));
    has(
        &learnt.stderr,
        &["rejected", "`book` made a call", "18 in 3 runs, of which 1 withheld", "outside text"],
    );
    has(&desk.model.last_request().body, &["echo 12 > ledger", "Ada Lovelace", "Bo Yang"]);
    assert_eq!(desk.read_home("workspace/ledger"), "12\n14\n18\n");

    let before = desk.model.requests().len();
    assert_eq!(order(&desk, 3), "Di Lampedusa owes 35.\n");
    assert_eq!(desk.read_home("workspace/invoices/east"), "Di Lampedusa: 35");
    assert_eq!(desk.read_home("workspace/ledger"), "12\n14\n18\n35\n");
    assert_eq!(desk.model.requests().len(), before);
}

#[test]
fn constants_cannot_pass_for_logic() {
    let copied = INVOICE.replace("(price.output.split()[1] | int) }}\"}", "4 }}\", needs: [price]}");
    let desk = shop(2, (0..4).map(|_| propose(&copied)));
    let learnt = desk.run(&["workflow", "learn", "job", "--yes"]);
    learnt.fails_with(&["withheld from you", "none of 4 proposals"]);
    assert!(learnt.stdout.is_empty() && desk.read_home("workflows/invoice.yaml").is_empty());
    for request in &posts(&desk)[14..] {
        assert!(
            request.body.contains("Ada")
                && !request.body.contains("Bo Yang")
                && !request.body.contains("south")
        );
    }
    assert!(!desk.run(&["status"]).ok().contains("workflow learn"));
}

#[test]
fn the_offer_is_made_once_and_nothing_is_saved_unasked() {
    let desk = shop(4, [propose(INVOICE)]);
    assert_eq!(desk.run(&["status"]).ok().matches("talaria workflow learn").count(), 1);
    let learnt = desk.run(&["workflow", "learn", "job"]);
    learnt.fails_with(&["nothing was saved", "--yes"]);
    assert_eq!((learnt.stdout.as_str(), desk.read_home("workflows/invoice.yaml").as_str()), (INVOICE, ""));
}

#[test]
fn the_dashboards_inbox_takes_an_offer_to_a_workflow_that_the_job_runs() {
    let desk = shop(3, [propose(INVOICE), propose(&INVOICE.replace("name: invoice", "name: second"))]);
    crate::dashboard::play(&desk, "inbox-workflows");
    assert_eq!(
        [desk.read_home("workflows/invoice.yaml"), desk.read_home("workflows/second.yaml")],
        [INVOICE, ""]
    );
    let before = desk.model.requests().len();
    assert_eq!(order(&desk, 3), "Di Lampedusa owes 35.\n");
    assert_eq!(desk.model.requests().len(), before);
}

#[test]
fn sessions_are_learnt_with_their_inputs_and_one_step_of_prose() {
    let file = r#"name: gist
description: Sums up a note.
inputs: {topic: {type: string, description: The note's name}}
steps:
  - {id: note, tool: terminal, args: {command: "cat {{ inputs.topic }}", workdir: notes}}
  - {id: gist, model: {prompt: "Sum up: {{ note.output }}"}}
output: "{{ gist.text }}"
"#;
    let sh = |command: &str| call("terminal", json!({ "command": command }));
    let world = World::new([
        sh("cd notes"),
        sh("cat cats"),
        say("Cats nap."),
        sh("cd notes"),
        sh("cat \"big dogs\""),
        say("Dogs bark."),
        say(&format!("```yaml\n{file}```\n```json\n[{{\"topic\": \"cats\"}}]\n```")),
        say("{\"topic\": \"big dogs\"}"),
        say("Owls hoot."),
    ]);
    ["cats", "big dogs", "owls"]
        .iter()
        .for_each(|note| world.write(&format!("notes/{note}"), format!("All about {note}")));
    let session = |request| {
        world.run(&["-z", request, "--output", "json"]).json()["session_id"].as_str().unwrap().to_owned()
    };
    let (first, second) = (session("Sum up cats"), session("Sum up big dogs"));
    has(&world.run(&["workflow", "learn", &first, &second, "--yes"]).stderr, &["Saved", "write prose"]);
    assert!(!world.model.last_request().body.contains("cat \\"));
    assert_eq!(world.run(&["workflow", "run", "gist", "--input", "topic=owls"]).ok(), "Owls hoot.\n");
    has(world.model.last_request().body, &["All about owls"]);
    world.run(&["workflow", "learn", "nothing"]).fails_with(&["no job is called `nothing`"]);
}
