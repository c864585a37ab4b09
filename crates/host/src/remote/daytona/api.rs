//! Requests to Daytona, with errors that name the cause and the cure.

use std::io::{self, ErrorKind};
use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use talaria_net::{Http, Method, Proxies, RequestBuilder, Response, Url};
use talaria_protocol::text;

const USUAL_URL: &str = "https://api.daytona.com";
const MAX_BODY: usize = 1 << 20;
const TIMEOUT: Duration = Duration::from_secs(60);
const RETRIES: u32 = 3;

pub struct Api {
    http: Http,
    base: String,
    key: String,
}

#[derive(Serialize, Deserialize)]
pub struct Sandbox {
    pub id: String,
    pub toolbox_proxy_url: String,
}

impl Api {
    pub fn from_environment() -> io::Result<Self> {
        let variable = |name: &str| {
            let value = std::env::var(name).or_else(|_| std::env::var(name.to_lowercase())).ok()?;
            Some(value.trim().to_owned()).filter(|value| !value.is_empty())
        };
        let key = variable("DAYTONA_API_KEY").ok_or_else(|| {
            io::Error::other("there is no key; run `talaria config set DAYTONA_API_KEY KEY`")
        })?;
        let http = Http::new(Proxies {
            http: variable("HTTP_PROXY"),
            https: variable("HTTPS_PROXY"),
            all: variable("ALL_PROXY"),
            except: variable("NO_PROXY"),
        });
        // That key would be for a server of the owner's, and must not go to Daytona's.
        let is_own =
            variable("DAYTONA_API_URL").is_some_and(|url| !url.starts_with("https://app.daytona.io/"));
        let base = variable("DAYTONA_V2_API_URL").or_else(|| (!is_own).then(|| USUAL_URL.to_owned()));
        let base = base.ok_or_else(|| {
            io::Error::other("DAYTONA_API_URL is for the older API; unset it, or set DAYTONA_V2_API_URL")
        })?;
        Ok(Self { http, base, key })
    }

    pub async fn call(&self, method: Method, path: &[&str], body: Option<&Value>) -> io::Result<Value> {
        json_of(self.send(method, url(&self.base, path)?, &self.key, body).await?).await
    }

    /// A token for the sandbox's own services, which never see the key.
    pub async fn token(&self, sandbox: &Sandbox) -> io::Result<String> {
        let path = ["sandboxes", &sandbox.id, "access-token"];
        field(
            &self.call(Method::POST, &path, Some(&json!({ "operations": ["toolbox"] }))).await?,
            "access_token",
        )
    }

    /// Only a refusal is tried again, as nothing was done then.
    pub async fn send(
        &self,
        method: Method,
        url: Url,
        token: &str,
        body: Option<&Value>,
    ) -> io::Result<Response> {
        let is_stream = url.query().is_some();
        let mut attempt = 0;
        loop {
            let mut request = self.request(method.clone(), &url)?.bearer_auth(token);
            request = match is_stream {
                true => request.header("accept", "text/event-stream"),
                false => request.timeout(TIMEOUT),
            };
            if let Some(body) = body {
                // So that a sandbox's name stands for one sandbox, as it does in the SDK.
                if let Some(name) = body["labels"]["name"].as_str() {
                    request = request.header("idempotency-key", name);
                }
                request = request.header("content-type", "application/json").body(body.to_string());
            }
            let response = request.send().await.map_err(|error| unreachable(&url, error.into()))?;
            match response.status().as_u16() {
                200..300 => return Ok(response),
                429 | 503 if attempt < RETRIES => tokio::time::sleep(Duration::from_secs(1 << attempt)).await,
                _ => return Err(refusal(response).await),
            }
            attempt += 1;
        }
    }

    fn request(&self, method: Method, url: &Url) -> io::Result<RequestBuilder> {
        let direct = talaria_net::is_loopback(url);
        self.http.private_request(method, url.clone(), direct).map_err(|error| unreachable(url, error))
    }
}

impl Sandbox {
    pub fn url(&self, path: &[&str]) -> io::Result<Url> {
        match self.toolbox_proxy_url.split_once("{sandbox_id}") {
            Some((before, after)) => url(&format!("{before}{}{after}", self.id), path),
            None => url(&self.toolbox_proxy_url, &[&[self.id.as_str()], path].concat()),
        }
    }
}

fn url(base: &str, path: &[&str]) -> io::Result<Url> {
    let unfit = || io::Error::other(format!("`{base}` is not an https address; check DAYTONA_V2_API_URL"));
    let url = Url::parse(base).ok().filter(|url| url.scheme() == "https" || talaria_net::is_loopback(url));
    let mut url = url.ok_or_else(unfit)?;
    url.path_segments_mut().map_err(|()| unfit())?.pop_if_empty().extend(path);
    Ok(url)
}

pub async fn json_of(response: Response) -> io::Result<Value> {
    let body = talaria_net::read_body(response, MAX_BODY).await.map_err(io::Error::other)?;
    Ok(serde_json::from_slice(&body).unwrap_or_default())
}

pub fn field(answer: &Value, name: &str) -> io::Result<String> {
    let missing = || io::Error::other(format!("Daytona's answer has no `{name}`; check DAYTONA_V2_API_URL"));
    answer[name].as_str().map(str::to_owned).ok_or_else(missing)
}

fn unreachable(url: &Url, error: talaria_net::NetError) -> io::Error {
    let host = url.host_str().unwrap_or_default();
    io::Error::new(ErrorKind::NotConnected, format!("cannot reach {host}: {error}; check the network"))
}

async fn refusal(response: Response) -> io::Error {
    let status = response.status().as_u16();
    let answer = json_of(response).await.unwrap_or_default();
    let said =
        text::preview(answer["message"].as_str().or(answer["error"].as_str()).unwrap_or("no reason"), 300);
    let (kind, cure) = match status {
        401 | 403 => {
            (ErrorKind::PermissionDenied, "store a valid key with `talaria config set DAYTONA_API_KEY KEY`")
        }
        400 | 422 => {
            (ErrorKind::InvalidInput, "check `terminal.daytona_image` and the `terminal.container_` settings")
        }
        404 | 409 | 410 => (ErrorKind::NotFound, "look at the sandbox on Daytona's dashboard"),
        _ => (ErrorKind::NotConnected, "try again later"),
    };
    io::Error::new(kind, format!("Daytona refused (HTTP {status}: {said}); {cure}"))
}
