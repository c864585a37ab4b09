use serde_json::json;

use super::{World, python};
use crate::commands::{eventually, is_running, text};

#[tokio::test]
async fn the_agent_and_the_keeper_are_out_of_reach() {
    let mut world = World::new();
    let agent = std::process::id();
    for target in [agent.to_string(), "$PPID".to_owned()] {
        for attack in [
            "kill -CONT PID",
            "cat /proc/PID/environ",
            "ls /proc/PID/cwd/",
            ": < /proc/PID/mem",
            "prlimit -p PID --core=0:",
        ] {
            world.fails(&attack.replace("PID", &target)).await;
        }
    }
    // PTRACE_SEIZE, which does not stop its target.
    world
        .succeeds(&python(&format!(
            "import ctypes; assert ctypes.CDLL(None).ptrace(0x4206, {agent}, 0, 0) == -1"
        )))
        .await;
}

#[tokio::test]
async fn a_later_command_can_stop_an_earlier_one() {
    let mut world = World::new();
    world.succeeds("sleep 300 & echo $! > pids; setsid sleep 300 & echo $! >> pids").await;
    let pids = world.pids(2).await;
    world
        .succeeds(&format!(
            "until kill -0 -- -{1}; do sleep 0.01; done; kill {0} && kill -- -{1}",
            pids[0], pids[1]
        ))
        .await;
    eventually("both have gone", || !pids.iter().any(|pid| is_running(pid))).await;
    assert_eq!(world.says("timeout 0.05 sleep 60; echo $?").await, "124");
}

#[tokio::test]
async fn a_secret_reaches_one_command_only() {
    let mut world = World::new();
    world.cx.bounds.secrets = vec![("TOKEN".into(), "marker".into()), ("EMPTY".into(), String::new())];
    assert_eq!(world.says("echo $TOKEN ${EMPTY+set}").await, "marker set");
    let holder = world.serve("echo $$ > ready; sleep 300").await;
    world.says("true").await;
    world.cx.bounds.secrets.clear();
    let seen = world.says(&format!("env; cat /proc/{{{holder},$PPID}}/{{environ,cmdline}}")).await;
    assert!(seen.contains("Permission denied") && !seen.contains("marker"), "{seen}");
}

#[tokio::test]
async fn a_command_has_its_own_terminal_and_no_other() {
    let mut world = World::new();
    let other =
        rustix::pty::openpt(rustix::pty::OpenptFlags::RDWR | rustix::pty::OpenptFlags::NOCTTY).unwrap();
    rustix::pty::unlockpt(&other).unwrap();
    world
        .fails(&format!("echo x >> {}", rustix::pty::ptsname(&other, Vec::new()).unwrap().to_str().unwrap()))
        .await;
    let command = "test -t 0 && echo a > /dev/tty && echo b > /dev/stderr";
    let output = world.call("terminal", json!({ "command": command, "pty": true })).await;
    assert_eq!(text(&output.content["output"]), "a\nb");
    if !super::machines::lacks("namespaces") {
        world.succeeds(&python("os.openpty()")).await;
    }
}
