//! Commands and files somewhere else: in a container, on an SSH host, or in a cloud sandbox.
//!
//! A backend only names a local program that leads to a shell there (`place::Transport`). All else
//! is shared, and is done by the functions of `far.sh`. Scripts, content and secrets travel on that
//! shell's input. When the input ends, as it does however the agent dies, so do the commands.

mod channel;
mod command;
mod container;
mod daytona;
mod files;
mod modal;
mod mounts;
mod place;
mod quote;
mod settings;
mod ssh;
mod view;
mod walk;

use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, OnceLock, Weak};

use async_trait::async_trait;
use talaria_protocol::files::Files;
use talaria_protocol::processes::{Launch, Process, Processes};
use talaria_protocol::{Access, Bounds, Network, Paths, ToolCx};

use crate::{PAGERS, lock};
use command::Hold;
use container::Containers;
pub use daytona::run_bridge_if_asked;
use files::FarFiles;
use place::Place;
pub use settings::{Backend, TerminalSettings};

/// What a backend needs to know of this machine.
#[derive(Clone, Default)]
pub struct Surroundings {
    /// The whole environment of the local programs that reach the backend, its token included.
    pub client_env: Vec<(String, String)>,
    /// What every command is given.
    pub command_env: Vec<(String, String)>,
    /// An executable whose `main` begins with [`run_bridge_if_asked`].
    pub own_program: PathBuf,
    /// A folder for the empty stand-ins of hidden paths.
    pub masks: PathBuf,
    /// Tells this profile's lasting sandbox or volume from those of others.
    pub profile: String,
}

/// Dropping it, and every view that it gave to a call, ends the commands that they started.
pub struct Remote {
    shared: Arc<Shared>,
    scope: Scope,
    far_files: OnceLock<FarFiles>,
}

struct Shared {
    places: Places,
    command_env: Vec<(String, String)>,
    holds: Mutex<Vec<Weak<Hold>>>,
}

enum Places {
    One(Arc<Place>),
    Containers(Containers),
}

/// What one call's session has on this machine.
#[derive(Default)]
struct Scope {
    /// A container's workspace.
    workspace: Option<PathBuf>,
    paths: Paths,
    /// As the call knows it, and resolved.
    spill: Vec<PathBuf>,
}

impl Remote {
    /// `None` for the local backend. It connects to nothing.
    pub fn new(settings: &TerminalSettings, around: Surroundings) -> Option<Self> {
        let workspace = settings.far_workspace().unwrap_or_default();
        let pagers = PAGERS.map(|name| (name.to_owned(), "cat".to_owned()));
        let command_env = [&pagers[..], &around.command_env].concat();
        let settings = settings.clone();
        let places = match settings.backend {
            Backend::Local => return None,
            Backend::Docker | Backend::Podman => Places::Containers(Containers::new(settings, around)),
            Backend::Ssh => Places::One(Place::new(ssh::Ssh { settings, around }, workspace)),
            Backend::Modal => Places::One(Place::new(modal::Modal { settings, around }, workspace)),
            Backend::Daytona => Places::One(Place::new(daytona::Daytona { settings, around }, workspace)),
        };
        Some(Self::seen_from(
            Arc::new(Shared { places, command_env, holds: Mutex::default() }),
            Scope::default(),
        ))
    }

    fn seen_from(shared: Arc<Shared>, scope: Scope) -> Self {
        Self { shared, scope, far_files: OnceLock::new() }
    }

    fn view(&self, cx: &ToolCx) -> Arc<Self> {
        let resolved = |path: &Path| view::local().resolve(Path::new("/"), path).ok();
        let scope = Scope {
            workspace: self.containers().and_then(|_| resolved(&cx.workspace)),
            paths: cx.bounds.paths.clone(),
            spill: [cx.spill_dir.clone()].into_iter().chain(resolved(&cx.spill_dir)).collect(),
        };
        Arc::new(Self::seen_from(self.shared.clone(), scope))
    }

    fn containers(&self) -> Option<&Containers> {
        match &self.shared.places {
            Places::Containers(containers) => Some(containers),
            Places::One(_) => None,
        }
    }

