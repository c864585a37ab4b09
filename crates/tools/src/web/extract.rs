//! `web_extract`: pages and PDFs as Markdown, a part at a time.

use std::num::NonZeroUsize;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use futures_util::future::join_all;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};
use talaria_net::header::{self, HeaderMap, HeaderValue};
use talaria_net::{Method, Url};
use talaria_protocol::{
    Action, Effect, Output, Tool, ToolCx, ToolError, ToolSchema, ToolSpec, parse_arguments, text,
};

use super::fetch::{Client, Request, parse_url};
use super::reader::{Document, Reader, Source};
use super::render::{self, Renderer};
use super::shelf::Shelf;
use crate::fit;

const MAX_URLS: usize = 5;
const ERROR_PAGE_CHARS: usize = 1000;
const ACCEPT: &str = "text/markdown, text/html;q=0.9, application/xhtml+xml;q=0.9, */*;q=0.8";
/// Many sites turn away a client whose name does not start as a browser's does.
const USER_AGENT: &str = concat!("Mozilla/5.0 (compatible; talaria/", env!("CARGO_PKG_VERSION"), ")");

pub(super) fn tool(client: Client, reader: Reader, renderer: Option<Arc<dyn Renderer>>) -> Arc<dyn Tool> {
    let spec =
        ToolSpec { schema: ToolSchema::of::<Arguments>("web_extract"), toolset: "web".into(), core: true };
    Arc::new(Extract { spec, parts: Arc::new(Parts { client, reader, renderer, shelf: Shelf::default() }) })
}

struct Extract {
    spec: ToolSpec,
    parts: Arc<Parts>,
}

struct Parts {
    client: Client,
    reader: Reader,
    renderer: Option<Arc<dyn Renderer>>,
    shelf: Shelf,
}

/// Read web pages or PDFs by URL, as Markdown.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Arguments {
    /// Up to 5
    #[serde(alias = "url")]
    #[schemars(with = "Vec<String>")]
    urls: Urls,
    /// Characters per URL; default 15000
    char_limit: Option<NonZeroUsize>,
    /// To read on, a result's next_offset
    offset: Option<usize>,
}

#[derive(Deserialize)]
#[serde(untagged, expecting = "expected a list of URLs")]
enum Urls {
    Many(Vec<String>),
    One(String),
}

struct Call {
    parts: Arc<Parts>,
    urls: Vec<Url>,
    char_limit: usize,
    offset: usize,
}

/// What one URL gave. An error page has both.
#[derive(Default)]
struct Reading {
    document: Option<Arc<Document>>,
    error: Option<String>,
    /// How its scripts were dealt with, if it needs them.
    note: Option<String>,
}

impl Tool for Extract {
    fn spec(&self) -> &ToolSpec {
        &self.spec
    }

    fn prepare(&self, arguments: Value, _: &ToolCx) -> Result<Box<dyn Action>, ToolError> {
        let Arguments { urls, char_limit, offset } = parse_arguments(arguments)?;
        let written = match urls {
            Urls::Many(urls) => urls,
            Urls::One(url) => vec![url],
        };
        if !(1..=MAX_URLS).contains(&written.len()) {
            return Err(ToolError::new(format!(
                "give 1 to {MAX_URLS} URLs in `urls`, and any more in another call"
            )));
        }
        let parse = |(place, url): (usize, &String)| {
            parse_url(url)
                .map_err(|error| ToolError::new(format!("invalid argument `urls[{place}]`: {error}")))
        };
        Ok(Box::new(Call {
            parts: self.parts.clone(),
            urls: written.iter().enumerate().map(parse).collect::<Result<_, _>>()?,
            char_limit: char_limit.unwrap_or(self.parts.client.settings.extract_char_limit).get(),
            offset: offset.unwrap_or(0),
        }))
    }
}

#[async_trait]
impl Action for Call {
    fn effects(&self) -> Vec<Effect> {
        self.urls.iter().map(|url| Effect::Fetch { url: url.to_string() }).collect()
    }

    fn summary(&self) -> String {
        self.urls.iter().map(Url::as_str).collect::<Vec<_>>().join(" ")
    }

    /// Longer than fetching, rendering and converting can take, or the gate would add its retries to ours.
    fn timeout(&self) -> Option<Duration> {
        Some(self.parts.client.settings.timeout() * (2 * MAX_URLS as u32 + 4))
    }

    async fn run(&self, cx: &ToolCx) -> Result<Output, ToolError> {
        let readings = join_all(self.urls.iter().map(|url| self.read(url, cx))).await;

        // The shortest go first, and leave to the others the room that they do not need.
        let mut order: Vec<usize> = (0..readings.len()).collect();
        order.sort_by_key(|place| readings[*place].document.as_ref().map(|document| document.markdown.len()));
        let mut results = vec![Value::Null; readings.len()];
        let mut room = cx.output_limit.saturating_sub(json!({ "results": results }).to_string().len());
        for (done, place) in order.into_iter().enumerate() {
            let (url, reading) = (&self.urls[place], &readings[place]);
            results[place] = self.result(url, reading, room / (readings.len() - done));
            room = room.saturating_sub(results[place].to_string().len());
            if let Some(document) = &reading.document
                && results[place].get("next_offset").is_some()
            {
                self.parts.shelf.put(&cx.session, url, document.clone());
            }
        }
        Ok(Output {
            failed: results.iter().all(|result| !result["error"].is_null()),
            detail: results.iter().map(detail).collect::<Vec<_>>().join("\n"),
            content: json!({ "results": results }),
            ..Output::default()
        })
    }
}

