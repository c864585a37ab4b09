//! `talaria backup` and `talaria restore`.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{MetadataExt, PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, UNIX_EPOCH};

use talaria_testkit::eventually;

use super::{back_up, database, files, sessions, world};
use crate::gateway::Bot;
use crate::world::{World, has, is_running};

/// Restores, and returns where the replaced files went.
#[track_caller]
fn restore(world: &World, args: &[&str]) -> PathBuf {
    let ran = world.run(&[&["restore", "--yes"], args].concat());
    ran.ok().lines().find_map(|line| line.strip_prefix("What it replaced is in ")).unwrap().into()
}

#[test]
fn a_backup_moves_every_profile_to_a_new_machine() {
    let old = world();
    old.ask("你好");
    old.run(&["profile", "create", "work", "--clone"]).ok();
    old.run(&["-p", "work", "-z", "at work"]).ok();
    old.write_home("scripts/备份 100%.sh", "echo hi");
    let script = std::fs::File::open(old.home.join("scripts/备份 100%.sh")).unwrap();
    script.set_permissions(PermissionsExt::from_mode(0o700)).unwrap();
    script.set_modified(UNIX_EPOCH + Duration::from_secs(1_700_000_000)).unwrap();
    let in_gbk = Path::new("scripts").join(OsStr::from_bytes(b"\xd6\xd0\xce\xc4.txt"));
    std::fs::write(old.home.join(&in_gbk), "old name").unwrap();
    symlink("../config.yaml", old.home.join("scripts/inward")).unwrap();
    old.write("secret", "not of the home");
    symlink(old.workspace.join("secret"), old.home.join("scripts/outward")).unwrap();
    old.write("dotfiles/SOUL.md", "Be brief.");
    old.write("dotfiles/memories/USER.md", "Drinks tea");
    for name in ["SOUL.md", "memories"] {
        drop(std::fs::remove_dir(old.home.join(name)));
        symlink(old.workspace.join("dotfiles").join(name), old.home.join(name)).unwrap();
    }
    for name in [
        "plugin-state/envs/kit/pyvenv.cfg",
        "workspace/pyvenv.cfg",
        "workspace/lib/a.py",
        "workspace/mine.py",
    ] {
        old.write_home(name, "");
    }

    let ran = old.run(&["backup", "-o", "new folder/mine"]);
    assert_eq!(ran.ok(), "new folder/mine.zip\n");
    has(&ran.stderr, &["default, work", "outward is left out", "keys"]);
    let archive = old.workspace.join("new folder/mine.zip");
    assert_eq!(archive.metadata().unwrap().mode() & 0o777, 0o600);
    let check = Command::new(talaria_testkit::counterpart("venv/bin/python"))
        .args(["-m", "zipfile", "-t"])
        .arg(&archive)
        .output();
    assert_eq!(check.unwrap().stdout, b"Done testing\n");

    let new = World::unconfigured();
    has(new.run(&["restore", archive.to_str().unwrap()]).ok(), &["Restored the profiles default, work"]);
    assert_eq!(
        (sessions(&new, "default"), sessions(&new, "work")),
        (vec!["你好".into()], vec!["at work".into()])
    );
    has(new.run(&["sessions", "search", "你好"]).ok(), &["你好"]);
    new.run(&["-c", "-z", "again"]).ok();
    has(old.model.last_request().body, &["re: 你好", "again"]);
    let script = new.home.join("scripts/备份 100%.sh").metadata().unwrap();
    assert_eq!((script.mode() & 0o777, script.mtime()), (0o700, 1_700_000_000));
    assert_eq!(std::fs::read(new.home.join(in_gbk)).unwrap(), b"old name");
    assert_eq!(new.home.join("scripts/inward").read_link().unwrap(), Path::new("../config.yaml"));
    assert_eq!([new.read_home("SOUL.md"), new.read_home("memories/USER.md")], ["Be brief.", "Drinks tea"]);
    assert!(!new.home.join("scripts/outward").exists() && !new.home.join("plugin-state/envs/kit").exists());
    assert!(new.home.join("workspace/mine.py").exists() && !new.home.join("workspace/lib").exists());
    assert_eq!(new.home.metadata().unwrap().mode() & 0o777, 0o700);

    // At home, nothing is written through a link, and what a backup leaves out stays.
    old.write("dotfiles/memories/USER.md", "Drinks coffee");
    let ran = old.run(&["restore", "-f", archive.to_str().unwrap()]);
    has(ran.ok().to_owned() + &ran.stderr, &["memories was a link"]);
    assert_eq!(
        [old.read_home("memories/USER.md"), old.read("dotfiles/memories/USER.md")],
        ["Drinks tea", "Drinks coffee"]
    );
    assert!(
        old.home.join("scripts/outward").exists()
            && old.home.join("plugin-state/envs/kit/pyvenv.cfg").exists()
    );
}

