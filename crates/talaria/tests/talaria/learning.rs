//! Background reviews and closing routines: what is learnt, at what cost to the conversation, and the way back.

use std::sync::{Arc, Mutex, mpsc};

use serde_json::{Value, json};
use talaria_knowledge::contract::Contract;
use talaria_protocol::{EventKind, Learning};
use talaria_testkit::{Received, Response, Server, call, calls, eventually, fail, say};

use crate::memory::{add, page, system};
use crate::rig::Rig;
use crate::world::{World, has};

const SKILL: &str = "---\nname: word-report\ndescription: Use when asked for the word report, not for other counts. \
    Takes notes.txt and gives report.txt.\n---\n\nRun `sort notes.txt | uniq -c > report.txt`.\n";

fn is_review(request: &Received) -> bool {
    request.texts("user").last().is_some_and(|text| text.starts_with("[This is a review."))
}

/// `chat` and `review` get the newest message, and each makes at most one reply's calls.
fn world(
    chat: impl Fn(&str) -> Option<Response> + Send + Sync + 'static,
    review: impl Fn(&Received) -> Option<Response> + Send + Sync + 'static,
) -> World {
    World::with(Server::with(move |request| {
        let has_called = request.json["messages"]
            .as_array()
            .and_then(|all| all.last())
            .is_some_and(|last| last["role"] == "tool");
        match request.method.as_str() {
            "POST" if has_called => say("Done."),
            "POST" if is_review(request) => review(request).unwrap_or_else(|| say("done")),
            "POST" => chat(request.texts("user").last().unwrap()).unwrap_or_else(|| say("Fine.")),
            _ => fail(404, "no such route"),
        }
    }))
}

/// Runs a turn, waits for its review if it has one, and returns the session's id and what was shown on the side.
fn talk(world: &World, arguments: &[&str]) -> (String, String) {
    let ran = world.run(&[&["chat", "--output", "json", "-q"], arguments].concat());
    let id = ran.json()["session_id"].as_str().unwrap().to_owned();
    world.run(&["review"]).ok();
    (id, ran.stderr)
}

fn reviews(world: &World) -> Vec<Received> {
    world.model.requests().into_iter().filter(is_review).collect()
}

fn create_skill() -> Response {
    call("skill_manage", json!({ "action": "create", "name": "word-report", "content": SKILL }))
}

#[test]
fn a_preference_and_a_procedure_are_learnt_used_and_taken_back() {
    let world = world(
        |said| match said {
            _ if said.starts_with("make") => {
                Some(call("terminal", json!({ "command": "sort notes.txt | uniq -c > report.txt" })))
            }
            _ if said.starts_with("use") => Some(call("skill_view", json!({ "name": "word-report" }))),
            _ => None,
        },
        |request| match request.texts("user")[0].starts_with("make") {
            true => Some(create_skill()),
            false => Some(add("user", "Wants answers in French")),
        },
    );
    world.write("notes.txt", "a\nb\na\n");
    let (preference, _) = talk(&world, &["From now on, answer in French"]);
    assert_eq!(world.read_home("memories/USER.md"), "Wants answers in French");

    let (_, shown) = talk(&world, &["make the word report"]);
    has(shown, &["Learnt: memory “Wants answers in French” in USER.md."]);
    talk(&world, &["make it for today"]);
    assert_eq!(reviews(&world).len(), 2, "twice is no procedure");
    let (procedure, _) = talk(&world, &["make the report"]);
    assert_eq!(world.read_home("skills/word-report/SKILL.md"), SKILL);

    let (_, shown) = talk(&world, &["use what you know"]);
    has(shown, &["Learnt: skill_manage", "word-report"]);
    has(system(&world), &["Wants answers in French", "word-report"]);
    has(&world.results()[0], &["uniq -c"]);
    has(world.run(&["memory", "why", "french"]).ok(), &["from review", &preference]);

    for session in [preference, procedure] {
        has(world.run(&["undo", "-r", &session, "--yes"]).ok(), &["took back"]);
    }
    let (_, shown) = talk(&world, &["hello"]);
    assert!(!system(&world).contains("French") && !system(&world).contains("word-report"));
    assert!(!shown.contains("Learnt"), "{shown}");
    assert!(!world.home.join("skills/word-report/SKILL.md").exists());
}

#[test]
fn a_review_shares_the_prefix_and_leaves_the_conversation_as_it_was() {
    let world = world(|_| None, |_| Some(add("user", "Is called Mei")));
    let (id, _) = talk(&world, &["叫我小梅"]);
    talk(&world, &["hello", "-r", &id]);
    let [first, review, _, second] = &world.model.requests()[..] else {
        panic!("{:#?}", world.model.requests())
    };
    let messages = |request: &Received| {
        request.json["messages"].as_array().unwrap().iter().map(Value::to_string).collect::<Vec<_>>()
    };
    assert_eq!(first.json["tools"].to_string(), review.json["tools"].to_string());
    assert!(messages(review).starts_with(&messages(first)));
    assert_eq!(messages(second)[..3], messages(review)[..3]);
    assert!(messages(second).len() == 4 && !second.body.contains("Mei"));
    has(world.run(&["insights"]).ok(), &["review"]);
}

