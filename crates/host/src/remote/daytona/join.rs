//! Joins this process's input and output to a shell in a sandbox.

use std::cell::RefCell;
use std::io::{self, ErrorKind};
use std::time::Duration;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use futures_util::StreamExt;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use talaria_net::{Method, Response, Url};
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use super::api::{Api, Sandbox, field, json_of};
use crate::terminal::{COLUMNS, ROWS};

const MAX_BREAKS: u32 = 5;
/// For the shell to end what it started, once its input has ended.
const LAST_WAIT: Duration = Duration::from_secs(10);

#[derive(Serialize, Deserialize)]
pub struct Order {
    pub sandbox: Sandbox,
    pub script: String,
    pub terminal: bool,
}

struct Toolbox<'a> {
    api: &'a Api,
    sandbox: Sandbox,
    token: RefCell<String>,
}

pub async fn join(api: &Api, Order { sandbox, script, terminal }: Order) -> io::Result<()> {
    let toolbox = Toolbox { token: api.token(&sandbox).await?.into(), api, sandbox };
    let mut start = json!({ "argv": ["sh", "-c", script], "stdin": "open", "keepLogs": "on_exit_ttl" });
    if terminal {
        start["kind"] = "pty".into();
        start["terminal"] = json!({ "cols": COLUMNS, "rows": ROWS });
    }
    let id = field(&json_of(toolbox.post(&["processes"], start).await?).await?, "id")?;
    let sending = async {
        let sent = toolbox.send_input(&id).await;
        // Whatever went wrong, the shell must hear that the agent has gone.
        if toolbox.post(&["processes", &id, "stdin"], json!({ "data": "", "eof": true })).await.is_ok() {
            tokio::time::sleep(LAST_WAIT).await;
        }
        sent
    };
    let receiving = async {
        let received = toolbox.pass_output(&id).await;
        if received.is_err() {
            let _ = toolbox.post(&["processes", &id, "stdin"], json!({ "data": "", "eof": true })).await;
        }
        received
    };
    tokio::select! { outcome = sending => outcome, outcome = receiving => outcome }
}

impl Toolbox<'_> {
    async fn send(&self, method: Method, url: Url, body: Option<&Value>) -> io::Result<Response> {
        let token = self.token.borrow().clone();
        match self.api.send(method.clone(), url.clone(), &token, body).await {
            // A token lasts an hour.
            Err(error) if error.kind() == ErrorKind::PermissionDenied => {
                let token = self.api.token(&self.sandbox).await?;
                self.token.replace(token.clone());
                self.api.send(method, url, &token, body).await
            }
            outcome => outcome,
        }
    }

    async fn post(&self, path: &[&str], body: Value) -> io::Result<Response> {
        self.send(Method::POST, self.sandbox.url(path)?, Some(&body)).await
    }

    async fn send_input(&self, id: &str) -> io::Result<()> {
        let (mut input, mut chunk) = (tokio::io::stdin(), vec![0; 256 << 10]);
        while let length @ 1.. = input.read(&mut chunk).await? {
            let body =
                json!({ "data": STANDARD.encode(&chunk[..length]), "encoding": "base64", "eof": false });
            self.post(&["processes", id, "stdin"], body).await?;
        }
        Ok(())
    }

    /// A stream that breaks is taken up again where it stopped.
    async fn pass_output(&self, id: &str) -> io::Result<()> {
        let (mut output, mut cursor, mut breaks) = (tokio::io::stdout(), None::<String>, 0);
        while breaks < MAX_BREAKS {
            let mut url = self.sandbox.url(&["processes", id, "logs"])?;
            let from = cursor.iter().map(|cursor| ("cursor", cursor.as_str()));
            url.query_pairs_mut()
                .extend_pairs([("encoding", "base64"), ("follow", "true")])
                .extend_pairs(from);
            let opened = tokio::time::Instant::now();
            let events = talaria_net::server_events(self.send(Method::GET, url, None).await?, usize::MAX);
            let mut events = std::pin::pin!(events);
            while let Some(Ok(event)) = events.next().await {
                let Ok(frame) = serde_json::from_str::<Value>(&event.data) else { break };
                match event.name.as_deref() {
                    Some("log") => {
                        let bytes = STANDARD.decode(field(&frame, "data")?).map_err(io::Error::other)?;
                        if ["stdout", "pty"].contains(&field(&frame, "channel")?.as_str()) {
                            output.write_all(&bytes).await?;
                            output.flush().await?;
                        }
                        (cursor, breaks) = (Some(field(&frame, "cursor")?), 0);
                    }
                    Some("eof") => return Ok(()),
                    // A warning says that output was dropped before it was read.
                    Some("error" | "warning") => return Err(io::Error::other(field(&frame, "message")?)),
                    _ => {}
                }
            }
            // A proxy may close a stream that has long been quiet, which is no fault.
            breaks += u32::from(opened.elapsed() < LAST_WAIT);
        }
        Err(io::Error::other("the stream of output keeps breaking; check the network"))
    }
}
