//! The `terminal` section of the config.

use std::collections::BTreeMap;
use std::num::{NonZeroU16, NonZeroU64};
use std::path::{Path, PathBuf};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

const IMAGE: &str = "docker.io/nikolaik/python-nodejs:python3.11-nodejs20";

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct TerminalSettings {
    /// Where commands run and file tools work.
    pub backend: Backend,
    /// Seconds that a command may take, unless the call says otherwise.
    pub timeout: NonZeroU64,
    /// The workspace of chat platforms and jobs, and on ssh, modal and daytona. When unset: `workspace` in
    /// the home; `/workspace` on modal; else the home there.
    pub cwd: Option<String>,
    /// Variables that every command gets, even if they are secrets or in `.env`.
    pub env_passthrough: Vec<String>,
    /// The container's image.
    pub docker_image: String,
    /// More for the container to see, each `SOURCE:TARGET` or `SOURCE:TARGET:ro`.
    pub docker_volumes: Vec<String>,
    /// Variables of this machine that commands in the container are given.
    pub docker_forward_env: Vec<String>,
    /// More variables for commands in the container, with their values.
    pub docker_env: BTreeMap<String, String>,
    /// Whether the container has a network.
    pub docker_network: bool,
    /// More arguments for `docker run`.
    pub docker_extra_args: Vec<String>,
    /// With `false`, a container of a rootful engine runs as root, and what it makes belongs to root.
    pub docker_run_as_host_user: bool,
    /// The cores of a container or sandbox; 0 sets no limit.
    pub container_cpu: f64,
    /// Its memory in MB; 0 sets no limit.
    pub container_memory: u32,
    /// The disk of a Daytona sandbox in MB; 0 leaves it to Daytona.
    pub container_disk: u32,
    /// Whether Modal keeps the workspace, and Daytona the whole disk, from run to run.
    pub container_persistent: bool,
    /// A host's name or address, or an alias from your ssh config.
    pub ssh_host: Option<String>,
    /// The user there.
    pub ssh_user: Option<String>,
    /// The port there.
    pub ssh_port: Option<NonZeroU16>,
    /// The path of a private key.
    pub ssh_key: Option<String>,
    /// A file that ssh reads in place of its usual config.
    pub ssh_config: Option<String>,
    /// The image of the Modal sandbox.
    pub modal_image: String,
    /// A Python that has the `modal` package.
    pub modal_python: String,
    /// The image of the Daytona sandbox.
    pub daytona_image: String,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Backend {
    Local,
    Docker,
    Podman,
    Ssh,
    Modal,
    Daytona,
}

impl Default for TerminalSettings {
    fn default() -> Self {
        Self {
            backend: Backend::Local,
            timeout: const { NonZeroU64::new(180).unwrap() },
            cwd: None,
            env_passthrough: Vec::new(),
            docker_image: IMAGE.to_owned(),
            docker_volumes: Vec::new(),
            docker_forward_env: Vec::new(),
            docker_env: BTreeMap::new(),
            docker_network: true,
            docker_extra_args: Vec::new(),
            docker_run_as_host_user: true,
            container_cpu: 1.0,
            container_memory: 5120,
            container_disk: 0,
            container_persistent: true,
            ssh_host: None,
            ssh_user: None,
            ssh_port: None,
            ssh_key: None,
            ssh_config: None,
            modal_image: IMAGE.to_owned(),
            modal_python: "python3".to_owned(),
            daytona_image: IMAGE.to_owned(),
        }
    }
}

impl TerminalSettings {
    /// `cwd`, unless it is one of the words for no folder in particular.
    pub fn named_folder(&self) -> Option<&str> {
        self.cwd.as_deref().map(str::trim).filter(|cwd| !["", ".", "./", "auto", "cwd"].contains(cwd))
    }

    /// The workspace, if it is on another machine. It starts with `/` or `~`.
    pub fn far_workspace(&self) -> Option<PathBuf> {
        let (home, usual) = match self.backend {
            Backend::Local | Backend::Docker | Backend::Podman => return None,
            Backend::Ssh | Backend::Daytona => ("~", "~"),
            // A volume is mounted there, which takes a full path.
            Backend::Modal => ("/root", "/workspace"),
        };
        let folder = Path::new(self.named_folder().unwrap_or(usual));
        Some(Path::new(home).join(folder.strip_prefix("~").unwrap_or(folder)).components().collect())
    }
}
