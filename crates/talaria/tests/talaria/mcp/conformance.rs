//! The official conformance suite's client scenarios. The suite serves them all at once, and for each
//! runs a script that hands its address to this test, which then works the real binary as a user would.

use std::io::Write;
use std::path::Path;
use std::process::{Command, Stdio};

use serde_json::{Value, json};
use talaria_testkit::{call, eventually};

use super::{Scene, begin_login, node, packages, search, visit};
use crate::world::{Ran, has};

/// Extensions of the protocol that Talaria lacks. `docs/mcp.md` explains them.
const EXCEPTIONS: &[&str] =
    &["auth/client-credentials-jwt", "auth/client-credentials-basic", "auth/cross-app-access-complete-flow"];
/// It ends when its pipe is opened and closed, or when the suite is gone.
const HAND_OVER: &str = r#"
folder=$(dirname "$0")/$MCP_CONFORMANCE_SCENARIO
mkdir -p "$folder"
printf '%s\n%s' "$1" "${MCP_CONFORMANCE_CONTEXT:-null}" >"$folder/part" && mv "$folder/part" "$folder/task"
read -r _ <"$(dirname "$0")/finished" || :
"#;

#[test]
fn the_client_scenarios_pass() {
    let folder = tempfile::tempdir().unwrap();
    let (root, suite) = (folder.path(), packages().join("conformance/dist/index.js"));
    std::fs::write(root.join("client"), HAND_OVER).unwrap();
    assert!(Command::new("mkfifo").arg(root.join("finished")).status().unwrap().success());
    // Held open, so that the scripts end with this test however it ends.
    let finished = std::fs::File::options().read(true).write(true).open(root.join("finished")).unwrap();
    let listed = Command::new(node()).arg(&suite).args(["list", "--client"]).output().unwrap().stdout;
    let listed = String::from_utf8(listed).unwrap();
    let scenarios: Vec<_> =
        listed.lines().filter_map(|line| line.strip_prefix("  - ")?.split(' ').next()).collect();
    assert_eq!(scenarios.len(), 26);

    let mut command = Command::new(node());
    command.arg(&suite).args(["client", "--suite", "all", "--timeout", "900000", "--command"]);
    command.arg(format!("sh {}", root.join("client").display())).arg("-o").arg(root.join("results"));
    let mut suite = command.stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
    let tried: Vec<_> = scenarios.iter().filter(|name| !EXCEPTIONS.contains(name)).collect();
    for name in &tried {
        let task = root.join(name).join("task");
        eventually("the scenario is served", || task.exists());
        let task = std::fs::read_to_string(task).unwrap();
        let (url, context) = task.split_once('\n').unwrap();
        eprintln!("scenario {name}");
        perform(name, url, &serde_json::from_str(context).unwrap());
    }
    (&finished).write_all("\n".repeat(scenarios.len()).as_bytes()).unwrap();
    suite.wait().unwrap();

    for name in tried {
        let checks = checks_of(&root.join("results"), name);
        assert!(checks.iter().any(|check| check["status"] == "SUCCESS"), "{name}: {checks:#?}");
        // How late a reconnection is depends on the machine's load; only one that is early is the client's fault.
        let is_fault = |check: &&Value| {
            ["FAILURE", "WARNING"].iter().any(|status| check["status"] == *status)
                && check["details"]["slightlyLate"] != true
        };
        assert_eq!(checks.iter().find(is_fault), None, "{name}");
    }
}

fn checks_of(results: &Path, name: &str) -> Vec<Value> {
    let start = format!("{}-20", results.join(name).display());
    let folders = results.join(name).parent().unwrap().read_dir().unwrap().map(|entry| entry.unwrap().path());
    let own = folders.into_iter().find(|folder| folder.to_string_lossy().starts_with(&start)).unwrap();
    serde_json::from_slice(&std::fs::read(own.join("checks.json")).unwrap()).unwrap()
}

fn perform(name: &str, url: &str, context: &Value) {
    let scene = Scene::new();
    // Two scenarios need the client's GET stream to be open before the call. So no name is looked up
    // on the way there, and a search that starts the connection comes first.
    let mut settings = json!({ "url": url.replace("localhost", "127.0.0.1"), "open_world": false });
    if name.starts_with("auth/") {
        settings["url"] = url.into();
        settings["auth"] = "oauth".into();
        settings["oauth"] =
            json!({ "client_id": context["client_id"], "client_secret": context["client_secret"] });
    }
    if name == "auth/basic-cimd" {
        // Only a name: nothing is fetched from it.
        settings["oauth"]["client_metadata_url"] =
            "https://conformance-test.local/client-metadata.json".into();
    }
    scene.configure(json!({ "s": settings }), "");
    let log_in = || {
        let (child, page) = begin_login(&scene.world, &["mcp", "login", "s"]);
        page.iter().for_each(|page| visit(page));
        Ran::of(child)
    };
    let script = |tool: &str, arguments| [search(tool), call(&format!("mcp__s__{tool}"), arguments)];
    let use_tool = |tool: &str, arguments| scene.play(&[], script(tool, arguments)).remove(1);
    match name {
        "initialize" => drop(scene.world.run(&["mcp", "test", "s"]).ok()),
        "tools_call" => has(use_tool("add_numbers", json!({ "a": 2, "b": 3 })), &["5"]),
        "sse-retry" => has(use_tool("test_reconnection", json!({})), &["completed successfully"]),
        "elicitation-sep1034-client-defaults" => {
            let turn = scene.start(&["--park", "600"], script("test_client_elicitation_defaults", json!({})));
            scene.answer("John Doe", "Use the defaults");
            Ran::of(turn).ok();
        }
        "auth/resource-mismatch" => assert_eq!(log_in().code, Some(1)),
        "auth/scope-retry-limit" => log_in().fails_with(&["a wider one"]),
        "auth/scope-step-up" => {
            log_in().ok();
            has(use_tool("test_tool", json!({})), &["a wider one", "talaria mcp login s"]);
            log_in().ok();
            assert_eq!(use_tool("test_tool", json!({})), json!({ "output": "test" }));
        }
        _ => has(log_in().ok(), &["Logged in to s. Tools: 1."]),
    }
}
