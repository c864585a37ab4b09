//! `talaria bundles`: several skills under one name.

use anyhow::{Context, Error, Result, ensure};

use super::output;
use crate::features::skills;
use crate::home::Home;

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    command: Option<Command>,
}

#[derive(clap::Subcommand)]
enum Command {
    /// List the bundles
    #[command(alias = "reload")]
    List,
    /// Show one
    Show { name: String },
    /// Make one, which `/NAME` and `-s NAME` then load
    Create {
        name: String,
        /// Its skills, with commas between; may be repeated
        #[arg(short, long = "skill", value_name = "NAMES", value_delimiter = ',', required = true)]
        skills: Vec<String>,
        /// What it is for
        #[arg(short, long)]
        description: Option<String>,
        /// What the model is told before the skills
        #[arg(short, long)]
        instruction: Option<String>,
        /// Replace one of this name
        #[arg(short, long)]
        force: bool,
    },
    /// Delete one; its skills stay
    Delete { name: String },
}

pub fn run(home: &Home, args: Args) -> Result<()> {
    let skills = skills::open(&super::skills::load(home)?);
    let (bundles, problems) = skills.bundles();
    problems.iter().for_each(|problem| output::warning(&problem.to_string()));
    let find = |name: &str| {
        skills
            .bundle(name)
            .with_context(|| format!("there is no bundle `{name}`; see `talaria bundles list`"))
    };
    match args.command.unwrap_or(Command::List) {
        Command::List if bundles.is_empty() => {
            output::note("no bundles; make one with `talaria bundles create NAME -s SKILL`")
        }
        Command::List => {
            let rows =
                bundles.into_iter().map(|bundle| [bundle.name, bundle.skills.join(", "), bundle.description]);
            output::table(["NAME", "SKILLS", "DESCRIPTION"], rows)?;
        }
        Command::Show { name } => {
            let bundle = find(&name)?;
            let facts = [
                ("name", bundle.name),
                ("description", bundle.description),
                ("skills", bundle.skills.join(", ")),
                ("instruction", bundle.instruction),
                ("file", bundle.path.display().to_string()),
            ];
            for (label, value) in facts.iter().filter(|(_, value)| !value.is_empty()) {
                output::print(format!("{label}: {value}"))?;
            }
            skills.check_names(&[name], "").err().iter().for_each(|cause| output::warning(cause));
        }
        Command::Create { name, skills: members, description, instruction, force } => {
            ensure!(
                force || skills.bundle(&name).is_none(),
                "there is a bundle `{name}`; add --force to replace it"
            );
            let catalogue = skills.catalogue();
            let members = members.iter().filter(|member| !member.trim().is_empty());
            let members = members.map(|member| Ok(skills.named(&catalogue, member, "")?.name.clone()));
            let members: Vec<String> = members.collect::<Result<_, String>>().map_err(Error::msg)?;
            ensure!(!members.is_empty(), "name at least one skill after -s");
            home.create()?;
            let [description, instruction] = [description, instruction].map(Option::unwrap_or_default);
            let path = skills.save_bundle(&name, &description, &members, &instruction).map_err(Error::msg)?;
            output::print(format!("wrote {}", path.display()))?;
        }
        Command::Delete { name } => {
            let path = find(&name)?.path;
            std::fs::remove_file(&path).with_context(|| format!("cannot delete {}", path.display()))?;
            output::print(format!("deleted {}", path.display()))?;
        }
    }
    Ok(())
}
