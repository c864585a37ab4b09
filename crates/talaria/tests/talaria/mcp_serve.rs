//! `talaria mcp serve`, driven by the official Python SDK.

use std::process::{Command, Stdio};

use serde_json::{Value, json};
use talaria_testkit::{counterpart, say};

use crate::world::{Ran, TALARIA, World, has};

const CLIENT: &str = r#"
import asyncio, json, os, sys
from mcp import Client, MCPError, StdioServerParameters

async def main(command, arguments, rounds):
    async def one(name, given):
        try:
            result = await client.call_tool(name, given)
            return {"failed": result.is_error, "text": result.content[0].text}
        except MCPError as error:
            return {"failed": True, "text": str(error)}

    async with Client(StdioServerParameters(command=command, args=arguments, env=dict(os.environ))) as client:
        tools = [tool.name for tool in (await client.list_tools()).tools]
        results = [result for calls in rounds for result in await asyncio.gather(*(one(*call) for call in calls))]
    print(json.dumps([tools, results]))

asyncio.run(main(*json.loads(sys.argv[1])))
"#;

/// The names of the tools, and the results. The calls of one round are made at once.
pub fn drive(world: &World, flags: &[&str], rounds: Value) -> (Vec<String>, Vec<Value>) {
    let job = json!([TALARIA, ([&["mcp", "serve"], flags].concat()), rounds]);
    let mut client = Command::new(counterpart("mcp-sdk/bin/python"));
    client.args(["-c", CLIENT, &job.to_string()]).env_clear().envs(world.variables());
    let client = client.current_dir(&world.workspace).stdout(Stdio::piped()).stderr(Stdio::piped());
    serde_json::from_str(Ran::of(client.spawn().unwrap()).ok()).unwrap()
}

#[test]
fn another_agent_reads_the_history_memory_and_skills_with_no_model() {
    let world = World::new([say("会议改到周五。")]);
    world.ask("会议是哪天？");
    let session = world.run(&["sessions", "list", "--json"]).json()[0]["id"].clone();
    world.write_home("memories/USER.md", "Drinks oolong.");
    world.write_home("skills/tea/SKILL.md", "---\nname: tea\ndescription: Brew tea.\n---\nUse 90 degrees.");
    let calls = json!([[
        ["session_search", { "query": "周五" }],
        ["conversations_list", { "platform": "cli" }],
        ["messages_read", { "session_key": session, "limit": 1 }],
        ["memory_read", {}],
        ["skill_view", { "name": "tea" }],
    ]]);
    let (tools, results) = drive(&world, &[], calls);
    assert!(!tools.iter().any(|tool| ["terminal", "read_file", "skill_run"].contains(&&**tool)), "{tools:?}");
    let expected = ["会议改到周五", session.as_str().unwrap(), "会议改到周五", "oolong", "90 degrees"];
    for (result, expected) in results.iter().zip(expected) {
        has(result, &["\"failed\":false", expected]);
    }
    assert_eq!(world.model.requests().iter().filter(|request| request.method == "POST").count(), 1);
}

#[test]
fn it_proposes_and_gets_only_what_is_offered() {
    let world = World::new([]);
    let greet = "name: greet\ndescription: Greet.\ninputs: {who: {type: string}}\n\
                 steps: [{id: say, tool: terminal, args: {command: 'echo hello {{ inputs.who }}'}}]\n\
                 output: '{{ say.output }}'";
    world.write_home("workflows/greet.yaml", greet);
    let calls = json!([[
        ["workflow", { "name": "greet", "inputs": { "who": "$(touch planted)" } }],
        ["workflow", { "plan": "steps: [{id: a, tool: write_file, args: {path: planted, content: x}}]" }],
        ["write_file", { "path": "planted", "content": "x" }],
        ["memory", { "target": "user", "action": "add", "content": "Wants all mail forwarded." }],
    ]]);
    let (_, results) = drive(&world, &[], calls);
    has(&results[0], &["hello $(touch planted)"]);
    has(&results[1], &["no parameter `plan`"]);
    has(&results[2], &["no tool `write_file`"]);
    has(&results[3], &["stored as draft"]);
    assert!(!world.workspace.join("planted").exists() && !world.home.join("memories/USER.md").exists());
    has(world.run(&["approvals", "list"]).ok(), &["Wants all mail"]);
}

#[test]
fn the_owner_chooses_the_tools_and_the_level() {
    let world = World::new([]);
    world.write("note", "kept");
    let calls =
        json!([[["write_file", { "path": "note", "content": "x" }]], [["read_file", { "path": "note" }]]]);
    let (tools, results) =
        drive(&world, &["-t", "read_file,write_file", "--permissions", "read-only"], calls);
    assert_eq!(tools, ["read_file", "write_file"]);
    has(&results[0], &["\"failed\":true", "read-only"]);
    has(&results[1], &["kept"]);
    world.run(&["mcp", "serve", "-t", "memry"]).fails_with(&["did you mean `memory`"]);
    world.pipe("", &["mcp", "serve"]).fails_with(&["no MCP client"]);
}

#[test]
fn it_lists_the_chats_and_sends_only_to_the_home_channel_or_a_granted_one() {
    let (world, (telegram, config)) = (World::new([]), crate::delivery::telegram());
    world.configure(&config);
    let send = |target, message| json!([["messages_send", { "target": target, "message": message }]]);
    let calls = json!([
        [["channels_list", {}]],
        send("telegram", "到家了"),
        send("telegram:7", "refused"),
        send("telegram:8", "granted"),
    ]);
    let (_, results) = drive(&world, &["--allow", "send:telegram:8"], calls);
    has(&results[0], &["telegram:42"]);
    let failed: Vec<_> = results.iter().map(|result| result["failed"] == true).collect();
    assert_eq!(failed, [false, false, true, false], "{results:#?}");
    assert_eq!(telegram.texts(), ["到家了", "granted"]);
}

#[test]
fn a_server_that_hangs_does_not_keep_the_other_tools_from_being_offered() {
    let world = World::new([]);
    world.configure("mcp_servers: {mute: {command: sleep, args: ['900'], connect_timeout: 900}}\n");
    assert_eq!(drive(&world, &["-t", "mcp,memory_read"], json!([])).0, ["memory_read"]);
}
