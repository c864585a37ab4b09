//! `web_search`: a real searx, stand-ins made from the other services' docs, and the owner's choice among them.

mod services;

use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};

use serde_json::{Value, json};
use talaria_testkit::{Response, call, counterpart, fail, say};

use crate::delivery::Running;
use crate::stand_in::{StandIn, ok};
use crate::world::{World, has};

fn search(query: &str) -> Response {
    call("web_search", json!({ "query": query }))
}

fn world(variables: &str, config: &str, calls: impl IntoIterator<Item = Response>) -> World {
    let world = World::new(calls.into_iter().chain([say("Done.")]));
    world.write_home(".env", variables);
    world.configure(config);
    world
}

fn doctor(world: &World) -> Value {
    let report: Value = serde_json::from_str(&world.run(&["doctor", "--json"]).stdout).unwrap();
    report["checks"]
        .as_array()
        .unwrap()
        .iter()
        .find(|check| check["subject"] == "web_search")
        .unwrap()
        .clone()
}

fn is_offered(world: &World) -> bool {
    world.run(&["tools", "--json"]).ok().contains("\"web_search\"")
}

#[test]
fn a_real_searx_finds_a_page_which_is_then_read_unasked() {
    let site =
        StandIn::with(|_| Response::new(200, "text/plain; charset=utf-8", vec!["水温九十五度".into()]));
    let (page, odd) = (format!("{}/tea?kind=1", site.origin), "C++&format=csv#100%");
    let rows = json!([
        [page, "乌龙茶的泡法", "先温杯"],
        [format!("{}/odd", site.origin), "Odd", odd],
        [format!("{}/cut", site.origin), "Found only by a query that was cut", "C++&format=csv#100"],
    ]);
    let folder = tempfile::tempdir().unwrap();
    let mut searx = Command::new(counterpart("searx-python"));
    searx.args(["-c", include_str!("local_searx.py")]).arg(folder.path()).arg(rows.to_string());
    let mut searx = Running(searx.env_clear().stdout(Stdio::piped()).spawn().unwrap());
    let address =
        BufReader::new(searx.0.stdout.take().unwrap()).lines().next().expect("searx starts").unwrap();

    // The later searches come after outside text, and nobody can be asked.
    let calls =
        [search(odd), search("咖啡"), search("乌龙茶"), call("web_extract", json!({ "urls": [page] }))];
    let config = "security: {allow_private_urls: true}";
    let world = world(&format!("SEARXNG_URL={address}/\n"), config, calls);
    world.ask("乌龙茶怎么泡？");
    let results = world.results();
    let found = &results[0]["data"]["web"];
    assert!(found[0]["title"] == "Odd" && found[1].is_null(), "{results:?}");
    has(&results[1], &["Nothing was found"]);
    assert_eq!(
        results[2]["data"]["web"],
        json!([{ "title": "乌龙茶的泡法", "url": page, "description": "先温杯", "position": 1 }])
    );
    assert_eq!(results[3]["results"][0]["content"], "水温九十五度");
    assert_eq!(doctor(&world)["text"], "SearXNG answers");
}

#[test]
fn with_nothing_set_up_tavily_is_asked_without_a_key() {
    let tavily =
        StandIn::with(|_| ok(json!({ "results": [{ "title": "Tea", "url": "https://tea.test/" }] })));
    let world = world(&format!("TAVILY_BASE_URL={}\n", tavily.origin), "", [search("tea")]);
    world.run(&["-z", "Find tea", "-t", "search"]).ok();
    assert_eq!(world.results()[0]["data"]["web"][0]["title"], "Tea");
    assert!(!world.model.last_request().tools().contains(&"web_extract"));
    let headers = tavily.last().headers;
    assert_eq!((headers["x-tavily-access-mode"].as_str(), headers.get("authorization")), ("keyless", None));
    has(doctor(&world), &["skipped", "without a key", "SEARXNG_URL"]);
    assert_eq!(tavily.seen().len(), 1);
}

#[test]
fn the_settings_choose_among_the_services_that_are_set_up() {
    let server = StandIn::with(|_| ok(json!({ "results": [], "query": {} })));
    let at = &server.origin;
    let variables = format!(
        "EXA_API_KEY=exa-key-12345\nEXA_BASE_URL={at}/exa\nSEARXNG_URL={at}/searx/search\n\
         BRAVE_SEARCH_API_KEY=brave-key-12345\nBRAVE_SEARCH_BASE_URL={at}/brave/res/v1/\n"
    );
    for (config, path) in [
        ("", "/exa/search"),
        ("web: {backend: SearXNG, search_backend: ''}", "/searx/search?"),
        ("web: {backend: exa, search_backend: brave-free}", "/brave/res/v1/web/search?"),
    ] {
        let world = world(&variables, config, [search("tea")]);
        world.ask("Find tea");
        assert!(server.last().path.starts_with(path), "{config}: {:?}", server.paths());
        assert_eq!(world.results()[0]["success"], true);
    }
}

#[test]
fn a_password_in_searxngs_address_is_sent_and_never_shown() {
    let server = StandIn::with(|_| fail(401, "Who is it?"));
    let address = server.origin.replace("://", "://ada:s3cret%40word@");
    let world = world(&format!("SEARXNG_URL={address}"), "", [search("tea")]);
    world.ask("Find tea");
    assert_eq!(server.last().headers["authorization"], "Basic YWRhOnMzY3JldEB3b3Jk");
    let shown = format!("{} {}", world.results()[0], doctor(&world));
    assert!(shown.contains("401") && !shown.contains("s3cret"), "{shown}");
}

#[test]
fn a_service_that_cannot_be_used_is_not_offered_and_no_other_takes_its_place() {
    assert!(is_offered(&World::new([])));
    for (variables, config, words) in [
        ("", "web: {backend: exa}", "talaria config set EXA_API_KEY"),
        ("", "web: {search_backend: ddgs}", "use one of firecrawl, tavily, exa, searxng, brave-free"),
        ("SEARXNG_URL=localhost:8080", "", "SEARXNG_URL is not an address"),
        ("", "web: {backend: none}", "switches it off"),
        ("", "local_only: true", "`local_only` picks no service"),
    ] {
        let world = world(variables, config, []);
        assert!(!is_offered(&world), "{config}");
        has(doctor(&world), &[words]);
    }
    let world = world("", "web: {backend: exa}", []);
    let ran = world.run(&["-z", "Find tea", "-t", "search,file"]);
    ran.ok();
    has(ran.stderr, &["EXA_API_KEY", "until it is set up"]);
}

#[test]
fn a_local_only_session_searches_only_with_a_service_that_was_chosen() {
    for (config, queries) in [("", 0), ("web: {backend: tavily}", 1)] {
        let server = StandIn::with(|_| ok(json!({ "results": [] })));
        let world = world(&format!("TAVILY_BASE_URL={}", server.origin), config, [search("tea")]);
        world.run(&["chat", "-q", "Find tea", "--local-only"]).ok();
        assert_eq!(server.seen().len(), queries, "{:?}", world.results());
    }
}

#[test]
fn a_query_that_is_empty_or_too_long_is_sent_nowhere() {
    let server = StandIn::with(|_| ok(json!({ "results": [] })));
    let world =
        world(&format!("SEARXNG_URL={}", server.origin), "", [search(" \n"), search(&"茶".repeat(2001))]);
    world.ask("Find tea");
    world.results().iter().for_each(|result| has(result, &["1 to 2000 characters"]));
    assert!(server.seen().is_empty());
}
