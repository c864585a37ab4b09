//! The made-up exchanges that open a conversation, to show a model how to call and when to answer.
//!
//! A weak model is swayed by their wording and order: after a change, measure again as
//! `docs/constrained-tool-calls.md` describes.

use serde_json::{Value, json};
use talaria_protocol::{Message, Reply, ToolCall, ToolSchema};

/// One list of messages for each exchange, leaving out those whose tool is not in `tools`.
pub fn for_tools(tools: &[ToolSchema]) -> Vec<Vec<Message>> {
    let using = |request: &str, tool: &str, arguments: Value, result: Value, answer: &str| {
        tools.iter().any(|offered| offered.name == tool).then(|| {
            let call =
                ToolCall { name: tool.into(), arguments: arguments.to_string(), ..ToolCall::default() };
            let result =
                Message::Tool { call: call.id.clone(), tool: tool.into(), content: result.to_string() };
            vec![
                Message::user(request),
                Message::Assistant(Reply { calls: vec![call], ..Reply::default() }),
                result,
                say(answer),
            ]
        })
    };
    let exchanges = [
        using(
            "How many files are in this folder?",
            "terminal",
            json!({ "command": "ls | wc -l" }),
            json!({ "output": "12", "exit_code": 0 }),
            "There are 12 files in this folder.",
        ),
        using(
            "Who looks after the garden? It is in house/rota.md.",
            "read_file",
            json!({ "path": "house/rota.md" }),
            json!({ "content": "1|Kitchen: Tom\n2|Garden: Priya\n3|Bins: Jo" }),
            "Priya looks after the garden.",
        ),
        Some(vec![Message::user("Hi there."), say("Hello! What can I do for you?")]),
        using(
            "Save the word done to status.log.",
            "write_file",
            json!({ "path": "status.log", "content": "done\n" }),
            json!({ "bytes_written": 5 }),
            "I saved it to status.log.",
        ),
        using(
            "Going by /var/log/backup.log, how large was the backup?",
            "read_file",
            json!({ "path": "/var/log/backup.log" }),
            json!({ "content": "1|started 02:00\n2|size 31 GB\n3|files 5120" }),
            "The backup was 31 GB.",
        ),
        Some(vec![
            Message::user("Good evening, how is it going?"),
            say("Very well, thank you. How can I help?"),
        ]),
        using(
            "Read library.txt and tell me what the late fee is.",
            "read_file",
            json!({ "path": "library.txt" }),
            json!({ "content": "1|Town library\n2|Books are lent for three weeks.\n3|The late fee is 20 cents a day." }),
            "The late fee is 20 cents a day.",
        ),
    ];
    exchanges.into_iter().flatten().collect()
}

fn say(text: &str) -> Message {
    Message::Assistant(Reply { text: text.into(), ..Reply::default() })
}
