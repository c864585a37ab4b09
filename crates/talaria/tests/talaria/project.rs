//! Rules of the project itself.

use std::path::Path;
use std::process::Stdio;

use serde_json::Value;

use crate::world::{Ran, World};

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
            assert!(
                !used.starts_with("temporal") || name == "talaria-cluster",
                "{name} must leave Temporal alone"
            );
            assert!(used != "reqwest" || name == "talaria-net", "{name} must use the one HTTP client");
        }
    }
}

#[test]
fn temporal_comes_only_with_its_feature_and_brings_no_second_tls_stack() {
    let tree = |features: &str| {
        let mut cargo = std::process::Command::new(env!("CARGO"));
        cargo.args([
            "tree",
            "--locked",
            "--package",
            "talaria",
            "--edges",
            "normal,build",
            "--prefix",
            "none",
        ]);
        Ran::of(
            cargo.args(["--features", features]).current_dir(root()).stdout(Stdio::piped()).spawn().unwrap(),
        )
    };
    let (plain, with_cluster) = (tree(""), tree("cluster"));
    let has = |tree: &Ran, start: &str| tree.ok().lines().any(|line| line.starts_with(start));
    assert!(has(&with_cluster, "temporalio-sdk "));
    for absent in ["temporal", "talaria-cluster", "tonic"] {
        assert!(!has(&plain, absent), "the default build has {absent}");
    }
    assert!(!has(&with_cluster, "aws-lc") && !has(&with_cluster, "openssl-sys"));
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
