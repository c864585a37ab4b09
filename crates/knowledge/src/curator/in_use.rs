//! The skills that something calls for by name, and that must therefore stay as and where they are.

use std::collections::HashMap;
use std::path::Path;

use serde_json::Value;

use crate::files;
use crate::skills::{Catalogue, Skills, frontmatter, slug};

/// By a skill's slug, who needs it. If that cannot be known for certain, it is an error.
pub fn needed(
    home: &Path,
    skills: &Skills,
    catalogue: &Catalogue,
    configured: &[String],
) -> Result<HashMap<String, String>, String> {
    let (bundles, problems) = skills.bundles();
    if let Some(problem) = problems.first() {
        return Err(files::failure("read", &problem.path, &problem.cause));
    }
    let required = skills.settings().required.values().flatten();
    let mut names: Vec<(String, String)> =
        required.chain(configured).map(|name| (name.clone(), "the config".to_owned())).collect();
    // A job may name any bundle, and a bundle that lacks a skill is broken whoever uses it.
    for bundle in bundles {
        names.extend(bundle.skills.into_iter().map(|name| (name, format!("the bundle {}", bundle.name))));
    }
    for job in jobs(&home.join("cron/jobs.json"))? {
        let label =
            ["name", "id"].into_iter().find_map(|key| frontmatter::scalar(&job[key])).unwrap_or_default();
        let command = job["prompt"]
            .as_str()
            .and_then(|prompt| prompt.trim().strip_prefix('/')?.split_whitespace().next());
        let listed = [&job["skills"], &job["skill"]].into_iter();
        let listed =
            listed.flat_map(|given| frontmatter::words(given).into_iter().chain(frontmatter::scalar(given)));
        names.extend(listed.chain(command.map(str::to_owned)).map(|name| (name, format!("the job {label}"))));
    }
    for (route, fields) in files::read_json(&home.join("webhook_subscriptions.json"))? {
        let listed = frontmatter::words(&fields["skills"]).into_iter();
        names.extend(listed.map(|name| (name, format!("the webhook {route}"))));
    }
    let own_slug = |name: &str| catalogue.find(name).map_or_else(|| slug(name), |skill| skill.slug.clone());
    Ok(names.into_iter().map(|(name, user)| (own_slug(&name), user)).collect())
}

fn jobs(path: &Path) -> Result<Vec<Value>, String> {
    let failed = |cause: String| files::failure("read", path, cause);
    let bytes = match std::fs::read(path) {
        Err(error) if error.kind() == std::io::ErrorKind::NotFound && !path.is_symlink() => {
            return Ok(Vec::new());
        }
        bytes => bytes.map_err(|error| failed(error.to_string()))?,
    };
    let mut file: Value = serde_json::from_str(&encoding_rs::UTF_8.decode(&bytes).0)
        .map_err(|error| failed(error.to_string()))?;
    match file.get_mut("jobs").map(Value::take).unwrap_or(file) {
        Value::Array(jobs) if jobs.iter().all(Value::is_object) => Ok(jobs),
        _ => Err(failed("it is not a list of jobs".to_owned())),
    }
}
