//! The sockets that the daemon serves on.

use std::net::{Ipv4Addr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::serve::{Listener, ListenerExt};
use metacore_contracts::settings::{Settings, TlsSettings};
use metacore_engine::{Engine, Error, Result};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinSet;
use tokio_rustls::TlsAcceptor;
use tokio_rustls::server::TlsStream;

const DEFAULT_PORT: u16 = 7411;
const HANDSHAKE: Duration = Duration::from_secs(10);
const MAX_HANDSHAKES: usize = 1024;

pub struct Sockets {
    /// Plain, on loopback: for this machine's commands and agents.
    local: TcpListener,
    /// What `listen` names, if that has TLS or is beyond loopback.
    public: Option<(TcpListener, Option<TlsAcceptor>)>,
}

async fn bind(address: SocketAddr) -> Result<TcpListener> {
    TcpListener::bind(address).await.map_err(|error| {
        Error::unavailable(format!("cannot listen on {address}: {error}"))
            .hint("change `listen`; port 0 picks a free one")
    })
}

fn acceptor(settings: &TlsSettings) -> Result<Option<TlsAcceptor>> {
    let (Some(certificate), Some(key)) = (&settings.certificate, &settings.key) else { return Ok(None) };
    let unusable = |file: &std::path::Path, error: &dyn std::fmt::Display| {
        Error::invalid(format!("{} cannot be used for TLS: {error}", file.display()))
            .hint("[tls] takes the absolute paths of a certificate and its key, both in PEM form")
    };
    let chain = CertificateDer::pem_file_iter(certificate).and_then(Iterator::collect);
    let chain = chain.map_err(|error| unusable(certificate, &error))?;
    let private = PrivateKeyDer::from_pem_file(key).map_err(|error| unusable(key, &error))?;
    let config = rustls::ServerConfig::builder_with_provider(metacore_http::cryptography())
        .with_safe_default_protocol_versions()
        .and_then(|config| config.with_no_client_auth().with_single_cert(chain, private));
    Ok(Some(Arc::new(config.map_err(|error| unusable(certificate, &error))?).into()))
}

impl Sockets {
    pub async fn bind(settings: &Settings) -> Result<Self> {
        let (tls, any_port) = (acceptor(&settings.tls)?, (Ipv4Addr::LOCALHOST, 0).into());
        let named = match (
            settings.listen,
            bind(settings.listen.unwrap_or((Ipv4Addr::LOCALHOST, DEFAULT_PORT).into())).await,
        ) {
            (None, Err(_)) => bind(any_port).await?,
            (_, bound) => bound?,
        };
        if tls.is_none() && named.local_addr()?.ip().is_loopback() {
            return Ok(Self { local: named, public: None });
        }
        Ok(Self { local: bind(any_port).await?, public: Some((named, tls)) })
    }

    pub fn local_url(&self) -> Result<String> {
        Ok(format!("http://{}", self.local.local_addr()?))
    }

    pub fn outer_url(&self) -> Result<Option<String>> {
        let Some((listener, tls)) = &self.public else { return Ok(None) };
        Ok(Some(format!("{}://{}", if tls.is_some() { "https" } else { "http" }, listener.local_addr()?)))
    }

    /// Each server ends once the engine is stopping and its replies are out.
    pub fn serve(self, router: &Router, engine: &Engine) -> JoinSet<()> {
        fn serve(
            listener: impl Listener<Addr = SocketAddr>,
            router: Router,
            engine: Engine,
        ) -> impl Future<Output = ()> {
            let server = axum::serve(listener, router).with_graceful_shutdown(async move { engine.stopping().await });
            async { _ = server.await }
        }
        let (mut servers, quick) =
            (JoinSet::new(), |tcp: TcpListener| tcp.tap_io(|stream| _ = stream.set_nodelay(true)));
        servers.spawn(serve(quick(self.local), router.clone(), engine.clone()));
        self.public.map(|(tcp, tls)| match tls {
            None => servers.spawn(serve(quick(tcp), router.clone(), engine.clone())),
            Some(tls) => {
                let listener = TlsListener { tcp: quick(tcp), tls, handshakes: JoinSet::new() };
                servers.spawn(serve(listener, router.clone(), engine.clone()))
            }
        });
        servers
    }
}

/// Handshakes run side by side, so that a client that stalls in one keeps no other out.
struct TlsListener<L> {
    tcp: L,
    tls: TlsAcceptor,
    handshakes: JoinSet<Option<(TlsStream<TcpStream>, SocketAddr)>>,
}

impl<L: Listener<Io = TcpStream, Addr = SocketAddr>> Listener for TlsListener<L> {
    type Io = TlsStream<TcpStream>;
    type Addr = SocketAddr;

    async fn accept(&mut self) -> (Self::Io, SocketAddr) {
        loop {
            tokio::select! {
                (stream, peer) = self.tcp.accept(), if self.handshakes.len() < MAX_HANDSHAKES => {
                    let handshake = tokio::time::timeout(HANDSHAKE, self.tls.accept(stream));
                    self.handshakes.spawn(async move { Some((handshake.await.ok()?.ok()?, peer)) });
                }
                Some(done) = self.handshakes.join_next() => {
                    if let Ok(Some(accepted)) = done {
                        return accepted;
                    }
                }
            }
        }
    }

    fn local_addr(&self) -> std::io::Result<SocketAddr> {
        self.tcp.local_addr()
    }
}
