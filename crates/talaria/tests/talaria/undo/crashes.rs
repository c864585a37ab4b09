//! `kill -9` during a command, and during an undo.

use std::process::Child;
use std::time::Duration;

use talaria_testkit::eventually;

use super::*;
use crate::world::has;

fn kill(mut process: Child) {
    process.kill().unwrap();
    process.wait().unwrap();
}

#[test]
fn a_command_that_a_crash_cut_short_is_undone_but_not_what_the_user_did_afterwards() {
    let world = obedient();
    user(&world, "echo old > edited; echo old > gone; echo old > own");
    let agent =
        world.spawn(&["--yolo", "-z", &request(&[sh("echo new > edited; rm gone; touch made; sleep 60")])]);
    eventually("the command ran", || world.workspace.join("made").exists());
    world.run(&["undo", "--yes"]).fails_with(&[&format!("is open in process {};", agent.id())]);
    kill(agent);
    std::thread::sleep(Duration::from_secs(1));
    user(&world, "echo mine > own; echo mine > added");

    has(undo(&world), &["taken for your work"]);
    let contents = ["edited", "gone", "own", "added"].map(|name| world.read(name));
    assert_eq!(contents, ["old\n", "old\n", "mine\n", "mine\n"]);
    assert!(!world.workspace.join("made").exists());
    turn(&world, &[]);
    assert_eq!(world.model.last_request().texts("user").len(), 1);
}

#[test]
fn an_undo_that_a_crash_cut_short_is_finished_by_the_next_command() {
    let world = obedient();
    turn(&world, &[write("earlier", "stays")]);
    (1000..1400).for_each(|number| world.write(&format!("many/{number}"), number.to_string()));
    let before = tree(&world.workspace);
    turn(&world, &[sh("rm -r many")]);
    let after = tree(&world.workspace);

    for finisher in [&["undo", "--yes"][..], &["-c", "-z", "Hello"]] {
        // On a fast disk the undo may be over before the kill lands.
        eventually("an undo was cut short", || {
            let mut undoing = world.spawn(&["undo", "--yes"]);
            while !world.workspace.join("many/1399").exists() && undoing.try_wait().unwrap().is_none() {}
            kill(undoing);
            let caught = tree(&world.workspace) != before;
            if !caught {
                while world.run(&["undo", "--redo", "--yes"]).stderr.contains("cut short") {}
            }
            caught
        });
        world.run(finisher).ok();
        assert_eq!(tree(&world.workspace), before);
        if finisher[0] == "undo" {
            redo(&world);
            assert_eq!(tree(&world.workspace), after);
        }
    }
    assert_eq!(world.model.last_request().texts("user").len(), 2);
}
