//! Renders a conversation with the model's own chat template, as `transformers` would, thinking off.

use minijinja::syntax::SyntaxConfig;
use minijinja::value::Serde;
use minijinja::{Environment, Error, ErrorKind};
use serde::Serialize;
use serde_json::json;

const NAME: &str = "chat";

#[derive(Serialize)]
pub struct Turn {
    pub role: &'static str,
    pub content: String,
}

pub struct Template {
    environment: Environment<'static>,
}

impl Template {
    pub fn new(source: String, start_token: String, end_token: String) -> Result<Self, Error> {
        let mut environment = Environment::new();
        environment.set_syntax(SyntaxConfig::builder().trim_blocks(true).lstrip_blocks(true).build()?);
        environment.set_unknown_method_callback(minijinja_contrib::pycompat::unknown_method_callback);
        environment.add_function("raise_exception", |message: String| -> Result<String, Error> {
            Err(Error::new(ErrorKind::InvalidOperation, message))
        });
        environment.add_global("bos_token", start_token);
        environment.add_global("eos_token", end_token);
        environment.add_template_owned(NAME, source)?;
        Ok(Self { environment })
    }

    /// The text up to the point where the assistant's next reply starts.
    pub fn render(&self, turns: &[Turn]) -> Result<String, Error> {
        let context = json!({ "messages": turns, "add_generation_prompt": true, "enable_thinking": false, "tools": null });
        self.environment.get_template(NAME)?.render(Serde(context))
    }
}
