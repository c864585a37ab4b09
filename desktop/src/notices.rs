//! Follows the open Talaria's feed, and shows each approval, question, draft and alert once as a notification.

use std::collections::HashSet;
use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::time::Duration;

use notify_rust::Notification;
use serde_json::Value;

use crate::app::{Message, Post};
use crate::client::{Client, Feed, Item};
use crate::failure::Fault;

const INTERVAL: Duration = Duration::from_secs(2);
/// More at once are counted, not shown.
const MOST_AT_ONCE: usize = 3;

/// Dropping it ends the following.
pub struct Following {
    _stop: Sender<()>,
}

/// What has been told of, so that a dropped connection loses and doubles nothing.
#[derive(Default)]
struct Told {
    waiting: HashSet<String>,
    after: Value,
}

struct Notice {
    title: String,
    text: String,
    /// The dashboard's page that a click opens.
    page: String,
}

/// Each failure of the feed is posted, under `attempt`.
pub fn follow(client: Client, key: String, chinese: bool, attempt: u64, post: Post) -> Following {
    let (stop, stopped) = mpsc::channel();
    std::thread::spawn(move || {
        let mut told = Told::default();
        loop {
            match client.feed(&key, &told.after) {
                Ok(feed) => told.news(feed, chinese).into_iter().for_each(|it| show(it, post.clone())),
                Err(failure) => {
                    // It may have come back as another version.
                    let is_odd = failure.fault == Fault::Stranger;
                    let failure = is_odd.then(|| client.shake_hands().err()).flatten().unwrap_or(failure);
                    post.send(Message::Interrupted(attempt, failure));
                }
            }
            if stopped.recv_timeout(INTERVAL) != Err(RecvTimeoutError::Timeout) {
                return;
            }
        }
    });
    Following { _stop: stop }
}

impl Told {
    fn news(&mut self, Feed { waiting, alerts, after }: Feed, chinese: bool) -> Vec<Notice> {
        let known = std::mem::replace(&mut self.waiting, waiting.iter().map(|it| it.id.clone()).collect());
        self.after = after;
        let asked = waiting.into_iter().rev().filter(|it| !known.contains(&it.id));
        let mut news: Vec<_> =
            asked.chain(alerts.into_iter().rev()).map(|it| Notice::of(it, chinese)).collect();
        if news.len() > MOST_AT_ONCE {
            let more = news.len() - (MOST_AT_ONCE - 1);
            news.truncate(MOST_AT_ONCE);
            let last = &mut news[MOST_AT_ONCE - 1];
            last.title = "Talaria".to_owned();
            last.text = if chinese { format!("另有 {more} 项") } else { format!("And {more} more") };
        }
        news
    }
}

impl Notice {
    fn of(Item { kind, profile, text, .. }: Item, chinese: bool) -> Self {
        let (en, zh, page) = match kind.as_str() {
            "approval" => ("Talaria needs your approval", "Talaria 需要你的批准", "inbox"),
            "question" => ("Talaria has a question", "Talaria 有问题要问你", "inbox"),
            "draft" => ("Talaria has a draft for you", "Talaria 有一份草稿待你审阅", "inbox"),
            _ => ("Talaria alert", "Talaria 警报", "overview"),
        };
        let title = if chinese { zh } else { en };
        let title = if profile == "default" { title.to_owned() } else { format!("{title} ({profile})") };
        let profile: String = url::form_urlencoded::byte_serialize(profile.as_bytes()).collect();
        Self { title, text, page: format!("?profile={profile}#/{page}") }
    }
}

/// On a thread of its own, which waits for the click.
fn show(Notice { title, text, page }: Notice, post: Post) {
    std::thread::spawn(move || {
        let mut notification = Notification::new();
        notification.appname("Talaria").summary(&title.replace(char::is_control, " ")).body(&literal(text));
        match notification.action("default", "Talaria").show() {
            Ok(shown) => shown.wait_for_action(|action| {
                if action != "__closed" {
                    post.send(Message::Clicked(page));
                }
            }),
            Err(error) => {
                eprintln!("warning: the system shows no notifications: {error}");
                post.send(Message::Unnoticed);
            }
        }
    });
}

/// Most of Linux's notification servers read a body as markup, and a model wrote this one.
fn literal(text: String) -> String {
    let text = text.replace(char::is_control, " ");
    #[cfg(all(unix, not(target_os = "macos")))]
    if notify_rust::get_capabilities().is_ok_and(|all| all.iter().any(|it| it == "body-markup")) {
        return text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;");
    }
    text
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_thing_is_told_once_and_a_flood_is_counted() {
        let mut told = Told::default();
        let mut texts = |ids: &[&str], alerts: &[&str]| -> Vec<String> {
            let item = |id: &&str| Item {
                id: id.to_string(),
                kind: "draft".into(),
                profile: "work".into(),
                text: id.to_string(),
            };
            let (waiting, alerts) = (ids.iter().map(item).collect(), alerts.iter().map(item).collect());
            let feed = Feed { waiting, alerts, after: Value::Null };
            told.news(feed, true).into_iter().map(|notice| notice.text).collect()
        };
        assert_eq!(texts(&["a"], &[]), ["a"]);
        assert_eq!(texts(&["a", "b"], &["down"]), ["b", "down"]);
        assert!(texts(&["b"], &[]).is_empty());
        assert_eq!(texts(&["b", "c", "d", "e"], &["up"]), ["e", "d", "另有 2 项"]);
    }
}
