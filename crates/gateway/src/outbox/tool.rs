//! The `send_message` tool.

use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use ring::digest::{SHA256, digest};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};
use talaria_protocol::files::{Files, Kind};
use talaria_protocol::{
    Access, Action, Delivery, Destination, Effect, Letter, Output, Post, Tool, ToolCx, ToolError, ToolSchema,
    ToolSpec, Trust, parse_arguments, split_media, text,
};

use super::{MAX_FILES, Outbox};

const PATIENCE: Duration = Duration::from_secs(20);

pub type Opener = Arc<dyn Fn() -> Result<Arc<Outbox>, String> + Send + Sync>;

/// Send a message or files to a chat on a messaging platform, or list the known chats. Your own answer
/// reaches the user without it.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Arguments {
    #[serde(default)]
    action: Option<Verb>,
    /// `telegram` (its home channel), `telegram:CHAT`, `telegram:CHAT:THREAD`, `slack:#name`, or several with commas.
    target: Option<String>,
    /// Markdown. A line `MEDIA:<path>` attaches that file.
    message: Option<String>,
    /// Also during the owner's quiet hours. Only for what cannot wait.
    #[serde(default)]
    urgent: bool,
}

#[derive(Deserialize, JsonSchema, PartialEq)]
#[serde(rename_all = "snake_case")]
enum Verb {
    Send,
    List,
}

/// `outbox` is not called until the tool is.
pub fn send_message(outbox: Opener, files: Arc<dyn Files>) -> Arc<dyn Tool> {
    let schema = ToolSchema::of::<Arguments>("send_message");
    Arc::new(SendMessage {
        spec: ToolSpec { schema, toolset: "messaging".to_owned(), core: false },
        outbox,
        files,
    })
}

struct SendMessage {
    spec: ToolSpec,
    outbox: Opener,
    files: Arc<dyn Files>,
}

impl Tool for SendMessage {
    fn spec(&self) -> &ToolSpec {
        &self.spec
    }

    fn prepare(&self, arguments: Value, cx: &ToolCx) -> Result<Box<dyn Action>, ToolError> {
        let Arguments { action, target, message, urgent } = parse_arguments(arguments)?;
        let (outbox, audience) = ((self.outbox)().map_err(ToolError::new)?, &cx.asker.audience);
        let is_owner = audience.trust == Trust::Owner;
        if action == Some(Verb::List) {
            let refusal = || ToolError::new("only the owner may see the list of chats");
            return if is_owner { Ok(Box::new(List(outbox))) } else { Err(refusal()) };
        }
        let (target, message) =
            target.zip(message).ok_or_else(|| ToolError::new("give both `target` and `message`"))?;
        let to = outbox.resolve(&target, audience.chat.as_ref()).map_err(ToolError::new)?;
        let (text, named) = split_media(&message);
        if to.is_empty() || (text.trim().is_empty() && named.is_empty()) || named.len() > MAX_FILES {
            return Err(ToolError::new(format!(
                "name a chat, and give some text or up to {MAX_FILES} files"
            )));
        }
        let files = self.files.for_call(cx).unwrap_or_else(|| self.files.clone());
        let resolve = |path: &String| {
            files.resolve(&cx.state.cwd, Path::new(path)).map_err(|error| unsendable(path.as_ref(), error))
        };
        let paths = named.iter().map(resolve).collect::<Result<_, _>>()?;
        Ok(Box::new(Sending { outbox, to, text, urgent, files, paths }))
    }
}

fn unsendable(path: &Path, cause: impl std::fmt::Display) -> ToolError {
    ToolError::new(format!(
        "cannot attach {}: {cause}; nothing was sent",
        text::preview(&path.to_string_lossy(), 200)
    ))
}

struct List(Arc<Outbox>);

#[async_trait]
impl Action for List {
    fn effects(&self) -> Vec<Effect> {
        Vec::new()
    }

    fn summary(&self) -> String {
        "list".to_owned()
    }

    async fn run(&self, cx: &ToolCx) -> Result<Output, ToolError> {
        let (mut targets, routes) = (self.0.targets().map_err(ToolError::new)?, self.0.routes());
        let (known, mut room) = (targets.len(), cx.output_limit.saturating_sub(200));
        targets.retain(|target| {
            room.checked_sub(json!(target).to_string().len() + 1).map(|rest| room = rest).is_some()
        });
        let platforms: Vec<_> = routes.platforms.keys().collect();
        let content = json!({ "platforms": platforms, "targets": targets, "total": known });
        Ok(Output { content, detail: format!("{known} chats"), ..Output::default() })
    }
}

struct Sending {
    outbox: Arc<Outbox>,
    to: Vec<Destination>,
    text: String,
    urgent: bool,
    files: Arc<dyn Files>,
    paths: Vec<PathBuf>,
}

#[async_trait]
impl Action for Sending {
    fn effects(&self) -> Vec<Effect> {
        let reads = self.paths.iter().map(|path| Effect::Read { path: path.clone() });
        reads
            .chain(self.to.iter().map(|to| Effect::Deliver { to: to.address.to_string(), own: to.is_home }))
            .collect()
    }

