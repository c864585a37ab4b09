//! Skills, through their tools and what the loop asks of them.

mod changing;
mod hub;
mod loading;
mod offering;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde_json::{Value, json};
use talaria_knowledge::skills::{self, Setup, Skills};
use talaria_protocol::{Action, Asker, Audience, Effect, Knowledge, Output, ToolCx, Warrant};

pub struct Desk {
    pub skills: Arc<Skills>,
    pub cx: ToolCx,
    pub home: PathBuf,
    _folder: tempfile::TempDir,
}

impl Desk {
    pub fn new() -> Self {
        let folder = tempfile::tempdir().unwrap();
        let home = folder.path().canonicalize().unwrap().join("home");
        let cx = ToolCx::new("s1".to_owned(), folder.path().to_owned(), folder.path().join("spill"), 50_000);
        let mut desk =
            Self { skills: Arc::new(Skills::new(Setup::new(home.clone()))), cx, home, _folder: folder };
        desk.asker(|asker| {
            asker.audience.offered = ["skills", "skill_view", "file"].map(str::to_owned).into()
        });
        desk
    }

    /// Starts afresh with these settings.
    pub fn configure(&mut self, settings: Value) {
        let settings = serde_json::from_value(settings).unwrap();
        self.skills = Arc::new(Skills::new(Setup { settings, ..Setup::new(self.home.clone()) }));
    }

    pub fn asker(&mut self, change: impl FnOnce(&mut Asker)) {
        change(Arc::make_mut(&mut self.cx.asker));
    }

    pub fn audience(&self) -> &Audience {
        &self.cx.asker.audience
    }

    /// `name` is relative to the folder of skills.
    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        write(&self.home.join("skills").join(name), content);
    }

    pub fn read(&self, name: &str) -> String {
        std::fs::read_to_string(self.home.join("skills").join(name)).unwrap_or_default()
    }

    /// `more` is further lines of frontmatter.
    pub fn add(&self, name: &str, description: &str, more: &str) {
        self.write(&format!("{name}/SKILL.md"), text(name, description, more));
    }

    pub fn prepare(&self, tool: &str, arguments: Value) -> Result<Box<dyn Action>, String> {
        let tool =
            skills::tools(&self.skills, None).into_iter().find(|own| own.spec().schema.name == tool).unwrap();
        tool.prepare(arguments, &self.cx).map_err(|error| error.message)
    }

    pub async fn call(&self, tool: &str, arguments: Value) -> Result<Output, String> {
        self.prepare(tool, arguments)?.run(&self.cx).await.map_err(|error| error.message)
    }

    pub async fn view(&self, name: &str) -> Value {
        self.call("skill_view", json!({ "name": name })).await.unwrap().content
    }

    pub fn warrant(&self, arguments: Value) -> Warrant {
        match self.prepare("skill_manage", arguments).unwrap().effects().remove(0) {
            Effect::Remember { warrant, .. } => warrant,
            other => panic!("{other:?}"),
        }
    }

    pub fn prompt(&self) -> String {
        self.skills
            .brief(self.audience(), false)
            .sections
            .into_iter()
            .map(|section| section.text + "\n")
            .collect()
    }

    pub fn agent_wrote(&self, name: &str) -> bool {
        self.skills.agent_wrote(self.skills.catalogue().find(name).unwrap())
    }
}

pub fn text(name: &str, description: &str, more: &str) -> String {
    format!("---\nname: {name}\ndescription: {description}\n{more}---\n\nSteps of {name}.\n")
}

pub fn write(path: &Path, content: impl AsRef<[u8]>) {
    std::fs::create_dir_all(path.parent().unwrap()).unwrap();
    std::fs::write(path, content).unwrap();
}

#[track_caller]
pub fn has(text: impl ToString, words: &[&str]) {
    let text = text.to_string();
    for word in words {
        assert!(text.contains(word), "no {word:?} in:\n{text}");
    }
}

/// Checks folders with the standard's own validator.
#[track_caller]
pub fn validate(folders: &[PathBuf]) {
    let script = "import sys, pathlib, skills_ref\n\
                  for folder in sys.argv[1:]:\n  for error in skills_ref.validate(pathlib.Path(folder)): print(folder, error)";
    let python = talaria_testkit::counterpart("skills-ref/bin/python");
    let ran = std::process::Command::new(python).args(["-c", script]).args(folders).output().unwrap();
    let said = String::from_utf8_lossy(&[ran.stdout, ran.stderr].concat()).into_owned();
    assert!(!folders.is_empty() && ran.status.success() && said.is_empty(), "{said}");
}
