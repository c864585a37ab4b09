//! Histories as Hermes leaves them after crashes and rewrites, and imports that are repeated or cut short.

use rusqlite::{Connection, params};
use serde_json::{Value, json};
use talaria_testkit::{Server, eventually, say};

use super::{counts, hermes_home, import, sessions, write_hermes};
use crate::world::{Ran, World, has};

/// `state.db`, with only the columns that matter here, as an older Hermes has fewer too.
pub struct Past(pub Connection);

impl Past {
    pub fn new(world: &World) -> Self {
        write_hermes(world, "state.db", "");
        let database = Connection::open(hermes_home(world).join("state.db")).unwrap();
        let tables = "PRAGMA synchronous = OFF;
            CREATE TABLE sessions (id TEXT PRIMARY KEY, source, title, user_id, started_at DEFAULT 1.7e9);
            CREATE TABLE messages (id INTEGER PRIMARY KEY AUTOINCREMENT, session_id TEXT, role, content, tool_call_id,
                tool_calls, tool_name, timestamp DEFAULT 1.7e9, active DEFAULT 1, compacted DEFAULT 0);
            CREATE INDEX by_session ON messages (session_id)";
        database.execute_batch(tables).unwrap();
        Self(database)
    }

    pub fn add(&self, session: &str, role: &str, content: &str, answers: Option<&str>, calls: Option<Value>) {
        self.0.execute("INSERT OR IGNORE INTO sessions (id, source) VALUES (?1, 'cli')", [session]).unwrap();
        let insert = "INSERT INTO messages (session_id, role, content, tool_call_id, tool_calls) VALUES (?, ?, ?, ?, ?)";
        self.0
            .execute(insert, params![session, role, content, answers, calls.map(|it| it.to_string())])
            .unwrap();
    }

    fn turn(&self, session: &str, asked: &str) {
        self.add(session, "user", asked, None, None);
        self.add(session, "assistant", "Yes.", None, None);
    }
}

pub fn call(id: &str, tool: &str, arguments: impl ToString) -> Value {
    json!({ "id": id, "type": "function", "function": { "name": tool, "arguments": arguments.to_string() } })
}

fn world() -> World {
    World::with(Server::with(|_| say("Done.")))
}

fn shown(world: &World, session: &str) -> String {
    // The heading may repeat the first message.
    world.run(&["sessions", "show", session]).ok().split_once('\n').unwrap().1.to_owned()
}

#[test]
fn any_rows_at_all_make_a_history_that_providers_take_and_lose_no_words() {
    let (world, mut random) = (world(), fastrand::Rng::with_seed(15));
    let past = Past::new(&world);
    let mut words = vec![Vec::new(); 8];
    for (session, words) in words.iter_mut().enumerate() {
        let session = format!("s{session}");
        for row in 0..40 {
            let word = format!("word{row:02}{}", "x".repeat(row));
            let mut id = || ["a", "b", "", "functions.terminal:0"][random.usize(..4)];
            let calls =
                json!([call(id(), "terminal", "{\"comm"), call(id(), "", ""), call(id(), "a.b", "{}")]);
            let answers = id();
            match random.u8(..10) {
                0 | 1 => past.add(&session, "user", &word, None, None),
                2 => past.add(&session, "assistant", &word, None, None),
                3 | 4 => past.add(&session, "assistant", &word, None, Some(calls)),
                5..=7 => past.add(&session, "tool", &word, Some(answers), None),
                8 => past.add(&session, "system", &word, None, Some(json!("no list"))),
                _ => {
                    past.add(&session, ["user", "assistant", "tool"][row % 3], " ", None, None);
                    continue;
                }
            }
            words.push(word);
        }
    }
    has(import(&world, &[]), &["whose other half Hermes had lost"]);
    for (session, words) in words.iter().enumerate() {
        world.configure(
            ["", "  api_mode: anthropic_messages\n", "  api_mode: codex_responses\n"][session % 3],
        );
        assert_eq!(world.run(&["-r", &format!("s{session}"), "-z", "Go on"]).ok(), "Done.\n");
        let sent = world.model.last_request().body;
        assert!(words.iter().all(|word| sent.matches(word).count() == 1), "{words:?}\n{sent}");
    }
}

