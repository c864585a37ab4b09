//! The programs on the screen: listing them, bringing one to the front, and waiting for one to take its input.

use std::sync::atomic::{AtomicU32, Ordering};
use std::time::{Duration, Instant};

use serde_json::{Value, json};
use talaria_protocol::text;
use x11rb::connection::Connection;
use x11rb::protocol::Event;
use x11rb::protocol::xproto::{
    Atom, ChangeWindowAttributesAux, ClientMessageEvent, ConfigureWindowAux, ConnectionExt as _, EventMask,
    InputFocus, MapState, StackMode, Window,
};

use super::display::{Display, Fault};
use super::screen::Scale;

const PATIENCE: Duration = Duration::from_secs(15);
const POLL: Duration = Duration::from_millis(3);
const MAX_DEPTH: usize = 64;

struct App {
    window: Window,
    name: String,
    title: String,
}

/// Adds `apps` to a result of at most `room` bytes.
pub(super) fn describe(
    display: &Display,
    scale: Scale,
    room: usize,
    result: &mut Value,
) -> Result<(), Fault> {
    let (mut room, mut shown, apps) = (room.saturating_sub(300), Vec::new(), apps(display)?);
    let focused = focused(display)?;
    for App { window, name, title } in &apps {
        let size = display.x.get_geometry(*window)?.reply();
        let corner = display.x.translate_coordinates(*window, display.root, 0, 0)?.reply();
        // It has just closed.
        let (Ok(size), Ok(corner)) = (size, corner) else { continue };
        let place = scale.in_shot(corner.dst_x.into(), corner.dst_y.into());
        let size = scale.in_shot(size.width.into(), size.height.into());
        let mut entry = json!({ "app": name, "title": title, "coordinate": place, "size": size });
        if focused.contains(window) {
            entry["focused"] = true.into();
        }
        let Some(left) = room.checked_sub(entry.to_string().len() + 1) else {
            result["left_out"] = (apps.len() - shown.len()).into();
            break;
        };
        room = left;
        shown.push(entry);
    }
    result["apps"] = shown.into();
    Ok(())
}

pub(super) fn focus(display: &Display, wanted: &str) -> Result<(), Fault> {
    let (apps, wanted) = (apps(display)?, wanted.to_lowercase());
    let matching = |matches: &dyn Fn(&str) -> bool| {
        apps.iter().find(|app| matches(&app.title.to_lowercase()) || matches(&app.name.to_lowercase()))
    };
    let found = matching(&|own| own == wanted).or_else(|| matching(&|own| own.contains(&wanted)));
    let window =
        found.ok_or_else(|| Fault::new("no window has that name or title; list_apps shows them"))?.window;
    if managed(display)?.is_some() {
        // The 2 says that the user asks, so that the window manager does not take it for theft of the focus.
        let request =
            ClientMessageEvent::new(32, window, display.atom("_NET_ACTIVE_WINDOW")?, [2u32, 0, 0, 0, 0]);
        let manager = EventMask::SUBSTRUCTURE_REDIRECT | EventMask::SUBSTRUCTURE_NOTIFY;
        display.x.send_event(false, display.root, manager, request)?.check()?;
        return await_focus(display, window);
    }
    display.x.configure_window(window, &ConfigureWindowAux::new().stack_mode(StackMode::ABOVE))?.check()?;
    Ok(display.x.set_input_focus(InputFocus::POINTER_ROOT, window, x11rb::CURRENT_TIME)?.check()?)
}

/// Until the window manager has acted, keys would go to another program.
fn await_focus(display: &Display, wanted: Window) -> Result<(), Fault> {
    let deadline = Instant::now() + PATIENCE;
    while Instant::now() < deadline {
        for window in focused(display)? {
            // A window with a dialog open hands the focus on to that.
            if window == wanted || display.numbers(window, "WM_TRANSIENT_FOR")? == Some(vec![wanted]) {
                return Ok(());
            }
        }
        display.pause(POLL * 5)?;
    }
    Err(Fault::new("the window manager did not give it the keyboard; click on it"))
}

