//! Reads a URL as models write it, where `example.com/a` means https.

use crate::Url;

pub fn written_url(written: &str) -> Result<Url, String> {
    let written = written.trim().trim_start_matches('<').trim_end_matches('>');
    let has_scheme = written.split_once(':').is_some_and(|(before, after)| {
        before.chars().all(|c| c.is_ascii_alphabetic()) && !after.starts_with(|c: char| c.is_ascii_digit())
    });
    let parsed = match written {
        _ if has_scheme => Url::parse(written),
        _ if written.starts_with(['/', '.', '~']) => {
            return Err("that is a path; give a whole URL, or use read_file for a file".to_owned());
        }
        _ => Url::parse(&format!("https://{written}")),
    };
    parsed.map_err(|error| format!("the URL is not valid: {error}"))
}
