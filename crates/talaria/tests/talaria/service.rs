//! The gateway as a service. `systemctl` and `launchctl` are stand-ins, and nothing else is on PATH.

use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::{Value, json};
use talaria_testkit::eventually;

use crate::delivery::Running;
use crate::world::{Ran, TALARIA, World, has};

const STAND_IN: &str = r#"#!/bin/sh
echo "$*" >> "${0%/*}/calls"
case $1 in
print) test -s "${0%/*}/loaded" ;;
bootstrap) echo yes > "${0%/*}/loaded" ;;
bootout) : > "${0%/*}/loaded" ;;
*) if test -e "${0%/*}/broken"; then echo "Failed to connect to bus" >&2; exit 1; fi ;;
esac
"#;

struct Machine {
    world: World,
    /// Holds the program too, so that its path is an awkward one.
    tools: PathBuf,
    _folder: tempfile::TempDir,
}

impl Machine {
    fn new(manager: &str) -> Self {
        let mut world = World::unconfigured();
        world.home.set_file_name("my 100%h \"家\" & $HOME");
        let folder = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
        let tools = folder.path().canonicalize().unwrap().join("my 50%n <tools>");
        std::fs::create_dir(&tools).unwrap();
        std::fs::hard_link(TALARIA, tools.join("talaria")).unwrap();
        // Written by another process, so that no child of this one holds it open.
        let written = Command::new("sh")
            .args(["-c", "printf %s \"$1\" > \"$0\""])
            .arg(tools.join(manager))
            .arg(STAND_IN)
            .status();
        assert!(written.unwrap().success());
        std::fs::set_permissions(tools.join(manager), std::fs::Permissions::from_mode(0o755)).unwrap();
        world.configure("");
        Self { world, tools, _folder: folder }
    }

    fn command(&self, args: &[&str]) -> Command {
        let mut command = Command::new(self.tools.join("talaria"));
        command.arg("gateway").args(args).env_clear().envs(self.world.variables()).env("PATH", &self.tools);
        command.stdout(std::process::Stdio::piped()).stderr(std::process::Stdio::piped());
        command
    }

    fn gateway(&self, args: &[&str]) -> Ran {
        Ran::of(self.command(args).spawn().unwrap())
    }

    fn file(&self) -> PathBuf {
        let status: Value = serde_json::from_str(&self.gateway(&["status", "--json"]).stdout).unwrap();
        status["service"].as_str().unwrap().into()
    }

    /// The verbs since it was last asked.
    fn verbs(&self) -> String {
        let calls = std::fs::read_to_string(self.tools.join("calls")).unwrap();
        std::fs::remove_file(self.tools.join("calls")).unwrap();
        let verbs = calls.lines().filter_map(|call| call.trim_start_matches("--user ").split(' ').next());
        verbs.filter(|verb| *verb != "print").collect::<Vec<_>>().join(" ")
    }
}

/// What the real systemd makes of a unit. It only reads the file.
#[cfg(target_os = "linux")]
fn as_systemd_reads(unit: &Path) -> String {
    let verify = |level| {
        let ran =
            Command::new("systemd-analyze").arg("verify").arg(unit).env("SYSTEMD_LOG_LEVEL", level).output();
        ran.expect("systemd-analyze is missing; run scripts/counterparts")
    };
    let (checked, name) = (verify("info"), unit.file_name().unwrap().to_str().unwrap());
    assert!(
        checked.status.success() && !String::from_utf8_lossy(&checked.stderr).contains(name),
        "{checked:?}"
    );
    String::from_utf8_lossy(&verify("debug").stdout).into_owned()
}

#[test]
#[cfg(target_os = "linux")]
fn systemd_gets_a_valid_unit_with_its_paths_intact() {
    let machine = Machine::new("systemctl");
    machine.gateway(&["start"]).fails_with(&["talaria gateway install"]);
    has(machine.gateway(&["install"]).ok(), &["Installed", "enable-linger"]);
    assert_eq!(machine.verbs(), "daemon-reload enable stop start");
    let unit = machine.file();
    assert!(unit.starts_with(machine.world.home.with_file_name("user").join(".config/systemd/user")));
    let home = format!("Environment: TALARIA_HOME={}\n", machine.world.home.display());
    has(as_systemd_reads(&unit), &[&home, "my 50%n <tools>/talaria", "--profile default gateway run"]);

    machine.gateway(&["install", "--no-start-now"]).ok();
    std::fs::write(&unit, "edited").unwrap();
    machine.gateway(&["install"]).fails_with(&["--force"]);
    machine.gateway(&["install", "--force", "--no-start-now"]).ok();
    machine.gateway(&["restart"]).ok();
    machine.gateway(&["uninstall"]).ok();
    assert_eq!(
        machine.verbs(),
        "daemon-reload enable daemon-reload enable stop start stop disable daemon-reload"
    );
    assert!(!unit.exists());
    std::fs::write(machine.tools.join("broken"), "").unwrap();
    machine.gateway(&["install"]).fails_with(&["Failed to connect to bus", "talaria gateway run"]);
}

