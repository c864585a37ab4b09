//! What all three adapters do alike.

use std::time::Duration;

use serde_json::{Value, json};
use talaria_gateway::adapter::{Body, Button, FaultKind, Limit, Part};
use talaria_gateway::platforms::PLATFORMS;
use talaria_testkit::chat::{Discord, Said, Service, Slack, Telegram, Trouble};

use super::{PNG, Rig, ended};
use crate::real::{address, has, part, stop};

/// Makes a test of each story for each platform.
macro_rules! on_each {
    ($($story:ident),*) => {$(
        mod $story {
            #[tokio::test]
            async fn telegram() {
                super::$story(crate::stood_in::telegram()).await.unwrap();
            }
            #[tokio::test]
            async fn discord() {
                super::$story(crate::stood_in::discord()).await.unwrap();
            }
            #[tokio::test]
            async fn slack() {
                super::$story(crate::stood_in::slack()).await.unwrap();
            }
        }
    )*};
}

on_each!(
    people_are_heard_and_bots_are_not,
    a_question_is_asked_pressed_and_settled,
    files_go_both_ways,
    what_is_not_stored_is_not_acknowledged,
    what_came_during_a_restart_arrives_once,
    the_longest_part_fits_and_nobody_is_pinged,
    each_failure_says_whether_it_had_an_effect,
    a_bad_token_needs_the_owner
);

type Outcome = Result<(), Box<dyn std::error::Error>>;

async fn people_are_heard_and_bots_are_not<S: Service>(rig: Rig<S>) -> Outcome {
    let _listening = rig.listen().await;
    rig.chat.post(Said { from_bot: true, ..Said::new(rig.user, "beep") });
    let id = rig.chat.say(rig.user, "is 1 < 2 & 你好 😀?");
    let heard = rig.tray.message().await;
    assert_eq!((heard.id, &*heard.text, heard.direct), (id, "is 1 < 2 & 你好 😀?", true));
    assert_eq!((&*heard.sender.id, heard.sender.name), (rig.user, format!("User {}", rig.user)));
    assert_eq!(heard.chat, rig.direct());

    rig.adapter.send(&part("a", &heard.chat, "my own")).await?;
    rig.chat.post(Said::new(rig.user, "among us").in_chat(rig.group));
    rig.chat.post(Said::new(rig.user, "/status now").in_chat(rig.group).mentioning());
    let (aside, command) = (rig.tray.message().await, rig.tray.message().await);
    assert_eq!((&*aside.text, aside.mentioned, aside.direct), ("among us", false, false));
    assert_eq!((&*command.text, command.mentioned), ("/status now", true));
    assert_eq!(command.chat, address(rig.id, rig.group));

    rig.adapter.send(&part("b", &command.chat, "All is well")).await?;
    rig.chat.post(Said::new(rig.user, "good").in_chat(rig.group).replying_to(&rig.chat.wait_for("well")));
    let reply = rig.tray.message().await;
    assert_eq!((&*reply.text, reply.mentioned), ("good", true));
    Ok(())
}

async fn a_question_is_asked_pressed_and_settled<S: Service>(rig: Rig<S>) -> Outcome {
    let _listening = rig.listen().await;
    rig.chat.post(Said::new(rig.user, "tidy up").in_chat(rig.group).mentioning());
    let heard = rig.tray.message().await;
    rig.adapter.typing(&heard.chat).await?;
    let button =
        |at| Button { label: format!("Choice {at} {}", "…".repeat(90)), data: format!("{at:064}") };
    let buttons: Vec<Button> = (0..9).map(button).collect();
    let question = Part { buttons: &buttons, reply_to: Some(&heard.id), ..part("q", &heard.chat, "Sure?") };
    let id = rig.adapter.send(&question).await?;
    let asked = rig.chat.wait_for("Sure?");
    assert_eq!((&asked.chat, &asked.thread, asked.buttons.len()), (&heard.chat.chat, &heard.chat.thread, 9));

    for _ in 0..2 {
        rig.chat.press(rig.user, &asked, "choice 7");
        let press = rig.tray.next().await;
        assert_eq!(press.body, Body::Press { message: id.clone(), data: buttons[7].data.clone() });
        assert_eq!((&press.chat, &*press.sender.id), (&heard.chat, rig.user));
    }
    for _ in 0..2 {
        rig.adapter.edit(&id, &part("q", &heard.chat, "Done")).await?;
    }
    assert_eq!((rig.chat.texts(), rig.chat.wait_for("Done").buttons), (vec!["Done".into()], vec![]));
    Ok(())
}

