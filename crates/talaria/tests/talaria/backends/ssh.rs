//! What is particular to a host, on a real `sshd`.

use serde_json::json;

use super::Run;
use super::places::{key, local, ssh};
use crate::world::has;

#[test]
fn the_workspace_is_over_there_and_nothing_connects_until_it_is_needed() {
    let mut run = Run::prepare(ssh, "");
    run.world.write("AGENTS.md", "Local orders.");
    run.world.write_home(".env", "TERMINAL_CWD=jobs/new\nTERMINAL_ENV=local\n");
    let prompt = run.start(&[]);
    has(&prompt, &["SSH host 127.0.0.1", "~/jobs/new", "cannot be undone"]);
    assert!(!prompt.contains("Local orders"));
    assert_eq!(run.place.log(), "");
    run.call("write_file", json!({ "path": "note", "content": "there" }));
    assert_eq!(std::fs::read_to_string(run.place.workspace.join("jobs/new/note")).unwrap(), "there");
    run.finish();

    run.world.configure("");
    run.world.write_home(".env", "");
    run.start(&["-c"]);
    has(run.try_sh("touch stray"), &["another machine"]);
}

#[test]
fn a_change_of_backend_does_not_widen_a_running_session() {
    let mut run = Run::on(local);
    run.world.configure("terminal:\n  backend: ssh\n");
    let config = run.world.home.join("config.yaml");
    has(run.call("write_file", json!({ "path": config, "content": "" })), &["refused"]);
}

#[test]
fn what_a_host_cannot_enforce_asks() {
    let run = Run::prepare(ssh, "");
    let explain = |options: &[&str]| run.world.run(&[&["policy", "explain", "make"], options].concat());
    has(explain(&[]).ok(), &["allow:"]);
    has(explain(&["--outside"]).ok(), &["ask:", "connections"]);
    assert!(!explain(&["--permissions", "read-only"]).ok().contains("allow:"));
    run.configure("approvals:\n  deny: ['write:/srv']\n");
    has(explain(&[]).ok(), &["ask:", "cannot be kept from any file"]);
    run.configure("approvals:\n  deny: ['write:~/notes']\n");
    explain(&[]).fails_with(&["write:~/notes", "full path"]);
}

#[test]
fn failures_to_connect_name_their_cure() {
    let mut run = Run::prepare(ssh, "");
    let folder = run.place.folder.clone();
    let known = std::fs::read_to_string(folder.join("known")).unwrap();
    let changed = format!("{} {}", known.split(' ').next().unwrap(), key(&folder.join("other")));
    std::fs::write(folder.join("authorized"), "").unwrap();
    for (known, cure) in
        [("", "check the fingerprint"), (&changed, "ssh-keygen -R"), (&known, "terminal.ssh_key")]
    {
        std::fs::write(folder.join("known"), known).unwrap();
        run.start(&[]);
        has(run.try_sh("true"), &["127.0.0.1", cure]);
        has(run.call("read_file", json!({ "path": "note" })), &[cure]);
        run.finish();
    }
}
