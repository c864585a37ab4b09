//! The reading tools.

use serde_json::{Value, json};
use talaria_protocol::Access;
use talaria_vault::OUTSIDE_MARK;

use crate::shelf::{Shelf, column, has};

const PLAN: &str = "---\naliases: [Roadmap]\nstatus: active\ndue: 2026-03-01\nsize: 9\nowner: \"[[Ann]]\"\n---\n\
    Intro #project/alpha\n\n## Budget\nWe decided to spend 40k on servers. ^spend\n\n\
    ## Risks\nThe vendor may be late. %% gossip %%\n- [ ] Call [[Ann]]\n- [x] Sign\n\n[[Missing]]\n";

fn library() -> Shelf {
    Shelf::new(&[
        ("Projects/Plan.md", PLAN),
        (
            "Projects/Old.md",
            "---\nstatus: done\nsize: 10\ntags: [project]\n---\nServers were sold. See [the plan](Plan.md).",
        ),
        ("People/Ann.md", "# Ann\nShe owns the [[Roadmap]], and knows [[Bob]]. #projector"),
        ("People/Bob.md", "![[Plan#^spend]] ![[Bob]] ![[face.png]] ![[Summary]]"),
        ("Summary.md", "![[Plan#Risks]] ![[Bob]]"),
        ("People/face.png", "\0\0\0\0"),
        ("會議/週會.md", "# 預算\n我們決定把年度預算提高到四萬元。\n# 其他\n貓很可愛。"),
    ])
}

#[test]
fn a_search_gives_passages_to_cite() {
    let shelf = library();
    let found = shelf.call("vault_search", json!({ "query": "What did we decide about the server budget?" }));
    let passage =
        json!({ "cite": "[[Projects/Plan#Budget]]", "text": "We decided to spend 40k on servers. ^spend" });
    assert_eq!(found, json!({ "results": [passage] }));
    assert_eq!(shelf.cites("vendor servers").len(), 2, "words may be in different passages");
    assert_eq!(shelf.cites("roadmap")[0], "[[Projects/Plan]]");
    assert_eq!(shelf.cites("servers NOT budget"), ["[[Projects/Old]]"]);
    assert_eq!(shelf.cites("\"were sold\""), ["[[Projects/Old]]"]);
    assert!(shelf.cites("gossip").is_empty());
    has(shelf.call("vault_search", json!({ "query": "vendor unicorn" })), &["#Risks", "no note has all"]);
    for odd in ["\"", "a OR", "*", "NEAR(", "names:x", "'; --"] {
        assert!(
            shelf
                .try_call("vault_search", json!({ "query": odd }))
                .err()
                .is_none_or(|it| it.contains("some words"))
        );
    }
}

#[test]
fn chinese_is_found_in_either_script() {
    let shelf = library();
    for query in ["年度预算", "預算", "我们的年度预算是多少？"] {
        assert_eq!(shelf.cites(query)[0], "[[會議/週會#預算]]", "{query}");
    }
    assert_eq!(shelf.cites("猫"), ["[[會議/週會#其他]]"]);
}

#[test]
fn a_search_starts_from_the_index_notes() {
    let files =
        [("Home.md", "Map: [[b]]"), ("a.md", "tea time"), ("b.md", "tea time here"), ("c.md", "tea time")];
    assert_eq!(Shelf::new(&files).cites("tea")[2], "[[b]]");
    let shelf = Shelf::with(json!({ "index_notes": ["Home"] }), &files);
    assert_eq!(shelf.cites("tea")[0], "[[b]]");
    assert_eq!(shelf.cites(""), ["[[Home]]"]);
}

