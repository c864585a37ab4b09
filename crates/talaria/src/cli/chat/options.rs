//! The options of `talaria chat`, and the request that they and the standard input come to.

use std::io::{self, IsTerminal};
use std::num::{NonZeroU32, NonZeroU64};
use std::path::PathBuf;

use anyhow::{Result, bail, ensure};
use talaria_core::{Toolsets, UnknownToolset};
use talaria_protocol::{ModelChoice, Role};

use crate::cli::oneshot::{Format, Noise};
use crate::cli::plain::Plain;
use crate::cli::terms::Terms;
use crate::cli::{output, stdin};

#[derive(clap::Args, Default, PartialEq)]
pub struct ChatArgs {
    /// Run one request and exit; piped input is added to it
    #[arg(short, long, value_name = "TEXT", allow_hyphen_values = true, value_parser = request)]
    query: Option<String>,
    /// Like -q, printing the answer and nothing else
    #[arg(short = 'z', long, value_name = "TEXT", allow_hyphen_values = true, value_parser = request, conflicts_with = "query")]
    pub(super) oneshot: Option<String>,
    /// Send a PNG, JPEG, GIF or WebP file with the first message; may be repeated, up to 20 files of 50 MB
    #[arg(long, value_name = "PATH")]
    pub(super) image: Vec<PathBuf>,
    /// Show no tool activity; the session's id goes to stderr
    #[arg(short = 'Q', long)]
    quiet: bool,
    /// The form of a one-shot answer [default: Markdown, rendered on a terminal]
    #[arg(long, value_name = "FORMAT", ignore_case = true)]
    pub(super) output: Option<Format>,
    /// Go back to a session
    #[arg(short, long, value_name = "ID_OR_TITLE")]
    resume: Option<String>,
    /// Go back to an unfinished session, or else the latest, or the named one
    #[arg(short = 'c', long = "continue", value_name = "NAME", num_args = 0..=1, default_missing_value = "", conflicts_with = "resume")]
    carry_on: Option<String>,
    /// Move the resumed session to this folder, rather than go on in its own
    #[arg(long, hide_short_help = true)]
    pub(super) no_restore_cwd: bool,
    /// Work in a new git worktree, on a branch of its own
    #[arg(short, long)]
    pub(super) worktree: bool,
    #[command(flatten)]
    pub(super) choices: Choices,
    /// Model requests that one turn may make [default: 90]
    #[arg(long, value_name = "N")]
    pub(super) max_turns: Option<NonZeroU32>,
    /// Seconds that one turn may take
    #[arg(long, value_name = "SECONDS")]
    pub(super) time_limit: Option<NonZeroU64>,
    #[command(flatten)]
    pub(super) terms: Terms,
    /// Rather than refuse a question, wait this long for `talaria approvals` to answer it
    #[arg(long, value_name = "SECONDS")]
    pub(super) park: Option<NonZeroU64>,
    /// Label a new session in listings [default: cli]
    #[arg(long, value_name = "LABEL")]
    pub(super) source: Option<String>,
    /// Log at DEBUG level, and show every phase of a one-shot run
    #[arg(short, long)]
    pub(super) verbose: bool,
    /// Talk to the gateway at this URL, with the key in TALARIA_REMOTE_KEY
    #[arg(long, value_name = "URL")]
    pub(super) remote: Option<String>,
    /// Write a one-shot run's tokens and cost to this file as JSON, also if it fails
    #[arg(long, value_name = "PATH", hide_short_help = true)]
    pub(super) usage_file: Option<PathBuf>,
    /// Take snapshots for undo, even if the config has switched them off
    #[arg(long, hide_short_help = true)]
    pub(super) checkpoints: bool,
    /// Tell the model its session's id
    #[arg(long, hide_short_help = true)]
    pub(super) pass_session_id: bool,
    #[command(flatten)]
    pub(super) plain: Plain,
}

/// The options that shape the prompt.
#[derive(clap::Args, Default, PartialEq)]
pub struct Choices {
    /// The model's name; `local` or `local:<repo or folder>` is the built-in model
    #[arg(short, long, value_name = "NAME")]
    pub(super) model: Option<String>,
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
pub(super) struct Request<'a> {
    pub resume: Option<&'a str>,
    pub asked: Option<&'a str>,
    pub interactive: bool,
    pub message: Option<String>,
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
            no_restore_cwd: self.no_restore_cwd || earlier.no_restore_cwd,
            worktree: self.worktree || earlier.worktree,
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

    pub(super) fn noise(&self) -> Noise {
        match (self.oneshot.is_some(), self.quiet, self.verbose) {
            (true, ..) => Noise::Silent,
            (_, true, _) => Noise::Quiet,
            (_, _, true) => Noise::Phases,
            _ => Noise::Tools,
        }
    }

    pub(super) fn request(&self) -> Result<Request<'_>> {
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
            ..ModelChoice::default()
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

/// The request, followed by whatever was piped in.
fn message(asked: Option<&str>, resuming: bool) -> Result<Option<String>> {
    let piped =
        if io::stdin().is_terminal() { String::new() } else { stdin::read(asked.is_some() || resuming)? };
    let parts = [asked.filter(|asked| *asked != "-").unwrap_or_default(), &piped];
    let message = parts.into_iter().filter(|part| !part.trim().is_empty()).collect::<Vec<_>>().join("\n\n");
    Ok(Some(message).filter(|message| !message.is_empty()))
}
