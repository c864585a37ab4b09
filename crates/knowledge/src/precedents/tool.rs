//! `precedent`: saving, finding, applying and removing one.

use std::sync::Arc;

use async_trait::async_trait;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};
use talaria_protocol::{
    Action, Asker, Effect, Output, Tool, ToolCx, ToolError, ToolSchema, ToolSpec, Warrant, parse_arguments,
    text,
};

use super::file::{MAX_PART, name_for};
use super::shelf::MAX_PRECEDENTS;
use super::{Precedent, Precedents, Setup, is_for};
use crate::contract::Contract;
use crate::contract::edit::Edit;
use crate::{files, unseen};

pub const NAME: &str = "precedent";
const FOUND: usize = 5;
/// The history holds the whole tally at each step, which a frequent job would make huge.
const MAX_COUNTED: u32 = 100;
/// Ends the line of the turn that proposed it.
const PROPOSED: &str = " proposed";

impl Precedents {
    pub fn tool(self: &Arc<Self>) -> Arc<dyn Tool> {
        let spec =
            ToolSpec { schema: ToolSchema::of::<Arguments>(NAME), toolset: "precedents".into(), core: false };
        Arc::new(PrecedentTool { spec, precedents: Arc::clone(self) })
    }
}

/// Keep judgement calls that the user has settled, for like cases. Facts belong in memory, procedures in skills.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Arguments {
    /// `applied` notes that you followed one
    action: Verb,
    /// For applied and remove; with save, the one to replace
    name: Option<String>,
    /// For save: the kind of case, in one general sentence in the user's language
    situation: Option<String>,
    /// For save: what to do
    decision: Option<String>,
    /// For save and remove: why
    reason: Option<String>,
    /// For search
    query: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum Verb {
    Save,
    Search,
    Applied,
    Remove,
}

struct PrecedentTool {
    spec: ToolSpec,
    precedents: Arc<Precedents>,
}

struct Call {
    precedents: Arc<Precedents>,
    deed: Deed,
}

enum Deed {
    Search(String),
    Applied(Precedent),
    Write { name: String, edit: Edit },
}

impl Tool for PrecedentTool {
    fn spec(&self) -> &ToolSpec {
        &self.spec
    }

    fn prepare(&self, arguments: Value, cx: &ToolCx) -> Result<Box<dyn Action>, ToolError> {
        if !is_for(&cx.asker.audience) {
            return Err(ToolError::new("precedents are the owner's, and this is not the owner's session"));
        }
        let deed = self.deed(parse_arguments(arguments)?).map_err(ToolError::new)?;
        Ok(Box::new(Call { precedents: Arc::clone(&self.precedents), deed }))
    }
}

impl PrecedentTool {
    fn deed(
        &self,
        Arguments { action, name, situation, decision, reason, query }: Arguments,
    ) -> Result<Deed, String> {
        let (shelf, name) = (&self.precedents.shelf, name.filter(|name| !name.trim().is_empty()));
        let named = || shelf.find(name.as_deref().ok_or("give the precedent's `name`")?);
        let write = |(precedent, path): (Precedent, std::path::PathBuf), new, reason| {
            Ok(Deed::Write {
                name: precedent.name,
                edit: Edit { old: files::read_if_any(&path)?, path, new, reason, by_lines: false },
            })
        };
        match action {
            Verb::Search => Ok(Deed::Search(
                query.or(situation).filter(|query| !query.trim().is_empty()).ok_or("give a `query`")?,
            )),
            Verb::Applied => Ok(Deed::Applied(named()?.0)),
            Verb::Remove => write(named()?, None, part("reason", reason)?),
            Verb::Save => {
                let (situation, decision) = (part("situation", situation)?, part("decision", decision)?);
                let new =
                    Precedent { name: String::new(), situation, decision, reason: part("reason", reason)? };
                let (listing, lower) = (shelf.list(), new.situation.to_lowercase());
                let same = listing.precedents().find(|known| known.situation.to_lowercase() == lower);
                // Models also give a new one a name.
                let place =
                    match same.map(|same| &same.name).or(name.as_ref()).and_then(|name| shelf.named(name)) {
                        Some(place) => place,
                        None if listing.precedents().count() >= MAX_PRECEDENTS => {
                            return Err(format!(
                                "there are {MAX_PRECEDENTS} precedents already; remove one first"
                            ));
                        }
                        None => {
                            let path = shelf.free_path(&name_for(name.as_ref().unwrap_or(&new.situation)));
                            let name = path.file_stem().unwrap_or_default().to_string_lossy().into_owned();
                            (Precedent { name, ..new.clone() }, path)
                        }
                    };
                write(place, Some(new.markdown()), new.reason)
            }
        }
    }
}

/// On one line.
fn part(label: &str, given: Option<String>) -> Result<String, String> {
    match text::preview(&given.unwrap_or_default(), MAX_PART + 1) {
        part if part.is_empty() => Err(format!("give the `{label}`")),
        part if part.chars().count() > MAX_PART => {
            Err(format!("`{label}` is over {MAX_PART} characters; shorten it"))
        }
        part => unseen::refuse(label, &part).map(|()| part),
    }
}

