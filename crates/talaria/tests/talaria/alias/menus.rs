//! The commands that ask at a terminal.

use serde_json::{Value, json};
use talaria_testkit::{eventually, say};

use crate::tmux::Tmux;
use crate::world::{TALARIA, World, has};

fn setting(world: &World, key: &str) -> Value {
    world.run(&["config", "get", key, "--json"]).json()
}

fn open(world: &World, command: &str, question: &str) -> Tmux {
    world.run(&command.split(' ').collect::<Vec<_>>()).fails_with(&["needs a terminal", "hint: "]);
    let tmux = Tmux::shell(world);
    tmux.send(&format!("'{TALARIA}' {command}"));
    tmux.wait_for(question);
    tmux
}

#[test]
fn a_section_is_set_up_a_setting_at_a_time() {
    let world = World::new([]);
    let tmux = open(&world, "setup agent", "agent.max_turns  90");
    for (typed, shown) in [("many", "must be a whole number"), ("12", "agent.max_turns  12")] {
        tmux.send("agent.max_turns");
        tmux.wait_for("? agent.max_turns: 90");
        tmux.keys(&["BSpace", "BSpace"]);
        tmux.send(typed);
        tmux.wait_for(shown);
    }
    tmux.send("image_input");
    tmux.wait_for("? agent.image_input_mode:");
    tmux.send("native");
    eventually("it is saved", || setting(&world, "agent.image_input_mode") == "native");

    has(world.run(&["setup", "--reset"]).ok(), &["backups/config-"]);
    assert_eq!(setting(&world, "agent.max_turns"), 90);
    let kept = world.home.join("backups").read_dir().unwrap().next().unwrap().unwrap();
    has(std::fs::read_to_string(kept.path()).unwrap(), &["max_turns: 12"]);
}

#[test]
fn toolsets_and_skills_are_ticked_off() {
    let world = World::new([]);
    for (command, typed, done) in
        [("setup tools", "todo", "Set platform_toolsets"), ("skills config", "fact-check", "are off: 1")]
    {
        let tmux = open(&world, command, "Space ticks");
        tmux.keys(&[typed, "Space", "Enter"]);
        tmux.wait_for(done);
    }
    assert_eq!(setting(&world, "skills.disabled"), json!(["fact-check"]));
    let tools = world.run(&["tools", "--json"]).json();
    let off: Vec<_> = tools.as_array().unwrap().iter().filter(|tool| tool["enabled"] == false).collect();
    assert_eq!((off.len(), &off[0]["name"]), (1, &json!("todo")));
}

#[test]
fn a_session_is_picked_from_the_list() {
    let world = World::new([say("Oolong."), say("Espresso.")]);
    world.ask("Which tea?");
    world.ask("Which coffee?");
    has(world.run(&["sessions", "browse"]).ok(), &["Which tea?", "Which coffee?"]);
    let tmux = Tmux::shell(&world);
    tmux.send(&format!("'{TALARIA}' sessions browse"));
    tmux.wait_for("Which coffee?");
    tmux.send("tea");
    tmux.wait_for("Oolong.");
}
