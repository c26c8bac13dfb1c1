//! Scores the configured Judge on labelled turns, so that a user can choose a model for it.

mod display;
mod report;
mod turns;

pub use report::{Band, Latency, Matrix, Report, Row, Trial};
pub use turns::{BUILT_IN, Turn, TurnsError, read_turns, sample};
