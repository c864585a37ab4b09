//! Finds the skills that may be one procedure written twice, with no model.

use std::collections::HashSet;

use crate::precedents::words::telling;

/// Of the mean of two cosines: that of the names and descriptions, and that of the instructions.
const LIKELY: f32 = 0.4;

pub struct Profile {
    purpose: HashSet<String>,
    steps: HashSet<String>,
}

impl Profile {
    pub fn new(name: &str, description: &str, body: &str) -> Self {
        Self { purpose: telling(&format!("{name} {description}")), steps: telling(body) }
    }
}

/// Places in `profiles`, the likeliest pair first.
pub fn likely_pairs(profiles: &[Profile]) -> Vec<(usize, usize)> {
    let mut pairs = Vec::new();
    for (second, b) in profiles.iter().enumerate() {
        for (first, a) in profiles[..second].iter().enumerate() {
            let purpose = cosine(&a.purpose, &b.purpose);
            // Skills with little purpose in common share only boilerplate.
            if purpose >= LIKELY / 2.0 {
                pairs.push(((purpose + cosine(&a.steps, &b.steps)) / 2.0, first, second));
            }
        }
    }
    pairs.retain(|(likeness, ..)| *likeness >= LIKELY);
    pairs.sort_by(|a, b| b.0.total_cmp(&a.0));
    pairs.into_iter().map(|(_, first, second)| (first, second)).collect()
}

fn cosine(a: &HashSet<String>, b: &HashSet<String>) -> f32 {
    a.intersection(b).count() as f32 / ((a.len() * b.len()).max(1) as f32).sqrt()
}
