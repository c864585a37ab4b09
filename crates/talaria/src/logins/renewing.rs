//! Keeps a login's access token alive.
//!
//! Invariant: a refresh token works once, and a second use may revoke the login. So it is read and
//! spent under a lock that all processes share, and its successor is on disk before anything uses it.

use std::sync::Arc;

use async_trait::async_trait;
use talaria_models::{Endpoint, Remote};
use talaria_net::Http;
use talaria_protocol::{Model, ModelError, ModelInfo, Reply, Request, Watch};

use super::oauth::{Failure, Grant, post};
use super::store::{Lock, Login, now};
use super::{SERVICES, Service, stored, token};
use crate::dotenv::Env;
use crate::home::Home;

/// The endpoint's model. If its key is a login's token, that is renewed when due and once after a 401.
pub fn remote(home: &Home, env: &Env, endpoint: Endpoint, http: &Http) -> Arc<dyn Model> {
    let http = http.clone();
    match behind(home, env, &endpoint) {
        Some(service) => Arc::new(Renewing { home: home.clone(), service, endpoint, http }),
        None => Arc::new(Remote { endpoint, http }),
    }
}

/// For a request that does not go through [`remote`]: if the key is a login's token, makes it a live one.
pub async fn freshen(home: &Home, env: &Env, endpoint: &mut Endpoint, http: &Http) -> Result<(), ModelError> {
    if let Some(service) = behind(home, env, endpoint) {
        endpoint.set_key(current(home, http, service).await?, service.key_variable.to_owned());
    }
    Ok(())
}

/// The service whose login gave the endpoint its key.
fn behind(home: &Home, env: &Env, endpoint: &Endpoint) -> Option<&'static Service> {
    let variable = endpoint.key_source().filter(|variable| env.get(variable).is_none())?;
    token(home, variable).and(SERVICES.iter().find(|service| service.key_variable == variable))
}

struct Renewing {
    home: Home,
    service: &'static Service,
    endpoint: Endpoint,
    http: Http,
}

#[async_trait]
impl Model for Renewing {
    fn info(&self) -> &ModelInfo {
        &self.endpoint.info
    }

    async fn reply(&self, request: Request<'_>, watch: Watch<'_>) -> Result<Reply, ModelError> {
        let token = current(&self.home, &self.http, self.service).await?;
        match self.with(&token).reply(request, watch).await {
            Err(error) if error.message.contains("answered HTTP 401") => {
                let token = renew(&self.home, &self.http, self.service, token).await?;
                self.with(&token).reply(request, watch).await
            }
            outcome => outcome,
        }
    }
}

impl Renewing {
    fn with(&self, token: &str) -> Remote {
        let mut endpoint = self.endpoint.clone();
        endpoint.set_key(token.to_owned(), format!("the {} login", self.service.provider));
        Remote { endpoint, http: self.http.clone() }
    }
}

/// An access token that has not expired.
pub async fn current(home: &Home, http: &Http, service: &'static Service) -> Result<String, ModelError> {
    let login = read(home, service)?;
    if !login.is_due() {
        return Ok(login.access_token);
    }
    match renew(home, http, service, login.access_token.clone()).await {
        Err(_) if !login.has_expired() => Ok(login.access_token),
        outcome => outcome,
    }
}

/// The successor of the access token `old`.
async fn renew(
    home: &Home,
    http: &Http,
    service: &'static Service,
    old: String,
) -> Result<String, ModelError> {
    let (home, http) = (home.clone(), http.clone());
    // In a task of its own, so that interrupting a turn cannot lose the new refresh token.
    let task = tokio::spawn(async move {
        let lock = Lock::take(&home).await.map_err(local)?;
        let login = read(&home, service)?;
        if login.access_token != old && !login.has_expired() {
            return Ok(login.access_token);
        }
        exchange(&lock, &http, service, login).await
    });
    task.await.map_err(|error| local(error.into()))?
}

async fn exchange(lock: &Lock, http: &Http, service: &Service, old: Login) -> Result<String, ModelError> {
    let refresh =
        old.refresh_token.as_deref().ok_or_else(|| ended(service, "its token is no longer valid"))?;
    let form = [("grant_type", "refresh_token"), ("refresh_token", refresh), ("client_id", &old.client_id)];
    match post::<Grant>(http, &old.server, service.token_path, &form).await {
        Ok(grant) => {
            let mut new = grant.into_login(&old.server, &old.client_id);
            new.refresh_token = new.refresh_token.or(old.refresh_token);
            lock.save(service, Some(&new)).map_err(local)?;
            Ok(new.access_token)
        }
        Err(failure @ Failure::Refused { .. }) => {
            let cause = failure.to_string().replace(refresh, "***");
            let over = Login { refresh_token: None, expires_at: Some(now()), ..old };
            lock.save(service, Some(&over)).map_err(local)?;
            Err(ended(service, &cause))
        }
        Err(failure @ (Failure::Passing(_) | Failure::Lasting(_))) => Err(ModelError::transient(format!(
            "cannot renew the {} login: {failure}; try again later",
            service.provider
        ))),
    }
}

fn read(home: &Home, service: &Service) -> Result<Login, ModelError> {
    stored(home, service).map_err(local)?.ok_or_else(|| ended(service, "it was logged out"))
}

fn ended(Service { provider, .. }: &Service, cause: &str) -> ModelError {
    ModelError::unusable(format!(
        "the {provider} login has ended: {cause}; run `talaria auth login {provider}`"
    ))
}

fn local(error: anyhow::Error) -> ModelError {
    ModelError::permanent(format!("{error:#}"))
}
