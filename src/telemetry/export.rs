//! Sends spans to an OTLP/HTTP collector in batches. A slow collector loses spans, and nothing else.

use std::{
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
    time::Duration,
};

use serde_json::{Value, json};
use tokio::{
    sync::{mpsc, oneshot},
    time::{Instant, timeout, timeout_at},
};
use url::Url;

use super::{Span, span::key_values};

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
    http: reqwest::Client,
    url: Url,
    dropped: Arc<AtomicU64>,
    is_failing: bool,
}

impl Tracer {
    /// `endpoint` is the collector's base URL, with or without `/v1/traces`.
    pub fn start(endpoint: &Url, http: reqwest::Client) -> Self {
        let mut url = endpoint.clone();
        let base = endpoint.path().trim_end_matches('/').trim_end_matches(PATH);
        url.set_path(&format!("{base}{PATH}"));
        let (queue, messages) = mpsc::channel(QUEUE_LIMIT);
        let dropped = Arc::<AtomicU64>::default();
        let exporter = Exporter { http, url, dropped: dropped.clone(), is_failing: false };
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
        let sent = self.http.post(self.url.clone()).timeout(SEND_TIMEOUT).json(&body).send().await;
        let problem = match sent {
            Ok(reply) if reply.status().is_success() => None,
            Ok(reply) => Some(format!("it answered {}", reply.status())),
            Err(error) => Some(error.without_url().to_string()),
        };
        let was_failing = std::mem::replace(&mut self.is_failing, problem.is_some());
        if let Some(cause) = problem {
            self.dropped.fetch_add(count, Relaxed);
            if !was_failing {
                tracing::warn!(cause, "cannot send traces to telemetry.otlp_endpoint");
            }
        }
    }
}
