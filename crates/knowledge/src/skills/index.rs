//! The list of skills in the prompt, which never outgrows its budget.

use std::cmp::Reverse;

use talaria_protocol::text;

use super::{Skill, Skills, State};

const HEAD: &str =
    "Skills are saved procedures. When one fits the task, read it with skill_view first, and follow it.";
/// The lengths to which descriptions are cut, until all skills fit.
const LENGTHS: [usize; 3] = [200, 110, 60];
/// Kept free for the line on those that are left out.
const TAIL_BYTES: usize = 120;

pub struct Index<'a> {
    /// Empty if there is nothing to say.
    pub text: String,
    pub left_out: Vec<&'a Skill>,
}

/// `cut` is a place in [`LENGTHS`].
pub fn line(skill: &Skill, cut: usize) -> &str {
    let line = |length| format!("\n- {}: {}", skill.name, text::preview(&skill.description, length));
    &skill.lines.get_or_init(|| LENGTHS.map(line))[cut]
}

impl Skills {
    pub(super) fn index<'a>(&self, mut skills: Vec<&'a Skill>) -> Index<'a> {
        let budget = self.settings().index_bytes;
        if skills.is_empty() || budget < HEAD.len() + TAIL_BYTES {
            return Index { text: String::new(), left_out: skills };
        }
        let fitting = |skills: &[&Skill], cut: usize, room: usize| {
            let sizes = skills.iter().scan(HEAD.len(), |size, skill| {
                *size += line(skill, cut).len();
                Some(*size)
            });
            sizes.take_while(|size| *size <= room).count()
        };
        let list =
            |skills: &[&Skill], cut| -> String { skills.iter().map(|skill| line(skill, cut)).collect() };
        if let Some(cut) = (0..LENGTHS.len()).find(|cut| fitting(&skills, *cut, budget) == skills.len()) {
            return Index { text: format!("{HEAD}{}", list(&skills, cut)), left_out: Vec::new() };
        }
        // Without the counts, the order of names will do.
        let records = self.usage.all().unwrap_or_default();
        skills.sort_by_cached_key(|skill| {
            let record = records.get(&skill.name).cloned().unwrap_or_default();
            Reverse((
                record.pinned,
                record.state == State::Active,
                record.last_activity(),
                skill.folder.is_none(),
            ))
        });
        let shortest = LENGTHS.len() - 1;
        let left_out = skills.split_off(fitting(&skills, shortest, budget - TAIL_BYTES));
        // So that the prompt stays the same while only their order of use changes.
        skills.sort_by_key(|skill| &skill.slug);
        let tail =
            format!("{} more are not listed. Search them with the tool skills_list(query).", left_out.len());
        Index { text: format!("{HEAD}{}\n{tail}", list(&skills, shortest)), left_out }
    }
}
