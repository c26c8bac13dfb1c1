//! One call to one route, up to the point where it has either failed or really begun to answer.

use std::time::Duration;

use bytes::Bytes;
use http::{HeaderMap, StatusCode};
use http_body_util::BodyExt;
use tokio::time::{Instant, timeout, timeout_at};

use super::meter::Meter;
use crate::{
    domain::{ErrorClass, Timestamp},
    upstream::{Outgoing, ReplyBody, broken_connection, pass_to_client, read_body},
    wire::{
        error::{self, Failure},
        reply::{self, Broken, Options, Progress, StreamReader},
        translate,
    },
};

/// A Responses preamble repeats the request's instructions and tools, twice.
const MAX_HELD_PREAMBLE: usize = 4 << 20;
const MAX_HELD_REPLY: usize = 64 << 20;

pub(super) struct Call {
    pub meter: Meter,
    pub outgoing: Outgoing,
    pub stream: bool,
    pub options: Options,
    /// How long a stream may take to begin. None on the last route, which has nothing to lose.
    pub first_output: Option<Duration>,
    /// Read a stream to its end before anything is relayed.
    pub hold_all: bool,
}

pub(super) struct Opened {
    pub meter: Meter,
    pub headers: HeaderMap,
    pub result: Result<Start, Miss>,
}

pub(super) enum Start {
    Plain(Bytes),
    Stream { held: Bytes, rest: Rest },
}

/// What follows the events that were held back.
#[derive(Default)]
pub(super) enum Rest {
    #[default]
    Nothing,
    Body(ReplyBody),
    Failure(Box<Broken>),
}

pub(super) struct Miss {
    pub failure: Failure,
    /// What a direct connection would have given the client.
    pub verbatim: Option<(StatusCode, Bytes)>,
}

impl From<Failure> for Miss {
    fn from(failure: Failure) -> Self {
        Self { failure, verbatim: None }
    }
}

pub(super) fn no_output(after: Duration) -> Failure {
    let waited = humantime::format_duration(after);
    Failure::new(ErrorClass::Timeout, format!("the provider sent no output for {waited}"))
}

pub(super) async fn attempt(call: Call) -> Opened {
    let Call { mut meter, outgoing, stream, options, first_output, hold_all } = call;
    let scope = meter.scope.clone();
    let idle = scope.settings.config.failover.idle_timeout;
    let first_output = first_output.filter(|limit| stream && *limit < idle);
    let begin_by = first_output.map(|limit| (Instant::now() + limit, limit));
    let mut headers = HeaderMap::new();
    let result: Result<Start, Miss> = async {
        let patience = first_output.unwrap_or(idle);
        let sending = timeout(patience, scope.proxy.upstream.send(&meter.candidate, outgoing));
        let (head, body) = sending.await.map_err(|_| no_output(patience))??.into_parts();
        meter.status = Some(head.status.as_u16());
        headers = head.headers;
        if head.status.is_success() && stream {
            let mut holding =
                Holding { meter: &mut meter, held: Vec::new(), idle, begin_by, hold_all };
            return holding.read(body, options).await;
        }
        let body = read_body(body, patience).await?;
        let now = Timestamp::now();
        if !head.status.is_success() {
            let body = meter.candidate.scrub(body);
            let failure = error::classify(head.status.as_u16(), &headers, &body, now);
            let is_error = head.status.is_client_error() || head.status.is_server_error();
            return Err(Miss { failure, verbatim: is_error.then_some((head.status, body)) });
        }
        match reply::read_plain(meter.api, &body, options, now) {
            Ok(reply) => meter.saw_plain(reply),
            Err(failure) => {
                if let Some(reply) = reply::read_failed(meter.api, &body, now) {
                    meter.saw_plain(reply);
                }
                return Err(pass_on_if_empty(failure, body, b"{"));
            }
        }
        Ok(Start::Plain(body))
    }
    .await;
    pass_to_client(&mut headers);
    let result = result.map_err(|miss| Miss { failure: meter.fail(miss.failure), ..miss });
    Opened { meter, headers, result }
}