async fn files_go_both_ways<S: Service>(rig: Rig<S>) -> Outcome {
    let (_listening, folder) = (rig.listen().await, tempfile::tempdir()?);
    // The last is no image, whatever its name says.
    for (name, bytes) in [("报告 1.csv", &b"a,b\r\n--\r\n"[..]), ("dot.png", PNG), ("odd.png", b"text")] {
        rig.chat.post(Said::new(rig.user, "").with_file(name, bytes));
        let heard = rig.tray.message().await;
        let [attachment] = &heard.attachments[..] else { panic!("{heard:?}") };
        assert!(!attachment.source.contains("FAKE"));
        assert_eq!(
            attachment.media_type.as_ref().map(|kind| kind.starts_with("image/")),
            Some(name.ends_with("png"))
        );
        assert_eq!(rig.adapter.download(attachment, bytes.len()).await?, bytes);
        let refusal = rig.adapter.download(attachment, bytes.len() - 1).await.expect_err("it is too large");
        assert_eq!(refusal.kind, FaultKind::Refused);

        let path = folder.path().join(name);
        std::fs::write(&path, bytes)?;
        let key = format!("file{}", rig.chat.sent().len());
        rig.adapter.send(&Part { files: &[&path], ..part(&key, &heard.chat, "") }).await?;
        let file = rig.chat.sent().pop().and_then(|sent| sent.file).ok_or("no file")?;
        assert_eq!((&*file.name, &*file.bytes), (name, bytes));
    }
    Ok(())
}

async fn what_is_not_stored_is_not_acknowledged<S: Service>(rig: Rig<S>) -> Outcome {
    let listening = rig.listen().await;
    rig.tray.held().disk_is_full = true;
    rig.chat.say(rig.user, "keep me");
    has(ended(listening).await, &["disk is full"]);
    rig.tray.held().disk_is_full = false;
    let _listening = rig.restart().await;
    assert_eq!(rig.tray.message().await.text, "keep me");
    Ok(())
}

async fn what_came_during_a_restart_arrives_once<S: Service>(rig: Rig<S>) -> Outcome {
    let listening = rig.listen().await;
    rig.chat.say(rig.user, "0");
    assert_eq!(rig.tray.message().await.text, "0");
    stop(listening).await;
    (1..=130).for_each(|number| drop(rig.chat.say(rig.user, &number.to_string())));
    let _listening = rig.restart().await;
    for number in 1..=130 {
        assert_eq!(rig.tray.message().await.text, number.to_string());
    }
    rig.chat.say(rig.user, "last");
    assert_eq!(rig.tray.message().await.text, "last");
    Ok(())
}

async fn the_longest_part_fits_and_nobody_is_pinged<S: Service>(rig: Rig<S>) -> Outcome {
    let (to, buttons) = (address(rig.id, rig.group), [Button { label: "Yes".into(), data: "y".into() }]);
    let longest = match rig.adapter.traits().limit {
        Limit::Utf16(units) => "😀".repeat(units / 2),
        Limit::Characters(count) => "😀".repeat(count),
        Limit::Bytes(bytes) => "x".repeat(bytes),
    };
    let id = rig.adapter.send(&Part { buttons: &buttons, ..part("long", &to, &longest) }).await?;
    rig.adapter.edit(&id, &part("long", &to, &longest)).await?;

    let loud = "😀 @everyone @alice <@42> <!channel>";
    let marked =
        if rig.id == "telegram" { "😀 @everyone @alice &lt;@42&gt; &lt;!channel&gt;" } else { loud };
    rig.adapter.send(&part("plain", &to, loud)).await?;
    rig.adapter.send(&Part { text: Some(marked), buttons: &buttons, ..part("marked", &to, loud) }).await?;
    assert_eq!(rig.chat.texts(), [&longest, loud, loud]);
    assert!(rig.chat.sent().iter().all(|sent| !sent.pings), "{:?}", rig.chat.sent());
    assert_eq!(rig.chat.refusals(), [""; 0]);
    Ok(())
}

