//! Starting, isolating, losing and ending the browser, and using one that runs already.

use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use rustix::process::{Pid, Signal, kill_process};
use serde_json::json;
use talaria_testkit::{call, eventually};

use super::*;
use crate::world::has;

/// `/in` and `/out` set and clear a cookie and local storage, and every page shows both.
fn accounts() -> StandIn {
    StandIn::with(|request| {
        let (cookie, script) = match request.path.as_str() {
            "/in" => ("user=alice; HttpOnly", "localStorage.token = '令牌</' + 'script>'"),
            "/out" => ("user=; Max-Age=0", "localStorage.clear()"),
            _ => ("other=; Max-Age=0", ""),
        };
        let sent = request.headers.get("cookie").map_or("no cookie", String::as_str);
        html(format!("<p>{sent}<script>{script}; document.write(', ', localStorage.token?.slice(0, 4) ?? 'no token')</script>"))
            .header("set-cookie", cookie)
    })
}

/// The id and command line of each browser that was started for this home.
fn browsers(home: &Path) -> Vec<(i32, String)> {
    let all = Command::new("ps").args(["-Aww", "-o", "pid=,args="]).output().unwrap().stdout;
    let profile = format!("--user-data-dir={}/browser/", home.display());
    let is_it =
        |line: &&str| line.contains(&profile) && !line.contains("--type=") && !line.contains("/bin/sh");
    let parts =
        |line: &str| line.trim().split_once(' ').map(|(id, rest)| (id.parse().unwrap(), rest.to_owned()));
    String::from_utf8_lossy(&all).lines().filter(is_it).filter_map(parts).collect()
}

/// Does something to the world, and then makes the move.
fn after(first: impl FnOnce() + Send + 'static, then: Move) -> Move {
    Box::new(move |results| {
        first();
        then(results)
    })
}

#[test]
fn logins_are_a_sessions_own_unless_they_are_kept() {
    let (site, browsing) = (accounts(), Browsing::new("keep_logins: true", PRIVATE));
    let (request, at) = (format!("Use {}", site.origin), |path: &str| open(format!("{}{path}", site.origin)));
    browsing.run(&request, &[], vec![at("/in")]);
    assert_eq!(browsing.world.mode_of("browser/logins.json"), 0o600);

    let file = browsing.world.home.join("browser/logins.json");
    let peek: Move = Box::new(move |_| call("read_file", json!({ "path": file })));
    let results = browsing.run(&request, &[], vec![at("/"), at("/out"), peek]);
    shows(&results[0], &["user=alice, 令牌</"]);
    has(&results[2]["error"], &["own secrets"]);
    assert_eq!(browsing.world.read_home("browser/logins.json"), "{}");

    // A subagent is another session of the same process.
    browsing.configure("max_sessions: 1", PRIVATE);
    let delegate: Move = Box::new(|_| call("delegate_task", json!({ "goal": "Look" })));
    let seen = Arc::new(Mutex::new(Value::Null));
    let noted = seen.clone();
    let report: Move = Box::new(move |results| {
        *noted.lock().unwrap() = results[0].clone();
        talaria_testkit::say("Looked.")
    });
    let moves = [at("/in"), delegate, at("/"), report, tool("snapshot", json!({})), at("/")];
    browsing.moves.lock().unwrap().extend(moves);
    browsing.world.run(&["chat", "-q", &request]).ok();
    shows(&seen.lock().unwrap(), &["no cookie, no token"]);
    let results = browsing.world.results();
    has(&results[2]["error"], &["to make room"]);
    shows(&results[3], &["user=alice"]);
}

#[test]
fn a_browser_that_crashed_is_started_again_with_its_logins() {
    let (site, browsing) = (accounts(), Browsing::new("", PRIVATE));
    let home = browsing.world.home.clone();
    let kill = move || {
        let [(id, command)] = &browsers(&home)[..] else { panic!("{:?}", browsers(&home)) };
        assert!(!command.contains("--remote-debugging-port"));
        assert_eq!(command.contains("--no-sandbox"), rustix::process::geteuid().is_root());
        kill_process(Pid::from_raw(*id).unwrap(), Signal::KILL).unwrap();
        eventually("it has gone", || browsers(&home).is_empty());
    };
    let crash = tool("cdp", json!({ "method": "Page.crash" }));
    let moves = vec![
        open(format!("{}/in", site.origin)),
        after(kill, tool("snapshot", json!({}))),
        open(&site.origin),
        crash,
        open(&site.origin),
    ];
    let exactly = format!(
        "call:browser_cdp Page.crash {{}} on {}/ @ {}",
        site.origin,
        browsing.world.workspace.display()
    );
    let flags = ["--allow", "tool:browser_cdp", "--allow", &exactly];
    let results = browsing.run(&format!("Use {}", site.origin), &flags, moves);
    has(&results[1]["error"], &["browser crashed", "browser_navigate"]);
    has(&results[3]["error"], &["tab crashed"]);
    [2, 4].iter().for_each(|at| shows(&results[*at], &["user=alice, 令牌"]));
}

