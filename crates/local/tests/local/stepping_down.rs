//! Choosing the default. Tiny models stand in under the real names.

use talaria_local::offer;

use crate::hub::Hub;
use crate::{SMOL, open, tiny};

const BEST: &str = "unsloth/Qwen3-4B-Instruct-2507-GGUF";
const SECOND: &str = "unsloth/Qwen3-1.7B-GGUF";

fn hub(repos: &[&str]) -> Hub {
    let hub = Hub::start();
    for repo in repos {
        hub.add(repo, "model-Q4_K_M.gguf", tiny::gguf());
    }
    hub
}

#[tokio::test]
async fn the_offer_is_what_is_then_used() {
    let hub = hub(&[BEST, SECOND]);
    assert_eq!(
        offer(&hub.options),
        "The built-in model, Qwen3 4B Instruct, is a 2.5 GB download from Hugging Face."
    );
    assert_eq!(hub.state().requests, [""; 0]);
    assert_eq!(open(None, &hub.options).await.model.unwrap().info().name, format!("{BEST}:Q4_K_M"));
    assert_eq!(offer(&hub.options), "The built-in model, Qwen3 4B Instruct, is already on disk.");
}

#[tokio::test]
async fn refusals_step_down_aloud_and_only_once() {
    let hub = hub(&[SMOL]);
    let first = open(None, &hub.options).await;
    let warnings = first.warnings();
    assert_eq!(warnings[0], format!("the hub refused {BEST} (HTTP 403); stepping down to Qwen3 1.7B"));
    assert!(
        warnings[2].ends_with("stepping down to SmolLM2 135M") && warnings[3].contains("very weak"),
        "{warnings:?}"
    );

    hub.state().requests.clear();
    let second = open(None, &hub.options).await;
    assert_eq!(second.warnings(), warnings[3..]);
    assert_eq!(second.model.unwrap().info().name, SMOL);
    assert_eq!(hub.state().requests, [""; 0]);
}

#[tokio::test]
async fn little_memory_steps_down_before_any_download() {
    let mut hub = hub(&[BEST, SECOND]);
    hub.options.memory = Some(4_000_000_000);
    assert!(offer(&hub.options).contains("Qwen3 1.7B, is a 1.1 GB download"));
    let opened = open(None, &hub.options).await;
    assert_eq!(
        opened.warnings()[0],
        "Qwen3 4B Instruct needs at least 7.4 GB of memory and 4.0 GB is available; stepping down to Qwen3 1.7B"
    );
    assert!(hub.state().requests.iter().all(|request| request.contains("1.7b")));

    hub.options.memory = Some(100_000_000);
    assert!(offer(&hub.options).contains("does not fit"));
    assert!(open(None, &hub.options).await.error().contains("close other programs"));
}

#[tokio::test]
async fn an_outage_is_no_reason_to_settle_for_less() {
    let hub = hub(&[BEST, SMOL]);
    hub.state().status = Some(503);
    assert!(open(None, &hub.options).await.error().contains("HTTP 503"));
    assert_eq!(hub.state().requests.len(), 1);
}

#[tokio::test]
async fn a_named_model_never_steps_down() {
    let mut hub = hub(&[SECOND, SMOL]);
    let error = open(Some(BEST), &hub.options).await.error();
    assert!(error.contains("HTTP 403") && error.contains("HF_TOKEN"), "{error}");

    // Too little for the file, and then too little for the file and its cache.
    for (memory, downloads) in [(1_000_000, 0), (5_000_000, 1)] {
        hub.options.memory = Some(memory);
        assert!(open(Some(SECOND), &hub.options).await.error().contains("of memory"));
        assert_eq!(hub.downloads().len(), downloads);
    }
}
