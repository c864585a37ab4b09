//! A refusal or a failure, in OpenAI's shape.

use axum::http::{HeaderValue, StatusCode, header};
use axum::response::{IntoResponse, Response};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use talaria_protocol::{JournalError, text};

pub type Result<T, E = ApiError> = std::result::Result<T, E>;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct ApiError {
    pub status: u16,
    pub code: String,
    /// The cause and the cure.
    pub message: String,
    /// In seconds.
    pub retry_after: Option<u64>,
}

#[derive(Serialize, JsonSchema)]
pub struct ErrorBody {
    pub error: ErrorDetail,
}

#[derive(Serialize, JsonSchema)]
pub struct ErrorDetail {
    /// The cause and the cure.
    message: String,
    r#type: &'static str,
    param: Option<String>,
    code: String,
}

impl ApiError {
    pub fn new(status: u16, code: &str, message: impl Into<String>) -> Self {
        Self { status, code: code.to_owned(), message: message.into(), retry_after: None }
    }

    pub fn invalid(message: impl Into<String>) -> Self {
        Self::new(400, "invalid_request", message)
    }

    pub fn forbidden(message: impl Into<String>) -> Self {
        Self::new(403, "forbidden", message)
    }

    /// Also for what is another key's, so that the answer does not tell the two apart.
    pub fn missing(what: &str, name: &str) -> Self {
        let message = format!("this key has no {what} `{}`", text::preview(name, 100));
        Self::new(404, &format!("{what}_not_found"), message)
    }

    pub fn too_many(message: impl Into<String>, retry_after: u64) -> Self {
        Self { retry_after: Some(retry_after), ..Self::new(429, "rate_limit_exceeded", message) }
    }

    pub fn internal(message: impl Into<String>) -> Self {
        let error = Self::new(500, "server_error", message);
        tracing::error!("{}", error.message);
        error
    }

    pub fn body(&self) -> ErrorBody {
        let r#type = match self.status {
            429 => "rate_limit_error",
            500.. => "server_error",
            _ => "invalid_request_error",
        };
        let (message, code) = (self.message.clone(), self.code.clone());
        ErrorBody { error: ErrorDetail { message, r#type, param: None, code } }
    }
}

impl From<JournalError> for ApiError {
    fn from(error: JournalError) -> Self {
        Self::internal(error.0)
    }
}

impl IntoResponse for ApiError {
    fn into_response(self) -> Response {
        let mut response = crate::reply::json(self.status, &self.body());
        let status = response.status();
        let headers = response.headers_mut();
        if let Some(seconds) = self.retry_after {
            headers.insert(header::RETRY_AFTER, seconds.into());
        } else if status == StatusCode::UNAUTHORIZED {
            headers.insert(header::WWW_AUTHENTICATE, HeaderValue::from_static("Bearer"));
        } else {
            // OpenAI's SDKs would send it again, and a turn that failed late may have done things.
            headers.insert("x-should-retry", HeaderValue::from_static("false"));
        }
        response
    }
}
