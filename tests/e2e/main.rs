//! The real router, over real sockets, against the simulated provider.

#![allow(clippy::unwrap_used, reason = "a helper that fails should fail its test")]

mod admin;
mod cli;
mod commands;
mod dashboard;
mod effort;
mod harness;
mod money;
mod orchestration;
mod routing;
mod speculation;
mod workers;
