//! The router's own unstreamed calls: the Judge, audits and `check`.

use std::time::Duration;

use bytes::Bytes;
use http::HeaderMap;

use super::{Candidate, Outgoing, Upstream, read_body};
use crate::{
    domain::{Api, Effort, ErrorClass, Timestamp},
    wire::{
        adapt::{self, Adaptation, Repair},
        error::{self, Failure},
        reply::{self, Options, Reply},
        request::Request,
        splice::Spliced,
    },
};

/// Callers have deadlines of their own; this one only keeps a forgotten call from living for ever.
const IDLE: Duration = Duration::from_secs(600);

pub struct Ask {
    pub api: Api,
    /// A request in `api`. The model is filled in.
    pub body: Bytes,
    pub effort: Option<Effort>,
}

pub struct Asked {
    /// With the reply's text.
    pub result: Result<Reply, Failure>,
    /// The provider's status, if one arrived.
    pub status: Option<u16>,
}

impl Upstream {
    /// Adapts the request to the route, and repairs it once if the provider refuses it.
    /// Route health is left to the caller.
    pub async fn ask(&self, candidate: &Candidate, ask: Ask) -> Asked {
        let request = match Request::parse(ask.api, ask.body) {
            Ok(request) => request,
            Err(error) => {
                let failure = Failure::new(ErrorClass::BadRequest, error.to_string());
                return Asked { result: Err(failure), status: None };
            }
        };
        let target = &candidate.target;
        let adapt = |repairs: &_| {
            let adaptation = Adaptation {
                model: target.route.model(),
                profile: &target.profile,
                effort: ask.effort,
                has_markers: false,
                edited_history: false,
                translated: false,
                repairs,
            };
            adapt::apply(&request, &adaptation)
        };
        let mut repairs = self.repairs(&target.route);
        let adapted = adapt(&repairs);
        let first = self.ask_once(candidate, ask.api, adapted.body.clone()).await;
        let diagnosis = first.result.as_ref().err().and_then(|failure| {
            let sent = Request::parse(ask.api, adapted.body.to_bytes()).ok()?;
            adapt::diagnose(failure, &sent, &adapted)
        });
        let Some(Repair::Route(repair)) = diagnosis else { return first };
        repairs.add(repair);
        let second = self.ask_once(candidate, ask.api, adapt(&repairs).body).await;
        if repair_helped(first.result.as_ref().err(), second.result.as_ref().err()) {
            self.remember(&target.route, repair);
        }
        second
    }

    async fn ask_once(&self, candidate: &Candidate, api: Api, body: Spliced) -> Asked {
        let url = candidate.target.provider.url(api).clone();
        let mut status = None;
        let call = async {
            let outgoing = Outgoing { url, api, headers: HeaderMap::new(), body };
            let (head, body) = self.send(candidate, outgoing).await?.into_parts();
            status = Some(head.status.as_u16());
            let body = read_body(body, IDLE).await?;
            let now = Timestamp::now();
            if !head.status.is_success() {
                let body = candidate.scrub(body);
                return Err(error::classify(head.status.as_u16(), &head.headers, &body, now));
            }
            reply::read_plain(api, &body, Options { capture_text: true, ..Options::default() }, now)
        };
        Asked { result: call.await, status }
    }
}

/// A retry that draws a different complaint has still cured the first one.
pub fn repair_helped(before: Option<&Failure>, after: Option<&Failure>) -> bool {
    after.is_none_or(|after| {
        after.class == ErrorClass::BadRequest
            && before.is_some_and(|it| it.message != after.message)
    })
}
