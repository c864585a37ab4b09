//! The options of `talaria cron create` and `edit`, one for each field of a job.

use talaria_automation::{Edit, Job};
use talaria_protocol::Permissions;

use crate::cli::{terms, workflow};

#[derive(clap::Args)]
pub struct Fields {
    #[arg(long)]
    name: Option<String>,
    /// Such as `30m`, `every 2h`, `every weekday at 9am` or `0 9 * * mon-fri`
    #[arg(long)]
    pub schedule: Option<String>,
    #[arg(long)]
    pub prompt: Option<String>,
    /// How many runs in all; 0 for no end
    #[arg(long, value_name = "N")]
    repeat: Option<u32>,
    /// `local`, `all`, a platform or `platform:chat`; several with commas
    #[arg(long, value_name = "TARGET")]
    deliver: Option<String>,
    /// Load this skill or bundle; may be repeated
    #[arg(long = "skill", alias = "skills", value_name = "NAME")]
    skills: Option<Vec<String>>,
    #[arg(long, value_name = "NAME")]
    add_skill: Vec<String>,
    #[arg(long, value_name = "NAME")]
    remove_skill: Vec<String>,
    #[arg(long)]
    clear_skills: bool,
    /// A file in the home's `scripts` folder, or `SKILL/scripts/FILE`; the agent gets what it prints
    #[arg(long, value_name = "FILE")]
    script: Option<String>,
    /// The script's code, kept in the job; --script then only names it, as in `check.sh`
    #[arg(long, value_name = "CODE")]
    script_text: Option<String>,
    /// Deliver what the script prints, with no model
    #[arg(long, conflicts_with = "agent")]
    no_agent: bool,
    /// Undo --no-agent
    #[arg(long)]
    agent: bool,
    /// Run this workflow in place of the agent
    #[arg(long, value_name = "NAME")]
    workflow: Option<String>,
    /// An input of the workflow; may be repeated
    #[arg(long = "input", value_name = "NAME=VALUE", value_parser = workflow::input)]
    inputs: Vec<(String, serde_json::Value)>,
    /// Where its script and tools work
    #[arg(long, value_name = "FOLDER")]
    workdir: Option<String>,
    #[arg(short, long)]
    model: Option<String>,
    #[arg(long)]
    provider: Option<String>,
    /// No cloud model may see its runs
    #[arg(long, num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    local_only: Option<bool>,
    /// With commas
    #[arg(short, long, alias = "enabled-toolsets", value_name = "NAMES")]
    toolsets: Option<Vec<String>>,
    /// The memory that it has in place of yours
    #[arg(long, value_name = "SCOPE")]
    memory: Option<String>,
    /// Give it this job's latest result; may be repeated
    #[arg(long, value_name = "JOB")]
    context_from: Option<Vec<String>>,
    /// Grant this, as in `host:example.com`, `secret:NAME` or `write:~/notes`; may be repeated. It confines the script
    #[arg(long, alias = "grant", value_name = "RULE")]
    allow: Option<Vec<String>>,
    /// `read-only`, `draft` or `write`. It confines the script
    #[arg(long, value_name = "LEVEL", value_parser = terms::level)]
    permissions: Option<Permissions>,
    /// Confine the script to its grants; with `=false` it has your rights whatever the agent is granted
    #[arg(long, num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    sandbox: Option<bool>,
    /// How long its script, and its agent or workflow, may take
    #[arg(long, value_name = "SECONDS")]
    timeout: Option<u64>,
    /// Run for each new or changed file: a folder, a file, or such as `~/inbox/*.pdf`
    #[arg(long, value_name = "PATH")]
    watch: Option<String>,
    /// Run for each signed call of this webhook
    #[arg(long, value_name = "ROUTE")]
    webhook: Option<String>,
    /// Run whenever this job has succeeded; may be repeated
    #[arg(long, value_name = "JOB")]
    after: Option<Vec<String>>,
    /// Drop its message if that cannot go out within such as `2h`, or by such as `9:30`
    #[arg(long, value_name = "WHEN")]
    expires: Option<String>,
    /// Deliver during quiet hours too
    #[arg(long, num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    urgent: Option<bool>,
    /// Deliver only a result that differs from the last
    #[arg(long, num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    only_on_change: Option<bool>,
    /// With `=false`, the chat's session is not told of a delivered result
    #[arg(long, num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    attach_to_session: Option<bool>,
}

impl Fields {
    pub fn has_trigger(&self) -> bool {
        self.watch.is_some() || self.webhook.is_some() || self.after.is_some()
    }

    pub fn edit(self, old: &Job) -> Edit {
        let kept = if self.clear_skills { Vec::new() } else { old.skills.clone() };
        let mut skills = [self.skills.unwrap_or(kept), self.add_skill].concat();
        skills.retain(|skill| !self.remove_skill.iter().any(|removed| removed.eq_ignore_ascii_case(skill)));
        Edit {
            name: self.name,
            schedule: self.schedule,
            prompt: self.prompt,
            repeat: self.repeat,
            deliver: self.deliver,
            skills: Some(skills),
            model: self.model,
            provider: self.provider,
            local_only: self.local_only,
            memory: self.memory,
            script: self.script,
            script_text: self.script_text,
            no_agent: (self.no_agent || self.agent).then_some(self.no_agent),
            sandbox: self.sandbox,
            grants: self.allow,
            permissions: self.permissions,
            context_from: self.context_from,
            toolsets: self.toolsets,
            workdir: self.workdir,
            timeout_seconds: self.timeout,
            watch: self.watch,
            webhook: self.webhook,
            after: self.after,
            expires: self.expires,
            urgent: self.urgent,
            only_on_change: self.only_on_change,
            attach_to_session: self.attach_to_session,
            workflow: self.workflow,
            inputs: Some(self.inputs.into_iter().collect()),
        }
    }
}
