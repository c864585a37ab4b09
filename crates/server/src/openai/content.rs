//! Reads messages as either of OpenAI's APIs writes them, with their images.

use base64::prelude::{BASE64_STANDARD, BASE64_STANDARD_NO_PAD, Engine};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;
use talaria_protocol::{Image, Right, image_type, text};
use url::Url;

use crate::run::{Message, Said, Speaker};
use crate::{ApiError, Request, Result};

const MAX_MESSAGES: usize = 10_000;
/// In one message, and for downloads in one request.
const MAX_IMAGES: usize = 20;
const MAX_DOWNLOADED_BYTES: usize = 20_000_000;

#[derive(Deserialize, JsonSchema)]
#[serde(untagged, expecting = "give text, or a list of messages that each have `role` and `content`")]
pub enum Input {
    Text(String),
    Messages(Vec<Item>),
}

#[derive(Deserialize, JsonSchema)]
#[serde(untagged, expecting = "give a message with `role` and `content`, which is text or a list of parts")]
#[schemars(rename = "InputItem")]
pub enum Item {
    Text(String),
    Message {
        /// `user` when unset, or `assistant`, `system`, `developer` or `tool`.
        role: Option<String>,
        content: Option<Content>,
        /// In the Responses API, also `function_call`, `function_call_output` or `reasoning`.
        r#type: Option<String>,
        output: Option<Content>,
    },
}

#[derive(Deserialize, JsonSchema)]
#[serde(untagged, expecting = "give text, or a list of parts that each have a `type`")]
#[schemars(rename = "InputContent")]
pub enum Content {
    Text(String),
    Parts(Vec<Part>),
}

#[derive(Deserialize, JsonSchema)]
#[serde(untagged)]
#[schemars(rename = "InputPart")]
pub enum Part {
    Text(String),
    Typed {
        /// `text`, `input_text`, `output_text`, `image_url` or `input_image`.
        r#type: String,
        text: Option<String>,
        /// A `data:` or web URL, or an object with one as `url`.
        image_url: Option<Value>,
    },
}

/// What a request says: the message to answer, and what went before it.
pub struct Dialogue {
    pub history: Vec<Said>,
    pub message: Message,
}

impl Input {
    pub fn items(self) -> Vec<Item> {
        match self {
            Input::Text(text) => vec![Item::Text(text)],
            Input::Messages(items) => items,
        }
    }
}

impl Dialogue {
    pub async fn read(request: &Request, instructions: Option<String>, items: Vec<Item>) -> Result<Self> {
        if items.len() > MAX_MESSAGES {
            return Err(ApiError::invalid(format!("a request may have {MAX_MESSAGES} messages")));
        }
        let (mut reader, mut instructions) = (Reader::new(request), Vec::from_iter(instructions));
        let mut history = Vec::new();
        for item in items {
            let (role, content) = match item {
                Item::Text(text) => (None, Some(Content::Text(text))),
                Item::Message { role, content, r#type, output } => match r#type.as_deref() {
                    None | Some("message") => (role, content),
                    Some("function_call_output") => (Some("tool".to_owned()), output),
                    Some("function_call" | "reasoning") => continue,
                    Some(other) => return Err(unsupported("an item", other)),
                },
            };
            let (text, images) = reader.read(content.unwrap_or(Content::Parts(Vec::new()))).await?;
            let by = match role.unwrap_or_else(|| "user".to_owned()).to_lowercase().as_str() {
                "system" | "developer" => {
                    instructions.push(text);
                    continue;
                }
                "user" => Speaker::User,
                "assistant" => Speaker::Assistant,
                "tool" | "function" => Speaker::Tool,
                other => {
                    let role = text::preview(other, 40);
                    return Err(ApiError::invalid(format!(
                        "`{role}` is no role; use user, assistant or system"
                    )));
                }
            };
            history.push(Said { by, text, images });
        }
        // Some clients end with an empty reply, for the answer to fill.
        history.pop_if(|last| last.by == Speaker::Assistant && last.text.trim().is_empty());
        let last = history.pop_if(|last| last.by == Speaker::User);
        let Said { text, images, .. } =
            last.ok_or_else(|| ApiError::invalid("the last message must be the user's"))?;
        let instructions = Some(instructions.join("\n\n")).filter(|all| !all.trim().is_empty());
        Ok(Self { history, message: Message { text, images, instructions } })
    }
}

