//! `talaria setup`, and the questions that it shares with `talaria model`.
//!
//! Invariant: the config and `.env` change only at the end, once a call has worked or the user insists.

mod choice;
mod menu;
mod proof;
mod section;

use anyhow::{Context, Result, bail};
use talaria_models::Provider;
use talaria_protocol::{ModelError, ModelErrorKind};

use super::config::load_aloud;
use super::{ask, auth, output};
use crate::backup;
use crate::config::{self, Loaded};
use crate::home::Home;
use crate::logins::Service;
use crate::logins::slots::{BUILT_IN, CUSTOM, Slot, State, configured_provider, host_of};
use choice::has_own_address;
pub use choice::{Choice, built_in_name};

#[derive(clap::Args, Default, PartialEq)]
pub struct Args {
    /// The part to set up [default: model]
    #[arg(ignore_case = true)]
    section: Option<Section>,
    /// Ask nothing and change nothing: print the commands that a script can use
    #[arg(long)]
    non_interactive: bool,
    /// First move config.yaml to the home's backups, so that every default applies
    #[arg(long, conflicts_with = "non_interactive")]
    reset: bool,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Section {
    Model,
    Gateway,
    Tools,
    Agent,
    Terminal,
    Tts,
}

const FOR_SCRIPTS: &str = "\
Nothing was changed. These set Talaria up without a question:

  talaria auth add PROVIDER < KEY_FILE
  talaria model NAME --provider PROVIDER
  talaria config set KEY VALUE
  talaria doctor";

pub async fn run(home: &Home, Args { section, non_interactive, reset }: Args) -> Result<()> {
    if non_interactive {
        return Ok(output::print(FOR_SCRIPTS)?);
    }
    if reset {
        put_config_away(home)?;
        if !ask::is_possible() {
            return Ok(());
        }
    }
    match section.unwrap_or(Section::Model) {
        Section::Model => choose_model(home).await,
        Section::Gateway => super::gateway::setup::run(home, None).await,
        Section::Tools => super::tools::choose(home),
        Section::Agent => section::edit(home, "agent"),
        Section::Terminal => section::edit(home, "terminal"),
        Section::Tts => section::edit(home, "tts"),
    }
}

fn put_config_away(home: &Home) -> Result<()> {
    if !home.config().exists() {
        return Ok(output::print("There is no config.yaml, so every default applies already.")?);
    }
    let folder = home.path.join(talaria_store::BACKUPS);
    let kept = backup::fresh_path(&folder, "config", ".yaml");
    backup::make_folder(&folder).with_context(|| format!("cannot create {}", folder.display()))?;
    // Not renamed, since it may be a link.
    let copied = std::fs::copy(home.config(), &kept).and_then(|_| std::fs::File::open(&kept)?.sync_all());
    copied
        .and_then(|()| std::fs::remove_file(home.config()))
        .with_context(|| format!("cannot write {}", kept.display()))?;
    Ok(output::print(format!("Every default applies again. Your settings are in {}", kept.display()))?)
}

async fn choose_model(home: &Home) -> Result<()> {
    ask::require_terminal(
        "pipe a key to `talaria auth add PROVIDER`, then run `talaria model NAME --provider PROVIDER`",
    )?;
    output::note("Choose a model. It is tried with a real call before anything is saved.\n");
    converse(home).await?;
    let talaria = match home.profile.as_str() {
        crate::home::DEFAULT_PROFILE => "talaria".to_owned(),
        profile => format!("talaria -p {profile}"),
    };
    output::note("\nNext:");
    let steps = [
        ("", "open a chat"),
        ("-z \"REQUEST\"", "run one request and print the answer"),
        ("model", "choose another model"),
        ("doctor", "find out why something fails"),
    ];
    steps.iter().for_each(|(arguments, what)| output::note(&format!("  {talaria} {arguments:<14}{what}")));
    Ok(())
}

#[derive(Clone, Copy)]
enum Step {
    Provider,
    Address,
    /// Asks for a key only if one is needed and none is found.
    MissingKey,
    Key,
    Model,
    TypedModel,
    Proof,
    Save,
    Quit,
}

struct Dialogue<'a> {
    home: &'a Home,
    loaded: Loaded,
    choice: Choice,
}

