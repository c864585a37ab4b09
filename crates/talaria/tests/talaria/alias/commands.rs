//! What Hermes' verbs and options do here.

use serde_json::{Value, json};
use talaria_testkit::{fail, say};

use crate::world::{Ran, World, has};

fn prompt(world: &World) -> String {
    world.model.last_request().texts("system").join("\n")
}

fn ids(listed: Value) -> Vec<String> {
    listed.as_array().unwrap().iter().map(|session| session["id"].as_str().unwrap().to_owned()).collect()
}

#[test]
fn a_line_in_hermes_words_is_run_in_ours() {
    let world = World::new([say("Hello.")]);
    assert_eq!(world.run(&["version"]).ok(), world.run(&["--version"]).ok());
    // A request that looks like a verb or an option of the table is still a request.
    assert_eq!(world.run(&["--cli", "-m", "pets", "chat", "--tui", "-q", "-w kanban"]).ok(), "Hello.\n");
    assert_eq!(world.model.last_request().json["model"], "pets");
    has(world.model.last_request().texts("user")[0], &["-w kanban"]);

    world.run(&["profile", "create", "work", "--no-alias"]).ok();
    world.run(&["-p", "work", "memory", "setup", "notes"]).ok();
    has(world.read_home("profiles/work/config.yaml"), &["provider: notes"]);
    world.run(&["memory", "off", "-p", "work"]).ok();
    assert!(!world.read_home("profiles/work/config.yaml").contains("notes"));
    has(world.run(&["gateway", "list"]).ok(), &["GATEWAY", "work", "stopped"]);

    world.run(&["auth", "add", "deepseek", "--type=api-key", "--api-key", "sk-first-12345678"]).ok();
    world.run(&["auth", "remove", "deepseek", "2"]).fails_with(&["one key"]);
    has(world.run(&["auth", "list", "deepseek"]).ok(), &["DEEPSEEK_API_KEY"]);
    world.run(&["logout", "--provider", "deepseek"]).ok();
    assert!(!world.read_home(".env").contains("sk-first"));

    let ran = world.run(&["insights", "--source", "cli", "--days", "1"]);
    has(ran.ok(), &["Requests today: 1"]);
    has(world.run(&["dump", "--show-keys"]).stderr, &["`--show-keys` has no effect"]);
}

#[test]
fn what_is_not_supported_does_nothing_and_a_slip_is_still_a_slip() {
    let world = World::new([]);
    world.run(&["kanban", "list"]).fails_with(&["`kanban` is not supported", "talaria workflow"]);
    world.run(&["-z", "hi", "--dev"]).fails_with(&["`chat --dev` is not supported", "one terminal chat"]);
    world.run(&["auth", "spotify"]).fails_with(&["`auth spotify` is not supported"]);
    world.run(&["sessions", "export", "out", "--no-redact"]).fails_with(&["--no-redact` is not supported"]);
    world.run(&["sesions", "pets"]).fails_with(&["unrecognized subcommand", "sessions"]);
    world.run(&["status", "--all", "--jsno"]).fails_with(&["unexpected argument '--jsno'"]);
    assert!(world.model.requests().is_empty() && !world.workspace.join("out").exists());
}

#[test]
fn a_run_can_leave_out_the_owners_additions() {
    let world = World::new((0..4).map(|_| say("Done.")));
    world.write_home("SOUL.md", "You are a heron.");
    world.write_home("memories/MEMORY.md", "The boat is blue.");
    world.write("AGENTS.md", "Use tabs.");
    let own = ["heron", "boat is blue", "Use tabs"];
    let ran = world.run(&["chat", "-Q", "-q", "hi", "--pass-session-id"]);
    has(prompt(&world), &own);
    has(prompt(&world), &[ran.stderr.split("session_id: ").nth(1).unwrap().trim()]);
    world.run(&["-z", "hi", "--ignore-rules"]).ok();
    assert!(!own.iter().any(|text| prompt(&world).contains(text)));

    world.write_home("config.yaml", "model: [broken");
    world.write_home(".env", format!("LM_BASE_URL={}\n", world.model.base_url()));
    let run = ["-z", "hi", "--provider", "lmstudio", "-m", "plain"];
    world.run(&run).fails_with(&["not valid YAML"]);
    world.run(&[&run[..], &["--ignore-user-config"]].concat()).ok();
    has(prompt(&world), &own);
    Ran::of(world.command(&run).env("HERMES_SAFE_MODE", "1").spawn().unwrap()).ok();
    assert!(!own.iter().any(|text| prompt(&world).contains(text)));
}

#[test]
fn the_usage_file_is_written_however_the_run_ends() {
    let world = World::new([say("Done."), fail(400, "broken")]);
    let usage = |more: &[&str]| {
        world.run(&[&["-z", "hi", "--usage-file", "spent/usage.json"], more].concat());
        let usage: Value = serde_json::from_str(&world.read("spent/usage.json")).unwrap();
        std::fs::remove_dir_all(world.workspace.join("spent")).unwrap();
        json!(["total_tokens", "api_calls", "model", "failed"].map(|name| &usage[name]))
    };
    assert_eq!(usage(&[]), json!([110, 1, "scripted", false]));
    assert_eq!(usage(&[]), json!([0, 0, "scripted", true]));
    assert_eq!(usage(&["-t", "fiel"]), json!([0, 0, null, true]));
}

