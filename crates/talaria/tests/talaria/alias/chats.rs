//! Hermes' slash commands, and quick commands.

use serde_json::json;
use talaria_protocol::EventKind;
use talaria_testkit::{call, eventually, say};

use crate::gateway::{Bot, OWNER};
use crate::rig::Rig;
use crate::world::{World, has};

#[test]
fn commands_report_and_advise_and_a_skill_of_the_name_wins() {
    let bot = Bot::new("");
    bot.world.write_home("skills/goal/SKILL.md", "---\nname: goal\ndescription: Goals\n---\nAim high.\n");
    bot.world.run(&["cron", "create", "every 2h", "Brew", "--name", "green tea"]).ok();
    let _daemon = bot.start();
    bot.exchange("walrus", "re: walrus");
    bot.exchange("/version", env!("CARGO_PKG_VERSION"));
    bot.exchange("/history", "re: walrus");
    bot.exchange("/insights 7", "last 7 days");
    bot.exchange("/tasks", "Permissions:");
    bot.exchange("/cron pause 'green tea'", "Paused job");
    bot.exchange("/cron show coffee", "coffee");
    bot.exchange("/cron run 'green tea'", "talaria cron run 'green tea'");
    bot.exchange("/cron add 1h Brew", "only in the terminal");
    bot.exchange("/memory pending", "Nothing waits");
    bot.exchange("/model --refresh", "talaria model");
    bot.exchange("/reload_mcp", "No MCP server");
    bot.exchange("/model big --session", "Model: big");
    bot.exchange("/Pet list", "There are no pets.");
    bot.exchange("/bg count the boats", "re: Have a subagent do this in the background: count the boats");
    bot.exchange("/goal swim", "re: ");
    has(bot.world.model.last_request().body, &["/goal swim", "Aim high."]);
}

#[test]
fn quick_commands_need_no_model_and_are_the_owners() {
    let bot = Bot::new(
        "quick_commands:\n  sum: {type: exec, command: echo $((40 + 2)) apples}\n  wipe: {command: rm -rf build}\n  \
         ver: {type: alias, target: /v}\n  loop: {target: loop}\n  fresh: {target: /new}\n  status: {target: /v}\n\
         approvals: {deny: ['rm *']}\ntelegram: {user_allowed_commands: [sum, insights]}",
    );
    let variables = format!("TELEGRAM_ALLOWED_USERS={OWNER}\nGATEWAY_ALLOWED_USERS=7\n");
    bot.world.write_home(".env", variables);
    bot.world.write_home("workspace/build/a", "kept");
    let _daemon = bot.start();
    bot.exchange("/sum", "42 apples");
    bot.exchange("/ver", env!("CARGO_PKG_VERSION"));
    bot.exchange("/loop", "in a circle");
    bot.exchange("/fresh", "can have no alias");
    bot.exchange("/status", "Permissions:");
    bot.exchange_as("7", "/sum", "only the owner");
    bot.exchange_as("7", "/insights", "only the owner");
    bot.exchange("/wipe", "rm *");
    assert_eq!(bot.world.read_home("workspace/build/a"), "kept");
    assert!(bot.world.model.requests().is_empty());
}

#[test]
fn a_queued_message_is_answered_in_a_chat() {
    let bot = Bot::new("");
    let _daemon = bot.start();
    bot.telegram.say(OWNER, "run touch begun; until [ -e go ]; do sleep 0.05; done");
    eventually("the command has begun", || bot.world.home.join("workspace/begun").exists());
    bot.exchange("/q later", "Queued");
    bot.world.write_home("workspace/go", "");
    bot.telegram.wait_for("re: later");
    assert_eq!(bot.count("result:"), 1);
}

#[tokio::test]
async fn a_message_steers_the_turn_or_waits_for_its_end() {
    let wait = json!({ "command": "echo begun; until [ -e go ]; do sleep 0.05; done" });
    let world = World::new([call("terminal", wait), say("First."), say("Second.")]);
    let mut client = Rig::new(&world).ready().await;
    has(client.enter("/new Boats").await, &["Titled Boats"]);
    has(client.enter("/queue").await, &["needs a message"]);
    client.type_in("/queue begin");
    client.until(|kind| matches!(kind, EventKind::ToolOutput { .. }).then_some(())).await;
    client.type_in("/queue afterwards");
    client.type_in("/steer meanwhile");
    client.until(|kind| matches!(kind, EventKind::Input { steering: true, .. }).then_some(())).await;
    world.write("go", "");
    has(client.until_idle().await, &["First."]);
    assert_eq!(client.until_idle().await, "Second.");
    let requests = world.model.requests();
    assert!(requests[1].body.contains("meanwhile") && !requests[1].body.contains("afterwards"));
    has(requests[2].texts("user")[2], &["afterwards"]);
}
