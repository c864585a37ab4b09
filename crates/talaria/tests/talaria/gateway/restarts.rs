//! Kills at chosen points.

use std::sync::atomic::{AtomicUsize, Ordering};

use talaria_testkit::chat::{Said, Telegram, Trouble};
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
    bot.telegram.post(Said::new(OWNER, "503").in_chat("-100"));
    let _daemon = bot.start();
    bot.telegram.wait_for("re: 502");
    bot.telegram.wait_for("re: 503");
    let unlabelled = |text: &str| bot.telegram.texts().iter().filter(|sent| *sent == text).count();
    assert_eq!(["re: 501", "re: 502", "re: 503"].map(unlabelled), [1, 1, 1]);
    assert_eq!(bot.world.model.requests().len(), 4);
    eventually("all is confirmed", || bot.telegram.unconfirmed() == 0);
}

/// The instant between the journal's write and the inbox's is too short to hit, so the latter is taken back.
#[test]
fn what_the_journal_has_and_the_inbox_still_holds_is_not_given_again() {
    for text in ["/retry", "again"] {
        let seen = AtomicUsize::new(0);
        let is_second = move || seen.fetch_add(1, Ordering::SeqCst) == 1;
        let model = Server::with(move |request| match request.method == "POST" && is_second() {
            true => unfinished(&[]).then_stall(),
            false => obey(request),
        });
        let bot = Bot::with(model, "");
        let daemon = bot.start();
        bot.exchange("again", "re: again");
        let database = rusqlite::Connection::open(bot.world.home.join("talaria.db")).unwrap();
        let keep = "CREATE TABLE earlier (book, key, grp, open, value);
            CREATE TRIGGER keep BEFORE UPDATE ON rows WHEN old.book = 'inbox' AND old.open
            BEGIN INSERT INTO earlier VALUES (old.book, old.key, old.grp, old.open, old.value); END;
            CREATE TRIGGER keep_too BEFORE UPDATE ON rows WHEN old.book = 'chats' AND old.value ->> 'begun' NOT NULL
            BEGIN INSERT INTO earlier VALUES (old.book, old.key, old.grp, old.open, old.value); END";
        database.execute_batch(keep).unwrap();
        bot.telegram.say(OWNER, text);
        let is_closed =
            || database.prepare("SELECT 1 FROM earlier WHERE book = 'inbox'").unwrap().exists([]).unwrap();
        eventually("it is with the model", || bot.world.model.requests().len() == 2 && is_closed());
        drop(daemon);
        let take_back = "DROP TRIGGER keep; DROP TRIGGER keep_too;
            UPDATE rows SET grp = e.grp, open = e.open, value = e.value
            FROM (SELECT *, max(rowid) FROM earlier GROUP BY book) AS e WHERE rows.book = e.book AND rows.key = e.key";
        database.execute_batch(take_back).unwrap();

        let _daemon = bot.start();
        let answers = || bot.telegram.texts().iter().filter(|sent| *sent == "re: again").count();
        eventually("it is answered", || answers() == 2);
        bot.exchange("last", "re: last");
        assert_eq!((bot.world.model.requests().len(), answers(), bot.count("turn is running")), (4, 2, 0));
    }
}

#[test]
fn a_yes_from_before_a_question_does_not_approve_it_after_a_kill() {
    let bot = Bot::new("");
    bot.world.write_home("workspace/old/file", "");
    let daemon = bot.start();
    bot.exchange("/whoami", "Role: owner");
    let database = rusqlite::Connection::open(bot.world.home.join("talaria.db")).unwrap();
    let keep = "CREATE TABLE earlier (key, grp, value);
        CREATE TRIGGER keep BEFORE UPDATE ON rows WHEN old.book = 'inbox' AND old.value ->> '$.inbound.body.text' = 'yes'
        BEGIN INSERT INTO earlier VALUES (old.key, old.grp, old.value); END";
    database.execute_batch(keep).unwrap();
    bot.exchange("yes", "re: yes");
    bot.exchange("run rm -rf old", "/approve or /deny");
    drop(daemon);
    let as_if_unread =
        "UPDATE rows SET key = 'unread', grp = e.grp, open = 1, value = json_set(e.value, '$.key', 'unread')
        FROM earlier AS e WHERE rows.book = 'inbox' AND rows.key = e.key";
    assert_eq!(database.execute(as_if_unread, []), Ok(1));

    let _daemon = bot.start();
    bot.telegram.say(OWNER, "/deny");
    bot.telegram.wait_for("Denied");
    assert!(bot.world.home.join("workspace/old").exists());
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
