//! `skill_manage`: who may change what, and taking it back.

use std::sync::Arc;

use serde_json::{Value, json};
use talaria_knowledge::skills::{Setup, Skills, State, frontmatter, standard};
use talaria_protocol::{Author, Knowledge, Trust, Warrant};

use super::{Desk, has, text, validate};

fn create(name: &str) -> Value {
    json!({ "action": "create", "name": name, "content": text(name, "Bills", "") })
}

fn patch(name: &str, old: &str, new: &str) -> Value {
    json!({ "action": "patch", "name": name, "old_string": old, "new_string": new })
}

fn put(name: &str, file: &str) -> Value {
    json!({ "action": "write_file", "name": name, "file_path": file, "file_content": "echo 甲\n" })
}

fn delete(name: &str) -> Value {
    json!({ "action": "delete", "name": name })
}

impl Desk {
    /// Each call is a step of its own.
    async fn manage(&mut self, arguments: Value) -> Result<Value, String> {
        self.asker(|asker| asker.filed.1 += 1);
        Ok(self.call("skill_manage", arguments).await?.content)
    }
}

#[tokio::test]
async fn k29_a_hand_written_skill_changes_only_with_the_owners_yes() {
    let mut desk = Desk::new();
    let original = "\u{feff}---\r\nname: invoices\r\ndescription: Bills: monthly\r\nversion: 1.10\r\n---\r\nOne\r\nTwo\r\n";
    desk.write("invoices/SKILL.md", original);
    desk.write("invoices/scripts/old.sh", "old");
    desk.asker(|asker| asker.author = Author::Review { may_create_skill: true });

    let edit = json!({ "action": "edit", "name": "invoices", "content": text("invoices", "New", "") });
    let remove = json!({ "action": "remove_file", "name": "invoices", "file_path": "scripts/old.sh" });
    for attempt in
        [patch("invoices", "One", "1"), delete("Invoices"), edit, put("invoices", "scripts/a.sh"), remove]
    {
        assert!(matches!(desk.warrant(attempt.clone()), Warrant::Proposal(_)), "{attempt}");
        has(desk.manage(attempt).await.unwrap_err(), &["did not write"]);
    }
    has(desk.manage(create("INVOICES")).await.unwrap_err(), &["already"]);
    assert_eq!([desk.read("invoices/SKILL.md"), desk.read("invoices/scripts/old.sh")], [original, "old"]);

    let change = patch("invoices", "One\nTwo", "One\n2");
    let preview =
        desk.prepare("skill_manage", change.clone()).unwrap().preview(&desk.cx).await.unwrap().unwrap();
    has(preview, &["skills/invoices/SKILL.md", "-Two", "+2"]);
    desk.asker(|asker| asker.accepted = true);
    desk.manage(change).await.unwrap();
    assert_eq!(desk.read("invoices/SKILL.md"), original.replace("Two", "2"));
    assert!(!desk.agent_wrote("invoices"));
}

#[tokio::test]
async fn the_agents_skill_is_its_own_until_the_owner_edits_any_file() {
    let mut desk = Desk::new();
    assert_eq!(desk.warrant(create("bills")), Warrant::Model);
    desk.manage(create("bills")).await.unwrap();
    desk.manage(put("bills", "scripts/a.sh")).await.unwrap();
    desk.manage(patch("bills", "Steps", "Moves")).await.unwrap();
    assert!(desk.agent_wrote("bills"));
    assert_eq!(desk.skills.usage().of("bills").unwrap().patch_count, 2);

    let ready = desk.prepare("skill_manage", patch("bills", "Moves", "Acts")).unwrap();
    desk.write("bills/scripts/a.sh", "echo mine\n");
    has(ready.run(&desk.cx).await.unwrap_err(), &["changed meanwhile"]);
    assert!(matches!(desk.warrant(patch("bills", "Moves", "Acts")), Warrant::Proposal(_)));

    desk.asker(|asker| asker.accepted = true);
    desk.manage(patch("bills", "Moves", "Acts")).await.unwrap();
    assert!(!desk.agent_wrote("bills"));
}

#[test]
fn hermes_mark_holds_only_while_the_files_are_no_newer() {
    let desk = Desk::new();
    desk.add("bills", "Bills", "");
    for (time, expected) in
        [(jiff::Timestamp::now().to_string(), true), ("2020-01-01T00:00:00".to_owned(), false)]
    {
        desk.write(
            ".usage.json",
            json!({ "bills": { "created_by": "agent", "created_at": time } }).to_string(),
        );
        assert_eq!(desk.agent_wrote("bills"), expected);
    }
}

