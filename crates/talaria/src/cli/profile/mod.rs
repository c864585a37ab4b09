//! `talaria profile`.

mod alias;
mod copies;

use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};

use super::output;
use crate::config;
use crate::home::{DEFAULT_PROFILE, Home, Root, read_text};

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
    /// List the profiles
    List,
    /// Show one profile, by default the one in use
    Show { name: Option<String> },
    /// Make a profile
    Create {
        name: String,
        /// Copy the settings, keys, SOUL.md, memory and skills of the profile in use
        #[arg(long)]
        clone: bool,
        /// Copy all of it but its sessions and logins: plugins, workflows and jobs too
        #[arg(long)]
        clone_all: bool,
        /// Copy them from this profile
        #[arg(long, value_name = "NAME")]
        clone_from: Option<String>,
        /// What it is for
        #[arg(long, value_name = "TEXT")]
        description: Option<String>,
    },
    /// Show or set what a profile is for
    Describe {
        name: Option<String>,
        /// The new description
        #[arg(long)]
        text: Option<String>,
    },
    /// Make a profile the one that is used without -p
    Use { name: String },
    /// Write a command to ~/.local/bin that runs Talaria with this profile
    Alias {
        profile_name: String,
        /// The command's name [default: the profile's]
        #[arg(long)]
        name: Option<String>,
        /// Delete the command instead
        #[arg(long)]
        remove: bool,
    },
    /// Give a profile another name
    Rename { name: String, new_name: String },
    /// Write a profile to a zip file, without its .env and logins
    Export {
        name: String,
        /// The file to write [default: NAME.zip]
        #[arg(short, long, value_name = "PATH")]
        output: Option<PathBuf>,
    },
    /// Make a profile of a file that Talaria's or Hermes' `profile export` wrote
    Import {
        archive: PathBuf,
        /// The new profile's name [default: the one that it had]
        #[arg(long)]
        name: Option<String>,
    },
    /// Delete a profile with all of its sessions
    Delete {
        name: String,
        /// Do not ask
        #[arg(short, long)]
        yes: bool,
    },
}

/// `profile.yaml`.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct About {
    description: Option<String>,
}

#[derive(Serialize)]
struct Listed {
    name: String,
    active: bool,
    gateway_running: bool,
    model: Option<String>,
    description: Option<String>,
    path: PathBuf,
}