    fn summary(&self) -> String {
        let to: Vec<_> = self.to.iter().map(|to| to.address.to_string()).collect();
        let files: String = self.paths.iter().map(|path| format!(" with {}", path.display())).collect();
        format!("to {}{files}: {}", to.join(", "), self.text)
    }

    async fn run(&self, cx: &ToolCx) -> Result<Output, ToolError> {
        let folder = tempfile::tempdir()
            .map_err(|error| ToolError::new(format!("cannot make a temporary folder: {error}")))?;
        let mut files = Vec::new();
        for (place, path) in self.paths.iter().enumerate() {
            files.push(self.fetch(path, folder.path().join(place.to_string()), cx).await?);
        }
        let mut posted = Vec::new();
        for to in &self.to {
            // The model is told of an unknown outcome after a crash, and may well call again.
            let paths = format!("{:?}", self.paths);
            let call = json!([cx.session, cx.asker.filed, cx.relayed, to.address, self.text, paths]);
            let key = format!(
                "tool:{}",
                BASE64_URL_SAFE_NO_PAD.encode(digest(&SHA256, call.to_string().as_bytes()))
            );
            let is_repeat = self.outbox.delivery(&key).map_err(ToolError::new)?.is_some();
            self.outbox.post(self.letter(&key, to, &files, cx)).await.map_err(ToolError::new)?;
            posted.push((key, to.address.to_string(), is_repeat));
        }
        let (mut lines, mut failed, deadline) = (Vec::new(), false, tokio::time::Instant::now() + PATIENCE);
        for (key, to, is_repeat) in posted {
            let patience = deadline.saturating_duration_since(tokio::time::Instant::now());
            let state = cx.stop.run_until_cancelled(self.outbox.deliver(&key, patience)).await;
            let state = state
                .transpose()
                .map_err(ToolError::new)?
                .unwrap_or(Delivery::Waiting { reason: String::new() });
            failed |= matches!(state, Delivery::Dropped { .. });
            lines.push(format!("{to}: {}", describe(state, is_repeat)));
        }
        Ok(Output {
            content: json!({ "success": !failed, "results": lines }),
            failed,
            detail: lines.join("\n"),
            ..Output::default()
        })
    }
}

impl Sending {
    fn letter(&self, key: &str, to: &Destination, files: &[PathBuf], cx: &ToolCx) -> Letter {
        let audience = &cx.asker.audience;
        let is_here = audience.chat.as_ref() == Some(&to.address);
        // Someone who is chatting is awake.
        let is_awake = is_here && audience.door == to.address.platform;
        let is_foreign = cx.asker.after_outside_text || audience.trust != Trust::Owner;
        Letter {
            key: key.to_owned(),
            to: to.address.clone(),
            text: self.text.clone(),
            files: files.to_vec(),
            from: "send_message".to_owned(),
            urgent: is_awake || (self.urgent && audience.trust == Trust::Owner),
            expires_at_ms: None,
            tell_session: !is_awake,
            outside: is_foreign.then(|| format!("a message from session {}", cx.session)),
        }
    }

    /// Copies a file from the machine that the tools work on.
    async fn fetch(&self, path: &Path, folder: PathBuf, cx: &ToolCx) -> Result<PathBuf, ToolError> {
        // A process's memory and environment are files too.
        if cx.bounds.paths.access(path) == Access::Hidden || path.starts_with("/proc") {
            return Err(unsendable(path, "it is hidden from tools, as it may hold secrets"));
        }
        let (files, outbox, source) = (self.files.clone(), self.outbox.clone(), path.to_owned());
        let platforms: Vec<_> = self.to.iter().map(|to| to.address.platform.clone()).collect();
        let copy = move || {
            let about = files.stat(&source)?;
            if about.kind != Kind::File {
                return Err(io::Error::other("it is not a file"));
            }
            platforms
                .iter()
                .try_for_each(|platform| outbox.check_size(platform, about.size))
                .map_err(io::Error::other)?;
            std::fs::create_dir(&folder)?;
            let copy = folder.join(source.file_name().unwrap_or_default());
            io::copy(&mut files.open(&source)?.take(about.size), &mut std::fs::File::create(&copy)?)?;
            Ok(copy)
        };
        let copied = tokio::task::spawn_blocking(copy).await.unwrap_or_else(|error| Err(error.into()));
        copied.map_err(|error| unsendable(path, error))
    }
}

fn describe(state: Delivery, is_repeat: bool) -> String {
    match state {
        Delivery::Sent { .. } if is_repeat => "it was sent earlier in this turn, and not again".to_owned(),
        Delivery::Sent { .. } => "sent".to_owned(),
        Delivery::Waiting { reason } => {
            let reason = if reason.is_empty() { "others are ahead of it" } else { &reason };
            format!("queued ({reason}); the gateway will deliver it, so do not send it again")
        }
        Delivery::Dropped { reason } => format!("not delivered: {reason}"),
    }
}
