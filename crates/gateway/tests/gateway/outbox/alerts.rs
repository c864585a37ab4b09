//! Alerts on their way to a home channel.

use talaria_protocol::Facts;

use super::*;

const ROOMY: Traits = Traits { limit: Limit::Characters(4000), markup: Markup::Plain, ..CHAT };

fn raise(desk: &Desk, text: &str) {
    assert!(desk.store.swap("none", None, None, Some(text)).unwrap());
}

#[tokio::test(start_paused = true)]
async fn each_goes_once_and_repeats_are_counted() {
    let desk = Desk::new(ROOMY);
    let (_, daemon) = desk.start();
    for _ in 0..100 {
        for text in ["*m* is down", "*m* works again"] {
            raise(&desk, text);
            pass(2).await;
        }
    }
    kill(daemon).await;
    let _restarted = desk.start();
    pass(60).await;
    let texts = desk.slack.texts();
    assert!(texts.len() == 2 && texts[0].ends_with("): *m* is down"), "{texts:?}");
    pass(3600).await;
    let texts = desk.slack.texts();
    assert!(texts.len() == 3 && texts[2].ends_with("99 times): *m* works again"), "{texts:?}");
    assert_eq!(desk.telegram.texts(), [""; 0]);
}

#[tokio::test(start_paused = true)]
async fn the_first_start_skips_old_ones_and_a_burst_is_one_message() {
    let mut desk = Desk::new(ROOMY);
    raise(&desk, "long ago");
    desk.began.1 += 3_600_000;
    let _daemon = desk.start();
    pass(5).await;
    (0..300).for_each(|number| raise(&desk, &format!("fault {number}")));
    pass(5).await;
    let texts = desk.slack.texts();
    assert!(
        texts.len() == 1 && texts[0].starts_with("290 earlier alerts") && texts[0].ends_with("fault 299"),
        "{texts:?}"
    );
}

#[tokio::test(start_paused = true)]
async fn they_take_a_platform_that_works() {
    for kind in [FaultKind::Passing, FaultKind::Unusable, FaultKind::Refused] {
        let desk = Desk::new(ROOMY);
        let _daemon = desk.start();
        desk.slack.record().down.push(("1".into(), kind));
        raise(&desk, "slack went down");
        pass(5).await;
        desk.slack.record().down.clear();
        pass(400).await;
        assert_eq!((desk.telegram.texts().len(), desk.slack.texts().len()), (1, 0), "{kind:?}");
        assert_eq!(desk.telegram.record().shown[0].chat, "1");
    }
}

#[tokio::test(start_paused = true)]
async fn letters_that_stay_stuck_raise_one() {
    let desk = Desk::new(ROOMY);
    let (outbox, _daemon) = desk.start();
    desk.telegram.record().down.push(("2".into(), FaultKind::Passing));
    outbox.post(letter("telegram:2", "a")).await.unwrap();
    pass(7200).await;
    let texts = desk.slack.texts();
    assert!(texts.len() == 1 && texts[0].contains("telegram:2 are waiting: it is broken"), "{texts:?}");
}

#[tokio::test(start_paused = true)]
async fn only_urgent_ones_pass_quiet_hours_and_the_rest_come_together_afterwards() {
    let mut desk = Desk::new(ROOMY);
    let hour = desk.began.1 / 3_600_000 % 24;
    desk.routes.quiet_hours = Some(format!("{hour}-{}", (hour + 2) % 24).try_into().unwrap());
    let _daemon = desk.start();
    for text in ["m is down", "a fire", "m is down", "m works again"] {
        raise(&desk, text);
        pass(5).await;
    }
    assert!(matches!(&desk.slack.texts()[..], [only] if only.ends_with("a fire") && !only.contains("down")));
    pass(7200).await;
    let texts = desk.slack.texts();
    assert!(
        texts.len() == 2 && texts[1].contains("2 times): m is down") && texts[1].ends_with("m works again"),
        "{texts:?}"
    );
}
