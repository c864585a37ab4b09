//! How a provider's refusal is judged: whether to try again, how long to wait, and the cure.
//!
//! The bodies are in the shapes and words that the named providers use.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use serde_json::{Value, json};
use talaria_models::{Endpoint, ModelSettings, Remote, Resolver, Target};
use talaria_net::Http;
use talaria_protocol::ModelErrorKind::{self, Images, Overflow, Permanent, Transient, Unusable};
use talaria_protocol::{Memo, Message, Model, ModelChoice, ModelError, Request};
use talaria_store::{Disk, Store};
use talaria_testkit::{Response, Server, event, fail, reply_json, say};

use crate::world::{World, has};

const KEY: &str = "sk-demo-0123456789";
const SOON: ModelErrorKind = Transient { wait: None };

/// A model whose server gives whatever response it is handed.
struct Judge {
    next: Arc<Mutex<Response>>,
    model: Remote,
}

impl Judge {
    async fn new() -> Self {
        let next = Arc::new(Mutex::new(say("hello")));
        let response = Arc::clone(&next);
        let server = Server::with(move |_| response.lock().unwrap().clone());
        let endpoint = resolve(&facts().1, &server.base_url()).await.unwrap();
        Self { next, model: Remote { endpoint, http: Http::default() } }
    }

    async fn error(&self, response: Response) -> ModelError {
        *self.next.lock().unwrap() = response;
        let (messages, memo) = ([Message::user("hi")], Memo::default());
        let request = Request { system: "", tools: &[], messages: &messages, schema: None, memo: &memo };
        self.model.reply(request, &|_| {}).await.unwrap_err()
    }

    async fn check(&self, kind: ModelErrorKind, cure: &str, responses: impl IntoIterator<Item = Response>) {
        for response in responses {
            let error = self.error(response).await;
            assert_eq!(error.kind, kind, "{error}");
            has(&error, &[cure]);
            assert!(!error.message.contains(KEY), "{error}");
        }
    }
}

fn facts() -> (tempfile::TempDir, Store) {
    let folder = tempfile::tempdir().unwrap();
    let store = Store::open(folder.path(), Disk::Local).unwrap();
    (folder, store)
}

/// With a name and a window given, this sends nothing.
async fn resolve(facts: &Store, address: &str) -> Result<Endpoint, ModelError> {
    let settings =
        json!({ "default": "big-1", "base_url": address, "key_env": "DEMO_KEY", "context_length": 9000 });
    let settings: ModelSettings = serde_json::from_value(settings).unwrap();
    let resolver = Resolver {
        settings: &settings,
        providers: &BTreeMap::new(),
        routing: &Default::default(),
        variable: &|name| (name == "DEMO_KEY").then(|| KEY.to_owned()),
        http: &Http::default(),
        facts,
        local_only: false,
    };
    match resolver.resolve(&ModelChoice::default()).await? {
        Target::Remote(endpoint) => Ok(*endpoint),
        _ => panic!("{address} gave no endpoint"),
    }
}

fn error(status: u16, error: Value) -> Response {
    reply_json(status, &json!({ "error": error }))
}

fn in_stream(error: Value) -> Response {
    Response::new(200, "text/event-stream", vec![event(json!({ "error": error }))])
}

#[tokio::test]
async fn what_can_succeed_later_is_transient() {
    let page = b"<html><head><title>502 Bad Gateway</title></head><body>nginx</body></html>".to_vec();
    let judge = Judge::new().await;
    judge
        .check(SOON, "502 Bad Gateway; try again later", [Response::new(502, "text/html", vec![page])])
        .await;
    let responses = [
        fail(408, "timeout"),
        fail(500, ""),
        fail(503, "Loading model"),
        error(529, json!({ "type": "overloaded_error", "message": "Overloaded" })),
        fail(429, "allowance used up"),
        fail(429, "Too many tokens: the input token count is over this minute's limit"),
        error(429, json!({ "status": "RESOURCE_EXHAUSTED", "message": "You exceeded your current quota" })),
        in_stream(json!({ "code": 502, "message": "Provider returned error" })),
        in_stream(json!({ "type": "rate_limit_error", "message": "Slow down" })),
        fail(400, "busy").header("x-should-retry", "true"),
    ];
    judge.check(SOON, "", responses).await;
}

#[tokio::test]
async fn the_wait_is_read_wherever_it_is_given() {
    let busy = |name, value| fail(429, "busy").header(name, value);
    let dated = |at| busy("retry-after", at).header("date", "Fri, 08 Jan 2027 10:00:00 GMT");
    let details = json!([{ "error": { "message": "quota", "details": [{}, { "retryDelay": "17s" }] } }]);
    let judge = Judge::new().await;
    for (response, milliseconds) in [
        (busy("Retry-After", "7"), Some(7000)),
        (busy("retry-after", "0.5"), Some(500)),
        (busy("retry-after-ms", "250").header("retry-after", "1"), Some(250)),
        (dated("Fri, 08 Jan 2027 10:01:30 GMT"), Some(90_000)),
        (dated("Fri, 08 Jan 2027 09:00:00 GMT"), Some(0)),
        (reply_json(429, &details), Some(17_000)),
        (fail(402, "too many requests in flight").header("retry-after", "2"), Some(2000)),
        (busy("retry-after", "1e18"), Some(7 * 24 * 3_600_000)),
        (busy("retry-after", "-1"), None),
        (busy("retry-after", "NaN"), None),
        (busy("retry-after", "soon"), None),
    ] {
        judge.check(Transient { wait: milliseconds.map(Duration::from_millis) }, "", [response]).await;
    }
}

