//! Downloading into the shared cache, over a connection that cannot be trusted.

use std::fs;
use std::net::TcpListener;

use candle_core::DType;
use talaria_local::Options;
use talaria_protocol::Progress;

use crate::hub::{COMMIT, Hub, sha256};
use crate::tiny::{self, Tiny};
use crate::{Opened, ask, open};

const REPO: &str = "acme/tiny-GGUF";

fn hub() -> Hub {
    let hub = Hub::start();
    hub.add(REPO, "tiny-Q4_K_M.gguf", tiny::gguf());
    hub
}

async fn fetch(hub: &Hub) -> Opened {
    open(Some(REPO), &hub.options).await
}

fn leave_partial(hub: &Hub, bytes: &[u8]) {
    fs::create_dir_all(hub.cached(REPO, "blobs")).unwrap();
    fs::write(hub.cached(REPO, &format!("blobs/{}.incomplete", sha256(&tiny::gguf()))), bytes).unwrap();
}

#[tokio::test]
async fn a_model_is_downloaded_once_into_the_standard_layout() {
    let (mut hub, bytes) = (hub(), tiny::gguf());
    hub.options.token = Some("secret".to_owned());
    let opened = fetch(&hub).await;
    let reports: Vec<_> =
        opened.seen.iter().filter(|seen| matches!(seen, Progress::Download { .. })).collect();
    let report = |done| Progress::Download { name: REPO.to_owned(), done, total: bytes.len() as u64 };
    assert_eq!((reports[0], reports[reports.len() - 1]), (&report(0), &report(bytes.len() as u64)));
    assert!(hub.state().requests.iter().all(|request| request.contains("authorization: bearer secret")));

    let link = hub.cached(REPO, &format!("snapshots/{COMMIT}/tiny-Q4_K_M.gguf"));
    assert_eq!(fs::read_link(&link).unwrap().to_str().unwrap(), format!("../../blobs/{}", sha256(&bytes)));
    assert!(fs::read(link).unwrap() == bytes);
    assert_eq!(fs::read_to_string(hub.cached(REPO, "refs/main")).unwrap(), COMMIT);

    hub.state().requests.clear();
    fs::write(hub.cached(REPO, "refs/main"), "moved on by another tool").unwrap();
    fetch(&hub).await.model.unwrap();
    assert_eq!(hub.state().requests, [""; 0]);
}

#[tokio::test]
async fn sharded_safetensors_come_from_a_mirror_that_lists_only_names() {
    let (hub, folder) = (Hub::start(), tempfile::tempdir().unwrap());
    Tiny::new("qwen2").write_folder(folder.path(), DType::BF16);
    for file in folder.path().read_dir().unwrap().map(Result::unwrap) {
        hub.add("acme/tiny", file.file_name().to_str().unwrap(), fs::read(file.path()).unwrap());
    }
    hub.add("acme/tiny", "pytorch_model.bin", vec![0]);
    hub.state().terse = true;
    let model = open(Some("acme/tiny"), &hub.options).await.model.unwrap();
    assert_eq!(ask(model.as_ref(), "Hello").await.text.len(), 12);
    assert_eq!(hub.downloads().len(), 5);
}

#[tokio::test]
async fn a_file_is_picked_by_name_or_by_quantisation() {
    let hub = hub();
    for name in ["tiny-BF16.gguf", "tiny-F16.gguf", "more/tiny.Q8_0.gguf", "../escape-Q2_K.gguf"] {
        hub.add(REPO, name, [tiny::gguf(), name.into()].concat());
    }
    for (pick, name) in [
        ("", "tiny-Q4_K_M.gguf"),
        (":f16", "tiny-F16.gguf"),
        (":tiny-BF16.gguf", "tiny-BF16.gguf"),
        (":Q8_0", "more/tiny.Q8_0.gguf"),
    ] {
        let spec = format!("{REPO}{pick}");
        open(Some(&spec), &hub.options).await.model.unwrap();
        assert!(hub.state().requests.last().unwrap().contains(&name.to_lowercase()), "{pick}");
        open(Some(&spec), &Options { offline: true, ..hub.options.clone() }).await.model.unwrap();
    }
    let error = open(Some(&format!("{REPO}:Q2_K")), &hub.options).await.error();
    assert!(error.contains("name one of more/tiny.Q8_0.gguf, tiny-BF16.gguf"), "{error}");
}

#[tokio::test]
async fn a_broken_download_resumes_in_the_same_run_and_in_the_next() {
    let hub = hub();
    hub.state().cuts = vec![1000, 500, 0];
    let error = fetch(&hub).await.error();
    assert!(error.contains("run again to resume"), "{error}");
    fetch(&hub).await.model.unwrap();
    assert_eq!(hub.downloads(), [0, 1000, 1500, 1500]);
}

#[tokio::test]
async fn a_server_without_ranges_starts_over() {
    let hub = hub();
    hub.state().ignores_ranges = true;
    leave_partial(&hub, &tiny::gguf()[..1000]);
    fetch(&hub).await.model.unwrap();
    assert_eq!(hub.downloads(), [1000]);
}

#[tokio::test]
async fn a_spoilt_partial_file_is_replaced() {
    let hub = hub();
    leave_partial(&hub, &[0; 1000]);
    fetch(&hub).await.model.unwrap();
    assert_eq!(hub.downloads(), [1000, 0]);
}

#[tokio::test]
async fn a_corrupt_download_is_never_kept() {
    for terse in [false, true] {
        let hub = hub();
        hub.state().terse = terse;
        hub.state().corrupts = true;
        let error = fetch(&hub).await.error();
        assert!(error.contains("SHA-256, and was discarded"), "{error}");
        assert_eq!(hub.cached(REPO, "blobs").read_dir().unwrap().count(), 0);
        hub.state().corrupts = false;
        fetch(&hub).await.model.unwrap();
    }
}

#[tokio::test]
async fn a_download_that_was_damaged_later_names_the_folder_to_delete() {
    let hub = hub();
    fetch(&hub).await.model.unwrap();
    fs::write(hub.cached(REPO, &format!("blobs/{}", sha256(&tiny::gguf()))), "GGUF").unwrap();
    let error = fetch(&hub).await.error();
    let folder = error.split_once("delete ").unwrap().1.strip_suffix(" to download it again").unwrap();
    assert!(folder.ends_with("models--acme--tiny-GGUF"), "{error}");
    fs::remove_dir_all(folder).unwrap();
    fetch(&hub).await.model.unwrap();
}

#[tokio::test]
async fn two_at_once_share_one_download() {
    let hub = hub();
    let (first, second) = tokio::join!(fetch(&hub), fetch(&hub));
    assert!(first.model.is_ok() && second.model.is_ok());
    assert_eq!(hub.downloads(), [0]);
}

#[tokio::test]
async fn a_hub_out_of_reach_points_to_a_mirror() {
    let (hub, listener) = (hub(), TcpListener::bind("127.0.0.1:0").unwrap());
    let endpoint = format!("http://{}", listener.local_addr().unwrap());
    std::thread::spawn(move || listener.incoming().for_each(drop));
    let error = open(Some(REPO), &Options { endpoint, ..hub.options.clone() }).await.error();
    assert!(error.contains("set HF_ENDPOINT to a mirror"), "{error}");

    let error = open(Some(REPO), &Options { offline: true, ..hub.options.clone() }).await.error();
    assert!(error.contains("unset HF_HUB_OFFLINE"), "{error}");
    assert_eq!(hub.state().requests, [""; 0]);
}
