//! The chat in a real terminal: the binary, under a shell, in a tmux server of the test's own.

use std::path::PathBuf;
use std::process::Command;

use serde_json::json;
use talaria_testkit::{call, eventually, say, unfinished};

use crate::world::{TALARIA, World, has, is_running};

const IDLE: &str = "› Ask anything";

#[test]
fn chinese_is_typed_answered_and_resumed() {
    let world = World::new([say(&format!("**答案：**{}", "天地玄黄宇宙洪荒".repeat(6)))]);
    let tmux = Tmux::chat(&world);
    tmux.keys(&["你好", "Left"]);
    eventually("the cursor is at the caret", || tmux.shows("› 你好") && tmux.show("#{cursor_x}") == "4");
    tmux.keys(&["Enter"]);
    let answer = format!(
        "› 你好\n\n答案：{}天地玄黄\n宇宙洪荒天地玄黄宇宙洪荒\n\n{IDLE}",
        "天地玄黄宇宙洪荒".repeat(4)
    );
    tmux.wait_for(&answer);
    has(world.model.last_request().texts("user")[0], &["你好"]);

    tmux.keys(&["C-d"]);
    tmux.wait_for("Resume with: talaria -r ");
    let screen = tmux.screen();
    let arguments = screen.lines().find_map(|line| line.strip_prefix("Resume with: talaria ")).unwrap();
    tmux.send(&format!("'{TALARIA}' {arguments}"));
    tmux.wait_for(&answer);
    assert_eq!(tmux.screen().matches("答案").count(), 2);
}

#[test]
fn a_destructive_command_waits_for_a_deliberate_answer() {
    let remove = || call("terminal", json!({ "command": "rm -rf old" }));
    let world = World::new([remove(), say("Kept."), remove(), say("Removed.")]);
    world.write("old/file", "x");
    let tmux = Tmux::chat(&world);
    tmux.send("tidy up");
    tmux.wait_for("4. No");
    has(tmux.screen(), &["│ rm -rf old"]);
    tmux.keys(&["Enter", "n", "Enter"]);
    tmux.wait_for(&format!("Kept.\n\n{IDLE}"));
    assert_eq!(world.read("old/file"), "x");

    tmux.send("do it after all");
    tmux.wait_for("4. No");
    tmux.send("y");
    tmux.wait_for("Removed.");
    assert!(!world.workspace.join("old").exists());
}

#[test]
fn ctrl_c_stops_the_turn_and_keeps_the_session() {
    let world =
        World::new([unfinished(&[json!({ "content": "Once upon" })]).then_stall(), say("Still here.")]);
    let tmux = Tmux::chat(&world);
    tmux.send("tell a story");
    tmux.wait_for("Once upon");
    tmux.keys(&["C-c"]);
    tmux.wait_for(IDLE);
    has(tmux.screen(), &["Once upon\n\n■ "]);
    tmux.send("hello again");
    tmux.wait_for("Still here.");
    has(world.model.last_request().texts("user").concat(), &["tell a story", "hello again"]);
}

#[test]
fn typing_steers_a_running_turn() {
    let command = "echo wait''ing; until [ -e go ]; do sleep 0.05; done";
    let world = World::new([call("terminal", json!({ "command": command })), say("In French, then.")]);
    let tmux = Tmux::chat(&world);
    tmux.send("write the report");
    tmux.wait_for("└ waiting");
    tmux.send("make it French");
    tmux.wait_for("↳ steering: make it French");
    world.write("go", "");
    tmux.wait_for("In French, then.");
    has(world.model.last_request().texts("user").concat(), &["make it French"]);
}

#[test]
fn slash_commands_do_not_reach_the_model_but_paths_and_pastes_do() {
    let world = World::new([say("It is fine.")]);
    let tmux = Tmux::chat(&world);
    tmux.keys(&["/ti", "Tab", "Taxes", "Enter"]);
    tmux.wait_for("scripted · Taxes");
    tmux.send("/help");
    tmux.wait_for("Alt-Enter");
    has(tmux.screen(), &["/retry", "/quit"]);

    tmux.run(&["set-buffer", "/etc/hosts is odd\nsee line two"]);
    tmux.run(&["paste-buffer", "-p"]);
    tmux.keys(&["Enter"]);
    tmux.wait_for("It is fine.");
    assert_eq!(world.model.requests().len(), 1);
    has(world.model.last_request().texts("user")[0], &["/etc/hosts is odd\nsee line two"]);
}

