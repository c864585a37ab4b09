//! Takes the events that Google brings by HTTP, each with a token of its own signing.

use serde_json::json;
use talaria_net::{Method, Url};

use super::account::Account;
use super::{ID, events};
use crate::adapter::{Fault, Intake, Setup};
use crate::platforms::api::text;
use crate::platforms::callback::{Answer, Call, Door};
use crate::platforms::rs256::{Proven, Verifier};
use crate::platforms::setting;
use crate::platforms::shelf::Shelf;

const CHAT: &str = "chat@system.gserviceaccount.com";
const CHAT_KEYS: &str = "https://www.googleapis.com/service_accounts/v1/jwk/chat@system.gserviceaccount.com";
const ACCOUNTS: &[&str] = &["https://accounts.google.com", "accounts.google.com"];
const ACCOUNTS_KEYS: &str = "https://www.googleapis.com/oauth2/v3/certs";

pub struct Endpoint {
    pub public: Url,
    pub shelf: Shelf,
    door: Door,
    verifier: Verifier,
    /// Who may call. Any Google account can get an ID token for any audience.
    callers: Vec<String>,
}

impl Endpoint {
    pub fn read(setup: &Setup<'_>, account: &Account, written: &str) -> Result<Self, String> {
        let public = Url::parse(written).ok().filter(|url| url.scheme() == "https").ok_or(
            "GOOGLE_CHAT_HTTP_EVENTS_URL is no HTTPS address; write it as the Chat API's configuration has it",
        )?;
        let audience = setting::word(setup, "GOOGLE_CHAT_HTTP_EVENTS_AUDIENCE", "http_events_audience");
        let audience = audience.as_deref().unwrap_or(written);
        // For a project's number, Chat signs with keys of its own. For an address, it shows an ID token.
        let is_project = audience.bytes().all(|byte| byte.is_ascii_digit());
        let (issuers, keys) = if is_project { (&[CHAT][..], CHAT_KEYS) } else { (ACCOUNTS, ACCOUNTS_KEYS) };
        let names = ("GOOGLE_CHAT_HTTP_EVENTS_SERVICE_ACCOUNT_EMAIL", "http_events_service_account_email");
        let mut callers = setting::list(setup, names.0, names.1);
        if callers.is_empty() {
            callers.push(CHAT.into());
        }
        let door = Door::read(setup, ID, ("GOOGLE_CHAT_HOST", "host"), ("GOOGLE_CHAT_PORT", "port"), 8647)?;
        Ok(Self {
            verifier: Verifier::new(
                &account.api,
                setting::base_url(setup, ID, "keys_url", keys)?,
                issuers,
                audience,
            ),
            shelf: Shelf::new(setup.home, ID, &account.private_key),
            door: door.at(public.path()),
            public,
            callers,
        })
    }

    pub async fn check(&self) -> Result<(), Fault> {
        self.verifier.check().await
    }

    pub async fn serve(&self, intake: &dyn Intake) -> Fault {
        self.door.serve(intake, |call| self.take(intake, call)).await
    }

    async fn take(&self, intake: &dyn Intake, call: Call) -> Result<Answer, Fault> {
        if call.method != Method::POST {
            return Ok(self.shelf.serve(&call).await);
        }
        let proven = self.verifier.verify(call.header("authorization")).await?;
        if !proven.is_some_and(|proven| self.is_from_chat(&proven)) {
            return Ok(Answer::forged());
        }
        intake.accept(events::arrival(&call.json()).into_iter().collect(), None).await?;
        Ok(Answer::json(&json!({})))
    }

    fn is_from_chat(&self, Proven { claims, .. }: &Proven) -> bool {
        let email = text(&claims["email"]);
        let is_listed = self.callers.iter().any(|caller| caller.eq_ignore_ascii_case(email));
        let is_chat = claims["iss"] == CHAT || (is_listed && claims["email_verified"] == true);
        if !is_chat {
            tracing::info!(
                "google_chat: a call came from {email:?}; if the app's configuration names that account, put it \
                 into GOOGLE_CHAT_HTTP_EVENTS_SERVICE_ACCOUNT_EMAIL"
            );
        }
        is_chat
    }
}