pub async fn converse(home: &Home) -> Result<()> {
    let mut dialogue = Dialogue { home, loaded: load_aloud(home)?, choice: Choice::default() };
    let mut step = Step::Provider;
    loop {
        step = match step {
            Step::Provider => dialogue.provider().await?,
            Step::Address => dialogue.address()?,
            Step::MissingKey => dialogue.missing_key().await?,
            Step::Key => dialogue.key()?,
            Step::Model => dialogue.model().await?,
            Step::TypedModel => {
                dialogue.take_model(ask::text("Model:", dialogue.usual_model().unwrap_or(""))?)
            }
            Step::Proof => match dialogue.choice.prove(home).await {
                Ok(()) => Step::Save,
                Err(error) => dialogue.after(&error, Step::Proof)?,
            },
            Step::Save => return Ok(output::print(dialogue.choice.save(home)?)?),
            Step::Quit => bail!("no model was chosen, and the config is as it was"),
        };
    }
}

impl Dialogue<'_> {
    async fn provider(&mut self) -> Result<Step> {
        // A login may have been made since.
        self.loaded = config::load(self.home)?;
        let Some(id) = ask::select("Provider:", menu::providers(self.home, &self.loaded).await?)? else {
            return Ok(Step::Quit);
        };
        if id == BUILT_IN {
            self.choice = Choice::built_in(id);
            return Ok(Step::Proof);
        }
        self.choice = Choice::of(&id);
        let has_none = self.known().is_some_and(|provider| {
            provider.needs_address() && self.loaded.env.get(provider.url_variable).is_none()
        });
        Ok(if self.id() == CUSTOM || has_none { Step::Address } else { Step::MissingKey })
    }

    fn address(&mut self) -> Result<Step> {
        let written = self.choice.draft(self.home)?.written;
        let usual = self.known().map(|provider| provider.base_url);
        let initial = written["model"]["base_url"].as_str().or(usual).unwrap_or_default();
        let question = if initial.is_empty() { "Address, such as http://host:8080/v1:" } else { "Address:" };
        let Some(url) = ask::text(question, initial)? else { return Ok(Step::Provider) };
        if url != initial {
            // A key that was typed for one host is not for another.
            self.choice.key.take_if(|_| host_of(&url) != host_of(initial));
            self.choice.base_url = Some(url);
        }
        Ok(Step::MissingKey)
    }

    async fn missing_key(&mut self) -> Result<Step> {
        let draft = self.choice.draft(self.home)?;
        let slot = Slot::named(&draft, self.id())?;
        let found =
            slot.credentials(self.home, &draft)?.first().is_some_and(|found| found.state != State::Ended);
        let needed =
            self.known().map_or(self.id() == CUSTOM || !slot.variables.is_empty(), |known| known.hosted);
        if found || !needed || self.choice.key.is_some() {
            return Ok(self.onwards());
        }
        // A login is offered only where it can work, which takes a client id.
        let Some(service) =
            Service::of(self.id()).filter(|service| draft.env.get(service.client_variable).is_some())
        else {
            return Ok(Step::Key);
        };
        let ways = [("Log in with a browser", true), ("Paste a key", false)];
        match ask::select("Access:", ways.map(|(label, login)| (label.to_owned(), login)).into())? {
            Some(true) => match auth::log_in(self.home, &draft, service.provider, None).await {
                Ok(()) => Ok(self.onwards()),
                Err(error) => self.after(&error, Step::MissingKey),
            },
            Some(false) => Ok(Step::Key),
            None => Ok(Step::Provider),
        }
    }

    fn key(&mut self) -> Result<Step> {
        let question = match self.known() {
            Some(provider) if provider.id() == "bedrock" => {
                "Key, or just Enter for AWS credentials:".to_owned()
            }
            Some(provider) if provider.hosted => format!("Key for {}:", provider.title),
            _ => "Key, or just Enter if it needs none:".to_owned(),
        };
        let Some(typed) = ask::secret(&question)? else { return Ok(Step::Provider) };
        match auth::checked(&typed) {
            Ok(Some(value)) => self.choice.take_key(self.home, value)?,
            Ok(None) => self.choice.key = None,
            Err(error) => {
                output::error(&error.to_string());
                return Ok(Step::Key);
            }
        }
        Ok(self.onwards())
    }

    async fn model(&mut self) -> Result<Step> {
        self.choice.mend_address(self.home).await;
        let mut names = match self.choice.models(self.home).await {
            Ok(names) => names,
            Err(error) if dooms_a_call(&error) => return self.after(&error, Step::Model),
            Err(error) => {
                output::note(&format!("There is no list of models: {error:#}"));
                return Ok(Step::TypedModel);
            }
        };
        if names.is_empty() {
            output::note("The server lists no chat model.");
            return Ok(Step::TypedModel);
        }
        names.sort_by_cached_key(|name| (Some(name.as_str()) != self.usual_model(), name.to_lowercase()));
        names.dedup();
        Ok(self.take_model(ask::select_or_type("Model:", &names, "Type another name…")?))
    }

    fn take_model(&mut self, name: Option<String>) -> Step {
        (self.choice.model, self.choice.constrained) = (name, false);
        if self.choice.model.is_some() { Step::Proof } else { Step::Provider }
    }

    /// Shows what went wrong, and asks what to do about it.
    fn after(&self, error: &anyhow::Error, again: Step) -> Result<Step> {
        let message = format!("{error:#}");
        // The message's own cure for a key is a command, but here the menu offers it.
        let cause = message.rsplit_once("; ").filter(|_| refuses_the_key(error));
        output::error(cause.map_or(&message, |(cause, _)| cause));
        let (served, chosen) = (self.id() != BUILT_IN, self.choice.model.is_some());
        let own_address = has_own_address(&self.loaded.config, self.id());
        let ways = [
            (served && refuses_the_key(error), "Enter another key", Step::Key),
            (true, "Try again", again),
            (served && chosen, "Choose another model", Step::Model),
            (served && !chosen, "Type a model's name", Step::TypedModel),
            (served && !own_address, "Change the address", Step::Address),
            (served && !refuses_the_key(error), "Enter another key", Step::Key),
            (true, "Choose another provider", Step::Provider),
            (chosen, "Save it all the same", Step::Save),
            (true, "Quit without saving", Step::Quit),
        ];
        let ways = ways.into_iter().filter(|way| way.0).map(|(_, label, step)| (label.to_owned(), step));
        Ok(ask::select("What now?", ways.collect())?.unwrap_or(Step::Provider))
    }

    fn onwards(&self) -> Step {
        if self.choice.model.is_some() { Step::Proof } else { Step::Model }
    }

    /// The configured model if the provider stays, or else the provider's default.
    fn usual_model(&self) -> Option<&str> {
        let config = &self.loaded.config;
        let stays = configured_provider(config) == self.choice.provider;
        let own = || config.providers.get(self.id())?.default.as_deref();
        config.model.default.as_deref().filter(|_| stays).or_else(own).or_else(|| self.known()?.default_model)
    }

    fn id(&self) -> &str {
        self.choice.provider.as_deref().unwrap_or_default()
    }

    fn known(&self) -> Option<&'static Provider> {
        Provider::named(self.id()).filter(|_| !has_own_address(&self.loaded.config, self.id()))
    }
}

fn refuses_the_key(error: &anyhow::Error) -> bool {
    talaria_models::refuses_the_key(&error.to_string())
}

/// Whether a failure to list models is more than a server that keeps no list.
fn dooms_a_call(error: &anyhow::Error) -> bool {
    let kind = error.downcast_ref::<ModelError>().map(|error| error.kind);
    refuses_the_key(error) || kind.is_none_or(|kind| matches!(kind, ModelErrorKind::Transient { .. }))
}