#[test]
fn filters_pick_notes() {
    let shelf = library();
    let (plan, old) = ("Projects/Plan.md", "Projects/Old.md");
    let cases: &[(Value, &[&str])] = &[
        (json!({ "tag": "#Project" }), &[old, plan]),
        (json!({ "tag": "project/alpha" }), &[plan]),
        (json!({ "fields": { "Status": "ACTIVE", "owner": "Ann" } }), &[plan]),
        (json!({ "fields": { "status": ["active", "done"] } }), &[old, plan]),
        (json!({ "fields": { "status": ["*", "!done"] } }), &[plan]),
        (json!({ "fields": { "size": ">9" } }), &[old]),
        (json!({ "fields": { "size": 9 } }), &[plan]),
        (json!({ "fields": { "due": [">=2026-03-01", "<2026-04"] } }), &[plan]),
        (json!({ "fields": { "due": "<2026-03-01" } }), &[]),
        (json!({ "fields": { "due": null }, "folder": "projects/" }), &[old]),
    ];
    for (filter, expected) in cases {
        assert_eq!(column(&shelf.call("vault_list", filter.clone())["notes"], "path"), *expected, "{filter}");
    }
    let found = shelf.call("vault_search", json!({ "query": "servers", "fields": { "status": "done" } }));
    assert_eq!(column(&found["results"], "cite"), ["[[Projects/Old]]"]);
}

#[test]
fn folders_tags_tasks_and_recent_notes_are_listed() {
    let shelf = library();
    let top = json!(["People/ (3 files)", "Projects/ (2 files)", "會議/ (1 file)", "Summary.md"]);
    assert_eq!(shelf.call("vault_list", json!({}))["items"], top);
    assert_eq!(
        shelf.call("vault_list", json!({ "folder": "People", "offset": 2 }))["items"],
        json!(["People/face.png"])
    );
    let tags = json!(["#project (1)", "#project/alpha (1)", "#projector (1)"]);
    assert_eq!(shelf.call("vault_list", json!({ "show": "tags" }))["tags"], tags);
    let task = json!({ "task": "[ ] Call [[Ann]]", "cite": "[[Projects/Plan#Risks]]" });
    assert_eq!(shelf.call("vault_list", json!({ "show": "tasks" }))["tasks"], json!([task]));
    let oldest = std::fs::File::open(shelf.root.join("People/Ann.md")).unwrap();
    oldest.set_modified(std::time::UNIX_EPOCH).unwrap();
    let last = json!({ "path": "People/Ann.md", "changed": "1970-01-01T00:00:00Z" });
    assert_eq!(shelf.call("vault_list", json!({ "show": "recent" }))["notes"][5], last);
}

#[test]
fn a_note_a_heading_or_a_block_is_read() {
    let shelf = library();
    let read =
        |note: &str| shelf.try_call("vault_read", json!({ "note": note })).map(|output| output.content);
    for name in
        ["plan", "Projects/Plan.md", "[[Roadmap|it]]", shelf.root.join("Projects/Plan.md").to_str().unwrap()]
    {
        assert_eq!(read(name).unwrap()["text"], PLAN, "{name}");
    }
    assert_eq!(
        read("Plan#budget").unwrap()["text"],
        "## Budget\nWe decided to spend 40k on servers. ^spend\n\n"
    );
    has(read("Plan#Costs").unwrap_err(), &["Budget; Risks; ^spend"]);
    has(read("Plann").unwrap_err(), &["did you mean [[Projects/Plan]]"]);
    has(read("face.png").unwrap_err(), &["not text"]);
    has(read("").unwrap_err(), &["name a note"]);
    std::fs::write(shelf.root.with_file_name("beside.md"), "not a note").unwrap();
    has(read("../beside.md").unwrap_err(), &["no note"]);

    let embeds = &read("Bob").unwrap()["embeds"];
    let cites = ["[[Projects/Plan#^spend]]", "[[People/face.png]]", "[[Summary]]", "[[Projects/Plan#Risks]]"];
    assert_eq!(column(embeds, "cite"), cites);
    assert_eq!(embeds[0]["text"], "We decided to spend 40k on servers. ^spend");
}

