//! Writing to the vault.

mod edits;
mod moves;
mod rules;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde_json::Value;
use talaria_protocol::{Action, Effect, ToolCx};
use talaria_vault::write::{Terms, Writer};
use talaria_vault::{Settings, Setup, Vault};

const SECRET: &str = "hunter2-4f9a81c2";

struct Desk {
    top: PathBuf,
    vault: Arc<Vault>,
    writer: Arc<Writer>,
    _folder: tempfile::TempDir,
}

impl Desk {
    fn new(settings: Value, files: &[(&str, &str)]) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let top = folder.path().canonicalize().unwrap().join("vault");
        std::fs::create_dir(&top).unwrap();
        let settings = Settings { path: Some(top.clone()), ..serde_json::from_value(settings).unwrap() };
        let (vault, writer) = connect(settings, &top);
        let desk = Self { top, vault, writer, _folder: folder };
        files.iter().for_each(|(path, text)| desk.put(path, text));
        desk
    }

    fn put(&self, path: &str, content: impl AsRef<[u8]>) {
        let place = self.top.join(path);
        std::fs::create_dir_all(place.parent().unwrap()).unwrap();
        std::fs::write(place, content).unwrap();
    }

    fn text(&self, path: &str) -> String {
        std::fs::read_to_string(self.top.join(path)).unwrap_or_else(|error| panic!("{path}: {error}"))
    }

    fn all(&self) -> BTreeMap<String, Vec<u8>> {
        let files = self.vault.storage().list("").unwrap().files.into_iter();
        files.map(|(path, _)| (path.clone(), std::fs::read(self.top.join(path)).unwrap())).collect()
    }

    fn cx(&self) -> ToolCx {
        ToolCx::new("session".into(), self.top.clone(), self.top.with_file_name("spill"), 50_000)
    }

    fn prepare(&self, tool: &str, arguments: Value) -> Result<Box<dyn Action>, String> {
        let tools = [self.writer.tools(), talaria_vault::read::tools(&self.vault)].concat();
        let tool = tools.iter().find(|own| own.spec().schema.name == tool).ok_or("no such tool")?;
        tool.prepare(arguments, &self.cx()).map_err(|error| error.message)
    }

    /// What the gate would make a draft is the error `draft`.
    async fn call(&self, tool: &str, arguments: Value) -> Result<Value, String> {
        let action = self.prepare(tool, arguments)?;
        if action.effects().iter().any(|effect| matches!(effect, Effect::Remember { .. })) {
            return Err("draft".to_owned());
        }
        action.run(&self.cx()).await.map(|output| output.content).map_err(|error| error.message)
    }
}

fn connect(settings: Settings, top: &Path) -> (Arc<Vault>, Arc<Writer>) {
    let setup = Setup {
        settings: settings.clone(),
        cache: top.with_file_name("cache"),
        rest_key: Some(crate::obsidian::KEY.to_owned()),
        embedder: None,
        mask: Box::new(str::to_owned),
        watch: false,
    };
    let vault = Vault::new(setup).unwrap();
    let writer = Writer::new(vault.clone(), move || Terms {
        settings: settings.clone(),
        holds_secret: Box::new(|text| text.contains(SECRET)),
        now: "2027-01-02T08:05:00+00:00[UTC]".parse().unwrap(),
    });
    (vault, writer)
}

#[track_caller]
fn refused<T: std::fmt::Debug>(result: Result<T, String>, words: &str) {
    assert!(result.as_ref().is_err_and(|cause| cause.contains(words)), "no {words:?} in {result:?}");
}
