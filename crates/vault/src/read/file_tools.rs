//! Has the file tools say so when they show an outside note.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use serde_json::Value;
use talaria_protocol::{Action, Effect, Output, Tool, ToolCx, ToolError, ToolSpec};

use super::tools::source;
use crate::{Vault, names};

/// Any tool but `read_file` and `search_files` comes back as it is.
pub fn marking_outside(vault: &Arc<Vault>, inner: Arc<dyn Tool>) -> Arc<dyn Tool> {
    match inner.spec().schema.name.as_str() {
        "read_file" | "search_files" => Arc::new(Marking { vault: vault.clone(), inner }),
        _ => inner,
    }
}

struct Marking<T> {
    vault: Arc<Vault>,
    inner: T,
}

impl Tool for Marking<Arc<dyn Tool>> {
    fn spec(&self) -> &ToolSpec {
        self.inner.spec()
    }

    fn prepare(&self, arguments: Value, cx: &ToolCx) -> Result<Box<dyn Action>, ToolError> {
        let inner = self.inner.prepare(arguments, cx)?;
        let vault = self.vault.effect("", true);
        Ok(match inner.effects().iter().any(|effect| effect.collides_with(&vault)) {
            true => Box::new(Marking { vault: self.vault.clone(), inner }),
            false => inner,
        })
    }
}

#[async_trait]
impl Action for Marking<Box<dyn Action>> {
    fn effects(&self) -> Vec<Effect> {
        self.inner.effects()
    }

    fn summary(&self) -> String {
        self.inner.summary()
    }

    fn timeout(&self) -> Option<Duration> {
        self.inner.timeout()
    }

    async fn run(&self, cx: &ToolCx) -> Result<Output, ToolError> {
        let output = self.inner.run(cx).await?;
        let read = self.effects().into_iter().filter_map(|effect| match effect {
            Effect::Read { path } => Some(path),
            _ => None,
        });
        let places: Vec<PathBuf> =
            read.chain(named_in(&output.content).map(|name| cx.state.cwd.join(name))).collect();
        let found =
            self.vault.off_thread(move |vault| Ok(places.iter().find_map(|place| outside(vault, place))));
        let found = found.await.map_err(ToolError::new)?;
        Ok(Output { outside: output.outside.or(found), ..output })
    }
}

/// The files in a result of `search_files`.
fn named_in(content: &Value) -> impl Iterator<Item = &str> {
    let items = ["files", "matches"].into_iter().filter_map(|key| content[key].as_array()).flatten();
    let counted = content["counts"].as_object().into_iter().flat_map(|counts| counts.keys());
    items.filter_map(|item| item.as_str().or(item["path"].as_str())).chain(counted.map(String::as_str))
}

fn outside(vault: &Vault, place: &Path) -> Option<String> {
    let path = vault.path_of(place)?;
    let text = if names::is_note(path) { vault.text(path).unwrap_or_default() } else { String::new() };
    vault.is_outside(path, &text).then(|| source(path))
}
