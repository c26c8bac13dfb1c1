//! The real router, over real sockets, against the simulated provider.

#![allow(clippy::unwrap_used, reason = "a helper that fails should fail its test")]

mod cli;
mod dashboard;
mod effort;
mod harness;
mod orchestration;
mod admin;
mod commands;
mod money;
mod routing;
mod speculation;
mod workers;
