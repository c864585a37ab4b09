//! Subagents that their parent waits for.

use serde_json::{Value, json};
use talaria_protocol::{Answer, EndReason, EventKind, Op};
use talaria_testkit::eventually;

use super::{Gates, delegate, gated, is_childs, plan, requests_of_children, sh, world};
use crate::gateway::{Bot, OWNER};
use crate::rig::Rig;
use crate::world::{Ran, has};

#[test]
fn children_work_side_by_side_in_fresh_contexts_and_count_as_their_parents_turn() {
    let (world, gates) = world("delegation: {model: helper, max_concurrent_children: 2}");
    let task = |name: &str| json!({ "goal": plan([gated(name, sh(&format!("echo {name} > {name}"))), json!(format!("{name} is done"))]) });
    let call =
        json!(["delegate_task", { "tasks": [task("a"), task("b"), task("c")], "context": "shared facts" }]);
    let run = world.spawn(&["chat", "-q", &format!("{} private words", plan([call])), "--output", "json"]);
    eventually("two are at work", || requests_of_children(&world).len() >= 2);
    assert_eq!(requests_of_children(&world).len(), 2);
    ["a", "b", "c"].iter().for_each(|gate| gates.open(gate));
    let ran = Ran::of(run);

    has(&ran.stderr, &["· agent", "· terminal echo c > c"]);
    let results = world.results()[0]["results"].clone();
    for (index, name) in ["a", "b", "c"].into_iter().enumerate() {
        assert_eq!(results[index]["status"], "completed");
        assert_eq!(results[index]["summary"], format!("{name} is done"));
        assert_eq!(world.read(name), format!("{name}\n"));
    }
    for request in requests_of_children(&world) {
        assert!(request.body.contains("shared facts") && !request.body.contains("private words"));
        assert_eq!(request.json["model"], "helper");
    }
    // Two requests of the parent's and two of each child's, counted once.
    assert_eq!(ran.json()["usage"]["input_tokens"], 800);
    let ledger = rusqlite::Connection::open(world.home.join("talaria.db")).unwrap();
    let charged = "SELECT count(*), sum(session = ?1) FROM charges";
    let parent = ran.json()["session_id"].as_str().unwrap().to_owned();
    assert_eq!(ledger.query_row(charged, [&parent], |row| Ok((row.get(0)?, row.get(1)?))), Ok((8, 8)));

    world.run(&["undo", "--yes"]).ok();
    assert_eq!(["a", "b", "c"].map(|name| world.read(name)), ["", "", ""]);
    let next = world.run(&["chat", "-c", "-q", &plan([json!("hi")]), "--output", "json"]);
    assert_eq!(next.json()["session_id"], parent);
    let listed = || world.run(&["sessions", "list", "--source", "subagent"]).ok().matches("sub_").count();
    assert_eq!(listed(), 3);
    world.run(&["sessions", "delete", &parent, "--yes"]).ok();
    assert_eq!(listed(), 0);
}

#[test]
fn a_child_ends_at_its_own_limits_and_at_its_parents_cap() {
    let busy = || plan(["echo 1", "echo 2", "echo 3", "echo 4", "echo 5"].map(sh));
    let (steps, _) = world("delegation: {max_iterations: 2}");
    has(steps.ask(&plan([delegate(busy())])), &["failed", "used its 2 steps"]);

    let (time, _) = world("delegation: {child_timeout_seconds: 1}");
    has(time.ask(&plan([delegate(plan([gated("never", "late")]))])), &["child_timeout_seconds"]);

    let (money, _) = world("budget: {tokens_per_turn: 300}");
    money.run(&["-z", &plan([delegate(busy())])]).fails_with(&["budget.tokens_per_turn"]);
    assert_eq!(money.model.requests().len(), 3);
}

#[test]
fn only_an_orchestrator_delegates_and_only_as_deep_as_the_config_allows() {
    let orchestrate = |goal: String| json!(["delegate_task", { "goal": goal, "role": "orchestrator" }]);
    let bottom = || plan([sh("echo deep >> reached")]);
    let (flat, _) = world("");
    has(flat.ask(&plan([orchestrate(plan([delegate(bottom())]))])), &["switched off"]);

    let (deep, _) = world("delegation: {max_spawn_depth: 2, max_concurrent_children: 1}");
    has(deep.ask(&plan([delegate(plan([delegate(bottom())]))])), &["switched off"]);
    has(deep.ask(&plan([orchestrate(plan([orchestrate(plan([delegate(bottom())]))]))])), &["switched off"]);
    deep.ask(&plan([orchestrate(plan([delegate(bottom())]))]));
    assert_eq!((flat.read("reached"), deep.read("reached")), (String::new(), "deep\n".to_owned()));
    deep.run(&["undo", "--yes"]).ok();
    assert_eq!(deep.read("reached"), "");
}

