//! A home's scheduled jobs, their scheduler, and the `cronjob` tool.

use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use anyhow::{Error, Result, anyhow};
use jiff::tz::TimeZone;
use jiff::{Timestamp, ZonedDateTime};
use serde_json::{Map, Value};
use talaria_automation::{Ground, Jobs, Name, Scheduler, Site, SkillScript, Summary};
use talaria_core::Mask;
use talaria_host::LocalProcesses;
use talaria_host::remote::Backend;
use talaria_models::Provider;
use talaria_protocol::processes::Processes;
use talaria_protocol::{Call, Post, Right, Sessions};
use talaria_store::Store;

use super::{messaging, skills, workflows};
use crate::config::Loaded;
use crate::models::ConfiguredModels;
use crate::wiring::{self, Kit};
use crate::{backend, rules};

const DOOR: &str = "cron";

pub type Clock = Arc<dyn Fn() -> Timestamp + Send + Sync>;

pub fn add(kit: &mut Kit, loaded: &Loaded) -> Result<()> {
    let (loaded, models) = (loaded.clone(), kit.models.clone());
    kit.toolsets.tools.push(talaria_automation::tool(move || {
        let store = models.store().map_err(|error| error.0)?;
        open(&loaded, messaging::post(&loaded, &models), store, Arc::new(Timestamp::now)).map_err(plain)
    }));
    Ok(())
}

pub fn scheduler(
    loaded: &Loaded,
    sessions: Arc<dyn Sessions>,
    post: Arc<dyn Post>,
    store: Arc<Store>,
) -> Result<Arc<Scheduler>> {
    Ok(Arc::new(Scheduler::new(open(loaded, post, store, Arc::new(Timestamp::now))?, sessions)))
}

/// Runs that have begun go on with the old config.
pub fn reload(
    scheduler: &Scheduler,
    loaded: &Loaded,
    sessions: Arc<dyn Sessions>,
    post: Arc<dyn Post>,
    store: Arc<Store>,
) -> Result<()> {
    open(loaded, post, store, Arc::new(Timestamp::now)).map(|jobs| scheduler.reload(jobs, sessions))
}

pub fn summary(loaded: &Loaded, store: Arc<Store>) -> Result<Summary> {
    let post = messaging::post(loaded, &ConfiguredModels::new(&loaded.home, loaded));
    open(loaded, post, store, Arc::new(Timestamp::now))?.summary().map_err(Error::msg)
}

pub fn open(loaded: &Loaded, post: Arc<dyn Post>, store: Arc<Store>, clock: Clock) -> Result<Jobs> {
    let Loaded { home, config, env, .. } = loaded;
    let number = |name: &str| {
        let read =
            |text: String| text.trim().parse::<u64>().map_err(|_| anyhow!("{name} must be a whole number"));
        env.get(name).map(read).transpose()
    };
    let mut settings = config.cron.clone();
    if let Some(seconds) = number("HERMES_CRON_SCRIPT_TIMEOUT")?.and_then(|seconds| seconds.try_into().ok()) {
        settings.script_timeout_seconds = seconds;
    }
    if let Some(most) = number("HERMES_CRON_MAX_PARALLEL")? {
        settings.max_parallel_jobs = usize::try_from(most)?.try_into().ok();
    }
    let workspace = crate::daemon::workspace(loaded);
    let is_far = config.terminal.far_workspace().is_some();
    let ground = Ground {
        home: rules::resolve(&home.path, &home.path)?,
        workspace: if is_far { workspace } else { rules::resolve(&home.path, &workspace)? },
        is_remote: config.terminal.backend != Backend::Local,
        toolsets: config.toolsets_of(DOOR),
        allows_hosts: config.approvals.allow.iter().any(|rule| matches!(rule.parse(), Ok(Right::Host(_)))),
        mode: config.approvals.cron_mode,
        patience: config.approvals.timeout.map(|seconds| Duration::from_secs(seconds.get())),
        idle_timeout: number("HERMES_CRON_TIMEOUT")?.filter(|seconds| *seconds > 0).map(Duration::from_secs),
        settings,
    };
    let site = HomeSite { loaded: loaded.clone(), zone: config.time_zone()?, clock, mask: OnceLock::new() };
    Ok(Jobs::new(ground, Arc::new(site), post, store))
}

struct HomeSite {
    loaded: Loaded,
    zone: TimeZone,
    clock: Clock,
    mask: OnceLock<Mask>,
}

fn plain(error: Error) -> String {
    format!("{error:#}")
}

impl Site for HomeSite {
    fn now(&self) -> ZonedDateTime {
        ZonedDateTime::new((self.clock)(), self.zone.clone())
    }

    fn right(&self, rule: &str, workspace: &Path) -> Result<Right, String> {
        rules::right(rule, workspace).map_err(plain)
    }

    fn resolve(&self, from: &Path, path: &Path) -> Result<PathBuf, String> {
        rules::resolve(from, path).map_err(plain)
    }

