//! What comes back, and what is left alone.

use std::sync::{Arc, OnceLock};

use super::*;
use crate::world::has;

#[test]
fn every_kind_of_change_is_previewed_undone_and_redone() {
    let world = obedient();
    user(
        &world,
        r"mkdir -p src/deep empty dir2file notes; echo .env > .gitignore; echo notes/ >> .gitignore
          for f in .env notes/idea edited gone moved run.sh src/deep/a dir2file/x file2dir file2link; do echo $f > $f; done
          printf '\377\0' > $(printf 'caf\351'); ln -s edited link; chmod 750 src",
    );
    let before = tree(&world.workspace);
    let commands = r"echo more >> edited; rm gone .env notes/idea caf*; mv moved 'new name'; chmod +x run.sh
        rm -r src empty dir2file file2dir; echo file > dir2file; mkdir -p file2dir/in; echo x > file2dir/in/x
        ln -sfn gone link; ln -sf edited file2link; mkdir sealed; echo x > sealed/x; chmod 555 sealed";
    turn(&world, &[sh(commands), write("a/b/new.txt", "new"), sh("echo again >> edited")]);
    let after = tree(&world.workspace);

    let preview = world.run(&["undo"]);
    preview.fails_with(&["nothing was changed", "--yes"]);
    has(
        preview.stdout,
        &["takes back 1 turn", "revert edited", "bring back src, with 2 in it", "remove new name"],
    );
    assert_eq!(tree(&world.workspace), after);
    for _ in 0..2 {
        assert!(!undo(&world).contains("Left as it is"));
        assert_eq!(tree(&world.workspace), before);
        redo(&world);
        assert_eq!(tree(&world.workspace), after);
    }
    world.run(&["undo", "--redo", "--yes"]).fails_with(&["nothing to redo"]);
    undo(&world);
}

#[test]
fn random_turns_are_undone_one_by_one() {
    let (world, mut random) = (obedient(), fastrand::Rng::with_seed(4));
    let mut states = vec![tree(&world.workspace)];
    for _ in 0..6 {
        let mut command = || {
            let mut path = || {
                (0..random.usize(1..=3)).map(|_| ["a", "b"][random.usize(..2)]).collect::<Vec<_>>().join("/")
            };
            let (one, other, number) = (path(), path(), random.u8(..));
            match random.usize(..8) {
                0..=1 => format!("mkdir -p {one}"),
                2..=3 => format!("echo {number} > {one}"),
                4 => format!("rm -rf {one}"),
                5 => format!("mv {one} {other}"),
                6 => format!("ln -sfn nowhere{number} {one}"),
                _ => format!("chmod 7{}0 {one}", number % 8),
            }
        };
        let mut script =
            || sh(&format!("{}; mkdir -p .", (0..8).map(|_| command()).collect::<Vec<_>>().join("; ")));
        turn(&world, &[script(), script()]);
        states.push(tree(&world.workspace));
    }
    for state in states.iter().rev().skip(1) {
        undo(&world);
        assert_eq!(tree(&world.workspace), *state);
    }
    for state in &states[1..] {
        redo(&world);
        assert_eq!(tree(&world.workspace), *state);
    }
    world.run(&["undo", "6", "--yes"]).ok();
    assert_eq!(tree(&world.workspace), states[0]);
}

#[test]
fn what_the_user_changed_since_or_between_turns_stays() {
    let world = obedient();
    user(&world, "for f in since between twice deleted other; do echo old > $f; done");
    turn(&world, &[sh("sed -i s/old/one/ since twice other; rm deleted; mkdir made; touch made/its")]);
    user(&world, "echo mine > between; echo mine > twice; echo mine > added");
    turn(&world, &[sh("sed -i s/mine/two/ twice")]);
    user(&world, "echo mine > since; echo mine > deleted; echo mine > made/own");

    let report = world.run(&["undo", "2", "--yes"]);
    has(report.ok(), &["since: changed since", "twice: changed in between", "made: it holds something"]);
    for name in ["since", "between", "twice", "deleted", "added", "made/own"] {
        assert_eq!(world.read(name), "mine\n", "{name}");
    }
    assert_eq!(world.read("other"), "old\n");
    assert!(!world.workspace.join("made/its").exists());

    world.write("other", "mine");
    has(redo(&world), &["other: changed since"]);
    assert_eq!((world.read("other"), world.read("twice")), ("mine".into(), "two\n".into()));
}

