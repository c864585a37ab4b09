//! Flattens a script into the simple commands and redirections in it, wherever they are nested.
//!
//! This is the only place, with `word`, that knows the grammar, and where it departs from bash.
//! The walk keeps its own stack, so no input can overflow the thread's.

use std::ops::ControlFlow;
use std::rc::Rc;
use std::time::Instant;

use tree_sitter::{Node, ParseOptions, ParseState, Parser};

use super::word::{Word, unescape};
use super::{Reason, TOO_DEEP, UNREADABLE};

/// Syntax that neither sets a variable, defines a function nor leaves a job running.
const PLAIN: &str = "program list pipeline command command_name redirected_statement file_redirect \
    heredoc_redirect heredoc_start heredoc_body heredoc_end herestring_redirect file_descriptor word number \
    string string_content raw_string ansi_c_string concatenation simple_expansion variable_name \
    special_variable_name comment";

#[derive(Default)]
pub struct Script {
    pub calls: Vec<Call>,
    /// The targets of redirections.
    pub reads: Vec<Word>,
    pub writes: Vec<Word>,
    /// Substitutions that the grammar passes over, to be parsed in their turn.
    pub hidden: Vec<String>,
    /// It uses more than [`PLAIN`] syntax.
    pub intricate: bool,
}

pub struct Call {
    pub words: Vec<Word>,
    pub feed: Feed,
    pub looped: bool,
}

/// Where a command's standard input comes from.
#[derive(Clone, Default)]
pub struct Feed {
    /// A here-document or here-string.
    pub text: Option<Rc<str>>,
    pub piped: bool,
}

/// What a node inherits from those around it.
#[derive(Clone, Default)]
struct Around<'tree> {
    feed: Feed,
    looped: bool,
    /// Redirections of a list or pipeline, which in bash belong to its last command.
    trailing: Rc<[Node<'tree>]>,
}