#[tokio::test]
async fn a_retired_model_no_credit_and_a_bad_key_are_unusable() {
    let judge = Judge::new().await;
    let retired = [
        error(404, json!({ "code": "model_not_found", "message": "The model `big-1` does not exist" })),
        error(404, json!({ "type": "not_found_error", "message": "model: big-1" })),
        fail(404, "No endpoints found for big-1."),
        fail(410, "Gone"),
        fail(400, "big-1 is not a valid model ID"),
        fail(400, "Model Not Exist"),
        fail(400, "The model `big-1` has been decommissioned and is no longer available."),
        error(400, json!({ "code": "1211", "message": "模型不存在，请检查模型代码。" })),
    ];
    judge.check(Unusable, "`talaria doctor`", retired).await;
    let unpaid = [
        fail(402, "Insufficient Balance"),
        error(429, json!({ "code": "insufficient_quota", "message": "You exceeded your current quota" })),
        fail(400, "Your credit balance is too low to access the Anthropic API."),
        reply_json(
            403,
            &json!({ "code": "personal-team-blocked:spending-limit", "error": "Out of credits" }),
        ),
        error(429, json!({ "code": "1113", "message": "余额不足或无可用资源包,请充值。" })),
        in_stream(json!({ "code": 402, "message": "This request requires more credits" })),
    ];
    judge.check(Unusable, "add credit", unpaid).await;
    let refused = [
        fail(401, &format!("Incorrect API key provided: {KEY}")),
        fail(403, "Forbidden"),
        reply_json(
            400,
            &json!([{ "error": { "message": "API key not valid. Please pass a valid API key." } }]),
        ),
        in_stream(json!({ "type": "authentication_error", "message": "invalid x-api-key" })),
    ];
    judge.check(Unusable, "check the key in DEMO_KEY", refused).await;
}

#[tokio::test]
async fn a_fault_of_one_request_does_not_condemn_the_model() {
    let responses = [
        fail(400, "`top_p` is deprecated for this model."),
        fail(422, "Extra inputs are not permitted"),
        fail(500, "Unknown parameter: 'top_k'"),
        fail(403, "big-1 requires moderation. Your input was flagged"),
        fail(503, "draining").header("x-should-retry", "false"),
    ];
    let judge = Judge::new().await;
    judge.check(Permanent, "", responses).await;
    let blind = [
        fail(404, "No endpoints found that support image input"),
        fail(400, "messages[1]: unknown variant `image_url`, expected `text`"),
        fail(500, "image input is not supported - hint: you may need to provide the mmproj"),
    ];
    judge.check(Images { blind: true }, "auxiliary.vision", blind).await;
    let unfit = [fail(413, "image exceeds 5 MB maximum"), fail(400, "Could not process image")];
    judge.check(Images { blind: false }, "image", unfit).await;
    let caps = [
        "max_tokens: 90000 > 64000, which is the maximum allowed number of output tokens for big-1",
        "Range of max_tokens should be [1, 8192]",
        "This endpoint's maximum context length is 8192 tokens. However, you requested about 8100 tokens \
         (100 of text input, 8000 in the output).",
        "'max_tokens' or 'max_completion_tokens' is too large: 8000. This model's maximum context length is 4096 tokens",
    ];
    judge.check(Permanent, "model.max_tokens", caps.map(|words| fail(400, words))).await;
}

/// `{n}` stands for the window, and `{m}` for the size of the prompt.
const OVERFLOWS: &[&str] = &[
    "This model's maximum context length is {n} tokens. However, your messages resulted in {m} tokens.",
    "This model's maximum context length is {n} tokens. However, you requested {m} tokens (9 in the messages, 100 in the completion).",
    "prompt is too long: {m} tokens > {n} maximum",
    "input length and `max_tokens` exceed context limit: {m} + 100 > {n}, decrease input length or `max_tokens`",
    "The input token count ({m}) exceeds the maximum number of tokens allowed ({n}).",
    "This model's maximum prompt length is {n} but the request contains {m} tokens.",
    "request ({m} tokens) exceeds the available context size ({n} tokens), try increasing it",
    "The number of tokens to keep from the initial prompt is greater than the context length (n_keep: {m}>= n_ctx: {n}).",
    "The decoder prompt (length {m}) is longer than the maximum model length of {n}.",
    "Prompt contains {m} tokens, too large for model with {n} maximum context length",
    "Invalid request: Your request exceeded model token limit: {n}",
    "Range of input length should be [1, {n}]",
];

