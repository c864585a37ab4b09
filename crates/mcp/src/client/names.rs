//! Names that every provider accepts, and that are the same at every start.

use std::collections::HashMap;

use sha2::{Digest, Sha256};
use talaria_protocol::text;

const LONGEST: usize = 64;
const LONGEST_SERVER: usize = 40;

/// What the names of a server's tools start with.
pub fn prefix(server: &str) -> String {
    format!("mcp__{}__", stem(server))
}

/// A server's name as it stands in the names of tools and files.
pub(super) fn stem(server: &str) -> String {
    match plain(server) {
        name if name.len() <= LONGEST_SERVER && server.is_ascii() => name,
        name => marked(&name, server, LONGEST_SERVER),
    }
}

/// A name for each of a server's distinct `tools`. Rules ignore letter case, so they differ in more than that.
pub fn tool_names(server: &str, tools: &[&str]) -> Vec<String> {
    let prefix = prefix(server);
    let mut alike = HashMap::<String, usize>::new();
    tools.iter().for_each(|tool| *alike.entry(plain(tool).to_lowercase()).or_default() += 1);
    let name = |tool: &&str| {
        let (name, folded) = (format!("{prefix}{}", plain(tool)), plain(tool).to_lowercase());
        let is_unique = tool.is_ascii() && (alike.get(&folded) == Some(&1) || *tool == folded);
        if is_unique && name.len() <= LONGEST { name } else { marked(&name, tool, LONGEST) }
    };
    tools.iter().map(name).collect()
}

pub(super) fn digest(text: &str) -> String {
    text::hex(&Sha256::digest(text))
}

fn plain(name: &str) -> String {
    name.chars().map(|c| if c.is_ascii_alphanumeric() { c } else { '_' }).collect()
}

fn marked(name: &str, original: &str, longest: usize) -> String {
    format!("{}_{}", text::head(name, longest - 9), text::head(&digest(original), 8))
}
