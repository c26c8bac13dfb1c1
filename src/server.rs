//! Listens, hands each connection to a worker thread, and shuts down without cutting a stream.

mod reload;
mod socket;
mod worker;

use std::{
    io,
    net::SocketAddr,
    num::NonZero,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::Duration,
};

use axum::{body::Body, response::IntoResponse};
use http::StatusCode;
use tokio::{
    net::{TcpListener, TcpSocket},
    task::JoinHandle,
};
use worker::Worker;

use crate::{
    admin::Admin,
    config::{Settings, Sources},
    proxy::{OpenError, Proxy, Response},
    store::keys::FixedKeys,
};

/// One thread relays thousands of streams; more than this would only add connection pools.
const MAX_AUTOMATIC_THREADS: usize = 8;
const BACKLOG: u32 = 8192;
/// Out of descriptors, accepting again at once would spin.
const ACCEPT_BACKOFF: Duration = Duration::from_millis(50);

#[derive(Debug, thiserror::Error)]
pub enum StartError {
    #[error(transparent)]
    Open(#[from] OpenError),
    #[error("cannot listen on {address}: {cause}; choose another address with --listen")]
    Listen { address: SocketAddr, cause: io::Error },
    #[error(
        "refusing to listen on {0} with no key, since anyone who can reach it could spend your \
         providers' money: run `shift-router keys add NAME`, set SHIFT_ROUTER_API_KEY, or listen \
         on 127.0.0.1"
    )]
    Exposed(SocketAddr),
    #[error("cannot start a worker thread: {0}")]
    Thread(io::Error),
}

#[derive(Default)]
pub struct Options {
    pub fixed_keys: FixedKeys,
    /// Where the settings came from, if they are to be reloaded when that changes.
    pub sources: Option<Sources>,
}

/// A running router. Dropping it stops it at once; [`Server::shut_down`] lets streams finish.
pub struct Server {
    address: SocketAddr,
    app: Arc<App>,
    workers: Arc<[Worker]>,
    accepting: JoinHandle<()>,
    reloading: Option<JoinHandle<()>>,
}

/// What answers a request.
struct App {
    proxy: Arc<Proxy>,
    admin: Admin,
    draining: AtomicBool,
}

impl App {
    async fn answer(self: Arc<Self>, request: http::Request<Body>) -> Response {
        match request.uri().path() {
            "/readyz" if self.draining.load(Relaxed) => {
                (StatusCode::SERVICE_UNAVAILABLE, "draining\n").into_response()
            }
            "/healthz" | "/readyz" => "ok\n".into_response(),
            path if path.starts_with("/router/") => Box::pin(self.admin.answer(request)).await,
            _ => self.proxy.clone().handle(request).await,
        }
    }
}

impl Server {
    /// Background work, such as accepting connections, runs on the runtime that calls this.
    pub async fn start(settings: Settings, options: Options) -> Result<Self, StartError> {
        let (wanted, threads) = (settings.config.server.listen, settings.config.server.threads);
        let proxy = Proxy::open(settings, options.fixed_keys).await?;
        if !wanted.ip().is_loopback() && !proxy.keys.is_required() {
            return Err(StartError::Exposed(wanted));
        }
        let (listener, address) =
            listen(wanted).map_err(|cause| StartError::Listen { address: wanted, cause })?;
        let admin = Admin::open(proxy.clone(), options.sources.clone(), address);
        let app = Arc::new(App { proxy: proxy.clone(), admin, draining: AtomicBool::new(false) });
        let automatic = || {
            std::thread::available_parallelism().map_or(1, NonZero::get).min(MAX_AUTOMATIC_THREADS)
        };
        let threads = NonZero::new(threads).map_or_else(automatic, NonZero::get);
        let workers = (0..threads).map(|_| Worker::start(app.clone()));
        let workers: Arc<[Worker]> =
            workers.collect::<io::Result<_>>().map_err(StartError::Thread)?;
        Ok(Self {
            address,
            app,
            accepting: tokio::spawn(accept(listener, workers.clone())),
            workers,
            reloading: options.sources.map(|sources| tokio::spawn(reload::follow(sources, proxy))),
        })
    }

    pub fn address(&self) -> SocketAddr {
        self.address
    }

    pub fn proxy(&self) -> &Arc<Proxy> {
        &self.app.proxy
    }

    pub fn admin(&self) -> &Admin {
        &self.app.admin
    }

    /// Drops readiness, lets requests under way finish within `server.drain_timeout`, and saves.
    /// New requests are still served meanwhile, since a balancer takes a moment to notice.
    pub async fn shut_down(self) {
        self.app.draining.store(true, Relaxed);
        self.app.admin.close_feeds();
        let limit = self.app.proxy.settings().config.server.drain_timeout;
        let drain = || futures_util::future::join_all(self.workers.iter().map(Worker::drain));
        let drained = async {
            drain().await;
            self.accepting.abort();
            drain().await;
        };
        if tokio::time::timeout(limit, drained).await.is_err() {
            tracing::warn!("server.drain_timeout has passed; closing the remaining streams");
        }
        self.accepting.abort();
        for worker in self.workers.iter() {
            worker.stop().await;
        }
        self.app.proxy.flush().await;
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.app.admin.withdraw();
        self.accepting.abort();
        if let Some(reloading) = &self.reloading {
            reloading.abort();
        }
    }
}

fn listen(address: SocketAddr) -> io::Result<(TcpListener, SocketAddr)> {
    let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
    // On Windows this option would let another program take the port over.
    socket.set_reuseaddr(cfg!(unix))?;
    socket.bind(address)?;
    let bound = socket.local_addr()?;
    Ok((socket.listen(BACKLOG)?, bound))
}

async fn accept(listener: TcpListener, workers: Arc<[Worker]>) {
    for worker in workers.iter().cycle() {
        match listener.accept().await.and_then(|(stream, _)| stream.into_std()) {
            Ok(stream) => worker.serve(stream),
            Err(error) => {
                tracing::warn!("cannot accept a connection: {error}");
                tokio::time::sleep(ACCEPT_BACKOFF).await;
            }
        }
    }
}
