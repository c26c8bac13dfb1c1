//! Scores the configured Judge on labelled turns, so that a user can choose a model for it.

mod display;
mod report;
mod turns;

use parking_lot::Mutex;
pub use report::{Band, Latency, Matrix, Report, Row, Trial};
pub use turns::{BUILT_IN, Turn, TurnsError, read_turns, sample};

use super::judge;
use crate::{
    config::Settings,
    upstream::{CallerAuth, Upstream},
};

/// Judges one turn just as the request path would.
pub async fn trial(upstream: &Upstream, settings: &Settings, turn: Turn) -> Trial {
    let calls = Mutex::new(Vec::new());
    let log = |call| calls.lock().push(call);
    let (evidence, caller) = (turn.evidence(), CallerAuth::default());
    let judgement = judge(upstream, settings, &evidence, &caller, |_| true, &log).await;
    Trial { turn, judgement, calls: calls.into_inner() }
}
