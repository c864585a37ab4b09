//! What each tool takes, and what the model reads of it.

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Map, Value};

/// Open a URL in a real browser, for logins, forms and pages that need scripts. Returns a snapshot whose controls
/// have refs for browser_click(ref) and browser_type(ref, text). Every action waits for the page to settle.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Navigate {
    pub url: String,
    /// Keep the current tab
    #[serde(default)]
    pub new_tab: bool,
}

/// Read the browser's page again: its text, and its controls with their refs.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Snapshot {
    /// All of the text, and the URLs of links
    #[serde(default)]
    pub full: bool,
    /// The line to start at; to read on, a result's next_offset
    pub offset: Option<usize>,
}

/// Click a link, button or other control in the browser.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Click {
    /// From the snapshot, such as e5
    pub r#ref: String,
}

/// Fill in a form field in the browser, replacing its text, or choose the option of a select.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Type {
    /// From the snapshot, such as e5
    pub r#ref: String,
    /// ${NAME} alone types that secret
    pub text: String,
}

/// Press a key in the browser, on the control that has the focus.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Press {
    /// Such as Enter, Tab, Escape, ArrowDown or Control+a
    pub key: String,
}

/// Scroll the browser's page by most of a screen.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Scroll {
    pub direction: Direction,
    /// A control within the part to scroll
    pub r#ref: Option<String>,
}

#[derive(Debug, Clone, Copy, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub(super) enum Direction {
    Up,
    Down,
    Left,
    Right,
}

/// Go back one page in the browser's history.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Back {}

/// List the images of the browser's page, with their URLs and descriptions.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct GetImages {}

/// Take a screenshot of the browser's page and look at it.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Vision {
    /// What to find out from it
    pub question: String,
    /// Draw each control's ref on it
    #[serde(default)]
    pub annotate: bool,
}

/// Read the browser's console messages and script errors, or evaluate JavaScript in the page.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Console {
    /// Forget the messages once they are read
    #[serde(default)]
    pub clear: bool,
    /// Evaluated instead; it needs the user's approval
    pub expression: Option<String>,
}

/// Send a Chrome DevTools Protocol command to the browser's page. It needs the user's approval.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Cdp {
    /// Such as Page.getLayoutMetrics
    pub method: String,
    pub params: Option<Map<String, Value>>,
    /// Another tab, from browser_tabs
    pub target_id: Option<String>,
    /// A cross-site frame, from browser_tabs
    pub frame_id: Option<String>,
    /// Seconds
    pub timeout: Option<f64>,
}

/// Answer the alert, confirm or prompt dialog that the browser's page has opened.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Dialog {
    pub action: Answer,
    pub prompt_text: Option<String>,
    /// If there are several
    pub dialog_id: Option<String>,
}

#[derive(Clone, Copy, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub(super) enum Answer {
    Accept,
    Dismiss,
}

/// List the browser's tabs, switch to one, or close one. browser_navigate opens them.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Tabs {
    pub action: Option<TabAction>,
    /// Its number; by default the current one
    pub tab: Option<u32>,
}

#[derive(Clone, Copy, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub(super) enum TabAction {
    List,
    Switch,
    Close,
}

/// Upload files in the browser, to a file field or a button that asks for files.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Upload {
    /// From the snapshot, such as e5
    pub r#ref: String,
    pub paths: Vec<String>,
}

/// Save a file that the browser has downloaded, waiting until it is whole. Click its link first.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Download {
    /// From a result's downloads; by default the newest
    pub id: Option<usize>,
    /// A file or a folder; by default downloads/
    pub path: Option<String>,
}
