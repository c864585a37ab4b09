//! One step from its start to its value: its items, its condition, its tries and its `on_error`.

use std::sync::atomic::Ordering;
use std::time::Duration;

use futures_util::{StreamExt, stream};
use minijinja::value::ValueKind;
use serde_json::{Map, Value, json};
use talaria_protocol::{Done, Relayed, ToolStatus, Work, text};

use super::{Engine, Failure};
use crate::language::{Action, OnError, Origin, Step};
use crate::template::data::{self, Data};
use crate::template::{Scope, Template};

const MAX_ITEMS: usize = 200_000;
const MAX_HELD_BYTES: usize = 1_000_000_000;
const FIRST_PAUSE: Duration = Duration::from_millis(250);
const LONGEST_PAUSE: Duration = Duration::from_secs(30);

/// A step, or one item of it.
pub(super) struct Task<'a> {
    pub step: &'a Step,
    pub scope: Scope,
    pub key: String,
    pub item_origin: Origin,
}

impl Task<'_> {
    fn label(&self) -> String {
        let Step { id, line, .. } = self.step;
        match &self.scope.item {
            Some((index, item)) => {
                let item = data::to_text(item).unwrap_or_default();
                format!("step `{id}` (line {line}), item {index} ({})", text::preview(&item, 60))
            }
            None => format!("step `{id}` (line {line})"),
        }
    }
}

impl Engine<'_> {
    /// `None` if the run has stopped.
    pub(super) async fn run_step(&self, step: &Step) -> Option<Data> {
        let item_origin = self.workflow.item_origin(step);
        let task = |scope, key| Task { step, scope, key, item_origin };
        let whole = task(self.scope.clone(), step.id.clone());
        let outcome = match step.foreach.as_ref().map(|list| items(list, &self.scope)) {
            None => {
                self.progress(step, None);
                self.settle(whole).await.map(|value| value.unwrap_or(Data::from(())))
            }
            Some(Ok(items)) => {
                let at = |(index, item)| task(self.scope.at(index, item), format!("{}.{index}", step.id));
                return self.run_items(step, items.into_iter().enumerate().map(at)).await;
            }
            // `on_error` speaks of items, and there are none.
            Some(Err(cause)) => Err(Failure {
                hands_over: step.on_error == OnError::Agent,
                ..format!("{}: {cause}", whole.label()).into()
            }),
        };
        outcome.map_err(|failure| self.stop(failure)).ok()
    }

    async fn run_items<'a>(
        &self,
        step: &Step,
        tasks: impl ExactSizeIterator<Item = Task<'a>>,
    ) -> Option<Data> {
        let (count, mut tasks) = (tasks.len(), tasks.enumerate());
        let (mut values, mut unknown, mut done) = (vec![None; count], Vec::new(), 0);
        let mut running = stream::FuturesUnordered::new();
        loop {
            self.progress(step, Some((done, count)));
            while running.len() < step.concurrency && !self.halt.is_cancelled() {
                let Some((index, task)) = tasks.next() else { break };
                running.push(async move { (index, self.settle(task).await) });
            }
            match running.next().await {
                Some((index, Ok(value))) => (values[index], done) = (Some(value), done + 1),
                // A crash says nothing against the items that are left.
                Some((_, Err(failure))) if failure.status == ToolStatus::Unknown => unknown.push(failure),
                Some((_, Err(failure))) => self.stop(failure),
                None => break,
            }
        }
        if done == count {
            return Some(data::list(values.into_iter().flatten().flatten().collect()));
        }
        unknown.into_iter().for_each(|failure| self.stop(failure));
        let which = if done == 0 { String::new() } else { format!(": {}", ranges(&values)) };
        self.notes().partly.push(format!("`{}` finished {done} of its {count} items{which}", step.id));
        None
    }

    /// Sees a task through its fallbacks. `None` if it was skipped.
    async fn settle(&self, mut task: Task<'_>) -> Result<Option<Data>, Failure> {
        // Values alone never wait, and must not hold up the thread.
        tokio::task::coop::consume_budget().await;
        let mut earlier: Option<Failure> = None;
        loop {
            let (failure, cause) = match (self.attempt(&task).await, earlier.take()) {
                (Ok(None), Some(earlier)) => (earlier.clone(), earlier.message),
                (Ok(value), _) => return Ok(value),
                (Err(failure), _) if failure.is_halt() => return Err(failure),
                (Err(failure), earlier) => {
                    let earlier =
                        earlier.map(|it| format!(", the fallback for {}", it.message)).unwrap_or_default();
                    let message = format!("{}: {}{earlier}", task.label(), failure.message);
                    (Failure { message, ..failure.clone() }, failure.message)
                }
            };
            match (failure.status, task.step.on_error) {
                (ToolStatus::Interrupted, _) => return Err(failure),
                // A draft waits for the owner, who will want the drafts of the other steps with it.
                (ToolStatus::Drafted, _) | (_, OnError::Continue) => {
                    self.pass_over(text::preview(&failure.message, 300));
                    let mut fields =
                        if let Value::Object(fields) = failure.content { fields } else { Map::new() };
                    fields.extend([("failed".to_owned(), true.into()), ("error".to_owned(), cause.into())]);
                    return Ok(Some(self.result(&task, fields.into())?));
                }
                // The agent must not get round a refusal.
                (ToolStatus::Denied, OnError::Agent) | (_, OnError::Fail) => return Err(failure),
                (_, OnError::Agent) => return Err(Failure { hands_over: true, ..failure }),
                (status, OnError::Step(place)) => {
                    let error =
                        json!({ "message": cause, "status": status.name(), "result": failure.content });
                    task.step = &self.workflow.steps[place];
                    task.key = format!("{}>{}", task.key, task.step.id);
                    (task.scope.error, earlier) = (Some(data::from_json(error)), Some(failure));
                }
            }
        }
    }

    async fn attempt(&self, task: &Task<'_>) -> Result<Option<Data>, Failure> {
        if let Some(condition) = &task.step.condition
            && !condition.value(&task.scope)?.is_true()
        {
            return Ok(None);
        }
        if let Action::Value(value) = &task.step.action {
            let (value, bytes) = data::settle(&value.value(&task.scope)?)?;
            self.hold(bytes)?;
            return Ok(Some(value));
        }
        let mut tries = 0;
        loop {
            let key = if tries == 0 { task.key.clone() } else { format!("{}~{tries}", task.key) };
            let relayed = self.relayed(task, key)?;
            match self.perform(task, relayed).await {
                Ok(value) => return Ok(Some(self.result(task, value)?)),
                // One that timed out may have taken effect; the gate itself repeats those that only read.
                Err(failure) if failure.status == ToolStatus::Failed && tries < task.step.retries => {}
                Err(failure) => return Err(failure),
            }
            let pause = tokio::time::sleep((FIRST_PAUSE * (1 << tries)).min(LONGEST_PAUSE));
            self.halt.run_until_cancelled(pause).await;
            tries += 1;
        }
    }

    /// Makes one call, when there is room for it.
    pub(super) async fn relay(&self, relayed: Relayed) -> Result<Value, Failure> {
        let done = match relayed.work {
            // It takes no room, and nobody should be asked about a run that has failed.
            Work::Approve { .. } if !self.halt.is_cancelled() => {
                self.halt.run_until_cancelled(self.run.relay.call(relayed)).await
            }
            _ => match self.slots.acquire().await {
                Ok(_slot) if !self.halt.is_cancelled() => Some(self.run.relay.call(relayed).await),
                _ => None,
            },
        };
        let done = done.ok_or_else(Failure::halted)?;
        self.notes().read_outside |= done.content.get("outside").is_some();
        match done {
            Done { status: ToolStatus::Ok, content, .. } => Ok(content),
            Done { status, content, detail } => {
                let message = if detail.trim().is_empty() { status.name().to_owned() } else { detail };
                Err(Failure { status, message, content, hands_over: false })
            }
        }
    }

    /// A call's result as later steps see it.
    fn result(&self, task: &Task<'_>, value: Value) -> Result<Data, Failure> {
        self.hold(data::weight(&value))?;
        let Value::Object(mut fields) = value else { return Ok(data::from_json(value)) };
        let mut hidden = vec![("failed", Data::from(false))];
        hidden.extend(task.scope.item.as_ref().map(|(_, item)| ("item", item.clone())));
        // Printing a file's result should not print the file twice.
        if task.step.written["tool"] == "read_file" {
            hidden.extend(fields.shift_remove("content").map(|it| ("content", data::from_json(it))));
        }
        Ok(data::record_with(data::entries(fields), hidden))
    }

    fn hold(&self, bytes: usize) -> Result<(), Failure> {
        if self.held.fetch_add(bytes, Ordering::Relaxed) + bytes <= MAX_HELD_BYTES {
            return Ok(());
        }
        let limit = text::size(MAX_HELD_BYTES as u64);
        let cause = format!("the run's results come to more than {limit}; have steps write to files instead");
        Err(Failure { status: ToolStatus::Interrupted, ..cause.into() })
    }
}

