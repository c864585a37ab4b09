//! `talaria vault search` and `talaria vault read`.

use anyhow::{Result, anyhow};
use serde_json::{Map, Value};
use talaria_vault::read::{Read, Search};

use super::connected;
use crate::cli::output;
use crate::config::Loaded;
use crate::features::vault::reader;

#[derive(clap::Args)]
pub struct SearchArgs {
    /// Words, "a phrase", OR, NOT. Without any, the index notes are shown
    query: Vec<String>,
    /// Only notes in this folder or below it
    #[arg(long)]
    folder: Option<String>,
    /// Only notes with this tag, or one nested in it
    #[arg(long)]
    tag: Option<String>,
    /// Only notes whose frontmatter fits, as in status=open, 'status=!done' or 'due=<2026-03-01'
    #[arg(long, value_name = "NAME=VALUE", value_parser = field)]
    field: Vec<(String, String)>,
    /// How many passages
    #[arg(long, value_name = "N", default_value_t = 10, value_parser = clap::value_parser!(u8).range(1..=50))]
    limit: u8,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

#[derive(clap::Args)]
pub struct ReadArgs {
    /// As in a wikilink: Plan, Projects/Plan#Budget or Plan#^id. Without it, the note that is open in Obsidian
    note: Option<String>,
    /// Print JSON, with what it embeds
    #[arg(long)]
    json: bool,
}

fn field(typed: &str) -> Result<(String, String), String> {
    let (name, value) = typed
        .split_once('=')
        .filter(|(name, _)| !name.contains(['<', '>', '!']))
        .ok_or("write the name, `=` and then the condition, as in status=open or 'due=<2026-03-01'")?;
    Ok((name.to_owned(), value.to_owned()))
}

pub async fn search(loaded: &Loaded, args: SearchArgs) -> Result<()> {
    let SearchArgs { query, folder, tag, field, limit, json } = args;
    let values =
        |name: &String| field.iter().filter(|(own, _)| own == name).map(|(_, value)| &**value).collect();
    let fields: Map<String, Value> = field.iter().map(|(name, _)| (name.clone(), values(name))).collect();
    let request =
        Search { query: query.join(" "), folder, tag, fields: Some(fields), limit: Some(limit.into()) };
    let answer = reader(loaded, connected(loaded)?)?.search(request).await.map_err(|cause| anyhow!(cause))?;
    if json {
        return output::json(&answer.content);
    }
    let list = |key: &str| answer.content[key].as_array().into_iter().flatten();
    for result in list("results") {
        output::print(text_of(&result["cite"]))?;
        text_of(&result["text"])
            .lines()
            .try_for_each(|line| output::print(format!("  {line}").trim_end()))?;
        output::print("")?;
    }
    list("remarks").map(text_of).chain([answer.tally.as_str()]).for_each(output::note);
    Ok(())
}

pub async fn read(loaded: &Loaded, ReadArgs { note, json }: ReadArgs) -> Result<()> {
    let reader = reader(loaded, connected(loaded)?)?;
    let content = reader.read(Read { note, offset: None }).await.map_err(|cause| anyhow!(cause))?.content;
    let text = text_of(&content["text"]);
    if json { output::json(&content) } else { Ok(output::print(text.strip_suffix('\n').unwrap_or(text))?) }
}

fn text_of(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}
