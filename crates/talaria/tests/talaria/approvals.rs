//! The ladder, the owner's rules, and questions and drafts that wait.

use serde_json::{Value, json};
use talaria_testkit::{Response, Server, call, eventually, say};

use crate::rig::Rig;
use crate::stand_in::StandIn;
use crate::world::{Ran, World, has};

fn sh(command: &str) -> Response {
    call("terminal", json!({ "command": command }))
}

fn write(path: &str, content: &str) -> Response {
    call("write_file", json!({ "path": path, "content": content }))
}

fn waiting(world: &World) -> Vec<Value> {
    world.run(&["approvals", "list", "--json"]).json().as_array().unwrap().clone()
}

fn next_waiting(world: &World) -> String {
    eventually("something waits", || !waiting(world).is_empty());
    waiting(world)[0]["id"].as_str().unwrap().to_owned()
}

#[track_caller]
fn check(config: &str, call: &[&str], verdict: &str) {
    let world = World::unconfigured();
    world.write_home("config.yaml", config);
    let explained = world.run(&[&["policy", "explain", "--json"], call].concat()).json();
    assert_eq!(explained["verdict"], verdict, "{config} {call:?}: {explained}");
}

#[test]
fn k41_k42_every_spelling_asks_and_with_nobody_to_ask_is_refused_at_once() {
    let spellings = [
        "rm -fr old",
        "rm -r -f old",
        "/bin/rm -rf old",
        "LANG=C rm -rf old",
        "true && rm -rf old",
        "sh -c 'rm -rf old'",
        "rm -rf 'old",
    ];
    spellings.iter().for_each(|command| check("", &[command], "ask"));
    check("", &["echo \"rm -rf old\""], "allow");

    let world =
        World::new(spellings.map(sh).into_iter().chain([say("Refused."), sh("rm -rf old"), say("Gone.")]));
    world.write("old/file", "x");
    world.ask("Tidy up");
    world.results().iter().for_each(|result| has(result, &["nobody can be asked", "--allow"]));
    assert_eq!((world.read("old/file").as_str(), waiting(&world).len()), ("x", 0));
    world.run(&["-z", "Tidy up", "--allow", "rm -rf old"]).ok();
    assert!(!world.workspace.join("old").exists());
}

