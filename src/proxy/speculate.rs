//! Hides a slow Judge by sending the likeliest request meanwhile.

use std::{pin::pin, time::Duration};

use futures_util::future::{BoxFuture, MaybeDone, maybe_done};
use tokio::time::sleep;

use super::{
    attempt::{Opened, attempt},
    decide::Course,
    exchange::Exchange,
    plan::Plan,
    prepare::Prepared,
};
use crate::{
    conversation::{Conversation, Judged, Opening},
    domain::{Action, Depth, Purpose, Tier, Verdict},
};

/// A Judge that answers within this is not worth racing.
pub(super) const JUDGE_GRACE: Duration = Duration::from_millis(150);
const MAX_SPECULATION_MISSES: u8 = 3;
/// Servers on the user's own hardware, where a second request slows the Judge or queues it.
const LOCAL_DIALECTS: [&str; 2] = ["ollama", "llamacpp"];

/// An attempt begun before the verdict, to be kept only if the decided request is the same.
pub(super) struct HeadStart {
    pub prepared: Prepared,
    pub attempt: MaybeDone<BoxFuture<'static, Opened>>,
}

impl HeadStart {
    /// Such a guess is made again: a server that takes one request at a time had the Judge's.
    pub(super) fn has_failed(&self) -> bool {
        matches!(&self.attempt, MaybeDone::Done(opened) if opened.result.is_err())
    }
}

impl Exchange {
    /// Waits for the Judge, and if it is slow, meanwhile sends the request that is most likely.
    pub(super) async fn race(
        &self,
        judging: impl Future<Output = Judged>,
        opening: &Opening<'_>,
    ) -> (Judged, Option<HeadStart>) {
        let config = &self.scope.settings.config.judge;
        let mut judging = pin!(judging);
        if let Ok(judged) = tokio::time::timeout(JUDGE_GRACE, &mut judging).await {
            return (judged, None);
        }
        let Some(mut head_start) = config.speculate.then(|| self.speculate(opening)).flatten()
        else {
            return (judging.await, None);
        };
        // On a server with one slot, a Judge that has to ask again would queue behind the guess.
        let shared =
            self.shares_provider_with_judge(head_start.prepared.candidate.target.route.provider());
        let mut make_room = pin!(sleep(config.timeout / 2));
        loop {
            let running = matches!(head_start.attempt, MaybeDone::Future(_));
            tokio::select! {
                judged = &mut judging => return (judged, Some(head_start)),
                () = &mut head_start.attempt, if running => {}
                () = &mut make_room, if shared => break,
            }
        }
        drop(head_start);
        (judging.await, None)
    }

    fn shares_provider_with_judge(&self, provider: &str) -> bool {
        let settings = &self.scope.settings;
        settings.decision_service.is_none()
            && settings.judge_routes().iter().any(|it| it.route.provider() == provider)
    }

    fn speculate(&self, opening: &Opening<'_>) -> Option<HeadStart> {
        let request = &self.input.request;
        if request.server_state().is_some() || request.lets_provider_act() {
            return None;
        }
        let worthwhile = |it: &Conversation| {
            it.likely_stays_fast(opening) && it.speculation_misses < MAX_SPECULATION_MISSES
        };
        let mut guess = self.handle().read(|it| worthwhile(it).then(|| it.clone()))?;
        let verdict = Verdict { depth: Some(Depth::Baseline), ..Verdict::new(Tier::Fast, None) };
        guess.open(
            opening,
            Some(&Judged { verdict: Ok(verdict), by: None, elapsed: Duration::ZERO }),
        );
        let course =
            Course::of(guess.latest_turn().filter(|turn| turn.record.action == Action::Stay)?);
        let mut plan = Plan::new(self, &course).ok()?;
        let (candidate, tier) = plan.next().filter(|(_, tier)| *tier == Some(Tier::Fast))?;
        let provider = &candidate.target.provider;
        if provider.dialect.is_some_and(|it| LOCAL_DIALECTS.contains(&it))
            && self.shares_provider_with_judge(&provider.name)
        {
            return None;
        }
        let repairs = self.scope.proxy.upstream.repairs(&candidate.target.route);
        let prepared =
            self.prepare((candidate, tier), course.wish, &repairs, Some(&mut guess)).ok()?;
        let attempt = attempt(self.call(&prepared, Purpose::Discarded, plan.has_more()));
        Some(HeadStart { prepared, attempt: maybe_done(Box::pin(attempt)) })
    }
}
