//! Bodies to and from providers.

use std::{
    convert::Infallible,
    error::Error,
    pin::Pin,
    task::{Context, Poll},
    time::Duration,
};

use bytes::Bytes;
use http_body::{Body, Frame, SizeHint};
use http_body_util::BodyExt;
use hyper::body::Incoming;

use super::{Holding, connections::Lease};
use crate::{
    domain::ErrorClass,
    wire::{error::Failure, splice::Spliced},
};

/// Room for generated images and large batches of embeddings.
const MAX_REPLY_BYTES: usize = 128 << 20;

/// Sends segments as they are, with a `Content-Length`, and frees each once it is written.
pub(super) struct Segments(std::vec::IntoIter<Bytes>);

impl Segments {
    pub(super) fn new(body: Spliced) -> Self {
        Self(body.into_segments().into_iter())
    }
}

impl Body for Segments {
    type Data = Bytes;
    type Error = Infallible;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        _: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, Infallible>>> {
        Poll::Ready(self.0.next().map(|segment| Ok(Frame::data(segment))))
    }

    fn is_end_stream(&self) -> bool {
        self.0.len() == 0
    }

    fn size_hint(&self) -> SizeHint {
        SizeHint::with_exact(self.0.as_slice().iter().map(|it| it.len() as u64).sum())
    }
}

/// A reply's body, which keeps its connection until it is dropped.
pub type ReplyBody = Holding<Incoming, Lease>;

/// Names the innermost cause, which is the one a person can act on.
pub fn broken_connection(error: &(dyn Error + 'static)) -> Failure {
    let cause =
        std::iter::successors(Some(error), |error| (*error).source()).last().unwrap_or(error);
    Failure::new(ErrorClass::Connection, format!("the connection to the provider failed: {cause}"))
}

/// A whole reply, from a provider that is never silent for longer than `idle`.
pub async fn read_body(mut body: ReplyBody, idle: Duration) -> Result<Bytes, Failure> {
    let (mut chunks, mut length) = (Vec::new(), 0);
    while !body.is_end_stream() {
        let silent = |_| Failure::new(ErrorClass::Timeout, "the provider went silent mid-reply");
        let Some(frame) = tokio::time::timeout(idle, body.frame()).await.map_err(silent)? else {
            break;
        };
        let chunk =
            frame.map_err(|error| broken_connection(&error))?.into_data().unwrap_or_default();
        length += chunk.len();
        if length > MAX_REPLY_BYTES {
            let message = format!("the provider's reply is over {} MiB", MAX_REPLY_BYTES >> 20);
            return Err(Failure::new(ErrorClass::Server, message));
        }
        chunks.push(chunk);
    }
    Ok(if chunks.len() == 1 { chunks.swap_remove(0) } else { chunks.concat().into() })
}
