//! `talaria keys`.

use std::io::Write;
use std::num::NonZeroU32;

use anyhow::{Context, Error, Result, ensure};
use serde_json::json;
use talaria_protocol::Permissions;
use talaria_server::keys::{self, Key};

use super::{output, terms};
use crate::features::api;
use crate::home::Home;
use crate::{config, wiring};

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    action: Option<Action>,
    /// Print JSON
    #[arg(long, global = true)]
    json: bool,
}

#[derive(clap::Subcommand)]
enum Action {
    /// List the keys
    List,
    /// Make a key and print it, this once
    Add(Limits),
    /// Change what a key may do. Its running turns stop if its level or toolsets change
    Set(Limits),
    /// Take a key back. Its sessions stay, for you alone
    Remove { name: String },
}

#[derive(clap::Args)]
struct Limits {
    /// Whom or what it is for, such as `open-webui`
    name: String,
    /// `read-only`, `draft` or `write`
    #[arg(long, value_name = "LEVEL", value_parser = terms::level)]
    permissions: Option<Permissions>,
    /// Only these toolsets or tools; `none` for none, `default` for those of the config
    #[arg(short, long, value_name = "NAMES", value_delimiter = ',')]
    toolsets: Option<Vec<String>>,
    /// Requests a minute; 0 for no limit
    #[arg(long, value_name = "N")]
    rate: Option<u32>,
}

pub fn run(home: &Home, Args { action, json }: Args) -> Result<()> {
    match action.unwrap_or(Action::List) {
        Action::List => list(home, json),
        Action::Add(limits) => add(home, &limits, json),
        Action::Set(limits) => {
            let is_any = limits.permissions.is_some() || limits.toolsets.is_some() || limits.rate.is_some();
            ensure!(is_any, "give --permissions, --toolsets or --rate");
            change(home, |all| {
                let at = place(all, &limits.name)?;
                limits.apply(home, &mut all[at])
            })?;
            list(home, json)
        }
        Action::Remove { name } => {
            change(home, |all| place(all, &name).map(|at| drop(all.remove(at))))?;
            if json {
                return output::json(&json!({ "removed": name }));
            }
            Ok(output::print(format!("The key `{name}` no longer works."))?)
        }
    }
}

fn add(home: &Home, limits: &Limits, json: bool) -> Result<()> {
    let name = limits.name.trim().to_lowercase();
    let is_plain = name.chars().all(|c| c.is_alphanumeric() || "-_.".contains(c));
    ensure!(
        is_plain && (1..=40).contains(&name.chars().count()),
        "a key's name is up to 40 letters, digits, `-`, `_` and `.`"
    );
    ensure!(name != keys::MAIN, "`{name}` is the name of API_SERVER_KEY; choose another");
    let (mut key, secret) = Key::generate(&name).map_err(Error::msg)?;
    limits.apply(home, &mut key)?;
    change(home, |all| {
        ensure!(
            place(all, &name).is_err(),
            "there is a key `{name}`; choose another name, or remove that one first"
        );
        all.push(key);
        Ok(())
    })?;
    // Past the mask, which hides this shape everywhere else.
    let shown = if json { json!({ "name": name, "key": secret }).to_string() } else { secret };
    writeln!(std::io::stdout(), "{shown}")?;
    output::note("Only its hash is stored, so it cannot be shown again.");
    if config::load(home).and_then(|loaded| api::settings(&loaded)).is_ok_and(|settings| !settings.is_on()) {
        output::note(
            "The API is off. Run `talaria config set api_server.enabled true`, then `talaria gateway run`.",
        );
    }
    Ok(())
}

fn list(home: &Home, json: bool) -> Result<()> {
    let has_main =
        config::load(home).and_then(|loaded| api::settings(&loaded)).is_ok_and(|it| it.key.is_some());
    let main =
        has_main.then(|| Key { name: keys::MAIN.to_owned(), id: keys::MAIN.to_owned(), ..Key::default() });
    let all: Vec<_> = main.into_iter().chain(keys::read(&home.path).map_err(Error::msg)?).collect();
    if json {
        let describe = |key: &Key| {
            json!({
                "name": key.name, "id": key.id, "permissions": key.permissions, "toolsets": key.toolsets,
                "requests_per_minute": key.requests_per_minute, "narrowed": !key.is_full(),
            })
        };
        return output::json(&all.iter().map(describe).collect::<Vec<_>>());
    }
    if all.is_empty() {
        return Ok(output::print("There is no key. `talaria keys add NAME` makes one.")?);
    }
    let row = |key: Key| {
        let rights = if key.is_full() { "full" } else { "narrowed" }.to_owned();
        let toolsets = key.toolsets.map_or("default".to_owned(), |names| names.join(", "));
        let rate = key.requests_per_minute.map_or("any".to_owned(), |rate| format!("{rate} a minute"));
        [key.name, rights, key.permissions.name().to_owned(), toolsets, rate]
    };
    Ok(output::table(["NAME", "RIGHTS", "LEVEL", "TOOLSETS", "RATE"], all.into_iter().map(row))?)
}

impl Limits {
    fn apply(&self, home: &Home, key: &mut Key) -> Result<()> {
        key.permissions = self.permissions.unwrap_or(key.permissions);
        key.requests_per_minute = self.rate.map_or(key.requests_per_minute, NonZeroU32::new);
        let Some(given) = &self.toolsets else { return Ok(()) };
        let names =
            given.iter().flat_map(|names| names.split(['，', '、'])).map(|name| name.trim().to_lowercase());
        let names: Vec<_> = names.filter(|name| !name.is_empty()).collect();
        ensure!(!names.is_empty(), "name some toolsets, or `none`");
        key.toolsets = Some(names).filter(|names| *names != ["default"]);
        let known = wiring::toolsets(&config::load(home)?)?;
        Ok(key.toolsets.iter().flatten().try_for_each(|name| known.check(name))?)
    }
}

fn place(all: &[Key], name: &str) -> Result<usize> {
    let name = name.trim().to_lowercase();
    ensure!(name != keys::MAIN, "that key is API_SERVER_KEY, which has all rights; change it in .env");
    let found = all.iter().position(|key| key.name == name);
    found.with_context(|| format!("there is no key `{name}`; `talaria keys` lists them"))
}

fn change(home: &Home, edit: impl FnOnce(&mut Vec<Key>) -> Result<()>) -> Result<()> {
    home.update(&home.path.join(keys::FILE), |text| {
        let mut all = keys::parse(text).map_err(Error::msg)?;
        edit(&mut all)?;
        Ok(serde_json::to_string_pretty(&all)? + "\n")
    })
}