/// `chosen` is the name after `-p`.
pub fn run(root: &Root, chosen: Option<&str>, Args { action, json }: Args) -> Result<()> {
    let done = match action.unwrap_or(Action::List) {
        Action::List => {
            let homes = root.homes().into_iter();
            let listed = homes.map(|home| describe(root, home)).collect::<Result<Vec<_>>>()?;
            return if json { output::json(&listed) } else { print_table(listed) };
        }
        Action::Show { name } => {
            let listed = describe(root, root.home(name.as_deref().or(chosen))?)?;
            return if json { output::json(&listed) } else { print_table(vec![listed]) };
        }
        Action::Create { name, clone, clone_all, clone_from, description } => {
            let source = (clone || clone_all || clone_from.is_some())
                .then(|| root.home(clone_from.as_deref().or(chosen)))
                .transpose()?;
            let home = unused(root, &name)?;
            home.create()?;
            match source {
                Some(source) if clone_all => copies::clone_all(&source, &home)?,
                Some(source) => copies::clone(&source, &home)?,
                None => {}
            }
            if description.is_some() {
                set_description(&home, description)?;
            }
            format!("Created {}; use it with `talaria -p {}`", home.path.display(), home.profile)
        }
        Action::Describe { name, text } => {
            let home = root.home(name.as_deref().or(chosen))?;
            if text.is_some() {
                set_description(&home, text)?;
            }
            describe(root, home)?
                .description
                .unwrap_or_else(|| "It has no description; --text gives it one.".to_owned())
        }
        Action::Use { name } => {
            let name = root.home(Some(&name))?.profile;
            activate(root, &name)?;
            format!("Now using the profile {name}")
        }
        Action::Alias { profile_name, name, remove: true } => {
            alias::remove(&root.place(name.as_ref().unwrap_or(&profile_name))?.profile)?
        }
        Action::Alias { profile_name, name, remove: false } => {
            let name = root
                .place(name.as_ref().unwrap_or(&profile_name))
                .context("an alias is named as a profile is")?
                .profile;
            alias::write(root, &root.home(Some(&profile_name))?, &name)?
        }
        Action::Rename { name, new_name } => {
            let (old, new) = (named(root, &name)?, unused(root, &new_name)?);
            std::fs::rename(&old.path, &new.path)
                .with_context(|| format!("cannot rename {}", old.path.display()))?;
            if root.active()? == old.profile {
                activate(root, &new.profile)?;
            }
            alias::follow(root, &old, Some(&new))?;
            format!("Renamed {} to {}", old.profile, new.profile)
        }
        Action::Export { name, output } => copies::export(&root.home(Some(&name))?, output)?,
        Action::Import { archive, name } => copies::import(root, &archive, name.as_deref())?,
        Action::Delete { name, yes } => {
            let home = named(root, &name)?;
            output::confirm(&format!("Delete {} and all in it?", home.path.display()), yes)?;
            std::fs::remove_dir_all(&home.path)
                .with_context(|| format!("cannot delete {}", home.path.display()))?;
            if root.active()? == home.profile {
                activate(root, DEFAULT_PROFILE)?;
            }
            alias::follow(root, &home, None)?;
            format!("Deleted {}", home.profile)
        }
    };
    Ok(output::print(done)?)
}

fn set_description(home: &Home, description: Option<String>) -> Result<()> {
    home.update(&home.path.join("profile.yaml"), |_| Ok(serde_saphyr::to_string(&About { description })?))
}

fn named(root: &Root, name: &str) -> Result<Home> {
    let home = root.home(Some(name))?;
    ensure!(
        home.profile != DEFAULT_PROFILE,
        "the default profile holds the others, so it cannot be renamed or deleted"
    );
    Ok(home)
}

fn unused(root: &Root, name: &str) -> Result<Home> {
    let home = root.place(name)?;
    ensure!(
        home.profile != DEFAULT_PROFILE && !home.path.exists(),
        "there is a profile `{}` already; choose another name",
        home.profile
    );
    Ok(home)
}

fn activate(root: &Root, name: &str) -> Result<()> {
    root.place(DEFAULT_PROFILE)?.update(&root.active_file(), |_| Ok(format!("{name}\n")))
}

fn describe(root: &Root, home: Home) -> Result<Listed> {
    // One profile's broken file must not hide the others.
    let warn = |error: &anyhow::Error| output::warning(&format!("profile {}: {error}", home.profile));
    let about = read_text(&home.path.join("profile.yaml"))
        .and_then(|text| Ok(serde_saphyr::from_str::<Option<About>>(&text.unwrap_or_default())?));
    Ok(Listed {
        active: root.active()? == home.profile,
        gateway_running: crate::daemon::running(&home).is_some(),
        model: config::load(&home).inspect_err(warn).ok().and_then(|loaded| loaded.config.model.default),
        description: about.inspect_err(warn).ok().flatten().and_then(|about| about.description),
        name: home.profile,
        path: home.path,
    })
}

fn print_table(listed: Vec<Listed>) -> Result<()> {
    let rows = listed.into_iter().map(|profile| {
        let name = format!("{}{}", profile.name, if profile.active { " (in use)" } else { "" });
        [
            name,
            profile.model.unwrap_or_default(),
            if profile.gateway_running { "running" } else { "stopped" }.to_owned(),
            profile.path.display().to_string(),
            profile.description.unwrap_or_default(),
        ]
    });
    Ok(output::table(["PROFILE", "MODEL", "GATEWAY", "HOME", "DESCRIPTION"], rows)?)
}
