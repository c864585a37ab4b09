//! `kill -9` at seeded moments of messages, commands, tools, jobs and deliveries.
//!
//! `TALARIA_KILLS` sets how many there are, and `TALARIA_SEED` which.

use std::time::Duration;

use serde_json::json;
use talaria_gateway::outbox::REPEAT_LABEL;
use talaria_testkit::chat::{Said, Telegram, Trouble};
use talaria_testkit::{Received, Response, Server, call, eventually, say};

use super::{Bot, OWNER, asked};

/// `pay NAME` adds the name to the ledger and reports on it. `chat NAME` only answers.
fn clerk(request: &Received) -> Response {
    let said = request.texts("user").concat();
    let name = said.split_whitespace().find(|word| word.starts_with("item-")).unwrap_or_default();
    match (said.contains("pay "), request.results().first()) {
        (true, None) => call("terminal", json!({ "command": format!("echo {name} >> ledger") })),
        (true, Some(result)) if result.to_string().contains("outcome unknown") => {
            say(&format!("{name} is in doubt"))
        }
        (true, Some(_)) => say(&format!("{name} is paid")),
        (false, _) => say(&format!("{name} is answered")),
    }
}

fn number(variable: &str, usual: u64) -> u64 {
    std::env::var(variable).map_or(usual, |value| value.parse().unwrap())
}

#[test]
fn kills_lose_no_message_or_run_and_repeat_no_effect_or_unlabelled_message() {
    let (kills, mut random) =
        (number("TALARIA_KILLS", 12), fastrand::Rng::with_seed(number("TALARIA_SEED", 6)));
    let bot = Bot::with(Server::with(clerk), "telegram: {home_channel: 42}");
    let (world, telegram) = (&bot.world, &bot.telegram);
    let (mut names, mut commands, mut jobs) = (Vec::new(), Vec::new(), 0);
    for round in 0..kills {
        let name = format!("item-{round:04}");
        // Each has a chat of its own, so that none steers another's turn.
        let chat = format!("-{}", 1000 + round);
        let work = random.usize(..6);
        if work < 4 {
            telegram.post(
                Said::new(OWNER, &format!("{} {name}", if work < 3 { "pay" } else { "chat" })).in_chat(&chat),
            );
        } else {
            world.write_home(
                &format!("scripts/{name}.sh"),
                format!(
                    "echo {name} >> {}; echo {name} is done",
                    world.home.join("workspace/ledger").display()
                ),
            );
            let (due, target) = (jiff::Timestamp::now().to_string(), format!("telegram:{chat}"));
            let (script, prompt) = (format!("{name}.sh"), format!("pay {name}"));
            let strategy: &[&str] = if work == 4 { &["--script", &script, "--no-agent"] } else { &[&prompt] };
            world.write_home("workspace/.keep", "");
            world
                .run(
                    &[&["cron", "create", &due], strategy, &["--name", &name, "--deliver", &target]].concat(),
                )
                .ok();
            jobs += 1;
        }
        if random.bool() {
            let (own, command) =
                (format!("-{}", 500_000 + round), ["/new", "/title x", "/whoami"][random.usize(..3)]);
            telegram.post(Said::new(OWNER, command).in_chat(&own));
            commands.push(own);
        }
        if random.u8(..5) == 0 {
            telegram.fail_next(Telegram::SEND, Trouble::StallAfter);
        }
        let (polls, paid) =
            (telegram.calls(Telegram::POLL), || world.read_home("workspace/ledger").contains(&name));
        let is_asked =
            || world.model.requests().iter().rev().take(20).any(|request| request.body.contains(&name));
        let is_sent = || bot.count(&name) > 0;
        let (moment, pause) = (random.usize(..4), Duration::from_micros(random.u64(..200).pow(2)));
        let daemon = bot.start();
        eventually("the moment comes", || match moment {
            0 => telegram.calls(Telegram::POLL) > polls,
            1 => is_asked() || paid() || is_sent(),
            2 => paid() || is_sent(),
            _ => is_sent(),
        });
        std::thread::sleep(pause);
        drop(daemon);
        names.push(name);
    }

    // What a job says of its own trouble goes to the home channel.
    let about = |name: &String| -> Vec<String> {
        telegram.texts().into_iter().filter(|text| text.contains(name)).collect()
    };
    let answers = |chat: &String| {
        telegram
            .sent()
            .into_iter()
            .filter(|sent| sent.chat == *chat)
            .map(|sent| sent.text)
            .collect::<Vec<_>>()
    };
    let _daemon = bot.start();
    names.iter().for_each(|name| eventually(&format!("{name} is answered"), || !about(name).is_empty()));
    commands.iter().for_each(|chat| eventually(&format!("{chat} is answered"), || !answers(chat).is_empty()));
    bot.exchange("chat item-last", "item-last is answered");

    let ledger = world.read_home("workspace/ledger");
    let is_once = |texts: &[String]| texts.iter().filter(|text| !text.contains(REPEAT_LABEL)).count() <= 1;
    let mut in_doubt = 0;
    for name in &names {
        let (times, said) = (ledger.matches(name).count(), about(name));
        let says = |words: &[&str]| words.iter().any(|word| said[0].contains(word));
        let possible = match () {
            () if says(&["is paid", "is done"]) => 1..=1,
            () if says(&["is answered"]) => 0..=0,
            () if says(&["is in doubt", "outcome is unknown"]) => 0..=1,
            () => panic!("{said:?}"),
        };
        assert!(possible.contains(&times) && is_once(&said), "{name} took effect {times} times: {said:#?}");
        in_doubt += usize::from(possible.count() > 1);
    }
    commands.iter().map(answers).for_each(|said| assert!(is_once(&said), "{said:#?}"));
    let mut of_people =
        world.model.requests().into_iter().filter(|request| asked(request).starts_with(['p', 'c']));
    assert!(of_people.all(|request| request.texts("user").concat().matches("item-").count() == 1));
    let labelled = bot.count(REPEAT_LABEL);
    let commands = commands.len();
    println!(
        "{kills} kills, {jobs} jobs, {commands} commands: {in_doubt} reported as in doubt, {labelled} labelled repeats"
    );
}
