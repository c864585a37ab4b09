//! Hooks in the gateway.

use serde_json::json;
use talaria_testkit::eventually;

use super::{ENABLED, PRELUDE, add_plugin, heard};
use crate::gateway::{Bot, OWNER};
use crate::world::has;

#[test]
fn a_plugin_drops_or_rewrites_a_message_and_a_replaced_answer_is_never_streamed() {
    let bot = Bot::new(&format!("{ENABLED}streaming: {{enabled: true, edit_interval: 0}}"));
    let code = r#"
@on
def pre_gateway_dispatch(event, gateway, session_store, **_):
    log(event.source.platform.value, event.source.user_id, event.get_command())
    if "spam" in event.text:
        return {"action": "skip", "reason": "spam"}
    if event.text == "gm":
        return {"action": "rewrite", "text": "good morning Alice"}
@on
def transform_llm_output(response_text, **_):
    time.sleep(0.3)
    return response_text.replace("Alice", "someone")
@on
def on_session_reset(reason, **_):
    log(reason)
"#;
    add_plugin(&bot.world, code);
    let _daemon = bot.start();
    bot.telegram.say("7", "spam");
    eventually("the stranger is heard of", || !heard(&bot.world).is_empty());
    bot.telegram.say(OWNER, "spam");
    bot.exchange("gm", "re: good morning someone");
    assert_eq!((bot.telegram.sent().len(), bot.telegram.calls("editMessageText")), (1, 0));
    bot.exchange("/new", "new session");
    eventually("the reset is heard of", || heard(&bot.world).contains(&json!(["new_session"])));
    assert_eq!(
        [&heard(&bot.world)[0], &heard(&bot.world)[3]],
        [&json!(["telegram", "7", null]), &json!(["telegram", OWNER, "new"])]
    );
}

#[test]
fn a_folder_hears_of_the_gateways_events_and_can_decide_a_command() {
    let bot = Bot::new("");
    let handler = r#"
async def handle(event_type, context):
    if event_type == "command:undo":
        return {"decision": "deny", "message": "Not here."}
    if event_type == "command:me":
        return {"decision": "rewrite", "command_name": "whoami"}
    log(event_type, context)
"#;
    let manifest = "\u{feff}name: log\r\nevents: [gateway:startup, 'session:*', 'agent:*', 'command:*']\r\n";
    bot.world.write_home("hooks/log/HOOK.yaml", manifest);
    bot.world.write_home("hooks/log/handler.py", format!("{PRELUDE}{handler}"));
    bot.world.write_home("hooks/broken/HOOK.yaml", "events: [agent:start, agent:begin]");
    bot.world.write_home("hooks/broken/handler.py", "import absent_module");
    has(bot.world.run(&["hooks"]).ok(), &["hooks/log", "no event `agent:begin`"]);

    let _daemon = bot.start();
    bot.exchange("run echo hi", "result");
    bot.exchange("/undo", "Not here.");
    bot.exchange("/me", "Role: owner");
    eventually("the turn is heard of", || heard(&bot.world).len() == 5);
    bot.exchange("/new", "new session");
    eventually("the reset is heard of", || heard(&bot.world).len() == 8);
    let heard = heard(&bot.world);
    let events: Vec<_> = heard.iter().map(|line| line[0].as_str().unwrap()).collect();
    assert_eq!(
        events.join(" "),
        "gateway:startup session:start agent:start agent:step agent:end command:new session:end session:reset"
    );
    assert_eq!(
        [&heard[0][1]["platforms"], &heard[3][1]["tool_names"]],
        [&json!(["telegram"]), &json!(["terminal"])]
    );
    has(&heard[4][1], &[r#""user_id":"42""#, r#""message":"run echo hi""#, r#""response":"result"#]);
}