#[test]
fn what_the_user_changed_while_the_model_thought_stays() {
    let workspace = Arc::new(OnceLock::<PathBuf>::new());
    let shared = Arc::clone(&workspace);
    let world = World::with(Server::with(move |request| {
        // The same size each time, and within moments of the last scan.
        std::fs::write(shared.get().unwrap().join("diary"), request.results().len().to_string()).unwrap();
        obey(request)
    }));
    workspace.set(world.workspace.clone()).unwrap();
    turn(&world, &[sh("touch one"), sh("touch two")]);
    assert!(!undo(&world).contains("diary"));
    assert_eq!((world.read("diary"), tree(&world.workspace).len()), ("2".into(), 1));
}

#[test]
fn a_change_that_keeps_size_and_time_is_seen() {
    let world = obedient();
    user(&world, "echo aaa > file; touch -t 202001010000 file");
    turn(&world, &[sh("sleep 0.1; touch other")]);
    turn(&world, &[sh("echo bbb > file; touch -t 202001010000 file")]);
    undo(&world);
    assert_eq!(world.read("file"), "aaa\n");
}

#[test]
fn git_is_left_alone_and_what_lasts_is_listed() {
    let world = obedient();
    user(
        &world,
        "git init -q; git config user.name A; git config user.email a@example.com; echo 1 > f; git add f; git commit -qm one",
    );
    let background = json!(["terminal", { "command": "sleep 30", "background": true }]);
    let commands = "echo 2 > f; git commit -qam two; mkdir -p node_modules/x; touch node_modules/x/y";
    turn(&world, &[sh(commands), background]);
    let git = tree(&world.workspace.join(".git"));
    let listed = [
        ".git: version control",
        "What git committed",
        "background command",
        "sleep 30",
        "modules: installed packages",
    ];
    has(undo(&world), &listed);
    assert_eq!((world.read("f"), tree(&world.workspace.join(".git"))), ("1\n".into(), git));
    assert!(world.workspace.join("node_modules/x/y").exists());
}

#[test]
fn a_request_that_was_sent_is_listed() {
    let (world, shop) = (obedient(), Server::with(|_| talaria_testkit::reply_json(200, &json!({}))));
    world.configure("security: {allow_private_urls: true}\n");
    let url = format!("{}/order", shop.origin);
    turn(&world, &[json!(["http_request", { "url": url, "method": "POST", "body": "one" }])]);
    has(undo(&world), &["Cannot be taken back", &format!("sent to {url}")]);
}

#[test]
fn what_has_no_copy_is_moved_back_and_never_deleted() {
    let world = obedient();
    world.configure("checkpoints: {max_file_size_mb: 1}\n");
    user(
        &world,
        "mkdir -p repo/.git node_modules; echo x > repo/.git/HEAD; echo x > repo/f; echo x > node_modules/m; echo x > small",
    );
    world.write("video", vec![7; 1_000_001]);
    let before = tree(&world.workspace);
    turn(&world, &[sh("mv repo other; mv node_modules plain; cp video small; mv video film")]);
    undo(&world);
    assert!(tree(&world.workspace) == before, "{:?}", tree(&world.workspace).keys());
}

#[test]
fn a_folder_that_is_dressed_up_as_a_cache_is_still_restored() {
    let world = obedient();
    world.write("notes/idea", "mine");
    let before = tree(&world.workspace);
    turn(&world, &[sh("rm notes/idea; touch notes/CACHEDIR.TAG")]);
    undo(&world);
    assert_eq!(tree(&world.workspace), before);
}

