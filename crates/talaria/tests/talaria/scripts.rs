//! One-shot runs at their edges: failures, closed pipes, resuming, images and cost.

use std::process::Stdio;

use serde_json::{Value, json};
use talaria_testkit::{Server, call, eventually, fail, say, stream, unfinished};

use crate::commands::latest_id;
use crate::world::{Ran, World, has};

const PNG: &[u8] = b"\x89PNG\r\n\x1a\npixels";

/// The object of a run that must have failed.
#[track_caller]
fn failure(ran: &Ran) -> Value {
    assert_eq!(ran.code, Some(1), "{ran:?}");
    serde_json::from_str(&ran.stdout).unwrap()
}

#[test]
fn a_reader_that_has_left_does_not_change_the_exit_code() {
    let world = World::new([fail(400, "no good"), say("Fine.")]);
    let unread = |args: &[&str]| {
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        Ran::of(world.command(args).stdout(Stdio::from(writer)).spawn().unwrap())
    };
    unread(&["-z", "hi", "--output", "json"]).fails_with(&["no good"]);
    for args in [&["-z", "hi"][..], &["sessions", "export"], &["logs", "-f"]] {
        let ran = unread(args);
        assert_eq!((ran.code, ran.stderr.as_str()), (Some(0), ""));
    }
    world.write_home("config.yaml", "model: [");
    unread(&["config", "check", "--json"]).fails_with(&["not valid YAML"]);
}

#[test]
fn an_early_failure_is_a_json_object_too() {
    let broken = World::unconfigured();
    broken.write_home("config.yaml", "model: [");
    for (world, flags, cause) in [
        (broken, &[][..], "not valid YAML"),
        (World::unconfigured(), &[], "model"),
        (World::new([]), &["-r", "nothing"], "no session `nothing`"),
        (World::new([]), &["-p", "absent"], "no profile `absent`"),
        (World::new([]), &["-t", "fiel"], "did you mean"),
        (World::new([]), &["--image", "absent.png"], "absent.png"),
    ] {
        let ran = world.run(&[&["-z", "hi", "--output", "json"], flags].concat());
        let object = failure(&ran);
        assert_eq!(
            (&object["status"], &object["answer"], &object["tool_calls"]),
            (&json!("failed"), &json!(""), &json!([]))
        );
        has(&object["error"], &[cause]);
        has(&ran.stderr, &[cause]);
    }
}

#[test]
fn text_output_is_the_last_reply_alone_and_unharmed() {
    let looks = json!({ "tool_calls": [{ "index": 0, "id": "a", "function": { "name": "todo", "arguments": "{}" } }] });
    let world = World::new([
        stream(&[json!({ "content": "Let me **look" }), looks], "tool_calls"),
        unfinished(&[json!({ "content": "```\nHalf an" })]),
        say("## Sum\n\n2*3*4 is **24**, in __init__.py:\n```make\nall:\n\tcc a.c\n```"),
    ]);
    let ran = world.run(&["-q", "Go", "--output", "text"]);
    assert_eq!(ran.ok(), "Sum\n\n2*3*4 is 24, in __init__.py:\nall:\n\tcc a.c\n");
}

#[test]
fn quiet_goes_before_or_after_the_request_and_is_never_taken_for_it() {
    let world = World::with(Server::with(|_| say("Yes.")));
    for args in [&["chat", "-q", "Go", "-Q"][..], &["chat", "-Qq", "Go"], &["-Q", "chat", "--query=Go"]] {
        let ran = world.run(args);
        assert_eq!((ran.ok(), &ran.stderr), ("Yes.\n", &format!("session_id: {}\n", latest_id(&world))));
    }
    for args in [&["chat", "-q", "-Q"][..], &["-z", "--output=json"]] {
        world.pipe("Go", args).fails_with(&["the request must come first"]);
    }
    world.run(&["chat", "-q", "-Q", "Go"]).fails_with(&[]);
    assert_eq!(world.model.requests().len(), 3);
}

