//! One request, with its redirects and retries, bounded in time and size.
//!
//! Invariant: the call's `Egress` is asked before every connection. No error holds more of a URL
//! than its host.

use std::io::Read;
use std::time::Duration;

use flate2::read::{DeflateDecoder, MultiGzDecoder, ZlibDecoder};
use talaria_net::header::{self, HeaderMap, HeaderName, HeaderValue};
use talaria_net::{Http, Method, NetError, Response, StatusCode, Url, read_body};
use talaria_protocol::{ToolCx, ToolError, text};
use tokio::time::Instant;

use super::Settings;

/// Holds both as sent and as unpacked.
const MAX_BODY: usize = 20_000_000;
const MAX_REDIRECTS: usize = 10;
const MAX_URL: usize = 8000;
const FIRST_PAUSE: Duration = Duration::from_millis(250);
const LONGEST_PAUSE: Duration = Duration::from_secs(10);

#[derive(Clone)]
pub(super) struct Client {
    pub http: Http,
    pub settings: Settings,
}

#[derive(Clone)]
pub(super) struct Request {
    pub method: Method,
    pub url: Url,
    pub headers: HeaderMap,
    pub body: Option<String>,
    /// Only its own origin may see it, so a redirect to another is returned instead of followed.
    pub confidential: bool,
    /// Whether sending it twice does no harm.
    pub repeatable: bool,
}

pub(super) struct Fetched {
    /// After redirects.
    pub url: Url,
    pub status: StatusCode,
    pub headers: HeaderMap,
    pub body: Vec<u8>,
}

struct Failure {
    reason: String,
    transient: bool,
}

pub(super) fn parse_url(written: &str) -> Result<Url, ToolError> {
    let mut url = talaria_net::written_url(written).map_err(ToolError::new)?;
    // It is never sent, and in the result the model's own text would pass for the page's.
    url.set_fragment(None);
    unfit(&url).map_or(Ok(url), |why| Err(ToolError::new(format!("the URL {why}"))))
}

fn unfit(url: &Url) -> Option<String> {
    if !matches!(url.scheme(), "http" | "https") {
        Some("is not http or https, and only those can be fetched".to_owned())
    } else if !url.username().is_empty() || url.password().is_some() {
        Some(
            "holds a user name or password; give those to http_request as an Authorization header".to_owned(),
        )
    } else {
        (url.as_str().len() > MAX_URL).then(|| format!("is longer than {MAX_URL} bytes"))
    }
}

impl Client {
    /// Any status counts as an answer. The error may hold the far side's words.
    pub async fn fetch(&self, request: &Request, cx: &ToolCx) -> Result<Fetched, String> {
        let timeout = self.settings.timeout();
        let deadline = Instant::now() + timeout;
        let safe = request.repeatable;
        let attempts = async {
            let (mut retries, mut backoff) = (if safe { self.settings.retries } else { 0 }, FIRST_PAUSE);
            loop {
                let outcome = self.follow(request.clone(), cx).await;
                let pause = match &outcome {
                    Ok(fetched) if fetched.is_busy() => Some(fetched.retry_after().unwrap_or(backoff)),
                    Ok(_) => None,
                    Err(failure) => failure.transient.then_some(backoff),
                };
                match pause.filter(|pause| *pause <= LONGEST_PAUSE && Instant::now() + *pause < deadline) {
                    Some(pause) if retries > 0 => tokio::time::sleep(pause).await,
                    _ => return outcome,
                }
                (retries, backoff) = (retries - 1, LONGEST_PAUSE.min(backoff * 2));
            }
        };
        let failure = match cx.stop.run_until_cancelled(tokio::time::timeout_at(deadline, attempts)).await {
            Some(Ok(Ok(fetched))) => return Ok(fetched),
            Some(Ok(Err(failure))) => failure,
            Some(Err(_)) => Failure {
                reason: format!("timed out after {} s; the user can raise `web.timeout`", timeout.as_secs()),
                transient: true,
            },
            None => Failure { reason: "stopped before the answer came".to_owned(), transient: true },
        };
        let doubt = if failure.transient && !safe {
            ". It may have taken effect, so check before repeating it"
        } else {
            ""
        };
        Err(failure.reason + doubt)
    }

