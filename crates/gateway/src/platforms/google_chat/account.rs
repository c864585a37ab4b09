//! A service account: its key, the access token that it signs for, and calls with that.

use std::io::Read;
use std::path::PathBuf;
use std::time::Duration;

use jiff::Timestamp;
use serde_json::{Value, json};
use talaria_net::{Method, Url};

use crate::adapter::{Fault, FaultKind, Setup};
use crate::platforms::api::{self, Api, Reply, scalar, text, with_form};
use crate::platforms::renewing::{Issued, Renewing};
use crate::platforms::rs256::Signer;

const VARIABLE: &str = "GOOGLE_CHAT_SERVICE_ACCOUNT_JSON";
/// Also the audience of each assertion, wherever it is sent.
const TOKEN_URL: &str = "https://oauth2.googleapis.com/token";
const SCOPES: &str = "https://www.googleapis.com/auth/chat.bot https://www.googleapis.com/auth/pubsub";
const MAX_KEY_BYTES: u64 = 64 << 10;
/// Pub/Sub holds a pull open for a minute or more.
const TIMEOUT: Duration = Duration::from_secs(150);

pub struct Account {
    pub api: Api,
    pub email: String,
    pub project: Option<String>,
    pub private_key: String,
    signer: Signer,
    token_url: Url,
    token: Renewing,
}

impl Account {
    /// Other programs set Google's general variable too, so it counts only if Chat `is_wanted`.
    pub fn read(setup: &Setup<'_>, is_wanted: bool) -> Result<Option<Self>, String> {
        let general = || (setup.variable)("GOOGLE_APPLICATION_CREDENTIALS").filter(|_| is_wanted);
        let written =
            setup.extra.get("service_account_json").filter(|given| !given.is_null() && *given != "");
        let key = match (setup.variable)(VARIABLE)
            .map(Value::from)
            .or(written.cloned())
            .or_else(|| general().map(Value::from))
        {
            Some(Value::String(given)) => parse(setup, given.trim())?,
            Some(key) => key,
            None if is_wanted => {
                return Err(format!("it also needs {VARIABLE}; run `talaria gateway setup`"));
            }
            None => return Ok(None),
        };
        let private_key = text(&key["private_key"]).to_owned();
        let signer = Signer::from_pem(&private_key, scalar(&key["private_key_id"]));
        let token_url = Url::parse(key["token_uri"].as_str().unwrap_or(TOKEN_URL)).ok();
        let (Some(email), Some(signer), Some(token_url)) = (scalar(&key["client_email"]), signer, token_url)
        else {
            return Err(format!(
                "{VARIABLE} is not a service account's key; make a JSON key on the account's page"
            ));
        };
        let api = Api::new("Google Chat", setup.http, &[]);
        let (token, project) = (Renewing::new(&api), scalar(&key["project_id"]));
        Ok(Some(Self { api, email, project, private_key, signer, token_url, token }))
    }

    pub async fn call(&self, method: Method, url: Url, body: Option<&Value>) -> Result<Value, Fault> {
        let (method, url) = (&method, &url);
        let call = |token: String| async move {
            let request = self.api.request(method.clone(), url.clone())?.bearer_auth(token).timeout(TIMEOUT);
            self.api.call(body.into_iter().fold(request, api::with_json)).await
        };
        let reply = self.token.call(|| self.sign_in(), call, |reply: &Reply| reply.status == 401).await?;
        match reply.status.is_success() {
            true => Ok(reply.json),
            false => Err(self.api.refusal(&reply, text(&reply.json["error"]["message"]))),
        }
    }

    pub async fn token(&self) -> Result<String, Fault> {
        self.token.get(self.sign_in()).await
    }

    async fn sign_in(&self) -> Result<Issued, Fault> {
        let now = Timestamp::now().as_second();
        let claims =
            json!({ "iss": self.email, "scope": SCOPES, "aud": TOKEN_URL, "iat": now, "exp": now + 3600 });
        let assertion = self.signer.sign(&claims)?;
        self.api.hide(&assertion);
        let fields =
            [("grant_type", "urn:ietf:params:oauth:grant-type:jwt-bearer"), ("assertion", &assertion)];
        let request = self.api.request(Method::POST, self.token_url.clone())?;
        let reply = self.api.call(with_form(request, &fields)).await?;
        if let Some(token) = scalar(&reply.json["access_token"]) {
            return Ok((token, reply.json["expires_in"].as_u64()));
        }
        let mut fault = self.api.refusal(&reply, text(&reply.json["error_description"]));
        if matches!(fault.kind, FaultKind::Refused | FaultKind::Unusable) {
            fault.kind = FaultKind::Unusable;
            fault.message +=
                &format!("; check this machine's clock, and that the key in {VARIABLE} still exists");
        }
        Err(fault)
    }
}

/// The key itself, or the path of its file. No error repeats it, as it may be a key that was cut short.
fn parse(setup: &Setup<'_>, given: &str) -> Result<Value, String> {
    let mut json = given.to_owned();
    if !given.starts_with('{') {
        let in_home = given
            .strip_prefix("~/")
            .and_then(|rest| Some(PathBuf::from((setup.variable)("HOME")?).join(rest)));
        json.clear();
        std::fs::File::open(in_home.unwrap_or_else(|| setup.home.join(given)))
            .and_then(|file| file.take(MAX_KEY_BYTES).read_to_string(&mut json))
            .map_err(|error| format!("cannot read the file that {VARIABLE} names: {error}"))?;
    }
    serde_json::from_str(json.trim_start_matches('\u{feff}')).map_err(|error| {
        format!("the key in {VARIABLE} is not JSON ({error}); give the path of the file as it was downloaded")
    })
}
