//! What a session can change of itself, and what its commands are told of it.

use serde_json::json;
use talaria_protocol::Trust;
use talaria_testkit::{Server, say};

use crate::gateway::{Bot, OWNER, obey};
use crate::rig::Rig;
use crate::tmux::Tmux;
use crate::world::{World, has};

#[test]
fn a_level_of_reasoning_stays_with_its_session_and_global_makes_a_default() {
    let bot = Bot::new("agent: {reasoning_effort: low}\ndelegation: {reasoning_effort: minimal}");
    let effort_for = |text: &str| {
        bot.exchange(text, &format!("re: {text}"));
        bot.request_for(text).json["reasoning_effort"].clone()
    };
    let setting = |key: &str| bot.world.run(&["config", "get", key]).ok().trim().to_owned();
    let daemon = bot.start();
    bot.exchange("/reasoning harder", "xhigh");
    bot.exchange("/reasoning show", "only in the terminal");
    bot.exchange("/reasoning HIGH", "Reasoning: high");
    bot.exchange("/model big", "Model: big");
    assert_eq!(effort_for("walrus"), "high");
    bot.exchange(r#"call delegate_task {"goal": "count boats", "background": false}"#, "result:");
    assert_eq!(bot.request_for("count boats").json["reasoning_effort"], "high");
    let of_child = |request: &talaria_testkit::Received| crate::gateway::asked(request) == "count boats";
    assert_eq!(
        bot.world.model.requests().into_iter().find(of_child).unwrap().json["reasoning_effort"],
        "minimal"
    );

    drop(daemon);
    let _daemon = bot.start();
    assert_eq!(effort_for("heron"), "high");
    bot.exchange("/reasoning reset", "Reasoning: as");
    assert_eq!(effort_for("otter"), "low");
    assert_eq!([setting("model.default"), setting("model.reasoning_effort")], ["scripted", "low"]);

    bot.exchange("/model huge --provider nope --global", "no provider");
    assert_eq!(setting("model.default"), "scripted");
    bot.exchange("/model huge --global", "The default model is now huge");
    bot.exchange("/reasoning ultra --global", "It is now the default");
    assert_eq!([setting("model.default"), setting("model.reasoning_effort")], ["huge", "max"]);
}

#[tokio::test]
async fn yolo_holds_for_one_session_of_the_terminal() {
    let world = World::with(Server::with(obey));
    let unasked = |door: &str, trust| {
        let mut rig = Rig::new(&world);
        (rig.door.can_ask, rig.door.origin.door, rig.door.origin.trust) = (false, door.to_owned(), trust);
        rig
    };
    let deletes = async |client: &mut crate::rig::Client| {
        world.write("old/a", "text");
        client.enter("run rm -rf old").await;
        !world.workspace.join("old").exists()
    };
    let mut owner = unasked("cli", Trust::Owner).ready().await;
    assert!(!deletes(&mut owner).await);
    has(owner.enter("/yolo").await, &["Yolo is on"]);
    has(owner.enter("/status").await, &["Questions: off"]);
    assert!(deletes(&mut owner).await);
    has(owner.enter("/yolo").await, &["Yolo is off"]);
    assert!(!deletes(&mut owner).await);
    owner.enter("/yolo on").await;
    owner.enter("/new").await;
    assert!(!deletes(&mut owner).await);

    let mut rig = unasked("cli", Trust::Owner);
    rig.door.yolo = true;
    let mut reformed = rig.ready().await;
    assert!(deletes(&mut reformed).await);
    reformed.enter("/yolo off").await;
    reformed.enter("/branch").await;
    assert!(!deletes(&mut reformed).await);

    for (door, trust, refusal) in
        [("telegram", Trust::Owner, "only in the terminal"), ("cli", Trust::Guest, "only the owner")]
    {
        let mut other = unasked(door, trust).ready().await;
        has(other.enter("/yolo on").await, &[refusal]);
        assert!(!other.enter("/help").await.contains("/yolo"));
        assert!(!deletes(&mut other).await);
    }
}

#[tokio::test]
async fn a_branch_has_the_turns_that_stand_and_leaves_the_original_alone() {
    let world = World::with(Server::with(obey));
    let asked = || world.model.last_request().texts("user").join("\n");
    let mut rig = Rig::new(&world);
    rig.door.model.model = Some("small".to_owned());
    let mut client = rig.ready().await;
    has(client.enter("/branch").await, &["nothing to copy"]);
    for line in ["/title First", "run echo walrus", "mistake", "/undo yes", "/model big"] {
        client.enter(line).await;
    }
    has(client.enter("/fork 第二").await, &["This is now a copy"]);
    has(client.enter("/title").await, &["第二"]);
    client.enter("heron").await;
    has(asked(), &["walrus", "heron"]);
    assert!(!asked().contains("mistake"));
    assert_eq!(world.model.last_request().json["model"], "big");

    client.enter("/resume First").await;
    client.enter("otter").await;
    assert!(asked().contains("walrus") && !asked().contains("heron"));
    has(client.enter("/branch 第二").await, &["the copy has no title", "This is now a copy"]);
    client.close().await;
    // What was copied is not paid for again.
    has(
        world.run(&["insights", "--days", "1"]).ok(),
        &[&format!("Requests today: {}", world.model.requests().len())],
    );
}

#[test]
fn a_chat_goes_on_in_its_branch_and_commands_know_where_they_are() {
    let bot = Bot::new("");
    let _daemon = bot.start();
    let show = "run echo at $HERMES_SESSION_PLATFORM/$HERMES_SESSION_CHAT_ID/$HERMES_SESSION_ID.";
    let place = || format!("at telegram/{OWNER}/{}.", bot.session());
    let first = bot.exchange(show, "result:");
    has(&first, &[&place()]);
    bot.exchange("/branch Other", "The copy is ready");
    bot.exchange("/resume Other", "now continues");
    has(bot.exchange(show, "result:"), &[&place()]);
    assert!(!first.contains(&place()));
}

#[test]
fn all_that_waits_in_a_session_is_denied_at_once() {
    let bot = Bot::new("permissions: draft");
    let _daemon = bot.start();
    for path in ["a", "b"] {
        bot.exchange(&format!("call write_file {}", json!({ "path": path, "content": "new" })), "result:");
    }
    bot.world.run(&["-z", r#"call write_file {"path": "c", "content": "new"}"#]);
    let waiting = || bot.world.run(&["approvals", "list", "--json"]).json().as_array().unwrap().len();
    assert_eq!(waiting(), 3);
    bot.exchange("/deny all", "Discarded");
    assert_eq!(waiting(), 1);
}

#[test]
fn the_terminal_changes_settings_and_makes_a_backup() {
    let world = World::new([say("Hello.")]);
    let tmux = Tmux::chat(&world);
    for (line, shown) in [
        ("/memory approval on", "Set memory.write_approval"),
        ("/reasoning hide", "Set display.show_reasoning"),
        ("/snapshot create before tax", "Backed up"),
    ] {
        tmux.send(line);
        tmux.wait_for(shown);
    }
    has(world.read_home("config.yaml"), &["write_approval: true", "show_reasoning: false"]);
    let backups = std::fs::read_dir(world.home.join("backups")).unwrap();
    has(format!("{:?}", backups.flatten().collect::<Vec<_>>()), &["-before-tax.zip"]);
}
