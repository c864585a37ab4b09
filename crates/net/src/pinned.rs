//! A client for one server of the owner's, whose certificate no public authority has signed.

use std::sync::Arc;

use reqwest::redirect::Policy;
use reqwest::{Client, Method, RequestBuilder, Url};
use rustls::client::WebPkiServerVerifier;
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::crypto::CryptoProvider;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::{ClientConfig, DigitallySignedStruct, Error, RootCertStore, SignatureScheme};

use crate::{NetError, builder};

/// Uses no proxy and follows no redirect.
pub struct Pinned(Client);

impl Pinned {
    /// Trusts a server that has this very certificate, or one that this has signed for it, and no other.
    /// With none it trusts what the system does.
    pub fn new(certificate: Option<&[u8]>) -> Result<Self, NetError> {
        let builder = builder().redirect(Policy::none());
        let Some(certificate) = certificate else { return Ok(Self(builder.build()?)) };
        let unusable = || NetError::new("it is not a certificate in PEM or DER form");
        let pinned =
            CertificateDer::from_pem_slice(certificate).unwrap_or_else(|_| certificate.to_vec().into());
        let mut roots = RootCertStore::empty();
        roots.add(pinned.clone()).map_err(|_| unusable())?;
        let provider = CryptoProvider::get_default().ok_or_else(|| NetError::new("TLS is not set up"))?;
        let usual = WebPkiServerVerifier::builder_with_provider(Arc::new(roots), provider.clone());
        let usual = usual.build().map_err(|_| unusable())?;
        let config =
            ClientConfig::builder_with_provider(provider.clone()).with_safe_default_protocol_versions();
        let config = config.map_err(|error| NetError::new(error.to_string()))?;
        let config = config.dangerous().with_custom_certificate_verifier(Arc::new(Pin { pinned, usual }));
        Ok(Self(builder.tls_backend_preconfigured(config.with_no_client_auth()).build()?))
    }

    pub fn request(&self, method: Method, url: Url) -> RequestBuilder {
        self.0.request(method, url)
    }
}

#[derive(Debug)]
struct Pin {
    pinned: CertificateDer<'static>,
    usual: Arc<WebPkiServerVerifier>,
}

impl ServerCertVerifier for Pin {
    fn verify_server_cert(
        &self,
        own: &CertificateDer<'_>,
        chain: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        // A self-signed one often calls itself an authority, which the usual check refuses in a server.
        match own.as_ref() == self.pinned.as_ref() {
            true => Ok(ServerCertVerified::assertion()),
            false => self.usual.verify_server_cert(own, chain, name, ocsp, now),
        }
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        own: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        self.usual.verify_tls12_signature(message, own, signature)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        own: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        self.usual.verify_tls13_signature(message, own, signature)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.usual.supported_verify_schemes()
    }
}