async fn each_failure_says_whether_it_had_an_effect<S: Service>(rig: Rig<S>) -> Outcome {
    let to = rig.direct();
    let name = match rig.id {
        "telegram" => Telegram::SEND,
        "discord" => Discord::SEND,
        _ => Slack::SEND,
    };
    let cases = [
        (Trouble::DropBefore, FaultKind::InDoubt),
        (Trouble::DropAfter, FaultKind::InDoubt),
        (Trouble::Status(502), FaultKind::InDoubt),
        (Trouble::Status(503), FaultKind::Passing),
        (Trouble::Status(403), FaultKind::Refused),
        (Trouble::Status(401), FaultKind::Unusable),
        (Trouble::Limited(7), FaultKind::Limited(Duration::from_secs(7))),
    ];
    for (trouble, kind) in cases {
        rig.chat.fail_next(name, trouble);
        let fault = rig.adapter.send(&part("k", &to, "hello")).await.expect_err("it fails");
        assert_eq!(fault.kind, kind, "{trouble:?}: {fault}");
        assert!(!fault.message.contains("FAKE"), "{fault}");
    }
    assert_eq!(rig.chat.texts(), ["hello"]);

    // The port is ours, but does not listen.
    let closed = tokio::net::TcpSocket::new_v4()?;
    closed.bind("127.0.0.1:0".parse()?)?;
    let rig = rig.with(json!({ "base_url": format!("http://{}/", closed.local_addr()?) }), &[]);
    let fault = rig.adapter.send(&part("k", &to, "hello")).await.expect_err("nobody is there");
    assert_eq!(fault.kind, FaultKind::Passing);
    assert!(fault.message.contains("cannot reach") && !fault.message.contains("FAKE"), "{fault}");
    Ok(())
}

async fn a_bad_token_needs_the_owner<S: Service>(rig: Rig<S>) -> Outcome {
    let variable = format!("{}_BOT_TOKEN", rig.id.to_uppercase());
    let flaw = |extra: Value, token| rig.try_with(extra, &[(&variable, token)]).err().unwrap_or_default();
    has(flaw(json!({}), "1234：full width"), &[&variable]);
    has(flaw(json!({ "base_url": "example.test" }), "1:a"), &["base_url", "https://"]);
    has(flaw(json!({ "pace_ms": "soon" }), "1:a"), &["pace_ms"]);

    let rig = rig.with(json!({}), &[(&variable, " 1:wrong\r\n")]);
    let fault = rig.adapter.listen(&rig.tray).await;
    assert_eq!(fault.kind, FaultKind::Unusable);
    has(fault, &[&variable]);
    Ok(())
}

#[test]
fn a_target_is_an_id_or_is_refused() {
    let check = |id: &str, target: &str, expected: Option<(&str, Option<&str>)>| {
        let read = (PLATFORMS.iter().find(|platform| platform.id == id).unwrap().address)(target).ok();
        assert_eq!(read.as_ref().map(|(chat, thread)| (&**chat, thread.as_deref())), expected, "{target}");
    };
    check("telegram", "-100987:5", Some(("-100987", Some("5"))));
    check("telegram", "-100987:1", Some(("-100987", None)));
    check("telegram", "@news", Some(("@news", None)));
    check("discord", "123:456", Some(("123", Some("456"))));
    check("slack", "C01AB:1700000000.000100", Some(("C01AB", Some("1700000000.000100"))));
    for id in ["telegram", "discord", "slack"] {
        ["", "general", "12/../3", "C1:x", "1:x"].into_iter().for_each(|target| check(id, target, None));
    }
}
