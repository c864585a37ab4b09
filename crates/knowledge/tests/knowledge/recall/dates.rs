//! Dates as people write them, and the listing of what happened.

use serde_json::json;
use talaria_protocol::{Effect, Entry, Row, RowWrite, Rows, ToolStatus, Trust};
use talaria_testkit::mutations;

use super::{Past, column, finished, ms, owner, said};

#[tokio::test]
async fn a_date_names_its_whole_day_week_or_month_in_the_owners_zone() {
    let past = Past::new();
    for time in [
        "2025-12-25T12:00",
        "2026-02-28T23:59",
        "2026-03-06T12:00",
        "2026-03-09T00:00",
        "2026-03-10T23:59",
        "2026-03-11T00:00",
        "2026-03-11T09:00",
    ] {
        past.add_as(&time[5..13], Trust::Owner, ms(&format!("{time}+08:00")), [said("x")]);
    }
    let listed = async |request| column(&past.ask(request).await["sessions"], "session_id").join(" ");
    for (ways, expected) in [
        (&["today", " TODAY ", "今天", "Wed", "2026-03-11"][..], "03-11T09 03-11T00"),
        (
            &[
                "yesterday",
                "昨天",
                "2026/3/10",
                "2026.03.10",
                "20260310",
                "２０２６年３月１０日",
                "3月10号",
                "三月十日",
            ],
            "03-10T23",
        ),
        (
            &["10 March 2026", "Mar 10th, 2026", "march 10", "a day ago", "tuesday", "星期二", "这周二"],
            "03-10T23",
        ),
        (
            &["2 days ago", "two days ago", "前天", "兩天前", "the day before yesterday", "this monday"],
            "03-09T00",
        ),
        (&["last friday", "上週五", "上个星期五"], "03-06T12"),
        (&["last week", "上周"], "03-06T12"),
        (&["this week", "本周", "past 3 days", "最近三天"], "03-11T09 03-11T00 03-10T23 03-09T00"),
        (&["last month", "上個月", "February", "2026-02", "2月", "feb 2026"], "02-28T23"),
        (&["25/12/2025", "12/25/2025", "12-25", "Dec 25", "2025", "去年", "last year"], "12-25T12"),
    ] {
        for way in ways {
            assert_eq!(listed(json!({ "since": way, "until": way })).await, expected, "{way}");
        }
    }
    for way in [
        "2h",
        "2 hours ago",
        "两小时前",
        "8:30",
        "2026-03-11T08:30",
        "today at 8:30am",
        "2026-03-11T00:30:00Z",
    ] {
        assert_eq!(listed(json!({ "since": way })).await, "03-11T09", "{way}");
    }
    for way in [
        "03/04/2026",
        "2026-02-30",
        "soonish",
        "today 25:00",
        "99999999999999999999 days ago",
        "9999999 years",
    ] {
        assert!(
            past.ask_as(owner(), json!({ "since": way })).await.unwrap_err().contains("write it like"),
            "{way}"
        );
    }
    let backwards = past.ask_as(owner(), json!({ "since": "today", "until": "last week" })).await;
    assert!(backwards.unwrap_err().contains("swap"));
}

#[tokio::test]
async fn a_day_is_listed_with_its_sessions_job_runs_and_changed_files() {
    let past = Past::new();
    let (then, later) = (ms("2026-03-10T07:00+08:00"), ms("2026-03-11T07:00+08:00"));
    let write = |path: &str, status| {
        let effects = vec![Effect::Write { path: path.into() }];
        let started =
            Entry::ToolStarted { call: "c".into(), tool: "patch".into(), summary: String::new(), effects };
        [said(path), started, finished("patch", status, json!({}))]
    };
    past.add_as("s", Trust::Owner, then, write("/kept", ToolStatus::Ok));
    past.add_as("s", Trust::Owner, then, write("/failed", ToolStatus::Failed));
    past.add_as("s", Trust::Owner, then, write("/undone", ToolStatus::Ok));
    past.add_as("s", Trust::Owner, then, [Entry::Undone { turn: 7, turns: 1 }]);
    past.add_as("s", Trust::Owner, later, write("/later", ToolStatus::Ok));
    for at_ms in [then, later] {
        let value =
            json!({ "name": "digest", "status": "ok", "started_at_ms": at_ms, "finished_at_ms": null });
        let row = Row { key: at_ms.to_string(), group: "job".into(), open: false, at_ms, value };
        past.store.write(&[RowWrite::Put("runs", &row)]).unwrap();
    }

    let day = past.ask(json!({ "since": "yesterday", "until": "yesterday" })).await;
    assert_eq!(column(&day["sessions"], "message_count"), ["4"]);
    assert_eq!(column(&day["job_runs"], "started"), ["2026-03-10 07:00"]);
    assert_eq!(column(&day["changed_files"], "path"), ["/kept"]);
    let latest = past.ask(json!({ "since": "yesterday", "limit": 1 })).await;
    assert_eq!(column(&latest["changed_files"], "path"), ["/later"]);
    assert_eq!(latest["notes"].as_array().unwrap().len(), 2);
}

#[tokio::test]
async fn fuzzed_dates_are_read_or_refused_with_an_example() {
    let samples = [
        "2026-03-10T09:00+08:00",
        "Mar 10th, 2026 at 11:30 pm",
        "20260310",
        "past 3 weeks",
        "90 minutes ago",
        "上个星期三",
        "２０２６年十二月二十一号",
    ];
    let past = Past::new();
    for text in mutations(&samples) {
        if let Err(error) = past.ask_as(owner(), json!({ "since": text })).await {
            assert!(error.contains("write it like"), "{error}");
        }
    }
}
