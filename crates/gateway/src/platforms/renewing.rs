//! An access token that is fetched when it is needed, and again before it ends or once it is refused.

use std::time::{Duration, SystemTime};

use tokio::sync::Mutex;

use super::api::{Api, harmless};
use crate::adapter::Fault;

/// For a platform that does not say.
const USUAL_LIFETIME: u64 = 3600;
const LONGEST_LIFETIME: u64 = 30 * 86_400;

/// A token, and for how many seconds it holds.
pub type Issued = (String, Option<u64>);

pub struct Renewing {
    api: Api,
    /// With its end by the wall clock, which also runs while the machine sleeps.
    held: Mutex<Option<(String, SystemTime)>>,
}

impl Renewing {
    /// `api` keeps each token out of its faults.
    pub fn new(api: &Api) -> Self {
        Self { api: api.clone(), held: Mutex::default() }
    }

    /// Callers who come at the same time share one fetch. It is not awaited if the token still holds.
    pub async fn get(&self, fetch: impl Future<Output = Result<Issued, Fault>>) -> Result<String, Fault> {
        let mut held = self.held.lock().await;
        if let Some((token, _)) = held.as_ref().filter(|(_, end)| SystemTime::now() < *end) {
            return Ok(token.clone());
        }
        let (token, seconds) = fetch.await.map_err(harmless)?;
        self.api.hide(&token);
        let lifetime = Duration::from_secs(seconds.unwrap_or(USUAL_LIFETIME).min(LONGEST_LIFETIME));
        *held = Some((token.clone(), SystemTime::now() + lifetime / 10 * 9));
        Ok(token)
    }

    /// Makes a call with the token, and once more with a new one if the answer says that it is `stale`.
    pub async fn call<T, Fetch, Call>(
        &self,
        fetch: impl Fn() -> Fetch,
        call: impl Fn(String) -> Call,
        stale: impl Fn(&T) -> bool,
    ) -> Result<T, Fault>
    where
        Fetch: Future<Output = Result<Issued, Fault>>,
        Call: Future<Output = Result<T, Fault>>,
    {
        let token = self.get(fetch()).await?;
        let answer = call(token.clone()).await?;
        if !stale(&answer) {
            return Ok(answer);
        }
        self.held.lock().await.take_if(|(held, _)| *held == token);
        call(self.get(fetch()).await?).await
    }
}
