//! Rules of the project itself.

use std::path::Path;

use serde_json::Value;

use crate::world::World;

fn root() -> &'static Path {
    Path::new(concat!(env!("CARGO_MANIFEST_DIR"), "/../.."))
}

#[test]
fn crates_depend_one_way() {
    let metadata = std::process::Command::new(env!("CARGO"))
        .args(["metadata", "--no-deps", "--format-version", "1"])
        .current_dir(root())
        .output()
        .unwrap();
    let metadata: Value = serde_json::from_slice(&metadata.stdout).unwrap();
    for package in
        metadata["packages"].as_array().unwrap().iter().filter(|package| package["name"] != "talaria")
    {
        let name = package["name"].as_str().unwrap();
        let allowed: &[&str] = match name.trim_start_matches("talaria-") {
            "protocol" | "net" => &[],
            "host" | "models" | "local" | "tools" | "knowledge" | "gateway" | "mcp" | "vault" | "browser"
            | "media" => &["talaria-protocol", "talaria-net"],
            "testkit" => continue,
            _ => &["talaria-protocol"],
        };
        for dependency in package["dependencies"]
            .as_array()
            .unwrap()
            .iter()
            .filter(|dependency| dependency["kind"].is_null())
        {
            let used = dependency["name"].as_str().unwrap();
            assert!(
                !used.starts_with("talaria") || allowed.contains(&used),
                "{name} must not depend on {used}"
            );
            assert!(used != "reqwest" || name == "talaria-net", "{name} must use the one HTTP client");
        }
    }
}

#[test]
fn the_reference_is_current() {
    let path = root().join("docs/reference.md");
    let generated = World::unconfigured().run(&["reference"]).ok().to_owned();
    assert!(
        std::fs::read_to_string(path).unwrap_or_default() == generated,
        "run `cargo run -- reference > docs/reference.md`"
    );
}
