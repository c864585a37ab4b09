//! Says what the gate would do with a call, and why, without running it.

use std::path::PathBuf;
use std::sync::Arc;

use serde::Serialize;
use talaria_protocol::{
    Access, Confinement, Effect, Network, Permissions, Question, Right, ToolCall, ToolCx,
};

use crate::gate::Line;
use crate::outside::Outside;
use crate::policy::{Case, Policy, Verdict};
use crate::{Door, Rules, Toolbox, confine};

#[derive(Serialize)]
pub struct Explanation {
    pub tool: String,
    pub action: String,
    /// `allow`, `ask`, `draft` or `deny`.
    pub verdict: &'static str,
    /// Completes "This call …".
    pub reason: String,
    /// The allow rules that would spare the question.
    pub grants: Vec<Right>,
    pub permissions: Permissions,
    pub effects: Vec<Effect>,
    /// How a command would be held, if the call is one.
    pub sandbox: Option<Sandbox>,
}

#[derive(Serialize)]
pub struct Sandbox {
    pub on: bool,
    pub writable: Vec<PathBuf>,
    pub network: &'static str,
    pub secrets: Vec<String>,
}

/// For a new session, or one that holds outside text. An error is why the call makes no sense.
pub fn explain(
    rules: &Rules,
    door: &Door,
    tools: &Toolbox,
    call: &ToolCall,
    after_outside_text: bool,
) -> Result<Explanation, String> {
    let outside = if after_outside_text { Outside::from("a page") } else { Outside::default() };
    let policy = Policy::alone(rules, door, &outside);
    let mut cx = ToolCx {
        bounds: confine::bounds(policy, None, None).0,
        relay: Line::idle(tools),
        ..ToolCx::new(String::new(), door.workspace.clone(), PathBuf::new(), 10_000)
    };
    Arc::make_mut(&mut cx.asker).after_outside_text = after_outside_text;
    let (tool, action) = tools.prepare(call, false, &cx);
    let (action, effects) =
        action.map(|action| (action.summary(), action.effects())).map_err(|error| error.message)?;
    let case = Case { tool: &tool, action: &action, effects: &effects };
    let (verdict, reason, grants) = match policy.judge(case) {
        Verdict::Allow | Verdict::Ask(Question::Clarify { .. }) => {
            ("allow", "needs nothing that the rules and grants do not already give".to_owned(), Vec::new())
        }
        Verdict::Ask(ref question @ Question::Approval { ref reason, ref grants, .. }) => {
            match policy.unaskable(question, case) {
                Some(_) => (
                    "deny",
                    format!("{reason}, and asking is switched off, which widens nothing"),
                    grants.clone(),
                ),
                None => ("ask", reason.clone(), grants.clone()),
            }
        }
        Verdict::Draft(reason) if policy.level() == Permissions::Write => ("draft", reason, Vec::new()),
        Verdict::Draft(_) => {
            ("draft", "would change something, and the permission level is draft".to_owned(), Vec::new())
        }
        Verdict::Deny(reason) => ("deny", reason, Vec::new()),
    };
    let sandbox = effects.iter().any(|effect| matches!(effect, Effect::Run { .. })).then(|| {
        let bounds = confine::bounds(policy, Some(case), None).0;
        let writable = bounds.paths.boundaries().into_iter().filter(|(_, access)| *access == Access::Write);
        Sandbox {
            on: bounds.confinement != Confinement::Off,
            writable: writable.map(|(path, _)| path.to_owned()).collect(),
            network: match bounds.network {
                Network::Open => "any public host",
                Network::Filtered => "only the hosts that the rules allow",
                Network::Direct => "this machine's own",
            },
            secrets: bounds.secrets.into_iter().map(|(name, _)| name).collect(),
        }
    });
    Ok(Explanation { permissions: policy.level(), tool, action, verdict, reason, grants, effects, sandbox })
}
