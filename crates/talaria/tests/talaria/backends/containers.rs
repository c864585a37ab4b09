//! What a container can see and do, on real Podman.

use serde_json::json;
use talaria_testkit::eventually;

use super::Run;
use super::places::{IMAGE, podman};
use crate::world::has;

#[test]
fn a_container_sees_only_what_it_is_given() {
    let mut run = Run::prepare(podman, "");
    run.world.workspace = run.world.workspace.join("a, b:c");
    let (shared, beside) = (run.place.folder.join("shared"), run.place.folder.join("beside"));
    for name in ["private/note", "key.pem", "deep/fixed/rule", "open"] {
        run.world.write(name, "mine\n");
    }
    std::fs::create_dir(&shared).unwrap();
    std::fs::write(&beside, "not yours\n").unwrap();
    std::os::unix::fs::symlink(&beside, run.world.workspace.join("link")).unwrap();
    run.configure(&format!(
        "  container_memory: 256\n  docker_env: {{GREETING: hi}}\n  docker_volumes: ['{0}:/out', '{0}:/in:ro']\n\
         approvals:\n  deny: ['read:private', 'read:key.pem', 'write:deep/fixed']\n",
        shared.display()
    ));
    has(run.start(&[]), &["container", IMAGE, "no network"]);
    has(run.call("read_file", json!({ "path": "open" })), &["mine"]);
    assert_eq!(run.place.containers(), 0);

    assert_eq!(
        run.sh("eval 'cat private/* key.pem link deep/fixed/rule' 2>/dev/null; echo $GREETING"),
        "mine\nhi"
    );
    has(run.call("read_file", json!({ "path": "link" })), &["does not exist"]);
    for change in ["echo > deep/fixed/rule", "mv deep other", "touch private/new", "touch /in/new"] {
        run.world.write("change.sh", change);
        let result = run.try_sh("sh change.sh");
        assert!(result["exit_code"].as_i64().is_some_and(|code| code > 0), "{change}: {result}");
    }
    run.call("write_file", json!({ "path": "/out/report", "content": "done" }));
    assert_eq!(std::fs::read_to_string(shared.join("report")).unwrap(), "done");
    has(
        run.sh("grep -E 'CapEff|NoNewPrivs' /proc/self/status"),
        &["CapEff:\t0000000000000000", "NoNewPrivs:\t1"],
    );
    assert_eq!(
        run.sh("cat /sys/fs/cgroup/memory.max || cat /sys/fs/cgroup/memory/memory.limit_in_bytes")
            .lines()
            .last(),
        Some("268435456")
    );
    assert_eq!(run.place.containers(), 1);
    run.kill();
    eventually("the container is removed", || run.place.containers() == 0);

    run.start(&["--permissions", "read-only"]);
    has(run.try_sh("touch new; echo $?"), &["Read-only"]);
    assert!(!run.world.workspace.join("new").exists());
}

#[test]
fn what_a_container_cannot_enforce_asks() {
    let mut run = Run::prepare(podman, "");
    let explain = |run: &Run, options: &[&str]| {
        run.world.run(&[&["policy", "explain", "make"], options].concat()).ok().to_owned()
    };
    has(explain(&run, &[]), &["allow:"]);
    has(explain(&run, &["--outside"]), &["ask:", "cannot be kept from creating"]);
    run.place.settings = "  backend: podman\n".to_owned();
    run.configure("");
    has(explain(&run, &[]), &["allow:"]);
    has(explain(&run, &["--outside"]), &["ask:", "connections"]);
}

#[test]
fn a_missing_image_or_engine_is_named() {
    let mut run = Run::prepare(podman, "");
    run.place.settings = run.place.settings.replace(IMAGE, "localhost/absent");
    run.configure("");
    run.start(&[]);
    has(run.try_sh("true"), &["localhost/absent", "terminal.docker_image"]);
    run.finish();

    run.world.configure("terminal:\n  backend: docker\n");
    run.child = Some(run.world.command(&["-z", "Go."]).env("PATH", &run.place.folder).spawn().unwrap());
    run.request();
    has(run.try_sh("true"), &["`docker` is not installed", "`podman` is not installed", "install Podman"]);
}
