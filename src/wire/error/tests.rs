use proptest::prelude::*;
use serde_json::{Value, json};

use super::*;
use crate::domain::{Api, ErrorClass::*};

/// 2027-01-01T00:00:00Z.
const NOW: Timestamp = Timestamp(1_798_761_600_000);

fn read(status: u16, headers: &Value, body: &str) -> Failure {
    let pairs = headers.as_object().into_iter().flatten();
    let headers = pairs.map(|(k, v)| (k.parse().unwrap(), v.as_str().unwrap().parse().unwrap()));
    classify(status, &headers.collect(), body.as_bytes(), NOW)
}

fn of_error(status: u16, error: Value) -> Failure {
    read(status, &Value::Null, &json!({"error": error}).to_string())
}

#[test]
fn every_sample_gets_its_class() {
    for line in include_str!("../../../tests/fixtures/errors.jsonl").lines() {
        let case: Value = serde_json::from_str(line).unwrap();
        // The stream reader's tests cover the rest.
        if case["in_stream"] == false {
            let status = case["status"].as_u64().unwrap() as u16;
            let failure = read(status, &case["headers"], case["body"].as_str().unwrap());
            assert_eq!(failure.class.to_string(), case["class"], "{}", case["id"]);
            assert!(failure.status >= 400, "{}", case["id"]);
        }
    }
}

#[test]
fn a_code_outranks_the_status() {
    let cases = [
        (429, "1308", Quota),
        (429, "1310", Quota),
        (400, "1211", ModelUnavailable),
        (429, "credit_balance_exhausted", Balance),
        (429, "exceeded_current_quota_error", Balance),
        (429, "organization_spend_limit_exceeded", Quota),
        (429, "enforced_spend_limit_reached", Quota),
        (403, "model_not_found", ModelUnavailable),
        (500, "exceed_context_size_error", ContextOverflow),
        (404, "previous_response_not_found", BadRequest),
        (200, "rate_limit_error", RateLimit),
        (200, "invalid_request_error", BadRequest),
        (200, "authentication_error", Auth),
        (200, "api_error", Server),
    ];
    for (status, code, class) in cases {
        for error in
            [json!({"code": code}), json!({"type": code}), json!({"details": {"error_code": code}})]
        {
            assert_eq!(of_error(status, error).class, class, "{code}");
        }
    }
}

