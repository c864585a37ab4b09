//! The window's one loop. Views and threads only post it a [`Message`].

use std::sync::{Arc, Mutex, PoisonError};

use serde::Deserialize;
use serde_json::json;
use tao::dpi::LogicalSize;
use tao::event::{Event, WindowEvent};
use tao::event_loop::{ControlFlow, EventLoopBuilder, EventLoopProxy};
use tao::window::{UserAttentionType, Window, WindowBuilder};
use url::Url;
use wry::{WebContext, WebView};

use crate::connect::{self, Connection};
use crate::failure::{Failure, Fault, Result};
use crate::local::Core;
use crate::notices::{self, Following};
use crate::saved::{self, Place, Saved};
use crate::view;

pub enum Message {
    Wished(Wish),
    /// The number is the attempt's, and only the latest counts.
    Connected(u64, Result<Box<Connection>>),
    Interrupted(u64, Failure),
    /// The dashboard's link to the chooser.
    Choose,
    /// A link within the dashboard that asked for a new window.
    Followed(String),
    Titled(String),
    /// A notification, and the page that it is about.
    Clicked(String),
    /// A notification could not be shown.
    Unnoticed,
}

/// What the chooser asks for.
#[derive(Deserialize)]
#[serde(tag = "wish", rename_all = "snake_case")]
pub enum Wish {
    Ready,
    Open { place: Place },
    Pair { address: String, code: String },
    Forget { address: Url },
    Cancel,
}

#[derive(Clone)]
pub struct Post(EventLoopProxy<Message>);

impl Post {
    pub fn send(&self, message: Message) {
        // It fails only once the window has closed.
        let _ = self.0.send_event(message);
    }
}

struct App {
    view: Option<WebView>,
    context: WebContext,
    window: Window,
    post: Post,
    chinese: bool,
    attempt: u64,
    showing: Showing,
    core: Arc<Mutex<Option<(Core, Url)>>>,
}

enum Showing {
    Chooser { busy: bool, failure: Option<Failure> },
    Dashboard { place: Place, address: Url, _following: Following },
}

/// Returns only if there can be no window.
pub fn run(choose: bool) -> std::result::Result<(), String> {
    let is_set = |name: &&str| std::env::var_os(name).is_some_and(|value| !value.is_empty());
    if cfg!(target_os = "linux") && !["DISPLAY", "WAYLAND_DISPLAY"].iter().any(is_set) {
        return Err("there is no screen to open a window on; use `talaria dashboard` instead".to_owned());
    }
    let events = EventLoopBuilder::with_user_event().build();
    let window = WindowBuilder::new()
        .with_title("Talaria")
        .with_inner_size(LogicalSize::new(1180, 780))
        .with_min_inner_size(LogicalSize::new(380, 480))
        .build(&events)
        .map_err(|error| format!("cannot open a window: {error}"))?;
    let mut app = App {
        view: None,
        context: WebContext::new(saved::folder().ok().map(|folder| folder.join("web"))),
        window,
        post: Post(events.create_proxy()),
        chinese: sys_locale::get_locale().is_some_and(|locale| locale.starts_with("zh")),
        attempt: 0,
        showing: Showing::Chooser { busy: false, failure: None },
        core: Arc::default(),
    };
    #[cfg(target_os = "macos")]
    let _menu =
        crate::menu::install(app.chinese).map_err(|error| format!("cannot make the menu: {error}"))?;
    app.show_chooser(None).map_err(no_view)?;
    if let Some(place) = Saved::read().ok().and_then(|saved| saved.last).filter(|_| !choose) {
        app.open(place);
    }
    events.run(move |event, _, flow| {
        *flow = match event {
            Event::WindowEvent { event: WindowEvent::CloseRequested, .. } => ControlFlow::Exit,
            Event::UserEvent(message) => match app.take(message) {
                Ok(()) => ControlFlow::Wait,
                Err(error) => {
                    eprintln!("error: {}", no_view(error));
                    if app.view.is_some() { ControlFlow::Wait } else { ControlFlow::ExitWithCode(1) }
                }
            },
            _ => ControlFlow::Wait,
        }
    })
}

fn no_view(error: wry::Error) -> String {
    format!("the web view failed: {error}; it needs WebKitGTK 4.1 on Linux, and WebView2 on Windows")
}