#[test]
fn a_restore_keeps_what_it_replaces_and_can_be_taken_back() {
    let world = world();
    world.ask("first");
    world.write_home("SOUL.md", "before");
    let archive = back_up(&world, &[]);
    world.ask("run echo second > note");
    world.write_home("SOUL.md", "after");
    world.write_home("skills/later/SKILL.md", "made since");
    world.run(&["profile", "create", "since"]).ok();

    let before = files(&world.home);
    world.run(&["restore", &archive]).fails_with(&["--yes"]);
    assert!(files(&world.home) == before);

    let aside = restore(&world, &[&archive]);
    assert!(files(&aside) == before);
    assert_eq!(
        (sessions(&world, "default"), world.read_home("SOUL.md")),
        (vec!["first".into()], "before".into())
    );
    assert!(!world.home.join("skills/later").exists() && !world.home.join("snapshots").exists());
    assert!(world.home.join("profiles/since").is_dir());

    assert!(
        world.command(&["backup", "-o", "back.zip"]).env("TALARIA_HOME", aside).status().unwrap().success()
    );
    restore(&world, &["back.zip"]);
    assert_eq!(
        (sessions(&world, "default").len(), world.read_home("skills/later/SKILL.md")),
        (2, "made since".into())
    );
}

#[test]
fn a_quick_backup_and_one_profile_touch_only_their_part() {
    let world = world();
    world.run(&["profile", "create", "work", "--clone"]).ok();
    let names = ["SOUL.md", "cron/jobs.json", "cron/output/a.md", "profiles/work/SOUL.md"];
    let write = |text| names.iter().for_each(|name| world.write_home(name, text));
    let read = || names.map(|name| world.read_home(name)).join(" ");
    write("old");
    let (quick, of_work) = (back_up(&world, &["-q", "-l", "../搬家 day"]), back_up(&world, &["-p", "work"]));
    assert!(
        quick.ends_with("-搬家-day.zip") && Path::new(&quick).parent().unwrap() == world.home.join("backups"),
        "{quick}"
    );

    for (args, expected) in [
        (vec![&*quick], "old old new old"),
        (vec![&*quick, "-p", "default"], "old old new new"),
        (vec![&*of_work], "new new new old"),
    ] {
        write("new");
        restore(&world, &args);
        assert_eq!(read(), expected);
    }
    world.run(&["-p", "default", "restore", "-y", &of_work]).fails_with(&["no profile `default`", "work"]);
}

#[test]
fn a_damaged_home_is_restored_but_never_replaces_a_good_backup() {
    let world = world();
    world.ask("kept");
    back_up(&world, &["-o", "nightly.zip"]);
    world.write_home("talaria.db", "rubbish ".repeat(1000));
    world.run(&["-z", "hi"]).fails_with(&["talaria restore"]);
    world.write_home("config.yaml", "model: [");
    world.run(&["backup", "-o", "nightly.zip"]).fails_with(&["no backup was made", "talaria.db"]);
    assert_eq!(world.workspace.read_dir().unwrap().count(), 1);

    restore(&world, &["nightly.zip"]);
    assert_eq!(sessions(&world, "default"), ["kept"]);
}