    fn place(&self, paths: &Paths) -> Arc<Place> {
        match &self.shared.places {
            Places::One(place) => place.clone(),
            Places::Containers(containers) => containers.place(self.scope.workspace.as_deref(), paths),
        }
    }

    fn far(&self) -> &FarFiles {
        self.far_files.get_or_init(|| FarFiles::new(self.place(&self.scope.paths)))
    }
}

#[async_trait]
impl Processes for Remote {
    fn for_call(&self, cx: &ToolCx) -> Option<Arc<dyn Processes>> {
        Some(self.view(cx))
    }

    async fn start(&self, launch: Launch, bounds: &Bounds) -> io::Result<Box<dyn Process>> {
        let (place, shared) = (self.place(&bounds.paths), self.shared.clone());
        let variables = [&shared.command_env[..], &bounds.secrets].concat();
        let (started, when_started) = tokio::sync::oneshot::channel();
        // Not one of the runtime's threads, for which it would wait at exit.
        std::thread::spawn(move || {
            let process = command::start(place, &launch, &variables, &|| !started.is_closed());
            let _ = started.send(process.map(|(process, hold)| {
                let mut holds = lock(&shared.holds);
                holds.retain(|hold| hold.strong_count() > 0);
                holds.push(hold);
                process
            }));
        });
        when_started.await.map_err(io::Error::other)?
    }

    fn gap(&self, bounds: &Bounds) -> Option<String> {
        let place = if self.containers().is_some() { "a container" } else { "another machine" };
        if bounds.network == Network::Filtered && !self.watches(bounds) {
            return Some(format!("runs in {place}, whose connections cannot be held to the allowed hosts"));
        }
        if self.containers().is_some() {
            let unmade = mounts::unguarded(self.scope.workspace.as_deref()?, &bounds.paths)?;
            return Some(format!(
                "runs in a container, which cannot be kept from creating {}",
                unmade.display()
            ));
        }
        let unheld =
            bounds.paths.access(Path::new("/")) < Access::Write || bounds.paths.boundaries().len() > 1;
        unheld.then(|| "runs on another machine, where it cannot be kept from any file".to_owned())
    }

    fn watches(&self, _: &Bounds) -> bool {
        self.containers().is_some_and(|containers| !containers.has_network())
    }

    fn resolve(&self, path: &Path) -> io::Result<PathBuf> {
        Files::resolve(self, Path::new("/"), path)
    }

    fn is_folder(&self, path: &Path) -> io::Result<bool> {
        match self.resolve_here(path) {
            Some(path) => Ok(path.metadata()?.is_dir()),
            None => self.far().is_folder(path),
        }
    }
}

impl Drop for Shared {
    fn drop(&mut self) {
        lock(&self.holds).iter().filter_map(Weak::upgrade).for_each(|hold| hold.end());
    }
}

impl Surroundings {
    fn variable(&self, name: &str) -> Option<&str> {
        self.client_env.iter().rev().find(|(key, _)| key == name).map(|(_, value)| value.as_str())
    }

    /// A path on this machine as the owner wrote it.
    fn path(&self, written: &str) -> PathBuf {
        match (Path::new(written).strip_prefix("~"), self.variable("HOME")) {
            (Ok(rest), Some(home)) => Path::new(home).join(rest),
            _ => std::path::absolute(written).unwrap_or_else(|_| written.into()),
        }
    }

    /// A name with no slash is sought on `PATH`, but not in the current folder, which is the agent's to fill.
    fn program(&self, name: &str) -> io::Result<std::process::Command> {
        let folders = std::env::split_paths(self.variable("PATH").unwrap_or("/usr/bin:/bin"));
        let found = match name.contains('/') {
            true => Some(self.path(name)),
            false => {
                folders.map(|folder| folder.join(name)).find(|file| file.is_absolute() && file.is_file())
            }
        };
        let missing = || io::Error::new(io::ErrorKind::NotFound, format!("`{name}` is not installed"));
        let mut program =
            std::process::Command::new(found.filter(|file| file.is_file()).ok_or_else(missing)?);
        program.env_clear().envs(self.client_env.iter().cloned());
        Ok(program)
    }
}

/// A short name for `text` that is the same in every version.
fn digest(text: &[u8]) -> String {
    use sha2::Digest;
    talaria_protocol::text::hex(&sha2::Sha256::digest(text)[..6])
}
