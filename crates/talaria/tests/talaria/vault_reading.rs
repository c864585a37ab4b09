//! Connecting a vault and reading it, through the program.

#[path = "../../../vault/tests/vault/obsidian.rs"]
pub mod obsidian;

use std::path::PathBuf;

use serde_json::json;
use talaria_testkit::{Response, call, say};

use crate::real_models::{run_with_hub, search_by_meaning};
use crate::stand_in::StandIn;
use crate::world::{World, has};

const PLAN: &str =
    "---\nstatus: open\n---\n# Budget\nWe spend 40k on servers. #work/ops\n# Risks\nSee [[Ann]].\n";

/// A vault beside the workspace.
fn notes(world: &World) -> PathBuf {
    for (path, text) in [
        (".obsidian/app.json", "{}"),
        ("Projects/Plan.md", PLAN),
        ("People/Ann.md", "Ann looks after the servers."),
        ("Diary/Monday.md", "I dreamt of servers."),
    ] {
        world.write(&format!("../my notes/{path}"), text);
    }
    world.workspace.with_file_name("my notes")
}

fn connected(script: impl IntoIterator<Item = Response>, vault: &str, more: &str) -> World {
    let world = World::new(script);
    world.configure(&format!("vault: {{path: {:?}, {vault}}}\n{more}\n", notes(&world)));
    world
}

#[test]
fn a_vault_is_connected_untouched_and_read_by_scripts() {
    let world = World::unconfigured();
    world.run(&["vault", "search", "x"]).fails_with(&["talaria vault init"]);
    world.run(&["vault", "init", "nowhere"]).fails_with(&["is not a folder"]);
    world.run(&["vault", "init", ".."]).fails_with(&["own home"]);
    let folder = notes(&world);
    let state = || {
        let entries = walkdir::WalkDir::new(&folder).sort_by_file_name().into_iter().flatten();
        entries
            .map(|entry| (entry.metadata().unwrap().modified().unwrap(), entry.into_path()))
            .collect::<Vec<_>>()
    };
    let before = state();
    has(world.run(&["vault", "init", "../my notes"]).ok(), &["Notes indexed: 3"]);
    world.run(&["config", "set", "vault.folders.Diary", "none"]).ok();

    let found = world.run(&["vault", "search", "server", "--tag", "work", "--field", "status=!done"]);
    assert_eq!(found.ok(), "[[Projects/Plan#Budget]]\n  We spend 40k on servers. #work/ops\n\n");
    assert_eq!(world.run(&["vault", "search", "--json", "dreamt"]).json()["results"], json!([]));
    assert_eq!(world.run(&["vault", "read", "plan"]).ok(), PLAN);
    assert_eq!(world.run(&["vault", "read", "[[Plan#Risks]]"]).ok(), "# Risks\nSee [[Ann]].\n");
    world.run(&["vault", "read", "Monday"]).fails_with(&["no note `Monday`"]);
    assert_eq!(state(), before);

    world.write("../my notes/People/Ann.md", "Ann left.");
    has(world.run(&["vault", "search", "left"]).ok(), &["[[People/Ann]]"]);
    world.run(&["config", "set", "vault.index_notes", "[Hom]"]).ok();
    has(world.run(&["doctor"]).stdout, &["vault: notes indexed: 2", "`vault.index_notes` has Hom"]);
}

#[test]
fn the_tools_and_their_guide_come_only_with_a_vault() {
    let world = World::new([say("Hi.")]);
    world.ask("Hello");
    assert!(!world.model.last_request().body.to_lowercase().contains("vault"));
    let world = connected([say("Hi.")], "index_notes: [Plan]", "");
    world.ask("Hello");
    has(world.model.last_request().body, &["[[note#heading]]", "Start from [[Plan]]", "vault_links"]);
    assert!(!world.home.join("vault-index").exists());
}

#[test]
fn reading_never_asks_and_keeps_to_the_ladder_and_the_rules() {
    let site = StandIn::with(|_| Response::new(200, "text/plain", vec![b"A page.".to_vec()]));
    for (vault, more) in [
        ("folders: {Diary: none}", ""),
        ("folders: {/: none, projects: read, People: read}", ""),
        ("", "approvals: {deny: ['read:../my notes/Diary']}"),
    ] {
        let script = [
            call("web_extract", json!({ "urls": [site.origin] })),
            call("vault_search", json!({ "query": "servers" })),
            call("vault_read", json!({ "note": "Plan#Budget" })),
            call("vault_links", json!({ "note": "Ann" })),
            call("vault_list", json!({})),
            say("Done."),
        ];
        let world = connected(script, vault, &format!("{more}\nsecurity: {{allow_private_urls: true}}"));
        world.ask(&format!("See {} and my notes", site.origin));
        let results = world.results();
        has(&results[1], &["[[Projects/Plan#Budget]]", "[[People/Ann]]"]);
        has(&results[2], &["40k"]);
        has(&results[3], &["[[Projects/Plan#Risks]]"]);
        has(&results[4], &["People/"]);
        assert!(!json!(results).to_string().contains("Diary"), "{results:?}");
    }
}

#[test]
fn the_plugin_is_another_way_in() {
    let world = World::new([
        call("vault_read", json!({})),
        call("vault_search", json!({ "query": "looks" })),
        say("Done."),
    ]);
    let plugin = obsidian::Obsidian::serving(&notes(&world), true);
    world.write("../my notes/.open", "Projects/Plan.md");
    world.configure(&format!(
        "vault: {{rest: {{url: '{}', certificate: {:?}}}}}\n",
        plugin.url, plugin.certificate
    ));
    world.run(&["vault", "read"]).fails_with(&["OBSIDIAN_API_KEY"]);
    world.run(&["config", "set", "OBSIDIAN_API_KEY", obsidian::KEY]).ok();
    world.ask("What do I have open?");
    assert_eq!(world.results()[0]["text"], PLAN);
    has(&world.results()[1], &["[[People/Ann]]"]);
}

#[test]
fn the_real_embedding_model_finds_a_passage_by_its_meaning() {
    let world = connected([], "", "embedding: {enabled: true}");
    world.write(
        "../my notes/Life.md",
        "# March\nThe invoice is overdue.\n# April\nWe adopted a puppy.\n# May\n我的航班被取消了",
    );
    has(run_with_hub(&world, &["review"]).ok(), &["vault indexed by meaning: 7"]);
    for (query, expected) in [("领养小狗", "[[Life#April]]"), ("cancelled flight", "[[Life#May]]")] {
        let found = search_by_meaning(&world, &["vault", "search", "--json", query]);
        assert_eq!(found["results"][0]["cite"], expected, "{found}");
    }
}
