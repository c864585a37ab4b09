//! OAuth for servers that want it. Only [`Login`] involves a person; a connection only uses and renews tokens.

mod callback;
mod login;
mod store;

use std::sync::Arc;
use std::time::Duration;

use rmcp::transport::auth::{
    AuthError, AuthorizationManager, OAuthClientConfig, OAuthHttpClient, OAuthHttpClientFuture,
    OAuthHttpRequest,
};
use talaria_net::{Client, Http, NetError, Url, is_local, read_body};

use super::failure::root;
use super::shared::Shared;
pub use login::Login;
pub(super) use store::Store;
pub use store::stored_secrets;

const MAX_RESPONSE_BYTES: usize = 1 << 20;
const PATIENCE: Duration = Duration::from_secs(30);

/// `None` if the server has no login.
pub(super) async fn manager(
    server: &Shared,
    client: &Client,
) -> Result<Option<AuthorizationManager>, String> {
    if !server.settings.uses_oauth() {
        return Ok(None);
    }
    let record = server.store.read().map_err(describe)?;
    let (Some(credentials), Some(metadata)) = (record.credentials, record.metadata) else { return Ok(None) };
    let mut manager = new_manager(server, client, &record.resource).await?;
    manager.set_metadata(metadata);
    manager.set_credential_store(server.store.clone());
    let mut config = OAuthClientConfig::new(credentials.client_id, record.resource);
    config.client_secret = record.client_secret.or(server.settings.oauth.client_secret.clone());
    manager.configure_client(config).map_err(describe)?;
    Ok(Some(manager))
}

async fn new_manager(
    server: &Shared,
    client: &Client,
    resource: &str,
) -> Result<AuthorizationManager, String> {
    let url = server.settings.address().ok_or("only a server with a `url` has a login")?;
    let private = server.ground.private_addresses || is_local(&url);
    let courier = Courier { own: client.clone(), http: server.ground.http.clone(), url, private };
    AuthorizationManager::new_with_oauth_http_client(resource, Arc::new(courier)).await.map_err(describe)
}

fn describe(error: AuthError) -> String {
    let (text, cause) = (error.to_string(), root(&error).to_string());
    talaria_protocol::text::preview(
        &if text.contains(&cause) { text } else { format!("{text}: {cause}") },
        600,
    )
}

/// Makes the login's requests, most of which go where the server says.
struct Courier {
    /// With the server's TLS settings, for its own origin.
    own: Client,
    http: Http,
    url: Url,
    /// Whether other hosts may be on a private network.
    private: bool,
}

impl OAuthHttpClient for Courier {
    fn execute(&self, request: OAuthHttpRequest) -> OAuthHttpClientFuture<'_> {
        Box::pin(async move {
            let (head, body) = request.request.into_parts();
            let url = Url::parse(&head.uri.to_string())?;
            let sending = match url.origin() == self.url.origin() {
                true => self.own.request(head.method, url),
                false if url.scheme() != "https" && !is_local(&url) => {
                    return Err("the login service does not use HTTPS".into());
                }
                false => self.http.guarded_request(head.method, url, self.private).await?,
            };
            let sending = sending.headers(head.headers).body(body).timeout(PATIENCE);
            let response = sending.send().await.map_err(NetError::from)?;
            let mut reply = http::Response::new(Vec::new());
            (*reply.status_mut(), *reply.headers_mut()) = (response.status(), response.headers().clone());
            *reply.body_mut() = read_body(response, MAX_RESPONSE_BYTES).await?;
            Ok(reply)
        })
    }
}
