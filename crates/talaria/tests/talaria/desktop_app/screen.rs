//! A screen, a session bus and a notification server of the test's own, and the app on them.

use std::fs::{File, Permissions};
use std::io::{BufRead, BufReader};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Duration;

use talaria_testkit::eventually;

use crate::delivery::Running;
use crate::desktop::Xvfb;
use crate::world::{TALARIA, World};

/// It can start no service.
const BUS: &str = r#"<busconfig><type>session</type><listen>unix:dir=FOLDER</listen><policy context="default">
    <allow send_destination="*"/><allow receive_sender="*"/><allow own="*"/></policy></busconfig>"#;
const DUNST: &str = "[global]\nmarkup = full\norigin = bottom-left\n[urgency_normal]\ntimeout = 0\n";
const BROWSER: &str = "#!/bin/sh\necho \"$1\" >>\"$HOME/../work/opened\"\n";

pub struct Screen {
    /// The computer that the app is on.
    pub world: World,
    bus: String,
    servers: Vec<Running>,
    xvfb: Xvfb,
}

pub struct App<'a> {
    screen: &'a Screen,
    window: String,
    pub process: Running,
}

impl Screen {
    pub fn start(world: World) -> Self {
        world.write("bus.conf", BUS.replace("FOLDER", world.workspace.to_str().unwrap()));
        world.write("dunstrc", DUNST);
        world.write("../user/bin/xdg-open", BROWSER);
        let browser = world.workspace.join("../user/bin/xdg-open");
        std::fs::set_permissions(browser, Permissions::from_mode(0o755)).unwrap();
        let mut screen =
            Self { world, bus: "disabled:".into(), servers: Vec::new(), xvfb: Xvfb::start("1180x780") };
        let mut bus =
            screen.command("dbus-daemon", &["--config-file=bus.conf", "--nofork", "--print-address"]);
        let mut bus = Running(bus.stdout(Stdio::piped()).spawn().expect("scripts/counterparts installs it"));
        screen.bus = BufReader::new(bus.0.stdout.take().unwrap()).lines().next().unwrap().unwrap();
        let mut dunst = screen.command("dunst", &["-config", "dunstrc", "-print"]);
        dunst.stdout(File::create(screen.world.workspace.join("notified")).unwrap());
        screen.servers = vec![Running(dunst.spawn().expect("scripts/counterparts installs it")), bus];
        poll("dunst listens", || screen.ask("dunstctl", &["is-paused"]) == "false");
        screen
    }

    /// Returns once the window has the title.
    #[track_caller]
    pub fn open(&self, language: &str, title: &str) -> App<'_> {
        let program = Path::new(TALARIA).with_file_name("talaria-desktop");
        assert!(program.exists(), "{} is missing; run desktop/check", program.display());
        let mut command = self.command(program.to_str().unwrap(), &[]);
        command.env("LANGUAGE", language).stderr(Stdio::inherit());
        // There is no GPU.
        command.envs([("WEBKIT_DISABLE_COMPOSITING_MODE", "1"), ("WEBKIT_DISABLE_DMABUF_RENDERER", "1")]);
        let mut app = App { screen: self, window: String::new(), process: Running(command.spawn().unwrap()) };
        let id = app.process.0.id().to_string();
        poll("the window opens", || {
            app.window = self.ask("xdotool", &["search", "--onlyvisible", "--pid", &id]);
            !app.window.is_empty()
        });
        // There is no window manager to do it.
        self.ask("xdotool", &["windowfocus", "--sync", &app.window]);
        app.wait_for_title(title);
        app
    }

    /// What dunst has printed of the notifications.
    pub fn notified(&self) -> String {
        self.world.read("notified")
    }

    pub fn ask(&self, program: &str, args: &[&str]) -> String {
        let output = self.command(program, args).output().expect("scripts/counterparts installs it");
        String::from_utf8_lossy(&output.stdout).trim().to_owned()
    }

    fn command(&self, program: &str, args: &[&str]) -> Command {
        let mut command = self.xvfb.command(program, args);
        let path =
            format!("{}/../user/bin:{}", self.world.workspace.display(), std::env::var("PATH").unwrap());
        command.envs(self.world.variables()).env("PATH", path).current_dir(&self.world.workspace);
        command.envs([("DBUS_SESSION_BUS_ADDRESS", &self.bus), ("DBUS_SYSTEM_BUS_ADDRESS", &self.bus)]);
        command.stdin(Stdio::null()).stderr(Stdio::null());
        command
    }
}

impl App<'_> {
    pub fn title(&self) -> String {
        self.screen.ask("xdotool", &["getwindowname", &self.window])
    }

    #[track_caller]
    pub fn wait_for_title(&self, title: &str) {
        let mut last = String::new();
        poll(&format!("the title has {title:?}"), || {
            let now = self.title();
            if now != last {
                println!("title: {now}");
            }
            last = now;
            last.contains(title)
        });
    }

    /// Reads the page as a person would take it away: by selecting all of it.
    #[track_caller]
    pub fn wait_for_text(&self, text: &str) {
        poll(&format!("the page says {text:?}"), || {
            self.click(100, 600);
            self.press("ctrl+a ctrl+c");
            self.screen.ask("xclip", &["-out", "-selection", "clipboard"]).contains(text)
        });
    }

    pub fn press(&self, keys: &str) {
        // With no delay, a busy machine cannot hold a key down until it repeats.
        let args: Vec<_> = ["key", "--delay", "0"].into_iter().chain(keys.split(' ')).collect();
        self.screen.ask("xdotool", &args);
    }

    pub fn enter(&self, text: &str) {
        self.screen.ask("xdotool", &["type", "--delay", "0", "--", text]);
        self.press("Return");
    }

    pub fn click(&self, x: u32, y: u32) {
        let (x, y) = (x.to_string(), y.to_string());
        self.screen.ask("xdotool", &["mousemove", "--window", &self.window, &x, &y, "click", "1"]);
    }

    /// With the keyboard in the field of the address.
    pub fn pair(&self, address: &str, code: &str) {
        self.enter(&format!("{address}\t{code}"));
    }

    /// If `SHOTS` names a folder.
    pub fn shot(&self, name: &str) {
        if let Ok(folder) = std::env::var("SHOTS") {
            std::fs::create_dir_all(&folder).unwrap();
            // Nothing tells when a page has been painted.
            std::thread::sleep(Duration::from_secs(2));
            self.screen.ask("xwd", &["-root", "-out", &format!("{folder}/{name}.xwd")]);
        }
    }
}

/// Each look starts programs, which must leave the processor to the app.
#[track_caller]
fn poll(what: &str, mut happened: impl FnMut() -> bool) {
    eventually(what, || {
        std::thread::sleep(Duration::from_millis(100));
        happened()
    });
}
