//! Who decides, and what Temporal gets to see.

use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};

use serde_json::json;
use talaria_testkit::{Response, Server, counterpart};

use super::nodes::{Cluster, Process, output};
use crate::subagents::sh;
use crate::world::{Ran, has};

fn site(text: &'static str) -> Server {
    Server::with(move |_| Response::new(200, "text/plain", vec![text.into()]))
}

fn host(site: &Server) -> String {
    site.origin.replace("http://", "host:")
}

#[test]
fn a_call_keeps_to_the_rules_of_both_nodes() {
    let (open, denied_here, denied_there) = (site("open page"), site("page one"), site("page two"));
    let leads_on = denied_here.origin.clone();
    let redirect =
        Server::with(move |_| Response::new(302, "text/plain", Vec::new()).header("location", &leads_on));
    let private = json!({ "allow_private_urls": true });
    let rules = json!({ "deny": ["touch here", host(&denied_here)], "allow": [host(&redirect), host(&denied_there)] });
    let cluster = Cluster::new(
        json!({ "cluster": { "toolsets": ["terminal", "web", "file"] }, "approvals": rules, "security": private }),
    );
    cluster.world.write("kept/note", "as it was");
    let kept = format!("write:{}", cluster.world.workspace.join("kept").display());
    let rules = json!({ "deny": ["touch there", kept, host(&denied_there)] });
    let _worker =
        cluster.worker("strict", &["-t", "terminal,web"], json!({ "approvals": rules, "security": private }));
    let _files = cluster.worker("reader", &["-t", "file"], json!({ "permissions": "read-only" }));
    let own_keys = cluster.home("strict").join(".env");
    std::fs::write(&own_keys, "NOTE=only-for-the-worker\n").unwrap();

    let fetch = |site: &Server| {
        sh(&format!("python3 -c 'import urllib.request as r; print(r.urlopen(\"{}\").read())'", site.origin))
    };
    let results = cluster.calls([
        sh("touch here"),
        sh("touch there"),
        sh("python3 -c 'open(\"kept/note\", \"w\")'"),
        sh(&format!("python3 -c 'print(open(\"{}\").read())'", own_keys.display())),
        json!(["write_file", { "path": "new", "content": "x" }]),
        fetch(&open),
        fetch(&denied_there),
        json!(["http_request", { "url": redirect.origin }]),
    ]);
    has(&results[0], &["refused", "deny rule"]);
    has(&results[1], &["on the worker strict", "deny rule"]);
    assert_eq!(cluster.world.read("kept/note"), "as it was");
    assert!(!results[3].to_string().contains("only-for-the-worker"), "{}", results[3]);
    has(&results[4], &["on the worker reader", "read-only"]);
    has(&results[5], &["open page"]);
    assert!(!results[6].to_string().contains("page two") && results[6]["exit_code"] != 0, "{}", results[6]);
    has(&results[7], &["deny rule"]);
    assert!(["here", "there", "new"].iter().all(|name| !cluster.world.workspace.join(name).exists()));
    // The main node was asked about the command's connection, and so knows what the session has read.
    has(cluster.world.run(&["trace"]).ok(), &[&open.origin.replace("http://", "outside text  ")]);
}

#[test]
fn secrets_stay_out_of_temporals_history() {
    const SECRET: &str = "walrus-7731-quartz";
    let secrets = json!({ "SHOP_TOKEN": ["printenv"] });
    let cluster =
        Cluster::new(json!({ "cluster": { "toolsets": ["terminal", "file"] }, "secrets": secrets }));
    let keys = format!("SHOP_TOKEN={SECRET}\n");
    cluster.world.write_home(".env", &keys);
    let _worker = cluster.worker("a", &["-t", "terminal,file"], json!({ "secrets": secrets }));
    has(
        &cluster.calls([sh("printenv SHOP_TOKEN")])[0],
        &["on the worker a", "SHOP_TOKEN", "list it under `secrets`"],
    );

    std::fs::write(cluster.home("a").join(".env"), keys).unwrap();
    cluster.world.write("note", format!("plain-words and {SECRET}"));
    let results = cluster.calls([sh("printenv SHOP_TOKEN"), json!(["read_file", { "path": "note" }])]);
    assert_eq!(output(&results[0]), "«secret:SHOP_TOKEN»");
    let write = json!({ "id": "write", "tool": "write_file", "args": { "path": "key", "content": "ghp_{{ 'A1b2' * 9 }}" } });
    cluster.workflow(json!({ "steps": [write] })).fails_with(&["hold a secret", "cluster.encryption_key"]);
    assert!(cluster.history_has("plain-words"));
    assert!(!cluster.history_has(SECRET) && !cluster.history_has("A1b2A1b2"));
}

