//! The one way out for everything worth knowing: to the log, the feed and the ledger.

use std::{fmt::Write, sync::Arc};

use super::Proxy;
use crate::{
    domain::{AuditRecord, DecisionRecord, StepKind},
    store::ledger::Entry,
};

impl Proxy {
    pub fn record(&self, entry: Entry) {
        match &entry {
            Entry::Call(_) => {}
            Entry::Decision(decision) => self.log_decision(decision),
            Entry::Audit(audit) => self.log_audit(audit),
        }
        if self.feed.receiver_count() > 0 {
            // Fails only if the last watcher has just left.
            let _ = self.feed.send(Arc::new(entry.clone()));
        }
        self.ledger.record(entry);
    }

    fn log_decision(&self, decision: &DecisionRecord) {
        tracing::info!(
            session = %decision.session,
            decision = %decision.id,
            "{}",
            describe(decision, self.settings.load().config.log.reasons),
        );
    }

    fn log_audit(&self, audit: &AuditRecord) {
        let findings = self.settings.load().config.log.reasons.then(|| audit.findings.join("; "));
        tracing::info!(session = %audit.session, decision = %audit.task, findings, "audit: {}", audit.result);
    }
}

/// A decision in one line, for the log, route notices and `watch`.
pub fn describe(decision: &DecisionRecord, with_reason: bool) -> String {
    let mut line = String::with_capacity(160);
    // Writing to a string cannot fail.
    let _ = write_decision(&mut line, decision, with_reason);
    line
}

fn write_decision(
    out: &mut String,
    decision: &DecisionRecord,
    with_reason: bool,
) -> std::fmt::Result {
    let subject =
        if decision.step == StepKind::Worker { "worker" } else { decision.action.as_str() };
    write!(out, "{subject}:")?;
    match (decision.previous_tier, decision.tier) {
        (Some(from), Some(to)) if from != to => write!(out, " {from} -> {to}")?,
        (_, Some(tier)) => write!(out, " {tier}")?,
        (_, None) => {}
    }
    if let Some(route) = &decision.route {
        write!(out, " ({route})")?;
    }
    if let Some(effort) = decision.effort {
        write!(out, " at {effort} effort")?;
    }
    if decision.orchestrated {
        out.push_str(", leading workers");
    }
    write!(out, "; {}", decision.why)?;
    if let Some(verdict) = &decision.verdict {
        if let Some(confidence) = verdict.confidence {
            write!(out, ", {:.0}% sure", confidence * 100.0)?;
        }
        if let Some(reason) = verdict.reason.as_ref().filter(|_| with_reason) {
            write!(out, ": {reason}")?;
        }
    }
    decision.judge_ms.map_or(Ok(()), |ms| write!(out, " [{ms} ms]"))
}
