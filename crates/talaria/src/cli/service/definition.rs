//! The text of a service file. Paths stay what they are, whatever is in them.

use std::path::Path;

use anyhow::{Context, Result, ensure};

use super::system::Account;
use crate::home::Home;

/// Longer than a graceful stop takes.
pub const STOP_SECONDS: u64 = 60;

pub struct Definition {
    pub home: Home,
    /// Whom the system's service runs as.
    pub account: Option<Account>,
    program: String,
    /// No secret is among them: the gateway reads `.env`.
    variables: Vec<(&'static str, String)>,
}

impl Definition {
    pub fn here(root: &Path, home: &Home, account: Option<Account>) -> Result<Self> {
        let program = text(&std::env::current_exe().context("cannot find Talaria's own program")?)?;
        let mut variables = vec![("TALARIA_HOME", text(root)?)];
        // A service starts with next to nothing, and the agent's commands need the owner's programs.
        for name in ["PATH", "LANG", "TZ"] {
            variables.extend(
                std::env::var_os(name)
                    .map(|value| text(value.as_ref()))
                    .transpose()?
                    .map(|value| (name, value)),
            );
        }
        Ok(Self { home: home.clone(), account, program, variables })
    }

    pub fn unit(&self) -> Result<String> {
        let Self { home: Home { profile, .. }, account, program, variables } = self;
        ensure!(
            !program.contains(['"', '\'', '\\']),
            "systemd cannot run {program}, which has a quote or backslash in its path; move the program"
        );
        let quote = |word: &str| {
            format!("\"{}\"", word.replace('\\', "\\\\").replace('"', "\\\"").replace('%', "%%"))
        };
        let variables: String = variables
            .iter()
            .map(|(name, value)| format!("Environment={}\n", quote(&format!("{name}={value}"))))
            .collect();
        let (after, user, target) = match account {
            Some(Account { name, .. }) => (
                "Wants=network-online.target\nAfter=network-online.target\n",
                format!("User={}\nWorkingDirectory=~\n", name.replace('%', "%%")),
                "multi-user",
            ),
            None => ("", String::new(), "default"),
        };
        Ok(format!(
            "[Unit]\nDescription=Talaria gateway ({profile})\n{after}StartLimitIntervalSec=0\n\n\
             [Service]\n{user}ExecStart={} --profile {profile} gateway run\n{variables}\
             Restart=on-failure\nRestartSec=10\nKillMode=mixed\nTimeoutStopSec={STOP_SECONDS}\n\n\
             [Install]\nWantedBy={target}.target\n",
            quote(program)
        ))
    }

    pub fn plist(&self, label: &str) -> Result<String> {
        let string = |text: &str| {
            format!(
                "<string>{}</string>",
                text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;")
            )
        };
        let arguments =
            [self.program.as_str(), "--profile", &self.home.profile, "gateway", "run"].map(string).concat();
        let variables: String = self
            .variables
            .iter()
            .map(|(name, value)| format!("<key>{name}</key>{}", string(value)))
            .collect();
        let entries = [
            ("Label", string(label)),
            ("ProgramArguments", format!("<array>{arguments}</array>")),
            ("EnvironmentVariables", format!("<dict>{variables}</dict>")),
            ("RunAtLoad", "<true/>".to_owned()),
            ("KeepAlive", "<dict><key>SuccessfulExit</key><false/></dict>".to_owned()),
            ("ExitTimeOut", format!("<integer>{STOP_SECONDS}</integer>")),
            ("StandardErrorPath", string(&text(&self.home.logs().join("launchd.log"))?)),
        ];
        let entries = entries.map(|(key, value)| format!("  <key>{key}</key>{value}\n")).concat();
        Ok(format!(
            "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<plist version=\"1.0\">\n<dict>\n{entries}</dict>\n</plist>\n"
        ))
    }
}

fn text(path: &Path) -> Result<String> {
    let usable = path.to_str().filter(|text| !text.contains(char::is_control));
    usable
        .map(str::to_owned)
        .with_context(|| format!("a service file cannot hold {path:?}; use a path of plain text"))
}
