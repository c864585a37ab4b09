//! Whole conversations through the binary in every wire format.

use serde_json::{Value, json};
use talaria_testkit::{Block, Format, Server, Stop, bedrock, fail, reply, say, stream};

use crate::real_models::{LlamaServer, check_read};
use crate::world::{World, has};

const BEDROCK: &str = "bedrock_converse";
const MODES: [&str; 4] = ["chat_completions", "codex_responses", "anthropic_messages", BEDROCK];

/// A stand-in of this format, which gives these replies.
fn serving(mode: &str, replies: &[&[Block<'_>]]) -> Server {
    match mode {
        BEDROCK => bedrock::server(replies.iter().map(|blocks| bedrock::reply(blocks, "end_turn"))),
        _ => Server::script(replies.iter().map(|blocks| reply(blocks, Stop::Finished))),
    }
}

/// The lines of a `model` section, or of an entry like it.
fn entry(mode: &str, server: &Server) -> String {
    let url = if mode == BEDROCK { server.origin.clone() } else { server.base_url() };
    format!(
        "{{provider: custom, default: scripted, api_mode: {mode}, base_url: '{url}', api_key: made-up-key, \
         context_length: 100000, price: {{input: 1000, output: 5000}}}}"
    )
}

fn read(id: &'static str, path: &str) -> Block<'static> {
    Block::Call(id, "read_file", json!({ "path": path }))
}

#[test]
fn one_conversation_with_tools_passes_in_all_four_formats() {
    for mode in MODES {
        let write = Block::Call("w", "write_file", json!({ "path": "sum.txt", "content": "茶 16:00" }));
        let server = serving(
            mode,
            &[
                &[
                    Block::Thought("both files", "c2lnLTE="),
                    Block::Text("Looking."),
                    read("a", "what"),
                    read("b", "when"),
                ],
                &[write],
                &[Block::Text("Tea is at four.")],
                &[Block::Text("You are welcome.")],
            ],
        );
        let world = World::unconfigured();
        world.write_home("config.yaml", format!("model: {}\n", entry(mode, &server)));
        world.write("what", "茶");
        world.write("when", "16:00");
        world.write("rota.png", b"\x89PNG");

        let outcome = world.run(&["chat", "--output", "json", "--image", "rota.png", "-q", "Sum up"]).json();
        assert_eq!(
            (&outcome["answer"], world.read("sum.txt")),
            (&json!("Tea is at four."), "茶 16:00".to_owned())
        );
        assert_eq!(outcome["usage"]["input_tokens"], 300, "{mode}");

        assert_eq!(world.run(&["chat", "-c", "-z", "Thanks"]).ok(), "You are welcome.\n");
        let last = server.last_request();
        assert_eq!(
            [&last.results()[0]["content"], &last.results()[1]["content"]],
            ["1|茶", "1|16:00"],
            "{mode}"
        );
        has(&last.body, &["iVBORw==", "both files", "c2lnLTE=", "Tea is at four."]);
        assert_eq!(server.requests().len(), 4, "{mode}");
        let cost = world.run(&["sessions", "export"]).json()["cost_usd"].as_f64();
        assert_eq!(cost.map(|cost| (cost * 100.0).round()), Some(60.0), "{mode}");
    }
}

#[test]
fn a_conversation_changes_format_at_every_step() {
    let world = World::unconfigured();
    // Each format is next after each other, and all but the first take over in the middle of a turn.
    let order = [0, 1, 2, 3, 0, 2, 1, 3, 2, 0, 3, 1, 0].map(|at| MODES[at]);
    // Each model replies once and is then retired, so that the next in the list takes over.
    let servers: Vec<Server> = (0..order.len())
        .map(|step| {
            let last = step + 1 == order.len();
            let next = if last {
                Block::Text("At four.")
            } else {
                read("functions.read_file:0", &format!("{step}.txt"))
            };
            world.write(&format!("{step}.txt"), step.to_string());
            let blocks = [Block::Thought("hm", "c2lnLTE="), next];
            match order[step] {
                BEDROCK => bedrock::server([
                    bedrock::reply(&blocks, "tool_use"),
                    bedrock::refuse(404, "ResourceNotFoundException", "Model not found"),
                ]),
                _ => Server::script([reply(&blocks, Stop::Finished), fail(404, "model_not_found")]),
            }
        })
        .collect();
    let entry =
        |step: usize| entry(order[step], &servers[step]).replace("scripted", &format!("model-{step}"));
    let fallbacks: Vec<String> = (1..order.len()).map(entry).collect();
    world.write_home(
        "config.yaml",
        format!("model: {}\nfallback_providers: [{}]\n", entry(0), fallbacks.join(", ")),
    );

    assert_eq!(world.ask("When is tea?"), "At four.");
    for (step, server) in servers.iter().enumerate() {
        let first = &server.requests()[0];
        let read: Vec<Value> = first.results().iter().map(|result| result["content"].clone()).collect();
        assert_eq!(read, (0..step).map(|earlier| format!("1|{earlier}")).collect::<Vec<_>>());
        assert!(!first.body.contains("c2lnLTE="), "{}", first.body);
    }
}

/// The model makes a call with `delta`, and then refuses every request that lacks `echo` at `pointer`.
fn check_echo(delta: Value, pointer: &'static str, echo: Value) {
    let call = stream(&[delta], "tool_calls");
    let world = World::with(Server::with(move |request| match request.messages().get(2) {
        None => call.clone(),
        Some(message) if message.pointer(pointer) == Some(&echo) => say("It came back."),
        Some(_) => fail(400, "a field is missing"),
    }));
    assert_eq!(world.ask("Is the disk full?"), "It came back.");
    assert_eq!(world.run(&["chat", "-c", "-z", "And now?"]).ok(), "It came back.\n");
    assert_eq!(world.model.requests().len(), 3);
}

fn chat_call() -> Value {
    json!({ "index": 0, "id": "a", "function": { "name": "read_file", "arguments": r#"{"path":"df.txt"}"# } })
}

#[test]
fn k06_reasoning_is_echoed_also_after_a_restart() {
    let delta = json!({ "reasoning_content": "check disk", "tool_calls": [chat_call()] });
    check_echo(delta, "/reasoning_content", json!("check disk"));
}

#[test]
fn k07_a_signature_is_echoed_on_its_call_also_after_a_restart() {
    let (mut call, signature) = (chat_call(), json!({ "google": { "thought_signature": "c2lnLTE=" } }));
    call["extra_content"] = signature.clone();
    check_echo(json!({ "tool_calls": [call] }), "/tool_calls/0/extra_content", signature);
}

/// The model has no template for tools, so it is lent one. llama.cpp then parses its calls, and streams them
/// in each format's own events.
#[test]
fn llama_server_calls_a_tool_and_reuses_its_cache_in_three_formats() {
    let template = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/talaria/tool_calls.jinja");
    // Without its second cache, one format's requests cannot be found again by the next format's.
    let options = ["--chat-template-file", template, "--cache-ram", "0"];
    let (server, world) = (LlamaServer::with(&options), World::unconfigured());
    world.write("office/lockers.md", "# Lockers\nThe code for the locker is 5083.\n");
    let configure = |format: Format, more: &str| {
        let model = format!(
            "model: {{provider: llamacpp, default: smollm2, base_url: 'http://127.0.0.1:{}/v1', api_mode: {}, \
             context_length: 8192, temperature: 0, max_tokens: 60, {more}}}\n",
            server.port,
            format.api_mode()
        );
        world.write_home("config.yaml", model);
    };
    let ask = |more: &[&str]| {
        world.run(&[&["chat", "--output", "json", "--max-turns", "4", "-t", "file"], more].concat()).json()
    };
    let question = ["-q", "What is the locker code? It is in office/lockers.md."];

    for format in Format::ALL {
        configure(format, "tool_calling: native");
        check_read(&ask(&question), "office/lockers.md", "5083");
        ask(&["-c", "-q", "Hi there."]);
        let prompts = prompts_of_last_session(&world);
        println!("{}: tokens cached and sent: {prompts:?}", format.api_mode());
        assert!(prompts.len() >= 3, "{format:?}: {prompts:?}");
        for pair in prompts.windows(2) {
            let ((_, before), (cached, sent)) = (pair[0], pair[1]);
            assert!(cached >= before && cached * 10 >= sent * 9, "{format:?}: {prompts:?}");
        }
    }

    // The schema reaches llama.cpp through Responses too.
    configure(Format::Responses, "tool_calling: constrained");
    check_read(&ask(&question), "office/lockers.md", "5083");
}

/// For each request, the tokens that were read from the cache, and all that were sent.
fn prompts_of_last_session(world: &World) -> Vec<(u32, u32)> {
    let database = rusqlite::Connection::open(world.home.join("talaria.db")).unwrap();
    let query = "SELECT cached, input FROM charges WHERE task = 'chat' \
                 AND session = (SELECT id FROM sessions ORDER BY key DESC LIMIT 1) ORDER BY seq";
    let mut rows = database.prepare(query).unwrap();
    rows.query_map([], |row| Ok((row.get(0)?, row.get(1)?))).unwrap().map(Result::unwrap).collect()
}
