//! The people who are let in on chat platforms by a code.

use anyhow::{Error, Result, ensure};
use serde::Deserialize;
use serde_json::{Value, json};
use talaria_gateway::pairing::Pairing;
use talaria_gateway::platforms::PLATFORMS;

use crate::dashboard::Request;

fn open(request: &Request) -> Pairing {
    Pairing::new(&request.profile.home.path, jiff::Timestamp::now().as_millisecond())
}

fn platforms() -> impl Iterator<Item = &'static str> {
    PLATFORMS.iter().map(|platform| platform.id)
}

/// The id is part of a file's name.
fn known(platform: &str) -> Result<&str> {
    ensure!(platforms().any(|id| id == platform), "there is no such platform");
    Ok(platform)
}

pub async fn list(request: Request) -> Result<Value> {
    let pairing = open(&request);
    let people = platforms().map(|id| pairing.people(id)).collect::<Result<Vec<_>, _>>();
    Ok(json!({ "people": people.map_err(Error::msg)?.concat() }))
}

#[derive(Deserialize)]
#[serde(tag = "action", rename_all = "snake_case")]
enum Action {
    Approve { platform: String, code: String, owner: bool },
    Revoke { platform: String, user: String },
    ClearPending,
}

pub async fn act(request: Request) -> Result<Value> {
    let pairing = open(&request);
    let done = match request.json()? {
        Action::Approve { platform, code, owner } => {
            pairing.approve(known(&platform)?, &code, owner).map(|person| json!(person))
        }
        Action::Revoke { platform, user } => pairing.revoke(known(&platform)?, &user).map(|_| json!({})),
        Action::ClearPending => {
            platforms().try_for_each(|id| pairing.clear_pending(id).map(drop)).map(|()| json!({}))
        }
    };
    done.map_err(Error::msg)
}
