//! `kill -9` at seeded moments of messages, commands, tools, jobs and deliveries.
//!
//! `TALARIA_KILLS` sets how many there are, and `TALARIA_SEED` which. A round looks only at what is new since
//! it began, so that the thousandth costs the test no more than the first.

use std::collections::HashMap;
use std::fs::File;
use std::io::{Seek, SeekFrom, read_to_string};
use std::time::{Duration, Instant};

use fastrand::Rng;
use regex::Regex;
use serde_json::json;
use talaria_gateway::outbox::REPEAT_LABEL;
use talaria_testkit::chat::{Said, Sent, Telegram, Trouble};
use talaria_testkit::{Received, Response, Server, call, eventually, say};

use super::{Bot, OWNER, asked};

const LEDGER: &str = "workspace/ledger";

#[test]
fn kills_lose_no_message_or_run_and_repeat_no_effect_or_unlabelled_message() {
    let (kills, seed) = (number("TALARIA_KILLS", 12), number("TALARIA_SEED", 6));
    let (mut random, began) = (Rng::with_seed(seed), Instant::now());
    let bot = Bot::with(Server::with(clerk), "");
    let (mut names, mut commands, mut jobs) = (Vec::new(), Vec::new(), 0);
    for round in 0..kills {
        // No daemon here lives for the usual minute, so each would take up every chat there has ever been.
        let release = if round % 5 == 4 { "gateway: {release_seconds: 0}" } else { "" };
        bot.configure(&format!("telegram: {{home_channel: 42}}\n{release}"));
        let name = format!("item-{round:04}");
        // Each has a chat of its own, so that none steers another's turn.
        let chat = format!("-{}", 1000 + round);
        match random.usize(..6) {
            work @ ..4 => {
                let text = format!("{} {name}", if work < 3 { "pay" } else { "chat" });
                bot.telegram.post(Said::new(OWNER, &text).in_chat(&chat));
            }
            work => {
                add_job(&bot, &name, &chat, work == 4);
                jobs += 1;
            }
        }
        if random.bool() {
            let (own, command) =
                (format!("-{}", 500_000 + round), ["/new", "/title x", "/whoami"][random.usize(..3)]);
            bot.telegram.post(Said::new(OWNER, command).in_chat(&own));
            commands.push(own);
        }
        if random.u8(..5) == 0 {
            bot.telegram.fail_next(Telegram::SEND, Trouble::StallAfter);
        }
        start_and_kill(&bot, &name, &mut random);
        names.push(name);
        if names.len().is_multiple_of(100) {
            println!("{} kills after {} s", names.len(), began.elapsed().as_secs());
        }
    }

    let _daemon = bot.start();
    let in_doubt = check(&bot, &names, &commands);
    let (labelled, commands, seconds) = (bot.count(REPEAT_LABEL), commands.len(), began.elapsed().as_secs());
    println!(
        "seed {seed}, {kills} kills in {seconds} s: {} messages, {jobs} jobs, {commands} commands; \
         {in_doubt} reported as in doubt, {labelled} labelled repeats",
        kills - jobs
    );
}

fn number(variable: &str, usual: u64) -> u64 {
    std::env::var(variable).map_or(usual, |value| value.parse().unwrap())
}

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

/// One that is due now, and pays by a script or by the agent.
fn add_job(bot: &Bot, name: &str, chat: &str, by_script: bool) {
    let (world, script, prompt) = (&bot.world, format!("{name}.sh"), format!("pay {name}"));
    let pay = format!("echo {name} >> {}; echo {name} is done", world.home.join(LEDGER).display());
    world.write_home(&format!("scripts/{script}"), pay);
    world.write_home("workspace/.keep", "");
    let (due, target) = (jiff::Timestamp::now().to_string(), format!("telegram:{chat}"));
    let strategy: &[&str] = if by_script { &["--script", &script, "--no-agent"] } else { &[&prompt] };
    world.run(&[&["cron", "create", &due], strategy, &["--name", name, "--deliver", &target]].concat()).ok();
}

