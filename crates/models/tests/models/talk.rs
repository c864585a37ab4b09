//! A conversation with a model that is resolved as a user's is.

use std::collections::BTreeMap;
use std::sync::Mutex;

use serde_json::{Value, json};
use talaria_models::{ModelSettings, ProviderRouting, Remote, Resolver, Target};
use talaria_net::{Http, Proxies};
use talaria_protocol::{
    Facts, JournalError, Memo, Message, Model, ModelChoice, ModelError, Progress, Reply, Request, ToolSchema,
};

pub struct Talk {
    pub remote: Remote,
    pub tools: Vec<ToolSchema>,
    pub messages: Vec<Message>,
    pub schema: Option<Value>,
    pub memo: Memo,
    pub progress: Mutex<Vec<Progress>>,
}

impl Talk {
    /// `settings` overrides `all`. They make a `model` section, which may also hold the `provider_routing`.
    pub async fn open(mut all: Value, settings: Value, variables: &[(&str, &str)]) -> Self {
        all.as_object_mut().unwrap().extend(settings.as_object().unwrap().clone());
        let routing: Option<ProviderRouting> =
            serde_json::from_value(all["provider_routing"].take()).unwrap();
        let settings: ModelSettings = serde_json::from_value(all).unwrap();
        let variables: BTreeMap<_, _> = variables.iter().copied().collect();
        let http = Http::new(Proxies::default());
        let resolver = Resolver {
            settings: &settings,
            providers: &BTreeMap::new(),
            routing: &routing.unwrap_or_default(),
            variable: &|name| variables.get(name).map(ToString::to_string),
            http: &http,
            facts: &NoFacts,
            local_only: false,
        };
        let Ok(Target::Remote(endpoint)) = resolver.resolve(&ModelChoice::default()).await else {
            panic!("{settings:?} names no remote model")
        };
        let tools = vec![ToolSchema {
            name: "read_file".into(),
            description: "Read a file.".into(),
            parameters: json!({ "type": "object", "properties": { "path": { "type": "string" } } }).into(),
        }];
        let (schema, memo, progress) = Default::default();
        let messages = vec![Message::user("When is tea?")];
        Self { remote: Remote { endpoint: *endpoint, http }, tools, messages, schema, memo, progress }
    }

    /// Adds the reply to the history, with a result for each of its calls.
    pub async fn step(&mut self) -> Result<Reply, ModelError> {
        let Self { tools, messages, schema, memo, progress, .. } = &*self;
        let request = Request { system: "Be brief.", tools, messages, schema: schema.as_ref(), memo };
        let reply = self.remote.reply(request, &|seen| progress.lock().unwrap().push(seen)).await?;
        self.messages.push(Message::Assistant(reply.clone()));
        self.messages.extend(reply.calls.iter().map(|call| result(&call.id, "四点")));
        Ok(reply)
    }

    /// The text, the thinking and the warnings that were shown since this was last asked.
    pub fn shown(&self) -> [String; 3] {
        let [mut text, mut thinking, mut warnings]: [String; 3] = Default::default();
        for seen in self.progress.lock().unwrap().drain(..) {
            match seen {
                Progress::Text(more) => text += &more,
                Progress::Thinking(more) => thinking += &more,
                Progress::Warning(more) => warnings += &more,
                Progress::Restart => (text, thinking) = Default::default(),
                Progress::Discarded(_) | Progress::Download { .. } => {}
            }
        }
        [text, thinking, warnings]
    }
}

pub fn result(call: &str, content: &str) -> Message {
    Message::Tool { call: call.into(), tool: "read_file".into(), content: content.into() }
}

#[track_caller]
pub fn has(text: impl ToString, words: &str) {
    assert!(text.to_string().contains(words), "no {words:?} in: {}", text.to_string());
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