/// An object gives `{key, value}` for each of its fields.
pub(super) fn items(list: &Template, scope: &Scope) -> Result<Vec<Data>, String> {
    let (value, _) = data::settle(&list.value(scope)?)?;
    let pair =
        |(key, value): (String, Data)| data::record([("key".into(), key.into()), ("value".into(), value)]);
    let items: Vec<Data> = match value.kind() {
        ValueKind::Seq => data::items(&value)?.collect(),
        ValueKind::Map => data::pairs(&value)?.map(pair).collect(),
        ValueKind::String => {
            return Err("`foreach` needs a list, not text; try `| lines` or `| fromjson`".into());
        }
        kind => return Err(format!("`foreach` needs a list, not {kind}")),
    };
    match items.len() {
        count if count > MAX_ITEMS => Err(format!("`foreach` takes {MAX_ITEMS} items at most, not {count}")),
        _ => Ok(items),
    }
}

/// The places that are filled, such as `0-17, 19`.
fn ranges<T>(places: &[Option<T>]) -> String {
    let (mut start, mut ranges) = (0, Vec::new());
    for run in places.chunk_by(|a, b| a.is_some() == b.is_some()) {
        match run {
            [Some(_)] => ranges.push(start.to_string()),
            [Some(_), ..] => ranges.push(format!("{start}-{}", start + run.len() - 1)),
            _ => {}
        }
        start += run.len();
    }
    text::preview(&ranges.join(", "), 2000)
}
