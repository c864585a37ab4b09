//! Finds the messages that came while the door was closed, since Twilio calls only once.
//!
//! The cursor is the second up to which everything has been heard.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use jiff::Timestamp;
use jiff::fmt::rfc2822::DateTimeParser;
use serde_json::Value;

use super::{Sms, arrival};
use crate::adapter::{Fault, FaultKind, Intake};
use crate::platforms::api::{CATCH_UP, members, patiently, text};

/// Twilio's largest page.
const MOST_MESSAGES: &str = "1000";
const AFTER_FAILURE: Duration = Duration::from_secs(30);

pub struct Gap {
    /// `None` at the first start, when nothing old is wanted.
    since: Option<i64>,
    is_filled: AtomicBool,
}

impl Gap {
    pub fn of(intake: &dyn Intake) -> Result<Self, Fault> {
        let earliest = Timestamp::now().as_second() - CATCH_UP.as_secs() as i64;
        let since = intake.cursor()?.and_then(|cursor| cursor.as_i64()).map(|since| since.max(earliest));
        Ok(Self { since, is_filled: false.into() })
    }

    /// It stands still until the gap is filled.
    pub fn cursor(&self) -> Option<Value> {
        self.is_filled.load(Ordering::Relaxed).then(|| Timestamp::now().as_second().into())
    }
}

impl Sms {
    /// Returns only if the credentials are refused. Any other failure leaves the door open.
    pub(super) async fn catch_up(&self, gap: &Gap, intake: &dyn Intake) -> Fault {
        while let Err(fault) = self.fill(gap, intake).await {
            if fault.kind == FaultKind::Unusable {
                return fault;
            }
            tracing::warn!("sms: cannot look for missed messages yet: {fault}");
            tokio::time::sleep(AFTER_FAILURE).await;
        }
        std::future::pending().await
    }

    async fn fill(&self, gap: &Gap, intake: &dyn Intake) -> Result<(), Fault> {
        let (began, mut arrivals) = (Timestamp::now().as_second(), Vec::new());
        if let Some(since) = gap.since {
            let day = Timestamp::from_second(since).unwrap_or_default().to_string();
            let query =
                [("To", self.number.as_str()), ("DateSent>", &day[..10]), ("PageSize", MOST_MESSAGES)];
            let page = patiently(|| self.get(&["Messages.json"], &query)).await?.unwrap_or_default();
            let is_missed = |message: &&Value| {
                let at = DateTimeParser::new().parse_timestamp(text(&message["date_created"]));
                message["direction"] == "inbound" && at.is_ok_and(|at| at.as_second() >= since)
            };
            // Twilio lists the newest first.
            let missed: Vec<_> = members(&page["messages"]).iter().rev().filter(is_missed).collect();
            for message in missed {
                let (id, from, words) =
                    (text(&message["sid"]), text(&message["from"]), text(&message["body"]));
                let may_speak = intake.standing(&arrival(id, from, words, Vec::new()).sender).is_some();
                let media =
                    if may_speak && message["num_media"] != "0" { self.media(id).await? } else { Vec::new() };
                arrivals.push(arrival(id, from, words, media));
            }
        }
        intake.accept(arrivals, Some(began.into())).await?;
        gap.is_filled.store(true, Ordering::Relaxed);
        Ok(())
    }

    async fn media(&self, message: &str) -> Result<Vec<(String, String)>, Fault> {
        let path = ["Messages", message, "Media.json"];
        let listed = patiently(|| self.get(&path, &[])).await?.unwrap_or_default();
        let medium = |medium: &Value| {
            let url = self.url(&["Messages", message, "Media", text(&medium["sid"])]);
            (url.into(), text(&medium["content_type"]).into())
        };
        Ok(members(&listed["media_list"]).iter().map(medium).collect())
    }
}
