//! Reading a provider's reply.

use std::{error::Error, time::Duration};

use bytes::Bytes;
use http_body::Body;
use http_body_util::BodyExt;

use super::ReplyBody;
use crate::{domain::ErrorClass, wire::error::Failure};

/// Room for generated images and large batches of embeddings.
const MAX_REPLY_BYTES: usize = 128 << 20;
const TAIL_LIMIT: Duration = Duration::from_secs(1);

/// Names the innermost cause, which is the one a person can act on.
pub fn broken_connection(error: &(dyn Error + 'static)) -> Failure {
    let cause =
        std::iter::successors(Some(error), |error| (*error).source()).last().unwrap_or(error);
    Failure::new(ErrorClass::Connection, format!("the connection to the provider failed: {cause}"))
}

/// A whole reply, from a provider that is never silent for longer than `idle`.
pub async fn read_body(mut body: ReplyBody, idle: Duration) -> Result<Bytes, Failure> {
    let mut whole = Vec::new();
    while !body.is_end_stream() {
        let silent = |_| Failure::new(ErrorClass::Timeout, "the provider went silent mid-reply");
        let Some(frame) = tokio::time::timeout(idle, body.frame()).await.map_err(silent)? else {
            break;
        };
        let chunk =
            frame.map_err(|error| broken_connection(&*error))?.into_data().unwrap_or_default();
        if whole.is_empty() && body.is_end_stream() {
            return Ok(chunk);
        }
        if whole.len() + chunk.len() > MAX_REPLY_BYTES {
            let message = format!("the provider's reply is over {} MiB", MAX_REPLY_BYTES >> 20);
            return Err(Failure::new(ErrorClass::Server, message));
        }
        whole.extend_from_slice(&chunk);
    }
    Ok(whole.into())
}

/// Waits a moment for the end of a reply whose answer is whole, so that its connection can be kept.
pub fn discard_tail(mut body: ReplyBody) {
    let read = async move { while let Some(Ok(_)) = body.frame().await {} };
    // There is no runtime while a worker thread is stopping.
    if let Ok(runtime) = tokio::runtime::Handle::try_current() {
        runtime.spawn(tokio::time::timeout(TAIL_LIMIT, read));
    }
}
