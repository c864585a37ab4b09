//! Who may use the dashboard: browsers that came by a one-time link, and paired devices.
//!
//! Only hashes are stored, in the default profile's database, which no session may read. A secret is looked up by its
//! hash, so the time taken says nothing about it.

use anyhow::{Result, anyhow};
use ring::rand::{SecureRandom, SystemRandom};
use serde::{Deserialize, Serialize};
use serde_json::json;
use talaria_protocol::{Row, RowFilter, RowWrite, Rows, text};
use talaria_server::{digest, now_ms};
use talaria_store::Store;

use crate::home::{DEFAULT_PROFILE, Root};
use crate::wiring;

const LOGINS: &str = "dashboard-logins";
const LINKS: &str = "dashboard-links";
const LINK_MS: i64 = 10 * 60_000;
const BROWSER_IDLE_MS: i64 = 30 * 86_400_000;
/// A use is noted no more often, since every write wakes whoever watches the database.
const SEEN_MS: i64 = 5 * 60_000;

pub struct Logins {
    pub(super) store: Store,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Login {
    pub id: String,
    pub name: String,
    pub kind: Kind,
    pub created_at_ms: i64,
    pub seen_at_ms: i64,
    /// The hash of its token.
    #[serde(skip)]
    key: String,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    /// It lapses when it is not used.
    Browser,
    Device,
}

impl Logins {
    pub fn open(root: &Root) -> Result<Self> {
        Ok(Self { store: wiring::store(&root.place(DEFAULT_PROFILE)?)? })
    }

    pub fn rows(&self) -> &dyn Rows {
        &self.store
    }

    /// A code that logs one browser in.
    pub fn link(&self) -> Result<String> {
        let (code, now) = (random(24)?, now_ms());
        self.rows().prune(LINKS, now - LINK_MS, 0)?;
        let row =
            Row { key: digest([&code]), group: String::new(), open: false, at_ms: now, value: json!("new") };
        self.rows().write(&[RowWrite::Insert(LINKS, &row)])?;
        Ok(code)
    }

    /// Whether the code was good. Of several who bring it at once, it is so for one.
    pub(super) fn redeem(&self, code: &str) -> Result<bool> {
        let found = self.rows().row(LINKS, &digest([code]))?;
        let Some(row) = found.filter(|row| now_ms() < row.at_ms + LINK_MS) else { return Ok(false) };
        let used = Row { value: json!("used"), ..row };
        Ok(self.rows().write(&[RowWrite::Swap { book: LINKS, old: &json!("new"), new: &used }])?)
    }

    /// A new login and its token, which begins in a way that the mask knows.
    pub fn issue(&self, kind: Kind, name: &str) -> Result<(Login, String)> {
        let (token, now) = (format!("sk-talaria-{}", random(32)?), now_ms());
        let (id, name, key) = (random(4)?, text::preview(name, 100), digest([&token]));
        let login = Login { id, name, kind, created_at_ms: now, seen_at_ms: now, key };
        let lapsed: Vec<Login> = self.all()?.into_iter().filter(Login::has_lapsed).collect();
        let row = login.row();
        let deletions = lapsed.iter().map(|old| RowWrite::Delete(LOGINS, &old.key));
        self.rows().write(&deletions.chain([RowWrite::Insert(LOGINS, &row)]).collect::<Vec<_>>())?;
        Ok((login, token))
    }

    pub fn list(&self) -> Result<Vec<Login>> {
        Ok(self.all()?.into_iter().filter(|login| !login.has_lapsed()).collect())
    }

    /// Whether there was such a login.
    pub fn revoke(&self, id: &str) -> Result<bool> {
        let Some(login) = self.list()?.into_iter().find(|login| login.id == id) else { return Ok(false) };
        Ok(self.rows().write(&[RowWrite::Delete(LOGINS, &login.key)])?)
    }

    pub(super) fn recognise(&self, token: &str) -> Result<Option<Login>> {
        let Some(row) = self.rows().row(LOGINS, &digest([token]))? else { return Ok(None) };
        let login = Login::of(&row).filter(|login| !login.has_lapsed());
        if let Some(login) = login.as_ref().filter(|login| login.seen_at_ms + SEEN_MS < now_ms()) {
            // A swap, so that one which has just been revoked does not come back. A full disk locks nobody out.
            let seen = Login { seen_at_ms: now_ms(), ..login.clone() }.row();
            drop(self.rows().write(&[RowWrite::Swap { book: LOGINS, old: &row.value, new: &seen }]));
        }
        Ok(login)
    }

    pub(super) fn stands(&self, login: &Login) -> bool {
        self.rows().row(LOGINS, &login.key).is_ok_and(|row| row.is_some())
    }

    fn all(&self) -> Result<Vec<Login>> {
        Ok(self.rows().rows(LOGINS, RowFilter::default())?.iter().filter_map(Login::of).collect())
    }
}

impl Login {
    fn of(row: &Row) -> Option<Self> {
        Some(Self { key: row.key.clone(), ..Self::deserialize(&row.value).ok()? })
    }

    fn row(&self) -> Row {
        Row {
            key: self.key.clone(),
            group: String::new(),
            open: true,
            at_ms: self.seen_at_ms,
            value: json!(self),
        }
    }

    fn has_lapsed(&self) -> bool {
        self.kind == Kind::Browser && self.seen_at_ms + BROWSER_IDLE_MS < now_ms()
    }
}

fn random(length: usize) -> Result<String> {
    let mut bytes = vec![0; length];
    SystemRandom::new().fill(&mut bytes).map_err(|_| anyhow!("the system gave no random numbers"))?;
    Ok(text::hex(&bytes))
}