#[test]
fn a_long_note_comes_in_pages_that_add_up() {
    let text = format!("# One\n{}\n# Two\n{}", "\"引文\"\n".repeat(900), "長".repeat(3000));
    let mut shelf = Shelf::new(&[("Long.md", &text)]);
    shelf.cx.output_limit = 2000;
    let (mut whole, mut offset) = (String::new(), json!(0));
    while !offset.is_null() {
        let page = shelf.call("vault_read", json!({ "note": "Long", "offset": offset }));
        assert!(page.to_string().len() <= 2000);
        whole += page["text"].as_str().unwrap();
        offset = page["next_offset"].clone();
    }
    assert_eq!(whole, text);
    assert!(shelf.call("vault_search", json!({ "query": "長長", "limit": 50 })).to_string().len() <= 2000);
}

#[test]
fn the_graph_is_walked() {
    let graph = library().call("vault_links", json!({ "note": "Ann" }));
    let expected = json!({
        "note": "[[People/Ann]]",
        "tags": ["#projector"],
        "links": ["[[People/Bob]]", "[[Projects/Plan]]"],
        "backlinks": [{ "cite": "[[Projects/Plan]]", "text": "owner: \"[[Ann]]\"" }],
        "neighbours": ["[[Summary]]", "[[People/face.png]]", "[[Projects/Old]]"],
    });
    assert_eq!(graph, expected);
    let graph = library().call("vault_links", json!({ "note": "Plan" }));
    assert_eq!(graph["unresolved"], json!(["Missing"]));
    let backlinks = ["[[People/Ann#Ann]]", "[[People/Bob]]", "[[Projects/Old]]", "[[Summary]]"];
    assert_eq!(column(&graph["backlinks"], "cite"), backlinks);
}

fn every_way_to_look() -> Vec<(&'static str, Value)> {
    vec![
        ("vault_search", json!({ "query": "tea" })),
        ("vault_read", json!({ "note": "Alias" })),
        ("vault_read", json!({ "note": "Hub" })),
        ("vault_links", json!({ "note": "Hub" })),
        ("vault_links", json!({ "note": "Far" })),
        ("vault_list", json!({ "show": "tags" })),
        ("vault_list", json!({ "show": "tasks" })),
        ("vault_list", json!({ "show": "recent" })),
        ("vault_list", json!({ "fields": { "mood": "*" } })),
        ("vault_list", json!({ "folder": "Zzbox" })),
    ]
}

fn with_a_box(settings: Value, more: &str) -> Shelf {
    let note = format!("---\naliases: [Alias]\nmood: zzlow\n---\n- [ ] tea zzplan #zztag [[Hub]]\n{more}");
    Shelf::with(settings, &[("Zzbox/Zzdiary.md", &note), ("Hub.md", "tea ![[Alias]]"), ("Far.md", "[[Hub]]")])
}

#[test]
fn nothing_is_shown_of_what_is_closed() {
    let mut bounded = with_a_box(json!({}), "");
    bounded.cx.bounds.paths.lower(&bounded.root.join("Zzbox"), Access::Hidden);
    let closed = with_a_box(json!({ "folders": { "zzbox": "none" } }), "");
    for (shelf, is_open) in [(with_a_box(json!({}), ""), true), (bounded, false), (closed, false)] {
        let more = [("vault_list", json!({})), ("vault_read", json!({ "note": "zdiary" }))];
        for (tool, arguments) in every_way_to_look().into_iter().chain(more) {
            let shown = format!("{:?}", shelf.try_call(tool, arguments.clone())).to_lowercase();
            assert_eq!(shown.contains("zz"), is_open, "{tool} {arguments}: {shown}");
        }
    }
}

#[test]
fn clippings_and_marked_notes_are_outside_text_however_they_are_seen() {
    let (clipped, marked) =
        (with_a_box(json!({ "clippings": ["zzbox/"] }), ""), with_a_box(json!({}), OUTSIDE_MARK));
    for (shelf, is_outside) in [(with_a_box(json!({}), ""), false), (clipped, true), (marked, true)] {
        for (tool, arguments) in every_way_to_look() {
            let outside = shelf.try_call(tool, arguments.clone()).unwrap().outside;
            assert_eq!(
                outside.as_deref(),
                is_outside.then_some("the note Zzbox/Zzdiary.md"),
                "{tool} {arguments}"
            );
        }
        assert_eq!(shelf.try_call("vault_read", json!({ "note": "Far" })).unwrap().outside, None);
    }
}