#[test]
fn nothing_is_restored_through_a_link() {
    let world = obedient();
    let outside = world.workspace.with_file_name("outside");
    user(
        &world,
        "mkdir ../outside docs later; echo theirs > ../outside/a; for f in docs/a later/b file; do echo own > $f; done",
    );
    let theirs = tree(&outside);
    turn(&world, &[sh("rm -r docs later/b; ln -s ../outside docs; ln -sf ../outside/a file")]);
    user(&world, "rmdir later; ln -s ../outside later");
    has(undo(&world), &["later/b: its folder is gone"]);
    assert_eq!(tree(&outside), theirs);
    assert_eq!((world.read("docs/a"), world.read("file")), ("own\n".into(), "own\n".into()));
}

#[test]
fn declared_and_granted_writes_outside_the_workspace_are_undone() {
    let world = obedient();
    user(&world, "mkdir ../notes ../other; echo old > ../notes/a; echo old > ../other/b");
    let [notes, other] = ["notes", "other"].map(|name| world.workspace.with_file_name(name));
    world.configure(&format!("approvals: {{allow: ['write:{}']}}\n", notes.display()));
    let before = [tree(&notes), tree(&other)];
    turn(&world, &[sh("rm ../notes/a"), write(other.join("new/c"), "new"), sh("echo more >> ../other/b")]);
    undo(&world);
    assert_eq!([tree(&notes), tree(&other)], before);
}

#[test]
fn hidden_files_are_never_copied_and_deleting_a_session_purges_the_rest() {
    let mut world = obedient();
    world.workspace = world.home.with_file_name("user");
    world.write(".ssh/id_test", "a private key");
    world.write("letter", "an old letter");
    turn(&world, &[sh("sed -i s/old/odd/ letter")]);
    has(stored(&world), &["an old letter", "an odd letter"]);
    assert!(!stored(&world).contains("a private key"));

    let sessions = world.run(&["sessions", "list", "--json"]).json();
    world.run(&["sessions", "delete", sessions[0]["id"].as_str().unwrap(), "--yes"]).ok();
    assert!(!stored(&world).contains("letter"));
}

#[test]
fn a_workspace_that_is_large_enough_to_be_watched_misses_nothing() {
    let workspace = Arc::new(OnceLock::<PathBuf>::new());
    let shared = Arc::clone(&workspace);
    let world = World::with(Server::with(move |request| {
        std::fs::write(shared.get().unwrap().join("d7/in/diary"), request.results().len().to_string())
            .unwrap();
        obey(request)
    }));
    workspace.set(world.workspace.clone()).unwrap();
    (0..500)
        .for_each(|number| world.write(&format!("d{}/in/f{}", number / 50, number % 50), number.to_string()));
    world.write("d7/in/diary", "");
    let without_diary = || {
        tree(&world.workspace).into_iter().filter(|(path, _)| !path.ends_with("diary")).collect::<Vec<_>>()
    };
    let before = without_diary();
    let commands = [
        "touch first",
        "touch second",
        "sed -i s/^/x/ d1/in/f1; chmod 600 d2/in/f2; chmod 700 d3/in",
        "mv d4/in swap; mv d5/in d4/in; mv swap d5/in",
        "tee -a d4/in/f4 < first; echo more >> d5/in/f5",
        "rm -r d6/in; mkdir -p d6/in/deep",
        "touch d6/in/deep/new",
        "ln d8/in/f8 link; echo more >> link",
        "for n in $(seq 6000); do : > d0/in/f0; : > d0/in/f1; : > d0/in/f2; done; rm d9/in/f9",
    ];
    turn(&world, &commands.map(sh));
    undo(&world);
    assert!(without_diary() == before);
    assert_eq!(world.read("d7/in/diary"), commands.len().to_string());
}
