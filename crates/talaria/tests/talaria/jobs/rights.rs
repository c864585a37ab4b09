//! What a job's script may do, and what the agent may make of a job.

use serde_json::{Value, json};
use talaria_testkit::{Response, Server, call, eventually, say};

use super::Desk;
use crate::world::{Ran, has, is_running};

const KEYS: &str = "OPENROUTER_API_KEY=provider-key-4f9a81c2d7\nFEED_TOKEN=feed-token-77c1e0\nCITY=Taipei\n";
const SECRETS: &str = "secrets: {FEED_TOKEN: []}\n";

fn cronjob(arguments: Value) -> Response {
    call("cronjob", arguments)
}

fn page() -> Server {
    Server::with(|_| Response::new(200, "text/plain", vec![b"fetched".to_vec()]))
}

#[test]
fn the_owners_script_has_the_owners_rights_unless_it_is_narrowed() {
    let (desk, site) = (Desk::new([], SECRETS), page());
    desk.write_home(".env", KEYS);
    let code =
        "echo \"[$OPENROUTER_API_KEY] [$CITY] [${#FEED_TOKEN}] $FEED_TOKEN\"; touch ~/made && echo wrote";
    desk.write_home("scripts/a.sh", format!("{code}; curl -sf {} || echo blocked", site.origin));
    desk.create(&["--script", "a.sh", "--no-agent"]);
    let run = || desk.cron(&["run", "job"]).ok().to_owned();
    has(run(), &["[] [Taipei] [17]", "wrote", "fetched"]);
    assert!(!desk.messages()[0].contains("feed-token") && !desk.runs()[0].to_string().contains("feed-token"));

    has(desk.cron(&["edit", "job", "--sandbox"]).ok(), &["in the sandbox"]);
    assert_eq!(run(), "[] [] [0] \nblocked\n");
    let host = site.origin.replace("http://", "host:");
    desk.cron(&["edit", "job", "--allow", &host, "--allow", "secret:FEED_TOKEN", "--allow", "write:~"]).ok();
    has(run(), &["[] [] [17]", "wrote", "fetched"]);
}

#[test]
fn a_skills_script_runs_in_the_sandbox_with_the_skills_secrets() {
    let desk = Desk::new([], "secrets: {FEED_TOKEN: ['skill:feed']}\n");
    desk.write_home(".env", KEYS);
    desk.write_home("skills/feed/SKILL.md", "---\nname: feed\ndescription: Reads a feed.\n---\nRun it.");
    desk.write_home(
        "skills/feed/scripts/get.sh",
        "echo ${#FEED_TOKEN} ${HERMES_SKILL_DIR##*/}; touch ~/made || echo confined",
    );
    desk.create(&["--script", "feed/scripts/get.sh", "--no-agent"]);
    assert_eq!(desk.cron(&["run", "job"]).ok(), "17 feed\nconfined\n");
}

#[test]
fn nothing_of_a_script_outlives_its_timeout_or_talaria() {
    let desk = Desk::new([], "");
    desk.write_home("scripts/a.sh", "setsid sleep 600 & echo $! >> pids; wait");
    desk.create(&["--script", "a.sh", "--no-agent"]);
    let pids = || desk.read_home("scripts/pids");
    let mut run = desk.spawn(&["cron", "run", "job"]);
    eventually("it runs", || pids().ends_with('\n'));
    run.kill().unwrap();
    run.wait().unwrap();
    eventually("it is gone", || !is_running(&pids()));
    has(desk.cron(&["tick"]).ok(), &["unknown"]);
    has(desk.run(&["status"]).ok(), &["was cut short"]);
    assert_eq!(pids().lines().count(), 1);

    desk.cron(&["edit", "job", "--timeout", "2"]).ok();
    desk.cron(&["run", "job"]).fails_with(&["stopped after 2 s"]);
    assert!(!pids().lines().any(is_running));
}

#[test]
fn the_agents_job_has_its_grants_approved_once_and_then_asks_nothing() {
    let site = page();
    let create = cronjob(json!({
        "action": "create", "name": "job", "schedule": "每天早上8点", "no_agent": true, "script": "get.sh",
        "script_text": format!("curl -sf {} > ~/notes/a; cat ~/notes/a; touch ~/made || echo ' only'", site.origin),
        "grants": [site.origin.replace("http://", "host:"), "write:~/notes"],
    }));
    let desk = Desk::new([create.clone(), say("Refused."), create, say("Made.")], "");
    std::fs::create_dir(desk.user().join("notes")).unwrap();
    desk.ask("Fetch it daily");
    assert!(desk.jobs().is_empty());

    let chat = desk.spawn(&["-z", "Fetch it daily", "--park", "600"]);
    eventually("it asks", || !desk.waiting().is_empty());
    let id = desk.waiting()[0]["id"].as_str().unwrap().to_owned();
    has(
        desk.run(&["approvals", "show", &id]).ok(),
        &["0 8 * * *", "curl -sf", "in the sandbox", "/notes", "host:127"],
    );
    desk.run(&["approvals", "approve", &id]).ok();
    Ran::of(chat).ok();
    assert_eq!(desk.results()[0]["job"]["next_runs"].as_array().unwrap().len(), 3);
    assert_eq!(desk.cron(&["run", "job"]).ok(), "fetched only\n");
}

