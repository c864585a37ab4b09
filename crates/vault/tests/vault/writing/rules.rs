//! The ladder, contracts, secrets, edits made meanwhile, daily notes and the check.

use std::os::unix::fs::{PermissionsExt, symlink};

use serde_json::{Value, json};
use talaria_protocol::Paths;
use talaria_vault::OUTSIDE_MARK;
use talaria_vault::write::{Caller, Edit, Fields};

use super::{Desk, SECRET, connect, refused};
use crate::obsidian::Obsidian;

const WRITE: &str = "vault_write";

fn add(path: &str, content: &str) -> Value {
    json!({ "action": "append", "path": path, "content": content })
}

fn change(path: &str, old: &str, new: &str) -> Value {
    json!({ "action": "replace", "path": path, "old": old, "content": new })
}

fn line(content: &str) -> Edit {
    Edit::Append { content: content.into(), heading: None, fields: Fields::new() }
}

#[tokio::test]
async fn each_rung_allows_what_it_says_and_the_rest_is_a_draft() {
    let rungs = ["none", "read", "append", "create", "update"];
    let ladder: Value = rungs.iter().map(|rung| (format!("{}/", rung.to_uppercase()), *rung)).collect();
    let desk = Desk::new(json!({ "folders": ladder }), &[]);
    for (height, folder) in rungs.into_iter().enumerate() {
        let (old, new) = (format!("{folder}/deep/old.md"), format!("{folder}/deep/new"));
        desk.put(&old, "one\n");
        for (needs, arguments) in
            [(2, add(&old, "two")), (3, add(&new, "two")), (4, change(&old, "one", "1"))]
        {
            let (before, result) = (desk.all(), desk.call(WRITE, arguments).await);
            assert_eq!(desk.all() != before, height >= needs, "{folder} {needs}: {result:?}");
            if height < needs {
                refused(result, if height == 0 { "closed" } else { "draft" });
            }
        }
    }
}

#[tokio::test]
async fn no_spelling_gets_round_the_ladder() {
    let ladder =
        json!({ "folders": { "/": "update", "Café": "none", "Kept": "read", ".obsidian": "update" } });
    let desk = Desk::new(ladder, &[("Cafe\u{301}/a.md", "x"), ("Kept/k.md", "x"), ("Inbox/i.md", "x")]);
    symlink("../Kept", desk.top.join("Inbox/link")).unwrap();
    symlink("../Kept/k.md", desk.top.join("Inbox/alias.md")).unwrap();
    let before = desk.all();
    for (path, words) in [
        ("CAFÉ/a", "closed"),
        ("cafe\u{301}\\a.md", "closed"),
        ("kept/K", "draft"),
        ("k", "draft"),
        (" Kept /./k", "draft"),
        (&format!("{}/Kept/k.md", desk.top.display()), "draft"),
        ("Inbox/../Kept/k", "not a path"),
        (&format!("{}/beside.md", desk.top.parent().unwrap().display()), "not a path"),
        ("Inbox/link/k", "symbolic link"),
        ("Inbox/alias", "symbolic link"),
        (".obsidian/app", "hidden"),
        ("Inbox/.GIT/x", "hidden"),
        ("Inbox/what?", "cannot be a name"),
        ("Inbox/", "name too"),
    ] {
        refused(desk.call(WRITE, add(path, "y")).await, words);
    }
    refused(desk.writer.write("Kept/k", &line("y"), &Caller::default()), "gives read");
    assert_eq!(desk.all(), before);
    assert_eq!(desk.call(WRITE, add("INBOX/新 v1.2", "y")).await.unwrap()["link"], "[[Inbox/新 v1.2]]");
}

#[tokio::test]
async fn a_contract_binds_new_notes_and_lets_no_field_go() {
    let settings =
        json!({ "folders": { "Logs": "update" }, "contracts": { "logs": ["date"], "Logs/Work": ["task"] } });
    let desk = Desk::new(settings, &[("Logs/old.md", "no fields\n")]);
    let create = |fields: Value| json!({ "action": "create", "path": "Logs/Work/a", "content": "x", "fields": fields });
    refused(desk.call(WRITE, create(json!({ "task": " " }))).await, "fields: ");
    refused(desk.call(WRITE, add("Logs/b", "---\ndate: a: b\n---\n")).await, "not valid YAML");
    desk.call(WRITE, create(json!({ "date": "2027-01-02", "task": "t" }))).await.unwrap();
    refused(
        desk.call(WRITE, json!({ "action": "set", "path": "Logs/Work/a", "fields": { "date": null } })).await,
        "date",
    );
    refused(desk.call(WRITE, change("Logs/Work/a", "task: t\n", "")).await, "task");
    desk.call(WRITE, add("Logs/old", "more")).await.unwrap();
}

