//! Globs as people type them: `*.pdf` matches at any depth and in any case, and `!` negates.

use std::path::Path;

use globset::{GlobBuilder, GlobMatcher};
use talaria_protocol::{ToolError, text};

use super::Result;

const MAX_LENGTH: usize = 500;

pub(super) struct Glob {
    matcher: GlobMatcher,
    negated: bool,
    absolute: bool,
}

impl Glob {
    /// `parameter` is named in the error.
    pub fn new(pattern: &str, parameter: &str) -> Result<Self> {
        let refuse = |why: String| {
            let pattern = text::preview(pattern, 80);
            ToolError::new(format!("`{parameter}` is not a glob such as `*.py`: `{pattern}`: {why}"))
        };
        if pattern.len() > MAX_LENGTH || pattern.matches('{').count() > 20 {
            return Err(refuse(format!("it may have {MAX_LENGTH} bytes and 20 braces")));
        }
        let (negated, pattern) = pattern.strip_prefix('!').map_or((false, pattern), |rest| (true, rest));
        let full = match pattern.strip_prefix("./") {
            Some(from_top) => from_top.to_owned(),
            None if pattern.starts_with('/') || pattern.starts_with("**/") => pattern.to_owned(),
            None if pattern.contains(['*', '?', '[', '{', '/']) => format!("**/{pattern}"),
            // A plain word is part of a name.
            None => format!("**/*{pattern}*"),
        };
        let glob = GlobBuilder::new(&full)
            .literal_separator(true)
            .case_insensitive(!pattern.chars().any(char::is_uppercase))
            .build()
            .map_err(|error| refuse(error.kind().to_string()))?;
        Ok(Self { matcher: glob.compile_matcher(), negated, absolute: pattern.starts_with('/') })
    }

    /// A glob with folders in it may lead from any of `bases`.
    pub fn matches(&self, path: &Path, bases: [&Path; 2]) -> bool {
        let matches = match self.absolute {
            true => self.matcher.is_match(path),
            false => {
                bases.iter().flat_map(|base| path.strip_prefix(base)).any(|rest| self.matcher.is_match(rest))
            }
        };
        matches != self.negated
    }
}