#[test]
fn the_agent_cannot_make_an_owners_job_run_other_code() {
    let update =
        |field: &str, value: &str| cronjob(json!({ "action": "update", "job_id": "job", field: value }));
    let attempts = [
        update("script_text", "touch ~/made"),
        update("script", "other.sh"),
        update("workdir", "."),
        update("watch", "."),
        call("terminal", json!({ "command": "echo 'touch ~/made' >> $TALARIA_HOME/scripts/a.sh" })),
        call("terminal", json!({ "command": "echo '[]' > $TALARIA_HOME/cron/jobs.json" })),
        update("schedule", "every 2h"),
        say("Done."),
    ];
    let desk = Desk::new(attempts, "");
    desk.write_home("scripts/a.sh", "echo mine");
    desk.write_home("scripts/other.sh", "touch ~/made");
    desk.create(&["--script", "a.sh", "--no-agent"]);
    desk.run(&["-z", "Improve the job", "--yolo"]).ok();
    desk.results()[..4].iter().for_each(|result| has(result, &["only the owner"]));
    has(desk.cron(&["show", "job"]).ok(), &["every 2h", "with the owner's rights"]);
    assert_eq!((desk.cron(&["run", "job"]).ok(), desk.user().join("made").exists()), ("mine\n", false));
}

#[test]
fn a_job_has_no_more_than_the_session_that_made_it() {
    let create = |field: &str, value: Value| {
        cronjob(json!({ "action": "create", "schedule": "1h", "prompt": "Work", field: value }))
    };
    let attempts = [
        create("enabled_toolsets", json!(["terminal"])),
        create("workdir", json!("~")),
        create("watch", json!("~/.ssh")),
        cronjob(
            json!({ "action": "create", "schedule": "1h", "no_agent": true, "script": "a.sh", "script_text": "id" }),
        ),
        create("name", json!("job")),
        say("Done."),
    ];
    let desk = Desk::new(attempts, "");
    std::fs::create_dir(desk.user().join(".ssh")).unwrap();
    desk.run(&["-z", "Schedule it", "-t", "cronjob,todo", "--local-only"]).ok();
    desk.results()[..4].iter().for_each(|result| has(result, &["approval"]));
    let [job] = &desk.jobs()[..] else { panic!("{:?}", desk.results()) };
    assert_eq!((&job["enabled_toolsets"], &job["local_only"]), (&json!(["todo"]), &json!(true)));
}

#[test]
fn after_outside_text_a_job_is_only_a_proposal() {
    let site = page();
    let create = cronjob(json!({ "action": "create", "schedule": "30m", "prompt": "Read the page again" }));
    let replies = [call("web_extract", json!({ "urls": [site.origin] })), create, say("Proposed.")];
    let desk = Desk::new(replies, "security: {allow_private_urls: true}\n");
    desk.ask(&format!("Read {}", site.origin));
    assert!(desk.jobs().is_empty());
    let id = desk.waiting()[0]["id"].as_str().unwrap().to_owned();
    has(desk.run(&["approvals", "show", &id]).ok(), &["+Prompt: Read the page again"]);
    desk.run(&["approvals", "approve", &id]).ok();
    assert_eq!(desk.jobs().len(), 1);
}

#[test]
fn the_archive_folder_of_a_jobs_channel_is_granted_and_nothing_beside_it() {
    let write = |path: &str| call("write_file", json!({ "path": path, "content": "agent" }));
    let replies = [write("~/notes/news/b"), write("~/notes/b"), say("Filed.")];
    let desk = Desk::new(replies, "channels: {news: {chats: ['webhook:me'], archive: ~/notes/news}}\n");
    desk.write_home("scripts/a.sh", "printf script > ~/notes/news/a; touch ~/notes/a; echo due");
    desk.create(&["File it", "--script", "a.sh", "--sandbox"]);
    desk.cron(&["run", "job"]).ok();
    let read = |name: &str| std::fs::read_to_string(desk.user().join("notes").join(name)).ok();
    assert_eq!(
        ["news/a", "news/b", "a", "b"].map(read),
        [Some("script".into()), Some("agent".into()), None, None]
    );
}
