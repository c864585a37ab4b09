//! `web_extract` and `http_request`, against servers that each test starts on loopback.

mod bounds;
mod documents;
mod limits;
mod paging;
mod requests;

use std::io::Write;
use std::sync::{Arc, Mutex};

use serde_json::{Value, json};
use talaria_net::{Http, Proxies};
use talaria_protocol::{Action, Output, Tool, ToolCx, ToolError};
use talaria_testkit::{Received, Response, Server};
use talaria_tools::web::{Settings, tools};

struct Web {
    cx: ToolCx,
    tools: Vec<Arc<dyn Tool>>,
    _folder: tempfile::TempDir,
}

struct Site {
    origin: String,
    received: Arc<Mutex<Vec<Received>>>,
}

impl Web {
    fn new() -> Self {
        // An unoptimised build on a busy machine is slow.
        Self::with(json!({ "timeout": 200 }), Proxies::default())
    }

    fn with(settings: Value, proxies: Proxies) -> Self {
        let folder = tempfile::tempdir().expect("a temporary folder");
        let settings: Settings = serde_json::from_value(settings).expect("valid settings");
        let program = std::env::current_exe().expect("the test binary");
        Self {
            cx: ToolCx::new("one".into(), folder.path().into(), folder.path().join("spill"), 50_000),
            tools: tools(Http::new(proxies), program, settings, None),
            _folder: folder,
        }
    }

    fn prepare(&self, name: &str, arguments: Value) -> Result<Box<dyn Action>, ToolError> {
        let tool = self.tools.iter().find(|tool| tool.spec().schema.name == name).expect("a known tool");
        tool.prepare(arguments, &self.cx)
    }

    /// Every call is held to the output limit. Whatever the far side does, it gives an `Output`.
    async fn call(&self, name: &str, arguments: Value) -> Output {
        let action = self.prepare(name, arguments).expect("valid arguments");
        let output = action.run(&self.cx).await.expect("an output");
        assert!(
            output.content.to_string().len() <= self.cx.output_limit,
            "over the limit: {}",
            output.content
        );
        output
    }

    async fn extract(&self, url: &str) -> Value {
        let output = self.call("web_extract", json!({ "urls": [url] })).await;
        let result = output.content["results"][0].clone();
        assert_eq!(output.failed, !result["error"].is_null());
        result
    }

    async fn request(&self, arguments: Value) -> Value {
        self.call("http_request", arguments).await.content
    }

    /// What `web_extract` makes of a server that gives `response`.
    async fn read(&self, response: Response) -> Value {
        self.extract(&Site::new(move |_| response.clone()).url("/news/today.html")).await
    }

    #[track_caller]
    fn refuses(&self, name: &str, arguments: Value, words: &str) {
        has(self.prepare(name, arguments).err().expect("a refusal"), words);
    }
}

impl Site {
    fn new(respond: impl Fn(&Received) -> Response + Send + Sync + 'static) -> Self {
        let received = Arc::<Mutex<Vec<Received>>>::default();
        let log = received.clone();
        let server = Server::with(move |request| {
            log.lock().expect("no panic").push(request.clone());
            respond(request)
        });
        Self { origin: server.origin, received }
    }

    fn url(&self, path: &str) -> String {
        format!("{}{path}", self.origin)
    }

    fn port(&self) -> u16 {
        self.origin.rsplit(':').next().and_then(|port| port.parse().ok()).expect("a port")
    }

    fn received(&self) -> Vec<Received> {
        self.received.lock().expect("no panic").clone()
    }
}

fn serve(content_type: &str, body: impl AsRef<[u8]>) -> Response {
    Response::new(200, content_type, vec![body.as_ref().to_vec()])
}

fn plain(status: u16, body: &str) -> Response {
    Response::new(status, "text/plain", vec![body.into()])
}

fn redirect(status: u16, target: &str) -> Response {
    plain(status, "").header("location", target)
}

fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(bytes).and_then(|()| encoder.finish()).expect("room in memory")
}

#[track_caller]
fn has(text: impl ToString, words: &str) {
    let text = text.to_string();
    assert!(text.contains(words), "no {words:?} in:\n{text}");
}
