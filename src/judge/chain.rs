//! Puts one question to a chain of ordinary models, for the Judge and for audits.

#[cfg(test)]
mod tests;

use std::sync::Arc;

use tokio::time::Instant;

use super::{
    CallLog, Question,
    call::{Meter, guessed_usage},
    hedge,
};
use crate::{
    config::{Config, Target},
    domain::{Api, ErrorClass, HoldCause, Route, Timestamp},
    upstream::{Ask, CallerAuth, Candidate, Upstream},
};

/// On whose behalf the router makes a call of its own, and where it accounts for it.
#[derive(Clone, Copy)]
pub struct Asker<'a> {
    pub upstream: &'a Upstream,
    pub config: &'a Config,
    pub caller: &'a CallerAuth,
    pub calls: CallLog<'a>,
}

/// The first reply that `accept` can read, and the route that gave it. Cooling routes come last.
pub async fn complete<T>(
    asker: Asker<'_>,
    routes: &[Arc<Target>],
    question: Question<'_>,
    deadline: Instant,
    accept: impl Fn(&str) -> Option<T>,
) -> Result<(T, Route), HoldCause> {
    // Always the same credential first, since the prompt's cache belongs to one account.
    let candidates = asker.upstream.candidates(routes, asker.caller, 0, Timestamp::now());
    let attempts: Vec<_> = (by_route(candidates).into_iter())
        .map(|credentials| ask_route(asker, credentials, question, deadline, &accept))
        .collect();
    hedge::first_success(attempts.into_iter(), deadline).await
}

/// A route that hangs does so under every credential, so they share one place in the chain.
fn by_route(candidates: Vec<Candidate>) -> Vec<Vec<Candidate>> {
    let mut routes: Vec<Vec<Candidate>> = Vec::new();
    for candidate in candidates {
        match routes.iter_mut().find(|group| group[0].key.route == candidate.key.route) {
            Some(group) => group.push(candidate),
            None => routes.push(vec![candidate]),
        }
    }
    routes
}

async fn ask_route<T>(
    asker: Asker<'_>,
    credentials: Vec<Candidate>,
    question: Question<'_>,
    deadline: Instant,
    accept: &impl Fn(&str) -> Option<T>,
) -> Result<(T, Route), HoldCause> {
    use HoldCause::{InvalidReply, NoCredit, NoJudge, RateLimited, Unauthorised};
    let mut cause = NoJudge;
    for candidate in credentials {
        match ask_once(asker, &candidate, question, deadline).await {
            Ok(text) => return Ok((accept(&text).ok_or(InvalidReply)?, candidate.key.route)),
            Err(of_credential @ (NoCredit | RateLimited | Unauthorised)) => cause = of_credential,
            Err(of_route) => return Err(of_route),
        }
    }
    Err(cause)
}

async fn ask_once(
    asker: Asker<'_>,
    candidate: &Candidate,
    question: Question<'_>,
    deadline: Instant,
) -> Result<String, HoldCause> {
    let target = &candidate.target;
    let began = Timestamp::now();
    let api = target.provider.apis.first().copied().unwrap_or(Api::Chat);
    let effort = target.profile.lowest_effort();
    let body = question.body(api, target.route.model(), &target.profile);
    let estimate = target.cost(&guessed_usage(body.len()), None, began);
    let mut meter = Meter::start(target.route.clone(), estimate, deadline, asker.calls);
    meter.call.api = Some(api);
    meter.call.effort = effort;

    let asked = asker.upstream.ask(candidate, Ask { api, body, effort }).await;
    meter.call.status = asked.status;
    match asked.result {
        Ok(reply) => {
            let cost =
                reply.usage.and_then(|usage| target.cost(&usage, reply.reported_cost, began));
            meter.complete(reply.usage, cost);
            Ok(reply.text)
        }
        Err(failure) => {
            if cools_the_route(failure.class, asked.status) {
                asker.upstream.blame(candidate, &failure, began, asker.config);
            }
            Err(meter.fail(&failure))
        }
    }
}

/// Only what the provider says of itself. Missing a short deadline or refusing our own request
/// tells nothing of how the route serves clients.
fn cools_the_route(class: ErrorClass, status: Option<u16>) -> bool {
    use ErrorClass::*;
    // A 200 that cannot be read is classed as a server error too.
    matches!(class, Quota | Balance | ModelUnavailable | RateLimit | Overloaded)
        || (class == Server && status != Some(200))
}
