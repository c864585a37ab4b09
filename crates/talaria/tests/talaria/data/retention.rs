//! `sessions.auto_prune`.

use talaria_protocol::Journal;
use talaria_store::{Disk, Store};

use super::{database, sessions, world};
use crate::gateway::Bot;
use crate::world::{World, has};

fn age(world: &World, days: u32, condition: &str) {
    let update = format!("UPDATE sessions SET updated_at = updated_at - {days} * 86400000 WHERE {condition}");
    assert!(database(&world.home).execute(&update, []).unwrap() > 0);
}

#[test]
fn old_sessions_go_only_if_asked_and_not_while_they_are_open_or_waiting() {
    let world = world();
    let draft = r#"call write_file {"path":"a","content":""}"#;
    world.run(&["--permissions", "draft", "-z", draft]);
    for request in ["open", "recent", "stale"] {
        world.ask(request);
    }
    age(&world, 29, "true");
    age(&world, 100, "preview != 'recent'");
    world.run(&["review"]).ok();
    assert_eq!(sessions(&world, "default").len(), 4);

    let open = "SELECT id FROM sessions WHERE preview = 'open'";
    let open: String = database(&world.home).query_row(open, [], |row| row.get(0)).unwrap();
    let claim = Store::open(&world.home, Disk::Local).unwrap().claim(&open).unwrap();
    world.configure("sessions: {auto_prune: true, retention_days: 30, min_interval_hours: 2}");
    has(world.run(&["review"]).ok(), &["after 30 days without use: 1"]);
    assert_eq!(sessions(&world, "default"), [draft, "open", "recent"]);

    drop(claim);
    talaria_testkit::eventually("it is free", || world.is_free(&open));
    world.run(&["review"]).ok();
    assert_eq!(sessions(&world, "default").len(), 3);
    database(&world.home)
        .execute_batch("UPDATE facts SET value = value - 7200000 WHERE key = 'sessions-pruned'")
        .unwrap();
    world.run(&["review"]).ok();
    assert_eq!(sessions(&world, "default"), [draft, "recent"]);
}

#[test]
fn a_chat_whose_session_was_pruned_goes_on_in_a_new_one() {
    let bot = Bot::new("sessions: {auto_prune: true}");
    let daemon = bot.start();
    bot.exchange("last spring", "re: last spring");
    daemon.terminate();
    daemon.exit_code();
    age(&bot.world, 91, "true");
    database(&bot.world.home).execute_batch("DELETE FROM facts WHERE key = 'sessions-pruned'").unwrap();
    has(bot.world.run(&["review"]).ok(), &["after 90 days"]);

    let _daemon = bot.start();
    bot.exchange("hello again", "re: hello again");
    assert!(!bot.request_for("hello again").body.contains("last spring"));
}
