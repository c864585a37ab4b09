//! Kills at chosen points.

use std::sync::atomic::{AtomicUsize, Ordering};

use talaria_testkit::chat::{Telegram, Trouble};
use talaria_testkit::{Server, eventually, unfinished};

use super::{Bot, OWNER, asked, obey};

/// A model that never answers the first `times` requests about `text`.
fn stalling(text: &'static str, times: usize) -> Server {
    let seen = AtomicUsize::new(0);
    Server::with(move |request| match asked(request) == text && seen.fetch_add(1, Ordering::SeqCst) < times {
        true => unfinished(&[]).then_stall(),
        false => obey(request),
    })
}

#[test]
fn k24_messages_around_a_restart_are_each_answered_once() {
    let bot = Bot::with(stalling("502", 1), "");
    let daemon = bot.start();
    bot.exchange("501", "re: 501");
    bot.telegram.say(OWNER, "502");
    eventually("502 is with the model", || bot.world.model.requests().len() == 2);
    drop(daemon);
    bot.telegram.say("7", "a stranger");
    bot.telegram.post(talaria_testkit::chat::Said::new(OWNER, "503").in_chat("-100"));
    let _daemon = bot.start();
    bot.telegram.wait_for("re: 502");
    bot.telegram.wait_for("re: 503");
    let unlabelled = |text: &str| bot.telegram.texts().iter().filter(|sent| *sent == text).count();
    assert_eq!(["re: 501", "re: 502", "re: 503"].map(unlabelled), [1, 1, 1]);
    assert_eq!(bot.world.model.requests().len(), 4);
    eventually("all is confirmed", || bot.telegram.unconfirmed() == 0);
}

#[test]
fn a_command_that_began_a_turn_is_not_given_again() {
    let seen = AtomicUsize::new(0);
    let model = Server::with(move |request| {
        match request.method == "POST" && seen.fetch_add(1, Ordering::SeqCst) == 1 {
            true => unfinished(&[]).then_stall(),
            false => obey(request),
        }
    });
    let bot = Bot::with(model, "");
    let daemon = bot.start();
    bot.exchange("again", "re: again");
    bot.telegram.say(OWNER, "/retry");
    eventually("it is with the model", || bot.world.model.requests().len() == 2);
    drop(daemon);
    let _daemon = bot.start();
    eventually("it is answered", || {
        bot.telegram.texts().iter().filter(|sent| *sent == "re: again").count() == 2
    });
    bot.exchange("last", "re: last");
    assert_eq!(bot.world.model.requests().len(), 4);
}

#[test]
fn a_reply_that_was_in_doubt_comes_again_with_a_label_and_no_second_turn() {
    let bot = Bot::new("");
    bot.telegram.fail_next(Telegram::SEND, Trouble::StallAfter);
    let daemon = bot.start();
    bot.exchange("hello", "re: hello");
    drop(daemon);
    let _daemon = bot.start();
    bot.telegram.wait_for(talaria_gateway::outbox::REPEAT_LABEL);
    assert_eq!((bot.count("re: hello"), bot.world.model.requests().len()), (2, 1));
}

#[test]
fn a_stop_lets_a_running_turn_end_and_takes_no_new_message() {
    let bot = Bot::new("");
    let daemon = bot.start();
    bot.telegram.say(OWNER, "run touch begun; until [ -e go ]; do sleep 0.05; done; echo finished");
    eventually("it has begun", || bot.world.home.join("workspace/begun").exists());
    daemon.terminate();
    bot.wait_for_log("stopping");
    bot.world.write_home("workspace/go", "");
    assert_eq!(daemon.exit_code(), Some(0));
    bot.telegram.say(OWNER, "later");
    let _daemon = bot.start();
    bot.telegram.wait_for("re: later");
    assert_eq!(bot.count("finished"), 1);
}
