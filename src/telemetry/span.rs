//! Spans under OpenTelemetry's GenAI and HTTP conventions, in OTLP's JSON encoding.

use std::time::Duration;

use http::{HeaderMap, HeaderName};
use serde_json::{Value, json};

use super::{RequestId, Served};
use crate::domain::{CallRecord, DecisionRecord, Id, Timestamp};

const TRACEPARENT: HeaderName = HeaderName::from_static("traceparent");
const INTERNAL: u8 = 1;
const SERVER: u8 = 2;
const CLIENT: u8 = 3;
const STATUS_ERROR: u8 = 2;

/// A request's place in a trace.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct TraceContext {
    trace: u128,
    /// The request's own span, and the parent of its calls.
    span: Id,
    parent: Option<Id>,
}

impl TraceContext {
    /// Continues the client's trace or starts one; none if the client's is not sampled.
    /// A `traceparent` that the client sent is pointed at our span, for the provider to see.
    pub fn join(headers: &mut HeaderMap) -> Option<Self> {
        let span = Id(fastrand::u64(1..));
        let given = headers.get(TRACEPARENT).and_then(|it| parse(it.to_str().ok()?));
        let Some((trace, parent, sampled)) = given else {
            return Some(Self { trace: fastrand::u128(1..), span, parent: None });
        };
        if sampled {
            headers.insert(TRACEPARENT, format!("00-{trace:032x}-{span}-01").try_into().ok()?);
        }
        sampled.then_some(Self { trace, span, parent: Some(parent) })
    }
}

/// W3C Trace Context: `version-trace-parent-flags`, to which later versions may add fields.
fn parse(traceparent: &str) -> Option<(u128, Id, bool)> {
    let mut fields = traceparent.split('-');
    let mut hex = |digits: usize| {
        let is_hex = |it: &&str| it.bytes().all(|it| matches!(it, b'0'..=b'9' | b'a'..=b'f'));
        u128::from_str_radix(fields.next().filter(|it| it.len() == digits).filter(is_hex)?, 16).ok()
    };
    let (version, trace, parent, flags) = (hex(2)?, hex(32)?, hex(16)?, hex(2)?);
    let has_known_form = version != 0xff && (version > 0 || fields.next().is_none());
    let is_valid = has_known_form && trace != 0 && parent != 0;
    is_valid.then_some((trace, Id(parent as u64), flags & 1 == 1))
}

pub struct Span {
    pub context: TraceContext,
    pub subject: Subject,
}