#[test]
fn odd_rows_are_carried_or_counted() {
    let world = world();
    let past = Past::new(&world);
    let png = "data:image/png;base64,iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg==";
    let parts = json!([{ "type": "text", "text": "這是什麼" }, { "type": "image_url", "image_url": { "url": png } }, { "type": "input_audio" }]);
    past.turn("../../etc", &format!("\0json:{parts}"));
    past.turn("undone", "kept");
    past.turn("undone", "regretted");
    past.add("read", "user", "Look it up", None, None);
    past.add("read", "assistant", "", None, Some(json!([call("a", "web_extract", "{}")])));
    past.add("read", "tool", "a page", Some("a"), None);
    past.turn("mine", "hello");
    past.turn("theirs", "hello");
    let edits = "UPDATE messages SET active = 0 WHERE id IN (5, 6);
        UPDATE messages SET content = CAST(x'6b657074ff' AS TEXT), timestamp = 'noon' WHERE id = 3;
        UPDATE sessions SET source = 'telegram', user_id = iif(id = 'mine', 42, 7) WHERE id IN ('mine', 'theirs');
        INSERT INTO sessions (id) VALUES ('empty')";
    past.0.execute_batch(edits).unwrap();
    write_hermes(&world, ".env", "TELEGRAM_BOT_TOKEN=1:abc\nTELEGRAM_ALLOWED_USERS=42\n");

    let report = import(&world, &[]);
    has(
        &report,
        &[
            "no messages: 1",
            "undone in Hermes: 2",
            "3.7 MB: 1",
            "../../etc has an id that cannot name a folder",
        ],
    );
    assert!(
        shown(&world, "undone").contains("kept\u{fffd}") && !shown(&world, "undone").contains("regretted")
    );
    world.run(&["-r", "hermes_", "-z", "Again?"]).ok();
    has(world.model.last_request().body, &["這是什麼", "data:image/png"]);
    let is_marked = |session: &str| {
        let database = Connection::open(world.home.join("talaria.db")).unwrap();
        let select = "SELECT marked FROM search_sessions JOIN sessions ON key = session WHERE id = ?1";
        database.query_row(select, [session], |row| row.get::<_, bool>(0)).unwrap()
    };
    assert_eq!(["read", "theirs", "mine", "undone"].map(is_marked), [true, true, false, false]);
}

#[test]
fn a_second_import_adds_what_is_new_and_keeps_what_the_owner_did() {
    let world = world();
    let past = Past::new(&world);
    ["grows", "rewritten", "both", "deleted"].iter().for_each(|session| past.turn(session, "first"));
    past.0.execute("UPDATE sessions SET title = 'Old ' || id", []).unwrap();
    import(&world, &[]);
    world.run(&["sessions", "rename", "grows", "Mine"]).ok();
    world.run(&["sessions", "delete", "deleted", "--yes"]).ok();
    world.run(&["-r", "both", "-z", "said here"]).ok();
    past.0.execute("DELETE FROM messages WHERE session_id = 'rewritten'", []).unwrap();
    ["grows", "rewritten", "both", "deleted", "new"].iter().for_each(|session| past.turn(session, "second"));

    assert_eq!(counts(&import(&world, &[]), "sessions"), [1, 3, 0, 1]);
    assert_eq!(counts(&import(&world, &[]), "sessions"), [0, 0, 4, 1]);
    let said =
        |session| ["first", "second", "said here"].map(|word| shown(&world, session).matches(word).count());
    assert_eq!(
        ["Mine", "Old rewritten", "both", "both-hermes-1"].map(said),
        [[1, 1, 0], [0, 1, 0], [1, 0, 1], [0, 1, 0]]
    );
    assert_eq!(sessions(&world).len(), 5);
    assert!(!world.run(&["sessions", "search", "first"]).ok().contains("rewritten"));
}

