//! The account of each provider call, given even when the call is abandoned.

use std::time::Duration;

use tokio::time::Instant;

use crate::{
    domain::{Api, Effort, ErrorClass, HoldCause, NanoUsd, Outcome, Route, Usage},
    wire::error::Failure,
};

const UNAVAILABLE_FOR_LEGAL_REASONS: u16 = 451;

/// One call to a provider or decision service. Fields mean what they do in a ledger row.
#[derive(Debug, Clone, PartialEq)]
pub struct Call {
    pub route: Route,
    pub api: Option<Api>,
    pub effort: Option<Effort>,
    pub outcome: Outcome,
    pub error: Option<ErrorClass>,
    pub status: Option<u16>,
    pub usage: Option<Usage>,
    pub cost: Option<NanoUsd>,
    pub estimate: Option<NanoUsd>,
    pub duration: Duration,
}

/// Receives each call as it ends, also while the future that made it is being dropped.
pub type CallLog<'a> = &'a (dyn Fn(Call) + Sync);

/// A call under way, which reports itself when dropped.
pub(super) struct Meter<'a> {
    pub call: Call,
    began: Instant,
    deadline: Instant,
    log: CallLog<'a>,
}

impl<'a> Meter<'a> {
    /// `estimate` stands if the call ends with no word on its usage.
    pub fn start(
        route: Route,
        estimate: Option<NanoUsd>,
        deadline: Instant,
        log: CallLog<'a>,
    ) -> Self {
        let call = Call {
            route,
            api: None,
            effort: None,
            outcome: Outcome::Cancelled,
            error: None,
            status: None,
            usage: None,
            cost: None,
            estimate,
            duration: Duration::ZERO,
        };
        Self { call, began: Instant::now(), deadline, log }
    }

    pub fn complete(&mut self, usage: Option<Usage>, cost: Option<NanoUsd>) {
        self.call.outcome = Outcome::Complete;
        self.call.usage = usage;
        self.call.cost = cost;
    }

    /// A refusal costs nothing. What a call cost that failed in any other way is unknown.
    pub fn fail(&mut self, failure: &Failure) -> HoldCause {
        self.call.outcome = Outcome::Failed;
        self.call.error = Some(failure.class);
        match self.call.status {
            Some(300..) => {
                self.call.usage = Some(Usage::default());
                self.call.cost = Some(NanoUsd::ZERO);
            }
            Some(_) => {}
            // An outage must not eat into spend limits.
            None => self.call.estimate = None,
        }
        hold_cause(failure)
    }
}

impl Drop for Meter<'_> {
    fn drop(&mut self) {
        let now = Instant::now();
        let mut call = Call { duration: now - self.began, ..self.call.clone() };
        if call.outcome == Outcome::Cancelled && now >= self.deadline {
            call.outcome = Outcome::Failed;
            call.error = Some(ErrorClass::Timeout);
        }
        call.estimate = call.estimate.filter(|_| call.cost.is_none());
        (self.log)(call);
    }
}

/// A guess at what a provider counts for a request of this size.
pub(super) fn guessed_usage(request_bytes: usize) -> Usage {
    Usage { input: request_bytes as u64 / Usage::BYTES_PER_TOKEN, ..Usage::default() }
}

fn hold_cause(failure: &Failure) -> HoldCause {
    use ErrorClass::*;
    match failure.class {
        _ if failure.status == UNAVAILABLE_FOR_LEGAL_REASONS => HoldCause::RegionBlocked,
        Quota | Balance => HoldCause::NoCredit,
        RateLimit => HoldCause::RateLimited,
        Auth => HoldCause::Unauthorised,
        Server | Overloaded | Connection => HoldCause::Unavailable,
        Timeout => HoldCause::Timeout,
        Empty => HoldCause::InvalidReply,
        ModelUnavailable | ContextOverflow | BadRequest | ContentFilter => HoldCause::Rejected,
    }
}