#[tokio::test]
async fn an_overflow_gives_its_window_whatever_the_numbers() {
    let (judge, mut random) = (Judge::new().await, fastrand::Rng::with_seed(11));
    for words in OVERFLOWS.iter().cycle().take(OVERFLOWS.len() * 10) {
        let window = random.u32(1000..1_000_000);
        let written = if random.bool() {
            window.to_string()
        } else {
            format!("{},{:03}", window / 1000, window % 1000)
        };
        let words =
            words.replace("{n}", &written).replace("{m}", &(window + random.u32(1..99_999)).to_string());
        let words = if random.bool() { words } else { words.to_uppercase() };
        let response = match random.u8(..3) {
            0 => fail(400, &words),
            1 => in_stream(json!({ "message": words })),
            _ => error(400, json!({ "message": "Provider returned error", "metadata": { "raw": words } })),
        };
        judge.check(Overflow { window: Some(window) }, "no longer fits", [response]).await;
    }
    let llama = json!({ "type": "exceed_context_size_error", "message": "too long", "n_prompt_tokens": 20000, "n_ctx": 16384 });
    judge.check(Overflow { window: Some(16384) }, "", [error(400, llama)]).await;
    let silent = [
        fail(400, "Your input exceeds the context window of this model."),
        fail(400, "Input is too long for requested model."),
        fail(400, "Please reduce the length of the messages or completion."),
        fail(400, "输入超过最大长度"),
        fail(400, "maximum context length is 99999999999 tokens"),
        fail(413, "Request Entity Too Large"),
    ];
    judge.check(Overflow { window: None }, "", silent).await;
}

fn jumble(random: &mut fastrand::Rng, pieces: &[&str], most: usize) -> String {
    (0..random.usize(..most)).map(|_| pieces[random.usize(..pieces.len())]).collect()
}

#[tokio::test]
async fn any_body_gives_one_short_line_without_the_key() {
    let mut pieces =
        vec![KEY, "\n", "\u{1b}[2J", "語", "İ", "\"", "{", "[", ",", "0", "4096", " > ", "model ", "big-1"];
    pieces.extend(["<title>", "</title>", "not found", "n_ctx:", " in the output", ". ", "; "]);
    pieces.extend(OVERFLOWS);
    let (judge, mut random) = (Judge::new().await, fastrand::Rng::with_seed(12));
    for _ in 0..500 {
        let (status, words) = (random.u16(400..600), jumble(&mut random, &pieces, 40));
        let response = match random.u8(..4) {
            0 => fail(status, &words),
            1 => reply_json(status, &json!([{ "error": words, "code": {}, "message": 7 }])),
            2 => Response::new(status, "text/plain", vec![words.into_bytes(), vec![0xff, 0xe8]]),
            _ => Response::new(status, "application/json", vec![b"[".repeat(5000), words.into_bytes()]),
        };
        let ModelError { message, kind } = judge.error(response).await;
        assert!(message.chars().count() < 800 && !message.contains(char::is_control), "{message:?}");
        assert!(!message.contains(KEY) && message.contains(&format!("HTTP {status}")), "{message}");
        assert!(!matches!(kind, Overflow { window: Some(..256) }), "{message}");
    }
}

#[tokio::test]
async fn completing_an_address_never_changes_its_host_or_shows_its_secrets() {
    let pieces = [
        "/",
        "/v1",
        "/anthropic",
        "/openai",
        "/deployments",
        "/messages",
        "/chat/completions",
        "/..",
        "/語",
        "/%",
    ];
    let ((_folder, facts), mut random) = (facts(), fastrand::Rng::with_seed(13));
    let origin = Server::script([]).origin;
    let host = origin.trim_start_matches("http://");
    for _ in 0..500 {
        let start = ["", "http://", " HTTP://", "http://me:hidden@"][random.usize(..4)];
        let end = ["", "/", "?key=hidden", "#part", " "][random.usize(..5)];
        let address = format!("{start}{host}{}{end}", jumble(&mut random, &pieces, 5));
        let endpoint = resolve(&facts, &address).await.unwrap();
        let place = endpoint.place();
        assert!(place == origin || place.starts_with(&format!("{origin}/")), "{address} became {place}");
        assert!(!place.contains("hidden") && !endpoint.identity().contains("hidden"), "{place}");
    }
}

#[test]
fn only_what_can_succeed_is_sent_again() {
    let world = World::new([fail(429, "busy").header("retry-after", "0.2"), say("hello")]);
    let ran = world.run(&["chat", "-q", "hi"]);
    has(ran.ok(), &["hello"]);
    has(ran.stderr, &["HTTP 429", "0.2 s"]);

    for refusal in [fail(401, "no"), fail(402, "no"), fail(404, "no"), fail(400, "no")] {
        let status = format!("HTTP {}", refusal.status);
        let world = World::new([refusal, say("hello")]);
        world.run(&["-z", "hi"]).fails_with(&[&status]);
        assert_eq!(world.model.requests().len(), 1, "{status}");
    }
}
