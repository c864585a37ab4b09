//! The login by authorization code with PKCE. The stored one stands until a new one has succeeded.

use rmcp::transport::auth::{
    AuthError, AuthorizationCallback, AuthorizationManager, AuthorizationMetadata, CredentialStore,
    InMemoryCredentialStore, OAuthClientConfig, WWWAuthenticateParams,
};
use talaria_net::{Client, NetError, Url, is_local, read_body};
use tokio::net::TcpListener;

use super::store::Record;
use super::{MAX_RESPONSE_BYTES, PATIENCE, Store, callback, describe, new_manager};
use crate::client::Server;
use crate::client::connection::http_client;
use crate::client::settings::{OAuth, span};

/// A login that waits for the owner's approval.
pub struct Login {
    /// Where the owner approves it.
    pub page: Url,
    manager: AuthorizationManager,
    listener: TcpListener,
    tokens: InMemoryCredentialStore,
    record: Record,
    store: Store,
    seconds: f64,
}

impl Login {
    pub async fn begin(server: &Server) -> Result<Self, String> {
        let (shared, settings) = (&server.shared, &server.shared.settings.oauth);
        let url = shared.settings.address().ok_or("only a server with a `url` has a login")?;
        if shared.store.read().map_err(describe)?.challenge.is_none() {
            // Its refusal says where to log in and for what, and is noted in the store.
            drop(server.test().await);
        }
        let old = shared.store.read().map_err(describe)?;
        let client = http_client(&url, &shared.settings, &shared.ground)?;
        let (mut manager, tokens) =
            (new_manager(shared, &client, url.as_str()).await?, InMemoryCredentialStore::new());
        manager.set_credential_store(tokens.clone());
        let metadata = match manager.resolve_metadata_from_challenge(old.challenge.as_deref()).await {
            Err(AuthError::AuthorizationServerMismatch { expected_issuer, received_issuer })
                if [&expected_issuer, &received_issuer].iter().all(|issuer| is_at(issuer, &url)) =>
            {
                own_metadata(&client, &url).await?
            }
            found => found.map_err(describe)?.metadata,
        };
        manager.set_metadata(metadata.clone());

        let scopes = scopes(&manager, settings, &old, &url).await;
        let scopes: Vec<&str> = scopes.iter().map(String::as_str).collect();
        let (listener, redirect) = listen(settings).await?;
        let client = match known_client(settings, &metadata) {
            Some(id) => {
                let mut client = OAuthClientConfig::new(id, &redirect);
                client.client_secret.clone_from(&settings.client_secret);
                manager.configure_client(client).map(|()| None)
            }
            None => manager
                .register_client(&settings.client_name, &redirect, &scopes)
                .await
                .map(|new| new.client_secret),
        };
        let client_secret = client.map_err(|error| {
            format!("{}; if the service wants a client of your own, set `oauth.client_id`", describe(error))
        })?;
        let page = manager.get_authorization_url(&scopes).await.map_err(describe)?;
        let is_safe = |page: &Url| page.scheme() == "https" || (page.scheme() == "http" && is_local(page));
        let page = Url::parse(&page).ok().filter(is_safe).ok_or("the login page does not use HTTPS")?;
        let resource = page.query_pairs().find(|(name, _)| name == "resource");
        let resource = resource.map_or(url.to_string(), |(_, resource)| resource.into_owned());
        let record = Record { metadata: Some(metadata), resource, client_secret, ..Record::default() };
        Ok(Self {
            page,
            manager,
            listener,
            tokens,
            record,
            store: shared.store.clone(),
            seconds: settings.timeout,
        })
    }

