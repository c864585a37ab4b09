//! Sets up each backend in a world's own folder, with nothing of this machine's config, keys or storage.

use std::io::{BufRead, BufReader};
use std::net::TcpListener;
use std::os::fd::OwnedFd;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use talaria_testkit::counterpart;

use crate::world::World;

pub const IMAGE: &str = "localhost/talaria-test";

#[derive(Default)]
pub struct Place {
    /// Lines for the `terminal` section.
    pub settings: String,
    /// Where the workspace really is.
    pub workspace: PathBuf,
    /// What the backend keeps.
    pub folder: PathBuf,
    /// A stand-in's address.
    pub url: String,
    /// Ends with its input.
    _server: Option<Child>,
}

fn far(world: &World, settings: impl FnOnce(&Path) -> String) -> Place {
    let folder = world.home.with_file_name("far");
    std::fs::create_dir_all(folder.join("home")).unwrap();
    let mut place = Place::default();
    (place.settings, place.workspace, place.folder) = (settings(&folder), folder.join("home"), folder);
    place
}

#[track_caller]
pub fn output(command: &mut Command) -> String {
    let done =
        command.output().unwrap_or_else(|error| panic!("{command:?}: {error}; run scripts/counterparts"));
    assert!(done.status.success(), "{done:?}");
    String::from_utf8(done.stdout).unwrap()
}

pub fn script(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../../scripts").join(name)
}

pub fn local(world: &World) -> Place {
    let mut place = far(world, |_| "  backend: local\n".to_owned());
    place.workspace = world.workspace.clone();
    place
}

pub fn podman(world: &World) -> Place {
    let mut place = far(world, |_| {
        format!(
            "  backend: podman\n  docker_image: {IMAGE}\n  docker_extra_args: [--pull=never]\n  docker_network: false\n"
        )
    });
    let folder = place.folder.display();
    let engine = format!(
        "[containers]\ndefault_ulimits = ['nofile=1024:1024', 'nproc=1024:1024']\n\
         [network]\nnetwork_config_dir = '{folder}/net'\n\
         [engine]\nruntime = 'runc'\ncgroup_manager = 'cgroupfs'\nevents_logger = 'none'\nlock_type = 'file'\ntmp_dir = '{folder}/tmp'\n"
    );
    let storage =
        format!("[storage]\ndriver = 'vfs'\ngraphroot = '{folder}/graph'\nrunroot = '{folder}/run'\n");
    std::fs::write(place.folder.join("containers.conf"), engine).unwrap();
    std::fs::write(place.folder.join("storage.conf"), storage).unwrap();
    world.write_home(
        ".env",
        format!("CONTAINERS_CONF={folder}/containers.conf\nCONTAINERS_STORAGE_CONF={folder}/storage.conf\n"),
    );
    output(place.podman().args(["import", "--quiet"]).arg(counterpart("busybox.tar")).arg(IMAGE));
    place.workspace = world.workspace.clone();
    place
}

impl Place {
    pub fn podman(&self) -> Command {
        let mut podman = Command::new("podman");
        podman.env("CONTAINERS_CONF", self.folder.join("containers.conf"));
        podman.env("CONTAINERS_STORAGE_CONF", self.folder.join("storage.conf"));
        podman
    }

    pub fn containers(&self) -> usize {
        output(self.podman().args(["ps", "--all", "--quiet"])).lines().count()
    }

    /// What a stand-in was asked to do.
    pub fn log(&self) -> String {
        std::fs::read_to_string(self.folder.join("log")).unwrap_or_default()
    }
}

impl Drop for Place {
    /// A container must be gone before its storage is.
    fn drop(&mut self) {
        let (containers, began) = (self.folder.join("graph/vfs-containers"), Instant::now());
        let any = || {
            std::fs::read_dir(&containers).into_iter().flatten().flatten().any(|entry| entry.path().is_dir())
        };
        while any() && began.elapsed() < Duration::from_secs(30) {
            std::thread::sleep(Duration::from_millis(50));
        }
    }
}

