//! Logs in by RFC 8628: the user approves a code in any browser while this polls for the tokens.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, bail};
use serde::Deserialize;
use talaria_net::Http;

use super::oauth::{Failure, Grant, post};
use super::store::Lock;
use super::{Service, stored};
use crate::dotenv::Env;
use crate::home::Home;

const GRANT_TYPE: &str = "urn:ietf:params:oauth:grant-type:device_code";
/// The RFC's default interval, and what each `slow_down` adds to it.
const STEP: Duration = Duration::from_secs(5);

/// What the user must be shown.
#[derive(Deserialize)]
pub struct Invitation {
    pub user_code: String,
    pub verification_uri: String,
    /// An address with the code filled in.
    pub verification_uri_complete: Option<String>,
    /// In seconds.
    pub expires_in: u32,
    device_code: String,
    interval: Option<u32>,
}

/// Returns once the tokens are stored.
pub async fn log_in(
    home: &Home,
    env: &Env,
    http: &Http,
    service: &Service,
    client_id: Option<String>,
    show: impl FnOnce(&Invitation),
) -> Result<()> {
    let Service { provider, client_variable, client_advice, server_variable, .. } = service;
    let earlier = stored(home, service)?.map(|login| login.client_id);
    let client_id = client_id.or_else(|| env.get(client_variable)).or(earlier).with_context(|| {
        format!(
            "a login needs an OAuth client id, and Talaria has none registered with {provider}\n\n\
             hint: a key needs no client id; store one with `talaria auth add {provider}`\n\
             hint: or {client_advice}, and give its id in --client-id or {client_variable}"
        )
    })?;
    let server = env.get(server_variable).unwrap_or_else(|| service.server.to_owned());
    let explain = |failure: Failure| match failure {
        Failure::Refused { .. } => {
            anyhow!("{failure}; check that `{client_id}` is a client id with device login enabled")
        }
        Failure::Passing(_) | Failure::Lasting(_) => {
            anyhow!("{failure}; check the connection, and {server_variable} if it is set")
        }
    };

    let mut form = vec![("client_id", client_id.as_str())];
    form.extend(service.scope.map(|scope| ("scope", scope)));
    let invitation: Invitation = post(http, &server, service.device_path, &form).await.map_err(explain)?;
    show(&invitation);

    let form =
        [("grant_type", GRANT_TYPE), ("device_code", &invitation.device_code), ("client_id", &client_id)];
    let (start, life) = (Instant::now(), Duration::from_secs(invitation.expires_in.into()));
    let mut interval = invitation.interval.map_or(STEP, |seconds| Duration::from_secs(seconds.max(1).into()));
    let mut outage = None;
    while interval < life.saturating_sub(start.elapsed()) {
        tokio::time::sleep(interval).await;
        outage = None;
        match post::<Grant>(http, &server, service.token_path, &form).await {
            Ok(grant) => {
                return Lock::take(home).await?.save(service, Some(&grant.into_login(&server, &client_id)));
            }
            Err(Failure::Refused { code, .. }) if code == "authorization_pending" => {}
            Err(Failure::Refused { code, interval: asked, .. }) if code == "slow_down" => {
                interval = (interval + STEP).max(Duration::from_secs(asked.unwrap_or(0)));
            }
            Err(Failure::Refused { code, .. }) if code == "expired_token" => break,
            Err(Failure::Refused { code, .. }) if code == "access_denied" => {
                bail!("the login was denied in the browser; run `talaria auth login {provider}` to try again")
            }
            Err(failure @ Failure::Passing(_)) => {
                interval *= 2;
                outage = Some(failure);
            }
            Err(failure) => return Err(explain(failure)),
        }
    }
    Err(outage.map_or_else(
        || {
            anyhow!(
                "the code expired before it was approved; run `talaria auth login {provider}` for a new one"
            )
        },
        explain,
    ))
}