    /// Waits for the browser, or for `pasted`: the address at which a browser on another machine ended up.
    pub async fn finish(self, pasted: impl Future<Output = String>) -> Result<(), String> {
        let state = self.page.query_pairs().find(|(name, _)| name == "state").unwrap_or_default().1;
        let address = tokio::select! {
            address = callback::receive(&self.listener, &state) => address,
            address = pasted => address,
            () = tokio::time::sleep(span(self.seconds)) => {
                return Err(format!("nobody approved the login within {} s", self.seconds));
            }
        };
        let url = Url::parse(address.trim()).map_err(|_| "that is not the whole address from the browser")?;
        if let Some((_, error)) = url.query_pairs().find(|(name, _)| name == "error") {
            return Err(format!("the login was refused: {}", talaria_protocol::text::preview(&error, 200)));
        }
        let AuthorizationCallback { code, csrf_token, issuer, .. } =
            AuthorizationCallback::from_redirect_url(url.as_str()).map_err(describe)?;
        let exchange =
            self.manager.exchange_code_for_token_with_issuer(&code, &csrf_token, issuer.as_deref());
        exchange.await.map_err(describe)?;
        let credentials = self.tokens.load().await.map_err(describe)?;
        let _alone = self.store.acquire_refresh_guard().await.map_err(describe)?;
        self.store.write(Record { credentials, ..self.record }).map_err(describe)
    }
}

fn is_at(issuer: &str, server: &Url) -> bool {
    Url::parse(issuer).is_ok_and(|issuer| issuer.origin() == server.origin())
}

/// A server of 2025-03-26 describes its login at its root, whatever path it gives the issuer.
async fn own_metadata(client: &Client, server: &Url) -> Result<AuthorizationMetadata, String> {
    let address = format!("{}/.well-known/oauth-authorization-server", server.origin().ascii_serialization());
    let fetched = async {
        let response = client.get(address).timeout(PATIENCE).send().await?;
        read_body(response, MAX_RESPONSE_BYTES).await
    };
    let body = fetched.await.map_err(|error: NetError| error.to_string())?;
    serde_json::from_slice(&body)
        .map_err(|error| format!("its description of the login cannot be read: {error}"))
}

/// The owner's, or else what the server asks for, beside what an earlier login had if that was too little.
async fn scopes(manager: &AuthorizationManager, settings: &OAuth, old: &Record, url: &Url) -> Vec<String> {
    if let Some(scope) = &settings.scope {
        return scope.split([' ', ',']).filter(|scope| !scope.is_empty()).map(str::to_owned).collect();
    }
    let mut scopes = manager.select_initial_scopes(&[]).await;
    if old
        .challenge
        .as_ref()
        .is_some_and(|said| WWWAuthenticateParams::parse(said, url).is_insufficient_scope())
    {
        scopes.extend(old.credentials.iter().flat_map(|earlier| earlier.granted_scopes.clone()));
        scopes.sort();
        scopes.dedup();
    }
    scopes
}

fn known_client<'a>(settings: &'a OAuth, metadata: &AuthorizationMetadata) -> Option<&'a String> {
    let takes_documents =
        metadata.additional_fields.get("client_id_metadata_document_supported") == Some(&true.into());
    settings.client_id.as_ref().or(settings.client_metadata_url.as_ref().filter(|_| takes_documents))
}

/// On loopback, with the address that the browser is to be sent to.
async fn listen(settings: &OAuth) -> Result<(TcpListener, String), String> {
    let given = settings.redirect_uri.as_deref().and_then(|address| Url::parse(address).ok());
    let of_given = given.filter(talaria_net::is_loopback).and_then(|address| address.port());
    let port = of_given.filter(|_| settings.redirect_port == 0).unwrap_or(settings.redirect_port);
    let failure = |error| format!("cannot wait for the browser on port {port}: {error}");
    let listener = TcpListener::bind(("127.0.0.1", port)).await.map_err(failure)?;
    let own = format!(
        "http://{}:{}/callback",
        settings.redirect_host,
        listener.local_addr().map_err(failure)?.port()
    );
    Ok((listener, settings.redirect_uri.clone().unwrap_or(own)))
}
