//! `cronjob`, with which the owner's agent manages jobs.

mod arguments;
mod rights;

use std::sync::Arc;

use async_trait::async_trait;
use serde_json::{Value, json};
use talaria_protocol::{
    Action, Effect, Output, Tool, ToolCx, ToolError, ToolSchema, ToolSpec, Trust, parse_arguments, text,
};

use crate::schedule::local;
use crate::{Edit, Job, Jobs, Overview};
use arguments::{Arguments, Verb};

const RUNS_SHOWN: u32 = 10;

/// `open` is called for each use, so that a session which has none costs nothing.
pub fn tool(open: impl Fn() -> Result<Jobs, String> + Send + Sync + 'static) -> Arc<dyn Tool> {
    let spec = ToolSpec {
        schema: ToolSchema::of::<Arguments>("cronjob"),
        toolset: "cronjob".to_owned(),
        core: false,
    };
    Arc::new(Cronjob { spec, open: Box::new(open) })
}

struct Cronjob {
    spec: ToolSpec,
    open: Box<dyn Fn() -> Result<Jobs, String> + Send + Sync>,
}

struct Call {
    jobs: Jobs,
    verb: Verb,
    /// Before and after. They are empty where there is no such job.
    old: Job,
    new: Job,
    /// The job as the owner is shown it.
    shown: String,
    needs: Vec<Effect>,
}

impl Tool for Cronjob {
    fn spec(&self) -> &ToolSpec {
        &self.spec
    }

    fn prepare(&self, arguments: Value, cx: &ToolCx) -> Result<Box<dyn Action>, ToolError> {
        if cx.asker.audience.trust != Trust::Owner {
            return Err(ToolError::new("only the owner can see or manage jobs"));
        }
        // Another front door, which withholds nothing, may finish a run's turn after an approval.
        if cx.asker.audience.role.prompt.as_ref().is_some_and(|prompt| prompt.starts_with(crate::run::ROLE)) {
            return Err(ToolError::new("the session of a job's run cannot manage jobs"));
        }
        let arguments = parse_arguments(arguments)?;
        Ok(Box::new((self.open)().and_then(|jobs| Call::new(jobs, arguments, cx)).map_err(ToolError::new)?))
    }
}

impl Call {
    fn new(jobs: Jobs, arguments: Arguments, cx: &ToolCx) -> Result<Self, String> {
        let (verb, audience) = (arguments.action, &cx.asker.audience);
        let old = match (verb, arguments.job_id.as_deref().filter(|name| !name.trim().is_empty())) {
            (Verb::Create, _) => Job { origin: audience.chat.as_ref().map(Into::into), ..Job::default() },
            (Verb::List | Verb::Runs, None) => Job::default(),
            (_, Some(name)) => jobs.find(name)?,
            (_, None) => return Err("`job_id` is missing; the action `list` shows the jobs".to_owned()),
        };
        if !matches!(verb, Verb::Create | Verb::Update) {
            return Ok(Self { jobs, verb, new: old.clone(), shown: old.describe(), old, needs: Vec::new() });
        }
        let mut new = jobs.edited(&old, &Edit::from(arguments), &cx.state.cwd)?;
        rights::confine(&old, &mut new)?;
        if verb == Verb::Create {
            new.memory = audience.role.memory.clone();
            new.workdir =
                new.workdir.or(Some(cx.workspace.clone()).filter(|own| *own != jobs.ground.workspace));
        }
        // A proposal may be accepted at another door, whose limits differ, and must then read the same.
        let shown = new.describe();
        if verb == Verb::Create {
            jobs.inherit(&mut new, cx)?;
        }
        let needs = if rights::is_only_timing(&old, &new) { Vec::new() } else { jobs.needs(&old, &new, cx)? };
        Ok(Self { jobs, verb, old, new, shown, needs })
    }

    async fn perform(&self, limit: usize) -> Result<Output, String> {
        let (jobs, id) = (&self.jobs, &self.old.id);
        let job = match self.verb {
            Verb::List if id.is_empty() => return self.list(limit),
            Verb::Runs => return self.runs(limit),
            Verb::Remove => {
                let detail = format!("Removed {}", jobs.remove(id)?);
                return Ok(Output {
                    content: json!({ "success": true, "job_id": id }),
                    detail,
                    ..Output::default()
                });
            }
            Verb::List => self.old.clone(),
            Verb::Create => jobs.create(self.new.clone())?,
            Verb::Update => jobs.replace(&self.old, &self.new).map(|()| self.new.clone())?,
            Verb::Pause => jobs.pause(id, "the agent paused it")?,
            Verb::Resume => jobs.resume(id)?,
            Verb::Run => jobs.start(&self.old).await.map(|_| self.old.clone())?,
        };
        let overview = jobs.overview(&job)?;
        let mut content = json!({ "success": true, "job_id": job.id, "job": self.brief(&overview) });
        content["job"]["definition"] = text::head(&job.describe(), limit / 2).into();
        if job.is_active() && !jobs.is_served() {
            content["warning"] = "nothing runs jobs now; tell the user to start `talaria gateway run`".into();
        }
        let times = self.next_times(&overview);
        let next = if times.is_empty() { String::new() } else { format!("; next {}", times.join(", ")) };
        Ok(Output {
            content,
            detail: format!("{} ({}) is {}{next}", job.name, job.id, overview.state),
            ..Output::default()
        })
    }

