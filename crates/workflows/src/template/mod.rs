//! Expressions, compiled once. A string that is one `{{ expression }}` keeps its value's type.
//!
//! Invariant: only the workflow's own text is ever compiled. What an expression gives is data.

pub(crate) mod data;
mod filters;
mod python;
mod scope;
mod shell;
pub(crate) mod tags;

use std::sync::Arc;

use minijinja::value::ValueKind;
use minijinja::{Environment, ErrorKind, Expression};
use talaria_protocol::text;

use data::Data;
use filters::ENVIRONMENT;
pub(crate) use filters::{bad_pattern, is_function};
pub(crate) use python::check_code;
pub(crate) use scope::{GIVEN, Scope};
pub(crate) use shell::Command;
use tags::Piece;

const NAME: &str = "text";

pub(crate) enum Template {
    Literal(Data),
    Formula(Formula),
    List(Vec<Template>),
    Map(Vec<(String, Template)>),
}

impl Template {
    pub fn value(&self, scope: &Scope) -> Result<Data, String> {
        Ok(match self {
            Template::Literal(value) => value.clone(),
            Template::Formula(formula) => formula.value(scope)?,
            Template::List(items) => {
                data::list(items.iter().map(|it| it.value(scope)).collect::<Result<_, _>>()?)
            }
            Template::Map(fields) => {
                let fields =
                    fields.iter().map(|(key, it)| Ok((key.clone(), data::settle(&it.value(scope)?)?.0)));
                data::record(fields.collect::<Result<Vec<_>, String>>()?)
            }
        })
    }

    pub fn json(&self, scope: &Scope) -> Result<serde_json::Value, String> {
        data::to_json(&self.value(scope)?)
    }

    pub fn text(&self, scope: &Scope) -> Result<String, String> {
        data::to_text(&self.value(scope)?)
    }

    /// The steps and given names that it reads.
    pub fn names(&self) -> Vec<&str> {
        match self {
            Template::Literal(_) => Vec::new(),
            Template::Formula(formula) => formula.names.iter().map(String::as_str).collect(),
            Template::List(items) => items.iter().flat_map(Template::names).collect(),
            Template::Map(fields) => fields.iter().flat_map(|(_, it)| it.names()).collect(),
        }
    }

    /// How each text in it starts, whatever the values, and whether that is all of it.
    pub fn openings(&self) -> Vec<(&str, bool)> {
        match self {
            Template::Literal(value) => Vec::from_iter(value.as_str().map(|text| (text, true))),
            Template::Formula(Formula { source, .. }) => {
                vec![(&source[..source.find('{').unwrap_or(0)], false)]
            }
            Template::List(items) => items.iter().flat_map(Template::openings).collect(),
            Template::Map(_) => Vec::new(),
        }
    }
}

pub(crate) struct Formula {
    source: String,
    /// Such as `usage.apps`.
    pub paths: Vec<String>,
    /// The first part of each path.
    names: Arc<[String]>,
    form: Form,
}

enum Form {
    Typed(Box<Expression<'static, 'static>>),
    Text(Box<Environment<'static>>),
}

impl Formula {
    pub fn compile(source: &str) -> Result<Self, String> {
        let (pieces, failed) = (tags::pieces(source), |error| explain(source, &error));
        tags::check_size(&pieces)?;
        let form = match pieces[..] {
            [Piece::Value(inner)] => {
                Form::Typed(ENVIRONMENT.compile_expression_owned(inner.to_owned()).map_err(failed)?.into())
            }
            _ => {
                let mut own = ENVIRONMENT.clone();
                own.add_template_owned(NAME, source.to_owned()).map_err(failed)?;
                Form::Text(own.into())
            }
        };
        let outline = tags::without_slices(&pieces);
        let paths = ENVIRONMENT.template_from_str(&outline).map_err(failed)?.undeclared_variables(true);
        let mut used = pieces.iter().flat_map(|piece| match piece {
            Piece::Value(tag) | Piece::Block(tag) => tags::filters(tag),
            Piece::Text(_) | Piece::Unclosed => tags::filters(""),
        });
        if let Some(unknown) = used.find(|filter| !filters::exists(filter)) {
            return Err(format!("there is no filter `{unknown}`"));
        }
        let mut paths = Vec::from_iter(paths);
        paths.sort();
        let mut names: Vec<String> = paths.iter().map(|path| root(path).to_owned()).collect();
        names.dedup();
        Ok(Self { source: source.to_owned(), paths, names: names.into(), form })
    }

    pub fn is_typed(&self) -> bool {
        matches!(self.form, Form::Typed(_))
    }

    pub fn value(&self, scope: &Scope) -> Result<Data, String> {
        let view = scope.view(&self.names);
        let value = match &self.form {
            Form::Typed(expression) => expression.eval(view),
            Form::Text(own) => own.get_template(NAME).and_then(|it| it.render(view)).map(Data::from),
        };
        match value {
            Ok(value) if !value.is_undefined() => Ok(value),
            Err(error) if error.kind() != ErrorKind::UndefinedError => Err(explain(&self.source, &error)),
            _ => Err(self.paths.iter().find_map(|path| missing(path, scope)).unwrap_or_else(|| {
                format!(
                    "in `{}`: something is undefined; `| default(…)` gives it a value",
                    brief(&self.source)
                )
            })),
        }
    }
}

pub(crate) fn root(path: &str) -> &str {
    path.split('.').next().unwrap_or(path)
}

fn brief(source: &str) -> String {
    text::preview(source, 80)
}

fn explain(source: &str, error: &minijinja::Error) -> String {
    let line = error.line().and_then(|line| source.lines().nth(line.saturating_sub(1)));
    let cause = match (error.kind(), error.detail()) {
        (ErrorKind::OutOfFuel, _) => {
            "it takes too much work for one expression; use `foreach` or a command".into()
        }
        // As in `docker ps --format`.
        (ErrorKind::SyntaxError, Some(detail)) if source.replace(' ', "").contains("{{.") => {
            format!(
                "{detail}; put braces that are for another program between `{{% raw %}}` and `{{% endraw %}}`"
            )
        }
        (ErrorKind::SyntaxError, Some(detail)) if !source.is_ascii() => {
            format!("{detail}; inside a tag, names and punctuation must be ASCII")
        }
        (_, Some(detail)) => detail.to_owned(),
        (kind, None) => kind.to_string(),
    };
    format!("in `{}`: {cause}", brief(line.unwrap_or(source)))
}

/// Where a path leads nowhere, and what there is instead.
fn missing(path: &str, scope: &Scope) -> Option<String> {
    let mut walked = root(path).to_owned();
    let mut value = scope.get(&walked)?;
    for field in path.split('.').skip(1) {
        let next = value.get_attr(field).unwrap_or_default();
        if next.is_undefined() {
            let instead = match value.kind() {
                ValueKind::None => "it is none, as a skipped step is".to_owned(),
                ValueKind::Map => {
                    let keys: Vec<_> = data::pairs(&value).ok()?.take(20).map(|(key, _)| key).collect();
                    format!("it has {}", text::preview(&keys.join(", "), 200))
                }
                ValueKind::Seq => format!("it is a list, so try `{walked} | map(attribute='{field}')`"),
                kind => format!("it is a {kind}"),
            };
            return Some(format!("`{walked}` has no `{field}`; {instead}"));
        }
        (value, walked) = (next, format!("{walked}.{field}"));
    }
    None
}
