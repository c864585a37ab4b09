//! Where else the owner can go: this home's profiles, and the addresses of other Talarias.
//!
//! Another Talaria is only a link. It has its own login, and this one never calls it.

use anyhow::{Context, Result, ensure};
use serde::Deserialize;
use serde_json::{Value, json};
use talaria_protocol::{Row, RowFilter, RowWrite};
use talaria_server::now_ms;
use url::Url;

use super::{Request, Route};

const BOOK: &str = "dashboard-instances";
const MOST: usize = 100;
const MOST_CHARS: usize = 80;

#[derive(Deserialize)]
struct Instance {
    address: String,
    #[serde(default)]
    name: String,
}

pub fn routes() -> Vec<Route> {
    vec![
        Route::new("GET /switcher", list),
        Route::new("POST /instances", add),
        Route::new("DELETE /instances", remove),
    ]
}

async fn list(request: Request) -> Result<Value> {
    let profiles: Vec<_> = request.site.root.homes().into_iter().map(|home| home.profile).collect();
    let rows = request.site.logins.rows().rows(BOOK, RowFilter::default())?;
    Ok(
        json!({ "profiles": profiles, "instances": rows.into_iter().map(|row| row.value).collect::<Vec<_>>() }),
    )
}

async fn add(request: Request) -> Result<Value> {
    let (Instance { address, name }, rows) = (request.json()?, request.site.logins.rows());
    let is_web = |url: &Url| matches!(url.scheme(), "http" | "https") && url.authority().len() <= 260;
    let url = Url::parse(address.trim()).ok().filter(is_web);
    // Only the origin is kept: a pasted link may hold a login.
    let origin =
        url.context("give an address such as http://192.168.1.20:9119")?.origin().ascii_serialization();
    ensure!(name.chars().count() <= MOST_CHARS, "a name may have {MOST_CHARS} characters");
    let others = rows.rows(BOOK, RowFilter::default())?.into_iter().filter(|row| row.key != origin);
    ensure!(others.count() < MOST, "{MOST} are listed already; remove one first");
    let value = json!({ "address": origin, "name": name.trim() });
    let row = Row { key: origin, group: String::new(), open: true, at_ms: now_ms(), value };
    rows.write(&[RowWrite::Put(BOOK, &row)])?;
    Ok(row.value)
}

async fn remove(request: Request) -> Result<Value> {
    request.site.logins.rows().write(&[RowWrite::Delete(BOOK, &request.json::<Instance>()?.address)])?;
    Ok(json!({}))
}
