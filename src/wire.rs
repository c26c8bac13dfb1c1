//! The three APIs as bytes. Plain functions: no I/O, no clock.

pub mod adapt;
pub mod error;
pub mod history;
pub mod json;
pub mod notice;
pub mod prose;
pub mod reply;
pub mod request;
pub mod splice;
pub mod sse;
pub mod translate;
pub mod usage;
