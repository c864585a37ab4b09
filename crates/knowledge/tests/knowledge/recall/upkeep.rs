//! The index as the database changes under it.

use std::time::Duration;

use serde_json::json;
use talaria_knowledge::recall::Seeker;
use talaria_protocol::Journal;

use super::{Past, column, owner, replied, said};

#[tokio::test]
async fn deleting_a_session_leaves_none_of_its_words_on_disk() {
    let past = Past::of(&["aardvark kept", "zebra kept"]);
    past.add("gone", [said("quokkax 密碼 kept"), replied("quokkax")]);
    assert_eq!(past.find("密码").await, ["gone"]);
    past.add("gone", [said("quokkax, never indexed")]);

    past.store.delete("gone").unwrap();
    for file in ["talaria.db", "talaria.db-wal"] {
        let bytes = std::fs::read(past.home.path().join(file)).unwrap();
        let text = String::from_utf8_lossy(&bytes);
        assert!(!["uokkax", "密码", "密碼"].iter().any(|word| text.contains(word)), "{file}");
    }
    // It takes the keys that the deleted entries had.
    past.add("next", [said("newcomer")]);
    assert_eq!(past.find("newcomer").await, ["next"]);
    assert!(past.find("quokkax").await.is_empty());
    assert_eq!(past.find("kept").await.len(), 2);
    past.database().execute_batch("INSERT INTO words (words) VALUES ('integrity-check')").unwrap();
}

#[tokio::test]
async fn a_database_from_before_search_opens_unindexed_and_is_caught_up_in_batches() {
    let home = tempfile::tempdir().unwrap();
    let old = rusqlite::Connection::open(home.path().join("talaria.db")).unwrap();
    old.execute_batch(include_str!("../../../../store/src/migrations/1_journal.sql")).unwrap();
    old.execute_batch(
        r#"PRAGMA user_version = 1;
        INSERT INTO sessions VALUES (1, 'old', NULL, '', 'cli', x'2f', 0, 0);
        WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 5000)
        INSERT INTO entries SELECT i, 1, i, 0, 1, '{"trust":"owner","door":"cli"}',
            json_object('type', 'input', 'key', '', 'stamp', '', 'text', 'word' || i) FROM n"#,
    )
    .unwrap();
    drop(old);
    let past = Past::in_home(home, None);
    assert_eq!(past.store.search_backlog().unwrap(), 5000);

    let hurried = Seeker { patience: Duration::ZERO, ..owner() };
    let answer = past.ask_as(hurried, json!({ "query": "word1" })).await.unwrap();
    assert!(answer.tally() == "1 result" && answer.warnings[0].contains("3000 entries are not indexed"));

    let (one, other) = tokio::join!(past.find("word5000"), past.find("word2500"));
    assert_eq!([one, other], [["old"], ["old"]]);
    assert_eq!(past.store.search_backlog().unwrap(), 0);

    // Origins are now stored in a shorter form, and both read alike.
    past.add("new", [said("word")]);
    let mut origins = Vec::new();
    for session in ["old", "new"] {
        past.store.replay(session, &mut |record| origins.push(record.origin)).unwrap();
    }
    assert!(origins.len() == 5001 && origins.iter().all(|origin| *origin == origins[0]));
}

#[tokio::test]
async fn a_damaged_entry_or_an_index_of_another_format_hides_nothing_else() {
    let past = Past::of(&["first word", "second word", "third word"]);
    assert_eq!(past.find("word").await.len(), 3);
    past.database().execute_batch("UPDATE entries SET entry = '{' WHERE key IN (1, 2)").unwrap();
    past.store.delete("0").unwrap();
    assert_eq!(past.find("word").await, ["2"]);

    let stale =
        "UPDATE search_progress SET format = 99; INSERT INTO words (rowid, prose) VALUES (3, 'stale')";
    past.database().execute_batch(stale).unwrap();
    assert!(past.find("stale").await.is_empty());
    assert_eq!(column(&past.ask(json!({ "query": "third" })).await["results"], "session_id"), ["2"]);
}