    fn tools(&self, toolsets: &[String]) -> Result<Vec<String>, String> {
        let chosen = wiring::toolsets(&self.loaded).map_err(plain)?.select(Some(toolsets));
        // A server or plugin counts as one tool, so that a session without it cannot make a job with it.
        Ok(chosen.enabled().map(|tool| tool.schema.name.clone()).chain(chosen.added()).collect())
    }

    fn check(&self, name: Name<'_>) -> Result<(), String> {
        let Loaded { config, env, .. } = &self.loaded;
        match name {
            Name::Toolset(name) => {
                wiring::toolsets(&self.loaded).map_err(plain)?.check(name).map_err(|unknown| unknown.to_string())
            }
            Name::Skill(name) => skills::open(&self.loaded).check_names(&[name.to_owned()], DOOR),
            Name::Provider(name) => {
                let name = name.to_lowercase();
                let is_own = config.providers.keys().any(|own| own.eq_ignore_ascii_case(name.trim_start_matches("custom:")));
                let is_known = is_own || ["auto", "custom", "local"].contains(&&*name) || Provider::named(&name).is_some();
                is_known.then_some(()).ok_or_else(|| format!("there is no provider `{name}`; `talaria model` lists them"))
            }
            Name::Secret(name) => env.get(name).filter(|_| config.secrets.contains_key(name)).map(drop).ok_or_else(|| {
                format!("there is no secret {name}; give it a value in .env, and list it under `secrets` in config.yaml")
            }),
            Name::Webhook(route) if let Some(verdict) = super::homeassistant::check_trigger(&self.loaded, route) => verdict,
            Name::Webhook(route) => match crate::cli::webhook::endpoint(&self.loaded).map_err(plain)?.routes()?.remove(route) {
                Some(found) => found.map(drop),
                None => Err(format!("there is no webhook `{route}`; make it with `talaria webhook subscribe`")),
            },
        }
    }

    fn skill_script(&self, skill: &str, file: &str) -> Option<Result<SkillScript, String>> {
        let skills = skills::open(&self.loaded);
        let catalogue = skills.catalogue();
        catalogue.find(skill)?;
        Some(skills.named(&catalogue, skill, DOOR).and_then(|skill| {
            let script = skills.script(skill, file, &[])?;
            let secrets = skills::secrets_for(&self.loaded, &script).into_iter().map(Right::Secret);
            let folder = skill.folder.iter().filter_map(|folder| rules::resolve(folder, folder).ok());
            Ok(SkillScript {
                command: script.command()?,
                rights: secrets.chain(folder.map(Right::Read)).collect(),
            })
        }))
    }

    fn workflow_inputs(&self, workflow: &str) -> Result<Vec<(String, bool)>, String> {
        let workflow = workflows::open(&self.loaded).find(workflow)?.valid()?;
        Ok(workflow.inputs.iter().map(|input| (input.name.clone(), input.default.is_none())).collect())
    }

    fn workflow_call(&self, workflow: &str, inputs: Map<String, Value>) -> Result<Call, String> {
        workflows::open(&self.loaded).find(workflow)?.valid()?.bind(inputs.clone())?;
        Ok(talaria_workflows::call(workflow, inputs))
    }

    /// Each run has its own, so no keeper of commands is left idle between runs.
    fn processes(&self, confined: bool) -> Result<Arc<dyn Processes>, String> {
        if confined {
            return backend::pick(&self.loaded).map(|(processes, _)| processes).map_err(plain);
        }
        let mut variables = rules::keys::owners_environment(&self.loaded);
        variables.extend(skills::command_variables(&self.loaded));
        // A script may call `talaria`, which the PATH of cron or of a service often lacks.
        let given = variables.iter().rfind(|(name, _)| name == "PATH").map(|(_, path)| path.clone());
        let given = given.or_else(|| std::env::var_os("PATH")).unwrap_or_else(|| "/usr/bin:/bin".into());
        let own = std::env::current_exe().ok().and_then(|program| Some(program.parent()?.to_owned()));
        let path = std::env::join_paths(std::env::split_paths(&given).chain(own));
        variables.extend(path.ok().map(|path| ("PATH".into(), path)));
        Ok(Arc::new(LocalProcesses::new(wiring::own_program().map_err(plain)?, variables)))
    }

    fn mask(&self, text: &str) -> String {
        self.mask.get_or_init(|| rules::keys::mask(&self.loaded.home, &self.loaded)).hide(text).into_owned()
    }

    fn has_route(&self) -> bool {
        let table = |name: &str| std::fs::read_to_string(Path::new("/proc/net").join(name));
        let Ok(old) = table("route") else { return true };
        let is_default = |line: &str| line.starts_with(&format!("{:032} 00 ", 0)) && !line.ends_with(" lo");
        old.lines().any(|line| line.split_whitespace().nth(1) == Some("00000000"))
            || table("ipv6_route").is_ok_and(|new| new.lines().any(is_default))
    }
}
