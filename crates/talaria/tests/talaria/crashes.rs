//! The real binary, killed with `kill -9` and resumed.

use std::collections::BTreeSet;
use std::process::{Child, Command};

use rusqlite::Connection;
use serde_json::{Value, json};
use talaria_testkit::{Server, call, calls, eventually, say, unfinished};

use crate::prompt::assert_each_extends_the_last;
use crate::world::{Ran, World, has, is_running};

fn kill(mut agent: Child) {
    agent.kill().unwrap();
    agent.wait().unwrap();
}

fn database(world: &World) -> Connection {
    Connection::open(world.home.join("talaria.db")).unwrap()
}

fn entries(world: &World) -> Vec<Value> {
    let database = database(world);
    let mut select = database.prepare("SELECT entry FROM entries ORDER BY seq").unwrap();
    select
        .query_map([], |row| row.get::<_, String>(0))
        .unwrap()
        .map(|entry| serde_json::from_str(&entry.unwrap()).unwrap())
        .collect()
}

/// A turn of five calls in two replies. Each effect shows how often it happened.
pub fn payments() -> Server {
    let pay = |id, name: &str| (id, "terminal", json!({ "command": format!("echo {name} >> ledger") }));
    Server::with(move |request| match request.results().len() {
        0 => calls(&[
            ("r1", "read_file", json!({ "path": "bills" })),
            ("r2", "search_files", json!({ "pattern": "rent", "path": "bills" })),
            pay("rent", "rent"),
        ]),
        3 => calls(&[
            (
                "mark",
                "patch",
                json!({ "mode": "replace", "path": "bills", "old_string": "due", "new_string": "+due" }),
            ),
            pay("gas", "gas"),
        ]),
        _ => say("All paid."),
    })
}

/// Checks that every call of [`payments`] has one result, and that the world agrees with them. Returns the calls in doubt.
#[track_caller]
pub fn check_payments(world: &World, cache_holds: bool) -> usize {
    let results = world.results();
    assert_eq!(results.len(), 5);
    assert_eq!(world.model.last_request().texts("user").len(), 1);
    results[..2].iter().for_each(|read| has(read, &["rent and gas due"]));
    let times = [
        world.read("ledger").matches("rent").count(),
        world.read("bills").matches('+').count(),
        world.read("ledger").matches("gas").count(),
    ];
    let mut in_doubt = 0;
    for (result, times) in results[2..].iter().zip(times) {
        if result["error"].is_null() {
            assert_eq!(times, 1, "{result}");
        } else {
            has(result, &["outcome unknown"]);
            assert!(times <= 1, "repeated: {result}");
            in_doubt += 1;
        }
    }
    if cache_holds {
        assert_each_extends_the_last(&world.model.requests());
    }
    in_doubt
}

#[test]
fn a_kill_at_any_journal_point_loses_nothing_and_repeats_nothing() {
    let begin = || {
        let world = World::with(payments());
        world.write("bills", "rent and gas due");
        world.run(&["sessions", "list"]).ok();
        world
    };
    let whole = begin();
    whole.ask("Pay the bills");
    let (points, mut in_doubt) = (entries(&whole).len(), 0);
    assert_eq!(points, 16);

    // Entries 1 and 2 accept the request together; before them nothing was promised.
    for point in 3..=points {
        let world = begin();
        // The agent hangs inside the write of that entry, holding the write lock, until it is killed.
        let forever =
            "WITH RECURSIVE spin(n) AS (SELECT 1 UNION ALL SELECT n FROM spin) SELECT count(*) FROM spin";
        let watcher = database(&world);
        watcher.execute_batch(&format!("CREATE TRIGGER hang AFTER INSERT ON entries WHEN new.seq = {point} BEGIN SELECT ({forever}); END")).unwrap();
        watcher.busy_timeout(std::time::Duration::from_millis(100)).unwrap();
        let agent = world.spawn(&["-z", "Pay the bills"]);
        eventually("the agent hangs", || {
            entries(&world).len() == point - 1 && watcher.execute_batch("BEGIN IMMEDIATE; COMMIT").is_err()
        });
        kill(agent);
        let before = entries(&world);
        watcher.execute_batch("DROP TRIGGER hang").unwrap();

        assert_eq!(world.run(&["chat", "-c"]).ok(), "All paid.\n", "killed at entry {point}");
        assert_eq!(entries(&world)[..before.len()], before);
        let count = |kind: &str| {
            before
                .iter()
                .filter(|entry| {
                    entry["type"] == kind
                        && ["rent", "mark", "gas"].contains(&entry["call"].as_str().unwrap())
                })
                .count()
        };
        let cut_short = count("tool_started") - count("tool_finished");
        assert_eq!(check_payments(&world, true), cut_short, "only a call that was cut short is in doubt");
        in_doubt += cut_short;
    }
    assert!(in_doubt >= 3, "each of the three effects was cut short somewhere");
}

