//! A vault in a temporary folder, and its reading tools.

use std::path::PathBuf;
use std::sync::Arc;

use serde_json::{Value, json};
use talaria_protocol::{Output, ToolCx};
use talaria_vault::{Setup, Vault, read};

pub struct Shelf {
    pub root: PathBuf,
    pub cache: PathBuf,
    /// Watches the folder, as in a chat or the daemon.
    pub vault: Arc<Vault>,
    pub cx: ToolCx,
    _folder: tempfile::TempDir,
}

impl Shelf {
    pub fn new(files: &[(&str, &str)]) -> Self {
        Self::with(json!({}), files)
    }

    /// `settings` is the config's `vault` section, less the path.
    pub fn with(settings: Value, files: &[(&str, &str)]) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let top = folder.path().canonicalize().unwrap();
        let (root, cache) = (top.join("vault"), top.join("cache"));
        std::fs::create_dir(&root).unwrap();
        let vault = Vault::new(setup(&root, &cache, settings)).unwrap();
        let cx = ToolCx::new("session".to_owned(), top.clone(), top.join("spill"), 50_000);
        let shelf = Self { root, cache, vault, cx, _folder: folder };
        files.iter().for_each(|(path, text)| shelf.write(path, text));
        shelf
    }

    /// What another process would open the same vault and index with.
    pub fn setup(&self, settings: Value) -> Setup {
        setup(&self.root, &self.cache, settings)
    }

    pub fn write(&self, path: &str, content: impl AsRef<[u8]>) {
        let place = self.root.join(path);
        std::fs::create_dir_all(place.parent().unwrap()).unwrap();
        std::fs::write(place, content).unwrap();
    }

    pub fn try_call(&self, tool: &str, arguments: Value) -> Result<Output, String> {
        let tools = read::tools(&self.vault);
        let tool = tools.iter().find(|own| own.spec().schema.name == tool).unwrap();
        let action = tool.prepare(arguments, &self.cx).map_err(|error| error.message)?;
        block_on(action.run(&self.cx)).map_err(|error| error.message)
    }

    #[track_caller]
    pub fn call(&self, tool: &str, arguments: Value) -> Value {
        self.try_call(tool, arguments).unwrap().content
    }

    /// What a search says to cite, the best first.
    #[track_caller]
    pub fn cites(&self, query: &str) -> Vec<String> {
        column(&self.call("vault_search", json!({ "query": query }))["results"], "cite")
    }
}

pub fn setup(root: &std::path::Path, cache: &std::path::Path, mut settings: Value) -> Setup {
    settings["path"] = json!(root);
    Setup {
        settings: serde_json::from_value(settings).unwrap(),
        cache: cache.to_owned(),
        rest_key: None,
        embedder: None,
        mask: Box::new(|text| text.replace("hunter2", "[hidden]")),
        watch: true,
    }
}

pub fn block_on<T>(work: impl Future<Output = T>) -> T {
    tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap().block_on(work)
}

#[track_caller]
pub fn column(rows: &Value, key: &str) -> Vec<String> {
    rows.as_array().unwrap().iter().map(|row| row[key].as_str().unwrap().to_owned()).collect()
}

#[track_caller]
pub fn has(text: impl ToString, words: &[&str]) {
    let text = text.to_string();
    words.iter().for_each(|word| assert!(text.contains(word), "no {word:?} in:\n{text}"));
}
