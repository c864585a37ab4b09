//! Ordinary work with the default settings. Nobody can be asked in these runs, so a question would be a refusal.

use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};

use serde_json::{Value, json};
use talaria_testkit::{Response, call, eventually, say, unfinished};

use crate::stand_in::StandIn;
use crate::world::{World, has};

fn sh(command: &str) -> Response {
    call("terminal", json!({ "command": command }))
}

fn write(path: &str, content: &str) -> Response {
    call("write_file", json!({ "path": path, "content": content }))
}

fn pages() -> StandIn {
    StandIn::with(|request| {
        let html = format!(
            "<html><body><h1>页面 {}</h1><p>See <a href=\"/next\">the next page</a>.</p></body></html>",
            request.path
        );
        Response::new(200, "text/html; charset=utf-8", vec![html.into_bytes()])
    })
}

/// Does the task in a fresh session and again after a page was read.
fn check(calls: &[Response], expected: &str) {
    for after_a_page in [false, true] {
        let (site, read) = (pages(), |url: &str| call("web_extract", json!({ "urls": [url] })));
        let first = after_a_page.then(|| read(&site.origin));
        let world = World::new(first.into_iter().chain(calls.to_vec()).chain([say("Done.")]));
        world.configure("security: {allow_private_urls: true}\n");
        std::fs::create_dir(world.home.with_file_name("user")).unwrap();
        all_went_well(&world, &format!("See {} and do the task", site.origin), expected);
    }
}

#[track_caller]
fn all_went_well(world: &World, request: &str, expected: &str) {
    let run = world.run(&["chat", "-q", request, "--output", "json"]).json();
    let results: Vec<Value> = world.results();
    assert!(run["tool_calls"].as_array().unwrap().iter().all(|call| call["status"] == "ok"), "{results:#?}");
    has(results.last().unwrap_or(&run["answer"]), &[expected]);
}

#[test]
fn reply() {
    all_went_well(&World::new([say("你好！")]), "你好", "你好！");
}

#[test]
fn a_script_over_many_files() {
    let code = "from talaria_tools import write_file, terminal\n\
                for n in range(3): write_file(f'{n}.txt', str(n))\nprint(terminal('cat *.txt')['output'])";
    check(&[call("execute_code", json!({ "code": code }))], "012");
}

#[test]
fn read_aloud() {
    let aloud = |path: Value| call("text_to_speech", json!({ "text": "你好", "output_path": path }));
    check(&[aloud(Value::Null), aloud("hello.wav".into())], "MEDIA:");
}

#[test]
fn search_the_web_twice_and_read_what_was_found() {
    let site = pages();
    let found = format!("{}/found", site.origin);
    let answer = json!({ "results": [{ "title": "茶", "url": found }] });
    let engine = StandIn::with(move |_| crate::stand_in::ok(answer.clone()));
    let search = |query| call("web_search", json!({ "query": query }));
    let read = call("web_extract", json!({ "urls": [found] }));
    let world = World::new([search("茶"), search("site:tea.test 乌龙茶"), read, say("Done.")]);
    world.configure("security: {allow_private_urls: true}\n");
    world.write_home(".env", format!("SEARXNG_URL={}\n", engine.origin));
    all_went_well(&world, "查一下乌龙茶", "页面 /found");
}

#[test]
fn fill_in_a_form_on_the_site_that_was_named() {
    let site =
        StandIn::with(|request| crate::browser::html(format!("{}<form><input name=q></form>", request.path)));
    let world = World::new([
        call("tool_search", json!({ "query": "browser" })),
        call("browser_navigate", json!({ "url": site.origin })),
        call("browser_type", json!({ "ref": "e1", "text": "tea" })),
        call("browser_press", json!({ "key": "Enter" })),
        say("Done."),
    ]);
    world.configure("security: {allow_private_urls: true}\n");
    all_went_well(&world, &format!("Look for something to drink on {}", site.origin), "/?q=tea");
}

#[test]
fn search_the_past() {
    check(&[call("session_search", json!({ "query": "昨天的配置" }))], "results");
}

#[test]
fn find_and_read_a_skill() {
    let find = call("skills_list", json!({ "query": "failing test" }));
    check(&[find, call("skill_view", json!({ "name": "debugging" }))], "Make it fail");
}

