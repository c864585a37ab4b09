//! Which file a link means, as Obsidian decides it. Letter case and Unicode form do not matter.

use icu_normalizer::ComposingNormalizerBorrowed;

pub fn is_note(path: &str) -> bool {
    without_md(path).len() < path.len()
}

/// A note's path as a link spells it.
pub fn without_md(path: &str) -> &str {
    match path.rsplit_once('.') {
        Some((name, extension)) if extension.eq_ignore_ascii_case("md") => name,
        _ => path,
    }
}

/// The folder that holds `path`; empty at the top.
pub fn folder_of(path: &str) -> &str {
    path.rsplit_once('/').map_or("", |(folder, _)| folder)
}

pub(crate) fn file_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}

/// The last name in a path, less `.md`.
pub fn title(path: &str) -> &str {
    without_md(file_name(path))
}

/// A link can only mean a file with the same stem as its target.
pub fn stem(path_or_target: &str) -> String {
    key(title(path_or_target.trim()))
}

/// A name in the form in which it is compared.
pub fn key(name: &str) -> String {
    if name.is_ascii() {
        return name.to_ascii_lowercase();
    }
    // By way of capitals, so that `ſ` and `ς` meet `s` and `σ`, as they do on a disk that ignores case.
    let lower: String = name.to_uppercase().chars().flat_map(char::to_lowercase).collect();
    ComposingNormalizerBorrowed::new_nfc().normalize(&lower).into_owned()
}

/// What `[[target|label]]` links to. Any other text is itself.
pub(crate) fn unlinked(text: &str) -> &str {
    let link = text.trim().strip_prefix("[[").and_then(|rest| rest.strip_suffix("]]"));
    link.and_then(|link| link.split('|').next()).unwrap_or(text).trim()
}

/// Whether `own` is `tag` or is nested in it. Both are keys.
pub(crate) fn is_under(own: &str, tag: &str) -> bool {
    own.strip_prefix(tag).is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
}

/// The one among `paths` that a link to `target` means in the note `from`.
///
/// A whole path from the top wins, then one from the note's folder. Otherwise it is a file whose path
/// ends that way: one below the note's folder first, and the shortest.
pub fn choose<'a>(target: &str, from: &str, paths: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let target = target.trim();
    let (wanted, here) = (key(without_md(target)), key(folder_of(from)));
    let is_relative = wanted.starts_with("./") || wanted.starts_with("../");
    let from_top = joined("", &wanted).filter(|_| !is_relative);
    let from_here = joined(&here, &wanted).filter(|_| !wanted.starts_with('/'));
    let (ending, below) = (format!("/{wanted}"), format!("{here}/"));
    let ranked = paths.into_iter().filter_map(|path| {
        let own = key(without_md(path));
        let rank = match Some(&own) {
            _ if is_note(target) && !is_note(path) => return None,
            own if own == from_top.as_ref() => 0,
            own if own == from_here.as_ref() => 1,
            _ if !own.ends_with(&ending) => return None,
            _ if own.starts_with(&below) => 2,
            _ => 3,
        };
        // `[[a.png]]` is the picture before it is `a.png.md`, but `[[a]]` is `a.md` before it is `a`.
        let is_other_kind = is_note(path) == title(target).contains('.');
        Some((rank, is_other_kind, title(path) != title(target), path.len(), path))
    });
    ranked.min().map(|(.., path)| path)
}

/// `None` if it leads out of the vault.
pub fn joined(folder: &str, path: &str) -> Option<String> {
    let mut names = Vec::new();
    for name in folder.split('/').chain(path.split('/')) {
        match name {
            "" | "." => {}
            ".." => drop(names.pop()?),
            name => names.push(name),
        }
    }
    Some(names.join("/"))
}

/// The link to give as a source, as in `[[Projects/Plan#Budget]]`.
pub fn citation(path: &str, anchor: Option<&str>) -> String {
    format!(
        "[[{}{}{}]]",
        without_md(path),
        if anchor.is_some() { "#" } else { "" },
        anchor.unwrap_or_default()
    )
}
