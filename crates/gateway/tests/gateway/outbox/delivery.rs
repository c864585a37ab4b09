//! Order, failures and crashes.

use talaria_gateway::outbox::{MAX_TEXT_BYTES, NOTES, REPEAT_LABEL};
use talaria_protocol::{RowFilter, Rows};

use super::*;

fn paragraphs(names: &str) -> String {
    names.chars().map(|name| format!("{}\n\n", name.to_string().repeat(60))).collect()
}

fn initials(texts: Vec<String>) -> String {
    texts
        .iter()
        .map(|text| format!("{}{}", &text[..1], if text.ends_with(REPEAT_LABEL) { "?" } else { "" }))
        .collect()
}

#[tokio::test(start_paused = true)]
async fn a_chat_gets_each_part_once_in_order_at_the_platforms_pace() {
    let desk = Desk::new(CHAT);
    let (outbox, _daemon) = desk.start();
    desk.telegram.then([Then::Work, Then::Fail(FaultKind::Limited(Duration::from_secs(30)))]);
    desk.telegram.then([Then::Fail(FaultKind::Passing); 3]);
    for text in [&paragraphs("abc"), "d", "d"] {
        outbox.post(letter("telegram:1", text)).await.unwrap();
    }
    pass(10).await;
    assert_eq!(state(&outbox, "d"), "waiting: it is broken");
    pass(60).await;
    assert_eq!(
        (initials(desk.telegram.texts()), desk.telegram.gaps()),
        ("abcd".into(), vec![1, 30, 1, 2, 4, 1, 1])
    );
    let keys: Vec<_> = desk.telegram.record().calls.iter().map(|(_, key)| key.clone()).collect();
    assert!(keys[0] != keys[1] && keys[1..6].iter().all(|key| *key == keys[1]) && keys[6] != keys[1]);
}

#[tokio::test(start_paused = true)]
async fn a_resend_in_doubt_says_so_unless_its_key_still_holds() {
    for (traits, down_for, expected) in [(CHAT, 1, "abb?c"), (KEYED, 1, "abc")] {
        for then in [Then::Doubt, Then::Hang] {
            let desk = Desk::new(traits);
            let (outbox, daemon) = desk.start();
            desk.telegram.then([Then::Work, then]);
            outbox.post(letter("telegram:1", &paragraphs("abc"))).await.unwrap();
            sleep(Duration::from_millis(1500)).await;
            kill(daemon).await;
            pass(down_for).await;
            let _restarted = desk.start();
            pass(10).await;
            assert_eq!(initials(desk.telegram.texts()), expected);
        }
    }
    let desk = Desk::new(KEYED);
    let (outbox, daemon) = desk.start();
    desk.telegram.then([Then::Hang]);
    outbox.post(letter("telegram:1", "a")).await.unwrap();
    pass(1).await;
    kill(daemon).await;
    pass(200).await;
    // The platform has forgotten the key.
    desk.telegram.record().shown[0].key.clear();
    desk.outbox().drain(Duration::from_secs(5)).await.unwrap();
    assert_eq!(initials(desk.telegram.texts()), "aa?");
}

#[tokio::test(start_paused = true)]
async fn random_kills_and_faults_lose_no_part_and_repeat_none_unlabelled() {
    for seed in 0..8 {
        let (desk, mut random) =
            (Desk::new(if seed % 2 == 0 { CHAT } else { KEYED }), fastrand::Rng::with_seed(seed));
        let troubles = [Then::Work, Then::Work, Then::Doubt, Then::Hang, Then::Fail(FaultKind::Passing)];
        desk.telegram.then((0..25).map(|_| troubles[random.usize(..troubles.len())]));
        for names in ["abc", "d", "efgh", "ij"] {
            desk.outbox().post(letter("telegram:1", &paragraphs(names))).await.unwrap();
        }
        while !desk.outbox().waiting().unwrap().is_empty() {
            let (_, daemon) = desk.start();
            sleep(Duration::from_millis(random.u64(..4000))).await;
            kill(daemon).await;
        }
        let texts = desk.telegram.texts();
        let mut firsts = texts.clone();
        firsts.dedup_by(|later, first| later[..1] == first[..1] && later.ends_with(REPEAT_LABEL));
        assert_eq!(initials(firsts).replace('?', ""), "abcdefghij", "seed {seed}: {}", initials(texts));
    }
}

#[tokio::test(start_paused = true)]
async fn k21_refused_markup_goes_again_as_plain_text() {
    let desk = Desk::new(CHAT);
    let (outbox, _daemon) = desk.start();
    desk.telegram.then([Then::Fail(FaultKind::Markup)]);
    for text in ["**a** < [b](https://b.test)", "**c**"] {
        outbox.post(letter("telegram:1", text)).await.unwrap();
    }
    pass(5).await;
    assert_eq!(desk.telegram.texts(), ["a < b (https://b.test)", "<b>c</b>"]);
}

#[tokio::test(start_paused = true)]
async fn an_outage_stalls_no_other_chat_and_a_reload_ends_the_pause() {
    let desk = Desk::new(CHAT);
    let (outbox, _daemon) = desk.start();
    desk.slack.then([Then::Hang]);
    desk.telegram.record().down.push(("1".into(), FaultKind::Unusable));
    for (to, text) in [
        ("slack:1", "hangs"),
        ("telegram:1", "a"),
        ("telegram:1", "b"),
        ("telegram:2", "c"),
        ("slack:2", "d"),
    ] {
        outbox.post(letter(to, text)).await.unwrap();
    }
    pass(20).await;
    assert_eq!([desk.telegram.texts(), desk.slack.texts()].concat(), ["c", "hangs", "d"]);
    desk.telegram.record().down.clear();
    outbox.reload(desk.routes.clone());
    pass(3).await;
    assert_eq!(desk.telegram.texts(), ["c", "a", "b"]);
}

