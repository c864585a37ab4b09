//! Keeps keys and logins in the home, for the owner's eyes only.
//!
//! A login's access token stands in for its provider's key variable while that is unset.
//!
//! Invariant: Talaria logs in under a client id that the user gives it, and knows no other.

pub mod device;
mod oauth;
mod renewing;
pub mod slots;
mod store;

use std::fs::Permissions;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use anyhow::{Context, Result};

use crate::dotenv;
use crate::home::Home;
pub use renewing::{current, freshen, remote};
pub use store::{forget, stored};

/// A provider that documents a device login for programs other than its own.
pub struct Service {
    pub provider: &'static str,
    /// The key variable that the access token stands in for.
    pub key_variable: &'static str,
    pub client_variable: &'static str,
    /// How a user comes by a client id.
    pub client_advice: &'static str,
    server: &'static str,
    server_variable: &'static str,
    device_path: &'static str,
    token_path: &'static str,
    scope: Option<&'static str>,
}

pub const SERVICES: &[Service] = &[
    Service {
        provider: "copilot",
        key_variable: "COPILOT_GITHUB_TOKEN",
        client_variable: "COPILOT_CLIENT_ID",
        client_advice: "register an OAuth app at https://github.com/settings/developers, with device flow enabled",
        server: "https://github.com",
        server_variable: "COPILOT_LOGIN_BASE_URL",
        device_path: "/login/device/code",
        token_path: "/login/oauth/access_token",
        scope: None,
    },
    Service {
        provider: "huggingface",
        key_variable: "HF_TOKEN",
        client_variable: "HF_CLIENT_ID",
        client_advice: "create an OAuth app with no secret at https://huggingface.co/settings/applications/new",
        server: "https://huggingface.co",
        server_variable: "HF_LOGIN_BASE_URL",
        device_path: "/oauth/device",
        token_path: "/oauth/token",
        scope: Some("inference-api"),
    },
];

impl Service {
    pub fn of(provider: &str) -> Option<&'static Service> {
        SERVICES.iter().find(|service| service.provider == provider)
    }
}

/// The stored access token that stands in for this key variable. It may have expired.
pub fn token(home: &Home, variable: &str) -> Option<String> {
    let service = SERVICES.iter().find(|service| service.key_variable == variable)?;
    let login = stored(home, service).inspect_err(|error| tracing::warn!("{error:#}"));
    Some(login.ok()??.access_token)
}

/// Sets a variable in `.env`, or takes it out.
pub fn set_key(home: &Home, variable: &str, key: Option<&str>) -> Result<()> {
    update_privately(home, &home.env(), |text| dotenv::edit(text, variable, key))
}

/// The mode is narrowed first, so that the new text is never open to others.
fn update_privately(home: &Home, path: &Path, change: impl FnOnce(&str) -> Result<String>) -> Result<()> {
    home.update(path, |text| {
        if path.exists() {
            std::fs::set_permissions(path, Permissions::from_mode(0o600))
                .with_context(|| format!("cannot make {} private; check who owns it", path.display()))?;
        }
        change(text)
    })
}
