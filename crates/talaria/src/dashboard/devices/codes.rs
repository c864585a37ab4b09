//! The short code by which a device is paired. There is one at a time, and only its hash is stored.
//!
//! Invariant: a try is counted in the write that judges it, so no number of processes or connections gets more.

use anyhow::{Result, anyhow};
use ring::rand::{SystemRandom, generate};
use serde::Serialize;
use serde_json::json;
use talaria_gateway::pairing::spell;
use talaria_protocol::{Row, RowWrite, Rows};
use talaria_server::digest;

const BOOK: &str = "dashboard-pairing";
const KEY: &str = "code";
const LIFE_MS: i64 = 10 * 60_000;
const TRIES: u64 = 5;

#[derive(Serialize)]
pub struct Offer {
    pub code: String,
    pub expires_at_ms: i64,
}

/// An earlier code ends.
pub fn offer(rows: &dyn Rows, now_ms: i64) -> Result<Offer> {
    let random = generate::<[u8; 8]>(&SystemRandom::new());
    let code = spell(&random.map_err(|_| anyhow!("the system gave no random numbers"))?.expose());
    let value = json!({ "hash": digest([&code]), "tries": TRIES });
    let row = Row { key: KEY.to_owned(), group: String::new(), open: true, at_ms: now_ms, value };
    rows.write(&[RowWrite::Put(BOOK, &row)])?;
    Ok(Offer { code: format!("{}-{}", &code[..4], &code[4..]), expires_at_ms: now_ms + LIFE_MS })
}

/// Whether `typed` is the code, which is then used up.
pub fn redeem(rows: &dyn Rows, typed: &str, now_ms: i64) -> Result<bool> {
    let hash = digest([plain(typed)]);
    while let Some(old) = rows.row(BOOK, KEY)?.filter(|row| now_ms < row.at_ms + LIFE_MS)
        && let Some(tries @ 1..) = old.value["tries"].as_u64()
    {
        let (is_right, mut new) = (old.value["hash"] == hash, old.clone());
        new.value["tries"] = json!(if is_right { 0 } else { tries - 1 });
        if rows.write(&[RowWrite::Swap { book: BOOK, old: &old.value, new: &new }])? {
            return Ok(is_right);
        }
    }
    Ok(false)
}

/// Case, dashes, spaces and a Chinese keyboard's full-width letters make no difference.
fn plain(typed: &str) -> String {
    let narrow = |c: char| match c {
        '！'..='～' => char::from_u32(c as u32 - 0xFEE0).unwrap_or(c),
        _ => c,
    };
    typed.chars().map(narrow).filter(|c| c.is_alphanumeric()).map(|c| c.to_ascii_uppercase()).collect()
}
