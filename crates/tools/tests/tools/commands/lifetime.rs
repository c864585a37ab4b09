//! Nothing outlives the agent, and nothing that is left behind holds it up.

use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};

use serde_json::{Value, json};
use talaria_protocol::{Access, Confinement};

use super::{World, eventually, is_running, read_pids, text};

const AGENT: &str = "test-agent";

/// Four ways to get away from a shell, the last deaf to SIGTERM.
const RUNAWAYS: &str = r#"
    note='echo $$ >> pids; exec sleep 300'
    setsid sh -c "$note" &
    nohup sh -c "$note" >/dev/null 2>&1 &
    (setsid sh -c "$note" &)
    (trap '' TERM HUP; setsid sh -c "$note" &)
"#;

/// As a process of its own, makes the `terminal` calls in its arguments, and prints each result and
/// then its peak memory. It then waits to be killed.
pub fn run_agent_if_asked() {
    let mut arguments = std::env::args();
    if arguments.next().as_deref() != Some(AGENT) {
        return;
    }
    tokio::runtime::Runtime::new().expect("a runtime").block_on(async {
        let mut world = World::new();
        world.cx.state.cwd = std::env::current_dir().expect("a working directory");
        world.cx.bounds.paths.raise(&world.cx.state.cwd, Access::Write);
        world.cx.spill_dir = world.cx.state.cwd.join("spill");
        // Nothing would remove it after a kill.
        std::fs::remove_dir_all(world._folder.path()).expect("the unused folder goes");
        for call in arguments {
            println!("{}", world.call("terminal", serde_json::from_str(&call).expect("JSON")).await.content);
        }
        println!("{}", peak_kilobytes(&std::fs::read_to_string("/proc/self/status").expect("a status")));
        std::future::pending().await
    })
}

fn peak_kilobytes(status: &str) -> u64 {
    let peak = status.lines().find_map(|line| line.strip_prefix("VmHWM:")).expect("a peak");
    peak.trim().trim_end_matches(" kB").parse().expect("a number")
}

struct Agent(Child);

impl Agent {
    fn start(folder: &std::path::Path, calls: &[Value]) -> Self {
        let mut command = Command::new(std::env::current_exe().expect("the test binary"));
        command
            .arg0(AGENT)
            .args(calls.iter().map(Value::to_string))
            .current_dir(folder)
            .stdout(Stdio::piped());
        Self(command.spawn().expect("an agent"))
    }
}

impl Drop for Agent {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

#[tokio::test]
async fn kill_9_of_the_agent_ends_every_child_and_keeper() {
    let folder = tempfile::tempdir().unwrap();
    let script = format!("echo $PPID >> pids; {RUNAWAYS}");
    let calls = [
        json!({ "command": script }),
        json!({ "command": format!("{script} sleep 300"), "background": true, "pty": true }),
        json!({ "command": format!("{script} yes > /dev/stdout | sleep 300") }),
    ];
    let agent = Agent::start(folder.path(), &calls);
    let pids = read_pids(folder.path(), 15).await;
    assert!(pids.iter().all(|pid| is_running(pid)));
    drop(agent);
    eventually("all are gone", || !pids.iter().any(|pid| is_running(pid))).await;
}

#[test]
fn half_a_gigabyte_of_output_costs_little_memory_and_keeps_its_true_tail() {
    let folder = tempfile::tempdir().unwrap();
    let calls =
        ["echo first; head -c 500000000 /dev/zero | tr '\\0' x; echo; echo last", "cat /proc/$PPID/status"];
    let mut agent = Agent::start(folder.path(), &calls.map(|command| json!({ "command": command })));
    let mut lines = std::io::BufRead::lines(std::io::BufReader::new(agent.0.stdout.take().unwrap()));
    let [result, keeper, peak]: [Value; 3] =
        [(); 3].map(|()| serde_json::from_str(&lines.next().unwrap().unwrap()).unwrap());
    let output = text(&result["output"]);
    assert!(output.starts_with("first\nxxx") && output.ends_with("xxx\nlast"));
    assert!(output.contains("500 MB; the first 100 MB are in output_file"));
    assert_eq!(std::fs::metadata(text(&result["output_file"])).unwrap().len(), 100_000_000);
    let peaks = [peak.as_u64().unwrap(), peak_kilobytes(text(&keeper["output"]))];
    println!("peak kB of agent and keeper: {peaks:?}");
    assert!(peaks.iter().sum::<u64>() < 50_000, "{peaks:?}");
}

#[tokio::test]
async fn k36_a_child_that_holds_the_pipe_does_not_hold_the_call() {
    let mut world = World::new();
    let output = world.run("sleep 120 & echo $! > pids; echo ready").await;
    assert_eq!(output.content, json!({ "output": "ready", "exit_code": 0, "error": null }));
    let pid = world.pids(1).await.remove(0);

    world.run("(until [ -e go ]; do sleep 0.02; done; seq 500000 && touch wrote) &").await;
    assert_eq!(world.says("touch go; echo only this").await, "only this");
    eventually("the child has written without blocking or dying", || world.root.join("wrote").exists()).await;

    assert!(is_running(&pid));
    drop(world);
    eventually("it ends with the agent", || !is_running(&pid)).await;
}

#[tokio::test]
async fn k37_a_stopped_command_returns_its_output_and_leaves_nothing() {
    let mut world = World::new();
    world.run("sleep 300 & echo $! > bystander").await;
    let command = format!("echo begun; {RUNAWAYS} sh -c \"$note\" | sh -c 'echo $$ >> pids; exec cat'");
    let action = world.prepare("terminal", json!({ "command": command })).unwrap();
    let stop = async {
        let pids = world.pids(6).await;
        world.cx.stop.cancel();
        pids
    };
    let (output, pids) = tokio::join!(action.run(&world.cx), stop);
    let output = output.unwrap();
    assert!(output.failed && text(&output.content["output"]).starts_with("begun"));
    assert!(text(&output.content["error"]).contains("killed"));
    assert!(!pids.iter().any(|pid| is_running(pid)));
    assert!(is_running(std::fs::read_to_string(world.root.join("bystander")).unwrap().trim()));
}

#[tokio::test]
async fn an_abandoned_call_is_killed_even_while_it_floods() {
    let world = World::new();
    let action = world.prepare("terminal", json!({ "command": "echo $$ > pids; exec yes" })).unwrap();
    let pids =
        tokio::select! { _ = action.run(&world.cx) => panic!("`yes` ended"), pids = world.pids(1) => pids };
    eventually("it is gone", || !is_running(&pids[0])).await;
}

#[tokio::test]
async fn a_keeper_is_reused_and_replaced_if_it_is_killed() {
    let mut world = World::new();
    let keeper = world.says("echo $PPID").await;
    assert_eq!(world.says("echo $PPID $(cat /proc/$PPID/comm)").await, format!("{keeper} command-keeper"));
    assert!(Command::new("sh").args(["-c", "kill -9 $0", &keeper]).status().unwrap().success());
    eventually("the keeper is gone", || !is_running(&keeper)).await;

    assert_ne!(world.says("echo $PPID").await, keeper);

    // Only an unconfined command can do this.
    world.cx.bounds.confinement = Confinement::Off;
    let output = world.run("echo $$ > pids; sleep 0.2; kill -9 $PPID; sleep 300").await;
    assert!(output.failed && text(&output.content["error"]).contains("was killed"));
    let shell = world.pids(1).await.remove(0);
    eventually("its shell is gone", || !is_running(&shell)).await;
    assert_eq!(world.says("echo again").await, "again");
}
