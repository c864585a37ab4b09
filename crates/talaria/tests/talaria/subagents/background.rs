//! Subagents that report later.

use serde_json::{Value, json};
use talaria_protocol::EndReason;
use talaria_testkit::eventually;

use super::{Gates, gated, is_childs, plan, requests_of_children, sh, world};
use crate::gateway::{Bot, OWNER};
use crate::rig::{Client, Rig};
use crate::world::{Ran, World, has};

/// Starts a child in the background, and answers at once.
fn start<const N: usize>(steps: [Value; N]) -> String {
    plan([json!(["delegate_task", { "goal": plan(steps), "background": true }]), json!("It has started.")])
}

fn reports(world: &World) -> usize {
    let parents = world.model.requests().into_iter().rfind(|request| !is_childs(request)).unwrap();
    parents.texts("user").iter().filter(|text| text.starts_with("[The subagent")).count()
}

async fn connect(world: &World) -> Client {
    let mut rig = Rig::new(world);
    rig.door.resume = talaria_core::latest_attended(&*rig.agent.journal, None, 1).unwrap().pop();
    rig.agent.toolsets.tools.push(talaria_core::delegate_tool());
    rig.ready().await
}

async fn arrival(gates: &Gates, name: &'static str) {
    let gates = gates.clone();
    tokio::task::spawn_blocking(move || gates.await_arrival(name)).await.unwrap();
}

#[test]
fn a_one_shot_run_waits_for_the_report_even_across_a_kill() {
    for is_killed in [false, true] {
        let (world, gates) = world("");
        let mut run = world.spawn(&["-z", &start([sh("echo once >> ledger"), gated("work", "found it")])]);
        gates.await_arrival("work");
        eventually("the parent has answered", || {
            world.read_home("logs/events.jsonl").contains(r#""output_summary":"It has started.""#)
        });
        if is_killed {
            run.kill().unwrap();
            run.wait().unwrap();
            run = world.spawn(&["chat", "-c"]);
        }
        gates.open("work");

        has(Ran::of(run).ok(), &["heard: [The subagent", "found it"]);
        assert_eq!((world.read("ledger").as_str(), reports(&world)), ("once\n", 1));
    }
}

#[tokio::test]
async fn the_conversation_goes_on_meanwhile_and_leaving_only_puts_the_child_off() {
    let (world, gates) = world("");
    let mut client = connect(&world).await;
    has(client.enter(&start([json!(["todo", {}]), gated("work", "found it")])).await, &["It has started."]);
    arrival(&gates, "work").await;
    has(client.enter(&plan([json!("Still here.")])).await, &["Still here."]);
    has(client.enter("/status").await, &["Subagent: do"]);
    client.close().await;

    gates.open("work");
    has(world.run(&["chat", "-c"]).ok(), &["heard: [The subagent", "found it"]);
    let mut client = connect(&world).await;
    assert!(!client.enter("/status").await.contains("Subagent:"));
    client.enter(&plan([json!("Again.")])).await;
    assert_eq!(reports(&world), 1);
}

#[tokio::test]
async fn stop_new_and_undo_end_it_for_good() {
    for command in ["/stop", "/new", "/undo yes"] {
        let (world, gates) = world("");
        let mut client = connect(&world).await;
        let write = |name: &str| json!(["write_file", { "path": name, "content": "x" }]);
        client.enter(&start([write("early"), gated("work", write("late"))])).await;
        arrival(&gates, "work").await;
        client.enter(command).await;
        client.close().await;
        gates.open("work");

        let mut client = connect(&world).await;
        assert!(!client.enter("/status").await.contains("Subagent:"), "{command}");
        client.type_in(&plan([json!("Hello.")]));
        assert_eq!(client.ending().await, EndReason::Answered);
        let is_undone = command == "/undo yes";
        assert_eq!(world.model.last_request().body.contains("The user stopped the subagent"), !is_undone);
        assert_eq!((world.read("early").is_empty(), world.read("late").is_empty()), (is_undone, true));
        assert_eq!(requests_of_children(&world).len(), 2, "{command}");
    }
}

#[test]
fn the_daemon_takes_it_up_unasked_and_parks_its_question_in_the_chat() {
    for is_killed in [false, true] {
        let gates = Gates::default();
        let bot = Bot::with(gates.model(), "review: {enabled: false}");
        bot.world.write_home("workspace/old/file", "");
        let daemon = bot.start();
        bot.exchange(
            &start([sh("echo once >> ledger"), gated("work", sh("rm -rf old")), json!("all tidy")]),
            "It has started.",
        );
        gates.await_arrival("work");
        if is_killed {
            drop(daemon);
        } else {
            daemon.terminate();
            assert_eq!(daemon.exit_code(), Some(0));
        }
        gates.open("work");

        let _daemon = bot.start();
        let question = bot.telegram.wait_until("the question", |sent| !sent.buttons.is_empty());
        bot.telegram.press(OWNER, &question, "Approve");
        bot.telegram.wait_for("has finished");
        assert!(!bot.world.home.join("workspace/old").exists());
        assert_eq!(
            (bot.world.read_home("workspace/ledger").as_str(), bot.count("has finished")),
            ("once\n", 1)
        );

        bot.exchange(&start([gated("never", "late")]), "It has started.");
        bot.exchange("/stop", "Stopped");
        assert!(!bot.exchange("/status", "Folder").contains("Subagent:"));
    }
}
