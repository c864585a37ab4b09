//! The options that set what a run may do.

use std::path::PathBuf;

use anyhow::Result;
use talaria_core::Door;
use talaria_protocol::{ModelChoice, Origin, Permissions, Seq, Trust};

use crate::rules;

#[derive(clap::Args, Default, PartialEq)]
pub struct Terms {
    /// `read-only`, `draft` or `write`; the config's level still applies if it is stricter
    #[arg(long, value_name = "LEVEL", value_parser = level)]
    permissions: Option<Permissions>,
    /// Grant this for the run, as in `host:example.com` or `write:~/notes`; may be repeated
    #[arg(long, value_name = "RULE", value_parser = |rule: &str| rules::settings::parse(rule).map(|_| rule.to_owned()))]
    allow: Vec<String>,
    /// Never ask: destructive commands run, and what needs wider bounds is refused
    #[arg(long)]
    yolo: bool,
}

fn level(text: &str) -> Result<Permissions, String> {
    serde_json::from_value(text.to_lowercase().into()).map_err(|_| "use read-only, draft or write".to_owned())
}

impl Terms {
    pub fn or(self, earlier: Self) -> Self {
        Self {
            permissions: self.permissions.or(earlier.permissions),
            allow: [earlier.allow, self.allow].concat(),
            yolo: self.yolo || earlier.yolo,
        }
    }

    /// The owner's door to a new session on these terms, with nobody to ask.
    pub fn door(&self, workspace: PathBuf) -> Result<Door> {
        Ok(Door {
            origin: Origin { trust: Trust::Owner, door: "cli".to_owned(), source: None },
            source: "cli".to_owned(),
            can_ask: false,
            park: None,
            yolo: self.yolo,
            permissions: self.permissions,
            grants: self.allow.iter().map(|rule| rules::right(rule, &workspace)).collect::<Result<_>>()?,
            workspace,
            model: ModelChoice::default(),
            toolsets: None,
            resume: None,
            replay_after: Seq::MAX,
            carry_on: false,
        })
    }
}