#[test]
fn continue_prefers_an_unfinished_session_that_nobody_holds() {
    let stall = || unfinished(&[]).then_stall();
    let world = World::new([stall(), stall(), say("Later."), say("Finished.")]);
    let start = |request: &str, count| {
        let agent = world.spawn(&["-z", request]);
        eventually("the model is asked", || world.model.requests().len() == count);
        agent
    };
    let (mut crashed, mut busy) = (start("crashed", 1), start("busy", 2));
    crashed.kill().unwrap();
    crashed.wait().unwrap();
    world.ask("later");
    let states = || {
        let listed = world.run(&["sessions", "list", "--json"]).json();
        listed.as_array().unwrap().iter().map(|session| session["state"].clone()).collect::<Vec<_>>()
    };
    assert_eq!(states(), ["finished", "running", "unfinished"]);
    has(world.run(&["sessions", "list"]).ok(), &["  later", "[running] busy", "[unfinished] crashed"]);

    let ran = world.run(&["chat", "-c"]);
    assert_eq!(ran.ok(), "Finished.\n");
    has(&ran.stderr, &["which is unfinished"]);
    assert!(world.model.last_request().texts("user")[0].starts_with("crashed"));
    assert_eq!(states(), ["finished", "finished", "running"]);
    busy.kill().unwrap();
    busy.wait().unwrap();
}

#[test]
fn resuming_in_another_folder_says_so() {
    let world = World::with(Server::with(|_| say("Yes.")));
    world.ask("here");
    assert_eq!(world.run(&["-c", "-z", "again"]).stderr, "");
    for flag in ["-z", "-q"] {
        let ran = Ran::of(world.command(&["-c", flag, "again"]).current_dir(&world.home).spawn().unwrap());
        assert_eq!(ran.ok(), "Yes.\n");
        has(&ran.stderr, &[&format!("works in {}, not in this folder", world.workspace.display())]);
    }
}

#[test]
fn export_takes_the_start_of_an_id_or_a_title() {
    let world = World::new([say("a"), say("b")]);
    world.ask("first");
    world.ask("second");
    let id = latest_id(&world);
    world.run(&["sessions", "rename", &id, "Taxes"]).ok();
    for name in [&id[..id.len() - 1], "Taxes"] {
        assert_eq!(world.run(&["sessions", "export", name]).json()["id"], id);
    }
    world.run(&["sessions", "export", "20"]).fails_with(&["several sessions"]);
    world.run(&["sessions", "export", "20000101_0"]).fails_with(&["no session"]);
    assert_eq!(world.workspace.read_dir().unwrap().count(), 0);
}

#[test]
fn images_are_known_by_their_bytes_and_reach_the_model() {
    let world = World::new([say("Four.")]);
    let files: [&[u8]; 4] = [PNG, b"\xff\xd8\xff\xe0", b"GIF89a", b"RIFF\0\0\0\0WEBP"];
    let names = ["a.jpg", "b", "图.gif", "d.png"];
    names.into_iter().zip(files).for_each(|(name, bytes)| world.write(name, bytes));
    world.run(&[&["-z", "What?"][..], &names.map(|name| ["--image", name]).concat()].concat()).ok();
    let starts = [
        "data:image/png;base64,iVBORw0KGgpwaXhlbHM=",
        "data:image/jpeg;",
        "data:image/gif;",
        "data:image/webp;",
    ];
    has(&world.model.last_request().body, &starts);

    world.write("text.png", "not an image");
    world.write("big.png", [PNG, &vec![0; 50_000_000]].concat());
    for (flags, cause) in [
        (&["-z", "What?", "--image", "text.png"][..], "not a PNG, JPEG, GIF or WebP"),
        (&["-z", "What?", "--image", "."], "cannot read the image"),
        (&["-z", "What?", "--image", "big.png"], "larger than 50 MB"),
        (&[&["-z", "What?"][..], &["--image", "b"].repeat(21)].concat(), "may have 20 images"),
        (&["-c", "--image", "b"], "needs a request"),
    ] {
        world.run(flags).fails_with(&[cause]);
    }
    assert_eq!(world.model.requests().len(), 1);
}

