//! Constrained tool calls: what the inner model is sent, and what becomes of its output.

use std::sync::{Arc, Mutex};

use async_trait::async_trait;
use serde_json::{Value, json};
use talaria_models::Constrained;
use talaria_protocol::{
    Memo, Message, Model, ModelError, ModelInfo, Progress, Reply, Request, ToolCall, ToolSchema, Watch,
};
use talaria_testkit::{fragments, mutations};

/// A model that streams what it is told to, and keeps its latest request.
#[derive(Default)]
struct Inner {
    info: ModelInfo,
    script: Mutex<(Vec<Progress>, bool)>,
    sent: Mutex<Sent>,
}

#[derive(Debug, Clone, Default, PartialEq)]
struct Sent {
    system: String,
    messages: Vec<Message>,
    schema: Value,
    /// How many earlier requests its memo remembers.
    remembered: usize,
}

#[async_trait]
impl Model for Inner {
    fn info(&self) -> &ModelInfo {
        &self.info
    }

    async fn reply(&self, request: Request<'_>, watch: Watch<'_>) -> Result<Reply, ModelError> {
        assert!(request.tools.is_empty());
        let remembered: usize = request.memo.take();
        request.memo.keep(remembered + 1);
        let (system, messages) = (request.system.to_owned(), request.messages.to_vec());
        let schema = request.schema.cloned().unwrap_or_default();
        *self.sent.lock().expect("unpoisoned") = Sent { system, messages, schema, remembered };
        let (script, cut_off) = self.script.lock().expect("unpoisoned").clone();
        script.iter().cloned().for_each(watch);
        Ok(Reply { text: shown(&script), cut_off, ..Reply::default() })
    }
}

struct Chat {
    inner: Arc<Inner>,
    tools: Vec<ToolSchema>,
    messages: Vec<Message>,
    schema: Option<Value>,
    memo: Memo,
}

impl Chat {
    fn new(small: bool, request: &str) -> Self {
        let inner = Arc::new(Inner { info: ModelInfo { small, ..ModelInfo::default() }, ..Inner::default() });
        Self { inner, tools: tools(), messages: vec![user(request)], schema: None, memo: Memo::default() }
    }

    async fn play(&mut self, script: Vec<Progress>, cut_off: bool) -> (Reply, Vec<Progress>) {
        *self.inner.script.lock().expect("unpoisoned") = (script, cut_off);
        let seen = Mutex::new(Vec::new());
        let watch = |progress| seen.lock().expect("unpoisoned").push(progress);
        let Self { tools, messages, memo, schema, .. } = &*self;
        let request = Request { system: "Be brief.", tools, messages, schema: schema.as_ref(), memo };
        let reply = Constrained::new(self.inner.clone()).reply(request, &watch).await.expect("a reply");
        (reply, seen.into_inner().expect("unpoisoned"))
    }

