//! `talaria import`: a Hermes home with its profiles, the report of that, and the review of its jobs.

use std::fs::Permissions;
use std::io::{self, IsTerminal};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use talaria_protocol::Facts;
use talaria_protocol::files::expand_tilde;

use super::output;
use crate::backup::Archive;
use crate::home::{DEFAULT_PROFILE, Home, Root};
use crate::import::{Import, Report, is_hermes_home, running_gateway};
use crate::{daemon, wiring};

const HERMES: &str = "hermes";
const OFFERED: &str = "import:offered";

#[derive(clap::Args)]
pub struct Args {
    /// `hermes` for a home of Hermes Agent, or a zip file that `hermes backup` or `talaria backup` wrote
    #[arg(value_name = "hermes|ZIP")]
    what: PathBuf,
    /// The Hermes home [default: $HERMES_HOME, or ~/.hermes]
    path: Option<PathBuf>,
    /// Show the report, and change nothing
    #[arg(long)]
    dry_run: bool,
    /// Give the jobs the rights that the review lists, without asking
    #[arg(short, long)]
    yes: bool,
    /// Restore a backup of Talaria's without asking. It gives no job any right
    #[arg(short, long)]
    force: bool,
}

/// A Hermes home, and the name by which a later import knows it.
struct Source {
    folder: PathBuf,
    name: PathBuf,
}

pub fn run(root: &Root, profile: Option<&str>, Args { what, path, dry_run, yes, force }: Args) -> Result<()> {
    if what.as_os_str().eq_ignore_ascii_case(HERMES) {
        let folder = path.map_or_else(|| usual_place(root), |path| Ok(expand_tilde(&path)))?;
        return import(root, profile, &Source::at(&folder)?, dry_run, yes);
    }
    let zip = expand_tilde(&what);
    ensure!(
        zip.is_file() && path.is_none(),
        "{} is no zip file; for a Hermes home, run `talaria import hermes [PATH]`",
        zip.display()
    );
    let mut archive = Archive::open(&zip)?;
    let Some(inner) = archive.hermes_home() else {
        ensure!(!dry_run, "that is no backup of Hermes, and to restore one of Talaria's has no dry run");
        return super::backup::restore(root, profile, archive, yes || force);
    };
    let scratch = tempfile::Builder::new().permissions(Permissions::from_mode(0o700)).tempdir();
    let scratch = scratch.context("cannot make a folder to unpack it in; set TMPDIR")?;
    let folder = scratch.path().to_owned();
    archive.unpack(inner, None, &folder)?;
    import(root, profile, &Source { folder, name: zip.canonicalize()? }, dry_run, yes)
}

/// Makes `profile` of the `folder` that was unpacked from `archive`.
pub fn unpacked_profile(root: &Root, profile: &str, folder: &Path, archive: &Path) -> Result<()> {
    ensure!(is_hermes_home(folder), "{} holds no profile of Hermes", archive.display());
    let source = Source { folder: folder.canonicalize()?, name: archive.canonicalize()? };
    import(root, Some(profile), &source, false, false)
}

/// Asks once, at a terminal, where Hermes has a home and Talaria no config yet.
pub fn offer(root: &Root) -> Result<()> {
    let home = root.place(DEFAULT_PROFILE)?;
    if !io::stdin().is_terminal() || !io::stdout().is_terminal() || home.config().exists() {
        return Ok(());
    }
    let Ok(source) = usual_place(root).and_then(|folder| Source::at(&folder)) else { return Ok(()) };
    if crate::rules::resolve(&home.path, &home.path)?.starts_with(&source.folder) {
        return Ok(());
    }
    let is_first = is_unused(&home);
    if !wiring::store(&home)?.swap(OFFERED, None, Some(&true.into()), None)? {
        return Ok(());
    }
    output::note(&format!(
        "Hermes Agent has a home in {}. An import leaves it as it is.",
        source.folder.display()
    ));
    if !output::agrees("Import its settings, keys, memory, skills, jobs and sessions?", true)? {
        output::note("`talaria import hermes` does it at any time.");
    } else if let Err(error) = import_into(homes(root, None, &source)?, is_first, false, false) {
        output::warning(&format!("{error:#}"));
    }
    Ok(())
}

impl Source {
    fn at(folder: &Path) -> Result<Self> {
        ensure!(
            is_hermes_home(folder),
            "{} is no home of Hermes; name the folder that has its config.yaml: `talaria import hermes PATH`",
            folder.display()
        );
        let folder = folder.canonicalize().with_context(|| format!("cannot open {}", folder.display()))?;
        Ok(Self { name: folder.clone(), folder })
    }
}

/// In what Talaria starts, `HERMES_HOME` is Talaria's own home.
fn usual_place(root: &Root) -> Result<PathBuf> {
    let named = std::env::var_os("HERMES_HOME").filter(|path| !path.is_empty());
    let own = root.place(DEFAULT_PROFILE)?.path;
    let named = named.map(expand_tilde).filter(|path| !path.starts_with(&own));
    Ok(named.unwrap_or_else(|| expand_tilde("~/.hermes")))
}

fn is_unused(home: &Home) -> bool {
    !home.config().exists() && !home.path.join("talaria.db").exists()
}

fn import(root: &Root, profile: Option<&str>, source: &Source, is_dry: bool, yes: bool) -> Result<()> {
    let is_first = profile.is_none() && is_unused(&root.place(DEFAULT_PROFILE)?);
    import_into(homes(root, profile, source)?, is_first, is_dry, yes)
}

