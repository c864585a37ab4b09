//! What the loop asks of skills: the index, the skills that fit a message, slash commands and required reading.

use std::ops::Range;

use async_trait::async_trait;
use talaria_protocol::{
    Audience, Briefing, CommandHelp, Invoked, Knowledge, Lesson, Section, Seq, Trust, text,
};

use super::{Catalogue, Skill, Skills, index, search, slug};

const MAX_RECALLED: usize = 3;
const MAX_WARNINGS: usize = 5;
const MAX_REPORTED: usize = 50;
const COMMANDS: [(&str, &str, &str); 3] = [
    ("skills", "[WORDS]", "List the skills, or search them"),
    ("bundles", "", "List the bundles of skills"),
    ("reload-skills", "", "Read the skills again, and say which cannot be used"),
];

#[async_trait]
impl Knowledge for Skills {
    fn brief(&self, audience: &Audience, small: bool) -> Briefing {
        let (catalogue, mut briefing) = (self.catalogue(), Briefing::default());
        if !small && audience.offers("skill_view") {
            let text = self.index(self.offered(&catalogue, audience)).text;
            briefing.sections.extend((!text.is_empty()).then(|| Section { name: "skills".to_owned(), text }));
        }
        for name in &audience.role.skills {
            let (lessons, failures) = self.lessons(&catalogue, name, audience);
            briefing.warnings.extend(failures);
            for Lesson { skill, text } in lessons {
                let section = Section { name: format!("skill {skill}"), text };
                if !briefing.sections.contains(&section) {
                    briefing.sections.push(section);
                }
            }
        }
        if audience.trust == Trust::Owner {
            briefing.warnings.extend(self.problems(&catalogue, MAX_WARNINGS));
        }
        briefing
    }

    async fn recall(&self, audience: &Audience, message: &str) -> Result<Option<String>, String> {
        if !audience.offers("skill_view") {
            return Ok(None);
        }
        let catalogue = self.catalogue();
        let offered = self.offered(&catalogue, audience);
        let left_out = self.index(offered.clone()).left_out;
        if left_out.is_empty() {
            return Ok(None);
        }
        let matches = search::rank(&offered, message);
        let least = matches.first().map_or(0.0, |best| best.score / 2.0);
        let good = matches
            .iter()
            .filter(|found| found.is_telling(offered.len()) && found.score >= least)
            .map(|found| found.skill);
        let unlisted = good.filter(|skill| left_out.iter().any(|other| other.slug == skill.slug));
        let lines: String = unlisted.take(MAX_RECALLED).map(|skill| index::line(skill, 0)).collect();
        Ok((!lines.is_empty()).then(|| format!("Skills that may fit, to read with skill_view:{lines}")))
    }

    fn commands(&self, audience: &Audience) -> Vec<CommandHelp> {
        if !may_read(audience) {
            return Vec::new();
        }
        let help = |name: &str, arguments: &str, about: &str| CommandHelp {
            name: slug(name),
            arguments: arguments.to_owned(),
            about: text::preview(about, 70),
        };
        let mut all: Vec<_> =
            COMMANDS.iter().map(|(name, arguments, about)| help(name, arguments, about)).collect();
        all.extend(self.bundles().0.iter().map(|bundle| help(&bundle.name, "[TASK]", &bundle.about())));
        let (catalogue, taken) = (self.last_seen(), all.clone());
        let free = |skill: &&Skill| !taken.iter().any(|command| command.name == skill.slug);
        let skills = self.usable(&catalogue, &audience.door).into_iter().filter(free);
        all.extend(skills.map(|skill| help(&skill.name, "[TASK]", &skill.description)));
        all
    }

