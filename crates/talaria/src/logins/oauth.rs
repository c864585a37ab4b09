//! One request to a login server, and the ways that it can fail.

use std::time::Duration;

use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use talaria_net::header::{ACCEPT, CONTENT_TYPE};
use talaria_net::{Http, Method, Url, is_loopback, read_body};
use talaria_protocol::text;

use super::store::{Login, now};

const PATIENCE: Duration = Duration::from_secs(30);
/// How many seconds before its end a token is renewed, unless that is over half of its life.
const MARGIN: u32 = 120;

pub(super) enum Failure {
    /// One of OAuth's error codes.
    Refused {
        code: String,
        description: Option<String>,
        interval: Option<u64>,
    },
    /// The server is away or busy.
    Passing(String),
    Lasting(String),
}

impl std::fmt::Display for Failure {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Refused { code, description: Some(description), .. } => {
                write!(out, "the login server answered `{code}` ({description})")
            }
            Self::Refused { code, .. } => write!(out, "the login server answered `{code}`"),
            Self::Passing(cause) | Self::Lasting(cause) => out.write_str(cause),
        }
    }
}

#[derive(Deserialize)]
pub(super) struct Grant {
    access_token: String,
    refresh_token: Option<String>,
    expires_in: Option<u32>,
}

impl Grant {
    pub fn into_login(self, server: &str, client_id: &str) -> Login {
        let after = |seconds: u32| now() + i64::from(seconds);
        Login {
            server: server.to_owned(),
            client_id: client_id.to_owned(),
            access_token: self.access_token,
            refresh_token: self.refresh_token,
            expires_at: self.expires_in.map(after),
            renew_at: self.expires_in.map(|life| after(life - MARGIN.min(life / 2))),
        }
    }
}

pub(super) async fn post<T: DeserializeOwned>(
    http: &Http,
    server: &str,
    path: &str,
    form: &[(&str, &str)],
) -> Result<T, Failure> {
    let url = Url::parse(&format!("{}{path}", server.trim_end_matches('/')))
        .ok()
        .filter(|url| url.scheme() == "https" || url.scheme() == "http" && is_loopback(url))
        .ok_or_else(|| Failure::Lasting(format!("the login server `{server}` is not an https address")))?;
    // A form is encoded as a query is.
    let mut encoded = url.clone();
    encoded.query_pairs_mut().clear().extend_pairs(form);
    let direct = is_loopback(&url);
    let exchange = async {
        let request = http
            .private_request(Method::POST, url, direct)?
            .timeout(PATIENCE)
            .header(ACCEPT, "application/json")
            .header(CONTENT_TYPE, "application/x-www-form-urlencoded")
            .body(encoded.query().unwrap_or_default().to_owned());
        let response = request.send().await?;
        Ok((response.status(), read_body(response, 100_000).await?))
    };
    let (status, body) = exchange.await.map_err(|error: talaria_net::NetError| {
        let cause = format!("cannot reach {server}: {error}");
        if error.transient { Failure::Passing(cause) } else { Failure::Lasting(cause) }
    })?;
    let answer: Value = serde_json::from_slice(&body).unwrap_or_default();
    let cause = format!("{server} answered HTTP {}", status.as_u16());
    // GitHub sends its errors under HTTP 200.
    match answer["error"].as_str() {
        _ if status.is_server_error() || status.as_u16() == 429 => Err(Failure::Passing(cause)),
        Some(code) => Err(Failure::Refused {
            code: text::preview(code, 100),
            description: answer["error_description"].as_str().map(|said| text::preview(said, 300)),
            interval: answer["interval"].as_u64(),
        }),
        None => serde_json::from_value(answer)
            .ok()
            .filter(|_| status.is_success())
            .ok_or_else(|| Failure::Lasting(format!("{cause}, and not as a login server does"))),
    }
}