#[test]
fn k08_an_unfinished_call_gets_one_result_and_is_not_run_again() {
    for signal in ["-INT", "-TERM", "-KILL"] {
        let slow = json!({ "command": "echo started >> runs; echo $$ > pid; sleep 60" });
        let world = World::new([
            calls(&[
                ("quick", "terminal", json!({ "command": "echo one | tee one" })),
                ("slow", "terminal", slow),
            ]),
            say("Hello."),
        ]);
        let agent = world.spawn(&["-z", "Go"]);
        eventually("the slow call runs", || world.read("pid").ends_with('\n'));
        assert!(Command::new("kill").args([signal, &agent.id().to_string()]).status().unwrap().success());
        assert_eq!(Ran::of(agent).code, (signal != "-KILL").then_some(130));
        eventually("the command is gone", || !is_running(&world.read("pid")));

        assert_eq!(world.run(&["chat", "-c", "-q", "hello"]).ok(), "Hello.\n");
        let (request, results) = (world.model.last_request(), world.results());
        assert_eq!((results.len(), &results[0]["exit_code"]), (2, &json!(0)));
        has(&results[1], &["interrupted"]);
        assert!(request.messages().last().unwrap()["content"].as_str().unwrap().starts_with("hello"));
        assert_eq!(world.read("runs"), "started\n");
    }
}

#[cfg(target_os = "linux")]
#[test]
fn no_child_outlives_a_killed_agent() {
    let sleeper = |name: &str| format!("sh -c 'echo $$ > {name}; exec sleep 300'");
    let world = World::new([
        call(
            "terminal",
            json!({ "command": format!("(setsid nohup {} >/dev/null 2>&1 &)", sleeper("daemon")) }),
        ),
        call("terminal", json!({ "command": sleeper("background"), "background": true, "pty": true })),
        call("terminal", json!({ "command": format!("trap '' TERM HUP; {} | cat", sleeper("foreground")) })),
    ]);
    let agent = world.spawn(&["-z", "Go"]);
    let pids = || ["daemon", "background", "foreground"].map(|name| world.read(name));
    eventually("all three run", || pids().iter().all(|pid| pid.ends_with('\n') && is_running(pid)));
    kill(agent);
    eventually("all three are gone", || !pids().iter().any(|pid| is_running(pid)));
}

#[test]
fn a_session_has_one_owner_at_a_time() {
    let world = World::new([unfinished(&[]).then_stall(), say("Free again.")]);
    let agent = world.spawn(&["-z", "Think"]);
    eventually("the model is asked", || world.model.requests().len() == 1);
    let id = world.run(&["sessions", "list", "--json"]).json()[0]["id"].as_str().unwrap().to_owned();
    world.run(&["-c", "-z", "Me too"]).fails_with(&[&format!("open in process {}", agent.id())]);
    world.run(&["sessions", "delete", &id, "-y"]).fails_with(&["open in process"]);
    kill(agent);
    assert_eq!(world.run(&["-c"]).ok(), "Free again.\n");
    // The answer can be had again, should its first printing have been lost.
    assert_eq!((world.run(&["-c"]).ok(), world.model.requests().len()), ("Free again.\n", 2));
}

