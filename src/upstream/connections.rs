//! Sends requests on kept connections. Each thread has its own, so that none waits on another.
//!
//! A general client would parse the URL, clone its connector and hash its pool key on every call,
//! which is a tenth of the cost of a small request.

use std::{cell::RefCell, sync::Arc, time::Duration};

use axum::BoxError;
use bytes::Bytes;
use http::{HeaderMap, HeaderValue, Method, Request, Response, header};
use hyper::client::conn::http1::{self, SendRequest};
use parking_lot::Mutex;
use tokio::{task::AbortHandle, time::Instant};
use url::{Position, Url};

use super::{
    body::{ReplyBody, Segments, broken_connection},
    connector::{CaFileError, Connector, Origin},
    headers::introduce,
};
use crate::{
    config::Config,
    wire::{error::Failure, splice::Spliced},
};

/// Long enough to keep the Judge's connection warm while a person reads a reply.
const KEEP_IDLE: Duration = Duration::from_secs(300);
const SWEEP_EVERY: Duration = Duration::from_secs(30);
const MAX_IDLE_PER_ORIGIN: usize = 256;

/// Cheap to clone. It follows no redirects.
#[derive(Clone)]
pub struct Connections(Arc<Connector>);

/// One thread's connections to one origin.
struct Pool {
    connector: Arc<Connector>,
    /// What the origin's URLs have before their path.
    prefix: Box<str>,
    host: HeaderValue,
    origin: Origin,
    /// The most recently used is last.
    idle: Mutex<Vec<(Instant, Connection)>>,
}

thread_local!(static POOLS: RefCell<Vec<Arc<Pool>>> = const { RefCell::new(Vec::new()) });

/// Closes when dropped.
struct Connection {
    sender: SendRequest<Segments>,
    task: AbortHandle,
}

impl Drop for Connection {
    fn drop(&mut self) {
        self.task.abort();
    }
}

/// Gives a connection back when dropped. hyper closes one whose reply was not read to its end.
pub struct Lease {
    pool: Arc<Pool>,
    connection: Option<Connection>,
}

impl Drop for Lease {
    fn drop(&mut self) {
        let mut idle = self.pool.idle.lock();
        if idle.len() == MAX_IDLE_PER_ORIGIN {
            idle.remove(0);
        }
        idle.extend(self.connection.take().map(|it| (Instant::now(), it)));
    }
}

impl Connections {
    pub fn new(config: &Config) -> Result<Self, CaFileError> {
        Ok(Self(Connector::new(config)?.into()))
    }

    /// A POST, or a GET if there is no body. Resolves when the reply's headers arrive. Dropping the
    /// future or the reply's body cancels the call.
    pub async fn send(
        &self,
        url: &Url,
        headers: HeaderMap,
        body: Spliced,
    ) -> Result<Response<ReplyBody>, Failure> {
        let broken = |error: BoxError| broken_connection(&*error);
        let pool = self.pool(url).map_err(broken)?;
        let mut request = pool.request(url, headers, body).map_err(broken)?;
        loop {
            let (mut connection, is_new) = match pool.take_idle() {
                Some(connection) => (connection, false),
                None => (Box::pin(pool.connect()).await.map_err(broken)?, true),
            };
            match connection.sender.try_send_request(request).await {
                Ok(response) => {
                    let lease = Lease { pool, connection: Some(connection) };
                    return Ok(response.map(|body| ReplyBody::new(body, lease)));
                }
                // The server had closed a kept connection, and nothing was sent.
                Err(mut error) => match error.take_message().filter(|_| !is_new) {
                    Some(unsent) => request = unsent,
                    None => return Err(broken_connection(error.error())),
                },
            }
        }
    }

    /// For the router's own calls to what is not a model provider.
    pub async fn post_json(
        &self,
        url: &Url,
        mut headers: HeaderMap,
        json: Vec<u8>,
    ) -> Result<Response<ReplyBody>, Failure> {
        introduce(&mut headers);
        self.send(url, headers, Bytes::from(json).into()).await
    }

    fn pool(&self, url: &Url) -> Result<Arc<Pool>, BoxError> {
        let prefix = &url[..Position::BeforePath];
        POOLS.with_borrow_mut(|pools| {
            let fits =
                |it: &&Arc<Pool>| Arc::ptr_eq(&it.connector, &self.0) && *it.prefix == *prefix;
            if let Some(pool) = pools.iter().find(fits) {
                return Ok(pool.clone());
            }
            let pool = Arc::new(Pool {
                connector: self.0.clone(),
                prefix: prefix.into(),
                host: url[Position::BeforeHost..Position::AfterPort].parse()?,
                origin: self.0.origin_of(url)?,
                idle: Mutex::default(),
            });
            pools.push(pool.clone());
            tokio::spawn(sweep(pool.clone()));
            Ok(pool)
        })
    }
}

impl Pool {
    fn request(
        &self,
        url: &Url,
        mut headers: HeaderMap,
        body: Spliced,
    ) -> Result<Request<Segments>, BoxError> {
        headers.entry(header::HOST).or_insert_with(|| self.host.clone());
        let path = &url[Position::BeforePath..Position::AfterQuery];
        let target = match self.origin.forwarding_proxy() {
            None => path.parse()?,
            Some(proxy) => {
                let credentials = proxy.basic_auth().cloned();
                headers.extend(credentials.map(|it| (header::PROXY_AUTHORIZATION, it)));
                format!("http://{}{path}", self.host.to_str()?).parse()?
            }
        };
        let method = if body.is_empty() { Method::GET } else { Method::POST };
        let mut request = Request::new(Segments::new(body));
        (*request.method_mut(), *request.uri_mut()) = (method, target);
        *request.headers_mut() = headers;
        Ok(request)
    }

    fn take_idle(&self) -> Option<Connection> {
        let mut idle = self.idle.lock();
        while idle.pop_if(|(_, it)| it.sender.is_closed()).is_some() {}
        // One that was given back a moment ago may not have finished with its reply.
        let latest = idle.iter().rposition(|(_, it)| it.sender.is_ready())?;
        Some(idle.remove(latest).1)
    }

    async fn connect(&self) -> Result<Connection, BoxError> {
        let socket = self.connector.connect(&self.origin).await?;
        let (sender, connection) = http1::handshake(socket).await?;
        Ok(Connection { sender, task: tokio::spawn(connection).abort_handle() })
    }
}

/// Closes connections that have been idle too long, and forgets the pool once it is out of use.
async fn sweep(pool: Arc<Pool>) {
    loop {
        tokio::time::sleep(SWEEP_EVERY).await;
        let mut idle = pool.idle.lock();
        idle.retain(|(since, it)| since.elapsed() < KEEP_IDLE && !it.sender.is_closed());
        // Held by the thread's list and by this task alone.
        if idle.is_empty() && Arc::strong_count(&pool) <= 2 {
            return POOLS.with_borrow_mut(|pools| pools.retain(|it| !Arc::ptr_eq(it, &pool)));
        }
    }
}
