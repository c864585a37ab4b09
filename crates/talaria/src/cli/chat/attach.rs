//! Reads the file that `/image` names or the picture of `/paste`, with the checks of `--image`.

use std::path::Path;

use anyhow::{Result, ensure};
use talaria_protocol::Image;
use talaria_protocol::files::expand_tilde;

use crate::cli::images;

/// The image, and what was typed after its path.
pub async fn read(typed: &str, attached: usize) -> Result<(Image, String)> {
    images::check_count(attached + 1)?;
    if typed.is_empty() {
        return Ok((images::read_one(super::clipboard::picture().await?.path()).await?, String::new()));
    }
    let (name, rest) = match expand_tilde(typed).exists() {
        true => (typed.to_owned(), ""),
        false => first_word(typed),
    };
    // A pipe or a device could hold the chat up for ever.
    let is_odd = expand_tilde(&name).metadata().is_ok_and(|found| !found.is_file());
    ensure!(!is_odd, "{name} is not a file; name a PNG, JPEG, GIF or WebP file");
    Ok((images::read_one(Path::new(&name)).await?, rest.trim().to_owned()))
}

/// Without the quotes and backslashes that a terminal adds to a file that is dropped on it.
fn first_word(typed: &str) -> (String, &str) {
    let (mut word, mut quote, mut chars) = (String::new(), None, typed.chars());
    while let Some(c) = chars.next() {
        match (c, quote) {
            (_, Some(open)) if c == open => quote = None,
            ('\'' | '"', None) => quote = Some(c),
            ('\\', None) => word.extend(chars.next()),
            (_, None) if c.is_whitespace() => break,
            _ => word.push(c),
        }
    }
    (word, chars.as_str())
}