#[test]
fn a_database_that_is_being_written_is_copied_as_of_one_moment() {
    let (world, is_done) = (world(), AtomicBool::new(false));
    world.write_home("plugin-state/data/bank/README", "");
    let open =
        |home: &Path| rusqlite::Connection::open(home.join("plugin-state/data/bank/accounts")).unwrap();
    let bank = open(&world.home);
    bank.execute_batch(
        "PRAGMA journal_mode = wal; PRAGMA synchronous = off; CREATE TABLE accounts (money, notes);
         WITH RECURSIVE n(i) AS (VALUES (1) UNION SELECT i + 1 FROM n WHERE i < 100)
         INSERT INTO accounts SELECT 10, zeroblob(3000) FROM n",
    )
    .unwrap();
    let backups = std::thread::scope(|scope| {
        let is_done = &is_done;
        scope.spawn(move || {
            while !is_done.load(Ordering::Relaxed) {
                bank.execute("UPDATE accounts SET money = money + iif(rowid <= 50, 1, -1)", []).unwrap();
                std::thread::sleep(Duration::from_millis(1));
            }
        });
        let children =
            [(); 3].map(|()| world.command(&["backup", "-o", &format!("{}", fastrand::u64(..))]).output());
        is_done.store(true, Ordering::Relaxed);
        children
    });
    for backup in backups {
        let (new, name) = (World::unconfigured(), String::from_utf8(backup.unwrap().stdout).unwrap());
        new.run(&["restore", world.workspace.join(name.trim()).to_str().unwrap()]).ok();
        assert!(!new.home.join("plugin-state/data/bank/accounts-wal").exists());
        let sum =
            open(&new.home).query_row("SELECT sum(money) FROM accounts", [], |row| row.get::<_, i64>(0));
        assert_eq!(sum.unwrap(), 1000);
    }
}

#[test]
fn the_daemon_serves_through_a_backup_and_comes_back_on_the_restored_home() {
    let bot = Bot::new("");
    let daemon = bot.start();
    bot.exchange("early", "re: early");
    let (archive, pid) = (back_up(&bot.world, &[]), bot.world.read_home("gateway.lock"));
    bot.exchange("late", "re: late");
    bot.exchange(r#"call terminal {"command": "sleep 600", "background": true}"#, "result");
    let sleeper = bot.world.results().last().unwrap()["pid"].to_string();
    assert!(is_running(&sleeper));

    bot.world.write_home("config.yaml", "model: [");
    let aside = restore(&bot.world, &[&archive]);
    bot.exchange("afterwards", "re: afterwards");
    let body = bot.request_for("afterwards").body;
    assert!(body.contains("re: early") && !body.contains("re: late"), "{body}");
    assert_eq!(bot.world.read_home("gateway.lock"), pid);
    let late = "SELECT count(*) FROM entries WHERE entry LIKE '%re: late%'";
    assert!(database(&aside).query_row(late, [], |row| row.get::<_, i64>(0)).unwrap() > 0);
    eventually("its command has ended", || !is_running(&sleeper));
    daemon.terminate();
    assert_eq!(daemon.exit_code(), Some(0));
}

#[test]
fn a_restore_is_refused_while_another_process_has_the_sessions_open() {
    let world = world();
    let archive = back_up(&world, &[]);
    world.ask("since");
    let _open = talaria_store::Store::open(&world.home, talaria_store::Disk::Local).unwrap();
    world
        .run(&["restore", "-y", &archive])
        .fails_with(&["nothing was restored", &format!("process {}", std::process::id())]);
    assert_eq!(sessions(&world, "default"), ["since"]);
}

#[test]
fn the_daemon_does_not_serve_a_home_whose_restore_was_cut_short() {
    let bot = Bot::new("");
    let archive = back_up(&bot.world, &[]);
    bot.world.write_home("backups/restore.lock", &archive);
    bot.world.write_home("backups/.unpacked/default/config.yaml", "left by the killed one");
    bot.world.run(&["gateway", "run"]).fails_with(&["cut short", &archive]);

    restore(&bot.world, &[&archive]);
    let _daemon = bot.start();
    bot.exchange("hi", "re: hi");
}

#[test]
fn no_grant_lets_the_agent_read_a_backup() {
    let world = world();
    world.write_home("backups/kept", "the-keys");
    let path = world.home.join("backups/kept").display().to_string();
    for request in [format!("run cat {path}"), format!("call read_file {{\"path\": \"{path}\"}}")] {
        world.run(&["--allow", &format!("read:{}", world.home.display()), "-z", &request]);
        assert!(!world.results()[0].to_string().contains("the-keys"), "{:?}", world.results());
    }
}