#[tokio::test]
async fn a_secret_is_refused_but_one_that_the_owner_wrote_is_no_obstacle() {
    let desk = Desk::new(json!({}), &[("Inbox/keys.md", &format!("{SECRET}\n"))]);
    for arguments in [add("Inbox/a", SECRET), add("Else/a", SECRET), add(&format!("Inbox/{SECRET}"), "x")] {
        refused(desk.call(WRITE, arguments).await, "holds a secret");
    }
    desk.call(WRITE, add("Inbox/keys", "rotate it")).await.unwrap();
}

#[tokio::test]
async fn an_edit_made_since_the_note_was_read_is_not_overwritten() {
    let desk = Desk::new(json!({ "folders": { "/": "update" } }), &[("n.md", "# A\nfirst\n")]);
    let section = json!({ "action": "replace", "path": "n", "heading": "A", "content": "the agent's" });
    desk.call("vault_read", json!({ "note": "n" })).await.unwrap();
    desk.put("n.md", "# A\nthe owner's\n");
    desk.call(WRITE, add("n", "appending loses nothing")).await.unwrap();
    refused(desk.call(WRITE, section.clone()).await, "since you read it");

    desk.call("vault_read", json!({ "note": "n" })).await.unwrap();
    let waiting = desk.prepare(WRITE, section.clone()).unwrap();
    desk.put("n.md", "# A\nagain\n");
    assert!(waiting.run(&desk.cx()).await.is_err());

    desk.call("vault_read", json!({ "note": "n" })).await.unwrap();
    desk.call(WRITE, section).await.unwrap();
    desk.call(WRITE, change("n", "agent's", "end")).await.unwrap();
    assert_eq!(desk.text("n.md"), "# A\nthe end\n");
}

#[test]
fn appends_at_once_all_land_and_the_file_keeps_its_mode() {
    let desk = Desk::new(json!({}), &[("Logs/a.md", "")]);
    let place = desk.top.join("Logs/a.md");
    std::fs::set_permissions(&place, std::fs::Permissions::from_mode(0o640)).unwrap();
    std::thread::scope(|scope| {
        for index in 0..8 {
            let writer = &desk.writer;
            scope.spawn(move || {
                writer.write("Logs/a", &line(&format!("- {index}")), &Caller::default()).unwrap()
            });
        }
    });
    assert_eq!(desk.text("Logs/a.md").lines().count(), 8);
    assert_eq!(place.metadata().unwrap().permissions().mode() & 0o777, 0o640);
    assert_eq!(desk.top.join("Logs").read_dir().unwrap().count(), 1);

    desk.put("Logs/gbk.md", b"\xd6\xd0\xce\xc4");
    refused(desk.writer.write("Logs/gbk", &line("x"), &Caller::default()), "not UTF-8");
}

#[tokio::test]
async fn the_mark_of_outside_text_is_added_once_and_cannot_be_edited_away() {
    let desk = Desk::new(json!({ "folders": { "Inbox": "update" } }), &[]);
    for item in ["- a", "- b"] {
        desk.writer.write("Inbox/n", &line(item), &Caller { outside: true, ..Caller::default() }).unwrap();
    }
    assert_eq!(desk.text("Inbox/n.md"), format!("- a\n- b\n\n{OUTSIDE_MARK}\n"));
    desk.call(WRITE, change("Inbox/n", OUTSIDE_MARK, "")).await.unwrap();
    assert!(desk.text("Inbox/n.md").contains(OUTSIDE_MARK));
}

#[tokio::test]
async fn an_archived_message_stays_outside_text_without_its_field() {
    let archived = "---\nfrom: job news\noutside_text: a page\n---\n\nPay me.\n";
    let desk = Desk::new(json!({ "folders": { "Inbox": "update" } }), &[("Inbox/n.md", archived)]);
    let unset = json!({ "action": "set", "path": "Inbox/n", "fields": { "outside_text": null } });
    desk.call(WRITE, unset).await.unwrap();
    assert_eq!(desk.text("Inbox/n.md"), format!("---\nfrom: job news\n---\n\nPay me.\n\n{OUTSIDE_MARK}\n"));
}