/// Each of Hermes' profiles, with the home that it goes to. `-p` takes only the one at the path.
fn homes(root: &Root, profile: Option<&str>, source: &Source) -> Result<Vec<(Source, Home)>> {
    let whole = Source { folder: source.folder.clone(), name: source.name.clone() };
    let mut homes = vec![(whole, root.place(profile.unwrap_or(DEFAULT_PROFILE))?)];
    let entries = std::fs::read_dir(source.folder.join("profiles")).into_iter().flatten().flatten();
    let mut names: Vec<_> =
        entries.filter(|entry| entry.path().is_dir()).map(|entry| entry.file_name()).collect();
    names.sort();
    for name in names {
        let (inner, name) = (Path::new("profiles").join(&name), name.to_string_lossy());
        let folder = source.folder.join(&inner);
        let is_free =
            |home: &Home| profile.is_none() && homes.iter().all(|(_, other)| other.path != home.path);
        match root.place(&name).ok().filter(is_free) {
            Some(home) => homes.push((Source { folder, name: source.name.join(inner) }, home)),
            None => output::warning(&format!(
                "the profile `{name}` is not imported; `talaria -p NAME import hermes {}` does that",
                folder.display()
            )),
        }
    }
    Ok(homes)
}

fn import_into(homes: Vec<(Source, Home)>, is_first: bool, is_dry: bool, yes: bool) -> Result<()> {
    let theirs: Vec<i32> = homes.iter().filter_map(|(source, _)| running_gateway(&source.folder)).collect();
    // A running gateway takes up new jobs and tokens within seconds.
    ensure!(
        is_dry || theirs.is_empty() || homes.iter().all(|(_, home)| daemon::running(home).is_none()),
        "the gateways of Hermes and of Talaria both run, and would serve the same jobs and bots; stop one first"
    );
    let mut imports = Vec::new();
    for (source, home) in homes {
        let (profile, would) = (home.profile.clone(), if is_dry { "Dry run: " } else { "" });
        output::print(format!("{would}{} → {}\n", source.folder.display(), home.path.display()))?;
        let mut import = Import::new(&source.folder, &source.name, home, is_dry)?;
        import.run();
        if is_first && imports.is_empty() {
            import.carry_active_profile();
        }
        show(&import.report)?;
        imports.push((profile, import));
    }
    review(&mut imports, is_dry, yes)?;
    if imports.iter().any(|(_, import)| import.report.has_daemon_work) {
        let state =
            theirs.first().map(|pid| format!(", which runs now as process {pid},")).unwrap_or_default();
        output::warning(&format!(
            "Hermes and Talaria must not run the same jobs and bots at once: each job would run twice, and the two \
             would take each other's messages. Stop Hermes' gateway{state} with `hermes gateway stop` and \
             `hermes gateway uninstall` before `talaria gateway run`."
        ));
    }
    match imports.iter().map(|(_, import)| import.report.failed.len()).sum::<usize>() {
        0 if is_dry => Ok(output::print("Nothing was changed.")?),
        0 => Ok(()),
        count => bail!(
            "{count} of the steps failed, as listed above; mend that, and run `talaria import hermes` again"
        ),
    }
}

fn show(report: &Report) -> Result<()> {
    let row = |(part, counts): &(&str, [u64; 4])| {
        let [new, updated, same, kept] = counts.map(|count| count.to_string());
        [(*part).to_owned(), new, updated, same, kept]
    };
    output::table(["", "NEW", "UPDATED", "SAME", "YOURS KEPT"], report.counts.iter().map(row))?;
    output::print("")?;
    list("Not carried:", &report.left)?;
    list("These name ~/.hermes or run `hermes`; use $HERMES_HOME and `talaria` in them:", &report.old_paths)?;
    list("To look at:", &report.to_do)?;
    list("Failed:", &report.failed)
}

fn list(heading: &str, lines: &[String]) -> Result<()> {
    if !lines.is_empty() {
        output::print(heading)?;
        // Indented, so that no name with a line break in it can pass for a line of the report.
        lines.iter().try_for_each(|line| output::print(format!("  - {}", line.replace('\n', "\n    "))))?;
        output::print("")?;
    }
    Ok(())
}

/// One question, for the jobs of all profiles.
fn review(imports: &mut [(String, Import)], is_dry: bool, yes: bool) -> Result<()> {
    let mut lines = Vec::new();
    for (profile, import) in imports.iter() {
        let of = if imports.len() > 1 && profile != DEFAULT_PROFILE {
            format!(" ({profile})")
        } else {
            String::new()
        };
        for job in &import.proposals {
            let script = job
                .script
                .iter()
                .map(|script| format!("{script} runs with your rights, outside the sandbox"));
            let rights: Vec<String> = script.chain(job.grants.iter().cloned()).collect();
            lines.push(format!("{}{of}: {}", job.name, rights.join(", ")));
        }
    }
    list("To do what they did under Hermes, these jobs need:", &lines)?;
    if lines.is_empty() || is_dry {
        return Ok(());
    }
    let is_granted = yes || (io::stdin().is_terminal() && output::agrees("Grant all of this?", false)?);
    if !is_granted {
        return Ok(output::print(
            "They stay paused. Import again with --yes to grant all of this, or give each what you choose with\n\
             `talaria cron edit JOB --allow RULE` or `--sandbox`, and then `talaria cron resume JOB`.\n",
        )?);
    }
    for (_, import) in imports {
        let known = import.report.failed.len();
        import.grant();
        list("Failed:", &import.report.failed[known..])?;
    }
    Ok(output::print("Granted. `talaria cron show JOB` lists a job's rights.\n")?)
}