#[test]
fn bad_arguments_are_explained() {
    let (world, _) = world("");
    let check =
        |arguments: Value, words| has(world.ask(&plan([json!(["delegate_task", arguments])])), &[words]);
    check(json!({ "context": "x" }), "give a `goal`");
    check(json!({ "tasks": vec![json!({ "goal": "x" }); 21] }), "at most 20");
    check(json!({ "goal": "x", "toolsets": ["termnal"] }), "did you mean `terminal`");
    assert!(requests_of_children(&world).is_empty());
}

#[test]
fn after_a_kill_each_child_goes_on_from_where_it_was() {
    let (world, gates) = world("");
    let slow = json!({ "goal": plan([sh("echo slow >> ledger"), gated("slow", "slow is done")]) });
    let quick = json!({ "goal": plan([sh("echo quick >> other"), json!("quick is done")]) });
    let mut run = world.spawn(&["-z", &plan([json!(["delegate_task", { "tasks": [slow, quick] }])])]);
    gates.await_arrival("slow");
    eventually("the other has finished", || world.read_home("logs/events.jsonl").contains("terminate"));
    run.kill().unwrap();
    run.wait().unwrap();

    gates.open("slow");
    has(world.run(&["chat", "-c"]).ok(), &["slow is done", "quick is done"]);
    assert_eq!(world.read("ledger") + &world.read("other"), "slow\nquick\n");
}

#[test]
fn interrupting_the_parent_ends_its_childs_command() {
    let (world, _) = world("");
    let run = world.spawn(&["-z", &plan([delegate(plan([sh("touch started; sleep 600")]))])]);
    eventually("the command runs", || world.workspace.join("started").exists());
    let id = run.id().to_string();
    assert!(std::process::Command::new("kill").args(["-INT", &id]).status().unwrap().success());

    assert_eq!(Ran::of(run).code, Some(130));
    let child = world.run(&["sessions", "list", "--source", "subagent", "--json"]).json()[0]["id"].clone();
    has(world.run(&["sessions", "show", child.as_str().unwrap()]).ok(), &["the turn was stopped"]);
}

#[tokio::test]
async fn childrens_questions_come_to_the_parents_door_one_at_a_time() {
    let (world, _) = world("");
    let mut rig = Rig::new(&world);
    rig.agent.toolsets.tools.push(talaria_core::delegate_tool());
    let task = |question: &str| json!({ "goal": plan([json!(["clarify", { "question": question }])]) });
    let mut client = rig.ready().await;
    client.type_in(&plan([json!(["delegate_task", { "tasks": [task("Red?"), task("Blue?")] }])]));
    let mut open = Vec::new();
    for answer in ["first answer", "second answer"] {
        let asked = |kind: &EventKind| {
            if let EventKind::Asked { call, .. } = kind { Some(call.clone()) } else { None }
        };
        let call = client.until(asked).await;
        open.push(call.clone());
        client.send(Op::Answer { call, answer: Answer::Text { text: answer.to_owned() } });
    }
    assert_eq!(client.ending().await, EndReason::Answered);

    has(&world.results()[0], &["first answer", "second answer"]);
    let order = client.seen.iter().filter_map(|event| match &event.kind {
        EventKind::Asked { call, .. } | EventKind::Answered { call, .. } => Some(call),
        _ => None,
    });
    assert!(order.eq([&open[0], &open[0], &open[1], &open[1]]));
}

#[test]
fn a_childs_parked_question_is_answered_after_its_process_has_gone() {
    let (world, _) = world("");
    world.write("old/file", "");
    let mut run =
        world.spawn(&["-z", &plan([delegate(plan([sh("rm -rf old"), json!("removed")]))]), "--park", "600"]);
    let waiting = || world.run(&["approvals", "list", "--json"]).json()[0]["id"].as_str().map(str::to_owned);
    eventually("the question waits", || world.model.requests().len() == 2 && waiting().is_some());
    run.kill().unwrap();
    run.wait().unwrap();

    has(world.run(&["approvals", "approve", &waiting().unwrap()]).ok(), &["heard:", "removed"]);
    assert!(!world.workspace.join("old").exists() && !is_childs(&world.model.last_request()));
}

#[test]
fn a_chat_sees_progress_and_answers_a_childs_question_across_a_restart() {
    let gates = Gates::default();
    let bot = Bot::with(gates.model(), "review: {enabled: false}");
    bot.world.write_home("workspace/old/file", "");
    let daemon = bot.start();
    bot.telegram.say(
        OWNER,
        &plan([delegate(plan([sh("echo tidy"), gated("tidied", sh("rm -rf old")), json!("all tidy")]))]),
    );
    let board = bot.telegram.wait_for("step 1: terminal echo tidy");
    gates.open("tidied");
    let question = bot.telegram.wait_for("May terminal");
    daemon.terminate();
    assert_eq!(daemon.exit_code(), Some(0));

    let _daemon = bot.start();
    bot.telegram.press(OWNER, &question, "Approve");
    bot.telegram.wait_for("heard:");
    bot.telegram.wait_until("the outcome", |sent| sent.id == board.id && sent.text.contains("✓ all tidy"));
    assert!(!bot.world.home.join("workspace/old").exists());
    assert_eq!((bot.count("May terminal"), bot.count("Subagents:")), (1, 1));
}
