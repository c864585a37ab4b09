//! One whole conversation on each platform that has a stand-in.

use std::sync::atomic::{AtomicBool, Ordering};

use serde_json::json;
use talaria_testkit::chat::{Discord, Said, Service, Slack, StandIn, Telegram, Trouble};
use talaria_testkit::{Server, say, unfinished};

use super::{Daemon, asked, obey};
use crate::secrets::traces;
use crate::world::World;

#[test]
fn k43_a_whole_conversation_on_telegram() {
    let opening = Said::new("42", "hello").in_chat("-100").in_thread("9");
    converse(&Telegram::fast(), "telegram", Telegram::SEND, opening);
}

#[test]
fn k43_a_whole_conversation_on_discord() {
    converse(&Discord::fast(), "discord", Discord::SEND, Said::new("42", "hello").in_chat("100"));
}

#[test]
fn k43_a_whole_conversation_on_slack() {
    converse(&Slack::fast(), "slack", Slack::SEND, Said::new("U42", "hello").in_chat("C100"));
}

fn converse<S: Service>(chat: &StandIn<S>, platform: &str, send: &str, opening: Said) {
    let has_stalled = AtomicBool::new(false);
    let world = World::with(Server::with(move |request| match asked(request).as_str() {
        "ramble" if has_stalled.swap(true, Ordering::SeqCst) => {
            say("Once upon a **time**, a < b & c. The end.")
        }
        "ramble" => unfinished(&[json!({ "content": "Once upon" })]).then_stall(),
        _ => obey(request),
    }));
    let mut settings = chat.settings();
    settings["allow_from"] = json!([opening.user]);
    settings["require_mention"] = true.into();
    let config = json!({ platform: settings });
    let config = format!("platforms: {config}\nlogging: {{level: debug}}\n");
    world.configure(&config);
    world.write_home("workspace/report.txt", "all is well");
    world.write_home("workspace/old/file", "");
    let start = || Daemon::of(world.command(&["gateway", "run"]));
    let daemon = start();
    if platform != "telegram" {
        chat.wait_for_connections(1);
    }

    chat.post(Said { text: "among ourselves".into(), ..opening.clone() });
    chat.post(Said { user: "666".into(), text: "let me in".into(), ..opening.clone() }.mentioning());
    let id = chat.post(opening.clone().mentioning());
    let thread = opening.thread.clone().unwrap_or(id);
    let said = |text: &str| Said { text: text.into(), ..opening.clone() }.in_thread(&thread);
    chat.wait_for("re: hello");

    chat.post(said("look").with_file("figures.csv", "a,b\n1,2\n"));
    chat.wait_for("re: look");
    let told = world.model.last_request().texts("user").join(" ");
    let mut words = told.split([' ', '\n', '`', '[', ']', '"']).map(|word| word.trim_end_matches(['.', ',']));
    let path = words.rfind(|word| word.contains('/') && word.ends_with("figures.csv")).expect(&told);
    assert_eq!(std::fs::read(world.home.join("workspace").join(path)).unwrap(), b"a,b\n1,2\n");
    chat.post(said("say Here.|MEDIA:report.txt"));
    assert_eq!(chat.wait_until("a file", |sent| sent.file.is_some()).file.unwrap().bytes, b"all is well");

    chat.post(said("run rm -rf old"));
    let question = chat.wait_until("a question", |sent| !sent.buttons.is_empty());
    chat.press(&opening.user, &question, "Approve");
    chat.wait_for("result:");
    assert!(!world.home.join("workspace/old").exists());
    chat.wait_until("the buttons go", |sent| sent.id == question.id && sent.buttons.is_empty());

    chat.fail_next(send, Trouble::DropBefore);
    chat.fail_next(send, Trouble::Status(503));
    chat.post(said("through trouble"));
    chat.wait_for("re: through trouble");

    drop(daemon);
    world.configure(&(config + "streaming: {enabled: true, edit_interval: 0}\n"));
    chat.post(said("ramble"));
    let daemon = start();
    let begun = chat.wait_for("Once upon");
    // A chat is served in order, so by this answer the unfinished message is on record.
    chat.post(said("/whoami"));
    chat.wait_for("Session: ");
    drop(daemon);
    let _daemon = start();
    let finished = chat.wait_for("< b & c. The end.");
    assert_eq!(finished.id, begun.id);

    let sent = chat.sent();
    assert!(sent.iter().all(|sent| sent.thread.as_ref() == Some(&thread)), "{sent:#?}");
    // A kill can come between a message and the record of it.
    let unlabelled = sent.iter().filter(|sent| !sent.text.contains("may be a repeat"));
    let echoes = unlabelled.filter_map(|sent| sent.text.lines().next()?.strip_prefix("re: "));
    let (troubled, echoes): (Vec<_>, Vec<_>) = echoes.partition(|echo| *echo == "through trouble");
    assert_eq!(troubled.len(), usize::from(platform == "discord"), "only a nonce spares the label");
    assert_eq!(echoes, ["hello", "look"]);
    // After a kill, a reply may be written anew as far as it had come.
    let mut refusals = chat.refusals();
    refusals.retain(|refusal| !refusal.contains("message is not modified"));
    assert_eq!(refusals, [""; 0]);

    let log = world.read_home("logs/gateway.log");
    assert!(log.contains(platform), "{log}");
    assert!(!format!("{log} {sent:?} {}", traces(&world)).contains("FAKE"));
}
