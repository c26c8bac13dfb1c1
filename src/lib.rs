//! A reverse proxy that sends each turn of a coding agent to a fast or a smart model.
//!
//! Imports point one way, from the end of this list to its start: `domain`, `wire`, `config`,
//! `failover`, `router`, `orchestrate`, `conversation`, `upstream`, `judge`, `store`, `telemetry`,
//! `proxy`, `admin`, `server`, `cli`. `simulator` stands apart and imports only `domain`.

pub mod admin;
pub mod cli;
pub mod config;
pub mod conversation;
pub mod domain;
pub mod failover;
pub mod judge;
pub mod orchestrate;
pub mod proxy;
pub mod router;
pub mod server;
pub mod simulator;
pub mod store;
pub mod telemetry;
pub mod upstream;
pub mod wire;
