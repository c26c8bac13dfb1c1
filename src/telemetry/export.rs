//! Sends spans to an OTLP/HTTP collector in batches. A slow collector loses spans, and nothing else.

use std::{
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
    time::Duration,
};

use base64::{Engine, prelude::BASE64_STANDARD};
use percent_encoding::percent_decode_str;
use serde_json::{Value, json};
use tokio::{
    sync::{mpsc, oneshot},
    time::{Instant, timeout, timeout_at},
};
use url::Url;

use super::{Span, span::key_values};
use crate::upstream::{Connections, authorization, read_body};

const QUEUE_LIMIT: usize = 8192;
const BATCH_LIMIT: usize = 256;
/// How long a span waits for others to travel with.
const LINGER: Duration = Duration::from_secs(1);
const SEND_TIMEOUT: Duration = Duration::from_secs(5);
const PATH: &str = "/v1/traces";

enum Message {
    Span(Box<Span>),
    Flush(oneshot::Sender<()>),
}

pub struct Tracer {
    queue: mpsc::Sender<Message>,
    dropped: Arc<AtomicU64>,
}

struct Exporter {
    connections: Connections,
    url: Url,
    dropped: Arc<AtomicU64>,
    is_failing: bool,
}

impl Tracer {
    /// `endpoint` is the collector's base URL, with or without `/v1/traces`.
    pub fn start(endpoint: &Url, connections: Connections) -> Self {
        let mut url = endpoint.clone();
        let base = endpoint.path().trim_end_matches('/').trim_end_matches(PATH);
        url.set_path(&format!("{base}{PATH}"));
        let (queue, messages) = mpsc::channel(QUEUE_LIMIT);
        let dropped = Arc::<AtomicU64>::default();
        let exporter = Exporter { connections, url, dropped: dropped.clone(), is_failing: false };
        tokio::spawn(exporter.run(messages));
        Self { queue, dropped }
    }

    pub fn record(&self, span: Span) {
        if self.queue.try_send(Message::Span(span.into())).is_err() {
            self.dropped.fetch_add(1, Relaxed);
        }
    }

    pub fn dropped(&self) -> u64 {
        self.dropped.load(Relaxed)
    }

    pub async fn flush(&self) {
        let (done, flushed) = oneshot::channel();
        let flush = async {
            self.queue.send(Message::Flush(done)).await.ok()?;
            flushed.await.ok()
        };
        let _ = timeout(SEND_TIMEOUT, flush).await;
    }
}

impl Exporter {
    async fn run(mut self, mut messages: mpsc::Receiver<Message>) {
        while let Some(first) = messages.recv().await {
            let (due, mut spans, mut next) = (Instant::now() + LINGER, Vec::new(), Some(first));
            while let Some(Message::Span(span)) = &next {
                spans.push(span.to_json());
                next = match spans.len() {
                    BATCH_LIMIT => None,
                    _ => timeout_at(due, messages.recv()).await.ok().flatten(),
                };
            }
            if !spans.is_empty() {
                self.send(spans).await;
            }
            if let Some(Message::Flush(done)) = next {
                let _ = done.send(());
            }
        }
    }

    async fn send(&mut self, spans: Vec<Value>) {
        let (name, version) = (env!("CARGO_PKG_NAME"), env!("CARGO_PKG_VERSION"));
        let count = spans.len() as u64;
        let service = key_values(&json!({"service.name": name, "service.version": version}));
        let mut scope = json!({"scope": {"name": name, "version": version}});
        scope["spans"] = spans.into();
        let body = json!({
            "resourceSpans": [{"resource": {"attributes": service}, "scopeSpans": [scope]}],
        });
        let sent = timeout(SEND_TIMEOUT, self.post(body.to_string().into())).await;
        let problem = sent.unwrap_or_else(|_| Err("it did not answer in time".to_owned())).err();
        let was_failing = std::mem::replace(&mut self.is_failing, problem.is_some());
        if let Some(cause) = problem {
            self.dropped.fetch_add(count, Relaxed);
            if !was_failing {
                tracing::warn!(cause, "cannot send traces to telemetry.otlp_endpoint");
            }
        }
    }

    async fn post(&self, json: Vec<u8>) -> Result<(), String> {
        let user = format!("{}:{}", self.url.username(), self.url.password().unwrap_or_default());
        let user = (user != ":")
            .then(|| BASE64_STANDARD.encode(Vec::from_iter(percent_decode_str(&user))));
        let headers = user.and_then(|it| authorization("Basic", &it)).into_iter().collect();
        let reply = self.connections.post_json(&self.url, headers, json).await;
        let (head, body) = reply.map_err(|it| it.message)?.into_parts();
        // Read only so that the connection can be kept.
        let _ = read_body(body, SEND_TIMEOUT).await;
        if head.status.is_success() { Ok(()) } else { Err(format!("it answered {}", head.status)) }
    }
}
