//! The Obsidian vault: its tools, and the embedding of its notes that is done in the background.

use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use anyhow::{Result, anyhow};
use talaria_protocol::files::expand_tilde;
use talaria_protocol::{Access, Facts, Paths, Right};
use talaria_vault::read::{self, Reader};
use talaria_vault::sync::{self, Alarm};
use talaria_vault::{Setup, Vault};

use super::embedding::embedder;
use crate::config::Loaded;
use crate::models::ConfiguredModels;
use crate::rules::{self, keys};
use crate::wiring::Kit;

/// In the home.
pub const CACHE: &str = "vault-index";
const BUDGET: Duration = Duration::from_secs(120);

pub fn add(kit: &mut Kit, loaded: &Loaded) -> Result<()> {
    let Some(vault) = setup(loaded, &kit.models).and_then(|setup| Vault::new(Setup { watch: true, ..setup }))
    else {
        return Ok(());
    };
    super::vault_writing::add(kit, loaded, &vault);
    for tool in &mut kit.toolsets.tools {
        *tool = read::marking_outside(&vault, tool.clone());
    }
    kit.toolsets.tools.extend(read::tools(&vault));
    kit.toolsets.tools.extend(vault.folder().map(|_| sync::tool(vault.clone(), alarm(&kit.models))));
    kit.knowledge.push(vault);
    Ok(())
}

pub fn alarm(models: &ConfiguredModels) -> Alarm {
    const KEY: &str = "vault:conflict";
    let models = models.clone();
    Arc::new(move |alert| {
        let raised = models
            .store()
            .and_then(|facts| facts.swap(KEY, facts.get(KEY)?.as_ref(), Some(&alert.into()), Some(alert)));
        if let Err(error) = raised {
            tracing::error!("{alert}\nThat could not be raised as an alert: {error}");
        }
    })
}

/// `None` if no vault is connected. It is for a short process, so the folder is not watched.
pub fn open(loaded: &Loaded, models: &ConfiguredModels) -> Option<Arc<Vault>> {
    setup(loaded, models).and_then(Vault::new)
}

/// The vault's folder, resolved. A relative `vault.path` leads from the home.
pub fn folder(loaded: &Loaded) -> Option<PathBuf> {
    loaded.config.vault.path.as_deref().map(|path| resolved(loaded, path))
}

fn resolved(loaded: &Loaded, path: &Path) -> PathBuf {
    let home = &loaded.home.path;
    rules::resolve(home, path).unwrap_or_else(|_| home.join(expand_tilde(path)))
}

fn setup(loaded: &Loaded, models: &ConfiguredModels) -> Option<Setup> {
    let mut settings = Some(&loaded.config.vault).filter(|settings| settings.is_connected())?.clone();
    settings.path = folder(loaded);
    settings.rest.certificate = settings.rest.certificate.map(|path| resolved(loaded, &path));
    let (own, mask) = (loaded.clone(), OnceLock::new());
    Some(Setup {
        settings,
        cache: loaded.home.path.join(CACHE),
        rest_key: loaded.env.get("OBSIDIAN_API_KEY"),
        embedder: embedder(loaded, models),
        mask: Box::new(move |text| mask.get_or_init(|| keys::mask(&own.home, &own)).hide(text).into_owned()),
        watch: false,
    })
}

/// For work with no session. Nobody can be asked, so what a rule would ask about is hidden too.
pub fn reader(loaded: &Loaded, vault: Arc<Vault>) -> Result<Reader> {
    let (approvals, mut bounds) = (&loaded.config.approvals, Paths::default());
    for rule in approvals.deny.iter().chain(&approvals.ask) {
        if let Right::Read(path) = rules::right(rule, vault.folder().unwrap_or(&loaded.home.path))? {
            bounds.lower(&path, Access::Hidden);
        }
    }
    Ok(Reader { vault, bounds, max_bytes: usize::MAX, local_only: loaded.config.local_only })
}

/// Whether [`catch_up`] is worth a process.
pub fn is_due(loaded: &Loaded) -> Result<bool> {
    Ok(embedding_reader(loaded)?.is_some_and(|reader| reader.is_behind()))
}

/// Embeds notes for a bounded time, and says what there is to say.
pub async fn catch_up(loaded: &Loaded) -> Result<Option<String>> {
    let Some(reader) = embedding_reader(loaded)? else { return Ok(None) };
    let made = reader.catch_up(BUDGET).await;
    let made = made.map_err(|cause| anyhow!("cannot index the vault by meaning: {cause}"))?;
    let more = if reader.is_behind() { "; more are left for the next `talaria review`" } else { "" };
    Ok((made > 0).then(|| format!("Passages of the vault indexed by meaning: {made}{more}")))
}

fn embedding_reader(loaded: &Loaded) -> Result<Option<Reader>> {
    let is_wanted = loaded.config.embedding.enabled && loaded.config.vault.is_connected();
    let vault = is_wanted.then(|| open(loaded, &ConfiguredModels::new(&loaded.home, loaded))).flatten();
    vault.map(|vault| reader(loaded, vault)).transpose()
}
