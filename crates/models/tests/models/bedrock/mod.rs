//! Bedrock Converse, against its stand-in on loopback and against botocore.

mod botocore;
mod failures;
mod keys;
mod requests;

use std::collections::BTreeMap;
use std::sync::Mutex;

use serde_json::{Value, json};
use talaria_models::{ModelSettings, Remote, Resolver, Target};
use talaria_net::{Http, Proxies};
use talaria_protocol::{
    Facts, JournalError, Memo, Message, Model, ModelChoice, ModelError, Progress, Reply, Request, ToolSchema,
};
use talaria_testkit::Server;

const CLAUDE: &str = "us.anthropic.claude-sonnet-4-5-20250929-v1:0";
const ID: (&str, &str) = ("AWS_ACCESS_KEY_ID", "AKIDMADEUP");
const SECRET: (&str, &str) = ("AWS_SECRET_ACCESS_KEY", "made/up+secret");
const TOKEN: (&str, &str) = ("AWS_SESSION_TOKEN", "made+up/session+token==");

/// A conversation with a model that is resolved as a user's is, from these variables alone.
struct Talk {
    remote: Remote,
    tools: Vec<ToolSchema>,
    messages: Vec<Message>,
    schema: Option<Value>,
    memo: Memo,
    progress: Mutex<Vec<Progress>>,
}

impl Talk {
    async fn new(server: &Server, settings: Value) -> Self {
        Self::with(server, settings, &[ID, SECRET]).await
    }

    async fn with(server: &Server, settings: Value, variables: &[(&str, &str)]) -> Self {
        let mut all = json!({ "provider": "bedrock", "default": CLAUDE, "base_url": server.origin });
        all.as_object_mut().unwrap().extend(settings.as_object().unwrap().clone());
        let settings: ModelSettings = serde_json::from_value(all).unwrap();
        let variables: BTreeMap<_, _> = variables.iter().copied().collect();
        let http = Http::new(Proxies::default());
        let resolver = Resolver {
            settings: &settings,
            providers: &BTreeMap::new(),
            routing: &Default::default(),
            variable: &|name| variables.get(name).map(ToString::to_string),
            http: &http,
            facts: &NoFacts,
            local_only: false,
        };
        let Ok(Target::Remote(endpoint)) = resolver.resolve(&ModelChoice::default()).await else {
            panic!("{settings:?} names no remote model")
        };
        let tool = ToolSchema {
            name: "read_file".into(),
            description: "Read a file.".into(),
            parameters: json!({ "type": "object", "properties": { "path": { "type": "string" } } }),
        };
        Self {
            remote: Remote { endpoint: *endpoint, http },
            tools: vec![tool],
            messages: vec![Message::user("When is tea?")],
            schema: None,
            memo: Memo::default(),
            progress: Mutex::default(),
        }
    }

    /// Adds the reply to the history, with a result for each of its calls.
    async fn step(&mut self) -> Result<Reply, ModelError> {
        let request = Request {
            system: "Be brief.",
            tools: &self.tools,
            messages: &self.messages,
            schema: self.schema.as_ref(),
            memo: &self.memo,
        };
        let reply = self.remote.reply(request, &|seen| self.progress.lock().unwrap().push(seen)).await?;
        self.messages.push(Message::Assistant(reply.clone()));
        self.messages.extend(reply.calls.iter().map(|call| result(&call.id, "四点")));
        Ok(reply)
    }

    fn warnings(&self) -> String {
        let progress = self.progress.lock().unwrap();
        let warning =
            |seen: &Progress| if let Progress::Warning(text) = seen { Some(text.clone()) } else { None };
        progress.iter().filter_map(warning).collect()
    }
}

fn result(call: &str, content: &str) -> Message {
    Message::Tool { call: call.into(), tool: "read_file".into(), content: content.into() }
}

#[track_caller]
fn has(text: &str, words: &str) {
    assert!(text.contains(words), "no {words:?} in: {text}");
}

struct NoFacts;

impl Facts for NoFacts {
    fn get(&self, _: &str) -> Result<Option<Value>, JournalError> {
        Ok(None)
    }

    fn all(&self, _: &str) -> Result<Vec<Value>, JournalError> {
        Ok(Vec::new())
    }

    fn swap(
        &self,
        _: &str,
        _: Option<&Value>,
        _: Option<&Value>,
        _: Option<&str>,
    ) -> Result<bool, JournalError> {
        Ok(true)
    }
}