pub struct Reader<'a> {
    request: &'a Request,
    downloads: usize,
    room: usize,
}

impl<'a> Reader<'a> {
    pub fn new(request: &'a Request) -> Self {
        Self { request, downloads: 0, room: MAX_DOWNLOADED_BYTES }
    }

    pub async fn read(&mut self, content: Content) -> Result<(String, Vec<Image>)> {
        let parts = match content {
            Content::Text(text) => return Ok((text, Vec::new())),
            Content::Parts(parts) => parts,
        };
        let (mut texts, mut images) = (Vec::new(), Vec::new());
        for part in parts {
            match part {
                Part::Text(text) => texts.push(text),
                Part::Typed { r#type, text, image_url } => match r#type.as_str() {
                    "text" | "input_text" | "output_text" | "refusal" => texts.extend(text),
                    "image_url" | "input_image" if images.len() == MAX_IMAGES => {
                        return Err(bad_image(format!("a message may have {MAX_IMAGES} images")));
                    }
                    "image_url" | "input_image" => {
                        let given = image_url.unwrap_or_default();
                        let url = given.as_str().or(given["url"].as_str()).unwrap_or_default();
                        images.push(self.image(url.trim()).await?);
                    }
                    other => return Err(unsupported("a part", other)),
                },
            }
        }
        Ok((texts.join("\n"), images))
    }

    /// Its bytes say what it is.
    async fn image(&mut self, url: &str) -> Result<Image> {
        let bytes =
            match url.split_once(',').filter(|(head, _)| text::head(head, 5).eq_ignore_ascii_case("data:")) {
                Some((_, data)) => {
                    let digits: Vec<u8> =
                        data.bytes().filter(|byte| !byte.is_ascii_whitespace() && *byte != b'=').collect();
                    BASE64_STANDARD_NO_PAD
                        .decode(digits)
                        .map_err(|error| bad_image(format!("an image is not base64: {error}")))?
                }
                None => self.download(url).await.map_err(|cause| {
                    bad_image(format!("an image cannot be fetched: {cause}; send it as a `data:` URL"))
                })?,
            };
        let media_type = image_type(&bytes)
            .ok_or_else(|| bad_image("an image is not PNG, JPEG, GIF or WebP; convert it to one of those"))?;
        Ok(Image { media_type: media_type.to_owned(), base64: BASE64_STANDARD.encode(bytes).into() })
    }

    /// Any key may name the hosts that the owner's rules allow, and a full key also any public one that they do not deny.
    async fn download(&mut self, url: &str) -> Result<Vec<u8>, String> {
        let url = Url::parse(url).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
        let url = url.ok_or("its `image_url` is no web address")?;
        self.downloads += 1;
        if self.downloads > MAX_IMAGES {
            return Err(format!("a request may name {MAX_IMAGES} by address"));
        }
        let (Request { api, caller, .. }, port) =
            (self.request, url.port_or_known_default().unwrap_or_default());
        let (served, host) =
            (api.served(), url.host_str().unwrap_or_default().trim_matches(['[', ']']).to_owned());
        let mut door = caller.door(&served, None).map_err(|error| error.message)?;
        let may_be_private = match served.sessions.bounds(&door)?.egress.admit(&host, port) {
            Ok(passage) => passage.private,
            Err(_) if caller.key.is_full() => {
                door.grants.push(Right::Host(host.clone()));
                served.sessions.bounds(&door)?.egress.admit(&host, port).map(|_| false)?
            }
            Err(_) => return Err(format!("this key may not reach {host}")),
        };
        let bytes = (served.download)(url, may_be_private, self.room).await?;
        self.room = self.room.saturating_sub(bytes.len());
        Ok(bytes)
    }
}

fn bad_image(message: impl Into<String>) -> ApiError {
    ApiError::new(400, "invalid_image", message)
}

fn unsupported(what: &str, kind: &str) -> ApiError {
    let message =
        format!("{what} of the type `{}` cannot be read; send text and images", text::preview(kind, 40));
    ApiError::new(400, "unsupported_content_type", message)
}
