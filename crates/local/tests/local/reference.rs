//! Every architecture and format must tokenise and predict as llama.cpp does.

use std::fs;
use std::net::TcpListener;
use std::path::Path;
use std::process::Stdio;
use std::time::Duration;

use candle_core::DType;
use candle_core::quantized::GgmlDType;
use serde_json::{Value, json};
use talaria_net::{Http, Method, read_body};
use talaria_protocol::Model;
use talaria_testkit::counterpart;
use tokio::process::{Child, Command};

use crate::tiny::{Tiny, rendered};
use crate::{ask, offline, open_path};

pub struct LlamaServer {
    process: Child,
    port: u16,
}

/// What llama.cpp wrote, up to the first choice so close that rounding could decide it.
pub struct Expected {
    prompt_tokens: u64,
    pub text: String,
}

impl LlamaServer {
    pub fn start(model: &Path) -> Self {
        let port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
        let mut command = Command::new(counterpart("llama/bin/llama-server"));
        command.arg("--model").arg(model).args(["--host", "127.0.0.1", "--port", &port.to_string()]);
        command.args([
            "--ctx-size",
            "1024",
            "--parallel",
            "1",
            "--threads",
            "1",
            "--chat-template",
            "chatml",
        ]);
        Self {
            process: command.stdout(Stdio::null()).stderr(Stdio::null()).kill_on_drop(true).spawn().unwrap(),
            port,
        }
    }

    pub async fn complete(&mut self, prompt: &str, margin: f64) -> Expected {
        let body = json!({ "prompt": prompt, "n_predict": 12, "temperature": 0, "n_probs": 2, "cache_prompt": false });
        let response = loop {
            let url = format!("http://127.0.0.1:{}/completion", self.port).parse().unwrap();
            match Http::default().request(Method::POST, url).unwrap().body(body.to_string()).send().await {
                Ok(response) if response.status() != 503 => break response,
                _ => assert_eq!(self.process.try_wait().unwrap(), None, "llama-server ended"),
            }
            tokio::time::sleep(Duration::from_millis(50)).await;
        };
        let answer: Value = serde_json::from_slice(&read_body(response, 1 << 20).await.unwrap()).unwrap();
        let steps = answer["completion_probabilities"].as_array().unwrap_or_else(|| panic!("{answer}"));
        let likelihood = |step: &Value, rank: usize| step["top_logprobs"][rank]["logprob"].as_f64().unwrap();
        let clear = steps.iter().take_while(|step| likelihood(step, 0) - likelihood(step, 1) > margin);
        Expected {
            prompt_tokens: answer["tokens_evaluated"].as_u64().unwrap(),
            text: clear.map(|step| step["token"].as_str().unwrap()).collect(),
        }
    }
}

impl Expected {
    pub async fn check(&self, model: &dyn Model, question: &str) {
        let reply = ask(model, question).await;
        assert_eq!(reply.usage.input_tokens, self.prompt_tokens, "{}: {question:?}", reply.model);
        assert!(
            reply.text.starts_with(&self.text),
            "{} wrote {:?}, llama.cpp {:?}",
            reply.model,
            reply.text,
            self.text
        );
    }
}

/// Compares `gguf` and `others`, which hold the same weights, with llama.cpp's run of `gguf`.
async fn compare(gguf: &Path, others: &[&Path], margin: f64) {
    let mut server = LlamaServer::start(gguf);
    let mut models = Vec::new();
    for path in [&[gguf], others].concat() {
        models.push(open_path(path, &offline()).await.model.unwrap());
    }
    // The first spans several batches; the second cuts the cache back.
    let long = "the 12 cats of 1212 ".repeat(16);
    let questions = [
        &long,
        &long[..150],
        "f(x) IT'S 312\n\n  to  go",
        "你好，世界 🌍",
        "a",
        "Why?",
        "one two three",
        "-> [ok]",
    ];
    let mut compared = 0;
    for question in questions {
        let expected = server.complete(&rendered(question), margin).await;
        for model in &models {
            expected.check(model.as_ref(), question).await;
        }
        compared += expected.text.len();
    }
    assert!(compared >= 12, "only {compared} tokens of {} were clear enough to compare", gguf.display());
}

async fn compare_formats(architecture: &'static str, dtype: DType) {
    let (tiny, folder) = (Tiny::new(architecture), tempfile::tempdir().unwrap());
    let gguf = folder.path().join("tiny.gguf");
    fs::write(&gguf, tiny.gguf(GgmlDType::F32, &[])).unwrap();
    tiny.write_folder(folder.path(), dtype);
    compare(&gguf, &[folder.path()], 0.05).await;
}

#[tokio::test]
async fn llama_with_scaled_positions_agrees_with_llama_cpp() {
    compare_formats("llama", DType::F32).await;
}

#[tokio::test]
async fn qwen2_agrees_with_llama_cpp() {
    compare_formats("qwen2", DType::F16).await;
}

#[tokio::test]
async fn qwen3_agrees_with_llama_cpp() {
    compare_formats("qwen3", DType::BF16).await;
}

#[tokio::test]
async fn quantised_weights_agree_with_llama_cpp() {
    let (tiny, folder) = (Tiny::new("qwen3"), tempfile::tempdir().unwrap());
    for dtype in [GgmlDType::Q4K, GgmlDType::Q5_0, GgmlDType::Q6K, GgmlDType::Q8_0] {
        let gguf = folder.path().join(format!("{dtype:?}.gguf"));
        fs::write(&gguf, tiny.gguf(dtype, &[])).unwrap();
        compare(&gguf, &[], 0.3).await;
    }
}
