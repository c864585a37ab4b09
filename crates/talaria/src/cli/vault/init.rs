//! `talaria vault init`.

use std::path::Path;

use anyhow::{Context, Result, anyhow, ensure};
use talaria_vault::is_dotted;

use crate::cli::config::{change, load_aloud};
use crate::cli::output;
use crate::home::Home;
use crate::rules::resolve;

pub async fn run(home: &Home, typed: &Path) -> Result<()> {
    let folder = resolve(&std::env::current_dir()?, typed)?;
    let path = folder.to_str().context("the folder's name is not UTF-8; rename it")?;
    folder
        .read_dir()
        .with_context(|| format!("{path} is not a folder that can be read; give the vault's own"))?;
    let own = resolve(&folder, &home.path)?;
    ensure!(
        own.strip_prefix(&folder).ok().is_none_or(|inside| is_dotted(&inside.to_string_lossy())),
        "{path} holds Talaria's own home, which is no part of a vault; give the vault's own folder"
    );
    change(home, "vault.path", Some(&path.into()))?;
    match folder.ancestors().find(|above| above.join(".obsidian").is_dir()) {
        Some(top) if top == folder => {}
        Some(top) => output::warning(&format!("this is only a part of the vault {}", top.display())),
        None => output::warning("it has no `.obsidian` folder; plain Markdown files work all the same"),
    }
    let loaded = load_aloud(home)?;
    let survey = super::connected(&loaded)?
        .off_thread(|vault| vault.survey())
        .await
        .map_err(|cause| anyhow!(cause))?;
    survey.warnings.iter().for_each(|warning| output::warning(warning));
    output::print(format!("Connected {path}. Notes indexed: {}.", survey.notes))?;
    output::print("The agent can read all that `vault.folders` does not close. To close a folder:")?;
    Ok(output::print("  talaria config set vault.folders.Private none")?)
}
