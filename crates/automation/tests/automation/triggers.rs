//! Files, webhooks and other jobs start a job.

use std::io::Write;

use talaria_automation::Edit;
use talaria_protocol::{CancellationToken, Triggers};

use crate::home::{Home, has, script, until};

#[tokio::test]
async fn a_file_starts_a_job_once_it_is_fully_written() {
    let home = Home::at("2027-01-08T05:00");
    home.write("inbox/old.txt", "old");
    home.create(Edit { watch: Some("inbox/*.txt".into()), ..script("", "cat \"$TALARIA_FILE\"") });
    // These arrive while no daemon runs.
    for (name, text) in
        [("发票 1.TXT", "invoice"), ("other.pdf", "no"), (".hidden.txt", "no"), ("b.txt.part", "renamed")]
    {
        home.write(&format!("inbox/{name}"), text);
    }
    let mut slow = std::fs::File::create(home.path.join("inbox/slow.txt")).unwrap();
    slow.write_all(b"half").unwrap();
    let (scheduler, stop) = (home.scheduler(), CancellationToken::new());
    let daemon = tokio::spawn(scheduler.clone().run(stop.clone()));
    let said = async |count: usize| {
        until("a run has spoken", || {
            home.pass(1);
            scheduler.wake();
            home.texts().len() >= count
        })
        .await
    };
    said(1).await;
    std::fs::rename(home.path.join("inbox/b.txt.part"), home.path.join("inbox/b.txt")).unwrap();
    said(2).await;
    slow.write_all(b" and whole").unwrap();
    drop(slow);
    said(3).await;
    home.write("inbox/old.txt", "changed");
    said(4).await;
    stop.cancel();
    daemon.await.unwrap();
    home.tick().await;
    assert_eq!(home.texts(), ["invoice", "renamed", "half and whole", "changed"]);
}

#[tokio::test]
async fn a_job_that_keeps_changing_what_it_watches_is_paused() {
    let home = Home::at("2027-01-08T05:00");
    let job =
        home.create(Edit { watch: Some("note.md".into()), ..script("", "echo more >> \"$TALARIA_FILE\"") });
    home.write("note.md", "");
    let (scheduler, stop) = (home.scheduler(), CancellationToken::new());
    let daemon = tokio::spawn(scheduler.clone().run(stop.clone()));
    until("it is paused", || {
        home.pass(5);
        scheduler.wake();
        !scheduler.jobs().find(&job.id).unwrap().is_active()
    })
    .await;
    stop.cancel();
    daemon.await.unwrap();
    has(home.alerts().join("\n"), &["seems to be starting itself"]);
}

#[tokio::test]
async fn a_webhook_runs_its_jobs_once_for_each_key() {
    let home = Home::at("2027-01-08T05:00");
    home.create(Edit { webhook: Some("deploy".into()), ..script("", "cat") });
    let (scheduler, payload) = (home.scheduler(), "{\"a\": \"'; touch made; ' $(touch made) %s\"}");
    for (route, key, jobs) in [("deploy", "1", 1), ("deploy", "1", 1), ("deploy", "2", 1), ("other", "3", 0)]
    {
        assert_eq!(scheduler.webhook(route, key, payload).await, Ok(jobs));
    }
    home.tick().await;
    scheduler.webhook("deploy", "1", payload).await.unwrap();
    home.tick().await;
    assert_eq!(home.texts(), [payload; 2]);
    assert_eq!(home.letters()[0].outside.as_deref(), Some("the webhook deploy"));
    assert!(!home.path.join("workspace/made").exists());
    for key in 0..100 {
        scheduler.webhook("deploy", &format!("flood {key}"), "").await.unwrap();
    }
    has(scheduler.webhook("deploy", "one more", "").await.unwrap_err(), &["100 runs", "try later"]);
}

#[tokio::test]
async fn a_job_follows_anothers_success_and_a_cycle_is_refused() {
    let home = Home::at("2027-01-08T05:00");
    let after = |name: &str, code| Edit { after: Some(vec![name.to_owned()]), ..script("", code) };
    let first = home.create(script("every 1h", "[ ! -e broken ] && echo a"));
    let second = home.create(after(&first.id, "echo $(cat) b"));
    let third = home.create(after(&second.id, "echo $(cat) c"));
    home.tick_after(60).await;
    assert_eq!(home.texts(), ["a", "a b", "a b c"]);
    assert_eq!(home.scheduler().run_now(&second, &CancellationToken::new()).await.unwrap().len(), 2);
    home.write("workspace/broken", "");
    assert_eq!(home.tick_after(60).await.len(), 1);

    let jobs = home.jobs();
    let circle = Edit { after: Some(vec![third.id]), ..Edit::default() };
    has(jobs.edited(&first, &circle, &home.path).unwrap_err(), &["would start itself"]);
    has(jobs.remove(&first.id).unwrap_err(), &["runs after"]);
}

#[tokio::test]
async fn what_has_triggered_a_job_is_kept_while_it_is_paused() {
    let home = Home::at("2027-01-08T05:00");
    let job = home.create(Edit { webhook: Some("order".into()), ..script("", "[ -e mended ] && cat") });
    for order in ["1", "2", "3", "4", "5"] {
        home.scheduler().webhook("order", order, order).await.unwrap();
    }
    home.tick().await;
    assert_eq!(home.statuses(&job), ["failed", "failed", "failed", "queued", "queued"]);
    has(home.jobs().summary().unwrap(), &["1 paused", "paused; failed"]);
    home.write("workspace/mended", "");
    home.jobs().resume(&job.id).unwrap();
    home.tick().await;
    assert_eq!(home.texts()[1..], ["4", "5"]);
}
