//! `talaria-desktop` in a real window, by keyboard and mouse. `desktop/check` builds it.

mod screen;

use std::os::unix::fs::PermissionsExt;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use serde_json::json;
use talaria_testkit::{Response, Server, eventually, fail, reply_json};

use crate::dashboard::devices::{Served, code, devices, overspend};
use crate::delivery::Running;
use crate::gateway::obey;
use crate::stand_in::StandIn;
use crate::world::{World, has, is_running};
use screen::{App, Screen};

/// Its title says whether it found a way to call the app. Its left half leads away, and its right to the chooser.
const PAGE: &str = r#"<!doctype html><body style="margin: 0; display: flex; height: 100vh">
<a style="flex: 1" target="_blank" href="ELSEWHERE/new-tab"></a><a style="flex: 1" href="ELSEWHERE/same-tab"></a>
<a style="flex: 1" href="/desktop/choose"></a>
<script>
let channel = "a channel";
try { window.webkit.messageHandlers.ipc.postMessage('{"wish": "cancel"}') } catch { channel = "no channel" }
onload = () => requestAnimationFrame(() => document.title = `Served, with ${channel}`);
</script>"#;

fn chat(app: &App, model: &Server, message: &str) {
    // The link that skips the navigation, the switcher, Overview, Chat.
    app.press("Tab Tab Tab Tab Return");
    app.wait_for_title("Chat");
    app.wait_for_text("What can I do for you?");
    let has_arrived = || model.requests().iter().any(|request| request.body.contains(message));
    // WebKit queues keys and clicks apart, so on a busy machine either can overtake the other.
    eventually("the model has the message", || {
        app.click(800, 740);
        std::thread::sleep(Duration::from_millis(500));
        app.enter(message);
        (0..100).any(|_| {
            std::thread::sleep(Duration::from_millis(100));
            has_arrived()
        })
    });
}

#[test]
fn it_pairs_chats_notifies_and_stays_paired_until_it_is_revoked() {
    let far = World::with(Server::with(obey));
    let (served, screen) = (Served::start(&far), Screen::start(World::unconfigured()));
    let (app, code) = (screen.open("en", "Choose a Talaria"), code(&far));
    app.shot("chooser");
    app.press("Tab");
    app.pair(&served.stranger.address, "0000-0000");
    app.wait_for_title("The code is wrong");
    app.shot("wrong-code");
    app.enter(&code.to_lowercase());
    app.wait_for_title("Overview");
    chat(&app, &far.model, "hello from the window");
    app.wait_for_text("re: hello from the window");
    app.shot("chat");

    let _agent = Running(far.spawn(&["-z", "run rm -rf '<b>old</b>'", "--park", "600"]));
    eventually("the approval is shown", || screen.notified().contains("&lt;b&gt;old&lt;/b&gt;"));
    has(screen.notified(), &["Talaria needs your approval", "terminal: rm -rf"]);
    app.shot("notification");
    screen.ask("dunstctl", &["action", "0"]);
    app.wait_for_title("Inbox");
    overspend(&far);
    eventually("the alert is shown", || screen.notified().contains("budget.tokens_per_day"));
    assert_eq!(screen.notified().matches("summary: ").count(), 2, "{}", screen.notified());

    drop(app);
    let keys = screen.world.workspace.join("../user/.talaria-desktop/paired.json");
    assert_eq!(keys.metadata().unwrap().permissions().mode() & 0o077, 0);
    let app = screen.open("en", "Overview");
    let [device] = &devices(&far)[..] else { panic!("{:?}", devices(&far)) };
    far.run(&["devices", "revoke", device["id"].as_str().unwrap()]).ok();
    app.wait_for_title("The key is no longer accepted");
    app.shot("revoked");
    app.enter(&self::code(&far));
    app.wait_for_title("Overview");
}

#[test]
fn it_starts_this_computers_core_and_takes_it_along_when_it_ends() {
    let screen = Screen::start(World::with(Server::with(obey)));
    let core_of = |app: &App| screen.ask("pgrep", &["-x", "talaria", "-P", &app.process.0.id().to_string()]);
    let app = screen.open("zh_CN", "选择 Talaria");
    app.shot("chooser-chinese");
    app.press("Return");
    app.wait_for_title(" · Talaria");
    app.shot("local");
    let core = core_of(&app);
    assert!(is_running(&core));
    drop(app);
    eventually("the core ends", || !is_running(&core));

    let app = screen.open("zh_CN", " · Talaria");
    assert_eq!(devices(&screen.world).len(), 1);
    screen.ask("kill", &["-9", &core_of(&app)]);
    app.wait_for_title("这台电脑上的 Talaria 已停止");
    app.shot("stopped");
}

#[test]
fn a_failure_names_the_address_or_the_version_and_a_served_page_has_only_links() {
    let (protocols, elsewhere) = (Arc::new(Mutex::new([2, 3])), StandIn::with(|_| fail(404, "nothing here")));
    let (spoken, page) = (protocols.clone(), PAGE.replace("ELSEWHERE", &elsewhere.origin));
    let stand_in = StandIn::with(move |request| match request.path.as_str() {
        "/api/hello" => {
            let protocols = *spoken.lock().unwrap();
            reply_json(200, &json!({ "product": "talaria", "version": "9", "device_protocols": protocols }))
        }
        "/api/devices/pair" => reply_json(200, &json!({ "token": "the-key" })),
        "/api/devices/feed" => reply_json(200, &json!({ "waiting": [], "alerts": [], "after": {} })),
        "/api/me" | "/api/logout" => reply_json(200, &json!({})),
        _ => Response::new(200, "text/html", vec![page.clone().into_bytes()]),
    });
    let screen = Screen::start(World::unconfigured());
    let app = screen.open("en", "Choose a Talaria");
    app.press("Tab");
    let hangs_up = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let mute = hangs_up.local_addr().unwrap().to_string();
    std::thread::spawn(move || hangs_up.incoming().for_each(drop));
    for (address, title) in [
        ("two words", "The address cannot be read"),
        (&mute, "The address cannot be reached"),
        (&elsewhere.origin, "The address is not a Talaria dashboard"),
        (&stand_in.origin, "This app’s version is too old"),
    ] {
        app.pair(address, "ABCD-EFGH");
        app.wait_for_title(title);
    }
    app.shot("old-app");
    *protocols.lock().unwrap() = [0, 0];
    app.press("Return");
    app.wait_for_title("That Talaria’s version is too old");
    let sent = [stand_in.paths(), elsewhere.paths()].concat();
    assert_eq!(sent, ["/api/hello"; 3]);

    *protocols.lock().unwrap() = [1, 2];
    app.press("Return");
    app.wait_for_title("Served, with");
    assert_eq!(app.title(), "Served, with no channel");
    for (x, path) in [(200, "/new-tab"), (600, "/same-tab")] {
        app.click(x, 300);
        eventually(path, || screen.world.read("opened").contains(&format!("{}{path}", elsewhere.origin)));
    }
    assert_eq!(elsewhere.paths(), ["/api/hello"]);
    app.click(1000, 300);
    app.wait_for_title("Choose a Talaria");
    app.press("Tab Return");
    eventually("the key is given back", || stand_in.paths().iter().any(|path| path == "/api/logout"));
    assert!(!screen.world.read("../user/.talaria-desktop/paired.json").contains("the-key"));
}
