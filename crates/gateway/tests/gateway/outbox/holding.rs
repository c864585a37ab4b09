//! Quiet hours, expiry and the archive.

use jiff::tz::TimeZone;
use talaria_gateway::outbox::{Place, QuietHours, Reply};

use super::*;

fn desk_at(time: &str, hours: &str) -> Desk {
    let mut desk = Desk::new(CHAT);
    desk.routes.zone = TimeZone::get("America/Chicago").unwrap();
    desk.routes.quiet_hours = Some(QuietHours::try_from(hours.to_owned()).unwrap());
    desk.began.1 = ms(time);
    desk
}

#[tokio::test(start_paused = true)]
async fn quiet_hours_hold_routine_letters_until_the_wall_clock_says_so() {
    let nights = [
        ("2027-01-08T23:00-06:00", "22:00-07:00", "2027-01-09T07:00-06:00"),
        ("2027-03-13T23:00-06:00", "10pm to 7am", "2027-03-14T07:00-05:00"),
        ("2027-03-14T01:30-06:00", "01：00～02：30", "2027-03-14T03:00-05:00"),
        ("2027-11-07T00:30-05:00", "22-3", "2027-11-07T03:00-06:00"),
    ];
    for (posted, hours, morning) in nights {
        let mut desk = desk_at(posted, hours);
        let outbox = desk.outbox();
        outbox.post(letter("telegram:1", "routine")).await.unwrap();
        outbox
            .post(Letter { expires_at_ms: Some(ms(posted) + 60_000), ..letter("telegram:1", "stale") })
            .await
            .unwrap();
        outbox.post(Letter { urgent: true, ..letter("telegram:1", "fire") }).await.unwrap();
        outbox.reply(Reply::new("turn", at("telegram:1"), "answer")).await.unwrap();
        outbox.drain(Duration::from_secs(9)).await.unwrap();
        desk.began = (Instant::now(), ms(morning) - 60_000);
        let (outbox, _daemon) = desk.start();
        pass(59).await;
        assert_eq!(desk.telegram.texts(), ["answer", "fire"]);
        assert!(state(&outbox, "routine").starts_with("waiting: quiet hours until"));
        assert!(state(&outbox, "stale").starts_with("dropped: it expired during quiet hours"));
        pass(3).await;
        assert_eq!(desk.telegram.texts(), ["answer", "fire", "routine"]);
    }
}

#[test]
fn a_span_that_is_none_is_refused() {
    for written in ["", "22:00", "7-7", "25:00-07:00", "22:60-07:00", "13pm-7am", "夜裡"] {
        assert!(QuietHours::try_from(written.to_owned()).unwrap_err().contains("22:00-07:00"), "{written}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_letter_that_expires_in_an_outage_records_the_outage() {
    let desk = Desk::new(CHAT);
    let (outbox, _daemon) = desk.start();
    desk.telegram.then([Then::Fail(FaultKind::Unusable)]);
    outbox
        .post(Letter { expires_at_ms: Some(desk.began.1 + 20_000), ..letter("telegram:1", "a") })
        .await
        .unwrap();
    pass(22).await;
    assert_eq!(state(&outbox, "a"), "dropped: it expired while it could not be sent: it is broken");
}

#[tokio::test(start_paused = true)]
async fn a_channels_archive_gets_one_copy_even_of_what_is_held() {
    let mut desk = desk_at("2027-01-08T23:00-06:00", "22:00-07:00");
    let (archive, blocked) = (desk.folder.path().join("檔案/news"), desk.folder.path().join("talaria.db/no"));
    for (chat, folder) in [("telegram:5", &archive), ("telegram:6", &blocked)] {
        desk.routes.places.push(Place { address: at(chat), name: None, archive: Some(folder.clone()) });
    }
    let outbox = desk.outbox();
    outbox.post(Letter { from: "job ../早報".into(), ..letter("telegram:5:9", "# News") }).await.unwrap();
    outbox.post(Letter { urgent: true, ..letter("telegram:6", "still sent") }).await.unwrap();
    for _ in 0..2 {
        outbox.drain(Duration::from_secs(9)).await.unwrap();
    }
    let copies: Vec<_> = std::fs::read_dir(archive).unwrap().map(Result::unwrap).collect();
    assert!(
        copies.len() == 1
            && copies[0].file_name().to_str().unwrap().starts_with("2027-01-08-230000-job-早報-")
    );
    let head = "from: \"job ../早報\"\nto: \"telegram:5:9\"\nposted: \"2027-01-08T23:00:00-06:00\"";
    assert_eq!(std::fs::read_to_string(copies[0].path()).unwrap(), format!("---\n{head}\n---\n\n# News\n"));
    assert_eq!(desk.telegram.texts(), ["still sent"]);
    assert!(desk.store.alerts(9).unwrap()[0].text.contains("cannot write to the archive"));
}

#[cfg(target_os = "linux")]
#[tokio::test(start_paused = true)]
async fn no_file_of_a_process_is_attached() {
    let desk = Desk::new(CHAT);
    let outbox = desk.outbox();
    outbox.post(Letter { files: vec!["/proc/self/comm".into()], ..letter("telegram:1", "a") }).await.unwrap();
    outbox.drain(Duration::from_secs(9)).await.unwrap();
    assert!(desk.telegram.texts().concat().contains("may hold secrets"));
    assert!(desk.telegram.record().shown.iter().all(|message| message.files.is_empty()));
}
