//! The real router, over real sockets, against the simulated provider.

#![allow(clippy::unwrap_used, reason = "a helper that fails should fail its test")]

mod cli;
mod dashboard;
#![allow(clippy::unwrap_used, clippy::panic, reason = "that is how a test fails")]

mod admin;
mod commands;
mod effort;
mod harness;
mod money;
mod orchestration;
mod routing;
mod speculation;
mod workers;