#[test]
fn payloads_are_encrypted_and_a_node_needs_the_key_the_certificate_and_the_api_key() {
    let mut cluster = Cluster::new(json!({}));
    let folder = cluster.home("certificates");
    let mut front = Command::new(counterpart("tls-front/bin/python"));
    front.arg(concat!(env!("CARGO_MANIFEST_DIR"), "/../../scripts/tls_front.py")).arg(&folder);
    front.args([&cluster.port.to_string(), "the-api-key"]).stdin(Stdio::piped()).stdout(Stdio::piped());
    let mut front = Process(front.spawn().unwrap());
    let port = BufReader::new(front.0.stdout.take().unwrap()).lines().next().unwrap().unwrap();
    cluster.shared = json!({
        "address": format!("127.0.0.1:{port}"),
        "api_key": "the-api-key",
        "ca_file": folder.join("ca.pem"),
        "cert_file": "../certificates/cert.pem",
        "key_file": folder.join("key.pem"),
        "server_name": "temporal.example",
        "encryption_key": "0123456789abcdef".repeat(2),
        "toolsets": ["terminal"],
    });
    cluster.configure(json!({}));
    let _worker = cluster.worker("a", &["-t", "terminal"], json!({}));
    assert_eq!(output(&cluster.calls([sh("echo plain-words | rev")])[0]), "sdrow-nialp");
    assert!(cluster.history_has("talaria.call"));
    assert!(!cluster.history_has("plain-words") && !cluster.history_has("sdrow-nialp"));

    cluster.configure(json!({ "cluster": { "encryption_key": "x".repeat(32) } }));
    has(&cluster.calls([sh("touch ran")])[0], &["the worker a", "differ in `cluster.encryption_key`"]);
    for (name, wrong) in [("api_key", "another"), ("server_name", "other.example")] {
        cluster.configure(json!({ "cluster": { name: wrong } }));
        cluster.world.run(&["cluster", "status"]).fails_with(&["cannot reach Temporal"]);
    }
    // Whoever can reach Temporal but lacks the key can have nothing run.
    cluster.shared = json!({ "address": format!("127.0.0.1:{}", cluster.port), "toolsets": ["terminal"] });
    cluster.configure(json!({}));
    has(&cluster.calls([sh("touch ran")])[0], &["differ in `cluster.encryption_key`"]);
    assert!(!cluster.world.workspace.join("ran").exists());
    let lost =
        cluster.worker_command("b", &["-t", "web"], json!({ "cluster": { "namespace": "other" } })).spawn();
    Ran::of(lost.unwrap()).fails_with(&["other", "cluster.namespace"]);
}

#[test]
fn the_vault_is_read_on_the_main_node_which_knows_what_in_it_is_outside_text() {
    let cluster = Cluster::new(json!({}));
    let vault = cluster.world.workspace.join("notes");
    cluster.configure(json!({ "cluster": { "toolsets": ["file"] }, "vault": { "path": vault } }));
    ["notes/tea.md", "plain.txt"].iter().for_each(|name| cluster.world.write(name, "龙井"));
    let results =
        cluster.calls(["notes/tea.md", "plain.txt"].map(|path| json!(["read_file", { "path": path }])));
    has(&results[0], &["龙井"]);
    has(&results[1], &["no worker"]);
}
