//! What the user sets, how it is loaded and edited, and what it resolves to.

mod sections;
mod units;

pub use sections::*;
