//! The index: outside edits, bad notes, several processes, and vectors.

use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::symlink;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use async_trait::async_trait;
use serde_json::json;
use talaria_protocol::{Embedder, Paths};
use talaria_vault::read::Reader;
use talaria_vault::{Setup, Vault};

use crate::shelf::{Shelf, block_on, has};

#[test]
fn every_outside_edit_counts_at_the_very_next_search() {
    for watch in [true, false] {
        let mut shelf = Shelf::new(&[("a.md", "word0")]);
        shelf.vault = Vault::new(Setup { watch, ..shelf.setup(json!({})) }).unwrap();
        for number in 1..10 {
            assert_eq!(shelf.cites(&format!("word{}", number - 1)), ["[[a]]"]);
            shelf.write("a.md", format!("word{number}"));
            assert!(shelf.cites(&format!("word{}", number - 1)).is_empty());
        }
        shelf.write("new/deep/b.md", "fresh");
        assert_eq!(shelf.cites("fresh"), ["[[new/deep/b]]"]);
        std::fs::rename(shelf.root.join("new"), shelf.root.join("moved")).unwrap();
        assert_eq!(shelf.cites("fresh"), ["[[moved/deep/b]]"]);
        shelf.write("moved/deep/b.md", "stale");
        assert_eq!(shelf.cites("stale"), ["[[moved/deep/b]]"]);
        std::fs::rename(shelf.root.join("moved"), shelf.root.join(".trash")).unwrap();
        assert!(shelf.cites("stale").is_empty());

        std::fs::remove_dir_all(&shelf.root).unwrap();
        has(shelf.try_call("vault_list", json!({})).unwrap_err(), &["cannot read the vault", "vault.path"]);
        for word in ["cloned", "edited", "replaced", "amended"] {
            if word == "replaced" {
                std::fs::remove_dir_all(&shelf.root).unwrap();
            }
            shelf.write("c.md", word);
            assert_eq!(shelf.cites(word), ["[[c]]"]);
        }
    }
}

/// A change by way of a hard link outside the vault sends no event, so only a walk can find it.
#[test]
#[cfg(target_os = "linux")]
fn a_process_that_watches_does_not_walk() {
    let shelf = Shelf::new(&[("a.md", "before")]);
    let other_name = shelf.root.with_file_name("link");
    std::fs::hard_link(shelf.root.join("a.md"), &other_name).unwrap();
    talaria_testkit::eventually("a search goes by events", || {
        std::fs::write(&other_name, "before").unwrap();
        shelf.cites("before");
        std::fs::write(&other_name, "after").unwrap();
        shelf.cites("after").is_empty()
    });
    drop(Vault::new(shelf.setup(json!({}))).unwrap().index().unwrap());
    assert_eq!(shelf.cites("after"), ["[[a]]"]);
}

#[test]
fn no_bad_note_stops_the_index() {
    let shelf = Shelf::new(&[
        ("bom.md", "\u{feff}# H\r\nneedle\r\n"),
        ("broken.md", "---\n: [{\n---\nneedle"),
        ("Cafe\u{301} 筆記.MD", "needle"),
        ("deep.md", &format!("{}needle\n\n{}", "> ".repeat(5000), "[[ %% <!-- #a ".repeat(5000))),
        ("bomb.md", &format!("---\na: {}\n---\nneedle", "[".repeat(20_000))),
        ("empty.md", ""),
        ("folder.md/inner.txt", "needle"),
        (".obsidian/x.md", "needle"),
    ]);
    shelf.write("latin.md", b"needle caf\xe9");
    shelf.write("binary.md", [0; 100]);
    shelf.write("huge.md", "needle ".repeat(1_300_000));
    std::fs::write(shelf.root.join(std::ffi::OsStr::from_bytes(b"\xff.md")), "needle").unwrap();
    symlink(&shelf.root, shelf.root.join("loop")).unwrap();
    symlink(shelf.root.join("bom.md"), shelf.root.join("link.md")).unwrap();
    assert!(std::process::Command::new("mkfifo").arg(shelf.root.join("pipe.md")).status().unwrap().success());

    let mut found = shelf.cites("needle");
    found.sort();
    assert_eq!(
        found,
        ["[[Cafe\u{301} 筆記]]", "[[bom#H]]", "[[bomb]]", "[[broken]]", "[[deep]]", "[[latin]]"]
    );
    assert_eq!(shelf.call("vault_read", json!({ "note": "café 筆記" }))["text"], "needle");
    has(shelf.try_call("vault_read", json!({ "note": "huge" })).unwrap_err(), &["larger than 8 MiB"]);
    let warnings = shelf.vault.survey().unwrap().warnings.join("\n");
    has(
        warnings,
        &[
            "binary.md is left out",
            "huge.md",
            "link.md",
            "loop is left out: it is a symbolic link",
            "not UTF-8",
        ],
    );
}

