//! A server's login, in a file that only the owner can read. It holds for one address alone.

use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use async_trait::async_trait;
use rmcp::transport::auth::{
    AuthError, AuthorizationMetadata, CredentialRefreshGuard, CredentialStore, StoredCredentials,
};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use talaria_net::Url;

use crate::client::{lock, make_private_folder, names, replace_file};

const FOLDER: &str = "logins";
/// A shorter value would be found in ordinary text.
const SHORTEST_SECRET: usize = 8;

#[derive(Clone)]
pub(in crate::client) struct Store {
    path: PathBuf,
    url: String,
    /// Every secret that has passed through. The home's mask knows only those that were there at the start.
    seen: Arc<Mutex<Vec<String>>>,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub(in crate::client) struct Record {
    pub url: String,
    pub credentials: Option<StoredCredentials>,
    /// Kept from the login, so that a server cannot later have the refresh token sent elsewhere.
    pub metadata: Option<AuthorizationMetadata>,
    pub resource: String,
    pub client_secret: Option<String>,
    /// What the server last said that it wants, for the next login.
    pub challenge: Option<String>,
}

/// The tokens of every server, for the mask.
pub fn stored_secrets(folder: &Path) -> Vec<String> {
    let files = folder.join(FOLDER).read_dir().into_iter().flatten().flatten();
    let records = files.filter_map(|file| serde_json::from_slice(&std::fs::read(file.path()).ok()?).ok());
    records.flat_map(|record: Record| record.secrets()).collect()
}

impl Record {
    fn secrets(&self) -> Vec<String> {
        let tokens = &json!(self.credentials)["token_response"];
        let tokens = ["access_token", "refresh_token"].map(|name| tokens[name].as_str());
        let all = tokens.into_iter().chain([self.client_secret.as_deref()]).flatten();
        all.filter(|secret| secret.len() >= SHORTEST_SECRET).map(str::to_owned).collect()
    }
}

impl Store {
    pub fn new(folder: &Path, server: &str, url: Option<Url>) -> Self {
        let path = folder.join(FOLDER).join(format!("{}.json", names::stem(server)));
        Self { path, url: url.map(String::from).unwrap_or_default(), seen: Arc::default() }
    }

    pub fn path(&self) -> &PathBuf {
        &self.path
    }

    /// A file that is damaged, or is for another address, is as good as none.
    pub fn read(&self) -> Result<Record, AuthError> {
        let record: Record = match std::fs::read(&self.path) {
            Ok(bytes) => serde_json::from_slice(&bytes).unwrap_or_default(),
            Err(error) if error.kind() == io::ErrorKind::NotFound => Record::default(),
            Err(error) => return Err(self.failure(&error)),
        };
        self.remember(&record);
        Ok(if record.url == self.url { record } else { Record::default() })
    }

    pub fn write(&self, record: Record) -> Result<(), AuthError> {
        self.remember(&record);
        replace_file(&self.path, &Record { url: self.url.clone(), ..record })
            .map_err(|error| self.failure(&error))
    }

    /// It is left unsaid while another process renews the tokens.
    pub fn note_challenge(&self, challenge: &str) {
        if let Ok(guard) = self.lock_file()
            && guard.try_lock().is_ok()
            && let Ok(record) = self.read()
            && let Err(error) = self.write(Record { challenge: Some(challenge.to_owned()), ..record })
        {
            tracing::warn!("{error}");
        }
    }

    pub fn hide(&self, text: String) -> String {
        lock(&self.seen).iter().fold(text, |text, secret| text.replace(secret, "«secret:mcp_login»"))
    }

    pub fn hide_in_json(&self, value: Value) -> Value {
        match value {
            value if lock(&self.seen).is_empty() => value,
            Value::String(text) => self.hide(text).into(),
            Value::Array(items) => items.into_iter().map(|item| self.hide_in_json(item)).collect(),
            Value::Object(fields) => {
                fields.into_iter().map(|(key, field)| (key, self.hide_in_json(field))).collect()
            }
            other => other,
        }
    }

    fn remember(&self, record: &Record) {
        let mut seen = lock(&self.seen);
        let secrets = record.secrets();
        seen.retain(|secret| !secrets.contains(secret));
        seen.extend(secrets);
        // Those of long ago have expired.
        let surplus = seen.len().saturating_sub(16);
        seen.drain(..surplus);
    }

    fn lock_file(&self) -> io::Result<File> {
        make_private_folder(self.path.parent().unwrap_or(&self.path))?;
        File::create(self.path.with_extension("lock"))
    }

    fn failure(&self, error: &io::Error) -> AuthError {
        AuthError::CredentialStoreError(format!("{}: {error}", self.path.display()))
    }
}

#[async_trait]
impl CredentialStore for Store {
    async fn load(&self) -> Result<Option<StoredCredentials>, AuthError> {
        Ok(self.read()?.credentials)
    }

    async fn save(&self, credentials: StoredCredentials) -> Result<(), AuthError> {
        self.write(Record { credentials: Some(credentials), ..self.read()? })
    }

    async fn clear(&self) -> Result<(), AuthError> {
        self.write(Record::default())
    }

    /// A refresh token may work only once, so processes take turns.
    async fn acquire_refresh_guard(&self) -> Result<Option<CredentialRefreshGuard>, AuthError> {
        let file = self.lock_file().map_err(|error| self.failure(&error))?;
        let locked = tokio::task::spawn_blocking(move || file.lock().map(|()| file)).await;
        let file = locked.map_err(io::Error::other).flatten().map_err(|error| self.failure(&error))?;
        Ok(Some(CredentialRefreshGuard::new(file)))
    }
}
