//! A patch that applies and passes its check, made with Talaria's own `patch` tool.
//!
//! Invariant: the file is data and its check is the code below, so nothing that the model wrote is
//! ever run. A call that would touch any other file is refused.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, Result};
use serde::Deserialize;
use serde_json::{Value, json};
use talaria_host::LocalFiles;
use talaria_protocol::{Effect, Message, Tool, ToolCall, ToolCx, ToolError, text};
use talaria_tools::files;

use super::candidate::Candidate;
use super::score::Score;

const NAME: &str = "services.yaml";
/// `port: 8081` is there twice, so an edit must quote enough to single one out.
const ORIGINAL: &str = "\
database:
  port: 5432
  replicas: 1
  needs: []
search:
  port: 8081
  replicas: 2
  needs: [database]
thumbnails:
  port: 8081
  replicas: 2
  needs: [database]
web:
  port: 8080
  replicas: 3
  needs: [database, serach, thumbnails]
";
const TASK: &str = "\
Its check fails:
- search and thumbnails have the same port
- web needs `serach`, which is not a service

Mend both with the patch tool. search must keep its port, and ports go from 1024 to 65535. Change nothing else.";
/// Enough for one edit a reply, and a second try at each.
const MAX_REPLIES: usize = 4;

#[derive(Deserialize, PartialEq)]
#[serde(deny_unknown_fields)]
struct Service {
    port: u16,
    replicas: u32,
    needs: Vec<String>,
}

pub async fn run(candidate: &mut Candidate<'_>) -> Result<Score> {
    let desk = Desk::new().context("cannot set up the patch test in the temporary folder; check TMPDIR")?;
    let tools = [desk.tool.spec().schema.clone()];
    let mut messages = vec![Message::user(format!("This is {NAME}:\n\n```yaml\n{ORIGINAL}```\n\n{TASK}"))];
    let mut applied = Err("never calls the patch tool".to_owned());
    let mut ids = BTreeSet::new();
    for turn in 0..MAX_REPLIES {
        let mut reply = candidate.ask(&tools, &messages).await?;
        let mut results = Vec::new();
        for (index, call) in reply.calls.iter_mut().enumerate() {
            if call.id.is_empty() || !ids.insert(call.id.clone()) {
                call.id = format!("call{turn}{index:04}");
            }
            let outcome = desk.apply(call).await;
            applied = applied.or(outcome.as_ref().map(drop).map_err(|error| {
                format!("makes no patch that applies: {}", text::preview(&error.message, 120))
            }));
            let content = outcome.unwrap_or_else(|error| json!({ "error": error.message })).to_string();
            results.push(Message::Tool { call: call.id.clone(), tool: call.name.clone(), content });
        }
        if results.is_empty() || desk.check().iter().all(Result::is_ok) {
            break;
        }
        messages.push(Message::Assistant(reply));
        messages.extend(results);
    }

    let mut score = Score::out_of(4);
    let checks = applied.is_ok().then(|| desk.check());
    [applied].into_iter().chain(checks.into_iter().flatten()).for_each(|outcome| score.mark(outcome));
    score.faults.dedup();
    Ok(score)
}

/// A folder with the one file, and the tool that edits it.
struct Desk {
    tool: Arc<dyn Tool>,
    file: PathBuf,
    cx: ToolCx,
    _folder: tempfile::TempDir,
}

impl Desk {
    fn new() -> Result<Self> {
        let folder = tempfile::tempdir()?;
        let root = folder.path().canonicalize()?;
        let file = root.join(NAME);
        std::fs::write(&file, ORIGINAL)?;
        let tools = files::tools(Arc::new(LocalFiles::new(None)), files::Settings::default());
        let tool =
            tools.into_iter().find(|tool| tool.spec().schema.name == "patch").context("no patch tool")?;
        let cx = ToolCx::new("bench".to_owned(), root.clone(), root, 2000);
        Ok(Self { tool, file, cx, _folder: folder })
    }

    async fn apply(&self, call: &ToolCall) -> Result<Value, ToolError> {
        if call.name != "patch" {
            return Err(ToolError::new("the only tool is `patch`"));
        }
        let arguments = serde_json::from_str(&call.arguments)
            .map_err(|error| ToolError::new(format!("the arguments are not JSON: {error}")))?;
        let action = self.tool.prepare(arguments, &self.cx)?;
        if action.effects() != [Effect::Write { path: self.file.clone() }] {
            return Err(ToolError::new(format!("only {NAME} may be changed")));
        }
        Ok(action.run(&self.cx).await?.content)
    }

    /// Whether the port is mended, the name is mended, and all else is as it was.
    fn check(&self) -> [Result<(), String>; 3] {
        let parse = |text: &str| serde_saphyr::from_str::<BTreeMap<String, Service>>(text).ok();
        let now = std::fs::read_to_string(&self.file).ok().and_then(|text| parse(&text));
        let (Some(mut now), Some(mut wanted)) = (now, parse(ORIGINAL)) else {
            return [(); 3].map(|()| Err(format!("leaves {NAME} unreadable")));
        };
        let is_free = |port: &u16| *port >= 1024 && wanted.values().all(|old| old.port != *port);
        let has_port = now.get("thumbnails").is_some_and(|service| is_free(&service.port));
        let has_name = now.get_mut("web").is_some_and(|web| {
            web.needs.sort();
            web.needs == ["database", "search", "thumbnails"]
        });
        for services in [&mut now, &mut wanted] {
            services.entry("thumbnails".to_owned()).and_modify(|service| service.port = 0);
            services.entry("web".to_owned()).and_modify(|service| service.needs.clear());
        }
        [
            (has_port, "does not give thumbnails a free port"),
            (has_name, "does not mend what web needs"),
            (now == wanted, "changes what it was told to leave"),
        ]
        .map(|(holds, fault)| if holds { Ok(()) } else { Err(fault.to_owned()) })
    }
}
