//! `vision_analyze`: fetches a picture and returns it, for whichever model looks at pictures.

use std::sync::Arc;

use async_trait::async_trait;
use base64::prelude::{BASE64_STANDARD, Engine};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};
use talaria_protocol::{
    Action, Effect, Image, Output, Tool, ToolCx, ToolError, ToolSchema, ToolSpec, parse_arguments, text,
};

use super::source::{Reach, Source};

/// Look at an image, photo or screenshot and answer a question about it, or read its text.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Arguments {
    /// A file's path, an http(s) URL or a data: URL
    image_url: String,
    /// What you want to know
    question: String,
}

pub fn vision_analyze(reach: Arc<dyn Reach>) -> Arc<dyn Tool> {
    let schema = ToolSchema::of::<Arguments>("vision_analyze");
    Arc::new(Analyze { spec: ToolSpec { schema, toolset: "vision".into(), core: false }, reach })
}

struct Analyze {
    spec: ToolSpec,
    reach: Arc<dyn Reach>,
}

struct Look {
    source: Source,
    reach: Arc<dyn Reach>,
}

impl Tool for Analyze {
    fn spec(&self) -> &ToolSpec {
        &self.spec
    }

    fn prepare(&self, arguments: Value, cx: &ToolCx) -> Result<Box<dyn Action>, ToolError> {
        // The gate reads the question, and puts it to whoever looks.
        let Arguments { image_url, question } = parse_arguments(arguments)?;
        if question.trim().is_empty() {
            return Err(ToolError::new("`question` is empty; say what you want to know of the image"));
        }
        Ok(Box::new(Look { source: Source::of(&image_url, &*self.reach, cx)?, reach: self.reach.clone() }))
    }
}

#[async_trait]
impl Action for Look {
    fn effects(&self) -> Vec<Effect> {
        self.source.effect().into_iter().collect()
    }

    fn summary(&self) -> String {
        self.source.name()
    }

    async fn run(&self, cx: &ToolCx) -> Result<Output, ToolError> {
        let (media_type, bytes) = self.source.load(&*self.reach, cx).await.map_err(ToolError::new)?;
        Ok(Output {
            content: json!({ "media_type": media_type, "file_size": bytes.len() }),
            detail: format!("{media_type}, {}", text::size(bytes.len() as u64)),
            images: vec![Image {
                media_type: media_type.to_owned(),
                base64: BASE64_STANDARD.encode(bytes).into(),
            }],
            // Nothing tells who made a file. A URL's mark comes from the call's effect.
            outside: matches!(self.source, Source::File(_))
                .then(|| format!("the image {}", self.source.name())),
            ..Output::default()
        })
    }
}
