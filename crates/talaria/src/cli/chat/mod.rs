//! `talaria chat`: picks the session, and hands its link to the terminal or to a one-shot run.

mod attach;
mod clipboard;
mod handoff;
mod options;
mod worktree;

use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, ensure};
use talaria_core::{Agent, Door};
use talaria_models::Target;
use talaria_protocol::{Image, Learning, ModelChoice, Op, Seq, SessionInfo};
use talaria_tui::Sequel;

use super::plain::Plain;
use super::remote::Remote;
use super::resume::State;
use super::terms::Terms;
use super::{images, oneshot, output, resume};
use crate::config::{Loaded, LogLevel};
use crate::home::{DEFAULT_PROFILE, Home, Root};
use crate::models::ConfiguredModels;
use crate::{backend, upkeep, wiring};
use options::Request;
pub use options::{ChatArgs, Choices};
use worktree::Worktree;

pub fn run(home: Result<Home>, args: ChatArgs) -> Result<ExitCode> {
    let (format, usage_file) = (args.output, args.usage_file.clone());
    let learns = args.oneshot.is_none() && args.plain == Plain::default();
    let outcome = home.and_then(|home| {
        if let Some(url) = args.remote.clone() {
            return super::block_on(chat_remotely(&home, &url, args));
        }
        let code = chat_until_done(&home, args)?;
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

/// What stays while a chat is opened again.
#[derive(Default)]
struct Sitting {
    /// Where `-w` works: in the resumed session's worktree, or else in a new one.
    folder: Option<PathBuf>,
    /// That new one.
    worktree: Option<Worktree>,
    /// The session to go on with, once one has been left.
    session: Option<String>,
}

enum Parting {
    Done(ExitCode),
    For(Sequel),
}

/// Each opening has a runtime of its own, so that nothing of the one before runs on.
fn chat_until_done(home: &Home, mut args: ChatArgs) -> Result<ExitCode> {
    // Found now, since `/update` replaces the file.
    let (mut sitting, program) = (Sitting::default(), std::env::current_exe()?);
    loop {
        sitting.session = Some(match super::block_on(chat(home, &mut args, &mut sitting))? {
            Parting::Done(code) => return Ok(code),
            Parting::For(Sequel::Reload { session }) => session,
            Parting::For(Sequel::Run { session, words }) => {
                output::note(&format!("\ntalaria {}", words.join(" ")));
                // It has said itself why it failed, if it did.
                let mut command = std::process::Command::new(&program);
                command.args(["--profile", &home.profile]).args(words).status()?;
                session
            }
            Parting::For(Sequel::Handoff { session, target }) => {
                match super::block_on(handoff::run(home, &session, &target)) {
                    Ok(()) => {
                        sitting.worktree.iter_mut().for_each(Worktree::keep);
                        return Ok(ExitCode::SUCCESS);
                    }
                    Err(error) => output::error(&format!("{error:#}")),
                }
                session
            }
        });
        // The session keeps its own model, and `/yolo off` must not be undone.
        args.terms.yolo = false;
        output::note("\nThe settings are read again, which ends any /yolo, /busy and /verbose.");
        args.image.clear();
    }
}

async fn chat(home: &Home, args: &mut ChatArgs, sitting: &mut Sitting) -> Result<Parting> {
    let (mut loaded, plain) = args.plain.load(home)?;
    args.terms.yolo |= loaded.env.is_on("YOLO_MODE") && sitting.session.is_none();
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
    // Only now is it known which built-in tools an edited plugin replaces.
    if loaded.config.plugins.entries.values().any(|entry| entry.allow_tool_override) {
        kit = wiring::kit(&loaded)?;
    }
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
    let (here, is_far) =
        (backend::workspace(&loaded.config.terminal)?, loaded.config.terminal.far_workspace().is_some());
    ensure!(
        !(args.worktree && is_far),
        "-w makes a folder on this machine, where this backend does not work"
    );
    let resume = match &sitting.session {
        Some(id) => agent.journal.stored(id),
        None => resume.map(|name| resume::look_up(&*agent.journal, name, &here)).transpose()?,
    };
    let is_reopened = sitting.session.is_some() && resume.is_some();
    let in_worktree =
        resume.as_ref().map(|session| &session.workspace).filter(|own| !is_far && worktree::is_one(own));
    let has_lost_one = in_worktree.is_some_and(|own| !own.exists());
    if args.worktree && sitting.folder.is_none() {
        sitting.folder = Some(match in_worktree {
            Some(own) if !has_lost_one => own.clone(),
            _ => sitting.worktree.insert(Worktree::add(&here)?).path.clone(),
        });
    }
    let workspace = sitting.folder.clone().unwrap_or(here);
    let place = |session: SessionInfo| {
        // A turn is finished where it began, so that its open calls do not run in another folder.
        let is_free = || State::of(&*agent.journal, &session.id).is_ok_and(|state| state == State::Finished);
        let moves = args.no_restore_cwd || args.worktree || (has_lost_one && is_free());
        resume::placed(&*agent.journal, session, &workspace, moves && !is_reopened)
    };
    let resume = resume.map(place).transpose()?;
    let link = agent.connect(Door {
        source: args.source.clone().unwrap_or_else(|| "cli".to_owned()),
        can_ask: interactive || args.park.is_some(),
        park: args.park.map(|seconds| Duration::from_secs(seconds.get())),
        model: if is_reopened { ModelChoice::default() } else { args.choices.model() },
        toolsets: chosen_toolsets,
        role: args.choices.role(),
        learning: match (interactive, &args.oneshot) {
            _ if plain != Plain::default() => Learning::Off,
            (true, _) => Learning::Now,
            (false, None) => Learning::Later,
            (false, Some(_)) => Learning::Off,
        },
        resume,
        replay_after: if message.is_some() || is_reopened { Seq::MAX } else { 0 },
        carry_on: message.is_none(),
        ..args.terms.door(workspace)?
    })?;

    if interactive {
        let hindrance = Some(hindrance(home.clone(), agent.clone()));
        let options = talaria_tui::Options { hindrance, ..terminal_options(&loaded, images)? };
        let sequel = talaria_tui::run(link, options, read_image).await?;
        return Ok(sequel.map_or(Parting::Done(ExitCode::SUCCESS), Parting::For));
    }
    let input = message.map(|text| match invokes {
        true => Op::Command { line: text },
        false => Op::Input { key: String::new(), text, images },
    });
    oneshot::run_counted(link, input, args.output, args.noise(), args.usage_file.as_deref())
        .await
        .map(Parting::Done)
}

fn hindrance(home: Home, agent: Arc<Agent>) -> talaria_tui::Hindrance {
    Arc::new(move |session| match agent.listeners.expects_notice(session) {
        true => Some(
            "That would end what runs in the background; wait for it, or have it stopped first.".to_owned(),
        ),
        false => {
            let kit = crate::config::load(&home).and_then(|loaded| wiring::kit(&loaded));
            kit.err().map(|error| format!("{error:#}"))
        }
    })
}

async fn chat_remotely(home: &Home, url: &str, args: ChatArgs) -> Result<ExitCode> {
    let limits = (args.max_turns, args.time_limit, args.park, &args.source);
    ensure!(
        args.choices == Choices::default()
            && args.terms == Terms::default()
            && (args.plain, args.checkpoints, args.pass_session_id, args.worktree, args.no_restore_cwd)
                == Default::default()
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
        talaria_tui::run(link, options, read_image).await?;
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
        waits_for_reply: !loaded.config.display.streaming,
        tool_progress: loaded.config.display.tool_progress.unwrap_or_default(),
        busy_input: loaded.config.display.busy_input_mode,
        profile: profile_to_name(&loaded.home)?,
        remote: None,
        images,
        editor: super::config::editor(),
        apart: Some(crate::hermes::slash::apart),
        hindrance: None,
    })
}

async fn read_image(typed: &str, attached: usize) -> Result<(Image, String), String> {
    attach::read(typed, attached).await.map_err(|error| format!("{error:#}"))
}

/// The profile, if a command must name it to be sure of this home.
fn profile_to_name(home: &Home) -> Result<Option<String>> {
    let is_plain = home.profile == DEFAULT_PROFILE && Root::find()?.active()? == DEFAULT_PROFILE;
    Ok((!is_plain).then(|| home.profile.clone()))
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
