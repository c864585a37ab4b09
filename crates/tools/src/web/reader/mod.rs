//! Converts a response to Markdown, in a process of its own.
//!
//! No parser of HTML or PDF bounds its time, memory and stack on every input, and a thread can be
//! neither stopped nor limited. So a hostile file costs one short-lived process, never the agent.

mod html;
mod lines;
mod pdf;
mod scripts;
mod tables;

use std::io::{self, BufRead, Read, Write};
use std::path::PathBuf;
use std::process::Stdio;
use std::time::Duration;

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use serde::{Deserialize, Serialize};
use talaria_net::Url;
use talaria_protocol::text;
use tokio::io::AsyncWriteExt;
use tokio::sync::Semaphore;

use super::charset;

/// The reader's `argv[0]`.
const NAME: &str = "page-reader";
const MAX_MEMORY: u64 = 512_000_000;
const STACK: usize = 64_000_000;
const MAX_MARKDOWN: usize = 24_000_000;
const AT_ONCE: usize = 2;

#[derive(Serialize, Deserialize)]
pub(crate) struct Document {
    pub url: String,
    pub title: String,
    /// Empty only if it needs scripts.
    pub markdown: String,
    /// Whether it seems to be a shell that its scripts would fill.
    pub needs_scripts: bool,
}

#[derive(Serialize, Deserialize)]
pub(crate) enum Source {
    Response {
        content_type: String,
    },
    /// A page whose scripts have run, in UTF-8 whatever it says of itself.
    Browser,
    Pdf,
}

/// The first line of a reader's input. The body follows it.
#[derive(Serialize, Deserialize)]
struct Order {
    url: String,
    source: Source,
    seconds: u64,
}

pub(crate) struct Reader {
    program: PathBuf,
    timeout: Duration,
    turns: Semaphore,
}

impl Reader {
    pub fn new(program: PathBuf, timeout: Duration) -> Self {
        Self { program, timeout, turns: Semaphore::new(AT_ONCE) }
    }

    /// Dropping the future ends the process.
    pub async fn convert(&self, url: &str, source: Source, body: &[u8]) -> Result<Document, String> {
        let _turn = self.turns.acquire().await;
        let seconds = self.timeout.as_secs();
        let order = Order { url: url.to_owned(), source, seconds };
        let answer = tokio::time::timeout(self.timeout, self.run(&order, body))
            .await
            .map_err(|_| format!("converting it took over {seconds} s; the user can raise `web.timeout`"))?
            .map_err(|error| format!("cannot start the process that converts pages: {error}"))?;
        serde_json::from_slice(&answer).unwrap_or_else(|_| {
            Err(format!("it is broken, or too complex to convert in {} of memory", text::size(MAX_MEMORY)))
        })
    }

    async fn run(&self, order: &Order, body: &[u8]) -> io::Result<Vec<u8>> {
        let mut child = tokio::process::Command::new(&self.program)
            .arg0(NAME)
            .env_clear()
            .current_dir("/")
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::null())
            .kill_on_drop(true)
            .spawn()?;
        if let Some(mut input) = child.stdin.take() {
            // A reader that dies early shows it by giving no answer.
            let _ = input.write_all((serde_json::to_string(order)? + "\n").as_bytes()).await;
            let _ = input.write_all(body).await;
        }
        Ok(child.wait_with_output().await?.stdout)
    }
}

/// Call this first in `main`. It never returns if this process was started as a reader.
pub fn run_reader_if_asked() {
    if std::env::args_os().next().is_none_or(|name| name != NAME) {
        return;
    }
    let served = std::thread::Builder::new().stack_size(STACK).spawn(serve).map(|thread| thread.join());
    std::process::exit(i32::from(!matches!(served, Ok(Ok(Ok(()))))));
}

