//! Config, keys, memory and files: what is taken, what is kept, and what is reported.

use std::os::unix::fs::{PermissionsExt, symlink};

use serde_json::json;
use sha2::{Digest, Sha256};
use talaria_protocol::text::hex;

use super::{contents, counts, hermes_home, import, write_hermes};
use crate::tmux::Tmux;
use crate::world::{TALARIA, World, has};

fn skill(name: &str, body: &str) -> String {
    format!("---\nname: {name}\ndescription: A skill.\n---\n{body}\n")
}

fn setting(world: &World, key: &str) -> String {
    world.run(&["config", "get", key]).ok().trim().to_owned()
}

#[test]
fn a_first_import_takes_the_files_whole_and_names_all_that_it_leaves() {
    let world = World::unconfigured();
    write_hermes(
        &world,
        "config.yaml",
        "\u{feff}# mine\r\nagent:\r\n  max_turns: 40\r\nterminal:\r\n  backend: abacus\r\n",
    );
    write_hermes(
        &world,
        ".env",
        "# keys\nexport A_TOKEN=\"two words\"\nHERMES_HOME=/old\nYUANBAO_APP_ID=1\nnonsense\n",
    );
    let key = |key: &str| json!({ "auth_type": "api_key", "source": "manual", "access_token": key });
    let auth = json!({ "providers": { "nous": {} }, "credential_pool": { "deepseek": [key("ds-one"), key("ds-two")] } });
    write_hermes(&world, "auth.json", auth.to_string());
    write_hermes(&world, "kanban.db", "cards");
    write_hermes(&world, "SOUL.md", "You are Hermes Agent.");
    write_hermes(&world, "active_profile", "work\n");
    write_hermes(&world, "profiles/work/SOUL.md", "At work.");
    write_hermes(&world, "profiles/no name!/SOUL.md", "Lost.");
    write_hermes(
        &world,
        "scripts/old.py",
        "import os\nopen(Path.home() / '.hermes' / 'x')\nrun(['hermes', 'send'])\n",
    );
    write_hermes(&world, "scripts/fine.sh", "cat ${HERMES_HOME:-~/.hermes}/x .hermes.md\n");
    let scripts = hermes_home(&world).join("scripts");
    std::fs::set_permissions(scripts.join("fine.sh"), PermissionsExt::from_mode(0o755)).unwrap();
    symlink(scripts.join("fine.sh"), scripts.join("link.sh")).unwrap();
    write_hermes(&world, "plugins/hello/plugin.yaml", "name: hello\n");
    write_hermes(&world, "plugins/hello/__init__.py", "def register(ctx): pass\n");

    let report = import(&world, &[]);
    let left = [
        "`terminal.backend` in config.yaml",
        "HERMES_HOME in .env",
        ".env:5",
        "the platform yuanbao",
        "kanban.db",
    ];
    has(&report, &left);
    has(&report, &["SOUL.md tells the agent that it is Hermes"]);
    has(&report, &["the login to nous", "key 2 of deepseek", "scripts/old.py:2,3", "the profile `no name!`"]);
    assert!(["fine.sh", "two words", "ds-one"].iter().all(|word| !report.contains(word)), "{report}");
    has(world.read_home("config.yaml"), &["# mine\r\nagent:\r\n  max_turns: 40\r\n"]);
    has(
        world.read_home(".env"),
        &["# keys\nexport A_TOKEN=\"two words\"\nYUANBAO", "DEEPSEEK_API_KEY=ds-one"],
    );
    let mode = |name: &str| world.home.join(name).metadata().unwrap().permissions().mode() & 0o777;
    assert_eq!([".env", "scripts/fine.sh"].map(mode), [0o600, 0o755]);
    assert_eq!(
        world.home.join("scripts/link.sh").canonicalize().unwrap(),
        world.home.join("scripts/fine.sh")
    );
    assert_eq!(
        [world.read_home("profiles/work/SOUL.md"), world.read_home("active_profile")],
        ["At work.", "work\n"]
    );
    has(world.run(&["-p", "default", "plugins", "list"]).ok(), &["hello"]);
}

