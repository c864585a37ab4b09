//! A live conversation over the link: streaming, steering, questions and slash commands.

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::Duration;

use async_trait::async_trait;
use serde_json::{Value, json};
use talaria_protocol::{
    Action, Answer, Effect, Event, EventKind, Op, Output, Question, Tool, ToolCx, ToolError, ToolSchema,
    ToolSpec,
};
use talaria_testkit::{call, calls, fail, say, stream, unfinished};

use crate::prompt::assert_each_extends_the_last;
use crate::rig::{Client, Rig};
use crate::world::{World, has};

async fn question(client: &mut Client) -> (String, Question) {
    client
        .until(|kind| {
            if let EventKind::Asked { call, question } = kind {
                Some((call.clone(), question.clone()))
            } else {
                None
            }
        })
        .await
}

#[tokio::test]
async fn k05_thinking_is_never_shown_as_text_however_it_is_cut() {
    let cases = [
        ("<think>weigh it</think>Yes.", "Yes."),
        ("\n<think>a < b </thi 雨</think>\n\n<thinking>more</thinking>是。", "是。"),
        ("a <thead> tag", "a <thead> tag"),
        ("<thead> opens a table's head", "<thead> opens a table's head"),
        ("Use `<think>` tags", "Use `<think>` tags"),
        ("<thin", "<thin"),
    ];
    let mut random = fastrand::Rng::with_seed(5);
    let mut cut = |text: &str| {
        let mut chars = text.chars().peekable();
        std::iter::from_fn(|| {
            chars
                .peek()
                .is_some()
                .then(|| json!({ "content": chars.by_ref().take(random.usize(1..6)).collect::<String>() }))
        })
        .collect::<Vec<_>>()
    };
    let cases = cases.repeat(8);
    let world = World::new(cases.iter().map(|(raw, _)| stream(&cut(raw), "stop")));
    let mut client = Rig::new(&world).ready().await;
    for (_, visible) in cases {
        client.seen.clear();
        assert_eq!(client.enter("Well?").await, visible);
        let deltas = client.seen.iter().filter_map(|event| {
            if let EventKind::TextDelta { text } = &event.kind { Some(text.as_str()) } else { None }
        });
        assert_eq!(deltas.collect::<String>(), visible);
    }
    assert!(!world.model.last_request().body.contains("weigh it"));
}

#[tokio::test]
async fn k15_midnight_changes_nothing_that_was_sent() {
    let world = World::new([say("Good night."), say("Good morning.")]);
    let rig = Rig::new(&world);
    let now = Arc::clone(&rig.now);
    let mut client = rig.ready().await;
    for time in ["2027-01-08T23:59:00Z", "2027-01-09T00:01:00Z"] {
        *now.lock().unwrap() = time.parse().unwrap();
        client.enter("Hello").await;
    }
    assert_each_extends_the_last(&world.model.requests());
    let request = world.model.last_request();
    assert_eq!(
        request.texts("user"),
        ["Hello\n\n[Fri 2027-01-08 23:59 +00:00]", "Hello\n\n[Sat 2027-01-09 00:01 +00:00]"]
    );
    assert_eq!(request.body.matches("2027").count(), 2);
}

#[tokio::test]
async fn typing_steers_the_running_turn_at_its_next_step() {
    let world = World::new([
        call("terminal", json!({ "command": "until [ -e go ]; do sleep 0.05; done" })),
        say("In French, then."),
    ]);
    let mut client = Rig::new(&world).ready().await;
    client.type_in("Write a poem");
    client.until(|kind| matches!(kind, EventKind::ToolStarted { .. }).then_some(())).await;
    client.type_in("in French");
    client.until(|kind| matches!(kind, EventKind::Input { steering: true, .. }).then_some(())).await;
    client.type_in("/new");
    client.type_in("/status");
    world.write("go", "");
    has(client.until_idle().await, &["a turn is running", "the last unfinished", "In French, then."]);
    let request = world.model.last_request();
    assert_eq!(
        request.messages().iter().map(|message| &message["role"]).collect::<Vec<_>>(),
        ["system", "user", "assistant", "tool", "user"]
    );
    assert_each_extends_the_last(&world.model.requests());
}

