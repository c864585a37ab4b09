//! A shell command with values in it.
//!
//! The command is parsed once, with a plain word for each value, to learn how each must be quoted.
//! A place where no quoting is safe is refused then, before there is any value.

use std::ops::Range;

use tree_sitter::{Node, Parser};

use super::data::{self, Data};
use super::tags::{self, Piece};
use super::{Formula, Scope};

const STAND_IN: &str = "talaria_value";
const MAX_VALUES: usize = 100;
const MAX_NESTING: usize = 60;
/// They join their arguments and run them as code.
const EVALUATORS: [&str; 5] = ["eval", "let", "ssh", "trap", "watch"];
/// They run the argument after `-c` or `-e` as code.
const INTERPRETERS: [&str; 12] =
    ["sh", "bash", "dash", "zsh", "ksh", "fish", "su", "python", "node", "perl", "ruby", "osascript"];
const BY_VARIABLE: &str = "set a variable first, as in `v={{ value }}`, and use \"$v\" there";

pub(crate) struct Command {
    /// Each value, after the text that leads up to it.
    slots: Vec<(String, Formula, Quoting)>,
    tail: String,
}

#[derive(Clone, Copy, PartialEq)]
enum Quoting {
    /// A whole argument, so a list becomes one argument for each item.
    Argument,
    /// Part of a word.
    Bare,
    /// Where even a plain word could mean something, as the `2` in `2>file` does.
    Always,
    InSingle,
    InDouble,
}

impl Command {
    pub fn compile(source: &str) -> Result<Self, String> {
        let (mut skeleton, mut found, mut lead) = (String::new(), Vec::new(), String::new());
        for piece in tags::pieces(source) {
            match piece {
                Piece::Text(text) => lead.push_str(text),
                Piece::Value(inner) => {
                    skeleton.push_str(&lead);
                    let place = skeleton.len()..skeleton.len() + STAND_IN.len();
                    skeleton.push_str(STAND_IN);
                    found.push((std::mem::take(&mut lead), inner, place));
                }
                Piece::Block(_) | Piece::Unclosed => {
                    return Err("a command cannot hold `{% … %}`; a list gives an argument for each item, \
                                so write `{{ ['-v'] if loud else [] }}`"
                        .to_owned());
                }
            }
        }
        if found.len() > MAX_VALUES {
            return Err(format!("a command may hold {MAX_VALUES} values at most; pass a list as one"));
        }
        skeleton.push_str(&lead);
        let mut parser = Parser::new();
        parser.set_language(&tree_sitter_bash::LANGUAGE.into()).map_err(|error| error.to_string())?;
        let tree =
            parser.parse(&skeleton, None).filter(|tree| found.is_empty() || !tree.root_node().has_error());
        let tree =
            tree.ok_or("the command cannot be parsed, so its values cannot be quoted; check its quotes")?;
        let slot = |(lead, inner, place): (String, &str, Range<usize>)| {
            let quoting = quoting(tree.root_node(), &skeleton, place)
                .map_err(|why| format!("`{{{{ {inner} }}}}` cannot be kept as one argument {why}"))?;
            Ok((lead, Formula::compile(&format!("{{{{ {inner} }}}}"))?, quoting))
        };
        Ok(Self { slots: found.into_iter().map(slot).collect::<Result<_, String>>()?, tail: lead })
    }

    pub fn render(&self, scope: &Scope) -> Result<String, String> {
        let mut line = String::new();
        for (lead, formula, quoting) in &self.slots {
            let value = formula.value(scope)?;
            let one =
                |value: &Data| quoted(value, *quoting).map_err(|why| format!("`{}` {why}", formula.source));
            line.push_str(lead);
            line.push_str(&match *quoting == Quoting::Argument && data::is_list(&value) {
                true => {
                    let items = data::items(&data::settle(&value)?.0)?;
                    items.map(|item| one(&item)).collect::<Result<Vec<_>, _>>()?.join(" ")
                }
                false => one(&value)?,
            });
        }
        Ok(line + &self.tail)
    }

    /// The author's own text, and for each piece whether it is the last.
    pub fn texts(&self) -> impl Iterator<Item = (&str, bool)> {
        self.slots.iter().map(|(lead, ..)| (lead.as_str(), false)).chain([(self.tail.as_str(), true)])
    }
}

fn quoted(value: &Data, quoting: Quoting) -> Result<String, String> {
    let text = data::to_text(value)?;
    let is_plain = !text.is_empty() && text.chars().all(|c| c.is_alphanumeric() || "_./:@%+,-".contains(c));
    Ok(match quoting {
        // Or `rm -r {{ folder }}/old` would quietly mean `/old`.
        _ if value.is_none() => return Err("is none, so the command was not run".to_owned()),
        _ if text.contains('\0') => return Err("holds a NUL byte, which no argument can".to_owned()),
        Quoting::Argument | Quoting::Bare if is_plain => text,
        Quoting::Argument | Quoting::Bare | Quoting::Always => format!("'{}'", text.replace('\'', r"'\''")),
        Quoting::InSingle => text.replace('\'', r"'\''"),
        Quoting::InDouble => {
            text.chars().flat_map(|c| "\\\"$`".contains(c).then_some('\\').into_iter().chain([c])).collect()
        }
    })
}

