//! `install`, `update` and `uninstall`.

use anyhow::{Context, Error, Result, bail, ensure};
use talaria_knowledge::skills::hub::{self, Fetched, Origin, Pin};
use talaria_knowledge::skills::{Catalogue, Skill, Source, contents};

use super::{Shelf, agreed, output, share};

/// Of the text and of each script, before the question.
pub const LINES_SHOWN: usize = 60;

#[derive(clap::Args)]
pub struct Install {
    /// `OWNER/REPO[/PATH][@REF]`, a git `URL[#REF]`, an archive's file or URL, a folder, or a name in a tap
    pub source: String,
    /// Which skill, if the source holds several
    #[arg(long)]
    pub name: Option<String>,
    /// A folder to group it in
    #[arg(long)]
    pub category: Option<String>,
    /// Refuse it unless its files have this hash, as `inspect` prints it
    #[arg(long)]
    pub hash: Option<String>,
    /// Replace a skill of its name, which goes to the archive
    #[arg(long)]
    pub force: bool,
    /// Do not ask
    #[arg(short, long)]
    pub yes: bool,
}

#[derive(clap::Args)]
pub struct Update {
    /// By default, all that were installed
    name: Option<String>,
    /// Also replace one that you have edited, which goes to the archive
    #[arg(long)]
    force: bool,
    /// Do not ask
    #[arg(short, long)]
    yes: bool,
    #[arg(skip)]
    only_checks: bool,
}

/// One skill, fetched and not yet installed.
pub struct Offer {
    fetched: Fetched,
    name: String,
    pin: Pin,
}

impl Offer {
    pub async fn of(shelf: &Shelf, typed: &str, name: Option<&str>) -> Result<Self> {
        if let Some(origin) = shelf.skills.origin(typed) {
            let fetched = shelf.fetch(&origin).await.with_context(|| format!("cannot get {typed}"))?;
            return Self::new(&origin, typed, fetched, name).with_context(|| format!("cannot use {typed}"));
        }
        let mut tapped = share::fetch_taps(shelf).await?;
        tapped.retain(|(_, fetched)| fetched.catalogue.find(typed).is_some());
        let taps: Vec<&str> = tapped.iter().map(|(tap, _)| tap.as_str()).collect();
        ensure!(
            taps.len() < 2,
            "`{typed}` is in {}; install from one of them, with --name {typed}",
            taps.join(" and ")
        );
        let Some((tap, fetched)) = tapped.pop() else {
            bail!(
                "`{typed}` is no file, folder, URL or OWNER/REPO, and no tap has such a skill; see `talaria skills search`"
            );
        };
        Self::new(&shelf.skills.origin(&tap).context("the tap is gone")?, &tap, fetched, Some(typed))
    }

    fn new(origin: &Origin, typed: &str, fetched: Fetched, name: Option<&str>) -> Result<Self> {
        let skill = fetched.pick(name).map_err(Error::msg)?;
        let pin = Pin {
            source: origin.kind().to_owned(),
            identifier: match origin {
                Origin::Local(path) => path.to_string_lossy().into_owned(),
                Origin::Download(_) | Origin::Git { .. } => typed.trim().to_owned(),
            },
            commit: fetched.commit.clone(),
            content_hash: contents::digest_of(skill.folder.as_deref().context("it has no folder")?)
                .map_err(Error::msg)?,
            ..Pin::default()
        };
        Ok(Self { name: skill.name.clone(), fetched, pin })
    }

    pub fn skill(&self) -> Result<&Skill> {
        self.fetched.pick(Some(&self.name)).map_err(Error::msg)
    }

    pub fn introduce(&self, shelf: &Shelf) -> Result<()> {
        let Pin { identifier, commit, content_hash, .. } = &self.pin;
        let commit = commit.as_ref().map(|commit| format!(", commit {commit}")).unwrap_or_default();
        output::print(format!(
            "{}: {}\nFrom {identifier}{commit}\nHash {content_hash}",
            self.name,
            self.skill()?.description
        ))?;
        let secrets = shelf.skills.secrets_of(&self.name);
        if !secrets.is_empty() {
            output::print(format!(
                "Your config gives a skill of this name the secrets {}",
                secrets.join(", ")
            ))?;
        }
        Ok(())
    }
}

