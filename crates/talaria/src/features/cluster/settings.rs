//! The `cluster` section of the config. Every build knows it, so that one without the feature can say so.

use std::num::NonZeroU16;
use std::path::{Path, PathBuf};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use talaria_protocol::files::expand_tilde;

use crate::home::Home;

/// The toolsets that act on a machine, and need nothing of the main node's home.
pub const TOOLSETS: [&str; 5] = ["browser", "code_execution", "file", "terminal", "web"];
const DEFAULT_PORT: u16 = 7233;
const SHORTEST_KEY: usize = 32;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct ClusterSettings {
    /// Temporal's `host:port`. There is no cluster when unset. It needs a build with the feature `cluster`.
    pub address: Option<String>,
    /// Temporal's namespace.
    pub namespace: String,
    /// Temporal's API key.
    pub api_key: Option<String>,
    /// Whether to connect by TLS. When unset: if there is an API key, a certificate or an `https://` address.
    pub tls: Option<bool>,
    /// The authority that signed the server's certificate, in PEM. The system's when unset.
    pub ca_file: Option<PathBuf>,
    /// This node's certificate, in PEM, for a server that wants one.
    pub cert_file: Option<PathBuf>,
    /// The private key of that certificate, in PEM.
    pub key_file: Option<PathBuf>,
    /// The name in the server's certificate, if it is not that of the address.
    pub server_name: Option<String>,
    /// Encrypts all that passes through Temporal. It is the same on every node, and has 32 characters or more.
    pub encryption_key: Option<String>,
    /// Those that run on workers: `browser`, `code_execution`, `file`, `terminal` or `web`.
    pub toolsets: Vec<String>,
    /// The sessions that are placed on workers: `subagents` or `batch`.
    pub agents: Vec<String>,
    /// Seconds of silence after which a worker or the server counts as lost. At least 5.
    pub lost_after: NonZeroU16,
}

impl Default for ClusterSettings {
    fn default() -> Self {
        Self {
            address: None,
            namespace: "default".to_owned(),
            api_key: None,
            tls: None,
            ca_file: None,
            cert_file: None,
            key_file: None,
            server_name: None,
            encryption_key: None,
            toolsets: Vec::new(),
            agents: Vec::new(),
            lost_after: const { NonZeroU16::new(30).unwrap() },
        }
    }
}

/// In lower case and each once, also where one item lists several.
pub fn names(written: &[String]) -> Vec<String> {
    let words = written.iter().flat_map(|item| item.split([',', '，', ' '])).map(str::trim);
    let names: std::collections::BTreeSet<_> =
        words.filter(|word| !word.is_empty()).map(str::to_lowercase).collect();
    Vec::from_iter(names)
}

/// Completes "`SETTING` …", if one of the names is no toolset that a worker can serve.
pub fn flaw_in_toolsets(written: &[String]) -> Option<String> {
    let unknown = names(written).into_iter().find(|name| !TOOLSETS.contains(&name.as_str()))?;
    Some(format!("has `{unknown}`, which workers cannot serve; they can serve {}", TOOLSETS.join(", ")))
}

pub fn given(text: &Option<String>) -> Option<&str> {
    text.as_deref().map(str::trim).filter(|text| !text.is_empty())
}

/// A relative path leads from the home.
pub fn file(home: &Home, path: &Path) -> PathBuf {
    home.path.join(expand_tilde(path))
}

impl ClusterSettings {
    /// As `host:port`. `None` if there is none that can be used.
    pub fn host_and_port(&self) -> Option<String> {
        let written = given(&self.address)?;
        let (scheme, rest) = written.split_once("://").unwrap_or(("grpc", written));
        // Under a scheme of the web, the parser would drop a port of 80 or 443.
        let url = url::Url::parse(&format!("grpc://{rest}")).ok()?;
        let is_plain = ["grpc", "http", "https"].contains(&scheme.to_lowercase().as_str())
            && ["", "/"].contains(&url.path())
            && url.username().is_empty();
        Some(format!("{}:{}", url.host_str().filter(|_| is_plain)?, url.port().unwrap_or(DEFAULT_PORT)))
    }

    /// Whether anything says that TLS is wanted, short of `tls` and the API key.
    pub fn has_settings_for_tls(&self) -> bool {
        given(&self.address).is_some_and(|address| address.to_lowercase().starts_with("https://"))
            || self.ca_file.is_some()
            || self.cert_file.is_some()
            || given(&self.server_name).is_some()
    }

    /// Whether this is a main node that has work for workers.
    pub fn sends_work(&self) -> bool {
        given(&self.address).is_some()
            && !(names(&self.toolsets).is_empty() && names(&self.agents).is_empty())
    }

    pub fn sends(&self, toolset: &str) -> bool {
        self.sends_work() && names(&self.toolsets).iter().any(|name| name == toolset)
    }

    pub fn places(&self, sessions: &str) -> bool {
        self.sends_work() && names(&self.agents).iter().any(|name| name == sessions)
    }

    pub fn secrets(&self) -> impl Iterator<Item = &str> {
        given(&self.api_key).into_iter().chain(given(&self.encryption_key))
    }

    /// A setting that cannot be used, and what completes "`SETTING` …".
    pub fn flaw(&self) -> Option<(&'static str, String)> {
        if let Some(flaw) = flaw_in_toolsets(&self.toolsets) {
            return Some(("cluster.toolsets", flaw));
        }
        let checks = [
            (
                "cluster.address",
                "must be like temporal.example.org:7233",
                given(&self.address).is_none() || self.host_and_port().is_some(),
            ),
            (
                "cluster.agents",
                "may only have `subagents` and `batch`",
                names(&self.agents).iter().all(|name| name == "subagents" || name == "batch"),
            ),
            (
                "cluster.encryption_key",
                "must have 32 characters or more; `openssl rand -hex 32` makes one",
                self.encryption_key.as_ref().is_none_or(|key| key.trim().chars().count() >= SHORTEST_KEY),
            ),
            (
                "cluster.cert_file",
                "needs `cluster.key_file`",
                self.cert_file.is_none() || self.key_file.is_some(),
            ),
            (
                "cluster.key_file",
                "needs `cluster.cert_file`",
                self.key_file.is_none() || self.cert_file.is_some(),
            ),
            (
                "cluster.tls",
                "is off, but the address or another setting of the section is for TLS",
                self.tls != Some(false) || !self.has_settings_for_tls(),
            ),
            ("cluster.lost_after", "must be 5 or more", self.lost_after.get() >= 5),
        ];
        checks.into_iter().find(|(.., holds)| !holds).map(|(key, flaw, _)| (key, flaw.to_owned()))
    }

    pub fn warning(&self) -> Option<String> {
        match given(&self.address) {
            _ if *self == Self::default() => None,
            _ if !cfg!(feature = "cluster") => Some(format!("`cluster` has no effect: {}", super::NOT_BUILT)),
            None => Some("`cluster` has no effect without `cluster.address`, so all runs here".to_owned()),
            Some(_) => None,
        }
    }
}
