//! Works out from a call's arguments what it would do, and on which page.

use std::path::PathBuf;
use std::time::Duration;

use serde_json::Value;
use talaria_net::Url;
use talaria_protocol::files::Files;
use talaria_protocol::{Deed, Effect, Permissions, Right, ToolCx, text};

use super::arguments::{self, Answer, Direction, TabAction};
use crate::cdp::Result;
use crate::context::VIEWPORT;
use crate::page::keys::Keystroke;
use crate::page::outline::quoted;
use crate::page::refs::Control;
use crate::pool::{Seat, web_address};
use crate::state::{Dialog, Tab};
use crate::{lock, origin_of};

const MAX_TEXT_BYTES: usize = 100_000;
const MAX_UPLOADS: usize = 20;
/// Commands that can do no more than a script in the page. A name that ends with a dot is a whole domain.
const WITHIN_THE_PAGE: &[&str] = &[
    "Accessibility.",
    "Animation.",
    "CSS.",
    "DOMSnapshot.",
    "Emulation.",
    "Performance.",
    "Runtime.",
    "Browser.getVersion",
    "DOM.describeNode",
    "DOM.getBoxModel",
    "DOM.getDocument",
    "DOM.getOuterHTML",
    "DOM.querySelector",
    "DOM.querySelectorAll",
    "Input.dispatchMouseEvent",
    "Input.dispatchTouchEvent",
    "Input.insertText",
    "Page.getFrameTree",
    "Page.getLayoutMetrics",
    "Page.reload",
];

/// Where a session stands as a call is prepared.
pub(super) struct Standing<'a> {
    pub seat: &'a Seat,
    pub files: &'a dyn Files,
    pub cx: &'a ToolCx,
}

pub(super) struct Plan {
    pub step: Step,
    pub url: String,
    pub deed: Deed,
    pub more: Vec<Effect>,
    pub summary: String,
}

pub(super) enum Step {
    Navigate { url: Url, new_tab: bool },
    Snapshot { full: bool, offset: Option<usize> },
    Click(Control),
    Type { control: Control, words: String, secret: Option<String> },
    Press(Keystroke),
    Scroll { control: Option<Control>, by: (f64, f64) },
    Back,
    Tabs { action: TabAction, tab: Tab },
    Dialog { dialog: Dialog, accept: bool, words: String },
    Upload { control: Control, paths: Vec<PathBuf> },
    Download { id: Option<usize>, path: PathBuf, is_folder: bool },
    Vision { annotate: bool },
    Images,
    Console { clear: bool },
    Evaluate(String),
    Cdp { session: String, method: String, params: Value, patience: Option<Duration> },
}

impl Plan {
    fn new(step: Step, url: String, deed: Deed, doing: &str) -> Self {
        let place = text::preview(&url, 200);
        let summary = if doing.is_empty() { place } else { format!("{doing} on {place}") };
        Self { step, url, deed, more: Vec::new(), summary }
    }
}

impl Standing<'_> {
    fn tab(&self) -> Result<Tab> {
        self.seat.context()?.tab()
    }

    pub fn look(&self, step: Step) -> Result<Plan> {
        Ok(Plan::new(step, self.tab()?.url, Deed::Look, ""))
    }

    fn control(&self, written: &str) -> Result<Control> {
        self.seat.context()?;
        let bare = written.trim().trim_matches(['[', ']']).trim_start_matches("ref=");
        let number = bare.trim_start_matches('@').trim_start_matches('e').parse();
        let number = number.map_err(|_| "invalid argument `ref`: give one from the snapshot, such as e5")?;
        let known = lock(&self.seat.refs).get(number).cloned();
        Ok(known.ok_or_else(|| format!("e{number} is not on this page; browser_snapshot gives its refs"))?)
    }

    fn path(&self, written: &str) -> Result<PathBuf> {
        if self.seat.context()?.chromium.is_remote {
            return Err("files cannot pass to or from a browser on another machine".into());
        }
        if written.is_empty() || written.len() > 4096 || written.contains(['\0', '\n']) {
            return Err("that is not a path; give one line of 1 to 4096 bytes".into());
        }
        let resolved = self.files.resolve(&self.cx.state.cwd, written.as_ref());
        Ok(resolved.map_err(|error| format!("cannot resolve {written}: {error}"))?)
    }
}

fn bounded(name: &str, words: &str) -> Result<()> {
    match words.len() > MAX_TEXT_BYTES {
        true => Err(format!("`{name}` is longer than {MAX_TEXT_BYTES} bytes").into()),
        false => Ok(()),
    }
}