#[test]
fn hermes_changes_follow_and_the_owners_stay() {
    let world = World::unconfigured();
    let write_all = |version: u32| {
        let settings = format!("agent: {{max_turns: {version}0}}\nterminal: {{timeout: {version}00}}\n");
        write_hermes(&world, "config.yaml", settings);
        write_hermes(&world, ".env", format!("MINE={version}\nTHEIRS='${version}'\nGONE=1\n"));
        write_hermes(
            &world,
            "memories/MEMORY.md",
            format!("Stays.\n§\nDropped here.\n§\nVersion {version}."),
        );
        ["SOUL.md", "scripts/a.sh"].iter().for_each(|name| write_hermes(&world, name, format!("v{version}")));
        write_hermes(&world, "skills/gone/SKILL.md", skill("gone", "As ever."));
        write_hermes(&world, &format!("skills/gone/{version}.md"), "more");
        write_hermes(
            &world,
            "skills/.usage.json",
            json!({ "a": { "pinned": version > 1, "use_count": version } }).to_string(),
        );
    };
    write_all(1);
    import(&world, &[]);
    world.run(&["config", "set", "agent.max_turns", "7"]).ok();
    world.write_home(".env", "MINE=own\nTHEIRS='$1'\n");
    world.write_home("memories/MEMORY.md", "Stays.\n§\nVersion 1.\n§\nLearnt here.");
    world.write_home("SOUL.md", "own");
    world.write_home("skills/.usage.json", json!({ "a": { "pinned": false, "use_count": 9 } }).to_string());
    std::fs::remove_dir_all(world.home.join("skills/gone")).unwrap();
    write_all(2);

    let files = || {
        let mut files = contents(&world.home);
        files.retain(|path, _| {
            path.is_file() && !["talaria.db", "locks"].iter().any(|it| path.to_string_lossy().contains(it))
        });
        files
    };
    let (before, planned) = (files(), import(&world, &["--dry-run"]));
    assert!(before == files());
    let report = import(&world, &[]);
    has(
        &report,
        &["`agent.max_turns` in config.yaml: yours here differs", "MINE in .env: yours", "SOUL.md: yours"],
    );
    assert_eq!([counts(&planned, "variables"), counts(&report, "variables")], [[0, 1, 0, 2]; 2]);
    assert_eq!([setting(&world, "agent.max_turns"), setting(&world, "terminal.timeout")], ["7", "200"]);
    assert_eq!(world.read_home(".env"), "MINE=own\nTHEIRS='$2'\n");
    assert_eq!(world.read_home("memories/MEMORY.md"), "Stays.\n§\nLearnt here.\n§\nVersion 2.");
    assert_eq!([world.read_home("SOUL.md"), world.read_home("scripts/a.sh")], ["own", "v2"]);
    has(world.read_home("skills/.usage.json"), &["\"pinned\": true", "\"use_count\": 9"]);
    assert!(!world.home.join("skills/gone").exists());
    let before = files();
    import(&world, &[]);
    assert!(before == files());
}

#[test]
fn what_the_home_had_before_is_not_mixed_with_hermes() {
    let world = World::new([]);
    world.write_home("skills/notes/SKILL.md", skill("notes", "Mine."));
    write_hermes(&world, "skills/notes/SKILL.md", skill("notes", "Theirs."));
    write_hermes(&world, "skills/notes/scripts/theirs.sh", "true");
    let config = "model: {provider: openrouter, api_key: sk-theirs}\nmcp_servers: {notes: {command: notes, enabled: false}}\n\
                  discord: {channel_prompts: {'100': 你好}}\n";
    write_hermes(&world, "config.yaml", config);
    has(import(&world, &[]), &["`model` in config.yaml: yours", "skills/notes/SKILL.md: yours"]);
    assert!(
        !world.read_home("config.yaml").contains("sk-theirs")
            && !world.home.join("skills/notes/scripts").exists()
    );
    assert_eq!(setting(&world, "mcp_servers.notes.command"), "notes");
    has(setting(&world, "discord.channel_prompts"), &["100", "你好"]);
}

#[test]
fn a_hub_skill_keeps_its_pin_unless_it_was_edited() {
    let world = World::unconfigured();
    let pin = |name: &str| {
        write_hermes(&world, &format!("skills/{name}/SKILL.md"), skill(name, "Do it."));
        let hash = Sha256::digest(format!("SKILL.md\0{}", skill("whole", "Do it.")));
        json!({ "identifier": format!("a/b/{name}"), "install_path": name, "content_hash": format!("sha256:{}", hex(&hash[..8])) })
    };
    let lock = json!({ "version": 1, "installed": { "whole": pin("whole"), "changed": pin("changed") } });
    write_hermes(&world, "skills/.hub/lock.json", lock.to_string());
    import(&world, &[]);
    let listed = world.run(&["skills", "list"]).ok().to_owned();
    let is_edited = |name| listed.lines().find(|line| line.starts_with(name)).unwrap().contains("edited");
    assert_eq!(["whole", "changed"].map(is_edited), [false, true]);
}

