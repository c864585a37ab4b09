//! The last few hundred of something, by id and in memory, for what a platform refers to but does not repeat.

use std::collections::VecDeque;
use std::sync::{Mutex, PoisonError};

const KEPT: usize = 256;

#[derive(Default)]
pub struct Recent(Mutex<VecDeque<(String, String)>>);

impl Recent {
    pub fn note(&self, id: &str, value: &str) {
        let mut all = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        all.retain(|(own, _)| own != id);
        all.push_front((id.into(), value.into()));
        all.truncate(KEPT);
    }

    pub fn get(&self, id: &str) -> Option<String> {
        let all = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        all.iter().find(|(own, _)| own == id).map(|(_, value)| value.clone())
    }
}
