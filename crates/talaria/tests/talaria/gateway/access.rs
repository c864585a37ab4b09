//! Who may speak, and as what.

use talaria_gateway::pairing::Pairing;
use talaria_testkit::chat::{Said, Signal};

use super::{Bot, OWNER};
use crate::world::has;

#[test]
fn a_stranger_gets_no_answer_and_leaves_no_text_behind() {
    let bot = Bot::new("");
    let _daemon = bot.start();
    bot.telegram.say("7", "let me in");
    bot.telegram.post(Said::new("7", "let me in").in_chat("-100").mentioning());
    bot.exchange("hello", "re: hello");
    assert_eq!((bot.telegram.sent().len(), bot.world.model.requests().len()), (1, 1));
    bot.wait_for_log("refused a message from \"7\"");
    let stored = std::fs::read(bot.world.home.join("talaria.db-wal")).unwrap();
    assert!(!String::from_utf8_lossy(&stored).contains("let me in"));
}

#[test]
fn the_owner_is_the_one_listed_id_or_is_named() {
    let check = |env: &str, config: &str, roles: [&str; 2]| {
        let bot = Bot::new(config);
        bot.world.write_home(".env", env);
        let _daemon = bot.start();
        for (user, role) in [OWNER, "7"].into_iter().zip(roles) {
            bot.exchange_as(user, "/whoami", &format!("Role: {role}"));
        }
        bot.world.read_home("logs/gateway.log")
    };
    has(check("TELEGRAM_ALLOW_ALL_USERS=true", "", ["guest", "guest"]), &["telegram has no owner"]);
    check("TELEGRAM_ALLOWED_USERS=*", "", ["guest", "guest"]);
    check("TELEGRAM_ALLOWED_USERS=42，7", "", ["guest", "guest"]);
    check("GATEWAY_ALLOWED_USERS=42\nGATEWAY_ALLOW_ALL_USERS=Yes", "", ["owner", "guest"]);
    check("", "telegram: {allow_from: [42, 7], extra: {allow_admin_from: 7}}", ["guest", "owner"]);
}

#[test]
fn a_guest_has_nothing_of_the_owners() {
    let config = "telegram: {allow_all_users: true, user_allowed_commands: [/tools, resume]}\ngroup_sessions_per_user: false";
    let bot = Bot::new(&format!("{config}\nvault: {{path: notes}}"));
    bot.world.write("taxes.txt", "owed");
    let _daemon = bot.start();
    bot.telegram.post(Said::new(OWNER, "my secret").in_chat("-100"));
    bot.telegram.wait_for("re: my secret");
    bot.telegram.post(Said::new("7", "a guest here").in_chat("-100"));
    bot.telegram.wait_for("re: a guest here");
    let request = bot.request_for("a guest here");
    assert!(!request.body.contains("my secret"), "{}", request.body);
    assert!(bot.request_for("my secret").body.contains("vault_") && !request.body.contains("vault_"));

    for tool in ["terminal", "read_file", "cronjob", "send_message", "session_search"] {
        assert!(!request.tools().contains(&tool));
    }
    bot.exchange_as("7", "run touch mine", "error");
    bot.exchange_as(
        "7",
        &format!("say MEDIA:{}", bot.world.workspace.join("taxes.txt").display()),
        "was not sent",
    );
    for command in ["/resume", "/sessions x", "/sethome", "/undo"] {
        bot.exchange_as("7", command, "Only the owner");
    }
    assert!(!bot.exchange_as("7", "/help", "/tools").contains("/resume"));
}

#[test]
fn a_guest_who_writes_too_fast_is_told_once() {
    let bot = Bot::new("telegram: {allow_all_users: true}\ngateway: {guest_messages_per_minute: 2}");
    for user in ["7", OWNER] {
        (0..5).for_each(|_| drop(bot.telegram.say(user, "/whoami")));
    }
    let _daemon = bot.start();
    talaria_testkit::eventually("all are answered", || {
        bot.count("Role: owner") == 5 && bot.count("Role: guest") == 2
    });
    bot.telegram.wait_for("2 messages a minute");
    assert_eq!(bot.telegram.sent().len(), 8);
}