    fn command(&self, audience: &Audience, name: &str, argument: &str) -> Option<Result<Invoked, String>> {
        let catalogue = may_read(audience).then(|| self.catalogue())?;
        let report = match slug(name).as_str() {
            "skills" => self.listing(&catalogue, audience, argument.trim()),
            "bundles" => {
                let rows = self.bundles().0.into_iter().map(|bundle| row(&bundle.name, &bundle.about()));
                or_else(rows.collect(), "There are no bundles. `talaria bundles create` makes one.")
            }
            "reload-skills" => {
                let count = self.usable(&catalogue, &audience.door).len();
                let problems = self
                    .problems(&catalogue, MAX_REPORTED)
                    .into_iter()
                    .filter(|_| audience.trust == Trust::Owner);
                let problems: String =
                    problems.map(|line| format!("\n- {}", text::markdown_literal(&line))).collect();
                format!(
                    "{count} skills can be used. The index in the prompt is renewed with the next session.{problems}"
                )
            }
            _ if catalogue.find(name).is_none() && self.bundle(name).is_none() => return None,
            _ => {
                let (lessons, failures) = self.lessons(&catalogue, name, audience);
                return Some(if failures.is_empty() {
                    Ok(Invoked::Lessons(lessons))
                } else {
                    Err(failures.join("; "))
                });
            }
        };
        Some(Ok(Invoked::Report(report)))
    }

    fn required_by(&self, audience: &Audience, tool: &str, loaded: &[String]) -> Result<Vec<Lesson>, String> {
        let by_config =
            || self.settings().required.iter().filter(|(name, _)| name.eq_ignore_ascii_case(tool));
        let by_config = || by_config().flat_map(|(_, names)| names);
        let is_due =
            |skill: &Skill| !loaded.contains(&skill.name) && !audience.role.skills.contains(&skill.name);
        let is_asking = |skill: &&Skill| is_due(skill) && self.withheld(skill, &audience.door).is_none();
        // Nearly always there is nothing to do, which is found out without the disk.
        let seen = self.last_seen();
        if by_config().all(|name| seen.find(name).is_some_and(|skill| !is_due(skill)))
            && !seen.required_by(tool).any(|skill| is_asking(&skill))
        {
            return Ok(Vec::new());
        }
        let catalogue = self.catalogue();
        let named = by_config().map(|name| {
            let found = self.named(&catalogue, name, &audience.door);
            found.map_err(|cause| format!("`skills.required` asks for a skill before {tool}, but {cause}"))
        });
        let mut due: Vec<&Skill> =
            named.chain(catalogue.required_by(tool).filter(is_asking).map(Ok)).collect::<Result<_, _>>()?;
        let mut known = self.in_role(&catalogue, audience);
        due.retain(|skill| is_due(skill) && known.insert(skill.slug.clone()));
        due.into_iter().map(|skill| self.lesson(skill, audience)).collect()
    }

    fn revert(&self, session: &str, steps: Range<Seq>, by: Option<Seq>) -> Result<Vec<String>, String> {
        self.log().undo(session, steps, by)
    }
}

impl Skills {
    /// The skills and bundles that could not be read, a line each.
    pub fn problems(&self, catalogue: &Catalogue, most: usize) -> Vec<String> {
        let all: Vec<String> =
            catalogue.problems.iter().chain(&self.bundles().1).map(ToString::to_string).collect();
        let rest = all.len().saturating_sub(most);
        let rest =
            (rest > 0).then(|| format!("{rest} more skills were skipped; `talaria skills list` names them"));
        all.into_iter().take(most).chain(rest).collect()
    }

    fn listing(&self, catalogue: &Catalogue, audience: &Audience, words: &str) -> String {
        let mut skills = self.usable(catalogue, &audience.door);
        if !["", "list"].contains(&words) {
            let words = words.strip_prefix("search ").unwrap_or(words);
            skills = search::rank(&skills, words).into_iter().map(|found| found.skill).collect();
        }
        let mut rows: String =
            skills.iter().take(MAX_REPORTED).map(|skill| row(&skill.name, &skill.description)).collect();
        if skills.len() > MAX_REPORTED {
            rows += &format!("\n{} more; search with `/skills WORDS`.", skills.len() - MAX_REPORTED);
        }
        or_else(rows, "No skill was found.")
    }
}

/// A command gives a guest no more than the session's tools would.
fn may_read(audience: &Audience) -> bool {
    audience.trust == Trust::Owner || audience.offers("skill_view")
}

fn row(name: &str, about: &str) -> String {
    format!(
        "- /{}: {}\n",
        text::markdown_literal(&slug(name)),
        text::markdown_literal(&text::preview(about, 100))
    )
}

fn or_else(rows: String, nothing: &str) -> String {
    if rows.is_empty() { nothing.to_owned() } else { rows.trim_end().to_owned() }
}
