//! One HTTP/1.1 call at a time on a socket. ureq-proto has the protocol, and this moves its bytes.
//!
//! A connection has no task and no buffer of its own, which would be half of what an open stream
//! costs. It is read in the task that relays it, through a buffer that the thread's sockets share.

#[cfg(test)]
mod tests;

use std::{
    cell::RefCell,
    future::poll_fn,
    io::{self, IoSlice},
    pin::Pin,
    task::{Context, Poll, ready},
};

use axum::BoxError;
use bytes::Bytes;
use futures_util::FutureExt;
use http::{Request, Response};
use tokio::{
    io::{AsyncRead, AsyncReadExt, AsyncWrite, ReadBuf},
    task::coop::unconstrained,
};
use ureq_proto::{
    BodyMode,
    client::{
        Call, RecvBodyResult, RecvResponseResult, SendRequestResult,
        state::{RecvBody, RecvResponse},
    },
};

/// Also the limit on a request's or a reply's headers.
const BUFFER_BYTES: usize = 64 << 10;
const CUT_OFF: &str = "it closed before the reply was complete";

thread_local!(static BUFFER: RefCell<Vec<u8>> = RefCell::new(vec![0; BUFFER_BYTES]));

pub(super) trait Socket: AsyncRead + AsyncWrite + Send + Unpin {}
impl<T: AsyncRead + AsyncWrite + Send + Unpin> Socket for T {}

/// Closes when dropped.
pub(super) struct Connection {
    socket: Box<dyn Socket>,
    /// What has arrived and could not be used yet.
    unread: Vec<u8>,
}

/// A reply whose body is still to come.
pub(super) struct Reading {
    connection: Connection,
    /// None if the reply has no body.
    call: Option<Call<RecvBody>>,
    /// Whether nothing so far rules out another call on the connection.
    is_clean: bool,
}

impl Connection {
    pub(super) fn new(socket: Box<dyn Socket>) -> Self {
        Self { socket, unread: Vec::new() }
    }

    /// False if the server has closed it, or has sent what nobody asked for.
    pub(super) fn is_quiet(&mut self) -> bool {
        self.unread.is_empty() && unconstrained(self.socket.read(&mut [0])).now_or_never().is_none()
    }

    /// Resolves when the reply's headers have arrived. `request` must state the length of `body`.
    pub(super) async fn call(
        mut self,
        request: Request<()>,
        body: &[Bytes],
    ) -> Result<Response<Reading>, BoxError> {
        let (head, mut call) = write_head(request, body.iter().map(Bytes::len).sum())?;
        let pieces = [&head[..]].into_iter().chain(body.iter().map(|it| &it[..]));
        let mut pieces: Vec<_> = pieces.map(IoSlice::new).collect();
        let (mut unsent, mut sent, mut reply) = (&mut pieces[..], None, None);
        // A server may refuse a request without reading the rest of it, so both go on at once.
        poll_fn(|context| {
            if sent.is_none()
                && let Poll::Ready(result) = self.poll_send(context, &mut unsent)
            {
                sent = Some(result.is_ok());
            }
            if reply.is_none() {
                reply = ready!(self.poll_next(context, |input| call.try_response(input, false)))?;
            }
            let wants_the_rest = reply.as_ref().is_some_and(|it| it.status().is_success());
            if wants_the_rest && sent.is_none() {
                Poll::Pending
            } else {
                Poll::Ready(Ok::<_, BoxError>(()))
            }
        })
        .await?;
        let reply = reply.ok_or(CUT_OFF)?;
        let (call, is_clean) = match call.proceed().ok_or(CUT_OFF)? {
            RecvResponseResult::RecvBody(call) => (Some(call), sent == Some(true)),
            RecvResponseResult::Redirect(_) | RecvResponseResult::Cleanup(_) => (None, false),
        };
        Ok(reply.map(|()| Reading { connection: self, call, is_clean }))
    }

