//! A skill as the model reads it: its text with the variables filled in, and notes on using it here.

use serde_json::Value;
use talaria_protocol::{Audience, Lesson, text};

use super::frontmatter::{self, scalar};
use super::{Catalogue, Skill, Skills};

/// How many of a skill's files are named.
const MAX_LISTED: usize = 60;

impl Skills {
    /// Fails unless each name is that of a skill or bundle which can be loaded at the front door.
    pub fn check_names(&self, names: &[String], door: &str) -> Result<(), String> {
        let catalogue = self.catalogue();
        names.iter().try_for_each(|name| match self.bundle(name) {
            Some(bundle) => bundle.skills.iter().try_for_each(|member| {
                let found = self.named(&catalogue, member, door).map(drop);
                found.map_err(|cause| format!("in the bundle `{}`, {cause}", bundle.name))
            }),
            None => self.named(&catalogue, name, door).map(drop),
        })
    }

    /// The lessons of a bundle, or else of a skill, and what of them could not be loaded.
    pub(super) fn lessons(
        &self,
        catalogue: &Catalogue,
        name: &str,
        audience: &Audience,
    ) -> (Vec<Lesson>, Vec<String>) {
        let bundle = self.bundle(name);
        let members = bundle.as_ref().map_or_else(|| vec![name.to_owned()], |bundle| bundle.skills.clone());
        let (mut lessons, mut failures) = (Vec::new(), Vec::new());
        for member in members {
            match self
                .named(catalogue, &member, &audience.door)
                .and_then(|skill| self.lesson(skill, audience))
            {
                Ok(lesson) => lessons.push(lesson),
                Err(cause) => failures.push(cause),
            }
        }
        if let Some(bundle) = bundle.filter(|bundle| !bundle.instruction.is_empty()) {
            let text = format!("For the skills of the bundle `{}`: {}", bundle.name, bundle.instruction);
            lessons.insert(0, Lesson { skill: format!("bundle:{}", bundle.name), text });
        }
        (lessons, failures)
    }

    /// It counts as a use.
    pub(super) fn lesson(&self, skill: &Skill, audience: &Audience) -> Result<Lesson, String> {
        let (_, body) = frontmatter::parse(&skill.content()?)?;
        let mut parts = vec![format!("The skill `{}`:\n{}", skill.name, self.filled(skill, &body, audience))];
        let files = listed_files(skill);
        if !files.is_empty() {
            parts.push(format!("Its files, in {}: {}", skill.place(), files.join(", ")));
        }
        parts.extend(self.notes(skill, &body, &files, audience));
        self.note_use(skill);
        Ok(Lesson { skill: skill.name.clone(), text: parts.join("\n\n") })
    }

    /// A count that cannot be kept is no reason to withhold the skill.
    pub(super) fn note_use(&self, skill: &Skill) {
        if let Err(cause) = self.usage.used(&skill.name) {
            tracing::warn!("the use of the skill {} was not counted: {cause}", skill.name);
        }
    }

    pub(super) fn filled(&self, skill: &Skill, text: &str, audience: &Audience) -> String {
        let Some(folder) = skill.folder.as_ref().filter(|_| self.settings().template_vars) else {
            return text.to_owned();
        };
        ["HERMES", "TALARIA"].iter().fold(text.to_owned(), |text, prefix| {
            text.replace(&format!("${{{prefix}_SKILL_DIR}}"), &folder.to_string_lossy())
                .replace(&format!("${{{prefix}_SESSION_ID}}"), &audience.session)
        })
    }

    pub(super) fn notes(
        &self,
        skill: &Skill,
        text: &str,
        files: &[String],
        audience: &Audience,
    ) -> Vec<String> {
        let mut notes = Vec::new();
        if audience.offers("skill_run") && files.iter().any(|file| file.starts_with("scripts/")) {
            notes.push(
                "Run its scripts with the tool skill_run(name, script, args), which sets their variables and secrets."
                    .to_owned(),
            );
        }
        if self.settings().inline_shell && !inline_commands(text).is_empty() {
            notes.push("Each !`command` in it stands for that command's output. Run those first.".to_owned());
        }
        let declared = skill.frontmatter.get("config").as_array().into_iter().flatten();
        notes.extend(declared.filter_map(|setting| {
            let key = scalar(&setting["key"])?;
            Some(match self.settings().value(&key).unwrap_or(&setting["default"]) {
                Value::Null => {
                    format!("Its setting {key} has no value; the owner can set `skills.config.{key}`.")
                }
                value => {
                    format!("Its setting {key} is: {}", scalar(value).unwrap_or_else(|| value.to_string()))
                }
            })
        }));
        notes.extend(self.needs(skill));
        notes
    }
}

pub fn listed_files(skill: &Skill) -> Vec<String> {
    let mut files = match skill.files() {
        Ok(files) => files,
        Err(cause) => return vec![format!("({cause})")],
    };
    files.sort_by_key(|file| !file.starts_with("scripts"));
    let rest = files.len().checked_sub(MAX_LISTED).filter(|rest| *rest > 0);
    let names = files.iter().take(MAX_LISTED).map(|file| text::preview(&file.to_string_lossy(), 200));
    names.chain(rest.map(|rest| format!("({rest} more)"))).collect()
}

/// What stands in backquotes after a `!`.
pub fn inline_commands(text: &str) -> Vec<&str> {
    let starts = text
        .match_indices("!`")
        .filter(|(at, _)| !text[..*at].ends_with(|c: char| c.is_alphanumeric() || c == '`'));
    let commands = starts.filter_map(|(at, mark)| Some(text[at + mark.len()..].split_once('`')?.0));
    commands.filter(|command| !command.is_empty() && !command.contains('\n')).collect()
}