#[test]
fn narrow_phrases_refine_the_status() {
    #[rustfmt::skip]
    let cases = [
        (400, "Your input exceeds the context window of this model.", ContextOverflow),
        (400, "Input is too long for requested model.", ContextOverflow),
        (400, "The input token count (1196265) exceeds the maximum number of tokens allowed (1048575).", ContextOverflow),
        (400, "input length and `max_tokens` exceed context limit: 190000 + 32000 > 200000", ContextOverflow),
        (400, "The input (9000 tokens) is longer than the model's context length (8192 tokens).", ContextOverflow),
        (400, "Prompt contains 140000 tokens, too large for model with 131072 maximum context length", ContextOverflow),
        (400, "invalid params, context window exceeds limit (2013)", ContextOverflow),
        (400, "Invalid request: Your request exceeded model token limit: 262144", ContextOverflow),
        (400, "prompt token count of 130000 exceeds the limit of 128000", ContextOverflow),
        (422, "Input validation error: `inputs` tokens + `max_new_tokens` must be <= 8193.", ContextOverflow),
        (400, r#"gateway.BadRequestError: {"error":{"message":"prompt is too long: 9 > 8"}}"#, ContextOverflow),
        (500, "Context size has been exceeded.", ContextOverflow),
        (429, "Rate limit reached on tokens per min. Limit: 100, Requested: 101", ContextOverflow),
        (429, "Too many tokens, please wait before trying again.", RateLimit),
        (429, "You exceeded your current quota, please check your plan and billing details.", RateLimit),
        (429, "Your team has used all available credits or reached its monthly spending limit.", Balance),
        (500, "insufficient balance (1008)", Balance),
        (400, "max_tokens must be at least 1, got -53.", ContextOverflow),
        (400, "You're out of extra usage.", Quota),
        (400, "Function id 'f': DEGRADED function cannot be invoked", Overloaded),
        (404, "Vector store with id 'vs_1' not found.", BadRequest),
        (400, "insufficient balance: Extra inputs are not permitted", BadRequest),
        (498, "Flex tier is full", Overloaded),
        (503, "Loading model", Overloaded),
        (400, "vendor/x is not a valid model ID", ModelUnavailable),
        (400, "Model Not Exist", ModelUnavailable),
        (404, "Item with id 'rs_1' not found. Items are not persisted when `store` is false.", BadRequest),
        (400, "max_tokens: 90000 > 64000, which is the maximum allowed number of output tokens", BadRequest),
        (400, "Unknown tool 'it's over: insufficient balance, prompt is too long'", BadRequest),
        (400, "1 validation error [type=string_type, input_value=[prompt is too long]]", BadRequest),
        (400, r#"Bad role: '{"error":{"code":"model_not_found"}}'"#, BadRequest),
    ];
    for (status, message, class) in cases {
        assert_eq!(of_error(status, json!({"message": message})).class, class, "{message}");
    }
}

#[test]
fn throttles_that_read_like_money_are_rate_limits() {
    let quota = "You exceeded your current quota, please check your plan and billing details.";
    let linked = format!("{quota} See https://help.aliyun.com/zh/model-studio/error-code");
    let per_minute = json!([{"violations": [{"quotaId": "GenerateRequestsPerMinutePerProject"}]}]);
    let cases = [
        (429, json!({"error": {"code": "insufficient_quota", "message": linked}})),
        (
            429,
            json!({"error": {"code": "insufficient_quota", "message": quota}, "request_id": "a"}),
        ),
        (429, json!([{"error": {"message": quota, "details": per_minute}}])),
        (402, json!({"error": {"metadata": {"limit_source": "openrouter_in_flight_budget"}}})),
    ];
    for (status, body) in cases {
        assert_eq!(read(status, &Value::Null, &body.to_string()).class, RateLimit, "{body}");
    }
}

#[test]
fn a_wrapped_error_is_read_and_flagged_input_is_not() {
    let raw = json!({"error": {"message": "prompt is too long"}}).to_string();
    let failure =
        of_error(400, json!({"message": "Provider returned error", "metadata": {"raw": raw}}));
    assert_eq!(failure.class, ContextOverflow);
    assert_eq!(failure.message, "Provider returned error: prompt is too long");
    let flagged =
        json!({"message": "flagged", "metadata": {"flagged_input": "insufficient balance"}});
    assert_eq!(of_error(403, flagged).class, ContentFilter);
}

#[test]
fn pages_and_redirects_go_by_status() {
    let page = "<html><title>Insufficient balance</title></html>";
    let cases = [
        (413, ContextOverflow, 413),
        (429, RateLimit, 429),
        (200, Server, 502),
        (307, Server, 502),
    ];
    for (status, class, shown) in cases {
        let failure = read(status, &Value::Null, page);
        assert_eq!((failure.class, failure.status), (class, shown));
    }
}

#[test]
fn every_form_of_wait_is_read() {
    let in_headers = [
        (json!({"retry-after-ms": "1394", "retry-after": "2"}), Some(1394)),
        (json!({"retry-after": "1.5"}), Some(1500)),
        (json!({"retry-after": "Fri, 01 Jan 2027 00:00:30 GMT"}), Some(30_000)),
        (json!({"retry-after": "-1", "x-ratelimit-reset-tokens": "0"}), None),
        (json!({"retry-after": "NaN"}), None),
        (json!({"x-ratelimit-reset-tokens": "12"}), Some(12_000)),
        (json!({"anthropic-ratelimit-input-tokens-reset": "2027-01-01T00:01:00Z"}), Some(60_000)),
        (
            json!({"x-ratelimit-reset-tokens": "120ms", "x-ratelimit-reset-requests": "2m59.56s"}),
            Some(120),
        ),
        (
            json!({"x-ratelimit-reset-tokens": "7.66s", "x-ratelimit-reset-requests": "2m59.56s",
                "x-ratelimit-remaining-requests": "0"}),
            Some(179_560),
        ),
    ];
    for (headers, millis) in in_headers {
        assert_eq!(read(429, &headers, "").wait, millis.map(Duration::from_millis), "{headers}");
    }
    let in_body = [
        (json!({"message": "Please try again in 9m38.016s. Need more?"}), 578_016),
        (json!({"message": "Try again in 45 seconds."}), 45_000),
        (json!({"message": "Please retry after 86400 seconds."}), 86_400_000),
        (json!({"message": "Please retry in 18.9s."}), 18_900),
        (json!({"message": "You will regain access on 2027-01-02 at 00:00 UTC."}), 86_400_000),
        (json!({"message": "您的限额将在 2027-01-01 09:00:00 重置。"}), 3_600_000),
        (json!({"details": [{}, {"retryDelay": "38s"}]}), 38_000),
        (json!({"metadata": {"headers": {"X-RateLimit-Reset": "1798761605000"}}}), 5000),
    ];
    for (error, millis) in in_body {
        assert_eq!(
            of_error(429, error.clone()).wait,
            Some(Duration::from_millis(millis)),
            "{error}"
        );
    }
}

#[test]
fn what_is_written_reads_back_as_its_class() {
    for api in [Api::Chat, Api::Responses, Api::Messages] {
        for class in [ContextOverflow, RateLimit, Overloaded, Balance, Server, BadRequest] {
            let failure = Failure::new(class, "a \"cause\"\n");
            let read =
                |status, bytes: Vec<u8>| classify(status, &HeaderMap::new(), &bytes, NOW).class;
            assert_eq!(read(failure.client_status(), body(api, &failure)), class);
            assert_eq!(read(200, event(api, &failure)), class, "{api}");
        }
    }
}

#[test]
fn the_type_follows_the_api_and_the_status() {
    let cases = [
        (400, "invalid_request_error", "invalid_request_error"),
        (401, "authentication_error", "authentication_error"),
        (403, "permission_error", "permission_error"),
        (404, "not_found_error", "not_found_error"),
        (413, "invalid_request_error", "request_too_large"),
        (429, "rate_limit_error", "rate_limit_error"),
        (503, "service_unavailable_error", "api_error"),
    ];
    for (status, openai, messages) in cases {
        let failure = Failure::new(BadRequest, "no").with_status(status);
        for (api, kind) in [(Api::Chat, openai), (Api::Messages, messages)] {
            let written: Value = serde_json::from_slice(&body(api, &failure)).unwrap();
            assert_eq!(written["error"]["type"], kind);
        }
    }
}

proptest! {
    #[test]
    fn any_message_gives_an_error_status(
        status in 100..1000u16,
        message in "(\\PC|[{}'\"`]|20|limit |wait |9{30}|İ){0,30}",
    ) {
        let failure = of_error(status, json!({"message": message}));
        prop_assert!((400..600).contains(&failure.status));
    }
}