/// A script can send whatever it is given to any host.
fn scripting() -> Effect {
    let service = "a script in the browser".to_owned();
    Effect::Use { service, changes: true, reaches_out: true, level: Permissions::Write }
}

pub(super) fn navigate(
    arguments::Navigate { url, new_tab }: arguments::Navigate,
    _: &Standing<'_>,
) -> Result<Plan> {
    let url = web_address(&url)?;
    let whole = url.to_string();
    Ok(Plan { summary: whole.clone(), ..Plan::new(Step::Navigate { url, new_tab }, whole, Deed::Open, "") })
}

pub(super) fn click(arguments: arguments::Click, at: &Standing<'_>) -> Result<Plan> {
    let control = at.control(&arguments.r#ref)?;
    let (url, href) = (control.frame.url.clone(), &control.key.href);
    let deed = match control.key.role.as_str() {
        "select" => return Err("choose an option of a select with browser_type(ref, text)".into()),
        "file" => return Err("give a file field its files with browser_upload(ref, paths)".into()),
        // A link to `#` is a button.
        "link" if href.starts_with("http") && !href.ends_with('#') => Deed::Follow,
        _ => Deed::Press,
    };
    let doing = control.to_string();
    Ok(Plan::new(Step::Click(control), url, deed, &doing))
}

pub(super) fn fill(arguments: arguments::Type, at: &Standing<'_>) -> Result<Plan> {
    let (control, words) = (at.control(&arguments.r#ref)?, arguments.text);
    bounded("text", &words)?;
    let is_name =
        |name: &&str| !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
    let secret =
        words.strip_prefix("${").and_then(|rest| rest.strip_suffix('}')).filter(is_name).map(str::to_owned);
    let (url, doing) = (control.frame.url.clone(), format!("{} into {control}", quoted(&words)));
    let need = |name: &String| Effect::Need {
        right: Right::Secret(name.clone()),
        reason: format!("types the secret {name} on {}", origin_of(&url).unwrap_or_default()),
    };
    let more = secret.iter().map(need).collect();
    // Neither a secret nor one of the page's own options is the model's words.
    let deed = if secret.is_some() || control.key.role == "select" { Deed::Press } else { Deed::Tell };
    Ok(Plan { more, ..Plan::new(Step::Type { control, words, secret }, url, deed, &doing) })
}

pub(super) fn press(arguments::Press { key }: arguments::Press, at: &Standing<'_>) -> Result<Plan> {
    let stroke = Keystroke::parse(&key).ok_or(
        "that is not a key; give one such as Enter, ArrowDown or Control+a, or type text with browser_type",
    )?;
    at.tab()?;
    let (url, deed) = (lock(&at.seat.refs).focus.clone(), stroke.deed());
    Ok(Plan::new(Step::Press(stroke), url, deed, &text::preview(&key, 60)))
}

pub(super) fn scroll(arguments: arguments::Scroll, at: &Standing<'_>) -> Result<Plan> {
    let (across, down) = (f64::from(VIEWPORT.0) * 0.8, f64::from(VIEWPORT.1) * 0.8);
    let by = match arguments.direction {
        Direction::Up => (0.0, -down),
        Direction::Down => (0.0, down),
        Direction::Left => (-across, 0.0),
        Direction::Right => (across, 0.0),
    };
    let control = arguments.r#ref.map(|written| at.control(&written)).transpose()?;
    let doing = format!("{:?}", arguments.direction).to_lowercase();
    Ok(Plan::new(Step::Scroll { control, by }, at.tab()?.url, Deed::Look, &doing))
}

pub(super) fn tabs(arguments::Tabs { action, tab }: arguments::Tabs, at: &Standing<'_>) -> Result<Plan> {
    let action = action.unwrap_or(if tab.is_some() { TabAction::Switch } else { TabAction::List });
    let tab = match tab {
        Some(number) => (at.seat.context()?.read(|state| state.tab(number).cloned()))
            .ok_or_else(|| format!("there is no tab {number}; browser_tabs lists them"))?,
        None => at.tab()?,
    };
    let url = tab.url.clone();
    Ok(Plan::new(Step::Tabs { action, tab }, url, Deed::Look, ""))
}

pub(super) fn dialog(arguments: arguments::Dialog, at: &Standing<'_>) -> Result<Plan> {
    let is_meant = |dialog: &&Dialog| arguments.dialog_id.as_ref().is_none_or(|id| *id == dialog.id);
    let dialog = at.seat.context()?.read(|state| state.dialogs.iter().find(is_meant).cloned());
    let dialog = dialog.ok_or("no such dialog is open")?;
    let accept = arguments.action == Answer::Accept;
    let given = arguments.prompt_text.filter(|_| accept && dialog.kind == "prompt");
    let (deed, verb) = match &given {
        Some(words) => (Deed::Tell, format!("answer {} to", quoted(words))),
        None if accept && dialog.kind != "alert" => (Deed::Press, "accept".to_owned()),
        None => (Deed::Follow, "dismiss".to_owned()),
    };
    let words = given.unwrap_or_else(|| dialog.default_prompt.clone());
    bounded("prompt_text", &words)?;
    let (url, doing) =
        (dialog.url.clone(), format!("{verb} {}", quoted(&text::preview(&dialog.message, 200))));
    Ok(Plan::new(Step::Dialog { dialog, accept, words }, url, deed, &doing))
}

pub(super) fn upload(arguments: arguments::Upload, at: &Standing<'_>) -> Result<Plan> {
    if !(1..=MAX_UPLOADS).contains(&arguments.paths.len()) {
        return Err(format!("give 1 to {MAX_UPLOADS} files in `paths`").into());
    }
    let control = at.control(&arguments.r#ref)?;
    let paths = arguments.paths.iter().map(|path| at.path(path)).collect::<Result<Vec<_>>>()?;
    let more = paths.iter().map(|path| Effect::Read { path: path.clone() }).collect();
    let names: Vec<_> = paths.iter().map(|path| path.to_string_lossy()).collect();
    let (url, doing) = (control.frame.url.clone(), format!("{} into {control}", names.join(", ")));
    Ok(Plan { more, ..Plan::new(Step::Upload { control, paths }, url, Deed::Upload, &doing) })
}

pub(super) fn download(
    arguments::Download { id, path }: arguments::Download,
    at: &Standing<'_>,
) -> Result<Plan> {
    let written = path.unwrap_or_else(|| "downloads/".to_owned());
    let path = at.path(&written)?;
    let is_folder = written.ends_with('/')
        || at.files.stat(&path).is_ok_and(|stat| stat.kind == talaria_protocol::files::Kind::Folder);
    let (more, summary) = (vec![Effect::Write { path: path.clone() }], path.display().to_string());
    Ok(Plan { more, summary, ..at.look(Step::Download { id, path, is_folder })? })
}

pub(super) fn console(
    arguments::Console { clear, expression }: arguments::Console,
    at: &Standing<'_>,
) -> Result<Plan> {
    let Some(expression) = expression.filter(|expression| !expression.trim().is_empty()) else {
        return at.look(Step::Console { clear });
    };
    bounded("expression", &expression)?;
    let plan = Plan::new(Step::Evaluate(expression.clone()), at.tab()?.url, Deed::Look, &expression);
    Ok(Plan { more: vec![scripting()], ..plan })
}

pub(super) fn cdp(arguments: arguments::Cdp, at: &Standing<'_>) -> Result<Plan> {
    let arguments::Cdp { method, params, target_id, frame_id, timeout } = arguments;
    let (params, wanted) = (Value::Object(params.unwrap_or_default()), frame_id.or(target_id));
    let doing = format!("{method} {params}");
    bounded("params", &doing)?;
    let (session, url) = match wanted {
        Some(id) => (at.seat.context()?.read(|state| {
            let (session, target) = state.targets.iter().find(|(_, target)| target.id == id)?;
            Some((session.clone(), state.tab(target.tab)?.url.clone()))
        }))
        .ok_or("this session has no tab or frame with that id; browser_tabs lists them")?,
        None => at.tab().map(|tab| (tab.session, tab.url))?,
    };
    let is_within =
        WITHIN_THE_PAGE.iter().any(|own| method == *own || (own.ends_with('.') && method.starts_with(own)));
    let reason = "sends the browser a command that may reach any file, address or login".to_owned();
    let more = [scripting()].into_iter().chain((!is_within).then_some(Effect::Confirm { reason })).collect();
    let patience = timeout.and_then(|seconds| Duration::try_from_secs_f64(seconds.clamp(1.0, 300.0)).ok());
    Ok(Plan { more, ..Plan::new(Step::Cdp { session, method, params, patience }, url, Deed::Look, &doing) })
}
