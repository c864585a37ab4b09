//! Tells a script's calls from what it prints. A call comes in pieces: the marker, some of its text and
//! a newline. An empty piece ends it.

use memchr::{memchr, memmem};
use talaria_protocol::text;

const MAX_REQUEST: usize = 50_000_000;

pub struct Pieces {
    /// Random, so that no text which a script prints is taken for a call.
    marker: String,
    unread: Vec<u8>,
    request: Vec<u8>,
}

impl Pieces {
    pub fn new() -> Self {
        let marker = format!("\x1e{:016x}", fastrand::u64(..));
        Self { marker, unread: Vec::new(), request: Vec::new() }
    }

    pub fn marker(&self) -> &str {
        &self.marker
    }

    /// What has been printed by now, and the calls that are whole.
    pub fn take(&mut self, bytes: &[u8]) -> Result<(Vec<u8>, Vec<Vec<u8>>), String> {
        self.unread.extend_from_slice(bytes);
        let (marker, mut rest) = (self.marker.as_bytes(), &self.unread[..]);
        let (mut printed, mut requests) = (Vec::new(), Vec::new());
        loop {
            let begun = || (1..marker.len()).find(|length| rest.ends_with(&marker[..*length])).unwrap_or(0);
            let (before, from) =
                rest.split_at(memmem::find(rest, marker).unwrap_or_else(|| rest.len() - begun()));
            printed.extend_from_slice(before);
            rest = from;
            let Some(end) = memchr(b'\n', rest) else { break };
            match &rest[marker.len()..end] {
                [] => requests.push(std::mem::take(&mut self.request)),
                piece => self.request.extend_from_slice(piece),
            }
            rest = &rest[end + 1..];
        }
        self.unread.drain(..self.unread.len() - rest.len());
        if self.request.len() + self.unread.len() > MAX_REQUEST {
            let limit = text::size(MAX_REQUEST as u64);
            return Err(format!("a call of the script's is longer than {limit}; pass that much in a file"));
        }
        Ok((printed, requests))
    }

    /// What looked like the start of a piece when the script ended.
    pub fn rest(self) -> Vec<u8> {
        if self.unread.starts_with(self.marker.as_bytes()) { Vec::new() } else { self.unread }
    }
}

#[cfg(test)]
mod tests {
    use super::Pieces;

    #[test]
    fn any_split_of_the_output_gives_the_same_text_and_calls() {
        let mut random = fastrand::Rng::with_seed(7);
        for _ in 0..500 {
            let mut pieces = Pieces::new();
            let marker = pieces.marker().to_owned();
            let (mut stream, mut printed, mut calls) = (String::new(), String::new(), Vec::new());
            for _ in 0..random.usize(..5) {
                for piece in ["{\"a\":", "1}", ""] {
                    let noise = random
                        .choice(["", "行\n", "\x1e", &format!("{}z", &marker[..9])])
                        .unwrap()
                        .to_owned();
                    stream += &format!("{noise}{marker}{piece}\n");
                    printed += &noise;
                }
                calls.push(b"{\"a\":1}".to_vec());
            }
            let (mut text, mut found) = (Vec::new(), Vec::new());
            for chunk in format!("{stream}\x1e").as_bytes().chunks(random.usize(1..40)) {
                let (more, requests) = pieces.take(chunk).unwrap();
                text.extend(more);
                found.extend(requests);
            }
            text.extend(pieces.rest());
            assert_eq!((text, found), (format!("{printed}\x1e").into_bytes(), calls));
        }
    }
}
