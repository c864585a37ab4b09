//! The two things that the window can hold: the app's own chooser, and a Talaria's dashboard.
//!
//! Invariant: only the chooser's view has a channel to the app, and it never loads anything else. A dashboard
//! gets a new view with no channel, so there is no sender to check.

use tao::window::Window;
use url::Url;
use wry::{NewWindowResponse, WebContext, WebView, WebViewBuilder};

use crate::address::{Destination, destination};
use crate::app::{Message, Post};

const PAGE: &str = include_str!("../chooser/index.html");
const STYLE: &str = include_str!("../chooser/style.css");
const SCRIPT: &str = include_str!("../chooser/chooser.js");
const LOGO: &str = include_str!("../../crates/talaria/web/app/logo.svg");

pub fn chooser(window: &Window, context: &mut WebContext, post: &Post) -> wry::Result<WebView> {
    let html = PAGE.replace("/* style.css */", STYLE).replace("/* chooser.js */", SCRIPT);
    let html = html.replace("<!-- logo.svg -->", LOGO);
    let wishes = post.clone();
    let builder = WebViewBuilder::new_with_web_context(context)
        .with_html(html)
        // A dropped link or file would otherwise take its place. Windows loads the page itself as `data:`.
        .with_navigation_handler(|link| link == "about:blank" || cfg!(windows) && link.starts_with("data:"))
        .with_new_window_req_handler(|_, _| NewWindowResponse::Deny)
        .with_ipc_handler(move |request| {
            if let Ok(wish) = serde_json::from_str(request.body()) {
                wishes.send(Message::Wished(wish));
            }
        });
    attach(builder, window, post)
}

pub fn dashboard(window: &Window, context: &mut WebContext, post: &Post, link: &Url) -> wry::Result<WebView> {
    let (here, elsewhere) = ((link.clone(), post.clone()), (link.clone(), post.clone()));
    let builder = WebViewBuilder::new_with_web_context(context)
        .with_url(link.as_str())
        .with_initialization_script("window.talariaDesktop = true;")
        .with_navigation_handler(move |to| stays(&here.0, &to, &here.1))
        .with_new_window_req_handler(move |to, _| {
            if stays(&elsewhere.0, &to, &elsewhere.1) {
                elsewhere.1.send(Message::Followed(to));
            }
            NewWindowResponse::Deny
        });
    attach(builder, window, post)
}

/// Whether a link is for this view. If not, it is sent where it belongs.
fn stays(home: &Url, link: &str, post: &Post) -> bool {
    match destination(home, link) {
        Destination::Window => return true,
        Destination::Chooser => post.send(Message::Choose),
        Destination::Outside(url) => {
            std::thread::spawn(move || {
                open::that(url.as_str()).inspect_err(|error| eprintln!("warning: cannot open {url}: {error}"))
            });
        }
        Destination::Nowhere => {}
    }
    false
}

fn attach(builder: WebViewBuilder, window: &Window, post: &Post) -> wry::Result<WebView> {
    let post = post.clone();
    let builder = builder
        .with_hotkeys_zoom(true)
        // No page offers a file, and wry would save one unasked.
        .with_download_started_handler(|_, _| false)
        .with_document_title_changed_handler(move |title| post.send(Message::Titled(title)));
    #[cfg(any(windows, target_os = "macos"))]
    let view = builder.build(window)?;
    // Through GTK, so that it works on Wayland too.
    #[cfg(not(any(windows, target_os = "macos")))]
    let view = {
        use tao::platform::unix::WindowExtUnix;
        use wry::WebViewBuilderExtUnix;
        builder.build_gtk(window.default_vbox().ok_or(wry::Error::UnsupportedWindowHandle)?)?
    };
    view.focus()?;
    Ok(view)
}