/// The foremost first.
fn apps(display: &Display) -> Result<Vec<App>, Fault> {
    let is_on_show = |window: &Window| {
        let attributes = display.x.get_window_attributes(*window).ok().and_then(|cookie| cookie.reply().ok());
        attributes.is_some_and(|own| own.map_state == MapState::VIEWABLE && !own.override_redirect)
    };
    let windows = match managed(display)? {
        Some(windows) => windows,
        None => {
            display.x.query_tree(display.root)?.reply()?.children.into_iter().filter(is_on_show).collect()
        }
    };
    let mut apps = Vec::new();
    for window in windows.into_iter().rev() {
        let words = |name| -> Result<Option<String>, Fault> {
            let value = display.property(window, name)?.map(|found| found.value).unwrap_or_default();
            // A class is two strings, of which the second names the program.
            let last = value.split(|byte| *byte == 0).rfind(|part| !part.is_empty());
            Ok(last.map(|last| text::preview(&String::from_utf8_lossy(last), 150)))
        };
        let title = words("_NET_WM_NAME")?.or(words("WM_NAME")?).unwrap_or_default();
        apps.push(App { window, name: words("WM_CLASS")?.unwrap_or_default(), title });
    }
    Ok(apps)
}

/// The window manager's list, if there is one.
fn managed(display: &Display) -> Result<Option<Vec<Window>>, Fault> {
    let list = |name| display.numbers(display.root, name);
    Ok(list("_NET_CLIENT_LIST_STACKING")?.or(list("_NET_CLIENT_LIST")?))
}

/// Waits until the program that has the keyboard has taken all its input, and says whether it has.
///
/// It is sent the ping by which window managers find hung programs. That queues behind the input.
/// One that answers no pings gets `blind_wait`.
pub(super) fn catch_up(display: &Display, blind_wait: Duration) -> Result<bool, Fault> {
    static PINGS: AtomicU32 = AtomicU32::new(1);
    let (protocols, ping) = (display.atom("WM_PROTOCOLS")?, display.atom("_NET_WM_PING")?);
    let Some(window) = pingable(display, ping)? else { return display.pause(blind_wait).map(|()| true) };
    let listen = |window, events| {
        display.x.change_window_attributes(window, &ChangeWindowAttributesAux::new().event_mask(events))
    };
    listen(display.root, EventMask::SUBSTRUCTURE_NOTIFY)?.check()?;
    let sent = [ping, PINGS.fetch_add(1, Ordering::Relaxed), window, 0, 0];
    let message = ClientMessageEvent::new(32, window, protocols, sent);
    if listen(window, EventMask::STRUCTURE_NOTIFY)?.check().is_err()
        || display.x.send_event(false, window, EventMask::NO_EVENT, message)?.check().is_err()
    {
        // The input has closed it.
        return Ok(true);
    }
    let deadline = Instant::now() + PATIENCE;
    while Instant::now() < deadline {
        match display.x.poll_for_event()? {
            Some(Event::ClientMessage(answer)) if answer.data.as_data32()[..2] == sent[..2] => {
                return Ok(true);
            }
            Some(Event::DestroyNotify(gone)) if gone.window == window => return Ok(true),
            Some(Event::UnmapNotify(gone)) if gone.window == window => return Ok(true),
            Some(_) => {}
            None => display.pause(POLL)?,
        }
    }
    Ok(false)
}

fn pingable(display: &Display, ping: Atom) -> Result<Option<Window>, Fault> {
    for window in focused(display)? {
        if display.numbers(window, "WM_PROTOCOLS")?.is_some_and(|protocols| protocols.contains(&ping)) {
            return Ok(Some(window));
        }
    }
    Ok(None)
}

/// The window that has the keyboard, and those around it.
fn focused(display: &Display) -> Result<Vec<Window>, Fault> {
    let mut window = display.x.get_input_focus()?.reply()?.focus;
    // With no window manager, the keyboard follows the mouse.
    if [u32::from(InputFocus::POINTER_ROOT), display.root].contains(&window) {
        window = display.x.query_pointer(display.root)?.reply()?.child;
    }
    let mut windows = Vec::new();
    while windows.len() < MAX_DEPTH
        && let Ok(tree) = display.x.query_tree(window)?.reply()
    {
        windows.push(std::mem::replace(&mut window, tree.parent));
    }
    Ok(windows)
}
