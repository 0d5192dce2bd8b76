//! A `postgres://` URL, and the TLS that it asks for.

use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use rustls::{ClientConfig, RootCertStore};
use tokio_postgres::Config;
use tokio_postgres::config::{Host, SslMode, TargetSessionAttrs};
use tokio_postgres_rustls::MakeRustlsConnect;

use crate::{Error, Result};

/// How long the server may stay silent before its connection counts as lost.
const SILENCE: Duration = Duration::from_secs(5);

#[derive(Clone)]
pub(super) struct Address {
    pub config: Config,
    pub tls: MakeRustlsConnect,
}

fn is_this_machine(host: &Host) -> bool {
    match host {
        Host::Tcp(name) => name == "localhost" || name.parse().is_ok_and(|ip: IpAddr| ip.is_loopback()),
        Host::Unix(_) => true,
    }
}

impl Address {
    /// TLS is the default beyond this machine, and always checks the server's certificate and name.
    pub fn parse(url: &str) -> Result<Self> {
        let bad = |cause: String| Error::Address(cause);
        let (place, query) = url.split_once('?').unwrap_or((url, ""));
        let (mut mode, mut root, mut rest) = (None, None, Vec::new());
        for pair in query.split('&').filter(|pair| !pair.is_empty()) {
            match pair.split_once('=') {
                Some(("sslmode", value)) => mode = Some(value),
                Some(("sslrootcert", value)) => root = Some(percent_encoding::percent_decode_str(value)),
                _ => rest.push(pair),
            }
        }
        let mut config: Config =
            format!("{place}?{}", rest.join("&")).parse().map_err(|error| bad(super::describe(&error)))?;
        let is_local =
            config.get_hosts().iter().all(is_this_machine) && config.get_hostaddrs().iter().all(IpAddr::is_loopback);
        config.ssl_mode(match mode {
            Some("require" | "verify-ca" | "verify-full") => SslMode::Require,
            Some("prefer") => SslMode::Prefer,
            Some("disable") => SslMode::Disable,
            None if is_local && root.is_none() => SslMode::Disable,
            None => SslMode::Require,
            Some(other) => return Err(bad(format!("`sslmode={other}` is not `verify-full`, `prefer` or `disable`"))),
        });
        if let (None, Ok(password)) = (config.get_password(), std::env::var("PGPASSWORD")) {
            config.password(password);
        }
        config.application_name("metacore").target_session_attrs(TargetSessionAttrs::ReadWrite);
        config.connect_timeout(SILENCE).tcp_user_timeout(SILENCE).keepalives_idle(SILENCE);

        let mut roots = RootCertStore::empty();
        match root.map(|root| root.decode_utf8_lossy()).filter(|root| root != "system") {
            Some(file) => {
                let read =
                    CertificateDer::pem_file_iter(&*file).and_then(Iterator::collect::<std::result::Result<Vec<_>, _>>);
                roots.add_parsable_certificates(read.map_err(|error| bad(format!("`sslrootcert` {file}: {error}")))?);
            }
            None if config.get_ssl_mode() == SslMode::Disable => {}
            None => _ = roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs),
        }
        #[allow(deprecated, reason = "ring builds with only a C compiler")]
        let tls = ClientConfig::builder_with_provider(Arc::new(rustls::crypto::ring::default_provider()));
        let tls = tls.with_safe_default_protocol_versions().expect("ring has the default versions");
        Ok(Self { config, tls: MakeRustlsConnect::new(tls.with_root_certificates(roots).with_no_client_auth()) })
    }

    /// The same role at the same place. A wrong password in its stead would count as a failed login on the server.
    pub fn without_password(&self) -> Self {
        let (own, mut config) = (&self.config, Config::new());
        for host in own.get_hosts() {
            match host {
                Host::Tcp(name) => config.host(name),
                Host::Unix(path) => config.host_path(path),
            };
        }
        own.get_hostaddrs().iter().for_each(|address| _ = config.hostaddr(*address));
        own.get_ports().iter().for_each(|port| _ = config.port(*port));
        own.get_user().map(|user| config.user(user));
        own.get_dbname().map(|name| config.dbname(name));
        config.ssl_mode(own.get_ssl_mode()).ssl_negotiation(own.get_ssl_negotiation()).connect_timeout(SILENCE);
        Self { config, tls: self.tls.clone() }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn tls_is_the_default_beyond_this_machine() {
        for (url, mode) in [
            ("postgres://hub@localhost/hub", SslMode::Disable),
            ("postgres://hub@[::1]:5433/hub?connect_timeout=3", SslMode::Disable),
            ("postgres://hub@db.example.com/hub", SslMode::Require),
            ("postgres://hub@localhost,db.example.com/hub", SslMode::Require),
            ("postgresql://hub@127.0.0.1/hub?sslmode=verify-full", SslMode::Require),
            ("postgres://hub@db.example.com/hub?sslmode=disable", SslMode::Disable),
        ] {
            assert_eq!(Address::parse(url).unwrap().config.get_ssl_mode(), mode, "{url}");
        }
    }

    #[test]
    fn a_bad_url_names_its_fault_and_not_its_password() {
        for (query, fault) in
            [("sslmode=sure", "sslmode=sure"), ("colour=red", "colour"), ("sslrootcert=/no%20ca", "/no ca")]
        {
            let message =
                Address::parse(&format!("postgres://hub:hunter2@localhost/hub?{query}")).err().unwrap().to_string();
            assert!(message.contains(fault) && !message.contains("hunter2"), "{message}");
        }
    }
}