#[test]
fn a_signal_ends_the_turn_and_restores_the_terminal() {
    for signal in ["TERM", "HUP"] {
        let world = World::new([call("terminal", json!({ "command": "echo $$ > child; sleep 600" }))]);
        let tmux = Tmux::chat(&world);
        tmux.send("wait");
        eventually("the command runs", || world.read("child").ends_with('\n'));
        let kill = format!("kill -{signal} {}", world.read("agent").trim());
        assert!(Command::new("sh").args(["-c", &kill]).status().unwrap().success());
        tmux.wait_for("Resume with");
        assert!(!tmux.shows("Type to steer"), "{}", tmux.screen());
        tmux.send("stty -g > after");
        eventually("the shell works", || world.read("after").ends_with('\n'));
        assert_eq!(world.read("after"), world.read("before"));
        eventually("the command is gone", || !is_running(&world.read("child")));
    }
}

#[test]
fn closing_the_terminal_ends_the_agent() {
    let world = World::new([]);
    drop(Tmux::chat(&world));
    eventually("the agent is gone", || !is_running(&world.read("agent")));
}

pub struct Tmux {
    socket: PathBuf,
}

impl Tmux {
    /// A shell in the workspace.
    pub fn shell(world: &World) -> Tmux {
        let tmux = Tmux { socket: world.home.with_file_name("tmux") };
        let mut start = tmux.command();
        start.env_clear().envs(world.variables()).current_dir(&world.workspace);
        let status =
            start.args(["-f", "/dev/null", "new-session", "-d", "-x", "80", "-y", "30", "sh"]).status();
        assert!(status.expect("these tests need tmux on the PATH").success());
        tmux
    }

    /// An idle chat. The workspace gets the agent's process id in `agent`, and the terminal's modes in `before`.
    pub fn chat(world: &World) -> Tmux {
        let tmux = Tmux::shell(world);
        tmux.send(&format!("stty -g > before; sh -c 'echo $$ > agent; exec \"$0\"' '{TALARIA}'"));
        tmux.wait_for(&format!("{IDLE}, or / for commands\n  scripted"));
        tmux
    }

    pub fn send(&self, line: &str) {
        self.keys(&["-l", line]);
        self.keys(&["Enter"]);
    }

    pub fn keys(&self, keys: &[&str]) {
        self.run(&[&["send-keys"], keys].concat());
    }

    #[track_caller]
    pub fn wait_for(&self, text: &str) {
        eventually(&format!("the screen shows {text:?}"), || self.shows(text));
    }

    pub fn shows(&self, text: &str) -> bool {
        self.screen().contains(text)
    }

    /// With the scrollback.
    pub fn screen(&self) -> String {
        self.run(&["capture-pane", "-p", "-S", "-"])
    }

    fn show(&self, format: &str) -> String {
        self.run(&["display-message", "-p", format])
    }

    pub fn run(&self, arguments: &[&str]) -> String {
        let output = self.command().args(arguments).output().unwrap();
        assert!(output.status.success(), "{output:?}");
        String::from_utf8_lossy(&output.stdout).trim_end().to_owned()
    }

    fn command(&self) -> Command {
        let mut command = Command::new("tmux");
        command.arg("-u").arg("-S").arg(&self.socket);
        command
    }
}

impl Drop for Tmux {
    fn drop(&mut self) {
        if std::thread::panicking()
            && let Ok(screen) = self.command().args(["capture-pane", "-p", "-S", "-"]).output()
        {
            eprintln!("the screen was:\n{}", String::from_utf8_lossy(&screen.stdout));
        }
        let _ = self.command().arg("kill-server").status();
    }
}
