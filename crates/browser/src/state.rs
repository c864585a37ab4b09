//! What events have told of one context.

use std::collections::{HashMap, HashSet, VecDeque};

use serde::Serialize;
use serde_json::Value;
use tokio::time::Instant;

#[derive(Default)]
pub(crate) struct State {
    /// The one in use is last.
    pub tabs: Vec<Tab>,
    pub tabs_opened: u32,
    /// Tabs, and frames that have a process of their own, by session.
    pub targets: HashMap<String, Target>,
    /// The ids by which a download is known to be this context's.
    pub frames: HashSet<String>,
    /// What settling waits for, by id.
    pub awaited: HashMap<String, Awaited>,
    pub dialogs: Vec<Dialog>,
    pub dialogs_opened: u32,
    pub downloads: Vec<Download>,
    pub console: VecDeque<Logged>,
    /// The session and node of the file input that last wanted files.
    pub chooser: Option<(String, i64)>,
    /// Whether the tab is on its way to an address of the model's.
    pub is_navigating: bool,
    /// Kept local storage that has yet to be put back, by origin.
    pub unrestored: HashMap<String, Value>,
}

#[derive(Clone, Default)]
pub(crate) struct Tab {
    pub number: u32,
    /// Also that of its main frame.
    pub id: String,
    pub session: String,
    pub url: String,
    /// The status of the last document that it loaded.
    pub status: Option<u64>,
    pub is_loading: bool,
    pub has_crashed: bool,
}

pub(crate) struct Target {
    pub id: String,
    pub tab: u32,
    /// The ids of its frames' own script contexts.
    pub worlds: Vec<i64>,
}

pub(crate) struct Awaited {
    pub tab: u32,
    pub since: Instant,
    /// Whether what the page shows may hang on it, so that it is worth a long wait.
    pub matters: bool,
    /// The document that wants it.
    pub loader: String,
}

#[derive(Clone, Serialize)]
pub(crate) struct Dialog {
    pub id: String,
    #[serde(rename = "type")]
    pub kind: String,
    pub message: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub default_prompt: String,
    #[serde(skip)]
    pub url: String,
    #[serde(skip)]
    pub session: String,
}

#[derive(Clone, Serialize)]
pub(crate) struct Download {
    pub id: usize,
    pub name: String,
    pub bytes: u64,
    pub state: Progress,
    /// The name of its file.
    #[serde(skip)]
    pub guid: String,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Progress {
    Arriving,
    Ready,
    Failed,
    TooLarge,
    Saved,
}

#[derive(Clone, Serialize)]
pub(crate) struct Logged {
    #[serde(rename = "type")]
    pub kind: String,
    pub text: String,
}

impl State {
    pub fn tab(&self, number: u32) -> Option<&Tab> {
        self.tabs.iter().find(|tab| tab.number == number)
    }

    pub fn tab_of(&self, session: &str) -> Option<&Tab> {
        self.tab(self.targets.get(session)?.tab)
    }

    pub fn switch_to(&mut self, number: u32) {
        self.tabs.sort_by_key(|tab| tab.number == number);
    }

    /// For what has no request to show for itself yet.
    pub fn expect(&mut self, name: &str, tab: u32, matters: bool) {
        self.awaited
            .insert(name.to_owned(), Awaited { tab, since: Instant::now(), matters, loader: String::new() });
    }
}
