//! Skills whose text a plugin hands over, and the skills that its tools require.

use std::path::PathBuf;

use super::{Skill, Source, slug};

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Provided {
    pub skills: Vec<ProvidedSkill>,
    /// A tool, and the name of a skill that must be read before it.
    pub required: Vec<(String, String)>,
}

#[derive(Debug, Clone, PartialEq)]
pub struct ProvidedSkill {
    /// As `plugin:skill`.
    pub name: String,
    /// In place of the text's own, unless it is empty.
    pub description: String,
    pub text: String,
    /// Where its other files are.
    pub folder: Option<PathBuf>,
}

impl ProvidedSkill {
    pub(super) fn skill(&self) -> Result<Skill, String> {
        let mut skill = Skill::parse(&self.text, "plugin")?;
        if !self.description.trim().is_empty() {
            skill.description = talaria_protocol::text::preview(&self.description, 1_024);
        }
        (skill.name, skill.slug, skill.source) = (self.name.clone(), slug(&self.name), Source::Plugin);
        (skill.folder, skill.text) = (self.folder.clone(), Some(self.text.clone()));
        Ok(skill)
    }
}