pub fn parse(source: &str, feed: &Feed, deadline: Instant) -> Result<Script, Reason> {
    let mut parser = Parser::new();
    parser.set_language(&tree_sitter_bash::LANGUAGE.into()).map_err(|_| UNREADABLE)?;
    let mut in_time = |_: &ParseState| {
        if Instant::now() < deadline { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
    };
    let options = ParseOptions::new().progress_callback(&mut in_time);
    let source = &respell(source);
    let mut read = |offset, _| source.as_bytes().get(offset..).unwrap_or_default();
    let tree = parser.parse_with_options(&mut read, None, Some(options)).ok_or(TOO_DEEP)?;
    if tree.root_node().has_error() {
        return Err(UNREADABLE);
    }

    let mut script = Script::default();
    let mut stack = vec![(tree.root_node(), Around { feed: feed.clone(), ..Around::default() })];
    while let Some((node, mut around)) = stack.pop() {
        if Instant::now() > deadline {
            return Err(TOO_DEEP);
        }
        let first = stack.len();
        let trailing = std::mem::take(&mut around.trailing);
        let kind = node.kind();
        script.intricate |= !PLAIN.split(' ').any(|plain| plain == kind);
        match kind {
            "command" => script.command(node, &trailing, &around, source),
            "file_redirect" => script.redirect(node, source),
            "for_statement" | "c_style_for_statement" | "while_statement" => around.looped = true,
            "process_substitution" if text(node, source).starts_with('>') => around.feed = piped(),
            "command_substitution" if text(node, source).trim_start().starts_with('`') => {
                script.find_substitutions(text(node, source))?;
            }
            "word" | "regex" | "extglob_pattern" | "string_content" => {
                script.find_substitutions(text(node, source))?
            }
            "heredoc_redirect" => {
                if let Some((body, true)) = heredoc(node, source) {
                    script.find_substitutions(body)?;
                }
            }
            "heredoc_body" => continue,
            _ => {}
        }

        let mut after_pipe = false;
        for child in node.children(&mut node.walk()) {
            script.intricate |= child.kind() == "&";
            after_pipe |= matches!(child.kind(), "|" | "|&") && kind == "pipeline";
            if child.is_named() {
                let feed = if after_pipe { piped() } else { around.feed.clone() };
                stack.push((child, Around { feed, ..around.clone() }));
            }
        }
        match (kind, &mut stack[first..]) {
            ("redirected_statement", [(body, around), redirects @ ..]) => {
                let redirects =
                    redirects.iter().map(|(redirect, _)| *redirect).chain(trailing.iter().copied());
                around.inherit(*body, redirects.collect(), source);
            }
            ("list" | "pipeline" | "negated_command", [.., (last, around)]) => {
                around.inherit(*last, trailing, source)
            }
            _ => {}
        }
        stack[first..].reverse();
    }
    Ok(script)
}

/// The same commands, in a form that the grammar reads as bash does. It wants the last line ended,
/// and joins a line that begins with a backslash to the one above, even in a here-document.
fn respell(source: &str) -> String {
    let mut spelled = String::with_capacity(source.len() + 1);
    for line in source.split('\n') {
        if line.starts_with('\\') && !spelled.ends_with("\\\n") {
            spelled.push(' ');
        }
        spelled.push_str(line);
        spelled.push('\n');
    }
    spelled
}

impl<'tree> Around<'tree> {
    fn inherit(&mut self, node: Node, redirects: Rc<[Node<'tree>]>, source: &str) {
        if matches!(node.kind(), "command" | "list" | "pipeline" | "negated_command" | "redirected_statement")
        {
            self.trailing = redirects;
        } else {
            redirects.iter().for_each(|redirect| self.feed.redirect(*redirect, source));
        }
    }
}

impl Feed {
    fn redirect(&mut self, node: Node, source: &str) {
        let last = node.named_children(&mut node.walk()).last().map(|value| Word::read(value, source));
        let text = match node.kind() {
            "herestring_redirect" => last.map(|word| word.text),
            "heredoc_redirect" => heredoc(node, source)
                .map(|(body, expands)| if expands { unescape(body, "$`\\") } else { body.to_owned() }),
            _ => {
                if text(node, source).starts_with('<') && last.is_some_and(|word| word.pipe) {
                    *self = piped();
                }
                return;
            }
        };
        *self = Feed { text: text.map(Rc::from), piped: false };
    }
}

impl Script {
    fn command(&mut self, node: Node, trailing: &[Node], around: &Around, source: &str) {
        let mut feed = around.feed.clone();
        let mut parts: Vec<_> =
            node.child_by_field_name("name").and_then(|name| name.child(0)).into_iter().collect();
        parts.extend(field(node, "argument"));
        let mut redirects = [field(node, "redirect"), trailing.to_vec()].concat();
        let mut next = 0;
        while let Some(&redirect) = redirects.get(next) {
            feed.redirect(redirect, source);
            // In `rm >log -r old` the grammar files the last two words under the redirection.
            parts.extend(field(redirect, "destination").into_iter().skip(1));
            parts.extend(field(redirect, "argument"));
            redirects.extend(field(redirect, "redirect"));
            next += 1;
        }
        parts.sort_by_key(Node::start_byte);

        let mut words: Vec<Word> = Vec::new();
        let mut end = parts.first().map_or(0, Node::start_byte);
        for part in parts {
            let start = part.end_byte() - text(part, source).trim_start().len();
            let gap = source.get(end..start).unwrap_or_default().replace("\\\n", "");
            // The grammar can run two lines together, and splits a word at a line continuation.
            if gap.contains('\n') && gap.trim().is_empty() {
                self.calls.push(Call {
                    words: std::mem::take(&mut words),
                    feed: feed.clone(),
                    looped: around.looped,
                });
            }
            match words.last_mut() {
                Some(word) if gap.is_empty() => word.append(part, source),
                _ => words.push(Word::read(part, source)),
            }
            end = part.end_byte();
        }
        self.calls.push(Call { words, feed, looped: around.looped });
    }

    fn redirect(&mut self, node: Node, source: &str) {
        let Some(target) = node.child_by_field_name("destination").map(|target| Word::read(target, source))
        else {
            return;
        };
        let operator =
            node.children(&mut node.walk()).find(|child| !child.is_named()).map_or("", |child| child.kind());
        let names_descriptor = target.text.chars().all(|c| c.is_ascii_digit() || c == '-');
        match operator {
            ">&" | "<&" if names_descriptor => {}
            "<" => self.reads.push(target),
            _ => self.writes.push(target),
        }
    }

    /// Collects each `$(…)` and `` `…` `` in text where quotes have no meaning.
    fn find_substitutions(&mut self, mut text: &str) -> Result<(), Reason> {
        while let Some(at) = text.find(['\\', '`', '$']) {
            let (mark, rest) = text[at..].split_at(1);
            text = match mark {
                "\\" => rest.strip_prefix(['\\', '`', '$']).unwrap_or(rest),
                "`" => {
                    let end = closing(rest, b'`', b'`').ok_or(UNREADABLE)?;
                    self.hidden.push(unescape(&rest[..end], "$`\\"));
                    &rest[end + 1..]
                }
                // Arithmetic is no command, but may hold one, which the search goes on to find.
                _ if rest.starts_with('(') && !rest.starts_with("((") => {
                    let end = closing(&rest[1..], b'(', b')').ok_or(UNREADABLE)? + 1;
                    self.hidden.push(rest[1..end].to_owned());
                    &rest[end + 1..]
                }
                _ => rest,
            };
        }
        Ok(())
    }
}

fn closing(text: &str, open: u8, close: u8) -> Option<usize> {
    let mut depth = 0;
    let mut bytes = text.bytes().enumerate();
    while let Some((at, byte)) = bytes.next() {
        match byte {
            b'\\' => drop(bytes.next()),
            _ if byte == close && depth == 0 => return Some(at),
            _ if byte == close => depth -= 1,
            _ if byte == open => depth += 1,
            _ => {}
        }
    }
    None
}

/// A here-document's body, and whether the shell expands it.
fn heredoc<'a>(node: Node, source: &'a str) -> Option<(&'a str, bool)> {
    let part = |kind| node.children(&mut node.walk()).find(|child| child.kind() == kind);
    let expands = !text(part("heredoc_start")?, source).contains(['\'', '"', '\\']);
    Some((text(part("heredoc_body")?, source), expands))
}

fn field<'tree>(node: Node<'tree>, name: &str) -> Vec<Node<'tree>> {
    node.children_by_field_name(name, &mut node.walk()).collect()
}

fn piped() -> Feed {
    Feed { text: None, piped: true }
}

pub fn text<'a>(node: Node, source: &'a str) -> &'a str {
    source.get(node.byte_range()).unwrap_or_default()
}
