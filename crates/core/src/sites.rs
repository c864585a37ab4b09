//! Which sites the owner has named, and whether the model knows anything that such a site must not be told.
//!
//! A page's own traffic can carry only what the page knows, so the browser is held where the model tells it something.

use std::collections::HashSet;

use talaria_protocol::{Deed, Effect};
use url::Url;

use crate::outside::Outside;
use crate::rules::Host;

/// They bring nothing of the owner's into a session.
const INCURIOUS: &[&str] = &[crate::toolbox::SEARCH, "todo", "clarify"];

#[derive(Clone, Default)]
pub(crate) struct Sites {
    /// Hosts, without `www.`. Each covers those below it.
    named: HashSet<String>,
    /// Whether the session has used any tool but the browser.
    knows_more: bool,
    /// Whether a page has been given words that outside text may be behind.
    told: bool,
}

impl Sites {
    /// For a subagent, whose goal may hold whatever its parent knew.
    pub fn handed_down(&self) -> Self {
        Self { knows_more: true, ..self.clone() }
    }

    pub fn name<'a>(&mut self, urls: impl Iterator<Item = &'a String>) {
        // A mail address names no site.
        let sites = urls.filter(|url| Url::parse(url).is_ok_and(|url| url.username().is_empty()));
        let hosts = sites.map(|url| Host::of_url(url).to_string());
        self.named.extend(hosts.map(|host| host.strip_prefix("www.").unwrap_or(&host).to_owned()));
    }

    /// The widest named site that `host` belongs to.
    pub fn of(&self, host: &Host) -> Option<&String> {
        let host = host.to_string();
        let above = host.rmatch_indices('.').skip(1).map(|(dot, _)| &host[dot + 1..]);
        above.chain([host.as_str()]).find_map(|site| self.named.get(site))
    }

    /// Whether a link on a page may be an echo of the model's own words.
    pub fn may_echo(&self) -> bool {
        self.told
    }
}

impl Outside {
    pub fn call_started(&mut self, tool: &str, effects: &[Effect]) {
        let deeds = || {
            effects.iter().filter_map(|effect| match effect {
                Effect::Browse { url, deed } => Some((url, *deed)),
                _ => None,
            })
        };
        let runs_a_script = || effects.iter().any(|effect| matches!(effect, Effect::Use { .. }));
        self.sites.knows_more |= deeds().next().is_none() && !INCURIOUS.contains(&tool);
        self.sites.told |= self.source().is_some()
            && deeds().any(|(url, deed)| match deed {
                Deed::Open => !self.is_given_whole(url),
                Deed::Tell | Deed::Upload => true,
                Deed::Look | Deed::Follow | Deed::Press => runs_a_script(),
            });
    }

    /// A page's scripts read the fragment, so there it counts.
    pub fn is_given_whole(&self, url: &str) -> bool {
        !url.contains('#') && self.is_given(url)
    }

    /// Whether the owner named the site, and the session has done nothing yet but browse it.
    pub fn may_tell(&self, host: &Host) -> bool {
        self.sites.of(host).is_some_and(|site| {
            !self.sites.knows_more
                && self.sources().all(|source| self.sites.of(&Host::of_url(source)) == Some(site))
        })
    }

    /// What the call does that needs a yes after outside text, if anything. It completes "This call …".
    pub fn browsing_concern(&self, url: &str, deed: Deed) -> Option<String> {
        let host = Host::of_url(url);
        let is_named = self.sites.of(&host).is_some();
        let why =
            if is_named { "in a session that has read other things" } else { "which the owner did not name" };
        match deed {
            Deed::Look | Deed::Follow => None,
            Deed::Open if self.is_given_whole(url) => None,
            Deed::Press if is_named => None,
            Deed::Open | Deed::Tell if self.may_tell(&host) => None,
            Deed::Open => Some(format!("opens an address on {host} that the model composed")),
            Deed::Press => Some(format!("acts on a page of {host}, {why}")),
            Deed::Tell => Some(format!("types on a page of {host}, {why}")),
            Deed::Upload => Some(format!("uploads to {host}")),
        }
    }
}
