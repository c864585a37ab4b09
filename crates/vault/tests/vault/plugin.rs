//! The way in through Obsidian's Local REST API plugin, against a stand-in.

use serde_json::{Value, json};
use talaria_testkit::eventually;
use talaria_vault::storage::PLUGIN_DATA;
use talaria_vault::{Setup, Vault};

use crate::obsidian::{KEY, Obsidian};
use crate::shelf::{Shelf, has};

const ODD: &str = "A b/會議 100% #1?.md";

/// From now on the shelf's vault knows no folder.
fn connect(shelf: &mut Shelf, rest: Value, key: &str) {
    let mut setup = shelf.setup(json!({ "rest": rest, "folders": { "Diary": "none" } }));
    setup.settings.path = None;
    shelf.vault = Vault::new(Setup { rest_key: Some(key.to_owned()), ..setup }).unwrap();
}

fn requests(shelf: &Shelf) -> String {
    std::fs::read_to_string(shelf.root.join(".requests")).unwrap_or_default()
}

#[test]
fn the_same_tools_work_with_no_folder() {
    for has_authority in [true, false] {
        let files = [
            ("Plan.md", "# Budget\nneedle ![[i.png]]"),
            (ODD, "[[Plan]]"),
            ("i.png", ""),
            ("Diary/x.md", "needle"),
        ];
        let mut shelf = Shelf::new(&files);
        let plugin = Obsidian::serving(&shelf.root, has_authority);
        connect(&mut shelf, json!({ "url": plugin.url, "certificate": plugin.certificate }), KEY);
        assert_eq!(shelf.cites("needle"), ["[[Plan#Budget]]"]);
        has(
            shelf.call("vault_links", json!({ "note": "Plan" })),
            &["\"links\":[\"[[i.png]]\"]", "會議 100%"],
        );
        assert_eq!(shelf.call("vault_read", json!({ "note": ODD }))["text"], "[[Plan]]");
        shelf.write("Plan.md", "changed");
        eventually("the edit is found", || shelf.cites("changed") == ["[[Plan]]"]);
        assert_eq!(requests(&shelf).matches("GET /vault/Plan.md").count(), 2);
        assert!(!requests(&shelf).contains("x.md"));

        let (storage, bytes) = (shelf.vault.storage(), "\u{feff}a\r\n".as_bytes());
        storage.write("Inbox/新.md", bytes).unwrap();
        assert!(
            storage.rename("Inbox/新.md", "Plan.md").is_err() && storage.write("../x.md", bytes).is_err()
        );
        storage.rename("Inbox/新.md", "Done/新.md").unwrap();
        assert_eq!(std::fs::read(shelf.root.join("Done/新.md")).unwrap(), bytes);
        assert_eq!(storage.read("Inbox/新.md").unwrap(), None);
        assert_eq!(storage.list("Done").unwrap().files.len(), 1);
    }
}

#[test]
fn the_open_note_is_read_with_the_key_and_certificate_in_the_vault() {
    let mut shelf = Shelf::new(&[("Plan.md", "# A\none\n# B\ntwo"), ("Diary/x.md", "private")]);
    let plugin = Obsidian::serving(&shelf.root, false);
    let certificate = std::fs::read_to_string(&plugin.certificate).unwrap();
    shelf.write(PLUGIN_DATA, json!({ "apiKey": KEY, "crypto": { "cert": certificate } }).to_string());
    shelf.vault =
        Vault::new(shelf.setup(json!({ "rest": { "url": plugin.url }, "folders": { "Diary": "none" } })))
            .unwrap();
    let nothing_open = shelf.try_call("vault_read", json!({})).unwrap_err();
    shelf.write(".open", "Diary/x.md");
    assert_eq!(shelf.try_call("vault_read", json!({})).unwrap_err(), nothing_open);
    shelf.write(".open", "Plan.md");
    assert_eq!(shelf.call("vault_read", json!({}))["path"], "Plan.md");
    assert_eq!(shelf.call("vault_read", json!({ "note": "#B" }))["text"], "# B\ntwo");

    drop(plugin);
    has(shelf.try_call("vault_read", json!({})).unwrap_err(), &["Obsidian does not answer"]);
    assert_eq!(shelf.cites("two"), ["[[Plan#B]]"]);
}

#[test]
fn the_key_goes_to_no_server_with_another_certificate() {
    let mut shelf = Shelf::new(&[("Plan.md", "needle")]);
    let (plugin, other) = (Obsidian::serving(&shelf.root, true), Obsidian::serving(&shelf.root, false));
    let mut refusal = |rest: Value, key: &str| {
        connect(&mut shelf, rest, key);
        (shelf.try_call("vault_list", json!({})).unwrap_err(), requests(&shelf))
    };
    for (rest, cure) in [
        (json!({ "url": plugin.url }), "vault.rest.certificate"),
        (json!({ "url": plugin.url, "certificate": other.certificate }), "vault.rest.certificate"),
        (json!({ "url": other.url, "certificate": plugin.certificate }), "vault.rest.certificate"),
        (
            json!({ "url": plugin.url, "certificate": plugin.certificate.with_extension("key") }),
            "not a certificate",
        ),
        (json!({ "url": plugin.url.replace("https", "ftp") }), "must begin with https://"),
    ] {
        let (error, seen) = refusal(rest, KEY);
        has(error, &[cure]);
        assert_eq!(seen, "");
    }
    has(
        refusal(json!({ "url": plugin.url, "certificate": plugin.certificate }), "wrong").0,
        &["OBSIDIAN_API_KEY"],
    );
}
