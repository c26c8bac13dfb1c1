//! Sends requests on kept connections. Each thread has its own, so that none waits on another.

use std::{
    cell::RefCell,
    pin::Pin,
    sync::Arc,
    task::{Context, Poll, ready},
    time::Duration,
};

use axum::BoxError;
use bytes::Bytes;
use http::{HeaderMap, HeaderValue, Method, Request, Response, header};
use http_body::{Body, Frame};
use parking_lot::Mutex;
use tokio::time::Instant;
use url::{Position, Url};

use super::{
    broken_connection,
    connector::{CaFileError, Connector, Origin},
    headers::introduce,
    http1::{Connection, Reading, Unanswered},
};
use crate::{
    config::Config,
    wire::{error::Failure, splice::Spliced},
};

/// Long enough to keep the Judge's connection warm while a person reads a reply.
const KEEP_IDLE: Duration = Duration::from_secs(300);
const SWEEP_EVERY: Duration = Duration::from_secs(10);
/// A server's idle timer may close a connection just as a request sets out on it, which is no fault.
/// If one that has idled this long ends with no reply within [`CROSSING_TIME`], the request is sent
/// again on a new one.
const SHORTEST_KEEP_ALIVE: Duration = Duration::from_millis(900);
const CROSSING_TIME: Duration = Duration::from_secs(2);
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

/// Gives its connection back as soon as it has been read, and closes it if dropped before that.
pub struct ReplyBody {
    pool: Arc<Pool>,
    reading: Option<Box<Reading>>,
}

impl Body for ReplyBody {
    type Data = Bytes;
    type Error = BoxError;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, BoxError>>> {
        let Some(reading) = &mut self.reading else { return Poll::Ready(None) };
        let data = ready!(reading.poll_data(context))?;
        if let Some(connection) =
            self.reading.take_if(|it| it.has_ended()).and_then(|it| it.finish())
        {
            self.pool.keep(connection);
        }
        Poll::Ready(data.map(|data| Ok(Frame::data(data))))
    }

    fn is_end_stream(&self) -> bool {
        self.reading.is_none()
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
        let call = async {
            let pool = self.pool(url)?;
            let request = pool.request(url, headers, body.len())?;
            let reply = pool.call(request, &body.into_segments()).await?;
            let encoding = reply.headers().get(header::CONTENT_ENCODING);
            if let Some(encoding) =
                encoding.filter(|it| is_compressed(it) && reply.status().is_success())
            {
                return Err(
                    format!("the reply came as {encoding:?}, which was not asked for").into()
                );
            }
            Ok(reply.map(|reading| ReplyBody { pool, reading: Some(reading.into()) }))
        };
        call.await.map_err(|error: BoxError| broken_connection(&*error))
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
        body_bytes: usize,
    ) -> Result<Request<()>, BoxError> {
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
        let method = if body_bytes == 0 { Method::GET } else { Method::POST };
        if body_bytes > 0 {
            headers.insert(header::CONTENT_LENGTH, body_bytes.into());
        }
        let mut request = Request::new(());
        (*request.method_mut(), *request.uri_mut()) = (method, target);
        *request.headers_mut() = headers;
        Ok(request)
    }

    async fn call(
        &self,
        request: Request<()>,
        body: &[Bytes],
    ) -> Result<Response<Reading>, BoxError> {
        match self.take_idle() {
            Some((since, kept)) if since.elapsed() < SHORTEST_KEEP_ALIVE => {
                return kept.call(request, body).await;
            }
            Some((_, kept)) => {
                let began = Instant::now();
                match kept.call(request.clone(), body).await {
                    Err(error) if error.is::<Unanswered>() && began.elapsed() < CROSSING_TIME => {}
                    reply => return reply,
                }
            }
            None => {}
        }
        let new = Box::pin(self.connector.connect(&self.origin)).await?;
        Connection::new(new).call(request, body).await
    }

    fn take_idle(&self) -> Option<(Instant, Connection)> {
        let mut idle = self.idle.lock();
        std::iter::from_fn(|| idle.pop()).find_map(|mut it| it.1.is_quiet().then_some(it))
    }

    fn keep(&self, connection: Connection) {
        let mut idle = self.idle.lock();
        if idle.len() < MAX_IDLE_PER_ORIGIN {
            idle.push((Instant::now(), connection));
        }
    }
}

fn is_compressed(encoding: &HeaderValue) -> bool {
    ["gzip", "x-gzip", "deflate", "br", "zstd"]
        .iter()
        .any(|it| encoding.as_bytes().eq_ignore_ascii_case(it.as_bytes()))
}

/// Closes connections that are dead or have been idle too long, and forgets the pool once it is out of use.
async fn sweep(pool: Arc<Pool>) {
    loop {
        tokio::time::sleep(SWEEP_EVERY).await;
        let mut idle = pool.idle.lock();
        idle.retain_mut(|(since, it)| since.elapsed() < KEEP_IDLE && it.is_quiet());
        // Held by the thread's list and by this task alone.
        if idle.is_empty() && Arc::strong_count(&pool) <= 2 {
            return POOLS.with_borrow_mut(|pools| pools.retain(|it| !Arc::ptr_eq(it, &pool)));
        }
    }
}
