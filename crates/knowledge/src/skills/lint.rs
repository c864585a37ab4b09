//! Checks a skill as its author should: against the standard, and for a description that gets it chosen.
//!
//! The four parts of a description are told by the words that usually bring them in, in English and Chinese.

use super::{Skill, contents, frontmatter, standard};
use crate::files;

/// What a description should give, an example, and the words that show it.
const PARTS: [(&str, &str, &[&str]); 4] = [
    (
        "trigger",
        "Use when …",
        &[
            " when ",
            " whenever ",
            " use for ",
            " use to ",
            " use if ",
            " use it ",
            " use this ",
            " trigger",
            " before ",
            " after ",
            "當",
            "当",
            "時",
            "时",
            "用於",
            "用于",
            "觸發",
            "触发",
        ],
    ),
    (
        "boundary",
        "Not for …",
        &[
            " not ",
            " never ",
            " only ",
            " except ",
            " unless ",
            " don t ",
            " instead ",
            "不適用",
            "不适用",
            "不用",
            "不要",
            "不含",
            "不包",
            "不處理",
            "不处理",
            "僅",
            "仅",
            "只",
            "勿",
        ],
    ),
    (
        "inputs",
        "Takes …",
        &[
            " takes ",
            " given ",
            " input",
            " needs ",
            " requires ",
            " from ",
            " reads ",
            " accepts ",
            "輸入",
            "输入",
            "根據",
            "根据",
            "需要",
            "給定",
            "给定",
            "讀取",
            "读取",
        ],
    ),
    (
        "output",
        "produces …",
        &[
            " produce",
            " output",
            " returns ",
            " writes ",
            " creates ",
            " generates ",
            " gives ",
            " reports ",
            " prints ",
            " into ",
            "輸出",
            "输出",
            "產生",
            "产生",
            "生成",
            "產出",
            "产出",
            "回傳",
            "返回",
        ],
    ),
];

/// Each finding is a phrase that names the cure.
pub fn findings(skill: &Skill) -> Vec<String> {
    let folder_name = skill.folder.as_deref().and_then(|folder| folder.file_name());
    let folder_name = folder_name.map_or(skill.name.as_str().into(), |name| name.to_string_lossy());
    let mut found = standard::departures(&skill.frontmatter, &folder_name);
    found.extend(of_description(&skill.description));
    let content = skill.content().unwrap_or_default();
    let yaml = content.split("\n---").next().unwrap_or_default();
    let has_brackets =
        |line: &str| line.split_once(": ").is_some_and(|(_, value)| value.trim().starts_with(['[', '{']));
    if yaml.lines().any(has_brackets) {
        found.push("the standard's validator reads no brackets; write lists as lines of `- item`".to_owned());
    }
    if let (Some(folder), Ok((_, body))) = (&skill.folder, frontmatter::parse(&content)) {
        let words = body.split(|c: char| c.is_whitespace() || "`'\"()[],;，。、".contains(c));
        let paths =
            words.map(|word| word.rsplit("_SKILL_DIR}/").next().unwrap_or(word).trim_end_matches(['.', ':']));
        let is_file = |path: &&str| {
            contents::SUPPORT.iter().any(|start| path.starts_with(start))
                && path.contains('.')
                && !path.contains(['*', '<', '{', '$', '#'])
        };
        let mut absent: Vec<&str> = paths
            .filter(is_file)
            .filter(|path| files::relative(path).is_ok_and(|path| !folder.join(path).exists()))
            .collect();
        absent.sort_unstable();
        absent.dedup();
        found.extend(absent.iter().map(|path| format!("it names {path}, which is not in its folder")));
    }
    found
}

pub fn of_description(description: &str) -> Vec<String> {
    let spaced = format!(" {} ", description.to_lowercase()).replace(|c: char| !c.is_alphanumeric(), " ");
    let lacking = PARTS.iter().filter(|(.., words)| !words.iter().any(|word| spaced.contains(word)));
    lacking.map(|(part, example, _)| format!("its description gives no {part}; add \"{example}\"")).collect()
}
