//! The life of a cloud sandbox, on stand-ins that hold each request to the maker's own SDK.

use std::process::Command;

use serde_json::json;
use talaria_testkit::{counterpart, eventually};

use super::Run;
use super::places::{daytona, modal, output, script};
use crate::world::has;

#[test]
fn a_sandbox_is_made_late_and_ended_even_after_a_kill() {
    for (make, ending) in [(modal as fn(&_) -> _, "Sandbox.terminate"), (daytona, "DELETE /sandboxes/")] {
        let mut run = Run::prepare(make, "  container_persistent: false\n  container_memory: 777\n");
        has(run.start(&[]), &["deleted when Talaria exits"]);
        assert_eq!(run.place.log(), "");
        run.sh("true");
        has(run.place.log(), &["python-nodejs", "777"]);
        assert!(!run.place.log().contains(ending));
        run.kill();
        eventually("the sandbox is ended", || run.place.log().contains(ending));
    }
}

#[test]
fn every_tool_with_files_works_in_the_sandbox_of_the_commands() {
    let mut run = Run::prepare(modal, "  container_persistent: false\n");
    run.start(&[]);
    run.sh("true");
    let spoken = run.call("text_to_speech", json!({ "text": "Hello", "output_path": "hello.wav" }));
    assert_eq!(run.sh("head -c 4 hello.wav"), "RIFF", "{spoken}");
    assert_eq!(run.place.log().matches("Sandbox.create").count(), 1, "{}", run.place.log());
}

#[test]
fn a_bad_token_is_named() {
    for (make, variable) in [(modal as fn(&_) -> _, "MODAL_TOKEN_SECRET"), (daytona, "DAYTONA_API_KEY")] {
        let mut run = Run::prepare(make, "");
        run.world.write_home(".env", format!("{}{variable}=wrong\n", run.world.read_home(".env")));
        run.start(&[]);
        has(run.try_sh("true"), &["cannot use the", variable]);
    }
}

#[test]
fn a_lasting_daytona_sandbox_is_woken_again() {
    let mut run = Run::on(daytona);
    run.sh("true");
    run.finish();
    std::fs::write(run.place.folder.join("stopped"), "").unwrap();
    run.start(&[]);
    run.sh("true");
    let log = run.place.log();
    has(&log, &["POST /sandboxes/sbx_1/start", r#""on_timeout": "stop""#]);
    assert!(!log.contains("sbx_2") && !log.contains("DELETE"), "{log}");
}

#[test]
fn daytonas_own_sdk_works_against_the_stand_in() {
    let run = Run::prepare(daytona, "");
    let mut sdk = Command::new(counterpart("venv/bin/python"));
    assert_eq!(output(sdk.env_clear().arg(script("daytona_oracle.py")).arg(&run.place.url)), "你好\n");
}
