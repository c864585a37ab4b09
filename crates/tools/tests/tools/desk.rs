//! A temporary folder with the real tools in front of it.

use std::fs;
use std::path::PathBuf;
use std::sync::Arc;

use serde_json::Value;
use talaria_host::LocalFiles;
use talaria_protocol::{Action, Output, Tool, ToolCx, ToolError};
use talaria_tools::{clarify, files, todo};

pub struct Desk {
    pub cx: ToolCx,
    pub tools: Vec<Arc<dyn Tool>>,
    _folder: tempfile::TempDir,
}

impl Desk {
    pub fn new() -> Self {
        Self::with(files::Settings::default())
    }

    pub fn with(settings: files::Settings) -> Self {
        let folder = tempfile::tempdir().expect("a temporary folder");
        let root = folder.path().canonicalize().expect("its real path");
        let mut tools = files::tools(Arc::new(LocalFiles::new(Some(root.join("home")))), settings);
        tools.extend([todo::tool(), clarify::tool()]);
        Self {
            cx: ToolCx::new("test".into(), root.clone(), root.join("spill"), 50_000),
            tools,
            _folder: folder,
        }
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.cx.workspace.join(name)
    }

    pub fn put(&self, name: &str, content: impl AsRef<[u8]>) {
        let path = self.path(name);
        fs::create_dir_all(path.parent().expect("a folder")).expect("folders are made");
        fs::write(path, content).expect("the file is written");
    }

    pub fn bytes(&self, name: &str) -> Vec<u8> {
        fs::read(self.path(name)).expect("the file is there")
    }

    pub fn text(&self, name: &str) -> String {
        String::from_utf8(self.bytes(name)).expect("UTF-8")
    }

    pub fn prepare(&self, name: &str, arguments: Value) -> Result<Box<dyn Action>, ToolError> {
        let tool = self.tools.iter().find(|tool| tool.spec().schema.name == name).expect("a known tool");
        tool.prepare(arguments, &self.cx)
    }

    /// Every call in every test is held to the output limit, and may not panic.
    pub fn call(&self, name: &str, arguments: Value) -> Result<Output, ToolError> {
        let runtime = tokio::runtime::Builder::new_current_thread().build().expect("a runtime");
        let result = self.prepare(name, arguments).and_then(|action| runtime.block_on(action.run(&self.cx)));
        let shown = result.as_ref().map_or_else(ToString::to_string, |output| output.content.to_string());
        assert!(shown.len() <= self.cx.output_limit, "{} bytes: {shown}", shown.len());
        assert!(!shown.contains("ended abnormally"), "{shown}");
        result
    }

    #[track_caller]
    pub fn ok(&self, name: &str, arguments: Value) -> Value {
        self.call(name, arguments).expect("the call succeeds").content
    }

    #[track_caller]
    pub fn refuses(&self, name: &str, arguments: Value, words: &str) {
        let error = self.call(name, arguments).expect_err("the call fails").message;
        assert!(error.contains(words), "expected `{words}` in: {error}");
    }
}

#[track_caller]
pub fn string(value: &Value) -> &str {
    value.as_str().expect("a string")
}