fn serve() -> io::Result<()> {
    let (mut input, mut line, mut body) = (io::stdin().lock(), String::new(), Vec::new());
    input.read_line(&mut line)?;
    let order: Order = serde_json::from_str(&line)?;
    // The limit on processor time ends a reader whose agent was killed.
    for (resource, most) in
        [(Resource::Data, MAX_MEMORY), (Resource::Cpu, order.seconds + 5), (Resource::Core, 0)]
    {
        let most = Some(getrlimit(resource).current.map_or(most, |current| current.min(most)));
        // macOS refuses a limit on data that is below what it has already mapped.
        let _ = setrlimit(resource, Rlimit { current: most, maximum: most });
    }
    input.read_to_end(&mut body)?;
    let mut output = io::stdout().lock();
    output.write_all(&serde_json::to_vec(&convert(order, body))?)?;
    output.flush()
}

fn convert(Order { url, source, .. }: Order, body: Vec<u8>) -> Result<Document, String> {
    let base = Url::parse(&url).map_err(|error| error.to_string())?;
    let Document { title, markdown, needs_scripts, .. } = match source {
        Source::Response { content_type } => response(&content_type, body, &base)?,
        Source::Browser => html::convert(&String::from_utf8_lossy(&body), &base, true)?,
        Source::Pdf => Document::plain(pdf::convert(body)?),
    };
    // Pages can hold what a terminal would obey.
    let markdown = markdown.replace(|c: char| c.is_control() && !matches!(c, '\n' | '\t'), "");
    if markdown.trim().is_empty() && !needs_scripts {
        return Err("it has no text".to_owned());
    }
    if markdown.len() > MAX_MARKDOWN {
        return Err(format!("its text is over {}", text::size(MAX_MARKDOWN as u64)));
    }
    Ok(Document { url, title: text::preview(&title, 300), markdown, needs_scripts })
}

fn response(content_type: &str, body: Vec<u8>, base: &Url) -> Result<Document, String> {
    let kind = content_type.split(';').next().unwrap_or_default().trim().to_lowercase();
    // Downloads are often mislabelled, so the content has a say.
    if body.trim_ascii_start().starts_with(b"%PDF-")
        || (kind.ends_with("pdf") && !body.trim_ascii_start().starts_with(b"<"))
    {
        return pdf::convert(body).map(Document::plain);
    }
    let text = charset::decode(&body, content_type).ok_or_else(|| {
        let (size, kind) = (text::size(body.len() as u64), text::preview(&kind, 80));
        format!("it is {size} of binary data ({kind}); only pages, PDFs and text can be read")
    })?;
    let is_json = || {
        text.trim_start().starts_with(['{', '['])
            && serde_json::from_str::<serde::de::IgnoredAny>(&text).is_ok()
    };
    let start = text::head(text.trim_start(), 20).to_lowercase();
    let looks_like_page = start.starts_with("<!doctype html") || start.starts_with("<html");
    let markdown = if is_json() {
        format!("```json\n{}\n```", unescape_json(text.trim()))
    } else if kind.contains("html") || (looks_like_page && !kind.starts_with("text/")) {
        return html::convert(&text, base, false);
    } else {
        text.replace("\r\n", "\n")
    };
    Ok(Document::plain((String::new(), markdown)))
}

impl Document {
    fn plain((title, markdown): (String, String)) -> Self {
        Self { url: String::new(), title, markdown, needs_scripts: false }
    }
}

/// Spells out `\u4e2d` and `\/` in valid JSON. Parsing the whole would round its long numbers.
fn unescape_json(mut json: &str) -> String {
    let mut plain = String::new();
    while let Some(start) = json.find('"') {
        let mut strings = serde_json::Deserializer::from_str(&json[start..]).into_iter::<String>();
        let Some(Ok(string)) = strings.next() else { break };
        plain.push_str(&json[..start]);
        plain.push_str(&serde_json::Value::String(string).to_string());
        json = &json[start + strings.byte_offset()..];
    }
    plain + json
}
