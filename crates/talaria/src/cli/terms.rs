//! The options that set what a run may do.

use std::path::PathBuf;

use anyhow::Result;
use talaria_core::Door;
use talaria_protocol::Permissions;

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
    pub yolo: bool,
}

pub fn level(text: &str) -> Result<Permissions, String> {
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
            yolo: self.yolo,
            permissions: self.permissions,
            grants: self.allow.iter().map(|rule| rules::right(rule, &workspace)).collect::<Result<_>>()?,
            ..Door::new("cli", workspace)
        })
    }
}
