//! An HTTPS proxy on loopback that leads to one plain server, and speaks TLS for it.

use std::{io, net::SocketAddr, path::PathBuf, sync::Arc};

use rustls::{
    ServerConfig,
    pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject},
};
use tempfile::TempDir;
use tokio::{
    io::{AsyncBufReadExt, AsyncWriteExt, BufReader},
    net::{TcpListener, TcpStream},
    runtime::Runtime,
};
use tokio_rustls::TlsAcceptor;

use super::process::{finish, isolated};

const MAKE_CERTIFICATE: &str = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -subj /CN=test \
    -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=critical,CA:FALSE -keyout tls.key -out tls.crt";

/// Stops serving when dropped.
pub struct Proxy {
    address: SocketAddr,
    folder: TempDir,
    _runtime: Runtime,
}

impl Proxy {
    pub fn to(server: SocketAddr) -> Self {
        let (folder, runtime) = (TempDir::new().unwrap(), Runtime::new().unwrap());
        finish(isolated("openssl").args(MAKE_CERTIFICATE.split_whitespace()).current_dir(&folder)).success();
        let certificate = CertificateDer::from_pem_file(folder.path().join("tls.crt")).unwrap();
        let key = PrivateKeyDer::from_pem_file(folder.path().join("tls.key")).unwrap();
        let provider = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
        let config =
            ServerConfig::builder_with_provider(provider).with_safe_default_protocol_versions().unwrap();
        let config = config.with_no_client_auth().with_single_cert(vec![certificate], key).unwrap();
        let tls = TlsAcceptor::from(Arc::new(config));
        let listener = runtime.block_on(TcpListener::bind("127.0.0.1:0")).unwrap();
        let address = listener.local_addr().unwrap();
        runtime.spawn(async move {
            while let Ok((client, _)) = listener.accept().await {
                tokio::spawn(tunnel(client, tls.clone(), server));
            }
        });
        Self { address, folder, _runtime: runtime }
    }

    pub fn url(&self) -> String {
        format!("http://{}", self.address)
    }

    /// For clients to trust.
    pub fn certificate(&self) -> PathBuf {
        self.folder.path().join("tls.crt")
    }
}

async fn tunnel(client: TcpStream, tls: TlsAcceptor, server: SocketAddr) -> io::Result<()> {
    let (mut client, mut head) = (BufReader::new(client), String::new());
    while client.read_line(&mut head).await? > "\r\n".len() {}
    assert!(head.starts_with(&format!("CONNECT {server} ")), "{head}");
    client.write_all(b"HTTP/1.1 200 OK\r\n\r\n").await?;
    let (mut client, mut server) = (tls.accept(client).await?, TcpStream::connect(server).await?);
    tokio::io::copy_bidirectional(&mut client, &mut server).await.map(drop)
}
