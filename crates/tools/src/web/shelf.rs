//! Keeps long documents in memory, so that their later pages come from the same copy as the first.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex, PoisonError};

use talaria_net::Url;

use super::reader::Document;

const MAX_BYTES: usize = 32_000_000;
const MAX_DOCUMENTS: usize = 64;

#[derive(Default)]
pub(super) struct Shelf(Mutex<VecDeque<(String, Url, Arc<Document>)>>);

impl Shelf {
    pub fn get(&self, session: &str, url: &Url) -> Option<Arc<Document>> {
        let kept = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        kept.iter()
            .find(|(owner, source, _)| owner == session && source == url)
            .map(|(.., document)| document.clone())
    }

    /// The documents that were least recently put here make room.
    pub fn put(&self, session: &str, url: &Url, document: Arc<Document>) {
        let mut kept = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        kept.retain(|(owner, source, _)| owner != session || source != url);
        kept.truncate(MAX_DOCUMENTS - 1);
        let mut bytes = document.markdown.len();
        kept.retain(|(.., older)| {
            bytes += older.markdown.len();
            bytes <= MAX_BYTES
        });
        kept.push_front((session.to_owned(), url.clone(), document));
    }
}
