//! The skills that come with Talaria. They are read from the program itself, and never written to the home.

use std::sync::{Arc, LazyLock};

use super::Skill;

const TEXTS: &[(&str, &str)] = &[
    ("debugging", include_str!("bundled/debugging/SKILL.md")),
    ("decision-record", include_str!("bundled/decision-record/SKILL.md")),
    ("fact-check", include_str!("bundled/fact-check/SKILL.md")),
    ("idea-to-project", include_str!("bundled/idea-to-project/SKILL.md")),
    ("tidy-folder", include_str!("bundled/tidy-folder/SKILL.md")),
    ("vault-lookup", include_str!("bundled/vault-lookup/SKILL.md")),
    ("work-log", include_str!("bundled/work-log/SKILL.md")),
    ("writing-skills", include_str!("bundled/writing-skills/SKILL.md")),
];

pub fn all() -> &'static [Arc<Skill>] {
    static ALL: LazyLock<Vec<Arc<Skill>>> = LazyLock::new(|| {
        TEXTS.iter().filter_map(|(name, text)| Skill::parse(text, name).ok()).map(Arc::new).collect()
    });
    &ALL
}

impl Skill {
    /// The built-in skill that this one stands in for.
    pub fn hidden_built_in(&self) -> Option<&'static Skill> {
        all().iter().map(|skill| &**skill).find(|skill| self.folder.is_some() && skill.slug == self.slug)
    }
}

pub fn content(name: &str) -> Option<&'static str> {
    TEXTS.iter().find(|(own, _)| *own == name).map(|(_, text)| *text)
}
