//! `talaria mcp add`. The config is written only once the server has listed its tools.

use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use serde_json::{Map, Value, json};
use talaria_protocol::Permissions;

use super::{key_of, login, show, usable};
use crate::cli::config::{change, load_aloud};
use crate::cli::{ask, output, stdin, terms};
use crate::config::{self, Loaded, edit};
use crate::dotenv;
use crate::home::{Home, read_text};

#[derive(clap::Args)]
#[command(group(clap::ArgGroup::new("place").required(true).args(["url", "command"])))]
pub struct Args {
    name: String,
    /// The address of a server that speaks streamable HTTP
    #[arg(long)]
    url: Option<String>,
    /// `oauth` logs in now; `header` asks for a key, or reads it from stdin, and stores it in .env
    #[arg(long, conflicts_with = "command", ignore_case = true)]
    auth: Option<Auth>,
    /// The program of a server on this machine
    #[arg(long)]
    command: Option<String>,
    /// Variables for it
    #[arg(long, value_name = "NAME=VALUE", num_args = 1.., conflicts_with = "url")]
    env: Vec<String>,
    /// `read-only`, `draft` or `write`
    #[arg(long, value_name = "LEVEL", value_parser = terms::level, default_value = "write")]
    permissions: Permissions,
    /// Let one of its tools run unasked, as in `tool:create_issue` or `tool:*`; may be repeated
    #[arg(long, value_name = "RULE")]
    allow: Vec<String>,
    /// Seconds in which it must start and list its tools
    #[arg(long, value_name = "SECONDS")]
    connect_timeout: Option<std::num::NonZeroU32>,
    /// The program's arguments: all that follows
    #[arg(long, num_args = 0.., allow_hyphen_values = true, conflicts_with = "url")]
    args: Vec<String>,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Auth {
    Oauth,
    Header,
}

pub async fn run(home: &Home, args: Args) -> Result<()> {
    let (name, Loaded { config, mut env, .. }) = (&args.name, load_aloud(home)?);
    let is_plain = |c: char| c.is_alphanumeric() || "-_".contains(c);
    ensure!(
        !name.is_empty() && name.chars().all(is_plain),
        "a server's name may hold letters, digits, - and _"
    );
    ensure!(
        !config.mcp_servers.contains_key(name),
        "there is already an MCP server `{name}`; run `talaria mcp remove {name}` first"
    );
    // Or a server that was meant to be read-only would be added with all rights.
    if let Some(flag) = args
        .args
        .iter()
        .find(|arg| ["--permissions", "--allow"].contains(&arg.split('=').next().unwrap_or_default()))
    {
        bail!("all that follows --args goes to the server, so put {flag} before it");
    }
    let mut entry = entry(&args)?;
    let mut key = None;
    if args.auth == Some(Auth::Header) {
        let plain = name.to_uppercase().replace(|c: char| !c.is_ascii_alphanumeric(), "_");
        let variable = format!("MCP_{plain}_API_KEY");
        entry["headers"] = json!({ "Authorization": format!("Bearer ${{{variable}}}") });
        if env.get(&variable).is_none() {
            let value = read_key(name)?;
            env.set(&variable, &value);
            key = Some((variable, value));
        }
    }

    let (path, place) = (home.config(), key_of(name));
    let text = edit::set(&path, &read_text(&path)?.unwrap_or_default(), &place, Some(&entry))?;
    let trial = Loaded { home: home.clone(), ..config::interpret(&path, &text, env)? };
    let server = usable(&trial, name)?;
    let tried = async {
        if args.auth == Some(Auth::Oauth) {
            login::log_in(&server, name, &mut Default::default()).await?;
        }
        server.test().await.map_err(anyhow::Error::msg)
    };
    let catalog = match tried.await {
        Ok(catalog) => catalog,
        Err(error) => {
            server.forget()?;
            let cause = error.to_string();
            let cure = cure(&args, &cause);
            // Its advice is for a server that is in the config.
            let cause = ["; check its", "; run `"]
                .iter()
                .fold(&*cause, |cause, advice| cause.rsplit_once(advice).map_or(cause, |(cause, _)| cause));
            let mask = crate::rules::keys::mask(home, &trial);
            bail!("{}{cure}; nothing was added", mask.hide_known(cause));
        }
    };
    if let Some((variable, value)) = key {
        home.update(&home.env(), |text| dotenv::edit(text, &variable, Some(&value)))?;
    }
    change(home, &place, Some(&entry))?;
    show::tools(&catalog, false)?;
    output::print(format!(
        "\nAdded {name} to {}, with the permission level {}.",
        path.display(),
        args.permissions.name()
    ))?;
    if args.command.is_some() {
        output::note("Its program runs with your rights, outside the sandbox.");
    }
    Ok(())
}

fn cure(Args { command, args, .. }: &Args, cause: &str) -> String {
    // Such a word may as well be a subcommand or a module, so it was not written out.
    let is_here = |word: &&String| !word.contains(['/', '.']) && Path::new(word).exists();
    match command {
        None if cause.contains("mcp login") => "; if it wants a login or a key, use --auth".to_owned(),
        None => String::new(),
        Some(command) if command.trim().contains(' ') && !Path::new(command).exists() => {
            "; give --command the program alone, and its arguments after --args".to_owned()
        }
        Some(_) => args.iter().find(is_here).map_or_else(String::new, |word| {
            format!("; it starts in a folder of its own, so if `{word}` is a path, write ./{word}")
        }),
    }
}

fn entry(args: &Args) -> Result<Value> {
    let mut env = Map::new();
    for pair in &args.env {
        let (name, value) = pair.split_once('=').context("--env takes NAME=VALUE")?;
        env.insert(name.to_owned(), value.into());
    }
    let command = args
        .command
        .as_ref()
        .map(|command| if command.contains('/') { anchored(command) } else { command.clone() });
    let mut entry = json!({
        "url": args.url,
        "auth": (args.auth == Some(Auth::Oauth)).then_some("oauth"),
        "command": command,
        "args": args.args.iter().map(|arg| anchored(arg)).collect::<Vec<_>>(),
        "env": env,
        "connect_timeout": args.connect_timeout,
    });
    let is_given = |value: &Value| ![json!(null), json!([]), json!({})].contains(value);
    entry.as_object_mut().into_iter().for_each(|fields| fields.retain(|_, value| is_given(value)));
    entry["permissions"] = json!(args.permissions);
    entry["grants"] = json!(args.allow);
    Ok(entry)
}

/// A server starts in a folder of its own, so a path from this one is written out.
fn anchored(word: &str) -> String {
    let path = Path::new(word);
    let is_a_path = path.is_relative() && word.contains(['/', '.']) && path.exists();
    let absolute = std::path::absolute(path).ok().filter(|_| is_a_path);
    absolute.and_then(|path| path.to_str().map(str::to_owned)).unwrap_or_else(|| word.to_owned())
}

fn read_key(name: &str) -> Result<String> {
    let typed = match ask::is_possible() {
        true => ask::secret(&format!("The key for {name}:"))?.unwrap_or_default(),
        false => stdin::read(false)?,
    };
    let key = typed.trim().trim_start_matches("Bearer ");
    ensure!(!key.is_empty(), "no key was given; type it when asked, or pipe it in");
    Ok(key.to_owned())
}