pub async fn install(shelf: &Shelf, args: Install) -> Result<()> {
    let offer = Offer::of(shelf, &args.source, args.name.as_deref()).await?;
    let (skill, found) = (offer.skill()?, &offer.pin.content_hash);
    let bare = |hash: &str| hash.trim().to_lowercase().replace("sha256:", "");
    if let Some(wanted) = args.hash.filter(|wanted| bare(wanted) != bare(found)) {
        bail!("its files have the hash {found}, not {wanted}; nothing was installed");
    }
    let place = shelf.skills.place_for(skill, args.category.as_deref(), args.force).map_err(Error::msg)?;
    offer.introduce(shelf)?;
    output::print(hub::review(skill, LINES_SHOWN).map_err(Error::msg)?)?;
    ensure!(agreed(&format!("Install {}?", skill.name), args.yes)?, "nothing was installed");
    shelf.loaded.home.create()?;
    shelf.skills.install(skill, &place, offer.pin.clone()).map_err(Error::msg)?;
    output::print(format!("installed {} in {}", skill.name, place.display()))?;
    let withheld = shelf.skills.withheld(skill, "").map(|why| format!("It {why}."));
    withheld.into_iter().chain(shelf.skills.needs(skill)).for_each(|need| output::note(&need));
    Ok(())
}

pub async fn check(shelf: &Shelf, name: Option<String>) -> Result<()> {
    update(shelf, Update { name, force: false, yes: false, only_checks: true }).await
}

pub async fn update(shelf: &Shelf, args: Update) -> Result<()> {
    let catalogue = shelf.skills.catalogue();
    let mut failed = Vec::new();
    for skill in named_or_installed(shelf, &catalogue, args.name.as_deref())? {
        if let Err(error) = update_one(shelf, skill, &args).await {
            output::error(&format!("{}: {error:#}", skill.name));
            failed.push(skill.name.as_str());
        }
    }
    ensure!(failed.is_empty(), "not updated: {}", failed.join(", "));
    Ok(())
}

pub fn named_or_installed<'a>(
    shelf: &Shelf,
    catalogue: &'a Catalogue,
    name: Option<&str>,
) -> Result<Vec<&'a Skill>> {
    let chosen: Vec<&Skill> = match name {
        Some(name) => vec![shelf.find(catalogue, name)?],
        None => catalogue.skills().filter(|skill| skill.source == Source::Installed).collect(),
    };
    if chosen.is_empty() {
        output::note("no skill has been installed from elsewhere");
    }
    Ok(chosen)
}

async fn update_one(shelf: &Shelf, old: &Skill, args: &Update) -> Result<()> {
    let pin = shelf.skills.pin_of(old).map_err(Error::msg)?.context("it was not installed from elsewhere")?;
    let offer = Offer::of(shelf, &pin.identifier, Some(&old.name)).await?;
    let (new, is_edited) = (offer.skill()?, pin.is_broken_by(old));
    if offer.pin.content_hash == pin.content_hash && !(is_edited && args.force) {
        return Ok(output::print(format!("{} is up to date", old.name))?);
    }
    if args.only_checks {
        return Ok(output::print(format!(
            "{0} has changed; `talaria skills update {0}` shows how",
            old.name
        ))?);
    }
    ensure!(new.slug == old.slug, "its source now calls it `{}`; install that instead", new.name);
    ensure!(
        !is_edited || args.force,
        "its files differ from the pin; add --force to replace them, and they go to the archive"
    );
    offer.introduce(shelf)?;
    output::print(hub::difference(old, new).map_err(Error::msg)?)?;
    if agreed(&format!("Update {}?", old.name), args.yes)? {
        let place = shelf.skills.place_for(new, None, true).map_err(Error::msg)?;
        shelf.skills.install(new, &place, offer.pin.clone()).map_err(Error::msg)?;
        output::print(format!("updated {}", old.name))?;
    }
    Ok(())
}

pub fn uninstall(shelf: &Shelf, name: &str) -> Result<()> {
    let catalogue = shelf.skills.catalogue();
    let skill = shelf.find(&catalogue, name)?;
    let archived = shelf.skills.uninstall(skill).map_err(Error::msg)?;
    Ok(output::print(format!("uninstalled {}; its files are in {}", skill.name, archived.display()))?)
}
