//! Homes on a disk that is full or read-only: a small tmpfs, in a mount namespace of the test's own.

use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};

use super::{back_up, database, sessions, world};
use crate::delivery::Running;
use crate::world::{Ran, TALARIA, World, has};

struct SmallDisk {
    /// Holds the namespace, in which the world's home is the disk.
    holder: Running,
    world: World,
}

impl SmallDisk {
    /// It begins with the files that the home has.
    fn under(world: World) -> Self {
        let script = r#"cp -a "$0" "$0.seed" && mount -t tmpfs -o size=3m tmpfs "$0" && cp -a "$0.seed/." "$0" && echo mounted && read _"#;
        let mut command = Command::new("unshare");
        command.args(["--map-root-user", "--mount", "sh", "-c", script]).arg(&world.home);
        let mut holder = Running(command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap());
        let said = BufReader::new(holder.0.stdout.take().unwrap()).lines().next();
        assert_eq!(said.expect("this test needs user namespaces").unwrap(), "mounted");
        Self { holder, world }
    }

    fn command(&self, program: &str, args: &[&str]) -> Ran {
        let mut command = Command::new("nsenter");
        command.args([
            "--target",
            &self.holder.0.id().to_string(),
            "--user",
            "--mount",
            "--preserve-credentials",
        ]);
        command.args(["env", "-C"]).arg(&self.world.workspace).arg(program).args(args);
        command.env_clear().envs(self.world.variables());
        Ran::of(command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap())
    }

    fn run(&self, args: &[&str]) -> Ran {
        self.command(TALARIA, args)
    }

    #[track_caller]
    fn shell(&self, script: &str) -> String {
        self.command("sh", &["-c", &format!("cd \"$TALARIA_HOME\" && {script}")]).ok().to_owned()
    }

    fn fill_but_for(&self, kilobytes: u32) {
        self.shell(&format!(
            "mkdir -p cache; cat /dev/zero >> cache/filler; truncate -s -{kilobytes}K cache/filler"
        ));
    }

    fn free(&self) {
        self.shell("rm cache/filler");
    }
}

#[test]
fn on_a_full_disk_each_command_says_so_and_nothing_is_lost() {
    let world = world();
    world.ask("before");
    world.run(&["cron", "create", "every 2h", "Look around"]).ok();
    let (archive, disk) = (back_up(&world, &[]), SmallDisk::under(world));
    let texts = || {
        disk.shell(
            "cat config.yaml cron/jobs.json; ls . cron backups | grep -v -e lock -e cache -e talaria.db",
        )
    };
    let before = texts();

    for args in [
        &["-z", "hi"][..],
        &["config", "set", "agent.max_turns", "7"],
        &["cron", "create", "every 3h", "Another"],
        &["backup"],
        &["restore", "-y", &archive],
    ] {
        disk.fill_but_for(0);
        disk.run(args).fails_with(&["space"]);
        assert_eq!(texts(), before, "{args:?}");
    }
    // To another disk, a backup is still possible.
    disk.fill_but_for(0);
    disk.run(&["backup", "-o", "rescued.zip"]).ok();
    let new = World::unconfigured();
    new.run(&["restore", disk.world.workspace.join("rescued.zip").to_str().unwrap()]).ok();
    assert_eq!(sessions(&new, "default"), ["before"]);

    disk.free();
    disk.run(&["-c", "-z", "after"]).ok();
    has(disk.world.model.last_request().body, &["re: before"]);
}

#[test]
fn wherever_the_disk_fills_in_a_turn_the_command_runs_at_most_once_and_the_turn_can_be_finished() {
    let world = world();
    world.ask("run true");
    let (disk, mut failures) = (SmallDisk::under(world), 0);
    for room in (32..).step_by(24) {
        disk.fill_but_for(room);
        let ran = disk.run(&["-c", "-z", &format!("run echo paid >> ledger-{room}")]);
        disk.free();
        disk.run(&["-c", "-z", "go on"]).ok();
        let ledger = disk.world.read(&format!("ledger-{room}"));
        assert!(ledger.lines().count() <= 1, "{room}: {ledger}");
        has(disk.world.model.last_request().body, &["run true"]);
        if ran.code == Some(0) {
            break;
        }
        ran.fails_with(&["free some disk space"]);
        failures += 1;
    }
    assert!(failures > 1);
}

#[test]
fn a_read_only_home_says_so_and_can_still_be_backed_up() {
    let world = world();
    world.ask("before");
    let (archive, disk) = (back_up(&world, &[]), SmallDisk::under(world));
    disk.shell("mount -o remount,ro,bind .");
    for args in [
        &["-z", "hi"][..],
        &["gateway", "run"],
        &["config", "set", "agent.max_turns", "7"],
        &["backup"],
        &["restore", "-y", &archive],
    ] {
        disk.run(args).fails_with(&["Read-only file system", disk.world.home.to_str().unwrap()]);
    }
    assert_eq!(disk.world.model.requests().len(), 1);

    disk.run(&["backup", "-o", "rescued.zip"]).ok();
    let new = World::unconfigured();
    new.run(&["restore", disk.world.workspace.join("rescued.zip").to_str().unwrap()]).ok();
    assert_eq!(sessions(&new, "default"), ["before"]);
}

#[test]
fn a_restore_crosses_disks_and_one_that_fails_halfway_puts_everything_back() {
    let world = world();
    world.ask("first");
    world.write_home("cron/output/report", "old");
    let (archive, disk) = (back_up(&world, &[]), SmallDisk::under(world));
    disk.run(&["-z", "second"]).ok();
    disk.shell("mount -t tmpfs tmpfs cron && mkdir cron/output && echo new > cron/output/report && mount -o remount,ro,bind cron");
    let state = || disk.shell("find . -type f ! -path './backups/*' | sort | xargs sha256sum");
    let before = state();

    disk.run(&["restore", "-y", &archive]).fails_with(&["nothing was restored", "cron/output/report"]);
    assert_eq!(state(), before);

    disk.shell("mount -o remount,rw,bind cron");
    disk.run(&["restore", "-y", &archive]).ok();
    assert_eq!(disk.shell("cat cron/output/report backups/before-restore-*/cron/output/report"), "oldnew\n");
}

#[test]
fn with_no_room_for_its_backup_a_database_is_not_migrated() {
    let world = World::unconfigured();
    super::formats::write_first_tables(&world);
    database(&world.home).execute_batch("INSERT INTO alerts VALUES (1, 1, hex(zeroblob(200000)))").unwrap();
    let disk = SmallDisk::under(world);
    disk.fill_but_for(200);
    let before = disk.shell("sha256sum talaria.db");

    disk.run(&["sessions", "list"]).fails_with(&["was not upgraded", "free some disk space"]);
    assert_eq!(disk.shell("sha256sum talaria.db; ls backups"), before);
    disk.free();
    has(disk.run(&["sessions", "list"]).ok(), &["from long ago"]);
}
