//! Connection pools, one set for each thread so that a request never waits on another thread.

use std::{cell::RefCell, path::PathBuf, time::Duration};

use reqwest::{Certificate, Client};
use url::{Host, Url};

use crate::config::Config;

/// Long enough to keep the Judge's connection warm while a person reads a reply.
const KEEP_IDLE: Duration = Duration::from_secs(300);
const MAX_IDLE_PER_HOST: usize = 256;

#[derive(Debug, thiserror::Error)]
pub enum ConnectionError {
    #[error("server.ca_file: cannot read certificates from {}: {cause}", .path.display())]
    CaFile { path: PathBuf, cause: String },
    #[error("cannot set up HTTPS")]
    Tls(#[from] reqwest::Error),
}

pub(super) struct Connections {
    id: u64,
    connect_timeout: Duration,
    private_roots: Vec<Certificate>,
}

#[derive(Default)]
struct Pools {
    owner: u64,
    /// Indexed by whether the host is this machine, then by whether it needs TLS.
    clients: [[Option<Client>; 2]; 2],
}

thread_local!(static POOLS: RefCell<Pools> = RefCell::default());

/// Comes before any HTTP client is built.
pub fn install_crypto() {
    // Fails only if a provider is installed already.
    #[expect(
        deprecated,
        reason = "ring lacks post-quantum key exchange, but sqlx and the keys use it already"
    )]
    let _ = rustls::crypto::ring::default_provider().install_default();
}

impl Connections {
    pub(super) fn new(config: &Config) -> Result<Self, ConnectionError> {
        install_crypto();
        let private_roots = match &config.server.ca_file {
            Some(path) => read_roots(path)
                .map_err(|cause| ConnectionError::CaFile { path: path.clone(), cause })?,
            None => Vec::new(),
        };
        let connect_timeout = config.failover.connect_timeout;
        Ok(Self { id: fastrand::u64(1..), connect_timeout, private_roots })
    }

    pub(super) fn client(&self, url: &Url) -> Result<Client, ConnectionError> {
        let local = match url.host() {
            Some(Host::Ipv4(address)) => address.is_loopback(),
            Some(Host::Ipv6(address)) => address.is_loopback(),
            host => host == Some(Host::Domain("localhost")),
        };
        let secure = url.scheme() == "https";
        POOLS.with_borrow_mut(|pools| {
            if pools.owner != self.id {
                *pools = Pools { owner: self.id, ..Pools::default() };
            }
            Ok(match &mut pools.clients[usize::from(local)][usize::from(secure)] {
                Some(client) => client.clone(),
                unbuilt => unbuilt.insert(self.build(local, secure)?).clone(),
            })
        })
    }

    fn build(&self, local: bool, secure: bool) -> reqwest::Result<Client> {
        let builder = Client::builder()
            .redirect(reqwest::redirect::Policy::none())
            .retry(reqwest::retry::never())
            // HTTP/2 would queue streams behind one connection's limit, commonly a hundred.
            .http1_only()
            .connect_timeout(self.connect_timeout)
            .pool_idle_timeout(KEEP_IDLE)
            .pool_max_idle_per_host(MAX_IDLE_PER_HOST);
        // A proxy's loopback is not ours.
        let builder = if local { builder.no_proxy() } else { builder };
        let roots = self.private_roots.iter().cloned();
        // Loading the system's roots costs a megabyte, and fails where there are none.
        if secure { builder.tls_certs_merge(roots) } else { builder.tls_certs_only(roots) }.build()
    }
}

fn read_roots(path: &std::path::Path) -> Result<Vec<Certificate>, String> {
    let pem = std::fs::read(path).map_err(|error| error.to_string())?;
    let roots = Certificate::from_pem_bundle(&pem).map_err(|error| error.to_string())?;
    if roots.is_empty() { Err("it holds no PEM certificate".to_owned()) } else { Ok(roots) }
}
