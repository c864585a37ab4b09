//! `talaria chat`: picks the session, and hands its link to the terminal or to a one-shot run.

use std::io::{self, IsTerminal};
use std::num::{NonZeroU32, NonZeroU64};
use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, bail, ensure};
use talaria_core::{Door, Toolsets, UnknownToolset};
use talaria_models::Target;
use talaria_protocol::{Image, Learning, ModelChoice, Op, Role, Seq};

use super::oneshot::{self, Format, Noise};
use super::plain::Plain;
use super::remote::Remote;
use super::terms::Terms;
use super::{images, output, resume, stdin};
use crate::config::{Loaded, LogLevel};
use crate::home::{DEFAULT_PROFILE, Home, Root};
use crate::models::ConfiguredModels;
use crate::{backend, upkeep, wiring};

#[derive(clap::Args, Default, PartialEq)]
pub struct ChatArgs {
    /// Run one request and exit; piped input is added to it
    #[arg(short, long, value_name = "TEXT", allow_hyphen_values = true, value_parser = request)]
    query: Option<String>,
    /// Like -q, printing the answer and nothing else
    #[arg(short = 'z', long, value_name = "TEXT", allow_hyphen_values = true, value_parser = request, conflicts_with = "query")]
    oneshot: Option<String>,
    /// Send a PNG, JPEG, GIF or WebP file with the first message; may be repeated, up to 20 files of 50 MB
    #[arg(long, value_name = "PATH")]
    image: Vec<PathBuf>,
    /// Show no tool activity; the session's id goes to stderr
    #[arg(short = 'Q', long)]
    quiet: bool,
    /// The form of a one-shot answer [default: Markdown, rendered on a terminal]
    #[arg(long, value_name = "FORMAT", ignore_case = true)]
    output: Option<Format>,
    /// Go back to a session
    #[arg(short, long, value_name = "ID_OR_TITLE")]
    resume: Option<String>,
    /// Go back to an unfinished session, or else the latest, or the named one
    #[arg(short = 'c', long = "continue", value_name = "NAME", num_args = 0..=1, default_missing_value = "", conflicts_with = "resume")]
    carry_on: Option<String>,
    #[command(flatten)]
    choices: Choices,
    /// Model requests that one turn may make [default: 90]
    #[arg(long, value_name = "N")]
    max_turns: Option<NonZeroU32>,
    /// Seconds that one turn may take
    #[arg(long, value_name = "SECONDS")]
    time_limit: Option<NonZeroU64>,
    #[command(flatten)]
    terms: Terms,
    /// Rather than refuse a question, wait this long for `talaria approvals` to answer it
    #[arg(long, value_name = "SECONDS")]
    park: Option<NonZeroU64>,
    /// Label a new session in listings [default: cli]
    #[arg(long, value_name = "LABEL")]
    source: Option<String>,
    /// Log at DEBUG level, and show every phase of a one-shot run
    #[arg(short, long)]
    verbose: bool,
    /// Talk to the gateway at this URL, with the key in TALARIA_REMOTE_KEY
    #[arg(long, value_name = "URL")]
    remote: Option<String>,
    /// Write a one-shot run's tokens and cost to this file as JSON, also if it fails
    #[arg(long, value_name = "PATH", hide_short_help = true)]
    usage_file: Option<PathBuf>,
    /// Take snapshots for undo, even if the config has switched them off
    #[arg(long, hide_short_help = true)]
    checkpoints: bool,
    /// Tell the model its session's id
    #[arg(long, hide_short_help = true)]
    pass_session_id: bool,
    #[command(flatten)]
    plain: Plain,
}

/// The options that shape the prompt.
#[derive(clap::Args, Default, PartialEq)]
pub struct Choices {
    /// The model's name; `local` or `local:<repo or folder>` is the built-in model
    #[arg(short, long, value_name = "NAME")]
    model: Option<String>,
    /// The provider's id
    #[arg(long, value_name = "ID")]
    provider: Option<String>,
    /// Never let a cloud model see this session, now or when it is resumed
    #[arg(long)]
    local_only: bool,
    /// The toolsets or tools to offer, with commas between; `none` for no tools
    #[arg(short, long, value_name = "NAMES", value_delimiter = ',')]
    toolsets: Option<Vec<String>>,
    /// Skills or bundles to put in the prompt whole, with commas between; may be repeated
    #[arg(short, long, value_name = "NAMES", value_delimiter = ',')]
    skills: Vec<String>,
}

