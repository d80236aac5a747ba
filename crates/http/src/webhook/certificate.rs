//! The webhook's certificate, which every replica shares and which is read again when its files change.

use std::{
    path::Path,
    sync::{Arc, PoisonError, RwLock},
};

use rustls::{
    CipherSuite, ClientConfig, DigitallySignedStruct, ServerConfig, SignatureScheme,
    client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier},
    crypto::{
        self, CryptoProvider,
        aws_lc_rs::{self, kx_group},
    },
    pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime, pem::PemObject},
    server::{ClientHello, ResolvesServerCert},
    sign::CertifiedKey,
};
use spotlevel_config::TlsSettings;

#[derive(Debug)]
pub struct Certificate {
    files: TlsSettings,
    provider: Arc<CryptoProvider>,
    current: RwLock<Arc<CertifiedKey>>,
}

#[derive(Debug, thiserror::Error)]
#[error("{0}\n  fix: point steer.tls at a certificate and its key, both in PEM and the key not encrypted")]
pub struct CertificateError(String);

impl Certificate {
    pub async fn load(files: &TlsSettings) -> Result<Self, CertificateError> {
        let provider = Arc::new(quick_provider());
        let key = with_key(read_chain(files).await?, files, &provider).await?;
        Ok(Self { files: files.clone(), provider, current: RwLock::new(key) })
    }

    /// The last good pair stays in use, also while only one of the two files has been replaced.
    pub(super) async fn reload(&self) -> Result<(), CertificateError> {
        let chain = read_chain(&self.files).await?;
        if chain != self.current().cert {
            let key = with_key(chain, &self.files, &self.provider).await?;
            *self.current.write().unwrap_or_else(PoisonError::into_inner) = key;
            tracing::info!("reloaded the webhook's certificate");
        }
        Ok(())
    }

    pub(super) fn server_config(self: &Arc<Self>) -> Arc<ServerConfig> {
        let builder =
            ServerConfig::builder_with_provider(self.provider.clone()).with_safe_default_protocol_versions();
        let builder = builder.expect("the default provider has the default versions");
        let mut config = builder.with_no_client_auth().with_cert_resolver(self.clone());
        // The API server resumes no session.
        (config.ignore_client_order, config.send_tls13_tickets) = (true, 0);
        Arc::new(config)
    }

    /// Trusts only a server that holds this very certificate. It names the Service, not the leader's address.
    pub(super) fn client_config(self: &Arc<Self>) -> Arc<ClientConfig> {
        let builder =
            ClientConfig::builder_with_provider(self.provider.clone()).with_safe_default_protocol_versions();
        let builder = builder.expect("the default provider has the default versions");
        Arc::new(builder.dangerous().with_custom_certificate_verifier(self.clone()).with_no_client_auth())
    }

    fn current(&self) -> Arc<CertifiedKey> {
        self.current.read().unwrap_or_else(PoisonError::into_inner).clone()
    }
}

/// The API server makes a handshake for each claim of a batch, and that takes far longer than the review.
/// So SHA-256 comes first, which processors have in hardware, and there is no post-quantum exchange, since a claim holds no secret.
fn quick_provider() -> CryptoProvider {
    let mut provider = aws_lc_rs::default_provider();
    provider.cipher_suites.sort_by_key(|it| it.suite() != CipherSuite::TLS13_AES_128_GCM_SHA256);
    provider.kx_groups = vec![kx_group::X25519, kx_group::SECP256R1, kx_group::SECP384R1];
    provider
}

fn unusable(path: &Path, cause: impl std::fmt::Display) -> CertificateError {
    CertificateError(format!("cannot use {}: {cause}", path.display()))
}

async fn read_chain(files: &TlsSettings) -> Result<Vec<CertificateDer<'static>>, CertificateError> {
    let path = &files.certificate;
    let text = tokio::fs::read(path).await.map_err(|error| unusable(path, error))?;
    match CertificateDer::pem_slice_iter(&text).collect::<Result<Vec<_>, _>>() {
        Ok(chain) if chain.is_empty() => Err(unusable(path, "it holds no certificate")),
        chain => chain.map_err(|error| unusable(path, error)),
    }
}

async fn with_key(
    chain: Vec<CertificateDer<'static>>,
    files: &TlsSettings,
    provider: &CryptoProvider,
) -> Result<Arc<CertifiedKey>, CertificateError> {
    let path = &files.key;
    let text = tokio::fs::read(path).await.map_err(|error| unusable(path, error))?;
    let key = PrivateKeyDer::from_pem_slice(&text).map_err(|_| unusable(path, "it holds no private key"))?;
    let pair = CertifiedKey::from_der(chain, key, provider);
    pair.map(Arc::new).map_err(|error| {
        unusable(path, format!("it is not the key of {}: {error}", files.certificate.display()))
    })
}

impl ResolvesServerCert for Certificate {
    fn resolve(&self, _: ClientHello<'_>) -> Option<Arc<CertifiedKey>> {
        Some(self.current())
    }
}

impl ServerCertVerifier for Certificate {
    fn verify_server_cert(
        &self,
        offered: &CertificateDer<'_>,
        _: &[CertificateDer<'_>],
        _: &ServerName<'_>,
        _: &[u8],
        _: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        if self.current().cert.first().is_some_and(|own| own.as_ref() == offered.as_ref()) {
            Ok(ServerCertVerified::assertion())
        } else {
            Err(rustls::Error::General("its certificate is not this replica's".to_owned()))
        }
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        crypto::verify_tls12_signature(
            message,
            certificate,
            signature,
            &self.provider.signature_verification_algorithms,
        )
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        crypto::verify_tls13_signature(
            message,
            certificate,
            signature,
            &self.provider.signature_verification_algorithms,
        )
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.provider.signature_verification_algorithms.supported_schemes()
    }
}