#[test]
fn local_only_refuses_a_cloud_model_after_a_resume_too() {
    let world = World::with(Server::with(|_| say("Yes.")));
    world.run(&["--local-only", "chat", "-q", "secret"]).ok();
    world.configure("  is_local: false\n");
    for flag in ["--local-only", "-c"] {
        world.run(&["-z", "secret", flag]).fails_with(&["local"]);
    }
    assert_eq!(world.model.requests().len(), 1);
    assert_eq!(world.ask("public"), "Yes.");
}

#[test]
fn a_cut_off_answer_is_printed_and_fails() {
    let world = World::with(Server::with(|_| stream(&[json!({ "content": "Once upon" })], "length")));
    let ran = world.run(&["-z", "Tell"]);
    assert_eq!((ran.code, ran.stdout.as_str()), (Some(1), "Once upon\n"));
    has(&ran.stderr, &["max_tokens"]);
    let object = failure(&world.run(&["-z", "Tell", "--output", "json"]));
    assert_eq!([&object["status"], &object["answer"]], ["cut_off", "Once upon"]);
}

#[test]
fn the_cost_is_in_the_json_if_it_is_known_and_a_cap_fails() {
    let world = World::new([say("a"), say("b"), call("todo", json!({}))]);
    let run = || world.run(&["-z", "Go", "--output", "json"]);
    world.configure("  is_local: false\n");
    assert_eq!(run().json().get("cost_usd"), Some(&Value::Null));
    assert_eq!(
        world.run(&["sessions", "export", &latest_id(&world)]).json().get("cost_usd"),
        Some(&Value::Null)
    );

    world.configure("  price: {input: 9000, output: 10000}\nbudget: {usd_per_turn: 0.5}\n");
    assert_eq!(run().json()["cost_usd"], 1.0);
    assert_eq!(world.run(&["sessions", "export", &latest_id(&world)]).json()["cost_usd"], 1.0);
    let object = failure(&run());
    assert_eq!((&object["status"], &object["cost_usd"]), (&json!("budget"), &json!(1.0)));
}

#[test]
fn an_export_has_the_whole_history_and_what_the_model_saw_instead() {
    let world = World::with(Server::with(|request| match request.json["model"].as_str() {
        Some("eyes") => say("A red kite."),
        Some("brief") => say("They talked about kites."),
        _ => reply_without_usage(),
    }));
    world.configure(
        "  context_length: 4096\nauxiliary: {vision: {model: eyes}, compression: {model: brief}}\n",
    );
    world.write("kite.png", PNG);
    world.run(&["-z", "What is this?", "--image", "kite.png"]).ok();
    for turn in 0..6 {
        world.run(&["-c", "-z", &format!("Part {turn}: {}", "wind and string ".repeat(200))]).ok();
    }
    assert!(!world.model.last_request().body.contains("Part 0"));

    let id = latest_id(&world);
    let exported = world.run(&["sessions", "export", &id]).json();
    assert_eq!(
        (&exported["message_count"], &exported["messages"][0]["images"][0]["media_type"]),
        (&json!(14), &json!("image/png"))
    );
    assert_eq!(
        exported["notes"][0],
        json!({ "type": "image_description", "text": "A red kite.", "after_messages": 1 })
    );
    has(&exported["notes"], &["summary", "They talked about kites."]);
    has(
        world.run(&["sessions", "show", &id]).ok(),
        &[
            "Attached: image/png, 14 B.\n\n### Images described",
            "Part 0",
            "## Compacted",
            "They talked about kites.",
        ],
    );
}

/// The size of the conversation is then judged by its text.
fn reply_without_usage() -> talaria_testkit::Response {
    let choice = json!({ "message": { "content": "Noted." }, "finish_reason": "stop" });
    talaria_testkit::reply_json(200, &json!({ "choices": [choice] }))
}
