//! The `file` toolset: `read_file`, `write_file`, `patch` and `search_files`.
//!
//! The disk is reached only through [`Files`], and only within the call's bounds. Results
//! fit the session's output limit and say what they leave out.

mod change;
mod document;
mod fence;
mod glob;
mod grep;
mod hunk;
mod patch;
mod pdf;
pub mod picture;
mod plan;
mod read;
mod replace;
mod search;
mod site;
mod v4a;
mod write;

use std::sync::Arc;

use async_trait::async_trait;
use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde_json::Value;
use talaria_protocol::files::Files;
use talaria_protocol::{
    Action, Effect, Output, Tool, ToolCx, ToolError, ToolSchema, ToolSpec, parse_arguments,
};

use fence::Fenced;
pub use pdf::PdfReader;
use site::Site;

#[derive(Debug, Clone)]
pub struct Settings {
    /// The most lines in one page of `read_file`.
    pub max_lines: usize,
    /// The most characters in one, if the session's output limit leaves more.
    pub max_chars: usize,
    /// Characters shown of a line before it is cut.
    pub max_line_length: usize,
    /// Without it, a PDF is a binary file like any other.
    pub pdfs: Option<Arc<PdfReader>>,
}

impl Default for Settings {
    fn default() -> Self {
        Self { max_lines: 2000, max_chars: usize::MAX, max_line_length: 2000, pdfs: None }
    }
}

/// Speaks for files that have rules of their own, as the vault's do. Given what a call declares, it says
/// what more it must, or why it is refused.
pub type Warden = Arc<dyn Fn(&[Effect], &ToolCx, Rehearsal<'_>) -> Result<Vec<Effect>> + Send + Sync>;
/// Runs the call with its changes sent to these files.
pub type Rehearsal<'a> = &'a dyn Fn(Arc<dyn Files>) -> Result<()>;

pub fn tools(files: Arc<dyn Files>, settings: Settings) -> Vec<Arc<dyn Tool>> {
    warded_tools(files, settings, None)
}

pub fn warded_tools(files: Arc<dyn Files>, settings: Settings, warden: Option<Warden>) -> Vec<Arc<dyn Tool>> {
    vec![
        FileTool::of::<read::Read>("read_file", &files, &settings, &warden),
        FileTool::of::<write::Write>("write_file", &files, &settings, &warden),
        FileTool::of::<patch::Patch>("patch", &files, &settings, &warden),
        FileTool::of::<search::Search>("search_files", &files, &settings, &warden),
    ]
}

type Result<T> = std::result::Result<T, ToolError>;

/// A checked call of one file tool.
trait Job: Send + Sync + Sized + 'static {
    type Arguments: DeserializeOwned + JsonSchema;

    fn new(arguments: Self::Arguments, site: &Site) -> Result<Self>;
    fn effects(&self) -> Vec<Effect>;
    fn summary(&self, site: &Site) -> String;
    /// Blocks.
    fn run(&self, site: &Site) -> Result<Output>;
}

struct FileTool {
    spec: ToolSpec,
    files: Arc<dyn Files>,
    settings: Settings,
    warden: Option<Warden>,
    prepare: Prepare,
}

type Prepare = fn(Value, Site, Option<&Warden>, &ToolCx) -> Result<Box<dyn Action>>;

impl FileTool {
    fn of<J: Job>(
        name: &str,
        files: &Arc<dyn Files>,
        settings: &Settings,
        warden: &Option<Warden>,
    ) -> Arc<dyn Tool> {
        Arc::new(Self {
            spec: ToolSpec {
                schema: ToolSchema::of::<J::Arguments>(name),
                toolset: "file".into(),
                core: true,
            },
            files: files.clone(),
            settings: settings.clone(),
            warden: warden.clone(),
            prepare: |arguments, site, warden, cx| {
                let job = Arc::new(J::new(parse_arguments(arguments)?, &site)?);
                let mut effects = job.effects();
                if let Some(warden) = warden {
                    let rehearse = |witness: Arc<dyn Files>| {
                        let files = Fenced { rehearsal: true, witness: Some(witness), ..site.files.clone() };
                        job.run(&Site { files, ..site.clone() }).map(drop)
                    };
                    effects.extend(warden(&effects, cx, &rehearse)?);
                }
                Ok(Box::new(Call { job, site, effects }))
            },
        })
    }
}

impl Tool for FileTool {
    fn spec(&self) -> &ToolSpec {
        &self.spec
    }

    fn prepare(&self, mut arguments: Value, cx: &ToolCx) -> Result<Box<dyn Action>> {
        // Models send null for a parameter that they mean to leave out.
        if let Some(object) = arguments.as_object_mut() {
            object.retain(|_, value| !value.is_null());
        }
        let site = Site::new(self.files.clone(), self.settings.clone(), cx)?;
        (self.prepare)(arguments, site, self.warden.as_ref(), cx).map_err(|error| bounded(error, cx))
    }
}

struct Call<J> {
    job: Arc<J>,
    site: Site,
    effects: Vec<Effect>,
}

#[async_trait]
impl<J: Job> Action for Call<J> {
    fn effects(&self) -> Vec<Effect> {
        self.effects.clone()
    }

    fn summary(&self) -> String {
        self.job.summary(&self.site)
    }

    async fn preview(&self, cx: &ToolCx) -> Result<Option<String>> {
        if self.effects().iter().all(Effect::is_repeatable) {
            return Ok(None);
        }
        Ok(self.attempt(cx, true).await?.diff)
    }

    async fn run(&self, cx: &ToolCx) -> Result<Output> {
        self.attempt(cx, false).await
    }
}

impl<J: Job> Call<J> {
    async fn attempt(&self, cx: &ToolCx, rehearsal: bool) -> Result<Output> {
        let job = self.job.clone();
        // Each attempt has a stop signal of its own, and the bounds may have grown since `prepare`.
        let files = Fenced { paths: Arc::new(cx.bounds.paths.clone()), rehearsal, ..self.site.files.clone() };
        let site = Site { files, stop: cx.stop.clone(), limit: cx.output_limit, ..self.site.clone() };
        tokio::task::spawn_blocking(move || job.run(&site))
            .await
            .unwrap_or_else(|error| Err(ToolError::new(format!("the call ended abnormally: {error}"))))
            .map_err(|error| bounded(error, cx))
    }
}

fn bounded(mut error: ToolError, cx: &ToolCx) -> ToolError {
    let kept = crate::fit::head(&error.message, cx.output_limit.saturating_sub(100));
    if kept.len() < error.message.len() {
        error.message = format!("{kept}…");
    }
    error
}
