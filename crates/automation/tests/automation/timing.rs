//! Each due run happens once, whatever else does.

use std::sync::atomic::Ordering;

use talaria_automation::{Edit, State, Status};
use talaria_protocol::CancellationToken;

use crate::home::{Home, has, script, until};

#[tokio::test]
async fn k20_a_missed_run_catches_up_once_and_the_rest_show_as_skipped() {
    let home = Home::at("2027-01-08T05:00");
    let job = home.create(script("0 6 * * *", "echo up"));
    for (time, runs) in [("2027-01-08T05:58", 0), ("2027-01-08T06:05", 1), ("2027-01-08T06:30", 0)] {
        home.set_clock(time);
        assert_eq!(home.tick().await.len(), runs, "{time}");
    }
    has(&home.letters()[0].text, &["late: it was due Fri 2027-01-08 06:00"]);

    home.set_clock("2027-01-15T12:00");
    assert!(matches!(&home.tick().await[..], [run] if run.late));
    assert_eq!(home.statuses(&job), [&["ok"][..], &["skipped"; 6], &["ok"]].concat());
    home.set_clock("2027-01-16T06:00");
    assert!(matches!(&home.tick().await[..], [run] if !run.late));
}

#[tokio::test]
async fn a_year_down_leaves_a_short_history() {
    let home = Home::at("2027-01-08T05:00");
    let job = home.create(script("every 1m", "true"));
    assert_eq!(home.tick_after(365 * 24 * 60).await.len(), 1);
    let runs = home.jobs().runs(Some(&job.id), 1000).unwrap();
    assert_eq!(runs.len(), 50);
    has(runs[49].error.as_ref().unwrap(), &["at least", "from Fri 2027-01-08 05:01"]);
    assert_eq!((home.tick().await.len(), home.tick_after(1).await.len()), (0, 1));
}

#[tokio::test]
async fn many_processes_run_a_job_once_and_never_beside_itself() {
    let home = Home::at("2027-01-08T05:00");
    let job = home.create(script("every 1m", "echo run >> log; while [ ! -e go ]; do sleep 0.02; done"));
    home.pass(60);
    let others = async {
        until("it runs", || home.read("workspace/log") == "run\n").await;
        assert!(home.tick().await.is_empty() && home.tick_after(3).await.is_empty());
        has(
            home.scheduler().run_now(&job, &CancellationToken::new()).await.unwrap_err(),
            &["is running now"],
        );
        home.write("workspace/go", "");
    };
    tokio::join!(home.tick(), home.tick(), others);
    assert_eq!(home.read("workspace/log"), "run\n");
    home.tick().await;
    assert_eq!(home.statuses(&job), ["ok", "skipped", "skipped", "ok"]);
}

#[tokio::test]
async fn a_script_that_is_cut_short_is_reported_and_not_run_again() {
    let home = Home::at("2027-01-08T05:00");
    let job = home.create(script(
        "every 1h",
        "echo paid >> ledger; while [ ! -e go ]; do sleep 0.02; done; echo >> over",
    ));
    home.pass(3600);
    tokio::select! {
        _ = home.tick() => panic!("it ended"),
        () = until("it has paid", || !home.read("workspace/ledger").is_empty()) => {}
    }
    home.write("workspace/go", "");
    until("it is over", || !home.read("workspace/over").is_empty()).await;
    home.tick().await;
    home.tick().await;
    assert_eq!((home.read("workspace/ledger"), home.statuses(&job)), ("paid\n".into(), vec!["unknown"]));
    assert!(matches!(&home.texts()[..], [text] if text.contains("outcome is unknown")));
}

#[tokio::test]
async fn three_failures_in_a_row_pause_the_job_and_tell_the_owner() {
    let home = Home::at("2027-01-08T05:00");
    let job = home.create(script("every 1h", "[ -e mended ] || { echo 'bad hunter2' >&2; exit 3; }"));
    for _ in 0..5 {
        home.tick_after(60).await;
    }
    assert_eq!(home.statuses(&job), ["failed"; 3]);
    assert_eq!(home.texts(), ["The job `job.sh` failed: job.sh ended with status 3\nbad [hidden]"]);
    assert!(matches!(&home.alerts()[..], [alert] if alert.contains(&format!("cron resume {}", job.id))));
    assert_eq!(home.jobs().find(&job.id).unwrap().state, State::Paused);

    home.jobs().resume(&job.id).unwrap();
    assert!(home.tick().await.is_empty());
    home.tick_after(60).await;
    assert!(home.jobs().find(&job.id).unwrap().is_active());
    home.write("workspace/mended", "");
    home.tick_after(60).await;
    assert_eq!(home.statuses(&job)[3..], ["failed", "ok"]);
}

#[tokio::test]
async fn an_outage_backs_off_and_resumes_by_itself() {
    let home = Home::at("2027-01-08T05:00");
    let code =
        "echo >> tries; [ -e online ] || { echo 'curl: (6) Could not resolve host' >&2; exit 6; }; echo news";
    let job = home.create(script("every 10m", code));
    home.pass(9 * 60);
    let mut tried_at = Vec::new();
    for minute in 0..100 {
        tried_at.extend(home.tick_after(1).await.first().map(|_| minute));
    }
    assert_eq!(tried_at, [0, 1, 3, 7, 15, 31, 61, 91]);
    assert!(home.letters().is_empty() && home.alerts().len() == 1);

    home.write("workspace/online", "");
    assert_eq!(home.tick_after(22).await[0].status, Status::Ok);
    assert!(home.tick().await.is_empty());
    home.tick_after(9).await;
    assert_eq!(home.texts(), ["news", "news"]);
    assert!(!home.statuses(&job).contains(&"failed"));
}

