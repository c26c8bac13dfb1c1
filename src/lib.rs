//! A reverse proxy that sends each turn of a coding agent to a fast or a smart model.
//!
//! Imports point one way, from the end of this list to its start: `domain`, `wire`, `config`,
//! `failover`, `router`, `orchestrate`, `upstream`, `judge`, `store`, `proxy`, `admin`, `server`,
//! `cli`. `simulator` stands apart and imports only `domain`.

pub mod config;
pub mod domain;
pub mod failover;
pub mod judge;
pub mod orchestrate;
pub mod router;
pub mod simulator;
pub mod store;
pub mod upstream;
pub mod wire;
