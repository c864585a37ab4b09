//! `talaria memory`.

use anyhow::{Error, Result, ensure};
use talaria_knowledge::memory::{Known, Memory, Shelf, Target, size};
use talaria_protocol::terms;

use super::config::load_aloud;
use super::history::{Past, origin};
use super::output;
use crate::features;
use crate::home::Home;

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
    /// List the entries, yours first, and how full each file is
    #[command(alias = "status")]
    List,
    /// Show when and why an entry came, and from which session
    Why {
        /// Words of the entry [default: every entry]
        words: Vec<String>,
    },
    #[command(flatten)]
    Past(Past),
    /// Remove every entry, as a change that `revert` can take back
    Reset {
        #[arg(long, default_value = "all", ignore_case = true)]
        target: Which,
        /// A channel's or a guest's memory, in place of yours
        #[arg(long, value_name = "NAME")]
        scope: Option<String>,
        /// Do not ask
        #[arg(short, long)]
        yes: bool,
    },
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Which {
    All,
    Memory,
    User,
}

pub fn run(home: &Home, Args { action, json }: Args) -> Result<()> {
    let loaded = load_aloud(home)?;
    let (memory, zone) = (features::memory::open(&loaded), loaded.config.time_zone()?);
    match action.unwrap_or(Action::List) {
        Action::List if json => output::json(&all(&memory)?),
        Action::List => list(&memory),
        Action::Why { words } => {
            let (mut found, wanted) = (all(&memory)?, terms::fold(&words.join(" ")));
            found.retain(|known| {
                wanted.split_whitespace().all(|word| terms::fold(&known.text).contains(word))
            });
            ensure!(
                !found.is_empty(),
                "there is no such entry; `talaria memory history` also has those that are gone"
            );
            if json {
                return output::json(&found);
            }
            let told = |Known { shelf, text, origin: change }| {
                let came = change.map_or("written by hand".to_owned(), |change| {
                    origin(&change, &change.edit.reason, &zone)
                });
                output::print(format!("{text}\n  {}: {came}", shelf.path().display()))
            };
            Ok(found.into_iter().try_for_each(told)?)
        }
        Action::Past(past) => past.run(&memory.log(), &zone, json),
        Action::Reset { target, scope, yes } => {
            output::confirm("Remove every entry?", yes)?;
            let targets: &[Target] = match target {
                Which::All => &[Target::User, Target::Memory],
                Which::Memory => &[Target::Memory],
                Which::User => &[Target::User],
            };
            let counts = targets.iter().map(|&target| memory.reset(&Shelf { scope: scope.clone(), target }));
            let removed = counts.sum::<Result<usize, _>>().map_err(Error::msg)?;
            match json {
                true => output::json(&serde_json::json!({ "removed": removed })),
                false => Ok(output::print(format!("Entries removed: {removed}"))?),
            }
        }
    }
}

pub fn shelves(memory: &Memory) -> Result<Vec<Shelf>> {
    let scopes = memory.scopes().map_err(Error::msg)?.into_iter().map(Some);
    Ok([None].into_iter().chain(scopes).flat_map(|scope| memory.shelves(scope.as_deref())).collect())
}

fn all(memory: &Memory) -> Result<Vec<Known>> {
    let each = shelves(memory)?.into_iter().map(|shelf| memory.known(&shelf));
    Ok(each.collect::<Result<Vec<_>, _>>().map_err(Error::msg)?.into_iter().flatten().collect())
}

fn list(memory: &Memory) -> Result<()> {
    let shelves = shelves(memory)?;
    ensure!(!shelves.is_empty(), "memory is switched off; see `memory.memory_enabled`");
    for shelf in shelves {
        let entries: Vec<_> =
            memory.known(&shelf).map_err(Error::msg)?.into_iter().map(|known| known.text).collect();
        if shelf.scope.is_none() || !entries.is_empty() {
            let (used, limit) = (size(&entries), memory.limit(shelf.target));
            output::print(format!("{}, {used} of {limit} characters", shelf.path().display()))?;
            entries
                .iter()
                .try_for_each(|entry| output::print(format!("- {}", entry.replace('\n', "\n  "))))?;
        }
    }
    Ok(())
}
