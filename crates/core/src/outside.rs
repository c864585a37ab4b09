//! What a session knows of the outside text in it, and of the URLs that the model did not compose.
//!
//! Invariant: the mark belongs to the session, not to its messages, so no summary, retry or undo sheds it.

use std::collections::HashSet;

use url::Url;

use crate::rules::Host;
use crate::sites::Sites;

/// Begins a source whose address is unknown.
pub(crate) const UNWATCHED: &str = "an unknown host, by ";
const MAX_URLS_IN_A_TEXT: usize = 5000;
const MAX_URL_BYTES: usize = 4000;
/// How many of the owner's messages are kept, and their most bytes. A longer one was pasted, not said.
const SAID: (usize, usize) = (20, 2000);

#[derive(Clone, Default)]
pub(crate) struct Outside {
    first: Option<String>,
    sources: HashSet<String>,
    /// Whether the model has replied since the first. What it asked for before then was its own idea.
    heeded: bool,
    /// Written out by the owner, and not since found to be a page.
    named: HashSet<String>,
    /// Given by the owner or contained in a page.
    given: HashSet<String>,
    /// The owner's latest messages.
    pub said: Vec<String>,
    pub sites: Sites,
}

impl From<&str> for Outside {
    /// As it is once the model has read text from `source`.
    fn from(source: &str) -> Self {
        Self {
            first: Some(source.to_owned()),
            sources: [source.to_owned()].into(),
            heeded: true,
            ..Self::default()
        }
    }
}

impl Outside {
    /// The addresses that need no question, with no mark and nothing said.
    pub fn addresses_only(&self) -> Self {
        let sites = self.sites.handed_down();
        Self { named: self.named.clone(), given: self.given.clone(), sites, ..Self::default() }
    }

    /// Where the first outside text came from.
    pub fn source(&self) -> Option<&str> {
        self.first.as_deref()
    }

    /// The same, once the model's calls may be that text's doing.
    pub fn influence(&self) -> Option<&str> {
        self.source().filter(|_| self.heeded)
    }

    pub fn sources(&self) -> impl Iterator<Item = &String> {
        self.sources.iter()
    }

    pub fn knows(&self, source: &str) -> bool {
        self.sources.contains(source)
    }

    pub fn is_given(&self, url: &str) -> bool {
        normal(url).is_some_and(|url| self.given.contains(&url))
    }

    pub fn is_named(&self, url: &str) -> bool {
        normal(url).is_some_and(|url| self.named.contains(&url))
    }

    /// `source` is a page's URL, the host of a command's download, or other words.
    pub fn mark(&mut self, source: String, links: Vec<String>) {
        // To point at a page is not to name it as a place to send things.
        let page = normal(&source);
        self.named.retain(|url| {
            Some(url) != page.as_ref()
                && Host::of_url(url).to_string() != source
                && !source.starts_with(UNWATCHED)
        });
        self.given.extend(links);
        self.first.get_or_insert_with(|| source.clone());
        self.sources.insert(source);
    }

    pub fn owner_said(&mut self, text: &str) {
        let (urls, bare) = (urls_in(text), Vec::from_iter(bare_addresses(text)));
        self.sites.name(urls.iter().chain(&bare));
        self.given.extend(urls.iter().cloned().chain(bare));
        self.named.extend(urls);
        self.said.drain(..self.said.len().saturating_sub(SAID.0 - 1));
        self.said.extend((text.len() <= SAID.1).then(|| text.to_owned()));
    }

    pub fn model_replied(&mut self) {
        self.heeded = !self.sources.is_empty();
    }

    pub fn clear(&mut self) {
        (self.first, self.sources, self.heeded) = (None, HashSet::new(), false);
    }
}

/// Every way to read the URLs in `text`: where one ends in running text is anyone's guess.
pub(crate) fn urls_in(text: &str) -> Vec<String> {
    let starts = text.match_indices("http").map(|(at, _)| &text[at..]);
    let urls = starts.filter(|rest| rest.starts_with("http://") || rest.starts_with("https://"));
    let mut found: Vec<String> =
        urls.take(MAX_URLS_IN_A_TEXT).flat_map(readings).filter_map(normal).collect();
    found.sort();
    found.dedup();
    found
}

/// Such as `example.com/news`.
fn bare_addresses(text: &str) -> impl Iterator<Item = String> {
    let words = text.split(|c: char| !c.is_ascii_graphic() || "(<\"'`".contains(c));
    let addresses = words.filter(|word| word.trim_end_matches('.').contains('.') && !word.contains("://"));
    let spellings = |address| ["http", "https"].map(|scheme| normal(&format!("{scheme}://{address}")));
    addresses.take(MAX_URLS_IN_A_TEXT).flat_map(readings).flat_map(spellings).flatten()
}

fn readings(start: &str) -> impl Iterator<Item = &str> {
    let mut depth = 0;
    let ends = |c: char| {
        depth += i32::from(c == '(') - i32::from(c == ')');
        depth < 0 || c.is_whitespace() || "<>\"`".contains(c) || !(c.is_ascii() || c.is_alphanumeric())
    };
    let whole = talaria_protocol::text::head(start, MAX_URL_BYTES).split(ends).next().unwrap_or_default();
    let ascii = whole.split(|c: char| !c.is_ascii()).next().unwrap_or_default();
    [whole, ascii]
        .into_iter()
        .flat_map(|url| [url, url.trim_end_matches(['.', ',', ';', ':', '!', '?', '\'', ']', '*'])])
}

fn normal(url: &str) -> Option<String> {
    let mut url = Url::parse(url).ok().filter(Url::has_host)?;
    url.set_fragment(None);
    Some(url.into())
}
