//! Seeded properties of the three stream decoders.

use std::sync::mpsc;

use fastrand::Rng;
use serde_json::{Value, json};
use talaria_protocol::{Memo, Message, ModelError, ModelErrorKind, Reply, Usage};
use talaria_testkit::{Block, Format, Response, Server, Stop, fragments, mutations};

use super::{Talk, events};

const WORDS: [&str; 7] =
    ["tea", "雨の日 🌧", "a\n\ndata: [DONE]\n\n", "\"}]\\", "x <think>", "b\r\n", "event: error"];

/// A model whose next reply the test hands to its server.
struct Puppet {
    talk: Talk,
    replies: mpsc::Sender<Response>,
}

impl Puppet {
    async fn new(format: Format) -> Self {
        let (replies, next) = mpsc::channel();
        let next = std::sync::Mutex::new(next);
        let server = Server::with(move |_| next.lock().unwrap().recv().unwrap());
        Self { talk: Talk::speaking(format, &server, json!({})).await, replies }
    }

    async fn says(&mut self, response: Response) -> Result<Reply, ModelError> {
        (self.talk.messages, self.talk.memo) = (vec![Message::user("Hi")], Memo::default());
        self.replies.send(response).unwrap();
        self.talk.step().await
    }
}

fn blocks(random: &mut Rng) -> Vec<Block<'static>> {
    let block = |id| {
        let word = random.choice(WORDS).unwrap();
        match random.u8(..4) {
            0 => Block::Text(word),
            1 => Block::Thought(word, "c2ln"),
            2 => Block::Redacted(&["c2VhbGVk"]),
            _ => Block::Call(id, "read_file", json!({ "path": word, "n": [{}] })),
        }
    };
    let mut blocks = ["a", "b", "c", "d", "e"].map(block).to_vec();
    blocks.truncate(random.usize(1..=5));
    blocks
}