#[tokio::test]
async fn an_interrupt_stops_the_turn_and_keeps_the_session() {
    let queued = calls(&[
        ("a", "terminal", json!({ "command": "echo begun; sleep 300 | cat; cd ." })),
        ("b", "write_file", json!({ "path": "late", "content": "" })),
    ]);
    let world =
        World::new([unfinished(&[json!({ "content": "Let me" })]).then_stall(), queued, say("Here.")]);
    let mut client = Rig::new(&world).ready().await;
    client.type_in("one");
    client.until(|kind| matches!(kind, EventKind::TextDelta { .. }).then_some(())).await;
    client.send(Op::Interrupt);
    assert_eq!(client.until_idle().await, "interrupted");

    client.type_in("two");
    client.until(|kind| matches!(kind, EventKind::ToolOutput { .. }).then_some(())).await;
    assert_eq!(client.enter("/stop").await, "interrupted");
    assert_eq!(client.enter("three").await, "Here.");
    has(&world.results()[0], &["begun", "interrupted"]);
    has(&world.results()[1], &["before this call ran"]);
    assert!(!world.workspace.join("late").exists());
    assert_eq!(world.model.last_request().texts("user").len(), 3);
}

#[tokio::test]
async fn an_approval_covers_exactly_what_was_shown() {
    let remove = |name: &str| call("terminal", json!({ "command": format!("rm -rf {name}") }));
    let world = World::new([
        remove("a"),
        remove("b"),
        remove("b"),
        remove("b"),
        remove("c"),
        call("clarify", json!({ "question": "Tea?", "choices": ["yes", "no"] })),
        say("Done."),
    ]);
    ["a/x", "b/x", "c/x"].iter().for_each(|name| world.write(name, ""));
    let mut client = Rig::new(&world).ready().await;
    client.type_in("Clean up");
    // The third `rm -rf b` does not ask.
    for (name, answer) in [
        ("a", Answer::Deny),
        ("b", Answer::Once),
        ("b", Answer::Session),
        ("c", Answer::Text { text: "keep c".into() }),
    ] {
        let (call, asked) = question(&mut client).await;
        assert!(matches!(asked, Question::Approval { action, .. } if action == format!("rm -rf {name}")));
        client.send(Op::Answer { call: "some other call".into(), answer: Answer::Once });
        client.send(Op::Answer { call, answer });
    }
    let (call, asked) = question(&mut client).await;
    assert_eq!(asked, Question::Clarify { text: "Tea?".into(), choices: vec!["yes".into(), "no".into()] });
    client.send(Op::Answer { call, answer: Answer::Text { text: "乌龙".into() } });
    assert_eq!(client.until_idle().await, "Done.");
    assert_eq!(["a", "b", "c"].map(|name| world.workspace.join(name).exists()), [true, false, true]);
    has(json!(world.results()), &["the user refused", "keep c", "乌龙"]);
}

#[tokio::test]
async fn a_background_command_that_ends_wakes_the_model() {
    let command = json!({ "command": "until [ -e go ]; do sleep 0.05; done; echo built", "background": true, "notify_on_complete": true });
    let world = World::new([call("terminal", command), say("Started."), say("It is built.")]);
    let mut client = Rig::new(&world).ready().await;
    assert_eq!(client.enter("Build").await, "Started.");
    world.write("go", "");
    assert_eq!(client.until_idle().await, "It is built.");
    has(world.model.last_request().texts("user")[1], &["built"]);
}

#[tokio::test]
async fn slash_commands() {
    let world =
        World::new([say("First try."), fail(400, "broken"), say("Third try."), say("Fresh."), say("Back.")]);
    let mut client = Rig::new(&world).ready().await;
    has(
        client.enter("/help").await,
        &["/new", "/retry", "/resume", "/title", "/model", "/tools", "/usage", "/status", "/stop", "/help"],
    );
    has(client.enter("/retry").await, &["nothing to retry"]);
    has(client.enter("/stauts").await, &["did you mean /status"]);
    client.enter("/title 税务 | *2026*").await;
    client.enter("Do my taxes").await;
    has(client.enter("/retry").await, &["broken"]);
    has(client.enter("/model big --provider nope").await, &["no provider `nope`"]);
    has(client.enter("/MODEL big").await, &["big"]);
    assert_eq!(client.enter("/retry").await, "Third try.");
    let retried = world.model.last_request();
    assert_eq!((retried.messages().len(), &retried.json["model"]), (2, &json!("big")));
    has(
        client.enter("/usage").await,
        &[
            "| Last turn | 1 | 100 | 40 (40%) | 10 | unknown |",
            "| Session | 2 | 200 | 80 (40%) | 20 | unknown |",
            "big (custom)",
        ],
    );
    has(client.enter("/tools").await, &["| terminal | terminal | always |", "| todo | todo | on demand |"]);

    client.enter("/new").await;
    client.enter("Something else").await;
    assert_eq!(world.model.last_request().messages().len(), 2);
    has(client.enter("/title 税务 | *2026*").await, &["another session"]);
    has(client.enter("/resume").await, &["Something else", r"税务 \| \*2026\*"]);
    has(client.enter("/resume nowhere").await, &["no session `nowhere`"]);
    client.enter("/resume 税务 | *2026*").await;
    assert_eq!(client.enter("Go on").await, "Back.");
    assert_eq!(world.model.last_request().texts("assistant"), ["Third try."]);
    assert_eq!(world.model.last_request().json["model"], "big");
}

