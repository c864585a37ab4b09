//! Containers of Docker or Podman, through the engine's own command.
//!
//! Mounts are fixed when a container starts, so calls whose bounds differ inside the workspace get
//! different containers. Each is removed when its input ends.

use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::{Arc, Mutex, OnceLock};

use talaria_protocol::{Access, Paths, text};

use super::mounts::Mounts;
use super::place::{Place, Transport};
use super::{Backend, Surroundings, TerminalSettings};
use crate::lock;

/// Beyond these, a container is kept only while something runs in it.
const MAX_KEPT: usize = 3;
const CONFINED: [&str; 5] = [
    "--cap-drop=all",
    "--security-opt=no-new-privileges",
    // Or SELinux would keep it from the workspace, short of relabelling the owner's files.
    "--security-opt=label=disable",
    "--pids-limit=1024",
    "--entrypoint=sh",
];

pub struct Containers {
    engine: Arc<Engine>,
    /// The last used comes last.
    started: Mutex<Vec<(Plan, Arc<Place>)>>,
}

struct Engine {
    settings: TerminalSettings,
    around: Surroundings,
    found: OnceLock<Found>,
}

#[derive(Clone, Copy)]
struct Found {
    program: &'static str,
    /// Whether root in a container is the owner outside it.
    rootless: bool,
}

#[derive(Clone, Default, PartialEq)]
struct Plan {
    mounts: Mounts,
    /// Those that the engine keeps, or that it can best tell what is wrong with.
    volumes: Vec<String>,
}

struct Container {
    engine: Arc<Engine>,
    plan: Plan,
}

impl Containers {
    pub fn new(settings: TerminalSettings, around: Surroundings) -> Self {
        Self {
            engine: Arc::new(Engine { settings, around, found: OnceLock::new() }),
            started: Mutex::default(),
        }
    }

    pub fn has_network(&self) -> bool {
        let TerminalSettings { docker_network, docker_extra_args, .. } = &self.engine.settings;
        *docker_network || docker_extra_args.iter().any(|argument| argument.starts_with("--net"))
    }

    /// Whether a volume that is mounted inside `workspace` lies over `path`.
    pub fn covers(&self, workspace: &Path, path: &Path) -> bool {
        let mut targets =
            self.engine.settings.docker_volumes.iter().filter_map(|volume| volume.split(':').nth(1));
        targets.any(|target| Path::new(target).starts_with(workspace) && path.starts_with(target))
    }

    pub fn place(&self, workspace: Option<&Path>, paths: &Paths) -> Arc<Place> {
        let plan = self.plan(workspace, paths);
        let mut started = lock(&self.started);
        let place = match started.iter().position(|(other, _)| *other == plan) {
            Some(at) => started.remove(at).1,
            None => Place::new(Container { engine: self.engine.clone(), plan: plan.clone() }, "~".into()),
        };
        started.push((plan, place.clone()));
        let old = started.len().saturating_sub(MAX_KEPT);
        started.drain(..old);
        place
    }

    fn plan(&self, workspace: Option<&Path>, paths: &Paths) -> Plan {
        let mut plan = Plan::default();
        let access = workspace.map_or(Access::Read, |workspace| paths.access(workspace));
        if let Some(workspace) = workspace {
            plan.mounts.show(workspace, workspace, access, Access::Write, paths);
        }
        for volume in &self.engine.settings.docker_volumes {
            let [source, target, options] = {
                let mut parts = volume.splitn(3, ':');
                [(); 3].map(|()| parts.next().unwrap_or_default())
            };
            let writable = access == Access::Write && !options.split(',').any(|option| option == "ro");
            let most = if writable { Access::Write } else { Access::Read };
            let folder = source.starts_with(['/', '~', '.']).then(|| self.engine.around.path(source));
            match folder.as_ref().and_then(|folder| folder.canonicalize().ok()).filter(|_| !target.is_empty())
            {
                Some(folder) => plan.mounts.show(&folder, Path::new(target), most, most, paths),
                None if target.is_empty() => plan.volumes.push(volume.clone()),
                None => {
                    let source = folder.unwrap_or_else(|| PathBuf::from(source));
                    plan.volumes.push(format!(
                        "{}:{target}:{}",
                        source.display(),
                        if writable { "rw" } else { "ro" }
                    ));
                }
            }
        }
        plan
    }
}

