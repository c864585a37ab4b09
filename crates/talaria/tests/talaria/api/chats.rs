use serde_json::{Value, json};
use talaria_testkit::{Response, Server};

use super::{Backend, PNG, chat_of};
use crate::world::has;

const PATH: &str = "/v1/chat/completions";

#[test]
fn a_history_that_only_grows_keeps_its_session_and_its_prompt() {
    let mut backend = Backend::new("");
    let (session, first) = backend.client.chat(&["run echo hidden-$((6*7))"]);
    let before = backend.world.model.last_request();
    backend.restart();
    let client = &backend.client;
    let history = ["run echo hidden-$((6*7))", &format!("{first}\n"), "and then?"];
    assert_eq!(client.chat(&history), (session.clone(), "re: and then?".to_owned()));
    let after = backend.world.model.last_request();
    assert_eq!(after.messages()[..before.messages().len()], *before.messages());

    // To regenerate or to edit is to branch, with only what the client sent.
    for history in [history, ["something else", "so I said", "and then?"]] {
        assert_ne!(client.chat(&history).0, session);
        let sent = backend.world.model.last_request();
        assert_eq!(
            (sent.texts("user").len(), sent.texts("assistant"), sent.results().len()),
            (2, vec![history[1]], 0)
        );
    }
}

#[test]
fn clients_that_say_the_same_never_share_a_session() {
    let backend = Backend::new("");
    let client = &backend.client;
    let mut sessions = vec![client.chat(&["hi"]).0, client.chat(&["hi"]).0];
    sessions.extend(["I am Ann", "I am Bob"].map(|next| client.chat(&["hi", "re: hi", next]).0));
    assert!(!backend.world.model.last_request().body.contains("I am Ann"));
    let [ann, bob] = ["ann", "bob"].map(|name| client.with("X-Hermes-Session-Key", name));
    sessions.push(ann.chat(&["hello"]).0);
    sessions.push(bob.chat(&["hello", "re: hello", "more"]).0);
    assert_eq!(ann.chat(&["hello", "re: hello", "more"]).0, sessions[4]);
    assert_eq!(sessions.iter().collect::<std::collections::HashSet<_>>().len(), 6);
}

#[test]
fn a_named_session_takes_its_turns_one_at_a_time() {
    let backend = Backend::new("");
    let client = backend.client.with("X-Hermes-Session-Id", "../my notes");
    std::thread::scope(|scope| {
        for text in ["a", "b", "c", "d"] {
            let client = &client;
            scope.spawn(move || {
                assert_eq!(client.chat(&[text]), ("../my notes".to_owned(), format!("re: {text}")))
            });
        }
    });
    assert_eq!(backend.world.model.last_request().texts("assistant").len(), 3);
}

#[test]
fn any_history_becomes_a_valid_one_and_unread_fields_are_named() {
    let backend = Backend::new("");
    let mut random = fastrand::Rng::with_seed(10);
    for round in 0..15 {
        let mut messages = vec![json!({ "role": "system", "content": "Answer in Welsh." })];
        let texts: Vec<_> = (0..random.usize(1..7)).map(|at| format!("said-{round}-{at}")).collect();
        for text in &texts {
            let role = ["user", "assistant", "tool"][random.usize(..3)];
            messages.push(json!({ "role": role, "content": text }));
            messages.extend(
                random.bool().then(|| json!({ "role": "assistant", "content": null, "tool_calls": [] })),
            );
        }
        messages.push(json!({ "role": "user", "content": [{ "type": "text", "text": "now" }] }));
        let reply =
            backend.client.post(PATH, json!({ "messages": messages, "temperature": 0, "seed": null }));
        assert_eq!(reply.header("x-talaria-ignored"), "temperature");
        assert_eq!(reply.ok()["choices"][0]["message"]["content"], "re: now");
        let sent = backend.world.model.last_request();
        has(sent.texts("system").concat(), &["Answer in Welsh."]);
        assert!(texts.iter().map(|text| sent.body.find(text.as_str()).unwrap()).is_sorted());
    }
}

#[test]
fn a_stream_shows_tools_as_hermes_does_and_ends_a_failure_with_an_error() {
    let backend = Backend::new("");
    let stream = |text| backend.client.post(PATH, json!({ "messages": [text], "stream": true }));
    let text = stream("run echo hi").text();
    assert_eq!(text.matches("event: hermes.tool.progress\n").count(), 2);
    has(
        &text,
        &["\"status\":\"running\"", "\"status\":\"completed\"", "\"toolCallId\"", "\"prompt_tokens\":200"],
    );
    assert!(text.ends_with("data: [DONE]\n\n"));
    has(&stream("fail").events()[1].1["error"]["message"], &["the model will not"]);
}

