//! Finds the AWS region and keys, in variables or in the shared files.
//!
//! Invariant: nothing here opens a connection or runs a program. A profile that needs either (SSO, a
//! role, `credential_process`) is an error that says how to export its keys.

use std::collections::BTreeMap;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

const DEFAULT_REGION: &str = "us-east-1";
/// With one of these, AWS's own tools ignore any keys in the profile.
const INDIRECT: [&str; 4] = ["role_arn", "web_identity_token_file", "sso_session", "sso_start_url"];

#[derive(Clone)]
pub(crate) struct Aws {
    /// The error holds a name that cannot be a region.
    region: Result<String, String>,
    /// `None` if the variables hold no key.
    exported: Option<Result<Keys, String>>,
    profile: Profile,
}

#[derive(Clone)]
pub(super) struct Keys {
    pub id: String,
    pub secret: String,
    pub token: Option<String>,
    /// Where they were found, for messages.
    pub source: String,
}

#[derive(Clone)]
struct Profile {
    name: String,
    config: Option<PathBuf>,
    credentials: Option<PathBuf>,
}

type Section = BTreeMap<String, String>;

impl Aws {
    pub(crate) fn from_variables(variable: &dyn Fn(&str) -> Option<String>) -> Aws {
        let set = |name: &str| Some(variable(name)?.trim().to_owned()).filter(|value| !value.is_empty());
        let file = |name: &str, usual: &str| {
            let path = set(name).unwrap_or_else(|| usual.to_owned());
            match path.strip_prefix("~/") {
                Some(below) => Some(Path::new(&set("HOME")?).join(below)),
                None => Some(PathBuf::from(path)),
            }
        };
        let profile = Profile {
            name: set("AWS_PROFILE").unwrap_or_else(|| "default".to_owned()),
            config: file("AWS_CONFIG_FILE", "~/.aws/config"),
            credentials: file("AWS_SHARED_CREDENTIALS_FILE", "~/.aws/credentials"),
        };
        let exported = match (set("AWS_ACCESS_KEY_ID"), set("AWS_SECRET_ACCESS_KEY")) {
            (None, None) => None,
            (Some(id), Some(secret)) => {
                let source = "AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY".to_owned();
                Some(Ok(Keys { id, secret, token: set("AWS_SESSION_TOKEN"), source }))
            }
            (Some(_), None) | (None, Some(_)) => Some(Err(
                "only one of AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY is set; set both, or neither"
                    .to_owned(),
            )),
        };
        let region = set("AWS_REGION")
            .or_else(|| set("AWS_DEFAULT_REGION"))
            .or_else(|| profile.read().ok()?.remove("region"))
            .unwrap_or_else(|| DEFAULT_REGION.to_owned());
        let is_name = region.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-'));
        Aws { region: if is_name { Ok(region) } else { Err(region) }, exported, profile }
    }

    /// Always safe to put in a host's name. If the user's was not, [`Self::check`] stops every request.
    pub(crate) fn region(&self) -> &str {
        self.region.as_deref().unwrap_or(DEFAULT_REGION)
    }

    pub(super) fn check(&self) -> Result<(), String> {
        let Err(name) = &self.region else { return Ok(()) };
        Err(format!("`{name}` is not an AWS region; set AWS_REGION to a name such as {DEFAULT_REGION}"))
    }

    /// All that a request is signed with, as one text.
    pub(crate) fn secrets(&self) -> Option<String> {
        let Keys { id, secret, token, .. } = self.keys().ok()?;
        Some([id, secret, token.unwrap_or_default()].join(" "))
    }

    /// The files are read for each request, so a long session picks up keys that have been renewed.
    pub(super) fn keys(&self) -> Result<Keys, String> {
        if let Some(exported) = &self.exported {
            return exported.clone();
        }
        let (name, mut section) = (&self.profile.name, self.profile.read()?);
        let export =
            format!("run `eval \"$(aws configure export-credentials --profile {name} --format env)\"`");
        let has_keys = section.contains_key("aws_access_key_id");
        let weaker = ["credential_process", "login_session"].into_iter().filter(|_| !has_keys);
        if let Some(way) = INDIRECT.into_iter().chain(weaker).find(|way| section.contains_key(*way)) {
            return Err(format!(
                "the AWS profile `{name}` gets its keys through `{way}`, which Talaria does not follow; {export}"
            ));
        }
        match (section.remove("aws_access_key_id"), section.remove("aws_secret_access_key")) {
            (Some(id), Some(secret)) => {
                let source = format!("the AWS profile `{name}`");
                Ok(Keys { id, secret, token: section.remove("aws_session_token"), source })
            }
            _ => Err(format!(
                "Bedrock needs keys, and the AWS profile `{name}` has none; set AWS_BEARER_TOKEN_BEDROCK, or \
                 AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY; for SSO or a role, {export}"
            )),
        }
    }
}

impl Profile {
    /// The profile's settings; those of the credentials file win.
    fn read(&self) -> Result<Section, String> {
        let name = self.name.as_str();
        let mut settings =
            section(&read(self.config.as_deref())?, |title| match title.split_once([' ', '\t']) {
                Some((kind, rest)) => kind == "profile" && rest.trim().trim_matches(['"', '\'']) == name,
                None => title == "default" && name == "default",
            });
        let credentials = section(&read(self.credentials.as_deref())?, |title| title == name);
        // A token belongs to the key beside it.
        if credentials.contains_key("aws_access_key_id") {
            settings.remove("aws_session_token");
        }
        settings.extend(credentials);
        Ok(settings)
    }
}

fn read(path: Option<&Path>) -> Result<String, String> {
    let Some(path) = path else { return Ok(String::new()) };
    match std::fs::read_to_string(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(String::new()),
        outcome => outcome.map_err(|error| {
            format!("cannot read {}: {error}; mend the file, or set AWS_ACCESS_KEY_ID", path.display())
        }),
    }
}

/// AWS's kind of INI: a line indented under a setting belongs to that setting, not to the section.
fn section(text: &str, wanted: impl Fn(&str) -> bool) -> Section {
    let (mut settings, mut inside, mut margin) = (Section::new(), false, usize::MAX);
    for whole in text.trim_start_matches('\u{feff}').lines() {
        let (line, indent) = (whole.trim(), whole.len() - whole.trim_start().len());
        if let Some((title, _)) = line.strip_prefix('[').and_then(|rest| rest.split_once(']')) {
            (inside, margin) = (wanted(title.trim()), usize::MAX);
        } else if let Some((name, value)) = line.split_once('=')
            && inside
            && indent <= margin
            && !line.starts_with(['#', ';'])
        {
            margin = indent;
            if !value.trim().is_empty() {
                settings.insert(name.trim().to_lowercase(), value.trim().to_owned());
            }
        }
    }
    settings
}
