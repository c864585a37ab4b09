//! Whether a model sees: by its settings, a refusal, what its server says or its name, in that order.

use serde_json::Value;

/// Parts of the names of models that see. The rest is left to the server, or to a first try.
const SEEING: &[&str] = &[
    "claude-",
    "gemini-",
    "gpt-4o",
    "gpt-4.1",
    "gpt-4-turbo",
    "gpt-5",
    "grok-4",
    "llama-4",
    "pixtral",
    "nova-pro",
    "nova-lite",
    "kimi-k2.5",
    "glm-4v",
    "glm-4.5v",
    "glm-4.6v",
    "-vl",
    "vision",
    "llava",
];
/// Some of their servers drop an image without a word.
const BLIND: &[&str] = &["deepseek-chat", "deepseek-reasoner", "gpt-oss", "gpt-3.5", "o3-mini"];

/// How servers say that the model takes no images at all, in lower case.
const TAKES_NONE: &[&str] = &[
    "support image",
    "support vision",
    "support multimodal",
    "support the image",
    "image input is not supported",
    "image input not supported",
    "image inputs are not supported",
    "images are not supported",
    "image input is not enabled",
    "image_url is only supported",
    "unknown variant `image_url`",
    "not a multimodal model",
    "not a vlm",
    "missing data required for image input",
    "不支持图",
];
/// How they say that one of these images will not do.
const TAKES_NOT_THESE: &[&str] = &[
    "invalid_image",
    "invalid image",
    "unsupported image",
    "image_parse_error",
    "process image",
    "process input image",
    "decode image",
    "load image",
    "image exceeds",
    "image format",
    "support image/",
    "image dimensions",
    "image does not match",
    "too many images",
    "image(s) may be provided",
    "图片输入格式",
];

pub(crate) fn by_name(name: &str) -> Option<bool> {
    let name = name.to_lowercase();
    let is_among = |parts: &[&str]| parts.iter().any(|part| name.contains(part));
    if is_among(BLIND) { Some(false) } else { is_among(SEEING).then_some(true) }
}

/// What an entry of a server's list of models says.
pub(crate) fn by_listing(entry: &Value) -> Option<bool> {
    let flags =
        ["/capabilities/vision", "/capabilities/supports/vision", "/capabilities/image_input/supported"];
    let inputs = entry["architecture"]["input_modalities"].as_array();
    let flagged = flags.into_iter().find_map(|flag| entry.pointer(flag)?.as_bool());
    flagged.or(inputs.map(|inputs| inputs.iter().any(|input| input == "image")))
}

/// If a refusal is about images: whether the model takes none at all.
pub(crate) fn refusal(said: &str) -> Option<bool> {
    let mentions = |parts: &[&str]| parts.iter().any(|part| said.contains(part));
    if mentions(TAKES_NOT_THESE) { Some(false) } else { mentions(TAKES_NONE).then_some(true) }
}