/// Makes a key pair, and returns the public half.
pub fn key(path: &Path) -> String {
    output(Command::new("ssh-keygen").args(["-q", "-t", "ed25519", "-N", "", "-f"]).arg(path));
    std::fs::read_to_string(path.with_extension("pub")).unwrap()
}

pub fn ssh(world: &World) -> Place {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = listener.local_addr().unwrap().port();
    let place = far(world, |folder| {
        let folder = folder.display();
        format!(
            "  backend: ssh\n  ssh_host: 127.0.0.1\n  ssh_port: {port}\n  ssh_key: {folder}/user\n  ssh_config: {folder}/ssh_config\n"
        )
    });
    let (folder, write) =
        (place.folder.display(), |name, text: String| std::fs::write(place.folder.join(name), text).unwrap());
    write("authorized", key(&place.folder.join("user")));
    write("known", format!("[127.0.0.1]:{port} {}", key(&place.folder.join("host"))));
    write(
        "ssh_config",
        format!("UserKnownHostsFile {folder}/known\nGlobalKnownHostsFile /dev/null\nIdentityAgent none\n"),
    );
    // On many hosts `sh` is bash. The other places have this machine's and BusyBox's.
    std::fs::create_dir(place.folder.join("bin")).unwrap();
    std::os::unix::fs::symlink("/bin/bash", place.folder.join("bin/sh")).unwrap();
    write("home/.bashrc", "echo Welcome.\n".to_owned());
    let settings = format!(
        "HostKey {folder}/host\nAuthorizedKeysFile {folder}/authorized\nSetEnv HOME={folder}/home PATH={folder}/bin:/usr/bin:/bin\nStrictModes no\n\
         PermitUserRC no\nAuthenticationMethods publickey\nKexAlgorithms curve25519-sha256\n"
    );
    write("sshd_config", settings);
    let (sshd, folder) = (counterpart("sshd").canonicalize().unwrap(), place.folder.clone());
    std::thread::spawn(move || {
        for socket in listener.incoming().flatten() {
            socket.set_nodelay(true).unwrap();
            let mut server = Command::new(&sshd);
            server.arg("-i").arg("-f").arg(folder.join("sshd_config")).arg("-E").arg(folder.join("log"));
            server.stdin(OwnedFd::from(socket.try_clone().unwrap())).stdout(OwnedFd::from(socket));
            let mut server = server.stderr(Stdio::null()).spawn().unwrap();
            std::thread::spawn(move || server.wait());
        }
    });
    place
}

pub fn modal(world: &World) -> Place {
    let place = far(world, |folder| {
        format!("  backend: modal\n  cwd: {0}/home\n  modal_python: {0}/python\n", folder.display())
    });
    let (python, stand_in) = (counterpart("venv/bin/python"), script("modal_stand_in.py"));
    let wrapper = format!("#!/bin/sh\nexec {python:?} {stand_in:?} {:?} \"$@\"\n", place.folder);
    std::fs::write(place.folder.join("python"), wrapper).unwrap();
    std::fs::set_permissions(place.folder.join("python"), PermissionsExt::from_mode(0o755)).unwrap();
    let nowhere = &world.model.origin;
    world.write_home(
        ".env",
        format!("MODAL_TOKEN_ID=ak-test\nMODAL_TOKEN_SECRET=as-test\nMODAL_SERVER_URL={nowhere}\n"),
    );
    place
}

pub fn daytona(world: &World) -> Place {
    let mut place = far(world, |_| "  backend: daytona\n".to_owned());
    let mut server = Command::new(counterpart("venv/bin/python"));
    server.arg(script("daytona_stand_in.py")).arg(&place.folder).stdin(Stdio::piped()).stdout(Stdio::piped());
    let server = place._server.insert(server.spawn().unwrap());
    place.url = BufReader::new(server.stdout.take().unwrap()).lines().next().unwrap().unwrap();
    world.write_home(".env", format!("DAYTONA_API_KEY=dtn_test\nDAYTONA_V2_API_URL={}\n", place.url));
    place
}
