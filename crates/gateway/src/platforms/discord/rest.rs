//! Discord's REST API. A call that its headers have said would be refused is not made, because
//! Discord bans an address that is refused too often.

use std::collections::HashMap;
use std::sync::{Mutex, MutexGuard, PoisonError};

use serde_json::Value;
use talaria_net::header::AUTHORIZATION;
use talaria_net::{Method, RequestBuilder, Url, multipart};
use tokio::time::Instant;

use crate::adapter::{Fault, FaultKind};
use crate::platforms::api::{self, Api, Reply, TRANSFER_TIMEOUT, Upload, text, with_json};

/// The route that stands for all.
const EVERY_ROUTE: &str = "";

pub struct Rest {
    pub api: Api,
    pub base: Url,
    pub token: String,
    /// The routes that are used up, and until when.
    spent: Mutex<HashMap<String, Instant>>,
}

pub struct Failure {
    /// Discord's number for the error, or 0.
    pub code: u64,
    pub fault: Fault,
}

impl From<Fault> for Failure {
    fn from(fault: Fault) -> Self {
        Self { code: 0, fault }
    }
}

impl From<Failure> for Fault {
    fn from(failure: Failure) -> Self {
        failure.fault
    }
}

impl Rest {
    pub fn new(api: Api, base: Url, token: String) -> Self {
        Self { api, base, token, spent: Mutex::default() }
    }

    pub async fn get(&self, path: &[&str], query: &[(&str, &str)]) -> Result<Value, Failure> {
        let mut url = api::under(&self.base, path);
        if !query.is_empty() {
            url.query_pairs_mut().extend_pairs(query);
        }
        self.exchange(route(&Method::GET, path), self.api.request(Method::GET, url)?).await
    }

    /// Waits out rate limits. `None` for what the bot may not see, or is gone.
    pub async fn look_up(&self, path: &[&str], query: &[(&str, &str)]) -> Result<Option<Value>, Fault> {
        api::patiently(|| async { Ok(self.get(path, query).await?) }).await
    }

    pub async fn call(
        &self,
        method: Method,
        path: &[&str],
        body: &Value,
        file: Option<&Upload>,
    ) -> Result<Value, Failure> {
        let route = route(&method, path);
        let request = self.api.request(method, api::under(&self.base, path))?;
        let Some(file) = file else { return self.exchange(route, with_json(request, body)).await };
        let form = multipart::Form::new().text("payload_json", body.to_string());
        let form = form.part("files[0]", file.clone().into_part());
        self.exchange(route, request.multipart(form).timeout(TRANSFER_TIMEOUT)).await
    }

    async fn exchange(&self, route: String, request: RequestBuilder) -> Result<Value, Failure> {
        let blocked =
            [route.as_str(), EVERY_ROUTE].iter().filter_map(|route| self.spent().get(*route).copied()).max();
        if let Some(until) = blocked {
            let wait = FaultKind::Limited(until.saturating_duration_since(Instant::now()));
            return Err(Fault::new(wait, "Discord's rate limit is reached").into());
        }
        let reply = self.api.call(request.header(AUTHORIZATION, format!("Bot {}", self.token))).await?;
        if reply.header("x-ratelimit-remaining") == Some("0") {
            let wait =
                api::wait(reply.header("x-ratelimit-reset-after").and_then(|after| after.parse().ok()));
            self.spent().insert(route.clone(), Instant::now() + wait);
        }
        if reply.status.is_success() {
            return Ok(reply.json);
        }
        let fault = self.explain(&reply);
        if let FaultKind::Limited(wait) = fault.kind {
            let route = if reply.json["global"] == true { EVERY_ROUTE.into() } else { route };
            self.spent().insert(route, Instant::now() + wait);
        }
        Err(Failure { code: reply.json["code"].as_u64().unwrap_or(0), fault })
    }

    fn explain(&self, reply: &Reply) -> Fault {
        let details = reply.json.get("errors").map(|errors| format!(" {errors}")).unwrap_or_default();
        let mut fault = self.api.refusal(reply, &format!("{}{details}", text(&reply.json["message"])));
        match (reply.status.as_u16(), reply.json["retry_after"].as_f64()) {
            (429, seconds @ Some(_)) => fault.kind = FaultKind::Limited(api::wait(seconds)),
            (401, _) => {
                fault.message += "; reset the token in the Developer Portal and set DISCORD_BOT_TOKEN"
            }
            (403, _) => {
                fault.message += "; let the bot view the channel, send messages and attach files there"
            }
            _ => {}
        }
        fault
    }

    fn spent(&self) -> MutexGuard<'_, HashMap<String, Instant>> {
        let mut spent = self.spent.lock().unwrap_or_else(PoisonError::into_inner);
        spent.retain(|_, until| *until > Instant::now());
        spent
    }
}

/// Limits count by the first id in a path, and by no later one.
fn route(method: &Method, path: &[&str]) -> String {
    let counts = |(at, segment): &(usize, &&str)| *at < 2 || segment.parse::<u64>().is_err();
    path.iter()
        .enumerate()
        .filter(counts)
        .fold(method.to_string(), |route, (_, segment)| route + "/" + segment)
}
