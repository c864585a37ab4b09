//! The curator, on a clock of the test's own and a model that answers as it is told.

mod merging;

use std::collections::BTreeMap;
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;
use std::sync::atomic::{AtomicI64, AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};

use async_trait::async_trait;
use serde_json::{Value, json};
use talaria_knowledge::curator::{Curator, Pass, Report, Settings};
use talaria_knowledge::skills::{Setup, Skills, State};
use talaria_protocol::{Model, ModelError, ModelInfo, Reply, Request, Watch};

const BY_HAND: Pass = Pass { dry_run: false, consolidate: true, only_if_due: false };
const WHEN_DUE: Pass = Pass { only_if_due: true, ..BY_HAND };
const SEND: (&str, &str) = (
    "Send monthly invoices to clients",
    "Collect the hours, then run `scripts/send.sh` to mail each invoice.",
);
const MAIL: (&str, &str) = (
    "Mail monthly invoices to clients",
    "Collect the hours and mail each invoice. Rates are in references/rates.md. Run `scripts/pdf.sh` first.",
);
const MERGED: &str = "Collect the hours. Rates are in references/rates.md. Run `scripts/pdf.sh`, then `scripts/send.sh` to mail each invoice.";

type Answer = Box<dyn Fn() -> Result<String, ModelError> + Send>;

struct Editor {
    info: ModelInfo,
    answer: Mutex<Answer>,
    requests: AtomicUsize,
}

#[async_trait]
impl Model for Editor {
    fn info(&self) -> &ModelInfo {
        &self.info
    }

    async fn reply(&self, _: Request<'_>, _: Watch<'_>) -> Result<Reply, ModelError> {
        self.requests.fetch_add(1, Ordering::SeqCst);
        Ok(Reply { text: (self.answer.lock().unwrap())()?, ..Reply::default() })
    }
}

struct Library {
    home: tempfile::TempDir,
    day: Arc<AtomicI64>,
    skills: Arc<Skills>,
    curator: Curator,
    editor: Arc<Editor>,
}

fn merge(body: &str) -> String {
    json!({ "merge": true, "reason": "Same job.", "description": "Invoices: make and mail them", "body": body }).to_string()
}

fn has(text: impl ToString, words: &[&str]) {
    let text = text.to_string();
    words.iter().for_each(|word| assert!(text.contains(word), "no {word:?} in:\n{text}"));
}

impl Library {
    fn new() -> Self {
        let (home, day) = (tempfile::tempdir().unwrap(), Arc::new(AtomicI64::new(0)));
        let today = Arc::clone(&day);
        let clock = Arc::new(move || {
            jiff::Timestamp::from_second(1_700_000_000 + today.load(Ordering::SeqCst) * 86_400).unwrap()
        });
        let skills = Arc::new(Skills::new(Setup { clock, ..Setup::new(home.path().to_owned()) }));
        let curator = Curator::new(
            home.path().to_owned(),
            skills.clone(),
            Settings::default(),
            vec!["On Channel".to_owned()],
        );
        let answer: Answer = Box::new(|| Ok(format!("Here it is:\n```json\n{}\n```", merge(MERGED))));
        let editor =
            Arc::new(Editor { info: ModelInfo::default(), answer: Mutex::new(answer), requests: 0.into() });
        Self { home, day, skills, curator, editor }
    }

    fn path(&self, name: &str) -> PathBuf {
        self.home.path().join(name)
    }

    fn write(&self, name: &str, content: &str) {
        let path = self.path(name);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(&path, content).unwrap();
        if name.ends_with(".sh") {
            std::fs::set_permissions(path, std::fs::Permissions::from_mode(0o755)).unwrap();
        }
    }

    fn by_owner(&self, place: &str, (description, body): (&str, &str)) {
        let name = place.rsplit('/').next().unwrap();
        self.write(
            &format!("skills/{place}/SKILL.md"),
            &format!("---\nname: {name}\ndescription: {description}\n---\n{body}\n"),
        );
        self.skills.usage().update(name, |_, _| ()).unwrap();
    }

    fn by_agent(&self, place: &str, text: (&str, &str)) {
        self.by_owner(place, text);
        self.skills.claim(place.rsplit('/').next().unwrap(), &self.path(&format!("skills/{place}"))).unwrap();
    }

