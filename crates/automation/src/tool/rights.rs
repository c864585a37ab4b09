//! Keeps a job that the agent makes or changes within the rights of its session, or has the owner asked.

use talaria_protocol::{Effect, Entry, Permissions, Right, Setup, ToolCx};

use crate::run::WITHHELD;
use crate::{Job, Jobs, watch};

/// The script is confined from now on, unless it is the owner's and is left alone.
pub(super) fn confine(old: &Job, new: &mut Job) -> Result<(), String> {
    if old.script.is_none() || old.is_confined() {
        new.sandbox = Some(true);
        return Ok(());
    }
    let input =
        |job: &Job| (job.script.clone(), job.script_text.clone(), job.workdir.clone(), job.watch.clone());
    let feeds = |job: &Job| (job.webhook.clone(), job.after.clone(), job.context_from.clone());
    if input(old) != input(new) || feeds(old) != feeds(new) {
        return Err(format!(
            "the script of `{}` runs with the owner's rights, so only the owner can change it, its folder or what it \
             is fed, with `talaria cron edit`; you can make a new job instead",
            old.name
        ));
    }
    Ok(())
}

/// Whether the change leaves what the job does, and to whom it speaks, as it was.
pub(super) fn is_only_timing(old: &Job, new: &Job) -> bool {
    let untimed = |job: &Job| Job {
        name: String::new(),
        schedule: None,
        scheduled_at: None,
        next_run_at: None,
        repeat: Default::default(),
        expires: None,
        urgent: false,
        only_on_change: false,
        sandbox: Some(job.script.is_none() || job.is_confined()),
        ..job.clone()
    };
    untimed(old) == untimed(new)
}

impl Jobs {
    /// Gives a new job the limits of the session that makes it.
    pub(super) fn inherit(&self, job: &mut Job, cx: &ToolCx) -> Result<(), String> {
        let mut setup = Setup::default();
        self.records.replay(Some(&cx.session), |entry| {
            if let Entry::Setup(latest) = entry {
                setup = latest;
            }
        })?;
        job.local_only |= cx.asker.audience.local_only;
        job.permissions = job.permissions.or(setup.permissions.filter(|level| *level < Permissions::Write));
        if !job.no_agent && job.enabled_toolsets.is_empty() {
            let (offered, lacking): (Vec<_>, Vec<_>) =
                self.tools_of(job)?.into_iter().partition(|tool| cx.asker.audience.offers(tool));
            if !lacking.is_empty() {
                job.enabled_toolsets = if offered.is_empty() { vec!["none".to_owned()] } else { offered };
            }
        }
        Ok(())
    }

    /// All that the job may do. The gate asks about whatever of it the session may not.
    pub(super) fn needs(&self, old: &Job, job: &Job, cx: &ToolCx) -> Result<Vec<Effect>, String> {
        let audience = &cx.asker.audience;
        let mut rights = job
            .grants
            .iter()
            .map(|rule| self.site.right(rule, &cx.workspace))
            .collect::<Result<Vec<_>, _>>()?;
        let script = self.script_of(job)?.filter(|script| script.confined);
        let mut tools = if job.no_agent { Vec::new() } else { self.tools_of(job)? };
        tools.extend(script.is_some().then(|| "terminal".to_owned()));
        rights.extend(tools.into_iter().filter(|tool| !audience.offers(tool)).map(Right::Tool));
        // A skill's scripts have been granted theirs already.
        rights.extend(
            script.filter(|script| script.folder.is_some()).into_iter().flat_map(|script| script.rights),
        );
        let folder = job
            .workdir
            .as_ref()
            .map(|folder| self.site.resolve(&self.ground.workspace, folder))
            .transpose()?;
        rights.extend(folder.filter(|folder| *folder != cx.workspace).map(Right::Write));
        rights.extend(self.watched(job)?.map(|path| Right::Read(watch::folder_of(&path).to_owned())));

        let mut effects: Vec<Effect> = Vec::new();
        let mut need = |right, reason| {
            let effect = Effect::Need { right, reason };
            effects.extend((!effects.contains(&effect)).then_some(effect));
        };
        for right in rights {
            let reason = format!("gives the job `{right}` for every run");
            need(right, reason);
        }
        if old.local_only && !job.local_only {
            need(
                Right::Call(format!("cronjob {} may use a cloud model", job.id)),
                "lets a cloud model see a job that was local only".to_owned(),
            );
        }
        if !old.id.is_empty() && job.memory != audience.role.memory && audience.role.memory.is_some() {
            need(
                Right::Call(format!("cronjob {} from another memory", job.id)),
                "changes a job that has another memory than this chat".to_owned(),
            );
        }
        let chats = self.destinations(job)?.into_iter();
        effects.extend(chats.map(|to| Effect::Deliver { to: to.address.to_string(), own: to.is_home }));
        Ok(effects)
    }

    fn tools_of(&self, job: &Job) -> Result<Vec<String>, String> {
        let mut tools = self.site.tools(&self.toolsets(job))?;
        tools.retain(|tool| !WITHHELD.contains(&tool.as_str()));
        Ok(tools)
    }
}