/// What the options and the standard input come to.
struct Request<'a> {
    resume: Option<&'a str>,
    asked: Option<&'a str>,
    interactive: bool,
    message: Option<String>,
}

impl ChatArgs {
    /// These options, with `earlier` (those before the verb) where they are silent.
    pub fn or(self, earlier: Self) -> Self {
        Self {
            query: self.query.or(earlier.query),
            oneshot: self.oneshot.or(earlier.oneshot),
            image: [earlier.image, self.image].concat(),
            quiet: self.quiet || earlier.quiet,
            output: self.output.or(earlier.output),
            resume: self.resume.or(earlier.resume),
            carry_on: self.carry_on.or(earlier.carry_on),
            choices: Choices {
                model: self.choices.model.or(earlier.choices.model),
                provider: self.choices.provider.or(earlier.choices.provider),
                local_only: self.choices.local_only || earlier.choices.local_only,
                toolsets: self.choices.toolsets.or(earlier.choices.toolsets),
                skills: [earlier.choices.skills, self.choices.skills].concat(),
            },
            max_turns: self.max_turns.or(earlier.max_turns),
            time_limit: self.time_limit.or(earlier.time_limit),
            terms: self.terms.or(earlier.terms),
            park: self.park.or(earlier.park),
            source: self.source.or(earlier.source),
            verbose: self.verbose || earlier.verbose,
            remote: self.remote.or(earlier.remote),
            usage_file: self.usage_file.or(earlier.usage_file),
            checkpoints: self.checkpoints || earlier.checkpoints,
            pass_session_id: self.pass_session_id || earlier.pass_session_id,
            plain: self.plain.or(earlier.plain),
        }
    }

    fn noise(&self) -> Noise {
        match (self.oneshot.is_some(), self.quiet, self.verbose) {
            (true, ..) => Noise::Silent,
            (_, true, _) => Noise::Quiet,
            (_, _, true) => Noise::Phases,
            _ => Noise::Tools,
        }
    }

    fn request(&self) -> Result<Request<'_>> {
        let resume = self.resume.as_deref().or(self.carry_on.as_deref());
        let asked = self.query.as_deref().or(self.oneshot.as_deref());
        let interactive = asked.is_none()
            && !self.quiet
            && self.output.is_none()
            && io::stdin().is_terminal()
            && io::stdout().is_terminal();
        let message = if interactive { None } else { message(asked, resume.is_some())? };
        ensure!(
            interactive || message.is_some() || (resume.is_some() && asked.is_none()),
            "there is nothing to do; give a request with -q TEXT, pipe one in, or run `talaria` in a terminal"
        );
        ensure!(
            interactive || message.is_some() || self.image.is_empty(),
            "an image needs a request; give one with -q TEXT"
        );
        ensure!(!interactive || self.usage_file.is_none(), "--usage-file is for one-shot runs; add -z TEXT");
        Ok(Request { resume, asked, interactive, message })
    }
}

impl Choices {
    pub fn model(&self) -> ModelChoice {
        ModelChoice {
            provider: self.provider.clone(),
            model: self.model.clone(),
            local_only: self.local_only,
        }
    }

    pub fn role(&self) -> Role {
        let names = self.skills.iter().map(|name| name.trim().to_owned());
        Role { skills: names.filter(|name| !name.is_empty()).collect(), ..Role::default() }
    }

    /// The names after `-t`. A slip is an error, since the run would otherwise lack a tool that it was meant to have.
    pub fn toolsets(&self, known: &Toolsets) -> Result<Option<Vec<String>>> {
        for name in self.toolsets.iter().flatten().filter(|name| !name.trim().is_empty()) {
            match known.check(name) {
                Ok(()) => {}
                Err(
                    absent @ (UnknownToolset::Absent(_)
                    | UnknownToolset::NotSetUp(_)
                    | UnknownToolset::NoPlatform
                    | UnknownToolset::NoHomeAssistant
                    | UnknownToolset::NoVault),
                ) => {
                    output::warning(&absent.to_string());
                }
                Err(slip @ UnknownToolset::Misspelt { .. }) => bail!(slip),
            }
        }
        Ok(self.toolsets.clone())
    }
}

