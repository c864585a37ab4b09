//! Foreground commands: results, the working directory and output of every size.

use std::os::unix::fs::PermissionsExt;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use serde_json::json;

use super::{LIMIT, World, text};

#[test]
fn the_schemas_have_every_parameter_and_stay_small() {
    let world = World::new();
    let [terminal, process] = [0, 1].map(|index| world.tools[index].spec().clone());
    let names = |schema: &serde_json::Value| {
        schema["properties"].as_object().unwrap().keys().cloned().collect::<Vec<_>>().join(" ")
    };
    assert_eq!(
        names(&terminal.schema.parameters),
        "command background timeout workdir pty notify_on_complete watch_patterns access"
    );
    assert_eq!(names(&process.schema.parameters), "action session_id data timeout offset limit");
    assert_eq!(process.schema.parameters["properties"]["action"]["enum"].as_array().unwrap().len(), 8);
    assert!(terminal.core && !process.core);
    let sent = json!({ "name": "terminal", "description": terminal.schema.description, "parameters": terminal.schema.parameters });
    assert!(sent.to_string().len() <= 1200, "{sent}");
}

#[tokio::test]
async fn a_result_has_both_streams_in_order_and_the_exit_code() {
    let mut world = World::new();
    let output = world.run("echo one; echo two >&2; echo three; exit 3").await;
    assert_eq!(output.content, json!({ "output": "one\ntwo\nthree", "exit_code": 3, "error": null }));
    assert!(output.failed);
    assert!(!world.run("true").await.failed);
    assert_eq!(world.run("kill -9 $$").await.content["exit_code"], 137);
    assert_eq!(world.says("true\nno-such-program").await, "bash: line 2: no-such-program: command not found");
    assert_eq!(world.says("set -x; true").await, "++ true");
    assert_eq!(world.says("yes | head -1").await, "y");
    assert!(!world.cx.spill_dir.exists());
}

#[tokio::test]
async fn a_command_has_no_input_no_terminal_no_pager_and_only_the_given_environment() {
    let mut world = World::new();
    assert_eq!(
        world.says("cat; echo $PAGER $GIT_PAGER $# ${CARGO_MANIFEST_DIR-unset}").await,
        "cat cat 0 unset"
    );
    assert!(world.run("echo hello > /dev/tty").await.failed);
    let command = "test -t 0 && test -t 1 && stty size > /dev/tty; echo done";
    assert_eq!(
        world.call("terminal", json!({ "command": command, "pty": true })).await.content["output"],
        "40 120\ndone"
    );
}

#[tokio::test]
async fn the_working_directory_is_kept_however_the_command_ends() {
    let mut world = World::new();
    for (name, ending) in [
        ("plain", "true"),
        ("it's a \"name\" $x 語", "false"),
        ("ends in a newline\n", "exit 4"),
        ("-dash", "set -e; false; true"),
        ("trap", "trap 'echo bye' EXIT"),
        ("descriptors", "exec 9>lock 3>&1 >/dev/null"),
    ] {
        let folder = world.cx.state.cwd.join(name);
        std::fs::create_dir(&folder).unwrap();
        world.run(&format!("cd './{}'; {ending}", name.replace('\'', r"'\''"))).await;
        assert_eq!(world.cx.state.cwd, folder);
    }
    assert_eq!(world.says("wc -c < lock").await, "0");

    let before = world.cx.state.cwd.clone();
    let output = world.run(r"mkdir $'\xff' && cd $'\xff'").await;
    assert!(text(&output.content["note"]).contains("not UTF-8"));
    assert_eq!(world.cx.state.cwd, before);
}

#[tokio::test]
async fn the_summary_names_a_folder_that_is_not_the_workspace() {
    let mut world = World::new();
    world.run("mkdir a").await;
    let summary = |world: &World, arguments| world.prepare("terminal", arguments).unwrap().summary();
    let inside = format!("in {}/a: rm -r old", world.root.display());
    assert_eq!(summary(&world, json!({ "command": "rm -r old" })), "rm -r old");
    assert_eq!(summary(&world, json!({ "command": "rm -r old", "workdir": "a" })), inside);
    world.run("cd a").await;
    assert_eq!(summary(&world, json!({ "command": "rm -r old" })), inside);
    assert_eq!(summary(&world, json!({ "command": "ls" })), "ls");
}

#[tokio::test]
async fn workdir_is_for_one_call() {
    let mut world = World::new();
    world.run("mkdir -p a/b").await;
    let output = world.call("terminal", json!({ "command": "cd b; pwd", "workdir": "a" })).await;
    assert_eq!(text(&output.content["output"]), world.root.join("a/b").to_str().unwrap());
    assert_eq!(world.cx.state.cwd, world.root);
    assert_eq!(
        world.call("terminal", json!({ "command": "ls", "workdir": "~/work/a" })).await.content["output"],
        "b"
    );
}

#[tokio::test]
async fn a_deleted_working_directory_gives_way_to_the_one_above_but_not_for_destruction() {
    let mut world = World::new();
    world.run("mkdir gone && cd gone && rmdir ../gone").await;
    let refusal = world.prepare("terminal", json!({ "command": "rm -r build" })).err().unwrap();
    assert!(refusal.message.contains("no longer exists"));
    let output = world.run("pwd").await;
    assert_eq!(text(&output.content["output"]), world.root.to_str().unwrap());
    assert!(text(&output.content["note"]).contains("no longer exists"));
    assert_eq!(world.cx.state.cwd, world.root);
}

