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

use crate::config::{Config, Loaded};
use crate::home::Home;
use crate::models::ConfiguredModels;

pub async fn open(
    home: &Home,
    loaded: &Loaded,
    choice: &ModelChoice,
    watch: Watch<'_>,
) -> Result<Arc<dyn Model>> {
    let models = ConfiguredModels::new(home, loaded);
    counted(models.open_bare(choice, watch).await?, &models, &loaded.config, (Task::Check, "cli"))
}

/// The model that `choice` names, or else the main one, for a task of the owner's.
pub async fn chosen(
    loaded: &Loaded,
    choice: &ModelChoice,
    task: Task,
    watch: Watch<'_>,
) -> Result<Arc<dyn Model>> {
    let models = ConfiguredModels::new(&loaded.home, loaded);
    counted(models.open_bare(choice, watch).await?, &models, &loaded.config, (task, task.name()))
}

/// For background work: the first of the auxiliary models of `stand_ins` that is set, or else the main one.
pub async fn for_task(loaded: &Loaded, task: Task, stand_ins: &[Task]) -> Result<Arc<dyn Model>> {
    let models = ConfiguredModels::new(&loaded.home, loaded);
    counted(models.open_bare_auxiliary(stand_ins, &drop).await?, &models, &loaded.config, (task, task.name()))
}

fn counted(
    inner: Arc<dyn Model>,
    models: &ConfiguredModels,
    config: &Config,
    (task, source): (Task, &'static str),
) -> Result<Arc<dyn Model>> {
    let (store, caps, zone) = (models.store()?, config.budget.clone(), config.time_zone()?);
    let counted = Counted { inner, store, caps, zone, task, source };
    Ok(Arc::new(Retrying { inner: Arc::new(counted), retries: config.agent.api_max_retries }))
}

struct Counted {
    inner: Arc<dyn Model>,
    store: Arc<Store>,
    caps: BudgetSettings,
    zone: jiff::tz::TimeZone,
    task: Task,
    source: &'static str,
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
        self.store.charge(jiff::Timestamp::now().as_millisecond(), self.source, &Charge::of(self.task, reply))
    }
}
