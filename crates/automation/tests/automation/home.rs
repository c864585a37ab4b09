//! A home with no agent and no sandbox; the tests of those run the binary.

use std::io;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use async_trait::async_trait;
use jiff::{SignedDuration, Timestamp, ZonedDateTime};
use serde_json::{Map, Value};
use talaria_automation::{Edit, Ground, Job, Jobs, Name, Run, Scheduler, Settings, Site, SkillScript};
use talaria_protocol::processes::{Exit, Launch, Process, Processes, Step};
use talaria_protocol::{
    Access, Address, Bounds, Call, CancellationToken, Delivery, Destination, Door, JournalError, Letter,
    Link, Post, Right, Sessions,
};
use talaria_store::{Disk, Store};
use tokio::io::AsyncReadExt;

pub struct Home {
    pub path: PathBuf,
    pub world: Arc<World>,
    pub settings: Settings,
    _folder: tempfile::TempDir,
}

pub struct World {
    now: Mutex<ZonedDateTime>,
    letters: Mutex<Vec<Letter>>,
    pub is_offline: AtomicBool,
    pub post_is_broken: AtomicBool,
    /// The keys of the letters that the outbox has given up.
    pub dropped: Mutex<Vec<String>>,
}

pub fn chicago(time: &str) -> ZonedDateTime {
    time.parse::<jiff::civil::DateTime>().unwrap().in_tz("America/Chicago").unwrap()
}

/// A job that delivers what this code prints.
pub fn script(schedule: &str, code: &str) -> Edit {
    Edit {
        schedule: Some(schedule.into()),
        script: Some("job.sh".into()),
        script_text: Some(code.into()),
        no_agent: Some(true),
        deliver: Some("chat".into()),
        ..Edit::default()
    }
}

impl Home {
    pub fn at(time: &str) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let (letters, is_offline, post_is_broken, dropped) = Default::default();
        let world =
            Arc::new(World { now: Mutex::new(chicago(time)), letters, is_offline, post_is_broken, dropped });
        Self {
            path: folder.path().canonicalize().unwrap(),
            world,
            settings: Settings::default(),
            _folder: folder,
        }
    }

    pub fn store(&self) -> Store {
        Store::open(&self.path, Disk::Local).unwrap()
    }

    /// As a new process would have them.
    pub fn jobs(&self) -> Jobs {
        let ground = Ground {
            home: self.path.clone(),
            workspace: self.path.join("workspace"),
            settings: self.settings.clone(),
            ..Ground::default()
        };
        Jobs::new(ground, self.world.clone(), self.world.clone(), Arc::new(self.store()))
    }

    pub fn scheduler(&self) -> Arc<Scheduler> {
        Arc::new(Scheduler::new(self.jobs(), self.world.clone()))
    }

    pub fn try_create(&self, edit: Edit) -> Result<Job, String> {
        let jobs = self.jobs();
        jobs.create(jobs.edited(&Job::default(), &edit, &self.path)?)
    }

    pub fn create(&self, edit: Edit) -> Job {
        self.try_create(edit).unwrap()
    }

    pub fn set_clock(&self, time: &str) {
        *self.world.now.lock().unwrap() = chicago(time);
    }

    pub fn pass(&self, seconds: i64) {
        let mut now = self.world.now.lock().unwrap();
        *now = now.checked_add(SignedDuration::from_secs(seconds)).unwrap();
    }

    pub async fn tick(&self) -> Vec<Run> {
        self.scheduler().tick(&CancellationToken::new()).await.unwrap()
    }

    pub async fn tick_after(&self, minutes: i64) -> Vec<Run> {
        self.pass(minutes * 60);
        self.tick().await
    }

    /// Oldest first.
    pub fn statuses(&self, job: &Job) -> Vec<&'static str> {
        self.jobs().runs(Some(&job.id), 1000).unwrap().iter().rev().map(|run| run.status.name()).collect()
    }

    pub fn letters(&self) -> Vec<Letter> {
        self.world.letters.lock().unwrap().clone()
    }

    /// Without their titles.
    pub fn texts(&self) -> Vec<String> {
        let body = |letter: &Letter| {
            letter.text.split_once("\n\n").map_or(&*letter.text, |(_, body)| body).to_owned()
        };
        self.letters().iter().map(body).collect()
    }

    pub fn alerts(&self) -> Vec<String> {
        self.store().alerts(100).unwrap().into_iter().rev().map(|alert| alert.text).collect()
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        let path = self.path.join(name);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, content).unwrap();
    }

    pub fn read(&self, name: &str) -> String {
        std::fs::read_to_string(self.path.join(name)).unwrap_or_default()
    }
}

pub async fn until(what: &str, mut happened: impl FnMut() -> bool) {
    let deadline = Timestamp::now() + SignedDuration::from_secs(60);
    while !happened() {
        assert!(Timestamp::now() < deadline, "gave up waiting until {what}");
        tokio::time::sleep(Duration::from_millis(10)).await;
    }
}

