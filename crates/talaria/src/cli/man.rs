//! `talaria man`: writes a man page for each command, from its definition.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use clap::CommandFactory;
use clap_mangen::Man;
use talaria_protocol::files::expand_tilde;

use super::{Cli, output};

#[derive(clap::Args)]
pub struct Args {
    /// Such as ~/.local/share/man/man1
    folder: PathBuf,
}

pub fn run(Args { folder }: Args) -> Result<()> {
    let (folder, pages) = (expand_tilde(&folder), pages());
    std::fs::create_dir_all(&folder)
        .and_then(|()| pages.iter().try_for_each(|page| page.generate_to(&folder).map(drop)))
        .with_context(|| {
            format!("cannot write in {}; name a folder that you can write to", folder.display())
        })?;
    Ok(output::print(format!("Wrote {} pages to {}", pages.len(), folder.display()))?)
}

/// Those of its pages that are in `folder`.
pub fn installed_in(folder: &Path) -> Vec<PathBuf> {
    pages().iter().map(|page| folder.join(page.get_filename())).filter(|path| path.exists()).collect()
}

fn pages() -> Vec<Man> {
    let mut program = Cli::command().disable_help_subcommand(true);
    program.build();
    let (mut waiting, mut pages) = (vec![program], Vec::new());
    while let Some(command) = waiting.pop() {
        waiting.extend(command.get_subcommands().filter(|sub| !sub.is_hide_set()).cloned());
        // Or an option that `-h` leaves out would have no text.
        let command = command.mut_args(|argument| argument.hide_short_help(false));
        pages.push(Man::new(command).source(concat!("talaria ", env!("CARGO_PKG_VERSION"))));
    }
    pages
}
