//! What holds on every backend.

use std::os::unix::fs::PermissionsExt;

use serde_json::json;

use super::places::Place;
use super::{Run, Sleeper, command_lines};
use crate::world::{World, has};

type Make = fn(&World) -> Place;

macro_rules! on_each {
    ($($backend:ident)*) => {$(
        mod $backend {
            on_each!(@ $backend: commands_run_and_keep_their_folder, input_and_terminals_work, file_tools_follow_the_commands,
                nothing_outlives_its_command_or_the_agent);
        }
    )*};
    (@ $backend:ident: $($test:ident),*) => {$(
        #[test]
        fn $test() {
            super::$test(crate::backends::places::$backend);
        }
    )*};
}

on_each!(local podman ssh modal daytona);

fn commands_run_and_keep_their_folder(make: Make) {
    let mut run = Run::prepare(make, "secrets:\n  DEPLOY: []\n");
    let secret = "s3cret '$(touch ran)\" 密碼";
    run.world.write_home(".env", format!("{}DEPLOY={secret}\nUNLISTED=mine\n", run.world.read_home(".env")));
    run.start(&["--allow", "secret:DEPLOY"]);
    let workspace = run.place.workspace.clone();
    assert_eq!(run.sh("pwd"), workspace.to_str().unwrap());

    let result = run.try_sh("echo 一; echo 二 >&2; printf '%s' \"it's\" '\\n$HOME'; cat; exit 7");
    assert_eq!((&result["output"], &result["exit_code"]), (&json!("一\n二\nit's\\n$HOME"), &json!(7)));
    assert_eq!(run.try_sh("sh -c 'kill -INT $$'")["exit_code"], 130);
    assert_ne!(run.try_sh("echo 'unclosed")["exit_code"], 0);
    assert_eq!(run.sh(&format!("x={}; echo ${{#x}}", "x".repeat(150_000))), "150000");

    run.sh("mkdir \"a 'b' \\$(c) 目錄\" && cd a*");
    assert_eq!(run.sh("pwd"), format!("{}/a 'b' $(c) 目錄", workspace.display()));
    has(&run.call("terminal", json!({ "command": "echo *", "workdir": ".." }))["output"], &["(c) 目錄"]);
    has(run.call("terminal", json!({ "command": "ls", "workdir": "absent" })), &["no such folder"]);

    let given = json!({ "command": "test -n \"$DEPLOY\"", "access": ["secret:DEPLOY"] });
    assert_eq!(run.call("terminal", given)["exit_code"], 0);
    assert_eq!(run.sh("echo \"[$DEPLOY$UNLISTED$DAYTONA_API_KEY$MODAL_TOKEN_SECRET]\""), "[]");

    let long = run.try_sh("seq 60000").to_string();
    let from = long.find(run.world.home.to_str().unwrap()).unwrap();
    let saved = &long[from..from + long[from..].find(".txt").unwrap() + 4];
    has(run.call("read_file", json!({ "path": saved, "offset": 30_000, "limit": 2 })), &["30000", "30001"]);
    run.finish();
}

fn input_and_terminals_work(make: Make) {
    let mut run = Run::prepare(make, "secrets:\n  DEPLOY: []\n");
    let secret = format!("s3cret{} '$(touch ran)\" 密碼", fastrand::u32(..));
    run.world.write_home(".env", format!("{}DEPLOY={secret}\n", run.world.read_home(".env")));
    run.start(&["--allow", "secret:DEPLOY"]);
    let command = "printf %s \"$DEPLOY\" > given; cat > typed";
    let started =
        run.call("terminal", json!({ "command": command, "background": true, "access": ["secret:DEPLOY"] }));
    let (id, typed) = (&started["session_id"], format!("-n 你好 %s \\n '\0\u{1e}\n{}", "字".repeat(30_000)));
    run.process("write", id, Some(&typed));
    let lines = command_lines();
    assert!(!lines.contains(&secret[..10]) && !lines.contains("cat > typed"), "{lines}");
    run.process("close", id, None);
    assert_eq!(run.process("wait", id, None)["exit_code"], 0);
    let read = |run: &Run, name| std::fs::read_to_string(run.place.workspace.join(name)).unwrap();
    assert!(read(&run, "typed") == typed);
    assert_eq!(read(&run, "given"), secret);

    assert_eq!(run.try_sh("test -t 1")["exit_code"], 1);
    let result =
        run.call("terminal", json!({ "command": "test -t 0 && stty size </dev/tty; exit 3", "pty": true }));
    assert_eq!(
        (result["output"].as_str().map(str::trim_end), &result["exit_code"]),
        (Some("40 120"), &json!(3)),
        "{result}"
    );
    let id = run.background("read name; echo \"hello $name\"", true);
    run.process("submit", &id, Some("世界"));
    has(&run.process("wait", &id, None)["output"], &["hello 世界"]);

    let sleeper = Sleeper::new();
    let id = run.background(&sleeper.0, true);
    sleeper.wait_for(1);
    run.process("write", &id, Some("\u{3}"));
    assert_eq!(run.process("wait", &id, None)["exit_code"], 130);
    run.finish();
}

