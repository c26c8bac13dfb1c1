//! One HTTP/1.1 call at a time on a socket. ureq-proto has the protocol, and this moves its bytes.
//!
//! A connection has no task and no buffer of its own, which would be half of what an open stream
//! costs. It is read in the task that relays it, through a buffer that the thread's sockets share.

#[cfg(test)]
mod tests;

use std::{
    cell::RefCell,
    collections::VecDeque,
    future::poll_fn,
    io::{self, IoSlice},
    pin::Pin,
    task::{Context, Poll, ready},
};

use axum::BoxError;
use bytes::{Buf, Bytes};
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
const PIECES_PER_WRITE: usize = 256;
const CUT_OFF: &str = "it closed before the reply was complete";

thread_local!(static BUFFER: RefCell<Vec<u8>> = RefCell::new(vec![0; BUFFER_BYTES]));

pub(super) trait Socket: AsyncRead + AsyncWrite + Send + Unpin {}
impl<T: AsyncRead + AsyncWrite + Send + Unpin> Socket for T {}

/// Closes when dropped.
pub(super) struct Connection {
    socket: Box<dyn Socket>,
    /// The rest of the request. A server may answer before it has read all, so this goes out
    /// while the reply is read.
    unsent: VecDeque<Bytes>,
    sending: Sending,
    /// What has arrived and could not be used yet.
    unread: Vec<u8>,
    /// Whether any byte has arrived since the latest call began.
    has_heard: bool,
}

#[derive(PartialEq)]
enum Sending {
    UnderWay,
    Done,
    /// Whatever the server has said by then is the better account of why.
    Failed,
}

/// The connection ended before the server had said anything.
#[derive(Debug, thiserror::Error)]
#[error("it closed with no reply")]
pub(super) struct Unanswered;

/// A reply whose body is still to come.
pub(super) struct Reading {
    connection: Connection,
    /// None if the reply has no body, or the connection has ended.
    call: Option<Call<RecvBody>>,
}

impl Connection {
    pub(super) fn new(socket: Box<dyn Socket>) -> Self {
        let (unsent, unread) = Default::default();
        Self { socket, unsent, sending: Sending::Done, unread, has_heard: false }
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
        self.unsent.push_back(head.into());
        self.unsent.extend(body.iter().filter(|it| !it.is_empty()).cloned());
        (self.sending, self.has_heard) = (Sending::UnderWay, false);
        let mut parse = |input: &[u8]| call.try_response(input, false);
        let reply = match poll_fn(|context| self.poll_next(context, &mut parse)).await {
            Ok(Some(reply)) => reply,
            Err(error) if self.has_heard || !is_hang_up(&error) => return Err(error),
            _ if self.has_heard => return Err(CUT_OFF.into()),
            _ => return Err(Unanswered.into()),
        };
        let call = match call.proceed().ok_or(CUT_OFF)? {
            RecvResponseResult::RecvBody(mut call) => {
                call.stop_on_chunk_boundary(true);
                Some(call)
            }
            RecvResponseResult::Redirect(_) | RecvResponseResult::Cleanup(_) => None,
        };
        Ok(reply.map(|()| Reading { connection: self, call }))
    }

    fn poll_send(&mut self, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        while !self.unsent.is_empty() {
            let pieces = self.unsent.iter().take(PIECES_PER_WRITE).map(|it| IoSlice::new(it));
            let pieces: Vec<_> = pieces.collect();
            let mut written =
                ready!(Pin::new(&mut self.socket).poll_write_vectored(context, &pieces))?;
            if written == 0 {
                return Poll::Ready(Err(io::ErrorKind::WriteZero.into()));
            }
            while let Some(piece) = self.unsent.pop_front_if(|it| it.len() <= written) {
                written -= piece.len();
            }
            if let Some(piece) = self.unsent.front_mut() {
                piece.advance(written);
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
        if self.sending == Sending::UnderWay
            && let Poll::Ready(sent) = self.poll_send(context)
        {
            self.sending = if sent.is_ok() { Sending::Done } else { Sending::Failed };
            self.unsent = VecDeque::new();
        }
        BUFFER.with_borrow_mut(|buffer| {
            let mut may_have_more = !self.unread.is_empty();
            loop {
                let mut input = ReadBuf::new(buffer);
                input.put_slice(&self.unread);
                if !may_have_more {
                    if input.remaining() == 0 {
                        return Poll::Ready(Err("the reply's headers are too long".into()));
                    }
                    match ready!(Pin::new(&mut self.socket).poll_read(context, &mut input)) {
                        // Many servers close without saying so in TLS.
                        Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => {}
                        read => read?,
                    }
                    if input.filled().len() == self.unread.len() {
                        return Poll::Ready(Ok(None));
                    }
                    self.has_heard = true;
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

fn is_hang_up(error: &BoxError) -> bool {
    use io::ErrorKind::{ConnectionAborted, ConnectionReset};
    error
        .downcast_ref::<io::Error>()
        .is_some_and(|it| matches!(it.kind(), ConnectionReset | ConnectionAborted))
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
            let (mut used, mut length) = (0, 0);
            while used < input.len() {
                match call.read(&input[used..], &mut data[length..]) {
                    Ok((0, _)) => break,
                    Ok((taken, made)) => (used, length) = (used + taken, length + made),
                    // The chunks before a bad one are passed on first.
                    Err(_) if length > 0 => break,
                    Err(error) => return Err(error),
                }
            }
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
        let call =
            self.call.filter(|it| self.connection.sending == Sending::Done && has_ended(it))?;
        let RecvBodyResult::Cleanup(call) = call.proceed()? else { return None };
        (!call.must_close_connection()).then_some(self.connection)
    }
}