/// The kill comes up to 40 ms after the first poll, the request to the model, the payment or the answer.
fn start_and_kill(bot: &Bot, name: &str, random: &mut Rng) {
    let (model, telegram, ledger) = (&bot.world.model, &bot.telegram, bot.world.home.join(LEDGER));
    let (polls, requests, messages) =
        (telegram.calls(Telegram::POLL), model.with_received(<[_]>::len), telegram.with_sent(<[_]>::len));
    let written = ledger.metadata().map_or(0, |about| about.len());
    let is_asked = || model.with_received(|all| all[requests..].iter().any(|new| new.body.contains(name)));
    let is_sent = || telegram.with_sent(|all| all[messages..].iter().any(|new| new.text.contains(name)));
    let is_paid = || {
        File::open(&ledger).is_ok_and(|mut file| {
            file.seek(SeekFrom::Start(written)).unwrap();
            read_to_string(file).unwrap().contains(name)
        })
    };
    let (moment, pause) = (random.usize(..4), Duration::from_micros(random.u64(..200).pow(2)));
    let daemon = bot.start();
    eventually("the moment comes", || match moment {
        0 => telegram.calls(Telegram::POLL) > polls,
        1 => is_asked() || is_paid() || is_sent(),
        2 => is_paid() || is_sent(),
        _ => is_sent(),
    });
    std::thread::sleep(pause);
    drop(daemon);
}

/// What the bot has said, under its chat and under each name in it: what a job says of its own trouble goes to
/// the home channel.
fn said_by_subject(bot: &Bot) -> HashMap<String, Vec<String>> {
    let (mut said, name) = (HashMap::<_, Vec<_>>::new(), Regex::new(r"item-\d+").unwrap());
    for Sent { chat, text, .. } in bot.telegram.sent() {
        let mut subjects: Vec<_> = name.find_iter(&text).map(|found| found.as_str().to_owned()).collect();
        subjects.sort();
        subjects.dedup();
        for subject in subjects.into_iter().chain([chat]) {
            said.entry(subject).or_default().push(text.clone());
        }
    }
    said
}

/// Waits for every answer and holds it against the ledger. Returns how many outcomes were reported as unknown.
fn check(bot: &Bot, names: &[String], commands: &[String]) -> usize {
    let mut said = said_by_subject(bot);
    for subject in names.iter().chain(commands) {
        eventually(&format!("{subject} is answered"), || {
            if !said.contains_key(subject) {
                said = said_by_subject(bot);
            }
            said.contains_key(subject)
        });
    }
    bot.exchange("chat item-last", "item-last is answered");

    let (said, ledger) = (said_by_subject(bot), bot.world.read_home(LEDGER));
    let is_once = |texts: &[String]| texts.iter().filter(|text| !text.contains(REPEAT_LABEL)).count() <= 1;
    let mut in_doubt = 0;
    for name in names {
        let (times, said) = (ledger.matches(name.as_str()).count(), &said[name]);
        let says = |words: &[&str]| words.iter().any(|word| said[0].contains(word));
        let possible = match () {
            () if says(&["is paid", "is done"]) => 1..=1,
            () if says(&["is answered"]) => 0..=0,
            () if says(&["is in doubt", "outcome is unknown"]) => 0..=1,
            () => panic!("{said:?}"),
        };
        assert!(possible.contains(&times) && is_once(said), "{name} took effect {times} times: {said:#?}");
        in_doubt += usize::from(possible.count() > 1);
    }
    commands.iter().for_each(|chat| assert!(is_once(&said[chat]), "{:#?}", said[chat]));
    let mut of_people =
        bot.world.model.requests().into_iter().filter(|request| asked(request).starts_with(['p', 'c']));
    assert!(of_people.all(|request| request.texts("user").concat().matches("item-").count() == 1));
    in_doubt
}