#[tokio::test]
async fn a_client_gets_the_events_after_its_last_and_ignores_those_it_does_not_know() {
    let world = World::new([say("One."), say("Two.")]);
    let mut client = Rig::new(&world).ready().await;
    client.enter("first").await;
    let last_seen = client.seen.last().unwrap().seq;
    client.enter("second").await;
    client.close().await;

    let mut rig = Rig::resuming(&world);
    rig.door.replay_after = last_seen;
    let seen = rig.ready().await.seen;
    assert!(matches!(seen[0].kind, EventKind::Hello { version: 1, .. }));
    let replayed: Vec<Value> = seen.iter().filter(|event| event.replayed).map(|event| json!(event)).collect();
    assert_eq!(replayed.iter().map(|event| &event["type"]).collect::<Vec<_>>(), ["input", "reply", "ended"]);
    assert_eq!(replayed[1]["text"], "Two.");
    let newer: Event =
        serde_json::from_value(json!({ "seq": 9, "replayed": false, "type": "hologram", "depth": 3 }))
            .unwrap();
    assert_eq!(newer.kind, EventKind::Unknown);
}

/// A tool that hangs on its first run and answers on later ones. It only reads, unless told to write.
#[derive(Clone)]
struct Flaky {
    spec: ToolSpec,
    runs: Arc<AtomicU32>,
    arguments: Value,
}

impl Flaky {
    fn named(name: &str, description: &str) -> Self {
        let schema = ToolSchema {
            name: name.into(),
            description: description.into(),
            parameters: json!({ "type": "object", "properties": {} }).into(),
        };
        Self {
            spec: ToolSpec { schema, toolset: "extra".into(), core: false },
            runs: Arc::default(),
            arguments: Value::Null,
        }
    }
}

impl Tool for Flaky {
    fn spec(&self) -> &ToolSpec {
        &self.spec
    }

    fn prepare(&self, arguments: Value, _: &ToolCx) -> Result<Box<dyn Action>, ToolError> {
        Ok(Box::new(Self { arguments, ..self.clone() }))
    }
}

#[async_trait]
impl Action for Flaky {
    fn effects(&self) -> Vec<Effect> {
        vec![if self.arguments["write"] == true {
            Effect::Write { path: "/x".into() }
        } else {
            Effect::Read { path: "/x".into() }
        }]
    }

    fn summary(&self) -> String {
        String::new()
    }

    async fn run(&self, cx: &ToolCx) -> Result<Output, ToolError> {
        if self.runs.fetch_add(1, Ordering::SeqCst) == 0 {
            tokio::time::timeout(Duration::from_secs(60), cx.stop.cancelled()).await.unwrap();
        }
        Ok(Output { content: json!({ "done": true }), ..Output::default() })
    }
}

#[tokio::test]
async fn a_call_that_times_out_is_tried_again_only_if_that_is_safe() {
    for (write, runs) in [(false, 2), (true, 1)] {
        let world = World::new([call("flaky", json!({ "write": write })), say("Done.")]);
        let (mut rig, tool) = (Rig::new(&world), Flaky::named("flaky", ""));
        rig.agent.settings.tool_timeout = 1.try_into().unwrap();
        rig.agent.toolsets.tools.push(Arc::new(tool.clone()));
        rig.ready().await.enter("Go").await;
        assert_eq!(tool.runs.load(Ordering::SeqCst), runs);
        assert_eq!(world.results()[0].to_string().contains("timed out after 1 s"), write);
    }
}

#[tokio::test]
async fn k13_a_hundred_more_tools_stay_out_of_the_prompt_and_are_found() {
    let world = World::new([call("tool_search", json!({ "query": "weather forecast" })), say("Found.")]);
    let mut rig = Rig::new(&world);
    for number in 0..100 {
        let about = if number == 73 { "Gives the weather." } else { "Does something else." };
        rig.agent
            .toolsets
            .tools
            .push(Arc::new(Flaky::named(&format!("mcp__big__tool_{number}"), &about.repeat(20))));
    }
    rig.ready().await.enter("hi").await;
    assert!(world.model.requests()[0].body.len() <= 10_000);
    assert_eq!(world.results()[0]["tools"][0]["name"], "mcp__big__tool_73");
}