pub enum Subject {
    Request(Served, RequestId),
    /// With the path of the endpoint that the client asked for.
    Call(CallRecord, &'static str),
    Decision(DecisionRecord),
}

struct Outline {
    name: String,
    kind: u8,
    began: Timestamp,
    duration: Duration,
    /// An object. Nulls are left out.
    attributes: Value,
}

impl Span {
    pub(super) fn to_json(&self) -> Value {
        let TraceContext { trace, span, parent } = self.context;
        let child = (Id(fastrand::u64(1..)), Some(span));
        let ((id, parent), outline) = match &self.subject {
            Subject::Request(served, id) => ((span, parent), request(served, id)),
            Subject::Call(record, endpoint) => (child, call(record, endpoint)),
            Subject::Decision(record) => (child, decision(record)),
        };
        let start = Duration::from_millis(outline.began.0);
        let failed = !outline.attributes["error.type"].is_null();
        json!({
            "traceId": format!("{trace:032x}"),
            "spanId": id,
            "parentSpanId": parent.map(String::from).unwrap_or_default(),
            "name": outline.name,
            "kind": outline.kind,
            "startTimeUnixNano": start.as_nanos().to_string(),
            "endTimeUnixNano": (start + outline.duration).as_nanos().to_string(),
            "attributes": key_values(&outline.attributes),
            "status": {"code": if failed { STATUS_ERROR } else { 0 }},
        })
    }
}

fn request(served: &Served, id: &RequestId) -> Outline {
    let is_known = matches!(served.method.as_str(), "GET" | "POST");
    let (name, method) = if is_known {
        (served.method.as_str(), served.method.as_str())
    } else {
        ("HTTP", "_OTHER")
    };
    Outline {
        name: format!("{name} {}", served.endpoint),
        kind: SERVER,
        began: served.began,
        duration: served.duration,
        attributes: json!({
            "http.request.method": method,
            "http.route": served.endpoint,
            "http.response.status_code": served.status,
            "url.scheme": "http",
            "error.type": served.status.filter(|it| *it >= 500).map(|it| it.to_string()),
            "shift_router.request_id": id.to_string(),
            "shift_router.tier": served.tier,
        }),
    }
}

fn call(call: &CallRecord, endpoint: &str) -> Outline {
    let operation = match endpoint {
        "/embeddings" => "embeddings",
        "/completions" => "text_completion",
        _ if call.api.is_some() || call.purpose != crate::domain::Purpose::Client => "chat",
        _ => "generate_content",
    };
    let usage = call.usage.as_ref();
    Outline {
        name: format!("{operation} {}", call.route.model()),
        kind: CLIENT,
        began: Timestamp(call.at.0.saturating_sub(call.duration_ms.into())),
        duration: Duration::from_millis(call.duration_ms.into()),
        attributes: json!({
            "gen_ai.operation.name": operation,
            "gen_ai.provider.name": provider_name(call.route.provider()),
            "gen_ai.request.model": call.route.model(),
            "gen_ai.conversation.id": (!call.session.is_empty()).then_some(&call.session),
            // The conventions count cached tokens as input too.
            "gen_ai.usage.input_tokens": usage.map(|it| it.prompt()),
            "gen_ai.usage.cache_read.input_tokens": usage.map(|it| it.cache_read),
            "gen_ai.usage.cache_creation.input_tokens": usage.map(|it| it.cache_write),
            "gen_ai.usage.output_tokens": usage.map(|it| it.output),
            "gen_ai.usage.reasoning.output_tokens": usage.map(|it| it.reasoning),
            "gen_ai.response.time_to_first_chunk":
                call.first_output_ms.map(|ms| f64::from(ms) / 1000.0),
            "http.response.status_code": call.status,
            "error.type": call.error,
            "shift_router.key": (!call.key.is_empty()).then_some(&call.key),
            "shift_router.purpose": call.purpose,
            "shift_router.step": call.step,
            "shift_router.outcome": call.outcome,
            "shift_router.route": call.route,
            "shift_router.tier": call.tier,
            "shift_router.effort": call.effort,
            "shift_router.decision": call.decision,
            "shift_router.cost_usd": call.cost.map(|it| it.usd()),
        }),
    }
}

/// The conventions' spelling, where it is not the preset's.
fn provider_name(provider: &str) -> &str {
    match provider {
        "gemini" | "google" => "gcp.gemini",
        "mistral" => "mistral_ai",
        "xai" => "x_ai",
        "azure" => "azure.ai.openai",
        "bedrock" => "aws.bedrock",
        other => other,
    }
}

/// Without the Judge's reason, which can paraphrase the conversation.
fn decision(decision: &DecisionRecord) -> Outline {
    let verdict = decision.verdict.as_ref();
    Outline {
        name: "decide".to_owned(),
        kind: INTERNAL,
        began: decision.at,
        duration: Duration::from_millis(decision.judge_ms.unwrap_or_default().into()),
        attributes: json!({
            "shift_router.decision": decision.id,
            "shift_router.step": decision.step,
            "shift_router.action": decision.action,
            "shift_router.tier": decision.tier,
            "shift_router.hold": decision.hold,
            "shift_router.verdict": verdict.map(|it| it.tier),
            "shift_router.confidence": verdict.and_then(|it| it.confidence),
            "shift_router.orchestrated": decision.orchestrated,
        }),
    }
}

pub(super) fn key_values(attributes: &Value) -> Vec<Value> {
    let typed = |value: &Value| match value {
        Value::String(text) => Some(json!({"stringValue": text})),
        Value::Bool(flag) => Some(json!({"boolValue": flag})),
        Value::Number(number) if number.is_f64() => Some(json!({"doubleValue": number})),
        Value::Number(number) => Some(json!({"intValue": number.as_i64()?.to_string()})),
        _ => None,
    };
    let pairs = attributes.as_object().into_iter().flatten();
    pairs.filter_map(|(key, value)| Some(json!({"key": key, "value": typed(value)?}))).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_well_formed_traceparent_is_continued() {
        let (trace, parent) = ("0af7651916cd43dd8448eb211c80319c", "b7ad6b7169203331");
        let sampled = |text: String| parse(&text).map(|(_, _, sampled)| sampled);
        assert_eq!(sampled(format!("00-{trace}-{parent}-03")), Some(true));
        assert_eq!(sampled(format!("00-{trace}-{parent}-02")), Some(false));
        assert_eq!(sampled(format!("01-{trace}-{parent}-01-more")), Some(true));
        for bad in [
            format!("00-{trace}-{parent}-01-more"),
            format!("ff-{trace}-{parent}-01"),
            format!("00-{}-{parent}-01", "0".repeat(32)),
            format!("00-{trace}-{}-01", "0".repeat(16)),
            format!("00-{}-{parent}-01", trace.to_uppercase()),
            format!("00-{trace}-{parent}-+1"),
            format!("00-{trace}-{parent}"),
        ] {
            assert_eq!(sampled(bad.clone()), None, "{bad}");
        }
    }
}