    fn poll_send(
        &mut self,
        context: &mut Context<'_>,
        unsent: &mut &mut [IoSlice<'_>],
    ) -> Poll<io::Result<()>> {
        while !unsent.is_empty() {
            match ready!(Pin::new(&mut self.socket).poll_write_vectored(context, unsent))? {
                0 => return Poll::Ready(Err(io::ErrorKind::WriteZero.into())),
                written => IoSlice::advance_slices(unsent, written),
            }
        }
        Pin::new(&mut self.socket).poll_flush(context)
    }

    /// Reads until `parse`, which says how much input it has used, makes something of it. Gives
    /// none if the server closes first.
    fn poll_next<T>(
        &mut self,
        context: &mut Context<'_>,
        mut parse: impl FnMut(&[u8]) -> Result<(usize, Option<T>), ureq_proto::Error>,
    ) -> Poll<Result<Option<T>, BoxError>> {
        BUFFER.with_borrow_mut(|buffer| {
            let mut may_have_more = !self.unread.is_empty();
            loop {
                let mut input = ReadBuf::new(buffer);
                input.put_slice(&self.unread);
                if !may_have_more {
                    if input.remaining() == 0 {
                        return Poll::Ready(Err("the reply's headers are too long".into()));
                    }
                    ready!(Pin::new(&mut self.socket).poll_read(context, &mut input))?;
                    if input.filled().len() == self.unread.len() {
                        return Poll::Ready(Ok(None));
                    }
                }
                let (used, made) = parse(input.filled())?;
                self.unread = input.filled()[used..].to_vec();
                if made.is_some() {
                    return Poll::Ready(Ok(made));
                }
                may_have_more = used > 0 && !self.unread.is_empty();
            }
        })
    }
}

/// The request's head, and the call as it will stand once the body has been sent too.
fn write_head(
    request: Request<()>,
    body_bytes: usize,
) -> Result<(Vec<u8>, Call<RecvResponse>), BoxError> {
    let is_for_proxy = request.uri().scheme().is_some();
    let mut call = Call::new(request)?;
    call.absolute_form(is_for_proxy);
    let mut call = call.proceed();
    let head = BUFFER.with_borrow_mut(|it| call.write(it).map(|length| it[..length].to_vec()))?;
    let call = match call.proceed()?.ok_or("the request's headers are too long")? {
        SendRequestResult::RecvResponse(call) => call,
        SendRequestResult::SendBody(mut call) => {
            call.consume_direct_write(body_bytes)?;
            call.proceed().ok_or("the request is not of its stated length")?
        }
        SendRequestResult::Await100(_) => return Err("an Expect header cannot be sent".into()),
    };
    Ok((head, call))
}

fn has_ended(call: &Call<RecvBody>) -> bool {
    call.can_proceed() && call.body_mode() != BodyMode::CloseDelimited
}

impl Reading {
    pub(super) fn has_ended(&self) -> bool {
        self.call.as_ref().is_none_or(has_ended)
    }

    /// All of the body that has arrived since the last call, or none at its end.
    pub(super) fn poll_data(
        &mut self,
        context: &mut Context<'_>,
    ) -> Poll<Result<Option<Bytes>, BoxError>> {
        let Some(call) = self.call.as_mut().filter(|call| !has_ended(call)) else {
            return Poll::Ready(Ok(None));
        };
        let data = ready!(self.connection.poll_next(context, |input| {
            let mut data = vec![0; input.len()];
            let (used, length) = call.read(input, &mut data)?;
            data.truncate(length);
            Ok((used, (length > 0 || has_ended(call)).then_some(data)))
        }))?;
        Poll::Ready(match data {
            Some(data) => Ok((!data.is_empty()).then(|| data.into())),
            None if call.can_proceed() || call.is_ended_chunked() => {
                self.call = None;
                Ok(None)
            }
            None => Err(CUT_OFF.into()),
        })
    }

    /// The connection, if the reply was read to its end and the server will take another call.
    pub(super) fn finish(self) -> Option<Connection> {
        let call = self.call.filter(|call| self.is_clean && has_ended(call))?;
        let RecvBodyResult::Cleanup(call) = call.proceed()? else { return None };
        (!call.must_close_connection()).then_some(self.connection)
    }
}
