//! The small model call that reads a turn and names a tier.

mod call;
pub mod eval;
mod evidence;
mod hedge;
mod question;
mod redact;
mod service;
mod verdict;

use std::time::Duration;

pub use call::{Call, CallLog};
pub use evidence::{Evidence, Subject};
pub use question::Question;
pub use redact::{excerpt, redact, redacted_line};
pub use verdict::{json_objects, parse_verdict, without_thinking};

use crate::domain::{HoldCause, Route, Verdict};

/// The system prompt of a chat Judge, unless the user supplies another.
pub const PROMPT: &str = include_str!("../config/prompts/judge.txt");

#[derive(Debug, Clone, PartialEq)]
pub struct Judgement {
    pub verdict: Result<Verdict, HoldCause>,
    /// The route or decision service that gave the verdict.
    pub by: Option<Route>,
    pub elapsed: Duration,
}
