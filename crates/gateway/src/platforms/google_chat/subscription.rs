//! Pulls events from Pub/Sub, which keeps each until it is acknowledged.

use std::convert::Infallible;
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};
use talaria_net::{Method, Url};

use super::account::Account;
use super::{ID, events, resource_url};
use crate::adapter::{Fault, FaultKind, Inbound, Intake, Setup};
use crate::platforms::api::{members, text};
use crate::platforms::setting;

const CONSUME: &str = "pubsub.subscriptions.consume";
const BATCH: usize = 50;
/// A pull may come back empty at once.
const AFTER_NOTHING: Duration = Duration::from_millis(250);

pub struct Subscription {
    base: Url,
    /// Such as `projects/P/subscriptions/S`.
    name: String,
}

impl Subscription {
    pub fn read(setup: &Setup<'_>, account: &Account, written: &str) -> Result<Self, String> {
        let project = setting::word(setup, "GOOGLE_CHAT_PROJECT_ID", "project_id")
            .or_else(|| (setup.variable)("GOOGLE_CLOUD_PROJECT"))
            .or(account.project.clone());
        let name = match (&written.trim().split('/').collect::<Vec<_>>()[..], project) {
            (["projects", _, "subscriptions", _], _) => written.trim().into(),
            ([short], Some(project)) => format!("projects/{project}/subscriptions/{short}"),
            _ => {
                return Err(format!(
                    "`{written}` is no subscription; write it like projects/P/subscriptions/S"
                ));
            }
        };
        Ok(Self { base: setting::base_url(setup, ID, "pubsub_url", "https://pubsub.googleapis.com")?, name })
    }

    pub async fn check(&self, account: &Account) -> Result<(), Fault> {
        let cure =
            format!("check that {} exists, and make {} its Pub/Sub Subscriber", self.name, account.email);
        let cause = match self.call(account, "testIamPermissions", json!({ "permissions": [CONSUME] })).await
        {
            Ok(granted) if members(&granted["permissions"]).contains(&CONSUME.into()) => return Ok(()),
            Ok(_) => "the service account may not pull".into(),
            Err(Fault { kind: FaultKind::Refused, message }) => message,
            Err(fault) => return Err(fault),
        };
        Err(Fault::new(FaultKind::Unusable, format!("{cause}; {cure}")))
    }

    pub async fn pull(&self, account: &Account, intake: &dyn Intake) -> Result<Infallible, Fault> {
        self.check(account).await?;
        intake.connected();
        loop {
            let pulled = self.call(account, "pull", json!({ "maxMessages": BATCH })).await?;
            let mut received: Vec<_> = members(&pulled["receivedMessages"]).iter().collect();
            if received.is_empty() {
                tokio::time::sleep(AFTER_NOTHING).await;
                continue;
            }
            // Pub/Sub keeps no order.
            received.sort_by_key(|one| text(&one["message"]["publishTime"]).parse::<jiff::Timestamp>().ok());
            intake.accept(received.iter().filter_map(|one| arrival(&one["message"])).collect(), None).await?;
            let ids: Vec<_> = received.iter().map(|one| &one["ackId"]).collect();
            self.call(account, "acknowledge", json!({ "ackIds": ids })).await?;
        }
    }

    async fn call(&self, account: &Account, verb: &str, body: Value) -> Result<Value, Fault> {
        account
            .call(Method::POST, resource_url(&self.base, &format!("{}:{verb}", self.name)), Some(&body))
            .await
    }
}

fn arrival(message: &Value) -> Option<Inbound> {
    events::arrival(&serde_json::from_slice(&BASE64_STANDARD.decode(text(&message["data"])).ok()?).ok()?)
}