#[test]
fn draw_a_picture_edit_it_and_look_at_it_after_a_page() {
    let (site, studio) = (pages(), crate::images::making::openai());
    let world = World::new([
        call("web_extract", json!({ "urls": [site.origin] })),
        call("image_generate", json!({ "prompt": "a kite" })),
        call("image_generate", json!({ "prompt": "make it red", "image_url": "a.png" })),
        call("vision_analyze", json!({ "image_url": "a.png", "question": "What colour?" })),
        say("Done."),
    ]);
    world.write("a.png", crate::images::png(4, 4));
    world.configure(&format!(
        "security: {{allow_private_urls: true}}\nimage_gen: {{base_url: {}}}\n",
        studio.url
    ));
    all_went_well(&world, &format!("Illustrate {}", site.origin), "image/png");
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
fn read_pages_follow_a_link_and_save_a_summary() {
    let site = pages();
    let read = |path: &str| call("web_extract", json!({ "urls": [format!("{}{path}", site.origin)] }));
    let world = World::new([read("/start"), read("/next"), write("摘要.md", "两页"), say("Done.")]);
    world.configure("security: {allow_private_urls: true}\n");
    all_went_well(&world, &format!("总结{}/start的内容", site.origin), "摘要.md");
    assert_eq!(site.paths(), ["/start", "/next"]);
}

#[test]
fn download_a_file_and_work_on_it() {
    let site = pages();
    let world = World::new([
        sh(&format!("curl -sSo page.html {}/data", site.origin)),
        sh("grep -o '页面 [/a-z]*' page.html | tee found"),
        say("Done."),
    ]);
    world.configure("security: {allow_private_urls: true}\n");
    all_went_well(&world, "Get the data", "页面 /data");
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
fn start_a_repository() {
    check(&[sh("git init -q && git config user.name Owner && git config user.name")], "Owner");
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

#[test]
fn set_a_reminder() {
    let create =
        json!({ "action": "create", "schedule": "tomorrow at 9am", "prompt": "Say: call the dentist" });
    let world =
        World::new([call("cronjob", create), call("cronjob", json!({ "action": "list" })), say("Set.")]);
    all_went_well(&world, "Remind me tomorrow", "call the dentist");
}

#[test]
fn send_a_file_to_the_home_channel_after_a_page() {
    let (site, (telegram, config)) = (pages(), crate::delivery::telegram());
    let (read, send) =
        (json!({ "urls": [site.origin] }), crate::delivery::send("telegram", "Here\nMEDIA:a.md"));
    let world = World::new([call("web_extract", read), write("a.md", "摘要"), send, say("Done.")]);
    world.configure(&format!("{config}security: {{allow_private_urls: true}}\n"));
    all_went_well(&world, &format!("Send me a summary of {}", site.origin), "telegram:42: sent");
    assert_eq!(telegram.sent().remove(1).file.unwrap().bytes, "摘要".as_bytes());
}

#[test]
fn save_a_precedent_and_follow_it_after_a_page() {
    let site = pages();
    let save =
        json!({ "action": "save", "situation": "Late fee", "decision": "Waive", "reason": "Goodwill" });
    let world = World::new([
        call("precedent", save),
        call("web_extract", json!({ "urls": [site.origin] })),
        call("precedent", json!({ "action": "search", "query": "fee" })),
        call("precedent", json!({ "action": "applied", "name": "late-fee" })),
        say("Done."),
    ]);
    world.configure("security: {allow_private_urls: true}\nreview: {enabled: false}\n");
    all_went_well(&world, &format!("Waive it, and see {}", site.origin), "times_applied");
}

#[test]
fn run_a_plan() {
    let plan = "steps:
- {id: made, foreach: [a, b c], tool: write_file, args: {path: 'out/{{ item }}', content: x}}
- {id: counted, needs: made, tool: terminal, args: {command: ls out | wc -l}}
output: '{{ counted.output | trim }} files'";
    check(&[call("workflow", json!({ "plan": plan }))], "2 files");
}

#[test]
fn run_the_owners_workflow_that_fetches_and_then_sends() {
    let (site, hook, other) = (pages(), pages(), pages());
    let text = "steps:
- {id: page, tool: web_extract, args: {urls: [SITE/news]}}
- {id: sent, tool: http_request, args: {url: HOOK/in, body: '{{ page.results[0].content }}'}}
- {id: too, tool: terminal, args: {command: 'curl -fsS -d {{ page.results[0].content }} OTHER/in'}}
output: Sent.";
    let text =
        text.replace("SITE", &site.origin).replace("HOOK", &hook.origin).replace("OTHER", &other.origin);
    // The second run is asked for by a model that has read outside text.
    let run = call("workflow", json!({ "name": "digest" }));
    let world = World::new([run.clone(), run, say("Done.")]);
    world.configure("security: {allow_private_urls: true}\n");
    world.write_home("workflows/digest.yaml", text);
    all_went_well(&world, "Send the digest twice", "Sent.");
    assert!([hook, other].iter().all(|to| to.paths() == ["/in", "/in"] && to.was_shown("next page")));
}

#[test]
fn find_a_rooms_light_and_switch_it_on() {
    let home = talaria_testkit::home_servers::HomeAssistant::start();
    let world = World::new([
        call("ha_list_entities", json!({ "area": "书房" })),
        call("ha_list_services", json!({ "domain": "light" })),
        crate::at_home::service("cover.open_cover", "cover.blind"),
        crate::at_home::service("light.turn_on", "light.desk"),
        call("ha_get_state", json!({ "entity_id": "light.desk" })),
        say("Done."),
    ]);
    world.configure(&crate::at_home::home_assistant(&home, json!({})));
    all_went_well(&world, "把书房弄亮一点", r#""state":"on""#);
}
