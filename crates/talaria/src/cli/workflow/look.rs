//! `list`, `show`, `check` and `--dry-run`, none of which runs a step.

use anyhow::{Error, Result, bail, ensure};
use serde::Serialize;
use serde_json::{Map, Value, json};
use talaria_core::{Door, Explanation, Toolbox};
use talaria_protocol::text::preview;
use talaria_protocol::{Effect, ToolCall};
use talaria_workflows::{Known, Library, Planned, Saved, Workflow};

use super::runs::Manner;
use super::{Source, toolbox};
use crate::cli::output;
use crate::config::Loaded;
use crate::{backend, rules, wiring};

pub fn list(library: &Library, json: bool) -> Result<()> {
    let all = library.list();
    if json {
        let object = |saved: &Saved| match saved.valid() {
            Ok(workflow) => {
                let inputs = workflow.inputs.iter().map(|input| {
                    let about = json!({ "description": input.description, "schema": input.schema, "default": input.default });
                    (input.name.clone(), about)
                });
                let (description, inputs) = (&workflow.description, Map::from_iter(inputs));
                json!({ "name": saved.name, "path": saved.path, "description": description, "inputs": inputs })
            }
            Err(error) => json!({ "name": saved.name, "path": saved.path, "error": error }),
        };
        return output::json(&all.iter().map(|saved| object(saved)).collect::<Vec<_>>());
    } else if all.is_empty() {
        let folder = library.folder().display();
        return Ok(output::print(format!(
            "No workflows. Write one in {folder}, or try `talaria workflow learn`."
        ))?);
    }
    let row = |saved: &Saved| match &saved.workflow {
        Ok(workflow) => {
            [saved.name.clone(), preview(&workflow.usage(), 40), preview(&workflow.description, 70)]
        }
        Err(_) => [
            saved.name.clone(),
            String::new(),
            format!("broken; see `talaria workflow check {}`", saved.name),
        ],
    };
    Ok(output::table(["NAME", "INPUTS", "DESCRIPTION"], all.iter().map(|saved| row(saved)))?)
}

pub fn show(source: &Source) -> Result<()> {
    let workflow = source.parse()?;
    let title = format!("{} {}", workflow.name, workflow.usage());
    let described = workflow.inputs.iter().filter(|input| !input.description.is_empty());
    let lines = [title.trim_end().to_owned(), workflow.description.clone()]
        .into_iter()
        .chain(described.map(|input| format!("  {}: {}", input.name, input.description)))
        .chain([format!("From {}\n", source.place), workflow.graph().trim_end().to_owned()]);
    Ok(output::print(lines.filter(|line| !line.is_empty()).collect::<Vec<_>>().join("\n"))?)
}

pub fn check(loaded: &Loaded, library: &Library, names: &[String]) -> Result<()> {
    let sources: Vec<Source> = match names {
        [] => library.list().iter().map(|saved| Source::of(saved)).collect(),
        names => names.iter().map(|name| Source::find(library, name)).collect::<Result<_>>()?,
    };
    let (tools, mut broken) = (toolbox(&wiring::toolsets(loaded)?), 0);
    for source in &sources {
        let lines = problems(source, &tools, library);
        broken += usize::from(!lines.is_empty());
        output::print(if lines.is_empty() { format!("{}: ok", source.place) } else { lines.join("\n") })?;
    }
    ensure!(broken == 0, "problems were found in {broken} of {}", sources.len());
    Ok(())
}

fn problems(source: &Source, tools: &Toolbox, library: &Library) -> Vec<String> {
    // The library knows what the text cannot show, such as that the file could not be read.
    let saved = source.saved.as_ref().and_then(|name| library.find(name).ok());
    let mut problems = saved.and_then(|saved| saved.workflow.clone().err()).unwrap_or_default();
    if problems.is_empty() || !source.text.is_empty() {
        let known = Known { tools: &tools.known(), may_have: &|tool| tools.may_have(tool), library };
        problems.extend(Workflow::check(&source.text, &known));
    }
    problems.sort();
    problems.dedup();
    source.lines(&problems)
}

#[derive(Serialize)]
struct Foreseen {
    step: String,
    text: String,
    /// Of a call that is known before anything has run.
    call: Option<Explanation>,
    /// Why that call makes no sense as things stand. An earlier step may change that.
    error: Option<String>,
}

pub fn dry_run(
    loaded: &Loaded,
    library: &Library,
    source: &Source,
    inputs: Map<String, Value>,
    manner: &Manner,
) -> Result<()> {
    let door = Door { can_ask: true, ..manner.terms.door(backend::workspace(&loaded.config.terminal)?)? };
    let (rules, tools) =
        (rules::build(&loaded.home, loaded, &door.workspace)?, toolbox(&wiring::toolsets(loaded)?));
    let problems = problems(source, &tools, library);
    if !problems.is_empty() {
        bail!("{}", problems.join("\n"));
    }
    let foresee = |planned: Planned| {
        let explained = planned.call.map(|call| {
            let call =
                ToolCall { name: call.tool, arguments: call.arguments.to_string(), ..ToolCall::default() };
            talaria_core::explain(&rules, &door, &tools, &call, false)
        });
        let error = explained.as_ref().and_then(|outcome| outcome.as_ref().err().cloned());
        Foreseen { step: planned.step, text: planned.text, call: explained.and_then(Result::ok), error }
    };
    let steps: Vec<_> =
        source.parse()?.dry_run(inputs).map_err(Error::msg)?.into_iter().map(foresee).collect();
    if manner.json {
        return output::json(&steps);
    }
    for Foreseen { step, text, call, error } in &steps {
        output::print(format!("{step}: {text}"))?;
        error
            .iter()
            .try_for_each(|error| output::print(format!("  as things stand: {}", preview(error, 300))))?;
        let Some(Explanation { verdict, reason, effects, grants, .. }) = call else { continue };
        let deeds: Vec<String> = effects.iter().filter_map(deed).collect();
        output::print(match *verdict {
            "allow" if deeds.is_empty() => "  allow".to_owned(),
            "allow" => format!("  allow: {}", deeds.join("; ")),
            verdict => format!("  {verdict}: it {reason}"),
        })?;
        grants.iter().try_for_each(|grant| {
            output::print(format!("    with --allow {:?} it runs", grant.to_string()))
        })?;
    }
    output::note(
        "Nothing was run. A step with no verdict depends on earlier results, and is judged when it runs.",
    );
    Ok(())
}

fn deed(effect: &Effect) -> Option<String> {
    Some(match effect {
        Effect::Read { path } => format!("reads {}", path.display()),
        Effect::Write { path } => format!("writes {}", path.display()),
        Effect::Run { opaque: true, .. } => "runs a command that may change things".to_owned(),
        Effect::Run { .. } => "runs a command".to_owned(),
        Effect::Fetch { url } => format!("fetches {url}"),
        Effect::Send { url } => format!("sends to {url}"),
        Effect::Browse { url, deed } if deed.acts() => format!("acts on {url} in the browser"),
        Effect::Browse { url, .. } => format!("shows {url} in the browser"),
        Effect::Need { reason, .. } | Effect::Destroy { reason, .. } | Effect::Confirm { reason } => {
            reason.clone()
        }
        Effect::Remember { what, .. } => format!("changes {what}"),
        Effect::Schedule { job } => format!("changes the job {job}"),
        Effect::Deliver { to, .. } => format!("sends a message to {to}"),
        Effect::Use { service, .. } => format!("uses {service}"),
        Effect::Ask { .. } => "asks you".to_owned(),
        Effect::State { .. } | Effect::Conduct | Effect::Delegate => return None,
    })
}