#[tokio::test]
async fn guests_reviews_approval_secrets_and_pins_each_set_their_limit() {
    let mut desk = Desk::new();
    desk.manage(create("bills")).await.unwrap();

    desk.asker(|asker| asker.author = Author::Review { may_create_skill: false });
    has(desk.manage(create("other")).await.unwrap_err(), &["not recurred"]);
    desk.manage(patch("bills", "Steps", "Moves")).await.unwrap();
    desk.asker(|asker| asker.author = Author::Conversation);

    desk.skills.usage().update("bills", |record, _| record.pinned = true).unwrap();
    has(desk.manage(delete("bills")).await.unwrap_err(), &["pinned"]);
    desk.manage(patch("bills", "Moves", "Steps")).await.unwrap();

    let secrets = Arc::new(|name: &str| Vec::from_iter((name == "bills").then(|| "BANK_KEY".to_owned())));
    desk.skills = Arc::new(Skills::new(Setup { secrets, ..Setup::new(desk.home.clone()) }));
    has(format!("{:?}", desk.warrant(put("bills", "scripts/a.sh"))), &["Proposal", "secret"]);

    desk.configure(json!({ "write_approval": true }));
    for change in [create("other"), patch("bills", "Steps", "Moves")] {
        has(format!("{:?}", desk.warrant(change)), &["Proposal", "write_approval"]);
    }

    desk.asker(|asker| (asker.audience.trust, asker.accepted) = (Trust::Guest, true));
    has(desk.manage(create("other")).await.unwrap_err(), &["only the owner"]);
}

#[tokio::test]
async fn bad_requests_name_the_cure_and_write_nothing() {
    let mut desk = Desk::new();
    desk.manage(create("bills")).await.unwrap();
    std::os::unix::fs::symlink(&desk.home, desk.home.join("skills/bills/assets")).unwrap();
    let before = desk.read("bills/SKILL.md");
    desk.asker(|asker| asker.accepted = true);
    let with = |mut base: Value, key: &str, value: &str| {
        base[key] = value.into();
        base
    };
    let cases = [
        (create("../up"), "cannot be a name"),
        (create("venv"), "another name"),
        (create("debugging"), "already"),
        (with(create("new"), "category", "../.."), "cannot be a name"),
        (with(create("new"), "category", "bills"), "not a category"),
        (with(create("new"), "content", "Only text"), "description"),
        (
            with(create("new"), "content", &(text("new", "A", "") + &"字".repeat(100_000))),
            "100000 characters",
        ),
        (put("bills", "../other/SKILL.md"), "not a path within"),
        (put("bills", "notes.md"), "references/"),
        (put("bills", "scripts/__pycache__/a.py"), "references/"),
        (put("bills", "assets/config.yaml"), "leads out"),
        (patch("bills", "absent", "x"), "not there"),
        (patch("bills", "bills", "x"), "2 times"),
        (patch("bills", "name: bills", "name: other"), "must stay"),
        (patch("bils", "a", "b"), "did you mean `bills`"),
        (with(delete("bills"), "absorbed_into", "nothing"), "names no skill"),
        (delete("debugging"), "skills.disabled"),
    ];
    for (request, cure) in cases {
        has(desk.manage(request).await.unwrap_err(), &[cure]);
    }
    assert_eq!((desk.read("bills/SKILL.md"), desk.skills.catalogue().skills().count()), (before, 9));
}

#[tokio::test]
async fn every_change_is_undone_and_a_deletion_only_archives() {
    let mut desk = Desk::new();
    desk.manage(create("bills")).await.unwrap();
    let first = desk.read("bills/SKILL.md");
    desk.manage(put("bills", "scripts/a.sh")).await.unwrap();
    desk.manage(patch("bills", "Steps", "Moves")).await.unwrap();
    desk.manage(delete("bills")).await.unwrap();
    assert!(desk.skills.catalogue().find("bills").is_none());
    assert_eq!(desk.read(".archive/bills/scripts/a.sh"), "echo 甲\n");
    assert_eq!(desk.skills.usage().of("bills").unwrap().state, State::Archived);

    assert_eq!(desk.skills.revert("another", 0..9, Some(9)), Ok(Vec::new()));
    has(desk.skills.revert("s1", 4..5, None).unwrap().concat(), &["bills"]);
    assert!(desk.skills.catalogue().find("bills").is_none());

    desk.skills.revert("s1", 2..5, Some(10)).unwrap();
    assert_eq!([desk.read("bills/SKILL.md"), desk.read("bills/scripts/a.sh")], [first, String::new()]);
    assert!(desk.agent_wrote("bills"));
    assert_eq!(desk.skills.usage().of("bills").unwrap().state, State::Active);

    // As after a crash, and then as a redo.
    assert_eq!(desk.skills.revert("s1", 2..5, Some(10)), Ok(Vec::new()));
    desk.skills.revert("s1", 10..11, Some(11)).unwrap();
    has(desk.read(".archive/bills/SKILL.md"), &["Moves"]);

    desk.skills.revert("s1", 1..12, Some(12)).unwrap();
    assert!(!desk.home.join("skills/bills").exists() && desk.read(".archive/bills/SKILL.md").is_empty());
}

