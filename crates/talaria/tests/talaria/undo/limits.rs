//! The store's bounds, and what is said when they are met.

use super::*;
use crate::world::has;

fn noise(seed: u64, bytes: usize) -> Vec<u8> {
    let mut noise = vec![0; bytes];
    fastrand::Rng::with_seed(seed).fill(&mut noise);
    noise
}

#[test]
fn calls_that_only_read_take_no_snapshot() {
    let world = obedient();
    world.write("file", "text");
    turn(&world, &[sh("cat file"), json!(["read_file", { "path": "file" }])]);
    has(undo(&world), &["No file changes"]);
    redo(&world);
    assert!(!world.home.join("snapshots").exists());
}

#[test]
fn a_workspace_past_the_limit_is_reported_once_and_edits_are_still_covered() {
    let world = obedient();
    world.configure("checkpoints: {max_files: 5}\n");
    user(&world, "touch 1 2 3 4 5 6; echo old > file");
    let said = turn(&world, &[sh("touch a"), sh("touch b")])
        + &turn(&world, &[sh("touch c"), write("new", "x"), sh("echo new > file")]);
    assert_eq!(said.matches("more than 5 files").count(), 1, "{said}");
    has(undo(&world), &["more than 5 files", "checkpoints.max_files"]);
    assert_eq!((world.read("file"), world.read("new")), ("old\n".into(), String::new()));
}

#[test]
fn a_command_that_floods_the_workspace_still_has_its_damage_undone() {
    let world = obedient();
    world.configure("checkpoints: {max_files: 20}\n");
    world.write("thesis", "years of work");
    turn(&world, &[sh("rm thesis; mkdir out; cd out; touch $(seq 50)")]);
    has(undo(&world), &["out: past the limits"]);
    assert_eq!(world.read("thesis"), "years of work");
}

#[test]
fn build_output_large_ignored_folders_and_excluded_files_are_left_out() {
    let world = obedient();
    world.configure("checkpoints: {max_files: 50, exclude: ['*.log']}\n");
    user(
        &world,
        "mkdir target env out; echo /out > .gitignore; touch target/CACHEDIR.TAG env/pyvenv.cfg; cd out; touch $(seq 2001)",
    );
    ["target/a", "env/a", "out/a", "a.log"].iter().for_each(|name| world.write(name, "left out"));
    world.write("source", "covered");
    turn(&world, &[sh("rm source a.log out/a .gitignore")]);
    has(undo(&world), &["out: a large folder that git ignores", "a.log: not covered"]);
    assert_eq!((world.read("source"), world.read("out/1")), ("covered".into(), String::new()));
    assert!(world.workspace.join("out/1").exists() && !stored(&world).contains("left out"));
}

#[test]
fn content_is_stored_once_and_the_total_is_kept_to() {
    let world = obedient();
    world.configure("checkpoints: {max_total_size_mb: 3}\n");
    ["a", "b", "c"].iter().for_each(|name| world.write(name, noise(0, 400_000)));
    turn(&world, &[sh("touch a b")]);
    assert!(stored(&world).len() < 600_000);
    for seed in 1..8 {
        world.write("a", noise(seed, 600_000));
        turn(&world, &[sh("rm a")]);
        assert!(stored(&world).len() < 3_000_000);
    }
    has(world.run(&["undo", "8"]).stdout, &["no snapshot"]);
    undo(&world);
    assert!(std::fs::read(world.workspace.join("a")).unwrap() == noise(7, 600_000));
}

#[test]
fn only_the_latest_turns_are_kept() {
    let world = obedient();
    world.configure("checkpoints: {max_snapshots: 2}\n");
    for name in ["a", "b", "c"] {
        turn(&world, &[write(name, name)]);
    }
    has(world.run(&["undo", "3", "--yes"]).ok(), &["no snapshot"]);
    assert_eq!(tree(&world.workspace).into_keys().collect::<Vec<_>>(), [world.workspace.join("a")]);
}

#[test]
fn with_snapshots_off_only_the_conversation_goes_back() {
    let world = obedient();
    world.configure("checkpoints: {enabled: false}\n");
    turn(&world, &[write("file", "new")]);
    has(undo(&world), &["Took back 1 turn", "no snapshot"]);
    assert!(world.read("file") == "new" && !world.home.join("snapshots").exists());
}

#[test]
fn a_damaged_store_is_reported_and_stops_no_call() {
    let world = obedient();
    world.write_home("snapshots/snapshots.db", noise(1, 5000));
    has(turn(&world, &[write("file", "new")]), &["cannot be undone", "delete that folder"]);
    world.run(&["undo", "--yes"]).fails_with(&["cannot use the snapshots"]);
    assert_eq!(world.read("file"), "new");
}

#[tokio::test]
async fn work_on_another_machine_is_listed_and_no_local_file_is_taken_for_it() {
    let world = obedient();
    let mut rig = crate::rig::Rig::new(&world);
    let store =
        talaria_store::SnapshotStore::new(&world.home, Default::default(), talaria_store::Reach::Nothing);
    rig.agent.snapshots = std::sync::Arc::new(store);
    let mut client = rig.ready().await;
    client.enter(&request(&[sh("touch made")])).await;
    has(client.enter("/undo yes").await, &["No file changes", "remote backend"]);
    assert!(world.workspace.join("made").exists());
}
