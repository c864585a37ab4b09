//! FAL's queue: submit once, ask until it is done, and fetch the result. A call that stops cancels its request.

use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};
use talaria_net::{Method, Url};
use talaria_protocol::ToolCx;

use super::openai;
use super::scale::Picture;
use super::service::{Failure, Found, Order, STOPPED, Service, Shape};
use crate::given;

pub(super) const ADDRESS: &str = "https://queue.fal.run";
pub(super) const MODEL: &str = "fal-ai/flux-2/klein/9b";

/// The models whose edits are not at their own name and `/edit`.
const EDITORS: &[(&str, &str)] = &[
    ("fal-ai/gpt-image-2", "openai/gpt-image-2/edit"),
    ("fal-ai/qwen-image", "fal-ai/qwen-image-2/pro/edit"),
];
const PAUSES: (Duration, Duration) = (Duration::from_millis(100), Duration::from_secs(2));
/// Passing faults in a row that are sat out, since the picture is being paid for.
const MAX_FAULTS: u32 = 5;

pub(super) async fn make(service: &Service, order: Order<'_>, cx: &ToolCx) -> Result<Value, String> {
    let (model, fields) = request(service, &order);
    let ticket = cx.stop.run_until_cancelled(service.post(&model, fields)).await.ok_or(STOPPED)??;
    // `fal.run`, and servers like it, answer at once.
    if ticket["status_url"].is_null() {
        return Ok(ticket);
    }
    let url = |name: &str| {
        let url = ticket[name].as_str().and_then(|url| Url::parse(url).ok());
        url.map(|url| service.own(url)).ok_or_else(|| format!("{} gave no `{name}`", service.place()))
    };
    let (status, response) = (url("status_url")?, url("response_url")?);
    if let Some(outcome) = cx.stop.run_until_cancelled(wait(service, status, response, cx)).await {
        return outcome;
    }
    // It is too late for one that has begun, and there is nobody left to tell.
    drop(service.send(service.request(Method::PUT, url("cancel_url")?)?).await);
    Err(STOPPED.to_owned())
}

pub(super) fn picture(answer: &Value) -> Result<Found<'_>, String> {
    if answer["has_nsfw_concepts"][0] == true {
        return Err("the safety filter blacked it out; word the prompt differently".to_owned());
    }
    let url = answer["images"][0]["url"].as_str().or(answer["image"]["url"].as_str());
    url.map(Found::At).ok_or_else(|| "the answer holds none".to_owned())
}

/// The endpoint, and its fields.
fn request(service: &Service, Order { prompt, shape, pictures }: &Order<'_>) -> (String, Value) {
    let (mut model, mut fields) = (service.model.clone(), json!({ "prompt": prompt }));
    if let Some(shape) = shape.or(pictures.is_empty().then(Shape::default)) {
        let (name, size) = size(&model, shape);
        fields[name] = size.into();
    }
    if model.contains("gpt-image") {
        // Its own choice is the dearest.
        fields["quality"] = "medium".into();
    }
    if !pictures.is_empty() {
        let known = EDITORS.iter().find(|(name, _)| *name == model).map(|(_, editor)| *editor);
        model = match given(&service.settings.edit_model).or(known) {
            Some(editor) => editor.to_owned(),
            None => format!("{}/edit", model.trim_end_matches("/edit")),
        };
        let data_url = |Picture { media_type, bytes, .. }: &Picture| {
            format!("data:{media_type};base64,{}", BASE64_STANDARD.encode(bytes))
        };
        fields["image_urls"] = pictures.iter().map(data_url).collect();
    }
    (model, fields)
}

fn size(model: &str, shape: Shape) -> (&'static str, &'static str) {
    let pick = |[landscape, square, portrait]: [&'static str; 3]| match shape {
        Shape::Landscape => landscape,
        Shape::Square => square,
        Shape::Portrait => portrait,
    };
    if ["nano-banana", "krea/v2", "imagen", "gemini"].iter().any(|family| model.contains(family)) {
        ("aspect_ratio", pick(["16:9", "1:1", "9:16"]))
    } else if model.contains("gpt-image-1") {
        ("image_size", openai::size(model, shape))
    } else if model.contains("gpt-image") {
        // The wider presets have fewer pixels than it takes.
        ("image_size", pick(["landscape_4_3", "square_hd", "portrait_4_3"]))
    } else {
        ("image_size", pick(["landscape_16_9", "square_hd", "portrait_16_9"]))
    }
}

async fn wait(service: &Service, status: Url, response: Url, cx: &ToolCx) -> Result<Value, String> {
    let mut pause = PAUSES.0;
    loop {
        let state = get(service, &status).await?;
        match state["status"].as_str() {
            Some("IN_QUEUE") => {
                (cx.progress)(format!("waiting behind {}", state["queue_position"].as_u64().unwrap_or(0)))
            }
            Some("IN_PROGRESS") => (cx.progress)("drawing".to_owned()),
            Some("COMPLETED") if state["error"].is_null() => return get(service, &response).await,
            _ => return Err(format!("{} did not make the picture{}", service.place(), service.said(&state))),
        }
        tokio::time::sleep(pause).await;
        pause = PAUSES.1.min(pause * 2);
    }
}

async fn get(service: &Service, url: &Url) -> Result<Value, String> {
    let mut faults = 0;
    loop {
        match service.send(service.request(Method::GET, url.clone())?).await {
            Err(Failure { transient: true, .. }) if faults < MAX_FAULTS => {
                tokio::time::sleep(PAUSES.0 * (1 << faults)).await;
                faults += 1;
            }
            outcome => return Ok(outcome?),
        }
    }
}