    /// What the inner model is sent next.
    async fn sent(&mut self) -> Sent {
        self.play(vec![text(r#"{"answer":""}"#)], false).await;
        self.inner.sent.lock().expect("unpoisoned").clone()
    }

    fn ran(&mut self, tool: &str, arguments: Value, result: Value) {
        let id = self.messages.len().to_string();
        let call =
            ToolCall { id: id.clone(), name: tool.into(), arguments: arguments.to_string(), echo: None };
        self.messages.push(Message::Assistant(Reply { calls: vec![call], ..Reply::default() }));
        self.messages.push(Message::Tool { call: id, tool: tool.into(), content: result.to_string() });
    }
}

impl Sent {
    fn texts(&self) -> Vec<&str> {
        let texts = self.messages.iter().map(|message| match message {
            Message::User { text, .. } => text.as_str(),
            Message::Assistant(reply) if reply.calls.is_empty() => &reply.text,
            Message::Assistant(_) | Message::Tool { .. } => panic!("a native call got through: {message:?}"),
        });
        texts.collect()
    }

    /// The schema of a tool's arguments, or null if it may not be called.
    fn arguments(&self, tool: &str) -> Value {
        let mut choices = self.schema["anyOf"].as_array().into_iter().flatten();
        let call = choices.find(|choice| choice["properties"]["tool"]["const"] == tool);
        call.map(|call| call["properties"]["arguments"].clone()).unwrap_or_default()
    }
}

fn tools() -> Vec<ToolSchema> {
    let tool = |name: &str, properties: Value, required: &[&str]| ToolSchema {
        name: name.into(),
        description: "Does it. Says more.".into(),
        parameters: json!({ "type": "object", "properties": properties, "required": required }).into(),
    };
    let string = json!({ "type": "string" });
    let number = json!({ "type": "integer", "format": "uint", "description": "In lines." });
    let mode = json!({ "type": "string", "enum": ["replace", "patch"] });
    let edit =
        json!({ "mode": mode, "path": string, "old_string": string, "new_string": string, "patch": string });
    vec![
        tool("read_file", json!({ "offset": number, "path": string, "limit": number }), &["path"]),
        tool("patch", edit, &["mode"]),
        tool(
            "tool_call",
            json!({ "name": string, "arguments": { "type": "object" } }),
            &["name", "arguments"],
        ),
    ]
}

fn user(text: &str) -> Message {
    Message::User { text: text.into(), stamp: "Friday 09:00".into(), images: Vec::new() }
}

fn text(piece: &str) -> Progress {
    Progress::Text(piece.into())
}

/// What is left on the screen.
fn shown(progress: &[Progress]) -> String {
    let last_attempt = progress.rsplit(|step| *step == Progress::Restart).next().unwrap_or_default();
    last_attempt.iter().map(|step| if let Progress::Text(text) = step { text.as_str() } else { "" }).collect()
}

fn split(output: &str, rng: &mut fastrand::Rng) -> Vec<Progress> {
    output.split_inclusive(|_| rng.u8(..3) == 0).map(text).collect()
}

#[tokio::test]
async fn output_becomes_a_call_or_text_and_is_never_repaired() {
    async fn check(output: &str, cut_off: bool, answer: &str, call: Option<(&str, &str)>, warns: bool) {
        let script = output.split_inclusive(|_| true).map(text).collect();
        let (reply, seen) = Chat::new(true, "Go").play(script, cut_off).await;
        let calls: Vec<_> =
            reply.calls.iter().map(|call| (call.name.as_str(), call.arguments.as_str())).collect();
        assert_eq!(
            (reply.text.as_str(), calls, reply.cut_off),
            (answer, Vec::from_iter(call), cut_off),
            "{output}"
        );
        assert_eq!(shown(&seen), answer, "{output}");
        assert_eq!(seen.iter().any(|step| matches!(step, Progress::Warning(_))), warns, "{output}");
    }
    check(" {\n \"answer\" : \"a\\n\\\"b\\\"\" }\n", false, "a\n\"b\"", None, false).await;
    check(r#"{"answer":"a\ud83db\udc00"}"#, false, "a\u{fffd}b\u{fffd}", None, false).await;
    check(r#"{"tool":"t","arguments":{"answer":"x"}}"#, false, "", Some(("t", r#"{"answer":"x"}"#)), false)
        .await;
    check(r#"{"arguments":{},"tool":"t"}"#, false, "", Some(("t", "{}")), false).await;

    check(r#"{"answer":"half \u00"#, true, "half ", None, false).await;
    check(r#"{"tool":"t","arguments":{"command":"rm a"#, true, "", Some(("t", r#"{"command":"rm a"#)), false)
        .await;
    check(r#"{"tool":"t","argu"#, true, "", Some(("t", "{")), false).await;
    check(r#"{"tool":"read_"#, true, "", None, false).await;

    let fenced = "```json\n{\"tool\":\"t\",\"arguments\":{}}\n```";
    for output in ["Plain prose.", fenced, r#"["t",{}]"#, r#"{"answer":"open"#, r#"{"answer":"a"} and more"#]
    {
        check(output, false, output, None, true).await;
    }
}

#[tokio::test]
async fn any_answer_streams_exactly_however_it_is_escaped_split_or_cut() {
    let alphabet: Vec<char> = "au\"\\/{}:\n\t\0 é日😀".chars().collect();
    let mut chat = Chat::new(true, "Go");
    for seed in 0..500 {
        let mut rng = fastrand::Rng::with_seed(seed);
        let answer: String = (0..rng.usize(..20)).map(|_| alphabet[rng.usize(..alphabet.len())]).collect();
        let output = match rng.bool() {
            true => json!({ "answer": answer }).to_string(),
            false => {
                let units: String = answer.encode_utf16().map(|unit| format!("\\u{unit:04x}")).collect();
                format!("{{\"answer\":\"{units}\"}}")
            }
        };
        let (reply, seen) = chat.play(split(&output, &mut rng), false).await;
        assert_eq!((&reply.text, &shown(&seen)), (&answer, &answer), "seed {seed}");
        assert!(seen.iter().all(|step| matches!(step, Progress::Text(_))), "seed {seed}");

        let start = &output[..output.floor_char_boundary(rng.usize(..output.len()))];
        let (reply, seen) = chat.play(split(start, &mut rng), true).await;
        assert!(answer.starts_with(&reply.text) && shown(&seen) == reply.text, "seed {seed}");
    }
}

#[tokio::test]
async fn whatever_is_written_the_screen_ends_up_showing_the_reply() {
    let pieces =
        ["{\"answer\":\"", "{\"tool\":\"", "\"", "\\", "\\u", "\\ud83d", "de00", "日", "}", " ", "x.y", "'"];
    for seed in 0..500 {
        let mut rng = fastrand::Rng::with_seed(seed);
        let tail: String = (0..rng.usize(..10)).map(|_| pieces[rng.usize(..pieces.len())]).collect();
        let output = format!("{}{tail}", pieces[rng.usize(..3)]);
        // The same noise as a request puts the search for file names through it.
        let (reply, seen) = Chat::new(true, &tail).play(split(&output, &mut rng), rng.bool()).await;
        assert_eq!(shown(&seen), reply.text, "seed {seed}");
    }
}

#[tokio::test]
async fn an_answer_streams_as_it_comes_and_starts_over_with_a_retry() {
    let script =
        vec![text(r#"{"answer":"Fir"#), Progress::Restart, text(r#"{"answer":"Se"#), text(r#"cond"}"#)];
    let (_, seen) = Chat::new(true, "Go").play(script, false).await;
    assert_eq!(seen, [text("Fir"), Progress::Restart, text("Se"), text("cond")]);
}

#[tokio::test]
async fn each_request_extends_the_last_and_a_resume_rebuilds_the_same() {
    for small in [true, false] {
        let mut chat = Chat::new(small, "Read a.txt");
        let first = chat.sent().await;
        chat.ran("read_file", json!({ "path": "a.txt" }), json!({ "content": "1|hi" }));
        let second = chat.sent().await;
        chat.messages
            .extend([Message::Assistant(Reply { text: "hi".into(), ..Reply::default() }), user("More")]);
        let third = chat.sent().await;

        assert!(second.messages.starts_with(&first.messages) && third.messages.starts_with(&second.messages));
        assert_eq!((&third.system, third.remembered), (&first.system, 2));
        let added = &third.texts()[first.messages.len()..];
        assert_eq!(added[0], r#"{"tool":"read_file","arguments":{"path":"a.txt"}}"#);
        assert_eq!(added[2..], [r#"{"answer":"hi"}"#, "More"]);
        assert_eq!(
            third.messages.last() == Some(&user("More")),
            !small,
            "only a small model loses the stamp"
        );

        chat.memo = Memo::default();
        assert_eq!(chat.sent().await, Sent { remembered: 0, ..third });
    }
}

#[tokio::test]
async fn parallel_calls_of_an_earlier_model_are_shown_one_at_a_time() {
    let mut chat = Chat::new(false, "Go");
    let call = |id: &str, arguments: &str| ToolCall {
        id: id.into(),
        name: "t".into(),
        arguments: arguments.into(),
        echo: None,
    };
    let result = |id: &str| Message::Tool { call: id.into(), tool: "t".into(), content: id.into() };
    let calls = vec![call("a", r#"{"n": 1}"#), call("b", "{broken")];
    chat.messages.extend([Message::Assistant(Reply { calls, ..Reply::default() }), result("a"), result("b")]);
    assert!(chat.sent().await.texts().ends_with(&[
        r#"{"tool":"t","arguments":{"n":1}}"#,
        "Result of t:\na",
        r#"{"tool":"t","arguments":"{broken"}"#,
        "Result of t:\nb",
    ]));
}

#[tokio::test]
async fn the_prompt_and_the_schema_offer_the_same_parameters() {
    let sent = Chat::new(false, "Go").sent().await;
    assert!(sent.system.contains(
        "- read_file(path, offset?, limit?): Does it. Says more.\n  path (string)\n  offset (integer) In lines.\n"
    ));
    assert_eq!(
        sent.arguments("read_file")["properties"].to_string(),
        r#"{"path":{"type":"string"},"offset":{"type":"integer"},"limit":{"type":"integer"}}"#
    );
    assert_eq!(sent.arguments("read_file")["additionalProperties"], false);
    assert_eq!(sent.arguments("tool_call")["properties"]["arguments"]["additionalProperties"], true);
    let examples = sent.texts().concat();
    assert!(examples.contains("read_file") && !examples.contains("terminal"));

    let sent = Chat::new(true, "Go").sent().await;
    assert!(sent.system.contains(
        "- read_file(path, offset?): Does it.\n- patch(mode, path, old_string, new_string): Does it.\n"
    ));
    assert_eq!(sent.arguments("patch")["required"], json!(["mode", "path", "old_string", "new_string"]));
    assert_eq!(sent.arguments("patch")["properties"]["mode"], json!({ "const": "replace" }));
}

#[tokio::test]
async fn a_small_model_first_reads_a_file_that_the_user_named() {
    async fn check(request: &str, named: &[&str]) {
        let path = |sent: Sent| sent.arguments("read_file")["properties"]["path"].clone();
        let free = json!({ "type": "string" });
        let mut chat = Chat::new(true, request);
        let expected = if named.is_empty() { free.clone() } else { json!({ "enum": named }) };
        assert_eq!(path(chat.sent().await), expected, "{request}");
        chat.ran("read_file", json!({ "path": "x" }), json!({ "error": "no such file" }));
        assert_eq!(path(chat.sent().await), free, "{request}");
        assert_eq!(path(Chat::new(false, request).sent().await), free, "{request}");
    }
    check("Compare a/b.txt, ~/c.md and (a/b.txt).", &["a/b.txt", "~/c.md"]).await;
    check(
        "What's in 'my notes.txt'? And /etc/hosts, or .env's keys?",
        &["my notes.txt", "/etc/hosts", ".env"],
    )
    .await;
    check("Is 3.5 or 1/2 in src/, e.g. at https://example.com/a.html?", &[]).await;
    check("a.c b.c c.c d.c e.c f.c g.c h.c i.c", &[]).await;
}

#[tokio::test]
async fn a_small_model_that_repeats_itself_must_answer() {
    async fn check(steps: &[(&str, &str)], must_answer: bool) {
        let mut chat = Chat::new(true, "Go");
        for (path, content) in steps {
            chat.ran("read_file", json!({ "path": path }), json!({ "content": content }));
        }
        assert_eq!(chat.sent().await.schema["required"] == json!(["answer"]), must_answer, "{steps:?}");
        chat.messages.push(user("Try again"));
        assert!(chat.sent().await.arguments("read_file").is_object());
    }
    check(&[("a", "1"), ("a", "1")], true).await;
    check(&[("a", "1"), ("a", "2")], false).await;
    check(&[("a", "1"), ("b", "1"), ("a", "1")], false).await;
    check(&[("a", "1"), ("b", "1"), ("a", "1"), ("b", "1"), ("a", "1")], true).await;
}

#[tokio::test]
async fn a_small_model_sees_plain_results_that_hide_no_failure() {
    async fn check(tool: &str, result: Value, plain: &str) {
        let mut chat = Chat::new(true, "Go");
        chat.ran(tool, json!({}), result);
        let expected = format!("Result of {tool}:\n{plain}\n\nThe request was: Go");
        assert_eq!(chat.sent().await.texts().last(), Some(&expected.as_str()));
    }
    let page = |truncated| json!({ "content": "9|a|b\n10|7|c", "total_lines": 12, "truncated": truncated });
    check("read_file", page(false), "a|b\n7|c").await;
    check("read_file", page(true), "a|b\n7|c\ntotal_lines: 12\ntruncated: true").await;
    check("read_file", json!({ "error": "no such file" }), "error: no such file").await;
    check("terminal", json!({ "output": "", "exit_code": 0, "error": null }), "(empty)").await;
    check("terminal", json!({ "output": "1|x\n", "exit_code": 2 }), "1|x\nexit_code: 2").await;
}

#[tokio::test]
async fn a_request_without_tools_or_with_its_own_schema_gets_its_text_untouched() {
    let output = r#"{"answer":"as it is"}"#;
    let mut chat = Chat::new(true, "Go");
    chat.schema = Some(json!({ "type": "object" }));
    assert_eq!(chat.sent().await.schema, json!({ "type": "object" }));
    assert_eq!(chat.play(vec![text(output)], false).await.0.text, output);

    let mut chat = Chat { tools: Vec::new(), ..Chat::new(true, "Go") };
    let untouched = Sent { system: "Be brief.".into(), messages: vec![user("Go")], ..Sent::default() };
    assert_eq!(chat.sent().await, untouched);
    assert_eq!(chat.play(vec![text(output)], false).await.0.text, output);
}

#[tokio::test]
async fn fuzzed_output_reads_alike_however_it_is_cut() {
    let samples = [
        r#" { "answer" : "茶 \"a\"\n\u4e2d\ud83d\ude00 in 'my notes.txt'" }"#,
        r#"{"tool":"read_file","arguments":{"path":"~/a/b.txt","offset":12}}"#,
    ];
    for output in mutations(&samples) {
        // As a request, the same text goes through the search for file names.
        let (mut chat, cut_off) = (Chat::new(true, &output), output.len().is_multiple_of(2));
        let (whole, _) = chat.play(vec![text(&output)], cut_off).await;
        let (reply, seen) = chat.play(fragments(&output).into_iter().map(text).collect(), cut_off).await;
        let calls = |reply: &Reply| Vec::from_iter(reply.calls.iter().map(|call| call.arguments.clone()));
        assert_eq!((&reply.text, &shown(&seen), calls(&reply)), (&whole.text, &whole.text, calls(&whole)));
    }
}