#[test]
fn an_image_comes_as_data_or_from_a_host_that_is_allowed() {
    let backend = Backend::new("");
    let files = Server::with(|_| Response::new(200, "image/gif", vec![b"GIF89a".to_vec()]));
    let show = |url: &str| {
        let part = json!({ "type": "image_url", "image_url": { "url": url } });
        backend.client.post(PATH, json!({ "messages": [{ "role": "user", "content": ["see", part] }] }))
    };
    show(&format!("data:image/jpeg;base64,{PNG}")).ok();
    has(&backend.world.model.last_request().body, &[&format!("data:image/png;base64,{PNG}")]);
    show("data:image/png;base64,aGVsbG8=").fails(400, "not PNG");
    show("cat.png").fails(400, "no web address");
    let url = format!("{}/cat.gif", files.origin);
    show(&url).fails(400, "cannot be fetched");
    backend.world.configure(&format!("approvals: {{allow: ['host:{}']}}", &files.origin["http://".len()..]));
    talaria_testkit::eventually("the rule counts", || show(&url).status == 200);
    has(&backend.world.model.last_request().body, &["data:image/gif;base64,R0lGODlh"]);
}

#[test]
fn responses_chain_branch_and_are_kept_until_deleted() {
    let mut backend = Backend::new("");
    let ask = |backend: &Backend, body: Value| {
        let reply = backend.client.post("/v1/responses", body);
        (reply.header("x-hermes-session-id"), reply.ok())
    };
    let (session, first) = ask(&backend, json!({ "input": "run echo hi", "instructions": "Be terse." }));
    let items = first["output"].as_array().unwrap();
    assert_eq!(
        items.iter().map(|it| &it["type"]).collect::<Vec<_>>(),
        ["function_call", "function_call_output", "message"]
    );
    assert_eq!(items[0]["arguments"], r#"{"command":"echo hi"}"#);
    backend.restart();
    let path = format!("/v1/responses/{}", first["id"].as_str().unwrap());
    assert_eq!(backend.client.get(&path).ok(), first);

    assert_eq!(ask(&backend, json!({ "input": "go left", "previous_response_id": first["id"] })).0, session);
    assert_ne!(ask(&backend, json!({ "input": "go right", "previous_response_id": first["id"] })).0, session);
    let sent = backend.world.model.last_request().body;
    assert!(sent.contains("run echo hi") && sent.contains("Be terse.") && !sent.contains("go left"));

    ask(&backend, json!({ "input": "I like plums", "conversation": "fruit" }));
    let (_, unkept) =
        ask(&backend, json!({ "input": "and?", "conversation": { "id": "fruit" }, "store": false }));
    has(&backend.world.model.last_request().body, &["I like plums"]);
    backend
        .client
        .get(&format!("/v1/responses/{}", unkept["id"].as_str().unwrap()))
        .fails(404, "no response");
    assert_eq!(backend.client.send("DELETE", &path, "").ok()["deleted"], true);
    backend.client.get(&path).fails(404, "no response");
}

#[test]
fn an_idempotency_key_runs_a_request_once_even_across_a_restart() {
    let mut backend = Backend::new("");
    let body = chat_of(&["run echo paid >> ledger"]);
    let send = |backend: &Backend, body: &Value| {
        backend.client.with("Idempotency-Key", "pay-1").post(PATH, body.clone())
    };
    let [first, twin] = std::thread::scope(|scope| {
        [(); 2].map(|()| scope.spawn(|| send(&backend, &body).ok())).map(|thread| thread.join().unwrap())
    });
    backend.restart();
    let reordered = json!({ "messages": body["messages"], "model": body["model"] });
    assert_eq!([twin, send(&backend, &reordered).ok()], [first.clone(), first]);
    send(&backend, &chat_of(&["another"])).fails(422, "different request");
    assert_eq!(backend.world.read_home("workspace/ledger"), "paid\n");
}

#[test]
fn a_client_that_goes_back_to_the_usual_model_gets_it() {
    let backend = Backend::new("  model_routes: {quick: {model: tiny}}");
    backend.client.post(PATH, json!({ "model": "quick", "messages": ["hi"] })).ok();
    backend.client.chat(&["hi", "re: hi", "think harder"]);
    assert_eq!(backend.world.model.last_request().json["model"], "scripted");
}

#[test]
fn a_local_only_session_is_not_branched_into_one_that_is_not() {
    let backend = Backend::new("");
    backend.world.run(&["-z", "private", "--local-only"]).ok();
    let id = backend.client.get("/api/sessions").ok()["data"][0]["id"].take();
    let ask = |body| backend.client.post("/v1/responses", body);
    let first = ask(json!({ "input": "one", "conversation": id })).ok()["id"].take();
    // Past the millisecond in which it was left.
    ask(json!({ "input": "run sleep 0.01", "previous_response_id": first })).ok();
    ask(json!({ "input": "other", "previous_response_id": first })).fails(409, "local-only");
}
