//! A week of 41 jobs across Chicago's change to summer time. Only the clock is simulated.

use std::collections::BTreeSet;

use jiff::{SignedDuration, Timestamp};
use serde_json::json;
use talaria_testkit::{Response, Server, call, fail, say};

use super::Desk;
use crate::world::has;

const TOKEN: &str = "feed-token-77c1e0";
/// Thursday at midnight. The clocks go from 2 to 3 on Sunday, which is day 3.
const START: &str = "2027-03-11T06:00:00Z";
const EVERY_DAY: &[i64] = &[0, 1, 2, 3, 4, 5, 6];
const WEEKDAYS: &[i64] = &[0, 1, 4, 5, 6];

/// Minutes from the start, worked out with no time zone library.
fn at(days: &[i64], hour: i64, minute: i64) -> Vec<i64> {
    let (change, on_the_clock) = (3 * 1440 + 120, days.iter().map(|day| day * 1440 + hour * 60 + minute));
    on_the_clock.map(|time| if time < change { time } else { change.max(time - 60) }).collect()
}

fn schedules() -> Vec<(&'static str, Vec<i64>)> {
    vec![
        ("30 2 * * *", at(EVERY_DAY, 2, 30)),
        ("every weekday at 9am", at(WEEKDAYS, 9, 0)),
        ("每天晚上九点", at(EVERY_DAY, 21, 0)),
        ("0 9 * * 5-7", at(&[1, 2, 3], 9, 0)),
        ("every sunday at 1:30am", at(&[3], 1, 30)),
        ("every 12h", (1..14).map(|n| n * 720).collect()),
        ("0 7 15 * *", at(&[4], 7, 0)),
        ("2027-03-14T07:00", at(&[3], 7, 0)),
    ]
}

#[test]
fn a_week_of_41_jobs_runs_on_time_calls_a_model_for_two_and_asks_nothing() {
    let feed = Server::with(|request| match request.headers.get("authorization") {
        Some(key) if key == TOKEN => Response::new(200, "text/plain", vec![b"fresh\n".to_vec()]),
        _ => fail(401, "no key"),
    });
    let model = Server::with(|request| match request.results().is_empty() {
        true if request.body.contains("Write the brief") => {
            call("write_file", json!({ "path": "~/notes/brief.md", "content": "ok" }))
        }
        _ => say("All is well."),
    });
    let desk = Desk::with(
        model,
        "timezone: America/Chicago\nsecrets: {FEED_TOKEN: []}\napprovals: {cron_mode: ask, timeout: 1}\n",
    );
    std::fs::create_dir(desk.user().join("notes")).unwrap();
    desk.write_home(".env", format!("FEED_TOKEN={TOKEN}\n"));
    let (url, host) = (&feed.origin, feed.origin.replace("http://", "host:"));
    let note = "~/notes/$TALARIA_JOB";
    desk.write_home(
        "scripts/fetch.sh",
        format!("curl -sSf -H \"Authorization: $FEED_TOKEN\" {url} >> {note}"),
    );
    desk.write_home("scripts/quiet.sh", format!("echo fresh >> {note}; echo '{{\"wakeAgent\": false}}'"));
    desk.write_home("scripts/speak.py", "import os\nopen(os.path.expanduser('~/notes/' + os.environ['TALARIA_JOB']), 'a').write('fresh\\n')\nprint('steady')");

    let narrowed = ["--allow", &host, "--allow", "secret:FEED_TOKEN", "--allow", "write:~/notes"];
    let kinds = [
        vec!["--script", "fetch.sh", "--no-agent"],
        [&["--script", "fetch.sh", "--no-agent"], &narrowed[..]].concat(),
        vec!["--script", "quiet.sh", "Never woken"],
        vec!["--script", "quiet.sh", "--no-agent"],
        vec!["--script", "speak.py", "--no-agent", "--only-on-change"],
    ];
    let scripts = (0..39).map(|n| (schedules().swap_remove(n % 8), kinds[n % 5].clone()));
    let agents = [
        (
            ("every weekday at 7am", at(WEEKDAYS, 7, 0)),
            vec!["Write the brief", "--allow", "write:~/notes", "--context-from", "job 4"],
        ),
        (("0 21 * * sun", at(&[3], 21, 0)), vec!["Review the week"]),
    ];
    let mut jobs = Vec::new();
    for (n, ((schedule, times), flags)) in scripts.chain(agents).enumerate() {
        let name = format!("job {n}");
        let args = [
            &["create", schedule, "--name", &name, "--deliver", "webhook:me", "--now", START, "--json"],
            &flags[..],
        ];
        jobs.push((desk.cron(&args.concat()).json()["id"].as_str().unwrap().to_owned(), times));
    }
    assert_eq!(desk.jobs().len(), 41);

    let moment = |minutes: i64| START.parse::<Timestamp>().unwrap() + SignedDuration::from_mins(minutes);
    // A job that is early runs in the minute before, and one that is late does not run at its time.
    let moments: BTreeSet<i64> =
        jobs.iter().flat_map(|(_, times)| times).flat_map(|time| [time - 1, *time]).collect();
    for minutes in moments {
        desk.cron(&["tick", "--now", &moment(minutes).to_string()]).ok();
    }

    let runs = desk.runs();
    for (n, (id, times)) in jobs.iter().enumerate() {
        let own: Vec<_> = runs.iter().rev().filter(|run| run["job"] == **id).collect();
        assert!(own.iter().all(|run| run["status"] == "ok" && run["refused"] == json!([])), "{own:#?}");
        let started: Vec<i64> = own.iter().map(|run| run["started_at_ms"].as_i64().unwrap()).collect();
        assert_eq!(
            started,
            times.iter().map(|time| moment(*time).as_millisecond()).collect::<Vec<_>>(),
            "job {n}"
        );
        assert_eq!(own[0]["session"].is_string(), n >= 39, "job {n}");
        let notes = std::fs::read_to_string(desk.user().join("notes").join(id)).unwrap_or_default();
        assert_eq!(notes, "fresh\n".repeat(if n < 39 { times.len() } else { 0 }), "job {n}");
    }
    let requests = desk.model.requests();
    assert_eq!(requests.len(), 2 * 5 + 1);
    has(&requests.last().unwrap().body, &["`job 4` is 3d 4h 30m old", "steady"]);
    assert!(
        requests.iter().all(|request| !request.body.contains(TOKEN))
            && desk.user().join("notes/brief.md").exists()
    );
    assert_eq!(desk.messages().len(), 7 + 5 + 1, "{:?}", desk.messages());
    assert_eq!((desk.waiting().len(), &desk.run(&["status", "--json"]).json()["alerts"]), (0, &json!([])));
}