    /// One that overlaps with no other.
    fn lone(&self, name: &str) {
        self.by_agent(name, (name, name));
    }

    fn add_twins(&self) {
        self.write("skills/money/send-invoices/scripts/send.sh", "echo send");
        self.by_agent("money/send-invoices", SEND);
        self.write("skills/mail-invoices/scripts/pdf.sh", "echo pdf");
        self.write("skills/mail-invoices/references/rates.md", "时薪 500");
        self.by_agent("mail-invoices", MAIL);
        self.skills.usage().used("send-invoices").unwrap();
    }

    fn answer(&self, answer: impl Fn() -> Result<String, ModelError> + Send + 'static) {
        *self.editor.answer.lock().unwrap() = Box::new(answer);
    }

    async fn run(&self, day: i64, pass: Pass) -> Report {
        self.day.store(day, Ordering::SeqCst);
        self.curator.run(pass, async { Ok(self.editor.clone() as Arc<dyn Model>) }).await.unwrap()
    }

    fn requests(&self) -> usize {
        self.editor.requests.load(Ordering::SeqCst)
    }

    fn state(&self, name: &str) -> State {
        self.skills.usage().of(name).unwrap().state
    }

    /// The files of the skills that are in use.
    fn files(&self) -> BTreeMap<PathBuf, Vec<u8>> {
        let walk = walkdir::WalkDir::new(self.path("skills")).into_iter();
        let shown =
            walk.filter_entry(|entry| !entry.file_name().to_string_lossy().starts_with('.')).flatten();
        shown.filter_map(|entry| Some((entry.path().to_owned(), std::fs::read(entry.path()).ok()?))).collect()
    }
}

#[tokio::test]
async fn a_hundred_and_twenty_days() {
    let library = Library::new();
    let (curator, usage) = (&library.curator, library.skills.usage());
    ["daily", "revived", "pinned", "nightly", "legacy", "bundled", "edited", "on-channel"]
        .iter()
        .for_each(|name| library.lone(name));
    library.by_agent("travel/forgotten", ("Book ferries", "Ask the harbour."));
    library.by_owner("handwritten", SEND);
    library.write("skills/edited/notes.md", "mine");
    library.write("skill-bundles/morning.yaml", "skills: [Bundled]");
    library.write(
        "cron/jobs.json",
        r#"{"jobs": [{"id": "a", "skills": ["Nightly", "morning"]}, {"id": "b", "skill": "legacy"}]}"#,
    );
    curator.pin("pinned", true).unwrap();

    let mut events = Vec::new();
    for day in 0..=120 {
        let report = library.run(day, WHEN_DUE).await;
        assert_eq!(report.failure, None);
        events.extend(report.lines.iter().map(|line| format!("{day}: {line}")));
        usage.used("daily").unwrap();
        match day {
            40 => usage.used("revived").unwrap(),
            50 => library.add_twins(),
            100 => assert_eq!(curator.restore("Forgotten").unwrap(), "Restored forgotten."),
            _ => {}
        }
    }
    let expected = [
        "35: Marked forgotten stale: unused for 35 days.",
        "35: Marked revived stale: unused for 35 days.",
        "56: Merged mail-invoices into send-invoices: Same job.",
        "70: Marked revived stale: unused for 30 days.",
        "84: Marked send-invoices stale: unused for 34 days.",
        "91: Archived forgotten: unused for 91 days.",
    ];
    assert_eq!(events, expected);
    assert_eq!((library.requests(), curator.state().unwrap().run_count), (1, 17));
    assert_eq!(curator.archived(), ["mail-invoices"]);
    assert!(
        library.path("skills/travel/forgotten/SKILL.md").exists()
            && library.state("forgotten") == State::Active
    );

    let merged = library.skills.catalogue().find("send-invoices").cloned().unwrap();
    has(merged.content().unwrap(), &[MERGED]);
    assert!(merged.description == "Invoices: make and mail them" && library.skills.agent_wrote(&merged));
    let carried = library.path("skills/money/send-invoices/scripts/pdf.sh");
    assert_eq!(carried.metadata().unwrap().permissions().mode() & 0o111, 0o111);

    let passes = curator.passes().unwrap();
    let of_the_merge = passes.iter().find(|line| line.contains("merged")).unwrap().split(' ').next();
    curator.rollback(of_the_merge).unwrap();
    has(merged.content().unwrap(), &[SEND.1]);
    assert!(!carried.exists() && library.path("skills/mail-invoices/scripts/pdf.sh").exists());
    library.run(120, BY_HAND).await;
    assert_eq!((library.requests(), curator.archived().len()), (1, 0), "a rollback is final");
}

