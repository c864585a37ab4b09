//! The chosen model outside any session: retried, counted and held to the day's caps, with no fallback.

use std::sync::Arc;

use anyhow::Result;
use async_trait::async_trait;
use talaria_core::{BudgetSettings, days_up_to};
use talaria_models::Retrying;
use talaria_protocol::{
    Charge, JournalError, Ledger, Model, ModelChoice, ModelError, ModelInfo, Progress, Reply, Request, Task,
    Watch,
};
use talaria_store::Store;

use crate::config::Loaded;
use crate::home::Home;
use crate::models::ConfiguredModels;

pub async fn open(
    home: &Home,
    loaded: &Loaded,
    choice: &ModelChoice,
    watch: Watch<'_>,
) -> Result<Arc<dyn Model>> {
    let (config, models) = (&loaded.config, ConfiguredModels::new(home, loaded));
    let inner = models.open_bare(choice, watch).await?;
    let counted =
        Counted { inner, store: models.store()?, caps: config.budget.clone(), zone: config.time_zone()? };
    Ok(Arc::new(Retrying { inner: Arc::new(counted), retries: config.agent.api_max_retries }))
}

struct Counted {
    inner: Arc<dyn Model>,
    store: Arc<Store>,
    caps: BudgetSettings,
    zone: jiff::tz::TimeZone,
}

#[async_trait]
impl Model for Counted {
    fn info(&self) -> &ModelInfo {
        self.inner.info()
    }

    async fn reply(&self, request: Request<'_>, watch: Watch<'_>) -> Result<Reply, ModelError> {
        let failed = |error: JournalError| ModelError::unusable(error.0);
        let now = jiff::ZonedDateTime::new(jiff::Timestamp::now(), self.zone.clone());
        if let Some(message) = self.caps.day_stop(&self.store.total(days_up_to(&now, 0)).map_err(failed)?) {
            return Err(ModelError::unusable(message));
        }
        let relay = |progress| match progress {
            Progress::Discarded(reply) => {
                self.charge(&reply).unwrap_or_else(|error| watch(Progress::Warning(error.0)));
            }
            progress => watch(progress),
        };
        let reply = self.inner.reply(request, &relay).await?;
        self.charge(&reply).map(|()| reply).map_err(failed)
    }
}

impl Counted {
    fn charge(&self, reply: &Reply) -> Result<(), JournalError> {
        self.store.charge(jiff::Timestamp::now().as_millisecond(), "cli", &Charge::of(Task::Check, reply))
    }
}