#[test]
fn a_group_needs_a_mention_but_a_thread_that_is_under_way_does_not() {
    let bot = Bot::new(
        "telegram:\n  require_mention: true\n  mention_patterns: ['^hey bot']\n  free_response_chats: -200\n  ignored_channels: -300",
    );
    let _daemon = bot.start();
    let to = |chat, text| Said::new(OWNER, text).in_chat(chat);
    for said in
        [to("-100", "unheard"), to("-300", "unheard").mentioning(), to("-100", "unheard").in_thread("5")]
    {
        bot.telegram.post(said);
    }
    let heard = [
        to("-100", "named").mentioning(),
        to("-100", "Hey Bot"),
        to("-200", "free"),
        to("-100", "opens").in_thread("5").mentioning(),
        to("-100", "follows").in_thread("5"),
    ];
    for said in heard {
        bot.telegram.post(said.clone());
        let reply = bot.telegram.wait_for(&format!("re: {}", said.text));
        assert_eq!((Some(reply.chat), reply.thread), (said.chat, said.thread));
    }
    assert!(bot.world.model.requests().iter().all(|request| !request.body.contains("unheard")));
    assert!(!bot.request_for("follows").body.contains("re: named"));
}

#[test]
fn a_code_pairs_a_guest_or_an_owner_until_it_is_revoked() {
    let bot = Bot::new("");
    bot.world.write_home(".env", "");
    let _daemon = bot.start();
    let code_for = |user| {
        bot.exchange_as(user, "hi", "pairing approve").split("approve telegram ").nth(1).unwrap()[..8]
            .to_owned()
    };
    let (own, friend) = (code_for(OWNER), code_for("7"));
    assert!(!bot.world.read_home("platforms/pairing/telegram-pending.json").contains(&own));
    has(bot.world.run(&["pairing", "list"]).ok(), &["42", "pending"]);
    bot.world.run(&["pairing", "approve", "telegram", "AAAAAAAA"]).fails_with(&["no such code"]);
    bot.world.run(&["pairing", "approve", "Telegram", &own.to_lowercase(), "--owner"]).ok();
    bot.world.run(&["pairing", "approve", "telegram", &friend]).ok();
    bot.world.run(&["pairing", "approve", "telegram", &friend, "--owner"]).fails_with(&["no such code"]);
    bot.exchange("/whoami", "Role: owner");
    bot.exchange_as("7", "/whoami", "Role: guest");

    bot.world.run(&["pairing", "revoke", "telegram", "7"]).ok();
    bot.telegram.say("7", "still here");
    bot.exchange("hello", "re: hello");
    assert_eq!(bot.world.model.requests().len(), 1);
}

#[test]
fn codes_are_few_and_short_lived_and_guessing_locks_pairing() {
    let home = tempfile::tempdir().unwrap();
    let at = |minute: i64| Pairing::new(home.path(), minute * 60_000);
    let offer = |minute, user| at(minute).offer("slack", user, "Ann").unwrap();
    let first = offer(0, "a").unwrap();
    assert_eq!(
        [offer(9, "a"), offer(9, "b"), offer(9, "c"), offer(9, "d")].map(|code| code.is_some()),
        [false, true, true, false]
    );
    has(at(61).approve("slack", &first, false).unwrap_err(), &["no such code"]);
    let fresh = offer(61, "a").unwrap();
    (0..4).for_each(|_| drop(at(62).approve("slack", "WRONG", false).unwrap_err()));
    has(at(63).approve("slack", &fresh, false).unwrap_err(), &["locked"]);
    assert_eq!((offer(80, "e"), offer(123, "e").is_some()), (None, true));

    let approved = home.path().join("platforms/pairing/slack-approved.json");
    std::fs::write(&approved, "{\"U1\": ").unwrap();
    has(at(124).revoke("slack", "U1").unwrap_err(), &["slack-approved.json", "mend"]);
    std::fs::write(&approved, "\u{feff}{\"U1\": {\"user_name\": \"Bo\", \"approved_at\": 1.5}}").unwrap();
    assert_eq!(at(124).trust("slack", "U1"), Ok(Some(talaria_protocol::Trust::Guest)));
}

