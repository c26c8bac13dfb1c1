//! The simulated models: a Judge, a reviewer, and models that read, edit, delegate and answer.

use std::{io, ops::Range, time::Duration};

use serde_json::json;

use super::{
    session::{DELEGATE, EDIT, READ},
    tasks::{self, Task, filler},
};
use crate::{
    domain::Route,
    orchestrate::MARKER,
    simulator::{Answer, Piece, Received, Script, Simulator},
};

const JUDGE_MS: Range<u64> = 120..320;
const STEP_MS: Range<u64> = 20..70;
const EDIT_TOKENS: usize = 900;
const ANSWER_TOKENS: usize = 350;

pub fn start() -> io::Result<Simulator> {
    let simulator = Simulator::start()?;
    simulator.stop_recording();
    simulator.respond_with(|request| {
        let (answer, wait) = match request {
            _ if request.is_judge() => (verdict(request)?, JUDGE_MS),
            _ if request.is_audit() => (review(request)?, JUDGE_MS),
            _ => (work(request)?, STEP_MS),
        };
        Some(answer.after(Piece::Pause(Duration::from_millis(fastrand::u64(wait)))).into())
    });
    Ok(simulator)
}

/// Has the route's provider refuse its next request.
pub fn throttle(simulator: &Simulator, route: &Route, wait: Duration) {
    let refusal = Script::error(429, "rate_limit_error", "Simulated rate limit.");
    simulator.queue(route.model(), refusal.header("retry-after", &wait.as_secs().to_string()));
}

fn verdict(request: &Received) -> Option<Answer> {
    let task = tasks::find(request.history().last()?.text.lines().last()?)?;
    let (tier, confidence, reason, depth) = task.verdict;
    let verdict = json!({
        "tier": tier, "confidence": confidence, "reason": reason, "depth": depth,
        "orchestrate": !task.parts.is_empty(), "capability": "bounded",
    });
    Some(Answer::text(verdict.to_string()))
}

/// Finds fault with some migrations. The simulator passes everything else.
fn review(request: &Received) -> Option<Answer> {
    let finding = "Simulated finding: the answer says that all tests pass, and no result shows it.";
    (request.history().last()?.text.contains("new schema") && fastrand::bool())
        .then(|| Answer::text(json!({"verdict": "flagged", "findings": [finding]}).to_string()))
}

fn work(request: &Received) -> Option<Answer> {
    let history = request.history();
    let (start, task) = history.iter().enumerate().rev().find_map(|(index, entry)| {
        (entry.role == "user").then(|| Some((index, tasks::find(&entry.text)?)))?
    })?;
    let made: usize = history[start..].iter().map(|entry| entry.calls.len()).sum();
    let leads = !task.parts.is_empty() && history.iter().any(|entry| entry.text.contains(MARKER));
    let call = if leads { lead(task, made) } else { build(task, made) };
    Some(call.unwrap_or_else(|| Answer::text(format!("## Summary\n{}", filler(ANSWER_TOKENS)))))
}

fn build(task: &Task, calls_made: usize) -> Option<Answer> {
    if calls_made < task.reads {
        return Some(Answer::call(READ.name, json!({READ.argument: "src/checkout.py"})));
    }
    (calls_made < task.reads + task.edits)
        .then(|| Answer::call(EDIT.name, json!({EDIT.argument: filler(EDIT_TOKENS)})))
}

fn lead(task: &Task, calls_made: usize) -> Option<Answer> {
    let delegate = |answer: Answer, part: &Task| {
        answer.and_call(DELEGATE.name, json!({DELEGATE.argument: part.prompt}))
    };
    (calls_made == 0).then(|| task.parts.iter().fold(Answer::text(filler(ANSWER_TOKENS)), delegate))
}