/// An empty answer is worth another route, but from the last one it is still the answer.
fn pass_on_if_empty(failure: Failure, body: Bytes, sign_of_life: &[u8]) -> Miss {
    let well_formed = memchr::memmem::find(&body, sign_of_life).is_some();
    let verbatim =
        (failure.class == ErrorClass::Empty && well_formed).then_some((StatusCode::OK, body));
    Miss { failure, verbatim }
}

/// Keeps a stream from the client until it is known to be an answer.
struct Holding<'a> {
    meter: &'a mut Meter,
    held: Vec<Bytes>,
    idle: Duration,
    begin_by: Option<(Instant, Duration)>,
    hold_all: bool,
}

impl Holding<'_> {
    async fn read(&mut self, mut body: ReplyBody, options: Options) -> Result<Start, Miss> {
        self.meter.watch(StreamReader::new(self.meter.api, options));
        let mut size = 0;
        loop {
            let waiting = self.meter.progress() == Progress::Waiting;
            let deadline = self.begin_by.filter(|_| waiting);
            let (deadline, limit) =
                deadline.unwrap_or_else(|| (Instant::now() + self.idle, self.idle));
            let frame = timeout_at(deadline, body.frame()).await.map_err(|_| no_output(limit))?;
            let ended = !matches!(frame, Some(Ok(_)));
            let events = match self.meter.read(frame) {
                Ok(events) => events,
                // The outcome must not depend on whether output and error came in one read.
                Err(broken) if !ended && self.has_output_to_relay() => {
                    return Ok(Start::Stream { held: self.take(), rest: Rest::Failure(broken) });
                }
                Err(broken) => return Err(self.broke(*broken)),
            };
            size += events.len();
            self.hold(events);
            if ended {
                return Ok(Start::Stream { held: self.as_stream()?, rest: Rest::Nothing });
            }
            if self.hold_all && size > MAX_HELD_REPLY {
                return Err(Failure::new(
                    ErrorClass::Server,
                    "the provider's reply is too large to hold",
                )
                .into());
            }
            if self.has_output_to_relay() || !self.hold_all && size > MAX_HELD_PREAMBLE {
                return Ok(Start::Stream { held: self.take(), rest: Rest::Body(body) });
            }
        }
    }

    fn has_output_to_relay(&self) -> bool {
        !self.hold_all && self.meter.progress() >= Progress::Output
    }

    fn hold(&mut self, events: Bytes) {
        if !events.is_empty() {
            self.held.push(events);
        }
    }

    fn broke(&mut self, broken: Broken) -> Miss {
        self.hold(broken.before);
        pass_on_if_empty(broken.failure, self.take(), b"data:")
    }

    fn take(&mut self) -> Bytes {
        if self.held.len() == 1 {
            self.held.swap_remove(0)
        } else {
            std::mem::take(&mut self.held).concat().into()
        }
    }

    /// Some servers answer a request for a stream with plain JSON.
    fn as_stream(&mut self) -> Result<Bytes, Failure> {
        let held = self.take();
        if !held.trim_ascii_start().starts_with(b"{") {
            return Ok(held);
        }
        Ok(translate::replay_as_stream(self.meter.api, &held, Timestamp::now())?.into())
    }
}

/// The next piece of a provider's body: a frame, an error, or its end.
pub(super) type Frame = Option<Result<http_body::Frame<Bytes>, axum::BoxError>>;

/// Feeds a reader. A broken connection matters only if the answer was not yet whole.
pub(super) fn feed(
    reader: &mut StreamReader,
    frame: Frame,
    now: Timestamp,
) -> Result<Bytes, Box<Broken>> {
    match frame {
        Some(Ok(frame)) => reader.push(frame.into_data().unwrap_or_default(), now),
        None => reader.finish(now),
        Some(Err(error)) => reader.finish(now).map_err(|mut broken| {
            if matches!(broken.failure.class, ErrorClass::Connection | ErrorClass::Empty) {
                broken.failure = broken_connection(&*error);
            }
            broken
        }),
    }
}