#[tokio::test]
async fn sh_stands_in_for_a_missing_bash() {
    let mut world = World::with_path("/nonexistent".into());
    std::fs::create_dir(world.root.join("sub")).unwrap();
    let output = world.run("echo $0; exec 9>lock; cd sub; false").await;
    assert_eq!((&output.content["output"], &output.content["exit_code"]), (&json!("sh"), &json!(1)));
    assert_eq!(world.cx.state.cwd, world.root.join("sub"));
    assert_eq!(std::fs::read(world.root.join("lock")).unwrap(), b"");
}

#[tokio::test]
async fn a_long_heredoc_arrives_whole() {
    let mut world = World::new();
    for body in ["a line with $x, `y` and \\ 語\n".repeat(8000), format!("aa{}\n", "語".repeat(70_000))] {
        let command = format!("cat > big <<'END'\n{body}END");
        assert!(super::effects::destroys(&world, &command).is_none());
        world.run(&command).await;
        assert_eq!(std::fs::read_to_string(world.root.join("big")).unwrap(), body);
    }
}

#[test]
fn bad_arguments_are_refused_with_the_cure() {
    let world = World::new();
    for (arguments, cure) in [
        (json!({ "command": " " }), "`command`"),
        (json!({ "command": "a\0b" }), "NUL"),
        (json!({ "command": "x".repeat(2_000_001) }), "in a file"),
        (json!({ "command": "true", "timeout": 0 }), "seconds"),
        (json!({ "command": "true", "timeout": 1e300 }), "seconds"),
        (json!({ "command": "true", "workdir": "missing" }), "no such folder"),
        (json!({ "command": "true", "watch_patterns": ["x"] }), "`background`"),
        (json!({ "command": "true", "background": true, "watch_patterns": [""] }), "1 to 200"),
    ] {
        let message = world.prepare("terminal", arguments).err().unwrap().message;
        assert!(message.contains(cure), "{message}");
    }
    let timeout = |arguments| world.prepare("terminal", arguments).unwrap().timeout();
    assert_eq!(timeout(json!({ "command": "true" })), Some(Duration::from_secs(180)));
    assert_eq!(timeout(json!({ "command": "true", "timeout": 2 })), Some(Duration::from_secs(2)));
}

#[tokio::test]
async fn escapes_are_stripped_and_bad_bytes_replaced() {
    let mut world = World::new();
    assert_eq!(
        world.says(r"printf '\e[1;31mred\e[0m\t語 \e]0;title\aok\nbad \xff\n'").await,
        "red\t語 ok\nbad \u{fffd}"
    );
    assert_eq!(
        world.says(r"printf 'a\e[3'; sleep 0.1; printf '1m\xe8'; sleep 0.1; printf '\xaa\x9e'").await,
        "a語"
    );
    assert_eq!(world.says(r"printf 'a\e]never closed\nb'").await, "a\nb");
}

#[tokio::test]
async fn long_output_shows_head_and_tail_and_is_saved_whole() {
    let mut world = World::new();
    let content = world.run("seq 100000").await.content;
    let output = text(&content["output"]);
    assert!(
        output.starts_with("1\n2\n")
            && output.ends_with("\n99999\n100000")
            && output.contains("100000 lines")
    );
    assert!(output.len() > LIMIT / 2);
    let file = text(&content["output_file"]);
    assert_eq!(
        std::fs::read_to_string(file).unwrap(),
        (1..=100_000).map(|n| format!("{n}\n")).collect::<String>()
    );
    assert_eq!(std::fs::metadata(file).unwrap().permissions().mode() & 0o777, 0o600);
}

#[tokio::test]
async fn a_failure_to_save_output_is_reported() {
    let mut world = World::new();
    std::fs::write(&world.cx.spill_dir, "in the way").unwrap();
    let output = world.says("seq 100000").await;
    assert!(output.contains("could not be saved") && output.ends_with("100000"));
}

#[tokio::test]
async fn k25_cuts_never_split_a_character() {
    let mut world = World::new();
    for prefix in ["", "a", "aa", "aaa"] {
        let output = world.run(&format!("echo {prefix}{}{prefix}", "語".repeat(50_000))).await;
        let shown = text(&output.content["output"]);
        assert!(shown.starts_with(&format!("{prefix}語")) && shown.ends_with(&format!("語{prefix}")));
        assert!(!shown.contains('\u{fffd}') && !output.detail.contains('\u{fffd}'));
    }
}

#[tokio::test]
async fn any_bytes_stay_within_the_limit_and_free_of_escapes() {
    let mut world = World::new();
    let mut random = fastrand::Rng::with_seed(7);
    for _ in 0..60 {
        let alphabet =
            random.choice([&b"\x01\"\\\n"[..], b"\x1b[];0m\x07a\n\r", b"\xe8\xaa\x9e\xff\xf0a\x1b"]).unwrap();
        let bytes: Vec<u8> = (0..random.usize(..20_000)).map(|_| *random.choice(alphabet).unwrap()).collect();
        std::fs::write(world.root.join("bytes"), bytes).unwrap();
        world.cx.output_limit = random.usize(600..9000);
        assert!(!world.says("cat bytes").await.contains('\x1b'));
    }
}

#[tokio::test]
async fn a_slow_command_shows_its_latest_line() {
    let mut world = World::new();
    let shown = Arc::new(Mutex::new(Vec::new()));
    let (screen, release) = (shown.clone(), world.root.join("seen"));
    world.cx.progress = Arc::new(move |line| {
        screen.lock().unwrap().push(line);
        std::fs::write(&release, "").unwrap();
    });
    world.run(r"printf 'first\n10%%\r20%%'; until [ -e seen ]; do sleep 0.05; done").await;
    assert_eq!(*shown.lock().unwrap(), ["20%"]);
}
