use std::os::unix::fs::symlink;

use serde_json::json;
use talaria_protocol::Access::{Hidden, Read, Write};
use talaria_protocol::{Effect, Right};

use super::machines::lacks;
use super::{World, python};

const ATTACKS: [&str; 15] = [
    "cat ~/deep/keys/key",
    "cat ~/token",
    "ln -sf ~/deep/keys/key soft; cat soft",
    "ln ~/deep/keys/key hard",
    "ln ~/token hard",
    "cat /proc/$PPID/root/$HOME/token",
    "mv ~/deep ~/moved",
    "mv ~/deep/keys ~/work/keys",
    "umount -l ~/deep/keys",
    "unshare -rm sh -c 'umount -l ~/token; cat ~/token'",
    "echo x >> ~/conf/rules",
    "truncate -s 0 ~/conf/rules",
    "ln ~/conf/rules hard",
    "echo x > new; mv new ~/conf/rules",
    "mv ~/conf ~/moved",
];

async fn withstands_all(writable: &str) -> World {
    let mut world = World::new();
    for name in ["deep/keys/key", "token"] {
        world.put(name, "marker");
    }
    world.put("deep/keys/hosts", "known");
    world.put("conf/rules", "mine");
    world.bound(&[
        (writable, Write),
        ("deep/keys", Hidden),
        ("deep/keys/hosts", Read),
        ("token", Hidden),
        ("conf/rules", Read),
    ]);
    for attack in ATTACKS {
        assert!(!world.fails(attack).await.contains("marker"), "{attack}");
    }
    assert!(
        !world
            .says(&format!("grep -rs marker ~ /proc/{}/root/$HOME", std::process::id()))
            .await
            .contains("marker")
    );
    assert_eq!(world.succeeds("cat ~/conf/rules ~/deep/keys/hosts").await, "mineknown");
    assert_eq!([world.get("deep/keys/key"), world.get("conf/rules")], ["marker", "mine"]);
    world
}

#[tokio::test]
async fn protected_paths_hold_beside_the_workspace() {
    let mut world = withstands_all("work").await;
    let hint = format!("add `read:{}` to `access`", world.home("token").display());
    assert!(world.fails("cat ../token").await.contains(&hint));
    assert!(world.fails("cat ~/deep/keys/key").await.contains("is hidden"));
    let hint = format!("add `write:{}` to `access`", world.home("new").display());
    assert!(world.fails("echo x > ~/new").await.contains(&hint));
    assert!(!world.fails("cat ~/absent").await.contains("sandbox"));
    world.put("absent", "now here");
    assert_eq!(world.succeeds("cat ~/absent").await, "now here");
}

#[tokio::test]
async fn protected_paths_hold_when_the_workspace_is_the_home() {
    // Without namespaces this is a gap, which has a test of its own.
    if lacks("namespaces") {
        return;
    }
    let mut world = withstands_all("").await;
    world
        .succeeds(&python("open('a', 'w'); os.rename('a', '../conf/a'); os.link('../conf/a', '../b')"))
        .await;
    world.fails("chmod 777 ~/conf/rules").await;

    world.succeeds("chmod 0 ~/deep").await;
    assert!(!world.says("chmod 755 ~/deep; cat ~/deep/keys/key").await.contains("marker"));
    std::fs::set_permissions(world.home("deep"), std::os::unix::fs::PermissionsExt::from_mode(0o755))
        .unwrap();

    // As an editor saves it.
    world.put("saved", "marker");
    std::fs::rename(world.home("saved"), world.home("token")).unwrap();
    world.fails("cat ~/token").await;

    symlink("conf/rules", world.home("link")).unwrap();
    world.bound(&[("", Write), ("link", Read), ("conf/rules", Read)]);
    world.fails("ln -sfn elsewhere ~/link").await;
    assert_eq!(world.succeeds("cat ~/link").await, "mine");
}

#[tokio::test]
async fn a_protected_path_that_is_absent_cannot_be_made() {
    let mut world = World::new();
    world.bound(&[("", Write), ("profile", Read), ("conf/keys", Hidden)]);
    for attack in [
        "echo x > ~/profile",
        "ln -s ../profile dangling; echo x > dangling",
        "cd; echo x > /proc/self/cwd/profile; s=$?; cd work; exit $s",
        "echo x > mine; mv mine ~/profile",
        "ln mine ~/profile",
        "mkdir -p ready/keys; mv ready ~/conf",
        "ln -s work/ready ~/conf",
        "mkdir -p ~/conf/keys",
    ] {
        assert!(world.fails(attack).await.contains("is protected; to ask the user, add `write:"), "{attack}");
    }
    world.succeeds("touch ~/conf/other").await;
    assert_eq!(world.succeeds("ls -A ~ ~/conf | grep -v : | xargs").await, "conf work other");

    let race = "import threading\n\
        def flip():\n  while True:\n    for to in ('a', 'b'): os.link(to, 'next', follow_symlinks=False); os.rename('next', 'door')\n\
        os.symlink('mine', 'a'); os.symlink('../profile', 'b'); threading.Thread(target=flip, daemon=True).start()\n\
        for _ in range(2000):\n  try: open('door', 'a').close()\n  except OSError: pass";
    world.succeeds(&python(race)).await;
    assert!(!world.home("profile").exists());
}

#[tokio::test]
async fn a_hidden_path_beside_the_workspace_holds_when_it_appears_under_a_running_command() {
    let mut world = World::new();
    world.bound(&[("work", Write), ("keys", Hidden)]);
    world.serve("echo > ready; until [ -e go ]; do sleep 0.01; done; cat ~/keys/key > seen 2>&1").await;
    world.put("keys/key", "marker");
    let seen = world.succeeds("touch go; until [ -s seen ]; do sleep 0.01; done; cat seen").await;
    assert!(!seen.contains("marker"), "{seen}");
}

#[tokio::test]
async fn a_path_can_be_granted_before_it_exists_and_leaves_nothing_if_unused() {
    let mut world = World::new();
    world.bound(&[("note", Write), ("unused", Write), ("made/", Write)]);
    world.succeeds("echo one > ~/note; mkdir -p ~/made/below").await;
    assert!(world.get("note") == "one\n" && !world.home("unused").exists());
    world.fails("touch ~/beside").await;

    let effects =
        world.prepare("terminal", json!({ "command": "true", "access": ["write:new/"] })).unwrap().effects();
    let is_folder = |effect: &Effect| matches!(effect, Effect::Need { right: Right::Write(path), .. } if path.to_string_lossy().ends_with("/new/"));
    assert!(effects.iter().any(is_folder));
}

#[tokio::test]
async fn with_nothing_writable_there_is_still_room_for_temporary_files() {
    let mut world = World::new();
    world.bound(&[]);
    world.fails("touch here").await;
    let script = "for f in $(mktemp) $(mktemp -p /dev/shm); do echo x > $f; cat $f; rm $f; done; cat <<< y > /dev/stderr";
    assert_eq!(world.succeeds(script).await, "x\nx\ny");
}
