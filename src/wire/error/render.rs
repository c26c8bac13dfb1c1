//! A failure in the shape that each API's clients act on.

use std::borrow::Cow;

use serde_json::{Value, json};

use super::Failure;
use crate::{
    domain::{Api, ErrorClass},
    wire::sse::write_event,
};

/// The API's error JSON, to be sent with [`Failure::client_status`].
pub fn body(api: Api, failure: &Failure) -> Vec<u8> {
    let body = match api {
        Api::Messages => json!({"type": "error", "error": messages_error(failure)}),
        Api::Chat | Api::Responses => json!({"error": openai_error(failure)}),
    };
    body.to_string().into_bytes()
}

/// What ends a stream that has failed. No terminator follows it.
pub fn event(api: Api, failure: &Failure) -> Vec<u8> {
    let mut out = Vec::new();
    match api {
        Api::Chat => write_event(&mut out, None, &body(api, failure)),
        Api::Messages => write_event(&mut out, Some("error"), &body(api, failure)),
        Api::Responses => {
            // The OpenAI SDKs raise on a nested `error` and type the flat fields. Codex ignores
            // both, and goes by the code in `response.failed`.
            let mut error = openai_error(failure);
            error["code"] = stream_code(failure).into();
            let (code, message) = (&error["code"], &error["message"]);
            let data = json!({
                "type": "error", "sequence_number": 0,
                "code": code, "message": message, "param": failure.param, "error": error,
            });
            write_event(&mut out, Some("error"), data.to_string().as_bytes());
            out.append(&mut response_failed(failure));
        }
    }
    out
}

/// The event that follows `error` in a Responses stream.
pub(in crate::wire) fn response_failed(failure: &Failure) -> Vec<u8> {
    let data = json!({
        "type": "response.failed", "sequence_number": 1,
        "response": {
            "id": "resp_failed", "object": "response", "status": "failed", "output": [],
            "created_at": 0, "model": "", "tools": [], "tool_choice": "auto",
            "parallel_tool_calls": true,
            "error": {"code": stream_code(failure), "message": failure.message},
        },
    });
    let mut out = Vec::new();
    write_event(&mut out, Some("response.failed"), data.to_string().as_bytes());
    out
}

fn messages_error(failure: &Failure) -> Value {
    let kind = match failure.client_status() {
        _ if failure.class == ErrorClass::Overloaded => "overloaded_error",
        402 => "billing_error",
        413 => "request_too_large",
        504 => "timeout_error",
        500.. => "api_error",
        status => shared_type(status),
    };
    json!({"type": kind, "message": message(failure, "prompt is too long")})
}

fn openai_error(failure: &Failure) -> Value {
    let kind = match failure.client_status() {
        _ if failure.class == ErrorClass::Balance => "insufficient_quota",
        503 | 529 => "service_unavailable_error",
        500.. => "server_error",
        status => shared_type(status),
    };
    let code = match (failure.class, failure.code.as_deref()) {
        (ErrorClass::ContextOverflow, _) => Some("context_length_exceeded"),
        (_, Some(code)) => Some(code),
        (ErrorClass::Auth, None) if failure.status == 401 => Some("invalid_api_key"),
        (ErrorClass::ModelUnavailable, None) => Some("model_not_found"),
        (ErrorClass::ContentFilter, None) => Some("content_filter"),
        (ErrorClass::BadRequest | ErrorClass::Auth, None) => None,
        (_, None) => Some(stream_code(failure)),
    };
    let overflow =
        "This model's maximum context length is too small: the input exceeds the context window";
    json!({"message": message(failure, overflow), "type": kind, "param": failure.param, "code": code})
}

fn shared_type(status: u16) -> &'static str {
    match status {
        401 => "authentication_error",
        403 => "permission_error",
        404 => "not_found_error",
        429 => "rate_limit_error",
        _ => "invalid_request_error",
    }
}

/// With no status to go by, Codex compacts, stops or retries on these.
fn stream_code(failure: &Failure) -> &'static str {
    match failure.class {
        ErrorClass::ContextOverflow => "context_length_exceeded",
        ErrorClass::Balance | ErrorClass::Quota => "insufficient_quota",
        ErrorClass::RateLimit => "rate_limit_exceeded",
        ErrorClass::Overloaded => "server_is_overloaded",
        ErrorClass::BadRequest
        | ErrorClass::ContentFilter
        | ErrorClass::Auth
        | ErrorClass::ModelUnavailable => "invalid_prompt",
        ErrorClass::Server | ErrorClass::Connection | ErrorClass::Timeout | ErrorClass::Empty => {
            "server_error"
        }
    }
}

/// Agents compact their history only when an overflow comes in words that they know.
fn message<'a>(failure: &'a Failure, overflow_words: &str) -> Cow<'a, str> {
    if failure.class == ErrorClass::ContextOverflow && !failure.message.starts_with(overflow_words)
    {
        format!("{overflow_words}: {}", failure.message).into()
    } else {
        failure.message.as_str().into()
    }
}
