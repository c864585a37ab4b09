//! Makes a server's result into what the model reads. What does not fit, or is no text, goes to a file.

use std::io::{self, Write};

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde_json::{Value, json};
use talaria_protocol::{Image, Output, RELAYED_OUTPUT_BYTES, ToolCx, image_type, text};

use super::make_private_folder;
use super::utilities::Utility;

const MAX_IMAGES: usize = 8;
const MAX_FILES: usize = 100;
/// In base64, the most that all providers take.
const MAX_IMAGE_BYTES: usize = 5_000_000;

pub(super) fn of(utility: Option<Utility>, result: Value, cx: &ToolCx) -> Output {
    // Only a model is shown images; a workflow or a script gets files.
    let is_for_a_model = cx.output_limit < RELAYED_OUTPUT_BYTES;
    let mut reader = Reader { cx, is_for_a_model, images: Vec::new(), files: Vec::new() };
    let each = |key: &str| result[key].as_array().into_iter().flatten();
    let parts: Vec<String> = match utility {
        None => each("content").map(|block| reader.block(block)).collect(),
        Some(Utility::ReadResource) => each("contents").map(|resource| reader.resource(resource)).collect(),
        Some(Utility::GetPrompt) => {
            let role = |message: &Value| message["role"].as_str().unwrap_or("user").to_owned();
            each("messages")
                .map(|message| format!("{}: {}", role(message), reader.block(&message["content"])))
                .collect()
        }
        Some(Utility::ListResources | Utility::ListPrompts) => Vec::new(),
    };
    let (text, failed) = (parts.join("\n"), result["isError"] == true);
    let field = if failed { "error" } else { "output" };
    let mut content = match (utility, &result["structuredContent"]) {
        (Some(Utility::ListResources | Utility::ListPrompts), _) => {
            let listed = result.as_object().into_iter().flatten();
            let is_wanted =
                |key: &str| ["resources", "resourceTemplates", "prompts", "nextCursor"].contains(&key);
            listed
                .filter(|(key, _)| is_wanted(key))
                .map(|(key, value)| (key.clone(), value.clone()))
                .collect()
        }
        (_, Value::Null) => json!({ field: text }),
        (_, structured) if is_for_a_model && repeats(&text, structured) => json!({ field: text }),
        (_, structured) if text.is_empty() && !failed => json!({ "structured": structured }),
        (_, structured) => json!({ field: text, "structured": structured }),
    };
    if content.to_string().len() > cx.output_limit {
        let whole = match content.get("structured").is_some() || text.is_empty() {
            true => format!("{content:#}"),
            false => text.clone(),
        };
        content = spill(field, &whole, cx);
    }
    if !reader.files.is_empty() && !is_for_a_model {
        content["files"] = reader.files.into();
    }
    let detail = match text.is_empty() {
        true => text::preview(&content.to_string(), 300),
        false => text.lines().take(5).map(|line| text::preview(line, 200)).collect::<Vec<_>>().join("\n"),
    };
    Output { content, failed, detail, images: reader.images, ..Output::default() }
}

pub(super) fn failure(cause: String) -> Output {
    Output { content: json!({ "error": cause }), failed: true, detail: cause, ..Output::default() }
}

/// `None` unless it is an image that a model can be shown.
pub(super) fn image(base64: &str) -> Option<Image> {
    let bytes = BASE64_STANDARD.decode(base64).ok().filter(|_| base64.len() <= MAX_IMAGE_BYTES)?;
    Some(Image { media_type: image_type(&bytes)?.to_owned(), base64: base64.into() })
}

/// Most servers send the same thing twice.
fn repeats(text: &str, structured: &Value) -> bool {
    let is_all_of_it =
        |fields: &serde_json::Map<_, _>| fields.len() == 1 && fields.values().all(|only| only == text);
    structured.as_object().is_some_and(is_all_of_it)
        || serde_json::from_str::<Value>(text).is_ok_and(|parsed| parsed == *structured)
}

struct Reader<'a> {
    cx: &'a ToolCx,
    is_for_a_model: bool,
    images: Vec<Image>,
    files: Vec<String>,
}

impl Reader<'_> {
    fn block(&mut self, block: &Value) -> String {
        let text = |key: &str| block[key].as_str().unwrap_or_default();
        match text("type") {
            "text" => text("text").to_owned(),
            "image" | "audio" => self.binary(text("data"), text("mimeType")),
            "resource" => self.resource(&block["resource"]),
            "resource_link" => {
                let words = [text("name"), text("description")].join(" ");
                format!("[resource {}: {}]", text("uri"), words.trim())
            }
            _ => block.to_string(),
        }
    }

    fn resource(&mut self, resource: &Value) -> String {
        let text = |key: &str| resource[key].as_str();
        match text("blob") {
            Some(blob) => self.binary(blob, text("mimeType").unwrap_or("application/octet-stream")),
            None => text("text").unwrap_or_default().to_owned(),
        }
    }

    fn binary(&mut self, base64: &str, kind: &str) -> String {
        let kind = text::preview(kind, 80);
        if self.is_for_a_model
            && self.images.len() < MAX_IMAGES
            && let Some(image) = image(base64)
        {
            self.images.push(image);
            return format!("[image {}, shown below]", self.images.len());
        }
        if self.files.len() >= MAX_FILES {
            return format!("[{kind}, left out: one result may hold {MAX_FILES} files]");
        }
        let ending = mime_guess::get_mime_extensions_str(&kind).and_then(|endings| endings.last());
        let saved = BASE64_STANDARD.decode(base64).map_err(io::Error::other).and_then(|bytes| {
            Ok((save(&bytes, ending.unwrap_or(&"bin"), self.cx)?, text::size(bytes.len() as u64)))
        });
        match saved {
            Ok((path, size)) => {
                self.files.push(path.clone());
                format!("[{kind}, {size}, saved as {path}]")
            }
            Err(error) => format!("[{kind}, which could not be saved: {error}]"),
        }
    }
}

/// The head and the tail of `whole`, and the file that has it all.
fn spill(field: &str, whole: &str, cx: &ToolCx) -> Value {
    let mut content = json!({ field: "", "truncated": true });
    let cure = match save(whole.as_bytes(), "txt", cx) {
        Ok(path) => {
            content["output_file"] = path.into();
            "use read_file or search_files on output_file".to_owned()
        }
        Err(error) => format!("the rest could not be saved: {error}"),
    };
    let gap = format!("\n[… cut from {}; {cure} …]\n", text::size(whole.len() as u64));
    let mut room = cx.output_limit.min(whole.len());
    // An escape in JSON takes up to six bytes.
    loop {
        content[field] = [text::head(whole, room * 3 / 4), &gap, text::tail(whole, room / 4)].concat().into();
        if room == 0 || content.to_string().len() <= cx.output_limit {
            return content;
        }
        room = room * 4 / 5;
    }
}

fn save(bytes: &[u8], ending: &str, cx: &ToolCx) -> io::Result<String> {
    make_private_folder(&cx.spill_dir)?;
    let mut file = tempfile::Builder::new()
        .prefix("output-")
        .suffix(&format!(".{ending}"))
        .tempfile_in(&cx.spill_dir)?;
    file.write_all(bytes)?;
    Ok(file.keep()?.1.to_string_lossy().into_owned())
}