#[test]
fn the_one_friend_whom_a_paired_owner_lists_is_a_guest() {
    let bot = Bot::new("");
    let pairing = Pairing::new(&bot.world.home, 0);
    pairing.approve("telegram", &pairing.offer("telegram", OWNER, "Ann").unwrap().unwrap(), true).unwrap();
    bot.world.write_home(".env", "TELEGRAM_ALLOWED_USERS=7");
    has(bot.world.run(&["config", "check"]).stderr, &["7 is a guest on telegram", "allow_admin_from"]);
    let _daemon = bot.start();
    bot.exchange("/whoami", "Role: owner");
    bot.exchange_as("7", "/whoami", "Role: guest");
}

#[test]
fn a_guest_does_not_get_back_a_session_in_which_the_owner_has_spoken() {
    let bot = Bot::new("telegram: {allow_all_users: true}\ngateway: {release_seconds: 0}");
    let _daemon = bot.start();
    bot.exchange_as("7", "first", "re: first");
    let shown = bot.exchange_as("7", "/whoami", "Session: ");
    let session = shown.rsplit("Session: ").next().unwrap().trim();
    let is_let_go = || bot.world.is_free(session);
    talaria_testkit::eventually("the session is let go", is_let_go);
    bot.exchange_as("7", "second", "re: second");
    has(bot.request_for("second").body, &["re: first"]);

    talaria_testkit::eventually("the session is let go", is_let_go);
    bot.world.run(&["-r", session, "-z", "between us"]).ok();
    bot.exchange_as("7", "third", "re: third");
    assert!(!bot.request_for("third").body.contains("between us"));
}

#[test]
fn a_guest_cannot_fill_the_disk() {
    let bot = Bot::new("telegram: {allow_all_users: true}");
    let _daemon = bot.start();
    for (user, text, refusals) in [("7", "one", 0), ("7", "two", 1), ("8", "three", 1)] {
        bot.telegram.post(Said::new(user, text).with_file("big.bin", vec![0; 16_000_000]));
        bot.telegram.wait_for(&format!("re: {text}"));
        assert_eq!(bot.count("30 MB of files a day"), refusals);
    }
}

#[test]
fn hermes_policies_shut_chats_and_let_nobody_new_in() {
    let bot = Bot::new("");
    bot.world.write_home(
        ".env",
        "TELEGRAM_ALLOWED_USERS=42\nTELEGRAM_DM_POLICY=Disabled\nTELEGRAM_GROUP_POLICY=open\n",
    );
    let daemon = bot.start();
    bot.telegram.say(OWNER, "in private");
    bot.telegram.post(Said::new("7", "a stranger").in_chat("-100"));
    bot.telegram.post(Said::new(OWNER, "in the group").in_chat("-100"));
    bot.telegram.wait_for("re: in the group");
    daemon.terminate();
    daemon.exit_code();

    bot.world.write_home(".env", "TELEGRAM_ALLOWED_USERS=42\n");
    bot.configure("telegram: {extra: {dm_policy: pairing, group_policy: disabled}}");
    let _daemon = bot.start();
    bot.telegram.post(Said::new(OWNER, "in the shut group").in_chat("-100"));
    bot.exchange_as("7", "hello", "pairing approve");
    bot.exchange("alone", "re: alone");
    assert_eq!(bot.world.model.requests().len(), 2);
}

#[test]
fn a_phone_number_names_its_owner_however_it_is_typed() {
    let (bot, signal) = (Bot::new(""), Signal::fast());
    bot.world.configure(&format!("platforms: {{signal: {}}}\n", signal.settings()));
    let lists = "SIGNAL_OWNERS=+86 138-0013-8000\nSIGNAL_ALLOWED_USERS='15551110000 +15552220000，+1 (555) 333 0000'\n";
    bot.world.write_home(".env", lists);
    let _daemon = bot.start();
    for (user, role) in [("+8613800138000", "owner"), ("+15551110000", "guest"), ("+15553330000", "guest")] {
        signal.say(user, "/whoami");
        has(signal.wait_until(user, |sent| sent.chat == user).text, &[&format!("Role: {role}")]);
    }
}
