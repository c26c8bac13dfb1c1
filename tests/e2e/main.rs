//! The real router, over real sockets, against the simulated provider.

mod harness;
mod routing;
