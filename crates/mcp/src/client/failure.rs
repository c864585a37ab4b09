//! Why a server gave no result, sorted by what can be done about it.

use std::error::Error;
use std::fmt;

use rmcp::ServiceError;
use rmcp::service::ClientInitializeError;
use rmcp::transport::auth::AuthError;
use rmcp::transport::streamable_http_client::{
    AuthRequiredError, InsufficientScopeError, StreamableHttpClient, StreamableHttpError,
};
use talaria_protocol::text;

#[derive(Debug, Clone)]
pub(super) enum Failure {
    /// The server is well, and said no.
    Refused(String),
    /// The connection is of no more use.
    Broken(String),
    /// It wants a login, or a wider one. This holds its `WWW-Authenticate`, if it sent one.
    Unauthorized(Option<String>),
}

impl Failure {
    pub fn broken(cause: impl fmt::Display) -> Self {
        Self::Broken(cause.to_string())
    }

    fn of_transport(error: &(dyn Error + 'static)) -> Self {
        let mut causes = std::iter::successors(Some(error), |error| (*error).source());
        let unauthorized = causes.clone().find_map(|cause| {
            let missing =
                cause.downcast_ref().map(|error: &AuthRequiredError| &error.www_authenticate_header);
            let narrow =
                cause.downcast_ref().map(|error: &InsufficientScopeError| &error.www_authenticate_header);
            let expired = matches!(cause.downcast_ref(), Some(AuthError::AuthorizationRequired));
            missing.or(narrow).cloned().map(Some).or(expired.then_some(None))
        });
        if let Some(challenge) = unauthorized {
            return Self::Unauthorized(challenge);
        }
        let innermost = match causes.find_map(|cause| cause.downcast_ref::<HttpError>()) {
            Some(StreamableHttpError::Client(inner)) => root(inner),
            _ => root(error),
        };
        match innermost.to_string() {
            cause if cause.contains("HTTP 401") => Self::Unauthorized(None),
            cause => Self::Broken(without_addresses(&cause)),
        }
    }
}

type HttpError = StreamableHttpError<<talaria_net::Client as StreamableHttpClient>::Error>;

/// The innermost error is the one that says what happened.
pub(super) fn root<'a>(error: &'a (dyn Error + 'static)) -> &'a (dyn Error + 'static) {
    std::iter::successors(Some(error), |error| (*error).source()).last().unwrap_or(error)
}

/// A server's address may hold its key.
fn without_addresses(cause: &str) -> String {
    text::preview(cause.split(" for url (").next().unwrap_or_default(), 400)
}

impl From<ServiceError> for Failure {
    fn from(error: ServiceError) -> Self {
        match error {
            ServiceError::McpError(error) => Self::Refused(text::preview(&error.message, 2000)),
            ServiceError::TransportSend(error) => Self::of_transport(&*error.error),
            ServiceError::TransportClosed => Self::broken("it closed the connection"),
            ServiceError::ResponseTooLarge { max_line_length } => {
                Self::Refused(format!("its answer is longer than {}", text::size(max_line_length as u64)))
            }
            other => Self::Refused(text::preview(&other.to_string(), 400)),
        }
    }
}

impl From<ClientInitializeError> for Failure {
    fn from(error: ClientInitializeError) -> Self {
        match error {
            ClientInitializeError::TransportError { error, .. } => Self::of_transport(&*error.error),
            ClientInitializeError::ConnectionClosed(_) => Self::broken("it closed the connection"),
            ClientInitializeError::JsonRpcError(error) => Self::Refused(text::preview(&error.message, 400)),
            other => Self::Broken(text::preview(&other.to_string(), 400)),
        }
    }
}
