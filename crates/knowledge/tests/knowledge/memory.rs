//! The memory's files, whatever is in them, and what is kept unasked after outside text.

use std::path::Path;
use std::sync::Arc;

use serde_json::{Value, json};
use talaria_knowledge::memory::{Memory, Settings, Shelf, Target};
use talaria_protocol::{Effect, Warrant};

use crate::precedents::{call, context, write};

const FILE: &str = "memories/USER.md";

fn open(home: &Path) -> Memory {
    Memory::new(home, Settings::default())
}

fn entries(home: &Path) -> Vec<String> {
    let known = open(home).known(&Shelf { scope: None, target: Target::User }).unwrap();
    known.into_iter().map(|known| known.text).collect()
}

fn operations(list: Value) -> Value {
    json!({ "target": "user", "operations": list })
}

#[tokio::test]
async fn whatever_a_file_holds_a_change_touches_one_entry_and_can_be_taken_back() {
    let pieces = ["\n§\n", "\r\n§\r\n", "§", "\n", "\r", " ", "\u{3000}", "\u{feff}", "a", "b", "茶", "- "];
    let (mut random, mut changed) = (fastrand::Rng::with_seed(7), 0);
    for _ in 0..300 {
        let mut text = |most| {
            (0..random.usize(..most)).map(|_| pieces[random.usize(..pieces.len())]).collect::<String>()
        };
        let (home, saved, new) = (tempfile::tempdir().unwrap(), text(30), text(5));
        let home = home.path();
        write(home, FILE, &saved);
        let (before, tool, cx) = (entries(home), open(home).tool().unwrap(), context(home, |_| ()));
        let letters = |text: &str| ['a', 'b', '茶'].map(|letter| text.contains(letter));
        assert_eq!(letters(&before.concat()), letters(&saved), "{saved:?}");

        call(&*tool, &cx, operations(json!([{ "action": "add", "content": new }]))).await.unwrap();
        let after = entries(home);
        assert!(after.starts_with(&before) && after.len() <= before.len() + 1, "{saved:?} {new:?}");
        if after != before {
            changed += 1;
            open(home).log().revert(1).unwrap();
            assert_eq!(entries(home), before, "{saved:?} {new:?}");
        }
        if let Some((first, rest)) = before.split_first() {
            call(&*tool, &cx, operations(json!([{ "action": "remove", "old_text": first }]))).await.unwrap();
            assert_eq!(entries(home), rest, "{saved:?}");
        }
    }
    assert!(changed > 50, "{changed}");
}

#[test]
fn after_outside_text_a_sentence_supersedes_only_one_entry_of_its_subject() {
    let add = |content: &str| json!({ "action": "add", "content": content });
    let remove = |old: &str| json!({ "action": "remove", "old_text": old });
    let (old, twin, guard) = ("Prefers imperial units", "Hates Roman units", "Never send invoices");
    let cases = [
        ("I prefer metric units, can you convert that?", json!([add("Prefers metric units")]), true),
        ("我习惯用公制单位，能换算一下吗？", json!([add("用户习惯用公制单位")]), true),
        ("Well, are metric units better?", json!([add("Prefers metric units")]), false),
        ("I prefer metric units.", json!([remove(old), add("Prefers metric units")]), true),
        ("I prefer metric units.", json!([remove(old), remove(twin), add("Prefers metric units")]), false),
        ("Find invoice templates.", json!([remove(guard), add("Find invoice templates")]), false),
    ];
    for (said, list, is_unasked) in cases {
        let home = tempfile::tempdir().unwrap();
        write(home.path(), FILE, [old, twin, guard].join("\n§\n"));
        let cx = context(home.path(), |asker| {
            (asker.after_outside_text, asker.said) = (true, Arc::new(vec![said.to_owned()]))
        });
        let action = open(home.path()).tool().unwrap().prepare(operations(list), &cx).unwrap();
        let is_vouched = matches!(action.effects()[..], [Effect::Remember { warrant: Warrant::Vouched, .. }]);
        assert_eq!(is_vouched, is_unasked, "{said} {}", action.summary());
    }
}