impl Engine {
    /// Docker's command is often installed with no engine behind it, so each is asked.
    fn find(&self) -> io::Result<Found> {
        if let Some(found) = self.found.get() {
            return Ok(*found);
        }
        let programs: &[_] =
            if self.settings.backend == Backend::Podman { &["podman"] } else { &["docker", "podman"] };
        let mut causes = Vec::new();
        for program in programs {
            match self
                .around
                .program(program)
                .and_then(|mut command| command.arg("info").stdin(Stdio::null()).output())
            {
                Ok(info) if info.status.success() => {
                    let is_rootless = |line: &str| ["rootless", "rootless: true"].contains(&line.trim());
                    let rootless = String::from_utf8_lossy(&info.stdout).lines().any(is_rootless);
                    return Ok(*self.found.get_or_init(|| Found { program, rootless }));
                }
                Ok(info) => causes.push(text::preview(String::from_utf8_lossy(&info.stderr).trim(), 300)),
                Err(error) => causes.push(error.to_string()),
            }
        }
        Err(io::Error::new(ErrorKind::NotFound, format!("no engine answers ({})", causes.join(", and "))))
    }
}

impl Transport for Container {
    fn name(&self) -> String {
        "the container".to_owned()
    }

    fn holder(&self, mark: &str) -> io::Result<Option<Command>> {
        let (Engine { settings, around, .. }, found) = (&*self.engine, self.engine.find()?);
        let name = format!("talaria-{mark}");
        let mut run = around.program(found.program)?;
        run.args(["run", "--rm", "--interactive", "--name", &name]).args(CONFINED);
        run.args((!settings.docker_network).then_some("--network=none"));
        run.args((settings.container_cpu > 0.0).then(|| format!("--cpus={}", settings.container_cpu)));
        run.args((settings.container_memory > 0).then(|| format!("--memory={}m", settings.container_memory)));
        let (user, group) = (rustix::process::getuid().as_raw(), rustix::process::getgid().as_raw());
        match settings.docker_run_as_host_user {
            _ if found.rootless || user == 0 => run.arg("--user=0:0"),
            // Even root needs this to write to the owner's files.
            false => run.args(["--user=0:0", "--cap-add=DAC_OVERRIDE"]),
            true => run.args([&format!("--user={user}:{group}"), "--env=HOME=/tmp/home"]),
        };
        run.args(self.plan.mounts.arguments(&around.masks)?);
        run.args(self.plan.volumes.iter().map(|volume| format!("--volume={volume}")));
        // While it waits for the subshell, the first process also reaps orphans.
        let hold = format!(r"printf '\036{mark}ready {name}\000'; (read -r _); :");
        run.args(&settings.docker_extra_args).args(["--", &settings.docker_image, "-c", &hold]);
        Ok(Some(run))
    }

    fn shell(&self, name: &str, script: &str, terminal: bool) -> io::Result<Command> {
        let mut exec = self.engine.around.program(self.engine.find()?.program)?;
        exec.args(["exec", "--interactive", "--detach-keys="]).args(terminal.then_some("--tty"));
        exec.args([name, "sh", "-c", script]);
        Ok(exec)
    }

    fn needs_terminal(&self) -> bool {
        true
    }

    fn cure(&self, failure: &io::Error) -> Option<String> {
        let (said, image) = (failure.to_string().to_lowercase(), &self.engine.settings.docker_image);
        let says = |words: &[&str]| words.iter().any(|word| said.contains(word));
        Some(match failure.kind() {
            ErrorKind::NotFound => "install Podman or start Docker, or set `terminal.backend` to local".to_owned(),
            ErrorKind::Other => return None,
            _ if says(&["cgroup", "cfs"]) => {
                "if this engine cannot apply limits, set `terminal.container_cpu` and `terminal.container_memory` to 0".to_owned()
            }
            _ if says(&["image", "pull", "manifest", "\"sh\""]) => {
                format!("pull {image} yourself, or set `terminal.docker_image` to an image that has `sh`")
            }
            _ => "check `terminal.docker_volumes` and `terminal.docker_extra_args`".to_owned(),
        })
    }
}
