//! Workers, each the real binary with a home of its own, on a real Temporal server.

#[cfg(feature = "cluster")]
mod calls;
#[cfg(feature = "cluster")]
mod faults;
#[cfg(feature = "cluster")]
mod guards;
#[cfg(feature = "cluster")]
mod nodes;

use talaria_testkit::say;

use crate::world::{World, has};

const UNSET: &str =
    if cfg!(feature = "cluster") { "nothing is sent unencrypted" } else { "lacks the feature" };

#[test]
fn settings_that_cannot_work_are_named() {
    let cases = [
        ("{address: 'a b'}", "temporal.example.org:7233"),
        ("{address: 'host:7233/path'}", "temporal.example.org:7233"),
        ("{toolsets: [memory]}", "browser, code_execution, file, terminal, web"),
        ("{agents: [jobs]}", "`subagents` and `batch`"),
        ("{encryption_key: short}", "32 characters"),
        ("{address: 'localhost:1', toolsets: [web], encryption_key: '${UNSET}'}", UNSET),
        ("{cert_file: a.pem}", "cluster.key_file"),
        ("{tls: false, ca_file: a.pem}", "cluster.tls"),
        ("{lost_after: 1}", "5 or more"),
    ];
    let world = World::new([]);
    for (section, cure) in cases {
        world.configure(&format!("cluster: {section}"));
        world.run(&["-z", "hello"]).fails_with(&[cure]);
    }
}

#[test]
fn with_no_address_all_runs_here_and_a_warning_says_so() {
    let world = World::new([
        talaria_testkit::call("terminal", serde_json::json!({ "command": "echo here" })),
        say("ok"),
    ]);
    world.configure("cluster: {toolsets: [terminal]}");
    let ran = world.run(&["chat", "-q", "go"]);
    ran.ok();
    has(&ran.stderr, &["`cluster` has no effect"]);
    has(&world.results()[0], &["here"]);
}

#[cfg(not(feature = "cluster"))]
#[test]
fn a_build_without_the_feature_says_how_to_get_it() {
    let world = World::new([]);
    world.configure("cluster: {address: '127.0.0.1:7233', toolsets: [terminal]}");
    for words in [&["worker", "--toolsets", "web"][..], &["cluster", "status"], &["-z", "hello"]] {
        world.run(words).fails_with(&["lacks the feature `cluster`", "--features cluster"]);
    }
}