#[async_trait]
impl Action for Call {
    fn effects(&self) -> Vec<Effect> {
        let remember =
            |name: &str, warrant| Effect::Remember { what: format!("the precedent {name}"), warrant };
        match &self.deed {
            Deed::Search(_) => vec![Effect::State { name: "precedents".to_owned() }],
            // A count holds no text, and leads to nothing but a proposal.
            Deed::Applied(precedent) => vec![remember(&precedent.name, Warrant::Vouched)],
            Deed::Write { name, .. } if self.precedents.setup.write_approval => {
                let why = "changes a precedent, and `memory.write_approval` is on";
                vec![remember(name, Warrant::Proposal(why.to_owned()))]
            }
            Deed::Write { name, .. } => vec![remember(name, Warrant::Model)],
        }
    }

    fn summary(&self) -> String {
        match &self.deed {
            Deed::Search(query) => format!("search {query}"),
            Deed::Applied(precedent) => format!("applied {}", precedent.name),
            Deed::Write { name, edit } => {
                format!("{} the precedent {name}", if edit.new.is_some() { "save" } else { "remove" })
            }
        }
    }

    async fn preview(&self, _cx: &ToolCx) -> Result<Option<String>, ToolError> {
        let Deed::Write { edit, .. } = &self.deed else { return Ok(None) };
        Ok(Some(edit.diff()))
    }

    async fn run(&self, cx: &ToolCx) -> Result<Output, ToolError> {
        match &self.deed {
            Deed::Search(query) => {
                let likely = self.precedents.look_up(&cx.asker.audience, query).await;
                let mut found: Vec<Precedent> =
                    likely.into_iter().take(FOUND).map(|(precedent, _)| precedent).collect();
                while found.len() > 1 && json!(found).to_string().len() > cx.output_limit {
                    found.pop();
                }
                Ok(Output {
                    detail: format!("{} found", found.len()),
                    content: json!({ "precedents": found }),
                    ..Output::default()
                })
            }
            Deed::Applied(precedent) => {
                let content =
                    self.precedents.note_application(precedent, &cx.asker).map_err(ToolError::new)?;
                Ok(Output {
                    detail: content["note"].as_str().unwrap_or_default().to_owned(),
                    content,
                    ..Output::default()
                })
            }
            Deed::Write { name, edit } => {
                self.precedents
                    .shelf
                    .log()
                    .make(edit, &self.summary(), Some(&cx.asker))
                    .map_err(ToolError::new)?;
                Ok(Output {
                    content: json!({ "success": true, "name": name }),
                    diff: Some(edit.diff()),
                    ..Output::default()
                })
            }
        }
    }
}

impl Precedents {
    /// A turn counts once. The one that reaches `propose_after` puts the precedent before the owner.
    fn note_application(&self, precedent: &Precedent, asker: &Asker) -> Result<Value, String> {
        let (Setup { home, settings, propose, .. }, name) = (&self.setup, &precedent.name);
        let (mut turns, (session, turn)) = (self.shelf.applications(name), &asker.filed);
        let this_turn = format!("{session} {turn}");
        let is_full = turns.len() >= MAX_COUNTED.max(settings.propose_after) as usize;
        if is_full
            || turns.iter().any(|line| line.starts_with(&format!("{this_turn} ")) || *line == this_turn)
        {
            return Ok(json!({ "success": true, "times_applied": turns.len() }));
        }
        let times = turns.len() + 1;
        let mut content = json!({ "success": true, "times_applied": times });
        let is_ripe = (1..=times).contains(&(settings.propose_after as usize));
        let mut mark = "";
        if is_ripe && !turns.iter().any(|line| line.ends_with(PROPOSED)) {
            let reason = format!("the precedent {name} was applied {times} times. {}", precedent.reason);
            let news = format!(
                "The precedent {name} has been applied {times} times, and is proposed for the contract"
            );
            let proposal = Contract::new(home.clone()).proposal(&precedent.rule(), &reason, news);
            content["note"] = match proposal.and_then(|proposal| propose(asker, proposal)) {
                Ok(id) => {
                    mark = PROPOSED;
                    format!(
                        "It is now proposed as a standing rule; the user can accept that with /approve {id}"
                    )
                    .into()
                }
                Err(cause) => format!("It was not proposed as a standing rule: {cause}").into(),
            };
        }
        turns.push(format!("{this_turn}{mark}\n"));
        let (path, reason) = (self.shelf.tally(name), "it was followed".to_owned());
        let edit = Edit {
            old: files::read_if_any(&path)?,
            path,
            new: Some(turns.join("\n")),
            reason,
            by_lines: true,
        };
        self.shelf.log().make(&edit, &format!("applied the precedent {name}"), Some(asker)).map(|()| content)
    }
}
