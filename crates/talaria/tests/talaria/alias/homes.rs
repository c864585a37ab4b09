//! Archiving and repairing sessions, and copies of profiles.

use std::process::Command;

use serde_json::json;
use talaria_testkit::{Server, counterpart, say};

use crate::world::{World, has};

fn world() -> World {
    World::with(Server::with(|_| say("Done.")))
}

/// Their first messages.
fn listed(world: &World, words: &[&str]) -> Vec<String> {
    let sessions = world.run(&[words, &["--json"]].concat()).json();
    sessions
        .as_array()
        .unwrap()
        .iter()
        .map(|session| session["preview"].as_str().unwrap().to_owned())
        .collect()
}

#[test]
fn an_archived_session_is_hidden_and_spared_until_it_is_used() {
    let world = world();
    world.ask("walrus");
    world.run(&["-z", "heron", "--source", "script"]).ok();
    world.run(&["sessions", "archive", "-y"]).fails_with(&["say which sessions"]);
    world.run(&["sessions", "archive", "--source", "script"]).fails_with(&["--yes"]);
    assert_eq!(listed(&world, &["sessions", "archive", "--source", "script", "-y"]), ["heron"]);
    assert_eq!(listed(&world, &["sessions", "list", "--limit", "1"]), ["walrus"]);
    assert_eq!(listed(&world, &["sessions", "list", "--archived"]), ["heron"]);
    has(world.run(&["sessions", "search", "heron"]).ok(), &["heron"]);

    let prune = ["sessions", "prune", "--newer-than", "1", "--dry-run"];
    assert_eq!(listed(&world, &prune), ["walrus"]);
    assert_eq!(listed(&world, &[&prune[..], &["--include-archived"]].concat()), ["heron", "walrus"]);
    let archived = world.run(&["sessions", "list", "--archived", "--json"]).json();
    world.run(&["-z", "again", "-r", archived[0]["id"].as_str().unwrap()]).ok();
    assert_eq!(listed(&world, &["sessions", "list"]), ["heron", "walrus"]);
}

#[test]
fn a_damaged_search_index_is_found_and_built_anew() {
    let world = world();
    world.ask("the walrus is asleep");
    let search = || world.run(&["sessions", "search", "walrus"]);
    has(search().ok(), &["asleep"]);
    has(world.run(&["sessions", "repair"]).ok(), &["is sound"]);
    assert!(!world.home.join("backups").exists());

    let database = rusqlite::Connection::open(world.home.join("talaria.db")).unwrap();
    assert!(database.execute("DELETE FROM words_data WHERE id > 10", []).unwrap() > 0);
    drop(database);
    world.run(&["sessions", "repair", "--check-only"]).fails_with(&["is damaged"]);
    has(world.run(&["sessions", "repair"]).ok(), &["built anew"]);
    has(search().ok(), &["asleep"]);
    assert_eq!(std::fs::read_dir(world.home.join("backups")).unwrap().count(), 1);
}

#[test]
fn a_profile_is_exported_without_its_keys_and_cloned_without_its_sessions() {
    let world = world();
    world.write_home("SOUL.md", "You are a heron.");
    for name in [".env", ".env.bak", "skills/tea/.env", "mcp/tokens/shop.json"] {
        world.write_home(name, "SHOP_TOKEN=tok-12345678\n");
    }
    world.run(&["cron", "create", "every 2h", "Brew"]).ok();
    world.ask("walrus");
    let holds = |profile: &str, name: &str| world.home.join("profiles").join(profile).join(name).exists();

    world.run(&["profile", "create", "twin", "--clone-all"]).ok();
    has(world.run(&["-p", "twin", "cron", "list"]).ok(), &["Brew"]);
    assert!(!holds("twin", "mcp/tokens/shop.json"));
    assert!(holds("twin", ".env") && listed(&world, &["-p", "twin", "sessions", "list"]).is_empty());

    assert_eq!(world.run(&["profile", "export", "default"]).ok(), "default.zip\n");
    world.run(&["profile", "export", "default"]).fails_with(&["default.zip exists"]);
    world.run(&["profile", "import", "default.zip"]).fails_with(&["--name", "already"]);
    world.run(&["profile", "import", "default.zip", "--name", "copy"]).ok();
    assert_eq!(world.read_home("profiles/copy/SOUL.md"), "You are a heron.");
    assert_eq!(listed(&world, &["-p", "copy", "sessions", "list"]), ["walrus"]);
    assert!(
        ![".env", ".env.bak", "skills/tea/.env", "mcp", "profiles"].iter().any(|name| holds("copy", name))
    );

    world.run(&["profile", "export", "copy", "-o", "copy.tar.gz"]).ok();
    world.run(&["profile", "delete", "copy", "-y"]).ok();
    world.run(&["profile", "import", "copy.tar.gz"]).ok();
    assert!(holds("copy", "SOUL.md"));

    world.run(&["backup", "-o", "all.zip"]).ok();
    world.run(&["profile", "import", "all.zip"]).fails_with(&["several profiles"]);
    world.write("cut.tar.gz", [0x1f, 0x8b, 8, 0]);
    world.run(&["profile", "import", "cut.tar.gz"]).fails_with(&["cannot unpack"]);
    assert_eq!(std::fs::read_dir(world.home.join("profiles")).unwrap().count(), 2);
}

#[test]
fn a_profile_that_hermes_has_exported_is_imported_without_its_links() {
    let world = world();
    world.write("hermes/profiles/work/config.yaml", "agent: {max_turns: 7}\n");
    world.write("hermes/profiles/work/memories/USER.md", "Likes tea.");
    world.write("private", "Not the profile's.");
    let theirs = world.workspace.join("hermes");
    std::os::unix::fs::symlink(world.workspace.join("private"), theirs.join("profiles/work/SOUL.md"))
        .unwrap();
    let exported = Command::new("unshare")
        .args(["--map-root-user", "--net"])
        .arg(counterpart("hermes-0.19.0/bin/python"))
        .args(["-c", "from hermes_cli.profiles import export_profile; export_profile('work', 'work.tar.gz')"])
        .current_dir(&world.workspace)
        .env("HOME", &world.workspace)
        .env("HERMES_HOME", &theirs)
        .output()
        .unwrap();
    assert!(exported.status.success(), "{exported:?}");

    let ran = world.run(&["profile", "import", "work.tar.gz"]);
    has(format!("{}{}", ran.ok(), ran.stderr), &["Created", "SOUL.md\" is left out"]);
    assert_eq!(world.run(&["-p", "work", "config", "get", "agent.max_turns", "--json"]).json(), json!(7));
    has(world.run(&["-p", "work", "memory"]).ok(), &["Likes tea."]);
    assert!(!world.home.join("profiles/work/SOUL.md").exists());
}

#[test]
fn hermes_variable_opens_private_addresses() {
    let world = world();
    world.write_home(".env", "HERMES_ALLOW_PRIVATE_URLS=true\n");
    assert_eq!(world.run(&["config", "get", "security.allow_private_urls"]).ok(), "true\n");
}