#[tokio::test(start_paused = true)]
async fn a_refused_letter_is_dropped_and_the_owner_is_told() {
    let desk = Desk::new(CHAT);
    let (outbox, _daemon) = desk.start();
    desk.telegram.then([Then::Fail(FaultKind::Refused)]);
    for text in ["a", "b"] {
        outbox.post(letter("telegram:2", text)).await.unwrap();
    }
    pass(5).await;
    assert_eq!(
        (state(&outbox, "a"), desk.telegram.texts()),
        ("dropped: it is broken".into(), vec!["b".into()])
    );
    assert_eq!(outbox.dropped().unwrap()[0].key, "a");
    assert!(desk.slack.texts().concat().contains("telegram:2 was not"), "{:?}", desk.slack.texts());
}

#[tokio::test(start_paused = true)]
async fn files_are_copied_when_posted_and_removed_once_sent() {
    for files_with_text in [false, true] {
        let desk = Desk::new(Traits { files_with_text, limit: Limit::Characters(1000), ..CHAT });
        let files = [("one.txt", "1".to_owned()), ("two.txt", "2".to_owned()), ("big.txt", "3".repeat(1001))];
        let files = files.map(|(name, content)| {
            std::fs::write(desk.folder.path().join(name), content).unwrap();
            desk.folder.path().join(name)
        });
        let outbox = desk.outbox();
        outbox.post(Letter { files: files.to_vec(), ..letter("telegram:1", "see") }).await.unwrap();
        files.iter().for_each(|file| std::fs::remove_file(file).unwrap());
        outbox.drain(Duration::from_secs(9)).await.unwrap();
        let sent: Vec<_> =
            desk.telegram.record().shown.iter().map(|message| message.files.concat()).collect();
        assert_eq!(sent, if files_with_text { &["12"][..] } else { &["", "1", "2"] });
        assert!(desk.telegram.texts()[0].contains("big.txt was not sent: it is larger than the 1.0 kB"));
        assert_eq!(std::fs::read_dir(desk.folder.path().join("outbox/files")).unwrap().count(), 0);
    }
}

#[tokio::test(start_paused = true)]
async fn a_file_that_the_platform_refuses_is_named_in_its_place() {
    let desk = Desk::new(CHAT);
    let (outbox, file) = (desk.outbox(), desk.folder.path().join("a.exe"));
    std::fs::write(&file, "x").unwrap();
    desk.telegram.then([Then::Work, Then::Fail(FaultKind::Refused)]);
    outbox.post(Letter { files: vec![file], ..letter("telegram:1", "see") }).await.unwrap();
    outbox.drain(Duration::from_secs(9)).await.unwrap();
    assert_eq!(desk.telegram.texts(), ["see", "(a.exe was not sent: it is broken)"]);
}

#[tokio::test(start_paused = true)]
async fn the_session_is_told_only_once_it_is_delivered_and_nothing_is_kept_for_ever() {
    let mut desk = Desk::new(CHAT);
    let notes =
        |desk: &Desk| desk.store.rows(NOTES, RowFilter { only_open: true, ..RowFilter::default() }).unwrap();
    let (outbox, outside) = (desk.outbox(), Some("a page".to_owned()));
    let told = Letter { key: "k".into(), tell_session: true, outside, ..letter("telegram:1:7", "rain") };
    outbox.post(told).await.unwrap();
    assert_eq!(notes(&desk), []);
    outbox.drain(Duration::from_secs(9)).await.unwrap();
    let note = notes(&desk).remove(0);
    assert_eq!(
        (note.group, note.value),
        ("telegram:1:7".into(), serde_json::json!({ "text": "rain", "outside": "a page" }))
    );
    assert_eq!(desk.store.rows("outbox_contents", RowFilter::default()).unwrap(), []);
    desk.began.1 += 31 * 86_400_000;
    desk.outbox().drain(Duration::from_secs(9)).await.unwrap();
    assert_eq!((notes(&desk), outbox.delivery("k").unwrap()), (vec![], None));
}

#[tokio::test(start_paused = true)]
async fn only_one_drains_and_the_next_takes_over() {
    let desk = Desk::new(CHAT);
    let (_, first) = desk.start();
    pass(1).await;
    let mut other = Desk::new(CHAT);
    other.store = desk.store.clone();
    std::os::unix::fs::symlink(desk.folder.path().join("outbox"), other.folder.path().join("outbox"))
        .unwrap();
    let (outbox, _second) = other.start();
    outbox.post(letter("telegram:1", "a")).await.unwrap();
    assert!(matches!(outbox.deliver("a", Duration::from_secs(9)).await, Ok(Delivery::Sent { .. })));
    kill(first).await;
    outbox.post(letter("telegram:1", "b")).await.unwrap();
    pass(2).await;
    assert_eq!([desk.telegram.texts(), other.telegram.texts()], [["a"], ["b"]]);
}

#[tokio::test(start_paused = true)]
async fn an_empty_or_overlong_letter_is_refused() {
    let desk = Desk::new(CHAT);
    for (text, cause) in [(" ".to_owned(), "empty"), ("a".repeat(MAX_TEXT_BYTES + 1), "send it as a file")] {
        assert!(desk.outbox().post(letter("telegram:1", &text)).await.unwrap_err().contains(cause));
    }
}
