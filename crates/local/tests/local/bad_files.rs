//! Whatever is wrong with a model's files, the user is told the cause and the cure.

use std::fs;

use candle_core::DType;
use candle_core::quantized::GgmlDType;
use candle_core::quantized::gguf_file::Value as Meta;
use talaria_local::Options;

use crate::tiny::{self, Tiny, open_gguf};
use crate::{ask, converse, offline, open, open_path, user};

#[tokio::test]
async fn a_truncated_gguf_is_called_incomplete() {
    let (whole, mut random) = (tiny::gguf(), fastrand::Rng::with_seed(2));
    let lengths: Vec<_> =
        (0..20).flat_map(|_| [random.usize(..8000), random.usize(..whole.len() - 32)]).collect();
    for length in lengths {
        let error = open_gguf(&whole[..length], &offline()).await.error();
        assert!(error.contains("damaged or incomplete, so fetch it again"), "{length}: {error}");
    }
}

#[tokio::test]
async fn a_garbled_header_never_causes_a_panic() {
    let (whole, mut random) = (tiny::gguf(), fastrand::Rng::with_seed(3));
    let options = Options { max_tokens: Some(1), ..offline() };
    for _ in 0..100 {
        let mut garbled = whole.clone();
        // The sizes are at the start of the header, and the list of tensors at its end.
        let at = if random.bool() { random.usize(..600) } else { random.usize(..7000) };
        garbled[at] = random.u8(..);
        let outcome = match open_gguf(&garbled, &options).await.model {
            Ok(model) => converse(model.as_ref(), &[user("Hello")], None).await.map(drop),
            Err(error) => Err(error),
        };
        assert!(
            !outcome.as_ref().is_err_and(|error| error.message.contains("a library stopped")),
            "byte {at}: {outcome:?}"
        );
    }
}

#[tokio::test]
async fn a_gguf_beyond_the_engine_says_what_it_needs() {
    let tiny = Tiny::new("qwen3");
    let text = |text: &str| Meta::String(text.to_owned());
    for (key, value, expected) in [
        ("general.architecture", text("mamba"), "`mamba` architecture"),
        ("qwen3.rope.scaling.type", text("yarn"), "`yarn` RoPE scaling"),
        ("split.count", Meta::U16(2), "llama-gguf-split --merge"),
        ("tokenizer.ggml.model", text("llama"), "put the original model's tokenizer.json in"),
        ("tokenizer.chat_template", Meta::Bool(false), "no chat template"),
        ("tokenizer.chat_template", text("{% if"), "the chat template of"),
        ("qwen3.attention.head_count_kv", Meta::U32(0), "its sizes are impossible"),
    ] {
        let error = open_gguf(&tiny.gguf(GgmlDType::F32, &[(key, value)]), &offline()).await.error();
        assert!(error.contains(expected), "{error}");
    }
}

#[tokio::test]
async fn a_tokenizer_beside_a_gguf_stands_in_for_an_unknown_one() {
    let (tiny, folder) = (Tiny::new("qwen3"), tempfile::tempdir().unwrap());
    let unknown = [("tokenizer.ggml.pre", Meta::String("novel".to_owned()))];
    fs::write(folder.path().join("tiny.gguf"), tiny.gguf(GgmlDType::F16, &unknown)).unwrap();
    fs::write(folder.path().join("tokenizer.json"), tiny.tokenizer().to_string()).unwrap();
    let beside = open_path(folder.path(), &offline()).await.model.unwrap();
    let inside = open_gguf(&tiny::gguf(), &offline()).await.model.unwrap();
    assert_eq!(ask(beside.as_ref(), "to 12").await.text, ask(inside.as_ref(), "to 12").await.text);
}

#[tokio::test]
async fn a_broken_folder_says_which_part_is_broken() {
    let folder = tempfile::tempdir().unwrap();
    Tiny::new("qwen2").write_folder(folder.path(), DType::BF16);
    let check = async |name: &str, change: &dyn Fn(&[u8]) -> Option<Vec<u8>>, expected: &str| {
        let path = folder.path().join(name);
        let sound = fs::read(&path).unwrap();
        change(&sound).map_or_else(|| fs::remove_file(&path), |broken| fs::write(&path, broken)).unwrap();
        let error = open_path(folder.path(), &offline()).await.error();
        assert!(error.contains(expected), "{error}");
        fs::write(&path, sound).unwrap();
    };
    let halve = |bytes: &[u8]| Some(bytes[..bytes.len() / 2].to_vec());
    let replace = |old: &'static str, new: &'static str| {
        move |bytes: &[u8]| Some(str::from_utf8(bytes).unwrap().replace(old, new).into_bytes())
    };
    check("model-00002-of-00002.safetensors", &|_| None, "it has 1 of 2 shards").await;
    check("model-00002-of-00002.safetensors", &halve, "not valid safetensors").await;
    check("tokenizer.json", &|_| None, "tokenizer.json is missing").await;
    check("tokenizer.json", &halve, "tokenizer.json is not valid").await;
    check("tokenizer.json", &replace(r#""a":97"#, r#""a":4000000000"#), "more tokens than the weights").await;
    check("config.json", &replace("qwen2", "gemma"), "`gemma` architecture").await;
    check("config.json", &replace(":512", ":500"), "where config.json implies").await;
    check("config.json", &replace(r#"layers":2"#, r#"layers":3"#), "no weights for `blk.2").await;
}

#[tokio::test]
async fn a_name_that_means_nothing_shows_the_forms() {
    for spec in ["", "qwen", "models/missing.gguf", "../no/where", "a/b/c", "a/b:", "a b/c", "a/.."] {
        let error = open(Some(spec), &offline()).await.error();
        assert!(error.contains("write local:OWNER/REPO"), "{spec}: {error}");
    }
}
