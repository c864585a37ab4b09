//! YAML as a tree that knows its lines, and a reader of it that notes every problem and goes on.

use std::fmt;

use serde::de::{Deserialize, Deserializer, MapAccess, SeqAccess, Visitor};
use serde_json::Value;
use serde_saphyr::Spanned;
use serde_saphyr::budget::BudgetBreach;
use talaria_protocol::{slips, text};

use super::Problem;
use crate::template::{Formula, Template, data, tags};

pub(crate) const MAX_BYTES: usize = 1_000_000;
/// Reading a node with its line takes much stack, and the parser's own 64 levels can use up a thread's.
const MAX_DEPTH: usize = 32;

pub(super) struct Node {
    pub line: usize,
    pub kind: Kind,
}

pub(super) enum Kind {
    Scalar(Value),
    List(Vec<Node>),
    /// Each key with its own line.
    Map(Vec<(String, usize, Node)>),
}

impl Node {
    pub fn parse(source: &str) -> Result<Self, Problem> {
        if source.len() > MAX_BYTES {
            let limit = text::size(MAX_BYTES as u64);
            return Err(Problem::new(1, format!("a workflow may have {limit} at most; split it up")));
        }
        let mut options = serde_saphyr::Options::default();
        (options.with_snippet, options.strict_booleans, options.leading_zero_numbers_as_strings) =
            (false, true, true);
        options.non_finite_float_policy = serde_saphyr::NonFiniteFloatPolicy::AsString;
        options.budget.get_or_insert_default().max_depth = MAX_DEPTH;
        serde_saphyr::from_str_with_options(source, options).map_err(|error| {
            let line = error.location().map_or(1, |location| location.line() as usize).max(1);
            if let Some((line, slip)) = slips::in_yaml(source).filter(|(found, _)| *found <= line) {
                return Problem::new(line, slip);
            }
            if let serde_saphyr::Error::Budget { breach: BudgetBreach::Depth { .. }, .. } =
                error.without_snippet()
            {
                return Problem::new(line, format!("this is nested more than {MAX_DEPTH} deep; flatten it"));
            }
            let cause = error.without_snippet().render_with_formatter(&serde_saphyr::UserMessageFormatter);
            let cause = text::preview(cause.split(" at line ").next().unwrap_or_default(), 200);
            // An item such as `- id：a` is text, so only the key below it is refused.
            let above = source.lines().nth(line.saturating_sub(2)).unwrap_or_default();
            let cure = match source.lines().nth(line - 1).unwrap_or_default() {
                own if own.contains(": {{") || own.contains("- {{") => "; put quotes around `{{ … }}`",
                own if own.contains('：') || (above.contains('：') && !above.contains(':')) => {
                    "; use `: `, not a full-width colon"
                }
                _ => "",
            };
            Problem::new(line, format!("this is not valid YAML: {cause}{cure}"))
        })
    }

    pub fn json(&self) -> Value {
        match &self.kind {
            Kind::Scalar(value) => value.clone(),
            Kind::List(items) => items.iter().map(Node::json).collect(),
            Kind::Map(fields) => fields.iter().map(|(key, _, value)| (key.clone(), value.json())).collect(),
        }
    }

    pub fn as_str(&self) -> Option<&str> {
        if let Kind::Scalar(value) = &self.kind { value.as_str() } else { None }
    }

    pub fn get(&self, key: &str) -> Option<&Node> {
        let Kind::Map(fields) = &self.kind else { return None };
        fields.iter().find(|(own, ..)| own == key).map(|(.., value)| value)
    }

    /// One thing stands for a list of it.
    pub fn each(&self) -> &[Node] {
        match &self.kind {
            Kind::List(items) => items,
            Kind::Scalar(Value::Null) => &[],
            Kind::Scalar(_) | Kind::Map(_) => std::slice::from_ref(self),
        }
    }
}

/// A use of a name, such as `usage.apps`.
pub(super) struct Reference {
    pub path: String,
    pub line: usize,
}

pub(super) struct Reader<'a> {
    pub lines: Vec<&'a str>,
    pub problems: Vec<Problem>,
    /// Of the templates that were read since they were last taken.
    pub references: Vec<Reference>,
}

