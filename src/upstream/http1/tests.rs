use http::header::{CONTENT_LENGTH, HOST};
use proptest::prelude::*;
use tokio::io::{AsyncWriteExt, DuplexStream, duplex};

use super::*;

const CHUNKED: &str = "HTTP/1.1 200 OK\r\ntransfer-encoding: chunked\r\n\r\n";
const SIZED: &str = "HTTP/1.1 200 OK\r\ncontent-length: 5\r\n\r\n";

/// What came of a call: the status and body or the error, and whether the connection can be kept.
type Outcome = (Result<(u16, String), String>, bool);

async fn call(socket: DuplexStream, body: &[Bytes]) -> Outcome {
    let length: usize = body.iter().map(Bytes::len).sum();
    let request = Request::post("/p").header(HOST, "h").header(CONTENT_LENGTH, length);
    let reply = Connection::new(Box::new(socket)).call(request.body(()).unwrap(), body).await;
    let (head, mut reading) = match reply {
        Ok(reply) => reply.into_parts(),
        Err(error) => return (Err(error.to_string()), false),
    };
    let mut text = String::new();
    let result = loop {
        match poll_fn(|context| reading.poll_data(context)).await {
            Ok(Some(data)) => text += str::from_utf8(&data).unwrap(),
            Ok(None) => break Ok((head.status.as_u16(), text)),
            Err(error) => break Err(error.to_string()),
        }
    };
    (result, reading.finish().is_some())
}

/// The server reads the request, sends `reply` at most `step` bytes to a read, and closes.
fn served(reply: &str, step: usize) -> Outcome {
    let (client, mut server) = duplex(step);
    let serve = async move {
        let mut request = Vec::new();
        while !request.ends_with(b"\r\n\r\nab") {
            request.push(server.read_u8().await.unwrap());
        }
        assert_eq!(request, b"POST /p HTTP/1.1\r\nhost: h\r\ncontent-length: 2\r\n\r\nab");
        let _ = server.write_all(reply.as_bytes()).await;
    };
    let body = ["a", "", "b"].map(Bytes::from);
    let runtime = tokio::runtime::Builder::new_current_thread().build().unwrap();
    runtime.block_on(async { tokio::join!(call(client, &body), serve).0 })
}

#[test]
fn each_framing_reads_the_same_however_it_arrives() {
    let hello = || Ok((200, "hello".to_owned()));
    let cut_off = || Err(CUT_OFF.to_owned());
    let cases = [
        (format!("{SIZED}hello"), hello(), true),
        (
            format!("HTTP/1.1 100 Continue\r\n\r\nHTTP/1.1 103 Hints\r\n\r\n{SIZED}hello"),
            hello(),
            true,
        ),
        (format!("{CHUNKED}2\r\nhe\r\n3;x=y\r\nllo\r\n0\r\nx-sum: 1\r\n\r\n"), hello(), true),
        (format!("{CHUNKED}5\r\nhello\r\n0\r\n"), hello(), false),
        (SIZED.replace("OK", "OK\r\nconnection: close") + "hello", hello(), false),
        (SIZED.replace("1.1", "1.0") + "hello", hello(), false),
        ("HTTP/1.1 200 OK\r\n\r\nhello".to_owned(), hello(), false),
        ("HTTP/1.1 204 None\r\n\r\n".to_owned(), Ok((204, String::new())), false),
        (
            SIZED.replace("200 OK", "307 Go\r\nlocation: /") + "hello",
            Ok((307, "hello".into())),
            false,
        ),
        (String::new(), Err(Unanswered.to_string()), false),
        (SIZED[..20].to_owned(), cut_off(), false),
        (format!("{SIZED}hell"), cut_off(), false),
        (format!("{CHUNKED}5\r\nhello\r\n"), cut_off(), false),
    ];
    for (reply, result, is_kept) in cases {
        for step in [1, 2, 3, 7, 1000] {
            assert_eq!(served(&reply, step), (result.clone(), is_kept), "{reply:?} by {step}");
        }
    }
}

#[test]
fn what_is_not_http_or_never_ends_is_an_error() {
    let long = "x".repeat(2 * BUFFER_BYTES);
    for reply in [
        "SSH-2.0-OpenSSH\r\n".to_owned(),
        format!("HTTP/1.1 200 OK\r\nx: {long}\r\n\r\n"),
        SIZED.replace("OK", "OK\r\ncontent-length: 6") + "hello!",
        format!("{CHUNKED}zz\r\nhello\r\n0\r\n\r\n"),
        format!("{CHUNKED}{long}"),
    ] {
        let (result, is_kept) = served(&reply, 4096);
        assert!(result.is_err_and(|it| it != CUT_OFF) && !is_kept, "{reply:.80}");
    }
}

#[tokio::test]
async fn an_early_reply_is_heard_whatever_the_server_does_with_the_rest_of_the_request() {
    let body = [Bytes::from(vec![b'x'; 100_000])];
    for status in [200, 413] {
        for (reads_on, hangs_up) in [(false, false), (false, true), (true, false)] {
            let (client, mut server) = duplex(1024);
            let serve = async move {
                let head = SIZED.replace("200", &status.to_string());
                server.write_all(head.as_bytes()).await.unwrap();
                if reads_on {
                    server.read_exact(&mut vec![0; 100_000]).await.unwrap();
                }
                server.write_all(b"hello").await.unwrap();
                (!hangs_up).then_some(server)
            };
            let (outcome, _server) = tokio::join!(call(client, &body), serve);
            assert_eq!(outcome, (Ok((status, "hello".to_owned())), reads_on));
        }
    }
}

#[tokio::test]
async fn the_chunks_before_a_bad_one_are_passed_on() {
    let (client, mut server) = duplex(1024);
    server.write_all(format!("{CHUNKED}1\r\na\r\n1\r\nb\r\nzz\r\n").as_bytes()).await.unwrap();
    let request = Request::get("/").header(HOST, "h").body(()).unwrap();
    let mut reading =
        Connection::new(Box::new(client)).call(request, &[]).await.unwrap().into_body();
    assert_eq!(poll_fn(|context| reading.poll_data(context)).await.unwrap().unwrap(), "ab");
    assert!(poll_fn(|context| reading.poll_data(context)).await.is_err());
}

#[tokio::test]
async fn a_connection_that_was_closed_or_spoken_into_is_not_quiet() {
    for (more, closes) in [("", false), ("", true), ("HTTP/1.1 408 Timeout", false)] {
        let (client, mut server) = duplex(64);
        server.write_all(more.as_bytes()).await.unwrap();
        let _server = (!closes).then_some(server);
        assert_eq!(Connection::new(Box::new(client)).is_quiet(), more.is_empty() && !closes);
    }
}

proptest! {
    #[test]
    fn chunks_of_any_size_add_up_to_the_body(
        sizes in prop::collection::vec(prop_oneof![1..40_usize, 1..3 * BUFFER_BYTES], 0..6),
        step in prop_oneof![500..2000_usize, 1000..4 * BUFFER_BYTES],
    ) {
        let chunks = Vec::from_iter(sizes.iter().map(|size| "0\r\n".repeat(*size)[..*size].to_owned()));
        let framed = chunks.iter().map(|it| format!("{:x}\r\n{it}\r\n", it.len()));
        let reply = format!("{CHUNKED}{}0\r\n\r\n", String::from_iter(framed));
        prop_assert!(served(&reply, step) == (Ok((200, chunks.concat())), true));
    }
}
