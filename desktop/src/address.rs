//! Reads an address as people type it, and says where a link may lead.

use url::{Host, Url};

use crate::failure::{Fault, Result};

const DASHBOARD_PORT: u16 = 9119;
/// The dashboard's switcher links here. No server has this page.
const CHOOSER_PATH: &str = "/desktop/choose";

/// Only the scheme, host and port are kept, so any of the dashboard's links will do.
pub fn parse(typed: &str) -> Result<Url> {
    // A Chinese keyboard gives full-width colons and digits.
    let narrow = |c: char| match c {
        '！'..='～' => char::from_u32(c as u32 - 0xFEE0).unwrap_or(c),
        _ => c,
    };
    let typed: String = typed.trim().chars().map(narrow).collect();
    let read = |text: &str| Url::parse(text).map_err(|error| Fault::Malformed.because(error));
    let mut url = if typed.contains("://") { read(&typed)? } else { read(&format!("https://{typed}"))? };
    if !matches!(url.scheme(), "http" | "https") || !url.username().is_empty() || url.password().is_some() {
        return Err(Fault::Malformed.because(""));
    }
    // A bare name is taken for a proxy's. With a port, or nearby, it is the dashboard itself, which has no TLS.
    if !typed.contains("://") && (url.port().is_some() || is_nearby(&url)) {
        let port = url.port().unwrap_or(DASHBOARD_PORT);
        url = read(&format!("http://{}:{port}", url.host_str().unwrap_or_default()))?;
    }
    read(&url.origin().ascii_serialization())
}

/// On this computer or a private network, where no proxy should be asked.
pub fn is_nearby(url: &Url) -> bool {
    match url.host() {
        Some(Host::Domain(name)) => !name.contains('.') || name.ends_with(".local"),
        Some(Host::Ipv4(ip)) => {
            let is_shared = ip.octets()[0] == 100 && (64..128).contains(&ip.octets()[1]);
            ip.is_loopback() || ip.is_private() || is_shared
        }
        Some(Host::Ipv6(ip)) => ip.is_loopback() || ip.is_unique_local(),
        None => false,
    }
}

#[derive(Debug, PartialEq)]
pub enum Destination {
    Window,
    Chooser,
    /// The system's browser or mail program.
    Outside(Url),
    Nowhere,
}

/// Where a link on a page of the dashboard at `home` is opened.
pub fn destination(home: &Url, link: &str) -> Destination {
    match Url::parse(link) {
        Ok(url) if url.origin() == home.origin() && url.path() == CHOOSER_PATH => Destination::Chooser,
        Ok(url) if url.origin() == home.origin() => Destination::Window,
        Ok(url) if matches!(url.scheme(), "http" | "https" | "mailto") => Destination::Outside(url),
        Ok(_) | Err(_) => Destination::Nowhere,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn addresses_are_read_as_people_type_them() {
        for (typed, meant) in [
            ("192.168.1.20", Some("http://192.168.1.20:9119/")),
            (" １９２。168。1。20：8000 ", Some("http://192.168.1.20:8000/")),
            ("nas", Some("http://nas:9119/")),
            ("[::1]:7", Some("http://[::1]:7/")),
            ("Talaria.Example.com", Some("https://talaria.example.com/")),
            ("example.com:443", Some("https://example.com/")),
            ("http://example.com:9119/chat?x#login=secret", Some("http://example.com:9119/")),
            ("", None),
            ("two words", None),
            ("file:///notes", None),
            ("https://me:secret@example.com", None),
        ] {
            assert_eq!(parse(typed).ok().as_ref().map(Url::as_str), meant, "{typed}");
        }
    }

    #[test]
    fn whatever_is_accepted_is_a_bare_web_origin() {
        let pieces =
            ["http", "s", "://", ":", "：", "/", "@", "[", "]", "::1", "a", "家", ".", "80", "#", " "];
        let mut random = fastrand::Rng::with_seed(12);
        let typed = (0..5000).map(|_| (0..random.usize(..8)).map(|_| pieces[random.usize(..16)]).collect());
        let accepted: Vec<_> = typed.filter_map(|typed: String| parse(&typed).ok()).collect();
        assert!(accepted.len() > 100);
        for url in accepted {
            assert_eq!(url.as_str(), url.origin().ascii_serialization() + "/");
            assert_eq!(parse(url.as_str()), Ok(url));
        }
    }

    #[test]
    fn only_the_dashboard_is_shown_in_the_window() {
        let home = parse("localhost:9119").unwrap();
        let outside = |link: &'static str| (link, Destination::Outside(Url::parse(link).unwrap()));
        for (link, expected) in [
            ("http://localhost:9119/#/chat", Destination::Window),
            ("http://localhost:9119/desktop/choose", Destination::Chooser),
            outside("http://localhost:9120/desktop/choose"),
            outside("http://localhost:9119@example.com/"),
            outside("mailto:someone@example.com"),
            ("file:///notes", Destination::Nowhere),
            ("ms-settings:privacy", Destination::Nowhere),
            ("data:text/html,hello", Destination::Nowhere),
        ] {
            assert_eq!(destination(&home, link), expected, "{link}");
        }
    }
}
