//! Checks the stand-ins with python-telegram-bot, discord.py and slack-sdk.

use std::process::{Command, Stdio};

use serde_json::{Value, json};
use talaria_testkit::chat::{Discord, Said, Service, Slack, StandIn, Telegram};
use talaria_testkit::counterpart;

/// Plays the user to the bot of `scripts/chat_oracle.py`, and returns what that saw.
fn converse<S: Service>(chat: &StandIn<S>, id: &str, tokens: &[&str], said: Said) -> Value {
    let bot = Command::new(counterpart("chat-clients/bin/python"))
        .arg(concat!(env!("CARGO_MANIFEST_DIR"), "/../../scripts/chat_oracle.py"))
        .args([id, chat.origin.rsplit(':').next().unwrap_or_default()])
        .args(tokens)
        .env_clear()
        .stdout(Stdio::piped())
        .spawn()
        .expect("Python starts");
    if id != "telegram" {
        chat.wait_for_connections(1);
    }
    chat.post(said.clone().mentioning().with_file("a.txt", "one\r\ntwo"));
    chat.press(&said.user, &chat.wait_for("Sure?"), "Yes");
    let output = bot.wait_with_output().expect("it ends");
    assert!(output.status.success(), "the library failed; see above");

    let sent = chat.sent();
    assert_eq!(
        sent[0].file.as_ref().map(|file| (&*file.name, &*file.bytes)),
        Some(("a.txt", &b"one\r\ntwo"[..]))
    );
    assert_eq!(
        (&*sent[1].text, &sent[1].earlier[..], sent[1].buttons.len()),
        ("Done", &["Sure?".into()][..], 0)
    );
    assert!(
        sent[..2].iter().all(|sent| Some(&sent.chat) == said.chat.as_ref() && sent.thread == said.thread)
    );
    serde_json::from_slice(&output.stdout).expect("it prints JSON")
}

#[test]
fn python_telegram_bot_takes_the_stand_in_for_telegram() {
    let chat = Telegram::start();
    let seen =
        converse(&chat, "telegram", &[Telegram::TOKEN], Said::new("42", "hi").in_chat("-100").in_thread("9"));
    let refused = ["BadRequest", "BadRequest", "BadRequest", "InvalidToken", "RetryAfter"];
    assert_eq!(
        seen,
        json!({ "sender": "42", "text": "@talaria_bot hi", "thread": "9", "press": "yes", "refused": refused })
    );
    assert_eq!((chat.unanswered_presses(), chat.unconfirmed()), (0, 1));
}

#[test]
fn discord_py_takes_the_stand_in_for_discord() {
    let chat = Discord::start();
    let seen =
        converse(&chat, "discord", &[Discord::TOKEN], Said::new("42", "hi").in_chat("100").in_thread("9"));
    let expected = json!({
        "sender": "42", "text": "<@1234> hi", "thread": "9", "press": "yes", "repeat_is_the_same": true,
        "refused": ["HTTPException", "HTTPException", "LoginFailure"], "oldest": ["<@1234> hi"],
    });
    assert_eq!(seen, expected);
    assert_eq!(chat.unanswered_presses(), 0);
    assert_eq!(chat.refusals().len(), 2, "{:?}", chat.refusals());
}

#[test]
fn slack_sdk_takes_the_stand_in_for_slack() {
    let chat = Slack::start();
    let thread = chat.post(Said::new("U7", "first").in_chat("C100"));
    let said = Said::new("U42", "hi").in_chat("C100").in_thread(&thread);
    let expected = json!({
        "sender": "U42", "text": "<@UBOT> hi", "thread": thread, "press": "yes", "replies": 4,
        "refused": ["msg_too_long", "invalid_blocks", "invalid_auth", "ratelimited"],
        "twice": ["message", "app_mention", true],
    });
    assert_eq!(converse(&chat, "slack", &[Slack::TOKEN, Slack::APP_TOKEN], said), expected);
}
