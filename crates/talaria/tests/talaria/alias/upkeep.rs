//! The commands with which Hermes users' scripts look after an installation.

use serde_json::json;
use talaria_testkit::{Server, call, say};

use crate::dashboard::devices::Served;
use crate::world::{World, has};

#[test]
fn only_this_homes_dashboards_are_listed_and_stopped() {
    let (world, other) = (World::unconfigured(), World::unconfigured());
    has(world.run(&["dashboard", "--stop"]).ok(), &["No dashboard"]);
    assert!(!world.home.exists());
    // One that was killed leaves its file behind.
    drop(Served::start(&world));
    has(world.run(&["dashboard", "--status"]).ok(), &["No dashboard"]);

    let _served = [&world, &world, &other].map(Served::start);
    let running = |world: &World| world.run(&["serve", "--status"]).ok().matches("Running: http://").count();
    assert_eq!(running(&world), 2);
    assert_eq!(world.run(&["dashboard", "--stop"]).ok().matches("Stopped").count(), 2);
    assert_eq!((running(&world), running(&other)), (0, 1));
}

#[test]
fn snapshots_are_pruned_by_age_and_by_size() {
    let write = |path| [call("write_file", json!({ "path": path, "content": "new" })), say("Done.")];
    let world = World::new(write("small").into_iter().chain(write("large")));
    let prune = |options: &[&str], turns: u32| {
        let ran = world.run(&[&["checkpoints", "prune"], options].concat());
        has(ran.ok(), &[&format!("Turns dropped: {turns}.")]);
    };
    prune(&[], 0);
    world.write("small", "old");
    world.ask("write");
    let ten_days_older = "UPDATE steps SET used = used - 10 * 86400000000000";
    let database = world.home.join("snapshots/snapshots.db");
    rusqlite::Connection::open(database).unwrap().execute(ten_days_older, []).unwrap();
    prune(&["--retention-days", "30", "--keep-orphans"], 0);
    prune(&["--retention-days", "0", "--max-size-mb", "0"], 0);
    prune(&[], 1);

    world.write("large", std::iter::repeat_with(fastrand::alphanumeric).take(3_000_000).collect::<String>());
    world.ask("write");
    prune(&[], 0);
    prune(&["--max-size-mb", "1"], 1);
    assert!(world.home.join("snapshots/snapshots.db").metadata().unwrap().len() < 1_000_000);
}

#[test]
fn the_logs_are_listed() {
    let world = World::unconfigured();
    assert_eq!(world.run(&["logs", "list", "--json"]).json(), json!([]));
    world.write_home("logs/errors.log", "12345");
    has(world.run(&["logs", "list"]).ok(), &["SIZE", "logs/errors.log"]);
    let listed = world.run(&["logs", "list", "--json"]).json();
    assert_eq!((&listed[0]["name"], &listed[0]["bytes"]), (&json!("errors"), &json!(5)));
}

#[test]
fn a_script_may_run_setup_and_the_checks() {
    let world = World::unconfigured();
    has(world.run(&["setup", "--non-interactive"]).ok(), &["talaria auth add PROVIDER"]);
    assert_eq!(world.run(&["acp", "--check"]).ok(), world.run(&["acp", "--version"]).ok());
    world.run(&["acp", "--setup", "--yes"]).fails_with(&["needs a terminal"]);
    assert!(!world.home.join("config.yaml").exists());

    let world = World::with(Server::with(|_| say("Hello.")));
    has(world.run(&["status", "--deep", "--all", "--json"]).stdout, &["\"checks\""]);
    assert!(!world.model.requests().is_empty());
    assert_eq!(world.run(&["gateway", "status", "--deep"]).code, Some(3));
}