fn file_tools_follow_the_commands(make: Make) {
    let mut run = Run::on(make);
    // On a container, the first is shared with this machine and the second is not.
    let elsewhere = run.place.folder.join("other").display().to_string();
    for root in [run.place.workspace.join("tree").display().to_string(), elsewhere] {
        run.sh(&format!("mkdir -p {root} && cd {root}"));
        let (name, text) = ("-深 'a' \"$(b)\" `c` *\\/-檔.txt", "-n 中文 %s \\0 '$x'\r\n\u{1}needle\r\n");
        run.call("write_file", json!({ "path": name, "content": text }));
        run.sh("cat ./-*/* > copy; chmod 751 copy; ln -s copy link; ln -s loop loop; mkfifo pipe; seq 90000 > long");
        assert_eq!(run.sh("wc -c < copy").trim(), text.len().to_string());
        has(run.call("read_file", json!({ "path": name })), &["-n 中文 %s"]);
        has(run.call("read_file", json!({ "path": "long", "offset": 89_999 })), &["89999", "90000"]);
        run.call("patch", json!({ "path": "link", "old_string": "中文", "new_string": "漢字" }));
        assert_eq!(run.sh("test -L link && stat -c %a copy && grep -c 漢字 copy"), "751\n1");

        run.sh("printf 'a\\377\\201\\210 old\\n' > bytes; printf 'a\\377\\201\\210 new\\n' > wanted; printf '\\0\\1\\2' > blob");
        run.call("patch", json!({ "path": "bytes", "old_string": "old", "new_string": "new" }));
        run.sh("cmp bytes wanted");
        for (path, words) in [
            ("cpy", "similar names: copy"),
            ("pipe", "not a regular file"),
            ("loop", "form a loop"),
            ("blob", "binary"),
        ] {
            has(run.call("read_file", json!({ "path": path })), &[words]);
        }
        run.sh("chmod 444 wanted");
        has(run.call("write_file", json!({ "path": "wanted", "content": "" })), &["read-only"]);

        run.sh("mkdir -p build src/deep; echo build/ > .gitignore; echo needle | tee build/a src/deep/b \"$(printf 'src/two\\nlines')\"");
        let found = run.call("search_files", json!({ "pattern": "needle", "output_mode": "files_only" }));
        assert_eq!(found["files"], json!([name, "copy", "src/deep/b", "src/two\nlines"]));
        let patch =
            "*** Begin Patch\n*** Move File: src/deep/b -> moved/b\n*** Delete File: long\n*** End Patch";
        let moved = run.call("patch", json!({ "mode": "patch", "patch": patch }));
        assert_eq!(run.sh("ls src/deep; test ! -e long && cat moved/b"), "needle", "{moved}");
    }
    let copy = run.place.workspace.join("tree/copy");
    assert_eq!(copy.metadata().unwrap().permissions().mode() & 0o777, 0o751);
    assert_eq!(run.world.workspace.join("tree").exists(), run.world.workspace == run.place.workspace);
    run.finish();
}

fn nothing_outlives_its_command_or_the_agent(make: Make) {
    let (mut run, sleeper) = (Run::on(make), Sleeper::new());
    let sleep = &sleeper.0;
    let stubborn = format!("trap '' TERM HUP; (setsid {sleep} &); (env -i {sleep} &); {sleep}");
    run.sh("true");
    has(
        run.call("terminal", json!({ "command": format!("echo begun; {stubborn}"), "timeout": 5 })),
        &["begun"],
    );
    sleeper.wait_for(0);
    for pty in [false, true] {
        let id = run.background(&stubborn, pty);
        sleeper.wait_for(3);
        run.process("kill", &id, None);
        sleeper.wait_for(0);
    }

    assert_eq!(run.sh(&format!("({sleep} &); (sleep 0.2; echo late) & echo left")), "left");
    assert_eq!(run.sh("sleep 0.4; echo next"), "next");
    sleeper.wait_for(1);
    run.finish();
    sleeper.wait_for(0);

    run.start(&[]);
    run.sh(&format!("(setsid {sleep} &)"));
    run.background(&stubborn, false);
    run.background(&stubborn, true);
    sleeper.wait_for(7);
    run.kill();
    sleeper.wait_for(0);
}
