//! `security.website_blocklist`: sites that become deny rules, from the config and from files of their own.

use std::path::{Path, PathBuf};
use std::time::SystemTime;

use anyhow::{Context, Result};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use talaria_protocol::Right;
use talaria_protocol::files::expand_tilde;

use crate::home::{Home, read_text};

#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Blocklist {
    /// Whether `domains` and `shared_files` count.
    enabled: bool,
    /// Sites that are never reached, with their subdomains, as by `host:` rules in `approvals.deny`.
    domains: Vec<String>,
    /// Files of more such sites, one a line. A relative path starts at the home.
    shared_files: Vec<String>,
}

/// A file's size and the time of its last change, if it is there.
pub type Stamp = Option<(u64, SystemTime)>;

pub fn stamp(file: &Path) -> Stamp {
    let about = file.metadata().ok()?;
    Some((about.len(), about.modified().ok()?))
}

impl Blocklist {
    pub fn files(&self, home: &Home) -> Vec<PathBuf> {
        let named = self.shared_files.iter().map(|name| name.trim());
        let named = named.filter(|name| self.enabled && !name.is_empty());
        named.map(|name| home.path.join(expand_tilde(name))).collect()
    }

    /// A file that is absent only gets a warning. One that is there must hold, so it is an error if it cannot.
    pub fn rules(&self, home: &Home) -> Result<Vec<Right>> {
        let listed = self.domains.iter().filter(|_| self.enabled);
        let mut rules: Vec<_> = listed.flat_map(|site| rules_for(site)).collect();
        for file in self.files(home) {
            let text =
                read_text(&file).context("`security.website_blocklist.shared_files` cannot be used")?;
            rules.extend(text.unwrap_or_default().lines().flat_map(rules_for));
        }
        Ok(rules)
    }

    pub fn warnings(&self, home: &Home) -> Vec<String> {
        let warning = |file: PathBuf| {
            format!(
                "{} is missing, so its sites are not blocked; put it there, or take it out of \
                 `security.website_blocklist.shared_files`",
                file.display()
            )
        };
        self.files(home).into_iter().filter(|file| !file.exists()).map(warning).collect()
    }
}

/// None for a blank line or a comment.
fn rules_for(written: &str) -> Vec<Right> {
    let written = written.split('#').next().unwrap_or_default();
    // People paste whole addresses.
    let address = written.split_once("://").map_or(written, |(_, rest)| rest);
    let host = address.split(['/', '?']).next().unwrap_or_default().trim().to_lowercase();
    match host.strip_prefix("www.").unwrap_or(&host).trim_start_matches('.') {
        "" => Vec::new(),
        host => vec![Right::Host(host.to_owned()), Right::Host(format!("*.{host}"))],
    }
}
