//! Work on files.

use serde_json::json;
use talaria_testkit::{call, say};

use super::{all_went_well, check, pages, sh, write};
use crate::world::{World, has};

#[test]
fn a_script_over_many_files() {
    let code = "from talaria_tools import write_file, terminal\n\
                for n in range(3): write_file(f'{n}.txt', str(n))\nprint(terminal('cat *.txt')['output'])";
    check(&[call("execute_code", json!({ "code": code }))], "012");
}

#[test]
fn edit_a_file() {
    let patch = json!({ "mode": "replace", "path": "a/b.txt", "old_string": "one", "new_string": "二" });
    check(
        &[write("a/b.txt", "one"), call("patch", patch), call("read_file", json!({ "path": "a/b.txt" }))],
        "二",
    );
}

#[test]
fn search_and_read_outside_the_workspace() {
    check(
        &[
            write("a.txt", "needle"),
            call("search_files", json!({ "pattern": "needle" })),
            sh("grep -c root /etc/passwd; ls /usr"),
        ],
        "bin",
    );
}

#[test]
fn tidy_up_with_the_shell() {
    check(
        &[sh(
            "mkdir -p a/b && echo x > a/b/1 && cp -r a c && mv c d && rm a/b/1 && rmdir a/b && chmod +x d/b/1 && find d",
        )],
        "d/b/1",
    );
}

#[test]
fn use_temporary_and_cache_folders() {
    check(
        &[sh(
            "f=$(mktemp) && echo kept > $f && mkdir -p ~/.cache/tool && mv $f ~/.cache/tool/x && cat ~/.cache/tool/x",
        )],
        "kept",
    );
}

#[test]
fn pack_and_unpack_an_archive() {
    check(
        &[
            write("src/报告.txt", "内容"),
            sh("tar czf a.tgz src && mkdir out && tar xzf a.tgz -C out && cat out/src/*"),
        ],
        "内容",
    );
}

#[test]
fn page_through_long_output() {
    let world = World::with(talaria_testkit::Server::with(|request| match &request.results()[..] {
        [] => sh("seq 100000"),
        [first] => {
            let text = first.to_string();
            let path = text.split(['"', ' ']).find(|word| word.contains("/outputs/")).unwrap();
            call(
                "read_file",
                json!({ "path": path.trim_end_matches([';', ',', '.']), "offset": 54321, "limit": 1 }),
            )
        }
        _ => say("Done."),
    }));
    all_went_well(&world, "Count", "54321|54321");
}

#[test]
fn work_in_the_users_home() {
    let mut world =
        World::new([write("Documents/plan.md", "x"), sh("cp Documents/plan.md new.md && ls"), say("Done.")]);
    world.workspace = world.home.with_file_name("user");
    world.write(".ssh/id_ed25519", "key");
    all_went_well(&world, "Copy the plan", "new.md");
}

#[test]
fn use_a_folder_and_a_local_service_that_rules_allow() {
    let service = pages();
    let world = World::new([
        sh(&format!("curl -sS --noproxy '*' {}/a | tee ~/notes/a.html", service.origin)),
        say("Done."),
    ]);
    world.configure(&format!(
        "approvals: {{allow: ['write:~/notes', 'host:localhost:{}']}}\n",
        service.origin.rsplit(':').next().unwrap()
    ));
    all_went_well(&world, "Save it", "页面 /a");
    has(world.read("../user/notes/a.html"), &["页面 /a"]);
}
