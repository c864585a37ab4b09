//! `talaria vault sync`.

use anyhow::Result;
use talaria_vault::sync;

use crate::cli::output;
use crate::config::Loaded;
use crate::features;
use crate::models::ConfiguredModels;

pub async fn run(loaded: &Loaded) -> Result<()> {
    let vault = super::connected(loaded)?;
    let alert = features::vault::alarm(&ConfiguredModels::new(&loaded.home, loaded));
    let alarm: sync::Alarm = std::sync::Arc::new(move |warning| {
        output::warning(warning);
        alert(warning);
    });
    let synced = sync::sync(&vault, &alarm).await.map_err(anyhow::Error::msg)?;
    Ok(output::print(synced.summary())?)
}
