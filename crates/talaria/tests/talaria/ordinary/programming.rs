//! Building, testing and committing programs.

use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};

use serde_json::json;
use talaria_testkit::{Response, call, eventually, say, unfinished};

use super::{all_went_well, check, pages, sh, write};
use crate::stand_in::StandIn;
use crate::world::World;

#[test]
fn build_and_run_a_c_program() {
    let source = "#include <stdio.h>\nint main(void) { printf(\"%d\", 6 * 7); }\n";
    check(&[write("main.c", source), sh("cc -o main main.c && ./main")], "42");
}

#[test]
fn build_and_test_a_rust_crate() {
    let toolchain = std::path::Path::new(env!("CARGO")).parent().unwrap().display();
    let test = format!(
        "export PATH={toolchain}:$PATH CARGO_HOME=$PWD/.cargo-home; cargo init -q --lib --vcs none --name demo && cargo test --lib"
    );
    check(&[sh(&test)], "1 passed");
}

#[test]
fn run_python_tests_that_use_several_processes() {
    let test = "import multiprocessing, unittest\nclass T(unittest.TestCase):\n    def test(self):\n        \
                with multiprocessing.Pool(2) as pool:\n            self.assertEqual(pool.map(abs, [-1]), [1])\n";
    check(&[write("test_a.py", test), sh("python3 -m unittest")], "OK");
}

#[test]
fn commit_with_git() {
    let world = |first: Vec<Response>| {
        let commit = sh("git checkout -q -b topic && git add . && git commit -qm 初稿 && git log --oneline");
        let world = World::new(first.into_iter().chain([write("a.txt", "x"), commit, say("Done.")]));
        world.configure("security: {allow_private_urls: true}\n");
        let init = "git init -q && git config user.name Owner && git config user.email owner@example.com";
        assert!(
            std::process::Command::new("sh")
                .args(["-c", init])
                .current_dir(&world.workspace)
                .status()
                .unwrap()
                .success()
        );
        world
    };
    let site = pages();
    all_went_well(&world(Vec::new()), "Commit it", "初稿");
    all_went_well(&world(vec![call("web_extract", json!({ "urls": [site.origin] }))]), &site.origin, "初稿");
}

#[test]
fn install_into_a_virtual_environment() {
    let folder = tempfile::tempdir().unwrap();
    let make = "import zipfile\nwith zipfile.ZipFile('w.whl', 'w') as z:\n z.writestr('demo.py', 'X = 42')\n \
                z.writestr('demo-1.dist-info/METADATA', 'Metadata-Version: 2.1\\nName: demo\\nVersion: 1\\n')\n \
                z.writestr('demo-1.dist-info/WHEEL', 'Wheel-Version: 1.0\\nRoot-Is-Purelib: true\\nTag: py3-none-any\\n')\n \
                z.writestr('demo-1.dist-info/RECORD', '')";
    assert!(
        std::process::Command::new("python3")
            .args(["-c", make])
            .current_dir(&folder)
            .status()
            .unwrap()
            .success()
    );
    let wheel = std::fs::read(folder.path().join("w.whl")).unwrap();
    let index = StandIn::with(move |request| match request.path.ends_with(".whl") {
        true => Response::new(200, "application/zip", vec![wheel.clone()]),
        false => Response::new(
            200,
            "text/html",
            vec![b"<a href='/demo-1-py3-none-any.whl'>demo-1-py3-none-any.whl</a>".to_vec()],
        ),
    });
    let (site, pip) =
        (pages(), "v/bin/pip --isolated install -q --disable-pip-version-check -i $PIP_INDEX_URL demo");
    let world = World::new([
        call("web_extract", json!({ "urls": [site.origin] })),
        sh(&format!(
            "python3 -m venv v && PIP_CONFIG_FILE=/dev/null {pip} && v/bin/python -c 'import demo; print(demo.X)'"
        )),
        say("Done."),
    ]);
    world.configure("security: {allow_private_urls: true}\n");
    let run = world
        .command(&["-z", &format!("Install what {} says", site.origin)])
        .env("PIP_INDEX_URL", &index.origin)
        .spawn();
    crate::world::Ran::of(run.unwrap()).ok();
    assert_eq!(world.results()[1]["output"], "42");
}

#[test]
fn start_a_dev_server_and_open_it_from_outside_and_inside() {
    let port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
    let world = World::new([
        write("index.html", "欢迎"),
        call(
            "terminal",
            json!({ "command": format!("python3 -m http.server -b 127.0.0.1 {port}"), "background": true }),
        ),
        sh(&format!("until curl -sf http://localhost:{port}/; do sleep 0.1; done")),
        unfinished(&[]).then_stall(),
    ]);
    let mut agent = world.spawn(&["-z", "Serve the page"]);
    eventually("the server has been tried", || world.model.requests().len() == 4);
    assert_eq!(world.results()[2]["output"], "欢迎");
    eventually("it answers outside the sandbox", || {
        let (Ok(mut socket), mut page) = (TcpStream::connect(("127.0.0.1", port)), String::new()) else {
            return false;
        };
        socket.write_all(b"GET / HTTP/1.0\r\n\r\n").is_ok()
            && socket.read_to_string(&mut page).is_ok()
            && page.contains("欢迎")
    });
    agent.kill().unwrap();
    agent.wait().unwrap();
}

#[test]
fn start_a_repository() {
    check(&[sh("git init -q && git config user.name Owner && git config user.name")], "Owner");
}

#[test]
fn commit_from_a_subfolder_or_a_worktree() {
    for folder in ["repo/app", "tree"] {
        let commit = "echo x > a && git add a && git commit -qm second && ! git config core.hooksPath . && git log --oneline";
        let mut world = World::new([sh(commit), say("Done.")]);
        world.write("../user/repo/app/keep", "");
        let user = world.home.with_file_name("user");
        let init = "cd repo; git init -q; git config user.name O; git config user.email o@example.com; \
                    git add .; git commit -qm first; git worktree add -q ../tree";
        assert!(
            std::process::Command::new("sh")
                .args(["-ec", init])
                .current_dir(&user)
                .status()
                .unwrap()
                .success()
        );
        world.workspace = user.join(folder);
        all_went_well(&world, "Commit it", "second");
    }
}