#[test]
fn an_index_that_is_lost_or_damaged_is_made_anew() {
    let mut shelf = Shelf::new(&[("a.md", "needle")]);
    assert_eq!(shelf.cites("needle"), ["[[a]]"]);
    std::fs::remove_dir_all(&shelf.cache).unwrap();
    assert_eq!(shelf.cites("needle"), ["[[a]]"]);
    for kept in [0, 4096] {
        shelf.vault = Vault::new(shelf.setup(json!({}))).unwrap();
        let mut bytes = std::fs::read(shelf.cache.join("index.db")).unwrap();
        bytes[kept..].fill(b'x');
        std::fs::write(shelf.cache.join("index.db"), bytes).unwrap();
        assert_eq!(shelf.cites("needle"), ["[[a]]"]);
    }
}

#[test]
fn the_index_holds_no_secret_and_follows_the_ladder() {
    let mut shelf = Shelf::new(&[("a.md", "password hunter2"), ("Diary/b.md", "needle [[a]]")]);
    assert_eq!(shelf.vault.index().unwrap().text("a.md").unwrap().unwrap(), "password [hidden]");
    for (rung, is_read) in [("none", false), ("read", true)] {
        shelf.vault = Vault::new(shelf.setup(json!({ "folders": { "Diary": rung } }))).unwrap();
        let index = shelf.vault.index().unwrap();
        assert_eq!(index.text("Diary/b.md").unwrap().is_some(), is_read);
        assert_eq!(index.backlinks("a.md").unwrap().len(), usize::from(is_read));
        assert_eq!(index.resolve("b", "a.md").unwrap().unwrap(), "Diary/b.md");
    }
}

#[test]
fn several_share_one_index_while_notes_change() {
    let shelf = Shelf::new(&[]);
    (0..200).for_each(|number| shelf.write(&format!("n/{number}.md"), "filler"));
    std::thread::scope(|scope| {
        for own in 0..4 {
            let (shelf, vault) =
                (&shelf, Vault::new(Setup { watch: own < 2, ..shelf.setup(json!({})) }).unwrap());
            scope.spawn(move || {
                for round in 0..10 {
                    let (path, text) = (format!("own{own}.md"), format!("round {round}"));
                    shelf.write(&path, &text);
                    assert_eq!(vault.index().unwrap().text(&path).unwrap(), Some(text));
                }
            });
        }
    });
    assert_eq!(shelf.vault.index().unwrap().notes().unwrap().len(), 204);
}

/// Knows one topic, and is not local.
struct Pets(&'static str, Mutex<Vec<String>>);

#[async_trait]
impl Embedder for Pets {
    fn name(&self) -> &str {
        self.0
    }

    async fn embed(&self, texts: &[String]) -> Result<Vec<Vec<f32>>, String> {
        if texts.iter().any(|text| text.contains("outage")) {
            return Err("the provider is down".to_owned());
        }
        self.1.lock().unwrap().extend_from_slice(texts);
        let is_pet = |text: &String| text.contains("puppy") || text.contains("dog");
        Ok(texts.iter().map(|text| if is_pet(text) { vec![1.0, 0.0] } else { vec![0.0, 1.0] }).collect())
    }
}

#[test]
fn each_passage_is_embedded_once_and_only_if_it_may_be() {
    let files = [("Life.md", "# Work\nBusy.\n# Home\nA puppy came."), ("Diary/x.md", "private puppy")];
    let mut shelf = Shelf::new(&files);
    let open = |shelf: &mut Shelf, name| {
        let pets = Arc::new(Pets(name, Mutex::default()));
        let setup = shelf.setup(json!({ "folders": { "Diary": "none" } }));
        shelf.vault = Vault::new(Setup { embedder: Some(pets.clone()), ..setup }).unwrap();
        move || std::mem::take(&mut *pets.1.lock().unwrap())
    };
    let sent = open(&mut shelf, "one");
    assert_eq!(shelf.cites("dog hunter2"), ["[[Life#Home]]"]);
    assert_eq!(sent(), ["dog [hidden]", "Life. Work\nBusy.", "Life. Home\nA puppy came."]);
    shelf.write("Life.md", "# Work\nQuiet.\n# Home\nA puppy came.");
    assert_eq!(shelf.cites("dog"), ["[[Life#Home]]"]);
    assert_eq!(sent(), ["dog", "Life. Work\nQuiet."]);
    has(
        shelf.call("vault_search", json!({ "query": "quiet outage" })),
        &["Life#Work", "words alone", "is down"],
    );

    Arc::make_mut(&mut shelf.cx.asker).audience.local_only = true;
    has(shelf.call("vault_search", json!({ "query": "dog" })), &["\"results\":[]", "local-only"]);
    assert!(sent().is_empty());

    let _ = open(&mut shelf, "another");
    let reader =
        Reader { vault: shelf.vault.clone(), bounds: Paths::default(), max_bytes: 1000, local_only: false };
    assert!(reader.is_behind());
    assert_eq!(block_on(reader.catch_up(Duration::from_secs(60))), Ok(2));
    assert!(!reader.is_behind());
}
