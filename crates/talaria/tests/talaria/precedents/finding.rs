//! The real embedding model, from the real hub into the user's own cache, and how well precedents are found.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Arc;
use std::time::Duration;

use talaria_knowledge::precedents::{Precedents, Settings, Setup};
use talaria_local::Options;
use talaria_local::embed::{DEFAULT_MODEL, LocalEmbedder};
use talaria_net::{Http, Proxies};
use talaria_protocol::{Audience, Embedder, Knowledge};
use talaria_testkit::eventually;

use crate::world::{TALARIA, has};

const SETS: [(&str, &str, &str); 2] =
    [("en", "zh", include_str!("english.txt")), ("zh", "en", include_str!("chinese.txt"))];

fn built_in(model: &str, idle: Duration) -> LocalEmbedder {
    let variable = |name: &str| std::env::var(name).ok().filter(|value| !value.is_empty());
    let usual = std::env::home_dir().unwrap().join(".cache/huggingface");
    let cache = variable("HF_HOME").map_or(usual, PathBuf::from).join("hub");
    let options = Options {
        cache_dir: variable("HF_HUB_CACHE").map_or(cache, PathBuf::from),
        endpoint: variable("HF_ENDPOINT").unwrap_or("https://huggingface.co".to_owned()),
        token: None,
        offline: false,
        temperature: None,
        max_tokens: None,
        context_length: None,
        memory: None,
    };
    let http = Http::new(Proxies {
        https: variable("HTTPS_PROXY").or(variable("https_proxy")),
        ..Proxies::default()
    });
    let (model, program, watch) = (model.to_owned(), TALARIA.into(), Box::new(drop));
    LocalEmbedder { model, options, http, program, idle, watch, worker: Default::default() }
}

fn rows(set: &str) -> impl Iterator<Item = &str> {
    set.lines().filter(|line| !line.starts_with('#'))
}

/// Shares, from 0 to 1, by what was measured.
async fn measure(home: &Path, embedder: Option<Arc<dyn Embedder>>) -> BTreeMap<String, f64> {
    let precedents = Precedents::new(Setup { settings: patient(), embedder, ..Setup::new(home.to_owned()) });
    precedents.index().await.unwrap();
    let (owner, mut outcomes) = (Audience::owner(String::new()), BTreeMap::<String, Vec<bool>>::new());
    let mut note = |what: String, outcome| outcomes.entry(what).or_default().push(outcome);
    for (language, other, set) in SETS {
        for (number, row) in rows(set).enumerate() {
            let (name, cells) = (format!("{language}-{number:03}"), row.split('|').collect::<Vec<_>>());
            for (asked_in, case) in [(language, cells[3]), (other, cells[4])] {
                if !case.is_empty() {
                    let found = precedents.search(&owner, case, 3).await.found;
                    note(
                        format!("search {asked_in}→{language}"),
                        found.iter().any(|found| found.name == name),
                    );
                    let surfaced = precedents.recall(&owner, case).await.unwrap().unwrap_or_default();
                    note(format!("surfaced {asked_in}→{language}"), surfaced.contains(&name));
                }
            }
        }
    }
    for message in rows(include_str!("unrelated.txt")) {
        note("surfaced unrelated".to_owned(), precedents.recall(&owner, message).await.unwrap().is_some());
    }
    let share = |all: Vec<bool>| all.iter().filter(|hit| **hit).count() as f64 / all.len() as f64;
    outcomes.into_iter().map(|(what, all)| (what, share(all))).collect()
}

/// Embeds a text once, however often it is asked.
struct Memo(LocalEmbedder, tokio::sync::Mutex<BTreeMap<Vec<String>, Vec<Vec<f32>>>>);

#[async_trait::async_trait]
impl Embedder for Memo {
    fn name(&self) -> &str {
        self.0.name()
    }

    async fn embed(&self, texts: &[String]) -> Result<Vec<Vec<f32>>, String> {
        let mut known = self.1.lock().await;
        if !known.contains_key(texts) {
            known.insert(texts.to_vec(), self.0.embed(texts).await?);
        }
        Ok(known[texts].clone())
    }
}

/// The threshold that gains most on the tuning set: its share of cases met, less that of false alarms.
async fn best_threshold(home: &Path, embedder: Arc<dyn Embedder>) -> f64 {
    let set: Vec<_> = rows(include_str!("tuning.txt")).filter_map(|row| row.split_once('|')).collect();
    for (number, (situation, _)) in set.iter().enumerate().filter(|(_, row)| !row.0.is_empty()) {
        let text = format!("## Situation\n{situation}\n## Decision\n-\n");
        std::fs::write(home.join(format!("precedents/tuning-{number:03}.md")), text).unwrap();
    }
    let (owner, mut gains) = (Audience::owner(String::new()), Vec::new());
    for min_similarity in [0.3, 0.35, 0.4, 0.45, 0.5, 0.55, 0.6] {
        let settings = Settings { min_similarity, ..patient() };
        let embedder = Some(Arc::clone(&embedder));
        let precedents = Precedents::new(Setup { settings, embedder, ..Setup::new(home.to_owned()) });
        precedents.index().await.unwrap();
        let (mut met, mut false_alarms) = (0, 0);
        for (number, (situation, message)) in set.iter().enumerate() {
            let surfaced = precedents.recall(&owner, message).await.unwrap().unwrap_or_default();
            met += i32::from(surfaced.contains(&format!("tuning-{number:03}")));
            false_alarms += i32::from(situation.is_empty() && !surfaced.is_empty());
        }
        println!("tuning at {min_similarity}: {met} of 40 met, {false_alarms} of 40 false alarms");
        gains.push((met - false_alarms, min_similarity));
    }
    gains.into_iter().max_by_key(|(gain, _)| *gain).unwrap().1
}