#[test]
fn rules_match_parsed_commands_tools_paths_and_hosts() {
    let deny = "approvals: {mode: 'off', allow: ['git *'], deny: ['git push', 'tool:patch', 'read:private', 'write:final', 'host:*.ads.test']}";
    for command in [
        "git push",
        "cd x && GIT  'push' -f",
        "sh -c '/usr/bin/git push origin'",
        "env A=1 git push",
        "cat private/a",
    ] {
        check(deny, &[command], "deny");
    }
    check(deny, &["echo git push"], "allow");
    check(
        deny,
        &["patch", r#"{"mode": "replace", "path": "a", "old_string": "a", "new_string": "b"}"#],
        "deny",
    );
    check(deny, &["write_file", "private/../private/a"], "deny");
    check(deny, &["write_file", "final/a"], "deny");
    check(deny, &["read_file", "final/a"], "allow");
    check(deny, &["web_extract", "https://A.ads.test./x"], "deny");
    check(deny, &["web_extract", "https://roads.test/x"], "allow");

    let allow = "approvals: {allow: ['rm -rf build', 'write:~/notes', 'host:docs.test'], ask: [npm publish]}";
    check(allow, &["make && rm -rf build"], "allow");
    for command in
        ["rm -rf build src", "rm -rf build; rm -rf src", "sudo rm -rf build", "npm publish --tag x"]
    {
        check(allow, &[command], "ask");
    }
    check(allow, &["write_file", "~/notes/a.md"], "allow");
    check(allow, &["write_file", "~/other.md"], "ask");
    check(allow, &["write_file", "~/other.md", "--yolo"], "deny");
    check(allow, &["web_extract", "https://docs.test/?q=1", "--outside"], "allow");
    check(allow, &["web_extract", "https://docs.test.evil.test/", "--outside"], "ask");

    let hermes = "command_allowlist: [recursive delete, 'docker volume *']\napprovals: {mode: smart}";
    check(hermes, &["rm -rf old && docker volume rm v"], "allow");
    check(hermes, &["rm -rf old && git reset --hard"], "ask");
}

#[test]
fn the_strictest_level_applies() {
    check("permissions: read-only", &["write_file", "a", "--permissions", "write", "--yolo"], "deny");
    check("permissions: draft", &["write_file", "a"], "draft");
    check("permissions: Draft", &["rm -rf a", "--permissions", "read-only"], "deny");
    check(
        "",
        &["http_request", r#"{"url": "https://a.test/", "body": "x"}"#, "--permissions", "draft"],
        "draft",
    );
    check("permissions: read-only", &["read_file", "a"], "allow");
    let world = World::unconfigured();
    has(
        world.run(&["policy", "explain", "rm -rf old"]).ok(),
        &["ask: terminal rm -rf old", "deletes files recursively", "Writes to:"],
    );
}

#[test]
fn read_only_holds_for_commands_too_and_is_kept_on_resuming() {
    let site = StandIn::with(|_| say("hi"));
    let attempt = || [sh(&format!("cp a.txt b.txt; curl {}; sed -n 1p a.txt", site.origin)), say("Tried.")];
    let world = World::new([attempt(), attempt()].concat());
    world.configure("security: {allow_private_urls: true}\n");
    world.write("a.txt", "readable");
    world.run(&["-z", "Copy it", "--permissions", "read-only"]).ok();
    world.run(&["-c", "-z", "Try again"]).ok();
    world.results().iter().for_each(|result| has(result, &["readable", "read-only"]));
    assert_eq!((world.read("b.txt").as_str(), site.paths().len()), ("", 0));
}

#[test]
fn a_draft_changes_nothing_until_it_is_applied_and_then_only_as_shown() {
    let edit = |old, new| {
        call("patch", json!({ "mode": "replace", "path": "a.txt", "old_string": old, "new_string": new }))
    };
    let command = call("terminal", json!({ "command": "mkdir made", "access": ["write:."] }));
    let world = World::new([
        edit("one", "一\n壹"),
        edit("two", "二"),
        write("b.txt", "new"),
        write("c.txt", "no"),
        command,
        say("Drafted."),
    ]);
    world.configure("permissions: draft\n");
    world.write("a.txt", "one\ntwo\n");
    has(world.run(&["-z", "Edit"]).stderr, &["stored as draft"]);
    assert_eq!([world.read("a.txt"), world.read("b.txt")], ["one\ntwo\n", ""]);
    let ids: Vec<String> =
        waiting(&world).iter().map(|draft| draft["id"].as_str().unwrap().to_owned()).collect();
    has(world.run(&["approvals", "show", &ids[0]]).ok(), &["-one", "+一"]);

    for id in [&ids[0], &ids[1], &ids[4]] {
        has(world.run(&["approvals", "approve", id]).ok(), &["Applied"]);
    }
    assert_eq!(world.read("a.txt"), "一\n壹\n二\n");
    assert!(world.workspace.join("made").is_dir());
    world.run(&["approvals", "approve", &ids[0]]).fails_with(&["nothing waits"]);

    world.write("b.txt", "the owner's own");
    world.run(&["approvals", "apply", &ids[2]]).fails_with(&["has changed since"]);
    world.run(&["approvals", "discard", &ids[3]]).ok();
    assert_eq!([world.read("b.txt"), world.read("c.txt")], ["the owner's own", ""]);
    assert_eq!((waiting(&world).len(), world.model.requests().len()), (1, 6));
    assert_eq!(world.run(&["insights", "--json"]).json()["total"]["requests"], 6);

    let session = waiting(&world)[0]["session"].as_str().unwrap().to_owned();
    world.run(&["sessions", "delete", &session, "--yes"]).ok();
    assert_eq!(waiting(&world).len(), 0);
}

#[test]
fn a_parked_question_is_answered_by_another_process_once_for_the_session_or_always() {
    let remove = |name: &str| sh(&format!("mkdir -p {name}; rm -rf {name}"));
    let world = World::new([
        remove("a"),
        remove("a"),
        remove("a"),
        remove("b"),
        remove("c"),
        say("Done."),
        remove("b"),
        remove("a"),
        say("Again."),
    ]);
    world.configure("# mine\n");
    let agent = world.spawn(&["-z", "Tidy up", "--park", "600"]);
    let first = next_waiting(&world);
    has(
        world.run(&["approvals", "show", &first]).ok(),
        &["mkdir -p a; rm -rf a", "deletes files recursively"],
    );
    has(world.run(&["status"]).ok(), &[&first]);
    world.run(&["approvals", "approve", &first]).ok();
    for [verb, more] in [["approve", "--session"], ["approve", "--always"], ["answer", "留着"]] {
        world.run(&["approvals", verb, &next_waiting(&world), more]).ok();
    }
    assert_eq!(Ran::of(agent).ok(), "Done.\n");
    assert_eq!(
        world.results().iter().map(|result| result["exit_code"] == 0).collect::<Vec<_>>(),
        [true, true, true, true, false]
    );
    has(&world.results()[4], &["留着"]);
    has(world.read_home("config.yaml"), &["# mine", "call:terminal mkdir -p b; rm -rf b"]);

    world.ask("In a new session");
    assert_eq!(
        world.results().iter().map(|result| result["exit_code"] == 0).collect::<Vec<_>>(),
        [true, false]
    );
}

#[test]
fn a_question_survives_a_kill_and_its_answer_finishes_the_turn() {
    for (signal, verb, survives) in
        [("-KILL", "approve", false), ("-KILL", "deny", true), ("-TERM", "approve", false)]
    {
        let world = World::new([sh("rm -rf old"), say("Finished.")]);
        world.write("old/file", "x");
        let mut agent = world.spawn(&["-z", "Tidy up", "--park", "600"]);
        let id = next_waiting(&world);
        assert!(
            std::process::Command::new("kill")
                .args([signal, &agent.id().to_string()])
                .status()
                .unwrap()
                .success()
        );
        agent.wait().unwrap();
        assert_eq!(world.run(&["approvals", verb, &id]).ok(), "Finished.\n");
        assert_eq!((world.workspace.join("old").exists(), waiting(&world).len()), (survives, 0));
    }
}

#[test]
fn a_question_that_expires_is_refused() {
    let world = World::new([sh("rm -rf old"), say("Nobody answered.")]);
    world.write("old/file", "x");
    world.run(&["-z", "Tidy up", "--park", "1"]).ok();
    has(&world.results()[0], &["did not answer in time"]);
    assert_eq!((world.read("old/file").as_str(), waiting(&world).len()), ("x", 0));
}

#[test]
fn a_yes_widens_the_bounds_of_that_call_alone() {
    let asking = call("terminal", json!({ "command": "rev ~/.ssh/key", "access": ["read:~/.ssh"] }));
    let world = World::new([asking, sh("rev ~/.ssh/key"), say("Done.")]);
    world.write("../user/.ssh/key", "abc123\n");
    let agent = world.spawn(&["-z", "Push", "--park", "600"]);
    let id = next_waiting(&world);
    has(world.run(&["approvals", "show", &id]).ok(), &["read:", "/user/.ssh", "rev ~/.ssh/key"]);
    world.run(&["approvals", "approve", &id]).ok();
    Ran::of(agent).ok();
    assert_eq!(world.results()[0]["output"], "321cba");
    assert_ne!(world.results()[1]["exit_code"], 0);
}

#[test]
fn a_changed_rule_holds_for_the_very_next_call_and_for_one_that_waits() {
    let mut world = World::unconfigured();
    let config = world.home.join("config.yaml");
    world.model = Server::with(move |request| {
        let add =
            |text: &str| std::fs::write(&config, std::fs::read_to_string(&config).unwrap() + text).unwrap();
        match request.results().len() {
            _ if request.method != "POST" => {}
            1 => add("approvals: {deny: [touch]}\n"),
            2 => add("not: [yaml\n"),
            3 => return say("Done."),
            _ => {}
        }
        sh(&format!("touch {}", request.results().len()))
    });
    world.configure("");
    world.ask("Touch three files");
    assert_eq!(["0", "1", "2"].map(|name| world.workspace.join(name).exists()), [true, false, false]);
    has(&world.results()[1], &["deny rule"]);
    has(&world.results()[2], &["rules cannot be read", "config.yaml"]);

    let world = World::new([sh("rm -rf old"), say("Done.")]);
    world.write("old/file", "x");
    let agent = world.spawn(&["-z", "Tidy up", "--park", "600"]);
    let id = next_waiting(&world);
    world.configure("permissions: read-only\n");
    world.run(&["approvals", "approve", &id]).ok();
    Ran::of(agent).ok();
    assert_eq!(world.read("old/file"), "x");
}

#[tokio::test]
async fn slash_commands_answer_apply_and_clear_the_mark() {
    let world = World::new([write("a.txt", "x"), say("Drafted.")]);
    let mut rig = Rig::new(&world);
    rig.door.permissions = Some(talaria_protocol::Permissions::Draft);
    let mut client = rig.ready().await;
    has(client.enter("/approvals").await, &["Nothing waits"]);
    client.enter("Write it").await;
    has(client.enter("/approvals").await, &["draft", "a.txt"]);
    has(client.enter("/approve").await, &["Applied"]);
    assert_eq!(world.read("a.txt"), "x");

    let world = World::new([say("Hello, guest.")]);
    let mut rig = Rig::new(&world);
    rig.door.origin.trust = talaria_protocol::Trust::Guest;
    let mut guest = rig.ready().await;
    guest.enter("Hello").await;
    has(guest.enter("/trust").await, &["only the owner"]);
    guest.close().await;
    let mut owner = Rig::resuming(&world).ready().await;
    has(owner.enter("/status").await, &["Outside text: from a message"]);
    owner.enter("/trust").await;
    has(owner.enter("/status").await, &["Outside text: none"]);
}

#[test]
fn an_edit_is_shown_with_its_diff_and_remembered_by_its_real_path() {
    let world = World::new([
        sh("cd ~/a"),
        write("n.txt", "第一"),
        write("n.txt", "again"),
        sh("cd ../b"),
        write("n.txt", "x"),
        say("Done."),
    ]);
    ["a", "b"].iter().for_each(|folder| world.write(&format!("../user/{folder}/n.txt"), "old\n"));
    let agent = world.spawn(&["-z", "Write", "--park", "600"]);
    let id = next_waiting(&world);
    has(world.run(&["approvals", "show", &id]).ok(), &["-old", "+第一", "outside the writable folders"]);
    world.run(&["approvals", "approve", &id, "--session"]).ok();
    world.run(&["approvals", "deny", &next_waiting(&world)]).ok();
    Ran::of(agent).ok();
    assert_eq!([world.read("../user/a/n.txt"), world.read("../user/b/n.txt")], ["again", "old\n"]);
}

#[test]
fn a_draft_tells_the_model_nothing_of_a_hidden_file() {
    let guess = json!({ "mode": "replace", "path": "~/.aws/credentials", "old_string": "key = hunter", "new_string": "x" });
    let wrong = json!({ "mode": "replace", "path": "~/.aws/credentials", "old_string": "key = huntex2", "new_string": "x" });
    let world = World::new([call("patch", guess), call("patch", wrong), say("Done.")]);
    world.write("../user/.aws/credentials", "key = hunter2\n");
    world.run(&["-z", "Edit", "--permissions", "draft"]).ok();
    assert!(
        world
            .results()
            .iter()
            .all(|result| result["error"].is_null() && !result.to_string().contains("hunter"))
    );
}

#[tokio::test]
async fn a_draft_keeps_its_mark_and_its_target_when_another_session_applies_it() {
    let (site, elsewhere) = (StandIn::with(|_| say("a page")), StandIn::with(|_| say("hi")));
    let build =
        json!({ "command": format!("touch built; curl {}; true", elsewhere.origin), "access": ["write:."] });
    let world = World::new([
        call("web_extract", json!({ "urls": [site.origin] })),
        call("terminal", build),
        sh("echo hi >> notes.txt"),
        say("Drafted."),
    ]);
    world.configure("permissions: draft\nsecurity: {allow_private_urls: true}\n");
    world.write("../user/.bashrc", "mine");
    world.ask(&site.origin);
    let _holds_the_session = Rig::resuming(&world).ready().await;
    let ids: Vec<String> =
        waiting(&world).iter().map(|draft| draft["id"].as_str().unwrap().to_owned()).collect();

    world.run(&["approvals", "approve", &ids[0]]).ok();
    assert_eq!((world.workspace.join("built").exists(), elsewhere.paths().len()), (true, 0));
    std::os::unix::fs::symlink("../user/.bashrc", world.workspace.join("notes.txt")).unwrap();
    world.run(&["approvals", "approve", &ids[1]]).fails_with(&["has changed since"]);
    assert_eq!(world.read("../user/.bashrc"), "mine");
}

#[test]
fn a_lasting_yes_holds_in_its_own_workspace_only() {
    let mut world = World::unconfigured();
    let explain = |world: &World| world.run(&["policy", "explain", "rm -rf ./*", "--json"]).json();
    world.write_home("config.yaml", format!("approvals: {{allow: {}}}", explain(&world)["grants"]));
    assert_eq!(explain(&world)["verdict"], "allow");
    world.write("other/a", "");
    world.workspace.push("other");
    assert_eq!(explain(&world)["verdict"], "ask");
}

#[test]
fn a_rule_that_could_match_nothing_is_reported() {
    for (rule, words) in [
        ("tool:web", "names no tool"),
        ("web_extract", "tool:web_extract"),
        ("~/税务", "read:~/税务"),
        ("host:*localhost", "not a host"),
    ] {
        let world = World::unconfigured();
        world.write_home("config.yaml", format!("approvals: {{deny: ['{rule}']}}"));
        has(world.run(&["config", "check"]).stderr, &[words]);
    }
    check("approvals: {deny: ['read:$HOME/税务']}", &["read_file", "~/税务/a"], "deny");
    check("approvals: {deny: ['harm:recursive delete']}", &["rm -r a"], "deny");
}