#[test]
fn sessions_are_chosen_by_filters_and_pruned() {
    let world = World::new([say("One."), say("Two."), say("Three.")]);
    world.run(&["-z", "walrus", "--source", "Script"]).ok();
    world.run(&["-z", "more", "-c"]).ok();
    world.run(&["-z", "heron"]).ok();
    let [short, long] = &ids(world.run(&["sessions", "browse", "--json"]).json())[..] else { panic!() };
    world.run(&["sessions", "rename", short, "Tax 税务"]).ok();
    let cases: [(&[&str], &[&String]); 9] = [
        (&[], &[]),
        (&["--older-than", "1h"], &[]),
        (&["--newer-than", "2"], &[short, long]),
        (&["--before", "2999-01-01 12:00", "--after", "2001-01-01"], &[short, long]),
        (&["--title", "tax 税"], &[short]),
        (&["--source", "Script", "--cwd", ".", "--model", "SCRIPT"], &[long]),
        (&["--min-messages", "3", "--max-tool-calls", "0"], &[long]),
        (&["--max-tokens", "110"], &[short]),
        (&["--max-cost", "100", "--min-cost", "1"], &[]),
    ];
    for (filters, expected) in cases {
        let found = ids(world.run(&[&["sessions", "prune", "--dry-run", "--json"], filters].concat()).json());
        assert_eq!(found.iter().collect::<Vec<_>>(), expected, "{filters:?}");
    }
    assert_eq!(world.run(&["sessions", "export", "--title", "tax"]).json()["id"], json!(short));
    world.run(&["sessions", "prune", "--older-than", "soon"]).fails_with(&["`soon` is no time"]);
    world.run(&["sessions", "prune", "--title", "tax"]).fails_with(&["--yes"]);
    has(world.run(&["sessions", "search", "heron"]).ok(), &[short]);
    world.run(&["sessions", "prune", "--title", "tax", "-y"]).ok();
    world.run(&["sessions", "optimize"]).ok();
    assert_eq!(world.run(&["sessions", "stats", "--json"]).json()["by_source"], json!({ "Script": 1 }));
    has(world.run(&["sessions", "search", "walrus"]).ok(), &[long]);
}

#[test]
fn a_fallback_that_is_added_answers() {
    let (world, spare) = (World::new([fail(404, "gone")]), talaria_testkit::Server::script([say("Spare.")]));
    world.run(&["fallback", "add", "x", "--provider", "nope"]).fails_with(&["no provider `nope`"]);
    for name in ["first", "second", "third"] {
        world.run(&["fallback", "add", name, "--base-url", &spare.base_url()]).ok();
    }
    world.run(&["fallback", "rm", "1"]).ok();
    world.run(&["fallback", "remove", "third"]).ok();
    world.run(&["fallback", "remove", "2"]).fails_with(&["no fallback `2`"]);
    assert_eq!(world.ask("hi"), "Spare.");
    assert_eq!(spare.last_request().json["model"], "second");
    assert_eq!(world.run(&["fallback", "clear", "--json"]).json(), json!([]));

    world.configure("fallback_model: {provider: deepseek, model: old}\n");
    has(world.run(&["fallback"]).ok(), &["old"]);
    assert_eq!(world.run(&["fallback", "remove", "old", "--json"]).json(), json!([]));
}

#[test]
fn a_clone_has_the_memory_and_skills_and_no_jobs() {
    let world = World::new([]);
    world.write_home("memories/USER.md", "Likes tea.");
    world.write_home("skills/home/tea/SKILL.md", "---\nname: tea\ndescription: Brew tea\n---\nBoil.\n");
    world.run(&["cron", "create", "every 2h", "Brew"]).ok();
    world.run(&["profile", "create", "work", "--clone"]).ok();
    has(world.run(&["-p", "work", "memory"]).ok(), &["Likes tea."]);
    let local = world.run(&["-p", "work", "skills", "list", "--source", "local", "--json"]).json();
    assert_eq!((local.as_array().unwrap().len(), &local[0]["name"]), (1, &json!("tea")));
    assert!(!world.run(&["-p", "work", "cron", "list"]).ok().contains("Brew"));
    world.run(&["profile", "describe", "work", "--text", "Job: 茶"]).ok();
    assert_eq!(world.run(&["profile", "describe", "work"]).ok(), "Job: 茶\n");
}

#[test]
fn snapshots_can_be_forced_and_cleared() {
    let write =
        || [talaria_testkit::call("write_file", json!({ "path": "a", "content": "new" })), say("Done.")];
    let world = World::new(write().into_iter().chain(write()));
    world.configure("checkpoints: {enabled: false}\n");
    world.write("a", "old");
    world.run(&["-z", "write", "--checkpoints"]).ok();
    world.configure("");
    world.run(&["undo", "-y"]).ok();
    assert_eq!(world.read("a"), "old");
    world.ask("write");
    has(world.run(&["checkpoints"]).ok(), &["Snapshots are on", "7 days"]);
    world.run(&["checkpoints", "clear", "-f"]).ok();
    world.run(&["undo", "-y"]);
    assert_eq!(world.read("a"), "new");
}

#[test]
fn a_plugin_is_updated_from_where_it_came() {
    let world = World::new([]);
    world.write("kit/__init__.py", "def register(ctx): pass\n");
    world.write("kit/plugin.yaml", "name: kit\nversion: '1'\n");
    world.run(&["plugins", "install", "kit"]).ok();
    world.write("kit/plugin.yaml", "name: kit\nversion: '2'\n");
    let elsewhere =
        Ran::of(world.command(&["plugins", "update", "kit"]).current_dir(&world.home).spawn().unwrap());
    has(elsewhere.ok(), &["Installed kit 2", "not enabled"]);
}
