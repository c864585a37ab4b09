//! Rights, secrets, `.env` and the config, damaged.

use talaria_core::Mask;
use talaria_protocol::Right;
use talaria_testkit::mutations;

use crate::world::World;

#[test]
fn fuzzed_rights_are_written_as_they_are_read() {
    let samples = [
        "command:git push *",
        "Read： $HOME/笔记/a b/",
        "write:~/notes",
        "host:*.example.com:8080",
        "tool:web_*",
        "call:terminal {\"command\": \"ls\"} ",
        "send:telegram:12",
        " network ",
    ];
    for text in mutations(&samples).chain(["read:$HOME/blank /".to_owned()]) {
        if let Ok(right) = text.parse::<Right>() {
            assert_eq!(right.to_string().parse(), Ok(right));
        }
    }
}

#[test]
fn fuzzed_text_never_shows_a_key_that_follows_it() {
    let (known, shaped) = ("correct-horse-battery", "sk-Made0Up0For0This0Test0Only");
    let mask = Mask::new([("WORD".to_owned(), known.to_owned())]);
    let block = format!("-----BEGIN PRIVATE KEY-----\n{}\n-----END PRIVATE KEY-----", "A".repeat(64));
    for text in
        mutations(&[block, "密钥：sk-short ghp_0123456789abcdefghij0123456789 «secret:A» AKIA".into()])
    {
        let hidden = mask.hide(&format!("{text}{known} {shaped}")).into_owned();
        assert!(!hidden.contains(known) && !hidden.contains(shaped), "{hidden}");
    }
}

#[test]
fn fuzzed_dotenv_files_take_a_new_value_or_stay_as_they_are() {
    let samples =
        ["export A=one # note\r\nB=\"two\\n${A:-三}\"\n\n# comment\nKEY='it\\'s\nlong'\nC = x#y\nKEY=\n"];
    let world = World::unconfigured();
    for text in mutations(&samples).fewer() {
        world.write_home(".env", &text);
        match world.run(&["config", "set", "KEY", "#新 'value'"]).code {
            Some(0) => assert_eq!(world.run(&["config", "get", "KEY", "--json"]).json(), "#新 'value'"),
            code => assert!(code.is_some() && world.read_home(".env") == text),
        }
    }
}

#[test]
fn fuzzed_configs_take_a_new_value_or_stay_as_they_are() {
    let samples = [
        "# 设置\nmodel:\n  default: small # note\n  api_key: ${KEY}\nagent:\n  max_turns: 30\ntoolsets:\n- file\n- web\n",
        "model: {default: \"a b\", context_length: 8000}\r\nagent: &a {}\r\ncompression:\r\n  threshold: 0.5\r\n",
    ];
    let world = World::unconfigured();
    for text in mutations(&samples).fewer() {
        world.write_home("config.yaml", &text);
        let get = || world.run(&["config", "get", "agent.max_turns", "--json"]);
        let was_sound = get().code == Some(0);
        match world.run(&["config", "set", "agent.max_turns", "7"]).code {
            // A file with a wrong value can still be changed, or it could not be mended.
            Some(0) if !was_sound => assert!(get().code.is_some()),
            Some(0) => assert_eq!(get().json(), 7),
            code => assert!(code.is_some() && world.read_home("config.yaml") == text),
        }
    }
}
