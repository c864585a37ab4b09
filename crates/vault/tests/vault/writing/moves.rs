//! A move keeps links working.

use std::os::unix::fs::PermissionsExt;

use fastrand::Rng;
use serde_json::{Value, json};
use talaria_protocol::Paths;
use talaria_vault::OUTSIDE_MARK;
use talaria_vault::names::choose;
use talaria_vault::note::Note;

use super::{Desk, refused};

fn open(files: &[(&str, &str)]) -> Desk {
    Desk::new(json!({ "folders": { "/": "update" }, "delete": true }), files)
}

fn one(path: &str, to: &str) -> Value {
    json!({ "moves": [{ "path": path, "to": to }] })
}

#[tokio::test]
async fn every_kind_of_link_follows_and_keeps_its_heading_and_label() {
    let links = |wiki: &str, whole: &str, relative: &str| {
        format!(
            "\u{feff}---\r\nup: \"[[{wiki}]]\"\r\n---\r\n[[{wiki}#Goal|the plan]] ![[{wiki}#^b]] [[{whole}.md]]\r\n\r\n\
             | [[{wiki}\\|x]] |\r\n|---|\r\n\r\n[a]({encoded}.md#Goal \"t\") [b](<{relative}.md>) `[[Plan]]` [[Nowhere]]\r\n\r\n\
             [c]: {encoded}.md\r\n",
            encoded = relative.replace(' ', "%20")
        )
    };
    let desk = open(&[
        ("Inbox/Plan.md", "# Goal\n![](../pic.png) [[#Goal]] [[Plan]] [[Hub]] ^b\n"),
        ("Maps/Hub.md", &links("Plan", "Inbox/Plan", "../Inbox/Plan")),
        ("Maps/Board.canvas", r#"{"nodes":[{"type":"file","file":"Inbox/Plan.md"}]}"#),
        ("pic.png", "\0\0\0"),
    ]);
    desk.call("vault_move", one("[[plan]]", "Work/2027/计划 B")).await.unwrap();

    assert_eq!(desk.text("Maps/Hub.md"), links("计划 B", "Work/2027/计划 B", "../Work/2027/计划 B"));
    assert_eq!(
        desk.text("Work/2027/计划 B.md"),
        "# Goal\n![](../../pic.png) [[#Goal]] [[计划 B]] [[Hub]] ^b\n"
    );
    assert!(desk.text("Maps/Board.canvas").contains(r#""file":"Work/2027/计划 B.md""#));
    assert_eq!(desk.vault.check("", &Paths::default()).unwrap().len(), 1);
}

#[tokio::test]
async fn a_name_that_becomes_ambiguous_is_spelt_out() {
    let desk = open(&[("A/Idea.md", ""), ("Old/Plan.md", ""), ("Hub.md", "[[Idea]] [[Plan|p]]")]);
    desk.call("vault_move", one("A/Idea", "A/Plan")).await.unwrap();
    assert_eq!(desk.text("Hub.md"), "[[A/Plan]] [[Old/Plan|p]]");
}

#[tokio::test]
async fn notes_are_filed_by_tag_and_folders_move_whole() {
    let desk = open(&[
        ("Inbox/a.md", "#Work/urgent #home"),
        ("Inbox/b.md", "---\ntags: [home]\n---\n"),
        ("Inbox/c.md", "#workshop `#work`"),
        ("Clippings/d.md", "#work\n"),
        ("Old/x/e.md", "![[f.png]]"),
        ("Old/f.png", ""),
    ]);
    let moves = json!([{ "tag": "#work", "to": "Work" }, { "path": "inbox", "tag": "home", "to": "Home/" }, { "path": "Old", "to": "New" }]);
    assert_eq!(desk.call("vault_move", json!({ "moves": moves })).await.unwrap()["moved"], 5);
    let paths: Vec<_> = desk.all().into_keys().collect();
    assert_eq!(paths, ["Home/b.md", "Inbox/c.md", "New/f.png", "New/x/e.md", "Work/a.md", "Work/d.md"]);
    assert!(desk.text("Work/d.md").contains(OUTSIDE_MARK));
}

#[tokio::test]
async fn a_batch_that_cannot_be_done_whole_changes_nothing() {
    let settings = json!({ "folders": { "/": "update", "Shut": "none", "Kept": "read" }, "contracts": { "Projects": ["status"] } });
    let files = [
        ("a.md", ""),
        ("b.md", ""),
        ("c.md", ""),
        ("Hub.md", "[[a]]"),
        ("Locked.md", "[[a]]"),
        ("Kept/k.md", "[[c]]"),
    ];
    let desk = Desk::new(settings, &files);
    std::fs::set_permissions(desk.top.join("Locked.md"), std::fs::Permissions::from_mode(0o444)).unwrap();
    let before = desk.all();
    for (from, to, words) in [
        ("a", "B.md", "taken"),
        ("a", "z", "as they were"),
        ("a", "Projects/", "status"),
        ("a", "shut/", "closed"),
        ("a", ".trash/", "hidden"),
        ("a", "../out", "not a path"),
        ("a", "x#y", "cannot be a name"),
        ("gone", "z", "there is no"),
        ("c", "d", "draft"),
        ("Kept/k", "k", "draft"),
    ] {
        refused(desk.call("vault_move", one(from, to)).await, words);
        assert_eq!(desk.all(), before, "{to}");
    }
}

#[tokio::test]
async fn a_batch_that_stopped_at_any_step_has_lost_nothing_and_is_finished_by_asking_again() {
    let files =
        [("In/a.md", "A [[b]] [x](../Hub.md)"), ("In/b.md", "B [[In/a]]"), ("Hub.md", "[[a]] [y](In/b.md)")];
    let pairs = [("In/a.md", "Out/Deep/one.md"), ("In/b.md", "Out/b.md")];
    let batch =
        json!({ "moves": [{ "path": "In/a", "to": "Out/Deep/one" }, { "path": "In/b", "to": "Out/" }] });
    let whole = open(&files);
    whole.call("vault_move", batch.clone()).await.unwrap();
    let moved = |path: &'static str| pairs.iter().find(|(from, _)| *from == path).map_or(path, |(_, to)| *to);
    for steps in 0..=5_usize {
        let desk = open(&files);
        for path in ["Hub.md", "In/a.md", "In/b.md"].into_iter().take(steps) {
            desk.put(path, whole.text(moved(path)));
        }
        for (from, to) in pairs.iter().take(steps.saturating_sub(3)) {
            desk.vault.storage().rename(from, to).unwrap();
        }
        desk.call("vault_move", batch.clone()).await.unwrap();
        assert_eq!(desk.all(), whole.all(), "after {steps} steps");
    }
}

#[tokio::test]
async fn after_any_move_every_link_means_the_note_that_it_meant() {
    let (folders, names) = (["", "A/", "A/B/", "B/", "文 件/"], ["x", "y", "Z z", "e\u{301}", "v1.2 (b)"]);
    let mut rng = Rng::with_seed(11);
    let mut done = 0;
    for _ in 0..60 {
        let mut path = || format!("{}{}", folders[rng.usize(..5)], names[rng.usize(..5)]);
        let (mut paths, to) = ((0..6).map(|_| path()).collect::<Vec<_>>(), path());
        paths.sort();
        paths.dedup();
        let desk = open(&[]);
        for (index, own) in paths.iter().enumerate() {
            let up = "../".repeat(own.matches('/').count());
            let links = paths.iter().map(|other| {
                let name = other.rsplit('/').next().unwrap().to_uppercase();
                format!(
                    "[[{name}#h|l]] ![[{other}]] [t](<{up}{other}.md>) [u]({}.md)\n",
                    other.replace(' ', "%20")
                )
            });
            desk.put(&format!("{own}.md"), format!("{index}\n{}", links.collect::<String>()));
        }
        // Each note is known by its first byte. What is not a target must stay as it is.
        let meanings = || {
            let all = desk.all();
            let of_note = |(path, bytes): (&String, &Vec<u8>)| {
                let mut text = String::from_utf8(bytes.clone()).unwrap();
                for link in Note::parse(&text).links.iter().rev() {
                    let meant = choose(&link.target, path, all.keys().map(String::as_str)).unwrap();
                    text.replace_range(link.target_range.clone(), &all[meant][0].to_string());
                }
                text
            };
            all.iter().map(of_note).collect::<std::collections::BTreeSet<_>>()
        };
        let before = meanings();
        match desk.call("vault_move", one(&paths[rng.usize(..paths.len())], &to)).await {
            Ok(_) => done += 1,
            taken => refused(taken, "taken"),
        }
        assert_eq!(meanings(), before);
    }
    assert!(done > 30);
}

#[tokio::test]
async fn deleting_is_off_and_when_on_only_fills_the_trash() {
    let off = Desk::new(json!({ "folders": { "/": "update" } }), &[("a.md", "")]);
    refused(off.call("vault_delete", json!({ "path": "a" })).await, "no such tool");

    let desk = open(&[("A/n.md", "first"), ("B/n.md", "second")]);
    refused(desk.call("vault_delete", json!({ "path": "n" })).await, "several notes");
    for path in ["A/n", "n"] {
        desk.call("vault_delete", json!({ "path": path })).await.unwrap();
    }
    assert_eq!([desk.text(".trash/n.md"), desk.text(".trash/n 2.md")], ["first", "second"]);
}