    fn next_times(&self, overview: &Overview) -> Vec<String> {
        overview.next_ms.iter().map(|at| local(*at, self.jobs.zone())).collect()
    }

    /// It holds nothing that a run has written, which may be outside text.
    fn brief(&self, overview: &Overview) -> Value {
        let job = &overview.job;
        json!({
            "job_id": job.id,
            "name": job.name,
            "schedule": job.when(),
            "state": overview.state,
            "deliver": job.target(),
            "next_runs": self.next_times(overview),
            "last_status": overview.tried.as_ref().map(|run| run.status.verdict()),
        })
    }

    fn list(&self, limit: usize) -> Result<Output, String> {
        let listing = self.jobs.list()?;
        let brief = |job| {
            let mut overview = self.jobs.overview(job)?;
            overview.next_ms.truncate(1);
            Ok(self.brief(&overview))
        };
        let all = listing.jobs.iter().map(brief).collect::<Result<Vec<_>, String>>()?;
        let broken: Vec<_> =
            listing.broken.iter().take(5).map(|broken| text::preview(&broken.problem, 200)).collect();
        let content =
            json!({ "success": true, "count": all.len(), "jobs": fit(all, limit * 3 / 4), "broken": broken });
        Ok(Output { content, detail: format!("{} jobs", listing.jobs.len()), ..Output::default() })
    }

    fn runs(&self, limit: usize) -> Result<Output, String> {
        let runs = self.jobs.runs(Some(self.old.id.as_str()).filter(|id| !id.is_empty()), RUNS_SHOWN)?;
        let shown = runs.iter().map(|run| {
            json!({
                "name": run.name,
                "due": local(run.due_at_ms, self.jobs.zone()),
                "status": run.status.name(),
                "remarks": self.jobs.remarks(run),
                "result": text::head(&run.result, limit / 12),
            })
        });
        Ok(Output {
            content: json!({ "success": true, "runs": fit(shown.collect(), limit * 3 / 4) }),
            detail: format!("{} runs", runs.len()),
            outside: runs.iter().find_map(|run| run.outside.clone()),
            ..Output::default()
        })
    }
}

/// As many of the first as fit.
fn fit(mut items: Vec<Value>, mut bytes: usize) -> Vec<Value> {
    let fitting = items
        .iter()
        .take_while(|item| bytes.checked_sub(item.to_string().len()).map(|left| bytes = left).is_some());
    items.truncate(fitting.count());
    items
}

#[async_trait]
impl Action for Call {
    fn effects(&self) -> Vec<Effect> {
        let schedule = Effect::Schedule { job: self.new.name.clone() };
        match self.verb {
            Verb::List | Verb::Runs => vec![Effect::State { name: "jobs".to_owned() }],
            _ => [schedule, Effect::State { name: "jobs".to_owned() }]
                .into_iter()
                .chain(self.needs.clone())
                .collect(),
        }
    }

    fn summary(&self) -> String {
        let Job { id, name, .. } = &self.old;
        match self.verb {
            Verb::Create => format!("create\n{}", self.shown),
            Verb::Update => format!("update {id}\n{}", self.shown),
            Verb::List => "list".to_owned(),
            Verb::Runs => format!("runs {name}").trim_end().to_owned(),
            Verb::Pause => format!("pause {name} ({id})"),
            Verb::Resume => format!("resume {name} ({id})"),
            Verb::Remove => format!("remove {name} ({id})"),
            Verb::Run => format!("run {name} ({id})"),
        }
    }

    async fn preview(&self, _: &ToolCx) -> Result<Option<String>, ToolError> {
        let (before, after) = match self.verb {
            Verb::List | Verb::Runs => return Ok(None),
            Verb::Create | Verb::Resume | Verb::Run => (String::new(), self.shown.as_str()),
            Verb::Update => (self.old.describe(), self.shown.as_str()),
            Verb::Pause | Verb::Remove => (self.shown.clone(), ""),
        };
        let (before, after) = (format!("{before}\n"), format!("{after}\n"));
        let diff = similar::TextDiff::from_lines(before.trim_start(), after.trim_start());
        Ok(Some(diff.unified_diff().context_radius(10_000).header("job", "job").to_string()))
    }

    async fn run(&self, cx: &ToolCx) -> Result<Output, ToolError> {
        self.perform(cx.output_limit).await.map_err(ToolError::new)
    }
}