#[test]
fn nothing_is_written_in_hermes_home_even_by_way_of_a_link() {
    let world = World::unconfigured();
    world.run(&["import", "hermes"]).fails_with(&[".hermes is no home of Hermes", "import hermes PATH"]);
    write_hermes(&world, "config.yaml", "terminal: {backend: abacus}\n");
    write_hermes(&world, "scripts/a.sh", "true");
    write_hermes(&world, "other/b", "");
    let (theirs, before) = (hermes_home(&world), contents(&hermes_home(&world)));
    let inside =
        world.command(&["import", "hermes"]).env("TALARIA_HOME", theirs.join("new")).spawn().unwrap();
    crate::world::Ran::of(inside).fails_with(&["lies in Hermes' home"]);
    std::fs::create_dir(&world.home).unwrap();
    symlink(theirs.join("other"), world.home.join("scripts")).unwrap();
    has(world.run(&["import", "hermes"]).stdout, &["leads into Hermes' home"]);
    assert!(before == contents(&theirs));
}

#[test]
fn a_backup_of_hermes_is_imported_like_its_home() {
    let world = World::unconfigured();
    write_hermes(&world, "config.yaml", "agent: {max_turns: 40}\n");
    let zip = world.workspace.join("backup.zip");
    let mut pack = std::process::Command::new("python3");
    pack.args(["-m", "zipfile", "-c"]).arg(&zip).arg("config.yaml").current_dir(hermes_home(&world));
    assert!(pack.status().unwrap().success());
    assert_eq!(counts(world.run(&["import", "backup.zip"]).ok(), "settings"), [1, 0, 0, 0]);
    assert_eq!(setting(&world, "agent.max_turns"), "40");
}

#[test]
fn the_first_run_offers_the_import_and_one_review_and_then_chats() {
    let world = World::unconfigured();
    let model =
        format!("model: {{provider: custom, default: theirs, base_url: '{}'}}\n", world.model.base_url());
    write_hermes(&world, "config.yaml", model);
    write_hermes(&world, "scripts/a.sh", "true");
    write_hermes(&world, "cron/jobs.json", json!([super::jobs::script_job("a")]).to_string());
    let tmux = Tmux::shell(&world);
    tmux.send(TALARIA);
    tmux.wait_for("jobs and sessions? [Y/n]");
    tmux.send("");
    tmux.wait_for("Grant all of this? [y/N]");
    tmux.send("y");
    tmux.wait_for("for commands\n  theirs");
    assert_eq!(super::job(&world, "a")["enabled"], true);
}

#[test]
fn many_settings_go_into_the_owners_config_and_one_that_cannot_holds_up_no_other() {
    let world = World::unconfigured();
    world.write_home(
        "config.yaml",
        "# mine\r\nagent:\r\n  max_turns: 5\r\nquick_commands:\r\n  own: {target: /v}\r\nmine: 1\r\n",
    );
    let commands: String = (0..40).map(|n| format!("  c{n}: {{command: 'echo ${{HOME}} #{n}'}}\n")).collect();
    let theirs =
        format!("agent: {{max_turns: 9, tool_retries: 1}}\nmine: {{inner: 2}}\nquick_commands:\n{commands}");
    write_hermes(&world, "config.yaml", theirs);
    let report = import(&world, &[]);
    has(&report, &["`mine.inner` in config.yaml: `mine` holds one value"]);
    assert_eq!(counts(&report, "settings"), [41, 0, 0, 1]);
    let kept = "# mine\r\nagent:\r\n  max_turns: 5\r\n  tool_retries: 1\r\n";
    has(
        world.read_home("config.yaml"),
        &[kept, "own: {target: /v}", "echo ${HOME} #1\"", "echo ${HOME} #39\""],
    );
    assert_eq!(counts(&import(&world, &[]), "settings"), [0, 0, 41, 1]);
}
