//! Reaches a host through the owner's own `ssh`, with their config, keys and known hosts.

use std::io::{self, ErrorKind};
use std::process::Command;

use super::place::Transport;
use super::{Surroundings, TerminalSettings};

/// Nobody is there to type a password, and nothing of this machine is lent to the host.
const OPTIONS: [&str; 10] = [
    "BatchMode=yes",
    "ClearAllForwardings=yes",
    "ConnectTimeout=15",
    "EscapeChar=none",
    "ForwardAgent=no",
    "ForwardX11=no",
    "PermitLocalCommand=no",
    "RemoteCommand=none",
    "ServerAliveCountMax=4",
    "ServerAliveInterval=15",
];

pub struct Ssh {
    pub settings: TerminalSettings,
    pub around: Surroundings,
}

impl Transport for Ssh {
    fn name(&self) -> String {
        format!("the SSH host {}", self.settings.ssh_host.as_deref().unwrap_or_default())
            .trim_end()
            .to_owned()
    }

    fn holder(&self, _: &str) -> io::Result<Option<Command>> {
        Ok(None)
    }

    fn shell(&self, _: &str, script: &str, terminal: bool) -> io::Result<Command> {
        let TerminalSettings { ssh_host, ssh_user, ssh_port, ssh_key, ssh_config, .. } = &self.settings;
        let host =
            ssh_host.as_deref().ok_or_else(|| io::Error::other("none is named; set `terminal.ssh_host`"))?;
        let mut ssh = self.around.program("ssh")?;
        ssh.args(OPTIONS.map(|option| format!("-o{option}"))).arg(if terminal { "-tt" } else { "-T" });
        if let Some(config) = ssh_config {
            ssh.arg("-F").arg(self.around.path(config));
        }
        if let Some(key) = ssh_key {
            ssh.arg("-oIdentitiesOnly=yes").arg("-i").arg(self.around.path(key));
        }
        ssh.args(ssh_user.iter().flat_map(|user| ["-l", user]));
        ssh.args(ssh_port.map(|port| format!("-p{port}")));
        // The login shell there may be of any kind.
        ssh.args(["--", host.trim(), &format!("exec sh -c '{script}'")]);
        Ok(ssh)
    }

    fn cure(&self, failure: &io::Error) -> Option<String> {
        let says = |words: &str| failure.to_string().contains(words);
        let cure = match failure.kind() {
            ErrorKind::NotFound => "install OpenSSH's client",
            ErrorKind::Other => return None,
            _ if says("has changed") => {
                "its key is not the one on record; if you know why, remove the old one with `ssh-keygen -R`"
            }
            _ if says("Host key verification failed") => {
                "its key is not on record; connect once with `ssh` yourself, and check the fingerprint"
            }
            _ if says("Permission denied") => {
                "check `terminal.ssh_user` and `terminal.ssh_key`, and load a key that has a passphrase with `ssh-add`"
            }
            _ => {
                "check `terminal.ssh_host` and `terminal.ssh_port`, and that `ssh` connects without asking anything"
            }
        };
        Some(cure.to_owned())
    }
}