fn fill(past: &Past, sessions: std::ops::Range<usize>) {
    past.0.execute_batch("BEGIN").unwrap();
    for session in sessions {
        for _ in 0..20 {
            past.add(&format!("s{session}"), "user", "Read it", None, None);
            past.add(
                &format!("s{session}"),
                "assistant",
                "",
                None,
                Some(json!([call("a", "read_file", "{}")])),
            );
            past.add(&format!("s{session}"), "tool", &"-".repeat(100_000), Some("a"), None);
        }
    }
    past.0.execute_batch("COMMIT").unwrap();
}

#[test]
fn an_import_that_was_killed_is_finished_by_the_next() {
    let world = world();
    fill(&Past::new(&world), 0..6);
    world.run(&["sessions", "list"]).ok();
    let database = Connection::open(world.home.join("talaria.db")).unwrap();
    let count = |what: &str| {
        database.query_row(&format!("SELECT count(*) FROM {what}"), [], |row| row.get::<_, i64>(0))
    };
    for begun in [1, 3] {
        let mut child = world.spawn(&["import", "hermes"]);
        eventually("a session is begun", || count("sessions").is_ok_and(|count| count >= begun));
        child.kill().unwrap();
        Ran::of(child);
    }
    import(&world, &[]);
    assert_eq!((count("sessions"), count("entries")), (Ok(6), Ok(6 * 20 * 4)));
    assert!(!world.home.join("locks/importing").exists());
}

#[test]
fn memory_does_not_grow_with_the_database() {
    let peak_kb = |sessions| {
        let world = world();
        fill(&Past::new(&world), 0..sessions);
        let measure = "import resource as r, subprocess as s, sys; s.run(sys.argv[1:], check=True, stdout=s.DEVNULL); \
                       print(r.getrusage(r.RUSAGE_CHILDREN).ru_maxrss)";
        let mut command = std::process::Command::new("python3");
        command.args(["-c", measure, crate::world::TALARIA, "import", "hermes"]).envs(world.variables());
        let output = command
            .env_remove("HERMES_HOME")
            .env("HOME", world.home.with_file_name("user"))
            .output()
            .unwrap();
        String::from_utf8(output.stdout).unwrap().trim().parse::<u64>().unwrap()
    };
    // 8 MB against 48.
    let (small, large) = (peak_kb(4), peak_kb(24));
    assert!(large < small + 10_000, "{small} kB, and then {large} kB");
}

#[test]
fn a_damaged_database_holds_up_nothing_else() {
    let world = world();
    write_hermes(&world, "state.db", "not a database, though long enough to be taken for the start of one");
    write_hermes(&world, "SOUL.md", "Be brief.");
    let ran = world.run(&["import", "hermes"]);
    ran.fails_with(&["1 of the steps failed"]);
    has(ran.stdout, &["state.db", "hermes sessions repair"]);
    assert_eq!(world.read_home("SOUL.md"), "Be brief.");
}

#[test]
fn a_session_that_hermes_has_archived_is_archived_here() {
    let world = world();
    let past = Past::new(&world);
    past.turn("early", "walrus");
    past.turn("late", "heron");
    let archived =
        || world.run(&["sessions", "list", "--archived", "--json"]).json().as_array().unwrap().len();
    past.0
        .execute_batch(
            "ALTER TABLE sessions ADD archived DEFAULT 0; UPDATE sessions SET archived = id = 'early'",
        )
        .unwrap();
    import(&world, &[]);
    assert_eq!(archived(), 1);
    past.0.execute_batch("UPDATE sessions SET archived = 1").unwrap();
    import(&world, &[]);
    assert_eq!(archived(), 2);
}
