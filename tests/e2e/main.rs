//! The real router, over real sockets, against the simulated provider.

mod cli;
mod effort;
mod harness;
mod orchestration;
mod routing;
mod speculation;
mod workers;
