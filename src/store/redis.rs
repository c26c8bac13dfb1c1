//! A connection to Redis or Valkey that a request can afford to lose.
//!
//! Every call has a short deadline. A failure opens a breaker: calls then fail at once, except
//! for one probe every few seconds, and the first success closes it.

use std::{sync::Arc, time::Duration};

use parking_lot::Mutex;
use redis::{
    Client, Cmd, FromRedisValue, Pipeline, RedisResult, ScriptInvocation,
    aio::{ConnectionManager, ConnectionManagerConfig},
};
use tokio::{runtime, time::Instant};

const PREFIX: &str = "shift-router";
const CONNECT_TIMEOUT: Duration = Duration::from_secs(2);
const PROBE_INTERVAL: Duration = Duration::from_secs(2);

#[derive(Debug, thiserror::Error)]
#[error("not a usable Redis URL ({0}): write redis://host:port or rediss://host:port")]
pub struct InvalidUrl(String);

/// The server is down, slow or refusing. The cause has been logged; carry on without it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
#[error("Redis is unavailable")]
pub struct Unavailable;

/// Cheap to clone, and usable from any runtime.
#[derive(Clone)]
pub struct Redis(Arc<Shared>);

struct Shared {
    connection: ConnectionManager,
    call_timeout: Duration,
    runtime: runtime::Handle,
    /// While the breaker is open, when the next probe is due.
    probe_at: Mutex<Option<Instant>>,
}

impl Redis {
    /// Connects on first use, so it neither waits nor fails while the server is down.
    /// Call it on the runtime that is to run background work.
    pub fn open(url: &str, call_timeout: Duration) -> Result<Self, InvalidUrl> {
        let config = ConnectionManagerConfig::new()
            .set_number_of_retries(0)
            .set_connection_timeout(Some(CONNECT_TIMEOUT.max(call_timeout)))
            .set_response_timeout(Some(CONNECT_TIMEOUT.max(call_timeout)));
        let connection = Client::open(url.trim())
            .and_then(|client| ConnectionManager::new_lazy_with_config(client, config))
            .map_err(|error| InvalidUrl(error.to_string()))?;
        let runtime = runtime::Handle::current();
        Ok(Self(Arc::new(Shared { connection, call_timeout, runtime, probe_at: Mutex::default() })))
    }

    /// `name` under this program's prefix.
    pub fn key(&self, name: impl std::fmt::Display) -> String {
        format!("{PREFIX}:{name}")
    }

    /// False from a failure until the next success.
    pub fn is_up(&self) -> bool {
        self.0.probe_at.lock().is_none()
    }

    pub async fn query<T: FromRedisValue>(&self, command: &Cmd) -> Result<T, Unavailable> {
        self.guard(command.query_async(&mut self.0.connection.clone())).await
    }

    pub async fn pipeline<T: FromRedisValue>(&self, commands: &Pipeline) -> Result<T, Unavailable> {
        self.guard(commands.query_async(&mut self.0.connection.clone())).await
    }

    pub async fn script<T: FromRedisValue>(
        &self,
        script: &ScriptInvocation<'_>,
    ) -> Result<T, Unavailable> {
        self.guard(script.invoke_async(&mut self.0.connection.clone())).await
    }

    /// Runs work that no request waits for.
    pub fn spawn(&self, work: impl Future<Output = ()> + Send + 'static) {
        self.0.runtime.spawn(work);
    }

    async fn guard<T>(&self, call: impl Future<Output = RedisResult<T>>) -> Result<T, Unavailable> {
        if let Some(probe_at) = &mut *self.0.probe_at.lock() {
            if Instant::now() < *probe_at {
                return Err(Unavailable);
            }
            *probe_at = Instant::now() + PROBE_INTERVAL;
        }
        let cause = match tokio::time::timeout(self.0.call_timeout, call).await {
            Ok(Ok(value)) => {
                if self.0.probe_at.lock().take().is_some() {
                    tracing::info!("Redis is back");
                }
                return Ok(value);
            }
            Ok(Err(error)) => error.to_string(),
            Err(_) => format!("no answer in {:?}", self.0.call_timeout),
        };
        if self.0.probe_at.lock().replace(Instant::now() + PROBE_INTERVAL).is_none() {
            tracing::warn!(cause, "Redis is unavailable; carrying on from local state");
        }
        Err(Unavailable)
    }
}
