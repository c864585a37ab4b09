//! Replies to people: ahead of letters, streamed, and with buttons.

use talaria_gateway::adapter::Button;
use talaria_gateway::outbox::{REPEAT_LABEL, Reply};

use super::*;

fn reply(text: &str) -> Reply {
    Reply { reply_to: Some("asked".into()), ..Reply::new("turn", at("telegram:1"), text) }
}

#[tokio::test(start_paused = true)]
async fn a_reply_goes_ahead_of_letters_and_ends_their_pause() {
    let desk = Desk::new(CHAT);
    let (outbox, _daemon) = desk.start();
    desk.telegram.then([Then::Fail(FaultKind::Unusable)]);
    for text in ["a", "b"] {
        outbox.post(letter("telegram:1", text)).await.unwrap();
    }
    pass(5).await;
    outbox.reply(reply("yes")).await.unwrap();
    pass(5).await;
    assert_eq!(desk.telegram.texts(), ["yes", "a", "b"]);
}

#[tokio::test(start_paused = true)]
async fn k23_a_stream_is_edited_at_the_pace_and_ends_as_the_reply() {
    let desk = Desk::new(CHAT);
    let (outbox, _daemon) = desk.start();
    for count in 1..=25 {
        outbox.stream(reply(&format!("**a** < {count}")));
        sleep(Duration::from_millis(100)).await;
    }
    pass(1).await;
    assert_eq!(
        (desk.telegram.texts(), desk.telegram.gaps()),
        (vec!["<b>a</b> &lt; 25".into()], vec![1, 1, 1])
    );
    let (first, second) = ("x".repeat(60), "y".repeat(60));
    outbox.reply(reply(&format!("{first}\n\n{second}"))).await.unwrap();
    pass(3).await;
    outbox.stream(reply("too late"));
    pass(3).await;
    assert_eq!(desk.telegram.texts(), [first, second]);
    let answered: Vec<_> =
        desk.telegram.record().shown.iter().map(|message| message.reply_to.clone()).collect();
    assert_eq!(answered, [Some("asked".into()), None]);
}

#[tokio::test(start_paused = true)]
async fn a_stream_that_a_crash_cut_short_is_finished_or_labelled() {
    let labelled = format!("whole\n\n{REPEAT_LABEL}");
    let cases = [
        (CHAT, vec![Then::Work], vec!["whole"]),
        (CHAT, vec![Then::Hang], vec!["half", &labelled]),
        (KEYED, vec![Then::Hang], vec!["whole"]),
        (CHAT, vec![Then::Work, Then::Fail(FaultKind::Refused)], vec!["half", &labelled]),
        (Traits { edits: false, ..CHAT }, vec![], vec!["whole"]),
    ];
    for (traits, script, expected) in cases {
        let desk = Desk::new(traits);
        let (outbox, daemon) = desk.start();
        desk.telegram.then(script);
        outbox.stream(reply("half"));
        pass(2).await;
        kill(daemon).await;
        let (outbox, _daemon) = desk.start();
        outbox.reply(reply("whole")).await.unwrap();
        pass(5).await;
        assert_eq!(desk.telegram.texts(), expected);
    }
}

#[tokio::test(start_paused = true)]
async fn buttons_come_with_the_last_part_and_go_once_answered() {
    let desk = Desk::new(CHAT);
    let (outbox, _daemon) = desk.start();
    let buttons = vec![Button { label: "Allow".into(), data: "yes".into() }];
    let counts = || desk.telegram.record().shown.iter().map(|message| message.buttons).collect::<Vec<_>>();
    outbox
        .reply(Reply { buttons, ..reply(&format!("{}\n\nMay I run `ls`?", "x".repeat(70))) })
        .await
        .unwrap();
    pass(3).await;
    assert_eq!(counts(), [0, 1]);
    for (key, outcome) in [("turn", "Allowed by <Ann>"), ("turn", "Denied"), ("unknown", "Denied")] {
        outbox.settle(key, outcome).await.unwrap();
    }
    pass(3).await;
    assert_eq!(counts(), [0, 0]);
    assert_eq!(desk.telegram.texts()[1], "May I run <code>ls</code>?\n\nAllowed by &lt;Ann&gt;");
}

#[tokio::test(start_paused = true)]
async fn a_reply_posted_as_the_daemon_stops_still_goes() {
    let desk = Desk::new(CHAT);
    let outbox = desk.outbox();
    outbox.reply(reply("bye")).await.unwrap();
    outbox.run(async {}).await;
    assert_eq!((desk.telegram.texts(), state(&outbox, "turn")), (vec!["bye".into()], "sent".into()));
}