fn patient() -> Settings {
    Settings { wait_seconds: 600.try_into().unwrap(), ..Settings::default() }
}

#[tokio::test]
async fn retold_cases_find_their_precedent_among_200() {
    let home = tempfile::tempdir().unwrap();
    std::fs::create_dir(home.path().join("precedents")).unwrap();
    for (language, _, set) in SETS {
        for (number, row) in rows(set).enumerate() {
            let cells: Vec<&str> = row.split('|').collect();
            let text =
                format!("## Situation\n{}\n## Decision\n{}\n## Reason\n{}\n", cells[0], cells[1], cells[2]);
            std::fs::write(home.path().join(format!("precedents/{language}-{number:03}.md")), text).unwrap();
        }
    }
    assert_eq!(home.path().join("precedents").read_dir().unwrap().count(), 200);
    let words = measure(home.path(), None).await;
    let embedder = Arc::new(Memo(built_in(DEFAULT_MODEL, Duration::from_secs(60)), Default::default()));
    let meaning = measure(home.path(), Some(embedder.clone())).await;
    for (what, share) in &meaning {
        println!("{what}: {:.2} by words, {share:.2} with embeddings", words[what]);
    }
    assert_eq!(best_threshold(home.path(), embedder).await, Settings::default().min_similarity);
    for pair in ["en→en", "zh→zh", "en→zh", "zh→en"] {
        let (search, surfaced) = (format!("search {pair}"), format!("surfaced {pair}"));
        assert!(meaning[&search] >= 0.7 && meaning[&search] > words[&search], "{words:?} {meaning:?}");
        assert!(meaning[&surfaced] >= 0.25, "{meaning:?}");
    }
    assert!(
        words["surfaced unrelated"] <= 0.05 && meaning["surfaced unrelated"] <= 0.1,
        "{words:?} {meaning:?}"
    );
}

/// The sentences and figures are those of the quickstart of `sentence-transformers`.
#[tokio::test]
async fn the_encoder_agrees_with_its_makers_and_leaves_when_idle() {
    const MODEL: &str = "all-MiniLM-L6-v2";
    let embedder = built_in(&format!("sentence-transformers/{MODEL}"), Duration::from_secs(1));
    let texts = ["The weather is lovely today.", "It's so sunny outside!", "He drove to the stadium."]
        .map(String::from);
    let vectors = embedder.embed(&texts).await.unwrap();
    let likeness = |a: &[f32], b: &[f32]| a.iter().zip(b).map(|(a, b)| a * b).sum::<f32>();
    for (a, b, expected) in [(0, 1, 0.6660), (0, 2, 0.1046), (1, 2, 0.1411)] {
        assert!((likeness(&vectors[a], &vectors[b]) - expected).abs() < 0.001);
    }

    let children = || {
        let listed = Command::new("ps").args(["-A", "-ww", "-o", "ppid=,args="]).output().unwrap().stdout;
        let own = format!("{} ", std::process::id());
        let is_ours = |line: &&str| line.trim_start().starts_with(&own) && line.contains(MODEL);
        String::from_utf8_lossy(&listed).lines().filter(is_ours).count()
    };
    eventually("the idle child has gone", || children() == 0);
    let again = embedder.embed(&[String::new(), "long ".repeat(5000), texts[0].clone()]).await.unwrap();
    assert!(likeness(&again[2], &vectors[0]) > 0.9999, "a text's vector depends on its neighbours");
}

#[tokio::test]
async fn a_model_that_cannot_embed_is_refused_with_the_cause() {
    let folder = tempfile::tempdir().unwrap();
    let refusal =
        async |model: &str| built_in(model, Duration::ZERO).embed(&["a".to_owned()]).await.unwrap_err();
    has(refusal("text-embedding-3-small").await, &["neither a folder nor", "embedding.provider"]);
    for name in ["tokenizer.json", "tokenizer_config.json", "model.safetensors"] {
        std::fs::write(folder.path().join(name), "{}").unwrap();
    }
    let bert =
        r#"{"hidden_size": 8, "num_hidden_layers": 1, "num_attention_heads": 2, "layer_norm_eps": 0.1}"#;
    for (config, cause) in
        [(r#"{"model_type": "mpnet"}"#, "only `bert`"), (bert, "model.safetensors is not valid")]
    {
        std::fs::write(folder.path().join("config.json"), config).unwrap();
        has(refusal(folder.path().to_str().unwrap()).await, &[cause, "embedding.model"]);
    }
}
