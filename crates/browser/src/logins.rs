//! Cookies and local storage, which outlive a context: in memory after a crash, and on disk if they are kept.
//!
//! Only what a session has changed is written, so sessions and processes can share the file.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, Write};
use std::path::Path;

use futures_util::future::join_all;
use serde_json::{Value, json};

use crate::cdp::Result;
use crate::context::Context;
use crate::{items, origin_of, text_of};

const FILE: &str = "logins.json";
const COOKIE: &str = "cookie ";
const STORAGE: &str = "storage ";
const COOKIE_FIELDS: &[&str] =
    &["name", "value", "domain", "path", "secure", "httpOnly", "sameSite", "expires", "partitionKey"];
/// Longer values are caches, not logins.
const READ_STORAGE: &str = "[location.origin, Object.entries(localStorage).filter(([name, value]) => \
                            name.length + value.length <= 16000).slice(0, 200).sort()]";

#[derive(Clone, Default, PartialEq)]
pub(crate) struct Logins(BTreeMap<String, Value>);

impl Logins {
    pub fn load(folder: &Path) -> io::Result<Self> {
        match std::fs::read(folder.join(FILE)) {
            Ok(bytes) => serde_json::from_slice(&bytes).map(Self).map_err(io::Error::other),
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(Self::default()),
            Err(error) => Err(error),
        }
        .map_err(|error| io::Error::other(format!("{}: {error}; delete it", folder.join(FILE).display())))
    }

    /// Writes down how these differ from `before`.
    pub fn save(&self, before: &Self, folder: &Path) -> io::Result<()> {
        let turn = File::create(folder.join("logins.lock"))?;
        turn.lock()?;
        let Self(mut kept) = Self::load(folder)?;
        kept.retain(|key, _| self.0.contains_key(key) || !before.0.contains_key(key));
        let changed = self.0.iter().filter(|(key, value)| before.0.get(*key) != Some(value));
        kept.extend(changed.map(|(key, value)| (key.clone(), value.clone())));
        let mut file = tempfile::NamedTempFile::new_in(folder)?;
        file.write_all(json!(kept).to_string().as_bytes())?;
        file.as_file().sync_data()?;
        file.persist(folder.join(FILE)).map(drop).map_err(|error| error.error)
    }

    /// Adds the cookies of the context that `params` name, or of the browser's own profile.
    pub async fn add_cookies(&mut self, context: &Context, params: Value) -> Result<()> {
        let all = context.cdp().call("", "Storage.getCookies", params).await?;
        for cookie in items(&all["cookies"]) {
            let key = ["domain", "path", "name", "partitionKey"].map(|field| &cookie[field]);
            let fields =
                COOKIE_FIELDS.iter().filter(|field| **field != "expires" || cookie["session"] != true);
            let fields = fields.filter_map(|field| Some(((*field).to_owned(), cookie.get(*field)?.clone())));
            self.0.insert(format!("{COOKIE}{}", json!(key)), Value::Object(fields.collect()));
        }
        Ok(())
    }

    pub async fn restore(&self, context: &Context) {
        let set = |(_, cookie): (&String, &Value)| {
            context.cdp().call(
                "",
                "Storage.setCookies",
                json!({ "cookies": [cookie], "browserContextId": context.id }),
            )
        };
        // One by one, since one that is no longer valid would fail them all.
        let setting: Vec<_> = self.0.iter().filter(|(key, _)| key.starts_with(COOKIE)).map(set).collect();
        join_all(setting).await;
        let stored = self
            .0
            .iter()
            .filter_map(|(key, value)| Some((key.strip_prefix(STORAGE)?.to_owned(), value.clone())));
        context.change(|state| state.unrestored = stored.collect());
    }

    /// These, with the context's cookies as they are now, and the storage of the page that it shows.
    pub async fn updated(&self, context: &Context) -> Result<Self> {
        let mut now = self.clone();
        now.0.retain(|key, _| !key.starts_with(COOKIE));
        now.add_cookies(context, json!({ "browserContextId": context.id })).await?;
        if let Ok(tab) = context.tab()
            && let Some(origin) = origin_of(&tab.url)
            && !tab.is_loading
            && !context.read(|state| state.unrestored.contains_key(&origin))
            && let Ok(stored) = context.evaluate(&tab.session, READ_STORAGE).await
            && text_of(&stored[0]) == origin
        {
            let key = format!("{STORAGE}{origin}");
            if items(&stored[1]).is_empty() {
                now.0.remove(&key);
            } else {
                now.0.insert(key, stored[1].clone());
            }
        }
        Ok(now)
    }
}