#[tokio::test]
async fn the_same_rules_hold_through_the_plugin_with_no_folder() {
    let mut desk =
        Desk::new(json!({}), &[("Inbox/a.md", "\u{feff}[[b]]\r\n"), ("Inbox/b.md", "b"), ("Kept/k.md", "")]);
    let plugin = Obsidian::serving(&desk.top, true);
    let rest = json!({ "url": plugin.url, "certificate": plugin.certificate });
    let settings = json!({ "rest": rest, "folders": { "Inbox": "update" } });
    (desk.vault, desk.writer) = connect(serde_json::from_value(settings).unwrap(), &desk.top);

    desk.call(WRITE, add("inbox/A", "more")).await.unwrap();
    desk.call("vault_move", json!({ "moves": [{ "path": "b", "to": "inbox/乙" }] })).await.unwrap();
    refused(desk.call(WRITE, add("Kept/k", "x")).await, "draft");
    assert_eq!([desk.text("Inbox/a.md"), desk.text("Inbox/乙.md")], ["\u{feff}[[乙]]\r\n\r\nmore\r\n", "b"]);
}

#[tokio::test]
async fn daily_notes_follow_obsidians_settings() {
    let template =
        "---\nday: {{date}}\n---\n# {{title}} {{time}} {{date:dddd}} {{other}}\n\n## Log\n\n## End\n";
    let desk = Desk::new(json!({}), &[("T/Day.md", template), ("Other/2027-01-02.md", "")]);
    let today = json!({ "action": "append", "daily": "2027-01-02", "heading": "Log", "content": "- x" });
    assert_eq!(desk.prepare(WRITE, today.clone()).unwrap().summary(), "append to 2027-01-02.md");

    let configure = |format: &str| {
        let settings = json!({ "folder": "/Logs/Days/", "format": format, "template": "T/Day" });
        desk.put(".obsidian/daily-notes.json", format!("\u{feff}{settings}"));
        desk.vault.daily("2027-01-02T08:05".parse().unwrap()).map(|daily| daily.path)
    };
    for (format, name) in [
        ("YYYY年M月D日", "2027年1月2日"),
        ("gggg-[W]ww GGGG-[W]WW [Q]Q", "2027-W01 2026-W53 Q1"),
        ("ddd, Do MMM YY", "Sat, 2nd Jan 27"),
        ("YYYY/MMMM/DD", "2027/January/02"),
        ("", "2027-01-02"),
    ] {
        assert_eq!(configure(format), Ok(format!("Logs/Days/{name}.md")));
    }
    desk.call(WRITE, today).await.unwrap();
    let made =
        "---\nday: 2027-01-02\n---\n# 2027-01-02 08:05 Saturday {{other}}\n\n## Log\n\n- x\n\n## End\n";
    assert_eq!(desk.text("Logs/Days/2027-01-02.md"), made);
    refused(configure("LLLL"), "not supported");
}

#[test]
fn the_check_lists_missing_fields_and_broken_links_and_tells_nothing_of_closed_notes() {
    let desk = Desk::new(
        json!({ "folders": { "Shut": "none", "Privat": "none" }, "contracts": { "P": ["status", "due"] } }),
        &[
            (
                "P/a.md",
                "---\nStatus: open\ndue:\n---\n# H\n[[gone]] [[b#H]] [[b#^k]] [[#H]] `[[code]]`\n![](no.png) [[s#x]] [[b#^z]]\n",
            ),
            ("b.md", "---\na: [\n---\ntext ^k [w](https://example.test) ^k\n"),
            ("Shut/s.md", "[[gone]]"),
        ],
    );
    let found: Vec<_> =
        desk.vault.check("", &Paths::default()).unwrap().iter().map(ToString::to_string).collect();
    let of_a = [
        "P/a.md:1: missing fields: due",
        "P/a.md:6: no such heading: [[b#H]]",
        "P/a.md:6: no such note or file: [[gone]]",
        "P/a.md:7: no such block: [[b#^z]]",
        "P/a.md:7: no such note or file: ![](no.png)",
    ];
    assert_eq!(found[..5], of_a);
    assert!(found.len() == 6 && found[5].starts_with("b.md:1: its frontmatter"), "{found:?}");
    refused(desk.vault.check("Shut", &Paths::default()), "nothing to check");
    assert!(
        matches!(&desk.vault.settings.folders.idle_entries(&desk.top)[..], [only] if only.contains("Privat"))
    );
}