impl Call {
    async fn read(&self, url: &Url, cx: &ToolCx) -> Reading {
        let Parts { client, reader, shelf, .. } = &*self.parts;
        if let Some(document) = shelf.get(&cx.session, url).filter(|_| self.offset > 0) {
            return Reading { document: Some(document), ..Reading::default() };
        }
        let headers = HeaderMap::from_iter([
            (header::ACCEPT, HeaderValue::from_static(ACCEPT)),
            (header::USER_AGENT, HeaderValue::from_static(USER_AGENT)),
        ]);
        let request = Request {
            method: Method::GET,
            url: url.clone(),
            headers,
            body: None,
            confidential: false,
            repeatable: true,
        };
        let fetched = match client.fetch(&request, cx).await {
            Ok(fetched) => fetched,
            Err(error) => return Reading { error: Some(error), ..Reading::default() },
        };
        let refusal = (!fetched.status.is_success()).then(|| fetched.status_line());
        let source = Source::Response { content_type: fetched.header(header::CONTENT_TYPE) };
        let reading = async {
            match reader.convert(fetched.url.as_str(), source, &fetched.body).await {
                Ok(shell) if shell.needs_scripts && refusal.is_none() => self.with_scripts(shell, cx).await,
                Ok(document) => Reading { document: Some(Arc::new(document)), error: refusal, note: None },
                Err(error) => Reading { error: refusal.or(Some(error)), ..Reading::default() },
            }
        };
        cx.stop.run_until_cancelled(reading).await.unwrap_or_else(|| Reading {
            error: Some("stopped before the page was converted".to_owned()),
            ..Reading::default()
        })
    }

    /// What little the page has without its scripts is the answer, if they cannot be run.
    async fn with_scripts(&self, shell: Document, cx: &ToolCx) -> Reading {
        let Parts { client, reader, renderer, .. } = &*self.parts;
        // The browser may have to start first.
        let timeout = client.settings.timeout() * 2;
        let (document, note) = match render::read(renderer.as_deref(), reader, &shell.url, timeout, cx).await
        {
            Ok(drawn) => (drawn, "Read in a browser, since the page needs JavaScript.".to_owned()),
            Err(cause) if shell.markdown.trim().is_empty() => {
                let error = Some(format!("it has no text without JavaScript, and {cause}"));
                return Reading { error, ..Reading::default() };
            }
            Err(cause) => (shell, format!("The page may need JavaScript, but {cause}")),
        };
        Reading { document: Some(Arc::new(document)), error: None, note: Some(note) }
    }

    /// One entry of the result, in at most `room` bytes.
    fn result(&self, url: &Url, Reading { document, error, note }: &Reading, room: usize) -> Value {
        let error = error.as_deref().map(|error| fit::head(error, (room / 2).min(600)));
        let mut result =
            json!({ "url": fit::head(url.as_str(), room / 5), "title": "", "content": "", "error": error });
        let Some(document) = document else { return result };
        result["title"] = fit::head(&text::preview(&document.title, 200), room / 8).into();
        if document.url != url.as_str() && document.url.len() <= room / 5 {
            result["final_url"] = document.url.as_str().into();
        }
        if let Some(note) = note {
            result["note"] = fit::head(note, room / 5).into();
        }
        let room_left = |result: &Value| room.saturating_sub(result.to_string().len());
        if error.is_some() {
            result["content"] = part(&document.markdown, ERROR_PAGE_CHARS, room_left(&result)).into();
            return result;
        }
        let total = document.markdown.chars().count();
        let Some((start, _)) = document.markdown.char_indices().nth(self.offset) else {
            result["error"] = format!("`offset` is past the end; there are {total} characters").into();
            return result;
        };
        let rest = &document.markdown[start..];
        let mut shown = part(rest, self.char_limit, room_left(&result));
        if shown.len() < rest.len() {
            result["total_chars"] = total.into();
            // As wide as the true value can be, while the room is measured.
            result["next_offset"] = total.into();
            shown = part(rest, self.char_limit, room_left(&result));
            result["next_offset"] = (self.offset + shown.chars().count()).into();
        }
        result["content"] = shown.into();
        result
    }
}

/// The start of `text` within both limits, ending with a line or a word if one ends near them.
fn part(text: &str, max_chars: usize, room: usize) -> &str {
    let fitting = fit::head(text, room);
    let most = fitting.char_indices().nth(max_chars).map_or(fitting, |(end, _)| &fitting[..end]);
    if most.len() == text.len() {
        return most;
    }
    let near_end = |mark: char| most.rfind(mark).filter(|at| *at >= most.len() * 3 / 4);
    near_end('\n').or_else(|| near_end(' ')).map_or(most, |at| &most[..=at])
}

fn detail(result: &Value) -> String {
    let field = |name: &str| result[name].as_str().unwrap_or_default();
    let name = text::preview(if field("title").is_empty() { field("url") } else { field("title") }, 80);
    match result["error"].as_str() {
        Some(error) => format!("{name}: {}", text::preview(error, 300)),
        None => format!("{name}: {} characters", field("content").chars().count()),
    }
}