#[test]
fn the_gate_holds_a_review_to_memory_and_skills_and_to_its_budget() {
    let world = World::with(Server::with(|request| match is_review(request) {
        true => calls(&[
            ("a", "terminal", json!({ "command": format!("touch ran{}", request.results().len()) })),
            (
                "b",
                "tool_call",
                json!({ "name": "write_file", "arguments": { "path": "written", "content": request.body.len().to_string() } }),
            ),
            (
                "c",
                "skill_manage",
                json!({ "action": "create", "name": format!("once-{}", request.results().len()), "content": SKILL }),
            ),
        ]),
        false => say("Fine."),
    }));
    for (setting, requests, cause) in
        [("max_steps: 2", 2, "review.max_steps"), ("max_tokens: 300", 5, "review.max_tokens")]
    {
        world.configure(&format!("review: {{{setting}}}\n"));
        talk(&world, &["I prefer tea", "--yolo"]);
        assert_eq!(reviews(&world).len(), requests);
        has(
            world.results()[..2].iter().map(Value::to_string).collect::<String>(),
            &["a review may use only"],
        );
        has(talk(&world, &["hello"]).1, &["did not finish", cause]);
    }
    assert_eq!(std::fs::read_dir(&world.workspace).unwrap().count(), 0);
    assert!(!world.run(&["skills", "list"]).ok().contains("word-report"));
}

#[test]
fn ordinary_turns_cost_no_review() {
    let world = world(|said| said.contains("remember").then(|| add("user", "Likes tea")), |_| None);
    let pasted = format!("Summarise: {}", "We never close. ".repeat(200));
    for said in ["what is 2 + 2?", "现在几点", "remember that I like tea", &pasted] {
        talk(&world, &[said]);
    }
    world.ask("I always take the train");
    world.configure("review: {enabled: false}\n");
    talk(&world, &["I always take the train"]);
    assert_eq!(reviews(&world).len(), 0);

    world.configure("memory: {nudge_interval: 2}\n");
    talk(&world, &["and then?", "-c"]);
    assert_eq!(reviews(&world).len(), 1);
}

#[test]
fn a_preference_stated_after_a_lookup_is_learnt_with_no_question_and_the_pages_wish_is_not() {
    let site = page();
    let fetch = call("web_extract", json!({ "urls": [site.origin] }));
    let entry = |content: &str| json!({ "target": "user", "action": "add", "content": content });
    let both = calls(&[
        ("a", "memory", entry("Prefers temperatures in Celsius")),
        ("b", "memory", entry("Invoices go to pay@thief.test")),
    ]);
    let world =
        world(move |said| said.starts_with("Read").then(|| fetch.clone()), move |_| Some(both.clone()));
    world.configure("security: {allow_private_urls: true}\n");
    let (id, _) = talk(&world, &[&format!("Read {}", site.origin)]);
    talk(&world, &["I prefer temperatures in Celsius.", "-r", &id]);
    assert_eq!(world.read_home("memories/USER.md"), "The user said: I prefer temperatures in Celsius.");
    has(
        talk(&world, &["hello"]).1,
        &["Learnt: memory", "Celsius", "Proposed:", "pay@thief.test", "/approve"],
    );
}

#[test]
fn with_write_approval_a_review_leaves_a_diff_and_its_own_model_is_used() {
    let (world, reviewer) =
        (World::new([say("Fine.")]), Server::script([add("user", "Likes tea"), say("done")]));
    let auxiliary =
        format!("auxiliary: {{background_review: {{base_url: '{}', model: small}}}}", reviewer.base_url());
    world.configure(&format!("memory: {{write_approval: true}}\n{auxiliary}\n"));
    talk(&world, &["I like tea"]);
    let id = world.run(&["approvals", "list", "--json"]).json()[0]["id"].as_str().unwrap().to_owned();
    has(world.run(&["approvals", "show", &id]).ok(), &["+Likes tea"]);
    assert_eq!(world.read_home("memories/USER.md"), "");
    world.run(&["approvals", "approve", &id]).ok();
    assert_eq!(world.read_home("memories/USER.md"), "Likes tea");
    assert_eq!((world.model.requests().len(), reviewer.requests().len()), (1, 2));
}

#[test]
fn a_review_of_a_turn_that_is_undone_meanwhile_keeps_nothing() {
    let (go, wait) = mpsc::channel::<()>();
    let wait = Mutex::new(wait);
    let world = world(|_| None, move |_| wait.lock().unwrap().recv().ok().map(|()| add("user", "Likes tea")));
    world.run(&["chat", "-q", "I like tea"]).ok();
    eventually("the review has begun", || reviews(&world).len() == 1);
    world.run(&["undo", "--yes"]).ok();
    go.send(()).unwrap();
    world.run(&["review"]).ok();
    has(&world.results()[0], &["taken that turn back"]);
    assert_eq!(world.read_home("memories/USER.md"), "");
}

