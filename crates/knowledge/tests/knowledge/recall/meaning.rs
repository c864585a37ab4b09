//! Search by meaning, with an embedder that knows three topics.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use async_trait::async_trait;
use serde_json::json;
use talaria_protocol::{Embedder, Entry, ModelChoice, Setup, Trust};

use super::{Past, SECRET, column, owner, said};

const LONG: Duration = Duration::from_secs(600);

#[derive(Default)]
struct Topics {
    is_local: bool,
    is_down: AtomicBool,
    seen: Mutex<Vec<String>>,
}

#[async_trait]
impl Embedder for Topics {
    fn name(&self) -> &str {
        if self.is_local { "local" } else { "cloud" }
    }

    fn is_local(&self) -> bool {
        self.is_local
    }

    async fn embed(&self, texts: &[String]) -> Result<Vec<Vec<f32>>, String> {
        if self.is_down.load(Ordering::SeqCst) {
            return Err("the server is down".into());
        }
        self.seen.lock().unwrap().extend_from_slice(texts);
        let vector = |text: &String| {
            let is_about = |words: [&str; 2]| words.iter().any(|word| text.contains(word));
            let topic = [["puppy", "dog"], ["invoice", "bill"]].into_iter().position(is_about).unwrap_or(2);
            (0..3).map(|place| f32::from(place == topic)).collect()
        };
        Ok(texts.iter().map(vector).collect())
    }
}

fn local_only() -> Entry {
    Entry::Setup(Setup { model: ModelChoice { local_only: true, ..Default::default() }, ..Setup::default() })
}

#[tokio::test]
async fn meaning_is_fused_with_words_once_the_background_has_caught_up() {
    let topics = Arc::new(Topics::default());
    let past = Past::with(Some(topics.clone()));
    for (session, text) in [("both", "the dog"), ("meaning", "a puppy"), ("other", "an invoice")] {
        past.add(session, [said(text)]);
    }
    past.add("many", (0..70).map(|number| said(&number.to_string())));
    let dog = json!({ "query": "dog" });
    assert!(past.ask(dog.clone()).await["warnings"][0].as_str().unwrap().contains("talaria review"));
    assert_eq!(*topics.seen.lock().unwrap(), ["dog"]);

    assert_eq!(past.recall.catch_up(LONG).await, Ok(73));
    assert_eq!(past.recall.catch_up(LONG).await, Ok(0));
    let answer = past.ask(dog.clone()).await;
    assert_eq!(column(&answer["results"], "session_id"), ["both", "meaning"]);
    assert_eq!(column(&answer["results"], "by_meaning"), ["null", "true"]);
    for phrase in ["\"dog\"", "“dog”", "「dog」", "＂dog＂"] {
        assert_eq!(past.find(phrase).await, ["both"]);
    }
    let mut guest = owner();
    guest.audience.trust = Trust::Guest;
    assert_eq!(past.ask_as(guest, dog.clone()).await.unwrap().tally(), "0 results");

    past.store.delete("meaning").unwrap();
    assert_eq!(past.database().query_row("SELECT count(*) FROM vectors", [], |row| row.get(0)), Ok(72));

    topics.is_down.store(true, Ordering::SeqCst);
    let answer = past.ask(dog).await;
    assert_eq!(column(&answer["results"], "session_id"), ["both"]);
    assert!(answer["warnings"][0].as_str().unwrap().contains("the server is down"));
}

#[tokio::test]
async fn a_cloud_embedder_gets_nothing_local_only_and_no_secret() {
    let cloud = Arc::new(Topics::default());
    let past = Past::with(Some(cloud.clone()));
    past.add("open", [said(&format!("a bill {SECRET}"))]);
    past.add("private", [local_only(), said("my puppy")]);
    past.add("turned", [said("my dog")]);
    let mut archive = past.store.archive(true).unwrap();
    archive.index().unwrap();
    past.add("turned", [local_only()]);
    assert_eq!(archive.unembedded("cloud", false, 9).unwrap().len(), 1);

    past.add("fork:review", [said("never embedded")]);
    assert!(past.store.lacks_vectors(cloud.name(), false).unwrap());
    past.recall.catch_up(LONG).await.unwrap();
    // What it may not have is not left due for ever.
    assert!(!past.store.lacks_vectors(cloud.name(), false).unwrap());
    let mut private = owner();
    private.audience.local_only = true;
    let answer = past.ask_as(private, json!({ "query": "puppy" })).await.unwrap();
    assert!(answer.tally() == "1 result" && answer.warnings[0].contains("local-only"));
    assert_eq!(*cloud.seen.lock().unwrap(), ["a bill «secret»"]);

    // Another model's vectors cannot be compared, so it starts afresh.
    let past = Past::in_home(past.home, Some(Arc::new(Topics { is_local: true, ..Topics::default() })));
    assert_eq!(past.recall.catch_up(LONG).await, Ok(3));
    assert_eq!(past.find("dog").await, ["turned", "private"]);
}