/// An error completes "It cannot be kept as one argument …".
fn quoting(root: Node<'_>, source: &str, place: Range<usize>) -> Result<Quoting, String> {
    let (before, after) = (&source[..place.start], &source[place.end..]);
    let leaf = root.descendant_for_byte_range(place.start, place.end).unwrap_or(root);
    let (mut inner, mut is_pattern) = (leaf, false);
    for (depth, node) in std::iter::successors(Some(leaf), Node::parent).enumerate() {
        let text = &source[node.byte_range()];
        match node.kind() {
            _ if depth > MAX_NESTING => return Err(format!("so deep in the command; {BY_VARIABLE}")),
            "heredoc_body" | "heredoc_start" | "heredoc_end" => {
                return Err("in a here-document; write `printf '%s\\n' {{ value }} | COMMAND`".to_owned());
            }
            "comment" => return Err("in a comment; take it out".to_owned()),
            "command_substitution" if text.trim_start().starts_with('`') => {
                return Err("between backticks; write `$(…)`".to_owned());
            }
            "simple_expansion" => return Err("after `$`; write `\\$` or `${NAME}` before it".to_owned()),
            "expansion" | "ansi_c_string" | "translated_string" => {
                return Err(format!("inside `${{…}}` or `$'…'`; {BY_VARIABLE}"));
            }
            "test_command" if text.starts_with("[[") => {
                return Err("inside `[[ … ]]`; use `[ … ]`".to_owned());
            }
            "arithmetic_expansion" | "c_style_for_statement" | "subscript" | "array" => {
                return Err("where the shell does arithmetic; work it out inside the `{{ }}`".to_owned());
            }
            _ if node.child(0).is_some_and(|first| matches!(first.kind(), "((" | "$((")) => {
                return Err("where the shell does arithmetic; work it out inside the `{{ }}`".to_owned());
            }
            "command_name" if text.trim_matches(['"', '\'']) == STAND_IN => {
                return Err(
                    "as the program to run; write the command out, with values as its arguments".into()
                );
            }
            "command" if runs_as_code(node, inner, source) => {
                return Err("where it would be run as code; pass it as an argument, as in \
                            `sh -c 'echo \"$1\"' _ {{ value }}`"
                    .to_owned());
            }
            "case_item" | "command_name" => is_pattern = true,
            _ => {}
        }
        inner = node;
    }
    let word = before.rsplit(char::is_whitespace).next().unwrap_or_default();
    let is_whole = leaf.byte_range() == place
        && leaf.parent().is_some_and(|parent| matches!(parent.kind(), "command" | "for_statement"));
    match leaf.kind() {
        "raw_string" => Ok(Quoting::InSingle),
        _ if before.bytes().rev().take_while(|byte| *byte == b'\\').count() % 2 == 1 => {
            Err("after a backslash; double the backslash".to_owned())
        }
        "string_content" => Ok(Quoting::InDouble),
        "word" if after.starts_with(['<', '>']) || word.contains(['{', '~', '[', '$']) => Ok(Quoting::Always),
        "word" if is_whole => Ok(Quoting::Argument),
        "word" | "extglob_pattern" if is_pattern => Ok(Quoting::Always),
        "word" => Ok(Quoting::Bare),
        _ => Err(format!("in this place; {BY_VARIABLE}")),
    }
}

fn runs_as_code(command: Node<'_>, argument: Node<'_>, source: &str) -> bool {
    let mut cursor = command.walk();
    let earlier = command.children(&mut cursor).take_while(|child| *child != argument);
    let words: Vec<&str> =
        earlier.filter(|it| it.kind() != "variable_assignment").map(|it| &source[it.byte_range()]).collect();
    let is_one_of = |word: &str, programs: &[&str]| {
        let name = word.rsplit('/').next().unwrap_or(word);
        programs.contains(&name.trim_end_matches(|c: char| c.is_ascii_digit() || c == '.'))
    };
    // Options aside, the interpreter comes right before it: in `python tool.py -c X`, X is no code.
    let program = words.iter().rfind(|word| !word.starts_with('-'));
    words.first().is_some_and(|first| is_one_of(first, &EVALUATORS))
        || (words.last().is_some_and(|flag| flag.starts_with('-') && flag.ends_with(['c', 'e']))
            && program.is_some_and(|program| is_one_of(program, &INTERPRETERS)))
}
