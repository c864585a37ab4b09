//! Finding, installing, enabling and removing plugins.

use std::process::Command;

use serde_json::json;
use talaria_testkit::{counterpart, say};

use super::{PRELUDE, add, enable, run_tool};
use crate::world::{Ran, World, has};

#[test]
fn a_new_plugin_works_once_it_is_enabled_and_until_it_is_disabled() {
    let world = World::new([]);
    enable(&world, "", "  disabled: [My_Plugin]\n");
    let greet = || run_tool(&world, "my_plugin_greet", json!({ "name": "美" }));
    world.run(&["plugins", "new", "../out"]).fails_with(&["name must be"]);
    has(world.run(&["plugins", "new", "my-plugin"]).ok(), &["plugins call my_plugin_greet"]);
    world.run(&["plugins", "new", "my-plugin"]).fails_with(&["already"]);
    greet().fails_with(&["no enabled plugin"]);

    world.run(&["plugins", "enable", "my-plugn"]).fails_with(&["no plugin `my-plugn`"]);
    has(world.run(&["plugins", "enable", "my-plugin"]).ok(), &["your rights", "do not ask", "--sandbox"]);
    assert_eq!(greet().json(), json!({ "greeting": "Hello, 美!" }));
    world.run(&["plugins", "call", "my_plugin_greet", "[1]"]).fails_with(&["JSON object"]);
    let listed = world.run(&["plugins", "list", "--enabled", "--json"]).json();
    assert_eq!((&listed[0]["status"], &listed[0]["tools"]), (&json!("enabled"), &json!(["my_plugin_greet"])));

    world.run(&["plugins", "disable", "my-plugin"]).ok();
    greet().fails_with(&["no enabled plugin"]);
    world.run(&["plugins", "remove", "my-plugin"]).fails_with(&["--yes"]);
    world.run(&["plugins", "remove", "my-plugin", "--yes"]).ok();
    assert!(!world.home.join("plugins/my-plugin").exists());
}

#[test]
fn only_enabled_plugins_run_and_a_projects_own_need_the_variable() {
    let world = World::new([say("Hello.")]);
    add(&world, "kit", "@tool\ndef whose(): return 'home'");
    add(&world, "idle", "Path('ran').touch()");
    add(&world, "vetoed", "Path('ran').touch()");
    world.write_home("plugins/torn/plugin.yaml", "name: [");
    world.write_home("plugins/stray/notes.txt", "");
    world.write(".hermes/plugins/kit/plugin.yaml", "");
    world.write(".hermes/plugins/kit/__init__.py", format!("{PRELUDE}@tool\ndef whose(): return 'project'"));
    enable(&world, "kit, vetoed", "  disabled: [vetoed]\n");

    world.ask("Hello");
    has(world.run(&["plugins", "list"]).ok(), &["idle", "not enabled", "torn"]);
    assert!(!world.workspace.join("ran").exists());
    assert_eq!(run_tool(&world, "whose", json!({})).json(), "home");

    world.write_home(".env", "TALARIA_ENABLE_PROJECT_PLUGINS=True\nHERMES_PLUGINS_DEBUG=1\n");
    let ran = run_tool(&world, "whose", json!({}));
    assert_eq!(ran.json(), "project");
    has(
        &ran.stderr,
        &["stray: skipped, as it has no plugin.yaml", "in place of the one before", "idle: not loaded"],
    );
}

/// A world whose pip finds only the wheels `helper` and `packed`, which is a plugin.
fn with_wheels() -> World {
    const BUILD: &str = r#"
import sys, zipfile
for name, code, entry in [("helper", "ANSWER = 42", ""), ("packed", sys.argv[1], "[hermes_agent.plugins]\nthe_packed = packed:register")]:
    with zipfile.ZipFile(f"wheels/{name}-1.0-py3-none-any.whl", "w") as wheel:
        needs = "Requires-Dist: helper" if entry else ""
        wheel.writestr(f"{name}/__init__.py", code)
        for file, text in {
            "METADATA": f"Metadata-Version: 2.1\nName: {name}\nVersion: 1.0\n{needs}", "RECORD": "", "entry_points.txt": entry,
            "WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any",
        }.items():
            wheel.writestr(f"{name}-1.0.dist-info/{file}", text)
"#;
    let world = World::new([]);
    enable(&world, "", "");
    world.write("wheels/.keep", "");
    let code = format!("{PRELUDE}import helper\n@tool\ndef packed(): return helper.ANSWER");
    let mut python = Command::new(counterpart("hermes-plugins/bin/python"));
    assert!(python.args(["-c", BUILD, &code]).current_dir(&world.workspace).status().unwrap().success());
    world
}

fn install(world: &World, args: &[&str]) -> Ran {
    let mut command = world.command(&[&["plugins", "install"], args].concat());
    command.env("PIP_NO_INDEX", "1").env("PIP_CONFIG_FILE", "/dev/null");
    Ran::of(command.env("PIP_FIND_LINKS", world.workspace.join("wheels")).spawn().unwrap())
}

#[test]
fn a_package_is_installed_into_an_environment_of_its_own() {
    let world = with_wheels();
    has(install(&world, &["Packed==1.0"]).ok(), &["Installed the_packed 1.0", "not enabled"]);
    install(&world, &["packed"]).fails_with(&["--force"]);
    world.run(&["plugins", "enable", "packed", "--sandbox"]).ok();
    install(&world, &["packed==9", "--force"]).fails_with(&["pip failed"]);
    assert_eq!(run_tool(&world, "packed", json!({})).json(), 42);
    world.run(&["plugins", "remove", "packed", "-y"]).ok();
    assert_eq!(world.home.join("plugin-state/packages").read_dir().unwrap().count(), 0);
}

#[test]
fn a_repository_is_installed_with_its_dependencies() {
    let world = with_wheels();
    world.write("repo/plugin.yaml", "name: cloned\npip_dependencies: [helper]\n");
    world.write("repo/pyproject.toml", "[project]\nname = 'cloned'\ndependencies = []\n");
    world.write(
        "repo/__init__.py",
        format!("{PRELUDE}import helper\n@tool\ndef cloned(): return helper.ANSWER"),
    );
    let script = "git init -q && git add . && git -c user.name=T -c user.email=t@example.com commit -qm One";
    assert!(
        Command::new("sh")
            .args(["-c", script])
            .current_dir(world.workspace.join("repo"))
            .status()
            .unwrap()
            .success()
    );

    install(&world, &["wheels"]).fails_with(&["no plugin", "plugin.yaml"]);
    install(&world, &["./nowhere"]).fails_with(&["no folder"]);
    install(&world, &[&format!("file://{}/repo", world.workspace.display()), "--enable"]).ok();
    assert_eq!(run_tool(&world, "cloned", json!({})).json(), 42);

    world.write("repo/plugin.yaml", "name: cloned\n");
    world.write("repo/__init__.py", format!("{PRELUDE}@tool\ndef cloned(): return 43"));
    install(&world, &["repo"]).fails_with(&["--force"]);
    install(&world, &["repo", "--force"]).ok();
    assert_eq!(run_tool(&world, "cloned", json!({})).json(), 43);
}