#[tokio::test]
async fn an_undo_spares_what_the_owner_has_edited_since() {
    let mut desk = Desk::new();
    desk.write(".history.jsonl", "{\"id\":1,\"cut");
    desk.manage(create("bills")).await.unwrap();
    desk.add("bills", "Mine now", "");
    has(desk.skills.revert("s1", 0..9, Some(9)).unwrap().concat(), &["not taken back"]);
    has(desk.skills.log().revert(1).unwrap_err(), &["no longer as"]);
    has(desk.read("bills/SKILL.md"), &["Mine now"]);
}

#[tokio::test]
async fn a_change_to_a_built_in_skill_is_a_proposal_for_a_copy() {
    let mut desk = Desk::new();
    let change = patch("debugging", "# Debugging", "# Our way");
    assert!(matches!(desk.warrant(change.clone()), Warrant::Proposal(_)));
    desk.asker(|asker| asker.accepted = true);
    desk.manage(change).await.unwrap();
    has(&desk.view("debugging").await["content"], &["# Our way"]);
    desk.skills.revert("s1", 1..2, Some(2)).unwrap();
    has(&desk.view("debugging").await["content"], &["# Debugging"]);
    assert!(!desk.home.join("skills/debugging").exists());
}

#[tokio::test]
async fn what_the_agent_writes_passes_the_validator_and_keeps_its_meaning() {
    let mut desk = Desk::new();
    let hermes = "version: 1.0.0\nplatforms: [linux, macos]\nrequired_environment_variables: [{name: MAPS_KEY, help: 'See: x'}]\n\
                  metadata: {hermes: {tags: [a, b], related_skills: []}}\n";
    let mut requests =
        vec![("Trip_Help".to_owned(), text("Another Name", "Trip help: trains --- and ferries", hermes))];
    requests.push(("開發票".to_owned(), "---\r\ndescription: 開發票：每月\r\n---\r\n步驟".to_owned()));
    let pieces = [
        "a", ": ", " #", "---", "\"", "'", "\\", "\n", "[", "{x}", "票", "yes", "1.0", "-", "&", "*",
        "\u{85}", "\u{2028}", "😀", " ",
    ];
    let mut random = fastrand::Rng::with_seed(29);
    for at in 0..60 {
        let odd: String =
            (0..random.usize(..6)).map(|_| pieces[random.usize(..pieces.len())]).collect::<String>() + "z";
        let content = format!(
            "---\n{}---\nText",
            standard::yaml(&json!({ "description": odd, "extra": [{ "a": [odd] }] }))
        );
        let (read, _) = frontmatter::parse(&standard::conformed(&content, "x").unwrap()).unwrap();
        assert_eq!(
            (read.get("description"), &read.get("extra")[0]["a"][0], read.mended),
            (&json!(odd.trim()), &json!(odd.trim()), false)
        );
        requests.push((format!("odd-{at}"), content));
    }
    let mut folders = Vec::new();
    for (name, content) in requests {
        let made = desk
            .manage(json!({ "action": "create", "name": name, "content": content, "category": "Made" }))
            .await;
        folders.push(made.unwrap()["path"].as_str().unwrap().into());
    }
    desk.manage(patch("trip-help", "name: trip-help", "name: trip-help\ntags: [c]")).await.unwrap();
    validate(&folders);

    let catalogue = desk.skills.catalogue();
    let skill = catalogue.find("trip-help").unwrap();
    assert_eq!(skill.description, "Trip help: trains --- and ferries");
    assert_eq!(skill.frontmatter.list("platforms"), ["linux", "macos"]);
    has(desk.skills.needs(skill).concat(), &["MAPS_KEY"]);
}
