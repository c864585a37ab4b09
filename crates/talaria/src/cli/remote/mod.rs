//! `--remote URL`: a link whose other end is another machine's daemon.

mod bridge;

use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use serde_json::Value;
use talaria_net::{Http, Method, NetError, Response, Socket, Url, is_loopback, read_body};
use talaria_protocol::{Link, Seq, WIRE_VERSION, text};
use tokio::sync::mpsc;
use tokio::task::JoinHandle;

use super::output;
use crate::dotenv::Env;
use crate::models;

pub const KEY: &str = "TALARIA_REMOTE_KEY";
const PATIENCE: Duration = Duration::from_secs(30);

pub struct Remote {
    /// Ends with a slash.
    base: Url,
    key: String,
    http: Http,
    can_ask: bool,
}

struct Refusal {
    /// `None` if there was no answer.
    status: Option<u16>,
    cause: String,
}

impl Remote {
    pub fn new(url: &str, env: &Env, can_ask: bool) -> Result<Self> {
        let url = url.trim().trim_end_matches('/');
        let url = url.strip_suffix("/v1").unwrap_or(url);
        let url = url.strip_prefix("ws").map_or(url.to_owned(), |rest| format!("http{rest}"));
        let base = Url::parse(&url).ok().filter(|url| ["http", "https"].contains(&url.scheme()));
        let mut base =
            base.context("--remote takes a URL such as https://agent.example.org or http://127.0.0.1:8642")?;
        ensure!(
            base.username().is_empty() && base.password().is_none() && base.query().is_none(),
            "other users can read a command line, so the URL may hold no key; put that in {KEY}"
        );
        base.set_path(&format!("{}/", base.path().trim_end_matches('/')));
        let key = env.get(KEY).map(|key| key.trim().to_owned()).with_context(|| {
            format!("set {KEY}, in the environment or in .env, to a key that `talaria keys add NAME` has made there")
        })?;
        if base.scheme() == "http" && !is_loopback(&base) {
            output::warning(
                "over http:// the key and the chat are not encrypted; use https://, a VPN or an SSH tunnel",
            );
        }
        Ok(Self { base, key, http: models::http(env), can_ask })
    }

    pub fn address(&self) -> &str {
        self.base.as_str().trim_end_matches('/')
    }

    /// An empty `session` is the key's latest. With a `message` to come, no past is shown and no turn goes on.
    /// The task ends with the link, and says why if that was not asked for.
    pub async fn connect(
        self,
        session: Option<&str>,
        has_message: bool,
    ) -> Result<(Link, JoinHandle<Result<()>>)> {
        let session = match session {
            Some("") => Some(self.latest().await?),
            named => named.map(str::to_owned),
        };
        let after = (!has_message).then_some(0);
        let socket =
            self.dial(session.as_deref(), after, !has_message).await.map_err(|it| self.explain(it))?;
        let ((ops, to_send), (heard, events)) = (mpsc::unbounded_channel(), mpsc::unbounded_channel());
        Ok((Link { ops, events }, tokio::spawn(bridge::run(self, socket, to_send, heard))))
    }

    async fn dial(
        &self,
        session: Option<&str>,
        after: Option<Seq>,
        carry_on: bool,
    ) -> Result<Socket, Refusal> {
        let mut url = self.url("v1/socket");
        let _ = url.set_scheme(if self.base.scheme() == "https" { "wss" } else { "ws" });
        url.query_pairs_mut()
            .append_pair("version", &WIRE_VERSION.to_string())
            .append_pair("ask", &self.can_ask.to_string())
            .append_pair("carry_on", &carry_on.to_string())
            .extend_pairs(session.map(|session| ("session", session)))
            .extend_pairs(after.map(|after| ("after", after.to_string())));
        match self.http.socket_with(url, Some(&self.key)).await? {
            Ok(socket) => Ok(socket),
            Err(response) => Err(Refusal::read(response).await),
        }
    }

    async fn latest(&self) -> Result<String> {
        let mut url = self.url("api/sessions");
        url.set_query(Some("source=api_server&limit=1"));
        let listed = async {
            let request = self.http.private_request(Method::GET, url, is_loopback(&self.base))?;
            let response =
                request.bearer_auth(&self.key).timeout(PATIENCE).send().await.map_err(NetError::from)?;
            match response.status().is_success() {
                true => Ok(json_of(response).await),
                false => Err(Refusal::read(response).await),
            }
        };
        let listed = listed.await.map_err(|refusal| self.explain(refusal))?;
        let id =
            listed["data"][0]["id"].as_str().context("this key has no session there yet; leave out -c")?;
        Ok(id.to_owned())
    }

    fn url(&self, route: &str) -> Url {
        let mut url = self.base.clone();
        url.set_path(&format!("{}{route}", self.base.path()));
        url
    }

    fn explain(&self, Refusal { status, cause }: Refusal) -> anyhow::Error {
        let address = self.address();
        match status {
            None => anyhow!("cannot reach {address}: {cause}; check that its gateway runs, with the API on"),
            Some(401) => anyhow!("{address} refused {KEY}: {cause}"),
            Some(_) => anyhow!("{address} refused: {cause}"),
        }
    }
}

impl Refusal {
    async fn read(response: Response) -> Self {
        let status = response.status().as_u16();
        let said = json_of(response).await["error"]["message"].as_str().map(|it| text::preview(it, 500));
        let cause = said.unwrap_or_else(|| format!("HTTP {status}, and not from Talaria; check the URL"));
        Self { status: Some(status), cause }
    }
}

impl From<NetError> for Refusal {
    fn from(error: NetError) -> Self {
        Self { status: None, cause: error.to_string() }
    }
}

/// Null for anything else.
async fn json_of(response: Response) -> Value {
    let body = tokio::time::timeout(PATIENCE, read_body(response, 1_000_000)).await;
    body.ok().and_then(|body| serde_json::from_slice(&body.ok()?).ok()).unwrap_or_default()
}
