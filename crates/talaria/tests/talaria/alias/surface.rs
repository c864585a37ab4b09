//! All that the installed Hermes accepts is accepted here, or refused with what to use.

use std::process::Command;
use std::sync::LazyLock;

use serde_json::{Value, json};
use talaria_testkit::counterpart;

use crate::gateway::Bot;
use crate::world::{World, has};

const PAGE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../docs/hermes.md");

static SURFACE: LazyLock<Value> = LazyLock::new(|| {
    let folder = tempfile::tempdir().unwrap();
    // It has no network, as Hermes looks for updates when it starts.
    let ran = Command::new("unshare")
        .args(["--map-root-user", "--net"])
        .arg(counterpart("hermes-0.19.0/bin/python"))
        .args(["-c", include_str!("surface.py"), "surface.json"])
        .current_dir(&folder)
        .env("HOME", folder.path())
        .env("HERMES_HOME", folder.path().join("home"))
        .output()
        .unwrap();
    assert!(ran.status.success(), "{ran:?}");
    serde_json::from_slice(&std::fs::read(folder.path().join("surface.json")).unwrap()).unwrap()
});

fn words(list: &Value) -> Vec<&str> {
    list.as_array().unwrap().iter().map(|word| word.as_str().unwrap()).collect()
}

/// What is said of a line that cannot be parsed. `--help` keeps one that can from being run.
fn complaint(world: &World, line: &[&str]) -> Option<String> {
    let ran = world.run(&[line, &["--help"]].concat());
    (ran.code != Some(0)).then_some(ran.stderr)
}

#[test]
fn every_verb_and_option_is_taken_or_refused_with_advice() {
    let (world, page) = (World::unconfigured(), std::fs::read_to_string(PAGE).unwrap());
    let lines: Vec<_> = SURFACE["lines"].as_array().unwrap().iter().map(words).collect();
    assert!(lines.len() > 700, "{}", lines.len());
    let (mut refused, mut stumbles) = (Vec::<Vec<&str>>::new(), Vec::new());
    for mut line in lines {
        if refused.iter().any(|verbs| line.starts_with(verbs)) {
            continue;
        }
        // Hermes checks these values only later.
        match line[..] {
            ["hooks", "test", ..] => line[2] = "pre_tool_call",
            ["pairing", _, _, _] => line[2] = "telegram",
            ["logs", "1"] => line[1] = "errors",
            ["logs", "--level", _] => line[2] = "WARNING",
            ["logs", "--component", _] => line[2] = "cron",
            ["logs", "--since", _] => line[2] = "1h",
            _ => {}
        }
        let Some(said) = complaint(&world, &line) else { continue };
        match said.split_once("` is not supported. ") {
            Some((_, advice)) if page.contains(advice.trim()) => refused.push(line),
            _ => stumbles.push(format!("{}: {}", line.join(" "), said.lines().next().unwrap())),
        }
    }
    assert!(stumbles.is_empty(), "{}", stumbles.join("\n"));
    assert!(!world.home.exists());
}

#[test]
fn every_slash_command_is_answered_in_a_chat() {
    let bot = Bot::new("");
    let _daemon = bot.start();
    let names = words(&SURFACE["slash"]);
    assert!(names.len() > 100, "{}", names.len());
    let answers = names.iter().map(|name| (name, bot.exchange(&format!("/{name}"), "")));
    let unknown: Vec<_> = answers.filter(|(_, answer)| answer.contains("no command")).collect();
    assert!(unknown.is_empty(), "{unknown:#?}");
    assert!(bot.count("is not supported. ") > 30);
}

#[test]
fn hermes_whole_default_config_starts_in_silence_and_is_explained_when_checked() {
    let (world, mut config) = (World::new([talaria_testkit::say("Hello.")]), SURFACE["config"].clone());
    config["model"] =
        json!({ "provider": "custom", "default": "scripted", "base_url": world.model.base_url() });
    world.write_home("config.yaml", format!("{config:#}"));
    let ran = world.run(&["-z", "hi"]);
    assert_eq!((ran.ok(), &*ran.stderr), ("Hello.\n", ""));

    let checked = world.run(&["config", "check", "--json"]).json();
    let warnings = words(&checked["warnings"]);
    assert!(warnings.iter().all(|warning| warning.starts_with("not supported: ")), "{warnings:#?}");
    has(
        warnings.join("\n"),
        &["kanban. Use subagents", "display.skin", "secrets.bitwarden", "discord.voice_fx"],
    );
}

#[test]
fn the_page_is_current() {
    let generated = World::unconfigured().run(&["reference", "--hermes"]).ok().to_owned();
    assert!(
        std::fs::read_to_string(PAGE).unwrap_or_default() == generated,
        "run `cargo run -- reference --hermes > docs/hermes.md`"
    );
}

#[test]
fn every_command_that_the_page_advises_exists() {
    let (world, page) = (World::unconfigured(), std::fs::read_to_string(PAGE).unwrap());
    let advised = page.split('`').filter_map(|code| code.strip_prefix("talaria "));
    let is_a_verb = |word: &&str| word.starts_with(|c: char| c.is_ascii_lowercase());
    let mut lines: Vec<Vec<_>> =
        advised.map(|line| line.split(' ').take_while(is_a_verb).collect()).collect();
    lines.sort();
    lines.dedup();
    assert!(lines.len() > 40, "{lines:?}");
    lines.retain(|line| complaint(&world, line).is_some());
    assert!(lines.is_empty(), "{lines:?}");
}
