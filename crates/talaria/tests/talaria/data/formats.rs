//! Homes from earlier versions open whole, and those from later ones are left alone.

use std::path::{Path, PathBuf};

use rusqlite::config::DbConfig;

use super::{database, files, sessions, world};
use crate::world::{World, has};

/// `scripts/write-fixture-home` wrote these. They are never written again: each later version must read them.
fn fixture(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/homes").join(name)
}

#[track_caller]
fn check_is_whole(world: &World) {
    world.write_home(".env", format!("MODEL_URL={}\n", world.model.base_url()));
    for (command, expected) in [
        ("config get model.context_length", &["128000"][..]),
        ("profile list", &["work", "The office"]),
        ("-p work sessions search quarter", &["Friday"]),
        ("sessions list", &["北京之行"]),
        ("sessions search 火车", &["九点出发"]),
        ("memory list", &["Drinks oolong"]),
        ("memory history", &["oolong"]),
        ("skills list", &["pack-a-bag"]),
        ("skills history", &["pack-a-bag"]),
        ("approvals list", &["letter.txt", "Never book before nine"]),
        ("cron list", &["briefing", "paused"]),
        ("cron runs", &["briefing"]),
        ("keys list", &["phone"]),
        ("trace 北京之行", &["write_file", "terminal"]),
        ("sessions export", &["Dear landlord", "Brief me on my day", "Socks first"]),
    ] {
        let ran = world.run(&command.split(' ').collect::<Vec<_>>());
        has(ran.ok(), expected);
        assert!(!ran.stderr.contains("warning"), "{command}: {ran:?}");
    }
    world.run(&["-r", "北京之行", "-z", "And back?"]).ok();
    let request = world.model.last_request();
    has(&request.results()[1]["output"], &["火车九点出发"]);
    assert!(!request.body.contains("taken back"));
    let check = database(&world.home).query_row("PRAGMA integrity_check", [], |row| row.get::<_, String>(0));
    assert_eq!(check.unwrap(), "ok");
}

#[test]
fn the_home_of_0_1_opens_whole() {
    let world = world();
    for (name, content) in files(&fixture("0.1/home")) {
        world.write_home(name.to_str().unwrap(), content);
    }
    check_is_whole(&world);
    // This opens its snapshots.
    world.run(&["sessions", "delete", "北京之行", "--yes"]).ok();
}

#[test]
fn the_backup_of_0_1_is_restored_whole() {
    let world = world();
    world.run(&["restore", "--yes", fixture("0.1/backup.zip").to_str().unwrap()]).ok();
    check_is_whole(&world);
}

/// A database on which only the first migration has run.
pub fn write_first_tables(world: &World) {
    std::fs::create_dir_all(&world.home).unwrap();
    let tables = Path::new(env!("CARGO_MANIFEST_DIR")).join("../store/src/migrations/1_journal.sql");
    let session = "INSERT INTO sessions VALUES (1, 'old', NULL, 'from long ago', 'cli', x'2f', 1, 1)";
    let script = format!("{} {session}; PRAGMA user_version = 1", std::fs::read_to_string(tables).unwrap());
    database(&world.home).execute_batch(&script).unwrap();
}

#[test]
fn a_migration_backs_up_first_and_a_new_home_needs_no_backup() {
    let world = world();
    write_first_tables(&world);
    assert_eq!(sessions(&world, "default"), ["from long ago"]);
    let copy = rusqlite::Connection::open(world.home.join("backups/talaria-format-1.db")).unwrap();
    let query = "SELECT preview, user_version FROM sessions, pragma_user_version";
    assert_eq!(
        copy.query_row(query, [], |row| Ok((row.get(0)?, row.get(1)?))),
        Ok(("from long ago".to_owned(), 1))
    );
    assert_eq!(world.home.join("backups").read_dir().unwrap().count(), 1);

    let new = super::world();
    new.ask("hi");
    assert!(!new.home.join("backups").exists());
}

#[test]
fn a_newer_database_is_untouched_even_if_its_writer_was_killed() {
    let world = world();
    world.ask("hi");
    let newer = database(&world.home);
    newer.set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, true).unwrap();
    newer.execute_batch("PRAGMA user_version = 99").unwrap();
    drop(newer);
    let read = || ["talaria.db", "talaria.db-wal"].map(|name| std::fs::read(world.home.join(name)).unwrap());
    let before = read();
    for args in [&["-z", "hi"][..], &["sessions", "list"], &["gateway", "run"]] {
        world.run(args).fails_with(&["newer Talaria"]);
        assert!(read() == before);
    }
}
