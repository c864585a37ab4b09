//! Bundles: several skills under one name, each bundle a file in `skill-bundles/`.

use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use super::frontmatter::{scalar, words};
use super::{Problem, Skills, slug, standard};
use crate::files;

#[derive(Debug, Clone, PartialEq)]
pub struct Bundle {
    pub name: String,
    pub description: String,
    pub skills: Vec<String>,
    /// Given to the model before the skills.
    pub instruction: String,
    pub path: PathBuf,
}

impl Bundle {
    pub fn about(&self) -> String {
        if self.description.is_empty() { self.skills.join(", ") } else { self.description.clone() }
    }
}

impl Skills {
    /// In the order of their files, and the files that could not be read.
    pub fn bundles(&self) -> (Vec<Bundle>, Vec<Problem>) {
        let entries = self.bundle_folder().read_dir().into_iter().flatten().flatten();
        let is_yaml = |path: &PathBuf| {
            path.extension()
                .is_some_and(|end| ["yaml", "yml"].iter().any(|own| end.eq_ignore_ascii_case(own)))
        };
        let mut paths: Vec<PathBuf> = entries.map(|entry| entry.path()).filter(is_yaml).collect();
        paths.sort();
        let (mut bundles, mut problems) = (Vec::<Bundle>::new(), Vec::new());
        for path in paths {
            match read(&path) {
                Ok(bundle) if bundles.iter().any(|first| slug(&first.name) == slug(&bundle.name)) => {
                    problems
                        .push(Problem { path, cause: "another bundle has its name; rename one".to_owned() });
                }
                Ok(bundle) => bundles.push(bundle),
                Err(cause) => problems.push(Problem { path, cause }),
            }
        }
        (bundles, problems)
    }

    pub fn bundle(&self, name: &str) -> Option<Bundle> {
        self.bundles().0.into_iter().find(|bundle| slug(&bundle.name) == slug(name))
    }

    /// Writes a bundle in place of any of its name, and returns its file.
    pub fn save_bundle(
        &self,
        name: &str,
        description: &str,
        skills: &[String],
        instruction: &str,
    ) -> Result<PathBuf, String> {
        standard::check_name(&slug(name))?;
        let new = || self.bundle_folder().join(format!("{}.yaml", slug(name)));
        let path = match self.bundle(name) {
            Some(old) => old.path,
            None if new().exists() => {
                return Err(format!("{} is in the way; mend or move it", new().display()));
            }
            None => new(),
        };
        let fields =
            json!({ "name": name, "description": description, "skills": skills, "instruction": instruction });
        files::replace(&path, standard::yaml(&fields).as_bytes()).map(|()| path)
    }

    fn bundle_folder(&self) -> PathBuf {
        self.setup.home.join("skill-bundles")
    }
}

fn read(path: &Path) -> Result<Bundle, String> {
    let fields = Value::Object(super::frontmatter::fields(&files::read_text(path)?)?.fields);
    let skills = words(&fields["skills"]);
    if skills.is_empty() {
        return Err("it names no skill; list some under `skills`".to_owned());
    }
    let stem = || path.file_stem().unwrap_or_default().to_string_lossy().into_owned();
    Ok(Bundle {
        name: scalar(&fields["name"]).unwrap_or_else(stem),
        description: scalar(&fields["description"]).unwrap_or_default(),
        skills,
        instruction: scalar(&fields["instruction"]).unwrap_or_default(),
        path: path.to_owned(),
    })
}
