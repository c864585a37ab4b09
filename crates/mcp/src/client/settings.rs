//! One entry of `mcp_servers`.

use std::collections::BTreeMap;
use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use talaria_net::Url;
use talaria_protocol::{Permissions, Right};

/// No timer is set further ahead than this.
pub(super) const YEAR: Duration = Duration::from_secs(365 * 24 * 3600);

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Settings {
    pub enabled: bool,
    /// The program of a server that runs on this machine.
    pub command: Option<String>,
    pub args: Vec<String>,
    /// Variables for it. Of Talaria's own it gets only a few, such as `PATH` and `HOME`.
    pub env: BTreeMap<String, String>,
    /// The folder that it starts in. An empty one of its own when unset.
    pub cwd: Option<String>,
    /// The address of a server that speaks HTTP.
    pub url: Option<String>,
    pub headers: BTreeMap<String, String>,
    /// `stdio` or `http`, which `command` and `url` already say; or `sse`, for a server from before streamable HTTP.
    pub transport: Option<String>,
    /// `oauth` for a server that `talaria mcp login` logs in to.
    pub auth: Option<String>,
    pub oauth: OAuth,
    /// `false`, or a PEM file of the authorities to trust in place of the system's.
    pub ssl_verify: Option<Value>,
    /// A PEM file with a client certificate, and with its key unless `client_key` has that.
    pub client_cert: Option<Value>,
    pub client_key: Option<String>,
    /// Seconds that a call may take, not counting a wait for you or for a model.
    pub timeout: f64,
    /// Seconds in which it must start and list its tools.
    pub connect_timeout: f64,
    /// Seconds between checks that an idle server still answers; 0 for none.
    pub keepalive_interval: f64,
    /// Seconds without a call after which it is stopped; 0 for never.
    pub idle_timeout_seconds: f64,
    /// Seconds after which it is stopped, once no call is running; 0 for never.
    pub max_lifetime_seconds: f64,
    /// Whether a reply's calls that only read may run side by side.
    pub supports_parallel_tool_calls: bool,
    /// How far its tools may go: `read-only`, `draft` or `write`.
    pub permissions: Permissions,
    /// Its tools that never ask, as in `tool:create_issue`, `tool:get_*` or `tool:*`.
    pub grants: Vec<String>,
    /// Whether its tools reach strangers and bring back their text. Each tool's annotation decides when unset.
    pub open_world: Option<bool>,
    pub tools: Tools,
    pub sampling: Sampling,
    pub elicitation: Elicitation,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Tools {
    /// The only tools to offer, by the server's own names. A final `*` matches any ending.
    pub include: Vec<String>,
    /// Tools to leave out, unless `include` is given.
    pub exclude: Vec<String>,
    /// Whether `list_resources` and `read_resource` are offered.
    pub resources: bool,
    /// Whether `list_prompts` and `get_prompt` are offered.
    pub prompts: bool,
    /// What a tool does, in place of its annotations: `read`, `write` or `destroy`.
    pub effects: BTreeMap<String, Act>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Act {
    Read,
    Write,
    Destroy,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Sampling {
    /// Whether the server may put requests to your model while one of its tools runs.
    pub enabled: bool,
    /// The model that answers. The session's when unset.
    pub model: Option<String>,
    /// The models that the server may ask for by name, if `model` is unset.
    pub allowed_models: Vec<String>,
    /// Seconds that one request may take.
    pub timeout: f64,
    /// The most requests in a minute.
    pub max_rpm: usize,
    /// The most tokens in one answer. As the model's `max_tokens` when unset.
    pub max_tokens_cap: Option<std::num::NonZeroU32>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Elicitation {
    /// Whether the server may put questions to you while one of its tools runs.
    pub enabled: bool,
    /// Seconds after which an unanswered form is cancelled.
    pub timeout: f64,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct OAuth {
    /// A client that you registered. Talaria registers itself when unset.
    pub client_id: Option<String>,
    pub client_secret: Option<String>,
    /// The address of a client metadata document of yours, for services that take one.
    pub client_metadata_url: Option<String>,
    pub client_name: String,
    /// Separated by spaces. What the server asks for when unset.
    pub scope: Option<String>,
    /// The name by which the browser reaches this machine's loopback.
    pub redirect_host: String,
    /// The port on which the login waits for the browser; 0 for any.
    pub redirect_port: u16,
    /// Where the browser is sent instead, if that forwards to `redirect_port`.
    pub redirect_uri: Option<String>,
    /// Seconds that the login waits.
    pub timeout: f64,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            enabled: true,
            command: None,
            args: Vec::new(),
            env: BTreeMap::new(),
            cwd: None,
            url: None,
            headers: BTreeMap::new(),
            transport: None,
            auth: None,
            oauth: OAuth::default(),
            ssl_verify: None,
            client_cert: None,
            client_key: None,
            timeout: 300.0,
            connect_timeout: 60.0,
            keepalive_interval: 180.0,
            idle_timeout_seconds: 0.0,
            max_lifetime_seconds: 0.0,
            supports_parallel_tool_calls: false,
            permissions: Permissions::Write,
            grants: Vec::new(),
            open_world: None,
            tools: Tools::default(),
            sampling: Sampling::default(),
            elicitation: Elicitation { enabled: true, timeout: 300.0 },
        }
    }
}

impl Default for Tools {
    fn default() -> Self {
        let (include, exclude, effects) = Default::default();
        Self { include, exclude, effects, resources: true, prompts: true }
    }
}

impl Default for Sampling {
    fn default() -> Self {
        Self {
            enabled: true,
            model: None,
            allowed_models: Vec::new(),
            timeout: 120.0,
            max_rpm: 10,
            max_tokens_cap: None,
        }
    }
}

impl Default for Elicitation {
    fn default() -> Self {
        Settings::default().elicitation
    }
}

impl Default for OAuth {
    fn default() -> Self {
        Self {
            client_id: None,
            client_secret: None,
            client_metadata_url: None,
            client_name: "Talaria".to_owned(),
            scope: None,
            redirect_host: "127.0.0.1".to_owned(),
            redirect_port: 0,
            redirect_uri: None,
            timeout: 300.0,
        }
    }
}

impl Settings {
    pub fn uses_oauth(&self) -> bool {
        is_one_of(&self.auth, &["oauth"])
    }

    pub(super) fn uses_sse(&self) -> bool {
        is_one_of(&self.transport, &["sse"])
    }

    pub(super) fn address(&self) -> Option<Url> {
        Url::parse(self.url.as_deref()?.trim()).ok().filter(|url| ["http", "https"].contains(&url.scheme()))
    }

    /// Why the server cannot be used as it is configured.
    pub fn flaw(&self) -> Option<String> {
        let Self { sampling, elicitation, oauth, transport, .. } = self;
        let waits =
            [self.timeout, self.connect_timeout, sampling.timeout, elicitation.timeout, oauth.timeout];
        let transports = ["stdio", "http", "streamable-http", "streamable_http", "sse"];
        let flaws = [
            (self.command.is_none() && self.url.is_none(), "it needs a `command` or a `url`"),
            (self.url.is_some() && self.address().is_none(), "`url` must start with http:// or https://"),
            (
                transport.is_some() && !is_one_of(transport, &transports),
                "`transport` must be stdio, http or sse",
            ),
            (
                self.auth.is_some() && !is_one_of(&self.auth, &["oauth", "header", "none"]),
                "`auth` must be oauth; a fixed key belongs in `headers`",
            ),
            (waits.iter().any(|seconds| *seconds <= 0.0), "a timeout must be more than 0 seconds"),
            (
                self.client_cert.as_ref().is_some_and(|file| !file.is_string()),
                "`client_cert` must be one file; name its key, without a password, in `client_key`",
            ),
        ];
        let grant = self.grants.iter().find(|grant| !matches!(grant.parse(), Ok(Right::Tool(_))));
        flaws
            .into_iter()
            .find(|(found, _)| *found)
            .map(|(_, flaw)| flaw.to_owned())
            .or_else(|| Some(format!("the grant `{}` names no tool; write tool:NAME or tool:*", grant?)))
    }

    /// The keys that are set, and mean nothing for this kind of server.
    pub fn idle_keys(&self) -> Vec<&'static str> {
        let (remote, has_oauth) = (self.url.is_some(), self.url.is_some() && self.uses_oauth());
        let keys = [
            ("command", remote && self.command.is_some()),
            ("args", remote && !self.args.is_empty()),
            ("env", remote && !self.env.is_empty()),
            ("cwd", remote && self.cwd.is_some()),
            ("headers", !remote && !self.headers.is_empty()),
            ("auth", !remote && self.auth.is_some()),
            ("oauth", !has_oauth && self.oauth != OAuth::default()),
            ("ssl_verify", !remote && self.ssl_verify.is_some()),
            ("client_cert", !remote && self.client_cert.is_some()),
            ("client_key", self.client_cert.is_none() && self.client_key.is_some()),
        ];
        keys.into_iter().filter(|(_, is_idle)| *is_idle).map(|(key, _)| key).collect()
    }

    /// `own` is the server's name for the tool, and `full` is ours.
    pub(super) fn is_granted(&self, own: &str, full: &str) -> bool {
        self.grants.iter().any(|grant| {
            matches!(grant.parse(), Ok(Right::Tool(named)) if covers(&named, own) || covers(&named, full))
        })
    }
}

impl Tools {
    pub fn admits(&self, tool: &str) -> bool {
        let names = |list: &[String]| list.iter().any(|named| covers(named, tool));
        if self.include.is_empty() { !names(&self.exclude) } else { names(&self.include) }
    }

    /// The closest match decides.
    pub(super) fn act_of(&self, tool: &str) -> Option<Act> {
        let matching = self.effects.iter().filter(|(named, _)| covers(named, tool));
        matching.max_by_key(|(named, _)| (!named.ends_with('*'), named.len())).map(|(_, act)| *act)
    }
}

pub(super) fn covers(named: &str, tool: &str) -> bool {
    let (named, tool) = (named.trim().to_lowercase(), tool.to_lowercase());
    named.strip_suffix('*').map_or(named == tool, |start| tool.starts_with(start))
}

fn is_one_of(word: &Option<String>, choices: &[&str]) -> bool {
    word.as_ref().is_some_and(|word| choices.contains(&&*word.trim().to_lowercase()))
}

/// Nothing above zero means never.
pub(super) fn span(seconds: f64) -> Duration {
    Duration::try_from_secs_f64(seconds).ok().filter(|span| !span.is_zero()).unwrap_or(YEAR).min(YEAR)
}
