//! OpenAI's `images/generations` and `images/edits`, which many other servers have too.

use serde_json::{Value, json};
use talaria_net::Method;
use talaria_net::multipart::{Form, Part};

use super::scale::{Picture, from_base64};
use super::service::{Found, Order, Service, Shape};
use crate::given;

pub(super) const ADDRESS: &str = "https://api.openai.com/v1";
pub(super) const MODEL: &str = "gpt-image-2-medium";

pub(super) async fn make(
    service: &Service,
    Order { prompt, shape, pictures }: Order<'_>,
) -> Result<Value, String> {
    let edit_model = given(&service.settings.edit_model).filter(|_| !pictures.is_empty());
    let (model, quality) = split_quality(edit_model.unwrap_or(&service.model));
    let size = shape.or(pictures.is_empty().then(Shape::default)).map(|shape| size(model, shape));
    let model = Some(model).filter(|model| !model.is_empty());
    let fields = json!({ "model": model, "prompt": prompt, "size": size, "quality": quality });
    if pictures.is_empty() {
        return Ok(service.post("images/generations", fields).await?);
    }
    let mut form = Form::new();
    for (name, value) in service.body(fields) {
        form = form.text(name, value.as_str().map_or_else(|| value.to_string(), str::to_owned));
    }
    let field = if pictures.len() == 1 { "image" } else { "image[]" };
    for (number, Picture { media_type, bytes, .. }) in (1..).zip(pictures) {
        let name = format!("{number}.{}", media_type.trim_start_matches("image/"));
        let part = Part::bytes(bytes).file_name(name).mime_str(media_type);
        form = form.part(field, part.map_err(|error| error.to_string())?);
    }
    Ok(service.send(service.request(Method::POST, service.url("images/edits"))?.multipart(form)).await?)
}

pub(super) fn picture(answer: &Value) -> Result<Found<'_>, String> {
    let field = |name: &str| answer["data"][0][name].as_str().filter(|text| !text.is_empty());
    match (field("b64_json"), field("url")) {
        (Some(url), _) if url.starts_with("data:") => Ok(Found::At(url)),
        (Some(digits), _) => from_base64(digits).map(Found::Bytes),
        (None, Some(url)) => Ok(Found::At(url)),
        (None, None) => Err("the answer holds none".to_owned()),
    }
}

/// Hermes writes a quality as part of the name, as in `gpt-image-2-high`.
fn split_quality(name: &str) -> (&str, Option<&str>) {
    match name.rsplit_once('-') {
        Some((model, quality @ ("low" | "medium" | "high"))) if model.starts_with("gpt-image") => {
            (model, Some(quality))
        }
        _ => (name, None),
    }
}

pub(super) fn size(model: &str, shape: Shape) -> &'static str {
    match (model, shape) {
        (_, Shape::Square) | ("dall-e-2", _) => "1024x1024",
        ("dall-e-3", Shape::Landscape) => "1792x1024",
        ("dall-e-3", Shape::Portrait) => "1024x1792",
        (_, Shape::Landscape) => "1536x1024",
        (_, Shape::Portrait) => "1024x1536",
    }
}