/// A request may start with a hyphen, but a lone option in its place is a slip that would be sent to the model.
fn request(text: &str) -> Result<String, String> {
    let name = text.split('=').next().unwrap_or_default().trim_start_matches('-');
    let is_option = text.starts_with('-')
        && !text.contains(char::is_whitespace)
        && name.starts_with(|c: char| c.is_ascii_alphabetic())
        && name.chars().all(|c| c.is_ascii_alphabetic() || c == '-');
    match is_option {
        true => {
            Err(format!("the request must come first, as in `-q \"TEXT\" {text}`; use `-q -` for piped text"))
        }
        false => Ok(text.to_owned()),
    }
}

pub fn run(home: Result<Home>, args: ChatArgs) -> Result<ExitCode> {
    let (format, usage_file) = (args.output, args.usage_file.clone());
    let learns = args.oneshot.is_none() && args.plain == Plain::default();
    let outcome = home.and_then(|home| {
        if let Some(url) = args.remote.clone() {
            return super::block_on(chat_remotely(&home, &url, args));
        }
        let code = super::block_on(chat(&home, args))?;
        // The runtime is gone by now, and with it the claim on any review that it had begun.
        if learns && let Err(error) = upkeep::leave_behind(&home) {
            output::warning(&format!("what is due was not started: {error:#}; run `talaria review`"));
        }
        Ok(code)
    });
    if let Err(error) = &outcome {
        oneshot::report_early_failure(error, format, usage_file.as_deref());
    }
    outcome
}

async fn chat(home: &Home, mut args: ChatArgs) -> Result<ExitCode> {
    let (mut loaded, plain) = args.plain.load(home)?;
    args.terms.yolo |= loaded.env.is_on("YOLO_MODE");
    if args.oneshot.is_some() && args.choices.model.is_none() {
        args.choices.model = loaded.env.get("HERMES_INFERENCE_MODEL").map(|name| name.trim().to_owned());
    }
    let config = &mut loaded.config;
    config.checkpoints.enabled |= args.checkpoints;
    config.agent.max_turns = args.max_turns.unwrap_or(config.agent.max_turns);
    config.agent.time_limit = args.time_limit.or(config.agent.time_limit);
    if args.verbose {
        config.logging.level = LogLevel::Debug;
    }
    let mut kit = wiring::kit(&loaded)?;
    crate::features::plugins::prepare_aloud(&kit, &loaded).await?;
    wiring::toolset_warnings(&loaded, &kit.toolsets).iter().for_each(|warning| output::warning(warning));
    let chosen_toolsets = args.choices.toolsets(&kit.toolsets)?;
    crate::features::skills::check(&loaded, &args.choices.role().skills, "cli")?;

    let Request { resume, asked, interactive, message } = args.request()?;
    // Piped text is material, and invokes nothing.
    let invokes = asked.is_some_and(|asked| {
        crate::features::skills::is_invoked_by(&loaded, asked)
            || crate::features::workflows::is_invoked_by(&loaded, asked)
            || crate::features::plugins::is_invoked_by(&kit.plugins, asked)
    });
    ensure!(!invokes || args.image.is_empty(), "a slash command takes no image; load the skill with -s NAME");
    let images = images::read(&args.image).await?;

    if interactive
        && resume.is_none()
        && matches!(kit.models.resolve(&args.choices.model()).await, Ok(Target::Nothing))
    {
        loaded.config.model.default = Some(offer_built_in(home, &kit.models)?);
        kit = wiring::kit(&loaded)?;
    }
    if interactive {
        super::hooks::ask_for_consent(&loaded)?;
    }
    if args.pass_session_id {
        kit.knowledge.push(Arc::new(crate::features::instructions::SessionId));
    }
    let agent = wiring::adapted_agent(&loaded, kit, |agent| plain.adapt(agent))?;
    let workspace = backend::workspace(&loaded.config.terminal)?;
    let resume = resume.map(|name| resume::find(&*agent.journal, name, &workspace)).transpose()?;
    let link = agent.connect(Door {
        source: args.source.clone().unwrap_or_else(|| "cli".to_owned()),
        can_ask: interactive || args.park.is_some(),
        park: args.park.map(|seconds| Duration::from_secs(seconds.get())),
        model: args.choices.model(),
        toolsets: chosen_toolsets,
        role: args.choices.role(),
        learning: match (interactive, &args.oneshot) {
            _ if plain != Plain::default() => Learning::Off,
            (true, _) => Learning::Now,
            (false, None) => Learning::Later,
            (false, Some(_)) => Learning::Off,
        },
        resume,
        replay_after: if message.is_some() { Seq::MAX } else { 0 },
        carry_on: message.is_none(),
        ..args.terms.door(workspace)?
    })?;

    if interactive {
        talaria_tui::run(link, terminal_options(&loaded, images)?).await?;
        return Ok(ExitCode::SUCCESS);
    }
    let input = message.map(|text| match invokes {
        true => Op::Command { line: text },
        false => Op::Input { key: String::new(), text, images },
    });
    oneshot::run_counted(link, input, args.output, args.noise(), args.usage_file.as_deref()).await
}

