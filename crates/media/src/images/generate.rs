//! `image_generate`: has the owner's service make or edit a picture, and saves it with the session.
//!
//! Invariant: the service is sent pictures, never their addresses, so each is read within the call's bounds.
//! A request costs money, so it is never repeated.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};
use talaria_protocol::{
    Action, Charge, Effect, Output, Permissions, Task, Tool, ToolCx, ToolError, ToolSchema, ToolSpec, Usage,
    parse_arguments, text,
};

use super::scale::{TO_BE_EDITED, fit_into, type_of};
use super::service::{Order, STOPPED, Service, Shape};
use super::source::{Reach, Source};
use crate::keep::keep;

/// OpenAI's limits, which are the widest.
const MAX_PICTURES: usize = 16;
const MAX_PROMPT_CHARS: usize = 32_000;

/// Draw a picture from a prompt, or edit an image. Returns the saved file's path.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Arguments {
    /// The picture in detail, or the change to make
    prompt: String,
    /// Default: landscape, or that of the edited image
    aspect_ratio: Option<Shape>,
    /// Path or URL of an image to edit
    image_url: Option<String>,
    /// Paths or URLs of images whose style or subject to follow
    reference_image_urls: Option<Vec<String>>,
}

/// Holds pictures to the day's caps, and counts them.
pub trait Meter: Send + Sync {
    /// Fails once a cap is reached.
    fn admit(&self) -> Result<(), String>;

    fn charge(&self, charge: &Charge) -> Result<(), String>;
}

pub fn image_generate(service: Service, reach: Arc<dyn Reach>, meter: Box<dyn Meter>) -> Arc<dyn Tool> {
    let schema = ToolSchema::of::<Arguments>("image_generate");
    let spec = ToolSpec { schema, toolset: "image_gen".into(), core: false };
    Arc::new(Generate { spec, studio: Arc::new(Studio { service, reach, meter }) })
}

struct Generate {
    spec: ToolSpec,
    studio: Arc<Studio>,
}

struct Studio {
    service: Service,
    reach: Arc<dyn Reach>,
    meter: Box<dyn Meter>,
}

struct Drawing {
    studio: Arc<Studio>,
    prompt: String,
    shape: Option<Shape>,
    sources: Vec<Source>,
}

impl Tool for Generate {
    fn spec(&self) -> &ToolSpec {
        &self.spec
    }

    fn prepare(&self, arguments: Value, cx: &ToolCx) -> Result<Box<dyn Action>, ToolError> {
        let Arguments { prompt, aspect_ratio, image_url, reference_image_urls } = parse_arguments(arguments)?;
        let Studio { service, reach, .. } = &*self.studio;
        if cx.asker.audience.local_only && !service.is_local() {
            let place = service.place();
            return Err(ToolError::new(format!("{place} is not local, and this session is local-only")));
        }
        if prompt.trim().is_empty() || prompt.chars().count() > MAX_PROMPT_CHARS {
            return Err(ToolError::new(format!("`prompt` must have 1 to {MAX_PROMPT_CHARS} characters")));
        }
        let named = image_url.iter().chain(reference_image_urls.iter().flatten());
        let named: Vec<_> = named.filter(|written| !written.trim().is_empty()).collect();
        if named.len() > MAX_PICTURES {
            return Err(ToolError::new(format!("a call may name {MAX_PICTURES} images; give fewer")));
        }
        let sources =
            named.iter().map(|written| Source::of(written, &**reach, cx)).collect::<Result<_, _>>()?;
        Ok(Box::new(Drawing { studio: self.studio.clone(), prompt, shape: aspect_ratio, sources }))
    }
}

#[async_trait]
impl Action for Drawing {
    fn effects(&self) -> Vec<Effect> {
        // Like the model's provider, it is the owner's own choice, so no stranger reads what it is sent.
        let service = format!("the image service at {}", self.studio.service.place());
        let used = Effect::Use { service, changes: true, reaches_out: false, level: Permissions::Write };
        self.sources.iter().filter_map(Source::effect).chain([used]).collect()
    }

    fn summary(&self) -> String {
        let sources: String = self.sources.iter().map(|source| format!("\nfrom {}", source.name())).collect();
        format!("{}{sources}", self.prompt)
    }

    fn timeout(&self) -> Option<Duration> {
        Some(self.studio.service.timeout())
    }

    async fn run(&self, cx: &ToolCx) -> Result<Output, ToolError> {
        let (path, size) = self.draw(cx).await.map_err(|cause| {
            // A refusal may echo the prompt, whose URLs must not pass for links of what was fetched.
            let fetches = self.sources.iter().any(|source| matches!(source, Source::Web(_)));
            ToolError::new(if fetches { cause.replace("://", ": ") } else { cause })
        })?;
        let path = path.display().to_string();
        let mut content = json!({ "success": true, "image": path });
        if cx.asker.audience.chat.is_some() {
            content["hint"] = format!("To send it, put this on a line of your answer: MEDIA:{path}").into();
        }
        Ok(Output { content, detail: format!("{path} ({})", text::size(size as u64)), ..Output::default() })
    }
}

impl Drawing {
    async fn draw(&self, cx: &ToolCx) -> Result<(PathBuf, usize), String> {
        let Studio { service, reach, meter } = &*self.studio;
        meter.admit()?;
        let mut pictures = Vec::new();
        for source in &self.sources {
            let (_, bytes) = source.load(&**reach, cx).await?;
            pictures.push(fit_into(bytes, TO_BE_EDITED).await.map_err(|cause| source.unusable(&cause))?);
        }
        let answer = service.make(Order { prompt: &self.prompt, shape: self.shape, pictures }, cx).await?;
        meter.charge(&Charge {
            task: Task::ImageGeneration,
            provider: service.provider.to_owned(),
            model: service.model.clone(),
            usage: Usage::default(),
            estimated: false,
            cost_usd: service.settings.price.or(service.is_local().then_some(0.0)),
        })?;
        let spoilt =
            |cause| format!("{} gave no usable picture{}: {cause}", service.place(), service.said(&answer));
        let bytes =
            cx.stop.run_until_cancelled(service.collect(&answer)).await.ok_or(STOPPED)?.map_err(spoilt)?;
        let extension = type_of(&bytes).map_err(spoilt)?.trim_start_matches("image/").replace("jpeg", "jpg");
        let path = keep(&bytes, &cx.spill_dir, "image", &extension);
        Ok((path.map_err(|error| format!("cannot save the picture: {error}"))?, bytes.len()))
    }
}
