//! TLS for what is not HTTP, on the same rustls set-up and the same system certificates.

use std::io;
use std::sync::{Arc, OnceLock};

use rustls::ClientConfig;
use rustls::pki_types::ServerName;
use rustls_platform_verifier::ConfigVerifierExt;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio_rustls::TlsConnector;
pub use tokio_rustls::client::TlsStream;

use crate::NetError;

/// Shakes hands over `stream`, and checks that the certificate is `host`'s.
pub async fn secure<S: AsyncRead + AsyncWrite + Unpin>(
    host: &str,
    stream: S,
) -> Result<TlsStream<S>, NetError> {
    let name = ServerName::try_from(host.trim_matches(['[', ']']).to_owned())
        .map_err(|_| NetError::new("the host's name is not valid"))?;
    TlsConnector::from(config()?).connect(name, stream).await.map_err(|error| NetError {
        // rustls reports a bad certificate, or a server that does not speak TLS, as invalid data.
        transient: error.kind() != io::ErrorKind::InvalidData,
        maybe_sent: false,
        cause: error.to_string(),
    })
}

/// Chooses rustls's ciphers for the process. A library that sets up TLS by itself needs this first.
pub fn install_provider() {
    // Fails only when a provider is installed already, which is as good.
    #[expect(
        deprecated,
        reason = "ring has no post-quantum key exchange, but builds in seconds and starts at once"
    )]
    let _ = rustls::crypto::ring::default_provider().install_default();
}

fn config() -> Result<Arc<ClientConfig>, NetError> {
    static CONFIG: OnceLock<Arc<ClientConfig>> = OnceLock::new();
    if let Some(config) = CONFIG.get() {
        return Ok(config.clone());
    }
    install_provider();
    let config = ClientConfig::with_platform_verifier()
        .map_err(|error| NetError::new(format!("the system's certificates cannot be loaded: {error}")))?;
    Ok(CONFIG.get_or_init(|| Arc::new(config)).clone())
}