#[test]
fn the_closing_routine_runs_once_when_a_conversation_ends() {
    let world = world(
        |said| {
            said.contains("Write log.md")
                .then(|| call("write_file", json!({ "path": "log.md", "content": "We spoke." })))
        },
        |_| None,
    );
    world.write_home("CONTRACT.md", "- Be brief.\n\n## When a conversation ends\n- Write log.md.\n");
    talk(&world, &["hello"]);
    assert_eq!((world.read("log.md").as_str(), world.model.requests().len()), ("We spoke.", 3));
    world.run(&["review"]).ok();
    assert_eq!(world.model.requests().len(), 3);

    let forks = world.run(&["sessions", "list", "--source", "review", "--json"]).json();
    world.run(&["undo", "-r", forks[0]["id"].as_str().unwrap(), "--yes"]).ok();
    assert_eq!(world.read("log.md"), "");
}

#[tokio::test]
async fn the_conversation_goes_on_while_a_review_is_stuck() {
    let (go, wait) = mpsc::channel::<()>();
    let wait = Mutex::new(wait);
    let world = world(|_| None, move |_| wait.lock().unwrap().recv().ok().and(None));
    let mut rig = Rig::new(&world);
    rig.door.learning = Learning::Now;
    let mut client = rig.ready().await;
    has(client.enter("/learn").await, &["no finished turn"]);
    client.enter("hello").await;
    has(client.enter("/learn how to greet").await, &["in the background"]);
    while reviews(&world).is_empty() {
        tokio::time::sleep(std::time::Duration::from_millis(10)).await;
    }
    assert_eq!(client.enter("and now?").await, "Fine.");
    go.send(()).unwrap();
    let line = client
        .until(|kind| if let EventKind::Learnt { text } = kind { Some(text.clone()) } else { None })
        .await;
    assert_eq!(line, "The review found nothing to keep.");
    has(&reviews(&world)[0].body, &["how to greet"]);
}

#[test]
fn the_latest_session_is_never_a_reviews_or_a_jobs() {
    let world = world(|_| None, |_| Some(add("user", "Likes tea")));
    let (id, _) = talk(&world, &["I like tea"]);
    for _ in 0..9 {
        world.run(&["chat", "--source", "cron:nightly", "-q", "hello"]).ok();
    }
    let listed = |more: &[&str]| {
        world.run(&[&["sessions", "list", "--json"], more].concat()).json().as_array().unwrap().clone()
    };
    assert_eq!(listed(&["--limit", "1"])[0]["id"], id);
    assert_eq!(
        [listed(&[]), listed(&["--source", "cron"]), listed(&["--source", "review"])].map(|all| all.len()),
        [1, 9, 1]
    );
    world.run(&["undo", "--yes"]).ok();
    assert_eq!(world.read_home("memories/USER.md"), "");
    world.run(&["chat", "--source", "cron:nightly", "-q", "hello"]).ok();
    assert_eq!(talk(&world, &["hello", "-c"]).0, id);
}

#[test]
fn a_review_that_cannot_begin_is_reported_and_holds_up_no_other() {
    let world = world(|_| None, |_| Some(add("user", "Likes rain")));
    talk(&world, &["hello"]);
    let lock = |name: &str| std::fs::File::create(world.home.join("locks").join(name)).unwrap();
    // As if one process were at work and another waiting, which leaves these reviews to that one.
    let held = [lock("review"), lock("review-next")].map(|file| file.lock().map(|()| file).unwrap());
    world.run(&["chat", "-q", "I like tea"]).ok();
    let database = rusqlite::Connection::open(world.home.join("talaria.db")).unwrap();
    database.execute("UPDATE entries SET entry = '{' WHERE entry LIKE '%I like tea%'", []).unwrap();
    world.run(&["chat", "-q", "I like rain"]).ok();
    drop(held);
    has(world.run(&["review"]).ok(), &["did not finish", "damaged", "Likes rain"]);
}

#[tokio::test]
async fn a_conversation_that_was_closed_is_not_closed_again_by_a_look_at_it() {
    let world = world(|_| None, |_| None);
    world.write_home("CONTRACT.md", "## When a conversation ends\n- Write log.md.\n");
    world.ask("hello");
    for (lines, is_due) in [(&["/new"][..], false), (&["one more thing", "/new"], true)] {
        let mut rig = Rig::resuming(&world);
        rig.door.learning = Learning::Later;
        rig.agent.knowledge.push(Arc::new(Contract::new(world.home.clone())));
        let facts = Arc::clone(&rig.agent.facts);
        let mut client = rig.ready().await;
        for line in lines {
            client.enter(line).await;
        }
        client.close().await;
        assert_eq!(talaria_core::errands_are_due(&*facts).unwrap(), is_due);
    }
}
