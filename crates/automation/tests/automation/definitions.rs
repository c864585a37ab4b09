//! The job file, as Hermes and people write it.

use serde_json::{Value, json};
use talaria_automation::Edit;

use crate::home::{Home, has, script};

fn from_hermes() -> Value {
    json!({
        "id": "0e8fef38e21a", "name": "快照", "prompt": "", "skills": [], "skill": null, "model": null, "base_url": null,
        "model_snapshot": "large", "script": "a.sh", "no_agent": true, "context_from": null,
        "schedule": { "kind": "cron", "expr": "15 7 * * *", "display": "15 7 * * *" },
        "repeat": { "times": 3, "completed": 1 }, "enabled": true, "state": "scheduled",
        "created_at": "2027-01-01T18:31:23.382055+08:00", "last_run_at": "2027-03-13T07:15:02.1-06:00",
        "deliver": "chat", "origin": { "platform": "chat", "chat_id": -100123, "chat_name": "Me", "thread_id": null },
    })
}

#[tokio::test]
async fn a_job_from_hermes_goes_on_where_it_was_and_running_it_writes_nothing() {
    let home = Home::at("2027-03-13T12:00");
    home.write("scripts/a.sh", "echo ran");
    let text = format!("\u{feff}{:#}", json!([from_hermes()])).replace('\n', "\r\n");
    home.write("cron/jobs.json", &text);
    let overview = home.jobs().overview(&home.jobs().find("快照").unwrap()).unwrap();
    assert_eq!(overview.next_ms.len(), 2);
    assert_eq!(
        jiff::Timestamp::from_millisecond(overview.next_ms[0]).unwrap().to_string(),
        "2027-03-14T12:15:00Z"
    );
    home.set_clock("2027-03-14T07:15");
    assert_eq!((home.tick().await.len(), home.read("cron/jobs.json")), (1, text));
}

#[tokio::test]
async fn a_bad_entry_stops_no_other_and_a_change_keeps_all_else() {
    let home = Home::at("2027-03-13T12:00");
    home.write("scripts/a.sh", "echo ran");
    let with = |id: &str, field: &str, value: Value| {
        let mut job = from_hermes();
        (job["id"], job["name"]) = (id.into(), id.into());
        job[field] = value;
        job
    };
    let bad = [
        (json!("text"), "not an object"),
        (with("../up", "prompt", json!("")), "`id` must be"),
        (with("b", "schedule", json!({ "kind": "cron", "expr": "often" })), "five fields"),
        (with("c", "no_agent", json!("yes")), "`no_agent` is wrong"),
        (with("d", "base_url", json!("http://127.0.0.1:1")), "under `providers`"),
        (from_hermes(), "the same `id`"),
        (with("e", "after", json!("e")), "leads back to itself"),
    ];
    let entries: Vec<Value> =
        [from_hermes()].into_iter().chain(bad.iter().map(|(entry, _)| entry.clone())).collect();
    let mut file = json!({ "mine": 1, "jobs": entries });
    home.write("cron/jobs.json", file.to_string());
    home.set_clock("2027-03-14T07:15");
    assert_eq!((home.tick().await.len(), home.tick().await.len()), (1, 0));
    assert_eq!(home.alerts().len(), 1);
    has(&home.alerts()[0], &bad.map(|(_, words)| words));

    let (jobs, edit) = (home.jobs(), Edit { urgent: Some(true), ..Edit::default() });
    let old = jobs.find("0E8FEF38E21A").unwrap();
    jobs.replace(&old, &jobs.edited(&old, &edit, &home.path).unwrap()).unwrap();
    file["jobs"][0]["urgent"] = true.into();
    assert_eq!(serde_json::from_str::<Value>(&home.read("cron/jobs.json")).unwrap(), file);
    has(jobs.replace(&old, &old).unwrap_err(), &["changed elsewhere"]);
    assert_eq!(jobs.remove("c").unwrap(), "c");
}

#[tokio::test]
async fn an_edit_by_hand_moves_the_next_time() {
    let home = Home::at("2027-01-08T05:00");
    home.create(script("0 6 * * *", "true"));
    home.write("cron/jobs.json", home.read("cron/jobs.json").replace("\"expr\": \"0 6", "\"expr\": \"0 7"));
    assert_eq!((home.tick_after(60).await.len(), home.tick_after(60).await.len()), (0, 1));
    let sooner = "\"next_run_at\": \"2027-01-08T07:10\", \"state\"";
    home.write("cron/jobs.json", home.read("cron/jobs.json").replace("\"state\"", sooner));
    assert_eq!((home.tick_after(10).await.len(), home.tick_after(10).await.len()), (1, 0));
}

#[test]
fn nothing_is_written_over_a_file_that_cannot_be_read() {
    let home = Home::at("2027-01-08T05:00");
    for (text, words) in [
        (&b"{\"jobs\": [{},]}"[..], "line 1"),
        (b"{\"job\": []}", "list named `jobs`"),
        (b"\xff\xfe[\0", "UTF-8"),
    ] {
        home.write("cron/jobs.json", text);
        has(home.try_create(script("1h", "true")).unwrap_err(), &["jobs.json", words]);
        assert_eq!(std::fs::read(home.path.join("cron/jobs.json")).unwrap(), text);
    }
}

#[test]
fn writers_at_the_same_time_lose_nothing() {
    let home = Home::at("2027-01-08T05:00");
    home.store();
    std::thread::scope(|scope| {
        for _ in 0..6 {
            scope.spawn(|| (0..4).for_each(|_| drop(home.create(script("1h", "true")))));
        }
    });
    assert_eq!(home.jobs().list().unwrap().jobs.len(), 24);
}

#[test]
fn a_job_that_could_not_work_is_refused() {
    let home = Home::at("2027-01-08T05:00");
    home.write("elsewhere.sh", "true");
    home.write("scripts/a.sh", "true");
    std::os::unix::fs::symlink(home.path.join("elsewhere.sh"), home.path.join("scripts/link.sh")).unwrap();
    let (good, text) = (|| script("1h", "true"), |text: &str| Some(text.to_owned()));
    let file = |name| Edit { script: text(name), script_text: None, ..good() };
    for (edit, words) in [
        (file("b.sh"), "no script `b.sh`"),
        (file("../elsewhere.sh"), "no script"),
        (file("link.sh"), "not a link"),
        (file(""), "needs a script"),
        (Edit { script: text("check"), ..good() }, ".sh or .py"),
        (Edit { no_agent: None, ..good() }, "needs a prompt"),
        (Edit { schedule: None, ..good() }, "needs a schedule"),
        (Edit { deliver: text("chta"), ..good() }, "no such target"),
        (Edit { workdir: text("gone"), ..good() }, "does not exist"),
        (Edit { watch: text("gone/*.pdf"), ..good() }, "cannot watch"),
        (Edit { expires: text("soon"), ..good() }, "`expires` cannot be"),
        (Edit { context_from: Some(vec!["nobody".into()]), ..good() }, "no job `nobody`"),
        (Edit { grants: Some(vec!["hots:a".into()]), ..good() }, "unknown kind"),
        (Edit { prompt: text(&"x".repeat(70_000)), ..good() }, "64 kB"),
    ] {
        has(home.try_create(edit).expect_err(words), &[words]);
    }
    assert!(home.jobs().list().unwrap().jobs.is_empty());
}
