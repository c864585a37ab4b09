//! Runs a workflow with no model to choose it: by a slash command, or by a message that it matches.

use std::sync::Arc;

use talaria_protocol::{Audience, Call, CommandHelp, Invoked, Knowledge, Trust, text};

use super::{TOOL, Workflows, call};
use crate::Saved;
use crate::library::same_name;

impl Knowledge for Workflows {
    fn commands(&self, audience: &Audience) -> Vec<CommandHelp> {
        if !audience.offers(TOOL) {
            return Vec::new();
        }
        let general = CommandHelp {
            name: TOOL.to_owned(),
            arguments: "[NAME] [INPUT=VALUE …]".to_owned(),
            about: "Run a workflow, or list them".to_owned(),
        };
        let all = self.library.scan(false);
        let own = all.iter().filter_map(|saved| saved.workflow.as_ref().ok()).map(|workflow| CommandHelp {
            name: workflow.name.to_lowercase(),
            arguments: workflow.usage(),
            about: text::preview(
                if workflow.description.is_empty() { "A workflow" } else { &workflow.description },
                70,
            ),
        });
        [general].into_iter().chain(own).collect()
    }

    fn command(&self, audience: &Audience, name: &str, argument: &str) -> Option<Result<Invoked, String>> {
        let all = audience.offers(TOOL).then(|| self.library.scan(false))?;
        if name != TOOL {
            return Some(invoke(all.iter().find(|saved| same_name(&saved.name, name))?, argument));
        }
        Some(match argument.trim().split_once(char::is_whitespace).unwrap_or((argument.trim(), "")) {
            ("", _) => Ok(Invoked::Report(listing(&all))),
            (name, rest) => self.library.find(name).and_then(|saved| invoke(&saved, rest)),
        })
    }

    fn intercept(&self, audience: &Audience, message: &str) -> Option<Call> {
        let all =
            (audience.trust == Trust::Owner && audience.offers(TOOL)).then(|| self.library.scan(false))?;
        let mut own = all.iter().filter(|saved| saved.by_owner);
        own.find_map(|saved| Some(call(&saved.name, saved.workflow.as_ref().ok()?.matched(message)?)))
    }
}

fn invoke(saved: &Saved, argument: &str) -> Result<Invoked, String> {
    let inputs = saved.valid()?.inputs_in(argument).map_err(|cause| format!("/{}: {cause}", saved.name))?;
    Ok(Invoked::Call(call(&saved.name, inputs)))
}

fn listing(all: &[Arc<Saved>]) -> String {
    let row = |saved: &Arc<Saved>| {
        let (usage, about) = match &saved.workflow {
            Ok(workflow) => (workflow.usage(), text::preview(&workflow.description, 100)),
            Err(problems) => {
                (String::new(), problems.iter().take(1).map(|it| format!("Broken, at {it}")).collect())
            }
        };
        let command = format!("/{} {usage}", saved.name).replace('`', "'");
        format!("- `{}` {}\n", command.trim_end(), text::markdown_literal(&about))
    };
    match all.iter().map(row).collect::<String>() {
        rows if rows.is_empty() => {
            "There are no workflows. `talaria workflow learn` makes one from a session.".into()
        }
        rows => rows,
    }
}