#[test]
#[cfg(target_os = "linux")]
fn the_systems_service_runs_as_a_user_whose_home_root_leaves_alone() {
    let machine = Machine::new("systemctl");
    let (units, home) = (machine.world.workspace.as_path(), machine.world.home.with_file_name("theirs"));
    // As root, with a folder of the test's in place of the system's.
    let as_root = |args: &[&str]| {
        let mut command = Command::new("unshare");
        command.args([
            "--map-root-user",
            "--mount",
            "sh",
            "-c",
            "mount --bind \"$0\" /etc/systemd/system && exec \"$@\"",
        ]);
        command.arg(units).arg(machine.tools.join("talaria")).arg("gateway").args(args).arg("--system");
        command.env_clear().env("TALARIA_HOME", &home).env("SUDO_USER", "daemon");
        command.env("PATH", format!("{}:/usr/bin:/bin", machine.tools.display()));
        Ran::of(
            command
                .stdout(std::process::Stdio::piped())
                .stderr(std::process::Stdio::piped())
                .spawn()
                .unwrap(),
        )
    };
    as_root(&["install", "--run-as-user", "no-such-user"]).fails_with(&["no user `no-such-user`"]);
    as_root(&["install", "--no-start-on-login"]).ok();
    assert!(!std::fs::read_to_string(machine.tools.join("calls")).unwrap().contains("--user"));
    assert_eq!(machine.verbs(), "daemon-reload disable stop start");
    let unit = units.read_dir().unwrap().next().unwrap().unwrap().path();
    has(as_systemd_reads(&unit), &["User: daemon", "After: network-online.target"]);
    let status = as_root(&["status"]);
    has(&status.stdout, &["/etc/systemd/system/talaria-gateway", "not running"]);
    as_root(&["uninstall"]).ok();
    assert!(status.code == Some(3) && !unit.exists() && !home.exists());
}

#[test]
fn launchd_gets_a_property_list_with_its_paths_intact() {
    let machine = Machine::new("launchctl");
    for verb in ["install", "start", "restart"] {
        machine.gateway(&[verb]).ok();
    }
    let (file, script) = (
        machine.file(),
        "import json, plistlib, sys; print(json.dumps(plistlib.load(open(sys.argv[1], 'rb'))))",
    );
    let read = Command::new("python3").args(["-c", script]).arg(&file).output().unwrap();
    let list: Value = serde_json::from_slice(&read.stdout).unwrap();
    assert_eq!(
        list["ProgramArguments"],
        json!([machine.tools.join("talaria"), "--profile", "default", "gateway", "run"])
    );
    assert_eq!(list["EnvironmentVariables"]["TALARIA_HOME"], json!(machine.world.home));
    machine.gateway(&["uninstall"]).ok();
    assert_eq!(
        (machine.verbs().as_str(), file.exists()),
        ("enable bootstrap kickstart bootout bootstrap bootout", false)
    );
}

#[test]
fn with_no_service_manager_status_and_stop_still_work() {
    let machine = Machine::new("neither");
    machine.gateway(&["install"]).fails_with(&["talaria gateway run"]);
    assert_eq!(machine.gateway(&["status"]).code, Some(3));
    let mut daemon = Running(machine.command(&["run"]).spawn().unwrap());
    eventually("it runs", || {
        machine.gateway(&["status"]).stdout.contains(&format!("process {}", daemon.0.id()))
    });
    has(machine.gateway(&["stop"]).ok(), &["Stopped"]);
    daemon.0.wait().unwrap();
    assert_eq!(machine.gateway(&["status"]).code, Some(3));
}

#[test]
fn all_reaches_the_gateway_of_every_profile() {
    let machine = Machine::new("systemctl");
    for name in ["broken", "hand", "idle"] {
        machine.world.run(&["profile", "create", name, "--clone"]).ok();
    }
    machine.gateway(&["start", "--all"]).fails_with(&["talaria gateway install"]);
    for name in ["default", "broken"] {
        machine.gateway(&["install", "--no-start-now", "-p", name]).ok();
    }
    machine.verbs();
    has(machine.gateway(&["start", "--all"]).ok(), &["default: Started", "broken: Started"]);
    assert_eq!(machine.verbs(), "start start");

    let mut daemon = Running(machine.command(&["run", "-p", "hand"]).spawn().unwrap());
    let runs = || machine.gateway(&["status", "-p", "hand"]).code == Some(0);
    eventually("it runs", runs);
    let stopped = machine.gateway(&["stop", "--all"]);
    has(stopped.ok(), &["hand: Stopped", "idle: The gateway is not running"]);
    daemon.0.wait().unwrap();
    assert_eq!(machine.verbs(), "stop stop");

    let _daemon = Running(machine.command(&["run", "-p", "hand"]).spawn().unwrap());
    eventually("it runs again", runs);
    machine.world.write_home("profiles/broken/config.yaml", "model: [broken");
    let restarted = machine.gateway(&["restart", "--all"]);
    restarted.fails_with(&["not valid YAML", "it failed for broken"]);
    has(restarted.stdout, &["default: Started", "hand: The gateway is restarting"]);
    assert_eq!(machine.verbs(), "stop start");
    eventually("it has restarted", || {
        machine.world.read_home("profiles/hand/logs/gateway.log").matches("stopped").count() >= 2 && runs()
    });
}