#[test]
fn the_browser_ends_when_it_is_idle_and_when_talaria_is_killed() {
    let (site, browsing) = (accounts(), Browsing::new("inactivity_timeout: 1", PRIVATE));
    let home = browsing.world.home.clone();
    let idle = move || eventually("the idle browser has ended", || browsers(&home).is_empty());
    let moves =
        vec![open(format!("{}/in", site.origin)), after(idle, tool("back", json!({}))), open(&site.origin)];
    let results = browsing.run(&format!("Use {}", site.origin), &[], moves);
    has(&results[1]["error"], &["without use", "/in"]);
    shows(&results[2], &["user=alice"]);

    let (browsing, (reached, waiting)) = (Browsing::new("", PRIVATE), std::sync::mpsc::channel());
    let stall: Move = Box::new(move |_| {
        reached.send(()).unwrap();
        talaria_testkit::unfinished(&[]).then_stall()
    });
    browsing.moves.lock().unwrap().extend([open(&site.origin), stall]);
    let (mut talaria, home) = (browsing.world.spawn(&["-z", "Look"]), &browsing.world.home);
    waiting.recv_timeout(std::time::Duration::from_secs(240)).unwrap();
    assert_eq!(browsers(home).len(), 1);
    talaria.kill().unwrap();
    talaria.wait().unwrap();
    eventually("the browser and its profile have gone", || {
        browsers(home).is_empty() && home.join("browser").read_dir().unwrap().next().is_none()
    });
}

/// A Chromium with a debugging port, which ends with its input.
struct Running(Child, tempfile::TempDir);

impl Running {
    fn start() -> (Self, String) {
        let folder = tempfile::tempdir().unwrap();
        let program = talaria_browser::find_program(None, &std::env::var_os("PATH").unwrap());
        let flags = "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking \
                     --disable-component-update --disable-sync --remote-debugging-port=0 --no-startup-window \
                     --password-store=basic --disable-dev-shm-usage --no-proxy-server";
        let mut command = Command::new("/bin/sh");
        command.args(["-c", r#""$@" </dev/null & read -r _; kill $!; wait"#, "sh"]);
        command
            .arg(program.expect("Chromium is missing; run scripts/counterparts"))
            .args(flags.split_whitespace());
        command.arg("--host-resolver-rules=MAP * ~NOTFOUND , EXCLUDE 127.0.0.1");
        command.arg(format!("--user-data-dir={}", folder.path().display())).env("HOME", folder.path());
        command.args(rustix::process::geteuid().is_root().then_some("--no-sandbox"));
        let running = Self(command.stdin(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap(), folder);
        let file: PathBuf = running.1.path().join("DevToolsActivePort");
        let port = || Some(std::fs::read_to_string(&file).ok()?.split_once('\n')?.0.to_owned());
        eventually("Chromium listens", || port().is_some());
        let url = format!("http://127.0.0.1:{}", port().unwrap());
        (running, url)
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        drop(self.0.wait());
    }
}

#[test]
fn a_running_browser_is_used_under_the_same_rules_and_left_running() {
    let ((_running, url), other) = (Running::start(), site(|_| String::new()));
    let body =
        format!("<img src={}/image><button onclick=\"this.textContent = 'Done'\">Go</button>", other.origin);
    let page = site(move |_| body.clone());
    for remote in [false, true] {
        let browsing = Browsing::new(&format!("cdp_url: '{url}', cdp_remote: {remote}"), "");
        let flags = ["--allow", &format!("host:{}", page.origin.trim_start_matches("http://"))];
        let moves = vec![open(&page.origin), click("Go"), tool("download", json!({ "id": 1 }))];
        let results = browsing.run("Look", &flags, moves);
        has(json!(results), &["security.allow_private_urls"]);
        shows(&results[1], &["Done"]);
        has(&results[2]["error"], &[if remote { "another machine" } else { "no such download" }]);
    }
    assert_eq!(other.paths(), [""; 0]);
}

#[test]
fn without_a_browser_no_tool_is_offered_and_doctor_says_how_to_get_one() {
    let world = World::with(Server::with(|_| talaria_testkit::say("Hello.")));
    let doctor = |path: &str| world.run_with(&[("PATH", path)], &["doctor"]).stdout;
    let (usual, empty) = (std::env::var("PATH").unwrap(), world.workspace.display().to_string());
    has(doctor(&empty), &["browser: there is no Chromium", "apt-get install chromium"]);
    world.run_with(&[("PATH", &empty)], &["-z", "Hi"]).ok();
    assert!(!world.model.last_request().body.contains("browser_navigate"));
    has(doctor(&usual), &["browser: ", "opens a page"]);

    let (_socket, dead) = crate::stand_in::closed_port();
    for (setting, words) in [
        ("executable_path: nowhere".to_owned(), "which is no program"),
        ("executable_path: ls".to_owned(), "ended as it started"),
        ("cdp_url: 'ftp://127.0.0.1'".to_owned(), "must be like"),
        (format!("cdp_url: '{dead}'"), "cannot reach the browser"),
    ] {
        world.configure(&format!("browser: {{{setting}}}\n"));
        has(doctor(&usual), &["FAILED   browser", words]);
    }
}
