//! The one table of routes. Requests are matched against it, and the OpenAPI document is made from it.

use std::sync::LazyLock;

use axum::http::Method;
use axum::response::Response;
use futures_util::future::BoxFuture;
use schemars::{JsonSchema, Schema, SchemaGenerator};

use crate::{Request, Result};

/// Each module lists its own.
const MODULES: &[fn() -> Vec<Route>] = &[
    crate::about::routes,
    crate::openai::chat::routes,
    crate::openai::responses::routes,
    crate::runs::routes,
    crate::sessions::routes,
    crate::jobs::routes,
    crate::socket::routes,
    crate::metrics::routes,
];

pub static ROUTES: LazyLock<Vec<Route>> =
    LazyLock::new(|| MODULES.iter().flat_map(|routes| routes()).collect());

pub type Describe = fn(&mut SchemaGenerator) -> Schema;

pub struct Route {
    /// Its `operationId`, and its name in `/v1/capabilities`.
    pub name: &'static str,
    pub method: Method,
    /// With at most one `{…}`, which stands for a whole segment.
    pub path: &'static str,
    pub about: &'static str,
    pub handler: Handler,
    /// Whether a narrowed key is refused.
    pub needs_full_key: bool,
    pub body: Option<Describe>,
    pub parameters: Vec<Parameter>,
    /// Each status but the errors', with its content type (empty for no body) and, for JSON, its schema.
    pub replies: Vec<(u16, &'static str, Option<Describe>)>,
}

pub enum Handler {
    /// It needs no key, so it is given nothing.
    Open(fn() -> Response),
    Keyed(Box<dyn Fn(Request) -> BoxFuture<'static, Result<Response>> + Send + Sync>),
}

pub struct Parameter {
    /// `query` or `header`.
    pub place: &'static str,
    pub name: &'static str,
    pub about: &'static str,
    pub schema: Describe,
}

impl Route {
    /// `line` is such as `GET /v1/runs/{run_id}`.
    pub fn new<F>(
        line: &'static str,
        name: &'static str,
        about: &'static str,
        handler: fn(Request) -> F,
    ) -> Self
    where
        F: Future<Output = Result<Response>> + Send + 'static,
    {
        Self::with(line, name, about, Handler::Keyed(Box::new(move |request| Box::pin(handler(request)))))
    }

    pub fn with(line: &'static str, name: &'static str, about: &'static str, handler: Handler) -> Self {
        let (method, path) = line.split_once(' ').unwrap_or(("GET", line));
        let (method, parameters, replies) = (method.parse().unwrap_or_default(), Vec::new(), Vec::new());
        Self { name, method, path, about, handler, needs_full_key: false, body: None, parameters, replies }
    }

    pub fn for_full_keys(self) -> Self {
        Self { needs_full_key: true, ..self }
    }

    pub fn takes<T: JsonSchema>(self) -> Self {
        Self { body: Some(SchemaGenerator::subschema_for::<T>), ..self }
    }

    pub fn query<T: JsonSchema>(mut self, name: &'static str, about: &'static str) -> Self {
        self.parameters.push(Parameter { place: "query", name, about, schema: T::json_schema });
        self
    }

    pub fn header(mut self, name: &'static str, about: &'static str) -> Self {
        self.parameters.push(Parameter { place: "header", name, about, schema: String::json_schema });
        self
    }

    pub fn gives<T: JsonSchema>(mut self, status: u16) -> Self {
        self.replies.push((status, "application/json", Some(SchemaGenerator::subschema_for::<T>)));
        self
    }

    /// An answer that is not JSON.
    pub fn gives_other(mut self, status: u16, content_type: &'static str) -> Self {
        self.replies.push((status, content_type, None));
        self
    }

    pub fn streams(self) -> Self {
        self.gives_other(200, "text/event-stream")
    }

    /// What stands for its `{…}`, if `path` is this route's.
    pub(crate) fn matches<'a>(&self, path: &'a str) -> Option<&'a str> {
        let Some((before, rest)) = self.path.split_once('{') else {
            return (self.path == path).then_some("");
        };
        let id = path.strip_prefix(before)?.strip_suffix(rest.split_once('}')?.1)?;
        Some(id).filter(|id| !id.is_empty() && !id.contains('/'))
    }
}