/// Texts are cut at any character, and the stream at any byte.
fn chopped(format: Format, blocks: &[Block<'_>], random: &mut Rng) -> Response {
    let mut response = format.reply_cut(blocks, Stop::Finished, &mut |text| {
        text.chars().collect::<Vec<_>>().chunks(random.usize(1..9)).map(String::from_iter).collect()
    });
    let line_end = random.choice(["\n", "\r\n"]).unwrap();
    let stream = String::from_utf8(response.pieces.join(&b": ping\n\n"[..])).unwrap().replace('\n', line_end);
    response.pieces = stream.as_bytes().chunks(random.usize(7..300)).map(<[u8]>::to_vec).collect();
    response
}

#[tokio::test]
async fn a_reply_is_the_same_however_it_is_cut() {
    let mut random = Rng::with_seed(1);
    for format in Format::ALL {
        let mut puppet = Puppet::new(format).await;
        for _ in 0..60 {
            let blocks = blocks(&mut random);
            let (mut texts, mut thoughts, mut calls) = (Vec::new(), Vec::new(), Vec::new());
            for block in &blocks {
                match block {
                    Block::Text(text) => texts.push(*text),
                    Block::Thought(text, _) => thoughts.push(*text),
                    Block::Redacted(_) => {}
                    Block::Call(id, _, arguments) => calls.push((id.to_string(), arguments.to_string())),
                }
            }
            let gap = if format == Format::Responses { "\n\n" } else { "" };
            let reply = puppet.says(chopped(format, &blocks, &mut random)).await.unwrap();
            let expected = [texts.join(gap), thoughts.join(gap), String::new()];
            assert_eq!(puppet.talk.shown(), expected, "{format:?}");
            assert_eq!([&reply.text, &reply.reasoning], [&expected[0], &expected[1]]);
            assert_eq!(
                reply.calls.iter().map(|call| (call.id.clone(), call.arguments.clone())).collect::<Vec<_>>(),
                calls
            );
            assert_eq!(
                reply.usage,
                Usage { input_tokens: 100, cached_tokens: 40, cache_write_tokens: 0, output_tokens: 10 }
            );
            assert_eq!(puppet.says(format.reply(&blocks, Stop::Finished)).await.unwrap(), reply);
            puppet.talk.shown();
        }
    }
}

#[tokio::test]
async fn a_stream_that_breaks_anywhere_gives_the_whole_reply_or_a_transient_error() {
    let mut random = Rng::with_seed(2);
    for format in Format::ALL {
        let (mut puppet, mut broken) = (Puppet::new(format).await, 0);
        for _ in 0..100 {
            let mut response = format.reply(&blocks(&mut random), Stop::Finished);
            let whole = puppet.says(response.clone()).await.unwrap();
            let stream = response.pieces.concat();
            response.pieces = vec![stream[..random.usize(..stream.len())].to_vec()];
            match puppet.says(response).await {
                Ok(reply) => assert_eq!(Reply { usage: whole.usage, estimated: false, ..reply }, whole),
                Err(error) => {
                    assert_eq!(error.kind, ModelErrorKind::Transient { wait: None }, "{error}");
                    broken += 1;
                }
            }
        }
        assert!(broken > 50, "{format:?}: {broken}");
    }
}

fn damage(value: &mut Value, random: &mut Rng) {
    let junk =
        [json!(null), json!(-1), json!(u64::MAX), json!("語"), json!([]), json!([1]), json!({}), json!(true)];
    match value {
        _ if random.u8(..30) == 0 => *value = random.choice(junk).unwrap(),
        Value::Object(fields) => fields.values_mut().for_each(|field| damage(field, random)),
        Value::Array(members) => members.iter_mut().for_each(|member| damage(member, random)),
        _ => {}
    }
}

#[tokio::test]
async fn damaged_events_never_panic_and_what_is_shown_is_the_reply() {
    let mut random = Rng::with_seed(3);
    for format in Format::ALL {
        let (mut puppet, mut survived) = (Puppet::new(format).await, 0);
        for _ in 0..200 {
            let stream =
                String::from_utf8(format.reply(&blocks(&mut random), Stop::Finished).pieces.concat())
                    .unwrap();
            let parse = |line: &str| serde_json::from_str(line.strip_prefix("data: ")?).ok();
            let mut script: Vec<Value> = stream.lines().filter_map(parse).collect();
            script.iter_mut().for_each(|event| damage(event, &mut random));
            let count = script.len();
            script.swap(random.usize(..count), random.usize(..count));
            let outcome = puppet.says(events(format, &script)).await;
            let [shown, ..] = puppet.talk.shown();
            if let Ok(reply) = outcome {
                assert_eq!(shown, reply.text, "{script:?}");
                survived += 1;
            }
        }
        assert!(survived > 100, "{format:?}: {survived}");
    }
}

/// What the model said, and what was shown of it. Ids that are missing are made up, and so left out.
async fn heard(puppet: &mut Puppet, response: Response) -> Option<(String, String, Vec<String>)> {
    let outcome = puppet.says(response).await;
    let ([shown, ..], reply) = (puppet.talk.shown(), outcome.ok()?);
    assert_eq!(shown, reply.text);
    Some((reply.text, reply.reasoning, reply.calls.into_iter().map(|call| call.arguments).collect()))
}

#[tokio::test]
async fn fuzzed_event_streams_read_alike_however_they_are_cut() {
    let call = Block::Call("a", "read_file", json!({ "path": "茶" }));
    let blocks = [Block::Thought("想", "c2ln"), Block::Text("雨 🌧"), call];
    for format in Format::ALL {
        let mut puppet = Puppet::new(format).await;
        let sample = String::from_utf8(format.reply(&blocks, Stop::Finished).pieces.concat()).unwrap();
        for text in mutations(&[sample]).fewer() {
            let cut = |size| {
                Response::new(200, "text/event-stream", text.as_bytes().chunks(size).map(Vec::from).collect())
            };
            assert_eq!(heard(&mut puppet, cut(61)).await, heard(&mut puppet, cut(usize::MAX)).await);
        }
    }
}

#[tokio::test]
async fn fuzzed_think_tags_read_alike_however_they_are_cut() {
    let samples =
        ["\n<think>想 a<b </thin</think>\r\n\n答 <think>", "<thinking>a</thinking> <thought>b</thought>c"];
    let mut puppet = Puppet::new(Format::Chat).await;
    let saying = |parts: &[&str]| {
        let deltas: Vec<_> = parts.iter().map(|part| json!({ "content": part })).collect();
        talaria_testkit::stream(&deltas, "stop")
    };
    for text in mutations(&samples).fewer() {
        let whole = heard(&mut puppet, saying(&[text.as_str()])).await;
        assert_eq!(heard(&mut puppet, saying(&fragments(&text))).await, whole);
    }
}
