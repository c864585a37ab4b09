//! Background commands, through the `process` tool.

use serde_json::{Value, json};
use talaria_protocol::Effect;

use super::{World, eventually, is_running, text};

impl World {
    async fn start(&mut self, command: &str, mut arguments: Value) -> String {
        arguments["command"] = command.into();
        arguments["background"] = true.into();
        text(&self.call("terminal", arguments).await.content["session_id"]).to_owned()
    }

    async fn manage(&mut self, action: &str, id: &str, mut arguments: Value) -> Value {
        arguments["action"] = action.into();
        arguments["session_id"] = id.into();
        self.call("process", arguments).await.content
    }

    fn asks_to_submit(&self, id: &str, data: &str) -> bool {
        let action = self.prepare("process", json!({ "action": "submit", "session_id": id, "data": data }));
        action.expect("a valid call").effects().iter().any(|effect| matches!(effect, Effect::Destroy { .. }))
    }
}

#[tokio::test]
async fn a_command_is_fed_closed_and_awaited_on_a_pipe_and_on_a_terminal() {
    for pty in [false, true] {
        let mut world = World::new();
        let id = world.start("tr a-z A-Z > upper; cat upper; exit 5", json!({ "pty": pty })).await;
        assert_eq!(world.manage("wait", &id, json!({ "timeout": 0.05 })).await["status"], "timeout");
        assert_eq!(world.manage("poll", &id, json!({})).await["status"], "running");
        world.manage("submit", &id, json!({ "data": "one" })).await;
        assert_eq!(world.manage("write", &id, json!({ "data": "two" })).await["bytes_written"], 3);
        world.manage("close", &id, json!({})).await;
        let end = world.manage("wait", &id, json!({})).await;
        assert_eq!((&end["status"], &end["exit_code"]), (&json!("exited"), &json!(5)));
        assert!(text(&end["output"]).ends_with("ONE\nTWO"), "{end}");
        let late = world.try_call("process", json!({ "action": "submit", "session_id": id })).await;
        assert!(late.unwrap_err().message.contains("has exited"));
    }
}

#[tokio::test]
async fn input_larger_than_a_pipe_goes_through() {
    let mut world = World::new();
    let id = world.start("tee copy", json!({})).await;
    world.manage("write", &id, json!({ "data": "x\n".repeat(500_000) })).await;
    world.manage("close", &id, json!({})).await;
    world.manage("wait", &id, json!({})).await;
    assert_eq!(world.manage("log", &id, json!({})).await["total_lines"], 500_000);
}

#[tokio::test]
async fn the_log_pages_from_memory_and_from_disk() {
    let mut world = World::new();
    for total in [300, 90_000] {
        let id = world.start(&format!("seq {total}"), json!({})).await;
        world.manage("wait", &id, json!({})).await;
        let last = world.manage("log", &id, json!({ "limit": 2 })).await;
        assert_eq!(last["output"], format!("{}\n{total}", total - 1));
        assert_eq!(last["showing"], format!("lines {}-{total}", total - 1));
        let page = world.manage("log", &id, json!({ "offset": total / 2, "limit": 2 })).await;
        assert_eq!(page["output"], format!("{}\n{}", total / 2 + 1, total / 2 + 2));
        let most = world.manage("log", &id, json!({ "offset": 0, "limit": 1_000_000 })).await;
        assert_eq!(most["showing"], format!("lines 1-{}", text(&most["output"]).lines().last().unwrap()));
        assert_eq!(world.manage("log", &id, json!({ "offset": total })).await["showing"], "no lines");
    }
}

#[tokio::test]
async fn kill_ends_the_tree_even_after_the_shell_has_exited() {
    for (ending, status) in [("wait", "killed"), ("true", "already_exited")] {
        let mut world = World::new();
        let command = format!("setsid sleep 300 & echo $! > pids; {ending}");
        let id = world.start(&command, json!({ "notify_on_complete": status == "killed" })).await;
        let pid = world.pids(1).await.remove(0);
        if status == "already_exited" {
            world.manage("wait", &id, json!({})).await;
        }
        assert!(is_running(&pid));
        assert_eq!(world.manage("kill", &id, json!({})).await["status"], status);
        assert!(!is_running(&pid) && world.notices().is_empty());
    }
}

#[tokio::test]
async fn a_process_belongs_to_its_session_and_a_session_has_a_limit() {
    let mut world = World::new();
    let id = world.start("cd /; cat", json!({})).await;
    assert_eq!(world.cx.state.cwd, world.root);
    assert_eq!(world.manage("list", "", json!({})).await["processes"][0]["session_id"], id);
    for _ in 1..32 {
        world.start("cat", json!({})).await;
    }
    let refusal = world.try_call("terminal", json!({ "command": "cat", "background": true })).await;
    assert!(refusal.unwrap_err().message.contains("the limit"));
    world.cx.output_limit = 1000;
    assert!(world.manage("list", "", json!({})).await["omitted"].as_u64().unwrap() > 20);

    world.cx.session = "two".to_owned();
    assert_eq!(world.manage("list", "", json!({})).await, json!({ "processes": [] }));
    assert!(world.prepare("process", json!({ "action": "kill", "session_id": id })).is_err());
}

#[tokio::test]
async fn the_end_is_announced_and_a_timeout_is_one() {
    let mut world = World::new();
    let id = world.start("echo built; exit 2", json!({ "notify_on_complete": true })).await;
    eventually("a notice", || world.notices().len() == 1).await;
    assert_eq!(
        world.notices()[0],
        format!("Background process {id} (echo built; exit 2) exited with code 2. Its last output:\nbuilt")
    );

    world.start("sleep 300", json!({ "notify_on_complete": true, "timeout": 0.1 })).await;
    // The end of the turn does not end it.
    world.cx.stop.cancel();
    eventually("another notice", || world.notices().len() == 2).await;
    assert!(world.notices()[1].contains("killed at its timeout of 0.1 s"));
}

#[tokio::test]
async fn watched_text_is_reported_at_once_and_a_flood_is_held_back() {
    let mut world = World::new();
    let command = "printf 'server rea'; sleep 0.1; echo 'dy on 80'; read; seq -f 'ERROR %g' 50000";
    let id = world.start(command, json!({ "watch_patterns": ["ready", "ERROR"] })).await;
    eventually("a notice", || world.notices().len() == 1).await;
    assert!(world.notices()[0].ends_with("matched \"ready\": server ready on 80"));
    world.manage("submit", &id, json!({})).await;
    world.manage("wait", &id, json!({})).await;
    assert!(matches!(&world.notices()[..], [_, flood] if flood.ends_with("matched \"ERROR\": ERROR 1")));
}

#[tokio::test]
async fn text_for_a_shell_is_judged_like_a_command() {
    let mut world = World::new();
    let shell = world.start("env bash --norc -i", json!({ "pty": true })).await;
    let plain = world.start("cat", json!({})).await;
    assert!(world.asks_to_submit(&shell, "rm -rf old") && !world.asks_to_submit(&plain, "rm -rf old"));
    assert!(
        world.asks_to_submit(&shell, "echo \x15true") && world.asks_to_submit(&shell, "drop table users;")
    );
    assert!(!world.asks_to_submit(&shell, "ls -l") && !world.asks_to_submit(&shell, "\x03"));

    world.manage("write", &shell, json!({ "data": "git reset" })).await;
    assert!(world.asks_to_submit(&shell, " --hard"));
    world.manage("submit", &shell, json!({ "data": "-no-such-verb" })).await;
    assert!(!world.asks_to_submit(&shell, " --hard"));
}
