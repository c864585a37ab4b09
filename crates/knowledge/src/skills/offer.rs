//! Which skills a session is offered, and what each still needs.

use std::collections::BTreeSet;
use std::path::Path;

use serde_json::Value;
use talaria_protocol::{Audience, text};

use super::frontmatter::{scalar, words};
use super::{Catalogue, Frontmatter, Skill, Skills, search, slug};

/// What a skill's frontmatter says about when it is offered. Tools and toolsets are named in lower case.
#[derive(Debug, Clone)]
pub(super) struct Conditions {
    platforms: Vec<String>,
    requires: Vec<String>,
    fallback_for: Vec<String>,
    /// It names `environments`, which are parts of Hermes.
    is_for_hermes: bool,
    pub required_by: Vec<String>,
}

impl Conditions {
    pub fn of(frontmatter: &Frontmatter) -> Self {
        let named = |keys: &[&str]| -> Vec<String> {
            keys.iter().flat_map(|key| frontmatter.list(key)).map(|name| name.to_lowercase()).collect()
        };
        Self {
            platforms: frontmatter.list("platforms"),
            requires: named(&["requires_tools", "requires_toolsets"]),
            fallback_for: named(&["fallback_for_tools", "fallback_for_toolsets"]),
            is_for_hermes: !frontmatter.list("environments").is_empty(),
            required_by: named(&["required_by"]),
        }
    }
}

impl Skills {
    /// Why a skill cannot be used at a front door, if it cannot. It completes "The skill …".
    pub fn withheld(&self, skill: &Skill, door: &str) -> Option<String> {
        if let Some(key) = self.settings().disabling(&skill.slug, door) {
            return Some(format!("is switched off by `{key}`"));
        }
        let platforms = &skill.conditions.platforms;
        let is_here = |name: &String| name.to_lowercase().replace("darwin", "macos") == std::env::consts::OS;
        (!platforms.is_empty() && !platforms.iter().any(is_here))
            .then(|| format!("is only for {}", text::preview(&platforms.join(", "), 100)))
    }

    /// Those that can be loaded at a front door.
    pub fn usable<'a>(&self, catalogue: &'a Catalogue, door: &str) -> Vec<&'a Skill> {
        catalogue.skills().filter(|skill| self.withheld(skill, door).is_none()).collect()
    }

    /// Those that are named unasked: their conditions hold, and their text is not in the prompt already.
    pub(super) fn offered<'a>(&self, catalogue: &'a Catalogue, audience: &Audience) -> Vec<&'a Skill> {
        let in_role = self.in_role(catalogue, audience);
        let mut skills = self.usable(catalogue, &audience.door);
        skills.retain(|skill| {
            let Conditions { requires, fallback_for, is_for_hermes, .. } = &skill.conditions;
            let is_present = |name: &String| audience.offers(name);
            requires.iter().all(is_present)
                && !fallback_for.iter().any(is_present)
                && !is_for_hermes
                && !in_role.contains(&skill.slug)
        });
        skills
    }

    /// The slugs of the role's skills, with its bundles opened.
    pub(super) fn in_role(&self, catalogue: &Catalogue, audience: &Audience) -> BTreeSet<String> {
        let opened =
            |name: &String| self.bundle(name).map_or_else(|| vec![name.clone()], |bundle| bundle.skills);
        let names = audience.role.skills.iter().flat_map(opened);
        names.filter_map(|name| Some(catalogue.find(&name)?.slug.clone())).collect()
    }

    /// The skill of this name, if it can be used at the front door.
    pub fn named<'a>(&self, catalogue: &'a Catalogue, name: &str, door: &str) -> Result<&'a Skill, String> {
        let skill = catalogue.find(name).ok_or_else(|| self.missing(catalogue, name, door))?;
        self.withheld(skill, door).map_or(Ok(skill), |why| Err(format!("the skill `{}` {why}", skill.name)))
    }

    /// Says that there is no skill of this name, and what may have been meant.
    pub fn missing(&self, catalogue: &Catalogue, name: &str, door: &str) -> String {
        let (shown, wanted) = (text::preview(name, 80), slug(text::head(name, 200)));
        let is_its = |path: &Path| {
            path.parent().and_then(Path::file_name).is_some_and(|own| slug(&own.to_string_lossy()) == wanted)
        };
        if let Some(problem) = catalogue.problems.iter().find(|problem| is_its(&problem.path)) {
            return format!("the skill `{shown}` cannot be used: {problem}");
        }
        let usable = self.usable(catalogue, door);
        let distance = |skill: &&&Skill| strsim::osa_distance(&wanted, &skill.slug);
        let misspelt = usable.iter().min_by_key(distance).filter(|skill| distance(skill) <= wanted.len() / 4);
        match misspelt.copied().or_else(|| Some(search::rank(&usable, name).first()?.skill)) {
            Some(near) => format!("there is no skill `{shown}`; did you mean `{}`?", near.name),
            None => format!("there is no skill `{shown}`; `skills_list` or `talaria skills list` shows them"),
        }
    }

    /// The secrets that the owner has granted to its scripts.
    pub fn secrets_of(&self, name: &str) -> Vec<String> {
        (self.setup.secrets)(name)
    }

    /// What the owner must still do for it, a sentence each.
    pub fn needs(&self, skill: &Skill) -> Vec<String> {
        let variable = &self.setup.variable;
        let lacks = |name: &String| !self.secrets_of(&skill.name).contains(name) && variable(name).is_none();
        let variables = variables(skill).into_iter().filter(lacks).map(|name| {
            format!(
                "{name} is not granted. The owner can store it with `talaria config set {name} VALUE`, and list \
                 `skill:{}` under `secrets.{name}` in config.yaml.",
                skill.slug
            )
        });
        let path = variable("PATH").unwrap_or_default();
        let is_absent = |program: &String| !std::env::split_paths(&path).any(|at| at.join(program).is_file());
        let programs =
            words(&skill.frontmatter.get("prerequisites")["commands"]).into_iter().filter(is_absent);
        let declared = skill.frontmatter.get("required_credential_files");
        let files = names(declared, "path").into_iter().filter(|file| !self.setup.home.join(file).is_file());
        variables
            .chain(programs.map(|program| format!("The program {program} is not installed.")))
            .chain(files.map(|file| format!("The file {file} is not in Talaria's home.")))
            .map(|need| text::preview(&need, 400))
            .collect()
    }
}

/// The variables that it cannot do without.
pub fn variables(skill: &Skill) -> BTreeSet<String> {
    let declared = names(skill.frontmatter.get("required_environment_variables"), "name");
    declared.into_iter().chain(words(&skill.frontmatter.get("prerequisites")["env_vars"])).collect()
}

/// Of a list whose items are names, or maps with the name under `key`. Optional ones are left out.
fn names(list: &Value, key: &str) -> Vec<String> {
    let is_optional =
        |item: &Value| item["optional"] == true || item["optional"] == "yes" || item["required"] == false;
    let name = |item: &Value| scalar(item).or_else(|| scalar(&item[key]).filter(|_| !is_optional(item)));
    match list {
        Value::Array(items) => items.iter().filter_map(name).collect(),
        Value::Object(_) => Vec::from_iter(name(list)),
        other => words(other),
    }
}