impl App {
    fn take(&mut self, message: Message) -> wry::Result<()> {
        match (message, &self.showing) {
            (Message::Connected(attempt, _) | Message::Interrupted(attempt, _), _)
                if attempt != self.attempt => {}
            (Message::Connected(_, Ok(connection)), _) => self.show_dashboard(*connection)?,
            (Message::Connected(_, Err(failure)), _) => {
                self.showing = Showing::Chooser { busy: false, failure: Some(failure) };
                self.draw()?;
            }
            // Logged out. There is nothing to mend: it pairs itself when it is next opened.
            (
                Message::Interrupted(_, Failure { fault: Fault::Key, .. }),
                Showing::Dashboard { place: Place::Local, .. },
            ) => self.show_chooser(None)?,
            (Message::Interrupted(_, failure), Showing::Dashboard { place, .. }) => {
                if let Some(failure) = self.lasting(place, failure) {
                    self.show_chooser(Some(failure))?;
                    self.window.request_user_attention(Some(UserAttentionType::Informational));
                }
            }
            (Message::Wished(wish), Showing::Chooser { .. }) => self.grant(wish)?,
            (Message::Choose, _) => self.show_chooser(None)?,
            (Message::Followed(link), Showing::Dashboard { .. }) => self.load(&link)?,
            (Message::Titled(title), _) => self.window.set_title(&title.replace(char::is_control, " ")),
            (Message::Clicked(page), showing) => {
                self.window.set_minimized(false);
                self.window.set_focus();
                if let Showing::Dashboard { address, .. } = showing {
                    self.load(&format!("{address}{page}"))?;
                }
            }
            (Message::Unnoticed, _) => self.window.request_user_attention(Some(UserAttentionType::Critical)),
            (Message::Wished(_), Showing::Dashboard { .. })
            | (Message::Followed(_) | Message::Interrupted(..), Showing::Chooser { .. }) => {}
        }
        Ok(())
    }

    fn grant(&mut self, wish: Wish) -> wry::Result<()> {
        match wish {
            Wish::Ready => {}
            Wish::Open { place } => self.open(place),
            Wish::Pair { address, code } => self.try_to(move || connect::pair(&address, &code)),
            Wish::Forget { address } => {
                self.showing = Showing::Chooser { busy: false, failure: connect::forget(address).err() };
            }
            Wish::Cancel => {
                self.attempt += 1;
                self.showing = Showing::Chooser { busy: false, failure: None };
            }
        }
        self.draw()
    }

    fn open(&mut self, place: Place) {
        let core = self.core.clone();
        self.try_to(move || match place {
            Place::Local => connect::local(&mut core.lock().unwrap_or_else(PoisonError::into_inner)),
            Place::Remote(address) => connect::remote(address),
        });
    }

    fn try_to(&mut self, connect: impl FnOnce() -> Result<Connection> + Send + 'static) {
        self.attempt += 1;
        self.showing = Showing::Chooser { busy: true, failure: None };
        let (attempt, post) = (self.attempt, self.post.clone());
        std::thread::spawn(move || post.send(Message::Connected(attempt, connect().map(Box::new))));
    }

    /// A failure that waiting will not mend. Through any other the page stays, and reconnects by itself.
    fn lasting(&self, place: &Place, failure: Failure) -> Option<Failure> {
        match (failure.fault, place) {
            (Fault::Key | Fault::OldApp | Fault::OldCore, _) => Some(failure),
            (_, Place::Local) => self.core.try_lock().ok()?.as_mut()?.0.failure(),
            (_, Place::Remote(_)) => None,
        }
    }

    fn show_chooser(&mut self, failure: Option<Failure>) -> wry::Result<()> {
        self.attempt += 1;
        (self.view, self.showing) = (None, Showing::Chooser { busy: false, failure });
        self.view = Some(view::chooser(&self.window, &mut self.context, &self.post)?);
        Ok(())
    }

    fn show_dashboard(&mut self, Connection { place, client, key, link }: Connection) -> wry::Result<()> {
        let address = client.address.clone();
        let _following = notices::follow(client, key, self.chinese, self.attempt, self.post.clone());
        (self.view, self.showing) = (None, Showing::Dashboard { place, address, _following });
        self.view = Some(view::dashboard(&self.window, &mut self.context, &self.post, &link)?);
        Ok(())
    }

    fn load(&self, link: &str) -> wry::Result<()> {
        self.view.iter().try_for_each(|view| view.load_url(link))
    }

    /// A chooser that has not loaded yet misses this, and asks again when it has.
    fn draw(&self) -> wry::Result<()> {
        let (Showing::Chooser { busy, failure }, Some(view)) = (&self.showing, &self.view) else {
            return Ok(());
        };
        let saved = Saved::read();
        let paired: Vec<_> = saved.iter().flat_map(|it| &it.remotes).map(|it| &it.address).collect();
        let failure = failure.as_ref().or(saved.as_ref().err());
        let state = json!({
            "chinese": self.chinese, "wsl": cfg!(windows), "busy": busy, "paired": paired, "failure": failure,
        });
        view.evaluate_script(&format!("dispatchEvent(new CustomEvent('state', {{ detail: {state} }}))"))
    }
}