impl Reader<'_> {
    pub fn report(&mut self, line: usize, message: impl Into<String>) {
        self.problems.push(Problem::new(line, message));
    }

    pub fn fields<'n>(&mut self, node: &'n Node, what: &str) -> &'n [(String, usize, Node)] {
        match &node.kind {
            Kind::Map(fields) => return fields,
            Kind::Scalar(Value::Null) => {}
            Kind::Scalar(Value::String(text)) if text.contains('：') => {
                self.report(node.line, "use `: ` after a key, not a full-width colon");
            }
            Kind::Scalar(_) | Kind::List(_) => {
                self.report(node.line, format!("{what} must be lines of `key: value`"));
            }
        }
        &[]
    }

    pub fn only_keys(&mut self, node: &Node, what: &str, allowed: &[&str]) {
        for (key, line, _) in self.fields(node, what) {
            if !allowed.contains(&key.as_str()) {
                let cure = cure(key, allowed.iter().copied());
                self.report(*line, format!("{what} has no key `{}`; {cure}", text::preview(key, 40)));
            }
        }
    }

    pub fn text<'n>(&mut self, node: &'n Node, what: &str) -> Option<&'n str> {
        if node.as_str().is_none() {
            self.report(node.line, format!("{what} must be text"));
        }
        node.as_str()
    }

    /// A name that is written here, such as that of a step or a tool.
    pub fn name(&mut self, node: &Node, what: &str) -> Option<Reference> {
        Some(Reference { path: self.text(node, what)?.trim().to_owned(), line: node.line })
    }

    pub fn count(
        &mut self,
        node: &Node,
        what: &str,
        range: std::ops::RangeInclusive<usize>,
    ) -> Option<usize> {
        let count = node.json().as_u64().map(|count| count as usize).filter(|count| range.contains(count));
        if count.is_none() {
            let (least, most) = range.into_inner();
            self.report(node.line, format!("`{what}` must be a whole number from {least} to {most}"));
        }
        count
    }

    pub fn template(&mut self, node: &Node) -> Template {
        match &node.kind {
            Kind::Scalar(Value::String(source)) if tags::has_tags(source) => self.formula(node.line, source),
            Kind::Scalar(value) => Template::Literal(data::from_json(value.clone())),
            Kind::List(items) => Template::List(items.iter().map(|item| self.template(item)).collect()),
            Kind::Map(fields) => {
                Template::Map(fields.iter().map(|(key, _, it)| (key.clone(), self.template(it))).collect())
            }
        }
    }

    /// The same, but the line end that YAML leaves after a block does not make text of one expression.
    pub fn value(&mut self, node: &Node) -> Template {
        match node.as_str().map(str::trim) {
            Some(source) if matches!(tags::pieces(source)[..], [tags::Piece::Value(_)]) => {
                self.formula(node.line, source)
            }
            _ => self.template(node),
        }
    }

    /// The same where text makes no sense, so that the braces may be left out.
    pub fn expression(&mut self, node: &Node, key: &str) -> Template {
        let template = match node.as_str() {
            Some(source) if !tags::has_tags(source) => {
                self.formula(node.line, &format!("{{{{ {source} }}}}"))
            }
            _ => self.value(node),
        };
        if matches!(&template, Template::Formula(formula) if !formula.is_typed()) {
            self.report(node.line, format!("`{key}` must be one expression, all inside one `{{{{ }}}}`"));
        }
        template
    }

    fn formula(&mut self, line: usize, source: &str) -> Template {
        match Formula::compile(source) {
            Ok(formula) => {
                for path in &formula.paths {
                    self.references
                        .push(Reference { path: path.clone(), line: self.line_of(path, line, source) });
                }
                Template::Formula(formula)
            }
            Err(cause) => {
                let quoted = cause.split('`').nth(1).unwrap_or_default().trim_end_matches('…');
                self.report(self.line_of(quoted, line, source), cause);
                Template::Literal(().into())
            }
        }
    }

    /// Where in a text of several lines `words` stand, in a tag if possible.
    fn line_of(&self, words: &str, first: usize, source: &str) -> usize {
        let rest = self.lines.get(first.saturating_sub(1)..).unwrap_or_default();
        let lines = rest.iter().zip(first..).take(source.lines().count() + 1);
        let found =
            lines.filter(|(line, _)| line.contains(words)).min_by_key(|(line, _)| !tags::has_tags(line));
        found.filter(|_| source.trim_end().contains('\n')).map_or(first, |(_, number)| number)
    }
}

/// Completes "There is no such name; …".
pub(crate) fn cure<'a>(name: &str, known: impl Iterator<Item = &'a str>) -> String {
    let (name, known) = (text::head(name, 100).to_lowercase(), Vec::from_iter(known.take(500)));
    let scored = known.iter().map(|own| (strsim::jaro_winkler(&name, own), own));
    match scored.filter(|(score, _)| *score > 0.85).max_by(|a, b| a.0.total_cmp(&b.0)) {
        Some((_, near)) => format!("did you mean `{near}`?"),
        None if known.is_empty() => "there are none".to_owned(),
        None => format!("there are: {}", text::preview(&known.join(", "), 200)),
    }
}

impl<'de> Deserialize<'de> for Node {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let Spanned { value, referenced, .. } = Spanned::<Kind>::deserialize(deserializer)?;
        Ok(Self { line: (referenced.line() as usize).max(1), kind: value })
    }
}

impl<'de> Deserialize<'de> for Kind {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(Anything)
    }
}

struct Anything;

macro_rules! scalars {
    ($($visit:ident: $type:ty),*) => {$(
        fn $visit<E>(self, value: $type) -> Result<Kind, E> {
            Ok(Kind::Scalar(value.into()))
        }
    )*};
}

impl<'de> Visitor<'de> for Anything {
    type Value = Kind;

    fn expecting(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str("text, a number, a list or a map")
    }

    scalars!(visit_bool: bool, visit_i64: i64, visit_u64: u64, visit_f64: f64, visit_str: &str);

    fn visit_unit<E>(self) -> Result<Kind, E> {
        Ok(Kind::Scalar(Value::Null))
    }

    fn visit_none<E>(self) -> Result<Kind, E> {
        Ok(Kind::Scalar(Value::Null))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut list: A) -> Result<Kind, A::Error> {
        std::iter::from_fn(|| list.next_element().transpose()).collect::<Result<_, _>>().map(Kind::List)
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Kind, A::Error> {
        let mut fields = Vec::new();
        while let Some((key, value)) = map.next_entry::<Spanned<String>, Node>()? {
            fields.push((key.value, key.referenced.line() as usize, value));
        }
        Ok(Kind::Map(fields))
    }
}