#[tokio::test]
async fn a_dry_run_changes_nothing_and_asks_nobody() {
    let library = Library::new();
    library.lone("old");
    library.day.store(60, Ordering::SeqCst);
    library.add_twins();
    let (before, records) = (library.files(), library.skills.usage().all());
    let report = library.run(95, Pass { dry_run: true, ..BY_HAND }).await;
    has(
        report.summary(),
        &["Would archive old", "Would mark mail-invoices stale", "merge mail-invoices into send-invoices"],
    );
    assert_eq!(
        (library.files(), library.skills.usage().all(), library.requests()),
        (before.clone(), records, 0)
    );

    library.run(95, BY_HAND).await;
    assert_eq!(library.curator.archived(), ["mail-invoices", "old"]);
    library.curator.rollback(None).unwrap();
    assert_eq!(library.files(), before);
    has(library.curator.rollback(None).unwrap_err(), &["no pass"]);
}

#[tokio::test]
async fn unreadable_jobs_or_bundles_stop_everything_and_pause_it_with_one_alert() {
    let broken = [
        ("cron/jobs.json", "{\"jobs\": ["),
        ("cron/jobs.json", ""),
        ("cron/jobs.json", "{\"jobs\": 3}"),
        ("skill-bundles/a.yaml", "skills: ["),
    ];
    for (name, content) in broken {
        let library = Library::new();
        library.lone("old");
        library.write(name, content);
        let mut alerts = Vec::new();
        for day in (100..200).step_by(7) {
            alerts.extend(library.run(day, WHEN_DUE).await.alert);
        }
        assert_eq!((alerts.len(), library.curator.state().unwrap().run_count), (1, 3));
        has(&alerts[0], &[name, "talaria curator resume"]);
        assert!(library.curator.archive("old").is_err() && library.state("old") == State::Active);

        std::fs::remove_file(library.path(name)).unwrap();
        library.curator.pause(false).unwrap();
        has(library.run(200, WHEN_DUE).await.summary(), &["Archived old"]);
    }
}

#[tokio::test]
async fn hermes_state_is_honoured_and_kept() {
    let library = Library::new();
    library.lone("old");
    library.write("cron/jobs.json", "\u{feff}[{\"id\": \"a\", \"skills\": null, \"skill\": null}]");
    let state = r#"{"last_run_at": "2023-11-14T22:13:20.123456+00:00", "paused": true, "run_count": 4, "last_run_summary": null, "last_run_summary_shown_at": "x"}"#;
    library.write("skills/.curator_state", state);
    assert!(library.run(100, WHEN_DUE).await.lines.is_empty());
    library.curator.pause(false).unwrap();
    has(library.run(100, WHEN_DUE).await.summary(), &["Archived old"]);
    let kept: Value =
        serde_json::from_slice(&std::fs::read(library.path("skills/.curator_state")).unwrap()).unwrap();
    assert_eq!((&kept["run_count"], &kept["last_run_summary_shown_at"]), (&json!(5), &json!("x")));
}

#[test]
fn the_archive_overwrites_nothing() {
    let library = Library::new();
    for version in ["first", "second"] {
        library.by_agent("notes", ("Take notes", version));
        library.curator.archive("notes").unwrap();
    }
    assert_eq!(library.curator.archived(), ["notes", "notes-2"]);
    library.curator.restore("notes-2").unwrap();
    has(library.curator.restore("notes").unwrap_err(), &["in its way"]);
    has(std::fs::read_to_string(library.path("skills/notes/SKILL.md")).unwrap(), &["second"]);
    has(library.curator.restore("../notes").unwrap_err(), &["not archived"]);
    library.by_owner("mine", SEND);
    has(library.curator.archive("mine").unwrap_err(), &["did not write"]);
}
