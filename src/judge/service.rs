//! A System One decision service as the Judge: one attempt, and a named cause for each failure.

mod protocol;
#[cfg(test)]
mod tests;

use http::HeaderMap;
use http_body_util::{BodyExt, LengthLimitError, Limited};
use secrecy::ExposeSecret;
use tokio::time::{Instant, timeout_at};

use super::{
    CallLog, Evidence,
    call::{Meter, guessed_usage},
};
use crate::{
    config::DecisionService,
    domain::{Api, ErrorClass, HoldCause, Timestamp, Usage, Verdict},
    upstream::{Upstream, authorization, broken_connection},
    wire::{
        error::{self, Failure},
        json::Parser,
        usage,
    },
};

const MAX_REPLY: usize = 64 * 1024;

pub(super) async fn ask(
    upstream: &Upstream,
    service: &DecisionService,
    evidence: &Evidence,
    deadline: Instant,
    calls: CallLog<'_>,
) -> Result<Verdict, HoldCause> {
    let body = protocol::request(&service.model, evidence);
    let listed_cost = |usage: Usage| Some(service.price?.cost(&usage));
    let estimate = listed_cost(guessed_usage(body.len()));
    let mut meter = Meter::start(service.route.clone(), estimate, deadline, calls);

    let sent = timeout_at(deadline, post(upstream, service, body, &mut meter.call.status)).await;
    let reply = sent.map_err(|_| HoldCause::Timeout)?;
    let reply = reply.map_err(|failure| match meter.fail(&failure) {
        HoldCause::Unauthorised if service.key.is_none() => HoldCause::MissingKey,
        cause => cause,
    })?;

    let mut parser = Parser::default();
    let json = parser.parse(&reply).map_err(|_| meter.fail(&unreadable()))?;
    if let Some(failure) = error::inside_success(json, Timestamp::now()) {
        return Err(meter.fail(&failure));
    }
    // The counts are named as in Responses.
    let reported = usage::read(Api::Responses, json);
    let cost = reported.and_then(|it| it.cost.or_else(|| listed_cost(it.usage)));
    meter.complete(reported.map(|it| it.usage), cost);
    protocol::verdict(json.get("answers")).ok_or(HoldCause::InvalidReply)
}

/// The body of a successful reply. `status` is set as soon as it is known.
async fn post(
    upstream: &Upstream,
    service: &DecisionService,
    body: Vec<u8>,
    status: &mut Option<u16>,
) -> Result<bytes::Bytes, Failure> {
    let mut headers = HeaderMap::new();
    if let Some(key) = &service.key {
        headers.extend(authorization("Bearer", key.expose_secret()));
    }
    let sending = upstream.connections.post_json(&service.url, headers, body);
    let (head, body) = sending.await?.into_parts();
    *status = Some(head.status.as_u16());
    let body = Limited::new(body, MAX_REPLY).collect().await.map(|body| body.to_bytes());
    if !head.status.is_success() {
        let body = body.unwrap_or_default();
        return Err(error::classify(head.status.as_u16(), &head.headers, &body, Timestamp::now()));
    }
    body.map_err(|error| {
        if error.is::<LengthLimitError>() { unreadable() } else { broken_connection(&*error) }
    })
}

fn unreadable() -> Failure {
    Failure::new(ErrorClass::Empty, "the decision service's reply is too large or not JSON")
}
