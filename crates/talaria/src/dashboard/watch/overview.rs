//! Whether all is well, and what the models have cost.

use anyhow::Result;
use serde_json::{Value, json};
use talaria_core::days_up_to;
use talaria_protocol::{Group, Ledger, Spent};

use super::{Request, Route, count};
use crate::cli::insights::{as_json, each_day};
use crate::cli::status::Status;

const MAX_DAYS: u32 = 366;
const MAX_GROUPS: usize = 200;

pub fn routes() -> Vec<Route> {
    vec![Route::new("GET /overview", overview), Route::new("GET /overview/spending", spending)]
}

/// All that `talaria status --json` prints, and the caps and the config's warnings.
async fn overview(request: Request) -> Result<Value> {
    let loaded = request.profile.loaded()?;
    let (mut status, budget) = (Status::read(&loaded).await?.as_json(), &loaded.config.budget);
    status["caps"] = json!({ "tokens": budget.tokens_per_day, "usd": budget.usd_per_day });
    status["warnings"] = json!(loaded.warnings);
    Ok(status)
}

async fn spending(request: Request) -> Result<Value> {
    let days = u16::try_from(count(&request, "days", 30, MAX_DAYS)?)?;
    let (store, now) = (request.profile.store()?, request.profile.loaded()?.config.now()?);
    let groups = |scope, group| -> Result<Vec<Value>> {
        let row = |(name, spent): &(String, Spent)| as_json(name, spent);
        Ok(store.breakdown(scope, group)?.iter().take(MAX_GROUPS).map(row).collect())
    };
    let day =
        |(date, scope): (String, _)| Ok(json!({ "date": date, "models": groups(scope, Group::Model)? }));
    let all = days_up_to(&now, days - 1);
    Ok(json!({
        "total": as_json("total", &store.total(all)?),
        "by_day": each_day(&now, days)?.into_iter().rev().map(day).collect::<Result<Vec<_>>>()?,
        "by_model": groups(all, Group::Model)?,
        "by_source": groups(all, Group::Source)?,
    }))
}
