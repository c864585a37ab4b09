//! The manual holds together.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use pulldown_cmark::{Event, Options, Parser, Tag, TagEnd};

fn in_project(path: &str) -> PathBuf {
    Path::new(concat!(env!("CARGO_MANIFEST_DIR"), "/../..")).join(path).canonicalize().unwrap()
}

fn docs() -> impl Iterator<Item = PathBuf> {
    let paths = walkdir::WalkDir::new(in_project("docs")).into_iter().map(|entry| entry.unwrap().into_path());
    paths.filter(|path| path.extension().is_some_and(|extension| extension == "md"))
}

/// The file and the anchor of each relative link.
fn links(page: &Path) -> Vec<(PathBuf, String)> {
    let text = std::fs::read_to_string(page).unwrap();
    let addresses = Parser::new_ext(&text, Options::ENABLE_TABLES).filter_map(|event| match event {
        Event::Start(Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. }) => Some(dest_url.to_string()),
        _ => None,
    });
    let link = |address: String| {
        let (file, anchor) = address.split_once('#').unwrap_or((address.as_str(), ""));
        let file = if file.is_empty() { page.to_owned() } else { page.parent().unwrap().join(file) };
        let file = file.canonicalize().unwrap_or_else(|_| panic!("{}: no {address}", page.display()));
        (file, anchor.to_owned())
    };
    addresses.filter(|address| !address.contains(':')).map(link).collect()
}

/// As GitHub makes them from the headings.
fn anchors(page: &Path) -> BTreeSet<String> {
    let text = std::fs::read_to_string(page).unwrap();
    let (mut anchors, mut heading) = (BTreeSet::new(), String::new());
    for event in Parser::new(&text) {
        match event {
            Event::Start(Tag::Heading { .. }) => heading.clear(),
            Event::Text(words) | Event::Code(words) => heading.push_str(&words),
            Event::End(TagEnd::Heading(_)) => {
                heading.retain(|c| c.is_alphanumeric() || " -_".contains(c));
                anchors.insert(heading.to_lowercase().replace(' ', "-"));
            }
            _ => {}
        }
    }
    anchors
}

#[test]
fn every_link_leads_to_a_file_and_a_heading() {
    for page in docs().chain(["README.md", "README.zh.md", "ARCHITECTURE.md"].map(in_project)) {
        for (file, anchor) in links(&page) {
            let is_there = anchor.is_empty() || anchors(&file).contains(&anchor);
            assert!(is_there, "{}: no #{anchor} in {}", page.display(), file.display());
        }
    }
}

#[test]
fn the_index_reaches_every_page() {
    let indexes = ["README.md", "docs/platforms/README.md"].map(in_project);
    let listed: BTreeSet<PathBuf> =
        indexes.iter().flat_map(|index| links(index)).map(|link| link.0).collect();
    let missing: Vec<PathBuf> = docs().filter(|page| !listed.contains(page)).collect();
    assert!(missing.is_empty(), "add to README.md: {missing:?}");
}
