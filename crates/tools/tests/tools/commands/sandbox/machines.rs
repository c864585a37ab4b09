//! Runs these tests again as another user, and on systems that allow less.

use std::os::unix::process::CommandExt;

use rustix::process::{DumpableBehavior, Gid, Uid};
use seccompiler::{BpfProgram, SeccompAction, SeccompFilter};
use serde_json::json;
use talaria_protocol::{Access, Confinement, Effect, Right};

use super::World;

const LACKS: &str = "TALARIA_TEST_MACHINE_LACKS";
const NOBODY: u32 = 65534;

pub fn lacks(what: &str) -> bool {
    std::env::var(LACKS).is_ok_and(|lacking| lacking.contains(what))
}

/// Takes from this process, and so from all that it starts, what the variable names.
pub fn become_if_asked() {
    if lacks("root") && rustix::process::geteuid().is_root() {
        rustix::thread::set_thread_groups(&[]).expect("no groups");
        rustix::thread::set_thread_gid(Gid::from_raw(NOBODY)).expect("another group");
        rustix::thread::set_thread_uid(Uid::from_raw(NOBODY)).expect("another user");
        rustix::process::set_dumpable_behavior(DumpableBehavior::Dumpable).expect("a process like any other");
    }
    let calls = [
        ("namespaces", libc::SYS_unshare),
        ("landlock", libc::SYS_landlock_create_ruleset),
        ("broker", libc::SYS_pidfd_getfd),
    ];
    for (_, call) in calls.into_iter().filter(|(what, _)| lacks(what)) {
        let (refusal, machine) =
            (SeccompAction::Errno(libc::ENOSYS as u32), std::env::consts::ARCH.try_into());
        let filter = SeccompFilter::new(
            [(call, Vec::new())].into(),
            SeccompAction::Allow,
            refusal,
            machine.expect("a known processor"),
        );
        seccompiler::apply_filter(&BpfProgram::try_from(filter.expect("a filter")).expect("a program"))
            .expect("seccomp");
    }
}

fn run_again(lacking: &str, tests: &[&str]) {
    let output = std::process::Command::new(crate::commands::own_program())
        .arg0("tools")
        .args(tests.iter().map(|test| format!("commands::{test}")))
        .args(["--skip", "again::", "--skip", "toolchains"])
        .env_clear()
        .envs([(LACKS, lacking), ("PATH", "/usr/local/bin:/usr/bin:/bin")])
        .current_dir("/")
        .output()
        .expect("the test binary runs");
    let report = String::from_utf8_lossy(&output.stdout);
    assert!(
        output.status.success() && !report.contains(" 0 passed"),
        "{report}{}",
        String::from_utf8_lossy(&output.stderr)
    );
}

mod again {
    use super::run_again;

    #[test]
    fn as_an_ordinary_user() {
        run_again("root", &["sandbox::", "lifetime::k3"]);
    }

    #[test]
    fn without_namespaces() {
        run_again("root namespaces", &["sandbox::", "lifetime::k3"]);
    }

    #[test]
    fn without_landlock() {
        run_again("root landlock", &["sandbox::machines"]);
        run_again("root landlock namespaces", &["sandbox::machines"]);
    }

    #[test]
    fn without_the_broker() {
        run_again("root broker", &["sandbox::machines"]);
    }
}

fn gap(world: &World) -> Option<String> {
    world.prepare("terminal", json!({ "command": "true" })).expect("a call").effects().into_iter().find_map(
        |effect| match effect {
            Effect::Need { right: Right::Unconfined, reason } => Some(reason),
            _ => None,
        },
    )
}

#[tokio::test]
async fn a_gap_is_named_and_stops_a_strict_command_and_the_rest_still_holds() {
    let mut world = World::new();
    world.put("work/rules", "mine");
    world.put("keys/key", "marker");
    world.bound(&[("work", Access::Write), ("keys", Access::Hidden)]);
    assert_eq!(gap(&world).is_some(), lacks("landlock") || lacks("broker"));

    world.bound(&[("work", Access::Write), ("keys", Access::Hidden), ("work/rules", Access::Read)]);
    let causes = [("landlock", "no usable Landlock"), ("broker", "any host"), ("namespaces", "work/rules")];
    let Some((_, words)) = causes.into_iter().find(|(what, _)| lacks(what)) else {
        return assert_eq!(gap(&world), None);
    };
    assert!(gap(&world).is_some_and(|gap| gap.contains(words)), "{:?}", gap(&world));
    let refusal = world.try_call("terminal", json!({ "command": "touch ran" })).await.unwrap_err();
    assert!(refusal.message.contains(words) && !world.root.join("ran").exists());

    world.cx.bounds.confinement = Confinement::BestEffort;
    world.succeeds("touch ran; sleep 60 & kill $!").await;
    world.fails(&format!("kill -CONT {}", std::process::id())).await;
    if !(lacks("landlock") && lacks("namespaces")) {
        world.fails("cat ~/keys/key").await;
        world.fails("touch ~/outside").await;
    }
}