#[tokio::test]
async fn a_quiet_failure_is_an_outage_only_once_the_route_has_gone_and_only_for_a_day() {
    let home = Home::at("2027-01-08T05:00");
    home.create(script("every 1h", "[ ! -e down ]"));
    home.tick_after(60).await;
    home.write("workspace/down", "");
    home.world.is_offline.store(true, Ordering::SeqCst);
    for _ in 0..4 {
        assert_eq!(home.tick_after(60).await[0].status, Status::Waiting);
    }
    has(home.tick_after(24 * 60).await[0].error.as_ref().unwrap(), &["has lasted for a day"]);
}

#[tokio::test]
async fn a_job_ends_after_its_last_run_unless_that_fails() {
    let home = Home::at("2027-01-08T05:00");
    home.create(script("30m", "echo once"));
    home.create(Edit { repeat: Some(2), ..script("every 1h", "echo twice") });
    let failing = home.create(Edit { deliver: Some("local".into()), ..script("45m", "exit 1") });
    for _ in 0..8 {
        home.tick_after(30).await;
    }
    assert_eq!(home.texts(), ["once", "twice", "twice"]);
    let jobs = home.jobs();
    assert!(matches!(&jobs.list().unwrap().jobs[..], [left] if left.state == State::Error));
    assert_eq!(home.alerts().len(), 1);

    let old = jobs.find(&failing.id).unwrap();
    jobs.replace(&old, &jobs.edited(&old, &script("5m", "echo mended"), &home.path).unwrap()).unwrap();
    assert_eq!(home.tick_after(5).await[0].result, "mended");
}

#[tokio::test]
async fn the_daemon_follows_the_clock_the_file_and_a_reload() {
    let home = Home::at("2027-01-08T05:00");
    let (scheduler, stop) = (home.scheduler(), CancellationToken::new());
    let daemon = tokio::spawn(scheduler.clone().run(stop.clone()));
    until("it serves", || home.jobs().is_served()).await;
    let job =
        home.create(script("0 6 * * *", "echo >> log; while [ ! -e go ]; do sleep 0.02; done; echo one"));
    home.set_clock("2027-01-08T06:00");
    until("it runs", || !home.read("workspace/log").is_empty()).await;
    scheduler.reload(home.jobs(), home.world.clone());
    home.write("workspace/go", "");
    until("it is over", || home.statuses(&job) == ["ok"]).await;

    let good = home.read("cron/jobs.json");
    home.write("cron/jobs.json", &good[..good.len() / 2]);
    home.set_clock("2027-01-09T06:00");
    until("the last good file has run", || home.statuses(&job) == ["ok"; 2]).await;
    home.write("cron/jobs.json", good.replace("echo one", "echo two"));
    home.jobs().start(&job).await.unwrap();
    until("the edit has run", || home.texts() == ["one", "one", "two"]).await;
    assert!(matches!(&home.alerts()[..], [alert] if alert.contains("not valid JSON")));
    stop.cancel();
    daemon.await.unwrap();
    assert!(!home.jobs().is_served());
}

const WHEN_ONLINE: &str = "[ -e online ] || exit 75; echo news";

#[tokio::test]
async fn a_single_run_that_is_paused_in_an_outage_goes_on_when_it_is_resumed() {
    let home = Home::at("2027-01-08T05:00");
    let job = home.create(script("30m", WHEN_ONLINE));
    assert_eq!(home.tick_after(30).await[0].status, Status::Waiting);
    home.jobs().pause(&job.id, "not now").unwrap();
    home.write("workspace/online", "");
    assert!(home.tick_after(60).await.is_empty());
    home.jobs().resume(&job.id).unwrap();
    home.tick().await;
    home.tick_after(60).await;
    assert_eq!((home.statuses(&job), home.texts()), (vec!["ok"], vec!["news".to_owned()]));
}

#[tokio::test]
async fn a_single_run_that_is_put_off_in_an_outage_waits_for_its_new_time() {
    let home = Home::at("2027-01-08T05:00");
    let (job, jobs) = (home.create(script("30m", WHEN_ONLINE)), home.jobs());
    home.tick_after(30).await;
    let later = Edit { schedule: Some("2h".into()), ..Edit::default() };
    jobs.replace(&job, &jobs.edited(&job, &later, &home.path).unwrap()).unwrap();
    home.write("workspace/online", "");
    home.tick_after(60).await;
    assert!(home.letters().is_empty());
    home.tick_after(60).await;
    assert_eq!(home.statuses(&job), ["skipped", "ok"]);
}

#[test]
fn a_single_time_cannot_be_told_to_repeat() {
    let twice = Edit { repeat: Some(2), ..script("30m", "true") };
    has(Home::at("2027-01-08T05:00").try_create(twice).unwrap_err(), &["every 30m"]);
}

#[tokio::test]
async fn no_more_jobs_run_at_once_than_max_parallel_jobs() {
    let mut home = Home::at("2027-01-08T05:00");
    home.settings.max_parallel_jobs = 2.try_into().ok();
    for _ in 0..5 {
        home.create(script("every 1h", "echo >> begun; while [ ! -e go ]; do sleep 0.02; done"));
    }
    let onlooker = async {
        until("two run", || home.read("workspace/begun").len() >= 2).await;
        let runs = home.jobs().runs(None, 10).unwrap();
        home.write("workspace/go", "");
        runs.iter().filter(|run| run.status == Status::Queued).count()
    };
    let (runs, queued) = tokio::join!(home.tick_after(60), onlooker);
    assert_eq!((runs.len(), queued), (5, 3));
}