#[track_caller]
pub fn has(text: impl ToString, words: &[&str]) {
    let text = text.to_string();
    words.iter().for_each(|word| assert!(text.contains(word), "no {word:?} in:\n{text}"));
}

impl Site for World {
    fn now(&self) -> ZonedDateTime {
        self.now.lock().unwrap().clone()
    }

    fn right(&self, rule: &str, _: &Path) -> Result<Right, String> {
        rule.parse()
    }

    fn resolve(&self, from: &Path, path: &Path) -> Result<PathBuf, String> {
        Ok(from.join(path).canonicalize().unwrap_or_else(|_| from.join(path)))
    }

    fn tools(&self, toolsets: &[String]) -> Result<Vec<String>, String> {
        Ok(toolsets.to_vec())
    }

    fn check(&self, _: Name<'_>) -> Result<(), String> {
        Ok(())
    }

    fn workflow_inputs(&self, workflow: &str) -> Result<Vec<(String, bool)>, String> {
        Err(format!("there is no workflow `{workflow}`"))
    }

    fn workflow_call(&self, workflow: &str, _: Map<String, Value>) -> Result<Call, String> {
        Err(format!("there is no workflow `{workflow}`"))
    }

    fn skill_script(&self, _: &str, _: &str) -> Option<Result<SkillScript, String>> {
        None
    }

    fn processes(&self, _: bool) -> Result<Arc<dyn Processes>, String> {
        Ok(Arc::new(Shell))
    }

    fn mask(&self, text: &str) -> String {
        text.replace("hunter2", "[hidden]")
    }

    fn has_route(&self) -> bool {
        !self.is_offline.load(Ordering::SeqCst)
    }
}

impl Sessions for World {
    fn connect(self: Arc<Self>, _: Door) -> Result<Link, JournalError> {
        panic!("a script woke the agent");
    }

    fn bounds(&self, door: &Door) -> Result<Bounds, String> {
        let mut bounds = Bounds::none();
        bounds.paths.lower(&door.workspace.with_file_name("private"), Access::Hidden);
        Ok(bounds)
    }
}

#[async_trait]
impl Post for World {
    fn resolve(&self, target: &str, _: Option<&Address>) -> Result<Vec<Destination>, String> {
        let address = Address { platform: "chat".into(), chat: "1".into(), thread: None };
        (target == "chat")
            .then(|| vec![Destination { address, is_home: true, archive: None }])
            .ok_or("no such target".into())
    }

    async fn post(&self, letter: Letter) -> Result<(), String> {
        if self.post_is_broken.load(Ordering::SeqCst) {
            return Err("the outbox is full".into());
        }
        let mut letters = self.letters.lock().unwrap();
        if letters.iter().all(|earlier| earlier.key != letter.key) {
            letters.push(letter);
        }
        Ok(())
    }

    fn delivery(&self, key: &str) -> Result<Option<Delivery>, String> {
        if self.dropped.lock().unwrap().iter().any(|dropped| dropped == key) {
            return Ok(Some(Delivery::Dropped { reason: "it expired".into() }));
        }
        Ok(Some(Delivery::Waiting { reason: "the platform is down".into() }))
    }
}

struct Shell;

struct Child {
    pid: u32,
    output: tokio::sync::Mutex<tokio::process::ChildStdout>,
}

#[async_trait]
impl Processes for Shell {
    async fn start(&self, launch: Launch, _: &Bounds) -> io::Result<Box<dyn Process>> {
        let mut command = tokio::process::Command::new("sh");
        command.args(["-c", &launch.script]).current_dir(launch.cwd).process_group(0).stdout(Stdio::piped());
        let mut child = command.spawn()?;
        Ok(Box::new(Child { pid: child.id().unwrap(), output: child.stdout.take().unwrap().into() }))
    }

    fn gap(&self, _: &Bounds) -> Option<String> {
        None
    }

    fn watches(&self, _: &Bounds) -> bool {
        false
    }

    fn resolve(&self, path: &Path) -> io::Result<PathBuf> {
        Ok(path.to_owned())
    }

    fn is_folder(&self, path: &Path) -> io::Result<bool> {
        Ok(path.is_dir())
    }
}

#[async_trait]
impl Process for Child {
    fn pid(&self) -> u32 {
        self.pid
    }

    async fn next(&self) -> io::Result<Step> {
        let mut bytes = Vec::with_capacity(65_536);
        Ok(match self.output.lock().await.read_buf(&mut bytes).await? {
            0 => Step::Exited(Exit { code: 0, cwd: None }),
            _ => Step::Output(bytes),
        })
    }

    async fn write(&self, _: Vec<u8>) -> io::Result<()> {
        Err(io::ErrorKind::BrokenPipe.into())
    }

    async fn close_input(&self) -> io::Result<()> {
        Ok(())
    }

    async fn kill(&self) {
        let group = rustix::process::Pid::from_raw(self.pid.cast_signed()).unwrap();
        let _ = rustix::process::kill_process_group(group, rustix::process::Signal::KILL);
    }
}
