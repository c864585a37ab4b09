//! WeCom and WeChat, and what only the whole daemon shows of WeCom.

use std::sync::atomic::{AtomicBool, Ordering};

use serde_json::json;
use talaria_testkit::chat::{Company, Ilink, Said, Service, SmartBot, StandIn, WeComApp, WeComBot, Weixin};
use talaria_testkit::{Server, eventually, unfinished};

use super::{StoodIn, keeps_the_contract};
use crate::gateway::{Daemon, asked, obey};
use crate::world::{World, has};

#[test]
fn wecom() {
    let bot = StoodIn::<SmartBot>::new("wecom", WeComBot::SEND, "ZhangSan", "Eve");
    keeps_the_contract(&bot.on_a_socket().forgetful());
}

#[test]
fn wecom_callback() {
    keeps_the_contract(&StoodIn::<Company>::new("wecom_callback", WeComApp::SEND, "ZhangSan", "Eve"));
}

#[test]
fn weixin() {
    keeps_the_contract(&StoodIn::<Ilink>::new("weixin", Weixin::SEND, "ann@im.wechat", "eve@im.wechat"));
}

/// The owner is `zhangsan`, in any letter case, and callbacks are logged.
fn configure<S: Service>(world: &World, id: &str, chat: &StandIn<S>) {
    let mut settings = chat.settings();
    (settings["allow_from"], settings["extra"]["debug"]) = (json!(["zhangsan"]), true.into());
    let platforms = json!({ id: settings });
    world.configure(&format!("platforms: {platforms}\nstreaming: {{enabled: true, edit_interval: 0}}\n"));
}

fn start(world: &World) -> Daemon {
    Daemon::of(world.command(&["gateway", "run"]))
}

#[test]
fn wecoms_streams_end_with_their_turns_and_other_processes_leave_its_connection_alone() {
    let has_stalled = AtomicBool::new(false);
    let world = World::with(Server::with(move |request| {
        match asked(request) == "ramble" && !has_stalled.swap(true, Ordering::SeqCst) {
            true => unfinished(&[json!({ "content": "Once upon a time" })]).then_stall(),
            false => obey(request),
        }
    }));
    let chat = WeComBot::fast();
    configure(&world, "wecom", &chat);
    world.run(&["send", "--to", "wecom:ZhangSan", "with no daemon"]).ok();
    chat.wait_for("with no daemon");
    let _daemon = start(&world);
    chat.wait_for_connections(2);

    chat.say("ZhangSan", "ramble");
    chat.wait_for("Once upon a time");
    assert_eq!(chat.unfinished_streams(), 1);
    chat.say("ZhangSan", "/stop");
    chat.wait_for("Stopped");
    eventually("the stream is finished", || chat.unfinished_streams() == 0);
    chat.post(Said::new("ZhangSan", "").with_file("报告.txt", "hello"));
    chat.wait_for("报告.txt");
    eventually("that one is too", || chat.unfinished_streams() == 0);

    world.run(&["send", "--to", "wecom:ZhangSan", "through the daemon"]).ok();
    chat.wait_for("through the daemon");
    has(world.run(&["gateway", "setup", "wecom"]).ok(), &["the gateway is connected"]);
    assert_eq!((chat.connections(), chat.refusals()), (2, vec![]));
    let log = world.read_home("logs/gateway.log");
    has(&log, &[r#""userid":"ZhangSan""#, r#""content":"[6 bytes]""#, r#""aeskey":"[43 bytes]""#]);
}

#[test]
fn wecoms_app_knows_its_owner_by_open_id_and_logs_calls_without_their_words() {
    let (world, chat) = (World::with(Server::with(obey)), WeComApp::fast());
    configure(&world, "wecom_callback", &chat);
    let (_daemon, owner) = (start(&world), format!("{}ZhangSan", WeComApp::OPEN_ID));
    world.write_home("workspace/old/file", "");
    chat.say(&owner, "run rm -rf old");
    chat.press(&owner, &chat.wait_until("a card", |sent| !sent.buttons.is_empty()), "Approve");
    chat.wait_for("result:");
    assert!(!world.home.join("workspace/old").exists());
    assert_eq!(chat.calls(WeComApp::LOOK_UP), 1);

    chat.post(Said { is_forged: true, ..Said::new(&owner, "hi") });
    assert_eq!(chat.last_answer().status, 401);
    let log = world.read_home("logs/gateway.log");
    has(&log, &[&format!(r#""FromUserName":"{owner}""#), r#""Content":"[14 bytes]""#, "fits no app's token"]);
    assert!(!log.contains("run rm") && !log.contains("FAKE"), "{log}");
}