#[test]
fn k27_many_processes_share_the_database_while_one_is_killed() {
    let world = World::with(Server::with(|request| match request.results().len() {
        steps if steps < 3 || request.body.contains("endless") => {
            call("tool_search", json!({ "query": steps.to_string() }))
        }
        _ => say("Stored."),
    }));
    let endless = || world.spawn(&["-z", "endless", "--max-turns", "1000000"]);
    let (steady, doomed) = (endless(), endless());
    std::thread::scope(|scope| {
        for writer in 0..8 {
            let world = &world;
            scope.spawn(move || {
                for round in 0..3 {
                    for ran in [
                        world.run(&["-z", &format!("note {writer}.{round}")]),
                        world.run(&["sessions", "list", "--limit", "99"]),
                    ] {
                        assert_eq!((ran.code, ran.stderr.as_str()), (Some(0), ""));
                    }
                }
            });
        }
        eventually("all are writing", || world.model.requests().len() > 40);
        kill(doomed);
    });
    kill(steady);

    let sessions = world.run(&["sessions", "export"]);
    let sessions = sessions.ok().lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
    let answered: BTreeSet<String> = sessions
        .filter(|session| session["messages"][7]["content"] == "Stored.")
        .map(|session| session["preview"].to_string())
        .collect();
    assert_eq!(answered.len(), 24);
    assert_eq!(
        database(&world).query_row("PRAGMA integrity_check", [], |row| row.get::<_, String>(0)).unwrap(),
        "ok"
    );
}

#[test]
fn k27_a_shared_disk_gets_no_write_ahead_log() {
    let world = World::new([]);
    let store = talaria_store::Store::open(&world.home, talaria_store::Disk::Shared).unwrap();
    assert_eq!(
        database(&world).query_row("PRAGMA journal_mode", [], |row| row.get::<_, String>(0)).unwrap(),
        "delete"
    );
    assert!(!world.home.join("talaria.db-wal").exists());
    drop(store);
}

#[test]
fn a_database_that_cannot_be_read_is_left_untouched() {
    let world = World::new([say("a")]);
    world.ask("hi");
    database(&world).execute_batch("UPDATE entries SET version = 2").unwrap();
    world.run(&["-c", "-z", "hi"]).fails_with(&["newer Talaria"]);
    database(&world).execute_batch("PRAGMA user_version = 99").unwrap();
    let path = world.home.join("talaria.db");
    for (bytes, cause) in
        [(std::fs::read(&path).unwrap(), "newer Talaria"), (b"not a database at all".repeat(50), "backup")]
    {
        std::fs::write(&path, &bytes).unwrap();
        world.run(&["-z", "hi"]).fails_with(&["talaria.db", cause]);
        assert!(std::fs::read(&path).unwrap() == bytes);
    }
}

#[test]
fn sessions_that_share_a_lock_file_are_held_and_let_go_one_by_one() {
    let folder = tempfile::tempdir().unwrap();
    let store = talaria_store::Store::open(folder.path(), talaria_store::Disk::Local).unwrap();
    let claim = |number: usize| talaria_protocol::Journal::claim(&store, &format!("会话/{number}"));
    let mut held: Vec<_> = (0..200).map(|number| claim(number).unwrap()).collect();
    held.truncate(100);
    // A child that another test is starting has our files until it runs its program.
    talaria_testkit::eventually("the others are free", || (100..200).all(|number| claim(number).is_ok()));
    for number in 0..100 {
        let refusal = claim(number).err().unwrap().0;
        assert!(refusal.contains(&format!("in process {};", std::process::id())), "{refusal}");
    }
}
