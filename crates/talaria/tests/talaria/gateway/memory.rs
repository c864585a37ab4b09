//! Whose memory a chat has, and how what is learnt reaches it.

use talaria_testkit::Server;
use talaria_testkit::chat::Said;

use super::{Bot, OWNER, asked, obey};
use crate::memory::add;
use crate::world::has;

#[test]
fn the_owner_each_guest_and_a_channel_keep_and_see_only_their_own_memory() {
    let bot = Bot::new(
        "telegram: {allow_all_users: true, user_allowed_commands: [memory]}
gateway: {guest_messages_per_minute: 100}
channels: {'telegram:-1': {memory: markets}}",
    );
    let _daemon = bot.start();
    // The last is a guest in the channel.
    let parties =
        [(OWNER, OWNER, "quartz"), ("7", "7", "amber"), (OWNER, "-1", "garnet"), ("8", "-1", "topaz")];
    let exchange = |user: &str, chat: &str, text: &str, expected: &str| {
        let earlier: Vec<String> = bot.telegram.sent().into_iter().map(|sent| sent.id).collect();
        let said = Said::new(user, text);
        bot.telegram.post(if user == chat { said } else { said.in_chat(chat) });
        bot.telegram
            .wait_until(expected, |sent| !earlier.contains(&sent.id) && sent.text.contains(expected))
            .text
    };
    for (user, chat, word) in parties {
        let write = format!(r#"call memory {{"target": "memory", "action": "add", "content": "{word}"}}"#);
        exchange(user, chat, &write, "result:");
    }
    for (index, (user, chat, own)) in parties.into_iter().enumerate() {
        let text = format!("hello {index}");
        exchange(user, chat, "/new", "new session");
        exchange(user, chat, &text, &format!("re: {text}"));
        for seen in [bot.request_for(&text).body, exchange(user, chat, "/memory", "MEMORY.md")] {
            let known: Vec<_> =
                parties.iter().map(|party| party.2).filter(|word| seen.contains(word)).collect();
            assert_eq!(known, [own], "{user} in {chat}");
        }
    }
    let files = ["memories/MEMORY.md", "memories/scopes/markets/MEMORY.md"];
    assert_eq!(files.map(|file| bot.world.read_home(file)), ["quartz", "garnet"]);
}

fn reviewed(config: &str) -> Bot {
    let model = Server::with(|request| {
        let has_called = request.messages().last().is_some_and(|last| last["role"] == "tool");
        match asked(request).starts_with("[This is a review.") && !has_called {
            true => add("user", "Likes tea"),
            false => obey(request),
        }
    });
    Bot::with(model, config)
}

#[test]
fn a_reviews_line_reaches_the_chat() {
    let bot = reviewed("");
    let _daemon = bot.start();
    has(bot.exchange("I prefer tea", "Learnt:"), &["Likes tea"]);
    assert_eq!(bot.world.read_home("memories/USER.md"), "Likes tea");
}

#[test]
fn a_reviews_proposal_takes_the_owners_tap_even_after_a_kill() {
    let bot = reviewed("memory: {write_approval: true}\ntelegram: {allow_all_users: true}");
    let daemon = bot.start();
    bot.telegram.post(Said::new(OWNER, "I prefer tea").in_chat("-1"));
    let proposal = bot.telegram.wait_until("the proposal", |sent| !sent.buttons.is_empty());
    has(&proposal.text, &["+Likes tea"]);
    bot.telegram.press("7", &proposal, "Approve");
    bot.telegram.wait_for("Only the owner");
    assert_eq!(bot.world.read_home("memories/USER.md"), "");

    drop(daemon);
    bot.telegram.press(OWNER, &proposal, "Approve");
    let _daemon = bot.start();
    bot.telegram.wait_for("Applied");
    assert_eq!(bot.world.read_home("memories/USER.md"), "Likes tea");
}
