//! What the job's chats are told of a run, and whether they have heard it already.

use std::collections::HashMap;
use std::path::PathBuf;

use serde_json::Value;
use talaria_protocol::{Access, Delivery, Effect, Entry, Letter, ToolStatus, Work, terms, text};

use super::Runner;
use super::context::shortened;
use crate::Job;
use crate::records::{Run, Standing, Status, digest};
use crate::schedule::{expiry, local};

const MAX_MESSAGE_BYTES: usize = 40_000;
const MAX_FILES: usize = 10;

impl Runner {
    /// Posts the result, or news of the first failure in a row, to the job's chats.
    pub(super) async fn speak(
        &self,
        job: &Job,
        run: &mut Run,
        message: Option<&str>,
        standing: &Standing,
    ) -> Result<(), String> {
        let (jobs, name) = (&self.jobs, &job.name);
        let expires_at_ms =
            job.expires.as_ref().and_then(|text| expiry(text, run.due_at_ms, jobs.zone()).ok());
        let expired = expires_at_ms.filter(|at| *at <= jobs.now_ms());
        run.unsent = match (message, expired) {
            _ if run.status != Status::Ok => None,
            (None, _) => Some("it had nothing to say".to_owned()),
            (Some(message), _) if job.only_on_change && self.has_said(message, standing) => {
                Some("it is the same as last time".to_owned())
            }
            (_, Some(at)) => Some(format!("it expired {}", local(at, jobs.zone()))),
            _ => None,
        };
        let topic = format!("run:{}", job.id);
        if !run.drafts.is_empty() {
            let text = format!(
                "The job `{name}` has left drafts for you: see /approvals {}",
                run.drafts.join(", /approvals ")
            );
            jobs.records.alert(&format!("drafts:{}", job.id), &run.key, &text)?;
        }
        let trouble = match (&run.error, run.status) {
            (Some(error), Status::Unknown) => Some(format!("The job `{name}` was cut short: {error}.")),
            (Some(error), _) if standing.failures == 0 => Some(format!("The job `{name}` failed: {error}")),
            _ => None,
        };
        let (text, files) = match (&trouble, message.filter(|_| run.unsent.is_none())) {
            (Some(trouble), _) => (trouble.clone(), Vec::new()),
            (None, Some(message)) => self.compose(job, run, message),
            (None, None) => return Ok(()),
        };
        let mut problem = None;
        let destinations = jobs.destinations(job).map_err(|error| problem = Some(error)).unwrap_or_default();
        run.letters.clear();
        // What a script says when it fails is for the owner, and other chats have other readers.
        let is_owners =
            |to: &talaria_protocol::Destination| to.is_home || job.chat().as_ref() == Some(&to.address);
        for destination in destinations.iter().filter(|to| trouble.is_none() || is_owners(to)) {
            let to = destination.address.to_string();
            if run.told.contains(&to) {
                continue;
            }
            let key = format!("job:{}:{to}", run.key);
            let letter = Letter {
                key: key.clone(),
                to: destination.address.clone(),
                text: text.clone(),
                files: files.clone(),
                from: format!("job {name}"),
                urgent: job.urgent,
                expires_at_ms: expires_at_ms.filter(|_| trouble.is_none()),
                tell_session: job.attach_to_session.unwrap_or(jobs.ground.settings.mirror_delivery),
                outside: run.outside.clone(),
            };
            match jobs.post.post(letter).await {
                Ok(()) => run.letters.push((to, key)),
                Err(error) => problem = Some(error),
            }
        }
        run.unsent = problem.clone().or(run.unsent.take());
        match (trouble, problem) {
            (Some(trouble), _) if run.letters.is_empty() => {
                jobs.records.alert(&topic, &run.key, text::head(&trouble, 1000))
            }
            (None, Some(problem)) => {
                let text = format!(
                    "The result of the job `{name}` is in cron/output, but cannot be sent: {problem}"
                );
                jobs.records.alert(&topic, &problem, &text)
            }
            _ => Ok(()),
        }
    }

    /// Whether that was the job's last message, and the outbox has not dropped it.
    fn has_said(&self, message: &str, Standing { said, said_in, .. }: &Standing) -> bool {
        let is_dropped =
            |key: &String| matches!(self.jobs.post.delivery(key), Ok(Some(Delivery::Dropped { .. })));
        *said == Some(digest(message)) && (said_in.is_empty() || !said_in.iter().all(is_dropped))
    }

