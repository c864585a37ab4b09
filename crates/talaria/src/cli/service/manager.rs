//! Speaks to systemd or launchd.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, bail, ensure};
use talaria_protocol::text;

use super::definition::Definition;
use super::system::Account;
use crate::home::{DEFAULT_PROFILE, Home};

#[derive(Clone, Copy, PartialEq)]
enum Manager {
    Systemd,
    Launchd,
}

pub struct Service {
    manager: Manager,
    /// As against the user's own.
    is_the_systems: bool,
    program: PathBuf,
    name: String,
    pub file: PathBuf,
}

impl Service {
    /// Each home has a service of its own. It need not be installed.
    pub fn find(root: &Path, home: &Home) -> Result<Self> {
        Self::of_user(root, home, &crate::home::user_folder()?)
    }

    pub fn of_system(root: &Path, home: &Home, account: &Account) -> Result<Self> {
        let own = Self::of_user(root, home, &account.folder)?;
        ensure!(
            own.manager == Manager::Systemd,
            "only systemd has a service for the whole system; leave out --system"
        );
        let user = account.name.replace(|c: char| !c.is_ascii_alphanumeric(), "_");
        let name = own.name.replace(".service", &format!(".{user}.service"));
        Ok(Self { is_the_systems: true, file: Path::new("/etc/systemd/system").join(&name), name, ..own })
    }

    fn of_user(root: &Path, home: &Home, user: &Path) -> Result<Self> {
        let path = std::env::var_os("PATH").unwrap_or_default();
        let on_path =
            |name| std::env::split_paths(&path).map(|folder| folder.join(name)).find(|file| file.is_file());
        let managers = [(Manager::Launchd, "launchctl"), (Manager::Systemd, "systemctl")];
        let Some((manager, program)) =
            managers.into_iter().find_map(|(manager, name)| Some((manager, on_path(name)?)))
        else {
            bail!(
                "neither systemctl nor launchctl is on PATH; have your own supervisor start `talaria gateway run`"
            );
        };
        let mut suffix =
            if home.profile == DEFAULT_PROFILE { String::new() } else { format!("-{}", home.profile) };
        let root: PathBuf = root.components().collect();
        if root != user.join(".talaria") {
            suffix.push_str(&format!("-{:08x}", crc32fast::hash(root.as_os_str().as_encoded_bytes())));
        }
        let (name, file) = match manager {
            Manager::Systemd => {
                let config = std::env::var_os("XDG_CONFIG_HOME")
                    .map(PathBuf::from)
                    .filter(|folder| folder.is_absolute());
                let name = format!("talaria-gateway{suffix}.service");
                (name.clone(), config.unwrap_or_else(|| user.join(".config")).join("systemd/user").join(name))
            }
            Manager::Launchd => {
                let name = format!("talaria.gateway{suffix}");
                (name.clone(), user.join(format!("Library/LaunchAgents/{name}.plist")))
            }
        };
        Ok(Self { manager, is_the_systems: false, program, name, file })
    }

    pub fn is_installed(&self) -> bool {
        self.file.exists()
    }

    pub fn text(&self, definition: &Definition) -> Result<String> {
        match self.manager {
            Manager::Systemd => definition.unit(),
            Manager::Launchd => definition.plist(&self.name),
        }
    }

    pub fn advice(&self) -> Option<&'static str> {
        let linger = "To keep it running while you are logged out, run `loginctl enable-linger` once.";
        (self.manager == Manager::Systemd && !self.is_the_systems).then_some(linger)
    }

    /// Whether it starts by itself.
    pub fn set_enabled(&self, on: bool) -> Result<()> {
        match self.manager {
            Manager::Systemd => {
                self.call(&["daemon-reload"])?;
                self.call(&[if on { "enable" } else { "disable" }, &self.name])
            }
            Manager::Launchd => self.call(&["enable", &self.target()]),
        }
    }

    pub fn is_launchd(&self) -> bool {
        self.manager == Manager::Launchd
    }

    pub fn start(&self) -> Result<()> {
        match self.manager {
            Manager::Systemd => self.call(&["start", &self.name]),
            Manager::Launchd if self.is_loaded() => self.call(&["kickstart", &self.target()]),
            Manager::Launchd => self.call(&["bootstrap", &domain(), &self.file.to_string_lossy()]),
        }
    }

    pub fn stop(&self) -> Result<()> {
        match self.manager {
            Manager::Systemd => self.call(&["stop", &self.name]),
            Manager::Launchd if self.is_loaded() => self.call(&["bootout", &self.target()]),
            Manager::Launchd => Ok(()),
        }
    }

    pub fn remove(&self) -> Result<()> {
        let delete = || {
            std::fs::remove_file(&self.file).with_context(|| format!("cannot remove {}", self.file.display()))
        };
        self.stop()?;
        match self.manager {
            Manager::Systemd => {
                self.call(&["disable", &self.name])?;
                delete()?;
                self.call(&["daemon-reload"])
            }
            Manager::Launchd => delete(),
        }
    }

    fn target(&self) -> String {
        format!("{}/{}", domain(), self.name)
    }

    fn is_loaded(&self) -> bool {
        self.call(&["print", &self.target()]).is_ok()
    }

    fn call(&self, arguments: &[&str]) -> Result<()> {
        let (program, is_own) = (self.program.display(), !self.is_the_systems);
        let scope = (self.manager == Manager::Systemd && is_own).then_some("--user");
        let cure = if is_own { "in your own login, not under su or sudo" } else { "with sudo" };
        let ran = Command::new(&self.program).args(scope).args(arguments).stdin(Stdio::null()).output();
        let ran = ran.with_context(|| format!("cannot run {program}"))?;
        ensure!(
            ran.status.success(),
            "`{program} {}` failed: {}. Run this {cure}, or use `talaria gateway run`",
            arguments.join(" "),
            text::preview(&String::from_utf8_lossy(&ran.stderr), 400)
        );
        Ok(())
    }
}

fn domain() -> String {
    format!("gui/{}", rustix::process::getuid().as_raw())
}
