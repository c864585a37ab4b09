//! `skills snapshot`, `audit`, `reset` and their kin, and `curator backup`.

use serde_json::json;

use crate::world::{World, has};

fn skill(name: &str, body: &str) -> String {
    format!("---\nname: {name}\ndescription: About {name}\n---\n{body}\n")
}

#[test]
fn a_snapshot_installs_the_same_files_elsewhere_and_an_audit_finds_an_edit() {
    let (here, there) = (World::new([]), World::new([]));
    here.write("tap/tea/SKILL.md", skill("tea", "```sh\ncurl https://tea.example.com\n```"));
    here.run(&["skills", "tap", "add", "tap"]).ok();
    here.run(&["skills", "install", "tap/tea", "--category", "drinks", "-y"]).ok();
    there.write("list.json", format!("\u{feff}{}", here.run(&["skills", "snapshot", "export", "-"]).ok()));
    there.run(&["skills", "snapshot", "import", "list.json"]).fails_with(&["--yes"]);
    there.run(&["skills", "snapshot", "import", "list.json", "-y"]).ok();
    assert_eq!(there.read_home("skills/drinks/tea/SKILL.md"), here.read("tap/tea/SKILL.md"));
    has(there.run(&["skills", "tap", "list"]).ok(), &["work/tap"]);
    has(there.run(&["skills", "snapshot", "import", "list.json"]).ok(), &["tea is here already"]);
    has(there.run(&["skills", "audit"]).ok(), &["is as it was installed", "tea.example.com"]);
    there.write_home("skills/drinks/tea/SKILL.md", skill("tea", "Edited."));
    there.run(&["skills", "audit"]).fails_with(&["edited since they were installed: tea"]);

    there.run(&["skills", "uninstall", "tea"]).ok();
    here.write("tap/tea/SKILL.md", skill("tea", "Changed at its source."));
    there.run(&["skills", "snapshot", "import", "list.json", "-y"]).fails_with(&["its files have the hash"]);
    there.run(&["skills", "snapshot", "import", "list.json", "-y", "--force"]).ok();
}

#[test]
fn a_built_in_skill_is_replaced_compared_reset_and_switched_off() {
    let world = World::new([]);
    world.run(&["skills", "diff", "debugging"]).fails_with(&["stands in for no built-in skill"]);
    world.write_home("skills/debugging/SKILL.md", skill("debugging", "Guess."));
    assert_eq!(world.run(&["skills", "list-modified", "--json"]).json(), json!(["debugging"]));
    has(world.run(&["skills", "diff", "debugging"]).ok(), &["+Guess.", "\n-description: "]);
    world.run(&["skills", "reset", "debugging", "--restore", "-y"]).ok();
    has(world.read_home("skills/.archive/debugging/SKILL.md"), &["Guess."]);

    let offered = || world.run(&["skills", "list", "--enabled-only", "--json"]).json();
    let all = offered();
    has(&all, &["debugging"]);
    world.run(&["skills", "opt-out"]).ok();
    assert_eq!(offered(), json!([]));
    world.run(&["skills", "opt-in"]).ok();
    assert_eq!(offered(), all);
}

#[test]
fn a_backup_puts_skills_back_and_loses_no_later_work() {
    let world = World::new([]);
    world.configure("curator: {backup: {keep: 2}}");
    for name in ["kept", "edited", "deleted"] {
        world.write_home(&format!("skills/group/{name}/SKILL.md"), skill(name, "First."));
    }
    has(world.run(&["curator", "backup", "--reason", "before tidying"]).ok(), &["Skills copied: 3"]);
    world.write_home("skills/group/edited/SKILL.md", skill("edited", "Second."));
    world.write_home("skills/new/SKILL.md", skill("new", "Second."));
    std::fs::remove_dir_all(world.home.join("skills/group/deleted")).unwrap();
    std::fs::rename(world.home.join("skills/group/kept"), world.home.join("skills/kept")).unwrap();
    let listed = world.run(&["curator", "rollback", "--list"]).ok().to_owned();
    has(&listed, &["before tidying"]);
    world.run(&["curator", "rollback", "-y"]).fails_with(&["no pass to take back"]);
    let id = listed.split_whitespace().next().unwrap();
    assert!(!world.run(&["curator", "rollback", "-y", "--id", id]).ok().contains("kept"));
    for (folder, text) in [
        ("group/edited", "First."),
        ("group/deleted", "First."),
        ("new", "Second."),
        (".archive/edited", "Second."),
    ] {
        has(world.read_home(&format!("skills/{folder}/SKILL.md")), &[text]);
    }
    let names = |more: &[&str]| {
        let listed = world.run(&[&["curator", "usage", "--json"], more].concat()).json();
        json!(listed["skills"].as_array().unwrap().iter().map(|skill| &skill["name"]).collect::<Vec<_>>())
    };
    world.write_home("skills/.usage.json", r#"{"new": {"use_count": 3}, "kept": {"use_count": 5}}"#);
    assert_eq!(names(&["--sort", "name"]), json!(["deleted", "edited", "kept", "new"]));
    assert_eq!(names(&["--sort", "activity"]).as_array().unwrap()[..2], ["kept", "new"]);
    has(names(&["--provenance", "bundled"]), &["debugging"]);

    (0..2).for_each(|_| drop(world.run(&["curator", "backup"])));
    assert!(!world.run(&["curator", "rollback", "--list"]).ok().contains("before tidying"));
    assert_eq!(world.home.join("skills/.curator_backups").read_dir().unwrap().count(), 4);
}

#[test]
fn switches_work_as_the_first_command_and_report_slips() {
    let world = World::unconfigured();
    std::fs::remove_dir_all(&world.home).ok();
    world.run(&["skills", "opt-out"]).ok();
    assert_eq!(world.run(&["skills", "list", "--enabled-only", "--json"]).json(), json!([]));

    world.write_home("config.yaml", "agent: {disabled_toolsets: [brwoser]}");
    has(world.run(&["tools", "disable", "todo"]).stderr, &["did you mean `browser`"]);
}