    /// The letter's text and files.
    fn compose(&self, job: &Job, run: &Run, message: &str) -> (String, Vec<PathBuf>) {
        let (jobs, (text, paths)) = (&self.jobs, talaria_protocol::split_media(message));
        let title =
            jobs.ground.settings.wrap_response.then(|| format!("**{}**", text::markdown_literal(&job.name)));
        let late = run.late.then(|| format!("(late: it was due {})", local(run.due_at_ms, jobs.zone())));
        let head: Vec<String> = title.into_iter().chain(late).collect();
        let (mut parts, mut files) = (vec![head.join(" "), shortened(&text, MAX_MESSAGE_BYTES)], Vec::new());
        for path in paths.iter().take(MAX_FILES) {
            match self.attachment(job, run, path) {
                Ok(file) => files.push(file),
                Err(why) => parts.push(format!("({} is not attached: {why})", text::markdown_literal(path))),
            }
        }
        if paths.len() > MAX_FILES {
            parts.push(format!("(Only the first {MAX_FILES} of {} files are attached.)", paths.len()));
        }
        parts.extend(run.refused.first().map(|call| {
            format!("(The job was refused {}; it may need a grant.)", text::markdown_literal(call))
        }));
        parts.retain(|part| !part.is_empty());
        (parts.join("\n\n"), files)
    }

    /// Even an owner's script may only be repeating a stranger's words, so the job's bounds decide.
    fn attachment(&self, job: &Job, run: &Run, path: &str) -> Result<PathBuf, String> {
        let door = self.door(job, run)?;
        let file = self.jobs.site.resolve(&door.workspace, path.as_ref())?;
        match self.sessions.bounds(&door)?.paths.access(&file) {
            Access::Hidden => Err("the job may not read it".to_owned()),
            _ if self.jobs.ground.is_remote
                && !file.starts_with(self.jobs.ground.home.join("workspace"))
                && (job.is_confined() || !job.no_agent) =>
            {
                Err("it is on the backend".to_owned())
            }
            _ if !file.is_file() => Err("there is no such file".to_owned()),
            _ => Ok(file),
        }
    }

    /// The chats to which a call of the run has sent all of `answer`.
    pub(super) fn already_told(&self, run: &Run, answer: &str) -> Result<Vec<String>, String> {
        let words = |text: &str| format!(" {} ", terms::of(text).join(" "));
        let (mut arguments, mut sending, mut told) = (HashMap::new(), HashMap::new(), Vec::new());
        self.jobs.records.replay(run.session.as_deref(), |entry| match entry {
            Entry::Reply(reply) => {
                arguments.extend(reply.calls.into_iter().map(|call| (call.id, call.arguments)))
            }
            Entry::Relayed { call, work: Work::Tool(made) } => {
                arguments.insert(call, made.arguments.to_string());
            }
            Entry::ToolStarted { call, effects, .. } => {
                let chats = effects.into_iter().filter_map(|effect| {
                    if let Effect::Deliver { to, .. } = effect { Some(to) } else { None }
                });
                sending.insert(call, chats.collect::<Vec<_>>());
            }
            Entry::ToolFinished { call, result, .. } if result.status == ToolStatus::Ok => {
                let sent = arguments
                    .remove(&call)
                    .and_then(|json| serde_json::from_str(&json).ok())
                    .unwrap_or_default();
                let is_answer = |text: &str| {
                    text.trim() == answer.trim()
                        || (words(answer).trim() != "" && words(text).contains(&words(answer)))
                };
                if holds(&sent, &is_answer) {
                    told.extend(sending.remove(&call).unwrap_or_default());
                }
            }
            _ => {}
        })?;
        Ok(told)
    }
}

fn holds(value: &Value, is_it: &dyn Fn(&str) -> bool) -> bool {
    match value {
        Value::String(text) => {
            is_it(text)
                || serde_json::from_str::<Value>(text)
                    .is_ok_and(|inner| inner.is_object() && holds(&inner, is_it))
        }
        Value::Object(fields) => fields.values().any(|value| holds(value, is_it)),
        _ => false,
    }
}