async fn chat_remotely(home: &Home, url: &str, args: ChatArgs) -> Result<ExitCode> {
    let limits = (args.max_turns, args.time_limit, args.park, &args.source);
    ensure!(
        args.choices == Choices::default()
            && args.terms == Terms::default()
            && (args.plain, args.checkpoints, args.pass_session_id) == Default::default()
            && limits == (None, None, None, &None),
        "with --remote, the key and the config there set the model, tools and limits; \
         only -q, -z, -Q, -v, -r, -c, --image and --output apply"
    );
    let (loaded, request) = (super::config::load_aloud(home)?, args.request()?);
    let remote = Remote::new(url, &loaded.env, request.interactive)?;
    let images = images::read(&args.image).await?;
    let address = remote.address().to_owned();
    let (link, bridge) = remote.connect(request.resume, request.message.is_some()).await?;
    if request.interactive {
        let options = talaria_tui::Options { remote: Some(address), ..terminal_options(&loaded, images)? };
        talaria_tui::run(link, options).await?;
        // Ctrl-C gives up the wait for the other side.
        return if bridge.is_finished() {
            bridge.await?.map(|()| ExitCode::SUCCESS)
        } else {
            Ok(ExitCode::SUCCESS)
        };
    }
    let input = request.message.map(|text| Op::Input { key: String::new(), text, images });
    oneshot::run_counted(link, input, args.output, args.noise(), args.usage_file.as_deref()).await
}

fn terminal_options(loaded: &Loaded, images: Vec<Image>) -> Result<talaria_tui::Options> {
    Ok(talaria_tui::Options {
        history_file: Some(loaded.home.path.join("history")),
        color: output::use_color(),
        show_reasoning: loaded.config.display.show_reasoning,
        profile: profile_to_name(&loaded.home)?,
        remote: None,
        images,
    })
}

/// The profile, if a command must name it to be sure of this home.
fn profile_to_name(home: &Home) -> Result<Option<String>> {
    let is_plain = home.profile == DEFAULT_PROFILE && Root::find()?.active()? == DEFAULT_PROFILE;
    Ok((!is_plain).then(|| home.profile.clone()))
}

/// The request, followed by whatever was piped in.
fn message(asked: Option<&str>, resuming: bool) -> Result<Option<String>> {
    let piped =
        if io::stdin().is_terminal() { String::new() } else { stdin::read(asked.is_some() || resuming)? };
    let parts = [asked.filter(|asked| *asked != "-").unwrap_or_default(), &piped];
    let message = parts.into_iter().filter(|part| !part.trim().is_empty()).collect::<Vec<_>>().join("\n\n");
    Ok(Some(message).filter(|message| !message.is_empty()))
}

/// Asks whether to use the built-in model, and makes it the default if so.
fn offer_built_in(home: &Home, models: &ConfiguredModels) -> Result<String> {
    output::note(&models.offer());
    ensure!(
        output::agrees("Use the built-in model?", true)?,
        "no model was chosen; set a provider's key, as with `talaria config set OPENROUTER_API_KEY KEY`, or start a local server"
    );
    super::config::change(home, "model.default", Some(&"local".into()))?;
    output::note("It is now the default; `talaria config unset model.default` takes that back.");
    Ok("local".to_owned())
}
