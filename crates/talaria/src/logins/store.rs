//! `logins.json`: each provider's tokens. Reading needs no lock, since the file is replaced whole.

use std::collections::BTreeMap;
use std::fs::File;
use std::os::unix::fs::OpenOptionsExt;

use anyhow::{Context, Result, anyhow};
use serde::{Deserialize, Serialize};

use super::{Service, update_privately};
use crate::home::{Home, read_text};

#[derive(Clone, Serialize, Deserialize)]
pub struct Login {
    /// The server that issued the tokens, and so the only one that is shown the refresh token.
    pub(super) server: String,
    pub(super) client_id: String,
    pub(super) access_token: String,
    pub(super) refresh_token: Option<String>,
    /// In Unix seconds; never, if unset.
    pub(super) expires_at: Option<i64>,
    /// A little before `expires_at`.
    pub(super) renew_at: Option<i64>,
}

impl Login {
    /// Whether only logging in again can help.
    pub fn has_ended(&self) -> bool {
        self.has_expired() && self.refresh_token.is_none()
    }

    pub(super) fn has_expired(&self) -> bool {
        self.expires_at.is_some_and(|at| at <= now())
    }

    pub(super) fn is_due(&self) -> bool {
        self.has_expired() || self.refresh_token.is_some() && self.renew_at.is_some_and(|at| at <= now())
    }
}

pub(super) fn now() -> i64 {
    jiff::Timestamp::now().as_second()
}

pub fn stored(home: &Home, service: &Service) -> Result<Option<Login>> {
    Ok(parse(home, &read_text(&home.logins())?.unwrap_or_default())?.remove(service.provider))
}

/// Deletes the tokens here, and says whether there were any. The provider is not told.
pub async fn forget(home: &Home, service: &Service) -> Result<bool> {
    let lock = Lock::take(home).await?;
    let found = stored(home, service)?.is_some();
    if found {
        lock.save(service, None)?;
    }
    Ok(found)
}

/// The right to change a home's logins. It is a file of its own because it is held across a request.
pub(super) struct Lock {
    home: Home,
    _file: File,
}

impl Lock {
    pub async fn take(home: &Home) -> Result<Self> {
        home.create()?;
        let path = home.path.join("logins.lock");
        let file = File::options().create(true).append(true).mode(0o600).open(&path);
        let file = tokio::task::spawn_blocking(|| file.and_then(|file| file.lock().map(|()| file))).await?;
        Ok(Self {
            home: home.clone(),
            _file: file.with_context(|| format!("cannot lock {}", path.display()))?,
        })
    }

    pub fn save(&self, service: &Service, login: Option<&Login>) -> Result<()> {
        update_privately(&self.home, &self.home.logins(), |text| {
            let mut logins = parse(&self.home, text)?;
            match login {
                Some(login) => logins.insert(service.provider.to_owned(), login.clone()),
                None => logins.remove(service.provider),
            };
            Ok(serde_json::to_string_pretty(&logins)? + "\n")
        })
    }
}

fn parse(home: &Home, text: &str) -> Result<BTreeMap<String, Login>> {
    if text.trim().is_empty() {
        return Ok(BTreeMap::new());
    }
    // The parser's own message may quote a token.
    serde_json::from_str(text).map_err(|error| {
        anyhow!("{}:{} is damaged; delete the file and log in again", home.logins().display(), error.line())
    })
}