    async fn follow(&self, mut request: Request, cx: &ToolCx) -> Result<Fetched, Failure> {
        // Asking for gzip alone keeps servers from choosing what cannot be unpacked here.
        request.headers.insert(header::ACCEPT_ENCODING, HeaderValue::from_static("gzip"));
        for _ in 0..=MAX_REDIRECTS {
            let response = self.send(&request, cx).await?;
            let status = response.status();
            let next = location(&response)
                .filter(|next| !request.confidential || next.origin() == request.url.origin());
            let Some(next) = next else {
                let headers = response.headers().clone();
                let packed = read_body(response, MAX_BODY).await?;
                let mut fetched = Fetched { url: request.url, status, headers, body: packed };
                let unpacking = tokio::task::spawn_blocking(move || fetched.unpack().map(|()| fetched));
                return Ok(unpacking.await.map_err(|error| error.to_string())??);
            };
            if let Some(why) = unfit(&next) {
                return Err(format!("it redirects to a URL that {why}").into());
            }
            let becomes_get = match status {
                StatusCode::SEE_OTHER => request.method != Method::HEAD,
                StatusCode::MOVED_PERMANENTLY | StatusCode::FOUND => request.method == Method::POST,
                _ => false,
            };
            if becomes_get {
                (request.method, request.body) = (Method::GET, None);
                request.headers.remove(header::CONTENT_TYPE);
            }
            request.url = next;
        }
        Err(format!("it redirects more than {MAX_REDIRECTS} times; the site may need cookies or a login")
            .into())
    }

    async fn send(&self, request: &Request, cx: &ToolCx) -> Result<Response, Failure> {
        let Request { method, url, headers, body, .. } = request.clone();
        let host = url.host_str().unwrap_or_default().trim_matches(['[', ']']).to_owned();
        let passage = cx.bounds.egress.admit(&host, url.port_or_known_default().unwrap_or_default())?;
        let wants_length = matches!(method, Method::POST | Method::PUT | Method::PATCH);
        let builder = self.http.guarded_request(method, url, passage.private).await?.headers(headers);
        let builder = match body.filter(|body| !body.is_empty()) {
            Some(body) => builder.body(body),
            None if wants_length => builder.header(header::CONTENT_LENGTH, 0),
            None => builder,
        };
        builder.send().await.map_err(|error| {
            let error = NetError::from(error);
            Failure { reason: format!("no answer from {host}: {error}"), transient: error.transient }
        })
    }
}

fn location(response: &Response) -> Option<Url> {
    let redirects = matches!(response.status().as_u16(), 301..=303 | 307 | 308);
    let target = response.headers().get(header::LOCATION).filter(|_| redirects)?;
    response.url().join(&String::from_utf8_lossy(target.as_bytes())).ok()
}

impl Fetched {
    /// Empty if there is none.
    pub fn header(&self, name: HeaderName) -> String {
        self.headers
            .get(name)
            .map(|value| String::from_utf8_lossy(value.as_bytes()).into_owned())
            .unwrap_or_default()
    }

    /// Such as `HTTP 404 Not Found`.
    pub fn status_line(&self) -> String {
        let reason = self.status.canonical_reason().unwrap_or_default();
        format!("HTTP {} {reason}", self.status.as_u16()).trim_end().to_owned()
    }

    fn is_busy(&self) -> bool {
        matches!(self.status.as_u16(), 408 | 429 | 500 | 502..=504)
    }

    fn retry_after(&self) -> Option<Duration> {
        self.header(header::RETRY_AFTER).trim().parse().ok().map(Duration::from_secs)
    }

    fn unpack(&mut self) -> Result<(), String> {
        let packed = self.body.as_slice();
        let decoder: Box<dyn Read> =
            match self.header(header::CONTENT_ENCODING).trim().to_lowercase().as_str() {
                _ if packed.is_empty() => return Ok(()),
                "gzip" | "x-gzip" => Box::new(MultiGzDecoder::new(packed)),
                // Servers send this both with and without zlib's header.
                "deflate" if packed[0] & 0x0f == 8 => Box::new(ZlibDecoder::new(packed)),
                "deflate" => Box::new(DeflateDecoder::new(packed)),
                name @ ("br" | "zstd") => {
                    return Err(format!("the server used {name} compression, which was not asked for"));
                }
                // Some servers name their charset here.
                _ => return Ok(()),
            };
        let mut body = Vec::new();
        let read = decoder.take(MAX_BODY as u64 + 1).read_to_end(&mut body);
        read.map_err(|error| format!("the response's compression is broken: {error}"))?;
        if body.len() > MAX_BODY {
            return Err(format!("the response unpacks to more than {}", text::size(MAX_BODY as u64)));
        }
        self.body = body;
        Ok(())
    }
}

impl From<NetError> for Failure {
    fn from(error: NetError) -> Self {
        Self { reason: error.to_string(), transient: error.transient }
    }
}

impl From<String> for Failure {
    fn from(reason: String) -> Self {
        Self { reason, transient: false }
    }
}
