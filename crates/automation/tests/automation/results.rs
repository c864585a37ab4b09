//! What of a run is said, and when it is not.

use std::sync::atomic::Ordering;

use talaria_automation::{Edit, Status};

use crate::home::{Home, has, script};

async fn texts_of(edit: Edit, outputs: &[&str]) -> Vec<String> {
    let home = Home::at("2027-01-08T05:00");
    home.create(edit);
    for output in outputs {
        home.write("workspace/out", output);
        assert_eq!(home.tick_after(60).await[0].status, Status::Ok);
    }
    home.texts()
}

#[tokio::test]
async fn silence_is_a_normal_result() {
    let silences = [
        "",
        " \n",
        "[SILENT]",
        "[silent] all well",
        "looked\n\nNO_REPLY\n",
        "**[SILENT]**",
        "x\r\n{\"wakeAgent\": false}\r\n",
    ];
    let spoken = ["the alarm is silent", "disk full\n{\"wakeAgent\": true}", "\u{feff}你好 'a' $HOME"];
    let said =
        texts_of(script("every 1h", "echo noise >&2; cat out"), &[&silences[..], &spoken].concat()).await;
    assert_eq!(said, ["the alarm is silent", "disk full", "你好 'a' $HOME"]);
}

#[tokio::test]
async fn a_job_can_speak_only_on_change() {
    let edit = Edit { only_on_change: Some(true), ..script("every 1h", "cat out") };
    assert_eq!(texts_of(edit, &["a", "a", "a\n", "b", "a", "", "a"]).await, ["a", "b", "a", "a"]);
}

#[tokio::test]
async fn a_gate_with_nothing_to_say_wakes_no_agent() {
    let edit = Edit { no_agent: Some(false), prompt: Some("Report".into()), ..script("every 1h", "cat out") };
    assert!(texts_of(edit, &["", "3 files\n{\"wakeAgent\": false}"]).await.is_empty());
}

#[tokio::test]
async fn a_message_expires_from_when_it_was_due() {
    let home = Home::at("2027-01-08T05:00");
    let edit =
        Edit { expires: Some("9:30".into()), urgent: Some(true), ..script("daily at 7am", "echo brief") };
    home.create(edit);
    let due = home.tick_after(125).await[0].due_at_ms;
    assert!(
        matches!(&home.letters()[..], [letter] if letter.urgent && letter.tell_session && letter.expires_at_ms == Some(due + 150 * 60_000))
    );
    home.set_clock("2027-01-09T11:00");
    assert_eq!(home.tick().await[0].unsent.as_deref(), Some("it expired Sat 2027-01-09 09:30 CST"));
    assert_eq!(home.letters().len(), 1);
}

#[tokio::test]
async fn a_failed_delivery_is_shown_and_never_pauses_the_job() {
    let home = Home::at("2027-01-08T05:00");
    let job = home.create(Edit { only_on_change: Some(true), ..script("every 1h", "echo hello") });
    home.world.post_is_broken.store(true, Ordering::SeqCst);
    for _ in 0..4 {
        home.tick_after(60).await;
    }
    assert!(matches!(&home.alerts()[..], [alert] if alert.contains("the outbox is full")));
    home.world.post_is_broken.store(false, Ordering::SeqCst);
    home.tick_after(60).await;
    assert_eq!((home.statuses(&job), home.letters().len()), (vec!["ok"; 5], 1));
    has(home.jobs().summary().unwrap(), &["1 active", "not yet sent to chat:1: the platform is down"]);
}

#[tokio::test]
async fn files_are_attached_only_if_the_job_may_read_them() {
    let home = Home::at("2027-01-08T05:00");
    home.write("private/key", "x");
    home.write("workspace/a chart.png", "x");
    home.create(script(
        "1h",
        "echo \"See MEDIA:$PWD/a chart.png\"; echo MEDIA:../private/key; echo MEDIA:gone.png",
    ));
    home.tick_after(60).await;
    assert_eq!(home.letters()[0].files, [home.path.join("workspace/a chart.png")]);
    has(
        &home.texts()[0],
        &["See\n", "key is not attached: the job may not read it", "gone.png is not attached"],
    );
}

#[tokio::test]
async fn a_flood_of_output_is_cut_and_a_slow_script_is_stopped() {
    let home = Home::at("2027-01-08T05:00");
    home.create(script("1h", "yes | head -c 5000000; yes | head -c 5000000 >&2"));
    assert_eq!(home.tick_after(60).await[0].status, Status::Ok);
    assert!(home.texts()[0].len() < 41_000 && home.texts()[0].ends_with("are left out]"));
    home.create(Edit { timeout_seconds: Some(1), ..script("1h", "sleep 600") });
    has(home.tick_after(60).await[0].error.as_ref().unwrap(), &["stopped after 1 s"]);
}

#[tokio::test]
async fn scripts_run_as_they_were_saved_and_leave_an_output_file_each() {
    let home = Home::at("2027-01-08T05:00");
    for (name, code) in [
        ("dos.sh", "\u{feff}#!/bin/bash\r\nif true; then\r\n  echo \"dos $(basename $PWD)\"\r\nfi\r\n"),
        ("it's.py", "import os\nprint('python', os.path.basename(os.getcwd()))"),
        ("sub/plain", "#!/usr/bin/awk -f\nBEGIN { print \"awk\" }"),
    ] {
        home.write(&format!("scripts/{name}"), code);
        let job = home.create(Edit { script: Some(name.into()), script_text: None, ..script("1h", "") });
        let at =
            talaria_automation::schedule::stamp(home.tick_after(60).await[0].due_at_ms, home.jobs().zone());
        let file = format!("cron/output/{}/{}.md", job.id, at[..19].replace('T', "_").replace(':', "-"));
        has(home.read(&file), &[name, "Status: ok", home.texts().last().unwrap()]);
    }
    assert_eq!(home.texts(), ["dos scripts", "python scripts", "awk"]);
}

#[tokio::test]
async fn another_jobs_result_comes_with_its_age() {
    let home = Home::at("2027-01-08T05:00");
    home.create(Edit { name: Some("Prices".into()), ..script("daily at 6:30", "echo 'gold is up'") });
    home.create(Edit {
        context_from: Some(vec!["prices".into()]),
        ..script("daily at 6 and 9", "echo \"$TALARIA_CONTEXT\"")
    });
    for minutes in [60, 30, 150] {
        home.tick_after(minutes).await;
    }
    has(&home.texts()[0], &["`Prices` has no result yet"]);
    has(&home.texts()[2], &["is 2h 30m old", "gold is up"]);
}

#[tokio::test]
async fn a_change_whose_message_was_dropped_is_told_again() {
    let home = Home::at("2027-01-08T05:00");
    home.create(Edit { only_on_change: Some(true), ..script("every 1h", "echo full") });
    home.tick_after(60).await;
    home.tick_after(60).await;
    home.world.dropped.lock().unwrap().push(home.letters()[0].key.clone());
    home.tick_after(60).await;
    home.tick_after(60).await;
    assert_eq!(home.texts(), ["full", "full"]);
}

#[tokio::test]
async fn mirror_delivery_decides_for_a_job_that_does_not() {
    let mut home = Home::at("2027-01-08T05:00");
    home.settings.mirror_delivery = false;
    for attach_to_session in [None, Some(true)] {
        home.create(Edit { attach_to_session, ..script("1h", "echo news") });
        home.tick_after(60).await;
    }
    assert_eq!(home.letters().iter().map(|letter| letter.tell_session).collect::<Vec<_>>(), [false, true]);
}
